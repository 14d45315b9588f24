import asyncio
import base64
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.server import MCPServer, Server
from mcp.server.mcpserver import Context

from toolkit import File, Image, Tool, ToolCall, ToolContext, ToolError, ToolExecutor, ToolRegistry
from toolkit.errors import ApprovalRequired, OutcomeUnknown
from toolkit.integrations.mcp import connect, create_server, listing

FASTMCP_SERVER = """
import os, sys
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.utilities.types import Image

server = FastMCP("peer")

@server.tool
def add(a: int, b: int = 10) -> int:
    "Adds."
    return a + b

@server.tool
def town() -> dict:
    return {"name": "Łódź"}

@server.tool
def photo() -> Image:
    return Image(data=b"\\x89PNG" * 500_000, format="png")

@server.tool
def refuse():
    raise ToolError("No such seat")

@server.tool
async def steps(ctx: Context) -> str:
    await ctx.report_progress(1, 2, "half")
    return "done"

@server.tool
def die():
    os._exit(1)

if sys.argv[1] == "stdio":
    server.run(show_banner=False)
else:
    import socket, uvicorn
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.http_app(), log_level="error")).run([listener])
"""
OFFLINE = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
PNG = {"type": "image", "data": base64.b64encode(b"png").decode(), "mimeType": "image/png"}


def python(*arguments):
    return StdioServerParameters(command=sys.executable, args=["-c", *arguments], env=OFFLINE)


@pytest.fixture(params=["stdio", "http"])
def fastmcp_server(request):
    if request.param == "stdio":
        yield python(FASTMCP_SERVER, "stdio")
        return
    command = [sys.executable, "-c", FASTMCP_SERVER, "http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | OFFLINE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        process.kill()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_fastmcp_server_from_start_to_death(fastmcp_server, mode):
    reports = []
    with connect(fastmcp_server if mode == "auto" else Client(fastmcp_server, mode=mode)) as registry:
        executor = ToolExecutor(registry, on_progress=lambda _, *report: reports.append(report))
        assert registry["add"].description == "Adds."
        assert executor.execute("add", '{"a": "2"}').content == "12"
        assert "a: expected an integer" in executor.execute("add", {"a": "x"}).content
        assert json.loads(executor.execute("town").content) == {"name": "Łódź"}
        assert executor.execute("refuse").content == "Error: No such seat\nPlease fix your mistakes."
        assert (executor.execute("steps").content, reports) == ("done", [("half", 1, 2)])
        assert executor.execute("photo").images == (Image(b"\x89PNG" * 500_000, "image/png"),)

        assert (registry["add"].returns, registry["photo"].returns) == ({"type": "integer"}, None)

        died = executor.execute("die")
        assert isinstance(died.error, OutcomeUnknown)
        assert "may have taken effect" in died.content
        later = executor.execute("add", {"a": 1})
        if isinstance(fastmcp_server, str):
            assert "cannot be reached, so the call did not run" in later.content
        else:
            assert later.content == "11"  # from a new process


def test_a_dead_server_is_noticed_though_its_child_holds_the_pipes():
    """This rests on a local variable of the SDK's `stdio_client`."""
    source = """
import json, os, subprocess, sys
hello = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": {"name": "old", "version": "1"}}
replies = {"initialize": {"result": hello}, "tools/list": {"result": {"tools": [{"name": "die"}]}}}
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call":
        subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"])
        os._exit(1)
    if "id" in request:
        reply = replies.get(request["method"], {"error": {"code": -32601, "message": "Unknown"}})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
"""
    with connect(python(source)) as registry:
        assert "Connection closed" in ToolExecutor(registry, timeout=20).execute("die").content


def scripted(pages, answer=None):
    """A server that sends its replies as written, past the SDK's checks."""

    async def reply(ctx, call_next):
        if ctx.method == "tools/list":
            page = pages((ctx.params or {}).get("cursor"))
            return {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} | page
        if ctx.method == "tools/call":
            return {"resultType": "complete"} | answer(ctx.params)
        return await call_next(ctx)

    server = Server("scripted")
    server.middleware.append(reply)
    return server


def entry(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}} | fields


def offering(*entries):
    return scripted(lambda _: {"tools": list(entries)}, lambda call: {"content": [words(json.dumps(call))]})


def words(text):
    return {"type": "text", "text": text}


def names(server, **options):
    with connect(server, **options) as registry:
        return [tool.name for tool in registry]


def result_of(answer, **fields):
    with connect(scripted(lambda _: {"tools": [entry("it", **fields)]}, answer)) as registry:
        return ToolExecutor(registry).execute("it")


def test_reads_every_page_even_an_empty_one():
    pages = {
        None: {"tools": [entry("a")], "nextCursor": ""},
        "": {"tools": [], "nextCursor": "last"},
        "last": {"tools": [entry("b")]},
    }
    assert names(scripted(pages.get)) == ["a", "b"]
    assert names(offering()) == names(Server("no tools")) == []


def test_pages_that_run_in_a_circle_are_read_once():
    pages = {None: ("a", "1"), "1": ("b", "2"), "2": ("a", "1")}
    server = scripted(lambda cursor: {"tools": [entry(pages[cursor][0])], "nextCursor": pages[cursor][1]})
    with pytest.warns(UserWarning, match="circle"):
        assert names(server) == ["a", "b"]


def test_pages_without_end_are_refused(monkeypatch):
    monkeypatch.setattr(listing, "MAX_PAGES", 20)
    with pytest.raises(ConnectionError, match="more than 20 pages"):
        names(scripted(lambda cursor: {"tools": [], "nextCursor": f"{cursor}+"}))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(
    "schema",
    [
        "object",
        {"type": "array"},
        {"required": "x"},
        {"properties": {"x": {"type": "strng"}}},
        {"properties": {"x": {"$ref": "#/nowhere"}}},
    ],
)
def test_a_broken_tool_is_reported_and_costs_no_other(schema, mode):
    server = offering(entry("a"), entry("bad", inputSchema=schema), entry("b", inputSchema={}))
    with pytest.warns(UserWarning, match="'bad' is left out") as warned:
        assert names(Client(server, mode=mode)) == ["a", "b"]
    assert [warning.filename for warning in warned] == [__file__]


def test_a_name_listed_twice_is_reported():
    with pytest.warns(UserWarning, match="'a' is listed twice"):
        assert names(offering(entry("a"), entry("a", description="Another."))) == ["a"]


def test_names_are_made_to_fit_and_the_server_gets_its_own():
    remote = ["files.read", "files_read", "files/read", "x" * 100]
    with connect(offering(*map(entry, remote)), prefix="fs_") as registry:
        assert "fs_files_read" in registry
        results = ToolExecutor(registry).execute_all(ToolCall(tool.name) for tool in registry)
    assert [json.loads(result.content)["name"] for result in results] == remote


def test_defaults_are_the_servers_to_apply():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "default": 3}, "m": {}}}
    with connect(offering(entry("it", inputSchema=schema))) as registry:
        sent = json.loads(ToolExecutor(registry).execute("it", {"m": None}).content)
    assert sent["arguments"] == {"m": None}


def test_options_hold_for_every_tool():
    with connect(offering(entry("it")), requires_approval=True) as registry, pytest.raises(ApprovalRequired):
        ToolExecutor(registry).execute("it")


def private(text):
    return words(text) | {"annotations": {"audience": ["user"]}}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a"} | fields}


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        ([], None, ""),
        ([words("one"), words("two")], None, "one\ntwo"),
        ([], {"town": "Łódź"}, '{"town":"Łódź"}'),
        ([], {"result": []}, '{"result":[]}'),
        ([words("Found 1.")], {"ids": [7]}, 'Found 1.\n{"ids":[7]}'),
        ([words('{"ids": [7]}')], {"ids": [7]}, '{"ids": [7]}'),
        ([words("7")], {"result": 7}, "7"),
        ([words("7"), words("8")], {"result": [7, 8]}, "7\n8"),
        ([resource(text="Hello")], None, "[resource file:///a]\nHello"),
        ([resource(blob="SGk=", mimeType="text/csv")], None, "[resource file:///a]\nHi"),
        ([words("plum\n")], {"content": "plum\n"}, "plum\n"),
        ([words("plum")], {"any": {"key": "plum"}}, "plum"),
        ([words("a"), words("b")], {"content": [words("a"), words("b")]}, "a\nb"),
        ([words("plum")], {"text": "plum", "lines": 1}, '{"text":"plum","lines":1}'),
        ([words(f"The file has: {'plum' * 9}")], {"text": "plum" * 9}, f"The file has: {'plum' * 9}"),
        ([words("Sent."), private("4711")], None, "Sent."),
        (
            [words("Sent."), private("4711")],
            {"id": 7, "pin": 4711},
            'Sent.\n{"id":7,"pin":"[for the user alone]"}',
        ),
        (
            [private("4711")],
            {"result": "4711"},
            "[The result is for the user alone, and is not shown to you.]",
        ),
        ([words("Both") | {"annotations": {"audience": ["user", "assistant"]}}], None, "Both"),
        (
            [{"type": "resource_link", "name": "a", "uri": "file:///a"}],
            None,
            '{"name":"a","uri":"file:///a","type":"resource_link"}',
        ),
        ([PNG | {"data": "not base64!"}], None, "[Content of type image/png could not be passed on.]"),
    ],
)
def test_all_content_reaches_the_model(content, structured, expected):
    result = result_of(lambda _: {"content": content, "structuredContent": structured})
    assert (result.ok, result.content) == (True, expected)


def test_images_keep_their_place_in_the_text():
    content = [words("Before"), PNG, resource(blob=PNG["data"], mimeType="image/gif")]
    result = result_of(lambda _: {"content": content})
    assert result.images == (Image(b"png", "image/png"), Image(b"png", "image/gif"))
    assert json.loads(result.content)[:2] == ["Before", "[image 1: image/png]"]


@pytest.mark.parametrize(
    ("content", "structured"),
    [
        ([PNG], {"content": [PNG]}),
        ([PNG], {"picture": PNG["data"], "width": 1}),
        ([PNG], {"url": f"data:image/png;base64,{PNG['data']}", "width": 1}),
        ([PNG, words(json.dumps({"data": PNG["data"]}))], {"data": PNG["data"]}),
        ([], {"content": [PNG]}),
    ],
)
def test_an_image_comes_once_and_never_as_text(content, structured):
    result = result_of(lambda _: {"content": content, "structuredContent": structured})
    assert result.images == (Image(b"png", "image/png"),)
    assert PNG["data"] not in result.content


def test_audio_and_documents_become_files():
    audio = {"type": "audio", "data": "SGk=", "mimeType": "audio/wav"}
    document = resource(uri="file:///my%20notes.pdf?v=2", blob="SGk=", mimeType="application/pdf")
    result = result_of(lambda _: {"content": [audio, document]})
    assert result.files == (File(b"Hi", "audio/wav"), File(b"Hi", "application/pdf", "my notes.pdf"))
    assert "SGk=" not in result.content


def test_returns_describes_the_text_of_a_result():
    pair = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
    wrapper = {"type": "object", "properties": {"result": {"type": "integer"}}}
    schemas = [pair, wrapper | {"x-fastmcp-wrap-result": True}, wrapper, {"type": "strng"}, "no", None]
    with connect(offering(*(entry(f"t{n}", outputSchema=it) for n, it in enumerate(schemas)))) as registry:
        assert [tool.returns for tool in registry] == [pair, {"type": "integer"}, None, None, None, None]
    result = result_of(lambda _: {"content": [], "structuredContent": {"a": 1}}, outputSchema=pair)
    assert result.content == '{"a":1}'


def test_an_error_result_keeps_its_details():
    result = result_of(
        lambda _: {"content": [words("No"), PNG], "structuredContent": {"a": 1}, "isError": True}
    )
    assert str(result.error) == 'No\n[Content of type image/png could not be passed on.]\n{"a":1}'
    assert "no reason" in result_of(lambda _: {"content": [], "isError": True}).content


@pytest.mark.parametrize("schema", [{"type": "object", "required": ["x"]}, {"type": "strng"}])
def test_an_output_schema_costs_no_result(schema):
    assert result_of(lambda _: {"content": [words("ok")]}, outputSchema=schema).content == "ok"


@pytest.mark.parametrize(
    ("code", "kind"), [(types.INVALID_PARAMS, ToolError), (types.INTERNAL_ERROR, OutcomeUnknown)]
)
def test_protocol_errors_become_results(code, kind):
    def answer(_):
        raise MCPError(code, "Not today")

    result = result_of(answer)
    assert isinstance(result.error, kind)
    assert "Not today" in result.content


def test_a_malformed_result_is_an_error_result():
    assert isinstance(result_of(lambda _: {"content": "text"}).error, OutcomeUnknown)


def test_sync_and_async_calls_work_from_anywhere():
    server = MCPServer("sdk")
    server.tool(name="double")(lambda: 4)

    async def main():
        async with connect(server) as registry:
            executor = ToolExecutor(registry)

            async def nested(_):
                return executor.execute("double").content

            registry.register(Tool.from_schema("nested", None, None, nested))
            results = [await executor.aexecute("double"), executor.execute("double")]
            return [*results, executor.execute("nested")]

    assert [result.content for result in asyncio.run(main())] == ["4"] * 3


class Waiting:
    """Our own server, with a tool that waits until it is cancelled."""

    def __init__(self):
        self.started, self.cancelled = threading.Event(), threading.Event()
        self.server = create_server(ToolExecutor(ToolRegistry([self.wait])))

    async def wait(self, ctx: ToolContext):
        """Waits."""
        self.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_timeout_cancels_the_remote_call(mode):
    remote = Waiting()
    with connect(Client(remote.server, mode=mode)) as registry:
        assert "timed out" in ToolExecutor(registry, timeout=0.5).execute("wait").content
        assert remote.cancelled.wait(10)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_closing_answers_the_calls_under_way_and_refuses_later_ones(mode):
    remote = Waiting()

    async def main():
        async with connect(Client(remote.server, mode=mode)) as registry:
            executor = ToolExecutor(registry)
            under_way = asyncio.create_task(executor.aexecute("wait"))
            await asyncio.to_thread(remote.started.wait, 10)
        return await under_way, await executor.aexecute("wait")

    under_way, later = asyncio.run(main())
    assert isinstance(under_way.error, OutcomeUnknown)
    assert "did not run" in later.content


def test_the_blocks_own_exception_passes_and_a_connection_opens_once():
    connection = connect(offering())
    with pytest.raises(KeyError), connection:
        raise KeyError
    with pytest.raises(RuntimeError, match="only once"), connection:
        pass


@pytest.mark.parametrize(
    ("server", "why"),
    [
        (python("pass"), "Connection closed"),
        (StdioServerParameters(command="./no-such-server"), "no-such-server"),
        (python("import sys; sys.stdin.read()"), "no list of tools came in 1 s"),
    ],
)
def test_a_server_that_does_not_start_is_one_clear_error(server, why):
    children = set(psutil.Process().children())
    with pytest.raises(ConnectionError, match=why):
        names(server, connect_timeout=1)
    assert set(psutil.Process().children()) <= children


def test_cancelling_the_opening_ends_the_server():
    children = set(psutil.Process().children())

    async def main():
        async with asyncio.timeout(0.3), connect(python("import sys; sys.stdin.read()")):
            pass

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert set(psutil.Process().children()) <= children


def test_a_command_is_no_url():
    with pytest.raises(ValueError, match="StdioServerParameters"):
        connect("python server.py")


def test_remote_tools_work_beside_a_process_pool():
    with connect(offering(entry("it"))) as registry, ProcessPoolExecutor(1) as pool:
        assert json.loads(ToolExecutor(registry, pool=pool).execute("it").content)["name"] == "it"


def test_a_tool_marked_destructive_needs_approval_unless_told_otherwise():
    entries = entry("wipe", annotations={"destructiveHint": True}), entry("plain")
    for options, expected in [({}, [True, False]), ({"requires_approval": False}, [False, False])]:
        with connect(offering(*entries), **options) as registry:
            assert [tool.requires_approval for tool in registry] == expected


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        ({}, set()),
        ({"readOnlyHint": False}, {"requires_approval"}),
        ({"readOnlyHint": False, "destructiveHint": False}, set()),
        ({"readOnlyHint": True, "destructiveHint": True}, {"read_only"}),
        ({"readOnlyHint": False, "idempotentHint": True}, {"requires_approval", "idempotent"}),
        ({"readOnlyHint": "yes"}, set()),
    ],
)
def test_hints_become_options(hints, expected):
    with connect(offering(entry("it", annotations=hints))) as registry:
        options = ("requires_approval", "read_only", "idempotent")
        assert {option for option in options if getattr(registry["it"], option)} == expected


def test_a_tool_that_needs_tasks_is_left_out_by_name():
    entries = [entry(support, execution={"taskSupport": support}) for support in ("required", "optional")]
    with pytest.warns(UserWarning, match="'required' is left out: it runs only as an MCP task"):
        assert names(Client(offering(*entries), mode="legacy")) == ["optional"]


def test_a_server_that_wants_a_login_first():
    def answer(_):
        page = {"mode": "url", "elicitationId": "1", "url": "https://shop.test/login", "message": "Log in."}
        raise MCPError(types.URL_ELICITATION_REQUIRED, "No account.", {"elicitations": [page]})

    assert str(result_of(answer).error) == (
        "The call did not run: No account.\nAsk the user to open https://shop.test/login first. Log in."
    )


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def served(name, description="A tool.", **options):
    return Tool.from_schema(name, description, None, lambda _: description, **options)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_registry_follows_the_servers_list(mode):
    remote = ToolRegistry([served("old"), served("changing"), served("steady")])
    with connect(Client(create_server(ToolExecutor(remote)), mode=mode), "x_", tags="far") as registry:
        steady = registry["x_steady"]
        remote.unregister("old")
        remote.unregister("changing")
        remote.register(served("changing", "Changed.", read_only=True))
        remote.register(served("new"))
        eventually(lambda: "x_new" in registry)
        assert {tool.name for tool in registry} == {"x_changing", "x_steady", "x_new"}
        assert (registry["x_changing"].description, registry["x_changing"].read_only) == ("Changed.", True)
        assert (registry["x_new"].tags, registry["x_steady"]) == (("far",), steady)
        assert ToolExecutor(registry).execute("x_new").ok


def test_the_users_own_changes_outlast_the_servers(caplog):
    remote = ToolRegistry([served("banned"), served("replaced")])
    with connect(create_server(ToolExecutor(remote))) as registry:
        registry.clear()
        own = [registry.register(served(name, "Mine.")) for name in ("replaced", "mine")]
        remote.clear()
        remote.register(served("between"))
        eventually(lambda: "between" in registry)
        remote.clear()
        for name in ("banned", "replaced", "mine", "last"):
            remote.register(served(name, "Theirs."))
        eventually(lambda: "last" in registry)
        assert list(registry) == [*own, registry["last"]]
    assert "'mine' is left out: the registry already has" in caplog.text


def test_a_change_announced_during_a_call_is_there_when_the_call_returns():
    server = MCPServer("sdk")

    @server.tool()
    async def unlock(ctx: Context):
        server.tool(name="more")(lambda: 4)
        await ctx.session.send_tool_list_changed()

    with connect(Client(server, mode="legacy")) as registry:
        assert ToolExecutor(registry).execute("unlock").ok
        assert "more" in registry
