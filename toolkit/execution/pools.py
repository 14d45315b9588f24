"""Sends a call to a `concurrent.futures.Executor`, in this process or beyond it, to run at most once.

Calls and outcomes travel as bytes that we pickle ourselves. Left to the pool, one value that does not pickle
would break every call of a process pool, or keep a Dask client waiting for ever.
"""

import pickle
import traceback
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from secrets import token_hex
from typing import Any

from toolkit.context import ToolContext
from toolkit.define.targets import Runner
from toolkit.errors import OutcomeUnknown, ToolError
from toolkit.execution.job import Job
from toolkit.execution.lazy import finish, is_async_value, read_generator
from toolkit.execution.work import Work
from toolkit.execution.workers import in_task, in_thread

Outcome = tuple[Any, BaseException | None]
Dumps = Callable[[Any], bytes]


def in_pool(pool: Executor, job: Job, limit: int) -> Work:
    def arrive(fetch: Callable[[], Any]) -> None:
        try:
            outcome = fetch()
            outcome = pickle.loads(outcome) if isinstance(outcome, bytes) else outcome
        except BaseException as cause:
            lost = OutcomeUnknown(
                f"The call of '{job.tool_name}' was lost in its worker. It may have taken effect."
            )
            lost.__cause__ = cause
            outcome = None, lost
        work.end(*outcome)

    if any(cls.__module__ == "distributed.cfexecutor" for cls in type(pool).__mro__):
        ticket = _Ticket(pool)
        work = Work(stop=lambda: in_thread(ticket.withdraw))
        in_thread(arrive, lambda: ticket.send(job, limit))
        return work
    future: Future[Any]
    if isinstance(pool, ThreadPoolExecutor):
        future = pool.submit(copy_context().run, _run, job.tool.runner, job._arguments, job, limit)
    else:
        future = pool.submit(_run_packed, _pack(job, limit, pickle.dumps), pickle.dumps)
    work = Work(stop=future.cancel)
    future.add_done_callback(lambda _: arrive(future.result))
    return work


def _run(runner: Runner, arguments: dict[str, Any], context: ToolContext[Any] | None, limit: int) -> Outcome:
    try:
        value = runner.call(arguments, context)
        if is_async_value(value):
            value = in_task(finish(value, limit)).outcome()
        return read_generator(value, limit), None
    except BaseException as error:
        return None, error


def _pack(job: Job, limit: int, dumps: Dumps) -> bytes:
    runner, context = job.tool.runner, None
    if runner.contexts:
        context = ToolContext(
            job.data, call_id=job.call_id, tool_name=job.tool_name, arguments=job._arguments
        )
    return dumps((runner, job._arguments, context, limit))


def _run_packed(call: bytes, dumps: Dumps) -> bytes:
    value, error = _run(*pickle.loads(call))
    if error is None:
        return dumps((value, None))
    trace = "In the worker:\n" + "".join(traceback.format_exception(error))
    error.add_note(trace)
    with suppress(Exception):
        if str(pickle.loads(packed := dumps((None, error)))[1]) == str(error):
            return packed
    return dumps((None, _StandIn(error, trace)))


class _StandIn:
    """Unpickles as an exception with the name and text of one that does not survive the journey."""

    def __init__(self, error: BaseException, trace: str) -> None:
        base = ToolError if isinstance(error, ToolError) else Exception
        self._parts = type(error).__name__, base, str(error), trace

    def __reduce__(self) -> tuple[Any, ...]:
        return _exception, self._parts


def _exception(name: str, base: type[Exception], message: str, trace: str) -> Exception:
    error: Exception = type(name, (base,), {})(message)
    error.add_note(trace)
    return error


class _Ticket:
    """Dask merges equal tasks, and runs one again when its worker is lost. Tools have side effects.

    So each call has a ticket of its own: an event on the scheduler, which the first run clears.
    """

    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._name = f"toolkit-{token_hex(16)}"
        self._event = _event(self._name, pool._client)
        self._withdrawn = False

    def send(self, job: Job, limit: int) -> Any:
        from distributed.protocol.pickle import dumps  # takes lambdas, and what a notebook defines

        try:
            call = _pack(job, limit, dumps)
        except Exception as error:
            return None, error
        try:
            self._event.set()
            if self._withdrawn:
                raise InterruptedError("The call was withdrawn.")
            # The pool's own future never ends if the worker dies while its result is being fetched.
            return self._pool._client.submit(
                _run_once, self._name, call, dumps, **self._pool._kwargs
            ).result()
        finally:
            self.withdraw()

    def withdraw(self) -> None:
        self._withdrawn = True
        with suppress(Exception):  # a scheduler that is gone must not cost us a result in hand
            self._event.clear()


def _run_once(ticket: str, call: bytes, dumps: Dumps) -> bytes:
    event = _event(ticket, None)
    if not event.is_set():
        raise InterruptedError("The call has already started once, or was withdrawn.")
    event.clear()
    return _run_packed(call, dumps)


def _event(name: str, client: object) -> Any:
    from distributed import Event

    return Event(name, client)  # type: ignore[no-untyped-call]
