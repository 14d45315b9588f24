"""The Model Context Protocol: `tools/list` entries, and `tools/call` requests and results."""

from collections.abc import Sequence

from toolkit.messages import ToolCall, ToolResult
from toolkit.providers.attachments import base64
from toolkit.providers.wire import Json, Rules, get, named

RULES = Rules()
LIMITS = None  # the client knows what its model takes


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    return {**named(name, description), "inputSchema": parameters}


def read_calls(reply: object) -> list[ToolCall] | None:
    params, request_id = reply, None
    if get(reply, "method") == "tools/call":
        params, request_id = get(reply, "params"), get(reply, "id")
    name, arguments = get(params, "name"), get(params, "arguments")
    if not isinstance(name, str):
        return None
    if any(get(params, key) for key in ("type", "role", "input", "args")):  # another format's call or message
        return None
    return [ToolCall(name, arguments, None if request_id is None else str(request_id))]


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    return [{"content": _content(result), "isError": not result.ok} for result in results]


def _content(result: ToolResult) -> list[Json]:
    images = [
        {"type": "image", "data": base64(image), "mimeType": image.media_type} for image in result.images
    ]
    return [{"type": "text", "text": result.content}, *images] if result.content or not images else images
