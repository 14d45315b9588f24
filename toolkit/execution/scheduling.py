"""When a call may start: `max_concurrency`, `sequential` tools and `max_calls`."""

import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any

from toolkit.errors import CallRefused
from toolkit.execution.backends import Backend, running_loop
from toolkit.execution.call import CallState
from toolkit.execution.concurrency import Work
from toolkit.locks import fork_safe_lock

PATIENCE_SECONDS = 10.0  # of a call with no timeout, where the one before it may never end
_POLL_SECONDS = 0.5

_lock = fork_safe_lock()
_held_turns: ContextVar[tuple["Turn", ...]] = ContextVar("toolkit_held_turns", default=())


class Turn:
    """A call's place in a `CallQueue`."""

    inner: "CallQueue | None" = None  # of the calls that this call's tool makes
    is_overdue = False  # its call has been answered, and its tool still runs
    is_over = False

    def __init__(self, queue: "CallQueue", alone: bool) -> None:
        self.queue = queue
        self.alone = alone
        self.ready = Work()

    def leave(self) -> None:
        """It is safe to leave twice, or without having joined."""
        self.is_over = True
        self.queue.remove(self)

    async def hold[T](self, body: Callable[[], Awaitable[T]], call: CallState | None = None) -> T:
        """Run `body`, which joins the queue. Leave once that has ended, and so has the call's tool."""
        held = _held_turns.get()
        try:
            try:
                _held_turns.set((*held, self))
                return await body()
            finally:
                self._release(held, call)
        except BaseException:
            self._release(held, call)  # Ctrl-C may have struck during the first release
            raise

    def _release(self, held: tuple["Turn", ...], call: CallState | None) -> None:
        _held_turns.set(held)
        work = call.work if call else None
        if work and not work.done:
            self.is_overdue = True
            work.stop()
            work.when_done(self.leave)
        else:
            self.leave()


class CallQueue:
    """Lets calls start in their order: up to `limit` at once, or a single one that must run alone."""

    def __init__(self, limit: int | None = None, outermost: "CallQueue | None" = None) -> None:
        self._limit = limit
        self._outermost = outermost
        self._turns: dict[Turn, None] = {}
        self._process = os.getpid()

    def turn(self, alone: bool) -> Turn:
        """Make a turn. A call that a tool makes gets a queue of its own, or it would wait for that tool."""
        with _lock:
            for held in reversed(_held_turns.get()):
                if not held.is_over and self in (held.queue, held.queue._outermost):
                    held.inner = held.inner or CallQueue(self._limit, self)
                    return Turn(held.inner, alone)
        return Turn(self, alone)

    def add(self, turn: Turn) -> None:
        with _lock:
            if self._process != os.getpid():  # a fork has none of the threads that were in line
                self._turns, self._process = {}, os.getpid()
            last = next(reversed(self._turns), None)
            self._turns[turn] = None
            has_room = self._limit is None or len(self._turns) <= self._limit
            if last is None or (has_room and last.ready.done and not (last.alone or turn.alone)):
                turn.ready.end()

    def remove(self, turn: Turn) -> None:
        with _lock:
            self._turns.pop(turn, None)
            if self._turns and not next(reversed(self._turns)).ready.done:
                self._admit()

    def _admit(self) -> None:
        for position, turn in enumerate(islice(self._turns, self._limit)):
            if not (turn.ready.done or (turn.alone and position)):
                turn.ready.end()
            if turn.alone:
                break

    @property
    def is_stuck(self) -> bool:
        """Whether the first in line is a tool that has run past its time."""
        with _lock:
            return any(turn.is_overdue for turn in islice(self._turns, 1))


class SharedLimits:
    """What an executor shares with those that `using` makes from it."""

    def __init__(self) -> None:
        self.sequential = CallQueue()
        self.runs = 0

    def reset(self) -> None:
        with _lock:
            self.runs = 0

    def reserve(self, call: CallState, max_calls: int | None) -> bool:
        """Count a run before it starts, and say whether there was room for it."""
        with _lock:
            if not call.is_reserved and (max_calls is None or self.runs < max_calls):
                self.runs += 1
                call.is_reserved = True
        return call.is_reserved

    def release(self, call: CallState) -> None:
        """Give back a run that was reserved and not used."""
        if call.is_reserved:
            call.is_reserved = False
            self.refund()

    def refund(self) -> None:
        """Give back a run that was counted and did not start."""
        with _lock:
            self.runs = max(self.runs - 1, 0)

    def spend(self, call: CallState, max_calls: int | None) -> None:
        """Count a run that is about to start, or refuse the call."""
        if max_calls is None and not call.is_reserved:
            self.runs += 1  # with nothing to check first, it needs no lock
        elif not self.reserve(call, max_calls):
            limit = f"The limit of {max_calls} tool calls has been reached"
            call.error = CallRefused(f"{limit}, so this call did not run. Answer with what you have.")
        call.is_reserved = False

    async def run_alone[T](
        self, call: CallState, run: Callable[[], Awaitable[T]], backend: Backend, timeout: float | None
    ) -> T:
        """Run a sequential call after the earlier ones of any thread or loop, or refuse it after a wait."""
        turn = self.sequential.turn(alone=True)

        async def wait_and_run() -> T:
            turn.queue.add(turn)
            if not await _wait_for_turn(turn, backend, timeout):
                call.error = CallRefused("An earlier call is still running, so this one did not run.")
            return await run()

        return await turn.hold(wait_and_run, call)


async def _wait_for_turn(turn: Turn, backend: Backend, timeout: float | None) -> bool:
    # A sync caller blocks its thread's event loop, which may be the one that runs the earlier call.
    blocks_a_loop = not backend.is_async and running_loop() is not None
    patience = timeout or PATIENCE_SECONDS
    deadline = monotonic() + patience
    while not await backend.wait(turn.ready, min(max(deadline - monotonic(), 0), _POLL_SECONDS)):
        backend.raise_if_abandoned()
        if not (timeout or blocks_a_loop or turn.queue.is_stuck):
            deadline = monotonic() + patience
        elif monotonic() >= deadline:
            return False
    return True


class Batch:
    """Runs the calls of one request side by side. After an exception or a pause, no more start."""

    def __init__(self, answer: Callable[[CallState, Backend], Any], backend: Backend, limit: int) -> None:
        self._answer = answer
        self._backend = backend
        self._limit = limit
        self._queue = CallQueue(limit)
        self._running: dict[Work, None] = {}
        self._errors: list[BaseException] = []
        self._next: Turn | None = None
        self._is_paused = False

    async def run(self, calls: list[CallState], before_start: Callable[[CallState], object]) -> None:
        backend = self._backend
        try:
            for call in calls:
                tool = call.runnable_tool
                alone = len(calls) == 1 or self._limit == 1 or bool(tool and tool.sequential)
                turn = await self._wait_for_room(alone)
                if self._errors or self._is_paused:
                    turn.leave()
                    break
                before_start(call)
                if alone:
                    await backend.in_place(self._answer(call, backend))
                    self._is_paused = call.result is None
                    turn.leave()
                else:
                    self._start(call, turn)
            await self._wait_for_room(alone=True)
        except BaseException:
            await backend.abandon([*self._running.copy()])
            raise
        if self._errors:
            raise self._errors[0]

    async def _wait_for_room(self, alone: bool) -> Turn:
        turn = self._next = Turn(self._queue, alone)
        self._queue.add(turn)
        self._raise_if_interrupted()
        await self._backend.wait(turn.ready)
        self._raise_if_interrupted()
        return turn

    def _raise_if_interrupted(self) -> None:
        for error in self._errors:
            self._backend.raise_if_interrupt(error)

    def _start(self, call: CallState, turn: Turn) -> None:
        work = Work()
        self._running[work] = None
        work.when_done(partial(self._ended, call, turn, work))
        self._backend.start(partial(self._answer, call), work, as_task=self._backend.is_async)

    def _ended(self, call: CallState, turn: Turn, work: Work) -> None:
        self._running.pop(work, None)
        if work.error is None:
            self._is_paused = self._is_paused or call.result is None
        else:
            self._errors.append(work.error)
            if self._next and self._backend.is_interrupt(work.error):
                self._next.ready.end()  # the caller does not wait for the other calls
        turn.leave()
