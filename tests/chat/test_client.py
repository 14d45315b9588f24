import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import anthropic
import openai
import pytest

from tests.loopback import STREAMS, Call, Loopback, Reply, whole
from toolkit import ApprovalRequired, InvalidApproval, ToolContext, ToolExecutor, ToolRegistry, handlers
from toolkit.chat import ChatClient

PROVIDERS = ["openai", "openai-responses", "anthropic"]
API_ERRORS = (openai.APIError, anthropic.APIError, ConnectionError)


class Rig:
    """A ChatClient on a loopback server, driven the same way whether it is sync or async."""

    def __init__(self, server, provider, is_async, streams):
        self.server, self.provider, self.is_async, self.streams = server, provider, is_async, streams
        self.ran, self.heard = [], []

    def start(self, *replies, max_rounds=10, **options):
        def note(word: str, ctx: ToolContext) -> str:
            """Take a note.

            Args:
                word: What to note.
            """
            if word == "boom":
                raise OSError
            if word == "interrupt":
                raise KeyboardInterrupt
            self.ran.append(word)
            return f"noted {word}{ctx.data or ''}"

        registry = ToolRegistry()
        registry.register(note, requires_approval=lambda ctx: ctx.arguments["word"] == "pay")
        self.server.replies += replies
        self.client = ChatClient(
            "m",
            provider=self.provider,
            executor=ToolExecutor(registry, max_concurrency=1, **options),
            system="Be brief.",
            max_rounds=max_rounds,
            base_url=self.server.base_url(self.provider),
            on_text=self.heard.append if self.streams else None,
        )

    def chat(self, text="Hi", **request):
        return (
            asyncio.run(self.client.achat(text, **request))
            if self.is_async
            else self.client.chat(text, **request)
        )

    def resume(self, approvals=None):
        return asyncio.run(self.client.aresume(approvals)) if self.is_async else self.client.resume(approvals)

    def last_sent(self):
        return json.dumps(self.server.requests[-1])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
    with Loopback() as server:
        yield server


@pytest.fixture(
    params=[(p, a, s) for p in PROVIDERS for a in (False, True) for s in (False, True)],
    ids=lambda p: f"{p[0]}{'-async' * p[1]}{'-stream' * p[2]}",
)
def rig(request, server):
    return Rig(server, *request.param)


def notes(*words, **fields):
    return Reply(calls=[Call("note", {"word": word}) for word in words], **fields)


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


def test_resume_after_approval(rig):
    rig.start(notes("a", "pay"), Reply("Paid."))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat(context="!")
    with pytest.raises(InvalidApproval):
        rig.resume({"wrong": True})
    approvals = {pause.value.pending[0].token: True}
    assert rig.ran == []
    assert rig.resume(approvals) == "Paid."
    assert "noted pay!" in rig.last_sent() and "did not run" not in rig.last_sent()
    with pytest.raises(ValueError, match="nothing to resume"):
        rig.resume(approvals)
    assert rig.ran == ["a", "pay"]


def test_new_words_after_a_pause_drop_the_calls(rig):
    rig.start(notes("pay"), Reply("Fine."))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat()
    assert rig.chat("Never mind") == "Fine."
    assert "did not run" in rig.last_sent()
    with pytest.raises(ValueError, match="nothing to resume"):
        rig.resume({pause.value.pending[0].token: True})
    assert rig.ran == []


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


def restored(rig):
    """Give the rig a new client, as another process would make, with the saved history."""
    saved, executor = json.dumps(rig.client.messages), rig.client.executor
    rig.start()
    rig.client.executor, rig.client.messages = executor, json.loads(saved)


def test_resume_from_a_restored_history(rig):
    rig.start(notes("a"), notes("b", "pay", text="Paying.", thought="Hm."), Reply("Paid."))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat()
    approvals, saved = {pause.value.pending[0].token: True}, list(rig.client.messages)
    restored(rig)
    assert rig.resume(approvals) == "Paid."
    assert "noted pay" in rig.last_sent() and "did not run" not in rig.last_sent()
    rig.client.messages = saved
    with pytest.raises(InvalidApproval):
        rig.resume(approvals)
    assert rig.ran == ["a", "b", "pay"]


@pytest.mark.parametrize(("cut", "context"), [(True, None), (False, "Ada")])
def test_a_pause_that_the_history_cannot_hold_stays_with_its_client(rig, cut, context):
    rig.start(notes("pay", "b", cut=cut))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat(context=context)
    restored(rig)
    with pytest.raises(ValueError, match="nothing to resume"):
        rig.resume({pause.value.pending[0].token: True})
    assert rig.ran == []


def test_a_restored_pause_does_not_get_the_context_of_another_conversation(server):
    rig = Rig(server, "openai", is_async=False, streams=False)
    rig.start(notes("pay"), Reply("Hello."), Reply("Paid."))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat()
    saved, rig.client.messages = rig.client.messages, []
    rig.chat(context="Ada", user="Ada")
    rig.client.messages = saved
    assert rig.resume({pause.value.pending[0].token: True}) == "Paid."
    assert "Ada" not in rig.last_sent()


def piece(arguments, name="note", **fields):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}, **fields}
    return {"role": "assistant", "tool_calls": [call]}


A, B = '{"word": "a"}', '{"word": "b"}'


@pytest.mark.parametrize(
    "deltas",
    [
        [piece(A, id="1"), piece(B, id="2")],
        [piece(A, id="1"), piece(B[:5], id="2"), piece(B[5:], None)],
        [piece(A, id="1", index=0), piece(B, id="2", index=0)],
        [piece(A, id="1", index=1), piece(B, id="2", index=2)],
        [piece(A[:5], id="1", index=0), piece(B, id="2", index=1), piece(A[5:], id="1", index=0)],
        [piece(A, id="1", index=0), None, piece(B, id="2", index=1), None],
    ],
    ids=["no index", "no index, in pieces", "one index", "from 1", "repeated name and id", "no delta"],
)
def test_the_streams_of_compatible_servers(server, monkeypatch, deltas):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    words = [[thinking], [{"type": "text", "text": "Not"}], "ed."]
    streams = iter([deltas, [{"role": "assistant", "content": each} for each in words]])

    def stream(body):
        choices = [{"index": 0, "delta": delta} for delta in next(streams)]
        choices[-1]["finish_reason"] = "stop"
        return [{**body, "object": "chat.completion.chunk", "choices": [each]} for each in choices]

    monkeypatch.setitem(STREAMS, "openai", stream)
    rig = Rig(server, "openai", is_async=False, streams=True)
    rig.start(Reply(), Reply())
    assert rig.chat() == "".join(rig.heard) == "Noted."
    assert rig.ran == ["a", "b"]
    assert [call["id"] for call in rig.client.messages[1]["tool_calls"]] == ["1", "2"]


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
