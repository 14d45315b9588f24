"""Which of the type checker's complaints keep a script from running.

It is stricter than Python, and a false alarm costs the model a round. So a complaint counts only where the
code is wrong whatever the values are. The executor still validates each call.
"""

import json
import re

_MAX_SHOWN = 10
_SURE = {"invalid-syntax", "missing-argument", "unknown-argument", "unused-awaitable"}
# The value may be fine: its type is a union, or has been widened from that of a literal.
_UNSURE = re.compile(r" \| |Unknown[\],`]|`None`|`object`|(found|type) `(\w+\[)*dict\[")
_EXPECTED = re.compile(r"(Expected|declared type) `[^`]*`")
_EXPECTS_CHOICE = re.compile(r"(Expected|declared type) `(\w+\[)*Literal\[")
_ANY_CHOICE = re.compile(r"[`\[](str|LiteralString|int)[`\]]")


def real_errors(report: str, code: str) -> list[str]:
    """Give a line for each error in the checker's JSON report."""
    errors = [
        f"line {each['location']['row']}: {each['message']}"
        for each in json.loads(report)
        if _is_sure(each["code"], each["severity"], each["message"], code)
    ]
    return errors[:_MAX_SHOWN]


def _is_sure(rule: str, severity: str, message: str, code: str) -> bool:
    if rule in _SURE:
        return True
    if severity != "error" or rule in ("no-matching-overload", "invalid-assignment", "invalid-type-form"):
        return False
    if rule == "invalid-key":  # it is fine to add a key to a result
        key = re.search(r'key "([^"]*)"', message)
        return bool(key and not re.search(rf"""\[["']{re.escape(key[1])}["']\]\s*=[^=]""", code))
    found = _EXPECTED.sub("", message)
    if _EXPECTS_CHOICE.search(message) and _ANY_CHOICE.search(found):
        return False
    return not _UNSURE.search(found)
