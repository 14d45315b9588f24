"""How the models and dataclasses in a result are written: whole, and without their excluded fields.

Left to itself, pydantic guesses how to write a value whose type a model does not declare. It then sends a
dataclass's excluded fields, reads a generator without end, drops keys and writes NaN as null. So such a
model gets a copy of its serializer, which hands those values back to us.
"""

import re
import sys
from abc import ABCMeta
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from functools import lru_cache, partial
from typing import Annotated, Any, Final, Union, get_args, get_origin

from pydantic_core import PydanticSerializationUnexpectedValue, SchemaSerializer

from toolkit.define.parameter import is_field
from toolkit.execution.tables import add_member

# The keys of a core schema that hold a schema, or a list or a dict of them.
_HOLD_SCHEMAS = (
    *("schema", "items_schema", "values_schema", "extras_schema", "return_schema", "json_schema"),
    *("python_schema", "lax_schema", "strict_schema", "steps", "choices", "fields", "computed_fields"),
    "definitions",
)
_UNTYPED_KINDS = ("any", "is-instance", "function-plain", "call", "callable")
_MAPPING_KINDS = ("dict", "ordered-dict", "frozendict", "counter")


class Untyped:
    """pydantic cannot write this, and so passes it to its `fallback`."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _hand_back(value: Any) -> Any:
    return value if type(value) is bytes else Untyped(value)  # a model's config says how bytes are written


_HAND_BACK = {"type": "function-plain", "function": _hand_back}
_ANY = {"type": "any", "serialization": _HAND_BACK}
_OUR_CONFIG = {"ser_json_inf_nan": "constants", "polymorphic_serialization": False}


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
            node["config"] = node.get("config", {}) | _OUR_CONFIG
            node["cls"] = _stand_in(node["cls"])
        if serialization := self._serialization(node):
            node["serialization"] = serialization
        self.is_needed = self.is_needed or kind == "float" or bool(serialization)
        if original.get("config", {}).get("polymorphic_serialization"):
            self.is_needed = True
            return _with_subclasses(original["cls"], node)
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
        ours, own = _our_serialization(node), node.get("serialization")
        if not own:
            return ours
        if own["type"] == "any":
            return _HAND_BACK
        held = {key: self.schema(own[key]) for key in ("schema", "return_schema") if key in own}
        if ours and own["type"] == "function-wrap":  # its handler must not guess either
            inner = {key: value for key, value in node.items() if key != "ref"}
            held.setdefault("schema", inner | {"serialization": ours})
        return own | ({"return_schema": _ANY} if own["type"].startswith("function") else {}) | held

    def _ancestors(self, choice: Any) -> int:
        node: Any = choice[0] if isinstance(choice, tuple) else choice
        node = self._definitions.get(node.get("schema_ref"), node)
        while node["type"].startswith("function") and "schema" in node:
            node = node["schema"]
        return len(node["cls"].__mro__) if node["type"] in ("model", "dataclass") else 0


def _our_serialization(node: Any) -> Any:
    """Give what takes the place of pydantic's own way, where that would guess or drop a key."""
    kind = node["type"]
    if kind in _UNTYPED_KINDS or (kind == "enum" and any(_is_compound(it.value) for it in node["members"])):
        return _HAND_BACK
    if kind == "generator":
        return {"type": "function-wrap", "function": _each_item, "schema": node.get("items_schema", _ANY)}
    if kind in _MAPPING_KINDS and node.get("keys_schema", _ANY)["type"] not in ("str", "int"):
        return {"type": "function-wrap", "function": _with_distinct_keys}
    return None


def _is_compound(value: Any) -> bool:
    """Say whether a value may have an excluded field within it."""
    if isinstance(value, tuple | frozenset | list):
        return any(map(_is_compound, value))
    return isinstance(value, dict) or is_dataclass(value) or hasattr(value, "__pydantic_fields__")


def _with_subclasses(cls: type, node: Any) -> Any:
    """With `polymorphic_serialization`, a subclass writes itself. So it needs its own copy too."""
    serialization = {"type": "function-wrap", "function": partial(_by_own_class, cls), "schema": node}
    return {"type": "any", "serialization": serialization} | (
        {"ref": node.pop("ref")} if "ref" in node else {}
    )


def _by_own_class(declared: type, value: Any, write: Callable[[Any], Any]) -> Any:
    is_subclass = isinstance(value, declared) and value.__class__ is not declared
    return Untyped(value) if is_subclass else write(value)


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
    written: dict[Any, Any] = {}
    for key, value in members.items():
        for text, item in write(_like(members, {key: value})).items():
            add_member(written, key if _is_compound(key) else text, item)  # pydantic would give its repr
    return Untyped(written)


def _like(original: dict[Any, Any], members: dict[Any, Any]) -> dict[Any, Any]:
    """pydantic's serializers of these two classes take no plain dict."""
    return next((cls(members) for cls in (OrderedDict, Counter) if isinstance(original, cls)), members)


def shown_members(record: Any) -> Iterator[tuple[str, Any]]:
    """Yield a standard dataclass's fields, less those that pydantic's `Field` excludes."""
    for name, conditions in _shown_fields(record.__class__):
        value = getattr(record, name)
        if not (conditions and any(is_excluded(value) for is_excluded in conditions)):
            yield name, value


@lru_cache(maxsize=256)
def _shown_fields(cls: Any) -> list[tuple[str, list[Callable[[Any], bool]]]]:
    """List the fields without `exclude`, each with its `exclude_if`."""
    shown = []
    for field in fields(cls):
        settings = _settings(cls, field)
        if not any(each.get("exclude") is True for each in settings):
            shown.append((field.name, [each["exclude_if"] for each in settings if each.get("exclude_if")]))
    return shown


def _settings(cls: type, field: Field[Any]) -> list[Mapping[str, Any]]:
    """Gather what a field says about its exclusion: in its metadata, its default and its hint."""
    hint = field.type
    if isinstance(hint, str):
        owners = [
            base for base in cls.__mro__ if field in vars(base).get("__dataclass_fields__", {}).values()
        ]
        try:
            hint = eval(hint, vars(sys.modules[owners[-1].__module__]))
        except Exception:  # its names may exist for type checkers alone
            if re.search(r"\bexclude(\s*=\s*True|_if\s*=)", hint):
                return [{"exclude": True}]
    notes = [field.default, *_annotations(hint)]
    marks = [{"exclude": note.exclude, "exclude_if": note.exclude_if} for note in notes if is_field(note)]
    return [field.metadata, *marks]


def _annotations(hint: Any) -> list[Any]:
    """List what `Annotated` adds to a hint, also behind `Final` or `| None`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return [*arguments[1:], *_annotations(arguments[0])]
    if origin in (Final, Union):
        return [note for argument in arguments for note in _annotations(argument)]
    return []
