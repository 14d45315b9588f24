"""Find the entries of an `Args:` section, however they were typed."""

import re
from collections.abc import Collection, Container
from typing import NamedTuple

from toolkit.define.sections import BULLETS, COLONS, OUTCOMES, TITLES, Line, label_of

_QUOTES = "*`'\"\\"
_NAME = r"[*`'\"\\]*[^\W\d][\w.-]*[*`'\"]*"
# Brackets must balance, or the words of "a (int) the size (in cm): ..." would pass for a type.
_TYPE = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\]"
_ENTRY = re.compile(
    rf"([{BULLETS}] +|\d+[.)] +)?({_NAME}(?:, *{_NAME})*)(?: *(?:{_TYPE})[*`]*)?"
    rf"(?: *([{COLONS}])(?!//)(?:\*\*(?!\S))?| +(--?|[\u2013\u2014])(?!\S)|$) *(.*)",
    re.MULTILINE,
)
_LOOKAHEAD = 20  # lines; bounded so that reading takes linear time

# With a capital letter, these open a remark on the entry above and name no parameter.
_ASIDES = {*TITLES, "default", "defaults", "format", "options", "choices", "values", "range", "unit", "units"}
_SENTENCE_ENDS = (".", "!", "?", "\N{IDEOGRAPHIC FULL STOP}")


class Entry(NamedTuple):
    """Text in the shape of an entry. Whether it is one depends on where it stands."""

    source: str  # as typed, up to the end of `text`; several lines where the type is wrapped
    bulleted: bool
    names: list[str]
    separator: str  # ":", "-", or "" for a name alone on its line
    text: str
    more: list[Line]


def entry_of(text: str) -> Entry | None:
    match = _ENTRY.match(text)
    if not match:
        return None
    bullet, spelled, colon, dash, rest = match.groups()
    names = (
        [spelled] if spelled.isidentifier() else [each.strip(_QUOTES + " ") for each in spelled.split(",")]
    )
    return Entry(match[0], bool(bullet), names, ":" if colon else "-" if dash else "", rest, [])


class EntryReader:
    """Reads the `Args:` sections of one docstring, and collects the lines that could be read in two ways."""

    def __init__(self, lines: list[Line], names: Collection[str], headings: Container[str]) -> None:
        self.lines = lines
        self.names = names
        self.headings = headings
        self.unclear: list[str] = []
        self.suspects: list[tuple[str, str]] = []  # a name, and a line that may be its mistyped entry
        self.depth = -1  # of the entries in the latest section

    def read(self, at: int, margin: int, *, inline: bool = False) -> tuple[list[Entry], int]:
        """The entries from a line on, under a heading at depth `margin`, and the first line after them.

        An `inline` first entry shares the heading's line, so it is the second that shows their depth.
        """
        entries: list[Entry] = []
        above = None
        while at < len(self.lines):
            depth, text = self.lines[at]
            entry = self._entry_at(at) if text else None
            name = entry.names[0] if entry and entry.separator else ""
            sets_depth = not above or (inline and len(entries) == 1 and name in self.names)
            # One space too many is a slip of the hand, not a level.
            if not text or (depth > self.depth + 1 and not sets_depth):
                self.suspects.append((name, text))
            elif entry and self._is_entry(at, entry, above, margin):
                if sets_depth or depth > self.depth:
                    self.depth = depth
                entries.append(above := entry)
                at += entry.source.count("\n") + 1
                continue
            else:
                self.suspects.append((text.lstrip(BULLETS + " ").partition(" ")[0].strip(_QUOTES), text))
                if not above:
                    self.depth = depth  # a sentence may introduce the entries
                if not above or not self._continues(at, above, margin):
                    break
            if above:
                above.more.append(self.lines[at])
            at += 1
        return entries, at

    def name_at(self, at: int) -> str | None:
        """The parameter whose entry a line seems to be."""
        entry = self._entry_at(at) if at < len(self.lines) else None
        return entry.names[0] if entry and entry.separator and entry.names[0] in self.names else None

    def _entry_at(self, at: int) -> Entry | None:
        text = self.lines[at][1]
        entry = entry_of(text)
        if entry or text.count("(") <= text.count(")"):
            return entry
        # A type may be wrapped, but a bracket left open must not swallow the entries and sections below.
        entry = entry_of("\n".join(text for _, text in self.lines[at : at + _LOOKAHEAD]))
        wrapped = entry.source.rpartition("\n")[0] + "\n" if entry else ""
        return entry if entry and entry.separator and not re.search(r":\s|\n\n", wrapped) else None

    def _is_entry(self, at: int, entry: Entry, above: Entry | None, margin: int) -> bool:
        """Whether a line that is no deeper than the entries is one of them."""
        depth, name = self.lines[at][0], entry.names[0]
        outside = above is not None and depth <= margin < self.depth
        if name in self.names:
            if not entry.separator:  # a name alone is a wrapped word, unless its text hangs below it
                return not above or (at + 1 < len(self.lines) and self.lines[at + 1][0] > depth)
            return not (outside and not entry.text and name in self.headings)
        word = name.lower()
        if not entry.separator or word in OUTCOMES or word in ("e.g.", "i.e."):
            return False
        if word in self.headings and (depth <= margin or not entry.text):
            return False
        if name != word and (outside or word in _ASIDES or (depth <= margin and not above)):
            return False
        if not above:
            return True
        if depth <= margin and not self.lines[at - 1][1]:
            return False
        # Among plain entries, a bullet is a list in a description, and a dash is punctuation.
        return entry.bulleted <= above.bulleted and entry.separator in (":", above.separator)

    def _continues(self, at: int, entry: Entry, margin: int) -> bool:
        """Whether a line that is no entry, and no deeper than one, is the wrapped text of `entry`."""
        depth, text = self.lines[at]
        depth_above, above = self.lines[at - 1]
        if not above or self._is_heading(at, margin) or text.startswith((":param", ":r", "@param")):
            return False
        if depth > margin or depth >= self.depth or (entry.more and depth == depth_above):
            return True
        # The line is back at the heading's depth, where the prose after the section would stand too.
        if text[0].islower() or above.endswith(",") or self._entry_follows(at):
            return True
        if above.endswith(_SENTENCE_ENDS) or ":" in text:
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
            return depth <= margin and not text.islower()
        if label.word in OUTCOMES:
            return True
        if label.word in TITLES:  # among the entries, "Note: ..." is about the one above
            return depth <= margin and not (label.rest and self.name_at(at + 1))
        return depth <= margin or not label.rest

    def _entry_follows(self, at: int) -> bool:
        """Whether the paragraph goes on to another entry."""
        for index in range(at + 1, min(at + _LOOKAHEAD, len(self.lines))):
            if self.name_at(index):
                return True
            if not self.lines[index][1] or self._is_heading(index, self.lines[at][0]):
                break
        return False
