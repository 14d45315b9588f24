"""Ollama's native chat API."""

from collections.abc import Sequence

from toolkit.messages import ToolCall, ToolResult
from toolkit.providers import openai_chat
from toolkit.providers.attachments import Limits, base64
from toolkit.providers.unfinished import cut_off
from toolkit.providers.wire import Json, Rules, get

RULES = Rules("ollama")
LIMITS = Limits(("image/png", "image/jpeg", "image/webp"))

define = openai_chat.define


def read_calls(reply: object) -> list[ToolCall] | None:
    message = get(reply, "message") or reply
    if get(message, "role") != "assistant" or get(message, "function_call"):
        return None
    if not isinstance(get(message, "content"), str | None):
        return None
    calls = []
    for item in get(message, "tool_calls") or ():
        function = get(item, "function")
        if not function or isinstance(get(function, "arguments"), str):  # OpenAI's
            return None
        calls.append(ToolCall(get(function, "name") or "", get(function, "arguments"), get(item, "id")))
    return calls if get(reply, "done_reason") in (None, "", "stop") else cut_off(calls)


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    return [_message(result) for result in results]


def _message(result: ToolResult) -> Json:
    message: Json = {"role": "tool", "tool_name": result.name, "content": result.content}
    if result.call_id:
        message["tool_call_id"] = result.call_id
    if result.images:
        message["images"] = [base64(image) for image in result.images]
    return message
