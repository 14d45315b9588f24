"""The one route of every call, from top to bottom: look up, validate, approve, schedule, run, cut.

Its functions take the executor for its options, and a backend for the caller's way to wait.
"""

from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from toolkit import handlers
from toolkit.define.target import location_of
from toolkit.errors import (
    CallRefused,
    InvalidArguments,
    OutcomeUnknown,
    Problem,
    ToolDefinitionError,
    ToolError,
    ToolTimeout,
    UnknownToolError,
)
from toolkit.execution.approvals import Approvals, approve, may_need_approval
from toolkit.execution.backends import Awaiting, Backend
from toolkit.execution.call import CallState, log_error
from toolkit.execution.concurrency import Work, track
from toolkit.execution.middleware import run_generator
from toolkit.execution.run import Outcome, Run, outcome_of
from toolkit.execution.scheduling import Batch
from toolkit.execution.serialize import Output, Serializer, TimeIsUp, Unserializable
from toolkit.execution.truncate import encodable, truncate
from toolkit.messages import ToolCall, ToolResult
from toolkit.tool import Tool

if TYPE_CHECKING:
    from toolkit.execution.executor import ToolExecutor

_UNWIND_SECONDS = 0.1  # for a task that has timed out to run its `finally`
_MAX_REFUSED_RETRIES = 1000
_CUT_OFF = "The reply was cut off, so this call is incomplete and did not run."


# Look up and validate


def prepare(executor: "ToolExecutor", call: CallState, incomplete: ToolCall | None = None) -> CallState:
    try:
        if incomplete:
            raise InvalidArguments(incomplete.reason or _CUT_OFF)
        tool, arguments = executor.registry.resolve(call.name, call.raw_arguments)
        call.validate(tool, arguments)
    except Exception as error:  # the model's mistake, or that of a validator of the developer's
        call.error = error
        return call
    if tool.invoker.needs_instance:
        message = f"Tool '{tool.name}' cannot be called, because its '__init__' needs arguments."
        hint = f"Register an instance: registry.register({tool.source.__name__}(...))."
        raise ToolDefinitionError(Problem(message, hint), location=location_of(tool.source))
    return call


# Approve and schedule


async def answer_all(
    executor: "ToolExecutor", calls: list[CallState], approvals: Approvals, backend: Backend
) -> list[ToolResult]:
    """Decide on all the calls before any of them runs, and then give each its result."""
    if approvals or any(map(may_need_approval, calls)):
        await approve(executor, calls, approvals or {}, backend)
    if len(calls) == 1:
        return [await _answer(executor, calls[0], backend)]

    def reserve_a_run(call: CallState) -> None:
        """In the calls' order, so that the first ones get what is left of `max_calls`."""
        if call.runnable_tool:
            executor.limits.reserve(call, executor.max_calls)

    batch = Batch(partial(_answer, executor), backend, executor.max_concurrency)
    await batch.run(calls, before_start=reserve_a_run)
    return [batch.results[call] for call in calls]


async def _answer(executor: "ToolExecutor", call: CallState, backend: Backend) -> ToolResult:
    """The cut comes last, so that a middleware sees the whole text."""
    try:
        result = await _pass_middleware(executor, call, backend, 0)
    finally:
        executor.limits.release(call)
    if len(result.content) > executor.max_result_chars:
        result = replace(result, content=truncate(result.content, executor.max_result_chars))
        object.__setattr__(result, "was_cut", True)
    return result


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
    if answer is None:
        answer = last or TypeError("A middleware neither ran the call nor answered it.")
    return _from_middleware(executor, call, answer)


def _from_middleware(executor: "ToolExecutor", call: CallState, answer: Any) -> ToolResult:
    if isinstance(answer, BaseException):
        if call.runs and not isinstance(answer, ToolError):
            # The tool's result is withheld, since the middleware may have been there to redact it.
            cause = answer
            answer = OutcomeUnknown(
                f"The result of '{call.tool_name}' cannot be sent. The call may have taken effect."
            )
            answer.__cause__ = cause
        return _failed(executor, call, answer)
    if call.is_denied and call.error and getattr(answer, "ok", True):  # no cache overrules a no
        return _refused(executor, call, call.error)
    if isinstance(answer, ToolResult):  # it may come from a cache, with another call's id
        content = encodable(answer.content)
        return replace(answer, call_id=call.id, name=call.name, content=content, echo=call.echo)
    try:
        return _succeeded(call, Serializer(executor.max_result_chars, executor.serialize).serialize(answer))
    except Exception as error:
        return _failed(executor, call, error)


def _is_cancellation(error: BaseException) -> bool:
    return type(error).__module__ == "asyncio.exceptions" and not isinstance(error, Exception)


# Run


async def _run(executor: "ToolExecutor", call: CallState, backend: Backend) -> ToolResult:
    backend.raise_if_abandoned()
    if call.error is None:
        executor.limits.spend(call, executor.max_calls)
    if call.error is not None:
        return _refused(executor, call, call.error)
    tool, arguments = call.tool, call.arguments
    assert tool and arguments is not None

    timeout = tool.timeout or executor.timeout
    serializer = Serializer(executor.max_result_chars, executor.serialize, timeout)
    run = Run(tool.invoker, arguments, call.context if tool.invoker.contexts else None, serializer)
    if run.context:
        run.context.timeout = timeout
    if timeout or executor.pool or tool.invoker.is_async != backend.is_async:
        outcome = await _run_apart(executor, call, tool, run, backend, timeout)
    else:
        call.runs.append(None)
        if backend.work:
            backend.work.when_stopped(call.cancel)
        outcome = await run.here(backend)
        if backend.work and backend.work.stopped:
            _ended_late(call, outcome)
    backend.raise_if_abandoned()

    if isinstance(outcome, Output):
        return _succeeded(call, outcome)
    try:
        backend.raise_if_interrupt(outcome)
    except BaseException:
        call.cancel()
        raise
    return _failed(executor, call, outcome)


async def _run_apart(
    executor: "ToolExecutor", call: CallState, tool: Tool, run: Run, backend: Backend, timeout: float | None
) -> Outcome:
    """Run a tool in a thread, a task or a pool, where its caller can stop waiting for it."""
    step, as_task = run.here, tool.invoker.is_async
    if executor.pool and not tool.invoker.is_local:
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
            work.when_done(lambda: _ended_late(call, outcome_of(work)))
    if in_time and not isinstance(work.value, TimeIsUp):
        return outcome_of(work)
    has_ended = work.done or (work.is_task and await backend.wait(work, _UNWIND_SECONDS))
    fate = "It was cancelled, but may" if has_ended else "The work may still finish, and may"
    return ToolTimeout(f"'{tool.name}' timed out after {timeout:g} s. {fate} have taken effect.")


def _ended_late(call: CallState, outcome: Outcome) -> None:
    """Nobody waits for this outcome, so the log is the only trace of what the tool did."""
    if isinstance(outcome, Output):
        log_error("Tool %r succeeded after its caller had stopped waiting", call.tool_name, None)
    elif _is_cancellation(outcome) or isinstance(outcome, InterruptedError | TimeIsUp):
        log_error("Tool %r was cancelled, since its caller had stopped waiting", call.tool_name, None)
    else:
        log_error("Tool %r failed after its caller had stopped waiting", call.tool_name, outcome)


# The ways that a call ends


def _succeeded(call: CallState, output: Output) -> ToolResult:
    value, text, images, files, fault, _ = output
    if fault is None:
        return ToolResult(call.id, call.name, text, value, images, files=files, echo=call.echo)
    log_error("The result of tool %r cannot be sent", call.tool_name, fault)
    why = fault if isinstance(fault, Unserializable) else type(fault).__name__
    error = OutcomeUnknown(
        f"'{call.tool_name}' did run and may have taken effect, but its result cannot be sent: {why}."
    )
    error.__cause__ = fault
    return call.failure(f"Error: {error}", error, value)


def _refused(executor: "ToolExecutor", call: CallState, error: BaseException) -> ToolResult:
    """The tool did not run. The model hears why, whatever `on_error` is, unless a hook has raised."""
    if not isinstance(error, InvalidArguments | UnknownToolError | CallRefused):
        return _failed(executor, call, error)
    advice = "" if isinstance(error, CallRefused) else "\nPlease fix your mistakes."
    # The traceback would keep the whole of a large call alive, in a cycle.
    return call.failure(encodable(f"Error: {error}{advice}"), error.with_traceback(None))


def _failed(executor: "ToolExecutor", call: CallState, error: BaseException) -> ToolResult:
    """The developer's code raised, or took too long."""
    is_safe = bool(call.tool and call.tool.is_safe_to_repeat)
    with handlers.describing(has_run=bool(call.runs), is_safe_to_repeat=is_safe):
        content = executor.on_error(error)
    if not isinstance(content, str):
        raise TypeError(f"'on_error' must return text, not {type(content).__name__}.") from error
    if not isinstance(error, ToolError):
        log_error("Tool %r failed", call.tool_name, error)
    return call.failure(encodable(content), error)
