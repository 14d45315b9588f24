"""One parameter that the model fills: its type, its name in JSON and its default."""

import sys
from contextlib import suppress
from copy import deepcopy
from dataclasses import fields
from enum import Enum
from inspect import Parameter
from types import MappingProxyType, NoneType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeGuard, Union, get_args, get_origin

from pydantic_core import SchemaError, SchemaValidator, ValidationError, core_schema

from toolkit.define.docstring import join_descriptions
from toolkit.define.hints import UnsupportedType, annotated, outer_parts
from toolkit.define.type_schema import TypeSchema, type_schema
from toolkit.schema.choices import Choices
from toolkit.schema.types import SCALARS, Schema

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

HINT_ERRORS = (SchemaError, TypeError, ValueError, KeyError)  # what a type that JSON cannot carry raises
LEFT_TO_FUNCTION: dict[str, Any] = {"default": None}  # for a hidden parameter that is not passed at all
_KEPT_SETTINGS = ("discriminator", "examples", "json_schema_extra")


class ToolParameter(NamedTuple):
    name: str
    key: str  # its name in JSON
    hint: Any
    type: TypeSchema
    default: dict[str, Any]  # the settings of pydantic's `default` schema; empty where it is required
    description: str
    choices: Choices | None = None  # from `Tool.adapt`

    def schema(self, own: TypeSchema) -> Schema:
        """Give the JSON Schema of `own`, which is its type, narrowed to its choices."""
        return own.schema if self.choices is None else self.choices.narrow(own.schema, own.resolver())


def read_parameter(parameter: Parameter, hint: Any, description: str) -> ToolParameter:
    """Raise one of `HINT_ERRORS` where the hint cannot be offered."""
    key: Any = parameter.name
    written = parameter.default
    default: dict[str, Any] = {}
    validates = False
    if written is not Parameter.empty and written is not ...:
        if type(written) not in SCALARS and is_field(written):
            hint = annotated(hint, [written])
        else:
            default = _copied_default(written)
    whole_hint, settings = hint, None
    if not isinstance(hint, type) and get_origin(hint) is Annotated:
        hint, settings = _split_fields(hint)
        declared: dict[str, Any] = {}
        for each in settings:
            key = each.validation_alias or key
            declared = _default(each) or declared
            validates = validates or bool(each.validate_default)
        default = default or declared
        if not isinstance(key, str):
            raise UnsupportedType("its alias must be one plain name")
    schema = type_schema(hint)
    # With None for a default, `X | None` is offered as `X`, whose description would be replaced.
    branch = schema.schema.get("anyOf", [{}])[0] if written is None else {}
    if settings or "description" in schema.schema or "description" in branch:
        description = join_descriptions(description, _field_description(whole_hint))
    if validates and default:
        default = _validated(default, schema)
    return ToolParameter(parameter.name, key, hint, schema, default, description)


def read_hidden_parameter(parameter: Parameter, hint: Any, *, lists_default: bool) -> ToolParameter:
    """Read a parameter that the model does not give, and whose type therefore need not be JSON's.

    Its default is left to the function. It is passed where the function would not get it otherwise, or where
    `lists_default` asks for it to be among the arguments and it is a plain value.
    """
    name, written = parameter.name, parameter.default
    default: dict[str, Any] = {}
    for settings in filter(is_field, [*outer_parts(hint), written]):
        default = _default(settings) or default
        if settings.validate_default:
            with suppress(NameError, *HINT_ERRORS):
                return read_parameter(parameter, hint, "")
    if written is not Parameter.empty and written is not ... and not is_field(written):
        is_listed = lists_default and (type(written) in SCALARS or isinstance(written, Enum))
        is_passed = is_listed or parameter.kind is Parameter.POSITIONAL_ONLY
        default = {"default": written} if is_passed else LEFT_TO_FUNCTION
    return ToolParameter(name, name, Any, type_schema(Any), default, "")


def with_hint(parameter: ToolParameter, hint: Any) -> ToolParameter:
    read = read_parameter(Parameter("value", Parameter.KEYWORD_ONLY), hint, "")
    return parameter._replace(hint=read.hint, type=read.type)


def default_of(parameter: ToolParameter) -> Any:
    default = parameter.default
    return default["default_factory"]() if "default_factory" in default else default["default"]


def is_any(schema: TypeSchema) -> bool:
    core: Any = schema.core
    while core["type"] == "nullable":
        core = core["schema"]
    has_own_schema = core.get("metadata", {}).get("pydantic_js_annotation_functions")
    return core["type"] == "any" and not has_own_schema


def is_field(value: object) -> TypeGuard["FieldInfo"]:
    """Recognize pydantic's `Field` without importing pydantic."""
    return isinstance(value, getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ()))


def _split_fields(hint: Any) -> tuple[Any, list["FieldInfo"]]:
    """Keep only each `Field`'s constraints in the hint, so that equal hints share a cache entry."""
    hint, *metadata = get_args(hint)
    constraints = []
    for each in metadata:
        if is_field(each):
            constraints += each.metadata
            if kept := {name: getattr(each, name) for name in _KEPT_SETTINGS if getattr(each, name)}:
                import pydantic

                constraints.append(pydantic.Field(**kept))
        else:
            constraints.append(each)
    settings = [each for each in metadata if is_field(each)]
    return (annotated(hint, constraints) if constraints else hint), settings


def _field_description(hint: Any) -> str | None:
    """Find the description of a `Field` that is about the whole value, also behind `| None` or an alias."""
    if get_origin(hint) is Annotated:
        inner, *metadata = get_args(hint)
        texts = [each.description for each in metadata if is_field(each) and each.description]
        return texts[-1] if texts else _field_description(inner)
    if get_origin(hint) is Union:
        first, *others = [each for each in get_args(hint) if each is not NoneType]
        return None if others else _field_description(first)
    return _field_description(hint.__value__) if hasattr(hint, "__value__") else None


def _default(settings: "FieldInfo") -> dict[str, Any]:
    if settings.default_factory:
        takes_data = settings.default_factory_takes_validated_data
        return {"default_factory": settings.default_factory, "default_factory_takes_data": takes_data}
    return {} if settings.is_required() else _copied_default(settings.default)


def _copied_default(value: Any) -> dict[str, Any]:
    """Give each call its own copy of a default that can change. pydantic copies what it cannot hash."""
    if type(value) is MappingProxyType:
        value = dict(value)  # a proxy cannot be copied
    elif (options := getattr(value, "__dataclass_params__", None)) and not options.frozen:
        # One with no fields is a sentinel, which the tool may compare with `is`.
        return {"default": value, "default_factory": lambda: deepcopy(value) if fields(value) else value}
    return {"default": value}


def _validated(default: dict[str, Any], schema: TypeSchema) -> dict[str, Any]:
    """pydantic's own `validate_default` would hold a Python value to the rules of strict JSON."""
    validate = SchemaValidator(core_schema.definitions_schema(schema.core, [*schema.core_definitions]))
    make = default.get("default_factory") or (lambda: deepcopy(default["default"]))
    if "default" in default:
        try:
            validate.validate_python(make())
        except ValidationError as error:
            raise UnsupportedType(f"its default is not valid: {error.errors()[0]['msg']}") from None
    return default | {"default_factory": lambda *data: validate.validate_python(make(*data))}
