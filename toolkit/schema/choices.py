"""Narrows a schema to a list of choices: those of its value or, for an array, of its items."""

from typing import Any

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema, canonical_json, type_of
from toolkit.schema.walk import UNIONS, item_schemas


class Choices:
    """The JSON values that are allowed.

    Attributes:
        unused: Those that have fitted no schema given to `narrow`, by their canonical JSON.
    """

    def __init__(self, values: list[Any]) -> None:
        self._values = {canonical_json(value): value for value in values}
        self.unused = dict(self._values)

    def allow(self, value: Any) -> bool:
        return canonical_json(value) in self._values or (
            isinstance(value, list) and all(map(self.allow, value))
        )

    def narrow(self, schema: Any, resolver: RefResolver) -> Schema | None:
        """Give a copy that takes only the choices which the schema takes, or None where it takes none."""
        if not isinstance(schema, dict):
            return self.narrow({}, resolver) if schema else None
        for keyword in UNIONS:
            if keyword in schema and "type" not in schema:
                return self._narrow_union(schema, keyword, resolver)
        types = resolver.types(schema)
        if types - {"null"} == {"array"} and not any(
            isinstance(each, list) for each in self._values.values()
        ):
            return self._narrow_items(schema, resolver)
        listed = resolver.choices(schema)
        fitting = []
        for text, value in self._values.items():
            if type_of(value) in types and (listed is None or text in listed):
                fitting.append(value)
                self.unused.pop(text, None)
        return _without(schema, "const") | {"enum": fitting} if fitting else None

    def _narrow_union(self, schema: Schema, keyword: str, resolver: RefResolver) -> Schema | None:
        branches = [narrowed for branch in schema[keyword] if (narrowed := self.narrow(branch, resolver))]
        rest = _without(schema, keyword)
        if len(branches) == 1 and (rest.keys() & branches[0].keys()) <= {"description", "title"}:
            return branches[0] | rest
        return rest | {keyword: branches} if branches else None

    def _narrow_items(self, schema: Schema, resolver: RefResolver) -> Schema | None:
        leading, rest = item_schemas(schema)
        narrowed: Schema = schema | {"type": "array", "items": self.narrow(rest, resolver) or False}
        if not leading:
            return narrowed if narrowed["items"] else None
        narrowed["prefixItems"] = [self.narrow(each, resolver) for each in leading]
        return narrowed if all(narrowed["prefixItems"]) else None


def _without(schema: Schema, keyword: str) -> Schema:
    return {key: value for key, value in schema.items() if key != keyword}
