"""One OpenTelemetry span for each call, by the GenAI conventions for `execute_tool`."""

from collections.abc import Generator
from typing import Any

from pydantic_core import to_json

from toolkit.context import ToolContext
from toolkit.errors import needs_extra
from toolkit.execution.middleware import Middleware
from toolkit.execution.truncate import clip, truncate
from toolkit.messages import ToolResult

with needs_extra("otel"):
    from opentelemetry import trace

_MAX_LABEL_CHARS = 256  # a model chooses the call's id, and the name of a tool that does not exist
_MAX_CONTENT_CHARS = 50_000


def middleware(
    tracer_provider: trace.TracerProvider | None = None, *, record_content: bool = False
) -> Middleware:
    """Return a middleware for `ToolExecutor(middleware=[...])`.

    Args:
        tracer_provider: Where the spans go. The default is the global provider.
        record_content: Whether to record arguments, results and exceptions, all of which may hold secrets.
    """
    tracer = trace.get_tracer("toolkit", tracer_provider=tracer_provider)

    def traced(ctx: ToolContext[Any]) -> Generator[None, ToolResult]:
        tool = ctx.tool
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.type": "function",
            "gen_ai.tool.name": clip(ctx.tool_name, _MAX_LABEL_CHARS),
            "gen_ai.tool.description": tool.description if tool else "",
            "gen_ai.tool.call.id": clip(str(ctx.call_id or ""), _MAX_LABEL_CHARS),
        }
        with tracer.start_as_current_span(
            f"execute_tool {tool.name}" if tool else "execute_tool",  # backends group spans by name
            attributes={key: value for key, value in attributes.items() if value},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            with_content = record_content and span.is_recording()
            if with_content and ctx.arguments:
                span.set_attribute("gen_ai.tool.call.arguments", _as_json(ctx.arguments))
            try:
                result = yield
            except BaseException as error:
                _mark_failed(span, error, with_content)
                raise
            if not result.ok:
                _mark_failed(span, result.error, with_content)
            elif with_content:
                span.set_attribute("gen_ai.tool.call.result", truncate(result.content, _MAX_CONTENT_CHARS))

    return traced


def _as_json(arguments: dict[str, Any]) -> str:
    text = to_json(arguments, serialize_unknown=True, bytes_mode="base64", inf_nan_mode="strings").decode()
    return clip(text, _MAX_CONTENT_CHARS)


def _mark_failed(span: trace.Span, error: BaseException | None, with_content: bool) -> None:
    span.set_status(trace.StatusCode.ERROR)
    span.set_attribute("error.type", "_OTHER" if error is None else type(error).__qualname__)
    if with_content and error is not None:
        span.record_exception(error)
