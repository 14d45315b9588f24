"""The server's notifications: list changes and progress. Either may be set off in any thread."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ServerEvent, ToolsListChanged

from toolkit.context import OnProgress, ToolContext
from toolkit.execution.truncate import clip
from toolkit.registry import ToolRegistry

_SETTLE_SECONDS = 0.02  # a burst of registrations makes one notice
_BACKLOG = 1000  # a tool that reports faster than its client reads loses its oldest reports
_MAX_MESSAGE = 10_000
_STEP = 1e-6  # by which progress rises where the tool's own number does not


def _debounced(callback: Callable[[], object], delay: float = 0) -> Callable[[], None]:
    """Return a function that any thread may call. A burst of calls runs `callback` once, on this loop."""
    loop, due = asyncio.get_running_loop(), False

    def run() -> None:
        nonlocal due
        due = False
        callback()

    def wake() -> None:
        nonlocal due
        if not due:
            due = True
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(loop.call_later, delay, run)

    return wake


class ListChanges(InMemorySubscriptionBus):
    """The SDK's source of events, fed by a registry, which is watched only while a client listens."""

    def __init__(self, registry: ToolRegistry) -> None:
        super().__init__()
        self._registry = registry

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        return self._registry.watch(_debounced(lambda: listener(ToolsListChanged()), _SETTLE_SECONDS))

    async def announce(self, session: ServerSession) -> None:
        """Notify a client from before protocol 2026-07-28, which does not subscribe, until it disconnects."""
        changed = asyncio.Event()
        stop = self.subscribe(lambda _: changed.set())
        try:
            while await changed.wait():
                changed.clear()
                await session.send_tool_list_changed()
        finally:
            stop()


class Progress:
    """Sends one call's reports in their order, and all before its result."""

    def __init__(self, session: ServerSession, on_progress: OnProgress | None) -> None:
        self._session = session
        self._on_progress = on_progress
        self._reports: deque[tuple[float, float | None, str]] = deque(maxlen=_BACKLOG)
        self._done = -_STEP
        self._sender: asyncio.Task[None] | None = None
        self._wake = _debounced(self._start_sender)

    def report(self, ctx: ToolContext[Any], message: str, done: float | None, total: float | None) -> None:
        # The protocol demands a number that rises with every report.
        if done is not None and done > self._done:
            self._done = float(done)
        else:
            self._done += _STEP * max(self._done, 1)
        self._reports.append((self._done, total and float(total), clip(str(message), _MAX_MESSAGE)))
        self._wake()
        if self._on_progress:
            self._on_progress(ctx, message, done, total)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        self._start_sender()
        if self._sender:
            if error:
                self._reports.clear()
                self._sender.cancel()
            await asyncio.gather(self._sender, return_exceptions=True)

    def _start_sender(self) -> None:
        if self._reports and (self._sender is None or self._sender.done()):
            self._sender = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._reports:
            await self._session.report_progress(*self._reports.popleft())
