"""Runs the jobs of a batch side by side, and leaves nothing running behind it."""

from collections.abc import Callable
from threading import Lock

from toolkit.execution.job import Job
from toolkit.execution.limits import Ledger
from toolkit.execution.waiters import Step, Waiter
from toolkit.execution.work import Work


class Batch:
    def __init__(self, answer: Callable[[Job, Waiter], Step], waiter: Waiter, ledger: Ledger) -> None:
        self._answer = answer
        self._waiter = waiter.for_batch()
        self._ledger = ledger
        self._lock = Lock()
        self._running: dict[Work, Job] = {}
        self._error: BaseException | None = None
        self._wake: tuple[int, Work] | None = None  # to be ended once no more than so many are running

    async def run(self, jobs: list[Job], max_concurrency: int, max_calls: int | None) -> None:
        try:
            for job in jobs:
                alone = job.can_run and job.tool.sequential
                if alone or len(self._running) >= max_concurrency:
                    await self._until_at_most(0 if alone else max_concurrency - 1)
                if self._error is not None:
                    break
                if max_calls is not None:
                    self._ledger.reserve(job, max_calls)  # here, so that the first calls get the runs
                if alone:
                    await self._waiter.in_place(self._answer(job, self._waiter))
                else:
                    work = self._waiter.start(self._answer(job, self._waiter))
                    self._running[work] = job
                    work.when_done(self._ended)
            await self._until_at_most(0)
        except BaseException:
            await self._abandon()
            raise
        finally:
            for job in jobs if max_calls is not None else ():
                self._ledger.release(job)
        if self._error is not None:  # a handler rethrew, and the calls that were running have now ended
            raise self._error

    def _ended(self, work: Work) -> None:
        with self._lock:
            del self._running[work]
            if self._error is None or isinstance(work.error, KeyboardInterrupt):
                self._error = work.error
            if self._wake and self._can_go_on(self._wake[0]):
                self._wake[1].end()
                self._wake = None

    def _can_go_on(self, at_most: int) -> bool:
        return len(self._running) <= at_most or isinstance(self._error, KeyboardInterrupt)

    async def _until_at_most(self, count: int) -> None:
        with self._lock:
            wake = self._wake = None if self._can_go_on(count) else (count, Work())
        if wake:
            await self._waiter.wait(wake[1])
        if isinstance(self._error, KeyboardInterrupt):
            raise self._error

    async def _abandon(self) -> None:
        running = self._running.copy()
        for work, job in running.items():
            job.abandoned = job.cancelled = True
            (work.stop if work.is_task else job.cancel)()  # a task passes its cancellation on by itself
        for work in running:
            if work.is_task:
                await self._waiter.wait(work)
