"""Read-only tools over the files in one folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated

from pydantic import Field
from pydantic_core import SchemaError, SchemaValidator, core_schema

from toolkit.base import ToolBase
from toolkit.builtin.root import MAX_BYTES, Root
from toolkit.errors import ToolError

MAX_CHARS = 40_000  # under the executor's default, which would cut out the middle
MAX_EXCERPT = 300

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
            lines, more = _first(islice(file, min(start_line - 1, MAX_BYTES), None))
        if start_line > 1 and not lines:
            raise ToolError(f"{path!r} ends before that line.")
        text = "".join(lines)
        if len(text) > MAX_CHARS:
            text = f"{text[:MAX_CHARS]}\n[Line {start_line} is cut: it has {len(text):,} characters.]\n"
        return f"{text}[There is more. Go on with start_line={start_line + len(lines)}.]" if more else text


class ListFiles(_FileTool):
    """Lists the files and folders in a folder. A folder's name ends with a slash."""

    def run(self, path: str = ".", pattern: Pattern = "*", recursive: bool = False) -> list[str]:
        """
        Args:
            path: The folder, relative to the root folder.
            pattern: Only the names that match this, such as `*.py`.
            recursive: Whether to look in the folders below too, except hidden ones.
        """
        if "/" in pattern:
            raise ToolError("'pattern' matches a name alone, with no '/'. Use 'path' and 'recursive'.")
        found = (each for each in self._root.walk(path, deep=recursive) if fnmatchcase(each.name, pattern))
        return _listing(self._root.name(each) + "/" * os.path.isdir(each) for each in found)


class SearchFiles(_FileTool):
    """Finds the lines that match a pattern in text files, as `file:line: text`. It skips hidden folders."""

    def run(self, pattern: Pattern, path: str = ".") -> list[str]:
        """
        Args:
            pattern: A regular expression, with no look-around or backreference. `(?i)` ignores case.
            path: The file or folder to search, relative to the root folder.
        """
        try:
            # pydantic's engine takes linear time on every pattern, where `re` may never finish.
            validator = SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
        except (SchemaError, UnicodeError) as error:
            cause = str(error).splitlines()[-1].rpartition("rror: ")[2]
            raise ToolError(f"'pattern' is not a valid regular expression: {cause}") from None
        return _listing(self._matches(validator.isinstance_python, path))

    def _matches(self, matches: Callable[[str], bool], path: str) -> Iterator[str]:
        skipped = []
        for each in self._root.walk(path, deep=True):
            if os.path.isdir(each):
                continue
            name = self._root.name(each)
            try:
                with self._root.open(name) as file:
                    for number, line in enumerate(file, 1):
                        if matches(line := line.rstrip("\r\n")):
                            yield f"{name}:{number}: {line[:MAX_EXCERPT]}{'…' * (len(line) > MAX_EXCERPT)}"
            except ToolError as error:
                skipped.append(str(error))
        if skipped:
            yield f"[Files not searched: {len(skipped)}. {' '.join(skipped[:3])}]"


def _first(lines: Iterable[str]) -> tuple[list[str], bool]:
    """Take the lines that fit in a result, at least one, and say whether there are more."""
    taken: list[str] = []
    size = 0
    for line in lines:
        size += len(line) + 3  # with its quotes and comma, in a list
        if taken and size > MAX_CHARS:
            return taken, True
        taken.append(line)
    return taken, False


def _listing(lines: Iterable[str]) -> list[str]:
    taken, more = _first(lines)
    return [*taken, "[There are more. Narrow 'path' or 'pattern'.]"] if more else taken
