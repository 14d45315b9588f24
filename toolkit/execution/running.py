"""Runs a user's function in the right place, within its time limit."""

from collections.abc import Awaitable, Callable
from time import monotonic
from types import CoroutineType
from typing import Any, NamedTuple

from toolkit.define.targets import is_async
from toolkit.errors import ToolTimeout
from toolkit.execution.job import Job
from toolkit.execution.lazy import finish, is_async_value, is_lazy, read_generator
from toolkit.execution.rendering import Serialize
from toolkit.execution.results import succeeded
from toolkit.execution.waiters import Waiter
from toolkit.execution.work import Work
from toolkit.execution.workers import in_thread
from toolkit.messages import ToolResult

_UNWIND_SECONDS = 0.1  # for a task that has timed out to run its `finally`


class Rendered(NamedTuple):
    """Tells a call's result from a `ToolResult` that the tool has returned as its value."""

    result: ToolResult


async def run_apart(
    job: Job, waiter: Waiter, limit: int, serialize: Serialize | None, timeout: float | None, pool: Any
) -> Any:
    """Run a tool that needs a thread, a task or a pool. Return its value, or that `Rendered`."""

    def call_and_render() -> Any:
        """A generator or a cursor in the value is the tool's own work, and may be tied to its thread."""
        value = runner.call(job._arguments, job)
        if is_lazy(type(value)):
            if is_async_value(value):
                return value
            value = read_generator(value, limit)
        return Rendered(succeeded(job, value, limit, serialize))

    runner, watch = job.tool.runner, _Watch(job, waiter, timeout)
    if pool is not None and not runner.local:
        from toolkit.execution.pools import in_pool

        return await watch.over(in_pool(pool, job, limit))
    value = (
        runner.call(job._arguments, job) if runner.is_async else await watch.over(in_thread(call_and_render))
    )
    return await watch.complete(value, limit) if is_lazy(type(value)) else value


def complete(job: Job, value: Any, waiter: Waiter, limit: int) -> Awaitable[Any]:
    """Await or read what a tool returned, with no time limit."""
    if waiter.is_async and type(value) is CoroutineType:
        return value
    return _Watch(job, waiter, None).complete(value, limit)


async def ask(function: Callable[..., Any], *arguments: Any, waiter: Waiter, quick: bool = False) -> Any:
    """Call a hook, sync or async. Unless it is quick, a sync one is kept off the caller's event loop."""
    watch = _Watch(Job("", None, None, None), waiter, None)
    if waiter.is_async and not quick and not is_async(function):
        value = await watch.over(in_thread(function, *arguments))
    else:
        value = function(*arguments)
    return await watch.complete(value, 0) if isinstance(value, Awaitable) else value


class _Watch:
    """Waits for the parts of one call, which share its time limit."""

    def __init__(self, job: Job, waiter: Waiter, timeout: float | None) -> None:
        self._job = job
        self._waiter = waiter
        self._timeout = timeout
        self._start = monotonic()

    def complete(self, value: Any, limit: int) -> Awaitable[Any]:
        """Finish in the caller's own thread or task, where it can and there is no time limit."""
        if (self._waiter.is_async and self._timeout is None) or not is_async_value(value):
            return finish(value, limit)
        work = self._waiter.start_task(finish(value, limit))
        if type(value) is CoroutineType:
            work.when_done(lambda _: value.close())  # it may be cancelled before its first step
        return self.over(work)

    async def over(self, work: Work) -> Any:
        job, waiter, timeout = self._job, self._waiter, self._timeout
        job.work = work
        try:
            ended = await waiter.wait(work, timeout and max(self._start + timeout - monotonic(), 0))
        except BaseException:
            job.cancel()
            if work.is_task and waiter.is_async:
                await waiter.wait(work)  # leaves no orphan
            raise
        if ended:
            job.work = None
            return work.outcome()
        job.cancel()
        stopped = work.is_task and await waiter.wait(work, _UNWIND_SECONDS)
        fate = "It was cancelled, but may" if stopped else "The work may still finish, and may"
        raise ToolTimeout(f"'{job.tool_name}' timed out after {timeout:g} s. {fate} have taken effect.")
