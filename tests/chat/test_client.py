import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import anthropic
import openai
import pytest

from tests.chat.rig import PROVIDERS, Rig, notes, restored
from tests.loopback import Call, Loopback, Reply, whole
from tests.tools import documented
from toolkit import (
    ApprovalRequired,
    File,
    Image,
    ToolError,
    ToolExecutor,
    ToolRegistry,
    handlers,
)
from toolkit.chat import ChatClient, Usage

API_ERRORS = (openai.APIError, anthropic.APIError, ConnectionError)


def test_a_conversation(rig):
    first = notes("a", "b", text="One moment.", thought="Let me think.")
    rig.start(first, notes("c"), Reply("All noted."), Reply("Bye."))
    assert rig.chat(context="!", metadata={"user_id": "u"}) == "All noted."
    assert rig.ran == ["a", "b", "c"]
    assert all(f"noted {word}!" in rig.last_sent() for word in "abc")
    assert rig.last_sent().count("Be brief.") == 1
    assert [request["metadata"] for request in rig.server.requests] == [{"user_id": "u"}] * 3
    assert rig.heard == (["One m", "oment", ".", "All n", "oted."] if rig.streams else [])

    body = whole(rig.provider, first)
    turn = body.get("output") or [body["choices"][0]["message"] if "choices" in body else body]
    if rig.provider == "anthropic":
        turn = [{"role": "assistant", "content": body["content"]}]
    assert rig.client.messages[1 : 1 + len(turn)] == turn

    saved = json.dumps(rig.client.messages)
    assert json.loads(saved) == rig.client.messages
    rig.start()
    rig.client.messages = json.loads(saved)
    assert rig.chat() == "Bye."
    assert "noted c!" in rig.last_sent()


def test_the_last_request_turns_tools_off(rig):
    rig.start(notes("a"), notes("b"), notes("c", text="Enough."), Reply("Bye."), max_rounds=2)
    forced, off = ({"type": "any"}, {"type": "none"}) if rig.provider == "anthropic" else ("required", "none")
    assert rig.chat(tool_choice=forced) == "Enough."
    assert [request.get("tool_choice") for request in rig.server.requests] == [forced, None, off]
    assert rig.server.requests[-1]["tools"]
    assert rig.chat() == "Bye."
    assert rig.ran == ["a", "b"]


def test_a_call_that_was_cut_off_does_not_run(rig):
    rig.start(notes("a", "b", cut=True), Reply("Sor", cut=True))
    assert rig.chat() == "Sor"
    assert rig.ran == ["a"]


@pytest.mark.parametrize("provider", PROVIDERS[:2])
def test_broken_arguments_go_back_as_json(server, provider):
    rig = Rig(server, provider, is_async=False, streams=False)
    rig.start(Reply(calls=[Call("note", '{"word": "a')]), Reply("Sorry."))
    assert rig.chat() == "Sorry."
    assert json.dumps(json.dumps({"invalid_json": '{"word": "a'})) in rig.last_sent()
    assert rig.ran == []


def test_a_turn_that_says_nothing_is_not_sent_back(rig):
    rig.start(Reply(), Reply(thought="Hm", cut=True), Reply("Hello."))
    assert [rig.chat(), rig.chat(), rig.chat()] == ["", "", "Hello."]


def test_a_failed_request_keeps_the_results(rig):
    failure = notes("b", broken=True) if rig.streams else Reply("No.", status=400)
    rig.start(failure, notes("a"), failure, Reply("Done."))
    with pytest.raises(API_ERRORS):
        rig.chat()
    assert rig.client.messages == []
    with pytest.raises(API_ERRORS):
        rig.chat()
    assert rig.resume() == "Done."
    assert rig.ran == ["a"] and "noted a" in rig.last_sent()
    with pytest.raises(ValueError, match="nothing to resume"):
        rig.resume()


@pytest.mark.parametrize(("word", "error"), [("interrupt", KeyboardInterrupt), ("boom", OSError)])
def test_an_interrupt_keeps_the_results_as_the_model_would_see_them(rig, word, error):
    def redact(ctx):
        result = yield
        return replace(result, content=result.content.replace("secret", "***"))

    rig.start(notes("secret", word), Reply("Done."), middleware=[redact], on_error=handlers.rethrow)
    with pytest.raises(error):
        rig.chat()
    assert rig.chat("Go on") == "Done."
    assert rig.ran == ["secret"]
    assert "noted ***" in rig.last_sent() and rig.last_sent().count("was interrupted") == 1


@pytest.mark.parametrize("provider", PROVIDERS)
def test_cancelling_keeps_the_results(server, provider):
    async def main():
        async def quick() -> str:
            """Finish."""
            return "finished"

        async def slow() -> None:
            """Get cancelled."""
            await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.Event().wait()

        executor = ToolExecutor(ToolRegistry([slow, quick]))
        async with server.client(provider, is_async=True) as sdk:
            client = ChatClient("m", provider=provider, executor=executor, client=sdk)
            task = asyncio.create_task(client.achat("Hi"))
            with pytest.raises(asyncio.CancelledError):
                await task
            return await client.aresume()

    server.replies += [Reply(calls=[Call("slow"), Call("quick")]), Reply("Done.")]
    assert asyncio.run(main()) == "Done."
    assert "finished" in str(server.requests[-1]) and "was interrupted" in str(server.requests[-1])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_no_tools_and_a_sync_client_inside_an_event_loop(server, provider):
    async def main():
        with pytest.raises(TypeError, match=r"use chat\(\)"):
            await client.achat("Hi")
        return client.chat("Hi")

    server.replies.append(Reply("Hello."))
    with server.client(provider) as sdk:
        client = ChatClient(
            "m", provider=provider, executor=ToolExecutor(ToolRegistry()), max_rounds=0, client=sdk
        )
        assert asyncio.run(main()) == "Hello."
    assert server.requests[0].keys().isdisjoint({"tools", "tool_choice"})


def test_mistakes_are_named(server, monkeypatch):
    with pytest.raises(ValueError, match="Unknown provider 'gemini'"):
        ChatClient("m", provider="gemini")
    with pytest.raises(ValueError, match="not both"):
        ChatClient("m", client=object(), base_url=server.url)
    with pytest.raises(TypeError, match="sets 'stream' itself"):
        ChatClient("m", base_url=server.url).chat("Hi", stream=True)
    with pytest.raises(TypeError, match=r"use achat\(\)"):
        ChatClient("m", client=server.client("openai", is_async=True)).chat("Hi")
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(ImportError, match=r"toolkit-llm\[chat\]"):
        ChatClient("m", provider="anthropic")


def test_importing_loads_no_sdk():
    code = "import sys, toolkit.chat; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"openai", "anthropic", "rich", "toolkit.providers.strict"}.isdisjoint(loaded.split())


@pytest.mark.parametrize("provider", PROVIDERS)
def test_half_of_a_surrogate_pair_does_not_end_the_conversation(provider):
    with Loopback(Reply("x\ud83d"), Reply("fine")) as server:
        client = ChatClient("model", provider=provider, client=server.client(provider))
        client.chat("one")
        assert client.chat("two") == "fine"


def test_an_async_on_text_is_awaited():
    heard = []

    async def on_text(text):
        await asyncio.sleep(0)
        heard.append(text)

    with Loopback(Reply("Hello there")) as server:
        asyncio.run(ChatClient("m", client=server.client("openai", True), on_text=on_text).achat("Hi"))
    assert "".join(heard) == "Hello there"


def test_a_wrong_client_or_executor_is_named():
    with Loopback() as server, pytest.raises(TypeError, match="Anthropic does not fit provider='openai'"):
        ChatClient("m", client=server.client("anthropic"))
    with pytest.raises(TypeError, match="Wrap a registry"):
        ChatClient("m", executor=ToolRegistry())


def test_an_answer_that_was_cut_off_is_marked(rig):
    rig.start(Reply("The first ha", cut=True), Reply("Whole."))
    assert (rig.chat(), rig.client.cut_off) == ("The first ha", True)
    assert (rig.chat(), rig.client.cut_off) == ("Whole.", False)


@pytest.mark.parametrize("reason", ["error", "not_invented_yet"])
def test_an_unknown_stop_reason_counts_as_cut_off(rig, reason):
    blank = Call("note", {} if rig.provider == "anthropic" else "")
    rig.start(Reply(calls=[Call("note", {"word": "a"}), blank], reason=reason), Reply("Sor", reason=reason))
    assert (rig.chat(), rig.client.cut_off, rig.ran) == ("Sor", True, ["a"])
    assert rig.last_sent().count("was cut off") == 1


@pytest.mark.parametrize("text", ['{"word": "a"', '{"word": "a", "ctx', '["a"'])
def test_a_stream_that_ends_inside_the_arguments(server, text):
    rig = Rig(server, "anthropic", is_async=False, streams=True)
    rig.start(Reply("Wait.", [Call("note", text), Call("note", {"word": "b"})]), Reply("Done."))
    assert (rig.chat(), rig.ran) == ("Done.", ["b"])
    assert rig.client.messages[1]["content"][1]["input"] == {"invalid_json": text}
    assert "was cut off" in rig.last_sent()


@pytest.fixture(params=[False, True], ids=["whole", "stream"])
def claude(request, server):
    return Rig(server, "anthropic", is_async=False, streams=request.param)


def test_a_refusal_ends_the_turn_and_is_not_sent_again(claude):
    claude.start(notes("a", "b", text="Well", reason="refusal"), Reply("Hello."))
    assert (claude.chat("Do harm"), claude.client.cut_off) == ("Well", True)
    assert (claude.chat(), claude.client.cut_off, claude.ran) == ("Hello.", False, [])
    assert "harm" not in claude.last_sent()


def test_the_model_may_repeat_a_reply_that_missed_its_schema(claude):
    claude.start(notes("a", "b", reason="schema_enforcement_failed"), notes("c"), Reply("Done."))
    assert (claude.chat(), claude.ran) == ("Done.", ["c"])
    assert claude.last_sent().count("none of its calls ran") == 2


def test_the_call_of_a_toolset_is_answered_and_does_not_run(claude):
    theirs = Call("note", {"word": "a"}, fields={"toolset_name": "browser"})
    claude.start(Reply(calls=[theirs, Call("note", {"word": "b"})]), Reply("Done."))
    assert (claude.chat(), claude.ran) == ("Done.", ["b"])
    assert "'browser' is not available" in claude.last_sent()


def allowed(mode):
    return {"mode": mode, "tools": [{"type": "function", "name": "note"}]}


ONE_AT_A_TIME = {"disable_parallel_tool_use": True}


@pytest.mark.parametrize("in_extra_body", [False, True])
@pytest.mark.parametrize(
    ("provider", "first", "later"),
    [
        ("openai", "any", None),
        ("openai", "auto", "auto"),
        ("openai", {"function": {"name": "note"}}, None),
        ("openai", {"type": "custom", "custom": {"name": "note"}}, None),
        ("openai", *({"type": "allowed_tools", "allowed_tools": allowed(m)} for m in ("required", "auto"))),
        ("openai-responses", *({"type": "allowed_tools", **allowed(m)} for m in ("required", "auto"))),
        ("openai-responses", {"type": "file_search"}, None),
        ("anthropic", {"type": "tool", "name": "note", **ONE_AT_A_TIME}, {"type": "auto", **ONE_AT_A_TIME}),
    ],
)
def test_a_call_is_forced_only_in_the_first_round(server, provider, first, later, in_extra_body):
    rig = Rig(server, provider, is_async=False, streams=False)
    rig.start(notes("a"), Reply("Done."))
    request = {"tool_choice": first}
    rig.chat(**{"extra_body": request} if in_extra_body else request)
    assert [each.get("tool_choice") for each in server.requests] == [first, later]
    assert request == {"tool_choice": first}


def test_usage_is_summed_over_the_clients_life(rig):
    rig.start(notes("a"), Reply("Done."), Reply("No.", status=400), Reply("Bye."))
    assert rig.client.usage == Usage(0, 0)
    rig.chat()
    assert (rig.client.usage.input_tokens, rig.client.usage.output_tokens) == (20, 6)
    rig.client.messages = []
    with pytest.raises(API_ERRORS):
        rig.chat()
    rig.chat()
    assert rig.client.usage == Usage(30, 9)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("provider", PROVIDERS[:2])
def test_a_server_that_counts_no_tokens(server, provider, streams):
    rig = Rig(server, provider, is_async=False, streams=streams)
    rig.start(Reply("Hello.", fields={"usage": None}))
    assert (rig.chat(), rig.client.usage) == ("Hello.", Usage(0, 0))


def submit(score: int):
    if score < 0:
        raise ToolError("Too low.")
    return {"score": score}


def test_the_success_of_a_tool_in_stop_at_ends_the_turn(rig):
    failures = [Call("submit", {"score": -1}), Call("submit", {"score": "high"})]
    last = [Call("functions.Submit", {"score": 7}), Call("note", {"word": "a"}), Call("submit", {"score": 8})]
    rig.start(Reply(calls=failures), Reply(calls=last), Reply("Bye."), tools=[submit], stop_at=["submit"])
    assert (rig.chat(), rig.ran, len(rig.server.requests)) == ('{"score":7}', ["a"], 2)
    assert rig.chat() == "Bye."
    assert "noted a" in rig.last_sent()


def test_stop_at_sees_through_call_tool_and_warns_of_a_wrong_name(server):
    executor = ToolExecutor(ToolRegistry([documented(submit)]).searchable())
    options = {"executor": executor, "base_url": server.base_url("openai")}
    server.replies.append(Reply(calls=[Call("call_tool", {"name": "submit", "arguments": '{"score": 1}'})]))
    assert ChatClient("m", stop_at="submit", **options).chat("Hi") == '{"score":1}'
    with pytest.warns(UserWarning, match="'stop_at' names 'sumbit'"):
        ChatClient("m", stop_at=["sumbit"], **options)


def test_attachments_are_counted_over_the_saved_conversation(rig):
    def look():
        return [File(b"%PDF-1.7", "application/pdf"), *[Image(b"\x89PNG", "image/png")] * 11]

    rig.start(Reply(calls=[Call("look")]), Reply("One."), Reply(calls=[Call("look")]), Reply(), tools=[look])
    rig.chat()
    restored(rig)
    rig.chat()
    assert [rig.last_sent().count(text) for text in ("iVBORw==", "may hold 20 images", "JVBERi0x")] == [
        20,
        2,
        2,
    ]


SERVER_TOOL = [{"type": "code_execution_20250825", "name": "code_execution"}]


def boxed(reply, expires="2999-01-01T00:00:00Z"):
    return replace(reply, fields={"container": {"id": "box", "expires_at": expires}})


def containers(rig):
    return [request.get("container") for request in rig.server.requests]


def test_the_container_stays_with_its_conversation(claude):
    claude.start(boxed(notes("pay")), notes("a"), *[Reply("Done.")] * 5)
    with pytest.raises(ApprovalRequired) as pause:
        claude.chat()
    restored(claude)
    claude.resume({pause.value.pending[0].token: True})
    claude.chat(tools=SERVER_TOOL, container={"skills": []})
    claude.chat(tools=SERVER_TOOL, container="mine")
    claude.chat("Nothing here can run code.")
    claude.client.messages = []
    claude.chat(tools=SERVER_TOOL)
    assert containers(claude) == [None, "box", "box", {"skills": [], "id": "box"}, "mine", None, None]


def test_a_new_turn_does_not_ask_for_an_expired_container(claude):
    claude.start(boxed(Reply("Done."), expires="2020-01-01T00:00:00Z"), Reply("Bye."))
    claude.chat(tools=SERVER_TOOL)
    claude.chat(tools=SERVER_TOOL)
    assert containers(claude) == [None, None]


def test_the_executors_subclass_runs_the_calls(rig):
    class Forbidding(ToolExecutor):
        def execute_all(self, calls, **options):
            raise PermissionError

        aexecute_all = execute_all

    rig.start(notes("a"))
    rig.client.executor = Forbidding(rig.client.executor.registry)
    with pytest.raises(PermissionError):
        rig.chat()
    assert rig.ran == []
