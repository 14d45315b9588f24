"""Reads a server's list of tools, and reads it again when it changes. A bad entry is skipped."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from anyio.abc import TaskGroup
from mcp import Client, MCPError, types
from mcp.client import NotificationFilter
from mcp.types.methods import validate_server_result
from mcp.types.version import LATEST_HANDSHAKE_VERSION, MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from toolkit.schema.types import Schema

MAX_PAGES = 2000
_RETRY_SECONDS = 0.1  # between two attempts; it doubles with each failure
_MAX_RETRY_SECONDS = 10.0
_BRIEF_WAIT_SECONDS = 1.0  # for a fresh list; after that, we go on with the one that we have


class ToolEntry(NamedTuple):
    """What we use of one entry in the list."""

    name: str
    description: str | None
    input_schema: Schema
    output_schema: Any
    read_only: bool
    idempotent: bool
    destructive: bool


class Listing:
    """One reading of the list."""

    def __init__(self) -> None:
        self.tools: dict[str, ToolEntry] = {}
        self.problems: list[str] = []
        self._page: list[ToolEntry] = []

    async def read(self, client: Client) -> None:
        """The client must have `drop_bad_entries` as a middleware."""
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
            self._keep({tool.name for tool in page.tools})
            if (cursor := page.next_cursor) is None:
                return
        self.problems.append("The MCP server's list of tools runs in a circle, so some may be missing.")

    def _keep(self, accepted: set[str]) -> None:
        for tool in self._page:
            if tool.name not in accepted:
                self.leave_out(tool.name, "its 'x-mcp-header' is not valid.")
            elif self.tools.setdefault(tool.name, tool) != tool:
                self.problems.append(f"The MCP tool {tool.name!r} is listed twice. The first is used.")

    def leave_out(self, name: object, reason: object) -> None:
        self.problems.append(f"The MCP tool {name!r} is left out: {reason}")

    async def drop_bad_entries(
        self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        """Take the bad entries out of a page, since the SDK would refuse the whole page for one."""
        reply = await send(message)
        if not isinstance(reply.get("tools"), list):
            return reply
        entries = [self._read_entry(entry if isinstance(entry, dict) else {}) for entry in reply["tools"]]
        self._page = [tool for tool in entries if tool]
        tools = [{"name": tool.name, "inputSchema": tool.input_schema} for tool in self._page]
        return reply | {"tools": tools}

    def _read_entry(self, entry: dict[str, Any]) -> ToolEntry | None:
        schema = entry.get("inputSchema", {})
        tool: dict[str, Any] = {key: entry.get(key) for key in ("name", "description")}
        tool["inputSchema"] = {"type": "object"} | schema if isinstance(schema, dict) else schema
        try:
            validate_server_result("tools/list", LATEST_HANDSHAKE_VERSION, {"tools": [tool]})
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"][2:]))
            self.leave_out(tool["name"], f"{place!r}: {fault['msg']}.")
            return None
        if _object_at(entry, "execution").get("taskSupport") == "required":
            self.leave_out(tool["name"], "it runs only as an MCP task, and tasks are not supported.")
            return None
        hints = _object_at(entry, "annotations")
        return ToolEntry(
            tool["name"],
            tool["description"],
            tool["inputSchema"],
            entry.get("outputSchema"),
            read_only=hints.get("readOnlyHint") is True,
            idempotent=hints.get("idempotentHint") is True,
            destructive=_is_destructive(hints),
        )


def _object_at(entry: dict[str, Any], key: str) -> dict[str, Any]:
    value = entry.get(key)
    return value if isinstance(value, dict) else {}


def _is_destructive(hints: dict[str, Any]) -> bool:
    """`destructiveHint` is true by default. That counts only where the server says that the tool writes."""
    read_only, destructive = hints.get("readOnlyHint"), hints.get("destructiveHint")
    if read_only is False:
        return destructive is not False
    return destructive is True and read_only is not True


class ListSubscription:
    """Gives `on_list` the list, and gives it again whenever the server says that it has changed."""

    def __init__(self, on_list: Callable[[Listing], object]) -> None:
        self._on_list = on_list
        self._listing = Listing()
        self._listening = asyncio.Event()
        self._changed = asyncio.Event()
        self._up_to_date = asyncio.Event()
        self.changes = 0  # how many the server has announced

    @property
    def middleware(self) -> list[Any]:
        """What the session's client needs."""
        return [self._filter_pages, NotificationFilter(self._on_notification)]

    async def start(self, client: Client, tasks: TaskGroup) -> None:
        """Read the list once, and start the tasks that follow its changes."""
        tasks.start_soon(self._listen, client)
        await _wait_briefly(self._listening)
        await self._read(client)
        tasks.start_soon(self._read_after_changes, client)

    async def catch_up(self) -> None:
        await _wait_briefly(self._up_to_date)

    async def _filter_pages(
        self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        if message.method == "tools/list":
            return await self._listing.drop_bad_entries(message, send)
        return await send(message)

    def _on_notification(self, notification: Any) -> Any:
        if notification.method == "notifications/tools/list_changed":
            self._note_change()
        return notification

    def _note_change(self) -> None:
        self.changes += 1
        self._changed.set()
        self._up_to_date.clear()

    async def _read(self, client: Client) -> None:
        self._changed.clear()
        self._listing = Listing()
        await self._listing.read(client)
        self._on_list(self._listing)
        if not self._changed.is_set():
            self._up_to_date.set()

    async def _read_after_changes(self, client: Client) -> None:
        delay = _RETRY_SECONDS
        while await self._changed.wait():
            try:
                await self._read(client)
                delay = _RETRY_SECONDS
            except Exception as error:
                if delay == _RETRY_SECONDS:
                    message = (
                        "An MCP server's changed list of tools cannot be read, so the last one stays: %s"
                    )
                    logging.getLogger("toolkit").warning(message, error)
                self._changed.set()
                delay = min(2 * delay, _MAX_RETRY_SECONDS)
            await asyncio.sleep(delay)

    async def _listen(self, client: Client) -> None:
        """From protocol 2026-07-28 on, a server announces changes only while this request is open."""
        tools = client.server_capabilities.tools  # None also where a pinned protocol skips the discovery
        is_offered = client.protocol_version in MODERN_PROTOCOL_VERSIONS and (not tools or tools.list_changed)
        delay = _RETRY_SECONDS
        while is_offered:
            try:
                async with client.listen(tools_list_changed=True) as events:
                    if not events.honored.tools_list_changed:
                        break
                    self._note_change()  # one may have been missed while nobody listened
                    self._listening.set()
                    async for _ in events:  # `_on_notification` has already seen each
                        delay = _RETRY_SECONDS
            except Exception as error:
                if isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND:
                    break
            self._listening.set()
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_RETRY_SECONDS)
        self._listening.set()


async def _wait_briefly(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_BRIEF_WAIT_SECONDS):
            await event.wait()
