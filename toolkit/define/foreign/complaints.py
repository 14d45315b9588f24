"""Turns jsonschema-rs's errors, whose own messages quote the value, into mistakes for the model."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pydantic_core import to_json

from toolkit.define.contract import Mistake, Schema
from toolkit.define.outline import FOR_ANY_MEMBER, Outline, members, under

MISFIT = "does not fit its schema"
_MAX_ERRORS = 100
_REPORT_BYTES = 20_000_000
_ERROR_BYTES = 400
_REASONS = {
    "const": "expected {}",
    "enum": "expected one of {}",
    "type": "expected the type {}",
    "minimum": "expected at least {}",
    "maximum": "expected at most {}",
    "exclusiveMinimum": "expected more than {}",
    "exclusiveMaximum": "expected less than {}",
    "multipleOf": "expected a multiple of {}",
    "minLength": "expected at least {} characters",
    "maxLength": "expected at most {} characters",
    "pattern": "expected text that matches {}",
    "minItems": "expected at least {} items",
    "maxItems": "expected at most {} items",
    "additionalItems": "expected at most {} items",
    "unevaluatedItems": "has more items than its schema describes",
    "uniqueItems": "expected no item twice",
    "contains": "expected an item that fits 'contains'",
    "minContains": "expected at least {} items that fit 'contains'",
    "maxContains": "expected at most {} items that fit 'contains'",
    "minProperties": "expected at least {} keys",
    "maxProperties": "expected at most {} keys",
    "not": "must not fit {}",
    "falseSchema": "no value is allowed here",
}


def is_affordable(outline: Outline, root: Schema, arguments: dict[str, Any]) -> bool:
    """Say whether a full report is sure to be small.

    jsonschema-rs gives a verdict quickly, but its report has an error for each way to each value, with a
    copy of that value. Unions in a recursive schema double them at each level, until the process aborts.
    """
    room = _REPORT_BYTES
    waiting: list[tuple[Any, Any]] = [(root, arguments)]
    while waiting and room > _ERROR_BYTES * len(waiting):
        schema, value = waiting.pop()
        size = _ERROR_BYTES + len(to_json(value))
        room -= size
        if not isinstance(schema, dict):
            continue
        if {"$dynamicRef", "$recursiveRef"} & schema.keys() or (
            "$ref" in schema and outline.target(schema) is None
        ):
            return False
        room -= size * len(schema.get("required", ())) + len(to_json(schema.get("enum")))
        waiting += [(part, value) for part in outline.beside(schema)]
        if isinstance(value, dict | list):
            broad = [{"items": it, "additionalProperties": it} for it in under(schema, FOR_ANY_MEMBER)]
            pairs = (pair for each in (schema, *broad) for pair in members(each, value))
            waiting += islice(pairs, _REPORT_BYTES // _ERROR_BYTES)
    return not waiting and room > 0


def mistakes_in(errors: Iterable[Any]) -> Iterator[Mistake]:
    for error in islice(errors, _MAX_ERRORS):
        path, keyword, facts = tuple(error.instance_path), error.kind.name, error.kind.as_dict()
        if keyword == "required":
            yield Mistake((*path, facts["property"]), "missing")
        elif keyword in ("additionalProperties", "unevaluatedProperties"):
            yield from (Mistake((*path, key), "unknown name") for key in facts["unexpected"][:_MAX_ERRORS])
        elif keyword == "propertyNames":
            for _, reason in mistakes_in([facts["error"]]):
                yield Mistake((*path, facts["error"].instance), f"as a key, {reason}")
        elif "context" in facts:
            yield from _of_union(error, facts["context"])
        elif "message" in facts:  # our own keyword
            yield Mistake(path, facts["message"].removeprefix("ValueError: "))
        else:
            fact = next(iter(facts.values()), "")
            shown = fact if keyword == "pattern" else to_json(fact, serialize_unknown=True).decode()
            yield Mistake(path, _REASONS.get(keyword, MISFIT).format(shown[:200]))


def _of_union(error: Any, branches: list[list[Any]]) -> Iterator[Mistake]:
    path = error.instance_path
    if not all(branches):
        yield Mistake(tuple(path), "fits more than one of its 'oneOf' choices; expected exactly one")
        return
    # A branch that took the value's type and its tag has the most useful complaint.
    ranks = [
        (
            any(each.kind.name == "type" and each.instance_path == path for each in errors),
            any(each.kind.name in ("const", "enum") for each in errors),
            len(errors),
        )
        for errors in branches
    ]
    yield from mistakes_in(branches[ranks.index(min(ranks))])
