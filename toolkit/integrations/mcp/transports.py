"""The SDK's transports, mended where their defaults would lose a result or wait for ever."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

_MAX_REPLY_BYTES = 64 * 2**20  # the SDK's own limit over HTTP, 1 MB, is less than one photo
_WATCH_SECONDS = 0.5


def with_transport(client: Client) -> Client:
    """Return a client whose URL or command, if it has one, is replaced by a transport."""
    server: Any = client.server
    if isinstance(server, StdioServerParameters):
        server = _stdio(server)
    elif isinstance(server, str) and not server.lower().startswith(("http://", "https://")):
        raise ValueError("A URL starts with http(s)://. For a command, pass StdioServerParameters.")
    elif isinstance(server, str):
        server = _http(server, client.auth)
    return replace(client, server=server, auth=None, keep_open_on_network_error=False, cache=None)


@asynccontextmanager
async def _http(url: str, auth: Any) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(auth=auth, timeout=httpx2.Timeout(30, read=300)) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=_MAX_REPLY_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def _stdio(command: StdioServerParameters) -> AsyncIterator[Any]:
    """The SDK waits for the end of the server's output, which a child of a dead server may hold open."""
    transport = stdio_client(command)
    async with transport as streams, anyio.create_task_group() as tasks:
        if process := _server_process(transport):
            tasks.start_soon(_hang_up_on_exit, process)
        yield streams
        tasks.cancel_scope.cancel()


def _server_process(transport: Any) -> Any:
    """Read the process from a local variable of `stdio_client`, since the SDK has no public way to it.

    If a later SDK keeps it elsewhere, connections still work, but a dead server may go unnoticed.
    """
    try:
        return transport.gen.ag_frame.f_locals["process"]
    except (AttributeError, KeyError):
        return None


async def _hang_up_on_exit(process: Any) -> None:
    while process.returncode is None:
        await anyio.sleep(_WATCH_SECONDS)
    await anyio.sleep(_WATCH_SECONDS)  # so that its last output is read
    await process.stdout.aclose()
