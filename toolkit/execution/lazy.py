"""Return values that still hold some of a tool's work: awaitables and generators."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import lru_cache
from typing import Any

from toolkit.execution.rendering import Collected, collect


def _is_lazy(kind: type) -> bool:
    """Say whether a value of this type still has some of the tool's work inside it."""
    return issubclass(kind, Awaitable | AsyncIterator | Iterator)


is_lazy: Callable[[type], bool] = lru_cache(maxsize=256)(_is_lazy)  # abstract classes are slow to ask


def is_async_value(value: Any) -> bool:
    return isinstance(value, Awaitable | AsyncIterator)


def read_generator(value: Any, limit: int) -> Any:
    return collect(value, limit) if isinstance(value, Iterator) else value


async def finish(value: Any, limit: int) -> Any:
    """Do the async part of a call."""
    while isinstance(value, Awaitable):
        value = await value
    if not isinstance(value, AsyncIterator):
        return read_generator(value, limit)
    collected = Collected()
    async for item in value:
        if not collected.add(item, limit):
            if close := getattr(value, "aclose", None):
                await close()
            break
    return collected
