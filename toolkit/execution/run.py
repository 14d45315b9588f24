"""Calls a tool and reads its result. This is the same in place, in a thread, in a task and in a pool."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CoroutineType
from typing import Any

from toolkit.context import ToolContext
from toolkit.define.invoke import Invoker
from toolkit.define.provide import ProvidingInvoker
from toolkit.execution.backends import Backend
from toolkit.execution.concurrency import Work
from toolkit.execution.serialize import Output, Serializer

Outcome = Output | BaseException  # what a tool returned, or what it raised


@dataclass(slots=True)
class Run:
    """All that one run needs. It pickles where its parts do, so that a process pool can take it."""

    invoker: Invoker
    arguments: dict[str, Any]
    context: ToolContext[Any] | None
    serializer: Serializer

    async def here(self, backend: Backend) -> Outcome:
        """Call the tool in this thread or task. What it raises is returned, not raised."""
        if type(self.invoker) is ProvidingInvoker:
            return await self._within_providers(self.invoker, backend)
        try:
            value = self.invoker.invoke(self.arguments, self.context)
            if backend.is_async and type(value) is CoroutineType:  # the common case, without another step
                value = await value
            if _is_awaitable_type(type(value)):
                return await backend.run_async(partial(self._finish, value))
            output = self.serializer.serialize(value)
            return await backend.run_async(partial(_read_streams, output)) if output.finish else output
        except BaseException as error:
            return error

    async def _within_providers(self, invoker: ProvidingInvoker, backend: Backend) -> Outcome:
        """Leave the providers only once the result has been read, since a generator may still use them."""
        try:
            async with AsyncExitStack() as stack:
                arguments = self.arguments | await invoker.provide(self.context, stack)
                if backend.work and backend.work.stopped:
                    raise InterruptedError("Its caller had gone before the tool could begin.")
                outcome = await Run(invoker.inner, arguments, self.context, self.serializer).here(backend)
                if isinstance(outcome, BaseException):
                    raise outcome
        except BaseException as error:
            return error
        return outcome

    async def _finish(self, value: Any, backend: Backend) -> Output:
        while _is_awaitable_type(type(value)):
            value = await value
        return await _read_streams(self.serializer.serialize(value), backend)


async def _read_streams(output: Output, backend: Backend) -> Output:
    return await output.finish() if output.finish else output


def outcome_of(work: Work) -> Outcome:
    return work.error or work.value


# Cached, since abstract classes are slow to ask.
_is_awaitable_type: Callable[[type], bool] = lru_cache(256)(lambda cls: issubclass(cls, Awaitable))
