"""From an MCP result to a tool's value: all that is meant for the model, and each thing once."""

from base64 import b64decode
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from mcp import types

from toolkit.errors import ToolError, service_error
from toolkit.execution.serialize import JsonText
from toolkit.integrations.mcp.duplicates import Block, is_copy, is_for_model, json_or_text, merge
from toolkit.messages import File, Image
from toolkit.schema.compile import load_and_compile
from toolkit.schema.loading import InvalidSchema
from toolkit.schema.types import Schema
from toolkit.schema.walk import DEFINITIONS

Part = str | Image | File
_WRAPPER_KEYS = ("result", "content")


def read_result(result: types.CallToolResult, output_schema: Any = None) -> Part | list[Part]:
    """Return text, or a list where there are attachments. Raise `ToolError` for an error result."""
    blocks: list[Block] = result.content
    data = _unwrapped(result.structured_content, output_schema)
    if data is not result.structured_content:  # a copy in its wrapper is not what `tool.returns` describes
        blocks = [block for block in blocks if not is_copy(block, result.structured_content)]
    if result.structured_content is not None:
        blocks = merge(blocks, data, as_json=_describes_text(output_schema) and not result.is_error)
    parts = [part for block in blocks if is_for_model(block) for part in _parts(block)]
    if blocks and not parts:
        parts = ["[The result is for the user alone, and is not shown to you.]"]
    if not result.is_error and not all(isinstance(part, str) for part in parts):
        return parts if len(parts) > 1 else parts[0]
    text = "\n".join(part if isinstance(part, str) else _left_out(part.media_type) for part in parts)
    if result.is_error:
        # The executor adds these words, and the server's executor may have done so too.
        text = text.removeprefix("Error: ").removesuffix("\nPlease fix your mistakes.")
        kind = service_error if "may have taken effect" in text else ToolError  # do not invite a second run
        raise kind(text or "The tool failed, and its server gave no reason.")
    is_json = result.structured_content is not None and text != data and json_or_text(text) == data
    return JsonText(text) if is_json else text


def _parts(block: Block) -> list[Part]:
    match block:
        case types.TextContent():
            return [block.text]
        case types.ImageContent() | types.AudioContent():
            return [_binary(block.data, block.mime_type)]
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return [_heading(resource.uri), resource.text]
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return [_heading(blob.uri), _binary(blob.blob, blob.mime_type, _file_name(blob.uri))]
    return [block.model_dump_json(by_alias=True, exclude_none=True, exclude={"meta", "icons"})]


def _heading(uri: str) -> str:
    return "[resource]" if uri.startswith("data:") else f"[resource {uri}]"  # such a URI holds the whole file


def _file_name(uri: str) -> str | None:
    path = "" if uri.startswith("data:") else uri.partition("?")[0]
    return unquote(path).rpartition("/")[2] or None


def _binary(base64: str, media_type: str | None, name: str | None = None) -> Part:
    media_type = media_type.lower() if media_type and "/" in media_type else "application/octet-stream"
    try:
        data = b64decode("".join(base64.split()), validate=True)
    except ValueError:
        return _left_out(media_type)
    if media_type.startswith("image/"):
        return Image(data, media_type)
    if media_type.startswith("text/") or media_type.partition(";")[0].endswith(("json", "xml")):
        with suppress(UnicodeDecodeError):
            return data.decode()
    return File(data, media_type, name)


def _left_out(media_type: str) -> str:
    return f"[Content of type {media_type} could not be passed on.]"


# Output schemas. Before protocol 2026-07-28, `structuredContent` had to be an object. So many servers wrap
# their value, as in `{"result": 7}`, while their text is the bare value. `tool.returns` describes the text.


def _describes_text(output_schema: Any) -> bool:
    """Say whether a result's text can be taken to be the JSON of its data."""
    if not (output_schema and isinstance(output_schema, dict)):
        return False
    properties = output_schema.get("properties")
    if _is_wrapper(output_schema) or not (isinstance(properties, dict) and len(properties) == 1):
        return True
    [(key, member)] = properties.items()
    holds_text = isinstance(member, dict) and member.get("type") == "string"
    return key not in _WRAPPER_KEYS and not holds_text


def text_schema(output_schema: Any) -> Schema | None:
    if not _describes_text(output_schema):
        return None
    try:
        schema, _ = load_and_compile(output_schema)
        if _is_wrapper(output_schema):
            definitions = {section: schema[section] for section in DEFINITIONS if section in schema}
            schema, _ = load_and_compile(definitions | schema["properties"]["result"])
    except InvalidSchema, KeyError, TypeError:
        return None
    return schema or None


def _unwrapped(data: Any, output_schema: Any) -> Any:
    """Return the part of `structuredContent` that `text_schema` describes."""
    is_wrapped = isinstance(data, dict) and data.keys() == {"result"} and _is_wrapper(output_schema)
    return data["result"] if is_wrapped else data


def _is_wrapper(output_schema: Any) -> bool:
    """FastMCP marks its wrappers. Those of the official Python SDK are known by their shape."""
    match output_schema:
        case {"x-fastmcp-wrap-result": True}:
            return True
        case {
            "properties": {
                "result": {"type": "string"} | {"items": {"type": "string" | "integer" | "number"}}
            }
        }:
            return False  # the SDK sends text as it is, and such a list an item a line
        case {"required": ["result"], "properties": {"result": _, **others}}:
            return not others
    return False
