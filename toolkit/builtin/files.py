"""Read-only tools over the files in one folder."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated
from unicodedata import normalize

from pydantic import Field

from toolkit.base import ToolBase
from toolkit.builtin.regex import Regex
from toolkit.builtin.root import MAX_BYTES, NotText, Root
from toolkit.errors import ToolError

MAX_CHARS = 40_000  # with the notes, still under the length at which an executor cuts a result by default
MAX_NOTE_CHARS = 4_000

# What models write for a name that is no shell pattern: nothing, `.py`, `*.{py,md}`, `*.py|*.md`, `^a.*`.
_NOT_A_GLOB = re.compile(r"^$|^\.|[{,;|\\^$]|\s\*")

Pattern = Annotated[str, Field(max_length=500)]


class _FileTool(ToolBase):
    def __init__(self, root: str | os.PathLike[str], *, hidden: bool = False) -> None:
        self._root = Root(root, hidden)


class ReadFile(_FileTool):
    """Reads a text file. A long one comes in parts, and each part ends by saying where the next starts."""

    def run(self, path: str, start_line: Annotated[int, Field(ge=1)] = 1) -> str:
        """
        Args:
            path: The file, relative to the root folder.
            start_line: The first line to read.
        """
        with self._root.open(path) as file:
            lines, more = _first(islice(file, min(start_line - 1, MAX_BYTES), None), MAX_CHARS, len)
        if start_line > 1 and not lines:
            raise ToolError(f"{path!r} ends before that line.")
        text = "".join(lines)
        if len(text) > MAX_CHARS:
            text = f"{text[:MAX_CHARS]}\n[Line {start_line} is cut: it has {len(text):,} characters.]\n"
        return f"{text}[There is more. Go on with start_line={start_line + len(lines)}.]" if more else text


class ListFiles(_FileTool):
    """Lists the files and folders in a folder. A folder's name ends with a slash.

    Hidden names, which start with a dot, may be left out.
    """

    def run(self, path: str = ".", pattern: Pattern = "*", recursive: bool = False) -> list[str]:
        """
        Args:
            path: The folder, relative to the root folder.
            pattern: Only the names that match this in any case, such as `*.py`.
            recursive: Whether to look in the folders below too, except hidden ones.
        """
        if "/" in pattern:
            raise ToolError("'pattern' matches a name alone, with no '/'. Use 'path' and 'recursive'.")
        skipped: list[str] = []
        entries = self._root.walk(path, skipped, deep=recursive)
        found = (each for each in entries if _name_matches(each.name, pattern))
        names = _listing(self._root.name(each) + "/" * os.path.isdir(each) for each in found)
        if not names and _NOT_A_GLOB.search(pattern):
            raise ToolError(
                "No name matches. 'pattern' is one pattern for the whole name, such as *.py, and knows"
                " only *, ? and [abc]. Hidden names may be left out."
            )
        return names + _skipped_note("Not listed", skipped)


class SearchFiles(_FileTool):
    """Finds the lines that match a pattern in text files, as `file:line: text`.

    It skips hidden folders, and may skip hidden files.
    """

    def run(self, pattern: Pattern, path: str = ".") -> list[str]:
        """
        Args:
            pattern: A regular expression, with no look-around or backreference. `(?i)` ignores case.
            path: The file or folder to search, relative to the root folder.
        """
        regex = Regex(pattern)
        skipped: list[str] = []
        notes: list[str] = []

        def search() -> Iterator[str]:
            for name, number, line in self._lines(path, skipped):
                if regex.matches(line):
                    yield f"{name}:{number}: {regex.excerpt(line)}"
                elif not notes and pattern in line:  # such as `price (USD)` or `items[0]`
                    notes.append(
                        f"[{name}:{number} has the pattern as plain text. To find such lines, put a"
                        " backslash before each special character.]"
                    )

        found = _listing(search())
        if not found and re.search(r"\n|(?<!\^)\\n", pattern):
            notes.append("[Each line is searched alone, so a line break matches nothing.]")
        if not found and "\\|" in pattern:
            notes.append("[For alternatives, write a|b with no backslash.]")
        return found + notes + _skipped_note("Files not searched", skipped)

    def _lines(self, path: str, skipped: list[str]) -> Iterator[tuple[str, int, str]]:
        for each in self._root.walk(path, skipped, deep=True):
            if os.path.isdir(each):
                continue
            name = self._root.name(each)
            try:
                with self._root.open(name) as file:
                    for number, line in enumerate(file, 1):
                        yield name, number, line.rstrip("\r\n")
            except NotText:  # in few words, since there may be many
                skipped.append(f"{name!r} is not UTF-8 text.")
            except ToolError as error:
                skipped.append(str(error))


def _name_matches(name: str, pattern: str) -> bool:
    name, pattern = normalize("NFC", name), normalize("NFC", pattern)  # macOS stores é as e and an accent
    if "[" in pattern:  # [A-Z] asks for capitals, and `[id].tsx` may be the name itself
        return name == pattern or fnmatchcase(name, pattern)
    return fnmatchcase(name.lower(), pattern.lower())


def _first(lines: Iterable[str], limit: int, size_of: Callable[[str], int]) -> tuple[list[str], bool]:
    """Take the lines that fit in the limit, at least one, and say whether there are more."""
    taken: list[str] = []
    size = 0
    for line in lines:
        size += size_of(line)
        if taken and size > limit:
            return taken, True
        taken.append(line)
    return taken, False


def _size_in_json(line: str) -> int:
    return len(json.dumps(line, ensure_ascii=False)) + 1


def _listing(lines: Iterable[str]) -> list[str]:
    taken, more = _first(lines, MAX_CHARS, _size_in_json)
    return [*taken, "[There are more. Narrow 'path' or 'pattern'.]"] if more else taken


def _skipped_note(heading: str, reasons: list[str]) -> list[str]:
    if not reasons:
        return []
    shown, more = _first(reasons, MAX_NOTE_CHARS, _size_in_json)
    if more:
        shown.append(f"Narrow 'path' to see the other {len(reasons) - len(shown)}.")
    return [f"[{heading}: {len(reasons)}. {' '.join(shown)}]"]
