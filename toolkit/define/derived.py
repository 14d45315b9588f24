"""Asks pydantic for the shape of a type hint."""

from collections.abc import Iterable
from typing import Any, get_origin

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import PydanticOmit

from toolkit.define.generator import Generator
from toolkit.define.hints import swapped
from toolkit.define.shapes import ANYTHING, Shape, UnfitType, doubts_in
from toolkit.define.tidy import Tidier
from toolkit.define.typed_dicts import with_twins

_ODD = frozenset({"custom-init", "extra-allowed", "generator", "hidden-field", "untagged-classes"})


def derive(hint: Any, suffix: str) -> Shape:
    generator = Generator()
    try:
        core = _core_schema(hint)
        tidier = Tidier(generator, core, suffix)
    except PydanticUserError as error:
        raise UnfitType(str(error)) from None
    except PydanticOmit:
        raise UnfitType("it is left out of JSON Schema") from None
    features = generator.features
    if "tuple" in features and "*tuple[" in repr(hint):
        raise UnfitType("pydantic takes a starred tuple for a nested one")
    if "generator" in features and (eager := swapped(hint, _as_list)) != hint:
        return derive(eager, suffix)
    if not tidier.definitions:
        features.discard("untagged-classes")  # it matters only where they nest without end
    doubts = doubts_in(tidier.parts) if _ODD.isdisjoint(features) else frozenset({ANYTHING})
    core, shared = (core["schema"], core["definitions"]) if core["type"] == "definitions" else (core, ())
    return Shape(core, tidier.schema, doubts, frozenset(features), (*shared,), (*tidier.definitions.items(),))


def _core_schema(hint: Any) -> Any:
    if isinstance(hint, type) and vars(hint).get("__pydantic_complete__"):
        return vars(hint)["__pydantic_core_schema__"]
    try:
        adapter = TypeAdapter(hint)
    except PydanticUserError as error:
        if error.code != "typed-dict-version":
            raise
        twins: dict[Any, Any] = {}
        twinned = with_twins(hint, twins)
        if not twins:
            raise UnfitType("in a dataclass, Python 3.11 needs TypedDict from typing_extensions") from None
        return _core_schema(twinned)
    adapter.rebuild()  # finishes a deferred model, or raises for a name that is not defined
    return adapter.core_schema


def _as_list(hint: Any) -> Any:
    """pydantic would check an `Iterable`'s items only as `run` reads them, and allow one reading."""
    return list if Iterable in (hint, get_origin(hint)) else hint
