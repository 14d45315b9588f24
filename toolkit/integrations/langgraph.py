"""What the LangChain bridge does in a graph: it reads the model's reply, and pauses it with one interrupt.

LangGraph's `interrupt()` cannot do that. It hands an answer to whichever thread asks first, whatever the
question was, and `create_agent` runs each call as a task of its own. So the interrupt is raised here, and an
answer is taken only where the checkpoint shows that it was given to this question.

No public API reaches a step's state, checkpoint or answer from a tool. Hence the `__pregel_*` keys.
"""

import json
import logging
from collections import Counter
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime
from langgraph.types import Interrupt

from toolkit.execution.approvals import answer_from_json, answer_to_json
from toolkit.execution.backends import Backend
from toolkit.execution.concurrency import Work
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import Answer, Approve, Deny, ToolCall

Shown = dict[str, Any]  # a pending call in the interrupt: its id, name and arguments

# The channels of a checkpoint's writes that are no task's output.
_INTERRUPT = "__interrupt__"
_RESUME = "__resume__"
_NO_OUTPUT = (_INTERRUPT, _RESUME, "__error__", "__error_source_node__")


class _Decision(NamedTuple):
    """What holds for all the calls of a reply."""

    answers: dict[str | None, Answer]  # by call id
    interrupt: Interrupt | None = None  # while a call lacks its answer
    asker: str = ""  # the id of the task that raises it


# By graph run, then by step and bridge. Each run has its own stream writer, which stands for it.
_decisions: WeakKeyDictionary[object, dict[tuple[str, int], Work]] = WeakKeyDictionary()


async def origin_in_graph(
    bridge: Bridge, call: ToolCall, runtime: Runtime[Any], settings: dict[str, Any], backend: Backend
) -> Origin:
    """Say where a call comes from. Raise the interrupt if any call of its reply waits for an answer."""
    context = settings.get("context") if runtime.context is None else runtime.context
    info = runtime.execution_info
    if info is None:
        return Origin(context, batch="")
    calls = _open_calls(settings)
    ids = [each.id for each in calls]
    if call.id not in ids:
        return Origin(context, info.checkpoint_id)
    position = ids.index(call.id)
    origin = Origin(context, info.checkpoint_id, calls[:position])
    if not bridge.pauses:
        return origin

    decision = await _Pause(bridge, calls, context, runtime, settings, backend).decide_once()
    if decision.interrupt:
        # With no interrupt of its own, a task still stops, and runs again on a resume.
        raise GraphInterrupt((decision.interrupt,) if decision.asker == info.task_id else ())
    answer = decision.answers.get(call.id)
    if answer and call != calls[position]:  # the graph has changed the call, and the yes was for another
        return origin
    return origin._replace(answer=answer)


def _open_calls(settings: dict[str, Any]) -> list[ToolCall]:
    """Return the calls of the model's last reply that have no result yet."""
    answered = set()
    try:
        for message in reversed(settings["__pregel_read"]("messages")):
            if isinstance(message, ToolMessage):
                answered.add(message.tool_call_id)
            elif isinstance(message, AIMessage):
                calls = [ToolCall(it["name"], it["args"], it["id"]) for it in message.tool_calls]
                return [call for call in calls if call.id not in answered]
    except (LookupError, ValueError, TypeError):  # the graph keeps the reply under another key
        pass
    return []


class _Pause:
    """The approvals of one reply."""

    def __init__(
        self,
        bridge: Bridge,
        calls: list[ToolCall],
        context: object,
        runtime: Runtime[Any],
        settings: dict[str, Any],
        backend: Backend,
    ) -> None:
        assert runtime.execution_info
        self._bridge = bridge
        self._calls = calls
        self._context = context
        self._run = runtime.stream_writer
        self._info = runtime.execution_info
        self._settings = settings
        self._backend = backend

    async def decide_once(self) -> _Decision:
        """The first call to come decides, and the others wait for it. If it fails, the next one tries."""
        works = _decisions.setdefault(self._run, {})
        key, own = (self._info.checkpoint_id, id(self._bridge)), Work()
        while (work := works.setdefault(key, own)) is not own:
            await self._backend.wait(work)
            if work.value:
                return work.value  # type: ignore[no-any-return]
        decision = None
        try:
            decision = await self._decide()
            return decision
        finally:
            if decision is None:
                del works[key]
            own.end(decision)

    async def _decide(self) -> _Decision:
        # An answer names its call by the id, so a call that shares one cannot be asked about.
        counts = Counter(call.id for call in self._calls)
        calls = [call for call in self._calls if call.id and counts[call.id] == 1]
        calls = [
            call for call in calls if call.name in self._bridge.registry and self._bridge.may_pause(call)
        ]
        if not calls:
            return _Decision({})
        question = sha256(repr((self._info.checkpoint_id, calls)).encode()).hexdigest()[:32]
        answered = await self._answered(question, calls)
        pending = await self._bridge.pending(calls, self._context, self._backend)
        shown = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in pending]
        # The whole call is compared, since a default may have changed during the pause.
        answered_calls = [each["call"] for each in answered]
        if unanswered := [each for each in shown if each not in answered_calls]:
            return _Decision({}, Interrupt(unanswered, question), self._info.task_id)
        return _Decision({each["call"]["id"]: answer_from_json(each["answer"]) for each in answered})

    async def _answered(self, question: str, calls: list[ToolCall]) -> list[dict[str, Any]]:
        """Return the answers so far, each beside the call that was shown.

        They are kept with the checkpoint, since a tool's own interrupt or a crash makes the step run again.
        """
        record_id = str(UUID(question))  # in place of a task's id
        checkpoint = await self._checkpointer("get_tuple")
        writes = (checkpoint.pending_writes or []) if checkpoint else []
        records = [json.loads(value[0]) for task_id, _, value in writes if task_id == record_id]
        answered: list[dict[str, Any]] = records[0] if records else []

        shown, resume = self._take_resume(question, writes)
        if resume is None:
            return answered
        answers = _read_answers(resume, [call["id"] for call in shown])
        for call in calls:
            self._check_edit(call, answers.get(call.id))
        answered += [{"call": call, "answer": answer_to_json(answers[call["id"]])} for call in shown]
        await self._checkpointer("put_writes", [(_RESUME, [json.dumps(answered)])], record_id)
        return answered

    def _take_resume(self, question: str, writes: list[Any]) -> tuple[list[Shown], object]:
        """Return what the interrupt showed, and the value of `Command(resume=)` if it answers that."""
        finished = {task_id for task_id, channel, _ in writes if channel not in _NO_OUTPUT}
        interrupts = [
            (task, each) for task, channel, value in writes if channel == _INTERRUPT for each in value
        ]
        shown = next((each.value for _, each in interrupts if each.id == question), None)
        if shown is None:
            return [], None
        if by_interrupt_id := self._settings.get("__pregel_resume_map"):
            return shown, by_interrupt_id.get(question)
        if any(each.id != question and task not in finished for task, each in interrupts):
            return [], None
        take = self._settings["__pregel_scratchpad"].get_null_resume
        resume = take(False)  # it can still be read where another thread has taken it
        take(True)
        return shown, resume

    def _check_edit(self, call: ToolCall, answer: Answer | None) -> None:
        """Raise `InvalidArguments` before anything runs or is kept, so that it can be answered again."""
        if isinstance(answer, Approve) and answer.arguments is not None:
            state = self._bridge.prepare(call)
            if state.tool:
                state.validate(state.tool, answer.arguments)

    async def _checkpointer(self, method: str, *arguments: object) -> Any:
        """Call a method of the graph's checkpointer, or its async twin, on this step's checkpoint."""
        checkpointer = self._settings.get("__pregel_checkpointer")
        if not checkpointer:
            return None
        place = {
            "thread_id": self._info.thread_id,
            "checkpoint_ns": self._info.checkpoint_ns.rpartition("|")[0],  # the graph's, without the task
            "checkpoint_id": self._info.checkpoint_id,
        }
        if self._backend.is_async:
            return await getattr(checkpointer, f"a{method}")({"configurable": place}, *arguments)
        return getattr(checkpointer, method)({"configurable": place}, *arguments)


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
