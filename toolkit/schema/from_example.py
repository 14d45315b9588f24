"""Infers a JSON Schema from an example of a call's arguments."""

from collections import defaultdict
from typing import Any

from toolkit.schema.loading import load_object
from toolkit.schema.types import JSON_TYPES, Schema, any_of

_TYPES = JSON_TYPES | {int: "number"}


def schema_from_example(example: object) -> Schema | None:
    """Return None for an empty example, whose tool has no parameters."""
    arguments = load_object(example)
    return _covering([arguments]) if arguments else None


def _covering(values: list[Any]) -> Schema:
    """Describe all the values that were seen in one place. Null alone shows nothing of a type."""
    by_type = defaultdict(list)
    for value in values:
        by_type[_TYPES.get(type(value), "null")].append(value)
    if by_type.keys() <= {"null"}:
        return {}
    branches = [{"type": kind, **_insides(kind, seen)} for kind, seen in by_type.items()]
    return any_of(branches)


def _insides(kind: str, values: list[Any]) -> Schema:
    if kind == "array":
        return {"items": _covering([item for value in values for item in value])}
    if kind != "object" or not any(values):
        return {}
    by_key = defaultdict(list)
    for value in values:
        for key, member in value.items():
            by_key[key].append(member)
    return {
        "properties": {key: _covering(seen) for key, seen in by_key.items()},
        "required": [key for key, seen in by_key.items() if len(seen) == len(values)],
        "additionalProperties": False,
    }
