"""Amazon Bedrock's Converse API, as boto3 speaks it."""

from collections.abc import Sequence

from toolkit.messages import ToolCall, ToolResult
from toolkit.providers.unfinished import FILTERED, INVALID, cut_off, discarded
from toolkit.providers.wire import ABSENT, Json, Rules, get, named, not_blank, sendable

RULES = Rules("anthropic")
DISCARDED = {
    "guardrail_intervened": FILTERED,
    "content_filtered": FILTERED,
    "refusal": FILTERED,
    "malformed_model_output": INVALID,
    "malformed_tool_use": INVALID,
}


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    spec = {**named(name, description), "inputSchema": {"json": parameters}}
    if strict:
        spec["strict"] = True
    return {"toolSpec": spec}


def read_calls(reply: object) -> list[ToolCall] | None:
    message = get(get(reply, "output") or reply, "message") or reply
    content = get(message, "content")
    if get(message, "role") != "assistant" or not isinstance(content, list):
        return None
    if get(message, "tool_calls", ABSENT) is not ABSENT or any(
        get(each, "type") for each in (message, *content)
    ):
        return None  # OpenAI's or Anthropic's
    calls = [
        ToolCall(get(use, "name") or "", get(use, "input"), get(use, "toolUseId"))
        for block in content
        if (use := get(block, "toolUse")) and get(use, "type") != "server_tool_use"
    ]
    reason = get(reply, "stopReason")
    if not reason or reason in ("tool_use", "end_turn"):
        return calls
    return discarded(calls, DISCARDED[reason]) if reason in DISCARDED else cut_off(calls)


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    return [{"role": "user", "content": [{"toolResult": _block(result)} for result in results]}]


def _block(result: ToolResult) -> Json:
    text, images = sendable(result)
    text = not_blank(text, result.ok)
    content: list[Json] = [{"text": text}] if text else []
    for image in images:
        kind = image.media_type.removeprefix("image/")
        content.append({"image": {"format": kind, "source": {"bytes": image.data}}})
    block: Json = {"toolUseId": result.call_id or "", "content": content}
    if not result.ok:  # some models reject the field, so a success goes without it
        block["status"] = "error"
    return block
