"""The words in which a model is told what is wrong with its arguments, wherever the tool came from."""

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic_core import to_json

from toolkit.schema.types import DECIMAL_TEXT, INTEGER_TEXT, Path, Schema, choices_in, type_of, types_in
from toolkit.validation.validator import ArgumentError

DOES_NOT_FIT = "does not fit its schema"
_SHOWN_ERRORS = 10
_SHOWN_NAMES = 20
_TYPES = {
    "null": "null",
    "boolean": "a boolean (true or false)",
    "integer": "an integer",
    "number": "a number",
    "string": "a string",
    "array": "an array",
    "object": "an object",
}
_FORMATS = {  # by `format` or `pattern`
    "date": "a date such as 2030-12-31",
    "date-time": "a date and time such as 2030-12-31T14:30:00Z",
    "duration": "a duration such as PT1H30M",
    "base64": "plain base64, with no prefix",
    "base64url": "plain base64url, with no prefix",
    DECIMAL_TEXT: "a number in plain digits",
    INTEGER_TEXT: "an integer in plain digits",
}
_RULES = {
    "const": "expected {}",
    "enum": "expected one of {}",
    "type": "expected the type {}",
    "minimum": "expected at least {}",
    "maximum": "expected at most {}",
    "exclusiveMinimum": "expected more than {}",
    "exclusiveMaximum": "expected less than {}",
    "multipleOf": "expected a multiple of {}",
    "minLength": "expected at least {} characters",
    "maxLength": "expected at most {} characters",
    "pattern": "expected text that matches {}",
    "minItems": "expected at least {} items",
    "maxItems": "expected at most {} items",
    "additionalItems": "expected at most {} items",
    "unevaluatedItems": "has more items than its schema describes",
    "uniqueItems": "expected no item twice",
    "contains": "expected an item that fits 'contains'",
    "minContains": "expected at least {} items that fit 'contains'",
    "maxContains": "expected at most {} items that fit 'contains'",
    "minProperties": "expected at least {} keys",
    "maxProperties": "expected at most {} keys",
    "not": "must not fit {}",
    "falseSchema": "no value is allowed here",
}


def explain(tool_name: str, errors: list[ArgumentError]) -> str:
    """Write the message for a call. It stays short, however many errors there are."""
    ordered = _interleaved(errors) if len(errors) > 1 else errors
    lines = [f"Invalid arguments for '{tool_name}':"]
    said = set()
    for path, reason, _ in ordered[:_SHOWN_ERRORS]:
        repeats = len(reason) > 100 and reason in said
        lines.append(f"- {_dotted(path)}: {'as above' if repeats else _shorten(reason, 500)}")
        said.add(reason)
    if rest := ordered[_SHOWN_ERRORS:]:
        places = ", ".join(dict.fromkeys(_dotted(error.path[:1]) for error in rest))
        lines.append(f"- and more, in {_shorten(places, 300)}")
    return "\n".join(lines)


def _interleaved(errors: list[ArgumentError]) -> list[ArgumentError]:
    """Put each parameter's first error before any second one, so that a long list hides no other."""
    seen: Counter[Path] = Counter()
    ranks = {}
    for error in errors:
        ranks[error] = seen[error.path[:1]]
        seen[error.path[:1]] += 1
    return sorted(ranks, key=ranks.__getitem__)


def broken_rule(keyword: str, value: Any = None) -> str:
    """Say what a JSON Schema keyword with this value asks for."""
    if type(value) is float and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    shown = value if keyword == "pattern" else to_json(value, serialize_unknown=True).decode()
    return _RULES.get(keyword, DOES_NOT_FIT).format(shown[:200])


def unknown_name(key: str, valid: Iterable[str]) -> str:
    return f"unknown name; the valid names are {_listing([*valid], key) or 'none'}"


def describe(branches: Iterable[Schema]) -> str:
    """Say in a few words what fits any of these schemas."""
    words, choices = [], []
    for schema in branches:
        if (own := choices_in(schema)) is not None:
            choices += own
        elif format := _FORMATS.get(schema.get("format", "")) or _FORMATS.get(schema.get("pattern", "")):
            words.append(format)
        else:
            words += [_TYPES.get(name, name) for name in types_in(schema)] or ["a value"]
    return " or ".join(dict.fromkeys([one_of(choices), *words] if choices else words))


def describe_value(value: Any) -> str:
    """Name a value's type, without quoting the value."""
    if isinstance(value, float):
        return "a number" if value.is_integer() or value != value else "a number with a fraction"
    return "a boolean" if isinstance(value, bool) else _TYPES[type_of(value)]


def one_of(choices: list[Any], sent: Any = None) -> str:
    texts = [to_json(choice).decode() for choice in choices]
    if len(texts) < 2:
        return texts[0] if texts else "no value at all"
    return f"one of {_listing(texts, sent if isinstance(sent, str) else '')}"


def _listing(names: list[str], near: str) -> str:
    """List names briefly. Of many, those most like `near` come first."""
    if len(names) <= _SHOWN_NAMES:
        return ", ".join(map(_shorten, names))
    shown = dict.fromkeys(get_close_matches(_shorten(near), names[:2000], 3) + names[: _SHOWN_NAMES - 3])
    return f"{', '.join(map(_shorten, shown))} and {len(names) - len(shown)} more"


def _shorten(text: str, limit: int = 64) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def _dotted(path: Path) -> str:
    steps = [f"[{step}]" if isinstance(step, int) else f".{_name(step)}" for step in path]
    if len(steps) > 10:
        steps[4:-5] = [".."]
    return "".join(steps).removeprefix(".") or "arguments"


def _name(key: str) -> str:
    return _shorten(key, 40) if key.isidentifier() else repr(_shorten(key, 40))
