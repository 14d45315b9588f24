"""`ToolExecutor`: every call is looked up, validated, approved, run and rendered here."""

from collections.abc import Awaitable, Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from toolkit import handlers
from toolkit.arguments import read_arguments
from toolkit.define.targets import is_async, location_of
from toolkit.errors import (
    InvalidArguments,
    Problem,
    ToolDefinitionError,
)
from toolkit.execution.job import Job, OnProgress
from toolkit.execution.lazy import is_lazy
from toolkit.execution.limits import Ledger
from toolkit.execution.middleware import Middleware, through
from toolkit.execution.rendering import Serialize
from toolkit.execution.results import adopted, failed, stopped, succeeded
from toolkit.execution.running import Rendered, complete, run_apart
from toolkit.execution.store import ApprovalStore
from toolkit.execution.waiters import AWAITING, BLOCKING, Step, Waiter, run_now
from toolkit.messages import Arguments, ToolCall, ToolResult
from toolkit.providers import format_results, parse_calls
from toolkit.registry import ToolRegistry, default_registry
from toolkit.tool import Question

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_BATCH = 1000
Approvals = Mapping[str, bool] | None


class ExecutorOptions(TypedDict, total=False):
    registry: ToolRegistry | None
    on_error: handlers.Handler | None
    max_calls: int | None
    timeout: float | None
    max_concurrency: int
    max_result_chars: int
    approve: Question | None
    approval_store: ApprovalStore | None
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
        max_result_chars: The length past which a result's text is cut in the middle.
        approve: Decides on the spot whether a call that needs approval may run. Only `True` is a yes.
        approval_store: Keeps the tokens of paused calls. The default is in this executor's memory.
        on_progress: Receives what tools pass to `ctx.progress`, in the tool's thread.
        serialize: Converts an object in a result that has no form in JSON.
        middleware: Generators that wrap each call, outermost first.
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
        approve: Question | None = None,
        approval_store: ApprovalStore | None = None,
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
        if on_error or on_progress or approve or serialize or approval_store:
            _check_hooks(
                approve, approval_store, on_error=on_error, on_progress=on_progress, serialize=serialize
            )
        self.registry = default_registry if registry is None else registry
        self.on_error = on_error or handlers.default
        self.max_calls = max_calls
        self.timeout = timeout
        self.max_concurrency = max_concurrency
        self.max_result_chars = max_result_chars
        self.approve = approve
        self.approval_store = approval_store
        self.on_progress = on_progress
        self.serialize = serialize
        self.middleware = tuple(middleware)
        self.pool = pool
        self._ledger = Ledger()

    def using(self, **options: Unpack[ExecutorOptions]) -> "ToolExecutor":
        """Return an executor with other options, which shares this one's call count and approval store."""
        current: Any = {name: getattr(self, name) for name in ExecutorOptions.__annotations__}
        executor = ToolExecutor(**current | options)
        executor._ledger = self._ledger
        return executor

    def reset(self) -> None:
        """Start the count of `max_calls` again."""
        self._ledger.reset()

    def execute(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        call_id: str | None = None,
        context: object = None,
        approvals: Approvals = None,
    ) -> ToolResult:
        """Run one call. `arguments` is JSON text or a dict."""
        job = self._prepare(name, arguments, call_id, context, False)
        if approvals or job.guarded:
            run_now(self._answer_all([job], approvals, BLOCKING))
        elif rest := self._start(job, BLOCKING, 0):
            run_now(rest)
        return job.result

    async def aexecute(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        call_id: str | None = None,
        context: object = None,
        approvals: Approvals = None,
    ) -> ToolResult:
        job = self._prepare(name, arguments, call_id, context, False)
        if approvals or job.guarded:
            await self._answer_all([job], approvals, AWAITING)
        elif rest := self._start(job, AWAITING, 0):
            await rest
        return job.result

    def execute_all(
        self, calls: Iterable[ToolCall], *, context: object = None, approvals: Approvals = None
    ) -> list[ToolResult]:
        """Run calls in parallel, and return their results in the calls' order."""
        jobs = self._prepare_all(calls, context)
        run_now(self._answer_all(jobs, approvals, BLOCKING))
        return [job.result for job in jobs]

    async def aexecute_all(
        self, calls: Iterable[ToolCall], *, context: object = None, approvals: Approvals = None
    ) -> list[ToolResult]:
        jobs = self._prepare_all(calls, context)
        await self._answer_all(jobs, approvals, AWAITING)
        return [job.result for job in jobs]

    def respond(
        self, reply: object, format: str = "openai", *, context: object = None, approvals: Approvals = None
    ) -> list[Any]:
        """Run the calls in a model's reply, and return the messages to append after it."""
        results = self.execute_all(parse_calls(reply, format), context=context, approvals=approvals)
        return format_results(results, format)

    async def arespond(
        self, reply: object, format: str = "openai", *, context: object = None, approvals: Approvals = None
    ) -> list[Any]:
        results = await self.aexecute_all(parse_calls(reply, format), context=context, approvals=approvals)
        return format_results(results, format)

    # Look up and validate

    def _prepare_all(self, calls: Iterable[ToolCall], context: object) -> list[Job]:
        calls = list(islice(calls, MAX_BATCH + 1))
        if len(calls) > MAX_BATCH:
            raise ValueError(f"A batch may have at most {MAX_BATCH} calls.")
        return [self._prepare(call.name, call.arguments, call.id, context, call.incomplete) for call in calls]

    def _prepare(
        self, name: str, arguments: Arguments, call_id: str | None, context: object, incomplete: bool
    ) -> Job:
        job = Job(name, call_id, context, self.on_progress)
        try:
            if incomplete:
                raise InvalidArguments("The reply was cut off, so this call is incomplete and did not run.")
            tool, arguments = self.registry.resolve(name, arguments)
            job.tool = tool
            job.tool_name = tool.name
            job._arguments, job.text = read_arguments(tool, arguments)
        except Exception as error:  # the model's mistake, or that of a validator of the developer's
            job.obstacle = error
            return job
        if tool.runner.needs_instance:
            message = f"Tool '{tool.name}' cannot be called, because its '__init__' needs arguments."
            hint = f"Register an instance: registry.register({tool.source.__name__}(...))."
            raise ToolDefinitionError(Problem(message, hint), location=location_of(tool.source))
        job.guarded = tool.requires_approval is not False
        return job

    # Approve and schedule

    async def _answer_all(self, jobs: list[Job], approvals: Approvals, waiter: Waiter) -> None:
        if approvals or any(job.guarded for job in jobs):
            from toolkit.execution.approvals import admit

            store = self.approval_store or self._ledger.default_store()
            await admit(jobs, approvals or {}, self.approve, store, waiter)
        if len(jobs) > 1 and self.max_concurrency > 1:
            from toolkit.execution.batches import Batch

            await Batch(self._answer, waiter, self._ledger).run(jobs, self.max_concurrency, self.max_calls)
        else:
            for job in jobs:
                if rest := self._start(job, waiter, 0):
                    await waiter.in_place(rest)

    async def _answer(self, job: Job, waiter: Waiter, stage: int = 0) -> None:
        if rest := self._start(job, waiter, stage):
            await rest

    # Run and render

    def _start(self, job: Job, waiter: Waiter, stage: int) -> Step | None:
        """Take a job as far as it goes without waiting: set its `result`, or return the step that will.

        `stage` counts what the job has passed: each middleware, and then a sequential tool's queue.
        """
        layers = len(self.middleware)
        limit = self.max_result_chars
        if stage < layers:
            return self._wrap(job, waiter, stage)
        if job.obstacle is None:
            tool = job.tool
            if tool.sequential and stage == layers:
                return self._take_turn(job, waiter, stage)
            self._ledger.count(job, self.max_calls)
        if job.obstacle is not None:
            job.result = stopped(job, job.obstacle, limit, self.on_error)
            return None

        runner = tool.runner
        timeout = tool.timeout or self.timeout
        if timeout or self.pool or (waiter is not BLOCKING and not runner.is_async):
            running = run_apart(job, waiter, limit, self.serialize, timeout, self.pool)
            return self._finish(job, waiter, running)
        try:
            value = runner.call(job._arguments, job)
        except BaseException as error:
            self._fail(job, waiter, error)
            return None
        if is_lazy(type(value)):
            return self._finish(job, waiter, complete(job, value, waiter, limit))
        job.result = succeeded(job, value, limit, self.serialize)
        return None

    async def _wrap(self, job: Job, waiter: Waiter, stage: int) -> None:
        denial = job.obstacle if job.guarded else None
        answer = await through(self.middleware[stage], job, lambda: self._answer(job, waiter, stage + 1))
        self._ledger.release(job)  # where the middleware answered, no run was needed
        if denial and not isinstance(answer, Exception) and getattr(answer, "ok", True):
            job.result = stopped(job, denial, self.max_result_chars, self.on_error)  # no cache overrules a no
        elif isinstance(answer, ToolResult):
            job.result = adopted(job, answer, self.max_result_chars)
        elif isinstance(answer, Exception):
            self._fail(job, waiter, answer)
        else:
            job.result = succeeded(job, answer, self.max_result_chars, self.serialize)

    async def _take_turn(self, job: Job, waiter: Waiter, stage: int) -> None:
        async with self._ledger.turn(job, waiter, job.tool.timeout or self.timeout):
            await self._answer(job, waiter, stage + 1)

    async def _finish(self, job: Job, waiter: Waiter, running: Awaitable[Any]) -> None:
        try:
            value = await running
            if is_lazy(type(value)):  # an async function returned a generator
                value = await complete(job, value, waiter, self.max_result_chars)
        except BaseException as error:
            self._fail(job, waiter, error)
        else:
            if type(value) is Rendered:
                job.result = value.result
            else:
                job.result = succeeded(job, value, self.max_result_chars, self.serialize)

    def _fail(self, job: Job, waiter: Waiter, error: BaseException) -> None:
        if interrupt := error if job.abandoned else waiter.interrupt_in(error):
            job.cancelled = True
            raise interrupt
        job.result = failed(job, error, self.max_result_chars, self.on_error)


def _check_hooks(approve: object, store: object, **plain: object) -> None:
    for name, hook in {"approve": approve, **plain}.items():
        if hook is not None and (not callable(hook) or (name in plain and is_async(hook))):
            raise TypeError(f"'{name}' must be a function{', and not an async one' * (name in plain)}.")
    if not isinstance(store, ApprovalStore | None):
        raise TypeError("'approval_store' takes an ApprovalStore. Wrap a path: ApprovalStore(path).")
