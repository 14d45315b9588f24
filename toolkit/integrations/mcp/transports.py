"""The SDK's transports, set up so that no result is lost and a dead server is noticed."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

import anyio
import httpx2
from anyio import CancelScope
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer, Server

_MAX_REPLY_BYTES = 64 * 2**20  # the SDK's own limit over HTTP, 1 MB, is less than one photo
_WATCH_SECONDS = 0.5
_WAIT_FOR_REPLY = httpx2.Timeout(30, read=None)  # the tool's own timeout is the limit
_WAIT_FOR_ACK = httpx2.Timeout(30)
_WAIT_FOR_DELETE = httpx2.Timeout(5)


def can_reopen(client: Client) -> bool:
    """Say whether the server can be connected to twice. A transport that the user made opens only once."""
    return isinstance(client.server, str | StdioServerParameters | Server | MCPServer)


def with_transport(client: Client, on_end: Callable[[], object], *, use_sse: bool = False) -> Client:
    """Return a copy of a client, with a new transport for its URL or command.

    Args:
        client: One that is not open.
        on_end: Is called once the transport can bring no more messages.
        use_sse: Whether a URL speaks HTTP+SSE, the transport of protocol 2024-11-05.
    """
    server: Any = client.server
    if isinstance(server, StdioServerParameters):
        server = _stdio(server)
    elif isinstance(server, str):
        server = _sse(server, client.auth, on_end) if use_sse else _streamable_http(server, client.auth)
    if not isinstance(server, Server | MCPServer):
        server = _watched(server, on_end)
    return replace(
        client,
        server=server,
        mode="legacy" if use_sse else client.mode,
        auth=None,  # the transport has this option and the next
        keep_open_on_network_error=False,
        cache=None,
        validate_tool_results=False,  # a tool that has run must not lose its result
    )


@asynccontextmanager
async def _watched(transport: Transport, on_end: Callable[[], object]) -> AsyncIterator[Any]:
    async with transport as (incoming, outgoing):
        yield _WatchedStream(incoming, on_end), outgoing


class _WatchedStream:
    """Reports the end of the server's messages, so that no call is sent to a server known to be dead."""

    def __init__(self, stream: Any, on_end: Callable[[], object]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> Self:
        await self._stream.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._on_end()
        await self._stream.__aexit__(*error)


@asynccontextmanager
async def _streamable_http(url: str, auth: httpx2.Auth | None) -> AsyncIterator[Any]:
    async with (
        _HttpClient(auth) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=_MAX_REPLY_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


def _sse(url: str, auth: httpx2.Auth | None, on_end: Callable[[], object]) -> Transport:
    async def end_on_error(response: httpx2.Response) -> None:
        """After a POST that fails, the SDK's transport sends nothing more, and tells nobody."""
        if response.is_error and response.status_code != 401:  # a login may follow a 401
            on_end()

    def make_client(*_: object, **__: object) -> _HttpClient:
        http = _HttpClient(auth)
        http.event_hooks["response"].append(end_on_error)
        return http

    transport: Transport = sse_client(
        url, httpx_client_factory=make_client, max_sse_event_size=_MAX_REPLY_BYTES
    )
    return transport


@asynccontextmanager
async def _stdio(command: StdioServerParameters) -> AsyncIterator[Any]:
    """The SDK waits for the end of the server's output, which a child of a dead server may hold open."""
    transport = stdio_client(command)
    async with transport as streams, anyio.create_task_group() as tasks:
        if process := _server_process(transport):
            tasks.start_soon(_close_output_on_exit, process)
        yield streams
        tasks.cancel_scope.cancel()


def _server_process(transport: Any) -> Any:
    """Read the process from a local variable of `stdio_client`, since the SDK has no public way to it.

    If a later SDK keeps it elsewhere, connections still work, but a dead server may go unnoticed.
    """
    try:
        return transport.gen.ag_frame.f_locals["process"]
    except AttributeError, KeyError:
        return None


async def _close_output_on_exit(process: Any) -> None:
    while process.returncode is None:
        await anyio.sleep(_WATCH_SECONDS)
    await anyio.sleep(_WATCH_SECONDS)  # so that its last output is read
    await process.stdout.aclose()


# The HTTP client. It tells what became of a request, which the SDK's errors do not.


class HttpTrace:
    """The HTTP requests that carry one MCP request. It stays empty over any other transport."""

    def __init__(self) -> None:
        self.statuses: list[int] = []  # of the replies to its POSTs
        self.is_closed = False
        self.waiting = CancelScope()
        self.response: httpx2.Response | None = None

    @property
    def status(self) -> int | None:
        return self.statuses[-1] if self.statuses else None

    async def close(self) -> None:
        """Free the socket of a cancelled request, which a server may never answer."""
        self.is_closed = True
        self.waiting.cancel()
        if self.response:
            await self.response.aclose()


# The SDK sends each message with the context variables of the task that wrote it.
_current_trace: ContextVar[HttpTrace | None] = ContextVar("toolkit_http_trace", default=None)


@contextmanager
def tracing(trace: HttpTrace) -> Iterator[None]:
    token = _current_trace.set(trace)
    try:
        yield
    finally:
        _current_trace.reset(token)


class _HttpClient(httpx2.AsyncClient):
    def __init__(self, auth: httpx2.Auth | None) -> None:
        # Each call under way holds a connection, and the executor already limits their number.
        super().__init__(auth=auth, limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20))

    def build_request(self, method: str, url: Any, **options: Any) -> httpx2.Request:
        message = options.get("json") or {}
        if method == "GET" or ("id" in message and "method" in message):
            options["timeout"] = _WAIT_FOR_REPLY
        else:
            options["timeout"] = _WAIT_FOR_DELETE if method == "DELETE" else _WAIT_FOR_ACK
        return super().build_request(method, url, **options)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        trace = _current_trace.get()
        awaits_reply = request.extensions["timeout"]["read"] is None
        if trace is None or not awaits_reply:
            return await super().send(request, **options)
        if not trace.is_closed:
            with CancelScope() as trace.waiting:
                trace.response = await super().send(request, **options)
                if request.method == "POST":
                    trace.statuses.append(trace.response.status_code)
                return trace.response
        raise httpx2.ReadError("The request was cancelled.", request=request)
