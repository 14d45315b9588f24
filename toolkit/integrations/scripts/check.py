"""Which of the type checker's complaints keep a script from running.

It is stricter than Python, and a false alarm costs the model a round. So a complaint counts only where the
code is wrong whatever the values are. The executor still validates each call.
"""

import re
from ast import literal_eval
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

_MAX_SHOWN = 10
_SURE = {"missing-argument", "too-many-positional-arguments", "unused-awaitable"}
# Python enforces no hint of the script's own.
_HARMLESS = re.compile(r"no-matching-overload|invalid-(assignment|type-form|return-type|parameter-default)")
# The value may be fine: its type is a union, has been widened from that of a literal, or is sent as JSON.
_UNSURE = re.compile(r" \| |Unknown[\],`]|`None`|`object`|(found|type) `(\w+\[)*dict\[")
_SENT_AS_JSON = re.compile(
    r"(found|type) `(\w+\[)*(date(time)?|time(delta)?|Decimal|bytes|(frozen)?set|deque|GeneratorType)\b"
)
_EXPECTED = re.compile(r"(Expected|declared type) `[^`]*`")
_EXPECTS_CHOICE = re.compile(r"(Expected|declared type) `(\w+\[)*Literal\[")
_ANY_CHOICE = re.compile(r"[`\[](str|LiteralString|int)[`\]]")
_KEY_OF_RESULT_LIST = re.compile(r'key of type `Literal\["[^`]*` on object of type `list\[_\w+\]`')


class Check:
    """The check of one script.

    Args:
        functions: The names of the tools in it.
        runs: Says whether the sandbox runs a line of Python.
    """

    def __init__(self, code: str, functions: Collection[str], runs: Callable[[str], bool]) -> None:
        self._code = code
        self._lines = re.split(r"\r\n?|\n", code)
        self._functions = functions
        self._runs = runs

    def real_errors(self, complaints: list[dict[str, Any]]) -> list[str]:
        """Give a line for each error among the checker's complaints."""
        errors = filter(self._is_sure, complaints)
        return [_line(each) for each in islice(errors, _MAX_SHOWN)]

    def _is_sure(self, complaint: dict[str, Any]) -> bool:
        rule, message = complaint["code"], complaint["message"]
        if rule in _SURE:
            return True
        if complaint["severity"] != "error" or _HARMLESS.fullmatch(rule):
            return False
        if use := _use_of_missing_name(message):  # the sandbox has more than its stubs say, such as `map`
            return not self._runs(use)
        match rule:
            case "invalid-syntax":
                return not message.startswith("`return`")  # at the top, it gives the script's result
            case "unknown-argument":
                return "of function" in message  # and not `update` of a result
            case "invalid-key":
                return self._is_wrong_key(message)
            case "unresolved-attribute":
                return self._is_wrong_attribute(message)
            case "invalid-argument-type":
                return self._is_wrong_argument(message, self._source(complaint))
        return not _UNSURE.search(message)

    def _is_wrong_key(self, message: str) -> bool:
        """A script may add a key to a result, or try whether one is there."""
        key = re.search(r'key "([^"]*)"', message)
        if not key:
            return False
        quoted = f"""["']{re.escape(key[1])}["']"""
        return not re.search(rf"\[{quoted}\]\s*=[^=]|setdefault\({quoted}|\.update\(|KeyError", self._code)

    def _is_wrong_attribute(self, message: str) -> bool:
        """The checker has these words only where no member of a union has the attribute."""
        owner = re.match(r"Object of type `(\w+)[^`]*` has no attribute", message)
        if not owner or owner[1] in ("None", "object"):
            return False
        return not re.search(rf"\bclass {owner[1]}\b|hasattr|AttributeError", self._code)

    def _is_wrong_argument(self, message: str, source: str) -> bool:
        if _KEY_OF_RESULT_LIST.search(message) or "found `CoroutineType" in message:
            return True
        callee = re.match(r"Argument to function `(\w+)`", message)
        is_for_tool = (
            callee[1] in self._functions if callee else message.startswith("Invalid argument to key")
        )
        if not is_for_tool or source.startswith("*") or _SENT_AS_JSON.search(message):
            return False
        if _is_literal(re.sub(r"^\w+\s*=", "", source).strip()):
            return True
        found = _EXPECTED.sub("", message)
        if _EXPECTS_CHOICE.search(message) and _ANY_CHOICE.search(found):
            return False
        return not _UNSURE.search(found)

    def _source(self, complaint: dict[str, Any]) -> str:
        start, end = complaint["location"], complaint["end_location"]
        *lines, last = self._lines[start["row"] - 1 : end["row"]] or [""]
        return "\n".join([*lines, last[: end["column"] - 1]])[start["column"] - 1 :]


def _line(complaint: dict[str, Any]) -> str:
    line = f"line {complaint['location']['row']}: {complaint['message']}"
    # An API may send more than its schema lists.
    return f"{line} (use .get() for an unlisted key of a result)" if "Unknown key" in line else line


def _use_of_missing_name(message: str) -> str | None:
    if name := re.fullmatch(r"Name `(\w+)` used when not defined", message):
        return name[1]
    if member := re.fullmatch(r"Module `([\w.]+)` has no member `(\w+)`", message):
        return f"from {member[1]} import {member[2]} as _"
    return None


def _is_literal(source: str) -> bool:
    try:
        literal_eval(source)
    except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
        return False
    return True
