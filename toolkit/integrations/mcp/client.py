"""`connect`: an MCP server's tools, as a `ToolRegistry` that sync and async code can call."""

import asyncio
import logging
import os
import warnings
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, Unpack

from mcp import Client, StdioServerParameters, types
from mcp.client import Transport
from mcp.server import MCPServer, Server
from pydantic_core import to_jsonable_python

from toolkit.context import ToolContext
from toolkit.errors import service_error
from toolkit.execution.backends import Awaiting
from toolkit.execution.concurrency import Work, in_thread
from toolkit.integrations.mcp import failures
from toolkit.integrations.mcp.content import read_result, text_schema
from toolkit.integrations.mcp.listing import Listing, ToolEntry
from toolkit.integrations.mcp.sessions import Sessions
from toolkit.locks import Lock
from toolkit.names import fit_names
from toolkit.registry import ToolRegistry
from toolkit.tool import Tool, ToolOptions, make_tool, remote_tool

Call = Callable[[str, dict[str, Any], ToolContext[Any]], Awaitable[types.CallToolResult]]


def connect(
    server: str | StdioServerParameters | Server[Any] | MCPServer[Any] | Transport | Client,
    prefix: str = "",
    *,
    connect_timeout: float | None = 60,
    **options: Unpack[ToolOptions],
) -> "Connection":
    """Return a context manager, for `with` or `async with`, that gives the server's tools as a registry.

    Args:
        server: Whatever the SDK's `Client` takes or, to set its options, a `Client` that is not yet open.
        prefix: Text to put before each tool's name.
        connect_timeout: The seconds that the server has to start and to list its tools.
        options: Those of `register_tool`, for every tool.
    """
    client = server if isinstance(server, Client) else Client(server)
    if isinstance(client.server, str) and not client.server.lower().startswith(("http://", "https://")):
        raise ValueError("A URL starts with http(s)://. For a command, pass StdioServerParameters.")
    return Connection(client, prefix, connect_timeout, options)


class Connection:
    """Runs on an event loop of its own, since a sync call may block any other, the executor's included."""

    _sessions: Sessions
    _process: int

    def __init__(self, client: Client, prefix: str, timeout: float | None, options: ToolOptions) -> None:
        self._client, self._timeout = client, timeout
        self._mirror = _RegistryMirror(self._call, prefix, options)
        self._opened, self._closing = Work(), Work()
        self._thread: Work | None = None
        self._loop: asyncio.AbstractEventLoop | None = None  # set while calls may start
        self._lock = Lock()

    def __enter__(self) -> ToolRegistry:
        self._start()
        try:
            self._opened.wait()
            return self._registry()
        except BaseException:
            self.__exit__()
            raise

    async def __aenter__(self) -> ToolRegistry:
        self._start()
        try:
            await Awaiting().wait(self._opened)
            return self._registry()
        except BaseException:
            await self.__aexit__()
            raise

    def __exit__(self, *_: object) -> None:
        if not self._is_forked:
            self._stop().wait()

    async def __aexit__(self, *_: object) -> None:
        if not self._is_forked:
            await Awaiting().wait(self._stop())

    @property
    def _is_forked(self) -> bool:
        """A forked child has the connection's objects, but not the thread that runs them."""
        return self._process != os.getpid()

    def _start(self) -> None:
        if self._thread:
            raise RuntimeError("A connection opens only once. Call connect() again.")
        self._process = os.getpid()
        self._thread = in_thread(lambda: asyncio.run(self._run()))

    def _stop(self) -> Work:
        assert self._thread
        with self._lock:  # so that no call is handed to a loop that will not run it
            self._loop = None
            self._closing.end()
        return self._thread

    def _registry(self) -> ToolRegistry:
        self._opened.result()
        for problem in self._mirror.first_problems:
            warnings.warn(problem, stacklevel=3)
        return self._mirror.registry

    async def _run(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._sessions = Sessions(self._client, self._timeout, self._mirror.update)
        first = self._sessions.opened
        first.when_done(lambda: self._opened.end(error=first.error))
        await Awaiting().wait(self._closing)
        self._loop = None
        await self._sessions.close()

    async def _call(
        self, name: str, arguments: dict[str, Any], ctx: ToolContext[Any]
    ) -> types.CallToolResult:
        """Hand a call to the connection's loop, from any other."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            ctx.progress(message or "", progress, total)

        if self._is_forked:
            raise service_error(
                "The call did not run: the connection to the server belongs to the process that this one "
                "was forked from. The program must call connect() after the fork."
            )
        arguments = _as_json(arguments)
        with self._lock:
            if not self._loop:
                raise failures.closed()
            reply = asyncio.run_coroutine_threadsafe(self._sessions.call(name, arguments, report), self._loop)
        backend = Awaiting()
        try:
            return await asyncio.wrap_future(reply)
        except asyncio.CancelledError as error:
            if backend.is_interrupt(error):
                raise
            raise failures.no_result(name, "Connection closed") from error


def _as_json(arguments: dict[str, Any]) -> Any:
    """A value that the developer provides, such as a UUID, is not JSON yet."""
    try:
        return to_jsonable_python(arguments)
    except ValueError as error:
        raise service_error(
            "The call did not run: a value that the program adds has no form in JSON."
        ) from error


class _RegistryMirror:
    """Keeps `registry` in step with a server's list. A tool that the user has removed or replaced stays so.

    Args:
        call: Sends a call to the server.
        prefix: Text to put before each tool's name.
        options: For every tool, in place of what the server's hints say.
    """

    def __init__(self, call: Call, prefix: str, options: ToolOptions) -> None:
        self.registry = ToolRegistry()
        self.first_problems: list[str] = []  # those of later lists are logged
        self._call, self._prefix, self._options = call, prefix, options
        self._last: Listing | None = None
        # Both are by the server's name for a tool.
        self._names: dict[str, str] = {}
        self._tools: dict[str, Tool] = {}

    def update(self, listing: Listing) -> None:
        earlier = self._last.tools if self._last else {}
        self._give_names(listing.tools)
        for name in earlier.keys() - listing.tools.keys():
            self._withdraw(name)
        for name, entry in listing.tools.items():
            if earlier.get(name) != entry:
                self._offer(entry, listing)
        self._report(listing)
        self._last = listing

    def _give_names(self, names: Iterable[str]) -> None:
        """A name is never reused, so that a new tool never gets the calls meant for an old one."""
        new = [name for name in names if name not in self._names]
        given = list(self._names.values())
        fitted = fit_names([*given, *(self._prefix + name for name in new)])
        self._names.update(zip(new, fitted[len(given) :], strict=True))

    def _offer(self, entry: ToolEntry, listing: Listing) -> None:
        try:
            tool = self._define(entry)
        except ValueError as error:
            listing.leave_out(entry.name, error)
            self._withdraw(entry.name)
            return
        if self._is_untouched(entry.name):
            self._tools[entry.name] = make_tool(tool, {**self._options})
            self.registry._put(self._tools[entry.name])
        elif entry.name not in self._tools:
            listing.leave_out(entry.name, f"the registry already has a tool named {tool.name!r}.")

    def _withdraw(self, name: str) -> None:
        if name in self._tools and self._is_untouched(name):
            self.registry.unregister(self._tools.pop(name).name)

    def _is_untouched(self, name: str) -> bool:
        """Say whether the registry holds what we left under a tool's name: our tool, or none."""
        return self.registry._tools.get(self._names[name]) is self._tools.get(name)

    def _define(self, entry: ToolEntry) -> Tool:
        async def call(arguments: dict[str, Any], ctx: ToolContext[Any]) -> object:
            return read_result(await self._call(entry.name, arguments, ctx), entry.output_schema)

        return remote_tool(
            self._names[entry.name],
            entry.description,
            entry.input_schema,
            call,
            returns=partial(text_schema, entry.output_schema),
            requires_approval=entry.destructive,
            read_only=entry.read_only,
            idempotent=entry.idempotent,
        )

    def _report(self, listing: Listing) -> None:
        if self._last is None:
            self.first_problems = listing.problems
            return
        for problem in sorted(set(listing.problems) - set(self._last.problems)):
            logging.getLogger("toolkit").warning("%s", problem)
