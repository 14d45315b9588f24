"""A request body in each media type: the schema that the model gets, and what httpx is to send."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum, auto
from functools import cached_property
from secrets import token_hex
from typing import Any, NamedTuple

from toolkit.errors import ToolError
from toolkit.integrations.openapi import media_types
from toolkit.integrations.openapi.document import Document, Fields, get, properties_of, types_of
from toolkit.integrations.openapi.media_types import FORM, JSON, JSON_PATCH, MULTIPART, essence
from toolkit.integrations.openapi.schemas import SchemaConverter
from toolkit.integrations.openapi.styles import Parameter, as_list, as_text
from toolkit.integrations.openapi.uploads import marks_a_file, read_upload, upload_schema
from toolkit.schema.types import Schema, type_of
from toolkit.validation.parse import exact_json

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_STYLE_FIELDS = ("style", "explode", "allowReserved")
_ANNOTATIONS = {"title", "description"}


class Rank(IntEnum):
    """Of several media types, the model is offered the first in this order."""

    JSON = auto()
    OTHER_JSON = auto()
    ANY = auto()
    JSON_PATCH = auto()
    MULTIPART_WITH_FILES = auto()
    FORM = auto()
    MULTIPART = auto()
    OTHER_DATA = auto()
    TEXT = auto()
    BINARY = auto()


class Payload(NamedTuple):
    content_type: str
    arguments: dict[str, Any]  # for httpx's `build_request`


class Media(ABC):
    """One Media Type Object."""

    rank: Rank

    def __init__(self, document: Document, name: str, fields: Fields) -> None:
        self.document = document
        self.name = name
        self.fields = fields
        self.node = fields.get("schema", {})

    @cached_property
    def types(self) -> set[str]:
        """The JSON types of its values. None are listed where the schema does not say."""
        return types_of(self.document.all_of(self.node, _COMBINATORS))

    def schema(self, converter: SchemaConverter) -> Schema:
        return converter.convert({} if self.node is None else self.node)

    @abstractmethod
    def encode(self, value: Any) -> Payload: ...


class JsonMedia(Media):
    """JSON, which is valid YAML too."""

    def __init__(self, document: Document, name: str, fields: Fields) -> None:
        super().__init__(document, JSON if "*" in name else name, fields)
        kind = essence(name)
        if "*" in kind:
            self.rank = Rank.ANY
        elif media_types.is_yaml(kind):
            self.rank = Rank.OTHER_DATA
        else:
            self.rank = {JSON: Rank.JSON, JSON_PATCH: Rank.JSON_PATCH}.get(kind, Rank.OTHER_JSON)

    def encode(self, value: Any) -> Payload:
        return Payload(self.name, {"content": exact_json(value).encode()})


class SequenceMedia(Media):
    """JSON Lines and its like, which the model gives as a list."""

    rank = Rank.OTHER_DATA

    def __init__(self, document: Document, name: str, fields: Fields) -> None:
        super().__init__(document, name, fields)
        if "itemSchema" in fields or "array" not in self.types:  # before 3.2, `schema` is often an item's
            self.node = {"type": "array", "items": fields.get("itemSchema", self.node)}
        self.types = {"array"}

    def encode(self, value: Any) -> Payload:
        start = "\x1e" if essence(self.name).endswith("json-seq") else ""
        lines = [f"{start}{exact_json(item)}\n" for item in as_list(value)]
        return Payload(self.name, {"content": "".join(lines).encode()})


class TextMedia(Media):
    rank = Rank.TEXT

    def schema(self, converter: SchemaConverter) -> Schema:
        schema = super().schema(converter)
        if self.types and self.types.isdisjoint({"object", "array"}):
            return schema
        text: Schema = {"type": "string", "description": f"The text, as {essence(self.name)}."}
        return text | {"contentMediaType": essence(self.name), "contentSchema": schema} if schema else text

    def encode(self, value: Any) -> Payload:
        named = re.search(r'charset="?([\w.:-]+)', self.name, re.IGNORECASE)
        charset = named[1] if named else "utf-8"
        try:
            content = as_text(value).encode(charset)
        except UnicodeError, LookupError:
            raise ToolError(f"The body is sent as {charset}, in which this text cannot be written.") from None
        return Payload("text/plain" if "*" in self.name else self.name, {"content": content})


class BinaryMedia(Media):
    rank = Rank.BINARY

    def __init__(self, document: Document, name: str, fields: Fields) -> None:
        super().__init__(document, name, fields)
        self.accepted = [name]

    def schema(self, converter: SchemaConverter) -> Schema:
        return upload_schema(has_name=False) | {"description": f"A file, as {' or '.join(self.accepted)}."}

    def encode(self, value: Any) -> Payload:
        file = read_upload("body", value, self.accepted)
        return Payload(file.media_type, {"content": file.data})


class FormMedia(Media):
    rank = Rank.FORM

    def __init__(self, document: Document, name: str, fields: Fields) -> None:
        super().__init__(document, name, fields)
        self.types = {"object"}
        encodings: dict[Any, Any] = get(fields, "encoding", {})
        self._encodings = {str(key): document.resolve(each or {}) for key, each in encodings.items()}
        self._styles = {
            key: Parameter.read(key, key, "query", encoding)
            for key, encoding in self._encodings.items()
            if not encoding.keys().isdisjoint(_STYLE_FIELDS)
        }

    @cached_property
    def _properties(self) -> dict[str, Any]:
        parts = reversed(self.document.all_of(self.node, _COMBINATORS))
        return {str(key): member for part in parts for key, member in properties_of(part).items()}

    def schema(self, converter: SchemaConverter) -> Schema:
        return {"type": "object"} | super().schema(converter)

    def encode(self, value: Any) -> Payload:
        data: dict[str, list[str]] = {}
        for key, member in _members(value):
            for name, text, _ in self._texts(key, member):
                data.setdefault(name, []).append(text)
        return Payload(self.name, {"data": data})

    def _texts(self, key: str, value: Any) -> Iterator[tuple[str, str, str | None]]:
        """Yield the name, the text and the media type of each entry that a field becomes."""
        if key in self._styles:
            for name, text in self._styles[key].in_form(value):
                if name != key and name in self._properties:  # an exploded object's keys become names
                    raise ToolError(f"'{key}' cannot have the key {name!r}.")
                yield name, text, None
            return
        declared = next((each for each in self._content_types(key) if "*" not in each), None)
        is_json = bool(declared and media_types.is_json(essence(declared)))
        # Since 3.2 it is clear that a list's media type is that of each item.
        for item in [value] if is_json and self.document.version < "3.2" else as_list(value):
            if is_json or isinstance(item, dict | list):
                yield key, exact_json(item), declared if is_json else JSON
            elif item is not None:
                yield key, as_text(item), declared

    def _content_types(self, key: str) -> list[str]:
        listed = str(self._encodings.get(key, {}).get("contentType") or "")
        return [each.strip() for each in listed.split(",") if each.strip().isprintable() and "/" in each]


class MultipartMedia(FormMedia):
    def __init__(self, document: Document, name: str, fields: Fields) -> None:
        super().__init__(document, name, fields)
        self.files: dict[str, bool] = {}  # for each field that takes a file, whether it takes several
        for key, member in self._properties.items():
            parts = document.all_of(member, _COMBINATORS)
            items = [it for part in parts for it in document.all_of(part.get("items"), _COMBINATORS)]
            if self._is_file(key, items or parts):
                self.files[key] = bool(items)
        self.rank = Rank.MULTIPART_WITH_FILES if self.files else Rank.MULTIPART

    def _is_file(self, key: str, parts: list[Schema]) -> bool:
        types = types_of(parts) - {"null"}
        if not types <= {"string", "file"} or any("contentEncoding" in part for part in parts):
            return False
        declared = self._content_types(key)
        if declared and all(media_types.is_json(essence(each)) for each in declared):
            return any(part.get("format") == "binary" for part in parts)
        is_untyped = not self.document.has_old_schemas and all(part.keys() <= _ANNOTATIONS for part in parts)
        return marks_a_file(parts) or is_untyped or not all(each.startswith("text/") for each in declared)

    def schema(self, converter: SchemaConverter) -> Schema:
        return self.with_uploads(super().schema(converter))

    def with_uploads(self, schema: Schema) -> Schema:
        """Let the model give each file as `upload_schema` says."""
        properties = properties_of(schema).copy()
        for key in self.files.keys() & properties.keys():
            own = properties[key] if isinstance(properties[key], dict) else {}
            upload = upload_schema(has_name=True)
            upload = {"type": "array", "items": upload} if self.files[key] else upload
            kept = {it: own[it] for it in ("description", "minItems", "maxItems") if it in own}
            properties[key] = upload | kept
        return schema | {"properties": properties} if properties else schema

    def encode(self, value: Any) -> Payload:
        parts: list[tuple[str, tuple[str | None, bytes, str | None]]] = []
        for key, member in _members(value):
            if key in self.files:
                files = [read_upload(key, each, self._content_types(key)) for each in as_list(member)]
                parts += [(key, (file.name or key, file.data, file.media_type)) for file in files]
            else:
                texts = self._texts(key, member)
                parts += [(name, (None, text.encode(), media_type)) for name, text, media_type in texts]
        boundary = token_hex(16)
        content_type = f"{essence(self.name)}; boundary={boundary}"
        if not parts:  # httpx would send no body
            return Payload(content_type, {"content": f"--{boundary}--\r\n".encode()})
        headers = {"Content-Type": f"{MULTIPART}; boundary={boundary}"}  # httpx reads the boundary from this
        return Payload(content_type, {"files": parts, "headers": headers})


def _members(form: Any) -> list[tuple[str, Any]]:
    """List a form's fields. Forms cannot express null, so such a field is left out."""
    if not isinstance(form, dict | None):
        raise ToolError("The body is sent as a form, so it must be an object.")
    return [(key, member) for key, member in (form or {}).items() if member is not None]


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
    parts = document.all_of(fields.get("schema"), _COMBINATORS)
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
            with suppress(ValueError):  # a broken alternative is ignored, since the best one works
                self._add(other, converter, method)

    def _add(self, other: Media, converter: SchemaConverter, method: str) -> None:
        """Use an alternative media type for the values that it suits better: files, or another JSON type."""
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
