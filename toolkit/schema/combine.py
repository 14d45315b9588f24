"""Writes several schemas as one."""

from collections.abc import Iterable
from typing import Any

from toolkit.schema.types import Schema, any_of, choices_in, value_set
from toolkit.schema.walk import ANNOTATIONS, READ_TOGETHER

NOTHING: Schema = {"not": {}}  # what `false` says, as an object


def as_object(schema: Schema | bool) -> Schema:
    """Write `true` or `false` as an object with the same meaning."""
    if isinstance(schema, dict):
        return schema
    return {} if schema else {**NOTHING}


def intersection(first: Schema | bool, second: Schema | bool) -> Schema:
    """Return a schema for the values that fit both, with `allOf` only where their rules clash.

    It has both descriptions. Of any other annotation that both have, it has the first.
    """
    first, second = as_object(first), as_object(second)
    if _clash(first, second):
        return first | {"allOf": [*first.get("allOf", ()), second]}
    both = second | first
    if "items" in first and "items" in second and first["items"] != second["items"]:
        both["items"] = intersection(first["items"], second["items"])
    if "description" in first and second.get("description", "") not in first["description"]:
        both["description"] = f"{first['description']}\n{second['description']}"
    return both


def _clash(first: Schema, second: Schema) -> bool:
    """Say whether a rule would be lost, or change its meaning, if the two shared one object."""
    rules = first.keys() - ANNOTATIONS
    if not rules:
        return False
    if not all(_can_merge(keyword, first[keyword], second[keyword]) for keyword in rules & second.keys()):
        return True
    for group in READ_TOGETHER:
        own, other = first.keys() & group, second.keys() & group
        if own and other and own != other:
            return True
    return False


def _can_merge(keyword: str, own: Any, other: Any) -> bool:
    """Say whether one keyword can stand for both of these values."""
    if own == other:
        return True
    if keyword == "enum" and isinstance(own, list) and isinstance(other, list):
        return value_set(own).keys() <= value_set(other).keys()
    return keyword == "items" and isinstance(own, dict) and isinstance(other, dict) and not _clash(own, other)


def union(schemas: Iterable[Any]) -> Schema:
    """Return a schema for the values that fit any of these. Lists of choices become one list."""
    branches = [*map(as_object, value_set(schemas).values())]
    if {} in branches:
        return {}
    if len(branches) > 1 and all(map(_is_only_choices, branches)):
        choices = value_set(each for branch in branches for each in choices_in(branch) or ())
        return {"enum": [*choices.values()]}
    return any_of(branches)


def _is_only_choices(schema: Schema) -> bool:
    return choices_in(schema) is not None and schema.keys() <= {"type", "enum", "const", "title", "default"}
