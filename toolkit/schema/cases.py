"""Splits the values that a schema takes into cases: one for each JSON type, listed value and union branch."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import (
    ALL_TYPES,
    Schema,
    ValueSet,
    canonical_json,
    declared_types,
    only,
    type_of,
    value_set,
)
from toolkit.schema.walk import UNIONS, required_by

_NULL_AND_BOOLEANS = {"null": None, "false": False, "true": True}


class Case(NamedTuple):
    """The values of one JSON type that fit all of `parts`. Here a "number" is never an integer."""

    kind: str
    parts: list[Schema]
    literal: str | None = None  # the JSON of the value, where there is just one

    def values_of(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def required(self) -> set[str]:
        return set(required_by(self.parts)) if self.kind == "object" else set()

    def allowed_keys(self) -> set[str] | None:
        """Give the only keys that an object may have, or None where it may have others."""
        closed = [
            set(part.get("properties", ()))
            for part in self.parts
            if part.get("additionalProperties") is False and "patternProperties" not in part
        ]
        return set.intersection(*closed) if closed else None

    def bound(self, inclusive: str, exclusive: str, sign: int) -> tuple[float, bool]:
        """Give the tightest bound times `sign`, so that more is tighter, and whether it is exclusive."""
        bounds = [(sign * each, False) for each in self.values_of(inclusive)]
        bounds += [(sign * each, True) for each in self.values_of(exclusive)]
        if self.kind == "integer":
            bounds = [(math.floor(each) + 1 if past else math.ceil(each), False) for each, past in bounds]
        is_size = self.kind not in ("integer", "number")
        return max([*bounds, (0 if is_size and sign > 0 else -math.inf, False)])


class CaseSplitter(RefResolver):
    """A case may take more values than the schema does, but together they never take fewer.

    `count_step` is called for each piece of work, and may raise to end it.
    """

    def __init__(self, root: Schema, count_step: Callable[[], None]) -> None:
        super().__init__(root)
        self._count_step = count_step
        self._listed: dict[int, ValueSet] = {}

    def cases(self, schemas: Sequence[Any]) -> Iterator[Case]:
        """Split the values that fit all of `schemas`."""
        for parts in self._alternatives(list(schemas), {}):
            kinds = ALL_TYPES.intersection(*map(self.types, parts))
            lists = [self.listed(part) for part in parts if "enum" in part or "const" in part]
            if not lists:
                yield from (Case(kind, parts) for kind in sorted(kinds - {"null", "boolean"}))
                lists = [_NULL_AND_BOOLEANS]
            for text, value in min(lists, key=len).items():
                if type_of(value) in kinds and all(text in each for each in lists):
                    yield Case(type_of(value), [*parts, _bounds_of(value)], text)

    def listed(self, schema: Schema) -> ValueSet:
        """Give the values that a schema's `enum` and `const` both allow."""
        if id(schema) not in self._listed:
            values = value_set(schema.get("enum", [schema.get("const")]))
            if "const" in schema:
                values = only(values, [canonical_json(schema["const"])])
            self._listed[id(schema)] = values
        return self._listed[id(schema)]

    def tags_of(self, case: Case) -> dict[str, ValueSet]:
        """Give the choices of each property that has fixed ones, whether it is required or not."""
        if case.kind != "object":
            return {}
        return {name: choices for part in case.parts for name, choices in self.tags(part).items()}

    def _alternatives(self, waiting: list[Any], parts: dict[int, Schema]) -> Iterator[list[Schema]]:
        """Follow `$ref` and `allOf`, and take each branch of a union in turn. A tuple stands for a union."""
        self._count_step()
        while waiting:
            node = waiting.pop()
            if node is False:
                return
            if isinstance(node, tuple):
                for branch in node:
                    yield from self._alternatives([*waiting, branch], parts.copy())
                return
            if node is not True and id(node) not in parts:
                parts[id(node)] = node
                if not ALL_TYPES.issuperset(declared_types(node)):
                    raise ValueError(f"{canonical_json(node['type'])} is no type")
                waiting += [tuple(node[keyword]) for keyword in UNIONS if keyword in node]
                waiting += node.get("allOf", ())
                if "$ref" in node:
                    waiting.append(self.target(node, True))
        yield list(parts.values())


def _bounds_of(value: Any) -> Schema:
    """Describe one value with the keywords that a comparison reads."""
    if isinstance(value, str):
        return {"minLength": len(value), "maxLength": len(value)}
    if type_of(value) in ("integer", "number"):
        return {"minimum": value, "maximum": value, "multipleOf": value}
    return {}
