"""OpenAI's Responses API."""

from collections.abc import Sequence

from toolkit.messages import File, ToolCall, ToolResult
from toolkit.providers import openai_chat
from toolkit.providers.attachments import DOCX, IMAGES, MP3, PDF, PPTX, TEXT, WAV, XLSX, Limits, data_url
from toolkit.providers.unfinished import cut_off, is_whole_object
from toolkit.providers.wire import ABSENT, Json, get, named

RULES = openai_chat.RULES._replace(max_strict_tools=None)
MAX_TEXT = 10_485_760
FINISHED = (None, "", "completed")
CUT_OFF = ("incomplete", "in_progress", "failed", "cancelled")
DOCUMENTS = {PDF: ".pdf", TEXT: ".txt", "text/csv": ".csv", DOCX: ".docx", XLSX: ".xlsx", PPTX: ".pptx"}
LIMITS = Limits((*IMAGES, *DOCUMENTS, WAV, MP3, "audio/mp4", "audio/webm", "audio/ogg"))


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
    return ToolCall(
        get(item, "name") or "", arguments, get(item, "call_id"), incomplete=incomplete, echo=_echo(item)
    )


def _echo(item: object) -> Json | None:
    """Give the fields of a call that the API wants back in its output."""
    echo: Json = {}
    if caller := get(item, "caller"):
        echo["caller"] = caller if isinstance(caller, dict) else caller.model_dump(exclude_none=True)
    if namespace := get(item, "namespace"):
        echo["namespace"] = namespace
    return echo or None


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
    return [_item(result) for result in results]


def _item(result: ToolResult) -> Json:
    item = {"type": "function_call_output", "call_id": result.call_id or "", "output": _output(result)}
    return {**item, **result.echo} if result.echo else item


def _output(result: ToolResult) -> str | list[Json]:
    text = result.content
    if not (result.images or result.files) and len(text) <= MAX_TEXT:
        return text
    parts = [{"type": "input_text", "text": text[at : at + MAX_TEXT]} for at in range(0, len(text), MAX_TEXT)]
    parts += [{"type": "input_image", "image_url": data_url(image)} for image in result.images]
    return parts + [_file(file) for file in result.files]


def _file(file: File) -> Json:
    if file.media_type in DOCUMENTS:
        return {"type": "input_file", **openai_chat.file_fields(file, DOCUMENTS[file.media_type])}
    return {"type": "input_audio", "audio_url": data_url(file)}
