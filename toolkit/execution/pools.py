"""Sends a call to a `concurrent.futures.Executor`, in this process or beyond it, to run at most once.

Calls and outcomes travel as bytes that we pickle ourselves. Left to the pool, one value that does not pickle
would break every call of a process pool, or keep a Dask client waiting for ever.
"""

import pickle
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from importlib import import_module
from typing import Any

from toolkit.context import ToolContext
from toolkit.errors import OutcomeUnknown, ToolError
from toolkit.execution.backends import BLOCKING, Backend, run_now
from toolkit.execution.concurrency import Work, in_thread
from toolkit.execution.run import Outcome, Run
from toolkit.execution.serialize import Output, Serializer

Dumps = Callable[[Any], bytes]
# By their modules, the pools that may run a task twice unless it goes through a `Ticket`.
_INTEGRATIONS = {"distributed.cfexecutor": "toolkit.integrations.dask"}


async def run_in_pool(pool: Executor, run: Run, tool_name: str, backend: Backend) -> Outcome:
    """Block a thread of ours until the pool has run the call."""
    work = backend.work
    assert work
    if isinstance(pool, ThreadPoolExecutor):
        return _submit(pool, work, partial(copy_context().run, _run, run))  # type: ignore[no-any-return]

    send: Callable[[Callable[[], bytes]], bytes] = partial(_submit, pool, work)
    dumps: Dumps = pickle.dumps
    if integration := _integration_for(pool):
        ticket = integration.Ticket(pool)
        work.when_stopped(lambda: in_thread(ticket.withdraw))
        send, dumps = ticket.run, integration.dumps
    packed = dumps(_portable(run))
    try:
        outcome: Outcome = pickle.loads(send(partial(_run_packed, packed, dumps)))
    except Exception as cause:
        lost = OutcomeUnknown(f"The call of '{tool_name}' was lost in its worker. It may have taken effect.")
        lost.__cause__ = cause
        return lost
    if isinstance(outcome, Output) and not outcome.text:
        return run.serializer.serialize(outcome.value)
    return outcome


def _integration_for(pool: Executor) -> Any:
    known = [_INTEGRATIONS[cls.__module__] for cls in type(pool).__mro__ if cls.__module__ in _INTEGRATIONS]
    return import_module(known[0]) if known else None


def _submit(pool: Executor, work: Work, function: Callable[[], Any]) -> Any:
    future = pool.submit(function)

    def withdraw() -> None:
        work.is_withdrawn = future.cancel()

    work.when_stopped(withdraw)
    try:
        return future.result()
    except CancelledError:
        raise InterruptedError("The call was withdrawn.") from None


def _portable(run: Run) -> Run:
    """Leave out what belongs to this process: the hooks, the `Tool` and the clock."""
    ctx = run.context
    if ctx:
        ctx = ToolContext(
            ctx.data,
            call_id=ctx.call_id,
            tool_name=ctx.tool_name,
            arguments=run.arguments,
            raw_arguments=dict(raw) if isinstance(raw := ctx.raw_arguments, Mapping) else raw,
        )
    return Run(run.invoker, run.arguments, ctx, Serializer(run.serializer.limit, None))


# In the worker


def _run(run: Run) -> Outcome:
    return run_now(BLOCKING.run_async(run.here) if run.invoker.is_async else run.here(BLOCKING))


def _run_packed(packed: bytes, dumps: Dumps) -> bytes:
    run: Run = pickle.loads(packed)
    unknown: list[object] = []
    run.serializer.convert = unknown.append
    outcome = _run(run)
    if isinstance(outcome, Output):
        # With no text, the caller serializes the value again. Only it has the executor's `serialize`.
        return dumps(Output(outcome.value, "") if unknown or outcome.fault else outcome)
    trace = "In the worker:\n" + "".join(traceback.format_exception(outcome))
    outcome.add_note(trace)
    with suppress(Exception):
        if str(pickle.loads(packed := dumps(outcome))) == str(outcome):
            return packed
    return dumps(_StandIn(outcome, trace))


class _StandIn:
    """Unpickles as an exception with the name and text of one that cannot be pickled."""

    def __init__(self, error: BaseException, trace: str) -> None:
        base = ToolError if isinstance(error, ToolError) else Exception
        self._parts = type(error).__name__, base, str(error), trace

    def __reduce__(self) -> tuple[Any, ...]:
        return _exception, self._parts


def _exception(name: str, base: type[Exception], message: str, trace: str) -> Exception:
    error: Exception = type(name, (base,), {})(message)
    error.add_note(trace)
    return error
