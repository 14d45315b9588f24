"""The ways that a call ends, each as a `ToolResult` whose text can be sent."""

from dataclasses import replace
from typing import Any

from toolkit.errors import CallRefused, InvalidArguments, OutcomeUnknown, ToolError, UnknownToolError
from toolkit.execution.job import Job
from toolkit.execution.rendering import Serialize, Unsendable, clip, render
from toolkit.handlers import Handler
from toolkit.messages import ToolResult


def succeeded(job: Job, value: Any, limit: int, serialize: Serialize | None) -> ToolResult:
    try:
        content, images = render(value, limit, serialize)
    except Exception as cause:
        job.log("The result of tool %r cannot be sent", cause)
        why = cause if isinstance(cause, Unsendable) else type(cause).__name__
        error = OutcomeUnknown(
            f"'{job.tool_name}' did run and may have taken effect, but its result cannot be sent: {why}."
        )
        error.__cause__ = cause
        return ToolResult(job.call_id, job.name, clip(f"Error: {error}", limit), value, error=error)
    return ToolResult(job.call_id, job.name, content, value, images)


def stopped(job: Job, error: BaseException, limit: int, on_error: Handler) -> ToolResult:
    """The tool did not run. The model hears why, whatever `on_error` is, unless a hook has raised."""
    if not isinstance(error, InvalidArguments | UnknownToolError | CallRefused):
        return failed(job, error, limit, on_error)
    advice = "" if isinstance(error, CallRefused) else "\nPlease fix your mistakes."
    # The traceback would hold the job, and with it the whole of a large call, in a cycle.
    error = error.with_traceback(None)
    return ToolResult(job.call_id, job.name, clip(f"Error: {error}{advice}", limit), error=error)


def failed(job: Job, error: BaseException, limit: int, on_error: Handler) -> ToolResult:
    """The developer's code raised, or took too long."""
    content = on_error(error)
    if not isinstance(content, str):
        raise TypeError(f"'on_error' must return text, not {type(content).__name__}.") from error
    if not isinstance(error, ToolError):
        job.log("Tool %r failed", error)
    return ToolResult(job.call_id, job.name, clip(content, limit), error=error)


def adopted(job: Job, result: ToolResult, limit: int) -> ToolResult:
    """A middleware's result may come from a cache, with another call's id."""
    return replace(result, call_id=job.call_id, name=job.name, content=clip(result.content, limit))
