"""Google's Gemini API. We read snake case and camel case, and write the latter, which the SDK takes too."""

from collections.abc import Sequence

from toolkit.messages import ToolCall, ToolResult
from toolkit.providers.wire import Json, Rules, base64, cut_off, get, named, sendable

RULES = Rules(group="functionDeclarations")
IMAGES = ("image/png", "image/jpeg", "image/webp")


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
            more = bool(get(call, "will_continue") or get(call, "willContinue"))
            calls.append(
                ToolCall(get(call, "name") or "", get(call, "args"), get(call, "id"), incomplete=more)
            )
    finish_reason = get(candidate, "finish_reason") or get(candidate, "finishReason")
    return calls if finish_reason in (None, "STOP", "FINISH_REASON_UNSPECIFIED") else cut_off(calls)


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    return [{"role": "user", "parts": [{"functionResponse": _response(result)} for result in results]}]


def _response(result: ToolResult) -> Json:
    text, images = sendable(result, IMAGES)
    # Text, not the value: a "$ref" key anywhere in the response would be rejected.
    response: Json = {"name": result.name, "response": {"output" if result.ok else "error": text}}
    if result.call_id:
        response["id"] = result.call_id
    if images:
        response["parts"] = [{"inlineData": {"mimeType": i.media_type, "data": base64(i)}} for i in images]
    return response
