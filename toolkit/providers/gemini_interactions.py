"""Google's Interactions API."""

from collections.abc import Sequence

from toolkit.messages import File, Image, ToolCall, ToolResult
from toolkit.providers import gemini
from toolkit.providers.attachments import base64
from toolkit.providers.unfinished import cut_off
from toolkit.providers.wire import Json, Rules, get, named

RULES = Rules("gemini")
FINISHED = (None, "", "completed", "requires_action")
LIMITS = gemini.LIMITS


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    return {"type": "function", **named(name, description), "parameters": parameters}


def read_calls(reply: object) -> list[ToolCall] | None:
    steps = _steps(reply)
    if steps is None:
        return None
    # A stored interaction also lists earlier turns, whose calls must not run again.
    calls: list[ToolCall] = []
    for step in steps:
        match get(step, "type"):
            case "function_call":
                calls.append(ToolCall(get(step, "name") or "", get(step, "arguments"), get(step, "id")))
            case "function_result":
                calls = [call for call in calls if call.id != get(step, "call_id")]
            case "user_input":
                calls = []
    return calls if get(reply, "status") in FINISHED else cut_off(calls)


def _steps(reply: object) -> list[object] | None:
    """Take an interaction, its steps or one step."""
    steps = get(reply, "steps")
    if isinstance(steps, list):
        return steps
    if get(reply, "status") and all(get(reply, key) is None for key in ("type", "output", "outputs")):
        return []  # an interaction that is queued or has failed may have no steps
    steps = reply if isinstance(reply, list) else [reply]
    return steps if not steps or any(map(_is_models_step, steps)) else None


def _is_models_step(step: object) -> bool:
    if get(step, "type") == "function_call":
        return get(step, "call_id") is None  # OpenAI's Responses has one
    return get(step, "type") in ("model_output", "thought")


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    return [_step(result) for result in results]


def _step(result: ToolResult) -> Json:
    step: Json = {"type": "function_result", "call_id": result.call_id or "", "name": result.name}
    if result.images or result.files:
        words = [{"type": "text", "text": result.content}] if result.content else []
        step["result"] = [*words, *map(_attachment, result.images), *map(_attachment, result.files)]
    else:
        step["result"] = result.content
    if not result.ok:
        step["is_error"] = True
    return step


def _attachment(item: Image | File) -> Json:
    kind = item.media_type.partition("/")[0]
    if kind not in ("image", "audio"):
        kind = "document"
    return {"type": kind, "mime_type": item.media_type, "data": base64(item)}
