"""Notices a key that JSON text gives twice, of which a parser keeps only the last value.

Each key has a colon, so none is repeated where distinct keys account for all the colons. A count of those
keys may be too low, which costs a second parse, but never too high.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic_core import to_json

from toolkit.define.contract import finder

Count = Callable[[Any], int]
_ESCAPED_COLON = r"\\u003[aA]"


def repeats_a_key(text: str, parsed: object) -> bool:
    return to_json(parsed).count(b":") != text.count(":") or ("\\" in text and finder(_ESCAPED_COLON)(text))


class KeyCounter:
    """Counts the keys that validated fields surely came from, which saves parsing their text again."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        counts = {name: _count_for(field["schema"]) for name, field in fields.items()}
        self.nested = [(name, count) for name, count in counts.items() if count]

    def count(self, values: Mapping[str, Any], given: Collection[str]) -> int:
        total = len(given)
        for name, count in self.nested:
            if name in given and (value := values[name]) is not None:
                total += count(value)
        return total


def _count_for(core: Any) -> Count | None:
    """Give None where the value may hold more than was sent."""
    match core:
        case {"type": "nullable" | "default", "schema": inner} if "on_error" not in core:
            return _count_for(inner)
        case {"type": "dict"}:
            return len
        case {"type": "list", "items_schema": inner} if each := _count_for(inner):
            return lambda items: sum(map(each, [item for item in items if item is not None]))
        case {"type": "typed-dict", "fields": fields} if _own_keys(fields) and not _have_defaults(fields):
            counter = KeyCounter(fields)
            return (lambda values: counter.count(values, values)) if counter.nested else len
        case {"type": "model", "schema": {"type": "model-fields", "fields": fields}} if (
            _own_keys(fields) and "post_init" not in core
        ):
            counter = KeyCounter(fields)
            return lambda model: counter.count(model.__dict__, model.__pydantic_fields_set__)
    return None


def _own_keys(fields: Mapping[str, Any]) -> bool:
    """Say whether no key can fill two fields."""
    keys = set(fields)
    for name, field in fields.items():
        alias = field.get("validation_alias", name)
        if not isinstance(alias, str) or (alias != name and alias in keys):
            return False
        keys.add(alias)
    return True


def _have_defaults(fields: Mapping[str, Any]) -> bool:
    return any(field["schema"]["type"] == "default" for field in fields.values())
