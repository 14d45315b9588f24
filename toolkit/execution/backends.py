"""The executor's logic is written once, as coroutines. Sync and async callers differ only in how those wait.

`Blocking` never suspends, so `run_now` takes such a coroutine to its end with no event loop. asyncio is never
imported here: a caller who awaits has done so, and any other does not need it.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from toolkit.define.invoke import is_async
from toolkit.execution.concurrency import Work, finish_at_exit, in_local_task, in_task, in_thread
from toolkit.execution.interrupts import Abandoned, is_from_outside, replaced_by

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future

# A piece of the logic, for either kind of backend.
type Step[T] = Callable[[Backend], Coroutine[Any, Any, T]]


def run_now[T](coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise RuntimeError("A blocking step tried to suspend.")


class Backend(ABC):
    """How one thread or task waits, and starts others."""

    is_async: bool
    loop: "AbstractEventLoop | None"  # for the user's coroutines; None stands for the shared one
    work: Work | None  # what this thread or task is doing for another; None in the caller's own

    @abstractmethod
    async def wait(self, work: Work, timeout: float | None = None) -> bool:
        """Wait until the work has ended or the time is up, and say whether it has ended."""

    @abstractmethod
    def run_async[T](self, step: Step[T]) -> Awaitable[T]:
        """Run a step that may suspend."""

    @abstractmethod
    def _start_task(self, function: Callable[[], Awaitable[Any]], work: Work) -> None: ...

    def start(self, step: Step[Any], work: Work, *, as_task: bool) -> None:
        """Start a step in a task or a thread. Stopping this backend's own work stops that too."""
        if self.work and not self.is_async:  # a task passes its cancellation on by itself
            self.work.when_stopped(work.stop)
        if not (as_task and self.is_async):
            finish_at_exit(work)  # first, since Ctrl-C may strike as soon as the tool has begun
        if as_task:
            self._start_task(lambda: step(Awaiting(work)), work)
        else:
            in_thread(lambda: run_now(step(Blocking(self.loop, work))), work)

    async def run_apart(self, step: Step[Any], work: Work, timeout: float | None, *, as_task: bool) -> bool:
        """Start a step, wait for it, and say whether it has ended. If not, it has been asked to stop."""
        try:
            self.start(step, work, as_task=as_task)
            if await self.wait(work, timeout):
                return True
        except BaseException:
            await self.abandon([work])
            raise
        work.stop()
        return False

    async def abandon(self, works: list[Work]) -> None:
        """Stop some work. An async caller waits for its tasks, so that it leaves none behind."""
        for work in works:
            work.stop()
        for work in works:
            if work.is_task and self.is_async:
                await self.wait(work)

    async def call(self, function: Callable[..., Any], *arguments: Any, may_block: bool = True) -> Any:
        """Call a sync or async function. One that may block is kept off the caller's event loop."""
        if self.is_async and may_block and not is_async(function):
            work = in_thread(partial(function, *arguments))
            await self.wait(work)
            value = work.result()
        else:
            value = function(*arguments)
        return await self.run_async(lambda _: _awaited(value)) if isinstance(value, Awaitable) else value

    def in_place[T](self, coroutine: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Run a call that others may follow, in this thread or task."""
        return coroutine

    def is_interrupt(self, error: BaseException) -> bool:
        """Say whether an exception means that the caller wants to stop. That always propagates."""
        return is_from_outside(error)

    def raise_if_interrupt(self, error: BaseException) -> None:
        """Raise the interrupt that a tool's exception is, or that it replaced in a `finally`."""
        for candidate in (replaced_by(error), error):
            if candidate is not None and self.is_interrupt(candidate):
                raise candidate

    def raise_if_abandoned(self) -> None:
        if self.work and self.work.stopped:
            raise Abandoned


class Blocking(Backend):
    is_async = False

    def __init__(self, loop: "AbstractEventLoop | None" = None, work: Work | None = None) -> None:
        self.loop = loop
        self.work = work

    async def wait(self, work: Work, timeout: float | None = None) -> bool:
        return work.wait(timeout)

    async def run_async[T](self, step: Step[T]) -> T:
        work = Work()
        await self.run_apart(step, work, None, as_task=True)
        return work.result()  # type: ignore[no-any-return]

    def _start_task(self, function: Callable[[], Awaitable[Any]], work: Work) -> None:
        in_task(function, self.loop, work)


class Awaiting(Backend):
    """Belongs to the task that makes it."""

    is_async = True
    loop: "AbstractEventLoop"

    def __init__(self, work: Work | None = None) -> None:
        self.work = work
        if (loop := running_loop()) is None:
            raise RuntimeError(
                "toolkit's async methods need asyncio. Under trio, run the sync ones in a thread."
            )
        self.loop = loop
        self._task = sys.modules["asyncio"].current_task(loop)
        self._earlier_cancellations = self._task.cancelling() if self._task else 0

    async def wait(self, work: Work, timeout: float | None = None) -> bool:
        if work.done:
            return True
        loop, woken = self.loop, self.loop.create_future()

        def wake() -> None:
            if not woken.done():
                with suppress(RuntimeError):  # the loop has been closed
                    loop.call_soon_threadsafe(_resolve, woken)

        work.when_done(wake)
        timer = None if timeout is None else loop.call_later(timeout, _resolve, woken)
        try:
            await woken
        finally:
            if timer:
                timer.cancel()
        return work.done

    def run_async[T](self, step: Step[T]) -> Awaitable[T]:
        return step(self)

    def _start_task(self, function: Callable[[], Awaitable[Any]], work: Work) -> None:
        in_local_task(function, self.loop, work)

    async def in_place[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Afterwards, raise a cancellation that the tool has swallowed."""
        value = await coroutine
        if self.is_cancelled():
            raise sys.modules["asyncio"].CancelledError
        return value

    def is_interrupt(self, error: BaseException) -> bool:
        if isinstance(error, sys.modules["asyncio"].CancelledError):
            return self.is_cancelled()  # or else the tool has raised one of its own
        return is_from_outside(error)

    def is_cancelled(self) -> bool:
        if self.work:
            return self.work.stopped
        return bool(self._task and self._task.cancelling() > self._earlier_cancellations)


BLOCKING = Blocking()


def running_loop() -> "AbstractEventLoop | None":
    try:
        return sys.modules["asyncio"].get_running_loop()  # type: ignore[no-any-return]
    except KeyError, AttributeError, RuntimeError:  # asyncio is not loaded, is being loaded, or has no loop
        return None


async def _awaited[T](value: Awaitable[T]) -> T:
    return await value


def _resolve(future: "Future[None]") -> None:
    if not future.done():
        future.set_result(None)
