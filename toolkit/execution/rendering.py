"""From what a tool returned to the text and images for the model."""

import marshal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Set, ValuesView
from dataclasses import is_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import PurePath
from typing import Any

from pydantic_core import SchemaSerializer, core_schema, from_json, to_json

from toolkit.define.contract import finder
from toolkit.execution import tables
from toolkit.execution.records import sent_fields
from toolkit.messages import Image

Serialize = Callable[[Any], Any]

_serializer = SchemaSerializer(core_schema.any_schema(), {"ser_json_inf_nan": "strings"})
_to_json = _serializer.to_json
_MAX_DEPTH = 255  # pydantic writes no deeper
_JSON = frozenset({dict, list, tuple, int, float, bool, type(None)})
_KNOWN = frozenset({int, float, bool, type(None), date, datetime, Decimal})  # common, and need no look
_TEXTS = (str, bytes, bytearray, Image)  # alone, these are not quoted


class Unsendable(Exception):
    """A value has no form in JSON. The message is safe to show to a model."""


def render(value: Any, limit: int, serialize: Serialize | None) -> tuple[str, tuple[Image, ...]]:
    kind = type(value)
    if kind is str:
        return clip(value, limit), ()
    if kind in _JSON:
        try:
            # marshal takes built-in data alone: a quick proof that no row, model or generator is inside.
            marshal.dumps(value)
            return clip(_to_json(value).decode(), limit), ()
        except ValueError:
            pass
    renderer = _Renderer(limit, serialize)
    return clip(renderer.text(value), limit), tuple(renderer.images)


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a long text, and make sure that it can be encoded."""
    if len(text) > limit:
        marker = f"\n[... cut: the whole is {len(text)} characters ...]\n"
        half = max(limit - len(marker), 0) // 2
        text = text[:half] + marker + text[len(text) - half :]
    return text if text.isascii() else encodable(text)


def encodable(text: str) -> str:
    """Join the halves of a surrogate pair, and put U+FFFD for a lone one."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


class Collected(list[Any]):
    """The items of a generator, read until their text would pass the limit."""

    stopped = False
    size = 0

    def add(self, item: Any, limit: int) -> bool:
        """Keep an item, and say whether there is room for more."""
        self.append(item)
        try:
            # With no room of its own, this renderer leaves a generator inside the item unread.
            self.size += 1 + len(item if isinstance(item, str) else _Renderer(-1, id).text(item))
        except Exception:
            self.size += 1  # rendering the whole will name the fault
        self.stopped = self.size > limit
        return not self.stopped


def collect(items: Iterator[Any], limit: int) -> Collected:
    collected = Collected()
    for item in items if limit >= 0 else ():
        if not collected.add(item, limit):
            getattr(items, "close", list)()
            break
    return collected


class _Renderer:
    """Reduces a value to data that pydantic writes faithfully, and sets its images aside."""

    def __init__(self, limit: int, serialize: Serialize | None) -> None:
        self.images: list[Image] = []
        self._limit = limit
        self._serialize = serialize
        self._has_models = False
        self._fault: Exception | None = None

    def text(self, value: Any) -> str:
        try:
            data = self._plain(value)
            if isinstance(data, str) and isinstance(value, _TEXTS):
                return str.__str__(data)
            text = _to_json(data, by_alias=True, fallback=self._unknown, warnings=False).decode()
        except RecursionError:
            raise Unsendable("it holds itself, or is nested too deeply") from None
        except ValueError as error:
            raise self._fault or error from None  # pydantic wraps what a fallback raises
        return _restore_numbers(text, data) if self._has_models and "null" in text else text

    def _plain(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind is str:
            return value if value.isascii() else encodable(value)
        if kind in _KNOWN:
            return value
        if depth > _MAX_DEPTH:
            raise RecursionError  # before Python does, since at its limit others' finalizers would fail too
        if kind is dict:
            data: dict[Any, Any] = {}
            for key, item in value.items():
                if type(item) not in _KNOWN:
                    item = self._plain(item, depth + 1)
                if type(key) is str and key.isascii() and key not in data:
                    data[key] = item
                else:
                    tables.add_member(data, self._key(key), item)
            return data
        if kind is list or kind is tuple:
            return [self._plain(item, depth + 1) for item in value]
        if hasattr(kind, "__pydantic_serializer__"):
            self._has_models = True
            return value
        return self._plain_object(value, depth)

    def _plain_object(self, value: Any, depth: int) -> Any:
        if isinstance(value, Image):
            self.images.append(value)
            return f"[image {len(self.images)}: {value.media_type}]"
        if isinstance(value, Enum):
            return self._plain(value.value, depth)
        if isinstance(value, bytes | bytearray):
            return self._bytes(value)
        if is_dataclass(value) and not isinstance(value, type):
            return {name: self._plain(getattr(value, name), depth + 1) for name in sent_fields(type(value))}
        if (data := tables.as_data(value)) is not value:
            return self._plain(data, depth)
        if isinstance(value, Iterator | range):
            value = collect(iter(value), self._limit)
        if isinstance(value, list | tuple | deque | Set | ValuesView):
            items = [self._plain(item, depth + 1) for item in value]
            stopped = isinstance(value, Collected) and value.stopped
            return [*items, f"[cut: reading stopped after {len(items)} items]"] if stopped else items
        return value

    def _key(self, key: Any) -> Any:
        plain = self._plain(key)
        return (
            tuple(map(self._key, key))
            if isinstance(plain, list | dict) and isinstance(key, Iterable)
            else plain
        )

    def _bytes(self, data: bytes | bytearray) -> Any:
        text = data.decode(errors="replace")
        return self._unknown(data) if "\0" in text or text.encode() != data else text

    def _unknown(self, value: Any) -> Any:
        if type(value).__module__ in ("fractions", "ipaddress", "zoneinfo") or isinstance(value, PurePath):
            return str(value)
        data = tables.as_data(value)  # inside a model, this is the first that we see of it
        if data is value and self._serialize:
            data = self._serialize(value)
        if data is value:
            self._fault = Unsendable(f"a value of type '{type(value).__name__}' has no form in JSON")
            raise self._fault
        return self._plain(data)


def _restore_numbers(text: str, data: Any) -> str:
    """A model writes NaN and infinity as null. Put them back, as text."""
    original = _serializer.to_python(data, by_alias=True, warnings=False)
    probe = to_json(original, serialize_unknown=True, bytes_mode="base64").decode()
    return _to_json(_merge(from_json(text), original)).decode() if finder("NaN|Infinity")(probe) else text


def _merge(written: Any, original: Any) -> Any:
    if written is None and isinstance(original, float) and not isfinite(original):
        return original
    if (
        isinstance(written, dict | list)
        and isinstance(original, dict | list | tuple)
        and len(written) == len(original)
    ):
        merged = map(_merge, _values(written), _values(original))
        return dict(zip(written, merged, strict=True)) if isinstance(written, dict) else list(merged)
    return written


def _values(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container
