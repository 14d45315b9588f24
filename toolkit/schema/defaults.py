"""The defaults in a JSON Schema: which are worth showing, and filling them into a value."""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

from pydantic_core import to_json

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema
from toolkit.schema.walk import properties_in, subschemas

_PLAIN = {"type", "enum", "description", "default"}
_MASKED = b'"**********"'  # how pydantic writes a secret


class _Gap(NamedTuple):
    """A key that an object lacks, and its default."""

    holder: dict[str, Any]
    key: str
    default: Any


def can_show(default: Any, schema: Schema) -> bool:
    """Say whether a default is worth its tokens, is no secret, and is JSON, which has no NaN or infinity."""
    if default is None:
        return False
    may_hold_nan = isinstance(default, (float, list, dict))
    if may_hold_nan and to_json(default) != to_json(default, inf_nan_mode="null"):
        return False
    if isinstance(default, (int, float)) or schema.keys() <= _PLAIN:
        return True
    has_secrets = any(part.get("writeOnly") for part in subschemas(schema))
    return not has_secrets and _MASKED not in to_json(default, serialize_unknown=True)


def fill_defaults(resolver: RefResolver, value: Any, is_valid: Callable[[Any], bool]) -> None:
    """Fill a value in place, at any depth. Real defaults can break their own schema; those are left out."""
    gaps: dict[int, list[_Gap]] = defaultdict(list)  # by the schema that gives the default
    for _, holder, schemas in resolver.objects_in(value, resolver.certain_for):
        for key, declared in properties_in(schemas):
            if key not in holder:
                defaults = [part["default"] for part in resolver.certain_for(declared) if "default" in part]
                if defaults:
                    gaps[id(declared)].append(_Gap(holder, key, defaults[0]))
    all_gaps = [gap for group in gaps.values() for gap in group]
    if all_gaps and not _fill(value, all_gaps, is_valid):
        for group in gaps.values():  # some default is invalid, so each is tried by itself
            _fill(value, group, is_valid)


def _fill(value: Any, gaps: list[_Gap], is_valid: Callable[[Any], bool]) -> bool:
    """Fill all the gaps, or none where that would make the value invalid."""
    filled = []
    for holder, key, default in gaps:
        if key not in holder:
            holder[key] = deepcopy(default)
            filled.append((holder, key))
    if is_valid(value):
        return True
    for holder, key in filled:
        del holder[key]
    return False
