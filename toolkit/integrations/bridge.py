"""What the bridges to agent frameworks share."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Lock

from toolkit.errors import InvalidArguments, Problem, ToolDefinitionError, UnknownToolError
from toolkit.execution.executor import ToolExecutor
from toolkit.execution.waiters import AWAITING, BLOCKING, run_now
from toolkit.execution.workers import Work
from toolkit.messages import ToolCall, ToolResult

_enclosing_call: ContextVar[Work | None] = ContextVar("toolkit_enclosing_call", default=None)


class Bridge:
    """A framework starts the calls of a reply side by side, each on its own. Here they are a batch again.

    Calls with the same `batch` key obey `sequential` and `max_concurrency`, in the order of their arrival.
    An empty key says that the batch is not known. Such calls may be many users', so their number is free.
    """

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
        self._batches: dict[Hashable, dict[Work, bool]] = {}  # each open call, and whether it runs alone

    def call(self, call: ToolCall, context: object, batch: Hashable) -> ToolResult:
        with self._place(call, batch) as ahead:
            for work in ahead:
                run_now(BLOCKING.wait(work))
            return self._executor.execute(call.name, call.arguments, call_id=call.id, context=context)

    async def acall(self, call: ToolCall, context: object, batch: Hashable) -> ToolResult:
        with self._place(call, batch) as ahead:
            for work in ahead:
                await AWAITING.wait(work)
            return await self._executor.aexecute(call.name, call.arguments, call_id=call.id, context=context)

    @contextmanager
    def _place(self, call: ToolCall, batch: Hashable) -> Iterator[list[Work]]:
        """Hold a place in the batch, and give the calls that must end before this one starts."""
        alone, mine = False, Work()
        with suppress(UnknownToolError, InvalidArguments):  # the executor will tell the model
            alone = self._executor.registry.resolve(call.name, call.arguments)[0].sequential
        key = (batch, _enclosing_call.get())  # calls that a tool makes must not wait for that tool
        with self._lock:
            calls = self._batches.setdefault(key, {})
            excess = len(calls) + 1 - self._executor.max_concurrency if batch else 0
            ahead = [work for at, work in enumerate(calls) if alone or calls[work] or at < excess]
            calls[mine] = alone
        token = _enclosing_call.set(mine)
        try:
            yield ahead
        finally:
            with self._lock:
                del calls[mine]
                if not calls:
                    del self._batches[key]
            mine.end()
            _enclosing_call.reset(token)
