"""Walks a JSON Schema: which keywords hold other schemas, and which value each of those applies to."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from toolkit.schema.types import Schema

UNIONS = ("anyOf", "oneOf")
DEFINITIONS = ("$defs", "definitions")
# Keywords whose schemas apply to the value itself, and those that apply to its members.
FOR_ITSELF = ("allOf", *UNIONS, "not", "if", "then", "else", "dependentSchemas", "dependencies")
FOR_ANY_MEMBER = (
    *("patternProperties", "propertyNames", "unevaluatedProperties"),
    *("contains", "additionalItems", "unevaluatedItems"),
)
FOR_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "patternProperties")
FOR_MEMBERS = ("properties", "additionalProperties", "prefixItems", "items", *FOR_ANY_MEMBER)
# Keywords that hold a dict of schemas, and those that hold data, which may look like a schema.
BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS}
DATA = {"const", "enum", "default", "examples", "example"}
# Keywords that name a schema, and those that describe its value. Neither kind makes any value invalid.
IDENTIFIERS = ("$schema", "$id", "$anchor", "$dynamicAnchor")
ANNOTATIONS = (
    *("title", "description", "default", "examples", "example", "$comment"),
    *("deprecated", "readOnly", "writeOnly", "discriminator"),
)


def subschemas(schema: object) -> Iterator[Schema]:
    """Yield a schema and all those within it, at any depth."""
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += node
        elif isinstance(node, dict):
            yield node
            for keyword, value in node.items():
                if type(value) is str or keyword in DATA:
                    continue
                if keyword in BY_NAME and isinstance(value, dict):
                    waiting += value.values()
                else:
                    waiting.append(value)


def under(schema: Schema, keywords: Iterable[str]) -> Iterator[Schema]:
    """Yield the schemas that stand directly under some keywords."""
    for keyword in keywords:
        held = schema.get(keyword)
        if keyword in BY_NAME and isinstance(held, dict):
            held = [*held.values()]
        for each in held if isinstance(held, list) else [held]:
            if isinstance(each, dict):
                yield each


def item_schemas(schema: Schema) -> tuple[Sequence[Any], Any]:
    """Give the schemas of an array's leading items, and the schema of the rest."""
    items = schema.get("items", True)
    if isinstance(items, list):  # how older drafts write a tuple
        return items, schema.get("additionalItems", True)
    return schema.get("prefixItems", ()), items


def members(schema: Schema, value: Any) -> Iterable[tuple[Any, Any]]:
    """Pair each key of an object, or each index of an array, with the schema that surely applies to it."""
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        others = True if "patternProperties" in schema else schema.get("additionalProperties", True)
        return ((key, properties.get(key, others)) for key in value)
    leading, rest = item_schemas(schema)
    indexes = range(len(value)) if isinstance(value, list) else ()
    return zip(indexes, chain(leading, repeat(rest)), strict=False)


def names_in(schemas: Iterable[Schema]) -> list[str]:
    """List the keys that some schemas describe or require, each once."""
    names: list[str] = []
    for schema in schemas:
        names += schema.get("properties", ())
        names += schema.get("required", ())
        for name, others in schema.get("dependentRequired", {}).items():
            names += [name, *others]
    return [*dict.fromkeys(names)]


def lists_every_key(schemas: list[Schema]) -> bool:
    """Say whether an object's schemas forbid other keys, or list properties and are silent on others."""
    others = [schema[keyword] for schema in schemas for keyword in FOR_OTHER_KEYS if keyword in schema]
    if any(other is not False for other in others):
        return False
    return bool(others) or any(schema.get("properties") for schema in schemas)
