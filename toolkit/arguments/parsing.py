"""Reads JSON as models write it, and loses nothing on the way."""

import json
import re
from typing import Any

from pydantic_core import from_json, to_json

from toolkit.errors import InvalidArguments

MAX_DEPTH = 200  # pydantic's parser holds this limit
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep."
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Number(float):
    """A number with a fraction or an exponent. It keeps its digits, which a float may round."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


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
        raise InvalidArguments(f"The arguments must be one JSON object, not {kind_of(value)}.")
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
    return value.text if isinstance(value, Number) else to_json(value).decode()


def kind_of(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, float):
        return "a number" if value.is_integer() or value != value else "a number with a fraction"
    return {bool: "a boolean", int: "an integer", str: "a string", list: "an array", dict: "an object"}[
        type(value)
    ]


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
