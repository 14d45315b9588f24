"""What one type hint means: a pydantic validator and a JSON Schema, worked out once and cached.

JSON's own types are composed here, so that tools which use no other never import `pydantic` itself.
"""

from types import NoneType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import (
    DECIMAL_TEXT,
    INTEGER_TEXT,
    JSON_TYPES,
    PATH_FORMATS,
    SCALARS,
    Schema,
    choices_in,
    or_null,
)

_CACHE_SIZE = 2048
_CORE_TYPES = {str: "str", int: "int", float: "float", bool: "bool", NoneType: "none"}

# pydantic's strict mode accepts some wrong values, such as `true` for `Literal[1, 2]`. These patterns match
# the JSON text that might hold one. Such a call is first checked against the JSON Schema.
ANY_TEXT = "^"
HUGE_OR_TINY_NUMBER = "NaN|Infinity|[0-9][eE][-+]?[0-9]{3}|[0-9]{200}"
_NEAR_A_CHOICE = "true|false|[0-9.]{17}|[0-9][eE]-[0-9]{3}"  # read as 1 or 0, or rounded to a choice
_TIMESTAMP = r'"[-+.0-9][-+.0-9eE]*"|\\u003'  # read as seconds since 1970
_RECHECK_BY_FORMAT = {  # by `format` or `pattern`
    **dict.fromkeys(("date", "date-time"), _TIMESTAMP),
    **dict.fromkeys((DECIMAL_TEXT, INTEGER_TEXT), ANY_TEXT),
    **dict.fromkeys(("base64", "base64url"), ANY_TEXT),  # stray characters are skipped
    **dict.fromkeys(("ipvanyaddress", "ipvanyinterface", "ipvanynetwork"), ANY_TEXT),  # 5 is read as 0.0.0.5
    **dict.fromkeys(PATH_FORMATS, '""'),  # read as "."
}
# Those patterns are enough for these features. With any other, every call is checked against the schema.
_SAFE_FEATURES = frozenset({
    *("any", "none", "bool", "int", "float", "str", "literal", "enum", "date", "datetime", "uuid"),
    *("list", "tuple", "dict", "nullable", "union", "tagged-union", "default", "validated-default"),
    *("model", "model-fields", "model-field", "dataclass", "dataclass-args", "dataclass-field"),
    *("typed-dict", "typed-dict-field", "definitions", "definition-ref"),
    *("function-after", "function-before", "function-wrap", "json-or-python", "lax-or-strict"),
})  # fmt: skip
_NAME_A_TYPE = frozenset({"type", "anyOf", "$ref", "enum", "format", "pattern"})


class TypeSchema(NamedTuple):
    core: Any  # pydantic's core schema
    schema: Schema
    recheck: frozenset[str]  # patterns of the calls for which pydantic's check is not enough
    features: frozenset[str] = frozenset()  # the kinds of core schema within it, and its classes' settings
    core_definitions: tuple[Any, ...] = ()
    definitions: tuple[tuple[str, Schema], ...] = ()  # of recursive types, for `$defs`
    key_types: tuple[tuple[Schema, Any], ...] = ()  # see `GeneratedSchema`

    def resolver(self) -> RefResolver:
        """Make a resolver for the `$ref`s in its schema."""
        return RefResolver({"$defs": dict(self.definitions)} if self.definitions else {})


_cache: dict[object, TypeSchema] = {}


def type_schema(hint: Any, suffix: str = "") -> TypeSchema:
    """Describe a resolved hint. The names of its recursive definitions end in `suffix`."""
    # Hints that compare equal can differ, as in the order of a Literal's choices, so the repr is in the key.
    key = (hint, "" if isinstance(hint, type) else repr(hint), suffix)
    try:
        return _cache[key]
    except TypeError:  # it cannot be hashed
        return _compose(hint, suffix)
    except KeyError:
        made = _compose(hint, suffix)
    if "custom-schema" not in made.features:  # a user's hook may give another schema next time
        if len(_cache) >= _CACHE_SIZE:
            _cache.clear()
        _cache[key] = made
    return made


def _compose(hint: Any, suffix: str) -> TypeSchema:
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return _leaf({"type": "any"}, {})
    if _is_scalar(hint):
        return _leaf({"type": _CORE_TYPES[hint]}, {"type": JSON_TYPES[hint]})
    if origin is Literal and parts and SCALARS.issuperset(map(type, parts)):
        return _choices(parts)
    if origin is list and len(parts) < 2:
        return _array(type_schema(parts[0] if parts else Any, suffix))
    if origin is dict and (not parts or (len(parts) == 2 and parts[0] is str)):
        return _object(*[type_schema(part, suffix) for part in parts or (Any, Any)])
    if origin is Union:
        others = [part for part in parts if part is not NoneType]
        if others and (len(others) == 1 or all(map(_is_scalar, others))):
            union = _union([type_schema(part, suffix) for part in others])
            return _nullable(union) if len(others) < len(parts) else union
    return _from_pydantic(hint, suffix)


def _is_scalar(hint: Any) -> bool:
    return type(hint) is type and hint in SCALARS


def _leaf(core: Any, schema: Schema) -> TypeSchema:
    return TypeSchema(core, schema, _recheck_patterns([schema]))


def _choices(choices: tuple[Any, ...]) -> TypeSchema:
    schema: Schema = {"enum": [*choices]} if len(choices) > 1 else {"const": choices[0]}
    if len(set(map(type, choices))) == 1:
        schema["type"] = JSON_TYPES[type(choices[0])]
    return _leaf({"type": "literal", "expected": [*choices]}, schema)


def _array(item: TypeSchema) -> TypeSchema:
    core = {"type": "list", "items_schema": item.core}
    return item._replace(core=core, schema={"type": "array", "items": item.schema})


def _object(key: TypeSchema, value: TypeSchema) -> TypeSchema:
    core = {"type": "dict", "keys_schema": key.core, "values_schema": value.core}
    return value._replace(core=core, schema={"type": "object", "additionalProperties": value.schema or True})


def _union(branches: list[TypeSchema]) -> TypeSchema:
    """Join scalar types. A single type of any kind is returned as it is."""
    if len(branches) == 1:
        return branches[0]
    schemas = [branch.schema for branch in branches]
    core = {"type": "union", "choices": [branch.core for branch in branches]}
    return TypeSchema(core, {"anyOf": schemas}, _recheck_patterns(schemas))


def _nullable(inner: TypeSchema) -> TypeSchema:
    return inner._replace(core={"type": "nullable", "schema": inner.core}, schema=or_null(inner.schema))


def _from_pydantic(hint: Any, suffix: str) -> TypeSchema:
    from toolkit.define.pydantic_schema import generate

    made = generate(hint, suffix)
    recheck = _recheck_patterns(made.parts) if _SAFE_FEATURES.issuperset(made.features) else {ANY_TEXT}
    core, shared = made.core, ()
    if core["type"] == "definitions":
        core, shared = core["schema"], core["definitions"]
    return TypeSchema(
        core,
        made.schema,
        frozenset(recheck),
        frozenset(made.features),
        tuple(shared),
        tuple(made.definitions.items()),
        tuple(made.key_types),
    )


def _recheck_patterns(schemas: list[Schema]) -> frozenset[str]:
    """Give the patterns that these schemas need, without looking at the schemas within them."""
    patterns = set()
    for schema in schemas:
        for choice in choices_in(schema) or ():
            if isinstance(choice, (int, float)):
                patterns.add(ANY_TEXT if isinstance(choice, bool) else _NEAR_A_CHOICE)
        for format in (schema.get("format"), schema.get("pattern")):
            if isinstance(format, str) and format in _RECHECK_BY_FORMAT:
                patterns.add(_RECHECK_BY_FORMAT[format])
        takes_anything = _NAME_A_TYPE.isdisjoint(schema) or schema.get("additionalProperties") is True
        if takes_anything or schema.get("type") == "number":
            patterns.add(HUGE_OR_TINY_NUMBER)
    return frozenset(patterns)
