"""A connection's sessions with its server: one at a time, and a new one once that is lost."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from contextvars import copy_context
from dataclasses import replace
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolkit.errors import ToolError, service_error
from toolkit.execution.backends import Awaiting
from toolkit.execution.concurrency import Work
from toolkit.integrations.mcp import failures
from toolkit.integrations.mcp.listing import Listing, ListSubscription
from toolkit.integrations.mcp.transports import HttpTrace, can_reopen, tracing, with_transport

_NOT_STREAMABLE_HTTP = (400, 404, 405)  # after these, the specification has a client try HTTP+SSE


class _SessionLost(ToolError):
    """The server turned a call away because it does not know the session."""

    _model_can_fix = False

    def __init__(self) -> None:
        super().__init__("The server has ended the session, so the call did not run.")


class Sessions:
    """Belongs to the event loop on which it is made."""

    def __init__(self, client: Client, timeout: float | None, on_list: Callable[[Listing], object]) -> None:
        self._client, self._timeout, self._on_list = client, timeout, on_list
        self._context = copy_context()  # or a new session would keep the variables of the call that opens it
        self._running: set[_Session] = set()
        self._is_closed = False
        self._current = self._open()

    @property
    def opened(self) -> Work:
        return self._current.opened

    async def call(self, name: str, arguments: dict[str, Any], report: ProgressFnT) -> types.CallToolResult:
        """Send a call. It is sent a second time only if the server turned it away unread."""
        try:
            return await (await self._session()).call(name, arguments, report)
        except _SessionLost:
            return await (await self._session()).call(name, arguments, report)

    async def close(self) -> None:
        self._is_closed = True
        await asyncio.gather(*(session.close() for session in self._running))

    def _open(self) -> "_Session":
        session = self._context.run(_Session, self._client, self._timeout, self._on_list)
        self._running.add(session)
        session.task.add_done_callback(lambda _: self._running.discard(session))
        return session

    async def _session(self) -> "_Session":
        if self._current.has_ended and not self._is_closed:
            if not can_reopen(self._client):
                raise service_error("The connection to the server has been lost, so the call did not run.")
            logging.getLogger("toolkit").warning(
                "The session with an MCP server was lost. Opening a new one."
            )
            self._current = self._open()
        session = self._current
        await Awaiting().wait(session.opened)
        if self._is_closed:
            raise failures.closed()
        if session.opened.error:
            raise failures.unreachable() from session.opened.error
        return session


class _Session:
    """One open client of the SDK. It has a task of its own, since the task that opens it must close it."""

    _client: Client

    def __init__(self, client: Client, timeout: float | None, on_list: Callable[[Listing], object]) -> None:
        self._timeout = timeout
        self._subscription = ListSubscription(on_list)
        self.opened = Work()
        self._ended = asyncio.Event()
        self._calls = 0
        self._may_close = asyncio.Event()
        self._may_close.set()
        self.task = asyncio.create_task(self._run(client))

    @property
    def has_ended(self) -> bool:
        return self.opened.done and self._ended.is_set()

    async def close(self) -> None:
        self._ended.set()
        self._may_close.set()
        if not self.opened.done:
            self.task.cancel()
        await asyncio.wait([self.task])
        if not self.opened.done:  # its task was cancelled before it began
            self.opened.end(error=failures.closed())

    async def call(self, name: str, arguments: dict[str, Any], report: ProgressFnT) -> types.CallToolResult:
        self._calls += 1
        self._may_close.clear()
        changes = self._subscription.changes
        try:
            result = await self._send(name, arguments, report)
        finally:
            self._calls -= 1
            if not self._calls:
                self._may_close.set()
        if self._subscription.changes != changes:  # so that the model's next turn has the tools that it added
            await self._subscription.catch_up()
        return result

    async def _send(self, name: str, arguments: dict[str, Any], report: ProgressFnT) -> types.CallToolResult:
        trace = HttpTrace()
        try:
            with tracing(trace):
                return await self._client.call_tool(name, arguments, progress_callback=report)
        except Exception as error:
            if isinstance(error, SessionNotFoundError) or await self._is_forgotten(trace):
                self._ended.set()
                raise _SessionLost from error
            raise failures.of_call(name, error, trace) from error
        except asyncio.CancelledError:
            await trace.close()
            raise

    async def _is_forgotten(self, call: HttpTrace) -> bool:
        """Many servers answer 400, not 404, for a session that they do not know. Then any request gets it."""
        if call.statuses != [400] or self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return False
        trace = HttpTrace()
        with tracing(trace), suppress(MCPError):
            await self._client.session.send_request(types.PingRequest(), types.EmptyResult)
        return trace.status == 400

    async def _run(self, client: Client) -> None:
        trace = HttpTrace()
        try:
            async with asyncio.timeout(self._timeout) as deadline, AsyncExitStack() as stack:
                self._client = await self._connect(client, stack, trace)
                async with anyio.create_task_group() as tasks:
                    await self._subscription.start(self._client, tasks)
                    deadline.reschedule(None)
                    self.opened.end()
                    await self._ended.wait()
                    tasks.cancel_scope.cancel()
                await self._may_close.wait()  # the calls under way must still learn whether they ran
        except BaseException as error:
            if not self.opened.done:  # once it is open, each call reports its own failure
                self.opened.end(error=failures.of_connection(error, trace, self._timeout))
        self._ended.set()

    async def _connect(self, client: Client, stack: AsyncExitStack, trace: HttpTrace) -> Client:
        client = replace(client, middleware=[*self._subscription.middleware, *(client.middleware or ())])
        try:
            with tracing(trace):
                return await stack.enter_async_context(with_transport(client, self._ended.set))
        except Exception:
            if trace.status in _NOT_STREAMABLE_HTTP:
                self._ended.clear()
                with suppress(Exception):  # the first error says more
                    return await stack.enter_async_context(
                        with_transport(client, self._ended.set, use_sse=True)
                    )
            raise
