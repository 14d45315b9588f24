"""Reads the media types of a request body, and chooses the one that fits a value."""

from contextlib import suppress
from typing import Any

from toolkit.integrations.openapi import media_types
from toolkit.integrations.openapi.document import Document, Fields, get, types_of
from toolkit.integrations.openapi.media import (
    ANY_PART,
    BinaryMedia,
    FormMedia,
    JsonMedia,
    Media,
    MultipartMedia,
    Payload,
    SequenceMedia,
    TextMedia,
)
from toolkit.integrations.openapi.media_types import FORM, JSON_PATCH, essence
from toolkit.integrations.openapi.schemas import SchemaConverter
from toolkit.integrations.openapi.uploads import marks_a_file
from toolkit.schema.types import type_of


def read_content(document: Document, content: Fields) -> list[Media]:
    """Read the media types that can be sent, the best first."""
    read = [_read_media(document, str(name), document.resolve(node or {})) for name, node in content.items()]
    usable = sorted((each for each in read if each), key=lambda each: each.rank)
    if not usable:
        names = ", ".join(map(repr, content)) or "no media type"
        raise ValueError(f"it takes {names}, which cannot be sent with the schema that it has.")
    if isinstance(usable[0], BinaryMedia):
        usable[0].accepted = [each.name for each in usable]
    return usable


def _read_media(document: Document, name: str, fields: Fields) -> Media | None:
    kind = essence(name)
    if not (name.isascii() and name.isprintable() and "/" in kind):
        return None
    if media_types.is_json(kind):
        return JsonMedia(document, name, fields)
    parts = document.all_of(fields.get("schema"), ANY_PART)
    types = types_of(parts)
    is_text = "string" in types and types <= {"string", "null"}
    if kind.startswith("multipart/"):
        has_named_parts = "itemSchema" not in fields and (not types or "object" in types)
        return MultipartMedia(document, name, fields) if has_named_parts else None
    if marks_a_file(parts):
        return BinaryMedia(document, name, fields)
    if kind in ("*/*", "application/*") or (media_types.is_yaml(kind) and types & {"object", "array"}):
        return JsonMedia(document, name, fields)
    if kind == FORM and not is_text:
        return FormMedia(document, name, fields)
    if media_types.is_json_sequence(kind) and not is_text:
        return SequenceMedia(document, name, fields)
    if kind.startswith("text/") or media_types.is_xml(kind) or media_types.is_yaml(kind):
        return TextMedia(document, name, fields)
    is_text = is_text and kind.startswith("application/") and kind != media_types.BINARY
    is_encoded = any("contentEncoding" in part or part.get("format") in ("byte", "base64") for part in parts)
    return (TextMedia if is_text or is_encoded else BinaryMedia)(document, name, fields)


class Body:
    """A Request Body Object. Of several media types, each value goes in the one that fits it.

    Attributes:
        media: The best media type.
        schemas: Its schema, and then that of each other one which takes another type of value.
    """

    def __init__(self, document: Document, converter: SchemaConverter, fields: Fields, method: str) -> None:
        self.is_required = fields.get("required") is True
        self.media, *others = read_content(document, get(fields, "content", {}))
        self.schemas = [self.media.schema(converter)]
        self._for_files: MultipartMedia | None = None
        self._by_type: dict[str, Media] = {}
        for other in others:
            with suppress(ValueError):  # a broken one costs nothing while the best one works
                self._add(other, converter, method)

    def _add(self, other: Media, converter: SchemaConverter, method: str) -> None:
        if isinstance(other, MultipartMedia) and other.files:
            if converter.convert(other.node) == self.schemas[0]:
                self._for_files = other
                self.schemas[0] = other.with_uploads(self.schemas[0])
        elif essence(other.name) == JSON_PATCH and method == "PATCH" and self._takes("array"):
            self._by_type["array"] = other
        elif self._takes_other_values(other):
            self.schemas.append(other.schema(converter))
            self._by_type |= dict.fromkeys(other.types, other)

    def _takes(self, kind: str) -> bool:
        return not self.media.types or kind in self.media.types

    def _takes_other_values(self, other: Media) -> bool:
        if isinstance(other, BinaryMedia) or (isinstance(other, TextMedia) and other.types != {"string"}):
            return False
        if isinstance(self.media, TextMedia):  # whatever its schema says, it takes the strings
            return False
        return bool(other.types) and not any(self._takes(it) or it in self._by_type for it in other.types)

    def encode(self, value: Any) -> Payload:
        if self._for_files and isinstance(value, dict) and not self._for_files.files.keys().isdisjoint(value):
            return self._for_files.encode(value)
        return self._by_type.get(type_of(value), self.media).encode(value)
