"""Finds a misspelt key that a JSON Schema lets through.

Most real schemas list their properties and say nothing about other keys. So `dry_run` for `dryRun` is valid,
and the tool would run on its default.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from pydantic_core import SchemaError

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema
from toolkit.schema.walk import lists_every_key, members, names_in
from toolkit.validation.messages import unknown_name
from toolkit.validation.parse import finder
from toolkit.validation.validator import ArgumentError

_SIMILARITY = 0.8
_LONGEST_NAME = 100


class UnlistedKeys:
    """At the top, any key that is not listed is an error. Deeper, only a near miss of an absent key is."""

    def __init__(self, resolver: RefResolver) -> None:
        self._resolver = resolver
        top = resolver.possible_for(resolver.root)
        self._names = names_in(top)
        self._allowed = frozenset(self._names) if lists_every_key(top) else None
        self._has_inner_objects = any(
            (path and _leaves_other_keys_open(part)) or part.get("$ref") == "#"
            for path, part in resolver.parts
        )

    def find(self, arguments: dict[str, Any]) -> Iterator[ArgumentError]:
        if self._allowed is not None and not self._allowed.issuperset(arguments):
            for key in arguments:
                if key not in self._allowed:
                    yield ArgumentError((key,), unknown_name(key, self._names))
        if self._has_inner_objects:
            yield from self._near_misses(arguments)

    def _near_misses(self, arguments: dict[str, Any]) -> Iterator[ArgumentError]:
        resolver = self._resolver
        for path, given, schemas in resolver.objects_in(arguments, resolver.possible_for, _members):
            names = names_in(schemas)
            if path and (unlisted := given.keys() - names) and lists_every_key(schemas):
                absent = [_simplified(name) for name in names if name not in given]
                for key in filter(unlisted.__contains__, given):
                    if get_close_matches(_simplified(key), absent, 1, _SIMILARITY):
                        yield ArgumentError((*path, key), unknown_name(key, names))


def _members(schema: Schema, value: Any) -> Iterator[tuple[Any, Any]]:
    """As `members`, and with those that `patternProperties` describes."""
    yield from members(schema, value)
    if isinstance(value, dict):
        for pattern, member in schema.get("patternProperties", {}).items():
            with suppress(SchemaError):  # it has lookaround
                yield from ((key, member) for key in filter(finder(pattern), value))


def _leaves_other_keys_open(schema: Schema) -> bool:
    return bool(schema.get("properties")) and "additionalProperties" not in schema


def _simplified(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name[:_LONGEST_NAME]).casefold()
