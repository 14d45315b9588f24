"""Rewrites the parts of a Swagger 2.0 operation as OpenAPI 3 has them."""

from typing import Any

from toolkit.integrations.openapi.document import Document, Fields, get
from toolkit.integrations.openapi.media_types import FORM, JSON, MULTIPART, essence
from toolkit.integrations.openapi.styles import INNER_FORMATS
from toolkit.schema.loading import MAX_LEVELS
from toolkit.schema.types import Schema


def upgrade_request(
    document: Document, operation: Fields, declared: list[Fields]
) -> tuple[list[Fields], Fields]:
    """Give an operation's parameters, and its request body, which is empty where it has none."""
    consumes = _media_types(document, operation, "consumes")
    parameters = [_parameter(each) for each in declared if each.get("in") not in ("body", "formData")]
    if form := [each for each in declared if each.get("in") == "formData"]:
        return parameters, _form_body(form, consumes)
    for each in reversed(declared):  # an operation's own body overrides that of its path
        if each.get("in") == "body":
            content = {name: {"schema": each.get("schema", {})} for name in consumes or [JSON]}
            return parameters, each | {"content": content}
    return parameters, {}


def upgrade_response(document: Document, operation: Fields, response: Fields) -> Fields:
    produces = _media_types(document, operation, "produces")
    if "schema" not in response:  # that means no content, but many documents only leave it undescribed
        return {"content": {name: {} for name in produces}}
    return {"content": {name: {"schema": response["schema"]} for name in produces or [JSON]}}


def _media_types(document: Document, operation: Fields, key: str) -> list[str]:
    return [str(name) for name in get(operation if key in operation else document.root, key, list[Any]())]


def _parameter(fields: Fields) -> Fields:
    return fields | _serialization(fields) | {"schema": _schema(fields)}


def _schema(fields: Fields) -> Schema:
    """A parameter has the keywords of its schema among its own fields."""
    if "schema" in fields and "type" not in fields:
        return get(fields, "schema", {})
    schema = {key: value for key, value in fields.items() if key != "required"}
    if "x-example" in fields:
        schema.setdefault("example", fields["x-example"])
    return schema | {"type": "string", "format": "binary"} if fields.get("type") == "file" else schema


def _serialization(fields: Fields) -> Fields:
    """`collectionFormat` stays in place, since OpenAPI 3 has no style for tabs, or for spaces in a path."""
    if fields.get("type") != "array":
        return {}
    format = fields.get("collectionFormat", "csv")
    return {"explode": format == "multi", "collectionFormat": format, INNER_FORMATS: _inner_formats(fields)}


def _inner_formats(fields: Fields) -> list[str]:
    """Give the `collectionFormat` of each level of lists within a list."""
    formats: list[str] = []
    items = fields.get("items")
    while isinstance(items, dict) and items.get("type") == "array" and len(formats) < MAX_LEVELS:
        formats.append(get(items, "collectionFormat", "csv"))
        items = items.get("items")
    return formats


def _form_body(fields: list[Fields], consumes: list[str]) -> Fields:
    by_name = {get(each, "name", ""): each for each in fields}
    required = [name for name, each in by_name.items() if each.get("required") is True]
    properties = {name: _schema(each) for name, each in by_name.items()}
    media = {
        "schema": {"type": "object", "properties": properties, "required": required},
        "encoding": {name: _serialization(each) for name, each in by_name.items()},
    }
    names = [name for name in consumes if essence(name) in (FORM, MULTIPART)]
    if any(each.get("type") == "file" for each in fields):
        names = [MULTIPART]
    return {"required": bool(required), "content": dict.fromkeys(names or [FORM], media)}
