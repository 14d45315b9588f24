"""Cuts a result's text to a limit. JSON stays valid JSON."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic_core import to_json

from toolkit.schema.types import Path
from toolkit.validation.parse import exact_json

_STOPPED = "[cut: reading stopped after {} items]"
_IS_STOPPED = re.compile(r"\[cut: reading stopped after \d+ items\]").fullmatch
_OPENS_JSON = re.compile(r"\s*[\[{]").match
_BARE_MARKER = "[cut]"


class Bookmark(NamedTuple):
    """Where a whole result is kept, so that a marker can say how to read on."""

    reader: str  # the name that `ReadResult` has
    handle: str
    is_filtered: bool = False

    def at(self, path: Path, offset: int) -> str:
        pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
        place = f"path={pointer} " if pointer else ""
        same = "the same contains and " if self.is_filtered else ""
        return f"; call {self.reader} with {same}{place}handle={self.handle} offset={offset}"


class Items(list[Any]):
    """Some items of a list, with the index that each has there, and how many came before these."""

    indexes: Sequence[int]
    offset = 0


class Members(dict[str, Any]):
    """Some members of an object, and how many came before these."""

    offset = 0


def truncate(text: str, limit: int, bookmark: Bookmark | None = None) -> str:
    if len(text) <= limit:
        return text
    data = parse_container(text)
    if data is not None:
        with suppress(ValueError, RecursionError):  # it is too deep to write, or has a lone surrogate
            return shortened_json(data, limit, bookmark)
    return clip(text, limit, bookmark)


def shortened_json(data: Any, limit: int, bookmark: Bookmark | None, path: Path = ()) -> str:
    text = exact_json(_Shortener(bookmark).shorten(data, limit, path))
    return next((each for each in (text, '""') if len(each) <= limit), "0")


def clip(text: str, limit: int, bookmark: Bookmark | None = None, path: Path = ()) -> str:
    """Keep the start and the end of a long text, and make sure that it can be encoded."""

    def marker(offset: int) -> str:
        read_on = bookmark.at(path, offset) if bookmark else ""
        return f"\n[... cut: the whole is {len(text)} characters{read_on} ...]\n"

    if len(text) > limit:
        half = max(limit - len(marker(limit)), 0) // 2
        start, end = text[:half], text[len(text) - half :]
        text = (start + marker(start.count("\n")) + end)[:limit]
    return encodable(text)


def encodable(text: str) -> str:
    """Join the halves of a surrogate pair, and put U+FFFD for a lone one."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def stopped_marker(count: int) -> str:
    """Make the last item for a generator that was not read to its end."""
    return _STOPPED.format(count)


def parse_container(text: str) -> list[Any] | dict[str, Any] | None:
    """Read text that is a JSON array or object, with every digit of its numbers."""
    if _OPENS_JSON(text):
        with suppress(ValueError, ArithmeticError, RecursionError):
            return json.loads(text, parse_float=Decimal, parse_constant=int)  # type: ignore[no-any-return]
    return None


def _size(value: Any) -> int:
    """It may be a little too high, since pydantic puts a Decimal in quotes."""
    return len(to_json(value).decode())


class _Shortener:
    def __init__(self, bookmark: Bookmark | None) -> None:
        self._bookmark = bookmark

    def shorten(self, value: Any, room: int, path: Path) -> Any:
        """Give a value whose JSON takes at most `room` characters, or else no more than a bare marker."""
        if _size(value) <= max(room, _size(_BARE_MARKER)):
            return value
        if isinstance(value, list):
            shortened: Any = self._list(value, room, path)
        elif isinstance(value, dict):
            shortened = self._with_all_keys(value, room, path) or self._first_members(value, room, path)
        else:
            shortened = self._string(value if isinstance(value, str) else exact_json(value), room, path)
        return shortened if _size(shortened) <= room else _BARE_MARKER

    def _read_on(self, path: Path, offset: int) -> str:
        return self._bookmark.at(path, offset) if self._bookmark else ""

    def _string(self, text: str, room: int, path: Path) -> str:
        limit = min(room, len(text) - 1)
        while (size := _size(clipped := clip(text, limit, self._bookmark, path))) > room and limit > 0:
            limit = min(limit - 1, limit * room // size)  # escapes make the JSON longer than the text
        return clipped if "...]" in clipped else _BARE_MARKER

    def _list(self, items: list[Any], room: int, path: Path) -> list[Any]:
        """Keep whole items from the start. Only a first item that is too long by itself is shortened."""
        offset, first = (items.offset, items.indexes[0]) if isinstance(items, Items) else (0, 0)
        total = offset + len(items)
        if isinstance(items[-1], str) and _IS_STOPPED(items[-1]):
            items, opening = items[:-1], items[-1].removesuffix("]")
        elif len(items) == 1:
            return [self.shorten(items[0], room - 2, (*path, first))]
        else:
            opening = f"[cut: the list has {total} items"
        room -= _size([f"{opening}{self._read_on(path, total)}]"])
        kept = []
        for item in items:
            if (size := _size(item) + 1) > room:
                break
            kept.append(item)
            room -= size
        if items and not kept and room > 2 * len(opening):
            kept.append(self.shorten(items[0], room - 1, (*path, first)))
        return [*kept, f"{opening}{self._read_on(path, offset + len(kept))}]"]

    def _with_all_keys(self, members: dict[str, Any], room: int, path: Path) -> dict[str, Any] | None:
        """Short values stay whole, and the long ones share the rest evenly."""
        for_values = room - _size(dict.fromkeys(members, 0)) + len(members)
        if for_values < len(members):
            return None
        sizes = {key: _size(value) for key, value in members.items()}
        if sum(min(size, _size(_BARE_MARKER)) for size in sizes.values()) > for_values:
            return None
        shortened = dict(members)
        for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
            share = for_values // (len(members) - done)
            if sizes[key] > share:
                shortened[key] = self.shorten(members[key], share, (*path, key))
            for_values -= _size(shortened[key])
        if self._bookmark and self._bookmark.handle not in exact_json(shortened):
            return None  # no value had room to say how to read on
        return shortened

    def _first_members(self, members: dict[str, Any], room: int, path: Path) -> dict[str, Any]:
        offset = members.offset if isinstance(members, Members) else 0
        total = offset + len(members)
        opening = f"the object has {total} keys"
        room -= _size({"[cut]": opening + self._read_on(path, total)})
        kept: dict[str, Any] = {}
        for key, value in members.items():
            if not kept:
                value = self.shorten(value, room - _size(key) - 2, (*path, key))
            if (size := _size({key: value}) - 1) > room:
                break
            kept[key] = value
            room -= size
        return kept | {"[cut]": opening + self._read_on(path, offset + len(kept))}
