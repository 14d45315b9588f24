"""A model's regular expression, run by pydantic's engine. That takes linear time, where `re` may hang."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from unicodedata import normalize

from pydantic_core import SchemaError, SchemaValidator, core_schema

from toolkit.errors import ToolError

MAX_EXCERPT = 300
_LEAD = 100  # the characters that an excerpt shows before its match


class Regex:
    """It also matches text that looks the same but is stored differently: see `_as_typed`."""

    def __init__(self, pattern: str) -> None:
        self._pattern = normalize("NFC", pattern)
        self._search = _compile(self._pattern)

    def matches(self, line: str) -> bool:
        return self._search(line) or (not line.isascii() and self._search(_as_typed(line)))

    def excerpt(self, line: str) -> str:
        """Shorten a matching line to the text around its first match."""
        if len(line) <= MAX_EXCERPT:
            return line
        if not self._search(line):
            line = _as_typed(line)
        start, end = self._first_match(line)
        left = 0 if end <= MAX_EXCERPT - _LEAD else max(start - _LEAD, 0)
        right = left + MAX_EXCERPT
        if end <= right:
            text = line[left:right]
        else:  # a long match is shown by its two ends
            cut, right = right - _LEAD, end + _LEAD // 2
            text = f"{line[left:cut]}…{line[right - _LEAD : right]}"
        if left:
            text = "…" + text
        if right < len(line):
            text += "… [more matches in this line]" if self._matches_within(line, right, len(line)) else "…"
        return text

    def _first_match(self, line: str) -> tuple[int, int]:
        """The engine says only whether there is a match, so its place is found by bisection."""
        places = range(len(line) + 1)
        end = bisect_left(places, True, key=lambda at: self._matches_within(line, 0, at))
        too_late = bisect_left(
            places, True, hi=end + 1, key=lambda at: not self._matches_within(line, at, end)
        )
        return too_late - 1, end

    def _matches_within(self, line: str, start: int, end: int) -> bool:
        r"""One more character is kept on each side, so that `^`, `$` and `\b` do not match at a cut."""
        before = "." if start else ""
        after = "." if end < len(line) else ""
        search = _compile(f"{before}(?:{self._pattern}(?x)\n){after}")  # the line break ends a (?x) comment
        return search(line[start - len(before) : end + len(after)])


def _as_typed(line: str) -> str:
    """Join each accent to its letter, and make no-break spaces plain ones."""
    return normalize("NFC", line).replace("\xa0", " ").replace("\u202f", " ")


@lru_cache(16)
def _compile(pattern: str) -> Callable[[str], bool]:
    try:
        validator = SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except (SchemaError, UnicodeError) as error:
        cause = str(error).splitlines()[-1].rpartition("rror: ")[2]
        raise ToolError(f"'pattern' is not a valid regular expression: {cause}") from None
    return validator.isinstance_python
