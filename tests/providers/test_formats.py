"""The pure functions, against the SDKs' own types."""

import json
from collections.abc import Iterator
from functools import cache

import anthropic.types as anthropic
import botocore.session
import mcp.types as mcp
import ollama
import pytest
from botocore.validate import validate_parameters
from google.genai import interactions
from google.genai import types as gemini
from jsonschema import Draft202012Validator
from openai.types import chat, responses
from pydantic import TypeAdapter

from tests.corpus import corpus_registry, load_tools
from tests.loopback import Call, Reply, whole
from tests.tools import executor_of
from toolkit import Image, Tool, ToolCall, ToolDefinitionError, ToolResult
from toolkit.providers import FORMATS, format_results, format_tools, parse_calls

CHAT_FORMATS = [format for format in FORMATS if format != "mcp"]
STRICT_FORMATS = ("openai", "openai-responses", "anthropic", "bedrock")
PNG = Image(b"\x89PNG\xff\xfe", "image/png")
TWO_CALLS = [Call("add", {"a": 1}, "c1"), Call("ping", {}, "c2")]
RESULTS = [
    ToolResult("c1", "add", "2"),
    ToolResult("c2", "add", "No.", ok=False),
    ToolResult("c3", "add", ""),
    ToolResult("c4", "add", "", ok=False),
    ToolResult("c5", "plot", "A plot.", images=(PNG, Image(b"<svg/>", "image/svg+xml"))),
    ToolResult("c6", "plot", "", images=(PNG,)),
]
SDK_TYPES = {  # a reply, a tool, a result
    "openai": (chat.ChatCompletion, chat.ChatCompletionFunctionToolParam, chat.ChatCompletionMessageParam),
    "openai-responses": (
        responses.Response,
        responses.FunctionToolParam,
        responses.response_input_item_param.FunctionCallOutput,
    ),
    "anthropic": (anthropic.Message, anthropic.ToolParam, anthropic.MessageParam),
    "gemini": (gemini.GenerateContentResponse, gemini.Tool, gemini.Content),
    "mcp": (mcp.CallToolRequestParams, mcp.Tool, mcp.CallToolResult),
    "ollama": (ollama.ChatResponse, ollama.Tool, ollama.Message),
    "gemini-interactions": (interactions.Interaction, interactions.Function, interactions.FunctionResultStep),
}
adapter = cache(TypeAdapter)


def consume(value):
    """pydantic checks an Iterable field only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            consume(item)


@cache
def converse_shape():
    return botocore.session.get_session().get_service_model("bedrock-runtime").shape_for("ConverseRequest")


def validate(format, tools=(), results=()):
    if format == "bedrock":
        config = {"toolConfig": {"tools": tools}} if tools else {}
        return validate_parameters({"modelId": "m", "messages": list(results), **config}, converse_shape())
    if format == "ollama":  # the client wraps the images, and leaves out the ids and schema keywords it lacks
        results = [each | {"images": [{"value": it} for it in each.get("images", ())]} for each in results]
    extra = "ignore" if format == "ollama" else "forbid"
    for kind, values in zip(SDK_TYPES[format][1:], (tools, results), strict=True):
        consume(adapter(list[kind]).validate_python(values, extra=extra))


def forms(format, reply):
    """Every way to hand over one reply: the whole ones, and those that are only the message."""
    wholes = [whole(format, reply)]
    if format != "bedrock":
        parsed = SDK_TYPES[format][0].model_validate(wholes[0])
        wholes += [parsed, parsed.model_dump(), parsed.model_dump(mode="json", exclude_none=True)]
    messages = []
    for each in wholes:
        match format, each:
            case "openai", {"choices": [{"message": message}]} | chat.ChatCompletion(
                choices=[chat.chat_completion.Choice(message=message)]
            ):
                messages.append(message)
            case "openai-responses", {"output": items} | responses.Response(output=items):
                messages.append(items)
            case "anthropic", {"content": content} | anthropic.Message(content=content):
                messages.append({"role": "assistant", "content": content})
            case "gemini", {"candidates": [{"content": content}]}:
                messages += [content, gemini.Content.model_validate(content)]
            case "ollama", _:
                messages.append(each["message"])
            case "gemini-interactions", {"steps": steps} | interactions.Interaction(steps=steps):
                messages.append(steps)
            case "bedrock", _:
                messages += [each["output"], each["output"]["message"]]
    return wholes, messages


def tool(name="t", description="Does it.", **schema):
    return Tool.from_schema(name, description, {"type": "object", **schema}, lambda arguments: arguments)


@pytest.mark.parametrize("format", CHAT_FORMATS)
def test_every_form_of_a_reply_is_read(format):
    wholes, messages = forms(format, Reply("Wait.", TWO_CALLS, thought="Hm."))
    arguments = json.dumps if format.startswith("openai") else dict
    for reply in wholes + messages:
        assert parse_calls(reply, format) == [
            ToolCall(c.name, arguments(c.arguments), None if format == "ollama" else c.id) for c in TWO_CALLS
        ]
    wholes, messages = forms(format, Reply("Hello."))
    for reply in wholes + messages:
        assert parse_calls(reply, format) == []


@pytest.mark.parametrize("format", CHAT_FORMATS)
def test_only_the_last_call_of_a_cut_reply_is_incomplete(format):
    for reply in forms(format, Reply(calls=TWO_CALLS, cut=True))[0]:
        assert [call.incomplete for call in parse_calls(reply, format)] == [False, True]
    assert parse_calls(whole(format, Reply("Hel", cut=True)), format) == []


@pytest.mark.parametrize(("sent", "asked"), [(a, b) for a in CHAT_FORMATS for b in FORMATS if a != b])
def test_a_reply_in_another_format_is_an_error(sent, asked):
    replies = forms(sent, Reply("Hello."))[0]
    for reply in (Reply(calls=TWO_CALLS), Reply("Wait.", TWO_CALLS, thought="Hm.")):
        wholes, messages = forms(sent, reply)
        # Some servers that copy OpenAI send the very message that Ollama does.
        replies += wholes if sent == "ollama" else wholes + messages
    for reply in replies:
        with pytest.raises(ValueError, match=f"not a reply in the '{asked}' format. Pass format='{sent}'"):
            parse_calls(reply, asked)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "reply",
    [
        None,
        "Hello.",
        {},
        7,
        {"role": "user", "content": "Hi", "parts": []},
        {"error": {"message": "No."}},
        {"choices": [{"delta": {"role": "assistant"}}]},
        {"choices": 3, "candidates": {"a": 1}, "output": 3},
        {"role": "assistant", "content": None, "function_call": {"name": "add", "arguments": "{}"}},
        [{"type": "tool_use", "id": "c1", "name": "add", "input": {}}],
    ],
)
def test_what_is_no_reply_is_an_error(reply, format):
    with pytest.raises(ValueError, match="is not a reply"):
        parse_calls(reply, format)


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("openai", {"choices": []}),
        ("openai", {"role": "assistant", "tool_calls": [{"id": "c", "type": "custom", "custom": {}}]}),
        ("openai-responses", {"output": [{"type": "web_search_call"}]}),
        ("anthropic", {"role": "assistant", "content": [{"type": "server_tool_use", "name": "web_search"}]}),
        ("gemini", gemini.GenerateContentResponse(prompt_feedback={"block_reason": "SAFETY"})),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}),
        ("gemini-interactions", interactions.Interaction(status="queued")),
        ("ollama", ollama.ChatResponse(message={"role": "assistant"}, done=True, done_reason="load")),
        ("bedrock", {"role": "assistant", "content": [{"toolUse": {"type": "server_tool_use"}}]}),
    ],
)
def test_replies_with_nothing_for_us_to_run(format, reply):
    assert parse_calls(reply, format) == []


def test_the_earlier_calls_of_a_stored_interaction_are_not_read():
    a, b, c = whole("gemini-interactions", Reply(calls=[Call("ping", id=id) for id in "abc"]))["steps"]
    steps = [a, {"type": "user_input"}, b, {"type": "function_result", "call_id": "b", "result": ""}, c]
    calls = parse_calls({"status": "requires_action", "steps": steps}, "gemini-interactions")
    assert calls == [ToolCall("ping", {}, "c")]


def test_responses_gets_the_caller_and_namespace_back():
    def ping():
        return "pong"

    fields = {"caller": {"type": "program", "caller_id": "p"}, "namespace": "net"}
    calls = [Call("ping", fields=fields), Call("unknown", fields=fields), Call("ping", fields=fields)]
    for reply in forms("openai-responses", Reply(calls=calls, cut=True))[0]:
        outputs = executor_of(ping).respond(reply, "openai-responses")
        assert [{key: output[key] for key in fields} for output in outputs] == [fields] * 3
        validate("openai-responses", results=outputs)


def test_a_chat_result_without_an_id_has_its_tools_name():
    assert format_results([ToolResult(None, "add", "2")]) == [
        {"role": "tool", "tool_call_id": "", "name": "add", "content": "2"}
    ]


def test_mcp_requests():
    params = mcp.CallToolRequestParams(name="add", arguments={"a": 1})
    for request in (params, params.model_dump(), mcp.CallToolRequest(params=params)):
        assert parse_calls(request, "mcp") == [ToolCall("add", {"a": 1})]
    request = {"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": {"name": "ping"}}
    assert parse_calls(request, "mcp") == [ToolCall("ping", None, "0")]
    for format in CHAT_FORMATS:
        with pytest.raises(ValueError, match="Pass format='mcp'"):
            parse_calls(params, format)


@pytest.mark.parametrize("format", FORMATS)
def test_results_fit_the_sdk(format):
    validate(format, results=format_results(RESULTS, format))
    assert format_results([], format) == []


def test_error_flags():
    failure = [ToolResult("c", "add", "No.", ok=False)]
    assert {format: format_results(failure, format)[0] for format in FORMATS} == {
        "openai": {"role": "tool", "tool_call_id": "c", "content": "No."},
        "openai-responses": {"type": "function_call_output", "call_id": "c", "output": "No."},
        "anthropic": {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": "No.", "is_error": True}],
        },
        "gemini": {
            "role": "user",
            "parts": [{"functionResponse": {"id": "c", "name": "add", "response": {"error": "No."}}}],
        },
        "bedrock": {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "No."}], "status": "error"}}],
        },
        "mcp": {"content": [{"type": "text", "text": "No."}], "isError": True},
        "ollama": {"role": "tool", "tool_name": "add", "tool_call_id": "c", "content": "No."},
        "gemini-interactions": {
            "type": "function_result",
            "call_id": "c",
            "name": "add",
            "result": "No.",
            "is_error": True,
        },
    }


@pytest.mark.parametrize("format", CHAT_FORMATS)
def test_an_image_is_sent_or_else_named(format):
    sent = repr(format_results(RESULTS, format))
    assert sent.count(repr(PNG.data) if format == "bedrock" else "iVBOR//+") == 2
    assert "A plot.\\n[An image of type image/svg+xml could not be sent.]" in sent


def test_responses_splits_text_that_is_too_long_for_one_string():
    text = "x" * 10_485_760 + "end"
    [item] = format_results([ToolResult("c", "read", text)], "openai-responses")
    assert [part["text"] for part in item["output"]] == [text[:-3], "end"]


@pytest.mark.parametrize(
    ("format", "strict"), [(f, False) for f in FORMATS] + [(f, True) for f in STRICT_FORMATS]
)
def test_corpus_tools_fit_the_sdk(format, strict):
    foreign = [
        Tool.from_schema(r["name"], r["description"], r["parameters"], lambda a: a) for r in load_tools()
    ]
    for each in [*corpus_registry()[0], *foreign, tool(description=None)]:
        try:
            offered = format_tools([each], format, strict=strict)
        except ToolDefinitionError as error:
            assert strict and str(error).endswith("it takes any JSON.")
        else:
            validate(format, offered)
    assert format_tools([], format, strict=strict) == []


def test_responses_is_told_not_to_be_strict():
    assert format_tools([tool()], "openai-responses")[0]["strict"] is False


@pytest.mark.parametrize(("format", "limit"), [("openai", 128), ("anthropic", 256)])
def test_too_many_strict_tools(format, limit):
    tools = [tool(f"t{number}") for number in range(limit + 2)]
    assert len(format_tools(tools, format)) == limit + 2
    assert len(format_tools(tools[:limit], format, strict=True)) == limit
    with pytest.raises(ToolDefinitionError, match=f"^Tool 't{limit}' is the first past the {limit} [^\n]*"):
        format_tools(tools, format, strict=True)


def test_bad_options():
    with pytest.raises(ValueError, match=r"Unknown format 'claude'. The formats are 'openai', "):
        format_tools([], "claude")
    with pytest.raises(ValueError, match="The 'gemini' format has no strict mode"):
        format_tools([], "gemini", strict=True)
    with pytest.raises(ValueError, match="'strict' must be True, False or 'auto', not 'yes'"):
        format_tools([], strict="yes")


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("section", ["$defs", "definitions"])
def test_one_name_never_has_two_definitions(section, strict):
    def listing(name, kind):
        nested = {"$ref": f"#/{section}/List"}
        items = {"type": "array", "items": {"anyOf": [{"type": kind}, nested]}}
        return tool(name, properties={"default": nested}, **{section: {"List": items}})

    tools = [listing("a", "string"), listing("b", "integer"), listing("c", "string")]
    schemas = [each["function"]["parameters"] for each in format_tools(tools, strict=strict)]
    first_wins = schemas[2]["$defs"] | schemas[1]["$defs"] | schemas[0]["$defs"]
    assert first_wins.keys() == {"List", "List_b"}
    validators = [Draft202012Validator(schema | {"$defs": first_wins}) for schema in schemas]
    assert [each.is_valid({"default": [[1]]}) for each in validators] == [False, True, False]
