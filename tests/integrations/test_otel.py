import asyncio
import json
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions
from opentelemetry.trace import SpanKind, StatusCode
from pydantic import SecretStr

from tests.tools import both_ways, executor_of
from toolkit import ToolCall, ToolError, ToolExecutor, handlers
from toolkit.integrations import otel


@pytest.fixture
def provider():
    return TracerProvider(shutdown_on_exit=False)


@pytest.fixture
def spans(provider, caplog):
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    yield exporter.get_finished_spans
    assert not [record for record in caplog.get_records("call") if record.name.startswith("opentelemetry")]


def echo(text: str):
    return text


def fail(text: str):
    raise ToolError(text)


def test_a_span_follows_the_conventions_and_names_the_real_tool(provider, spans):
    executor = ToolExecutor(executor_of(echo).registry.searchable(), middleware=[otel.middleware(provider)])
    result = executor.execute("call_tool", {"name": "echo", "arguments": {"text": "plum"}}, call_id="c1")
    [span] = spans()
    assert result.content == "plum"
    assert (span.name, span.kind, span.status.status_code) == (
        "execute_tool echo",
        SpanKind.INTERNAL,
        StatusCode.UNSET,
    )
    assert span.attributes == {
        conventions.GEN_AI_OPERATION_NAME: conventions.GenAiOperationNameValues.EXECUTE_TOOL.value,
        conventions.GEN_AI_TOOL_NAME: "echo",
        conventions.GEN_AI_TOOL_TYPE: "function",
        conventions.GEN_AI_TOOL_DESCRIPTION: "Does it.",
        conventions.GEN_AI_TOOL_CALL_ID: "c1",
    }


@pytest.mark.parametrize("on_error", [None, handlers.rethrow])
@pytest.mark.parametrize(
    ("name", "arguments", "kind"),
    [
        ("fail", {"text": "plum"}, "ToolError"),
        ("fail", {"plum": 1}, "InvalidArguments"),
        ("gone", {"text": "plum"}, "UnknownToolError"),
    ],
)
def test_a_failure_records_only_its_type(provider, spans, on_error, name, arguments, kind):
    with suppress(ToolError):
        executor_of(fail, middleware=[otel.middleware(provider)], on_error=on_error).execute(name, arguments)
    [span] = spans()
    assert (span.status.status_code, span.attributes["error.type"]) == (StatusCode.ERROR, kind)
    assert "plum" not in span.to_json()


def test_a_made_up_name_stays_out_of_the_spans_name(provider, spans):
    executor_of(middleware=[otel.middleware(provider)]).execute("x" * 100_000, call_id="y" * 100_000)
    [span] = spans()
    assert span.name == "execute_tool"
    assert len(span.to_json()) < 3000


def test_content_is_recorded_when_asked(provider, spans):
    def log_in(user: str, password: SecretStr):
        return {"hello": user}

    executor = executor_of(log_in, fail, middleware=[otel.middleware(provider, record_content=True)])
    executor.execute("log_in", {"user": "Łucja", "password": "plum"})
    executor.execute("fail", {"text": "No such seat."})
    good, bad = spans()
    arguments = json.loads(good.attributes[conventions.GEN_AI_TOOL_CALL_ARGUMENTS])
    assert arguments == {"user": "Łucja", "password": "**********"}
    assert good.attributes[conventions.GEN_AI_TOOL_CALL_RESULT] == '{"hello":"Łucja"}'
    assert conventions.GEN_AI_TOOL_CALL_RESULT not in bad.attributes
    assert bad.events[0].attributes["exception.message"] == "No such seat."


@both_ways
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("timeout", [None, 10])
@pytest.mark.parametrize("name", ["plain", "awaited", "generated"])
def test_spans_nest(provider, spans, run, count, timeout, name):
    tracer = provider.get_tracer("test")

    def plain(label: str):
        tracer.start_span(label).end()

    async def awaited(label: str):
        await asyncio.sleep(0)
        plain(label)

    def generated(label: str):
        yield plain(label)

    executor = executor_of(plain, awaited, generated, timeout=timeout, middleware=[otel.middleware(provider)])
    labels = [f"c{number}" for number in range(count)]
    with tracer.start_as_current_span("request"):
        run(executor, [ToolCall(name, {"label": label}, label) for label in labels])
        plain("afterwards")

    names = {span.context.span_id: span.attributes.get("gen_ai.tool.call.id", span.name) for span in spans()}
    parents = sorted((span.name, names[span.parent.span_id]) for span in spans() if span.parent)
    calls = [(f"execute_tool {name}", "request")] * count
    assert parents == [("afterwards", "request"), *zip(labels, labels, strict=True), *calls]


def test_a_cancelled_call_ends_its_span(provider, spans):
    async def hang():
        asyncio.current_task().cancel()
        await asyncio.sleep(10)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(executor_of(hang, middleware=[otel.middleware(provider)]).aexecute("hang"))
    assert [span.attributes["error.type"] for span in spans()] == ["CancelledError"]
