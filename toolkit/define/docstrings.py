"""Read a docstring into its prose and its parameter descriptions.

docstring-parser takes one exact layout, and drops or misreads the rest. So the prose is set aside here, and
the parser gets the entries in that layout.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from docstring_parser.google import GoogleParser, Section, SectionType

from toolkit.define.entries import Entry, EntryReader, head_of
from toolkit.define.sections import (
    COLONS,
    TITLES,
    Label,
    Line,
    is_fence,
    join_verbatim,
    join_wrapped,
    label_of,
    next_text,
    read_section,
    split_lines,
)
from toolkit.errors import Problem

_ARGS = frozenset(
    kind + noun + plural
    for kind in ("", "keyword ", "other ", "optional ", "required ", "positional ")
    for noun in ("arg", "argument", "param", "parameter", "kwarg", "input")
    for plural in ("", "s")
)
_ATTRIBUTES = _ARGS | {"attributes", "attribute", "attrs", "fields"}
_HEADINGS = {openers: openers.union(TITLES) for openers in (_ARGS, _ATTRIBUTES)}
_NOTHING = ("none", "n/a", "nothing", "no arguments", "no parameters", "-")
_SPHINX = tuple(
    f"{mark}{field} " for mark in ":@" for field in ("param", "parameter", "arg", "argument", "keyword")
)
_LATE_HEADING = re.compile(rf"(?<=[.!?]) +(?=(?:Args|Arguments|Parameters|Params|Attributes) ?[{COLONS}])")
_PARSER = GoogleParser([Section("Args", "param", SectionType.MULTIPLE)])

_GOOGLE_FORM = "Write the parameters in Google style:\n    Args:\n        name: What it is for."
_LAYOUT = (
    "Give each parameter a line of its own, 'name: text', all at one depth. Indent wrapped lines further, "
    "and put a blank line before other prose."
)


class Docstring(NamedTuple):
    prose: str
    """All that is not a parameter's entry."""
    entries: dict[str, str]
    """Each name's description, empty where its entry has no text."""
    problems: list[Problem]


def read_docstring(text: str | None, names: Collection[str], tool: str) -> Docstring:
    """Read the raw `__doc__` of a function whose parameters are `names`."""
    return _Reader(text or "", names, _ARGS, f"tool '{tool}'").read()


def read_attributes(text: str | None, names: Collection[str], owner: str) -> Docstring:
    """Read the raw `__doc__` of a class whose fields are `names`. What fits no field stays in the prose."""
    return _Reader(text or "", names, _ATTRIBUTES, f"class '{owner}'").read()


def clean_prose(text: str | None) -> str:
    """A whole docstring, dedented and stripped."""
    return join_verbatim(split_lines(text or "")).strip()


class _Reader:
    """One pass over a docstring. `openers` are the headings under which its entries stand."""

    def __init__(self, text: str, names: Collection[str], openers: frozenset[str], owner: str) -> None:
        self.lines = split_lines(text)
        self.names = names
        self.openers = openers
        self.owner = owner
        self.found = EntryReader(self.lines, names, _HEADINGS[openers])
        self.prose: list[str] = []
        self.loose: list[Line] = []  # prose under no heading, since the last section
        self.documented: dict[str, str] = {}
        self.problems: list[Problem] = []

    def read(self) -> Docstring:
        at, fenced = 0, False
        while at < len(self.lines):
            text = self.lines[at][1]
            end = self._read_block(at) if text and not fenced else None
            if end is None:
                self.loose.append(self.lines[at])
                fenced ^= is_fence(text)
            at = at + 1 if end is None else end
        self._add_prose("")
        suspects = [
            line for name, line in self.found.suspects if name in self.names and name not in self.documented
        ]
        for line in self.found.unclear + suspects:
            self._report(f"The line {line!r} in the docstring of {self.owner} is ambiguous.", _LAYOUT)
        return Docstring("\n\n".join(self.prose), _parse(self.documented), list(dict.fromkeys(self.problems)))

    def _read_block(self, at: int) -> int | None:
        """Read the section that starts at a line and return the line after it, or None for loose prose."""
        depth, text = self.lines[at]
        if label := label_of(text):
            if label.word in self.openers:
                return self._read_args(at, label) if self._opens_args(at, label) else None
            if label.word in TITLES and self._opens_prose(at, label):
                section, end = read_section(self.lines, at, label, self.found.headings)
                self._add_prose(section)
                return end
        if text.startswith(_SPHINX):
            self._report_style("Sphinx")
        elif 0 < depth == self.found.depth and self.found.starts_entry(at):  # prose came between two entries
            head = head_of(text)
            if head and head.separator and head.names[0] not in self.documented:
                return self._read_entries(at, 0)
        elif late := _LATE_HEADING.search(text):
            label = label_of(text[late.end() :])
            if label and label.word in self.openers and self._opens_args(at, label):
                self.loose.append((depth, text[: late.start()]))
                return self._read_args(at, label)
        return None

    def _opens_prose(self, at: int, label: Label) -> bool:
        depth, text = self.lines[at]
        if not label.colon:
            return at + 1 < len(self.lines) and self.lines[at + 1][0] > depth and not text.islower()
        depth_above, above = self.loose[-1] if self.loose else (0, "")
        if above and depth > depth_above and above.endswith(":"):  # an item of the author's own list
            return False
        # A sentence can wrap just before "example: ...".
        return not (label.rest and text[0].islower() and above[-1:].isalpha())

    def _opens_args(self, at: int, label: Label) -> bool:
        below = next_text(self.lines, at + 1)
        first = label.rest or (self.lines[below][1] if below < len(self.lines) else "")
        if len(first) > 2 and not first.strip("-="):
            self._report_style("NumPy")
            return False
        head = head_of(first)
        if _is_nothing(first) or (head and head.separator and head.names[0] in self.names):
            return True
        if not label.rest and self.found.starts_entry(below):
            return True
        # With no known name to go by, "Input: a file" and "Inputs: / text: ..." are ordinary prose.
        return (
            label.colon
            and "input" not in label.word
            and (not label.rest or bool(head and head.separator == ":"))
        )

    def _read_args(self, at: int, label: Label) -> int:
        margin, text = self.lines[at]
        below = next_text(self.lines, at + 1)
        self._add_prose("")
        if not label.rest:
            empty = below < len(self.lines) and _is_nothing(self.lines[below][1])
            return below + 1 if empty else self._read_entries(below, margin)
        if _is_nothing(label.rest):
            return below
        # The first entry shares the heading's line: put it where the second stands, or at its own column.
        depth = (
            self.lines[below][0] if self.found.starts_entry(below) else margin + len(text) - len(label.rest)
        )
        self.lines[at] = (depth, label.rest)
        self.found.suspects += [(name, text) for name in re.findall(r"[,;.] *(\w+) ?[:(]", label.rest)]
        return max(self._read_entries(at, margin), at + 1)

    def _read_entries(self, at: int, margin: int) -> int:
        self._add_prose("")
        end = self.found.read(at, margin)
        for entry in self.found.entries:
            self._add_entry(entry)
        self.found.entries.clear()
        return end

    def _add_entry(self, entry: Entry) -> None:
        text = join_wrapped(entry.head.text, entry.more) if entry.more else entry.head.text
        problems = len(self.problems)
        for name in entry.head.names:
            if name not in self.names:
                self._report(
                    f"The docstring of {self.owner} describes '{name}', which is not a parameter: {entry.line!r}.",
                    "Correct the name or remove the entry. If the line continues the one above, indent it further.",
                )
            elif self.documented.setdefault(name, text) != text:
                self._report(
                    f"Parameter '{name}' in {self.owner} is described twice in the docstring: {entry.line!r}.",
                    "Keep one entry. If the line continues the one above, indent it further.",
                )
        if len(self.problems) > problems:
            self.prose.append(join_wrapped(entry.line, entry.more))

    def _add_prose(self, section: str) -> None:
        if self.loose:
            if loose := join_verbatim(self.loose).strip():
                self.prose.append(loose)
            self.loose.clear()
        if section:
            self.prose.append(section)

    def _report_style(self, style: str) -> None:
        self._report(f"The docstring of {self.owner} is in {style} style, not Google style.", _GOOGLE_FORM)

    def _report(self, message: str, hint: str) -> None:
        self.problems.append(Problem(message, hint))


def _is_nothing(text: str) -> bool:
    return text.lower().strip("().`") in _NOTHING


def _parse(entries: dict[str, str]) -> dict[str, str]:
    """Read the entries with docstring-parser, from the layout in which it changes no text."""
    if not entries:
        return {}
    tidy = ["\nArgs:"]
    for name, text in entries.items():
        tidy.append(f" {name}:\n{text}".replace("\n", "\n  ") if "\n" in text else f" {name}: {text}")
    return {param.arg_name: param.description or "" for param in _PARSER.parse("\n".join(tidy)).params}
