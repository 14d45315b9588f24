"""Splits the values that a JSON Schema takes into simple cases. A case may take more, but never less."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from toolkit.providers.references import References, type_of
from toolkit.providers.wire import Json

_FEW = {"null": None, "false": False, "true": True}  # the types that are split by value


class Case(NamedTuple):
    """The values of one JSON type that fit all of `parts`. Here a "number" is never an integer."""

    kind: str
    parts: list[Json]
    only: str | None = None  # as JSON, where there is just one value

    def said(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def required(self) -> set[str]:
        return {name for names in self.said("required") for name in names}

    def limit(self, inclusive: str, exclusive: str, sign: int) -> tuple[float, bool]:
        """Give the tightest bound times `sign`, so that more is tighter, and whether it is exclusive."""
        bounds = [(sign * each, False) for each in self.said(inclusive)]
        bounds += [(sign * each, True) for each in self.said(exclusive)]
        if self.kind == "integer":
            bounds = [(math.floor(each) + 1 if past else math.ceil(each), False) for each, past in bounds]
        is_size = self.kind not in ("integer", "number")
        return max([*bounds, (0 if is_size and sign > 0 else -math.inf, False)])


class Splitter(References):
    def __init__(self, root: Json, deadline: float) -> None:
        super().__init__(root)
        self._deadline = deadline
        self._choices: dict[int, dict[str, Any]] = {}

    def check_time(self) -> None:
        if time.process_time() > self._deadline:
            raise TimeoutError

    def cases(self, schemas: Sequence[Any]) -> Iterator[Case]:
        """Split the values that fit all of `schemas`."""
        for parts in self._alternatives(list(schemas), {}):
            kinds = self.ANY.intersection(*map(self.types, parts))
            listed = [self.choices(part) for part in parts if "enum" in part or "const" in part]
            if not listed:
                yield from (Case(kind, parts) for kind in sorted(kinds - {"null", "boolean"}))
                listed = [_FEW]
            for text, value in listed[0].items():
                if type_of(value) in kinds and all(text in each for each in listed):
                    yield Case(type_of(value), [*parts, _facts(value)], text)

    def declared(self, schema: Json) -> frozenset[str]:
        return self.types({keyword: schema[keyword] for keyword in schema.keys() & {"type"}})

    def choices(self, schema: Json) -> dict[str, Any]:
        """Give the values of an `enum` or a `const`, by their JSON."""
        if id(schema) not in self._choices:
            values = {as_json(each): each for each in schema.get("enum", [schema.get("const")])}
            if "const" in schema:
                values = {text: values[text] for text in values.keys() & {as_json(schema["const"])}}
            self._choices[id(schema)] = values
        return self._choices[id(schema)]

    def _alternatives(self, waiting: list[Any], parts: dict[int, Json]) -> Iterator[list[Json]]:
        """Follow `$ref` and `allOf`, and take each branch of a union in turn. A tuple stands for a union."""
        self.check_time()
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
                if not self.declared(node) <= self.ANY:
                    raise ValueError(f"{as_json(node['type'])} is no type")
                waiting += [tuple(node[keyword]) for keyword in ("anyOf", "oneOf") if keyword in node]
                waiting += node.get("allOf", ())
                if "$ref" in node:
                    waiting.append(self.target(node["$ref"]))
        yield list(parts.values())


def as_json(value: Any) -> str:
    """Write a value so that equal text means equal JSON. Python's own `==` has 1 equal to True."""
    return json.dumps(_whole(value), sort_keys=True, ensure_ascii=False)


def _whole(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_whole(each) for each in value]
    return int(value) if type_of(value) == "integer" else value


def _facts(value: Any) -> Json:
    if isinstance(value, str):
        return {"minLength": len(value), "maxLength": len(value)}
    if type_of(value) in ("integer", "number"):
        return {"minimum": value, "maximum": value, "multipleOf": value}
    return {}
