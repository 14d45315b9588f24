"""How a model gives a file: by its content, and never by a path, so that no local file is read."""

from base64 import b64decode
from fnmatch import fnmatchcase
from mimetypes import guess_type
from typing import Any

from toolkit.errors import ToolError
from toolkit.integrations.openapi.media_types import BINARY, essence, is_media_type
from toolkit.messages import File
from toolkit.schema.types import Schema

_TEXT = {"type": "string", "description": "The file's content, as text. It is not a path."}
_DETAILS = {
    "content": {"type": "string"},
    "encoding": {"type": "string", "enum": ["text", "base64"], "default": "text"},
    "media_type": {"type": "string"},
}
_FILENAME = {"filename": {"type": "string", "pattern": r"^[^/\\]+$"}}


def upload_schema(*, has_name: bool) -> Schema:
    properties = _DETAILS | _FILENAME if has_name else _DETAILS
    detailed = {"type": "object", "properties": properties, "required": ["content"]}
    return {"anyOf": [_TEXT, detailed | {"additionalProperties": False}]}


def marks_a_file(schemas: list[Schema]) -> bool:
    """Say whether the parts of a schema describe raw bytes, in the way of any version."""
    if any("contentEncoding" in part for part in schemas):
        return False
    return any(
        part.get("format") == "binary" or part.get("type") == "file" or "contentMediaType" in part
        for part in schemas
    )


def read_upload(key: str, value: Any, accepted: list[str]) -> File:
    """Read a value that fits `upload_schema`. `accepted` has media types, or ranges such as `image/*`."""
    fields = value if isinstance(value, dict) else {"content": value}
    content, name = fields.get("content"), fields.get("filename")
    if not isinstance(content, str) or not isinstance(name, str | None):
        raise ToolError(f"'{key}' is a file, so it needs its content as a string.")
    if fields.get("encoding") == "base64":
        try:
            data = b64decode("".join(content.split()), validate=True)
        except ValueError:
            raise ToolError(f"The content of '{key}' is not valid base64.") from None
    else:
        data = content.encode()
    return File(data, _media_type(key, fields.get("media_type"), name, accepted or ["*/*"]), name)


def _media_type(key: str, given: object, name: str | None, accepted: list[str]) -> str:
    def is_accepted(media_type: str) -> bool:
        return any(fnmatchcase(media_type, essence(each)) or each == BINARY for each in accepted)

    if given is not None:
        if not (is_media_type(essence(given)) and is_accepted(essence(given))):
            raise ToolError(f"The 'media_type' of '{key}' must be one that fits {', '.join(accepted)}.")
        return essence(given)
    guessed = guess_type(name)[0] if name else None
    if guessed and is_accepted(guessed):
        return guessed
    return next((each for each in accepted if "*" not in each), BINARY)
