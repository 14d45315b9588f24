"""Read a docstring into its prose and its parameters' descriptions, in Google, NumPy, Sphinx or Epydoc style.

docstring-parser takes one exact layout of each style, and drops or misreads the rest. So this module finds
the sections, keeps the prose, reports what is ambiguous, and gives the library the entries in that layout.
"""

import re
from collections.abc import Collection
from dataclasses import is_dataclass
from typing import Any, NamedTuple

from docstring_parser import DocstringParam, google, numpydoc, rest

from toolkit.define.docstring_types import ROUND_BRACKETS, SQUARE_BRACKETS, is_type, with_type_words
from toolkit.errors import Problem


class Docstring(NamedTuple):
    prose: str
    """All that is not a parameter's entry."""
    entries: dict[str, str]
    """Each name's description, empty where its entry has no text."""
    problems: list[Problem]


def read_docstring(text: str | None, names: Collection[str], tool: str, function: Any = None) -> Docstring:
    """Read a raw `__doc__`, given the parameters' names, without stars.

    An entry that has a problem stays in the prose. `function` tells which words are the names of classes.
    """
    text = text or ""
    return _read_tidy(text, names, function) or _Reader(text, names, _ARGS, tool, function).read()


def read_attributes(cls: type, names: Collection[str]) -> Docstring:
    """Read the docstring of a class whose fields are `names`. What fits no field stays in the prose."""
    text = own_docstring(cls)
    return _Reader(text, names, _ATTRIBUTES, cls.__name__, cls).read() if text else Docstring("", {}, [])


def own_docstring(cls: type) -> str | None:
    """Return what the author wrote on this class: not a base's text, nor one that `dataclass` made up."""
    text = vars(cls).get("__doc__")
    if not isinstance(text, str):  # on Python 3.15, what `dataclass` makes up is a descriptor
        return None
    made_up = (is_dataclass(cls) or issubclass(cls, tuple)) and text.startswith(f"{cls.__name__}(")
    return None if made_up else text


def clean_prose(text: str | None) -> str:
    """A whole docstring, dedented and stripped."""
    return _join_verbatim(_split_lines(text or "")).strip()


def join_descriptions(entry: str, field: str | None) -> str:
    """Give a docstring's entry and a `Field`'s description, or one of them where they say the same."""
    if not field or field.split() == entry.split():
        return entry
    return f"{entry}\n{field}" if entry else field


# Lines

_Line = tuple[int, str]  # its indentation, and its text with no space around it
_BLANK = (0, "")
_LIST_OR_CODE = ("- ", "* ", "1. ", "```", ">>>")


def _split_lines(text: str) -> list[_Line]:
    """Dedent as the compiler does, since a `__doc__` that was assigned has not been through it."""
    first, *others = text.expandtabs().rstrip().splitlines() or [""]
    if not others:
        return [(0, first.strip())]
    margin = min([len(line) - len(line.lstrip()) for line in others if line.strip()])
    return [(0, first.strip())] + [(len(line) - len(line.lstrip()) - margin, line.strip()) for line in others]


def _join_verbatim(lines: list[_Line]) -> str:
    """Join lines, keeping their indentation relative to the shallowest."""
    if len(lines) == 1:
        return lines[0][1]
    margin = min([indent for indent, text in lines if text] or [0])
    return "\n".join([text and " " * (indent - margin) + text for indent, text in lines]).strip("\n")


def _join_wrapped(first: str, lines: list[_Line]) -> str:
    """Join a text and its further lines, flush left up to a list or a block of code, whose shape is kept."""
    texts = [first] if first else []
    margin = None
    for indent, text in lines:
        if text or texts:
            texts.append(text if margin is None or not text else " " * (indent - margin) + text)
        opens_block = text.startswith(_LIST_OR_CODE) or text.endswith((":", "{", "[", "("))
        if margin is None and len(texts) > 1 and opens_block:
            margin = indent
    return "\n".join(texts).rstrip()


def _is_fence(text: str) -> bool:
    return text.startswith("```") and text.count("```") == 1


# Headings, and the fields of Sphinx and Epydoc

_WIDE_COLON = "\N{FULLWIDTH COLON}"
_COLONS = ":" + _WIDE_COLON

_ARGS = frozenset(
    kind + noun + plural
    for kind in ("", "keyword ", "other ", "optional ", "required ", "positional ")
    for noun in ("arg", "argument", "param", "parameter", "kwarg", "input")
    for plural in ("", "s")
)
_ATTRIBUTES = _ARGS | {"attributes", "attribute", "attrs", "fields"}
_NO_ARGS = ("none", "n/a", "nothing", "no arguments", "no parameters", "-")

# These sections are prose. An outcome is about the whole call, so it is never a remark on one parameter.
_OUTCOMES = {"return", "returns", "yield", "yields", "raise", "raises"}
_EXAMPLES = {"example", "examples", "usage"}
_REMARKS = {"note", "notes", "warning", "warnings", "caution", "important", "tip", "see also", "attributes"}
_PROSE = _OUTCOMES | _EXAMPLES | _REMARKS

_HEADING = re.compile(
    rf"(?:#+ |\*\*)?([A-Za-z]+(?: [A-Za-z]+)?)(?:\*\*)? *(?:([{_COLONS}]):?(?:\*\*(?!\S))? *|$)"
)
_HEADING_AFTER_SENTENCE = re.compile(
    rf"[.!?] +(?=(?:Args|Arguments|Parameters|Params|Attributes) ?[{_COLONS}])"
)

_FIELD = re.compile(r"[:@](\w+)(?!:[\w:]*`)[ :] *(.*)")  # not a role, such as :class:`Path`
_PARAM_FIELDS = {"param", "parameter", "arg", "argument", "key", "keyword", "kwarg", "kwparam"}
_ATTRIBUTE_FIELDS = {"ivar", "cvar", "var"}
_TYPE_FIELDS = {"type", "kwtype", "paramtype", "vartype", "rtype", "ytype"}
_FIELDS = _PARAM_FIELDS | _ATTRIBUTE_FIELDS | _TYPE_FIELDS | _OUTCOMES


class _Heading(NamedTuple):
    """The word or two that open a line. Whether they are a heading depends on where they stand."""

    title: str  # in lower case
    has_colon: bool
    text: str  # the remainder of the line


def _heading_of(text: str) -> _Heading | None:
    match = _HEADING.match(text)
    return match and _Heading(match[1].lower(), bool(match[2]), text[match.end() :])


def _is_field(text: str) -> bool:
    match = _FIELD.match(text)
    return match is not None and match[1] in _FIELDS


def _says_no_args(text: str) -> bool:
    return text.lower().strip("().`") in _NO_ARGS


# Entries

_BULLETS = "-*+\N{BULLET}"
_QUOTES = "*`'\"\\"
_NAME = r"[*`'\"\\]*[^\W\d][\w.-]*[*`'\"]*"
_ENTRY = re.compile(
    rf"([{_BULLETS}] +|\d+[.)] +)?"  # a bullet
    rf"({_NAME}(?:, *{_NAME})*)"
    rf"(?: *({ROUND_BRACKETS}|{SQUARE_BRACKETS})[*`]*)?"  # a type
    rf"(?: *([{_COLONS}])(?!//|\w+:`)(?:\*\*(?!\S))?"  # a colon, but not of a URL or a role such as :ref:`x`
    r"| +(--?|[\u2013\u2014])(?!\S)"  # or a dash
    r"|$)"  # or nothing more
    r" *(.*)",
    re.MULTILINE,
)
_TYPE_BEFORE_NAME = re.compile(rf"([^:]*) ({_NAME} *:.*)")
_LOOKAHEAD = 20  # lines; bounded so that reading takes linear time

# With a capital letter, these open a remark on the entry above and name no parameter.
_ASIDES = _PROSE | {"default", "defaults", "format", "options", "choices", "values", "range", "unit", "units"}
_SENTENCE_ENDS = (".", "!", "?", "\N{IDEOGRAPHIC FULL STOP}")

_GOOGLE = google.GoogleParser([google.Section("Args", "param", google.SectionType.MULTIPLE)])
_NUMPY = numpydoc.ParamSection("Parameters", "param")


class _Entry(NamedTuple):
    """Text in the shape of an entry. Whether it is one depends on where it stands."""

    source: str  # as typed, up to the end of `text`; several lines where the type is wrapped
    bulleted: bool
    names: list[str]
    type: str
    separator: str  # ":", "-", or "" for a name alone on its line
    text: str
    more: list[_Line]  # the lines that continue it


def _entry_of(text: str) -> _Entry | None:
    match = _ENTRY.match(text)
    if not match:
        return None
    bullet, spelled, brackets, colon, dash, text = match.groups("")
    names = [spelled] if spelled.isidentifier() else [n.strip(_QUOTES + " ") for n in spelled.split(",")]
    if brackets:
        brackets = " ".join((brackets[1:-1] if brackets[0] == "(" else brackets).split())
    separator = ":" if colon else "-" if dash else ""
    return _Entry(match[0], bool(bullet), names, brackets, separator, text, [])


def _parse_tidy(entry: str) -> DocstringParam:
    """Parse "name (type): text". The public `parse` would look for sections again, which costs more."""
    param = _GOOGLE._build_meta(entry, "Args")
    assert isinstance(param, DocstringParam)
    return param


def _parse_google(entry: _Entry) -> DocstringParam:
    """The library would end the type at a colon, and run further lines' paragraphs together."""
    brackets = entry.type and f" ({entry.type.replace(':', _WIDE_COLON)})"
    param = _parse_tidy(f"{','.join(entry.names)}{brackets}: {entry.text}")
    param.type_name = param.type_name and param.type_name.replace(_WIDE_COLON, ":")
    param.description = _join_wrapped(param.description or "", entry.more)
    return param


def _parse_numpy(entry: _Entry) -> DocstringParam:
    if entry.type or entry.separator == "-":  # a Google entry under an underlined heading
        return _parse_google(entry)
    type_text = " ".join(entry.text.split())
    body = _join_verbatim(entry.more).replace("\n", "\n ")
    [param] = _NUMPY.parse(f"{','.join(entry.names)} : {type_text}\n {body}")
    assert isinstance(param, DocstringParam)
    if param.default is not None:  # the library takes all words after "default" for the value
        param.type_name = type_text
    return param


def _parse_sphinx(entry: _Entry) -> DocstringParam:
    """Epydoc's fields differ only in their "@", and the library's parser for them takes only ASCII names."""
    names = ",".join(entry.names)
    [param] = rest.parse(f":param {names}: {entry.text}\n:type {names}: {entry.type}").params
    param.description = _join_wrapped(param.description or "", entry.more)
    return param


# The readers

_TIDY = re.compile(
    rf"(?P<summary>\s*+(?!\w+(?: \w+)? *\n)\w[^{_COLONS}\n]*+)?"  # one line, which cannot be a heading
    r"(?: *\n)++(?P<margin> *)Args:(?=\n(?P<indent>(?P=margin) +))"
    r"(?P<args>(?:\n(?P=indent)\w+(?: \(\w[^():\n]*\))?: \S.*"  # an entry
    r"(?:\n(?P<deeper>(?P=indent)  +)\S.*(?:\n(?P=deeper)\S.*)*+)?+)++)"  # its wrapped lines
    r"(?:\s*|(?P<after>\n+(?P=margin)(?:Returns|Yields|Raises):[\s\S]*))"
)
_ENTRY_BREAK = re.compile(r"\n(?! )")


def _read_tidy(text: str, names: Collection[str], owner: Any) -> Docstring | None:
    """Read the commonest docstring, whose entries need no tidying, without going line by line."""
    match = _TIDY.fullmatch(text)
    if not match or " \n" in match["args"] + "\n" or not text.replace("\n", "").isprintable():
        return None
    dedented = match["args"].replace("\n" + match["indent"], "\n")
    entries: dict[str, str] = {}
    for param in map(_parse_tidy, _ENTRY_BREAK.split(dedented)[1:]):
        name = param.arg_name
        if name not in names or name in entries:
            return None
        if param.type_name and not is_type(param.type_name, name, owner):
            return None
        entries[name] = param.description or ""
    if len(entries) < len(names):
        return None
    summary = match["summary"] or ""
    if not match["after"]:
        return Docstring(summary.strip(), entries, [])
    others = _Reader(summary + match["after"], names, _ARGS, "", owner).read()
    return None if others.entries or others.problems else Docstring(others.prose, entries, [])


_INDENT_HINT = "A line that continues an entry must be indented further than the entry."
_LAYOUT_HINT = (
    f"Put each entry on its own line, all at one depth, and a blank line before prose. {_INDENT_HINT}"
)


class _Reader:
    """One pass over a docstring, whose entries stand under the headings in `args_titles`.

    A `_read` method takes the index of a line, and returns that of the first line which it has not read.
    """

    def __init__(
        self, text: str, names: Collection[str], args_titles: frozenset[str], tool: str, owner: Any
    ) -> None:
        self.lines = _split_lines(text)
        self.names = names
        self.args_titles = args_titles
        self.tool = tool
        self.owner = owner
        self.prose: list[str] = []
        self.loose: list[_Line] = []  # prose under no heading, since the last section
        self.entries: dict[str, str] = {}
        self.problems: list[Problem] = []
        self.type_fields: list[tuple[str, str]] = []  # a name, and the words of its ":type name:"
        self.suspects: list[tuple[str, str]] = []  # a name, and a line that may be its mistyped entry
        self.entry_indent = -1  # in the latest section of parameters
        self.is_numpy = False  # whether that section's heading is underlined

    def read(self) -> Docstring:
        at, fenced = 0, False
        while at < len(self.lines):
            text = self.lines[at][1]
            end = self._read_section(at) if text and not fenced else at
            if end == at:
                self.loose.append(self.lines[at])
                fenced ^= _is_fence(text)
                end += 1
            at = end
        self._add_prose()
        for name, words in self.type_fields:
            if name in self.entries:
                self.entries[name] = with_type_words(words, self.entries[name])
            else:
                self._add_prose(f"{name}: {words}")
        for name, line in self.suspects:
            if name in self.names and name not in self.entries:
                self._report_ambiguous(line)
        return Docstring("\n\n".join(self.prose), self.entries, list(dict.fromkeys(self.problems)))

    def _read_section(self, at: int) -> int:
        """Read the section that starts at a line, if one does."""
        indent, text = self.lines[at]
        if field := _FIELD.match(text):
            return self._read_field(at, *field.groups())
        heading = _heading_of(text)
        if heading and heading.title in self.args_titles:
            return self._read_args(at, heading) if self._opens_args(at, heading) else at
        if self.is_numpy and self._is_underlined(at):
            return self._read_numpy_prose(at)
        if heading and heading.title in _PROSE and self._opens_prose(at, heading):
            return self._read_prose(at, heading)
        if self._resumes_entries(at):
            self._add_prose()
            return self._read_entries(at, 0)
        if match := _HEADING_AFTER_SENTENCE.search(text):
            heading = _heading_of(text[match.end() :])
            if heading and heading.title in self.args_titles and self._opens_args(at, heading):
                self.loose.append((indent, text[: match.start() + 1]))
                return self._read_args(at, heading)
        return at

    # Sections of prose

    def _opens_prose(self, at: int, heading: _Heading) -> bool:
        indent, text = self.lines[at]
        if not heading.has_colon:
            return self._line(at + 1)[0] > indent and not text.islower()
        indent_above, above = self.loose[-1] if self.loose else _BLANK
        if above.endswith(":") and indent > indent_above:  # an item of the author's own list
            return False
        # A sentence can wrap just before "example: ...".
        return not (heading.text and text[0].islower() and above[-1:].isalpha())

    def _read_prose(self, at: int, heading: _Heading) -> int:
        """Keep a section such as "Returns:" without its indentation, which costs tokens."""
        start = at + 1 if heading.text else self._next_text(at + 1)
        end = self._end_of_body(at, start)
        title = heading.title.removesuffix("s") + "s" if heading.title in _OUTCOMES else heading.title
        if title in _EXAMPLES:
            body = f"{heading.text}\n{_join_verbatim(self.lines[start:end])}".strip("\n")
        else:
            body = _join_wrapped(heading.text, self.lines[start:end])
        is_block = "\n" in body and (
            title in _EXAMPLES or title == "raises" or body.startswith(_LIST_OR_CODE)
        )
        self._add_prose(f"{title.title()}:\n{body}" if is_block else f"{title.title()}: {body}".rstrip())
        return end

    def _end_of_body(self, at: int, start: int) -> int:
        """An indented body ends where the text comes back out; any other, at a blank line or a section."""
        margin = self.lines[at][0]
        body_indent, first = self._line(start)
        if not first:
            body_indent = margin + 1
        is_indented = body_indent > margin
        fenced = False
        for end in range(start, len(self.lines)):
            indent, text = self.lines[end]
            has_ended = bool(text) and indent <= margin if is_indented else not text
            is_nested = is_indented and indent >= body_indent
            if not fenced and (has_ended or (not is_nested and self._opens_section(end))):
                return end
            fenced ^= _is_fence(text)
        return len(self.lines)

    def _read_numpy_prose(self, at: int) -> int:
        end = at + 2
        while end < len(self.lines) and not self._is_underlined(end):
            end += 1
        title = self.lines[at][1].rstrip(_COLONS)
        body = _join_verbatim(self.lines[at + 2 : end])
        self._add_prose(f"{title}:\n{body}" if "\n" in body else f"{title}: {body}".rstrip())
        return end

    def _opens_section(self, at: int) -> bool:
        text = self.lines[at][1]
        heading = _heading_of(text)
        if heading and heading.has_colon and self._is_title(heading.title):
            return True
        return text.startswith(":") or _is_field(text) or self._resumes_entries(at)

    # Sphinx and Epydoc

    def _read_field(self, at: int, kind: str, text: str) -> int:
        """Read a parameter's field, or a type's. Any other, such as ":returns:", is prose as it stands."""
        line = self.lines[at][1]
        if kind in _TYPE_FIELDS:
            return self._read_type_field(at, kind, text)
        if kind not in _PARAM_FIELDS and not (kind in _ATTRIBUTE_FIELDS and "attributes" in self.args_titles):
            return at
        entry = _entry_of(text)
        if not entry and (typed := _TYPE_BEFORE_NAME.match(text)):
            entry = _entry_of(typed[2])
            entry = entry and entry._replace(type=typed[1].strip())
        if not entry:
            self._report_ambiguous(line, "Write ':param name: What it is for.'")
            return at
        end = self._end_of_field(at)
        entry = entry._replace(source=line, more=self.lines[at + 1 : end])
        self._add_entry(entry, _parse_sphinx(entry))
        return end

    def _read_type_field(self, at: int, kind: str, text: str) -> int:
        end = self._end_of_field(at, wraps_unindented=False)
        name, _, text = ("", "", text) if kind in ("rtype", "ytype") else text.partition(":")
        name = name.strip(_QUOTES + " ")
        words = " ".join(_join_wrapped(text, self.lines[at + 1 : end]).split())
        if " " in name:
            return at
        if is_type(words, name, self.owner):
            return end
        if name not in self.names:
            return at
        self.type_fields.append((name, words))
        return end

    def _end_of_field(self, at: int, *, wraps_unindented: bool = True) -> int:
        margin = self.lines[at][0]
        for end in range(at + 1, len(self.lines)):
            indent, text = self.lines[end]
            if _is_field(text):
                return end
            if text and indent <= margin:
                indent_above, above = self.lines[end - 1]
                is_wrapped = wraps_unindented and above and indent_above == indent
                if not is_wrapped or _FIELD.match(text) or self._is_heading(end, margin):
                    return end
        return len(self.lines)

    # Google and NumPy

    def _opens_args(self, at: int, heading: _Heading) -> bool:
        """A bare "Args", "Inputs:" and "Parameters: must be ..." are prose unless a parameter follows."""
        is_underlined = self._is_underlined(at)
        is_certain = (heading.has_colon or is_underlined) and "input" not in heading.title
        if not heading.text:
            return is_certain or bool(self._parameter_at(self._next_text(at + 1 + is_underlined)))
        entry = _entry_of(heading.text)
        if entry and entry.separator:
            return entry.names[0] in self.names or (is_certain and entry.separator == ":")
        return is_certain and _says_no_args(heading.text)

    def _read_args(self, at: int, heading: _Heading) -> int:
        margin, line = self.lines[at]
        self.is_numpy = not heading.text and self._is_underlined(at)
        start = at if heading.text else self._next_text(at + 1 + self.is_numpy)
        self._add_prose()
        if _says_no_args(heading.text or self._line(start)[1]):
            return start + 1
        if not heading.text:
            return self._read_entries(start, margin)
        # The first entry shares the heading's line, as others may by mistake.
        self.lines[at] = (margin + len(line) - len(heading.text), heading.text)
        self.suspects += [(name, line) for name in re.findall(r"[,;.] *(\w+) ?[:(]", heading.text)]
        end = self._read_entries(at, margin, is_inline=True)
        if end == at:  # it was no entry after all
            self.lines[at] = (margin, heading.text)
        return end

    def _resumes_entries(self, at: int) -> bool:
        """Whether a line is a further entry of the latest section of parameters, after some prose."""
        name = self.lines[at][0] == self.entry_indent and self._parameter_at(at)
        if not name or name in self.entries:
            return False
        return self.lines[at - 1][1].lower().rstrip(_COLONS) not in _PROSE

    def _read_entries(self, at: int, margin: int, *, is_inline: bool = False) -> int:
        """Read entries under a heading that is indented by `margin`."""
        entries: list[_Entry] = []
        while at < len(self.lines):
            indent, text = self.lines[at]
            above = entries[-1] if entries else None
            entry = self._entry_at(at) if text else None
            name = entry.names[0] if entry and entry.separator else ""
            # Where the first entry is on the heading's line, it is the second that shows their indentation.
            sets_indent = not above or (is_inline and len(entries) == 1 and name in self.names)
            is_deeper = indent > self.entry_indent + 1 and not sets_indent  # one space more is a typo
            if above and (is_deeper or not text):
                self.suspects.append((name, text))
                above.more.append(self.lines[at])
            elif entry and self._is_entry(at, entry, above, margin):
                self.entry_indent = indent if sets_indent else max(indent, self.entry_indent)
                entries.append(entry)
                at += entry.source.count("\n")
            else:
                first_word = text.lstrip(_BULLETS + " ").partition(" ")[0]
                self.suspects.append((first_word.strip(_QUOTES), text))
                if not above:
                    self.entry_indent = indent  # a sentence may introduce the entries
                    return at
                if not self._continues(at, above, margin):
                    break
                above.more.append(self.lines[at])
            at += 1
        for entry in entries:
            self._add_entry(entry, _parse_numpy(entry) if self.is_numpy else _parse_google(entry))
        return at

    def _is_entry(self, at: int, entry: _Entry, above: _Entry | None, margin: int) -> bool:
        """Whether a line in the shape of an entry, and no deeper than the entries, is one."""
        indent, name = self.lines[at][0], entry.names[0]
        is_outside = above is not None and indent <= margin < self.entry_indent
        if self.is_numpy and self._is_underlined(at):
            return False
        if name in self.names:
            if not entry.separator:  # a name alone is a wrapped word, unless its text hangs below it
                return not above or self._line(at + 1)[0] > indent
            return not (is_outside and not entry.text and self._is_title(name))
        # What names no parameter is an entry, and so a mistake, only where it can be nothing else.
        word = name.lower()
        if not entry.separator or word in _OUTCOMES or word in ("e.g.", "i.e."):
            return False
        if self._is_title(word) and (indent <= margin or not entry.text):
            return False
        if self.is_numpy and " :" in entry.source:
            return True
        if name != word and (is_outside or word in _ASIDES or (indent <= margin and not above)):
            return False
        if not above:
            return True
        if indent <= margin and not self.lines[at - 1][1]:
            return False
        # Among plain entries, a bullet is a list in a description, and a dash is punctuation.
        return entry.bulleted <= above.bulleted and entry.separator in (":", above.separator)

    def _continues(self, at: int, entry: _Entry, margin: int) -> bool:
        """Whether a line that is no entry, and no deeper than one, is the wrapped text of `entry`."""
        indent, text = self.lines[at]
        indent_above, above = self.lines[at - 1]
        if not above or self._is_heading(at, margin) or _is_field(text):
            return False
        if indent > margin or indent >= self.entry_indent or (entry.more and indent == indent_above):
            return True
        # The line is as far left as the heading, where the prose after the section would stand too.
        if text[0].islower() or above.endswith(",") or self._entry_follows(at):
            return True
        if above.endswith(_SENTENCE_ENDS) or ":" in text:
            return False
        if text[0].isupper():
            self._report_ambiguous(text)
            return False
        return True

    def _is_heading(self, at: int, margin: int) -> bool:
        """Whether a line among the entries opens another section."""
        indent, text = self.lines[at]
        if self.is_numpy and self._is_underlined(at):
            return True
        heading = _heading_of(text)
        if not heading or not self._is_title(heading.title):
            return False
        if not heading.has_colon:
            return indent <= margin and not text.islower()
        if heading.title in _OUTCOMES:
            return True
        if heading.title in _PROSE:  # between two entries, "Note: ..." is about the first
            return indent <= margin and not (heading.text and self._parameter_at(at + 1))
        return indent <= margin or not heading.text

    def _entry_follows(self, at: int) -> bool:
        """Whether the paragraph goes on to another entry."""
        for below in range(at + 1, at + _LOOKAHEAD):
            if self._parameter_at(below):
                return True
            if not self._line(below)[1] or self._is_heading(below, self.lines[at][0]):
                break
        return False

    # Looking at a line

    def _line(self, at: int) -> _Line:
        return self.lines[at] if at < len(self.lines) else _BLANK

    def _next_text(self, at: int) -> int:
        while at < len(self.lines) and not self.lines[at][1]:
            at += 1
        return at

    def _is_title(self, word: str) -> bool:
        return word in _PROSE or word in self.args_titles

    def _is_underlined(self, at: int) -> bool:
        indent, below = self._line(at + 1)
        is_rule = len(below) > 2 and not below.strip("-=")
        return is_rule and self.lines[at][1][:1].isalpha() and indent <= self.lines[at][0] + 1

    def _entry_at(self, at: int) -> _Entry | None:
        text = self._line(at)[1]
        entry = _entry_of(text)
        if entry or text.count("(") <= text.count(")"):
            return entry
        # A type may be wrapped, but a bracket left open must not swallow the entries and sections below.
        entry = _entry_of("\n".join(text for _, text in self.lines[at : at + _LOOKAHEAD]))
        if not entry or not entry.separator:
            return None
        wrapped = entry.source.rpartition("\n")[0] + "\n"
        return None if re.search(r":\s|\n\n", wrapped) else entry

    def _parameter_at(self, at: int) -> str:
        """The parameter whose entry a line seems to be, if any."""
        entry = self._entry_at(at)
        if not entry or entry.names[0] not in self.names:
            return ""
        has_text_below = self.is_numpy and self._line(at + 1)[0] > self.lines[at][0]
        return entry.names[0] if entry.separator or has_text_below else ""

    # The result

    def _add_prose(self, section: str = "") -> None:
        """End the paragraph of loose lines, and add any section after it."""
        if self.loose and (paragraph := _join_verbatim(self.loose).strip()):
            self.prose.append(paragraph)
        self.loose = []
        if section:
            self.prose.append(section)

    def _add_entry(self, entry: _Entry, param: DocstringParam) -> None:
        problems_before = len(self.problems)
        for name in param.arg_name.split(","):
            text = param.description or ""
            if param.type_name and not is_type(param.type_name, name, self.owner):
                text = with_type_words(param.type_name, text)
            if name not in self.names:
                fault = f"does not exist in tool '{self.tool}', but its docstring has"
                hint = "Correct the name or remove the entry."
            elif self.entries.setdefault(name, text) != text:
                fault = f"in tool '{self.tool}' is described twice, the second time as"
                hint = "Keep one entry."
            else:
                continue
            message = f"Parameter '{name}' {fault} {entry.source!r}."
            self.problems.append(Problem(message, f"{hint} {_INDENT_HINT}"))
        if len(self.problems) > problems_before:
            self._add_prose(_join_wrapped(entry.source, entry.more))

    def _report_ambiguous(self, line: str, hint: str = _LAYOUT_HINT) -> None:
        message = f"The line {line!r} in the docstring of tool '{self.tool}' is ambiguous."
        self.problems.append(Problem(message, hint))
