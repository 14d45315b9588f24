"""Runs a script, and sends each of its calls through the executor."""

from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from toolkit.execution.approvals import decide, may_need_approval
from toolkit.execution.backends import Backend
from toolkit.execution.call import CallState
from toolkit.execution.concurrency import Work
from toolkit.execution.executor import ToolExecutor
from toolkit.execution.journal import Pause, Paused
from toolkit.execution.pipeline import ScriptInvoker, run_all
from toolkit.execution.results import ALREADY_RAN, MAX_READ_CHARS
from toolkit.execution.serialize import Serializer, is_text
from toolkit.execution.truncate import clip, encodable
from toolkit.integrations.scripts.sandbox import Request, Sandbox, Usage
from toolkit.integrations.scripts.signatures import Functions, signature_of
from toolkit.integrations.scripts.workers import ScriptError, borrow_worker
from toolkit.messages import ToolCall, ToolResult
from toolkit.registry import ToolRegistry

_SHOWN_CHARS = 150
_CONTAINERS = (list, tuple, set, frozenset, deque)
_TEXTS = (str, bytes)


@dataclass
class ScriptRunner(ScriptInvoker):
    registry: ToolRegistry
    functions: Functions
    max_calls: int
    timeout: float

    async def run(self, executor: ToolExecutor, call: CallState, backend: Backend) -> ToolResult:
        return await _Script(self, executor, call, backend).run()


@dataclass
class _State:
    """All that a paused script needs to go on. It is plain data, and stays in the result store."""

    dump: str = ""
    futures: list[int] = field(default_factory=list)  # of the calls that wait
    notes: list[str] = field(default_factory=list)  # of the approver's edits
    changes: list[str] = field(default_factory=list)  # the calls that have run and are not read-only
    usage: dict[str, Any] = field(default_factory=dict)


class _Script:
    def __init__(
        self, runner: ScriptRunner, executor: ToolExecutor, call: CallState, backend: Backend
    ) -> None:
        self._runner = runner
        self._executor = executor
        self._call = call
        self._backend = backend
        self._state = _State(**call.pause.state) if call.pause else _State()
        self._ran = [*call.pause.ran] if call.pause else []
        self._stopped = Work()
        self._sandbox = Sandbox(Usage(**self._state.usage), runner.max_calls, runner.timeout, self._sleep)

    async def run(self) -> ToolResult:
        try:
            await self._run_in_sandbox()
            value = self._sandbox.value
            return self._result("" if value is None else _as_text(value, "The script's result"), value)
        except ScriptError as error:
            self._backend.raise_if_abandoned()
            return self._result(f"Error: {error}{self._list_changes()}", error=error)

    async def _run_in_sandbox(self) -> None:
        assert self._call.arguments
        code, sandbox, functions = self._call.arguments["code"], self._sandbox, self._runner.functions
        named = functions.named_in(code)  # checking against every stub of a large catalog would be slow
        with borrow_worker() as worker, sandbox.open(worker, encodable(code)):
            self._when_abandoned(worker.kill)
            if self._call.pause:
                sandbox.load(self._state.dump)
                await self._answer(self._state.futures, [*self._call.waiting])
            else:
                sandbox.start(named, functions.stubs(named))
            while requests := sandbox.next_requests():
                futures = [request.future for request in requests]
                first = sandbox.usage.calls - len(requests) + 1
                calls = [self._tool_call(request, number) for number, request in enumerate(requests, first)]
                await self._answer(futures, await self._approved(futures, calls))

    def _tool_call(self, request: Request, number: int) -> ToolCall:
        tool = self._runner.functions.tools.get(request.function)
        if tool is None:
            raise ScriptError(f"There is no function named {request.function[:80]!r}.")
        try:
            arguments = signature_of(tool).arguments(request.positional, request.keywords)
        except TypeError as error:
            raise ScriptError(f"{request.function}() cannot be called so: {error}.") from None
        text = _as_text(arguments, f"An argument of {request.function}()")
        return ToolCall(tool.name, text, f"{self._call.id or 'script'}.{number}")

    async def _approved(self, futures: list[int], calls: list[ToolCall]) -> list[CallState]:
        """Calls that are awaited together are one batch, so none runs until all are decided."""
        states = self._runner.prepare(self._call, calls)
        if any(map(may_need_approval, states)):
            undecided = await decide(self._executor, states, {}, self._backend)
            if undecided:
                usage = asdict(replace(self._sandbox.usage, printed=self._sandbox.printed))
                state = replace(self._state, dump=self._sandbox.dump(), futures=futures, usage=usage)
                raise Paused(Pause(calls, self._ran, asdict(state)), undecided)
        return states

    async def _answer(self, futures: list[int], calls: list[CallState]) -> None:
        await run_all(self._executor, calls, self._backend)
        self._sandbox.answer(
            {future: self._outcome(call) for future, call in zip(futures, calls, strict=True)}
        )

    def _outcome(self, call: CallState) -> Any:
        """Give what the model would have read, and note what it must hear of in the end."""
        result = call.result
        assert result
        if call.note:
            self._state.notes.append(call.note)
        if call.runs:
            limit = self._executor.max_result_chars
            is_long = len(result.content) > limit  # 200 long ones would fill the memory
            self._ran.append(
                replace(result, content=clip(result.content, limit), value=None) if is_long else result
            )
        if call.runs and call.tool and not call.tool.read_only:
            shown = f"{call.tool_name}({clip(call.text, _SHOWN_CHARS)})".replace("\n", " ")
            gave = clip(result.content, _SHOWN_CHARS).replace("\n", " ")
            outcome = f"gave: {gave}" if result.ok else "failed and may have taken effect"
            self._state.changes.append(f"{shown}, which {outcome}")
        return (result.content, is_text(result.value)) if result.ok else RuntimeError(result.content)

    def _list_changes(self) -> str:
        if not self._state.changes:
            return ""
        return f"\n{ALREADY_RAN}\n" + "\n".join(self._state.changes)

    def _result(self, last: str, value: Any = None, error: ScriptError | None = None) -> ToolResult:
        """The calls' attachments come along, since a script can do nothing with them."""
        parts = [*self._state.notes, self._sandbox.printed.removesuffix("\n"), last]
        if names := ", ".join(self._runner.functions.named_in(self._sandbox.not_awaited)):
            parts.append(f"Some calls were never awaited, and did not run: {names}.")
        content = "\n".join(filter(None, parts)) or "The script has ended, with no output."
        images = tuple(image for result in self._ran for image in result.images)
        files = tuple(file for result in self._ran for file in result.files)
        call = self._call
        return ToolResult(
            call.id, call.name, encodable(content), value, images, error, files=files, echo=call.echo
        )

    def _when_abandoned(self, kill: Callable[[], None]) -> None:
        if work := self._backend.work:
            work.when_stopped(kill)
            work.when_stopped(self._stopped.end)

    def _sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)
        self._backend.raise_if_abandoned()


def _as_text(value: Any, what: str) -> str:
    try:
        if _size([value], {}) > MAX_READ_CHARS:
            raise ScriptError(f"{what} is too large: the limit is 10 MB.")
    except RecursionError:
        raise ScriptError(f"{what} is nested too deeply.") from None
    output = Serializer(MAX_READ_CHARS, _as_data).serialize(value)
    if output.fault:
        raise ScriptError(f"{what} has no form in JSON.")
    return output.text


def _size(value: Any, known: dict[int, tuple[Any, int]]) -> int:
    """Estimate a value's text without writing it, since one list may stand in a billion places."""
    if id(value) not in known:
        data = getattr(value, "attributes", value)
        parts = [*data, *data.values()] if isinstance(data, dict) else data
        size = 2
        for part in parts if isinstance(parts, _CONTAINERS) else ():
            if isinstance(part, _TEXTS):
                size += len(part) + 1
            elif isinstance(part, int):
                size += part.bit_length() // 3 + 2
            else:
                size += 2 if part is None or isinstance(part, float) else _size(part, known)
        known[id(value)] = value, size
    return known[id(value)][1]


def _as_data(value: Any) -> Any:
    """An object of the script's own class is its attributes. Anything else stays, and is refused."""
    return str(value) if isinstance(value, BaseException) else getattr(value, "attributes", value)
