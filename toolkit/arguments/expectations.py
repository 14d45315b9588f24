"""What one JSON Schema expects of a single value, as checks and in words for a model."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic_core import SchemaValidator, to_json

from toolkit.define.contract import DECIMAL_TEXT, INTEGER_TEXT, JSON_TYPES, Schema

_LISTED = 20
_KINDS = {
    "null": "null",
    "boolean": "a boolean (true or false)",
    "integer": "an integer",
    "number": "a number",
    "string": "a string",
    "array": "an array",
    "object": "an object",
}
# Forms of text that pydantic reads too freely, or explains badly. The rest are left to the validator.
_FORMS = {
    "date": (re.compile(r"\d{4}-\d\d-\d\d\Z"), "a date such as 2030-12-31"),
    "date-time": (re.compile(r"\d{4}-\d\d-\d\d[Tt _]\d"), "a date and time such as 2030-12-31T14:30:00Z"),
    "duration": (re.compile(r"[-+]?(P|\d+ ?[dD]|\d*:)"), "a duration such as PT1H30M"),
    "base64": (re.compile(r"[A-Za-z0-9+/\s]*+[=\s]*\Z"), "plain base64, with no prefix"),
    "base64url": (re.compile(r"[A-Za-z0-9+/_\s-]*+[=\s]*\Z"), "plain base64url, with no prefix"),
    DECIMAL_TEXT: (re.compile(DECIMAL_TEXT), "a number in plain digits"),
    INTEGER_TEXT: (re.compile(INTEGER_TEXT), "an integer in plain digits"),
}
_DIGITS = re.compile(r"[-+]?[\d.]+")
_TIMES = {"date": SchemaValidator({"type": "date"}), "date-time": SchemaValidator({"type": "datetime"})}
_Bounds = dict[str, tuple[Callable[[Any, Any], bool], str]]
_NUMBER_BOUNDS: _Bounds = {
    "minimum": (operator.ge, "at least {}"),
    "maximum": (operator.le, "at most {}"),
    "exclusiveMinimum": (operator.gt, "more than {}"),
    "exclusiveMaximum": (operator.lt, "less than {}"),
}
_BOUNDS: dict[str, _Bounds] = {
    "integer": _NUMBER_BOUNDS,
    "number": _NUMBER_BOUNDS,
    "string": {
        "minLength": (operator.ge, "at least {} characters"),
        "maxLength": (operator.le, "at most {} characters"),
    },
    "array": {"minItems": (operator.ge, "at least {} items"), "maxItems": (operator.le, "at most {} items")},
}
_RULES = frozenset({"const", "enum", "format", "pattern"}).union(*_BOUNDS.values())


def type_of(value: Any) -> str:
    return JSON_TYPES.get(type(value), "number")


def types_in(schema: Schema) -> Sequence[str]:
    """List the JSON types that a schema allows, or none where it does not say."""
    if declared := schema.get("type"):
        return (declared,) if isinstance(declared, str) else declared
    return [type_of(choice) for choice in choices_in(schema) or ()]


def has_type(value: Any, types: Sequence[str]) -> bool:
    own = type_of(value)
    return not types or own in types or (own == "integer" and "number" in types)


def choices_in(schema: Schema) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def unmet(value: Any, schema: Schema, forms: bool) -> str | None:
    """Say what was expected, where a value of the right type misses a choice, a form or a bound."""
    if _RULES.isdisjoint(schema):
        return None
    choices = choices_in(schema)
    if choices is not None and not any(_same(value, choice) for choice in choices):
        return _one_of(choices, value) if choices else "no value at all"
    own = type_of(value)
    if forms and own == "string" and (form := _form_in(schema)) and not form[0].match(value):
        return form[1]
    for keyword, (holds, words) in _BOUNDS.get(own, {}).items():
        limit = schema.get(keyword)
        if type(limit) in (int, float) and not holds(
            value if isinstance(value, int | float) else len(value), limit
        ):
            return words.format(limit)
    return None


def misleads(value: Any, schema: Schema, fitting: Schema) -> bool:
    """Say whether pydantic would give a value to this branch of a union, and not to the `fitting` one."""
    if (
        isinstance(value, dict)
        and "properties" in fitting
        and fitting.get("additionalProperties") is not False
    ):
        # Beside a class that allows extra keys, the others would drop them and not refuse them.
        known = schema.get("properties", value)
        return all(key in value for key in schema.get("required", ())) and any(
            key not in known for key in value
        )
    if isinstance(value, list) and isinstance(items := schema.get("items"), dict):
        return any(misleads(item, items, fitting.get("items", {})) for item in value)
    if isinstance(value, str) and (times := _TIMES.get(schema.get("format", ""))):
        return bool(_DIGITS.fullmatch(value)) and times.isinstance_python(value)
    return isinstance(value, int) and any(
        value == it and not _same(value, it) for it in choices_in(schema) or ()
    )


def describe(branches: Iterable[Schema]) -> str:
    """Say in a few words what fits any of these schemas."""
    words, choices = [], []
    for schema in branches:
        if (own := choices_in(schema)) is not None:
            choices += own
        elif form := _form_in(schema):
            words.append(form[1])
        else:
            words += [_KINDS.get(name, name) for name in types_in(schema)] or ["a value"]
    return " or ".join(dict.fromkeys([_one_of(choices), *words] if choices else words))


def listing(names: list[str], near: str = "") -> str:
    """List names briefly. Of many, those most like `near` are shown."""
    if len(names) <= _LISTED:
        return ", ".join(map(shorten, names))
    shown = dict.fromkeys(get_close_matches(shorten(near), names[:2000], 3) + names[: _LISTED - 3])
    return f"{', '.join(map(shorten, shown))} and {len(names) - len(shown)} more"


def shorten(text: str, limit: int = 64) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def _form_in(schema: Schema) -> tuple[re.Pattern[str], str] | None:
    return _FORMS.get(schema.get("format", "")) or _FORMS.get(schema.get("pattern", ""))


def _same(value: Any, choice: Any) -> bool:
    return bool(value == choice) and isinstance(value, bool) == isinstance(choice, bool)


def _one_of(choices: list[Any], value: Any = None) -> str:
    texts = [to_json(choice).decode() for choice in choices]
    return (
        texts[0] if len(texts) == 1 else f"one of {listing(texts, value if isinstance(value, str) else '')}"
    )
