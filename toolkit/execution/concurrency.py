"""Where work goes when it cannot run in the caller: daemon threads, and tasks on an event loop.

Ctrl-C can strike the caller between any two steps here. None may then leave a later call waiting.
"""

import atexit
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING, Any

from toolkit.locks import after_fork, fork_safe_lock

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

EXIT_SECONDS = 5.0  # for running tools to end, so that no file is left half written
_IDLE_SECONDS = 1.0
_STALL_SECONDS = 0.08  # a loop that leaves a cancellation unread for so long is blocked


class Work:
    """A handle on what runs in another thread or task. It is done only once that has really ended.

    It is no `concurrent.futures.Future`, whose lock stays held if Ctrl-C strikes just as it is taken.
    """

    is_task = False
    is_withdrawn = False  # from a pool's queue, so its tool never began

    def __init__(self) -> None:
        self.done = self.stopped = False
        self.value: Any = None
        self.error: BaseException | None = None
        self._race: dict[str, bool] = {}  # between `begin` and `stop`; `setdefault` is atomic
        self._done_callbacks: list[Callable[[], object]] = []
        self._stop_callbacks: list[Callable[[], object]] = []

    def begin(self) -> bool:
        """Say whether the work may begin. It may not if it has been stopped."""
        return self._race.setdefault("begun", True)

    def stop(self) -> None:
        """Ask the work to end early. If it has not begun, it ends at once and never will."""
        self.stopped = True
        if not self._race.setdefault("begun", False):
            self.end(error=InterruptedError("It was stopped before it began."))
        _call_once(self._stop_callbacks)

    def end(self, value: Any = None, error: BaseException | None = None) -> None:
        self.value, self.error = value, error
        self.done = True
        if not self.stopped:  # or else `stop` may be half way through them, in another thread
            self._stop_callbacks.clear()
        _call_once(self._done_callbacks)

    def when_done(self, callback: Callable[[], object]) -> None:
        self._done_callbacks.append(callback)
        if self.done:
            _call_once(self._done_callbacks)

    def when_stopped(self, callback: Callable[[], object]) -> None:
        self._stop_callbacks.append(callback)
        if self.stopped:
            _call_once(self._stop_callbacks)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the work has ended or the time is up, and say whether it has ended."""
        if not self.done:
            gate = threading.Lock()
            gate.acquire()
            self.when_done(gate.release)
            gate.acquire(timeout=-1 if timeout is None else min(timeout, threading.TIMEOUT_MAX))
        return self.done

    def result(self) -> Any:
        """Block until the work has ended, then return its value or raise its error."""
        self.wait()
        if self.error is not None:
            raise self.error
        return self.value


def _call_once(callbacks: list[Callable[[], object]]) -> None:
    """Two threads may be here at once. Each callback is popped, and so called, by only one."""
    while callbacks:
        try:
            callback = callbacks.pop()
        except IndexError:
            return
        callback()


_lock = fork_safe_lock()
_idle_threads: list[SimpleQueue[Any]] = []  # the inbox of each
_loops: dict[int, "AbstractEventLoop"] = {}
_unread_cancellations: dict[object, float] = {}  # since when, by loop
_finish_at_exit: set[Work] = set()
_loop_depth = ContextVar("toolkit_loop_depth", default=0)
_tracked: ContextVar[set[Work] | None] = ContextVar("toolkit_tracked_work", default=None)


@after_fork
def _forget_threads() -> None:
    for state in (_idle_threads, _loops, _unread_cancellations, _finish_at_exit):
        state.clear()


@atexit.register
def _let_work_end() -> None:
    deadline = monotonic() + EXIT_SECONDS
    with suppress(KeyboardInterrupt):  # a second Ctrl-C leaves at once
        while (works := _finish_at_exit.copy()) and monotonic() < deadline:  # one may start another
            for work in works:
                work.wait(max(deadline - monotonic(), 0))


def finish_at_exit(work: Work) -> None:
    """Make the process wait a little for some work, if that is still running at exit."""
    _finish_at_exit.add(work)
    work.when_done(lambda: _finish_at_exit.discard(work))


@contextmanager
def tracking_work() -> Iterator[set[Work]]:
    """Give a set of the tool runs that this block starts in a thread or task. Each leaves it as it ends."""
    running: set[Work] = set()
    token = _tracked.set(running)
    try:
        yield running
    finally:
        _tracked.reset(token)


def track(work: Work) -> None:
    if (running := _tracked.get()) is not None:
        running.add(work)
        work.when_done(lambda: running.discard(work))


# Threads


def in_thread(function: Callable[[], Any], work: Work | None = None) -> Work:
    """Start a function with the caller's context variables. Threads are added as needed, so none starves."""
    work = work or Work()
    job = partial(_run_in_thread, work, partial(copy_context().run, function))
    with _lock:
        if _idle_threads:
            _idle_threads.pop().put(job)
            return work
    inbox: SimpleQueue[Any] = SimpleQueue()
    inbox.put(job)
    threading.Thread(target=_serve, args=(inbox,), name="toolkit", daemon=True).start()
    return work


def _serve(inbox: "SimpleQueue[Any]") -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)(inbox)
        except Empty:
            with _lock:
                if inbox.empty():
                    with suppress(ValueError):
                        _idle_threads.remove(inbox)
                    return


def _run_in_thread(work: Work, function: Callable[[], Any], inbox: "SimpleQueue[Any]") -> None:
    value = error = None
    if begun := work.begin():
        try:
            value = function()
        except BaseException as caught:
            error = caught
    _idle_threads.append(inbox)  # before the caller wakes, so that its next call finds this thread
    if begun:
        work.end(value, error)


# Tasks


def in_task(function: Callable[[], Awaitable[Any]], loop: "AbstractEventLoop | None", work: Work) -> None:
    """Start an async function from any thread, with the caller's context variables."""
    context = copy_context()
    if loop is None:  # the shared one
        depth, loop = _shared_loop(_loop_depth.get())
        context.run(_loop_depth.set, depth + 1)  # a sync call inside the function would block this loop
    work.is_task = True
    loop.call_soon_threadsafe(partial(in_local_task, function, loop, work), context=context)


def in_local_task(function: Callable[[], Awaitable[Any]], loop: "AbstractEventLoop", work: Work) -> None:
    """Start an async function on the loop that is running in this thread."""
    work.is_task = True
    loop.create_task(_run_in_task(work, function, loop))


async def _run_in_task(work: Work, function: Callable[[], Awaitable[Any]], loop: "AbstractEventLoop") -> None:
    from asyncio import current_task

    if work.begin():
        work.when_stopped(partial(_cancel, current_task(loop), loop))
        try:
            value = await function()
        except BaseException as error:
            work.end(error=error)
        else:
            work.end(value)


def _cancel(task: Any, loop: "AbstractEventLoop") -> None:
    def cancel() -> None:
        _unread_cancellations.pop(loop, None)
        task.cancel()

    if loop in _loops.values():
        _unread_cancellations.setdefault(loop, monotonic())
    with suppress(RuntimeError):  # the loop has been closed
        loop.call_soon_threadsafe(cancel)


def _shared_loop(depth: int) -> tuple[int, "AbstractEventLoop"]:
    """A loop lasts, so that a tool can keep a connection. While a tool blocks it, calls get the next one."""
    import asyncio

    with _lock:
        now = monotonic()
        while now - _unread_cancellations.get(_loops.get(depth), now) > _STALL_SECONDS:
            depth += 1
        if depth not in _loops:
            loop = asyncio.new_event_loop()
            threading.Thread(target=_run_loop, args=(loop,), name="toolkit-loop", daemon=True).start()
            _loops[depth] = loop
        return depth, _loops[depth]


def _run_loop(loop: "AbstractEventLoop") -> None:
    while True:
        # asyncio stops a loop when any task raises one of these. Whoever awaits that task gets it too.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
