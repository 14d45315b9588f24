"""Cuts a result's text to a limit. JSON stays valid JSON."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from operator import length_hint
from typing import Any, NamedTuple

from pydantic_core import to_json

from toolkit.schema.refs import json_pointer
from toolkit.schema.types import Path
from toolkit.validation.parse import exact_json

_STOPPED = "[cut: reading stopped after {} items]"
_IS_STOPPED = re.compile(r"\[cut: reading stopped after \d+ items\]").fullmatch
_OPENS_JSON = re.compile(r"\s*[\[{]").match
_ESCAPE = r"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(?P<lone_surrogate>ud[89a-f]..))"
_BARE_MARKER = "[cut]"
_BARE_SIZE = len(_BARE_MARKER) + 2


class Bookmark(NamedTuple):
    """Where a whole result is kept, so that a marker can say how to read on."""

    reader: str  # the name that `ReadResult` has
    handle: str

    def at(self, path: Path, offset: int, is_filtered: bool = False) -> str:
        pointer = json_pointer(path)
        place = f"path={pointer} " if pointer else ""
        same = "the same contains and " if is_filtered else ""
        return f"; call {self.reader} with {same}{place}handle={self.handle} offset={offset}"


class Part:
    """What `ReadResult` has selected of a list, an object or a string."""

    offset = 0  # how many items came before these
    is_filtered = True


class Items(Part, list[Any]):
    indexes: Sequence[int]  # in the whole list


class Members(Part, dict[str, Any]):
    pass


class Lines(Part, str):
    pass


def truncate(text: str, limit: int, bookmark: Bookmark | None = None) -> str:
    if len(text) <= limit:
        return text
    data = parse_container(text)
    if data is not None:
        with suppress(ValueError, RecursionError):  # it is too deep to write
            return shortened_json(data, limit, bookmark)
    return clip(text, limit, bookmark)


def shortened_json(data: Any, limit: int, bookmark: Bookmark | None, path: Path = ()) -> str:
    text = exact_json(_Shortener(bookmark).shorten(data, limit, path))
    return next((each for each in (text, '""') if len(each) <= limit), "0")


def clip(text: str, limit: int, bookmark: Bookmark | None = None, path: Path = ()) -> str:
    """Keep the start and the end of a long text, and make sure that it can be encoded."""

    def marker(offset: int) -> str:
        read_on = bookmark.at(path, offset, isinstance(text, Lines)) if bookmark else ""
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
    """Read text that is a JSON array or object. A fraction stays its digits, as bytes: exact, and quick."""
    if not _OPENS_JSON(text):
        return None
    if "\\" in text and ("\\ud" in text or "\\uD" in text):
        text = re.sub(_ESCAPE, lambda escape: "\ufffd" if escape["lone_surrogate"] else escape[0], text)
    try:
        return json.loads(text, parse_float=str.encode, parse_constant=int)  # type: ignore[no-any-return]
    except ValueError, RecursionError:
        return None


def size_up_to(value: Any, limit: int) -> int:
    """Give the size of parsed JSON, or `limit + 1` where it is surely more, without writing it."""
    at_least, parts = 0, [value]
    for part in parts:
        at_least += length_hint(part)
        if at_least > limit:
            return limit + 1
        if isinstance(part, list | dict):
            parts += part.values() if isinstance(part, dict) else part
    return _size(value)


def _size(value: Any) -> int:
    """It may be a little too high, since pydantic puts a fraction's bytes in quotes."""
    return len(to_json(value).decode())


class _Shortener:
    def __init__(self, bookmark: Bookmark | None) -> None:
        self._bookmark = bookmark

    def shorten(self, value: Any, room: int, path: Path) -> Any:
        """Give a value whose JSON takes at most `room` characters, or else no more than a bare marker."""
        enough = max(room, _BARE_SIZE)
        if size_up_to(value, enough) <= enough:
            return value
        if isinstance(value, list):
            shortened: Any = self._list(value, room, path)
        elif isinstance(value, dict):
            shortened = self._with_all_keys(value, room, path) or self._first_members(value, room, path)
        else:
            shortened = self._string(value if isinstance(value, str) else exact_json(value), room, path)
        return shortened if _size(shortened) <= room else _BARE_MARKER

    def _read_on(self, value: Any, path: Path, offset: int) -> str:
        is_filtered = isinstance(value, Part) and value.is_filtered
        return self._bookmark.at(path, offset, is_filtered) if self._bookmark else ""

    def _can_read_on(self, shortened: Any) -> bool:
        """Say whether a marker had room for the handle, where there is one."""
        return not self._bookmark or self._bookmark.handle.encode() in to_json(shortened)

    def _string(self, text: str, room: int, path: Path) -> str:
        limit = min(room, len(text) - 1)
        while (size := _size(clipped := clip(text, limit, self._bookmark, path))) > room and limit > 0:
            limit = min(limit - 1, limit * room // size)  # escapes make the JSON longer than the text
        return clipped if "...]" in clipped else _BARE_MARKER

    def _list(self, items: list[Any], room: int, path: Path) -> list[Any]:
        """Keep whole items from the start. Only a first item that is too long by itself is shortened."""
        offset, first = (items.offset, items.indexes[0]) if isinstance(items, Items) else (0, 0)
        total = offset + len(items)
        is_stopped = isinstance(items[-1], str) and _IS_STOPPED(items[-1])
        if len(items) == 1 and not is_stopped:
            return [self.shorten(items[0], room - 2, (*path, first))]
        opening = items[-1].removesuffix("]") if is_stopped else f"[cut: the list has {total} items"
        room -= _size([f"{opening}{self._read_on(items, path, total)}]"])
        kept = []
        for item in islice(items, len(items) - 1):
            if (size := _size(item) + 1) > room:
                break
            kept.append(item)
            room -= size
        if len(items) > 1 and not kept:
            shortened = self.shorten(items[0], room - 1, (*path, first))
            # A page must move on, or its marker would lead to the same page again.
            if isinstance(items, Items) or (room > 2 * len(opening) and self._can_read_on(shortened)):
                kept.append(shortened)
        return [*kept, f"{opening}{self._read_on(items, path, offset + len(kept))}]"]

    def _with_all_keys(self, members: dict[str, Any], room: int, path: Path) -> dict[str, Any] | None:
        """Short values stay whole, and the long ones share the rest evenly."""
        if len(members) > room:
            return None
        for_values = room - _size(dict.fromkeys(members, 0)) + len(members)
        if for_values < len(members):
            return None
        sizes = {key: size_up_to(value, room) for key, value in members.items()}
        if sum(min(size, _BARE_SIZE) for size in sizes.values()) > for_values:
            return None
        shortened = dict(members)
        for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
            share = for_values // (len(members) - done)
            if sizes[key] > share:
                shortened[key] = self.shorten(members[key], share, (*path, key))
            for_values -= _size(shortened[key])
        return shortened if self._can_read_on(shortened) else None

    def _first_members(self, members: dict[str, Any], room: int, path: Path) -> dict[str, Any]:
        offset = members.offset if isinstance(members, Members) else 0
        total = offset + len(members)
        opening = f"the object has {total} keys"
        room -= _size({"[cut]": opening + self._read_on(members, path, total)})
        kept: dict[str, Any] = {}
        for key, value in members.items():
            if not kept:
                steps = (*path, key)
                if isinstance(members, Members) and _size(key) + _BARE_SIZE + 2 > room:
                    key = key[: max(room - _BARE_SIZE - 7, 0) // 6] + "..."  # a page must move on
                value = self.shorten(value, room - _size(key) - 2, steps)
            if (size := _size({key: value}) - 1) > room:
                break
            kept[key] = value
            room -= size
        return kept | {"[cut]": opening + self._read_on(members, path, offset + len(kept))}
