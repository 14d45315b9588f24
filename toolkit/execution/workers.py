"""Where work goes when it cannot run in the caller: daemon threads, and tasks on an event loop."""

import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_IDLE_SECONDS = 1.0
_STALL_SECONDS = 0.08


class Work(Future[Any]):
    """Done once the work has really ended, which for a thread may be long after its timeout."""

    is_task = False

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()  # so that a waiter who gives up cannot mark it done
        self.error: BaseException | None = None
        self.stop: Callable[[], object] = lambda: None

    def end(self, value: Any = None, error: BaseException | None = None) -> None:
        # Kept beside the result, since asyncio would act on a future's own CancelledError or SystemExit.
        self.error = error
        self.stop = lambda: None
        self.set_result(value)

    def outcome(self) -> Any:
        """Block until the work has ended, then return its value or raise its error."""
        value = self.result()
        if self.error is not None:
            raise self.error
        return value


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


def in_task(coroutine: Coroutine[Any, Any, Any], loop: "AbstractEventLoop | None") -> Work:
    """Start a coroutine with the caller's context variables, on its loop or else on a shared one."""
    work, context = Work(), copy_context()
    work.is_task = True
    tasks = []

    async def run() -> None:
        try:
            work.end(await coroutine)
        except BaseException as error:
            work.end(error=error)

    def tidy_up(task: object) -> None:
        if not work.done():  # it was cancelled before its first step
            coroutine.close()
            work.end(error=InterruptedError())

    def start() -> None:
        tasks.append(host.create_task(run(), context=context))
        tasks[0].add_done_callback(tidy_up)

    def cancel() -> None:
        _threads.unanswered.pop(host, None)
        tasks[0].cancel()

    def stop() -> None:
        if not loop:
            _threads.unanswered.setdefault(host, monotonic())
        host.call_soon_threadsafe(cancel)

    depth, host = (0, loop) if loop else _shared_loop(_loop_depth.get())
    work.stop = stop
    if loop:
        start()
    else:
        context.run(_loop_depth.set, depth + 1)
        host.call_soon_threadsafe(start)
    return work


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
