"""Checks one value against the rules of one schema, where pydantic is too lenient or explains badly."""

import operator
import re
from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaError, SchemaValidator

from toolkit.schema.types import (
    DECIMAL_TEXT,
    INTEGER_TEXT,
    Schema,
    choices_in,
    type_of,
    value_set,
)
from toolkit.validation.messages import broken_rule, describe, one_of
from toolkit.validation.parse import finder

_FORMATS = {  # by `format` or `pattern`
    "date": re.compile(r"\d{4}-\d\d-\d\d\Z"),
    "date-time": re.compile(r"\d{4}-\d\d-\d\d[Tt _]\d"),
    "duration": re.compile(r"[-+]?(P|\d+ ?[dD]|\d*:)"),
    "base64": re.compile(r"[A-Za-z0-9+/\s]*+[=\s]*\Z"),
    "base64url": re.compile(r"[A-Za-z0-9+/_\s-]*+[=\s]*\Z"),
    DECIMAL_TEXT: re.compile(DECIMAL_TEXT),
    INTEGER_TEXT: re.compile(INTEGER_TEXT),
}
# How the formats start that no plain word, such as "None", can have.
_NEVER_A_WORD = ("time", "uuid", "email", "name-email", "uri", "multi-host-uri", "ipv", "fraction")
_Bounds = dict[str, Callable[[Any, Any], bool]]
_NUMBER_BOUNDS: _Bounds = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_BOUNDS: dict[str, _Bounds] = {
    "integer": _NUMBER_BOUNDS,
    "number": _NUMBER_BOUNDS,
    "string": {"minLength": operator.ge, "maxLength": operator.le},
    "array": {"minItems": operator.ge, "maxItems": operator.le},
    "object": {"minProperties": operator.ge, "maxProperties": operator.le},
}
_RULES = frozenset({"const", "enum", "format", "pattern", "uniqueItems"}).union(*_BOUNDS.values())
_DIGITS = re.compile(r"[-+]?[\d.]+")
_TIMES = {"date": SchemaValidator({"type": "date"}), "date-time": SchemaValidator({"type": "datetime"})}


def unmet_rule(value: Any, schema: Schema, check_format: bool) -> str | None:
    """Say what was expected, where a value of the right type misses a choice, a format or a bound."""
    if _RULES.isdisjoint(schema):
        return None
    choices = choices_in(schema)
    if choices is not None and not any(_is_choice(value, choice) for choice in choices):
        return f"expected {one_of(choices, value)}"
    if check_format and isinstance(value, str):
        format = _FORMATS.get(schema.get("format", "")) or _FORMATS.get(schema.get("pattern", ""))
        if format and not format.match(value):
            return f"expected {describe([schema])}"
    if schema.get("uniqueItems") and isinstance(value, list) and len(value_set(value)) < len(value):
        return broken_rule("uniqueItems")
    for keyword, holds in _BOUNDS.get(type_of(value), {}).items():
        limit = schema.get(keyword)
        size = value if isinstance(value, int | float) else len(value)
        if type(limit) in (int, float) and not holds(size, limit):
            return broken_rule(keyword, limit)
    return None


def can_be_text(text: str, schema: Schema, check_format: bool) -> bool:
    """Say whether a word such as "None" passes the rules that `unmet_rule` leaves to the validator."""
    if check_format and str(schema.get("format")).startswith(_NEVER_A_WORD):
        return False
    try:
        return finder(schema.get("pattern", ""))(text)
    except SchemaError:  # it has lookaround
        return True


def choice_in_another_case(text: str, schema: Schema) -> str | None:
    """Give the one choice that differs from the text only in case."""
    folded = text.lower()  # casefold would take µ for μ
    matches = {each for each in choices_in(schema) or () if isinstance(each, str) and each.lower() == folded}
    return matches.pop() if len(matches) == 1 else None


def takes_by_mistake(value: Any, branch: Schema, fitting: Schema) -> bool:
    """Say whether pydantic would give a value to this branch of a union, and not to the `fitting` one."""
    allows_extra_keys = "properties" in fitting and fitting.get("additionalProperties") is not False
    if isinstance(value, dict) and allows_extra_keys:
        # Beside a class that allows extra keys, the other classes would drop them and not refuse them.
        known = branch.get("properties", value)
        has_required = all(key in value for key in branch.get("required", ()))
        return has_required and any(key not in known for key in value)
    if isinstance(value, list) and isinstance(items := branch.get("items"), dict):
        return any(takes_by_mistake(item, items, fitting.get("items", {})) for item in value)
    if isinstance(value, str) and (times := _TIMES.get(branch.get("format", ""))):
        return bool(_DIGITS.fullmatch(value)) and times.isinstance_python(value)
    choices = (choices_in(branch) or ()) if isinstance(value, int) else ()
    return any(value == choice and not _is_choice(value, choice) for choice in choices)


def _is_choice(value: Any, choice: Any) -> bool:
    return bool(value == choice) and isinstance(value, bool) == isinstance(choice, bool)
