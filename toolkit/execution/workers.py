"""Where work goes when it cannot run in the caller: daemon threads, and tasks on an event loop."""

import os
import threading
from collections.abc import Callable, Coroutine
from contextvars import Context, ContextVar, copy_context
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING, Any

from toolkit.execution.work import Work

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_IDLE_SECONDS = 1.0
_STALL_SECONDS = 0.08


class _Threads:
    """Grows as needed, so a hung call starves no other. Its daemons never keep the process from exiting."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: list[SimpleQueue[Any]] = []
        self.loops: dict[int, AbstractEventLoop] = {}
        self.unanswered: dict[object, float] = {}  # since when a loop has left a cancellation unread

    def submit(self, task: Any) -> None:
        with self.lock:
            inbox = self.idle.pop() if self.idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="toolkit", daemon=True).start()
        inbox.put(task)

    def _serve(self, inbox: "SimpleQueue[Any]") -> None:
        while True:
            try:
                self._run(inbox, *inbox.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self.lock:
                    if inbox in self.idle:
                        return self.idle.remove(inbox)

    def _run(
        self, inbox: "SimpleQueue[Any]", work: Work, function: Callable[..., Any], *arguments: Any
    ) -> None:
        value = error = None
        try:
            value = function(*arguments)
        except BaseException as caught:
            error = caught
        with self.lock:
            self.idle.append(inbox)  # before the caller wakes, so that its next call finds this thread
        work.end(value, error)


_threads = _Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Threads.__init__(_threads))  # a fork has none of the threads
_loop_depth = ContextVar("toolkit_loop_depth", default=0)


def in_thread(function: Callable[..., Any], *arguments: Any) -> Work:
    """Start a function with the caller's context variables."""
    work = Work()
    _threads.submit((work, copy_context().run, function, *arguments))
    return work


def in_task(coroutine: Coroutine[Any, Any, Any], loop: "AbstractEventLoop | None" = None) -> Work:
    """Start a coroutine with the caller's context variables, on its loop or else on a shared one."""
    return _TaskWork(coroutine, loop)


class _TaskWork(Work):
    is_task = True
    _task: Any = None

    def __init__(self, coroutine: Coroutine[Any, Any, Any], loop: "AbstractEventLoop | None") -> None:
        super().__init__()
        self._coroutine = coroutine
        self._is_shared = loop is None
        context = copy_context()
        if loop is None:
            depth, self._loop = _shared_loop(_loop_depth.get())
            context.run(_loop_depth.set, depth + 1)
            self._loop.call_soon_threadsafe(self._start, context)
        else:
            self._loop = loop
            self._start(context)

    def stop(self) -> None:
        if not self.done:
            if self._is_shared:
                _threads.unanswered.setdefault(self._loop, monotonic())
            self._loop.call_soon_threadsafe(self._cancel)

    def _start(self, context: Context) -> None:
        self._task = self._loop.create_task(self._run(), context=context)
        if not self.done:  # as an eager task may be
            self._task.add_done_callback(self._never_ran)

    async def _run(self) -> None:
        try:
            value = await self._coroutine
        except BaseException as error:
            self.end(error=error)
        else:
            self.end(value)
        if self._task:
            self._task.remove_done_callback(self._never_ran)  # which spares the loop a turn

    def _never_ran(self, task: object) -> None:
        """The task was cancelled before its first step."""
        self._coroutine.close()
        self.end(error=InterruptedError())

    def _cancel(self) -> None:
        _threads.unanswered.pop(self._loop, None)
        self._task.cancel()


def _shared_loop(depth: int) -> tuple[int, "AbstractEventLoop"]:
    """A loop lasts, so a tool can keep a connection. While a tool blocks it, calls get the next one."""
    import asyncio

    with _threads.lock:
        now = monotonic()
        while now - _threads.unanswered.get(_threads.loops.get(depth), now) > _STALL_SECONDS:
            depth += 1
        if depth not in _threads.loops:
            loop = _threads.loops[depth] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="toolkit-loop", daemon=True).start()
        return depth, _threads.loops[depth]
