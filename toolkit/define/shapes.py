"""What one type hint means: a validator, a JSON Schema, and the text that the validator would misread."""

from typing import Any, NamedTuple

from pydantic_core import to_json

from toolkit.define.contract import DECIMAL_TEXT, INTEGER_TEXT, OUT_OF_RANGE, Schema

# Doubts are regular expressions. A call that matches one of its tool's is checked against the schema first.
ANYTHING = "^"
_BOOLEAN = "true|false"  # taken for 1 or 0
_TIMESTAMP = r'"[-+.0-9][-+.0-9eE]*"|\\u003'  # taken for seconds since 1970
_DOUBTFUL_TEXT = {  # by `format` or `pattern`
    **dict.fromkeys(("date", "date-time"), _TIMESTAMP),
    **dict.fromkeys((DECIMAL_TEXT, INTEGER_TEXT), ANYTHING),
    **dict.fromkeys(("base64", "base64url"), ANYTHING),  # skip each character that does not belong
    **dict.fromkeys(("ipvanyaddress", "ipvanyinterface", "ipvanynetwork"), ANYTHING),  # take 5 for 0.0.0.5
}
_TYPING = frozenset({"type", "anyOf", "$ref", "enum", "format", "pattern"})


class UnfitType(TypeError):
    """A type that a model's JSON cannot fill. The message says why."""


class Shape(NamedTuple):
    core: Any  # pydantic's core schema
    schema: Schema
    doubts: frozenset[str]
    features: frozenset[str] = frozenset()  # see Generator
    core_definitions: tuple[Any, ...] = ()
    definitions: tuple[tuple[str, Schema], ...] = ()


def doubts_in(parts: list[Schema]) -> frozenset[str]:
    """Find the doubts of some schemas, without looking at those within them."""
    doubts = set()
    for part in parts:
        for choice in [part["const"]] if "const" in part else part.get("enum", ()):
            if isinstance(choice, (int, float)):
                doubts.add(ANYTHING if isinstance(choice, bool) else _BOOLEAN)
        for form in (part.get("format"), part.get("pattern")):
            if isinstance(form, str) and form in _DOUBTFUL_TEXT:
                doubts.add(_DOUBTFUL_TEXT[form])
        if (
            _TYPING.isdisjoint(part)
            or part.get("type") == "number"
            or part.get("additionalProperties") is True
        ):
            doubts.add(OUT_OF_RANGE)
    return frozenset(doubts)


def or_null(schema: Schema) -> Schema:
    null = {"type": "null"}
    branches = schema["anyOf"] if "anyOf" in schema and len(schema) == 1 else [schema]
    return schema if null in branches else {"anyOf": [*branches, null]}


def can_show(default: Any) -> bool:
    """Say whether a default is worth its tokens and is JSON, which has no NaN or infinity."""
    if isinstance(default, (float, list, dict)):
        return to_json(default) == to_json(default, inf_nan_mode="null")
    return default is not None
