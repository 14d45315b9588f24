"""What the validators of typed functions and of JSON Schemas have in common."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

from toolkit.names import parameter_aliases
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Path, Schema
from toolkit.schema.walk import FOR_ITSELF, lists_every_key, names_in, properties_in, required_by


class ArgumentError(NamedTuple):
    """One thing wrong in a call's arguments. The reason never quotes a value."""

    path: Path
    reason: str
    is_convertible: bool = False  # only the type is wrong, which a user's own validator may convert


class ArgumentValidator(ABC):
    """A tool's schema, and the validation behind it. `read_arguments` shows how the two methods are used."""

    schema: Schema  # shares parts with other tools, so it is never changed
    null_clears = False  # as in a PATCH, where null and a missing key mean different things
    is_typed = True  # pydantic converts the values, so `format` is a rule and not only a hint
    has_more_rules = True  # some, such as a pattern or a user's validator, are not checked by `Repair`
    tries_every_branch = False  # it has a recursive union with no tag, whose cost multiplies at each level

    @abstractmethod
    def validate_as_sent(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        """Return the tool's arguments where the JSON text is surely right as it stands."""

    @abstractmethod
    def validate_repaired(self, text: str) -> dict[str, Any] | list[ArgumentError]:
        """Return the tool's arguments for a repaired JSON object, or what is wrong with it."""

    def validate_converted(self, text: str) -> dict[str, Any] | None:
        """Return the arguments where the user's own validators convert each value that has the wrong type."""
        return None

    def merges_keys(self, keys: list[str], schema: Schema) -> bool:
        """Say whether two keys of a dict with this schema would be converted to the same key."""
        return False

    def refuses_lone_key(self, key: str) -> bool:
        """Say whether a key is no parameter, and a call with only that key cannot be valid."""
        schemas = self.resolver.possible_for(self.schema)
        needs_others = bool(required_by(self.resolver.all_of(self.schema)))
        return key not in names_in(schemas) and (needs_others or lists_every_key(schemas))

    @cached_property
    def aliased(self) -> dict[str, str]:
        """The parameters that providers are offered under an alias, by that alias."""
        aliases = parameter_aliases(self.resolver.property_names(self.schema))
        return {alias: name for name, alias in aliases.items()}

    @cached_property
    def variant_keys(self) -> dict[str, bool]:
        """The parameters that only a branch of a union or a condition describes, and whether each takes null.

        The model is offered all of them in one object, so in strict mode it sends null for those it skips.
        """
        if self.schema.keys().isdisjoint(("$ref", *FOR_ITSELF)):
            return {}
        resolver = self.resolver
        common = dict(properties_in(resolver.all_of(self.schema)))
        keys: dict[str, bool] = {}
        for name, member in properties_in(resolver.possible_for(self.schema)):
            if name not in common:
                keys[name] = keys.get(name, False) or "null" in resolver.types(member)
        return keys

    def skipped_variants(self, arguments: dict[str, Any]) -> list[str]:
        """List the `variant_keys` that are null in a call, where that can only mean "not given"."""
        nulls = [key for key in self.variant_keys if key in arguments and arguments[key] is None]
        return [key for key in nulls if not self.variant_keys[key]]

    @cached_property
    def resolver(self) -> RefResolver:
        """Made at its first use, since most tools of a large catalog never need it."""
        return RefResolver(self.schema)
