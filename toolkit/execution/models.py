"""How the models and dataclasses in a result are written: whole, and without their excluded fields.

Left to itself, pydantic guesses how to write a value whose type a model does not declare. It then sends a
dataclass's excluded fields, reads a generator without end, drops keys and writes NaN as null. So such a
model gets a copy of its serializer, which hands those values back to us.
"""

import sys
from abc import ABCMeta
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import Field, fields
from functools import lru_cache
from typing import Annotated, Any, Final, get_args, get_origin

from pydantic_core import PydanticSerializationUnexpectedValue, SchemaSerializer

from toolkit.define.parameter import is_field
from toolkit.execution.tables import add_member

# The keys of a core schema that hold a schema, or a list or a dict of them.
_HOLD_SCHEMAS = (
    *("schema", "items_schema", "values_schema", "extras_schema", "return_schema", "json_schema"),
    *("lax_schema", "strict_schema", "steps", "choices", "fields", "computed_fields", "definitions"),
)
_UNTYPED_KINDS = ("any", "is-instance", "function-plain", "call")


class Untyped:
    """pydantic cannot write this, and so passes it to its `fallback`."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _hand_back(value: Any) -> Any:
    return value if type(value) is bytes else Untyped(value)  # a model's config says how bytes are written


_HAND_BACK = {"type": "function-plain", "function": _hand_back}
_ANY = {"type": "any", "serialization": _HAND_BACK}


@lru_cache(maxsize=512)
def serializer_for(cls: Any) -> SchemaSerializer | None:
    """Return None where the class's own serializer is right as it is."""
    if not hasattr(cls, "__pydantic_core_schema__"):  # such as a URL or a secret
        return None
    rewrite = _Rewrite()
    schema = rewrite.schema(dict(cls.__pydantic_core_schema__))
    return SchemaSerializer(schema, {"ser_json_inf_nan": "constants"}) if rewrite.is_needed else None


class _Rewrite:
    """Copies a core schema. The user's own is left as it is."""

    def __init__(self) -> None:
        self.is_needed = False
        self._allows_extras = False  # the model at hand does
        self._definitions: dict[str, Any] = {}

    def schema(self, original: Any) -> Any:
        kind, outer = original["type"], self._allows_extras
        if kind == "model":
            self._allows_extras = original.get("config", {}).get("extra_fields_behavior") == "allow"
        self._definitions |= {each["ref"]: each for each in original.get("definitions", ())}
        node = dict(original)
        if kind == "union":
            # The stand-in classes also match subclasses, so those must be tried first.
            node["choices"] = sorted(node["choices"], key=self._ancestors, reverse=True)
        if original.get("extra_behavior") == "allow" or (kind == "model-fields" and self._allows_extras):
            node.setdefault("extras_schema", {"type": "any"})
        node |= {key: self._held(key, node[key]) for key in _HOLD_SCHEMAS if key in node}
        self._allows_extras = outer

        if kind in ("model", "dataclass"):
            node["config"] = node.get("config", {}) | {"ser_json_inf_nan": "constants"}
            node["cls"] = _stand_in(node["cls"])
        if serialization := self._serialization(node):
            node["serialization"] = serialization
        self.is_needed = self.is_needed or kind == "float" or bool(serialization)
        return node

    def _held(self, key: str, held: Any) -> Any:
        if isinstance(held, tuple):  # a union's choice, and its label
            return self._held("", held[0]), held[1]
        if isinstance(held, list):
            return [self._held("", each) for each in held]
        if isinstance(held, dict) and key in ("fields", "choices"):
            return {name: self._held("", each) for name, each in held.items()}
        return self.schema(held) if isinstance(held, dict) else held

    def _serialization(self, node: Any) -> Any:
        if own := node.get("serialization"):
            if own["type"] == "any":
                return _HAND_BACK
            held = {key: self.schema(own[key]) for key in ("schema", "return_schema") if key in own}
            return own | ({"return_schema": _ANY} if own["type"].startswith("function") else {}) | held
        if node["type"] in _UNTYPED_KINDS:
            return _HAND_BACK
        if node["type"] == "generator":
            return {"type": "function-wrap", "function": _each_item, "schema": node.get("items_schema", _ANY)}
        if node["type"] == "dict" and node.get("keys_schema", _ANY)["type"] not in ("str", "int"):
            return {"type": "function-wrap", "function": _with_distinct_keys}
        return None

    def _ancestors(self, choice: Any) -> int:
        node: Any = choice[0] if isinstance(choice, tuple) else choice
        node = self._definitions.get(node.get("schema_ref"), node)
        while node["type"].startswith("function") and "schema" in node:
            node = node["schema"]
        return len(node["cls"].__mro__) if node["type"] in ("model", "dataclass") else 0


def _stand_in(cls: type) -> type:
    """Given a model's own class, pydantic would reuse that class's serializer and ignore our copy."""
    if not vars(cls).get("__pydantic_complete__"):
        return cls
    stand_in = ABCMeta(cls.__name__, (), {})
    stand_in.register(cls)
    return stand_in


def _each_item(items: Any, write: Callable[[Any], Any]) -> Untyped:
    if not isinstance(items, Iterator | list):
        raise PydanticSerializationUnexpectedValue("It is no iterator.")
    return Untyped(_Written(items, write))


class _Written(Iterator[Any]):
    """As `map`, but closing it closes the generator."""

    def __init__(self, items: Any, write: Callable[[Any], Any]) -> None:
        self._items, self._write = iter(items), write
        self.close = getattr(items, "close", list)

    def __next__(self) -> Any:
        return self._write(next(self._items))


def _with_distinct_keys(members: Any, write: Callable[[Any], Any]) -> Any:
    if not isinstance(members, dict) or all(type(key) is str for key in members):
        return write(members)
    written: dict[str, Any] = {}
    for key, value in members.items():
        for text, item in write({key: value}).items():
            add_member(written, text, item)
    return written


@lru_cache(maxsize=256)
def shown_fields(cls: Any) -> list[str]:
    """List a standard dataclass's fields, less those marked with pydantic's `Field(exclude=True)`."""
    return [
        field.name
        for field in fields(cls)
        if not (field.metadata.get("exclude") is True or _excludes(field.default) or _is_marked(cls, field))
    ]


def _is_marked(cls: type, field: Field[Any]) -> bool:
    hint = field.type
    if isinstance(hint, str):
        if "exclude=True" in hint.replace(" ", ""):  # its other names may exist for type checkers alone
            return True
        owners = [
            base for base in cls.__mro__ if field in vars(base).get("__dataclass_fields__", {}).values()
        ]
        with suppress(Exception):  # a hint is any expression
            hint = eval(hint, vars(sys.modules[owners[-1].__module__]))
    if get_origin(hint) is Final:
        hint = get_args(hint)[0]
    return get_origin(hint) is Annotated and any(map(_excludes, get_args(hint)[1:]))


def _excludes(note: object) -> bool:
    return is_field(note) and bool(note.exclude)
