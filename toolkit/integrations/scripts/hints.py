"""A JSON Schema as a Python type hint. Where a schema is too large or too odd, the hint says less."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import ALL_TYPES, Schema, any_of
from toolkit.schema.walk import UNIONS, item_schemas, lists_every_key, properties_in, required_by, under

_SCALARS = {"string": "str", "number": "float", "integer": "int", "boolean": "bool", "null": "None"}
_LIMITS = ["format", "pattern", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"]
_LIMITS += ["minLength", "maxLength", "minItems", "maxItems"]
_LINK = re.compile(r"\[([^][]*)\]\(https?://[^()\s]*\)")
_MAX_DEPTH = 6
_MAX_FIELDS = 400  # of one hint, so that schemas that link to each other take little time
_MAX_CHOICES = 60
_INLINE_CHARS = 1_200
_NOTE_CHARS = 400
_MAX_NOTES = 30  # on the fields within one parameter


class Field(NamedTuple):
    schema: Any
    is_required: bool


def fields_of(resolver: RefResolver, schema: Any) -> dict[str, Field]:
    """List an object's fields, with those of every branch of a union."""
    required = set(required_by(resolver.certain_for(schema)))
    declared: dict[str, list[Any]] = {}
    for key, member in properties_in(resolver.possible_for(schema)):
        if member is not False:
            declared.setdefault(key, []).append(member)
    fields = {key: Field(any_of(members), key in required) for key, members in declared.items()}
    return fields | {key: Field(True, True) for key in sorted(required - fields.keys())}


class Hints(ABC):
    def __init__(self, resolver: RefResolver, *, is_result: bool = False) -> None:
        self._resolver = resolver
        self._is_result = is_result
        self._room = _MAX_FIELDS

    def of(self, schema: Any, depth: int = _MAX_DEPTH) -> str:
        """Spell out objects and lists to the given depth."""
        if not isinstance(schema, dict):
            return "Any"
        choices = [*(self._resolver.choices(schema) or {}).values()]
        if (
            choices
            and len(choices) <= _MAX_CHOICES
            and all(isinstance(each, str | int | None) for each in choices)
        ):
            return f"Literal[{', '.join(dict.fromkeys(map(_literal, choices)))}]"
        types = self._resolver.types(schema)
        if not types or types == ALL_TYPES:
            is_object = any("properties" in part for part in self._resolver.all_of(schema))
            types = frozenset({"object"} if is_object else ())
        if "number" in types:
            types -= {"integer"}
        hints = [self._object(schema, depth)] if "object" in types else []
        hints += [self._array(schema, depth)] if "array" in types else []
        hints += [hint for name, hint in _SCALARS.items() if name in types]
        return " | ".join(hints) or "Any"

    def _array(self, schema: Schema, depth: int) -> str:
        members: list[Any] = []
        for part in self._resolver.possible_for(schema):
            leading, rest = item_schemas(part)
            members += [*leading, rest] if isinstance(rest, dict) else leading
        return self._list(self.of(any_of(members), depth - 1) if members and depth > 0 else "Any")

    def _object(self, schema: Schema, depth: int) -> str:
        parts = self._resolver.possible_for(schema)
        fields = fields_of(self._resolver, schema) if depth > 0 else {}
        if fields and self._room > 0:
            self._room -= len(fields)
            return self._record(schema, fields, depth - 1)
        values = [others for part in parts if isinstance(others := part.get("additionalProperties"), dict)]
        return self._dict(
            self.of(any_of(values), depth - 1) if values and depth > 0 and not fields else "Any"
        )

    def _members(self, fields: dict[str, Field], depth: int) -> str:
        members = []
        for key, (schema, is_required) in fields.items():
            hint = self.of(schema, depth)
            members.append(f"{_literal(key)}: {hint if is_required else self._optional(hint)}")
        return "{" + ", ".join(members) + "}"

    @abstractmethod
    def _record(self, schema: Schema, fields: dict[str, Field], depth: int) -> str: ...

    def _optional(self, hint: str) -> str:
        return f"NotRequired[{hint}]"

    def _list(self, item: str) -> str:
        return "list" if item == "Any" else f"list[{item}]"

    def _dict(self, value: str) -> str:
        return "dict" if value == "Any" else f"dict[str, {value}]"


class InlineHints(Hints):
    """For the model. An object is written in place, as `{"id": int}`, which takes the fewest tokens."""

    def fitting(self, schema: Any) -> str:
        """Go as deep as a short hint allows, and at least as far as the first object's fields."""
        hint = ""
        for depth in range(1, _MAX_DEPTH + 1):
            self._room = _MAX_FIELDS
            deeper = self.of(schema, depth)
            if deeper == hint or (len(deeper) > _INLINE_CHARS and "{" in hint):
                break
            hint = deeper
        return hint

    def _record(self, schema: Schema, fields: dict[str, Field], depth: int) -> str:
        branches = [branch for part in self._resolver.all_of(schema) for branch in under(part, UNIONS)]
        objects = [branch for branch in branches if fields_of(self._resolver, branch)]
        has_own = any("properties" in part for part in self._resolver.all_of(schema))
        if len(objects) > 1 and not has_own:
            return " | ".join(
                dict.fromkeys(self._members(fields_of(self._resolver, each), depth) for each in objects)
            )
        return self._members(fields, depth)


class StubHints(Hints):
    """For the type checker, which needs each object defined under a name."""

    PREFIX = "\0"  # of those names; it stands for the function's name

    def __init__(self, resolver: RefResolver, definitions: list[str], *, is_result: bool = False) -> None:
        super().__init__(resolver, is_result=is_result)
        self._definitions = definitions

    def _record(self, schema: Schema, fields: dict[str, Field], depth: int) -> str:
        if not lists_every_key(self._resolver.possible_for(schema)):
            return self._dict("Any")
        members = self._members(fields, depth)
        name = f"{self.PREFIX}{len(self._definitions)}"
        self._definitions.append(f'{name} = TypedDict("{name}", {members})\n')
        return name

    def _optional(self, hint: str) -> str:
        return f"NotRequired[{hint}]" if self._is_result else f"NotRequired[{hint} | None]"

    def _list(self, item: str) -> str:
        return f"list[{item}]" if self._is_result else f"Sequence[{item}]"

    def _dict(self, value: str) -> str:
        return f"dict[str, {value}]" if self._is_result else f"Mapping[Any, {value}]"


def notes_on(resolver: RefResolver, schema: Any, name: str) -> Iterator[str]:
    """Yield a line for a parameter and for each field within it: what a hint cannot say."""
    waiting = [(name, schema)]
    seen: set[int] = set()
    for path, node in waiting:
        parts = [part for part in resolver.possible_for(node) if id(part) not in seen]
        seen.update(map(id, parts))
        description = next((part["description"] for part in parts if part.get("description")), "")
        limit = _NOTE_CHARS if path == name else _NOTE_CHARS // 4
        limits = {key: part[key] for part in resolver.certain_for(node) for key in _LIMITS if key in part}
        bounds = ", ".join(f"{key} {value}" for key, value in limits.items())
        note = shortened(" ".join(description.split()), limit) + (f" ({bounds})" if bounds else "")
        if note:
            yield f"{path}: {note.strip()}"
        for part in parts:
            inner = [(f"{path}.{key}", member) for key, member in part.get("properties", {}).items()]
            inner += [(f"{path}[]", part["items"])] if "items" in part else []
            waiting += inner[: _MAX_NOTES - len(waiting)]


def shortened(text: str, limit: int) -> str:
    """A link's address is left out, since the model cannot follow it."""
    text = _LINK.sub(r"\1", text)
    return text if len(text) <= limit else text[:limit] + "..."


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
