"""Turns one parameter of a signature into a field for the model, or says what is wrong with it."""

import sys
from collections.abc import Iterable
from inspect import Parameter
from types import GenericAlias
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

import pydantic

from toolkit.define.generator import UnfitType
from toolkit.define.shapes import Shape, shape_of
from toolkit.define.typed import Field

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

_KEPT_SETTINGS = ("discriminator", "examples", "json_schema_extra")


def read_field(parameter: Parameter, hint: Any, description: str) -> Field:
    """Raise `UnfitType`, or one of pydantic's errors, where the hint cannot be offered."""
    key: Any = parameter.name
    default: dict[str, Any] = {}
    if default_is_field := _is_field(parameter.default):
        hint = Annotated[hint, parameter.default]
    if not isinstance(hint, type):
        hint, settings = _split(hint)
        for each in settings:
            key = each.validation_alias or key
            default = _default(each) or default
        if not isinstance(key, str):
            raise UnfitType("its alias must be one plain name")
    if parameter.default is not parameter.empty and not default_is_field:
        default = {"default": parameter.default}
    return Field(parameter.name, key, hint, shape_of(hint), default, description)


def is_any(shape: Shape) -> bool:
    core: Any = shape.core
    while core["type"] == "nullable":
        core = core["schema"]
    return bool(
        core["type"] == "any" and not core.get("metadata", {}).get("pydantic_js_annotation_functions")
    )


def _is_field(value: object) -> bool:
    """Whoever has made a `Field` has imported its module, which would add a tenth to a cold start."""
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(value, fields.FieldInfo)


def _split(hint: Any) -> tuple[Any, list["FieldInfo"]]:
    """Take each `Field` apart: its constraints stay with the type, and equal ones then share a shape."""
    hint, *metadata = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    if get_origin(hint) is Iterable and get_args(hint):
        hint = GenericAlias(list, get_args(hint))  # pydantic would check the items only as `run` reads them
    constraints = []
    for each in metadata:
        if _is_field(each):
            constraints += each.metadata
            if kept := {name: getattr(each, name) for name in _KEPT_SETTINGS if getattr(each, name)}:
                constraints.append(pydantic.Field(**kept))
        else:
            constraints.append(each)
    settings = [each for each in metadata if _is_field(each)]
    return (Annotated[hint, *constraints] if constraints else hint), settings


def _default(settings: "FieldInfo") -> dict[str, Any]:
    if settings.default_factory:
        takes_data = settings.default_factory_takes_validated_data
        return {"default_factory": settings.default_factory, "default_factory_takes_data": takes_data}
    return {} if settings.is_required() else {"default": settings.default}
