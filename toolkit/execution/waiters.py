"""The executor's logic is written once, as coroutines. Sync and async callers differ only in how it waits.

`Blocking` never suspends, so `run_now` takes such a coroutine to its end with no event loop.
asyncio is never imported here: a caller who awaits has done so, and any other does not need it.
"""

import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from toolkit.execution import workers
from toolkit.execution.task_groups import count_false_cancellations
from toolkit.execution.work import Work

if TYPE_CHECKING:
    from asyncio import Future, Task

Step = Coroutine[Any, Any, Any]


def run_now(step: Step) -> None:
    for _ in step.__await__():
        raise RuntimeError("A blocking step tried to suspend.")


class Blocking:
    is_async = False

    def start(self, step: Step) -> Work:
        """Run a step of the executor's own logic beside the caller."""
        return workers.in_thread(run_now, step)

    def start_task(self, step: Step) -> Work:
        """Run a user's coroutine beside the caller."""
        return workers.in_task(step)

    async def wait(self, work: Work, timeout: float | None = None) -> bool:
        """Wait until the work has ended or the time is up, and say whether it has ended."""
        return work.wait(timeout)

    def is_interrupt(self, error: BaseException) -> bool:
        """Say whether an exception is the caller's own wish to stop, which always propagates."""
        return isinstance(error, KeyboardInterrupt)

    def interrupt_in(self, error: BaseException) -> BaseException | None:
        """Find the interrupt that an exception is, or that it hid by being raised in a tool's `finally`."""
        from traceback import walk_tb

        earlier = error.__context__
        if earlier and earlier.__traceback__ and self.is_interrupt(earlier):
            frames = (frame for frame, _ in walk_tb(error.__traceback__))
            if earlier.__traceback__.tb_frame in frames:  # and not one that the caller is handling
                return earlier
        return error if self.is_interrupt(error) else None

    def in_place(self, step: Step) -> Step:
        """Run a step in the caller's own thread or task."""
        return step

    def stalls_a_loop(self) -> bool:
        """Say whether waiting stops an event loop, which may be the one to run what is waited for."""
        with suppress(KeyError, RuntimeError):
            return not self.is_async and bool(_running_loop())
        return False

    def for_batch(self) -> "Blocking":
        return self


class Awaiting(Blocking):
    is_async = True

    def __init__(self, caller: "Task[Any] | None" = None) -> None:
        self._caller = caller

    def start(self, step: Step) -> Work:
        return workers.in_task(step, _running_loop())

    start_task = start

    async def wait(self, work: Work, timeout: float | None = None) -> bool:
        if work.done:
            return True
        loop = _running_loop()
        woken = loop.create_future()

        def wake(work: object) -> None:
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

    def is_interrupt(self, error: BaseException) -> bool:
        is_cancellation = isinstance(error, sys.modules["asyncio"].CancelledError)
        return super().is_interrupt(error) or (is_cancellation and self.cancellations() > 0)

    async def in_place(self, step: Step) -> None:
        """Afterwards, raise a cancellation that a tool has swallowed."""
        expected = self.cancellations()
        if sys.version_info < (3, 13):
            expected += await count_false_cancellations(step)
        else:
            await step
        if self.cancellations() > expected:
            raise sys.modules["asyncio"].CancelledError

    def cancellations(self) -> int:
        """Count the times that the caller has been cancelled."""
        task = self._caller or sys.modules["asyncio"].current_task()
        return task.cancelling() if task else 0

    def for_batch(self) -> "Blocking":
        return Awaiting(sys.modules["asyncio"].current_task())


def _running_loop() -> Any:
    return sys.modules["asyncio"].get_running_loop()


def _resolve(future: "Future[None]") -> None:
    if not future.done():
        future.set_result(None)


Waiter = Blocking
BLOCKING = Blocking()
AWAITING = Awaiting()
