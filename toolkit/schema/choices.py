"""Narrows a schema to a list of choices: those of its value or, for an array, of its items."""

from collections.abc import Iterable
from typing import Any

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import JSON_TYPES, Schema, canonical_json, type_of, without
from toolkit.schema.walk import UNIONS, item_schemas


class Choices:
    """The JSON values that are allowed, in their order and each once."""

    def __init__(self, values: list[Any]) -> None:
        self._values = _by_key(values)
        self._types = {JSON_TYPES[kind] for kind in set(map(type, values))}

    def __len__(self) -> int:
        return len(self._values)

    def allow(self, value: Any) -> bool:
        is_listed = _by_key([value]).keys() <= self._values.keys()
        return is_listed or (isinstance(value, list) and all(map(self.allow, value)))

    def narrow(self, schema: Any, resolver: RefResolver) -> Schema:
        """Give a copy that takes only the choices. Raise `ValueError`, naming those that it cannot take."""
        unused = dict(self._values)
        narrowed = self._narrow(schema, resolver, unused)
        if unused or not narrowed:
            raise ValueError(", ".join(map(canonical_json, [*(unused or self._values).values()][:5])))
        return narrowed

    def _narrow(self, schema: Any, resolver: RefResolver, unused: dict[object, Any]) -> Schema | None:
        """Give None where no choice fits. Those that do are taken out of `unused`."""
        if not isinstance(schema, dict):
            return self._narrow({}, resolver, unused) if schema else None
        for keyword in UNIONS:
            if keyword in schema and "type" not in schema:
                branches = [self._narrow(branch, resolver, unused) for branch in schema[keyword]]
                return _with_branches(schema, keyword, [branch for branch in branches if branch])
        types = resolver.types(schema)
        if types - {"null"} == {"array"} and "array" not in self._types:
            leading, rest = item_schemas(schema)
            *places, items = [self._narrow(each, resolver, unused) for each in (*leading, rest)]
            narrowed: Schema = schema | {"type": "array", "items": items or False}
            if places:
                return narrowed | {"prefixItems": places} if all(places) else None
            return narrowed if items else None

        fitting = self._values
        if not self._types <= types:
            fitting = {key: value for key, value in fitting.items() if type_of(value) in types}
        if (listed := resolver.choices(schema)) is not None:
            known = _by_key(listed.values())
            fitting = {key: value for key, value in fitting.items() if key in known}
        for key in fitting:
            unused.pop(key, None)
        return without(schema, ["const"]) | {"enum": [*fitting.values()]} if fitting else None


def _by_key(values: Iterable[Any]) -> dict[object, Any]:
    """As `value_set`, but quicker for long lists, since text and integers are their own keys."""
    return {
        value if type(value) is str or type(value) is int else _slow_key(value): value for value in values
    }


def _slow_key(value: Any) -> object:
    return int(value) if type_of(value) == "integer" else (canonical_json(value),)


def _with_branches(schema: Schema, keyword: str, branches: list[Schema]) -> Schema | None:
    rest = without(schema, [keyword])
    if len(branches) == 1 and (rest.keys() & branches[0].keys()) <= {"description", "title"}:
        return branches[0] | rest
    return rest | {keyword: branches} if branches else None
