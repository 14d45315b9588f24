"""Works out each type hint's shape once, from the shapes of its parts.

JSON's own types are put together here. pydantic is asked about the rest, and is only then imported.
"""

from functools import lru_cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from toolkit.define.contract import JSON_TYPES, SCALARS, Schema
from toolkit.define.shapes import Shape, doubts_in, or_null

_CORE_TYPES = {str: "str", int: "int", float: "float", bool: "bool", NoneType: "none"}


def shape_of(hint: Any, suffix: str = "") -> Shape:
    """Describe a resolved hint. The names of its recursive definitions end in `suffix`."""
    try:
        hash(hint)
    except TypeError:
        return _shape.__wrapped__(hint, "", suffix)
    # Equal hints can differ, as in the order of a Literal's choices, and then their texts do.
    return _shape(hint, "" if isinstance(hint, type) else repr(hint), suffix)


@lru_cache(maxsize=2048)
def _shape(hint: Any, spelling: str, suffix: str) -> Shape:
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return _leaf({"type": "any"}, {})
    if _is_scalar(hint):
        return _leaf({"type": _CORE_TYPES[hint]}, {"type": JSON_TYPES[hint]})
    if origin is Literal and parts and SCALARS.issuperset(map(type, parts)):
        return _choices(parts)
    if origin is list and len(parts) < 2:
        return _array(shape_of(parts[0] if parts else Any, suffix))
    if origin is dict and (not parts or (len(parts) == 2 and parts[0] is str)):
        return _object(*[shape_of(part, suffix) for part in parts or (Any, Any)])
    if origin is Union or origin is UnionType:
        others = [part for part in parts if part is not NoneType]
        if others and (len(others) == 1 or all(map(_is_scalar, others))):
            shape = _either([shape_of(part, suffix) for part in others])
            return _nullable(shape) if len(others) < len(parts) else shape

    from toolkit.define.derived import derive

    return derive(hint, suffix)


def _is_scalar(hint: Any) -> bool:
    return type(hint) is type and hint in SCALARS


def _leaf(core: Any, schema: Schema) -> Shape:
    return Shape(core, schema, doubts_in([schema]))


def _choices(choices: tuple[Any, ...]) -> Shape:
    schema: Schema = {"enum": [*choices]} if len(choices) > 1 else {"const": choices[0]}
    if len(set(map(type, choices))) == 1:
        schema["type"] = JSON_TYPES[type(choices[0])]
    return _leaf({"type": "literal", "expected": [*choices]}, schema)


def _array(item: Shape) -> Shape:
    core = {"type": "list", "items_schema": item.core}
    return item._replace(core=core, schema={"type": "array", "items": item.schema})


def _object(key: Shape, value: Shape) -> Shape:
    core = {"type": "dict", "keys_schema": key.core, "values_schema": value.core}
    return value._replace(core=core, schema={"type": "object", "additionalProperties": value.schema or True})


def _either(shapes: list[Shape]) -> Shape:
    """Take one shape, or several that need no definitions."""
    if len(shapes) == 1:
        return shapes[0]
    schemas = [shape.schema for shape in shapes]
    core = {"type": "union", "choices": [shape.core for shape in shapes]}
    return Shape(core, {"anyOf": schemas}, doubts_in(schemas))


def _nullable(inner: Shape) -> Shape:
    return inner._replace(core={"type": "nullable", "schema": inner.core}, schema=or_null(inner.schema))
