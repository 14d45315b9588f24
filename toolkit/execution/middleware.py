"""Drives a middleware: a generator that yields once, and is sent the result of what lies inside it."""

from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any

from toolkit.context import ToolContext
from toolkit.errors import OutcomeUnknown, ToolError
from toolkit.execution.job import Job
from toolkit.messages import ToolResult

Middleware = Callable[[ToolContext[Any]], Generator[None, ToolResult, Any]]


async def through(middleware: Middleware, job: Job, inner: Callable[[], Awaitable[None]]) -> Any:
    """Return the middleware's answer: a result, a plain value, or the exception that it raised."""
    try:
        hook = middleware(job)
        if not isinstance(hook, Generator):
            raise TypeError("A middleware must be a plain generator: 'def hook(ctx): return (yield)'.")
        next(hook)
    except StopIteration as stop:
        return TypeError("A middleware neither yielded nor answered.") if stop.value is None else stop.value
    except Exception as error:
        return error

    try:
        await inner()
    except BaseException as error:
        with suppress(StopIteration):
            hook.throw(error)  # lets it tidy up; a cancellation or a rethrow goes on whatever it does
        raise

    try:
        hook.send(job.result)
        raise TypeError("A middleware must yield only once.")
    except StopIteration as stop:
        return job.result if stop.value is None else stop.value
    except Exception as error:
        if isinstance(error, ToolError) or not job.can_run:
            return error
        # The result is withheld, since the middleware may have been there to redact it.
        withheld = OutcomeUnknown(
            f"The result of '{job.tool_name}' cannot be sent. The call may have taken effect."
        )
        withheld.__cause__ = error
        return withheld
