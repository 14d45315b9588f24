"""Which fields of a standard dataclass go to the model."""

import sys
from contextlib import suppress
from dataclasses import Field, fields
from functools import lru_cache
from typing import Annotated, Any, Final, get_args, get_origin

from toolkit.define.parameters import is_field


@lru_cache(maxsize=256)
def sent_fields(cls: Any) -> list[str]:
    """Leave out those marked with pydantic's `Field(exclude=True)`, as a model would."""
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
        heirs = [base for base in cls.__mro__ if field in vars(base).get("__dataclass_fields__", {}).values()]
        with suppress(Exception):  # a hint is any expression
            hint = eval(hint, vars(sys.modules[heirs[-1].__module__]))
    if get_origin(hint) is Final:
        hint = get_args(hint)[0]
    return get_origin(hint) is Annotated and any(map(_excludes, get_args(hint)[1:]))


def _excludes(note: object) -> bool:
    return is_field(note) and bool(note.exclude)
