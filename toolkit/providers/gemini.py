"""Google's Gemini API. We read snake case and camel case, and write the latter, which the SDK takes too."""

from collections.abc import Sequence

from toolkit.messages import File, Image, ToolCall, ToolResult
from toolkit.providers.attachments import MP3, PDF, TEXT, WAV, Limits, base64
from toolkit.providers.unfinished import MALFORMED, cut_off
from toolkit.providers.wire import Json, Rules, get, named

RULES = Rules("gemini", group="functionDeclarations")
# Vertex AI can stream a call in pieces, which these fields mark.
PIECE_FIELDS = ("will_continue", "willContinue", "partial_args", "partialArgs")
# Stands for a call that the API could not parse, and so left out of the reply.
UNPARSED_CALL = ToolCall("", echo={"unparsed": True})
AUDIO = (WAV, MP3, "audio/aiff", "audio/aac", "audio/ogg", "audio/flac")
# As base64, 14 MB is within a request of 20 MB.
LIMITS = Limits(("image/png", "image/jpeg", "image/webp", PDF, TEXT, *AUDIO), max_bytes=14_000_000)


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    return {**named(name, description), "parametersJsonSchema": parameters}


def read_calls(reply: object) -> list[ToolCall] | None:
    candidates = get(reply, "candidates")
    if not candidates and (candidates == [] or get(reply, "prompt_feedback") or get(reply, "promptFeedback")):
        return []  # the prompt was blocked
    candidate = candidates[0] if candidates else reply
    content = get(candidate, "content") or reply
    parts = get(content, "parts")
    if not candidates and get(content, "role") != "model" and (parts is None or get(content, "role")):
        return None
    calls = []
    for part in parts or ():
        if call := get(part, "function_call") or get(part, "functionCall"):
            is_piece = any(get(call, field) for field in PIECE_FIELDS)
            calls.append(
                ToolCall(get(call, "name") or "", get(call, "args"), get(call, "id"), incomplete=is_piece)
            )
    reason = get(candidate, "finish_reason") or get(candidate, "finishReason")
    if reason in (None, "STOP", "FINISH_REASON_UNSPECIFIED"):
        return calls
    if reason in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"):
        return cut_off(calls or [UNPARSED_CALL], MALFORMED)
    return cut_off(calls)


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    contents = [{"role": "user", "parts": [_part(result) for result in results]}]
    following: list[Json] = []  # a function response cannot hold audio
    for result in results:
        if audio := [_inline(file) for file in result.files if file.media_type in AUDIO]:
            following += [{"text": f"From tool {result.name}:"}, *audio]
    return [*contents, {"role": "user", "parts": following}] if following else contents


def _part(result: ToolResult) -> Json:
    if result.echo == UNPARSED_CALL.echo:  # the API rejects a function response that has no call
        return {"text": result.content}
    return {"functionResponse": _response(result)}


def _response(result: ToolResult) -> Json:
    # Text, not the value: a "$ref" key anywhere in the response would be rejected.
    response: Json = {"name": result.name, "response": {"output" if result.ok else "error": result.content}}
    if result.call_id:
        response["id"] = result.call_id
    documents = [file for file in result.files if file.media_type not in AUDIO]
    if result.images or documents:
        response["parts"] = [*map(_inline, result.images), *map(_inline, documents)]
    return response


def _inline(item: Image | File) -> Json:
    return {"inlineData": {"mimeType": item.media_type, "data": base64(item)}}
