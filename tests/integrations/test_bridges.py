"""Each framework's own agent loop, with a scripted model.

A driver takes the model's replies, each a list of (name, JSON text). It returns what the model was offered,
and what it heard back under each call's id.
"""

import asyncio
import base64
import json
import sys
import threading
import time
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic_ai.models.function import FunctionModel

from tests.tools import documented, executor_of
from toolkit import File, Image, ToolContext, ToolError, ToolExecutor, ToolRegistry, handlers
from toolkit.integrations.langchain import to_langchain
from toolkit.integrations.openai_agents import to_openai_agents
from toolkit.integrations.pydantic_ai import to_pydantic_ai


class Run(NamedTuple):
    offered: dict
    heard: dict


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    agents.set_tracing_disabled(True)


def numbered(replies):
    return [[(f"c{turn}{at}", *call) for at, call in enumerate(calls)] for turn, calls in enumerate(replies)]


def langchain_loop(tools, replies, context, is_async, **options):
    offered = {}

    class Model(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            offered.update({it.name: convert_to_openai_tool(it)["function"]["parameters"] for it in tools})
            return self

    script = [
        AIMessage(
            "", tool_calls=[{"id": id, "name": name, "args": json.loads(text)} for id, name, text in calls]
        )
        for calls in replies
    ]
    agent = create_agent(Model(responses=[*script, AIMessage("done")]), tools, **options)
    start = {"messages": "go"}
    state = (
        asyncio.run(agent.ainvoke(start, context=context))
        if is_async
        else agent.invoke(start, context=context)
    )
    assert state["messages"][-1].content == "done"
    return Run(offered, {it.tool_call_id: it.content for it in state["messages"] if it.type == "tool"})


def pydantic_ai_loop(tools, replies, context):
    run, script = Run({}, {}), iter(replies)

    def model(messages, info):
        run.offered.update({it.name: it.parameters_json_schema for it in info.function_tools})
        run.heard.update(
            {it.tool_call_id: it.content for it in messages[-1].parts if it.part_kind == "tool-return"}
        )
        calls = [pydantic_ai.ToolCallPart(name, text, id) for id, name, text in next(script, [])]
        usage = pydantic_ai.RequestUsage(input_tokens=1)  # an estimate would choke on a lone surrogate
        return pydantic_ai.ModelResponse(calls or [pydantic_ai.TextPart("done")], usage=usage)

    agent = pydantic_ai.Agent(FunctionModel(model), tools=tools)
    assert asyncio.run(agent.run("go", deps=context)).output == "done"
    return run


def openai_agents_loop(tools, replies, context):
    script = [[function_call(name, text, call_id=id) for id, name, text in calls] for calls in replies]
    model = ScriptedModel([*script, [assistant_message("done")]])
    agent = agents.Agent("test", model=model, tools=tools)
    assert asyncio.run(agents.Runner.run(agent, "go", context=context)).final_output == "done"
    return Run(
        {it.name: it.params_json_schema for it in model.last_call.tools},
        {it["call_id"]: it["output"] for it in model.last_call.input if "output" in it},
    )


class Framework(NamedTuple):
    bridge: object
    loop: object

    def __call__(self, executor, *replies, context=None):
        return self.loop(self.bridge(executor), numbered(replies), context)


FRAMEWORKS = {
    "langchain": Framework(to_langchain, partial(langchain_loop, is_async=False)),
    "langchain async": Framework(to_langchain, partial(langchain_loop, is_async=True)),
    "pydantic-ai": Framework(to_pydantic_ai, pydantic_ai_loop),
    "openai-agents": Framework(to_openai_agents, openai_agents_loop),
}


@pytest.fixture(params=FRAMEWORKS)
def drive(request):
    return FRAMEWORKS[request.param]


def add(a: int, b: int = 1):
    return a + b


def test_a_call_is_repaired_and_run_and_the_schema_is_ours(drive):
    async def count(title: str, stock: dict[str, int], most: int = 3):
        return {title: sum(stock.values())}

    executor = executor_of(add, count)
    run = drive(executor, [("add", '{"a": "2"}'), ("count", '{"title": "é", "stock": {"x": 4}}')])
    assert run.heard == {"c00": "3", "c01": '{"é":4}'}
    assert run.offered == {tool.name: tool.parameters for tool in executor.registry}


def test_failures_reach_the_model_as_our_text_however_often(drive):
    def fail(on_purpose: bool):
        raise ToolError("No such seat.") if on_purpose else OSError("pw=plum")

    executor = executor_of(add, fail)
    calls = [
        ("add", '{"a": true, "c": 1}'),
        ("fail", '{"on_purpose": true}'),
        ("fail", '{"on_purpose": false}'),
    ]
    heard = drive(executor, *[calls] * 4).heard
    assert list(heard.values()) == [executor.execute(*call).content for call in calls] * 4


@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents"])  # LangChain's models parse the text
def test_argument_text_is_read_by_our_rules(framework):
    """For Pydantic AI, this rests on its internal `function_schema.validator`."""

    def pay(amount: Decimal):
        return amount

    executor = executor_of(pay)
    texts = ['{"amount": 12345678901234567.89}', '```json\n{"amount": 1}\n```', '{"amount": 1', "[1]", ""]
    heard = FRAMEWORKS[framework](executor, *[[("pay", text)] for text in texts]).heard
    assert list(heard.values()) == [executor.execute("pay", text).content for text in texts]
    assert heard["c00"] == '"12345678901234567.89"'


def test_pydantic_ai_passes_on_arguments_that_are_already_parsed():
    heard = FRAMEWORKS["pydantic-ai"](executor_of(add), [("add", {"a": 2}), ("add", {"a": "\ud800"})]).heard
    assert heard["c00"] == "3"
    assert "not valid Unicode" in heard["c01"]


def test_no_parameter_name_is_reserved(drive):
    names = ["config", "self", "args", "kwargs", "callbacks", "run_manager", "runtime", "run", "ctx", "type"]
    namespace = {}
    exec(f"def echo({', '.join(f'{name}: str' for name in names)}): return locals()", namespace)
    namespace["echo"].__doc__ = "Echoes.\n\nArgs:\n" + "".join(f"    {name}: It.\n" for name in names)
    sent = dict.fromkeys(names, "tool_call")
    run = drive(ToolExecutor(ToolRegistry([namespace["echo"]])), [("echo", json.dumps(sent))])
    assert json.loads(run.heard["c00"]) == sent
    assert list(run.offered["echo"]["properties"]) == names


def whoami(ctx: ToolContext):
    """Tells who calls."""
    return f"{ctx.data['user']} {ctx.call_id}"


def test_the_call_id_and_the_runs_context_reach_the_tool(drive):
    run = drive(ToolExecutor(ToolRegistry([whoami])), [("whoami", "{}")], context={"user": "ada"})
    assert run.heard == {"c00": "ada c00"}


def test_a_langchain_tool_works_outside_a_graph():
    [tool] = to_langchain(ToolExecutor(ToolRegistry([whoami])))
    assert tool.invoke({}, {"configurable": {"context": {"user": "ada"}}}) == "ada None"
    assert (
        tool.invoke({"type": "tool_call", "id": "c1", "name": "whoami", "args": {"x": 1}}).status == "error"
    )


def test_a_langchain_tool_takes_json_text_and_is_traced_with_its_arguments():
    traced = []

    class Tracer(BaseCallbackHandler):
        def on_tool_start(self, *_, inputs, **options):
            traced.append(inputs)

    [tool] = to_langchain(executor_of(add))
    config = {"callbacks": [Tracer()]}
    assert tool.invoke({"a": 1}, config) == tool.invoke('{"a": 1}', config) == "2"
    assert tool.run({"a": 1}) == asyncio.run(tool.arun('{"a": 1}')) == "2"
    assert traced == [{"a": 1}, {"input": '{"a": 1}'}]


def test_a_langchain_tool_works_without_langgraph(monkeypatch):
    monkeypatch.setitem(sys.modules, "langgraph.runtime", None)
    [tool] = to_langchain(ToolExecutor(ToolRegistry([whoami])))
    assert tool.invoke({}, {"configurable": {"context": {"user": "ada"}}}) == "ada None"


def test_images_pass(drive):
    def chart():
        return ["Sales", Image(b"\x89PNG", "image/png")]

    text, image = drive(executor_of(chart), [("chart", "{}")]).heard["c00"]
    encoded = base64.b64encode(b"\x89PNG").decode()
    assert "Sales" in str(text)
    assert image in (
        {"type": "image", "base64": encoded, "mime_type": "image/png"},
        {"type": "input_image", "image_url": f"data:image/png;base64,{encoded}"},
        pydantic_ai.BinaryImage(b"\x89PNG", media_type="image/png"),
    )


def test_files_pass_or_become_a_note(drive):
    def export():
        return [File(b"%PDF-1", "application/pdf", "a.pdf"), File(b"PK", "application/zip", "b.zip")]

    text, file = drive(executor_of(export), [("export", "{}")]).heard["c00"]
    encoded = base64.b64encode(b"%PDF-1").decode()
    assert "of type application/zip could not be sent" in str(text)
    assert file in (
        {"type": "file", "base64": encoded, "mime_type": "application/pdf", "extras": {"filename": "a.pdf"}},
        {"type": "input_file", "file_data": f"data:application/pdf;base64,{encoded}", "filename": "a.pdf"},
        pydantic_ai.BinaryContent(b"%PDF-1", media_type="application/pdf"),
    )


def test_text_and_audio_files(drive):
    def export():
        return [File(b"a,b", "text/csv", "a.csv"), File(b"RIFF", "audio/wav")]

    assert drive(executor_of(export), [("export", "{}")]).heard["c00"][1:] in (
        [
            {"type": "text", "text": "The file 'a.csv':\na,b"},
            {"type": "file", "base64": "UklGRg==", "mime_type": "audio/wav"},
        ],
        [{"type": "input_file", "file_data": "data:text/csv;base64,YSxi", "filename": "a.csv"}],
        [
            pydantic_ai.BinaryContent(b"a,b", media_type="text/plain"),
            pydantic_ai.BinaryContent(b"RIFF", media_type="audio/wav"),
        ],
    )


def test_approvals_and_limits_hold(drive):
    options = {"approve": lambda ctx: ctx.arguments["a"] < 5, "max_calls": 1}
    executor = executor_of(add, tool={"requires_approval": True}, **options)
    heard = drive(executor, *[[("add", f'{{"a": {a}}}')] for a in (9, 1, 2)]).heard
    assert ("denied" in heard["c00"], heard["c10"], "limit of 1" in heard["c20"]) == (True, "2", True)


def test_a_rethrow_ends_the_run(drive):
    def fail():
        raise OSError("disk full")

    with pytest.raises(Exception, match="disk full"):
        drive(executor_of(fail, on_error=handlers.rethrow), [("fail", "{}")])


def overlaps(drive, names, **options):
    """Run a reply's calls through `call_tool`. Give, in the order of their ends, the calls that each met."""
    running, met = set(), {}

    def step(number: int):
        running.add(number)
        time.sleep(0.02)
        met[number] = running - {number}
        running.remove(number)

    registry = executor_of(step).registry
    registry.register(step, name="alone", sequential=True)
    calls = [
        ("call_tool", json.dumps({"name": name, "arguments": {"number": at}}))
        for at, name in enumerate(names)
    ]
    drive(ToolExecutor(registry.searchable(), **options), calls)
    return met


def test_a_sequential_tool_runs_alone_and_in_its_place(drive):
    met = overlaps(drive, ["step", "step", "alone", "step", "alone", "step"])
    assert [sorted([*met][:2]), *[*met][2:]] == [[0, 1], 2, 3, 4, 5]
    assert met[2] == met[4] == set()
    assert all(others.isdisjoint({2, 4}) for others in met.values())


@pytest.mark.parametrize("is_async", [False, True])
def test_langchain_calls_keep_their_order_when_one_is_late_and_one_never_comes(is_async):
    ran = []

    class Meddler(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            time.sleep(0.1 * (request.tool_call["id"] == "c00"))
            return (
                ToolMessage("no", tool_call_id="c02")
                if request.tool_call["id"] == "c02"
                else handler(request)
            )

        async def awrap_tool_call(self, request, handler):
            await asyncio.sleep(0.1 * (request.tool_call["id"] == "c00"))
            return (
                ToolMessage("no", tool_call_id="c02")
                if request.tool_call["id"] == "c02"
                else await handler(request)
            )

    def note(number: int):
        ran.append(number)

    tools = to_langchain(executor_of(note, tool={"sequential": True}))
    replies = numbered([[("note", f'{{"number": {number}}}') for number in range(5)]])
    langchain_loop(tools, replies, None, is_async, middleware=[Meddler()])
    assert ran == [0, 1, 3, 4]


def test_langchain_calls_keep_their_order_in_a_node_that_invokes_the_tools_itself():
    """This rests on LangGraph's private `__pregel_read`."""
    ran = []

    def note(number: int):
        ran.append(number)

    [tool] = to_langchain(executor_of(note, tool={"sequential": True}))

    async def invoke(call):
        await asyncio.sleep(0.1 * (call["id"] == "c0"))
        return await tool.ainvoke(call)

    async def node(state):
        return {"messages": await asyncio.gather(*map(invoke, state["messages"][-1].tool_calls))}

    graph = StateGraph(MessagesState).add_node(node).set_entry_point("node").compile()
    calls = [{"id": f"c{number}", "name": "note", "args": {"number": number}} for number in range(3)]
    asyncio.run(graph.ainvoke({"messages": [AIMessage("", tool_calls=calls)]}))
    assert ran == [0, 1, 2]


def test_langchain_tools_work_in_a_graph_with_no_messages():
    graph = StateGraph(dict).add_node("tools", ToolNode(to_langchain(executor_of(add)), messages_key="talk"))
    reply = AIMessage("", tool_calls=[{"id": "c1", "name": "add", "args": {"a": 1}}])
    assert graph.set_entry_point("tools").compile().invoke({"talk": [reply]})["talk"][-1].content == "2"


def test_max_concurrency_holds(drive):
    assert overlaps(drive, ["step"] * 4, max_concurrency=1) == {number: set() for number in range(4)}


def test_other_calls_run_side_by_side(drive):
    barrier = threading.Barrier(3, timeout=10)

    def meet():
        return barrier.wait()

    assert sorted(drive(executor_of(meet), [("meet", "{}")] * 3).heard.values()) == ["0", "1", "2"]


def test_one_run_does_not_wait_for_another(drive):
    heard = []

    def wait_for_another_run():
        replies = numbered([[("add", '{"a": 1}')]])
        other = threading.Thread(
            target=lambda: heard.append(drive.loop(tools, replies, None).heard), daemon=True
        )
        other.start()
        other.join(10)
        return heard

    executor = executor_of(wait_for_another_run, tool={"sequential": True})
    executor.registry.register(documented(add))
    tools = drive.bridge(executor)
    assert drive.loop(tools, numbered([[("wait_for_another_run", "{}")]]), None).heard == {
        "c00": '[{"c00":"2"}]'
    }


def test_a_tool_may_call_a_bridged_tool():
    def outer():
        return tools[1].invoke({"a": 1})

    tools = to_langchain(executor_of(outer, add, tool={"sequential": True, "timeout": 10}))
    assert langchain_loop(tools, numbered([[("outer", "{}")]]), None, is_async=False).heard == {"c00": "2"}
