"""The Model Context Protocol: `tools/list` entries, and `tools/call` requests and results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote

from toolkit.messages import File, Image, ToolCall, ToolResult
from toolkit.providers.attachments import base64
from toolkit.providers.wire import Json, Rules, get, named

if TYPE_CHECKING:
    from toolkit.tool import Tool

RULES = Rules()
LIMITS = None  # the client knows what its model takes
_WITHOUT_AUDIO = "2024-11-05"


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    return {**named(name, description), "inputSchema": parameters}


def annotations(tool: "Tool") -> Json:
    """Only true hints are listed. `readOnlyHint: false` would also mark the tool as destructive."""
    hints = {"readOnlyHint": tool.read_only, "idempotentHint": tool.idempotent}
    true = {hint: True for hint, holds in hints.items() if holds}
    return {"annotations": true} if true else {}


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
    return [write_result(result) for result in results]


def write_result(result: ToolResult, version: str | None = None) -> Json:
    """`version` is the client's protocol, where that is known."""
    blocks = [_media("image", image) for image in result.images]
    for number, file in enumerate(result.files, 1):
        kind = file.media_type.partition("/")[0].lower()
        has_block = kind == "image" or (kind == "audio" and version != _WITHOUT_AUDIO)
        blocks.append(_media(kind, file) if has_block else _resource(file, number))
    if result.content or not blocks:
        blocks.insert(0, {"type": "text", "text": result.content})
    return {"content": blocks, "isError": not result.ok}


def _media(kind: str, attachment: Image | File) -> Json:
    return {"type": kind, "data": base64(attachment), "mimeType": attachment.media_type}


def _resource(file: File, number: int) -> Json:
    """A resource needs a URI. A `file:` one would claim that the file is on a disk."""
    uri = f"attachment:///{number}/{quote(file.name or '', safe='', errors='replace')}"
    return {"type": "resource", "resource": {"uri": uri, "mimeType": file.media_type, "blob": base64(file)}}
