"""Gives each tool's schema the `$defs` that it needs, and checks each definition once for all its users.

To copy and compile every schema with its definitions would take quadratic time, and most never get a call.
So a quick check tells which are sure to compile. Any other gets the full check, which names the fault.
"""

from collections.abc import Callable, Container, Iterator
from functools import partial
from typing import Any, NamedTuple

import jsonschema_rs
from pydantic_core import to_json

from toolkit.integrations.openapi.schemas import DEFS, SMALL_PATTERN_BYTES, SUBSCHEMAS, SchemaConverter
from toolkit.schema.compile import MIN_SCHEMAS_FOR_A_VALUE, PATTERN_BYTES, pattern_compiles
from toolkit.schema.loading import MAX_BYTES, MAX_LEVELS, TOO_LARGE
from toolkit.schema.types import Schema
from toolkit.schema.walk import FOR_ITSELF, under

_COMBINING = {"$ref", *FOR_ITSELF}


class _Summary(NamedTuple):
    refs: list[str]
    size: int
    combining: list[Schema]  # the subschemas that have `$ref`, `allOf` or the like
    is_valid: bool  # taken alone, without its definitions


class _Expansion(NamedTuple):
    """How many schemas apply to one value once `$ref`s and unions are followed, and how deeply."""

    schemas: int
    levels: int


_UNBOUNDED = _Expansion(MIN_SCHEMAS_FOR_A_VALUE + 1, MAX_LEVELS + 1)


class Definitions:
    """What is known about the definitions of one converter, shared by all the tools."""

    def __init__(self, converter: SchemaConverter) -> None:
        self._converter = converter
        self._summaries: dict[str, _Summary] = {}
        self._expansions: dict[str, _Expansion] = {}
        self._known_good: set[str] = set()  # refs that will compile, as will all that they refer to
        self._patterns: set[str] = set()
        self._total_size = 0

    def with_definitions(self, schema: Schema) -> Schema | Callable[[], Schema]:
        """Add a schema's `$defs`. If it is sure to compile, return a function that adds them later."""
        summary = self._summarize(schema)
        new = dict(self._walk(summary, skip=self._known_good))
        if summary.size + self._total_size > MAX_BYTES:
            list(self._walk(summary))  # raises if the definitions that it uses are too large
        build = partial(self._attach, schema, summary)
        has_few_patterns = len(self._patterns) * SMALL_PATTERN_BYTES <= PATTERN_BYTES
        if has_few_patterns and all(map(self._will_compile, [summary, *new.values()])):
            self._known_good.update(new)
            return build
        return build()

    def with_nearest_definitions(self, schema: Schema, max_bytes: int) -> Schema | None:
        """Add `$defs` up to `max_bytes`; the rest allow any value. Return None for a broken schema."""
        summary = self._summarize(schema)
        checked, size = [summary], summary.size
        definitions: dict[str, Any] = {}
        waiting = summary.refs.copy()
        for ref in waiting:
            name = ref.removeprefix(DEFS)
            if name in definitions:
                continue
            definitions[name] = {}
            if size < max_bytes:
                definitions[name] = self._converter.definition(ref)
                checked.append(self._summary(ref))
                size += checked[-1].size
                waiting += checked[-1].refs
        if not all(map(self._will_compile, checked)):
            return None
        return schema | {"$defs": definitions} if definitions else schema

    def _attach(self, schema: Schema, summary: _Summary) -> Schema:
        definitions = {
            ref.removeprefix(DEFS): self._converter.definition(ref) for ref, _ in self._walk(summary)
        }
        return schema | {"$defs": definitions} if definitions else schema

    def _walk(self, start: _Summary, skip: Container[str] = ()) -> Iterator[tuple[str, _Summary]]:
        """Yield the definitions that a schema leads to, or raise where they come to more than the limit."""
        size, seen = start.size, set()
        waiting = start.refs.copy()
        for ref in waiting:
            if ref not in seen and ref not in skip:
                seen.add(ref)
                summary = self._summary(ref)
                size += summary.size + len(ref)
                if size > MAX_BYTES:
                    break
                waiting += summary.refs
                yield ref, summary
        if size > MAX_BYTES:
            raise ValueError(f"its schema {TOO_LARGE}.")

    def _summary(self, ref: str) -> _Summary:
        if ref not in self._summaries:
            summary = self._summaries[ref] = self._summarize(self._converter.definition(ref))
            self._total_size += summary.size + len(ref)
        return self._summaries[ref]

    def _summarize(self, schema: Any) -> _Summary:
        is_valid = jsonschema_rs.meta.is_valid(schema)
        parts = [schema] if isinstance(schema, dict) else []
        for part in parts:
            if keywords := part.keys() & SUBSCHEMAS:
                parts += under(part, keywords)
        patterns = {part["pattern"] for part in parts if "pattern" in part and is_valid}
        self._patterns |= patterns
        is_valid &= all(pattern_compiles(pattern, SMALL_PATTERN_BYTES) for pattern in patterns)
        is_valid &= not any("patternProperties" in part for part in parts)
        combining = [part for part in parts if not _COMBINING.isdisjoint(part)]
        refs = sorted({part["$ref"] for part in combining if "$ref" in part})
        return _Summary(refs, len(to_json(schema)), combining, is_valid)

    def _will_compile(self, summary: _Summary) -> bool:
        expansions = map(self._expansion, summary.combining)
        return summary.is_valid and all(
            each.schemas <= MIN_SCHEMAS_FOR_A_VALUE and each.levels <= MAX_LEVELS for each in expansions
        )

    def _expansion(self, schema: Any, level: int = 1) -> _Expansion:
        if not isinstance(schema, dict) or _COMBINING.isdisjoint(schema):
            return _Expansion(1, 1)
        if level > MAX_LEVELS:
            return _UNBOUNDED
        expansions = [self._expansion(part, level + 1) for part in under(schema, schema.keys() & FOR_ITSELF)]
        if ref := schema.get("$ref"):
            if ref not in self._expansions:
                self._expansions[ref] = _UNBOUNDED  # what a cycle of references will find
                self._expansions[ref] = self._expansion(self._converter.definition(ref), level + 1)
            expansions.append(self._expansions[ref])
        schemas = sum(each.schemas for each in expansions)
        levels = max((each.levels for each in expansions), default=0)
        return _Expansion(schemas + 1, levels + 1)
