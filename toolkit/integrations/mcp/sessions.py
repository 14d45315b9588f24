"""A connection's sessions with its server: one at a time, and a new one once that is lost."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from contextvars import copy_context
from dataclasses import replace
from http import HTTPStatus
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolkit.errors import OutcomeUnknown, ToolDefinitionError, ToolError, service_error
from toolkit.execution.backends import Awaiting
from toolkit.execution.concurrency import Work
from toolkit.integrations.mcp.listing import Listing, ListSubscription
from toolkit.integrations.mcp.transports import HttpTrace, can_reopen, tracing, with_transport

_NOT_STREAMABLE_HTTP = (400, 404, 405)  # after these, the specification has a client try HTTP+SSE
_REFUSAL_CODES = {
    types.INVALID_REQUEST,
    types.METHOD_NOT_FOUND,
    types.INVALID_PARAMS,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
}
_REFUSAL_STATUSES = {401, 403, 404, 405, 413, 429}
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
# The SDK gives these the code of an invalid request, though the server may have acted on the request.
_UNREADABLE_REPLIES = ("server answered a request with 202", "Unexpected content type", "Redirect to")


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
        if self._current.is_over and not self._is_closed:
            if not can_reopen(self._client):
                raise service_error("The connection to the server has been lost, so the call did not run.")
            logging.getLogger("toolkit").warning(
                "The session with an MCP server was lost. Opening a new one."
            )
            self._current = self._open()
        session = self._current
        await Awaiting().wait(session.opened)
        if self._is_closed:
            raise closed()
        if session.opened.error:
            raise _unreachable() from session.opened.error
        return session


class _Session:
    """One open client of the SDK. It has a task of its own, since the task that opens it must close it."""

    _client: Client

    def __init__(self, client: Client, timeout: float | None, on_list: Callable[[Listing], object]) -> None:
        self._timeout = timeout
        self._subscription = ListSubscription(on_list)
        self.opened = Work()
        self._over = asyncio.Event()
        self._calls = 0
        self._may_close = asyncio.Event()
        self._may_close.set()
        self.task = asyncio.create_task(self._run(client))

    @property
    def is_over(self) -> bool:
        return self.opened.done and self._over.is_set()

    async def close(self) -> None:
        self._over.set()
        self._may_close.set()
        if not self.opened.done:
            self.task.cancel()
        await asyncio.wait([self.task])
        if not self.opened.done:  # its task was cancelled before it began
            self.opened.end(error=closed())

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
                self._over.set()
                raise _SessionLost from error
            raise _call_failure(name, error, trace) from error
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
                    await self._over.wait()
                    tasks.cancel_scope.cancel()
                await self._may_close.wait()  # the calls under way must still learn whether they ran
        except BaseException as error:
            if not self.opened.done:  # once it is open, each call reports its own failure
                self.opened.end(error=_connection_failure(error, trace, self._timeout))
        self._over.set()

    async def _connect(self, client: Client, stack: AsyncExitStack, trace: HttpTrace) -> Client:
        client = replace(client, middleware=[*self._subscription.middleware, *(client.middleware or ())])
        try:
            with tracing(trace):
                return await stack.enter_async_context(with_transport(client, self._over.set))
        except Exception:
            if trace.status in _NOT_STREAMABLE_HTTP:
                self._over.clear()
                with suppress(Exception):  # the first error says more
                    return await stack.enter_async_context(
                        with_transport(client, self._over.set, use_sse=True)
                    )
            raise


# Failures. For a call, what matters most is whether the tool may have run.


def _call_failure(tool: str, error: BaseException, trace: HttpTrace) -> ToolError | OutcomeUnknown:
    """Return `ToolError` only where it is certain that the tool did not run."""
    why = _with_status(error.message if isinstance(error, MCPError) else type(error).__name__, trace)
    if isinstance(error, MCPError):
        if error.code == types.URL_ELICITATION_REQUIRED:
            return service_error(_pages_to_visit(error))
        if error.code in _REFUSAL_CODES and not error.message.startswith(_UNREADABLE_REPLIES):
            return ToolError(why)
    if trace.statuses and _REFUSAL_STATUSES.issuperset(trace.statuses):
        kind = ToolError if trace.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE else service_error
        return kind(f"The server refused the call, so it did not run: {why}")
    # After a reply has begun, the same errors come from the attempt to resume it.
    if not trace.statuses and isinstance(error.__cause__, _NEVER_SENT):
        return _unreachable()
    return no_result(tool, why)


def no_result(tool: str, why: str) -> OutcomeUnknown:
    return OutcomeUnknown(f"The server gave no result for '{tool}' ({why}). It may have taken effect.")


def _unreachable() -> ToolError:
    return service_error("The server cannot be reached, so the call did not run.")


def closed() -> ToolError:
    return service_error("The connection to the server has been closed, so the call did not run.")


def _connection_failure(error: BaseException, trace: HttpTrace, timeout: float | None) -> Exception:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolDefinitionError):  # a wrong option of `connect`
        return error
    if isinstance(error, TimeoutError):
        why = f"no list of tools came in {timeout} s"
    else:
        why = _with_status(str(error) or type(error).__name__, trace)
    failure = ConnectionError(f"Cannot use the MCP server: {why}")
    failure.__cause__ = error
    return failure


def _with_status(message: str, trace: HttpTrace) -> str:
    return f"{message} [HTTP {trace.status}]" if trace.status and trace.status >= 400 else message


def _pages_to_visit(error: MCPError) -> str:
    lines = [f"The call did not run: {error.message}"]
    requests = error.data.get("elicitations") if isinstance(error.data, dict) else None
    for request in requests if isinstance(requests, list) else ():
        if isinstance(request, dict) and "url" in request:
            lines.append(f"Ask the user to open {request['url']} first. {request.get('message', '')}".strip())
    return "\n".join(lines)
