"""What the bridges to agent frameworks share."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from toolkit.errors import InvalidArguments, UnknownToolError
from toolkit.execution.approvals import ask, decide
from toolkit.execution.backends import Backend
from toolkit.execution.call import CallState
from toolkit.execution.concurrency import Work
from toolkit.execution.executor import ToolExecutor
from toolkit.execution.pipeline import prepare
from toolkit.execution.scheduling import CallQueue
from toolkit.execution.stores import ApprovalStore
from toolkit.locks import Lock
from toolkit.messages import Answer, Deny, ToolCall, ToolResult
from toolkit.tool import Tool

_PATIENCE_SECONDS = 1.0  # for an earlier call to arrive; the framework may have answered it itself
_NOBODY_ASKED = Deny("It needs an approval, and nobody can be asked for one here.")


class Origin(NamedTuple):
    """What a framework tells of where a call comes from."""

    context: object
    batch: Hashable  # the same for the calls of one reply, and empty where that is not known
    earlier: Sequence[ToolCall] = ()  # the reply's calls before this one, where it may overtake them
    answer: Answer | None = None  # to this very call, from the framework's pause


class Bridge:
    """A framework starts the calls of a reply side by side, each on its own. Here they are a batch again.

    Args:
        executor: What runs the calls.
        is_control_flow: Says whether an exception is a signal to the framework, and so no failure.
    """

    def __init__(self, executor: ToolExecutor, is_control_flow: Callable[[BaseException], bool]) -> None:
        def on_error(error: BaseException) -> str:
            if is_control_flow(error):
                raise error
            return executor.on_error(error)

        self.is_control_flow = is_control_flow
        self.registry = executor.registry
        self.pauses = executor.approve is None  # whether approvals go through the framework
        approve = (lambda ctx: _NOBODY_ASKED) if self.pauses else executor.approve
        self._executor = executor.using(on_error=on_error, approve=approve)
        self._lock = Lock()
        self._queues: WeakValueDictionary[Hashable, CallQueue] = WeakValueDictionary()  # by batch
        self._arrival = lru_cache(1024)(lambda batch, call_id: Work())

    def tool_of(self, call: ToolCall) -> Tool | None:
        """Return the tool that would run, which for `call_tool` is the one that it names."""
        try:
            return self.registry.resolve(call.name, call.arguments)[0]
        except UnknownToolError, InvalidArguments:  # the executor will tell the model
            return None

    def prepare(self, call: ToolCall, context: object = None) -> CallState:
        """Look a call up and validate it, without running it."""
        return prepare(self.registry, CallState(call.name, call.arguments, call.id, context, None))

    # Approvals

    def may_pause(self, call: ToolCall) -> bool:
        tool = self.tool_of(call) if self.pauses else None
        return tool is not None and tool.requires_approval is not False

    async def pending(self, calls: Sequence[ToolCall], context: object, backend: Backend) -> list[ToolCall]:
        """Return the calls that need an answer, as they would run: repaired, and with their defaults."""
        states = [self.prepare(call, context) for call in calls if self.may_pause(call)]
        if not states:
            return []
        executor = self._executor.using(approve=None, approval_store=ApprovalStore())
        undecided = await decide(executor, states, {}, backend)
        return [each.call for each in await ask(executor, undecided, backend)] if undecided else []

    # Running

    async def call(self, call: ToolCall, origin: Origin, backend: Backend) -> ToolResult:
        """Execute a call once `sequential` and `max_concurrency` allow it."""
        alone = self._runs_alone(call)
        for other in origin.earlier:
            if other.name in self.registry and (alone or self._runs_alone(other)):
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
            return await self._execute(call, origin, backend)

        return await turn.hold(wait_and_execute)

    def skip(self, call: ToolCall, origin: Origin) -> None:
        """Say that a call will not come, so that those after it do not wait for it."""
        self._arrival_of(call, origin).end()

    async def _execute(self, call: ToolCall, origin: Origin, backend: Backend) -> ToolResult:
        """An answer goes in under a token of its own. So it holds for no other call, as in a script."""
        executor = self._executor
        options: dict[str, Any] = {"call_id": call.id, "context": origin.context}
        if self.pauses and origin.answer is not None and (state := self.prepare(call)).runnable_tool:
            executor = executor.using(approval_store=ApprovalStore())
            [pending] = await ask(executor, [state], backend)
            options["approvals"] = {pending.token: origin.answer}
        if backend.is_async:
            return await executor.aexecute(call.name, call.arguments, **options)
        return executor.execute(call.name, call.arguments, **options)

    def _arrival_of(self, call: ToolCall, origin: Origin) -> Work:
        with self._lock:
            return self._arrival(origin.batch, call.id)

    def _runs_alone(self, call: ToolCall) -> bool:
        tool = self.tool_of(call)
        return tool is not None and tool.sequential
