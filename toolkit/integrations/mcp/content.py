"""From an MCP result to a tool's value. What a model cannot be sent is named in its place."""

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any

from mcp import types

from toolkit.errors import ToolError
from toolkit.messages import Image


def read_result(result: types.CallToolResult) -> str | Image | list[str | Image]:
    """Return text, or a list where there are images. Raise `ToolError` for an error result."""
    parts = [part for block in result.content for part in _parts(block)]
    if result.structured_content is not None and not _repeats(result.structured_content, parts):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False, separators=(",", ":")))
    if not result.is_error and any(isinstance(part, Image) for part in parts):
        return parts if len(parts) > 1 else parts[0]
    text = "\n".join(part if isinstance(part, str) else _left_out(part.media_type) for part in parts)
    if result.is_error:
        # The executor adds these words, and the server's executor may have done so too.
        text = text.removeprefix("Error: ").removesuffix("\nPlease fix your mistakes.")
        raise ToolError(text or "The tool failed, and its server gave no reason.")
    return text


def _parts(block: types.ContentBlock) -> list[str | Image]:
    match block:
        case types.TextContent():
            return [block.text]
        case types.ImageContent() | types.AudioContent():
            return [_binary(block.data, block.mime_type)]
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return [f"[resource {resource.uri}]", resource.text]
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return [f"[resource {blob.uri}]", _binary(blob.blob, blob.mime_type)]
    return [block.model_dump_json(by_alias=True, exclude_none=True, exclude={"meta", "icons"})]


def _binary(base64: str, media_type: str | None) -> str | Image:
    media_type = (media_type or "application/octet-stream").lower()
    with suppress(ValueError):
        if media_type.startswith("image/"):
            return Image(b64decode("".join(base64.split()), validate=True), media_type)
        if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
            return b64decode(base64).decode()
    return _left_out(media_type)


def _left_out(media_type: str) -> str:
    return f"[Content of type {media_type} could not be passed on.]"


def _repeats(data: Any, parts: list[str | Image]) -> bool:
    """Servers send most data twice: as text too, whole or an item a block, and without a `result` wrapper."""
    texts = [part for part in parts if isinstance(part, str)]
    values = [_parsed(text) for text in texts]
    said = [*texts, *values, texts, values] if texts else []
    return any(data in (each, {"result": each}) for each in said)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
