"""`ReadResult`: lets the model read on in a result that was cut."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, islice
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json

from toolkit.base import ToolBase
from toolkit.context import ToolContext
from toolkit.errors import ToolError
from toolkit.execution.truncate import (
    Bookmark,
    Items,
    Lines,
    Members,
    parse_container,
    shortened_json,
    size_up_to,
)
from toolkit.schema.refs import pointer_keys
from toolkit.schema.types import Path
from toolkit.validation.parse import exact_json

_AROUND = 150  # the characters shown on each side of a match in a long line
_LISTED_KEYS = 20
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MAX_CACHED_CHARS = 16_000_000

# The next page is mostly of the same result, and parsing is nearly all that a page costs.
_parse_cached = lru_cache(maxsize=1)(parse_container)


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
        data = _parse_cached(text) if len(text) <= _MAX_CACHED_CHARS else parse_container(text)
        page = _Page(executor.max_result_chars, Bookmark(ctx.tool_name, handle.strip()), contains, offset)
        value, steps = _follow(text if data is None else data, path)
        if not isinstance(value, list | dict):
            return page.of_text(value if isinstance(value, str) else exact_json(value), steps)
        try:
            return page.of_json(value, steps)
        except ValueError, RecursionError:
            raise ToolError("This part is nested too deeply. Give a longer path.") from None


def _follow(value: Any, pointer: str) -> tuple[Any, Path]:
    keys = pointer_keys("/" + pointer.removeprefix("/"))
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
        self._spellings = {
            to_json(contains).decode()[1:-1],
            re.sub(r'(?<=":) |(?<=,) (?=")', "", contains),
            contains,
        }
        self._unquoted = {spelling.replace('"', "").encode() for spelling in self._spellings}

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
        rest.offset, rest.is_filtered = self._offset, bool(self._contains)
        return shortened_json(rest, self._limit, self._bookmark, path)

    def of_text(self, text: str, path: Path) -> str:
        def marker(offset: int, total: int) -> str:
            read_on = self._bookmark.at(path, offset, bool(self._contains))
            return f"\n[... cut: there are {total} lines{read_on} ...]"

        width = max(self._limit - len(marker(len(text), len(text))), self._limit // 4, 1)
        if self._contains:
            text = "".join(self._matching_lines(text, width))
        total = 0
        lines: list[str] = []  # of the blocks that the page can reach into
        for block in _blocks(text, width):
            before, total = total, total + block.count("\n") + (not block.endswith("\n"))
            if total > self._offset and sum(map(len, lines)) <= width:
                lines += _LINE.findall(block)[max(self._offset - before, 0) :]
        if not lines and (self._offset or self._contains):
            return self._nothing(total, "lines")
        count = bisect_right([*accumulate(map(len, lines))], width)
        end = self._offset + count
        return "".join(lines[:count]) + (marker(end, total) if end < total else "")

    def _nothing(self, count: int, unit: str) -> str:
        if self._contains and not count:
            return "Nothing there holds this text. Upper and lower case count."
        return f"Nothing is left: there are {count} {unit}."

    def _matching_lines(self, text: str, width: int) -> Iterator[str]:
        for line in _LINE.findall(text) if self._contains in text else ():
            if self._contains in line:
                yield from [line] if len(line) <= width else self._excerpts(line, width)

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
            return Lines("".join(self._matching_lines(value, self._limit // 2))) or value
        if isinstance(value, dict):
            return self._matching_members(value)
        if not isinstance(value, list):
            return value
        items = Items()
        items.indexes = [index for index, item in enumerate(value) if self._holds(item)]
        items += [self._narrowed(value[index]) for index in items.indexes]
        return items

    def _matching_members(self, value: dict[str, Any]) -> Members:
        members, half = Members(), self._limit // 2
        for key, member in value.items():
            is_long = isinstance(member, list) or (self._may_hold(member) and size_up_to(member, half) > half)
            if is_long and (matching := self._matching(member)) and matching is not member:
                members[key] = matching
            elif self._holds({key: member}):
                members[key] = member
        return members

    def _narrowed(self, item: Any) -> Any:
        """A row keeps its other fields, since they say which row it is."""
        if size_up_to(item, self._limit) <= self._limit:
            return item
        matching = self._matching(item) or item
        return item | matching if isinstance(item, dict) else matching

    def _holds(self, value: Any) -> bool:
        text = exact_json(value) if self._may_hold(value) else ""
        return any(map(text.__contains__, self._spellings))

    def _may_hold(self, value: Any) -> bool:
        """pydantic writes ten times as fast as `exact_json`, and differs only by quotes around fractions."""
        return any(map(to_json(value).replace(b'"', b"").__contains__, self._unquoted))


def _blocks(text: str, width: int) -> Iterator[str]:
    """Split a text between lines, or a line longer than `width` after a space near the end of a piece."""
    start = 0
    while start < len(text):
        end = start + width
        if end < len(text):
            near_end = end - min(width // 4, _AROUND)
            end = text.rfind("\n", start, end) + 1 or text.rfind(" ", near_end, end) + 1 or end
        yield text[start:end]
        start = end
