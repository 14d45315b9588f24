"""JSON's types and values, and what a single schema says about its value's type, choices and null."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

Schema = dict[str, Any]
Path = tuple[str | int, ...]  # the keys and indexes that lead to a value
ValueSet = dict[str, Any]  # JSON values, by their canonical text

JSON_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",  # before int, of which it is a subclass
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
ALL_TYPES = frozenset(JSON_TYPES.values())
SCALARS = frozenset({str, int, float, bool, type(None)})

# The patterns of numbers in strings: a Decimal, and an int that is an object's key.
DECIMAL_TEXT = r"^-?[0-9]+(\.[0-9]+)?$"
INTEGER_TEXT = r"^(0|-?[1-9][0-9]*)$"
PATH_FORMATS = ("path", "file-path", "directory-path")  # as pydantic names them

NULL: Schema = {"type": "null"}
# Keywords that may refuse null even where `type` allows it.
MAY_REFUSE_NULL = ("enum", "const", "$ref", "allOf", "anyOf", "oneOf", "not", "if")


class AlsoNull(dict[str, Any]):
    """The schema of `X | None = None`. It shows only X, which costs fewer tokens, and yet null is valid."""


def type_of(value: object) -> str:
    """Name a value's type as JSON Schema does, for which 1.0 is an integer."""
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    if name := JSON_TYPES.get(type(value)):
        return name
    return next((name for cls, name in JSON_TYPES.items() if isinstance(value, cls)), "null")


def without(schema: Schema, keywords: Collection[str]) -> Schema:
    """Make a shallow copy that lacks some keywords."""
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}


def only(schema: Schema, keywords: Collection[str]) -> Schema:
    """Make a shallow copy that has no other keywords than these."""
    return {keyword: value for keyword, value in schema.items() if keyword in keywords}


def declared_types(schema: Schema) -> Sequence[str]:
    """List the types under `type`, which holds one name or several."""
    declared = schema.get("type") or ()
    return (declared,) if isinstance(declared, str) else declared


def choices_in(schema: Schema) -> list[Any] | None:
    """List the values under `const` or `enum`."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


def types_in(schema: Schema) -> Sequence[str]:
    """List the types that a schema declares or its choices have. None are listed where it does not say."""
    return declared_types(schema) or [type_of(choice) for choice in choices_in(schema) or ()]


def shared_type(values: Sequence[Any]) -> str | None:
    """Name the one type that all the values have, where there is one."""
    types = set(map(type_of, values))
    if types == {"integer", "number"}:
        return "number"
    return types.pop() if len(types) == 1 else None


def any_of(branches: list[Schema]) -> Schema:
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def or_null(schema: Schema, *, outside: Sequence[str] = (), type_list: bool = False) -> Schema:
    """Return a schema that also takes null.

    Args:
        schema: It is left unchanged.
        outside: Keywords, such as `description`, that go beside the union and not into its branch.
        type_list: Whether to use the shorter `"type": [..., "null"]` where that is enough.
    """
    if type_list and isinstance(schema.get("type"), str | list) and schema.keys().isdisjoint(MAY_REFUSE_NULL):
        types = declared_types(schema)
        return schema if "null" in types else schema | {"type": [*types, "null"]}
    inside = without(schema, outside)
    branches = inside["anyOf"] if inside.keys() == {"anyOf"} else [inside]
    if NULL in branches:
        return schema
    notes = {keyword: schema[keyword] for keyword in outside if keyword in schema}
    return {"anyOf": [*branches, {"type": "null"}], **notes}


def non_null_branches(schema: Schema) -> list[Schema]:
    return [branch for branch in schema.get("anyOf", ()) if branch != NULL]


def hide_null(schema: Schema) -> Schema:
    """Undo `or_null` for a property whose default is None."""
    branches = non_null_branches(schema)
    if not 0 < len(branches) < len(schema.get("anyOf", ())):
        return schema
    return AlsoNull(any_of(branches) | without(schema, ["anyOf"]))


def show_null(schema: Any) -> Any:
    """Copy a schema, with each `AlsoNull` in it written out as a union."""
    if isinstance(schema, list):
        return [show_null(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: show_null(value) for key, value in schema.items()}
    return or_null(copy, outside=["description"]) if isinstance(schema, AlsoNull) else copy


def canonical_json(value: Any) -> str:
    """Write a value so that equal text means equal JSON. Python's own `==` has 1 equal to True."""
    return json.dumps(_with_integers(value), sort_keys=True, ensure_ascii=False)


def value_set(values: Iterable[Any]) -> ValueSet:
    return {canonical_json(value): value for value in values}


def is_same_json(first: Any, second: Any) -> bool:
    if first != second:  # much quicker than writing both out
        return False
    return canonical_json(first) == canonical_json(second)


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if type_of(value) == "integer" else value
