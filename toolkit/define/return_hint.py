"""Reads a function's return hint, which alone knows the keys that a returned `TypedDict` excludes."""

import sys
from collections.abc import AsyncIterable, Awaitable, Coroutine, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache
from typing import (
    Annotated,
    Any,
    NotRequired,
    ReadOnly,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from toolkit.define.hints import classes_in, signature_of, substitute
from toolkit.define.target import Target

_WRAPPERS = (Annotated, Required, NotRequired, ReadOnly)


def return_hint(target: Target) -> Any:
    """Give the type of what the model reads, or `Any` where the hint is missing or cannot be resolved."""
    with suppress(Exception):  # a hint is any expression, and no tool is refused for this one
        signature = signature_of(target.function)
        if signature.return_annotation is not signature.empty:
            return _as_read(target.namespace().resolve(signature.return_annotation))
    return Any


def _as_read(hint: Any) -> Any:
    """Give the type that is left once the value has been awaited, or a generator read."""
    origin, arguments = get_origin(hint) or hint, get_args(hint) or (Any,)
    if origin is Annotated or not isinstance(origin, type):
        return hint
    if origin in (Awaitable, Coroutine):
        return _as_read(arguments[-1])
    if origin.__module__ == "collections.abc" and issubclass(origin, Iterator | AsyncIterable):
        return list[arguments[0]]  # type: ignore[valid-type]
    return hint


def excludes_keys(hint: Any) -> bool:
    """Say whether a hint has a `TypedDict` with a `Field(exclude=True)`. Its values are plain dicts."""
    if "pydantic.fields" not in sys.modules:
        return False
    typed_dicts = [cls for cls in classes_in(hint) if issubclass(cls, dict)]
    return any(_is_excluded(member) for cls in typed_dicts for member in _members(cls).values())


def drop_excluded_keys(data: Any, hint: Any) -> None:
    """Remove those keys from parsed JSON, in place. A key goes if any branch of a union excludes it."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    variables = getattr(origin, "__type_params__", ()) or getattr(origin, "__parameters__", ())
    values = dict(zip(variables, arguments, strict=False)) if isinstance(variables, tuple) else {}
    inner: list[tuple[Any, Any]] = []
    if origin in _WRAPPERS:
        inner = [(data, arguments[0])]
    elif origin is Union:
        inner = [(data, branch) for branch in arguments]
    elif hasattr(origin, "__value__"):  # an alias
        inner = [(data, substitute(origin.__value__, values))]
    elif isinstance(data, dict) and isinstance(origin, type) and (members := _members(origin)):
        for key, member in members.items():
            if _is_excluded(member):
                data.pop(key, None)
        inner = [(data[key], substitute(member, values)) for key, member in members.items() if key in data]
    elif isinstance(data, dict) and arguments:
        inner = [(member, arguments[-1]) for member in data.values()]
    elif origin is tuple and ... not in arguments:
        inner = [*zip(data, arguments, strict=False)]
    elif isinstance(data, list) and arguments:
        inner = [(item, arguments[0]) for item in data]
    for part, its_hint in inner:
        if isinstance(part, list | dict):
            drop_excluded_keys(part, its_hint)


@lru_cache(256)
def _members(cls: type) -> dict[str, Any]:
    """Give the hints of a class that is written as an object of its fields. A model sees to its own."""
    if issubclass(cls, dict | tuple) or is_dataclass(cls):
        with suppress(Exception):
            return get_type_hints(cls, include_extras=True)
    return {}


def _is_excluded(hint: Any) -> bool:
    if get_origin(hint) not in _WRAPPERS:
        return False
    inner, *metadata = get_args(hint)
    return any(getattr(each, "exclude", None) is True for each in metadata) or _is_excluded(inner)
