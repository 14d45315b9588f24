"""Anthropic's Messages API."""

from collections.abc import Sequence

from toolkit.messages import File, Image, ToolCall, ToolResult
from toolkit.providers.attachments import IMAGES, PDF, TEXT, Limits, base64
from toolkit.providers.unfinished import FILTERED, INVALID, cut_off, discarded, is_from_stream
from toolkit.providers.wire import ABSENT, Json, Rules, get, named, not_blank

DISCARDED = {"refusal": FILTERED, "schema_enforcement_failed": INVALID}
RULES = Rules(strict_dialect="anthropic", max_strict_tools=256)
LIMITS = Limits((*IMAGES, PDF, TEXT))


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    tool = named(name, description)
    tool["input_schema"] = parameters
    if strict:
        tool["strict"] = True
    return tool


def read_calls(reply: object) -> list[ToolCall] | None:
    stop_reason = get(reply, "stop_reason")
    is_message = get(reply, "role") == "assistant" and get(reply, "tool_calls", ABSENT) is ABSENT
    if not (stop_reason or is_message):
        return None
    content = get(reply, "content")
    calls = []
    for block in () if isinstance(content, str) else content:
        kind = get(block, "type")
        if kind == "tool_use" and not get(block, "toolset_name"):  # a toolset's call is not for our tools
            calls.append(ToolCall(get(block, "name") or "", get(block, "input"), get(block, "id")))
        elif kind in (None, "output_text", "refusal"):  # Bedrock's blocks, and OpenAI's
            return None
    if stop_reason == "tool_use" or not (stop_reason or is_from_stream(reply)):
        return calls
    return discarded(calls, DISCARDED[stop_reason]) if stop_reason in DISCARDED else cut_off(calls)


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    return [{"role": "user", "content": [_block(result) for result in results]}]


def _block(result: ToolResult) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": result.call_id or ""}
    if result.echo:
        block.update(result.echo)
    text = not_blank(result.content, result.ok)
    if result.images or result.files:
        words = [{"type": "text", "text": text}] if text else []
        block["content"] = [*words, *map(_image, result.images), *map(_document, result.files)]
    elif text:
        block["content"] = text
    if not result.ok:
        block["is_error"] = True
    return block


def _image(image: Image) -> Json:
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": image.media_type, "data": base64(image)},
    }


def _document(file: File) -> Json:
    if file.media_type == TEXT:
        source = {"type": "text", "media_type": TEXT, "data": not_blank(file.data.decode(), ok=True)}
    else:
        source = {"type": "base64", "media_type": PDF, "data": base64(file)}
    block: Json = {"type": "document", "source": source}
    if file.name:
        block["title"] = file.name
    return block
