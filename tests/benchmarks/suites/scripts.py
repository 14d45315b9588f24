"""Scripts, beside the code modes of pydantic-ai-harness and FastMCP.

The jobs time one script. Run as a module, this prints the characters that a whole conversation sends to a
model. That model is scripted: it makes the fewest calls that do the task, and never a mistake.
"""

import asyncio
import json
import os
import threading
import time
import warnings
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TypedDict

from tests import corpus
from tests.benchmarks.harness import OFFLINE, Job, name_of, require

# The tools


class Line(TypedDict):
    sku: str
    title: str
    count: int
    cents: int


class Order(TypedDict):
    id: int
    customer: str
    address: str
    cents: int
    lines: list[Line]


class Row(TypedDict):
    id: int
    email: str
    plan: str


async def get_order(id: int) -> Order:
    """Gets an order with its lines.

    Args:
        id: The order's number.
    """
    lines = [
        Line(sku=f"SKU-{id}-{n}", title=f"Cotton shirt, size {n}", count=1, cents=100) for n in range(12)
    ]
    return Order(id=id, customer=f"Customer {id}", address=f"{id} Harbour Road, Leith", cents=id, lines=lines)


async def list_customers() -> list[Row]:
    """Lists all customers."""
    return [Row(id=n, email=f"user{n}@example.com", plan=f"plan-{n % 7}") for n in range(10_000)]


def adder(number):
    async def add(a: int, b: int) -> int:
        """Adds two numbers.

        Args:
            a: The first.
            b: The second.
        """
        return a + b

    add.__name__ = f"add_{number}"
    return add


class GitHub(BaseHTTPRequestHandler):
    """Answers with 30 copies of the issue in the document's own example."""

    def do_GET(self):
        body = json.dumps([self.server.issue | {"comments": n} for n in range(30)]).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


# A model is a generator. It yields the calls of a reply, as (name, arguments), and is sent their texts.


def converse(model, offer, call):
    """Give the characters of all requests: each has the tools' definitions and the history so far."""
    history = sent = 0
    texts = None
    while True:
        sent += len(json.dumps(offer, separators=(",", ":"))) + history
        try:
            calls = model.send(texts)
        except StopIteration:
            return sent
        texts = [call(name, arguments) for name, arguments in calls]
        history += len(json.dumps(calls)) + sum(map(len, texts))


def with_toolkit(model, tools, way, timings=None):
    from toolkit import ToolExecutor, ToolRegistry
    from toolkit.builtin import ReadResult
    from toolkit.integrations.openapi import load
    from toolkit.integrations.scripts import scriptable

    registry = load(*tools) if isinstance(tools, tuple) else ToolRegistry(tools)
    limit = {"plain": 10**9, "ReadResult": 2000}.get(way, 50_000)  # a plain call must not lose the answer
    if way == "ReadResult":
        registry.register(ReadResult)
    registry = scriptable(registry) if way == "script" else registry
    executor = ToolExecutor(registry, max_result_chars=limit)
    with asyncio.Runner() as runner:
        run = timed(lambda name, arguments: runner.run(executor.aexecute(name, arguments)).content, timings)
        return converse(model, registry.schemas(), run)


def with_fastmcp(model, tools, timings=None):
    from fastmcp import FastMCP
    from fastmcp.experimental.transforms.code_mode import CodeMode

    server = FastMCP.from_openapi(*tools) if isinstance(tools, tuple) else FastMCP(tools=tools)
    server.add_transform(CodeMode(max_tool_calls=200))
    with asyncio.Runner() as runner:
        offer = [
            definition(tool.name, tool.description, tool.parameters)
            for tool in runner.run(server.list_tools())
        ]
        run = timed(lambda *call: runner.run(server.call_tool(*call)).content[0].text, timings)
        return converse(model, offer, run)


def with_pydantic_ai(model, tools, timings=None):
    """Its code mode runs only within an agent, so the time is taken around the tool call there."""
    from pydantic_ai import Agent, messages
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai_harness import CodeMode

    class Clock(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            start = time.perf_counter()
            result = await handler(args)
            if call.tool_name == "run_code" and timings is not None:
                timings.append(time.perf_counter() - start)
            return result

    def text_of(part):
        if isinstance(part, messages.BaseToolCallPart):
            return json.dumps([part.tool_name, part.args])
        return (
            part.model_response_str()
            if hasattr(part, "model_response_str")
            else str(getattr(part, "content", ""))
        )

    def reply(history, info):
        nonlocal sent
        offer = [
            definition(tool.name, tool.description, tool.parameters_json_schema)
            for tool in info.function_tools
            if not tool.defer_loading
        ]
        sent += len(json.dumps(offer, separators=(",", ":"))) + len(info.instructions or "")
        sent += sum(len(text_of(part)) for message in history for part in message.parts)
        texts = [text_of(part) for part in history[-1].parts if hasattr(part, "tool_call_id")]
        try:
            parts = [messages.ToolCallPart(*call) for call in model.send(texts or None)]
        except StopIteration:
            parts = [messages.TextPart("Done.")]
        return messages.ModelResponse(parts=parts)

    sent = 0
    tools = deferred(*tools) if isinstance(tools, tuple) else tools
    Agent(FunctionModel(reply), tools=tools, capabilities=[Clock(), CodeMode()]).run_sync("")
    return sent


def deferred(document, client):
    """pydantic-ai reads no OpenAPI, so it gets toolkit's tools, to be found by its own search."""
    from pydantic_ai import Tool

    from toolkit import ToolExecutor
    from toolkit.integrations.openapi import load

    executor = ToolExecutor(load(document, client), max_result_chars=10**9)

    async def call(name, /, **arguments):
        return (await executor.aexecute(name, arguments)).unwrap()

    tools = []
    for each in executor.registry.schemas():
        name, description, parameters = (
            each["function"].get(key) for key in ("name", "description", "parameters")
        )
        tools.append(Tool.from_schema(partial(call, name), name, description, parameters))
        tools[-1].defer_loading = True
    return tools


def definition(name, description, parameters):
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def timed(call, timings):
    def run(*arguments):
        start = time.perf_counter()
        text = call(*arguments)
        if timings is not None:
            timings.append(time.perf_counter() - start)
        return text

    return run


CONVERSE = {
    "toolkit": partial(with_toolkit, way="script"),
    "pydantic_ai": with_pydantic_ai,
    "fastmcp": with_fastmcp,
}


def run_script(library, template, name, arguments, unwrap=""):
    """Make the call that runs a script, in which CALL stands for one tool call."""
    if library == "fastmcp":
        call = f"(await call_tool({name!r}, dict({arguments}))){unwrap}"
    else:
        call = f"(await {name.replace('-', '_')}({arguments}))"
    tool = {"toolkit": "run_script", "pydantic_ai": "run_code", "fastmcp": "execute"}[library]
    return tool, {"code": template.replace("CALL", call)}


# Speed


def one_script(library, *, is_first=True):
    """pydantic-ai checks only the first script of an agent's run. toolkit checks each, and FastMCP none."""

    def model(starts):
        for start in starts:  # a new text each time, so that no cache can answer
            code = f"total = {start}\nfor n in range(100):\n    total = CALL\ntotal"
            [text] = yield [run_script(name, code, "add_250", "a=total, b=n", "['result']")]
            require(text == str(4950 + start), text)

    name, timings = name_of(library), []
    tools = [adder(number) for number in range(500)]
    for starts in ([0], [1], [2], [3]) if is_first else [range(5)]:
        CONVERSE[name](model(starts), tools, timings=timings)
    return {"s": min(timings)}


JOBS = [
    Job("a checked script of 100 calls, over 500 tools", one_script, tuple(CONVERSE), goal=4),
    Job("a later script, which no peer checks", partial(one_script, is_first=False), tuple(CONVERSE)),
]


# Characters


def by_script(library, query, name, arguments, template, answer, unwrap="", must_search=False):
    if library == "fastmcp":
        [found] = yield [("search", {"query": query})]
        require(name in found, found)
        yield [("get_schema", {"tools": [name]})]
    elif must_search:
        [found] = yield [("search_tools", {"query": query} if library == "toolkit" else {"queries": [query]})]
        require(name.replace("-", "_") in found.replace("-", "_"), found)
    [text] = yield [run_script(library, template, name, arguments, unwrap)]
    require(text.strip('"') == answer, text)


def one_row(way):
    email = "user7777@example.com"
    if way in CONVERSE:
        code = f"[row['plan'] for row in CALL if row['email'] == {email!r}][0]"
        yield from by_script(way, "list customers", "list_customers", "", code, "plan-0", "['result']")
        return
    [text] = yield [("list_customers", {})]
    if way == "ReadResult":
        [text] = yield [
            ("ReadResult", {"handle": text.partition("handle=")[2].split()[0], "contains": email})
        ]
    require(email in text, text)


def sum_of_fifty(way):
    if way in CONVERSE:
        code = "total = 0\nfor n in range(50):\n    total += CALL['cents']\ntotal"
        yield from by_script(way, "get order", "get_order", "id=n", code, "1225")
    else:
        texts = yield [("get_order", {"id": n}) for n in range(50)]
        require(sum(json.loads(text)["cents"] for text in texts) == 1225, texts)


def comments_on_issues(way):
    query, name, arguments = "list repository issues", "issues_list-for-repo", {"owner": "o", "repo": "r"}
    if way in CONVERSE:
        code = "sum(issue['comments'] for issue in CALL)"
        name = "issueslist_for_repo" if way == "fastmcp" else name
        yield from by_script(way, query, name, "owner='o', repo='r'", code, "435", "['result']", True)
        return
    [text] = yield [(name, arguments)]
    require('"comments":0' in text, text)


def print_characters():
    import httpx2

    os.environ.update(OFFLINE)
    warnings.simplefilter("ignore")
    document = corpus.load_api("github")
    server = ThreadingHTTPServer(("127.0.0.1", 0), GitHub)
    server.issue = document["components"]["examples"]["issue-items"]["value"][0]
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def github():
        return document, httpx2.AsyncClient(base_url=f"http://127.0.0.1:{server.server_port}")

    tasks = {
        "one row of 10,000": (one_row, lambda: [list_customers], ["ReadResult"]),
        "a sum over 50 calls": (sum_of_fifty, lambda: [get_order], []),
        "a job on GitHub's API": (comments_on_issues, github, []),
    }
    for title, (model, tools, other_ways) in tasks.items():
        sent = {way: with_toolkit(model(way), tools(), way) for way in ("plain", *other_ways)}
        sent |= {library: converse(model(library), tools()) for library, converse in CONVERSE.items()}
        figures = ", ".join(f"{way} {count:,}" for way, count in sent.items())
        print(f"{title}: {figures}; a script needs 1/{sent['plain'] / sent['toolkit']:.0f}", flush=True)


if __name__ == "__main__":
    print_characters()
