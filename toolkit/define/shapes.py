"""What one type hint means, as a validator and as a JSON Schema. Each is worked out once."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, get_origin

from pydantic_core import CoreSchema

from toolkit.define.contract import DECIMAL_TEXT, INTEGER_TEXT, OUT_OF_RANGE, Schema
from toolkit.define.core import core_schema_of, is_built_in
from toolkit.define.generator import Generator, UnfitType
from toolkit.define.hints import swapped
from toolkit.define.outline import subschemas
from toolkit.define.tidy import Tidier

# JSON text that pydantic's strict mode could misread, as regular expressions. A call that matches one of
# its tool's doubts is checked against the schema first.
_ANYTHING = "^"
_BOOLEAN = "true|false"  # taken for 1 or 0
_TIMESTAMP = r'"[-+.0-9][-+.0-9eE]*"|\\u003'  # taken for seconds since 1970
_ADDRESSES = ("ipvanyaddress", "ipvanyinterface", "ipvanynetwork")  # formats that take 5 for 0.0.0.5


class Shape(NamedTuple):
    core: CoreSchema
    core_definitions: list[Any]
    schema: Schema
    definitions: dict[str, Schema]
    features: frozenset[str]  # see Generator
    doubts: frozenset[str]


def shape_of(hint: Any, suffix: str = "") -> Shape:
    """Describe a resolved hint. The names of its recursive definitions end in `suffix`."""
    try:
        hash(hint)
    except TypeError:
        return _shape.__wrapped__(hint, "", suffix)
    # Equal hints can differ, as in the order of a Literal's choices, and then their texts do.
    return _shape(hint, "" if isinstance(hint, type) else repr(hint), suffix)


@lru_cache(maxsize=2048)
def _shape(hint: Any, text: str, suffix: str) -> Shape:
    core = core_schema_of(hint)
    generator = Generator()
    # All that `generate` adds is to sort out definitions, and only classes bring those.
    tidier = Tidier((generator.generate_inner if is_built_in(hint) else generator.generate)(core), suffix)
    if "tuple" in generator.features and "*tuple[" in repr(hint):
        raise UnfitType("pydantic takes a starred tuple for a nested one")
    if "generator" in generator.features and (eager := swapped(hint, _as_list)) != hint:
        return shape_of(eager, suffix)
    doubts = {
        doubt for part in subschemas([tidier.schema, *tidier.definitions.values()]) for doubt in _doubts(part)
    }
    if not tidier.definitions:
        generator.features.discard("untagged-classes")  # it matters only where they nest without end
    if generator.features & {"custom-init", "extra-allowed", "generator", "hidden-field", "untagged-classes"}:
        doubts.add(_ANYTHING)
    core, definitions = (core["schema"], core["definitions"]) if core["type"] == "definitions" else (core, [])
    return Shape(
        core, definitions, tidier.schema, tidier.definitions, frozenset(generator.features), frozenset(doubts)
    )


def _as_list(hint: Any) -> Any:
    """pydantic would check an `Iterable`'s items only as `run` reads them, and allow one reading."""
    return list if Iterable in (hint, get_origin(hint)) else hint


def _doubts(schema: Schema) -> set[str]:
    doubts = set()
    choices = [schema["const"]] if "const" in schema else schema.get("enum", ())
    if any(isinstance(choice, bool) for choice in choices):
        doubts.add(_ANYTHING)
    elif any(isinstance(choice, int | float) for choice in choices):
        doubts.add(_BOOLEAN)
    if schema.get("format") in ("date", "date-time"):
        doubts.add(_TIMESTAMP)
    if schema.get("pattern") in (DECIMAL_TEXT, INTEGER_TEXT) or schema.get("format") in _ADDRESSES:
        doubts.add(_ANYTHING)
    untyped = schema.keys().isdisjoint(("type", "anyOf", "$ref", "enum", "format", "pattern"))
    if untyped or schema.get("type") == "number" or schema.get("additionalProperties") is True:
        doubts.add(OUT_OF_RANGE)
    return doubts
