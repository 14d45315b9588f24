"""What an executor shares with those that `using` makes from it: the count of runs, and sequential turns."""

import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from threading import Lock
from time import monotonic

from toolkit.errors import CallRefused
from toolkit.execution.job import Job
from toolkit.execution.store import ApprovalStore
from toolkit.execution.waiters import Waiter
from toolkit.execution.work import Work

PATIENCE_SECONDS = 10.0  # for a call with no timeout, where the one before it may never end
_turns_held: ContextVar[tuple["Ledger", ...]] = ContextVar("toolkit_turns_held", default=())


class Ledger:
    _runs = 0
    _store: ApprovalStore | None = None
    _stragglers: tuple[Work, ...] = ()  # sequential calls that have had their answer, and still run

    def __init__(self) -> None:
        self._lock = Lock()
        self._ticks = itertools.count(1)  # runs under no limit, which need no lock
        self._last_turn: dict[int, Work] = {}

    def reset(self) -> None:
        with self._lock:
            spent = self._spent()
            self._runs -= spent

    def _spent(self) -> int:
        """Read the count, under the lock. Reading moves `_ticks` on, so that is made up for."""
        self._runs -= 1
        return self._runs + next(self._ticks)

    def count(self, job: Job, max_calls: int | None) -> None:
        """Count a run that is about to start, or refuse the job."""
        if max_calls is None:
            next(self._ticks)
            return
        with self._lock:
            if job.reserved:
                job.reserved = False
            elif self._spent() < max_calls:
                self._runs += 1
            else:
                limit = f"The limit of {max_calls} tool calls has been reached"
                job.obstacle = CallRefused(f"{limit}, so this call did not run. Answer with what you have.")

    def reserve(self, job: Job, max_calls: int) -> None:
        """Count a run ahead of its start, where there is room."""
        with self._lock:
            if job.can_run and self._spent() < max_calls:
                self._runs += 1
                job.reserved = True

    def release(self, job: Job) -> None:
        """Give back a reservation that was not used."""
        with self._lock:
            if job.reserved and self._spent():
                job.reserved = False
                self._runs -= 1

    def default_store(self) -> ApprovalStore:
        with self._lock:
            self._store = self._store or ApprovalStore()
            return self._store

    @asynccontextmanager
    async def turn(self, job: Job, waiter: Waiter, timeout: float | None) -> AsyncIterator[None]:
        """Queue behind the earlier sequential calls, of any thread or loop."""
        # Calls made by the tool whose turn it is get their own queue, or they would wait for their maker.
        held = _turns_held.get()
        depth, mine = held.count(self), Work()
        with self._lock:
            earlier, self._last_turn[depth] = self._last_turn.get(depth), mine
        token = _turns_held.set((*held, self))
        try:
            patience = timeout or PATIENCE_SECONDS
            limit = patience if waiter.stalls_a_loop() else timeout
            deadline = monotonic() + (limit or 0)
            while earlier and await waiter.wait(earlier, limit and max(deadline - monotonic(), 0)):
                earlier = earlier.outcome()
            clear = not earlier
            deadline = monotonic() + patience
            for work in self._stragglers:
                clear = clear and await waiter.wait(work, max(deadline - monotonic(), 0))
            if not clear:
                job.obstacle = CallRefused("An earlier call is still running, so this one did not run.")
            yield
        finally:
            _turns_held.reset(token)
            with self._lock:
                self._stragglers = tuple(
                    work for work in (*self._stragglers, job.work) if work and not work.done
                )
            mine.end(earlier)  # where it gave up waiting, the next call waits for that one in its place
