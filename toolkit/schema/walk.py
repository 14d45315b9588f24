"""Walks a JSON Schema: which keywords hold other schemas, and which value each of those applies to."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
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
# Keywords whose meaning depends on the others of their group.
READ_TOGETHER = (
    ("properties", *FOR_OTHER_KEYS),
    ("prefixItems", "items", "unevaluatedItems"),
    ("contains", "minContains", "maxContains"),
    ("if", "then", "else"),
)
_HOLD_SCHEMAS = frozenset({*FOR_ITSELF, *FOR_MEMBERS, *DEFINITIONS, "contentSchema"})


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


def refs_in(schema: object) -> list[str]:
    """List the `$ref`s in a schema, at any depth."""
    return [node["$ref"] for node in subschemas(schema) if isinstance(node.get("$ref"), str)]


def map_subschemas(schema: Schema, change: Callable[[Any], Any], without: Collection[str] = ()) -> Schema:
    """Copy a schema, less the keywords `without`, and `change` each schema that stands directly within it.

    A keyword's lone `true` or `false`, as in `additionalProperties`, is left as it is.
    """
    copy: Schema = {}
    for keyword, held in schema.items():
        if keyword in without:
            continue
        if keyword not in _HOLD_SCHEMAS:
            copy[keyword] = held
        elif isinstance(held, list):
            copy[keyword] = [change(each) for each in held]
        elif not isinstance(held, dict):
            copy[keyword] = held
        elif keyword in BY_NAME:
            copy[keyword] = {name: change(each) for name, each in held.items()}
        else:
            copy[keyword] = change(held)
    return copy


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


def properties_in(schemas: Iterable[Schema]) -> Iterator[tuple[str, Any]]:
    """Yield the name and schema of each property. A name comes once for each schema that declares it."""
    for schema in schemas:
        yield from schema.get("properties", {}).items()


def required_by(schemas: Iterable[Schema]) -> list[str]:
    return [name for schema in schemas for name in schema.get("required", ())]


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
