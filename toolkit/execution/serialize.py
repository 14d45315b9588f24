"""From what a tool returned to the text and the attachments for the model."""

import gc
import marshal
import os
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Set, ValuesView
from dataclasses import dataclass, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from time import monotonic
from typing import Any

from pydantic_core import SchemaSerializer, core_schema, from_json

from toolkit.execution import tables
from toolkit.execution.models import Untyped, serializer_for, shown_members
from toolkit.execution.truncate import encodable, stopped_marker
from toolkit.messages import File, Image
from toolkit.validation.parse import finder, repeats_a_key

Serialize = Callable[[Any], Any]

_to_json = SchemaSerializer(core_schema.any_schema(), {"ser_json_inf_nan": "strings"}).to_json
_MAX_DEPTH = 255  # pydantic writes no deeper
_JSON = frozenset({dict, list, tuple, int, float, bool, type(None)})
_ATOMS = frozenset({int, float, bool, type(None), date, datetime, Decimal})
_TEXTS = (str, bytes, bytearray, Image, File)  # alone, these are not quoted
_GENERATORS = (Iterator, AsyncIterator)
_PLAIN_OR_TUPLE = _JSON | {str}
_PLAIN = _PLAIN_OR_TUPLE - {tuple}
_SCALARS = _PLAIN - {dict, list}
# A key that may have been a number, a boolean or None, and so may equal another key once written.
_has_converted_key = finder(r'"([-0-9][^"]*|true|false|None|null|nan|inf|NaN|Infinity)":')
_PLACEHOLDER = r'"(stream [0-9a-f]{32})"'


@dataclass(slots=True)
class Output:
    """What a tool returned, and how it reads to a model."""

    value: Any
    text: str
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    fault: Exception | None = None  # why the value has no text
    finish: Callable[[], Coroutine[Any, Any, "Output"]] | None = None  # reads its async generators


class JsonText(str):
    """Data that a server has already serialized. The model gets it as it is, and a script gets it parsed."""


class Unserializable(Exception):
    """A value has no form in JSON. The message is safe to show to a model."""


class TimeIsUp(Exception):
    """The call's time ran out while a generator in its result was being read."""


class Serializer:
    """Serializes the result of one run.

    Args:
        limit: A generator is read until its items have so many characters.
        convert: The executor's `serialize`.
        timeout: The seconds that the run has, from now.
    """

    def __init__(self, limit: int, convert: Serialize | None, timeout: float | None = None) -> None:
        self.limit = limit
        self.convert = convert
        self.deadline = timeout and monotonic() + timeout

    def serialize(self, value: Any) -> Output:
        """What a generator in the value raises is the tool's own exception, and propagates."""
        if type(value) is str:
            return Output(value, encodable(value))
        if type(value) in _JSON and (text := _builtin_to_json(value)):
            return Output(value, text)
        return _Walk(self).output(value)


def is_text(value: Any) -> bool:
    """Say whether a value reaches the model as it is, and not as JSON."""
    return isinstance(value, _TEXTS) and not isinstance(value, JsonText)


def as_read(content: str, is_text: bool) -> Any:
    """Give a result as the model reads it: text as text, and JSON parsed."""
    try:
        return content if is_text else from_json(content, allow_inf_nan=False)
    except ValueError:  # a middleware has put text in its place
        return content


def _builtin_to_json(value: Any) -> str | None:
    """Write plain built-in data at once, without a walk in Python."""
    level = gc.get_referents(value)  # the garbage collector lists all that is one level down
    try:
        # It lists a dict's keys too, unless all are text.
        if level and len(level) == len(value) and _SCALARS.issuperset(map(type, level)):
            return _to_json(value).decode()
        if not _PLAIN_OR_TUPLE.issuperset(map(type, level)):
            return None
        marshal.dumps(value)  # it takes nothing else, so no row, model or generator is inside
        text = _to_json(value).decode()  # it refuses a value that holds itself
        may_repeat = _has_converted_key(text)
        while level:
            if not _PLAIN.issuperset(map(type, level)):
                if not _PLAIN_OR_TUPLE.issuperset(map(type, level)):  # such as bytes, which may be binary
                    return None
                may_repeat = True  # a tuple may be a key
            level = gc.get_referents(*level)
        return None if may_repeat and repeats_a_key(text, from_json(text)) else text
    except ValueError:
        return None


class _Walk:
    """Reduces a value to data that pydantic writes faithfully, and sets its attachments aside."""

    def __init__(self, serializer: Serializer) -> None:
        self.serializer = serializer
        self.generated = 0  # characters, from all the generators so far
        self.tool_error: BaseException | None = None
        self._images: list[Image] = []
        self._files: list[File] = []
        self._fault: Exception | None = None
        self._streams: dict[str, tuple[AsyncIterator[Any], _Items]] = {}  # by placeholder

    def output(self, value: Any) -> Output:
        kept = value
        try:
            if (
                type(value) not in _JSON
                and isinstance(value, _GENERATORS)
                and not tables.is_page(type(value))
            ):
                items = _Items(self, 0)
                kept = items.values
                data = self._generator(value, items)
            else:
                data = self.plain(value)
            is_text = isinstance(data, str) and isinstance(value, _TEXTS)
            text = str.__str__(data) if is_text else self.write(data)
        except Exception as error:
            return self._failure(kept, error)
        if self._streams:
            fault = Unserializable("only a tool may return an async generator")
            return Output(kept, "", fault=fault, finish=partial(self._finish, kept, text))
        return Output(kept, text, tuple(self._images), tuple(self._files))

    async def _finish(self, value: Any, text: str) -> Output:
        try:
            text = await self.with_streams(text)
        except Exception as error:
            return self._failure(value, error)
        return Output(value, text, tuple(self._images), tuple(self._files))

    def _failure(self, value: Any, error: Exception) -> Output:
        if self.tool_error is not None:
            raise self.tool_error
        if isinstance(error, RecursionError):
            return Output(value, "", fault=Unserializable("it holds itself, or is nested too deeply"))
        return Output(value, "", fault=self._fault or error)  # pydantic wraps what is raised inside it

    async def with_streams(self, text: str) -> str:
        """The walk cannot wait, so it leaves a placeholder for an async generator. Put its items there."""
        if not self._streams:
            return text
        streams, self._streams = self._streams, {}
        written = {}
        for placeholder, (stream, items) in streams.items():
            written[placeholder] = self.write(await items.read_stream(stream))
        return re.sub(_PLACEHOLDER, lambda match: written.get(match[1], match[0]), text)

    def write(self, data: Any) -> str:
        return _to_json(data, by_alias=True, fallback=self._unknown, warnings=False).decode()

    def plain(self, value: Any, depth: int = 0) -> Any:
        cls = type(value)
        if cls is str:
            return value if value.isascii() else encodable(value)
        if cls in _ATOMS:
            return value
        if depth > _MAX_DEPTH:
            raise RecursionError  # before Python does, since at its limit others' finalizers would fail too
        if cls is dict:
            return self._dict(value, depth + 1)
        if cls is list or cls is tuple:
            return [self.plain(item, depth + 1) for item in value]
        if hasattr(cls, "__pydantic_serializer__"):
            return self._model(value, depth + 1)
        return self._object(value, depth)

    def _dict(self, members: dict[Any, Any], depth: int) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, item in members.items():
            if type(item) not in _ATOMS and not (type(item) is str and item.isascii()):
                item = self.plain(item, depth)
            if type(key) is str and key.isascii() and key not in data:
                data[key] = item
            else:
                tables.add_member(data, self._key(key), item)
        return data

    def _key(self, key: Any) -> str:
        """Give a key's text in JSON."""
        [text] = from_json(self.write({self._hashable(key): 0}))
        return str(text)

    def _hashable(self, key: Any) -> Any:
        plain = self.plain(key)
        if not isinstance(plain, list | dict):
            return plain
        is_sequence = isinstance(key, Iterable) and not hasattr(key, "__pydantic_serializer__")
        return tuple(map(self._hashable, key)) if is_sequence else self.write(plain)

    def _model(self, model: Any, depth: int) -> Any:
        def fallback(value: Any) -> Any:
            try:
                return self.plain(value.value, depth) if type(value) is Untyped else self._unknown(value)
            except Exception as error:
                self._fault = self._fault or error
                raise

        if (serializer := serializer_for(model.__class__)) is None:
            return model
        return serializer.to_python(model, mode="json", by_alias=True, fallback=fallback, warnings=False)

    def _object(self, value: Any, depth: int) -> Any:
        if isinstance(value, Image):
            self._images.append(value)
            return f"[image {len(self._images)}: {value.media_type}]"
        if isinstance(value, File):
            self._files.append(value)
            named = f"{encodable(value.name)}, " if value.name else ""
            return f"[file {len(self._files)}: {named}{value.media_type}]"
        if isinstance(value, Enum):
            return self.plain(value.value, depth + 1)
        if isinstance(value, bytes | bytearray):
            text = value.decode(errors="replace")
            return self._unknown(value) if "\0" in text or text.encode() != value else text
        if is_dataclass(value) and not isinstance(value, type):
            return {name: self.plain(member, depth + 1) for name, member in shown_members(value)}
        if (data := tables.as_data(value)) is not value:
            return self.plain(data, depth)
        if isinstance(value, _Items.Values):
            return [self.plain(item, depth + 1) for item in value] + value.marker
        if isinstance(value, (*_GENERATORS, range)):
            return self._generator(value, _Items(self, depth + 1))
        if isinstance(value, list | tuple | deque | Set | ValuesView):
            return [self.plain(item, depth + 1) for item in value]
        return value

    def _generator(self, value: Any, items: "_Items") -> Any:
        if not isinstance(value, AsyncIterator):
            return items.read(iter(value))
        placeholder = f"stream {os.urandom(16).hex()}"
        self._streams[placeholder] = value, items
        return placeholder

    def _unknown(self, value: Any) -> Any:
        """Convert what pydantic cannot write."""
        if type(value).__module__ in ("fractions", "ipaddress", "zoneinfo") or isinstance(value, PurePath):
            return str(value)
        data = tables.as_data(value)
        if data is value and self.serializer.convert:
            data = self.serializer.convert(value)
        if data is value:
            self._fault = Unserializable(f"a value of type '{type(value).__name__}' has no form in JSON")
            raise self._fault
        return self.plain(data)


class _Items:
    """A generator's items. Each is written when it is yielded, since the generator may then change it."""

    class Values(list[Any]):
        """The items themselves, for `result.value`."""

        marker: list[str] = []  # noqa: RUF012  (it is replaced, never changed)

    def __init__(self, walk: _Walk, depth: int) -> None:
        self.values = self.Values()
        self._walk = walk
        self._depth = depth
        self._texts: list[str] = []
        self._fault: Exception | None = None  # of an item, as opposed to the generator's own exception
        self._generated = self._stop_at = 0  # in the walk's count of characters

    def read(self, iterator: Iterator[Any]) -> list[Any]:
        close = getattr(iterator, "close", list)
        self._begin()
        try:
            for item in iterator:
                if not self._keep(self._write(item)):
                    close()
                    break
        except Exception as error:
            self._blame(error)
            close()  # the tool must have ended before its providers are left
            raise
        return self._plain()

    async def read_stream(self, stream: AsyncIterator[Any]) -> list[Any]:
        self._begin()
        try:
            try:
                async for item in stream:
                    if not self._keep(await self._write_with_streams(item)):
                        break
            finally:
                if close := getattr(stream, "aclose", None):
                    await close()
        except Exception as error:
            self._blame(error)
            raise
        return self._plain()

    def _begin(self) -> None:
        # Once the result is sure to be cut, further generators get little room, so that many cost little.
        limit, self._generated = self._walk.serializer.limit, self._walk.generated
        self._stop_at = self._generated + max(limit - self._generated, limit // 100)

    def _write(self, item: Any) -> str:
        walk = self._walk
        if walk.serializer.deadline and monotonic() > walk.serializer.deadline:
            raise TimeIsUp
        self.values.append(item)
        try:
            return walk.write(walk.plain(item, self._depth + 1))
        except Exception as fault:
            self._fault = fault
            raise

    async def _write_with_streams(self, item: Any) -> str:
        text = self._write(item)
        try:
            return await self._walk.with_streams(text)
        except Exception as fault:
            self._fault = fault
            raise

    def _keep(self, text: str) -> bool:
        """Keep an item's text, and say whether to read on."""
        self._texts.append(text)
        self._generated += len(text) + 1
        self._walk.generated = self._generated
        if self._generated > self._stop_at:
            self.values.marker = [stopped_marker(len(self.values))]
        return not self.values.marker

    def _blame(self, error: Exception) -> None:
        if error is not self._fault:
            self._walk.tool_error = self._walk.tool_error or error

    def _plain(self) -> list[Any]:
        return [*from_json(f"[{','.join(self._texts)}]"), *self.values.marker]
