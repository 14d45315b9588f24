"""Reads JSON as models write it, and loses nothing on the way."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from math import isfinite
from typing import Any

from pydantic_core import SchemaValidator, core_schema, from_json, to_json

from toolkit.errors import InvalidArguments
from toolkit.validation.messages import describe_value

MAX_CHARS = 10_000_000
MAX_DEPTH = 200  # pydantic's parser holds this limit
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep."
_ESCAPED_COLON = r"\\u003[aA]"
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Number(float):
    """A number with a fraction or an exponent. It keeps its digits, which a float may round."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def exact_number(text: str) -> float:
    """Read a number as a plain float where that changes no digit, and else as a `Number`."""
    number = float(text)
    is_exact = repr(number) == text or Decimal(repr(number)) == Decimal(text)
    return number if is_exact else Number(text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    for key, value in pairs if len(result) < len(pairs) else ():
        if value is not result[key] and value != result[key]:
            raise InvalidArguments(f"The arguments give the key {key[:60]!r} twice, with different values.")
    return result


_DECODER = json.JSONDecoder(parse_float=Number, parse_constant=Number, object_pairs_hook=_object)


def parse_object(text: str) -> dict[str, Any]:
    """Read one JSON object, which may be blank, in a code fence or encoded again as a string."""
    value: Any = text
    while isinstance(value, str):
        source = value.strip().removeprefix("\ufeff")
        fenced = _FENCE.fullmatch(source)
        try:
            value = parse(fenced[1] if fenced else source) if source else None
        except InvalidArguments:
            if value is text or source.startswith("{"):
                raise
            break
    if value is not None and not isinstance(value, dict):
        raise InvalidArguments(f"The arguments must be one JSON object, not {describe_value(value)}.")
    return value or {}


def parse(text: str) -> Any:
    try:
        from_json(text)  # for its limit on depth, and to tell text that is cut off from text that is wrong
    except (ValueError, TypeError) as error:
        raise InvalidArguments(_explain(error)) from None
    return _DECODER.raw_decode(text.lstrip())[0]


def exact_json(value: object) -> str:
    """Write what `parse_object` has read, with each number's own digits."""
    if isinstance(value, dict):
        return "{" + ",".join([f"{exact_json(key)}:{exact_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(exact_json, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    return value.text if isinstance(value, Number) else to_json(value).decode()


def fits_float(text: str) -> bool:
    """Say whether a JSON number becomes a float without turning into NaN, infinity or zero."""
    number = float(text)
    return isfinite(number) if number else not text.lower().partition("e")[0].strip("-0.")


@cache
def finder(pattern: str) -> Callable[[str], bool]:
    """Make a search for a pattern. pydantic's regular expressions scan twenty times faster than `re`."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def repeats_a_key(text: str, parsed: object) -> bool:
    """A parser drops a repeated key, so the text then has more colons than what was parsed from it."""
    if to_json(parsed).count(b":") != text.count(":"):
        return True
    return "\\" in text and finder(_ESCAPED_COLON)(text)


def _explain(error: Exception) -> str:
    reason = str(error)
    if isinstance(error, TypeError | UnicodeError):
        return "The arguments are not valid Unicode."
    if reason.startswith("EOF"):
        return "The arguments are incomplete: the JSON is cut off before its end. Send the whole call again."
    if reason.startswith("recursion"):
        return TOO_DEEP
    if reason.startswith("trailing characters"):
        return f"The arguments must be one JSON object, with nothing after it: {reason}."
    return f"The arguments are not valid JSON: {reason}."
