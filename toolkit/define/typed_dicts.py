"""On Python 3.11 pydantic refuses `typing.TypedDict`, so it is given `typing_extensions` twins."""

import typing
from types import new_class
from typing import Any, Generic, get_type_hints

import typing_extensions

from toolkit.define.hints import swapped


def with_twins(hint: Any, twins: dict[Any, Any]) -> Any:
    """Rebuild a hint with a twin for each `typing.TypedDict` in it. The user's classes stay as they are."""
    return swapped(
        hint, lambda part: (twins.get(part) or _twin(part, twins)) if typing.is_typeddict(part) else part
    )


def _twin(original: Any, twins: dict[Any, Any]) -> Any:
    generic: Any = Generic
    parameters = getattr(original, "__parameters__", ())
    bases = (
        (typing_extensions.TypedDict, generic[parameters]) if parameters else (typing_extensions.TypedDict,)
    )
    twin = twins[original] = new_class(original.__name__, bases)  # listed first, since it may hold itself
    for name in ("__doc__", "__module__", "__required_keys__", "__optional_keys__", "__pydantic_config__"):
        if hasattr(original, name):
            setattr(twin, name, getattr(original, name))
    hints = get_type_hints(original, localns={original.__name__: original}, include_extras=True)
    twin.__annotations__ = {name: with_twins(hint, twins) for name, hint in hints.items()}
    return twin
