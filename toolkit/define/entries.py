"""Find the entries of an `Args:` section, however they were typed."""

import re
from collections.abc import Collection, Container
from dataclasses import dataclass
from typing import NamedTuple

from toolkit.define.sections import BULLETS, COLONS, OUTCOMES, TITLES, Line, label_of, next_text

_NAME = r"[\\*`'\"]*[^\W\d][\w.-]*[*`'\"]*"
_TYPE = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\]"
_ENTRY = re.compile(
    rf"([{BULLETS}] +|\d+[.)] +)?({_NAME}(?:, *{_NAME})*)(?: *(?:{_TYPE})[*`]*)?"
    rf"(?: *([{COLONS}])(?!//)(?:\*\*(?!\S))?| +(--?|[\N{{EN DASH}}\N{{EM DASH}}])(?!\S)|$) *",
    re.MULTILINE,
)
_MAX_TYPE_LINES = 20

# With a capital letter, these open a remark on the entry above and name no parameter.
_ASIDES = {*TITLES, "default", "defaults", "format", "options", "choices", "values", "range", "unit", "units"}
_SENTENCE_ENDS = (".", "!", "?", "\N{IDEOGRAPHIC FULL STOP}")


class Head(NamedTuple):
    """The first line of what may be an entry."""

    names: list[str]
    text: str
    bulleted: bool
    separator: str  # ":", "-", or "" for a name alone on its line
    height: int  # more than one line where the type is wrapped


@dataclass(slots=True)
class Entry:
    line: str
    head: Head
    more: list[Line]


def head_of(text: str) -> Head | None:
    match = _ENTRY.match(text)
    if not match:
        return None
    bullet, names, colon, dash = match.groups()
    end = match.end()
    return Head(
        [name.strip(" \\*`'\"") for name in names.split(",")],
        text[end:].partition("\n")[0],
        bool(bullet),
        ":" if colon else "-" if dash else "",
        text.count("\n", 0, end) + 1,
    )


def head_at(lines: list[Line], at: int) -> Head | None:
    if at == len(lines):
        return None
    text = lines[at][1]
    head = head_of(text)
    if not head and text.count("(") > text.count(")"):
        return head_of("\n".join(text for _, text in lines[at : at + _MAX_TYPE_LINES]))
    return head


class EntryReader:
    """Collects the entries of one docstring, and the lines that could be read in two ways."""

    def __init__(self, lines: list[Line], names: Collection[str], headings: Container[str]) -> None:
        self.lines = lines
        self.names = names
        self.headings = headings
        self.entries: list[Entry] = []
        self.unclear: list[str] = []
        self.suspects: list[tuple[str, str]] = []  # a name, and a line that may be its mistyped entry
        self.depth = -1  # of the entries in the latest section

    def starts_entry(self, at: int) -> bool:
        head = head_at(self.lines, at)
        return head is not None and head.names[0] in self.names

    def read(self, at: int, margin: int) -> int:
        """Read entries from a line on, under a heading at depth `margin`. Returns the first line left."""
        lines = self.lines
        entry: Entry | None = None
        while at < len(lines):
            depth, text = lines[at]
            if not text:
                if entry:
                    entry.more.append(lines[at])
                at += 1
                continue
            head = head_at(lines, at)
            known = head is not None and head.names[0] in self.names
            # One space too many is a slip of the hand, not a level.
            if entry and depth > self.depth + 1:
                if head and known and head.separator:
                    self.suspects.append((head.names[0], text))
            elif head and self._is_entry(at, head, entry, margin):
                self.depth = max(self.depth, depth) if entry else depth
                entry = Entry(text, head, [])
                self.entries.append(entry)
                at += head.height
                continue
            else:
                self.suspects.append((text.lstrip(BULLETS + " `").split(" ", 1)[0].rstrip("`"), text))
                if not entry or not self._continues(at, entry, margin):
                    break
            entry.more.append(lines[at])
            at += 1
        return at

    def _is_entry(self, at: int, head: Head, above: Entry | None, margin: int) -> bool:
        """Whether a line that is no deeper than the entries is one of them."""
        depth, name = self.lines[at][0], head.names[0]
        outside = depth <= margin < self.depth
        if name in self.names:
            if not head.separator:  # a name alone is a wrapped word, unless its text hangs below it
                return not above or (at + 1 < len(self.lines) and self.lines[at + 1][0] > depth)
            return not (outside and not head.text and name in self.headings)
        word = name.lower()
        if not head.separator or word in OUTCOMES or word in ("e.g.", "i.e."):
            return False
        if not name.islower() and (word in _ASIDES or word in self.headings):
            return False
        if not above:
            return depth > margin or name.islower()
        if depth <= margin and (outside or word in self.headings or not self.lines[at - 1][1]):
            return False
        # Among plain entries, a bullet is a list in a description, and a dash is punctuation.
        return head.bulleted <= above.head.bulleted and head.separator in (":", above.head.separator)

    def _continues(self, at: int, entry: Entry, margin: int) -> bool:
        """Whether a line that is no entry, and no deeper than one, is the wrapped text of `entry`."""
        depth, text = self.lines[at]
        depth_above, above = self.lines[at - 1]
        if not above or self._is_heading(at, margin) or text.startswith((":param", ":r", "@param")):
            return False
        if depth > margin or depth >= self.depth or (entry.more and depth == depth_above):
            return True
        if text[0].islower() or above.endswith(",") or self._entry_follows(at):
            return True
        if above.endswith(_SENTENCE_ENDS) or text.endswith(":") or text[0] == ":":
            return False
        if text[0].isupper():
            self.unclear.append(text)
        return not text[0].isupper()

    def _is_heading(self, at: int, margin: int) -> bool:
        depth, text = self.lines[at]
        label = label_of(text)
        if not label or label.word not in self.headings:
            return False
        if not label.colon:
            return text[0].isupper() and depth <= margin
        if label.word in OUTCOMES or label.word not in TITLES:
            return depth <= margin or label.word in OUTCOMES or not label.rest
        return depth <= margin and (
            depth < self.depth or not self.starts_entry(next_text(self.lines, at + 1))
        )

    def _entry_follows(self, at: int) -> bool:
        """Whether the paragraph goes on to another entry."""
        for index in range(at + 1, len(self.lines)):
            if self.starts_entry(index):
                return True
            if not self.lines[index][1] or self._is_heading(index, self.lines[at][0]):
                break
        return False
