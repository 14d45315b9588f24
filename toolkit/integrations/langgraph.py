"""What the LangChain bridge does in a graph: it reads the model's reply, and pauses it with one interrupt.

LangGraph's `interrupt()` cannot do that. It hands an answer to whichever thread asks first, whatever the
question was, and `create_agent` runs each call as a task of its own. So the interrupt is raised here, and an
answer is taken only where the checkpoint shows that it was given to this question.

No public API reaches a step's state, checkpoint or answer from a tool. Hence the `__pregel_*` keys.
"""

import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, TypedDict
from uuid import UUID, uuid4
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.runtime import ExecutionInfo, Runtime
from langgraph.types import Interrupt

from toolkit.execution.approvals import answer_from_json, answer_to_json
from toolkit.execution.backends import Backend
from toolkit.execution.concurrency import Work
from toolkit.execution.journal import result_from_json, result_to_json
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import Answer, Approve, Deny, ToolCall, ToolResult

Shown = dict[str, Any]  # a pending call in the interrupt: its id, name and arguments

_UNKNOWN = "Error: This call was started before, and its result is lost. It may have taken effect."

# The channels of a checkpoint's writes that are no task's output.
_INTERRUPT = "__interrupt__"
_RESUME = "__resume__"
_NO_TASK = str(UUID(int=0))  # whose write a bare answer is
_NO_OUTPUT = (_INTERRUPT, _RESUME, "__error__", "__error_source_node__")


class _Answered(TypedDict):
    """An answer as it is saved."""

    call: Shown
    answer: Any  # as JSON
    run_id: str  # under which the one run that it allows is saved


class _Decision(NamedTuple):
    """What holds for all the calls of a reply."""

    answered: dict[str | None, _Answered]  # by call id
    interrupt: Interrupt | None = None  # while a call lacks its answer
    asker: str = ""  # the id of the task that raises it


# By graph run, then by step and bridge. Each run has its own stream writer, which stands for it.
_decisions: WeakKeyDictionary[object, dict[tuple[str, int], Work]] = WeakKeyDictionary()


async def call_in_graph(
    bridge: Bridge, call: ToolCall, runtime: Runtime[Any], settings: dict[str, Any], backend: Backend
) -> ToolResult:
    """Execute a call, or raise the interrupt if any call of its reply waits for an answer."""
    context = settings.get("context") if runtime.context is None else runtime.context
    info = runtime.execution_info
    calls = _open_calls(settings)
    ids = [each.id for each in calls]
    if info is None or call.id not in ids:
        return await bridge.call(call, Origin(context, info.checkpoint_id if info else ""), backend)
    position = ids.index(call.id)
    origin = Origin(context, info.checkpoint_id, calls[:position])

    checkpoint = _Checkpoint(info, settings, backend)
    decide = partial(_decide, bridge, calls, context, checkpoint)
    works = _decisions.setdefault(runtime.stream_writer, {})
    decision = await _once(decide, works, (info.checkpoint_id, id(bridge)), backend)
    if decision.interrupt:
        # With no interrupt of its own, a task still stops, and runs again on a resume.
        raise GraphInterrupt((decision.interrupt,) if decision.asker == info.task_id else ())

    if answered := decision.answered.get(call.id):
        answer = answer_from_json(answered["answer"])
        if not answer:
            origin = origin._replace(answer=answer)
        elif call == calls[position]:  # or else the graph has changed it, and the yes was for another call
            return await _run_approved(bridge, call, origin._replace(answer=answer), answered, checkpoint)
    return await bridge.call(call, origin, backend)


def _open_calls(settings: dict[str, Any]) -> list[ToolCall]:
    """Return the calls of the model's last reply that have no result yet."""
    answered = set()
    with suppress(LookupError, ValueError, TypeError):  # the graph keeps the reply under another key
        for message in reversed(settings["__pregel_read"]("messages")):
            if isinstance(message, ToolMessage):
                answered.add(message.tool_call_id)
            elif isinstance(message, AIMessage):
                calls = [ToolCall(it["name"], it["args"], it["id"]) for it in message.tool_calls]
                return [call for call in calls if call.id not in answered]
    return []


async def _once(
    decide: Callable[[], Awaitable[_Decision]], works: dict[Any, Work], key: object, backend: Backend
) -> _Decision:
    """The first call to come decides, and the others wait for it. If it fails, the next one tries."""
    own = Work()
    while (work := works.setdefault(key, own)) is not own:
        await backend.wait(work)
        if isinstance(work.value, _Decision):
            return work.value
    try:
        decision = await decide()
    except BaseException:
        del works[key]
        own.end()
        raise
    own.end(decision)
    return decision


async def _decide(
    bridge: Bridge, reply: list[ToolCall], context: object, checkpoint: "_Checkpoint"
) -> _Decision:
    # An answer names its call by the id, so a call that shares one cannot be asked about.
    counts = Counter(call.id for call in reply)
    ours = [call for call in reply if call.name in bridge.registry and call.id and counts[call.id] == 1]
    calls = [call for call in ours if bridge.may_pause(call)]
    if not calls:
        return _Decision({})
    question = sha256(repr((checkpoint.info.checkpoint_id, calls)).encode()).hexdigest()[:32]

    # Answers are saved, since another interrupt or a crash makes the step run again.
    await checkpoint.read()
    answered: dict[str | None, _Answered] = checkpoint.saved(question) or {}
    shown, resume = checkpoint.take_resume(question)
    if resume is not None:
        answers = _read_answers(resume, [call["id"] for call in shown])
        for call in calls:
            _check_edit(bridge, call, answers.get(call.id))
        for each in shown:
            answer, earlier = answer_to_json(answers[each["id"]]), answered.get(each["id"])
            # A retry of the step brings the same answer again, and that allows no second run.
            if not earlier or (earlier["call"], earlier["answer"]) != (each, answer):
                answered[each["id"]] = {"call": each, "answer": answer, "run_id": uuid4().hex}
        await checkpoint.save(question, answered)

    pending = await bridge.pending(calls, context, checkpoint.backend)
    shown = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in pending]
    # The whole call is compared, since a default may have changed during the pause.
    answered_calls = [each["call"] for each in answered.values()]
    if unanswered := [each for each in shown if each not in answered_calls]:
        await checkpoint.forget_resume()
        return _Decision({}, Interrupt(unanswered, question), checkpoint.info.task_id)
    return _Decision(answered)


async def _run_approved(
    bridge: Bridge, call: ToolCall, origin: Origin, answered: _Answered, checkpoint: "_Checkpoint"
) -> ToolResult:
    """One yes is one run, however often LangGraph repeats the node."""
    run_id, tool = answered["run_id"], bridge.tool_of(call)
    if tool is None or tool.is_safe_to_repeat:
        return await bridge.call(call, origin, checkpoint.backend)
    await checkpoint.read()
    if earlier := checkpoint.saved(run_id):
        bridge.skip(call, origin)
        return result_from_json(earlier)
    await checkpoint.save(run_id, result_to_json(ToolResult(call.id, call.name, _UNKNOWN, ok=False)))
    try:
        result = await bridge.call(call, origin, checkpoint.backend)
    except Exception as error:
        if bridge.is_control_flow(error):  # such as the tool's own interrupt, which needs a second run
            await checkpoint.save(run_id, None)
        raise
    await checkpoint.save(run_id, result_to_json(result))
    return result


class _Checkpoint:
    """The writes that LangGraph keeps for the step that is running."""

    def __init__(self, info: ExecutionInfo, settings: dict[str, Any], backend: Backend) -> None:
        self.info = info
        self.backend = backend
        self._settings = settings
        self._writes: list[tuple[str, str, Any]] = []  # a task's id, a channel and a value

    async def read(self) -> None:
        saved = await self._call("get_tuple")
        self._writes = (saved.pending_writes or []) if saved else []

    def saved(self, key: str) -> Any:
        values = (value for task, _, value in self._writes if task == str(UUID(key)))
        return json.loads(next(values, ["null"])[0])

    async def save(self, key: str, value: object) -> None:
        """Save JSON as the resume value of a task that does not exist, which LangGraph leaves alone."""
        await self._call("put_writes", [(_RESUME, [json.dumps(value)])], str(UUID(key)))

    async def forget_resume(self) -> None:
        """LangGraph keeps the last bare answer, and `invoke(None)` would give it to the next question."""
        if self._settings["__pregel_scratchpad"].get_null_resume(consume=False) is not None:
            outermost = self._settings.get("checkpoint_map", {}).get("", self.info.checkpoint_id)
            await self._call(
                "put_writes", [(_RESUME, None)], _NO_TASK, checkpoint_ns="", checkpoint_id=outermost
            )

    def take_resume(self, question: str) -> tuple[list[Shown], object]:
        """Return what an interrupt showed, and the value of `Command(resume=)` if it answers that one."""
        finished = {task for task, channel, _ in self._writes if channel not in _NO_OUTPUT}
        raised = [(task, value) for task, channel, value in self._writes if channel == _INTERRUPT]
        interrupts = [(task, each) for task, value in raised for each in value]
        shown = next((each.value for _, each in interrupts if each.id == question), None)
        if shown is None:
            return [], None
        if by_interrupt_id := self._settings.get("__pregel_resume_map"):
            return shown, by_interrupt_id.get(question)
        if any(each.id != question and task not in finished for task, each in interrupts):
            return [], None
        get_resume = self._settings["__pregel_scratchpad"].get_null_resume
        resume = get_resume(consume=False)  # this works even where another thread has consumed it
        get_resume(consume=True)
        return shown, resume

    async def _call(self, method: str, *arguments: object, **elsewhere: str) -> Any:
        """Call a method of the graph's checkpointer, or its async twin."""
        checkpointer = self._settings.get("__pregel_checkpointer")
        if not checkpointer:
            return None
        place = {
            "thread_id": self.info.thread_id,
            "checkpoint_ns": self.info.checkpoint_ns.rpartition("|")[0],  # the graph's, without the task
            "checkpoint_id": self.info.checkpoint_id,
            **elsewhere,
        }
        if self.backend.is_async:
            return await getattr(checkpointer, f"a{method}")({"configurable": place}, *arguments)
        return getattr(checkpointer, method)({"configurable": place}, *arguments)


# Answers


def _check_edit(bridge: Bridge, call: ToolCall, answer: Answer | None) -> None:
    """Raise `InvalidArguments` before anything runs or is saved, so that it can be answered again."""
    if isinstance(answer, Approve) and answer.arguments is not None:
        state = bridge.prepare(call)
        if state.tool:
            state.validate(state.tool, answer.arguments)


def _read_answers(resume: object, ids: list[str]) -> dict[str | None, Answer]:
    """Read `{call_id: answer}`, or a lone call's bare answer. A call without an answer is denied."""
    if isinstance(resume, Mapping) and any(id in resume for id in ids):
        given = resume
    else:
        given = {ids[0]: resume} if len(ids) == 1 else {}
    answers: dict[str | None, Answer] = {}
    for call_id in ids:
        answer = _as_answer(given.get(call_id))
        if answer is None:
            logging.getLogger("toolkit").warning("Call %r is denied: the resume has no answer to it", call_id)
        answers[call_id] = Deny("No answer was given.") if answer is None else answer
    return answers


def _as_answer(value: object) -> Answer | None:
    """A client of LangGraph's server can send only JSON, so `Approve` and `Deny` may come as their fields."""
    match value:
        case bool() | Approve() | Deny():
            return value
        case {"arguments": dict() | None as arguments, **others} if not others:
            return Approve(arguments)
        case {"reason": str(reason), **others} if not others:
            return Deny(reason)
    return None
