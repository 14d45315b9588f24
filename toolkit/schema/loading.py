"""Loads a schema or an example from outside: a private copy, within the limits of size and depth."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

from pydantic_core import from_json, to_json

from toolkit.schema.types import Path

MAX_BYTES = 1_000_000
MAX_LEVELS = 64
TOO_LARGE = "is larger than the limit of 1 MB"
TOO_DEEP = f"is nested deeper than the limit of {MAX_LEVELS} levels"


class InvalidSchema(ValueError):
    """The message continues a sentence that begins "The schema"."""

    def __init__(self, fault: str, place: Path | None = None) -> None:
        where = "/".join(["#", *map(str, place or ())])
        super().__init__(fault if place is None else f"is broken at {where!r}: {fault}")


def load_object(given: object) -> dict[str, Any]:
    try:
        if isinstance(given, str):
            given = from_json(given.removeprefix("\ufeff"))
        if not isinstance(given, Mapping):
            raise InvalidSchema(f"must be a JSON object, not {type(given).__name__}")
        _least_size(given, 1, {})
        text = to_json(given, fallback=lambda mapping: {**mapping})
        if len(text) > MAX_BYTES:
            raise InvalidSchema(TOO_LARGE)
        copy: dict[str, Any] = from_json(text, allow_inf_nan=False)
    except InvalidSchema:
        raise
    except (ValueError, TypeError) as error:
        raise InvalidSchema(TOO_DEEP if "recursion" in str(error) else f"is not JSON: {error}") from None
    return copy


def _least_size(value: Any, level: int, known: dict[tuple[int, int], int]) -> int:
    """Estimate the size before writing, since shared parts can make a small object a huge text."""
    if isinstance(value, str):
        return len(value) + 2
    if isinstance(value, float) and not isfinite(value):
        raise InvalidSchema(f"is not JSON: it holds the number {value}")
    if not isinstance(value, dict | list | tuple | Mapping):
        return 1
    if level > MAX_LEVELS:
        raise InvalidSchema(TOO_DEEP)
    if (size := known.get((id(value), level))) is None:
        members = value if isinstance(value, list | tuple) else [*value, *value.values()]
        size = known[id(value), level] = 2 + sum([_least_size(each, level + 1, known) for each in members])
    if size > MAX_BYTES:
        raise InvalidSchema(TOO_LARGE)
    return size
