"""Limits how many calls each client of a server runs at once, so that no client can crowd out another."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolkit.execution.concurrency import Work, tracking_work


class Slots:
    """One for each connection over stdio, and one for all the clients over HTTP."""

    def __init__(self) -> None:
        # An entry lasts only while one of its client's calls runs or waits.
        self._by_client: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def hold(
        self, request: ServerRequestContext[Any], context: object, limit: int
    ) -> AsyncIterator[None]:
        """Wait for one of the client's slots. A cancelled call keeps it until its tool has really ended."""
        user = context if isinstance(context, str | int) else None
        slots = self._by_client.setdefault((_client_of(request), user, limit), asyncio.Semaphore(limit))
        await slots.acquire()
        unfinished: list[Work] = []
        try:
            with tracking_work() as running:
                yield
        except asyncio.CancelledError:
            unfinished = list(running)
            raise
        finally:
            _release_after(unfinished, slots, asyncio.get_running_loop())


def _release_after(works: list[Work], slots: asyncio.Semaphore, loop: asyncio.AbstractEventLoop) -> None:
    def go_on() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_release_after, works, slots, loop)

    if works:
        works.pop().when_done(go_on)
    else:
        slots.release()


def _client_of(request: ServerRequestContext[Any]) -> Hashable:
    """A client is its session. Where there is none, it is known by its login, its address and its name."""
    http = request.request
    if http is None:
        return None
    session = http.headers.get("mcp-session-id") or http.query_params.get("session_id")  # the latter over SSE
    if session and request.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        return str(session)
    hello = request.session.client_params
    return (
        http.headers.get("authorization"),
        http.client and http.client.host,
        hello and hello.client_info.name,
    )
