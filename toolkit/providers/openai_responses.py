"""OpenAI's Responses API."""

from collections.abc import Sequence

from toolkit.messages import ToolCall, ToolResult
from toolkit.providers import openai_chat
from toolkit.providers.unfinished import cut_off, is_whole_object
from toolkit.providers.wire import ABSENT, Json, data_url, get, named, sendable

RULES = openai_chat.RULES._replace(max_strict_tools=None)
MAX_TEXT = 10_485_760
FINISHED = (None, "", "completed")
CUT_OFF = ("incomplete", "in_progress", "failed", "cancelled")


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    # Without "strict": False, the API would make every optional parameter required.
    return {"type": "function", **named(name, description), "parameters": parameters, "strict": strict}


def read_calls(reply: object) -> list[ToolCall] | None:
    items = get(reply, "output")
    if not isinstance(items, list):
        items = reply if isinstance(reply, list) else [reply]
        if items and not any(map(_is_output_item, items)):
            return None
    calls = [_call(item) for item in items if get(item, "type") == "function_call"]
    return cut_off(calls) if calls and _is_unfinished(get(reply, "status"), calls[-1].arguments) else calls


def _call(item: object) -> ToolCall:
    arguments = get(item, "arguments")
    incomplete = _is_unfinished(get(item, "status"), arguments)
    return ToolCall(get(item, "name") or "", arguments, get(item, "call_id"), incomplete=incomplete)


def _is_unfinished(status: object, arguments: object) -> bool:
    return status not in FINISHED and (status in CUT_OFF or not is_whole_object(arguments))


def _is_output_item(item: object) -> bool:
    if get(item, "type") == "function_call":  # Gemini's has no `call_id`, and an object for its arguments
        return bool(get(item, "call_id")) or isinstance(get(item, "arguments"), str)
    if get(item, "type") != "message":
        return bool(get(item, "type") == "reasoning")
    kinds = {get(part, "type") for part in get(item, "content")}
    return kinds <= {"output_text", "refusal"} and get(item, "stop_reason", ABSENT) is ABSENT


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    return [
        {"type": "function_call_output", "call_id": result.call_id or "", "output": _output(result)}
        for result in results
    ]


def _output(result: ToolResult) -> str | list[Json]:
    text, images = sendable(result)
    if not images and len(text) <= MAX_TEXT:
        return text
    parts = [{"type": "input_text", "text": text[at : at + MAX_TEXT]} for at in range(0, len(text), MAX_TEXT)]
    return parts + [{"type": "input_image", "image_url": data_url(image)} for image in images]
