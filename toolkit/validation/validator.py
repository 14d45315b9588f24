"""What the validators of typed functions and of JSON Schemas have in common."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Path, Schema


class ArgumentError(NamedTuple):
    """One thing wrong in a call's arguments. The reason never quotes a value."""

    path: Path
    reason: str


class ArgumentValidator(ABC):
    """A tool's schema, and the validation behind it. `read_arguments` shows how the two methods are used."""

    schema: Schema  # shares parts with other tools, so it is never changed
    null_clears = False  # as in a PATCH, where null and a missing key mean different things
    is_typed = True  # pydantic converts the values, so `format` is a rule and not only a hint
    tries_every_branch = False  # of a recursive union, so that the work multiplies with each level

    @abstractmethod
    def validate_as_sent(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        """Return the tool's arguments where the JSON text is surely right as it stands."""

    @abstractmethod
    def validate_repaired(self, text: str) -> dict[str, Any] | list[ArgumentError]:
        """Return the tool's arguments for a repaired JSON object, or what is wrong with it."""

    @cached_property
    def resolver(self) -> RefResolver:
        """Made at its first use, since most tools of a large catalog never need it."""
        return RefResolver(self.schema)
