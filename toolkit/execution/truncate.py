"""Cuts a result's text to a limit. JSON stays valid JSON."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic_core import to_json

from toolkit.schema.types import Path
from toolkit.validation.parse import exact_json

_STOPPED = "[cut: reading stopped after {} items]"
_IS_STOPPED = re.compile(r"\[cut: reading stopped after \d+ items\]").fullmatch
_OPENS_JSON = re.compile(r"\s*[\[{]").match
_BARE_MARKER = "[cut]"


def truncate(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    data = parse_container(text)
    if data is not None:
        with suppress(ValueError, RecursionError):  # it is too deep to write, or has a lone surrogate
            return exact_json(_shorten(data, limit, ()))
    return clip(text, limit)


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a long text, and make sure that it can be encoded."""
    if len(text) > limit:
        marker = f"\n[... cut: the whole is {len(text)} characters ...]\n"
        half = max(limit - len(marker), 0) // 2
        text = (text[:half] + marker + text[len(text) - half :])[:limit]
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


def _shorten(value: Any, room: int, path: Path) -> Any:
    """Give a value whose JSON takes at most `room` characters."""
    if _size(value) <= room:
        return value
    if isinstance(value, list):
        shortened: Any = _shorten_list(value, room, path)
    elif isinstance(value, dict):
        shortened = _shorten_object(value, room, path)
    else:
        shortened = _shorten_string(value if isinstance(value, str) else exact_json(value), room)
    for candidate in (shortened, _BARE_MARKER, ""):
        if _size(candidate) <= room:
            return candidate
    return 0


def _shorten_string(text: str, room: int) -> str:
    limit = min(room, len(text) - 1)
    while (size := _size(clipped := clip(text, limit))) > room and limit > 0:
        limit = min(limit - 1, limit * room // size)  # escapes make the JSON longer than the text
    return clipped if "...]" in clipped else _BARE_MARKER


def _shorten_list(items: list[Any], room: int, path: Path) -> list[Any]:
    """Keep whole items from the start. Only a first item that is too long by itself is shortened."""
    if isinstance(items[-1], str) and _IS_STOPPED(items[-1]):
        items, marker = items[:-1], items[-1]
    elif len(items) == 1:
        return [_shorten(items[0], room - 2, (*path, 0))]
    else:
        marker = f"[cut: the list has {len(items)} items]"
    room -= _size([marker])
    kept = []
    for item in items:
        if (size := _size(item) + 1) > room:
            break
        kept.append(item)
        room -= size
    if items and not kept and room > 2 * len(marker):
        kept.append(_shorten(items[0], room - 1, (*path, 0)))
    return [*kept, marker]


def _shorten_object(members: dict[str, Any], room: int, path: Path) -> dict[str, Any]:
    """Keep all keys where they fit. Short values stay whole, and the long ones share the rest evenly."""
    for_values = room - _size(dict.fromkeys(members, 0)) + len(members)
    if for_values >= len(members):
        sizes = {key: _size(value) for key, value in members.items()}
        if sum(min(size, _size(_BARE_MARKER)) for size in sizes.values()) <= for_values:
            shortened = dict(members)
            for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
                share = for_values // (len(members) - done)
                if sizes[key] > share:
                    shortened[key] = _shorten(members[key], share, (*path, key))
                for_values -= _size(shortened[key])
            return shortened
    marker = {"[cut]": f"the object has {len(members)} keys"}
    room -= _size(marker)
    kept = {}
    for key, value in members.items():
        if (size := _size({key: value}) - 1) > room:
            break
        kept[key] = value
        room -= size
    return kept | marker
