"""`ToolExecutor`: its options, and the ways to give it calls. `pipeline` has what then happens to them."""

from collections.abc import AsyncGenerator, Iterable
from copy import copy
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from toolkit import handlers
from toolkit.context import OnProgress
from toolkit.define.invoke import is_async
from toolkit.execution.approvals import Approvals, Approver
from toolkit.execution.backends import BLOCKING, Awaiting, run_now
from toolkit.execution.call import CallState
from toolkit.execution.middleware import Middleware, is_async_middleware
from toolkit.execution.pipeline import answer_all, prepare
from toolkit.execution.scheduling import SharedLimits
from toolkit.execution.serialize import Serialize
from toolkit.execution.stores import ApprovalStore, ResultStore
from toolkit.messages import Arguments, ToolCall, ToolEvent, ToolResult
from toolkit.providers import format_results, parse_calls
from toolkit.registry import ToolRegistry, default_registry

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_BATCH = 1000


class ExecutorOptions(TypedDict, total=False):
    registry: ToolRegistry | None
    on_error: handlers.Handler | None
    max_calls: int | None
    timeout: float | None
    max_concurrency: int
    max_result_chars: int
    approve: Approver | None
    approval_store: ApprovalStore | None
    result_store: ResultStore | None
    on_progress: OnProgress | None
    serialize: Serialize | None
    middleware: Iterable[Middleware]
    pool: "Executor | None"


class ToolExecutor:
    """Runs a model's calls, and gives each exactly one result. It is safe to share between threads and tasks.

    Args:
        registry: The tools that it may run. The default is `default_registry`.
        on_error: Turns what a tool raises into text for the model. See `toolkit.handlers`.
        max_calls: How many tool runs it allows, until `reset`.
        timeout: The seconds that a call may take, where its tool sets no limit.
        max_concurrency: How many calls of one batch run at once.
        max_result_chars: The length past which a result's text is cut.
        approve: Decides on the spot whether a call that needs approval may run. `True` or `Approve` is a yes.
        approval_store: Keeps the tokens of paused calls. The default is in this executor's memory.
        result_store: Keeps the results of calls with a key, cut results and paused scripts. Likewise.
        on_progress: Receives what tools pass to `ctx.progress`, in the tool's thread.
        serialize: Converts an object in a result that has no form in JSON.
        middleware: Generators or async functions that wrap each call, outermost first.
        pool: Where tools run, if not in this process's threads.
    """

    def __init__(
        self,
        registry: ToolRegistry | None = None,
        *,
        on_error: handlers.Handler | None = None,
        max_calls: int | None = None,
        timeout: float | None = None,
        max_concurrency: int = 16,
        max_result_chars: int = 50_000,
        approve: Approver | None = None,
        approval_store: ApprovalStore | None = None,
        result_store: ResultStore | None = None,
        on_progress: OnProgress | None = None,
        serialize: Serialize | None = None,
        middleware: Iterable[Middleware] = (),
        pool: "Executor | None" = None,
    ) -> None:
        if not (registry is None or isinstance(registry, ToolRegistry)):
            raise TypeError("An executor takes a ToolRegistry. Wrap a list of tools: ToolRegistry([...]).")
        if max_concurrency < 1 or max_result_chars < 1 or not (timeout is None or timeout > 0):
            raise ValueError("'max_concurrency', 'max_result_chars' and 'timeout' must be positive.")
        if max_calls is not None and max_calls < 0:
            raise ValueError("'max_calls' must not be negative.")
        if callable(middleware):
            raise TypeError("'middleware' takes a list: middleware=[hook].")
        if on_error or on_progress or approve or serialize:
            _check_hooks(approve, on_error=on_error, on_progress=on_progress, serialize=serialize)
        self.registry = default_registry if registry is None else registry
        self.on_error = on_error or handlers.default
        self.max_calls = max_calls
        self.timeout = timeout
        self.max_concurrency = max_concurrency
        self.max_result_chars = max_result_chars
        self.approve = approve
        self.approval_store = _store("approval_store", approval_store, ApprovalStore)
        self.result_store = _store("result_store", result_store, ResultStore)
        self.on_progress = on_progress
        self.serialize = serialize
        self.middleware = tuple(middleware)
        self.middleware_is_async = tuple(map(is_async_middleware, self.middleware))
        self.pool = pool
        self.limits = SharedLimits()

    def using(self, **options: Unpack[ExecutorOptions]) -> Self:
        """Return a copy with other options, which shares this one's call count and stores."""
        current: Any = {name: getattr(self, name) for name in ExecutorOptions.__annotations__}
        executor = copy(self)  # a subclass keeps its class and its attributes, whatever its `__init__` takes
        ToolExecutor.__init__(executor, **current | options)
        executor.limits = self.limits
        return executor

    def reset(self) -> None:
        """Start the count of `max_calls` again."""
        self.limits.reset()

    def execute(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        call_id: str | None = None,
        context: object = None,
        approvals: Approvals = None,
        idempotency_key: str | None = None,
    ) -> ToolResult:
        """Run one call. `arguments` is JSON text or a dict. The other parameters are as in `execute_all`."""
        call = prepare(self.registry, CallState(name, arguments, call_id, context, self.on_progress))
        run_now(answer_all(self, [call], approvals, idempotency_key, BLOCKING))
        return call.result  # type: ignore[return-value]

    async def aexecute(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        call_id: str | None = None,
        context: object = None,
        approvals: Approvals = None,
        idempotency_key: str | None = None,
    ) -> ToolResult:
        call = prepare(self.registry, CallState(name, arguments, call_id, context, self.on_progress))
        await answer_all(self, [call], approvals, idempotency_key, Awaiting())
        return call.result  # type: ignore[return-value]

    def execute_all(
        self,
        calls: Iterable[ToolCall],
        *,
        context: object = None,
        approvals: Approvals = None,
        idempotency_key: str | None = None,
    ) -> list[ToolResult]:
        """Run calls in parallel, and return their results in the calls' order.

        Args:
            calls: What the model has asked for.
            context: What tools and hooks get as `ctx.data`.
            approvals: The answers to an earlier `ApprovalRequired`, by token.
            idempotency_key: Names this request. When it comes again, no call runs a second time.
        """
        states = self._prepare_all(calls, context)
        run_now(answer_all(self, states, approvals, idempotency_key, BLOCKING))
        return _results(states)

    async def aexecute_all(
        self,
        calls: Iterable[ToolCall],
        *,
        context: object = None,
        approvals: Approvals = None,
        idempotency_key: str | None = None,
    ) -> list[ToolResult]:
        states = self._prepare_all(calls, context)
        await answer_all(self, states, approvals, idempotency_key, Awaiting())
        return _results(states)

    def astream(
        self,
        calls: Iterable[ToolCall],
        *,
        context: object = None,
        approvals: Approvals = None,
        idempotency_key: str | None = None,
    ) -> AsyncGenerator[ToolEvent]:
        """As `aexecute_all`, but yield each call's start, progress and result when it happens."""
        from toolkit.execution.events import stream_events

        states = self._prepare_all(calls, context)
        return stream_events(states, partial(answer_all, self, states, approvals, idempotency_key))

    def respond(
        self,
        reply: object,
        format: str = "openai",
        *,
        context: object = None,
        approvals: Approvals = None,
        idempotency_key: str | None = None,
    ) -> list[Any]:
        """Run the calls in a model's reply, and return the messages to append after it."""
        calls = parse_calls(reply, format)
        results = self.execute_all(
            calls, context=context, approvals=approvals, idempotency_key=idempotency_key
        )
        return format_results(results, format)

    async def arespond(
        self,
        reply: object,
        format: str = "openai",
        *,
        context: object = None,
        approvals: Approvals = None,
        idempotency_key: str | None = None,
    ) -> list[Any]:
        calls = parse_calls(reply, format)
        results = await self.aexecute_all(
            calls, context=context, approvals=approvals, idempotency_key=idempotency_key
        )
        return format_results(results, format)

    def _prepare_all(self, calls: Iterable[ToolCall], context: object) -> list[CallState]:
        calls = list(islice(calls, MAX_BATCH + 1))
        if len(calls) > MAX_BATCH:
            raise ValueError(f"A batch may have at most {MAX_BATCH} calls.")
        states = []
        for position, call in enumerate(calls):
            if not isinstance(call, ToolCall):
                raise TypeError("A batch takes ToolCall objects. For a model's reply, use respond().")
            state = CallState(call.name, call.arguments, call.id, context, self.on_progress)
            state.echo, state.position = call.echo, str(position)
            states.append(prepare(self.registry, state, call if call.incomplete else None))
        return states


def _results(calls: list[CallState]) -> list[ToolResult]:
    return [call.result for call in calls if call.result]


def _check_hooks(approve: object, **plain: object) -> None:
    for name, hook in {"approve": approve, **plain}.items():
        if hook is not None and (not callable(hook) or (name in plain and is_async(hook))):
            raise TypeError(f"'{name}' must be a function{', and not an async one' * (name in plain)}.")


def _store[S: (ApprovalStore, ResultStore)](option: str, store: object, kind: type[S]) -> S:
    if store is None:
        return kind()
    if not isinstance(store, kind):
        raise TypeError(f"'{option}' takes a store. Wrap a path: {kind.__name__}(path).")
    return store
