"""A tool's promise about its arguments: the schema that it offers, with the validator behind it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from math import isfinite
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator, core_schema

Schema = dict[str, Any]
Path = tuple[str | int, ...]

JSON_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",  # before int, of which it is a subclass
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
SCALARS = frozenset({str, int, float, bool, type(None)})

# How a Decimal, and an int that is a key, are written in a string.
DECIMAL_TEXT = r"^-?[0-9]+(\.[0-9]+)?$"
INTEGER_TEXT = r"^(0|-?[1-9][0-9]*)$"
# JSON text that may hold a number for which a float has no room.
OUT_OF_RANGE = "NaN|Infinity|[0-9][eE][-+]?[0-9]{3}|[0-9]{200}"


def fits_float(text: str) -> bool:
    """Say whether a JSON number becomes a float without turning into NaN, infinity or zero."""
    number = float(text)
    return isfinite(number) if number else not text.lower().partition("e")[0].strip("-0.")


@cache
def finder(pattern: str) -> Callable[[str], bool]:
    """Borrow pydantic's regular expressions, which scan twenty times faster than `re`."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


class Mistake(NamedTuple):
    """One thing wrong in a call's arguments. The reason never quotes a value."""

    path: Path
    reason: str


class Contract(ABC):
    """The executor tries `accept`. Failing that, it repairs the call by `schema` and asks `validate`."""

    schema: Schema  # shares parts with other tools, so it is never changed
    null_clears = False  # as in a PATCH, where null and a missing key mean different things
    is_typed = True  # pydantic validates it, so `format` binds, and the repair pass covers its blind spots
    tries_every_branch = False  # of a recursive union, so that the work multiplies with each level

    @abstractmethod
    def accept(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        """Return the tool's arguments where the JSON text is surely right as it stands."""

    @abstractmethod
    def validate(self, text: str) -> dict[str, Any] | list[Mistake]:
        """Return the tool's arguments for a repaired JSON object, or what is wrong with it."""
