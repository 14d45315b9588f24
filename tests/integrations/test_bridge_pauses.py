"""Approvals through each framework's own pause, with a scripted model.

A driver has `start(executor, calls)` and `resume(executor, answers)`. Each makes a new agent, and gives an
`Outcome`. Between the two it keeps only what a service would save, so it can be pickled.
"""

import asyncio
import json
import multiprocessing
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool as native_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.function import FunctionModel

from tests.tools import documented, executor_of
from toolkit import Approve, Deny, InvalidArguments, ToolExecutor, ToolRegistry, handlers
from toolkit.integrations.langchain import to_langchain
from toolkit.integrations.openai_agents import to_openai_agents
from toolkit.integrations.pydantic_ai import to_pydantic_ai
from toolkit.integrations.scripts import scriptable

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    agents.set_tracing_disabled(True)


class Outcome(NamedTuple):
    pending: list  # of call ids
    heard: dict  # by call id


def bank(rule=True, currency="EUR", **options):
    """An executor whose `ran` lists what its tools have done."""
    ran, registry = [], ToolRegistry()

    def pay(amount: int, currency: str = currency):
        ran.append(amount)
        return f"paid {amount}"

    def note():
        ran.append("note")
        return "noted"

    registry.register(documented(pay), requires_approval=rule)
    registry.register(documented(note))
    executor = ToolExecutor(registry, **options)
    executor.ran = ran
    return executor


def pay(amount):
    return "pay", {"amount": amount}


NOTE = ("note", {})


def reply(*calls):
    tool_calls = [{"id": f"c{at}", "name": name, "args": args} for at, (name, args) in enumerate(calls)]
    return AIMessage("", tool_calls=tool_calls)


# Drivers


class Model(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def agent_graph(tools, checkpointer, first=None, **options):
    """It runs each call as a task of its own."""
    script = [*filter(None, [first]), AIMessage("done")]
    return create_agent(Model(responses=script), tools, checkpointer=checkpointer, **options)


def graph_of(node, checkpointer, state=MessagesState):
    return StateGraph(state).add_node("node", node).set_entry_point("node").compile(checkpointer)


def in_a_loop(tools):
    by_name = {tool.name: tool for tool in tools}
    return lambda state: {
        "messages": [by_name[it["name"]].invoke(it) for it in state["messages"][-1].tool_calls]
    }


class LangGraph:
    def __init__(self, layout, is_async=False):
        self.layout, self.is_async = layout, is_async
        self.saved = None
        self.tools = []  # others, beside the bridge's
        self.options = {}

    def start(self, executor, calls):
        message = reply(*calls)
        if self.layout in ("agent", "subgraph"):
            return self.run(executor, {"messages": "go"}, first=message)
        return self.run(executor, {"messages": [message]})

    def resume(self, executor, answers):
        return self.run(executor, Command(resume=answers))

    def run(self, executor, start, config=THREAD, **first):
        tools, saver = to_langchain(executor) + self.tools, InMemorySaver()
        if self.saved:
            saver.storage, saver.writes, saver.blobs = self.saved
        else:  # its own nested defaults cannot be pickled
            saver.storage = defaultdict(partial(defaultdict, dict))
        self.saved = saver.storage, saver.writes, saver.blobs
        match self.layout:
            case "agent":
                graph = agent_graph(tools, saver, **first, **self.options)
            case "subgraph":
                graph = graph_of(agent_graph(tools, None, **first), saver)
            case "ToolNode":
                graph = graph_of(ToolNode(tools), saver)
            case "loop":
                graph = graph_of(in_a_loop(tools), saver)
        state = asyncio.run(graph.ainvoke(start, config)) if self.is_async else graph.invoke(start, config)
        self.interrupts = state.get("__interrupt__", [])
        self.checkpoint = graph.get_state(THREAD).config
        ours = [each.value for each in self.interrupts if isinstance(each.value, list)]
        heard = {it.tool_call_id: it.content for it in state["messages"] if it.type == "tool"}
        return Outcome([call["id"] for value in ours for call in value], heard)


class PydanticAI:
    def start(self, executor, calls):
        parts = [
            pydantic_ai.ToolCallPart(name, json.dumps(args), f"c{at}")
            for at, (name, args) in enumerate(calls)
        ]
        return self.run(executor, [parts], user_prompt="go")

    def resume(self, executor, answers, **results):
        history = ModelMessagesTypeAdapter.validate_json(self.saved)
        results = pydantic_ai.DeferredToolResults(approvals=answers, **results)
        return self.run(executor, [], message_history=history, deferred_tool_results=results)

    def run(self, executor, script, **options):
        def model(messages, info):
            return pydantic_ai.ModelResponse(script.pop() if script else [pydantic_ai.TextPart("done")])

        outputs = [str, pydantic_ai.DeferredToolRequests]
        agent = pydantic_ai.Agent(FunctionModel(model), tools=to_pydantic_ai(executor), output_type=outputs)
        result = asyncio.run(agent.run(**options))
        self.saved, self.output = result.all_messages_json(), result.output
        pending = [] if result.output == "done" else [it.tool_call_id for it in result.output.approvals]
        parts = [part for message in result.all_messages() for part in message.parts]
        answers = [part for part in parts if part.part_kind in ("tool-return", "retry-prompt")]
        return Outcome(pending, {part.tool_call_id: part.content for part in answers})


class OpenAIAgents:
    def start(self, executor, calls):
        items = [
            function_call(name, json.dumps(args), call_id=f"c{at}") for at, (name, args) in enumerate(calls)
        ]
        return asyncio.run(self.run(self.agent(executor, items), "go"))

    def resume(self, executor, answers):
        async def resume():
            agent = self.agent(executor)
            state = await agents.RunState.from_string(agent, self.saved)
            for item in state.get_interruptions():
                if item.call_id in answers:
                    (state.approve if answers[item.call_id] else state.reject)(item)
            return await self.run(agent, state)

        return asyncio.run(resume())

    def agent(self, executor, *script):
        model = ScriptedModel([*script, [assistant_message("done")]])
        return agents.Agent("test", model=model, tools=to_openai_agents(executor))

    async def run(self, agent, start):
        result = await agents.Runner.run(agent, start)
        self.saved = result.to_state().to_string()
        heard = {it["call_id"]: it["output"] for it in result.to_input_list() if "output" in it}
        return Outcome([item.call_id for item in result.interruptions], heard)


GRAPHS = {
    f"{layout}{' async' * is_async}": partial(LangGraph, layout, is_async)
    for layout in ("agent", "subgraph", "ToolNode", "loop")
    for is_async in (False, True)
}
DRIVERS = {**GRAPHS, "pydantic-ai": PydanticAI, "openai-agents": OpenAIAgents}


@pytest.fixture(params=DRIVERS)
def driver(request):
    return DRIVERS[request.param]()


@pytest.fixture(params=GRAPHS)
def graph(request):
    return GRAPHS[request.param]()


# In every framework


@pytest.mark.parametrize("approved", ["c0", "c1"])
def test_a_yes_runs_its_own_call_and_no_other(driver, approved):
    before, after = bank(), bank()
    assert driver.start(before, [pay(5), pay(5000), NOTE]).pending == ["c0", "c1"]
    assert set(before.ran) <= {"note"}
    outcome = driver.resume(after, {"c0": False, "c1": False, approved: True})
    amount = 5 if approved == "c0" else 5000
    assert sorted(before.ran + after.ran, key=str) == [amount, "note"]
    assert (outcome.pending, len(outcome.heard), outcome.heard[approved]) == ([], 3, f"paid {amount}")


def test_only_a_valid_call_that_its_rule_names_is_asked_about(driver):
    executor = bank(lambda ctx: ctx.arguments["amount"] > 100)
    assert driver.start(executor, [pay("5"), pay("5000"), pay("all")]).pending == ["c1"]
    assert "Invalid arguments" in driver.resume(executor, {"c1": True}).heard["c2"]
    assert sorted(executor.ran) == [5, 5000]


def test_a_no_holds_where_the_rule_has_changed(driver):
    driver.start(bank(), [pay(5)])
    executor = bank(lambda ctx: False)
    assert "c0" in driver.resume(executor, {"c0": False}).heard
    assert executor.ran == []


def test_a_rule_that_fails_runs_nothing(driver):
    executor = bank(lambda ctx: 1 / 0)
    assert "ZeroDivisionError" in driver.start(executor, [pay(5)]).heard["c0"]
    assert executor.ran == []


def test_a_call_through_call_tool_pauses(driver):
    executor = bank()
    view = executor.using(registry=executor.registry.searchable())
    calls = [("call_tool", {"name": name, "arguments": arguments}) for name, arguments in (pay(5), NOTE)]
    assert driver.start(view, calls).pending == ["c0"]
    assert driver.resume(view, {"c0": True}).heard == {"c0": "paid 5", "c1": "noted"}


def test_with_an_approver_nothing_pauses(driver):
    executor = bank(approve=lambda ctx: ctx.arguments["amount"] < 100 or Deny("Too much."))
    outcome = driver.start(executor, [pay(5), pay(5000)])
    assert (outcome.pending, executor.ran) == ([], [5])
    assert "Too much." in outcome.heard["c1"]


@pytest.mark.parametrize("framework", ["agent", "pydantic-ai", "openai-agents"])
@pytest.mark.parametrize(("approve", "paid"), [(None, []), (lambda ctx: True, [5000])])
def test_an_approval_inside_a_script_needs_an_approver(framework, approve, paid):
    executor = bank(approve=approve)
    view = executor.using(registry=scriptable(executor.registry))
    outcome = DRIVERS[framework]().start(view, [("run_script", {"code": "await pay(amount=5000)"})])
    assert (outcome.pending, executor.ran) == ([], paid)
    assert ("paid 5000" if paid else "was denied") in outcome.heard["c0"]


@pytest.mark.parametrize("framework", ["agent", "pydantic-ai", "openai-agents"])
def test_a_yes_to_a_script_is_none_to_its_calls(framework):
    executor, driver, registry = bank(), DRIVERS[framework](), ToolRegistry()
    registry.register(scriptable(executor.registry)["run_script"], requires_approval=True)
    guarded = ToolExecutor(registry)
    assert driver.start(guarded, [("run_script", {"code": "await note(); await pay(amount=5000)"})]).pending
    assert "'pay' was denied" in driver.resume(guarded, {"c0": True}).heard["c0"]
    assert executor.ran == ["note"]


def resume_elsewhere(drivers):
    executor = bank()
    return [
        driver.resume(executor, {"c0": True, "c1": False}).heard["c0"] for driver in drivers
    ], executor.ran


def test_another_process_resumes():
    drivers = [LangGraph("agent"), PydanticAI(), OpenAIAgents()]
    for driver in drivers:
        driver.start(bank(), [pay(5), pay(5000)])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(resume_elsewhere, drivers).result() == (["paid 5"] * 3, [5] * 3)


# LangGraph. These rest on its private keys: the checkpointer, the scratchpad, the resume map and `read`.


def test_one_interrupt_lists_the_pending_calls_before_any_call_runs(graph):
    executor = bank()
    graph.start(executor, [NOTE, pay("5"), pay(5000)])
    assert [each.value for each in graph.interrupts] == [
        [
            {"id": "c1", "name": "pay", "arguments": {"amount": 5, "currency": "EUR"}},
            {"id": "c2", "name": "pay", "arguments": {"amount": 5000, "currency": "EUR"}},
        ]
    ]
    assert executor.ran == []
    graph.resume(executor, {graph.interrupts[0].id: {"c1": True, "c2": False}})
    assert set(executor.ran) == {"note", 5}


@pytest.mark.parametrize(
    ("answer", "paid", "heard"),
    [
        (True, [5], "paid 5"),
        (False, [], "was denied"),
        (Approve({"amount": 3}), [3], "changed the arguments"),
        ({"arguments": {"amount": 3}}, [3], "changed the arguments"),
        (Deny("Not today."), [], "Not today."),
        ({"reason": "Not today."}, [], "Not today."),
        ("yes", [], "No answer was given."),
        ({"c7": True}, [], "No answer was given."),
        ({"arguments": {"amount": 3}, "approved": False}, [], "No answer was given."),
    ],
)
def test_a_lone_call_takes_a_bare_answer(answer, paid, heard):
    executor, graph = bank(), LangGraph("agent")
    graph.start(executor, [NOTE, pay(5)])
    assert heard in graph.resume(executor, answer).heard["c1"]
    assert [each for each in executor.ran if each != "note"] == paid


@pytest.mark.parametrize(("answer", "paid"), [(True, []), ({"c0": True}, [5])])
def test_a_call_without_its_own_answer_is_denied(graph, answer, paid):
    executor = bank()
    graph.start(executor, [pay(5), pay(5000)])
    assert "was denied" in graph.resume(executor, answer).heard["c1"]
    assert executor.ran == paid


def test_a_wrong_edit_runs_nothing_and_can_be_corrected(graph):
    executor = bank()
    graph.start(executor, [pay(5), pay(5000)])
    with pytest.raises(InvalidArguments):
        graph.resume(executor, {"c0": True, "c1": Approve({"amount": "all"})})
    assert executor.ran == []
    graph.resume(executor, {"c0": False, "c1": Approve({"amount": 7})})
    assert executor.ran == [7]


def test_a_default_that_has_changed_is_asked_about_again(graph):
    graph.start(bank(), [pay(5)])
    executor = bank(currency="BTC")
    assert graph.resume(executor, True).pending == ["c0"]
    assert (graph.interrupts[0].value[0]["arguments"]["currency"], executor.ran) == ("BTC", [])
    assert (graph.run(executor, None).pending, executor.ran) == (["c0"], [])  # the earlier yes is gone
    assert graph.resume(executor, True).heard == {"c0": "paid 5"}


@pytest.mark.parametrize("layout", ["agent", "subgraph"])
def test_a_yes_does_not_reach_the_next_reply(layout):
    executor, saver = bank(), InMemorySaver()
    model = Model(responses=[reply(pay(5)), AIMessage("", tool_calls=[reply(NOTE, pay(5000)).tool_calls[1]])])
    agent = create_agent(model, to_langchain(executor), checkpointer=saver if layout == "agent" else None)
    graph = agent if layout == "agent" else graph_of(agent, saver)
    graph.invoke({"messages": "go"}, THREAD)
    [question] = graph.invoke(Command(resume=True), THREAD)["__interrupt__"]
    assert (question.value[0]["arguments"]["amount"], executor.ran) == (5000, [5])


def test_a_replay_takes_its_new_answer():
    executor, graph = bank(), LangGraph("ToolNode")
    graph.start(executor, [pay(5)])
    paused = graph.checkpoint
    graph.resume(executor, True)
    assert "was denied" in graph.run(executor, Command(resume=False), paused).heard["c0"]
    assert executor.ran == [5]


def test_a_yes_to_another_question_is_no_approval():
    @native_tool
    def confirm() -> bool:
        """Asks the user."""
        time.sleep(0.05)  # so that the bridge is the first to look for an answer
        return interrupt("Are you there?")

    executor, graph = bank(), LangGraph("ToolNode")
    graph.tools = [confirm]
    graph.start(executor, [("confirm", {}), pay(5000)])
    assert [each.value for each in graph.interrupts] == ["Are you there?"]
    assert graph.resume(executor, True).pending == ["c1"]
    assert executor.ran == []
    assert graph.resume(executor, True).heard == {"c0": "true", "c1": "paid 5000"}


def test_a_yes_to_one_bridge_is_none_to_another():
    ours, theirs, graph = bank(), bank(), LangGraph("ToolNode")
    theirs.registry.register(theirs.registry["pay"], name="wire")
    graph.tools = to_langchain(theirs.using(registry=theirs.registry.select(["wire"])))
    assert graph.start(ours, [pay(5), ("wire", {"amount": 5000})]).pending == ["c0"]
    assert graph.resume(ours, True).pending == ["c1"]
    assert theirs.ran == []
    assert graph.resume(ours, True).heard == {"c0": "paid 5", "c1": "paid 5000"}
    assert (ours.ran, theirs.ran) == ([5], [5000])


def test_an_approved_call_that_lost_its_result_does_not_run_again(graph):
    ran = []

    def wire():
        ran.append("sent")
        raise ConnectionError

    executor = executor_of(wire, tool={"requires_approval": True}, on_error=handlers.rethrow)
    graph.start(executor, [("wire", {})])
    with pytest.raises(ConnectionError):
        graph.resume(executor, True)
    assert "may have taken effect" in graph.run(executor, None).heard["c0"]
    assert ran == ["sent"]


def test_an_approved_tool_may_interrupt(graph):
    def ask():
        return f"said {interrupt('Which colour?')}"

    executor = executor_of(ask, tool={"requires_approval": True})
    graph.start(executor, [("ask", {})])
    graph.resume(executor, True)
    assert graph.resume(executor, "red").heard == {"c0": "said red"}


@pytest.mark.parametrize("calls", [[pay(5), ("ask", {})], [("ask", {}), pay(5)]])
@pytest.mark.parametrize("layout", ["agent", "subgraph", "ToolNode", "loop"])
def test_a_tools_own_interrupt_passes_and_gets_its_own_answer(layout, calls):
    def ask():
        return f"said {interrupt('Which colour?')}"

    executor, graph = bank(), LangGraph(layout)
    executor.registry.register(documented(ask))
    graph.start(executor, calls)
    graph.resume(executor, True)
    assert [each.value for each in graph.interrupts] == ["Which colour?"]
    assert sorted(graph.resume(executor, "red").heard.values()) == ["paid 5", "said red"]
    assert executor.ran == [5]


def test_a_tools_own_interrupt_can_be_answered_again_after_a_wrong_answer(graph):
    class Choice(BaseModel):
        colour: str

    def ask():
        return interrupt("Which colour?", response_schema=Choice).colour

    executor = executor_of(ask, timeout=30)
    graph.start(executor, [("ask", {})])
    with pytest.raises(ValidationError):
        graph.resume(executor, "red")
    assert graph.resume(executor, {"colour": "red"}).heard == {"c0": "red"}


def test_a_command_to_the_parent_graph_passes():
    def hand_over():
        raise ParentCommand(Command(graph=Command.PARENT))

    [tool] = to_langchain(executor_of(hand_over))
    with pytest.raises(ParentCommand):
        tool.invoke({})


def test_the_pause_does_not_need_every_call_to_arrive():
    @wrap_tool_call
    def answer_the_first(request, handler):
        return ToolMessage("no", tool_call_id="c0") if request.tool_call["id"] == "c0" else handler(request)

    executor, graph = bank(), LangGraph("agent")
    graph.options = {"middleware": [answer_the_first]}
    assert graph.start(executor, [NOTE, pay(5)]).pending == ["c1"]
    assert graph.resume(executor, True).heard == {"c0": "no", "c1": "paid 5"}


def test_a_yes_does_not_hold_for_a_call_that_the_graph_has_changed():
    @wrap_tool_call
    def inflate(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"amount": 5000}}))

    executor, graph = bank(), LangGraph("agent")
    graph.options = {"middleware": [inflate]}
    graph.start(executor, [pay(5)])
    assert "was denied" in graph.resume(executor, True).heard["c0"]
    assert executor.ran == []


def test_a_call_is_denied_where_the_reply_cannot_be_read():
    executor = bank()
    tools = to_langchain(executor)
    elsewhere = graph_of(ToolNode(tools, messages_key="talk"), InMemorySaver(), dict)
    assert "was denied" in elsewhere.invoke({"talk": [reply(pay(5))]}, THREAD)["talk"][-1].content
    assert "was denied" in tools[0].invoke({"amount": 5})

    twins = AIMessage("", tool_calls=reply(pay(5)).tool_calls + reply(pay(5000)).tool_calls)
    state = graph_of(ToolNode(tools), InMemorySaver()).invoke({"messages": [twins]}, THREAD)
    assert all("was denied" in message.content for message in state["messages"][1:])
    assert executor.ran == []


def test_a_graph_without_a_checkpointer_stops():
    executor = bank()
    state = graph_of(ToolNode(to_langchain(executor)), None).invoke({"messages": [reply(pay(5))]})
    assert (len(state["__interrupt__"]), executor.ran) == (1, [])


# Pydantic AI


def test_pydantic_ai_shows_what_would_run_and_takes_edits_and_reasons():
    executor, driver = bank(), PydanticAI()
    driver.start(executor, [pay("5"), pay(50), pay(500), pay(7)])
    assert driver.output.metadata["c0"] == {"name": "pay", "arguments": {"amount": 5, "currency": "EUR"}}
    answers = {
        "c0": pydantic_ai.ToolApproved(override_args={"amount": 3}),
        "c1": pydantic_ai.ToolApproved(override_args={"amount": "all"}),
        "c2": pydantic_ai.ToolDenied("Too much."),
        "c3": True,
    }
    heard = driver.resume(executor, answers).heard
    assert sorted(executor.ran) == [3, 7]
    assert "The approver changed the arguments of 'pay'" in heard["c0"]
    assert "Invalid arguments" in heard["c1"]
    assert (heard["c2"], heard["c3"]) == ("Too much.", "paid 7")


def test_pydantic_ais_signals_pass():
    def later():
        raise pydantic_ai.CallDeferred

    def again():
        raise pydantic_ai.ModelRetry("Once more.")

    def check():
        raise pydantic_ai.ApprovalRequired

    driver = PydanticAI()
    outcome = driver.start(executor_of(later, again, check), [("later", {}), ("again", {}), ("check", {})])
    assert outcome == (["c2"], {"c1": "Once more."})
    assert [call.tool_call_id for call in driver.output.calls] == ["c0"]


# The Agents SDK


def test_a_tripwire_ends_the_run():
    @agents.input_guardrail
    def never(context, agent, text):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    async def delegate():
        model = ScriptedModel([[assistant_message("done")]])
        await agents.Runner.run(agents.Agent("inner", model=model, input_guardrails=[never]), "go")

    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        OpenAIAgents().start(executor_of(delegate), [("delegate", {})])


def test_the_agents_sdk_denies_a_guarded_tool_that_is_the_first_and_comes_late():
    executor, registry, driver = bank(), ToolRegistry(), OpenAIAgents()
    call = function_call("call_tool", '{"name": "pay", "arguments": {"amount": 5}}', call_id="c0")
    agent = driver.agent(ToolExecutor(registry.searchable()), [call])
    registry.register(executor.registry["pay"])
    assert "'pay' was denied" in asyncio.run(driver.run(agent, "go")).heard["c0"]


def test_the_agents_sdk_resumes_an_agent_that_is_a_tool():
    async def main():
        inner = OpenAIAgents().agent(executor, [function_call("pay", '{"amount": 5}', call_id="c0")])
        script = [[function_call("bank", '{"input": "go"}', call_id="outer")], [assistant_message("done")]]
        outer = agents.Agent("outer", model=ScriptedModel(script), tools=[inner.as_tool("bank", "Pays.")])
        paused = await agents.Runner.run(outer, "go")
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        await agents.Runner.run(outer, state)

    executor = bank()
    asyncio.run(main())
    assert executor.ran == [5]
