"""Runs the jobs of a batch side by side, and leaves nothing running behind it."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from toolkit.execution.job import Job
from toolkit.execution.limits import Ledger
from toolkit.execution.waiters import Step, Waiter
from toolkit.execution.workers import Work


class Batch:
    def __init__(self, answer: Callable[[Job, Waiter], Step], waiter: Waiter, ledger: Ledger) -> None:
        self._answer = answer
        self._ledger = ledger
        self._waiter = waiter.for_batch()
        self._running: dict[Work, Job] = {}
        self._errors: list[BaseException] = []
        self._change = Work()  # ends when a job does
        self._lock = Lock()

    async def run(self, jobs: list[Job], max_concurrency: int, max_calls: int | None) -> None:
        try:
            for job in jobs:
                alone = job.can_run and job.tool.sequential
                await self._until_at_most(0 if alone else max_concurrency - 1)
                if self._errors:
                    break
                self._ledger.reserve(
                    job, max_calls
                )  # here, so that `max_calls` goes to the calls in their order
                if alone:
                    await self._answer(job, self._waiter)
                else:
                    work = self._waiter.start(self._answer(job, self._waiter))
                    self._running[work] = job
                    work.add_done_callback(self._ended)
            await self._until_at_most(0)
        except BaseException:
            await self._abandon()
            raise
        finally:
            for job in jobs:
                self._ledger.release(job)
        if self._errors:  # a handler rethrew, and the calls that were running have now ended
            raise self._errors[0]

    def _ended(self, work: Any) -> None:
        if work.error is not None:
            self._errors.append(work.error)
        with self._lock:
            del self._running[work]
            change, self._change = self._change, Work()
        change.end()

    async def _until_at_most(self, count: int) -> None:
        while True:
            change = self._change  # read first, so that an end between here and the check is not missed
            if interrupts := [error for error in self._errors if isinstance(error, KeyboardInterrupt)]:
                raise interrupts[0]
            if len(self._running) <= count:
                return
            await self._waiter.wait(change)

    async def _abandon(self) -> None:
        running = self._running.copy()
        for work, job in running.items():
            job.abandoned = True
            if work.is_task:
                job.cancelled = True
                work.stop()
            else:
                job.cancel()
        for work in running:
            if work.is_task:
                await self._waiter.wait(work)
