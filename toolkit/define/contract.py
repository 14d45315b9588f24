"""A tool's promise about its arguments: the schema that it offers, with the validator behind it."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

Schema = dict[str, Any]
Path = tuple[str | int, ...]

# How a Decimal, and an int that is a key, are written in a string.
DECIMAL_TEXT = r"^-?[0-9]+(\.[0-9]+)?$"
INTEGER_TEXT = r"^(0|-?[1-9][0-9]*)$"


class Mistake(NamedTuple):
    """One thing wrong in a call's arguments. The reason never quotes a value."""

    path: Path
    reason: str


class Contract(ABC):
    """The executor tries `accept`. Failing that, it repairs the call by `schema` and asks `validate`."""

    schema: Schema  # shares parts with other tools, so it is never changed

    @abstractmethod
    def accept(self, text: str) -> dict[str, Any] | None:
        """Return the tool's arguments where the JSON text is surely right as it stands."""

    @abstractmethod
    def validate(self, text: str) -> dict[str, Any] | list[Mistake]:
        """Return the tool's arguments for a repaired JSON object, or what is wrong with it."""
