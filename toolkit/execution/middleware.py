"""The two forms of a middleware, which the pipeline runs in one way."""

import inspect
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any

from toolkit.context import ToolContext
from toolkit.define.invoke import written_function
from toolkit.messages import CallNext, ToolResult

Middleware = (
    Callable[[ToolContext[Any]], Generator[None, ToolResult, Any]]
    | Callable[[ToolContext[Any], CallNext], Awaitable[Any]]
)


def is_async_middleware(middleware: Any) -> bool:
    """Tell the two forms apart, or raise `TypeError` for anything else."""
    if callable(middleware):
        written = written_function(middleware)
        for function in (written, inspect.unwrap(written)):
            is_async = inspect.iscoroutinefunction(function)
            if is_async or inspect.isgeneratorfunction(function):
                with suppress(TypeError):
                    inspect.signature(middleware).bind(*[None] * (1 + is_async))
                    return is_async
    name = getattr(middleware, "__qualname__", repr(middleware))
    forms = "a generator, 'def hook(ctx): return (yield)', or 'async def hook(ctx, call_next)'"
    raise TypeError(f"Each 'middleware' must be {forms}. {name} is neither.")


async def run_generator(middleware: Any, ctx: ToolContext[Any], call_next: CallNext) -> Any:
    """Run a generator as if it had the async form: each `yield` is an `await call_next()`."""
    generator = middleware(ctx)
    try:
        next(generator)
        while True:
            try:
                result = await call_next()
            except BaseException as error:
                with suppress(StopIteration):
                    generator.throw(error)  # lets it tidy up
                raise
            generator.send(result)
    except StopIteration as done:
        return done.value
