"""Asks pydantic for the core schema of a type hint."""

from types import NoneType
from typing import Annotated, Any, Literal, NoReturn, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter

from toolkit.define.generator import UnfitType
from toolkit.define.typed_dicts import with_twins

_PLAIN = frozenset({Any, str, int, float, bool, bytes, NoneType, list, dict, tuple, set, frozenset})


def core_schema_of(hint: Any) -> Any:
    asked: Any = _Probe(hint) if is_built_in(hint) else hint
    try:
        adapter = TypeAdapter(asked)
    except _Probe as probe:
        return probe.schema
    except PydanticUserError as error:
        if error.code != "typed-dict-version":
            raise
        twins: dict[Any, Any] = {}
        twinned = with_twins(hint, twins)
        if not twins:
            raise UnfitType("in a dataclass, Python 3.11 needs TypedDict from typing_extensions") from None
        return core_schema_of(twinned)
    adapter.rebuild()  # finishes a deferred model, or raises for a name that is not defined
    return adapter.core_schema


class _Probe(Exception):
    """Stops a `TypeAdapter` once it has the schema.

    It would go on to build a validator that we never use, and first search every installed package for
    plugins: a quarter of a cold start. Only a hint with a class in it needs the adapter's later steps.
    """

    def __get_pydantic_core_schema__(self, source: object, handler: Any) -> NoReturn:
        self.schema = handler.generate_schema(self.args[0])
        raise self


def is_built_in(hint: Any) -> bool:
    origin = get_origin(hint)
    if origin is None:
        return isinstance(hint, type) and hint in _PLAIN
    is_standard = origin is not Annotated and origin.__module__ in ("builtins", "typing", "types")
    return origin is Literal or (is_standard and all(map(is_built_in, get_args(hint))))
