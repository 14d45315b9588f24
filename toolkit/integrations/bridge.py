"""What the bridges to agent frameworks share."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from threading import Lock
from typing import NamedTuple
from weakref import WeakValueDictionary

from toolkit.errors import InvalidArguments, Problem, ToolDefinitionError, UnknownToolError
from toolkit.execution.backends import BLOCKING, Awaiting, Backend, run_now
from toolkit.execution.concurrency import Work
from toolkit.execution.executor import ToolExecutor
from toolkit.execution.scheduling import CallQueue
from toolkit.messages import ToolCall, ToolResult

_PATIENCE_SECONDS = 1.0  # for an earlier call to arrive; the framework may have answered it itself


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
        self._queues: WeakValueDictionary[Hashable, CallQueue] = WeakValueDictionary()  # by batch
        self._arrival = lru_cache(1024)(lambda batch, call_id: Work())

    def call(self, call: ToolCall, origin: Origin) -> ToolResult:
        async def execute() -> ToolResult:
            return self._executor.execute(call.name, call.arguments, call_id=call.id, context=origin.context)

        return run_now(self._in_turn(call, origin, execute, BLOCKING))

    async def acall(self, call: ToolCall, origin: Origin) -> ToolResult:
        def execute() -> Awaitable[ToolResult]:
            return self._executor.aexecute(call.name, call.arguments, call_id=call.id, context=origin.context)

        return await self._in_turn(call, origin, execute, Awaiting())

    async def _in_turn(
        self, call: ToolCall, origin: Origin, execute: Callable[[], Awaitable[ToolResult]], backend: Backend
    ) -> ToolResult:
        """Execute a call once `sequential` and `max_concurrency` allow it."""
        alone = self._runs_alone(call)
        for other in origin.earlier:
            if other.name in self._executor.registry and (alone or self._runs_alone(other)):
                await backend.wait(self._arrival_of(other, origin), _PATIENCE_SECONDS)
        # Calls of no known batch may be many users', so their number has no limit.
        limit = self._executor.max_concurrency if origin.batch else None
        with self._lock:
            queue = self._queues.setdefault(origin.batch, CallQueue(limit))
        turn = queue.turn(alone)

        async def wait_and_execute() -> ToolResult:
            turn.queue.add(turn)
            self._arrival_of(call, origin).end()
            await backend.wait(turn.ready)
            return await execute()

        return await turn.hold(wait_and_execute)

    def _arrival_of(self, call: ToolCall, origin: Origin) -> Work:
        with self._lock:
            return self._arrival(origin.batch, call.id)

    def _runs_alone(self, call: ToolCall) -> bool:
        with suppress(UnknownToolError, InvalidArguments):  # the executor will tell the model
            return self._executor.registry.resolve(call.name, call.arguments)[0].sequential
        return False
