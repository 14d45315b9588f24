"""Which fields of a standard dataclass go to the model."""

import builtins
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import Field, fields
from functools import lru_cache
from typing import Any

from toolkit.define.parameters import is_field


@lru_cache(maxsize=256)
def sent_fields(cls: Any) -> list[str]:
    """Leave out those marked with pydantic's `Field(exclude=True)`, as a model would."""
    return [
        field.name
        for field in fields(cls)
        if not any(is_field(note) and note.exclude for note in (field.default, *_metadata(cls, field)))
    ]


def _metadata(cls: type, field: Field[Any]) -> tuple[Any, ...]:
    hint = field.type
    if isinstance(hint, str):
        owner = next(
            base
            for base in reversed(cls.__mro__)
            if field in vars(base).get("__dataclass_fields__", {}).values()
        )
        # A type that only a type checker imports must not hide the `Field` beside it.
        names = defaultdict(lambda: Any, vars(builtins) | vars(sys.modules.get(owner.__module__, builtins)))
        with suppress(Exception):  # a hint is any expression
            hint = eval(hint, {}, names)
    return getattr(hint, "__metadata__", ())
