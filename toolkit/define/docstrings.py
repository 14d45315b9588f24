"""Read a docstring into its prose and its parameter descriptions.

docstring-parser takes one exact Google layout, and drops or misreads the rest, so that style is read here.
It reads the other styles, for the hint that goes with their refusal.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import is_dataclass
from typing import NamedTuple

from toolkit.define.entries import Entry, EntryReader, entry_of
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

_SAMPLE = "What it is for."
_INDENT = "A line that continues an entry must be indented further than the entry."
_LAYOUT = f"Put each 'name: text' on its own line, all at one depth, and a blank line before prose. {_INDENT}"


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


def own_docstring(cls: type) -> str | None:
    """Return what the author wrote on this class: not a base's text, nor one that `dataclass` made up."""
    text: str | None = vars(cls).get("__doc__")
    made_up = text and (is_dataclass(cls) or issubclass(cls, tuple)) and text.startswith(f"{cls.__name__}(")
    return None if made_up else text


def clean_prose(text: str | None) -> str:
    """A whole docstring, dedented and stripped."""
    return join_verbatim(split_lines(text or "")).strip()


class _Reader:
    """One pass over a docstring. `openers` are the headings under which its entries stand."""

    def __init__(self, text: str, names: Collection[str], openers: frozenset[str], owner: str) -> None:
        self.text = text
        self.lines = split_lines(text)
        self.names = names
        self.openers = openers
        self.owner = owner
        self.args = EntryReader(self.lines, names, _HEADINGS[openers])
        self.prose: list[str] = []
        self.loose: list[Line] = []  # prose under no heading, since the last section
        self.documented: dict[str, str] = {}
        self.problems: list[Problem] = []

    def read(self) -> Docstring:
        at, fenced = next_text(self.lines, 0), False
        while at < len(self.lines):
            text = self.lines[at][1]
            end = self._read_block(at) if text and not fenced else None
            if end is None:
                self.loose.append(self.lines[at])
                fenced ^= is_fence(text)
            at = at + 1 if end is None else end
        self._end_paragraph()
        suspects = [
            line for name, line in self.args.suspects if name in self.names and name not in self.documented
        ]
        for line in self.args.unclear + suspects:
            self._report(f"The line {line!r} in the docstring of {self.owner} is ambiguous.", _LAYOUT)
        return Docstring("\n\n".join(self.prose), self.documented, list(dict.fromkeys(self.problems)))

    def _read_block(self, at: int) -> int | None:
        """Read the section that starts at a line and return the line after it, or None for loose prose."""
        depth, text = self.lines[at]
        if label := label_of(text):
            if label.word in self.openers:
                return self._read_args(at, label) if self._opens_args(at, label) else None
            if label.word in TITLES and self._opens_prose(at, label):
                section, end = read_section(self.lines, at, label, self._opens_block)
                self._end_paragraph()
                self.prose.append(section)
                return end
        if text.startswith(_SPHINX):
            self._report_style("Sphinx")
        elif self._resumes_entries(at):
            return self._read_entries(at, 0)
        elif late := _LATE_HEADING.search(text):
            label = label_of(text[late.end() :])
            if label and label.word in self.openers and self._opens_args(at, label):
                self.loose.append((depth, text[: late.start()]))
                return self._read_args(at, label)
        return None

    def _resumes_entries(self, at: int) -> bool:
        """Whether a line is a further entry of the latest `Args:`, after some prose."""
        name = self.args.name_at(at) if self.lines[at][0] == self.args.depth else None
        after_heading = self.lines[at - 1][1].lower().rstrip(COLONS) in TITLES
        return name is not None and name not in self.documented and not after_heading

    def _opens_block(self, at: int) -> bool:
        text = self.lines[at][1]
        label = label_of(text)
        is_heading = label is not None and label.colon and label.word in self.args.headings
        return is_heading or text.startswith(":") or self._resumes_entries(at)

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
        # "Inputs:", a bare "Args" and "Parameters: must be ..." are prose unless a parameter follows.
        certain = label.colon and "input" not in label.word
        if certain and (not label.rest or _is_nothing(first)):
            return True
        entry = entry_of(first)
        if (
            entry
            and entry.separator
            and (entry.names[0] in self.names or (certain and entry.separator == ":"))
        ):
            return True
        return not label.rest and self.args.name_at(below) is not None

    def _read_args(self, at: int, label: Label) -> int:
        margin, text = self.lines[at]
        first = at if label.rest else next_text(self.lines, at + 1)
        if first == len(self.lines) or _is_nothing(label.rest or self.lines[first][1]):
            self._end_paragraph()
            return first + 1
        if label.rest:
            self.lines[at] = (margin + len(text) - len(label.rest), label.rest)
            self.args.suspects += [(name, text) for name in re.findall(r"[,;.] *(\w+) ?[:(]", label.rest)]
        end = self._read_entries(first, margin, inline=first == at)
        if end == at:  # what follows the heading was no entry after all
            self.loose.append((margin, label.rest))
        return max(end, at + 1)

    def _read_entries(self, at: int, margin: int, *, inline: bool = False) -> int:
        self._end_paragraph()
        entries, end = self.args.read(at, margin, inline=inline)
        for entry in entries:
            self._add_entry(entry)
        return end

    def _add_entry(self, entry: Entry) -> None:
        text = join_wrapped(entry.text, entry.more) if entry.more else entry.text
        problems = len(self.problems)
        for name in entry.names:
            if name not in self.names:
                fault = f"Parameter '{name}' does not exist in {self.owner}, but its docstring has"
                self._report(f"{fault} {entry.source!r}.", f"Correct the name or remove the entry. {_INDENT}")
            elif self.documented.setdefault(name, text) != text:
                fault = f"Parameter '{name}' in {self.owner} is described twice, the second time as"
                self._report(f"{fault} {entry.source!r}.", f"Keep one entry. {_INDENT}")
        if len(self.problems) > problems:
            self.prose.append(join_wrapped(entry.source, entry.more))

    def _end_paragraph(self) -> None:
        if self.loose and (text := join_verbatim(self.loose).strip()):
            self.prose.append(text)
        self.loose = []

    def _report_style(self, style: str) -> None:
        message = f"The docstring of {self.owner} is in {style} style, not Google style."
        if all(problem.message != message for problem in self.problems):
            self._report(message, _google_form(self.text, style))

    def _report(self, message: str, hint: str) -> None:
        self.problems.append(Problem(message, hint))


def _is_nothing(text: str) -> bool:
    return text.lower().strip("().`") in _NOTHING


def _google_form(text: str, style: str) -> str:
    """Show the author's own parameters as they should be written."""
    from docstring_parser import DocstringStyle, ParseError, parse

    entries = []
    with suppress(ParseError, IndexError):  # the latter for a field with no name
        entries = parse(text, DocstringStyle.NUMPYDOC if style == "NumPy" else DocstringStyle.REST).params
    lines = [f"{each.arg_name}: {' '.join((each.description or _SAMPLE).split())}" for each in entries]
    return "\n        ".join(
        ["Write the parameters in Google style:\n    Args:", *(lines or [f"name: {_SAMPLE}"])]
    )
