"""Each official SDK holds a conversation with a server that rejects what the hosted API does."""

import asyncio
from typing import Literal

import pytest

from tests.loopback import Call, Loopback, Reply
from toolkit import File, Image, ToolError, ToolExecutor, ToolRegistry


def forecast(city: str, days: int = 3, unit: Literal["C", "F"] = "C") -> dict:
    """Forecast the weather.

    Args:
        city: Where.
        days: How far ahead.
        unit: The scale.
    """
    if city == "Atlantis":
        raise ToolError("No such city.")
    return {"$ref": city, "days": days, "unit": unit}


def awkward(kind: Literal["empty", "blank", "png", "svg", "files"]) -> object:
    """Return something that is hard to send.

    Args:
        kind: What.
    """
    images = {"png": Image(b"\x89PNG\xff\xfe", "image/png"), "svg": Image(b"<svg/>", "image/svg+xml")}
    files = [
        File(b"%PDF-1.7", "application/pdf", "a.pdf"),
        File(b"ID3", "audio/mpeg"),
        File(b"{}", "text/json"),
    ]
    return {"files": files, "empty": "", "blank": " \n", **images}[kind]


def ask_openai(client, messages, tools):
    reply = client.chat.completions.create(model="m", messages=messages, tools=tools)
    return reply, [reply.choices[0].message]


def ask_responses(client, messages, tools):
    reply = client.responses.create(model="m", input=messages, tools=tools)
    return reply, reply.output


def ask_anthropic(client, messages, tools):
    reply = client.messages.create(model="m", max_tokens=99, messages=messages, tools=tools)
    return reply, [{"role": "assistant", "content": reply.content}]


def ask_gemini(client, messages, tools):
    reply = client.models.generate_content(model="m", contents=messages, config={"tools": tools})
    return reply, [reply.candidates[0].content]


def ask_bedrock(client, messages, tools):
    reply = client.converse(modelId="m", messages=messages, toolConfig={"tools": tools})
    return reply, [reply["output"]["message"]]


def ask_ollama(client, messages, tools):
    reply = client.chat("m", messages, tools=tools)
    return reply, [reply.message]


def ask_interactions(client, messages, tools):
    reply = client.interactions.create(model="m", input=messages, tools=tools, store=False)
    return reply, reply.steps


HI = {"role": "user", "content": "Hi"}
SDKS = {
    "openai": (ask_openai, HI),
    "openai-responses": (ask_responses, HI),
    "anthropic": (ask_anthropic, HI),
    "gemini": (ask_gemini, {"role": "user", "parts": [{"text": "Hi"}]}),
    "bedrock": (ask_bedrock, {"role": "user", "content": [{"text": "Hi"}]}),
    "ollama": (ask_ollama, HI),
    "gemini-interactions": (
        ask_interactions,
        {"type": "user_input", "content": [{"type": "text", "text": "Hi"}]},
    ),
}
REGISTRY = ToolRegistry([forecast, awkward])


@pytest.mark.parametrize(
    ("format", "strict"),
    [(f, False) for f in SDKS] + [(f, True) for f in ("openai", "openai-responses", "anthropic", "bedrock")],
)
def test_two_rounds_of_calls(format, strict):
    first = [
        Call("forecast", {"city": "Łódź", "days": None}),
        Call("forecast", {"city": "Atlantis"}),
        Call("no"),
    ]
    second = [Call("awkward", {"kind": kind}) for kind in ("png", "empty", "blank", "svg", "files", "files")]
    second.append(Call("forecast", {"city": "Par"}))
    ask, question = SDKS[format]
    executor, messages = ToolExecutor(REGISTRY), [question]
    with Loopback(Reply("Wait.", first, "Hm."), Reply(calls=second, cut=True), Reply("Done.")) as server:
        client = server.client(format)
        for _ in range(3):
            reply, turn = ask(client, messages, REGISTRY.schemas(format, strict=strict))
            answers = executor.respond(reply, format)
            assert asyncio.run(executor.arespond(reply, format)) == answers
            messages += [*turn, *answers]
        client.close()
    assert answers == []
    sent = repr(server.requests[-1])
    assert '{"$ref":"Łódź","days":3,"unit":"C"}' in sent
    assert "No such city." in sent and "How far ahead." in sent
    assert '"$ref":"Par"' not in sent
    assert sent.count("JVBERi0xLjc=") == (0 if format == "ollama" else 2)


@pytest.mark.parametrize("format", SDKS)
def test_the_server_rejects_a_call_without_a_result(format):
    ask, question = SDKS[format]
    messages, tools = [question], REGISTRY.schemas(format)
    with Loopback(Reply(calls=[Call("forecast")]), Reply("Done.")) as server:
        client = server.client(format)
        turn = ask(client, messages, tools)[1]
        with pytest.raises(Exception, match="Rejected: a call without a result"):
            ask(client, messages + turn, tools)
        client.close()
