"""Reads JSON as models write it, and loses nothing on the way."""

import json
import re
from ast import literal_eval
from collections.abc import Callable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from functools import lru_cache
from itertools import dropwhile
from math import isfinite
from typing import Any

from pydantic_core import SchemaValidator, core_schema, from_json, to_json

from toolkit.errors import InvalidArguments
from toolkit.validation.messages import describe_value

MAX_CHARS = 10_000_000
MAX_DEPTH = 200  # pydantic's parser holds this limit
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep."
TOO_LARGE = "The arguments are too large: the limit is 10 MB of JSON."
_MAX_REPEATS = 100
_EXACT = frozenset({str, int, bool, type(None)})
_ESCAPED_COLON = r"\\u003[aA]"
_TOKEN = re.compile(
    r"""
    "(?:[^"\\]|\\.)*+"?                  # a string in JSON's quotes
    | '(?:[^'\\]|\\.)*+(?P<closed>')?    # a string in Python's
    | \b(?:True|False|None)\b
    | [\[{]\s*+,                         # a comma that follows nothing, which stays an error
    | ,(?=\s*+[\]}])
    """,
    re.DOTALL | re.VERBOSE,
)
_PYTHON_STRING = re.compile(r"""'(?:[^\\]|\\[\\'"nrtxuU])*+""")  # with the escapes that repr() writes
_WORDS = {"True": "true", "False": "false", "None": "null", ",": ""}
_RAW_WHITESPACE = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_ESCAPE_OR_WHITESPACE = re.compile(r"\\.|[\n\r\t]", re.DOTALL)
_SPACE: Any = re.compile(r"\s*").match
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
    if len(result) == len(pairs):
        return result
    for key, value in pairs:
        if value is not result[key] and exact_json(value) != exact_json(result[key]):
            raise InvalidArguments(f"The arguments give the key {key[:60]!r} twice, with different values.")
    return result


_DECODER = json.JSONDecoder(parse_float=Number, parse_constant=Number, object_pairs_hook=_object)


def parse_object(text: str) -> dict[str, Any]:
    """Read one JSON object, which may be blank, in a code fence or encoded again as a string."""
    if text[:1] == "{":
        return parse(text)  # type: ignore[no-any-return]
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
    """Read JSON or, failing that, near-JSON that has only one meaning, as with a trailing comma."""
    try:
        return _parse_strictly(text)
    except (ValueError, TypeError) as error:
        failure: Exception = error
    if not _is_final(failure):
        try:
            return _parse_repeated(_TOKEN.sub(_as_json_token, text))
        except (ValueError, TypeError, SyntaxError, RecursionError) as error:
            failure = error if _is_final(error) else failure
    raise InvalidArguments(_explain(failure))


def _parse_strictly(text: str) -> Any:
    # pydantic's parser limits the depth, and tells text that is cut off from text that is wrong.
    value = from_json(text)
    if type(value) in _EXACT:
        return value
    if type(value) is dict and text.count(":") == len(value) and _EXACT.issuperset(map(type, value.values())):
        return value
    return _DECODER.raw_decode(text.lstrip())[0]  # it keeps the digits of a fraction, and sees a repeated key


def _is_final(error: Exception) -> bool:
    """Say whether no other reading can help: the text is cut off or too deep, or has a key twice."""
    return isinstance(error, InvalidArguments) or str(error).startswith(("EOF", "recursion"))


def _as_json_token(match: re.Match[str]) -> str:
    """Respell a string or a word as JSON, and drop a trailing comma. Numbers are never touched."""
    token = match[0]
    if token[0] == '"':
        return _escape_whitespace(token)
    if token[0] != "'":
        return _WORDS.get(token, token)
    if not match["closed"]:
        return '"'  # the parser then reports that the text is cut off
    if "\\" not in token:
        return json.dumps(token[1:-1])
    if not _PYTHON_STRING.fullmatch(token):
        raise ValueError("It has a backslash that may belong to a path.")
    return json.dumps(literal_eval(_escape_whitespace(token)))


def _escape_whitespace(string: str) -> str:
    """Escape raw line breaks and tabs. After a lone backslash, as in a shell script, they stay wrong."""
    return _ESCAPE_OR_WHITESPACE.sub(lambda match: _RAW_WHITESPACE.get(match[0], match[0]), string)


def _parse_repeated(text: str) -> Any:
    """Read one value. Some streams send an empty object first, or the same object twice."""
    values: list[Any] = []
    start = _SPACE(text).end()
    while start < len(text):
        if len(values) == _MAX_REPEATS:
            raise ValueError("There are too many values.")
        try:
            end = _DECODER.raw_decode(text, start)[1]
        except json.JSONDecodeError, RecursionError:
            end = len(text)  # the strict parser says what is wrong
        values.append(_parse_strictly(text[start:end]))
        start = _SPACE(text, end).end()
    if len(values) != 1:
        objects = [*dropwhile(lambda value: value == {}, values)] or values[:1]
        if len({exact_json(each) for each in objects}) != 1 or not isinstance(objects[0], dict):
            raise ValueError("There are several values.")
    return values[-1]


def exact_json(value: object) -> str:
    """Write what `parse_object` has read, with each number's own digits."""
    if isinstance(value, dict):
        return "{" + ",".join([f"{exact_json(key)}:{exact_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(exact_json, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, bytes):  # the digits of a number in a long result
        return value.decode()
    return value.text if isinstance(value, Number) else to_json(value).decode()


def canonical_arguments(text: str) -> str:
    """Write arguments so that the same ones read the same, however spaced or ordered, and as 5 or 5.0."""
    exact = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)

    def canonical(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: canonical(value[key]) for key in sorted(value)}
        if isinstance(value, list):
            return list(map(canonical, value))
        if isinstance(value, Number) or type(value) is int:
            return Decimal(exact_json(value)).normalize(exact)
        return value

    return exact_json(canonical(parse_object(text)))


def fits_float(text: str) -> bool:
    """Say whether a JSON number becomes a float without turning into NaN, infinity or zero."""
    number = float(text)
    return isfinite(number) if number else not text.lower().partition("e")[0].strip("-0.")


@lru_cache(maxsize=1024)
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
    if isinstance(error, InvalidArguments):
        return reason
    if isinstance(error, TypeError | UnicodeError):
        return "The arguments are not valid Unicode."
    if reason.startswith("EOF"):
        return "The arguments are incomplete: the JSON is cut off before its end. Send the whole call again."
    if reason.startswith("recursion"):
        return TOO_DEEP
    if reason.startswith("trailing characters"):
        return f"The arguments must be one JSON object, with nothing after it: {reason}."
    return f"The arguments are not valid JSON: {reason}."
