"""An MCP server's tools, as a `ToolRegistry`."""

import asyncio
import threading
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client import Transport
from mcp.server import MCPServer, Server

from toolkit.context import ToolContext
from toolkit.errors import OutcomeUnknown, ToolError
from toolkit.execution.backends import Awaiting
from toolkit.execution.concurrency import Work, in_thread
from toolkit.integrations.mcp.content import read_result
from toolkit.integrations.mcp.listing import Listing
from toolkit.integrations.mcp.transports import with_transport
from toolkit.names import fit_names
from toolkit.registry import ToolRegistry
from toolkit.tool import ToolOptions, remote_tool

_REFUSALS = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)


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
    client = with_transport(server if isinstance(server, Client) else Client(server))
    return Connection(client, prefix, connect_timeout, options)


class Connection:
    """Runs on an event loop of its own, since a sync call may block any other, the executor's included."""

    def __init__(self, client: Client, prefix: str, timeout: float | None, options: ToolOptions) -> None:
        self._listing = Listing()
        self._client = replace(client, middleware=[self._listing.screen, *(client.middleware or ())])
        self._prefix, self._timeout, self._options = prefix, timeout, options
        self._opened, self._closing = Work(), Work()
        self._thread: Work | None = None
        self._loop: asyncio.AbstractEventLoop | None = None  # set while calls may start
        self._lock = threading.Lock()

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
        self._stop().wait()

    async def __aexit__(self, *_: object) -> None:
        await Awaiting().wait(self._stop())

    def _start(self) -> None:
        if self._thread:
            raise RuntimeError("A connection opens only once. Call connect() again.")
        self._thread = in_thread(lambda: asyncio.run(self._run()))

    def _stop(self) -> Work:
        assert self._thread
        with self._lock:  # so that no call is handed to a loop that will not run it
            self._loop = None
            self._closing.end()
        return self._thread

    def _registry(self) -> ToolRegistry:
        self._opened.result()
        registry, tools, problems = ToolRegistry(), self._listing.tools, self._listing.problems
        for name, tool in zip(
            fit_names([self._prefix + name for name in tools]), tools.values(), strict=True
        ):
            call = partial(self._call, tool.name)
            destroys = bool(tool.annotations and tool.annotations.destructive_hint)
            try:
                made = remote_tool(
                    name, tool.description, tool.input_schema, call, requires_approval=destroys
                )
            except ValueError as error:
                problems.append(f"The MCP tool {tool.name!r} is left out: {error}")
            else:
                registry.register(made, **self._options)
        for problem in problems:
            warnings.warn(problem, stacklevel=3)
        return registry

    async def _call(self, name: str, arguments: dict[str, Any], ctx: ToolContext[Any]) -> object:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            ctx.progress(message or "", progress, total)

        with self._lock:
            if not self._loop:
                raise ToolError("The connection to the server has been closed, so the call did not run.")
            call = self._client.call_tool(name, arguments, progress_callback=report)
            reply = asyncio.run_coroutine_threadsafe(call, self._loop)
        backend = Awaiting()
        try:
            result = await asyncio.wrap_future(reply)
        except (Exception, asyncio.CancelledError) as error:
            if backend.is_interrupt(error):
                raise
            if isinstance(error, MCPError) and error.code in _REFUSALS:
                raise ToolError(error.message) from error
            why = error.message if isinstance(error, MCPError) else type(error).__name__
            message = f"The server gave no result for '{ctx.tool_name}' ({why}). It may have taken effect."
            raise OutcomeUnknown(message) from error
        return read_result(result)

    # On the connection's own loop

    async def _run(self) -> None:
        holder = asyncio.create_task(self._hold())
        await Awaiting().wait(self._closing)
        if not self._opened.done:
            holder.cancel()
        await holder

    async def _hold(self) -> None:
        """The SDK's client must be opened and closed by one task."""
        try:
            async with asyncio.timeout(self._timeout) as limit, self._client:
                await self._listing.read(self._client)
                limit.reschedule(None)
                self._loop = asyncio.get_running_loop()
                self._opened.end()
                await Awaiting().wait(self._closing)
        except BaseException as error:  # once it is open, each call tells of its own failure
            if not self._opened.done:
                self._opened.end(error=self._explain(error))

    def _explain(self, error: BaseException) -> ConnectionError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        late = f"no list of tools came in {self._timeout} s"
        why = late if isinstance(error, TimeoutError) else str(error) or type(error).__name__
        failure = ConnectionError(f"Cannot use the MCP server: {why}")
        failure.__cause__ = error
        return failure
