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

_JOINS = {"$ref", *FOR_ITSELF}


class _Summary(NamedTuple):
    refs: list[str]
    size: int
    joining: list[Schema]  # the parts that apply further schemas to their own value
    is_valid: bool  # as far as it shows without its definitions


class _Reach(NamedTuple):
    """How many schemas apply to one value, and through how many levels."""

    schemas: int
    levels: int


_ENDLESS = _Reach(MIN_SCHEMAS_FOR_A_VALUE + 1, MAX_LEVELS + 1)


class Definitions:
    def __init__(self, converter: SchemaConverter) -> None:
        self._converter = converter
        self._summaries: dict[str, _Summary] = {}
        self._reaches: dict[str, _Reach] = {}
        self._sound: set[str] = set()  # each is sure to compile, as is all that it leads to
        self._patterns: set[str] = set()
        self._total_size = 0

    def complete(self, schema: Schema) -> Schema | Callable[[], Schema]:
        """Give a schema with its `$defs`, or a function that does, where that is sure to compile."""
        summary = self._summarize(schema)
        new = dict(self._walk(summary, skip=self._sound))
        if summary.size + self._total_size > MAX_BYTES:
            list(self._walk(summary))  # only its own definitions count towards the limit
        build = partial(self._attach, schema, summary)
        has_few_patterns = len(self._patterns) * SMALL_PATTERN_BYTES <= PATTERN_BYTES
        if has_few_patterns and all(map(self._is_sound, [summary, *new.values()])):
            self._sound.update(new)
            return build
        return build()

    def outline(self, schema: Schema, max_bytes: int) -> Schema | None:
        """Give a schema with its nearest `$defs`, and any value for the rest. None means it is broken."""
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
        if not all(map(self._is_sound, checked)):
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
        joining = [part for part in parts if not _JOINS.isdisjoint(part)]
        refs = sorted({part["$ref"] for part in joining if "$ref" in part})
        return _Summary(refs, len(to_json(schema)), joining, is_valid)

    def _is_sound(self, summary: _Summary) -> bool:
        reaches = map(self._reach, summary.joining)
        return summary.is_valid and all(
            each.schemas <= MIN_SCHEMAS_FOR_A_VALUE and each.levels <= MAX_LEVELS for each in reaches
        )

    def _reach(self, schema: Any, level: int = 1) -> _Reach:
        if not isinstance(schema, dict) or _JOINS.isdisjoint(schema):
            return _Reach(1, 1)
        if level > MAX_LEVELS:
            return _ENDLESS
        reaches = [self._reach(part, level + 1) for part in under(schema, schema.keys() & FOR_ITSELF)]
        if ref := schema.get("$ref"):
            if ref not in self._reaches:
                self._reaches[ref] = _ENDLESS  # which is right if a loop comes back to it
                self._reaches[ref] = self._reach(self._converter.definition(ref), level + 1)
            reaches.append(self._reaches[ref])
        return _Reach(
            1 + sum(it.schemas for it in reaches), 1 + max((it.levels for it in reaches), default=0)
        )
