"""What the bridges to agent frameworks share."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

from toolkit.errors import InvalidArguments, Problem, ToolDefinitionError, UnknownToolError
from toolkit.execution.executor import ToolExecutor
from toolkit.execution.waiters import AWAITING, BLOCKING, Waiter, run_now
from toolkit.execution.work import Work
from toolkit.messages import ToolCall, ToolResult

_PATIENCE_SECONDS = 1.0  # for an earlier call to arrive; the framework may have answered it itself
_enclosing_call: ContextVar[Work | None] = ContextVar("toolkit_enclosing_call", default=None)


class Origin(NamedTuple):
    """What a framework tells of where a call comes from."""

    context: object
    batch: Hashable  # the same for the calls of one reply, and empty where that is not known
    earlier: Sequence[ToolCall] = ()  # the reply's calls before this one, where it may overtake them


class Bridge:
    """A framework starts the calls of a reply side by side, each on its own. Here they are a batch again."""

    def __init__(self, executor: ToolExecutor) -> None:
        if executor.approve is None:
            hint = "Give the executor an approve= function, or leave the tool out with registry.select()."
            if problems := [
                Problem(f"Tool '{tool.name}' needs approval, and the executor has no 'approve'.", hint)
                for tool in executor.registry.catalog
                if tool.requires_approval
            ]:
                raise ToolDefinitionError(*problems)
            executor = executor.using(approve=lambda ctx: False)  # for a tool that is registered later
        self._executor = executor
        self._lock = Lock()
        self._queues: dict[Hashable, dict[Work, bool]] = {}  # each open call, and whether it runs alone
        self._arrival = lru_cache(1024)(lambda batch, call_id: Work())

    def call(self, call: ToolCall, origin: Origin) -> ToolResult:
        with self._open(origin) as (key, mine):
            run_now(self._queue(call, origin, key, mine, BLOCKING))
            return self._executor.execute(call.name, call.arguments, call_id=call.id, context=origin.context)

    async def acall(self, call: ToolCall, origin: Origin) -> ToolResult:
        with self._open(origin) as (key, mine):
            await self._queue(call, origin, key, mine, AWAITING)
            return await self._executor.aexecute(
                call.name, call.arguments, call_id=call.id, context=origin.context
            )

    @contextmanager
    def _open(self, origin: Origin) -> Iterator[tuple[Hashable, Work]]:
        """Give the key of a call's queue, and what ends when the call does."""
        key, mine = (origin.batch, _enclosing_call.get()), Work()  # a tool's own calls do not wait for it
        token = _enclosing_call.set(mine)
        try:
            yield key, mine
        finally:
            with self._lock:
                queue = self._queues.setdefault(key, {})
                queue.pop(mine, None)
                if not queue:
                    del self._queues[key]
            mine.end()
            _enclosing_call.reset(token)

    async def _queue(self, call: ToolCall, origin: Origin, key: Hashable, mine: Work, waiter: Waiter) -> None:
        """Wait for as long as `sequential` and `max_concurrency` ask."""
        alone = self._runs_alone(call)
        for other in origin.earlier:
            if other.name in self._executor.registry and (alone or self._runs_alone(other)):
                with self._lock:
                    arrival = self._arrival(origin.batch, other.id)
                await waiter.wait(arrival, _PATIENCE_SECONDS)
        with self._lock:
            queue = self._queues.setdefault(key, {})
            # Calls of no known batch may be many users', so their number is free.
            excess = len(queue) + 1 - self._executor.max_concurrency if origin.batch else 0
            ahead = [work for at, work in enumerate(queue) if alone or queue[work] or at < excess]
            queue[mine] = alone
            if not (arrival := self._arrival(origin.batch, call.id)).done:
                arrival.end()
        for work in ahead:
            await waiter.wait(work)

    def _runs_alone(self, call: ToolCall) -> bool:
        with suppress(UnknownToolError, InvalidArguments):  # the executor will tell the model
            return self._executor.registry.resolve(call.name, call.arguments)[0].sequential
        return False
