"""A call that the model did not finish never runs, and the model is told so."""

import pytest
from google.genai import types as gemini

from tests.loopback import STREAMS, Call, Loopback, Reply, whole
from tests.tools import executor_of
from toolkit.providers import format_results, parse_calls


@pytest.fixture
def ran():
    return []


@pytest.fixture
def executor(ran):
    def purge(days: int = 0):
        ran.append(days)

    return executor_of(purge, max_concurrency=1)


def purges(*arguments, **fields):
    return Reply(calls=[Call("purge", each) for each in arguments], **fields)


@pytest.mark.parametrize("format", ["openai", "openai-responses"])
@pytest.mark.parametrize("reason", ["error", "abort", "model_length", "not_invented_yet"])
@pytest.mark.parametrize(
    "text", ["", " ", "null", '"{}"', '{"days": 3', '{"days": 3,}', '{}{"da', "{'days': 3}"]
)
def test_under_an_unknown_reason_only_a_whole_object_runs(executor, ran, format, reason, text):
    answers = executor.respond(whole(format, purges('{"days": 1}', text, reason=reason)), format)
    assert "cut off" in str(answers[1])
    executor.respond(whole(format, purges('{"days": 2}', reason=reason)), format)
    assert ran == [1, 2]


@pytest.mark.parametrize("format", ["anthropic", "gemini", "bedrock", "ollama", "gemini-interactions"])
def test_parsed_arguments_do_not_show_that_a_call_is_whole(executor, ran, format):
    executor.respond(whole(format, purges({"days": 1}, {"days": 2}, reason="not_invented_yet")), format)
    assert ran == [1]


@pytest.mark.parametrize("reason", [None, "", "stop", "tool_calls", "end_turn"])
def test_a_finished_call_needs_no_arguments(executor, ran, reason):
    reply = whole("openai", purges(""))
    reply["choices"][0]["finish_reason"] = reason
    executor.respond(reply)
    assert ran == [0]


def test_each_item_of_a_response_has_its_own_status():
    states = [("", "completed"), ("", "aborted"), ("{}", "aborted"), ("{}", "incomplete")]
    reply = Reply(calls=[Call("purge", text, fields={"status": status}) for text, status in states])
    calls = parse_calls(whole("openai-responses", reply), "openai-responses")
    assert [call.incomplete for call in calls] == [False, True, False, True]


@pytest.mark.parametrize(
    ("format", "reason", "why"),
    [
        ("anthropic", "refusal", "safety filter"),
        ("anthropic", "schema_enforcement_failed", "malformed"),
        ("bedrock", "guardrail_intervened", "safety filter"),
        ("bedrock", "content_filtered", "safety filter"),
        ("bedrock", "malformed_model_output", "malformed"),
        ("bedrock", "malformed_tool_use", "malformed"),
    ],
)
def test_no_call_of_a_discarded_reply_runs(executor, ran, format, reason, why):
    [answer] = executor.respond(whole(format, purges({"days": 1}, {"days": 2}, reason=reason)), format)
    assert [why in str(result) for result in answer["content"]] == [True, True]
    assert ran == []


@pytest.mark.parametrize("content", [None, {}, {"role": "model", "parts": [{"text": "Wait."}]}])
def test_gemini_is_told_of_a_malformed_call_in_words(executor, content):
    reply = {"candidates": [{"content": content, "finishReason": "MALFORMED_FUNCTION_CALL"}]}
    text = "Error: The call was malformed, so it did not run.\nPlease fix your mistakes."
    for each in (reply, gemini.GenerateContentResponse.model_validate(reply)):
        results = executor.execute_all(parse_calls(each, "gemini"))
        assert format_results(results, "gemini") == [{"role": "user", "parts": [{"text": text}]}]


@pytest.mark.parametrize("piece", [{"willContinue": True}, {"partialArgs": [{"jsonPath": "$.days"}]}])
def test_a_piece_of_a_gemini_call_does_not_run(executor, ran, piece):
    assert executor.respond(
        {"role": "model", "parts": [{"functionCall": {"name": "purge", **piece}}]}, "gemini"
    )
    assert ran == []


def test_the_call_of_a_toolset_is_left_to_its_owner(executor, ran):
    reply = Reply(calls=[Call("purge", fields={"toolset_name": "browser"})])
    assert (executor.respond(whole("anthropic", reply), "anthropic"), ran) == ([], [])


@pytest.mark.parametrize(("format", "length"), [("openai", 2), ("anthropic", 4)])
def test_a_stream_that_broke_off_in_the_sdks_own_helper(executor, ran, monkeypatch, format, length):
    stream = STREAMS[format]
    monkeypatch.setitem(STREAMS, format, lambda body: list(stream(body))[:length])
    request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    with Loopback(purges({"days": 365})) as server, server.client(format) as client:
        if format == "openai":
            with client.chat.completions.stream(**request) as events:
                reply = events.get_final_completion()
        else:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
    assert "cut off" in str(executor.respond(reply, format))
    assert ran == []
