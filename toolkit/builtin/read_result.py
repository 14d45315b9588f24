"""`ReadResult`: lets the model read on in a result that was cut."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json

from toolkit.base import ToolBase
from toolkit.context import ToolContext
from toolkit.errors import ToolError
from toolkit.execution.truncate import Bookmark, Items, Members, parse_container, shortened_json
from toolkit.schema.types import Path
from toolkit.validation.parse import exact_json

_AROUND = 150  # the characters shown on each side of a match in a long line
_LISTED_KEYS = 20
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class ReadResult(ToolBase):
    """Reads on in a result that was cut. To find something, use `contains` and not many pages."""

    _reads_results = True  # an executor keeps what it cuts, and passes itself as `ctx.data`

    def run(
        self,
        ctx: ToolContext[Any],
        handle: str,
        path: str = "",
        contains: str = "",
        offset: Annotated[int, Field(ge=0)] = 0,
    ) -> str:
        """
        Args:
            handle: From the marker of the cut.
            path: A JSON Pointer to a part of the result, such as /rows/0/notes.
            contains: Keeps only the items or lines that hold this text.
            offset: How many items or lines to skip.
        """
        executor = ctx.data
        text = executor.result_store.read(handle.strip())
        if text is None:
            raise ToolError("No result has this handle. It may have expired.")
        data = parse_container(text)
        value, steps = _follow(text if data is None else data, path)
        bookmark = Bookmark(ctx.tool_name, handle.strip(), is_filtered=bool(contains))
        page = _Page(executor.max_result_chars, bookmark, contains, offset)
        if isinstance(value, list | dict):
            return page.of_json(value, steps)
        return page.of_text(value if isinstance(value, str) else exact_json(value), steps)


def _follow(value: Any, pointer: str) -> tuple[Any, Path]:
    keys = [key.replace("~1", "/").replace("~0", "~") for key in pointer.removeprefix("/").split("/")]
    if keys == [""] and not (pointer and isinstance(value, dict) and "" in value):
        return value, ()
    for key in keys:
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and re.fullmatch("[0-9]{1,12}", key) and int(key) < len(value):
            value = value[int(key)]
        else:
            raise ToolError(f"The path leads nowhere at {key[:80]!r}: {_describe(value)}.")
    return value, tuple(keys)


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return "the keys there are " + ", ".join(repr(key[:40]) for key in islice(value, _LISTED_KEYS))
    return (
        f"the list there has {len(value)} items" if isinstance(value, list) else "there is no list or object"
    )


class _Page:
    def __init__(self, limit: int, bookmark: Bookmark, contains: str, offset: int) -> None:
        self._limit = limit
        self._bookmark = bookmark
        self._contains = contains
        self._offset = offset
        # The text as it stands in a JSON string, and as a piece of JSON that is written without spaces.
        self._spellings = {to_json(contains).decode()[1:-1], re.sub(r'(?<=":) ', "", contains), contains}

    def of_json(self, value: list[Any] | dict[str, Any], path: Path) -> str:
        if self._contains:
            value = self._matching(value)
        if (self._offset or self._contains) and self._offset >= len(value):
            return self._nothing(len(value), "items")
        rest: Items | Members
        if isinstance(value, list):
            rest = Items(value[self._offset :])
            rest.indexes = getattr(value, "indexes", range(len(value)))[self._offset :]
        else:
            rest = Members(islice(value.items(), self._offset, None))
        rest.offset = self._offset
        return shortened_json(rest, self._limit, self._bookmark, path)

    def of_text(self, text: str, path: Path) -> str:
        def marker(offset: int, total: int) -> str:
            return f"\n[... cut: there are {total} lines{self._bookmark.at(path, offset)} ...]"

        room = max(self._limit - len(marker(len(text), len(text))), self._limit // 4, 1)
        lines = list(self._lines(text, room))
        if (self._offset or self._contains) and self._offset >= len(lines):
            return self._nothing(len(lines), "lines")
        end = self._offset
        while end < len(lines) and (end == self._offset or len(lines[end]) <= room):
            room -= len(lines[end])
            end += 1
        return "".join(lines[self._offset : end]) + (marker(end, len(lines)) if end < len(lines) else "")

    def _nothing(self, count: int, unit: str) -> str:
        if self._contains and not count:
            return "Nothing there holds this text. Upper and lower case count."
        return f"Nothing is left: there are {count} {unit}."

    def _lines(self, text: str, width: int) -> Iterator[str]:
        for line in _LINE.findall(text):
            if self._contains in line:
                if len(line) <= width:
                    yield line
                elif self._contains:
                    yield from self._excerpts(line, width)
                else:
                    yield from _pieces(line, width)

    def _excerpts(self, line: str, width: int) -> Iterator[str]:
        around = max(min(_AROUND, (width - len(self._contains) - 7) // 2), 0)
        end = 0
        # A match that the last excerpt has shown in part gets one of its own.
        while (start := line.find(self._contains, max(end - len(self._contains) + 1, 0))) >= 0:
            end = start + len(self._contains) + around
            yield f"...{line[max(start - around, 0) : end].rstrip()}...\n"

    def _matching(self, value: Any) -> Any:
        """Keep the items or members that hold the text. Within one too long for a page, do the same."""
        if isinstance(value, str):
            return "".join(self._lines(value, self._limit // 2)) or value
        if isinstance(value, dict):
            members = {}
            for key, member in value.items():
                text = exact_json(member)
                if self._holds(text):
                    is_long = isinstance(member, list) or len(text) > self._limit // 2
                    members[key] = (self._matching(member) or member) if is_long else member
                elif self._holds(f"{exact_json(key)}:{text}"):
                    members[key] = member
            return members
        if not isinstance(value, list):
            return value
        items, indexes = Items(), []
        for index, item in enumerate(value):
            if self._holds(text := exact_json(item)):
                indexes.append(index)
                items.append(self._narrowed(item) if len(text) > self._limit else item)
        items.indexes = indexes
        return items

    def _narrowed(self, item: Any) -> Any:
        """A row keeps its other fields, since they say which row it is."""
        matching = self._matching(item) or item
        return item | matching if isinstance(item, dict) else matching

    def _holds(self, text: str) -> bool:
        return any(spelling in text for spelling in self._spellings)


def _pieces(line: str, width: int) -> Iterator[str]:
    """Split a long line, after a space where there is one near the end of a piece."""
    start = 0
    while start < len(line):
        end = start + width
        if end < len(line):
            end = line.rfind(" ", end - min(width // 4, _AROUND), end) + 1 or end
        yield line[start:end]
        start = end
