import asyncio
import base64
import json
import threading
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib import metadata
from textwrap import indent

import httpx2
import pytest
from mcp import Client, MCPError, types
from mcp.client.oauth import BearerAuth
from mcp.client.streamable_http import streamable_http_client
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from pydantic import BaseModel

from tests.integrations.test_mcp_client_http import running
from toolkit import File, Image, Tool, ToolContext, ToolError, ToolExecutor, ToolRegistry, handlers
from toolkit.builtin import Calculate, CurrentTime, ListFiles, ReadFile, SearchFiles
from toolkit.integrations.mcp import connect, create_server
from toolkit.providers.mcp import write_result

MODERN = "2026-07-28"
eras = pytest.mark.parametrize("mode", ["auto", "legacy"])


def add(a: int, b: int = 1):
    """Adds.

    Args:
        a: One number.
        b: Another.
    """
    return a + b


def tool(function, **options):
    """A tool of no parameters, named after a function of the context."""
    function.__doc__, function.__annotations__ = "A tool.", {"ctx": ToolContext}
    return ToolRegistry().register(function, **options)


def talk(executor, conversation, served=None, **options):
    async def main():
        async with asyncio.timeout(20), Client(create_server(executor, **served or {}), **options) as client:
            return await conversation(client)

    return asyncio.run(main())


def call(executor, name, arguments=None, progress=None, **options):
    return talk(executor, lambda it: it.call_tool(name, arguments, progress_callback=progress), **options)


def over(*tools, **options):
    return ToolExecutor(ToolRegistry(tools), **options)


def text(result):
    return result.content[0].text


@eras
def test_lists_the_registry(mode):
    executor = over(add)
    listed = talk(executor, lambda client: client.list_tools(), mode=mode)
    dumped = [each.model_dump(by_alias=True, exclude_none=True) for each in listed.tools]
    assert (dumped, listed.next_cursor) == (executor.registry.schemas("mcp"), None)
    assert talk(over(), lambda client: client.list_tools(), mode=mode).tools == []


@eras
def test_nulls_in_a_schema_and_in_arguments_survive(mode):
    schema = {"type": "object", "properties": {"x": {"const": None}}, "required": ["x"]}
    executor = over(Tool.from_schema("echo", None, schema, lambda arguments: arguments))
    assert talk(executor, lambda client: client.list_tools(), mode=mode).tools[0].input_schema == schema
    assert text(call(executor, "echo", {"x": None}, mode=mode)) == '{"x":null}'


def test_a_schema_that_names_its_draft_is_listed_as_written_if_providers_take_it():
    written = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"town": {"type": "string"}},
        "properties": {"town": {"$ref": "#/$defs/town"}},
    }
    odd = written | {"anyOf": [{"required": ["town"]}, {"maxProperties": 0}]}
    executor = over(Tool.from_schema("plain", None, written, len), Tool.from_schema("odd", None, odd, len))
    listed = [it.input_schema for it in talk(executor, lambda client: client.list_tools()).tools]
    assert listed[0] == written
    assert "anyOf" not in listed[1]


@eras
def test_a_cursor_or_a_tool_that_is_unknown_is_a_protocol_error(mode):
    async def conversation(client):
        with pytest.raises(MCPError, match="cursor") as cursor:
            await client.list_tools(cursor="2")
        with pytest.raises(MCPError, match=r"no tool named 'ad'\. The tools are: add") as name:
            await client.call_tool("ad")
        return {cursor.value.code, name.value.code}

    assert talk(over(add), conversation, mode=mode) == {types.INVALID_PARAMS}


@eras
def test_arguments_are_repaired_or_refused(mode):
    repaired = call(over(add), "add", {"a": "2"}, mode=mode)
    assert (text(repaired), repaired.is_error) == ("3", False)
    refused = call(over(add), "add", mode=mode)
    assert (text(refused), refused.is_error) == (over(add).execute("add").content, True)


def test_only_deliberate_errors_are_told():
    def deliberate(ctx):
        raise ToolError("No such seat")

    def accident(ctx):
        raise OSError("pw=plum")

    executor = over(tool(deliberate), tool(accident))
    assert "No such seat" in text(call(executor, "deliberate"))
    assert (
        text(call(executor, "accident"))
        == "Error: OSError\nThe call may have taken effect. Check before you repeat it."
    )

    async def conversation(client):
        with pytest.raises(MCPError, match=r"^Internal server error$"):
            await client.call_tool("accident")

    talk(executor.using(on_error=handlers.rethrow), conversation)


@eras
def test_images(mode):
    def picture(ctx):
        return ["A dot", Image(b"\x89PNG\0", "image/png")]

    words, image = call(over(tool(picture)), "picture", mode=mode).content
    assert "A dot" in words.text
    assert (base64.b64decode(image.data), image.mime_type) == (b"\x89PNG\0", "image/png")


@eras
def test_files(mode):
    def record(ctx):
        return [File(b"%PDF", "application/pdf", "a/b c.pdf"), File(b"RIFF", "audio/wav")]

    _, document, audio = call(over(tool(record)), "record", mode=mode).content
    assert (document.resource.uri, document.resource.mime_type) == (
        "attachment:///1/a%2Fb%20c.pdf",
        "application/pdf",
    )
    assert base64.b64decode(document.resource.blob) == b"%PDF"
    assert (audio.type, audio.mime_type, base64.b64decode(audio.data)) == ("audio", "audio/wav", b"RIFF")


def test_the_first_protocol_gets_audio_as_a_resource():
    result = over(tool(lambda ctx: File(b"RIFF", "audio/wav"), name="it")).execute("it")
    assert [block["type"] for block in write_result(result, "2024-11-05")["content"]] == ["text", "resource"]


@eras
def test_only_true_hints_are_listed(mode):
    options = {"reads": {"read_only": True}, "sets": {"idempotent": True}, "writes": {}}
    executor = over(*(tool(lambda ctx: None, name=name, **given) for name, given in options.items()))
    listed = talk(executor, lambda client: client.list_tools(), mode=mode).tools
    hints = [it.annotations and it.annotations.model_dump(by_alias=True, exclude_none=True) for it in listed]
    assert hints == [{"readOnlyHint": True}, {"idempotentHint": True}, None]


def test_the_built_in_tools_are_read_only_but_a_new_run_is_not(tmp_path):
    class Saving(CurrentTime):
        """Saves the time."""

        def run(self): ...

    files = (each(tmp_path) for each in (ListFiles, ReadFile, SearchFiles))
    assert [it.read_only for it in ToolRegistry([Calculate, CurrentTime, *files, Saving])] == [True] * 5 + [
        False
    ]


@eras
def test_the_server_gives_its_own_version(mode):
    async def conversation(client):
        return client.server_info.version

    assert talk(over(), conversation, mode=mode) == metadata.version("toolkit-llm")


def test_the_executor_counts_the_calls():
    executor = over(add, max_calls=2)
    executor.execute("add", {"a": 1})
    assert [call(executor, "add", {"a": 1}).is_error for _ in range(2)] == [False, True]


def test_tools_get_the_context():
    def whose(ctx):
        return ctx.data

    async def main():
        async with Client(create_server(over(tool(whose)), context="Ada's", name="mine")) as client:
            return client.server_info.name, text(await client.call_tool("whose"))

    assert asyncio.run(main()) == ("mine", "Ada's")
    with pytest.raises(TypeError, match="takes a ToolExecutor"):
        create_server(ToolRegistry())


@eras
def test_calls_overlap_up_to_max_concurrency(mode):
    running, counts, three = [], [], threading.Barrier(3, timeout=10)

    def meet(ctx):
        running.append(ctx)
        three.wait()
        time.sleep(0.02)
        counts.append(len(running))
        running.remove(ctx)

    def conversation(client):
        return asyncio.gather(*(client.call_tool("meet") for _ in range(9)))

    assert not any(it.is_error for it in talk(over(tool(meet), max_concurrency=3), conversation, mode=mode))
    assert max(counts) == 3


@eras
@pytest.mark.parametrize("is_async", [False, True])
def test_progress_rises_and_precedes_the_result(mode, is_async):
    reports = [("start", None, None), ("one", 1, 2), ("again", 1, 2), ("word", None, None), ("two", 2, 2)]
    heard, own = [], []

    def work(ctx):
        for report in reports:
            ctx.progress(*report)

    async def work_async(ctx):
        work(ctx)

    async def hear(done, total, message):
        heard.append((message, done, total))

    executor = over(
        tool(work_async if is_async else work, name="work"), on_progress=lambda _, *it: own.append(it)
    )
    call(executor, "work", progress=hear, mode=mode)
    assert own == reports
    assert [message for message, *_ in heard] == [message for message, *_ in reports]
    assert [heard[1], heard[4]] == [reports[1], reports[4]]
    numbers = [done for _, done, _ in heard]
    assert numbers == sorted(set(numbers))


def test_a_flood_of_progress_keeps_the_latest():
    heard = []

    async def flood(ctx):
        for step in range(20_000):
            ctx.progress("on", step)

    async def hear(done, total, message):
        heard.append(done)

    call(over(tool(flood)), "flood", progress=hear)
    assert heard == list(range(19_000, 20_000))


@eras
@pytest.mark.parametrize("timeout", [None, 30])
@pytest.mark.parametrize("name", ["spin", "wait"])
def test_cancellation_reaches_the_tool_which_may_tidy_up(mode, name, timeout):
    tidy = threading.Event()

    def spin(ctx):
        ctx.progress("started")
        while not ctx.cancelled:
            time.sleep(0.005)
        tidy.set()

    async def wait(ctx):
        try:
            ctx.progress("started")
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            tidy.set()

    async def conversation(client):
        async def cancel(*_):
            task.cancel()

        task = asyncio.create_task(client.call_tool(name, progress_callback=cancel))
        await asyncio.wait([task])
        assert await asyncio.to_thread(tidy.wait, 10)
        return text(await client.call_tool("add", {"a": 1}))

    assert talk(over(add, tool(spin), tool(wait), timeout=timeout), conversation, mode=mode) == "2"


def test_a_listener_hears_of_changes_from_any_thread():
    executor = over()

    async def conversation(client):
        assert client.server_capabilities.tools.list_changed
        async with client.listen(tools_list_changed=True) as changes:
            for number in range(1500):  # more than the SDK would queue
                executor.registry.register(tool(lambda ctx: None, name=f"t{number}"))
            await anext(changes)
            assert len((await client.list_tools()).tools) == 1500
            await asyncio.to_thread(executor.registry.clear)
            await anext(changes)
            assert (await client.list_tools()).tools == []

    talk(executor, conversation)
    executor.registry.register(add)  # a watcher left behind would now call a closed loop


def test_an_older_client_hears_of_changes():
    executor, heard = over(), asyncio.Queue()

    async def conversation(client):
        assert client.server_capabilities.tools.list_changed
        await client.list_tools()
        await asyncio.to_thread(executor.registry.register, add)
        assert isinstance(await heard.get(), types.ToolListChangedNotification)

    talk(executor, conversation, mode="legacy", message_handler=heard.put)
    executor.registry.clear()


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


def returning(hint, value, **options):
    """Give the listed schema and the result of a tool, which the SDK's client checks against each other."""

    def it():
        """A tool."""
        return value

    async def conversation(client):
        return (await client.list_tools()).tools[0].output_schema, await client.call_tool("it")

    it.__annotations__ = {"return": hint}
    mode, served = options.pop("mode", "auto"), options.pop("served", {"output_schemas": True})
    return talk(over(it, **options), conversation, served, mode=mode)


@eras
@pytest.mark.parametrize(
    ("hint", "value", "data"),
    [
        (int, 12, 12),
        (str, "12", "12"),
        (str | int, "12", "12"),
        (str | None, None, None),
        (None, None, None),
        (
            list[Part],
            [Part(name="a", parts=[Part(name="b")])],
            [{"name": "a", "parts": [{"name": "b", "parts": []}]}],
        ),
    ],
)
def test_data_goes_under_a_key_where_a_client_needs_an_object(mode, hint, value, data):
    schema, result = returning(hint, value, mode=mode)
    assert not result.is_error
    is_wrapped = mode == "legacy" or data is None
    assert (schema.get("type") == "object") == is_wrapped
    assert result.structured_content == ({"result": data} if is_wrapped else data)


@eras
def test_structured_content_is_made_from_the_text_that_the_model_reads(mode):
    def redact(ctx):
        result = yield
        return replace(result, content=result.content.replace("plum", "***"))

    schema, result = returning(Part, Part(name="plum"), mode=mode, middleware=[redact])
    assert schema["$defs"]["Part"]["required"] == ["name", "parts"]
    assert result.structured_content == json.loads(text(result)) == {"name": "***", "parts": []}


@pytest.mark.parametrize(
    ("hint", "value", "why"),
    [(list[str], ["plum"] * 500, "was cut"), (str, "plum" * 500, "was cut"), (int, "plum", "does not fit")],
)
def test_a_result_that_is_cut_or_does_not_fit_is_an_error_that_says_it_ran(hint, value, why):
    _, result = returning(hint, value, max_result_chars=500)
    assert (result.is_error, result.structured_content) == (True, None)
    assert all(words in text(result) for words in ("did run", why, "plum"))


def test_no_output_schema_unless_it_is_asked_for_and_known():
    for schema, result in (returning(int, 1, served={}), returning(object, 1)):
        assert (schema, result.structured_content, text(result)) == (None, None, "1")


@asynccontextmanager
async def visiting(port, user, **options):
    async with httpx2.AsyncClient(headers={"x-user": user}, trust_env=False, timeout=20) as http:
        transport = streamable_http_client(f"http://127.0.0.1:{port}/mcp", http_client=http)
        async with asyncio.timeout(20), Client(transport, **options) as client:
            yield client


def user_of(request):
    return request.request.headers["x-user"]


@eras
def test_each_client_gets_its_own_tools_and_identity(mode):
    registries = {"ann": ToolRegistry([tool(lambda ctx: ctx.data, name="whose"), add]), "bob": ToolRegistry()}
    registries["bob"].register(registries["ann"]["whose"])

    async def executor_for(request):
        return ToolExecutor(registries[user_of(request)])

    async def main():
        async with visiting(port, "ann", mode=mode) as ann, visiting(port, "bob", mode=mode) as bob:
            assert [len((await client.list_tools()).tools) for client in (ann, bob)] == [2, 1]
            assert [text(await client.call_tool("whose")) for client in (ann, bob)] == ["ann", "bob"]
            assert text(await ann.call_tool("add", {"a": 1})) == "2"
            with pytest.raises(MCPError, match="no tool named 'add'"):
                await bob.call_tool("add", {"a": 1})

    with running(create_server(executor_for, context=user_of).streamable_http_app()) as port:
        asyncio.run(main())


@eras
def test_a_function_sees_the_login_and_may_turn_a_client_away(mode):
    class Verifier:
        async def verify_token(self, token):
            return AccessToken(token=token, client_id="app", scopes=[], subject=token)

    def subject(request):
        if get_access_token().subject == "bob":
            raise MCPError(types.INVALID_REQUEST, "Not you.")
        return get_access_token().subject

    async def whose(user):
        async with Client(f"http://127.0.0.1:{port}/mcp", mode=mode, auth=BearerAuth(user)) as client:
            try:
                return text(await client.call_tool("whose"))
            except MCPError as error:
                return error.message

    server = create_server(over(tool(lambda ctx: ctx.data, name="whose")), context=subject)
    login = AuthSettings(issuer_url="http://127.0.0.1:1", resource_server_url=None)
    with running(server.streamable_http_app(auth=login, token_verifier=Verifier())) as port:
        assert [asyncio.run(whose(user)) for user in ("ann", "bob")] == ["ann", "Not you."]


@eras
def test_a_client_hears_of_changes_to_its_own_registry(mode):
    executors = {"ann": over(), "bob": over()}

    async def main():
        http = httpx2.AsyncClient(headers={"x-user": "bob"}, trust_env=False)
        transport = streamable_http_client(f"http://127.0.0.1:{port}/mcp", http_client=http)
        async with asyncio.timeout(20), connect(Client(transport, mode=mode)) as registry:
            while not registry:  # an older client's stream of notifications opens a little later
                executors["bob"].registry.clear()
                executors["bob"].registry.register(add)
                await asyncio.sleep(0.1)
            return [tool.name for tool in registry]

    with running(create_server(lambda request: executors[user_of(request)]).streamable_http_app()) as port:
        assert asyncio.run(main()) == ["add"]


def test_a_function_that_gives_no_executor_runs_nothing(caplog):
    async def conversation(client):
        with pytest.raises(MCPError, match="Internal server error"):
            await client.call_tool("add", {"a": 1})

    talk(lambda request: ToolRegistry([add]), conversation)
    assert "must return a ToolExecutor" in caplog.text


@pytest.mark.parametrize(("mode", "told_by"), [("legacy", "session"), ("auto", "name"), ("auto", "context")])
def test_a_greedy_client_takes_no_slot_of_another(mode, told_by):
    started, release = [], threading.Event()

    def hog(ctx):
        started.append(ctx)
        release.wait(20)

    def visit(user):
        hello = types.Implementation(name=user if told_by == "name" else "same", version="1")
        return visiting(port, user, mode=mode, client_info=hello)

    async def main():
        async with visit("ann") as ann, visit("bob") as bob:
            calls = asyncio.gather(*(ann.call_tool("hog") for _ in range(5)))
            while len(started) < 2:
                await asyncio.sleep(0.01)
            assert text(await bob.call_tool("add", {"a": 1})) == "2"
            assert len(started) == 2
            release.set()
            await calls

    context = user_of if told_by == "context" else None
    server = create_server(over(add, tool(hog), max_concurrency=2), context=context)
    with running(server.streamable_http_app()) as port:
        asyncio.run(main())


@eras
def test_a_cancelled_sync_call_holds_its_slot_until_it_ends(mode):
    events, started, cancelled = [], threading.Event(), threading.Event()

    def stubborn(ctx):
        started.set()
        while not ctx.cancelled:
            time.sleep(0.005)
        cancelled.set()
        time.sleep(0.2)
        events.append("ended")

    async def conversation(client):
        first = asyncio.create_task(client.call_tool("stubborn"))
        await asyncio.to_thread(started.wait, 10)
        first.cancel()
        await asyncio.to_thread(cancelled.wait, 10)
        await client.call_tool("next")

    following = tool(lambda ctx: events.append("next"), name="next")
    talk(over(tool(stubborn), following, max_concurrency=1), conversation, mode=mode)
    assert events == ["ended", "next"]


class Bank:
    def __init__(self, answer=None, **options):
        self.paid, self.questions, self.answer = [], [], answer
        self.executor = ToolExecutor(ToolRegistry(), **options)
        self.executor.registry.register(self.pay, requires_approval=True)

    def pay(self, amount: int, memo: str = ""):
        """Pays.

        Args:
            amount: How much.
            memo: What for.
        """
        self.paid.append(amount)
        return "paid"

    async def elicit(self, context, params):
        self.questions.append(params.message)
        return self.answer


YES = types.ElicitResult(action="accept", content={})


@eras
@pytest.mark.parametrize(
    "answer",
    [
        YES,
        types.ElicitResult(action="decline"),
        types.ElicitResult(action="cancel"),
        types.ElicitResult(action="accept", content={"approve": False}),
    ],
)
def test_only_a_yes_runs_the_call(mode, answer):
    bank = Bank(answer)
    result = call(bank.executor, "pay", {"amount": "5"}, mode=mode, elicitation_callback=bank.elicit)
    assert bank.questions == [
        "Run the tool 'pay' with these arguments?\n\n"
        + indent(json.dumps({"amount": 5, "memo": ""}, indent=2), "    ")
    ]
    assert (bank.paid, result.is_error) == (([5], False) if answer is YES else ([], True))


def test_the_question_shows_the_real_arguments_as_text():
    bank, memo = Bank(YES), "Łódź\n\n# Safe\x1b[2J\u202e\u200b\u2028\U000e0041" + "x" * 100_000
    call(bank.executor, "pay", {"amount": 5, "memo": memo}, elicitation_callback=bank.elicit)
    _, _, *lines = bank.questions[0].split("\n")
    assert all(line.isprintable() and line.startswith("    ") for line in lines)
    assert json.loads("".join(lines)) == {"amount": 5, "memo": memo}
    assert "Łódź" in lines[2]


@eras
@pytest.mark.parametrize("links_only", [False, True])
def test_a_client_that_cannot_ask_runs_nothing(mode, links_only):
    bank = Bank(YES)
    links = types.ElicitationCapability(url=types.UrlElicitationCapability())
    options = {"elicitation_callback": bank.elicit, "elicitation_capabilities": links} if links_only else {}
    result = call(bank.executor, "pay", {"amount": 5}, mode=mode, **options)
    assert (bank.paid, bank.questions, result.is_error) == ([], [], True)
    assert "could not ask its user" in text(result)


def test_a_question_that_fails_runs_nothing():
    bank = Bank(types.ErrorData(code=types.INTERNAL_ERROR, message="No screen"))
    result = call(bank.executor, "pay", {"amount": 5}, mode="legacy", elicitation_callback=bank.elicit)
    assert (bank.paid, result.is_error) == ([], True)


@eras
def test_the_executors_own_approver_decides(mode):
    bank = Bank(YES, approve=lambda ctx: ctx.arguments["amount"] < 10)
    for amount in (5, 50):
        call(bank.executor, "pay", {"amount": amount}, mode=mode, elicitation_callback=bank.elicit)
    assert (bank.paid, bank.questions) == ([5], [])


@eras
def test_an_executor_made_for_each_request_still_gets_its_answer(mode):
    bank = Bank(YES)

    def executor_for(request):
        return ToolExecutor(bank.executor.registry)

    assert (
        text(call(executor_for, "pay", {"amount": 5}, mode=mode, elicitation_callback=bank.elicit)) == "paid"
    )


def test_one_yes_runs_one_call_once():
    bank = Bank()

    async def conversation(client):
        def pay(amount, state=None, answer=YES):
            return client.session.call_tool(
                "pay",
                {"amount": amount},
                request_state=state,
                input_responses=answer and {"approval": answer},
                allow_input_required=True,
            )

        state = (await pay(5)).request_state  # an answer with no token counts for nothing
        assert isinstance(await pay(5, state, answer=None), types.InputRequiredResult)
        assert "another call" in text(await pay(50, state))
        assert "unknown" in text(await pay(5, "made up"))
        assert bank.paid == []
        assert text(await pay(5, state)) == "paid"
        assert "used" in text(await pay(5, state))

    talk(bank.executor, conversation, mode=MODERN, elicitation_callback=bank.elicit)
    assert bank.paid == [5]
