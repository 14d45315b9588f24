"""The one route of every call, from top to bottom: look up, validate, approve, schedule, run, cut, record.

Its functions take the executor for its options, and a backend for the caller's way to wait.
"""

from abc import abstractmethod
from collections.abc import Awaitable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from toolkit.context import ToolContext
from toolkit.define.invoke import Invoker
from toolkit.define.target import location_of
from toolkit.errors import (
    ApprovalRequired,
    InvalidArguments,
    Problem,
    ToolDefinitionError,
    ToolTimeout,
)
from toolkit.execution.approvals import Answers, Approvals, ask, check_answers, decide, may_need_approval
from toolkit.execution.backends import Awaiting, Backend
from toolkit.execution.call import CallState, log_error
from toolkit.execution.concurrency import Work, finish_at_exit, in_thread, track
from toolkit.execution.interrupts import Abandoned
from toolkit.execution.journal import Entry, Journal, Paused
from toolkit.execution.middleware import run_generator
from toolkit.execution.results import (
    cut,
    fail_to_pause,
    failed,
    from_middleware,
    read_limit,
    refused,
    succeeded,
)
from toolkit.execution.run import Outcome, Run, outcome_of
from toolkit.execution.scheduling import Batch
from toolkit.execution.serialize import Output, Serializer, TimeIsUp
from toolkit.messages import ToolCall, ToolEvent, ToolResult
from toolkit.registry import ToolRegistry
from toolkit.tool import Tool

if TYPE_CHECKING:
    from toolkit.execution.executor import ToolExecutor

_UNWIND_SECONDS = 0.1  # for a task that has timed out to run its `finally`
_MAX_REFUSED_RETRIES = 1000
_CUT_OFF = "The reply was cut off, so this call is incomplete and did not run."


class ScriptInvoker(Invoker):
    """Runs a tool that calls others. It sends them down this same route, by `decide` and `run_all`."""

    is_async = False
    is_script = True
    registry: ToolRegistry  # of the tools that it may call

    @abstractmethod
    async def run(self, executor: "ToolExecutor", call: CallState, backend: Backend) -> ToolResult:
        """Start the script or, where `call.pause` is set, go on. It may block, and may raise `Paused`."""

    def prepare(self, script: CallState, calls: Iterable[ToolCall]) -> list[CallState]:
        states = []
        for call in calls:
            state = CallState(call.name, call.arguments, call.id, script.data, script.on_progress)
            state.is_in_script, state.position = True, f"{script.position}/{call.id}"
            states.append(prepare(self.registry, state))
        return states

    def invoke(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any:
        raise TypeError("Only an executor can run a script.")


# Look up and validate


def prepare(registry: ToolRegistry, call: CallState, incomplete: ToolCall | None = None) -> CallState:
    try:
        if incomplete:
            raise InvalidArguments(incomplete.reason or _CUT_OFF)
        tool, arguments = registry.resolve(call.name, call.raw_arguments)
        call.validate(tool, arguments)
    except Exception as error:  # the model's mistake, or that of a validator of the developer's
        call.error = error
        return call
    if tool.invoker.needs_instance:
        message = f"Tool '{tool.name}' cannot be called, because its '__init__' needs arguments."
        hint = f"Register an instance: registry.register({tool.source.__name__}(...))."
        raise ToolDefinitionError(Problem(message, hint), location=location_of(tool.source))
    return call


# Approve


def answer_all(
    executor: "ToolExecutor", calls: list[CallState], approvals: Approvals, key: str | None, backend: Backend
) -> Coroutine[Any, Any, None]:
    """Give each call its `result`, or raise `ApprovalRequired`."""
    if approvals or key is not None:
        return _approve_and_run(executor, calls, approvals or {}, key, backend)
    for call in calls:
        if may_need_approval(call):
            return _approve_and_run(executor, calls, {}, None, backend)
    return run_all(executor, calls, backend)


async def _approve_and_run(
    executor: "ToolExecutor", calls: list[CallState], answers: Answers, key: str | None, backend: Backend
) -> None:
    """Decide on all the calls before any of them runs. Only a script can pause the batch after that."""
    check_answers(answers)
    journal = None
    if key is not None or any(call.is_script for call in calls):
        journal = Journal(executor.result_store, calls, key)
        if answers or key is not None:
            answers = await backend.call(journal.load, answers)
    for call in calls:
        if call.pause and call.tool and isinstance(call.tool.invoker, ScriptInvoker):
            call.waiting = call.tool.invoker.prepare(call, call.pause.waiting)

    every_call = [each for call in calls for each in (call, *call.waiting)]
    undecided = await decide(executor, every_call, answers, backend, journal)
    has_run = not undecided
    if has_run:
        await run_all(executor, calls, backend)
        undecided = [each for call in calls for each in call.undecided]
    if not undecided:
        return
    try:
        pending = await ask(executor, undecided, backend)
        if journal and any(call.pause for call in calls):
            await backend.call(journal.save_pause, pending, answers if has_run else journal.earlier_answers)
    except OSError as error:
        if not has_run:
            raise
        return fail_to_pause(calls, error)
    raise ApprovalRequired(pending, journal.ran if journal else ())


# Schedule


def run_all(executor: "ToolExecutor", calls: list[CallState], backend: Backend) -> Coroutine[Any, Any, None]:
    """Answer calls that have been decided on. After a script's pause, some have no result."""
    if len(calls) == 1:
        return _answer(executor, calls[0], backend)

    def reserve_a_run(call: CallState) -> None:
        """In the calls' order, so that the first ones get what is left of `max_calls`."""
        if call.runnable_tool and not (call.result or call.pause):
            executor.limits.reserve(call, executor.max_calls)

    batch = Batch(partial(_answer, executor), backend, executor.max_concurrency)
    return batch.run(calls, before_start=reserve_a_run)


async def _answer(executor: "ToolExecutor", call: CallState, backend: Backend) -> None:
    """A call that an earlier request has answered skips it all, since that result has been through it."""
    if call.result is None:
        try:
            result = await _pass_middleware(executor, call, backend, 0)
        except Paused as paused:
            call.pause, call.undecided = paused.pause, paused.undecided
            return
        finally:
            if call.is_reserved:
                executor.limits.release(call)
            if call.entry and not call.has_started:
                await backend.call(call.entry.release)
        is_too_long = len(result.content) > executor.max_result_chars
        if call.entry and call.entry.replayed and not call.runs:
            result = call.entry.replayed  # as it was recorded, and not through the middleware twice
        elif (is_too_long or call.note or call.entry) and not call.is_in_script:
            result = await backend.call(_cut_and_record, executor, call, result)
        call.result, call.pause = result, None
    if call.on_event:
        call.on_event(ToolEvent("result", call.id, call.tool_name, result=call.result))


def _cut_and_record(executor: "ToolExecutor", call: CallState, result: ToolResult) -> ToolResult:
    """These come last, so that a middleware sees the whole text, and nothing escapes its redaction."""
    result = cut(executor, call, result)
    if call.entry and call.runs and (not call.has_timed_out or _ends_with_its_timeout(call)):
        call.entry.record(result)
    return result


def _ends_with_its_timeout(call: CallState) -> bool:
    """Whether no better result can come: the tool was cancelled, and a repeat may not run it again."""
    work, tool = call.runs[-1], call.tool
    assert work and tool
    return _is_cancellation(outcome_of(work)) and not tool.is_safe_to_repeat


# Middleware


def _pass_middleware(
    executor: "ToolExecutor", call: CallState, backend: Backend, depth: int
) -> Awaitable[ToolResult]:
    """Go on from the middleware at `depth`. After the last one, a sequential call waits for its turn."""
    if depth < len(executor.middleware):
        if executor.middleware_is_async[depth]:
            return backend.run_async(partial(_wrap, executor, call, depth))
        return _wrap(executor, call, depth, backend)
    tool = call.runnable_tool
    if tool and tool.sequential:
        run = partial(_run, executor, call, backend)
        return executor.limits.run_alone(call, run, backend, tool.timeout or executor.timeout)
    return _run(executor, call, backend)


async def _wrap(executor: "ToolExecutor", call: CallState, depth: int, backend: Backend) -> ToolResult:
    """Run one middleware, and make a result of whatever it returns or raises."""
    middleware: Any = executor.middleware[depth]
    is_async = executor.middleware_is_async[depth]
    attempts = 0
    last: ToolResult | None = None
    escaped: BaseException | None = None  # a rethrow or an interrupt, which no middleware can swallow

    async def call_next() -> ToolResult:
        nonlocal attempts, last, escaped
        attempts += 1
        if attempts > len(call.runs) + _MAX_REFUSED_RETRIES:
            raise RuntimeError("A middleware keeps repeating a call that cannot run.")
        attempt = call if attempts == 1 else call.again()
        try:
            # An async middleware may have moved to another task.
            result = await _pass_middleware(executor, attempt, Awaiting() if is_async else backend, depth + 1)
        except BaseException as error:
            escaped = error
            raise
        last = result
        return result

    try:
        if is_async:
            answer = await middleware(call.context, call_next)
        else:
            answer = await run_generator(middleware, call.context, call_next)
    except BaseException as error:
        backend.raise_if_interrupt(error)
        answer = error
    # A cancellation that is no interrupt is the middleware's own, as from `asyncio.timeout`.
    if escaped and (not _is_cancellation(escaped) or backend.is_interrupt(escaped)):
        raise escaped
    if isinstance(answer, CoroutineType):
        answer.close()
        answer = TypeError("A middleware returned a coroutine. Write 'return await call_next()'.")
    if answer is None:
        answer = last or TypeError("A middleware neither ran the call nor answered it.")
    return from_middleware(executor, call, answer)


def _is_cancellation(error: object) -> bool:
    return type(error).__module__ == "asyncio.exceptions" and not isinstance(error, Exception)


# Run


async def _run(executor: "ToolExecutor", call: CallState, backend: Backend) -> ToolResult:
    backend.raise_if_abandoned()
    if call.error is None and not call.pause:
        executor.limits.spend(call, executor.max_calls)
    if call.error is not None:
        return refused(executor, call, call.error)
    if call.entry and not call.runs and (earlier := await call.entry.claim(backend)):
        if not call.pause:
            executor.limits.refund()
        return earlier
    if call.on_event and not call.runs:
        call.on_event(ToolEvent("start", call.id, call.tool_name))
    tool, arguments = call.tool, call.arguments
    assert tool and arguments is not None
    invoker = tool.invoker
    if invoker.is_script:
        return await _run_script(executor, call, invoker, backend)

    timeout = tool.timeout or executor.timeout
    serializer = Serializer(read_limit(executor, call), executor.serialize, timeout)
    context = _context_for(executor, call, tool, timeout) if invoker.contexts else None
    run = Run(invoker, arguments, context, serializer)
    if timeout or executor.pool or invoker.is_async != backend.is_async:
        outcome = await _run_apart(executor, call, tool, run, backend, timeout)
    else:
        call.runs.append(None)
        if backend.work:
            backend.work.when_stopped(call.cancel)
        outcome = await run.here(backend)
    if backend.work and backend.work.stopped:
        if not call.has_timed_out:
            _ended_late(executor, call, outcome)
        raise Abandoned

    if isinstance(outcome, Output):
        return succeeded(call, outcome)
    try:
        backend.raise_if_interrupt(outcome)
    except BaseException:
        call.cancel()
        raise
    return failed(executor, call, outcome)


def _context_for(
    executor: "ToolExecutor", call: CallState, tool: Tool, timeout: float | None
) -> ToolContext[Any]:
    if tool.reads_results:  # it needs the executor's store and limit, and nothing of the caller's
        return ToolContext(executor, tool_name=tool.name)
    call.context.timeout = timeout
    return call.context


async def _run_script(
    executor: "ToolExecutor", call: CallState, invoker: Any, backend: Backend
) -> ToolResult:
    """Its calls have the timeouts and the pool. It never runs twice, or a retry would repeat them all."""
    if call.runs and call.runs[0]:
        return call.runs[0].result()  # type: ignore[no-any-return]
    work, step = Work(), partial(invoker.run, executor, call)
    call.runs.append(work)
    if backend.is_async:
        track(work)
        await backend.run_apart(step, work, None, as_task=False)
    else:
        work.end(await step(backend))
    return work.result()  # type: ignore[no-any-return]


async def _run_apart(
    executor: "ToolExecutor", call: CallState, tool: Tool, run: Run, backend: Backend, timeout: float | None
) -> Outcome:
    """Run a tool in a thread, a task or a pool, where its caller can stop waiting for it."""
    step, as_task = run.here, tool.invoker.is_async
    if executor.pool and not (tool.invoker.is_local or tool.reads_results):
        from toolkit.execution.pools import run_in_pool

        step, as_task = partial(run_in_pool, executor.pool, run, tool.name), False
    work = call.work = Work()
    call.runs.append(work)
    track(work)
    work.when_stopped(call.cancel)
    try:
        in_time = await backend.run_apart(step, work, timeout, as_task=as_task)
    finally:
        if work.stopped:
            work.when_done(lambda: _ended_late(executor, call, outcome_of(work)))
    if in_time and not isinstance(work.value, TimeIsUp):
        return outcome_of(work)
    has_ended = work.done or (work.is_task and await backend.wait(work, _UNWIND_SECONDS))
    fate = "It was cancelled, but may" if has_ended else "The work may still finish, and may"
    return ToolTimeout(f"'{tool.name}' timed out after {timeout:g} s. {fate} have taken effect.")


def _ended_late(executor: "ToolExecutor", call: CallState, outcome: Outcome) -> None:
    """Nobody waits for this outcome. It goes to the log and, for a repeat of the request, to the record."""
    if isinstance(outcome, Output):
        log_error("Tool %r succeeded after its caller had stopped waiting", call.tool_name, None)
    elif _is_cancellation(outcome) or isinstance(outcome, InterruptedError | TimeIsUp):
        return log_error("Tool %r was cancelled, since its caller had stopped waiting", call.tool_name, None)
    else:
        log_error("Tool %r failed after its caller had stopped waiting", call.tool_name, outcome)

    def record(entry: Entry) -> None:
        result = None
        if not executor.middleware:  # or else it would be kept without their redaction
            with suppress(BaseException):  # `on_error` may raise, and there is nobody to catch it
                if isinstance(outcome, Output):
                    result = cut(executor, call, succeeded(call, outcome))
                else:
                    result = cut(executor, call, failed(executor, call, outcome))
        entry.record(result)

    if call.entry:
        finish_at_exit(in_thread(partial(record, call.entry)))
