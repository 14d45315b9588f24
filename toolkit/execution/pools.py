"""Sends a call to a `concurrent.futures.Executor`, in this process or beyond it, to run at most once."""

import pickle
import traceback
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from secrets import token_hex
from typing import Any

from toolkit.context import ToolContext
from toolkit.errors import OutcomeUnknown, ToolError
from toolkit.execution.job import Job
from toolkit.execution.running import finish, is_async_value, read_generator
from toolkit.execution.workers import Work, in_task, in_thread


class _Outcome:
    """What a call came to. An error that does not unpickle would break a process pool, so it is tried."""

    def __init__(self, value: Any, error: BaseException | None) -> None:
        self.value = value
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        if (error := self.error) is None:
            return _Outcome, (self.value, None)
        trace = "".join(traceback.format_exception(error))
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            return _stand_in, (type(error).__name__, isinstance(error, ToolError), str(error), trace)
        return _with_trace, (error, trace)


def _stand_in(name: str, deliberate: bool, message: str, trace: str) -> _Outcome:
    return _with_trace(type(name, (ToolError if deliberate else Exception,), {})(message), trace)


def _with_trace(error: BaseException, trace: str) -> _Outcome:
    error.add_note(f"In the worker:\n{trace}")
    return _Outcome(None, error)


class _Parcel:
    """One call, ready to travel. As one opaque object, Dask does not look for task keys in its arguments."""

    def __init__(self, job: Job, limit: int, *, local: bool) -> None:
        self.runner, self.arguments, self.limit = job.tool.runner, job._arguments, limit
        self.context: ToolContext[Any] | None = job if local else None
        if self.runner.contexts and not local:
            self.context = ToolContext(
                job.data, call_id=job.call_id, tool_name=job.tool_name, arguments=self.arguments
            )

    def run(self) -> _Outcome:
        try:
            value = self.runner.call(self.arguments, self.context)
            if is_async_value(value):
                work = in_task(finish(value, self.limit), None)
                work.result()
                value = work.outcome()
            return _Outcome(read_generator(value, self.limit), None)
        except BaseException as error:
            return _Outcome(None, error)


def in_pool(pool: Executor, job: Job, limit: int) -> Work:
    local = isinstance(pool, ThreadPoolExecutor)
    parcel, work, name = _Parcel(job, limit, local=local), Work(), job.tool_name

    def arrive(future: "Future[_Outcome]") -> None:
        try:
            outcome = future.outcome() if isinstance(future, Work) else future.result()
        except BaseException as cause:
            lost = OutcomeUnknown(f"The call of '{name}' was lost in its worker. It may have taken effect.")
            lost.__cause__ = cause
            outcome = _Outcome(None, lost)
        work.end(outcome.value, outcome.error)

    future: Future[_Outcome]
    if any(cls.__module__ == "distributed.cfexecutor" for cls in type(pool).__mro__):
        ticket = _Ticket(pool)
        future, work.stop = in_thread(ticket.send, parcel), lambda: in_thread(ticket.withdraw)
    else:
        future = pool.submit(copy_context().run, parcel.run) if local else pool.submit(parcel.run)
        work.stop = future.cancel
    future.add_done_callback(arrive)
    return work


class _Ticket:
    """Dask merges equal tasks, and runs one again when its worker is lost. Tools have side effects.

    So each call has a ticket of its own: an event on the scheduler, which the first run clears.
    """

    def __init__(self, pool: Any) -> None:
        from distributed import Event

        self._pool = pool
        self._name = f"toolkit-{token_hex(16)}"
        self._event: Any = Event(self._name, pool._client)  # type: ignore[no-untyped-call]
        self._withdrawn = False

    def send(self, parcel: _Parcel) -> Any:
        try:
            self._event.set()
            if self._withdrawn:
                raise InterruptedError("The call was withdrawn.")
            return self._pool.submit(_run_once, self._name, parcel).result()
        finally:
            self.withdraw()

    def withdraw(self) -> None:
        self._withdrawn = True
        with suppress(
            Exception
        ):  # a scheduler that is gone runs nothing, and a result in hand must not be lost
            self._event.clear()


def _run_once(ticket: str, parcel: _Parcel) -> _Outcome:
    from distributed import Event

    event: Any = Event(ticket)  # type: ignore[no-untyped-call]
    if not event.is_set():
        raise InterruptedError("The call has already started once, or was withdrawn.")
    event.clear()
    return parcel.run()
