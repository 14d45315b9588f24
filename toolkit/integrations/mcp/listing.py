"""Reads a server's list of tools, so that one bad entry costs no other tool."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, MCPError, types
from mcp.types.methods import validate_server_result
from mcp.types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

MAX_PAGES = 2000


class Listing:
    def __init__(self) -> None:
        self.tools: dict[str, types.Tool] = {}
        self.problems: list[str] = []

    async def read(self, client: Client) -> None:
        cursors: set[str | None] = set()
        cursor = None
        while cursor not in cursors:
            if len(cursors) == MAX_PAGES:
                raise ValueError(f"its list of tools has more than {MAX_PAGES} pages")
            cursors.add(cursor)
            try:
                page = await client.list_tools(cursor=cursor)
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND and not client.server_capabilities.tools:
                    return  # it has only prompts or resources
                raise
            for tool in page.tools:
                if self.tools.setdefault(tool.name, tool) != tool:
                    self.problems.append(f"The MCP tool {tool.name!r} is listed twice. The first is used.")
            if (cursor := page.next_cursor) is None:
                return
        self.problems.append("The MCP server's list of tools runs in a circle, so some may be missing.")

    async def screen(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        """A middleware for the SDK, which would refuse a whole page for one entry."""
        reply = await send(message)
        if message.method != "tools/list" or not isinstance(reply.get("tools"), list):
            return reply
        return reply | {"tools": [tool for entry in reply["tools"] if (tool := self._usable(entry))]}

    def _usable(self, entry: Any) -> dict[str, Any] | None:
        """Keep only what we use. With `outputSchema`, the SDK would drop results that stray from it."""
        entry = entry if isinstance(entry, dict) else {}
        schema = entry.get("inputSchema", {})
        tool = {key: entry.get(key) for key in ("name", "description")}
        tool["inputSchema"] = {"type": "object"} | schema if isinstance(schema, dict) else schema
        hints = entry["annotations"] if isinstance(entry.get("annotations"), dict) else {}
        destroys = hints.get("destructiveHint") is True and hints.get("readOnlyHint") is not True
        tool["annotations"] = {"destructiveHint": destroys}
        try:
            validate_server_result("tools/list", LATEST_HANDSHAKE_VERSION, {"tools": [tool]})
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"][2:]))
            self.problems.append(f"The MCP tool {tool['name']!r} is left out: {place!r}: {fault['msg']}.")
            return None
        return tool
