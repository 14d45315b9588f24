"""OpenAI's Chat Completions, and the servers that copy it."""

from collections.abc import Sequence

from toolkit.messages import File, ToolCall, ToolResult
from toolkit.providers.attachments import IMAGES, MP3, PDF, WAV, Limits, base64, data_url
from toolkit.providers.unfinished import cut_off, is_from_stream, maybe_cut_off
from toolkit.providers.wire import Json, Rules, get, named

# Proxies pass on the last four from other APIs.
FINISHED = ("stop", "tool_calls", "function_call", "STOP", "end_turn", "tool_use", "stop_sequence")
CUT_OFF = ("length", "content_filter")
RULES = Rules(strict_dialect="openai", max_strict_tools=128)
AUDIO = {WAV: "wav", MP3: "mp3"}
LIMITS = Limits((*IMAGES, PDF, *AUDIO))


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
        return [] if _is_text_turn(message, whole=bool(choices)) else None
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


def _is_text_turn(message: object, whole: bool) -> bool:
    """Tell a turn without calls from another format's message, whose calls would go unseen."""
    if get(message, "role") != "assistant" or get(message, "function_call"):
        return False
    content = get(message, "content")
    parts = content if isinstance(content, list) else ()
    return whole or (not get(message, "type") and all(get(p, "type") in ("text", "refusal") for p in parts))


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    messages: list[Json] = []
    following: list[Json] = []  # a tool message holds only text, so attachments follow the last one
    for result in results:
        message = {"role": "tool", "tool_call_id": result.call_id or "", "content": result.content}
        if not result.call_id:  # a chat template then pairs it with its call by name
            message["name"] = result.name
        if result.images or result.files:
            message["content"] = result.content or f"The {'files' if result.files else 'images'} follow."
            following.append({"type": "text", "text": f"From call {result.call_id} of tool {result.name}:"})
            following += [{"type": "image_url", "image_url": {"url": data_url(it)}} for it in result.images]
            following += map(_file, result.files)
        messages.append(message)
    return [*messages, {"role": "user", "content": following}] if following else messages


def _file(file: File) -> Json:
    if file.media_type in AUDIO:
        return {
            "type": "input_audio",
            "input_audio": {"data": base64(file), "format": AUDIO[file.media_type]},
        }
    return {"type": "file", "file": file_fields(file, ".pdf")}


def file_fields(file: File, extension: str) -> Json:
    """The API needs a name, and reads the type from its extension."""
    name = file.name or "file"
    return {
        "filename": name if name.lower().endswith(extension) else name + extension,
        "file_data": data_url(file),
    }
