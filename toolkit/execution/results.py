"""Makes a call's result: of what its tool returned or raised, or of why it did not run. Then cuts it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from toolkit import handlers
from toolkit.define.return_hint import drop_excluded_keys
from toolkit.errors import CallRefused, InvalidArguments, OutcomeUnknown, ToolError, UnknownToolError
from toolkit.execution.call import CallState, log_error
from toolkit.execution.serialize import Output, Serializer, Unserializable, is_text
from toolkit.execution.truncate import Bookmark, clip, encodable, parse_container, truncate
from toolkit.messages import ToolResult
from toolkit.validation.parse import exact_json

if TYPE_CHECKING:
    from toolkit.execution.executor import ToolExecutor

MAX_READ_CHARS = 10_000_000  # of a generator whose whole result is used
ALREADY_RAN = "These calls have already run. Do not repeat them:"  # heads a failed script's list


def succeeded(call: CallState, output: Output) -> ToolResult:
    value, fault = output.value, output.fault
    if fault is None:
        text = output.text
        hint = call.tool and call.tool.hint_with_excluded_keys
        if hint and not is_text(value) and (data := parse_container(text)):
            drop_excluded_keys(data, hint)
            text = exact_json(data)
        return ToolResult(call.id, call.name, text, value, output.images, None, True, output.files, call.echo)
    log_error("The result of tool %r cannot be sent", call.tool_name, fault)
    why = fault if isinstance(fault, Unserializable) else type(fault).__name__
    error = OutcomeUnknown(
        f"'{call.tool_name}' did run and may have taken effect, but its result cannot be sent: {why}."
    )
    error.__cause__ = fault
    return call.failure(f"Error: {error}", error, value)


def refused(executor: "ToolExecutor", call: CallState, error: BaseException) -> ToolResult:
    """The tool did not run. The model hears why, whatever `on_error` is, unless a hook has raised."""
    if not isinstance(error, InvalidArguments | UnknownToolError | CallRefused):
        return failed(executor, call, error)
    advice = "" if isinstance(error, CallRefused) else "\nPlease fix your mistakes."
    # The traceback would keep the whole of a large call alive, in a cycle.
    return call.failure(encodable(f"Error: {error}{advice}"), error.with_traceback(None))


def failed(executor: "ToolExecutor", call: CallState, error: BaseException) -> ToolResult:
    """The developer's code raised, or took too long."""
    is_safe = bool(call.tool and call.tool.is_safe_to_repeat)
    with handlers.describing(has_run=bool(call.runs), is_safe_to_repeat=is_safe):
        content = executor.on_error(error)
    if not isinstance(content, str):
        raise TypeError(f"'on_error' must return text, not {type(content).__name__}.") from error
    if not isinstance(error, ToolError):
        log_error("Tool %r failed", call.tool_name, error)
    return call.failure(encodable(content), error)


def from_middleware(executor: "ToolExecutor", call: CallState, answer: Any) -> ToolResult:
    """A middleware has returned or raised this."""
    if isinstance(answer, BaseException):
        if call.runs and not isinstance(answer, ToolError):
            # The tool's result is withheld, since the middleware may have been there to redact it.
            cause = answer
            answer = OutcomeUnknown(
                f"The result of '{call.tool_name}' cannot be sent. The call may have taken effect."
            )
            answer.__cause__ = cause
        return failed(executor, call, answer)
    if call.is_denied and call.error and getattr(answer, "ok", True):  # no cache overrules a no
        return refused(executor, call, call.error)
    if isinstance(answer, ToolResult):  # it may come from a cache, with another call's id
        content = encodable(answer.content)
        return replace(answer, call_id=call.id, name=call.name, content=content, echo=call.echo)
    try:
        return succeeded(call, Serializer(read_limit(executor, call), executor.serialize).serialize(answer))
    except Exception as error:
        return failed(executor, call, error)


def fail_to_pause(calls: list[CallState], cause: OSError) -> None:
    """The store has failed after something has run, so the batch ends with results, not an exception."""
    log_error("Tool %r could not be paused", "run_script", cause)
    for call in calls:
        if call.result is None:
            fate = "did not run."
            if call.pause:
                ran = ", ".join(result.name for result in call.pause.ran) or "none"
                fate = f"stopped here. These calls have run: {ran}."
            error = CallRefused(f"An approval could not be asked for, so '{call.tool_name}' {fate}")
            call.result = call.failure(f"Error: {error}", error)


def read_limit(executor: "ToolExecutor", call: CallState) -> int:
    """How many characters of a generator are worth reading."""
    if call.is_in_script or executor.registry.readers:
        return max(MAX_READ_CHARS, executor.max_result_chars)
    return executor.max_result_chars


def cut(executor: "ToolExecutor", call: CallState, result: ToolResult) -> ToolResult:
    """Fit a result and its note into the limit. This may block, to keep the whole text for `ReadResult`."""
    note = call.note and clip(call.note, executor.max_result_chars // 2) + "\n"
    limit = executor.max_result_chars - len(note)
    if len(result.content) <= limit:
        return replace(result, content=note + result.content) if note else result
    content = truncate(result.content, limit, _keep(executor, call, result.content))
    return replace(result, content=note + content).marked_as_cut()


def _keep(executor: "ToolExecutor", call: CallState, text: str) -> Bookmark | None:
    for reader in executor.registry.readers[:1]:
        try:
            handle = executor.result_store.keep(text)
            return Bookmark(reader, handle) if handle else None
        except OSError as error:  # the model still gets the start
            log_error("The result of tool %r could not be kept", call.tool_name, error)
    return None
