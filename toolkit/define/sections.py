"""The layout of a docstring: its lines, its headings, and the one form in which its prose is kept."""

import re
from collections.abc import Callable
from typing import NamedTuple

Line = tuple[int, str]
"""The depth of a line, and its text with no space around it. A blank line has no text."""

COLONS = ":\N{FULLWIDTH COLON}"
BULLETS = "-*+\N{BULLET}"

# Headings of the sections that are prose. Those about the call as a whole never belong to one parameter.
OUTCOMES = {
    spelling: title
    for title in ("Returns", "Yields", "Raises")
    for spelling in (title.lower(), title.lower().removesuffix("s"))
}
_EXAMPLES = ("Example", "Examples", "Usage")
_REMARKS = ("Note", "Notes", "Warning", "Warnings", "Caution", "Important", "Tip", "See Also", "Attributes")
TITLES = OUTCOMES | {title.lower(): title for title in _EXAMPLES + _REMARKS}

_LABEL = re.compile(
    rf"(?:#+ |\*\*)?([A-Za-z]+(?: [A-Za-z]+)?)(?:\*\*)? *(?:([{COLONS}]):?(?:\*\*(?!\S))? *|$)"
)


class Label(NamedTuple):
    """The word or two that open a line and may be a heading."""

    word: str
    colon: bool
    rest: str


def label_of(text: str) -> Label | None:
    match = _LABEL.match(text)
    return match and Label(match[1].lower(), bool(match[2]), text[match.end() :])


def split_lines(text: str) -> list[Line]:
    """Dedent as Python 3.13 does at compile time, so that every version reads the same lines."""
    first, *rest = text.expandtabs().rstrip().splitlines() or [""]
    if not rest:
        return [(0, first.strip())]
    lines = [(len(line) - len(text := line.lstrip()), text.rstrip()) for line in rest]
    margin = _margin(lines)
    return [(0, first.strip())] + [(depth - margin, text) for depth, text in lines]


def _margin(lines: list[Line]) -> int:
    return min([depth for depth, text in lines if text] or [0])


def next_text(lines: list[Line], at: int) -> int:
    """The first line from `at` that is not blank, or the end."""
    while at < len(lines) and not lines[at][1]:
        at += 1
    return at


def join_verbatim(lines: list[Line]) -> str:
    """Join lines, keeping their indentation relative to the shallowest."""
    if len(lines) == 1:
        return lines[0][1]
    margin = _margin(lines)
    return "\n".join([text and " " * (depth - margin) + text for depth, text in lines]).strip("\n")


def join_wrapped(first: str, lines: list[Line]) -> str:
    """Join a text and its further lines, flush left up to a list or a block of code, whose shape is kept."""
    texts = [first] if first else []
    margin = None
    for depth, text in lines:
        if text or texts:
            texts.append(text if margin is None or not text else " " * (depth - margin) + text)
        if margin is None and len(texts) > 1 and (_opens_list(text) or text.endswith((":", "{", "[", "("))):
            margin = depth
    return "\n".join(texts).rstrip()


def _opens_list(text: str) -> bool:
    return text.startswith(("- ", "* ", "1. ", "```", ">>>"))


def read_section(
    lines: list[Line], at: int, label: Label, opens_block: Callable[[int], bool]
) -> tuple[str, int]:
    """The prose section that starts at a line, in its one form, and the line after it."""
    title, depth = TITLES[label.word], lines[at][0]
    start = end = at + 1 if label.rest else next_text(lines, at + 1)
    body_depth = lines[start][0] if start < len(lines) and lines[start][1] else depth + 1
    fenced = False
    while end < len(lines):
        line_depth, text = lines[end]
        if not fenced:
            # An indented body ends where the text comes back out; any other, at a blank line.
            if (text and line_depth <= depth) if body_depth > depth else not text:
                break
            nested = line_depth >= body_depth > depth
            if not nested and opens_block(end):
                break
        fenced ^= is_fence(text)
        end += 1
    if title in _EXAMPLES:
        body = f"{label.rest}\n{join_verbatim(lines[start:end])}".strip("\n")
    else:
        body = join_wrapped(label.rest, lines[start:end])
    is_block = "\n" in body and (title in _EXAMPLES or title == "Raises" or _opens_list(body))
    return (f"{title}:\n{body}" if is_block else f"{title}: {body}".rstrip()), end


def is_fence(text: str) -> bool:
    return text.startswith("```") and text.count("```") == 1
