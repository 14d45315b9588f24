"""OpenAI's Chat Completions, and the servers that copy it."""

from collections.abc import Sequence

from toolkit.messages import ToolCall, ToolResult
from toolkit.providers.unfinished import cut_off, is_from_stream, maybe_cut_off
from toolkit.providers.wire import COMBINATORS, Json, Rules, data_url, get, named, sendable

# Proxies pass on the last four from other APIs.
FINISHED = ("stop", "tool_calls", "function_call", "STOP", "end_turn", "tool_use", "stop_sequence")
CUT_OFF = ("length", "content_filter")
RULES = Rules("openai", max_strict_tools=128, not_at_root=COMBINATORS | {"enum", "const", "not"})


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    function = named(name, description)
    function["parameters"] = parameters
    if strict:
        function["strict"] = True
    return {"type": "function", "function": function}


def read_calls(reply: object) -> list[ToolCall] | None:
    choices = get(reply, "choices")
    if choices == []:
        return []
    if not choices and get(reply, "done") is not None:  # Ollama's, whose stop reason would go unseen
        return None
    choice = choices[0] if choices else reply
    message = get(choice, "message") or reply
    items = get(message, "tool_calls")
    if not items:
        return [] if _says_words(message, whole=bool(choices)) else None
    calls = []
    for item in items:
        if function := get(item, "function"):
            calls.append(ToolCall(get(function, "name") or "", get(function, "arguments"), get(item, "id")))
        elif get(item, "type") != "custom":  # a custom tool is the caller's own to answer
            return None
    reason = get(choice, "finish_reason")
    if reason in FINISHED or not (reason or is_from_stream(reply)):
        return calls
    return cut_off(calls) if reason in CUT_OFF else maybe_cut_off(calls)


def _says_words(message: object, whole: bool) -> bool:
    """Tell a turn without calls from another format's message, whose calls would go unseen."""
    if get(message, "role") != "assistant" or get(message, "function_call"):
        return False
    content = get(message, "content")
    parts = content if isinstance(content, list) else ()
    return whole or (not get(message, "type") and all(get(p, "type") in ("text", "refusal") for p in parts))


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    messages: list[Json] = []
    shown: list[Json] = []
    for result in results:
        text = result.content
        if result.images:  # a tool message holds only text, so they follow the last one
            text, images = sendable(result)
            if images:
                text = text or "The images follow."
                shown.append({"type": "text", "text": f"From call {result.call_id} of tool {result.name}:"})
                shown += [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
        messages.append({"role": "tool", "tool_call_id": result.call_id or "", "content": text})
    return [*messages, {"role": "user", "content": shown}] if shown else messages
