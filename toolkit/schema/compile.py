"""Compiles a schema with jsonschema-rs, and refuses one that is broken or could take too long."""

import re
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import jsonschema_rs as rs

from toolkit.schema.drafts import upgrade
from toolkit.schema.loading import MAX_LEVELS, InvalidSchema, load_object
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema
from toolkit.schema.walk import subschemas

PATTERN_BYTES = 100_000_000  # for all the compiled patterns of one schema
MIN_SCHEMAS_FOR_A_VALUE = 1000  # even the smallest schema may apply this many to one value
_BACKTRACKED_CHARS = 2_000
_BACKTRACKS = 100_000


def compile_schema[Compiled](
    make: Callable[..., Compiled], resolver: RefResolver, max_bytes: int | None = None
) -> Compiled:
    """Call one of jsonschema-rs's constructors with safe settings. `max_bytes` is for each pattern."""
    _check_references(resolver)
    schema = resolver.root
    patterns = {str(part["pattern"]) for _, part in resolver.parts if "pattern" in part}
    patterns.update(*(_names(part.get("patternProperties")) for _, part in resolver.parts))
    max_bytes = max_bytes or PATTERN_BYTES // max(len(patterns), 5)
    settings: dict[str, Any] = {
        "offline": True,
        "validate_formats": False,
        "pattern_options": _linear(max_bytes),
    }
    try:
        try:
            return make(schema, **settings)
        except rs.ValidationError as error:
            place = error.instance_path
            if place[-1:] != ["pattern"] and place[-2:-1] != ["patternProperties"]:
                raise
        # Some pattern needs backtracking, which is not linear, and so gets only short text.
        settings["pattern_options"] = _backtracking(max_bytes)
        return make(
            _with_guarded_keys(schema, max_bytes),
            keywords={"pattern": _guarded_pattern(max_bytes)},
            **settings,
        )
    except rs.ValidationError as error:
        raise _explain(error, resolver) from None


def load_and_compile(given: object) -> tuple[Schema, rs.Validator]:
    """Give any schema as a private copy in draft 2020-12, with its validator. Raise `InvalidSchema`."""
    schema = upgrade(load_object(given))
    return schema, compile_schema(rs.validator_for, RefResolver(schema))


@lru_cache(maxsize=4096)
def pattern_compiles(pattern: str, max_bytes: int) -> bool:
    """Say whether a `pattern` is valid, and fits in so many bytes."""
    try:
        compile_schema(rs.validator_for, RefResolver({"pattern": pattern}), max_bytes)
    except InvalidSchema:
        return False
    return True


def _names(held: object) -> list[str]:
    return list(held) if isinstance(held, dict) else []


def _linear(max_bytes: int) -> rs.RegexOptions:
    return rs.RegexOptions(size_limit=max_bytes)


def _backtracking(max_bytes: int) -> rs.FancyRegexOptions:
    return rs.FancyRegexOptions(backtrack_limit=_BACKTRACKS, size_limit=max_bytes)


def _escape_dashes(pattern: str) -> str:
    r"""JavaScript and most other engines read the dash of [\w-.] as itself."""
    return re.sub(r"(\\[dswDSW])-|\\.", lambda found: found[1] + r"\-" if found[1] else found[0], pattern)


def _validator_of(pattern: str, engine: rs.RegexOptions | rs.FancyRegexOptions) -> rs.Validator | None:
    """Give None for a pattern that this engine does not take."""
    try:
        return rs.validator_for({"pattern": pattern}, pattern_options=engine)
    except rs.ValidationError:
        return None


def _with_guarded_keys(schema: Schema, max_bytes: int) -> Schema:
    """Copy a schema so that a long key is refused, and not searched, where `patternProperties` backtracks."""
    is_long = rf"[\s\S]{{{_BACKTRACKED_CHARS + 1}}}"
    copy = deepcopy(schema)
    for node in [*subschemas(copy)]:
        guarded = {}
        for written in _names(node.get("patternProperties")):
            pattern = _escape_dashes(written)
            if _validator_of(pattern, _backtracking(max_bytes)) and not _validator_of(
                pattern, _linear(max_bytes)
            ):
                pattern = rf"^(?!{is_long})[\s\S]*?(?:{pattern})"
                guarded[f"^{is_long}"] = False
            guarded[pattern] = node["patternProperties"][written]
        if guarded:
            node["patternProperties"] = guarded
    return copy


def _guarded_pattern(max_bytes: int) -> type:
    """Make a `pattern` keyword that refuses long text where it has to backtrack."""
    compiled: dict[str, tuple[rs.Validator, float]] = {}

    def prepare(written: str) -> tuple[rs.Validator, float]:
        pattern = _escape_dashes(written)
        if linear := _validator_of(pattern, _linear(max_bytes)):
            return linear, float("inf")
        return rs.validator_for(
            {"pattern": pattern}, pattern_options=_backtracking(max_bytes)
        ), _BACKTRACKED_CHARS

    class Pattern:
        def __init__(self, parent: Schema, pattern: str, place: object) -> None:
            self._pattern = pattern
            self._validator, self._longest = compiled[pattern] = compiled.get(pattern) or prepare(pattern)

        def validate(self, value: object) -> None:
            if isinstance(value, str) and len(value) > self._longest:
                raise ValueError(f"expected at most {self._longest} characters")
            if not self._validator.is_valid(value):
                raise ValueError(f"expected text that matches {self._pattern}")

    return Pattern


def _check_references(resolver: RefResolver) -> None:
    """Refuse `$ref`s that loop or multiply while they still apply to the same value."""
    if not any("$ref" in part for _, part in resolver.parts):
        return
    places = {id(part): place for place, part in resolver.parts}
    brought = {id(part): [*map(id, resolver.beside(part))] for _, part in resolver.parts}
    for part, others in brought.items():
        if not all(each in places for each in others):
            raise InvalidSchema("it points at data, not at a schema", (*places[part], "$ref"))
    counts: dict[int, int] = {}
    levels: dict[int, int] = {}
    try:
        for part in TopologicalSorter(brought).static_order():
            counts[part] = 1 + sum(counts[each] for each in brought[part])
            levels[part] = 1 + max((levels[each] for each in brought[part]), default=0)
            if levels[part] > MAX_LEVELS:
                raise InvalidSchema(f"its '$ref's lead through more than {MAX_LEVELS} levels", places[part])
            if counts[part] > MIN_SCHEMAS_FOR_A_VALUE + 10 * len(places):
                raise InvalidSchema(
                    f"its '$ref's multiply into {counts[part]} schemas for one value", places[part]
                )
    except CycleError as error:
        raise InvalidSchema("its '$ref's go round in a loop", places[error.args[1][0]]) from None


def _explain(error: rs.ValidationError, resolver: RefResolver) -> InvalidSchema:
    place, reason = tuple(error.instance_path), error.message.partition("\n")[0]
    if error.kind.name == "$ref":
        for where, part in resolver.parts:
            if "$ref" in part and resolver.target(part) is None:
                reason = f"{part['$ref']!r} is not in the schema, and nothing outside it is read"
                return InvalidSchema(reason, (*where, "$ref"))
    elif error.kind.name == "anyOf":  # the meta-schema's own words would not help
        reason = f"{error.instance!r} is not allowed here"
    return InvalidSchema(reason if len(reason) < 300 else f"{reason[:150]} ... {reason[-150:]}", place)
