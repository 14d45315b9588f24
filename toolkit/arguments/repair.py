"""Walks a call beside its schema: makes the lossless repairs, and notes what cannot be repaired.

It reads the keywords that decide a value's form, and passes over the rest, which the tool's validator checks.
"""

import sys
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import compress
from operator import is_
from typing import Any, NamedTuple

from toolkit.arguments.expectations import (
    choices_in,
    describe,
    has_type,
    listing,
    misleads,
    type_of,
    types_in,
    unmet,
)
from toolkit.arguments.parsing import MAX_DEPTH, TOO_DEEP, Number, kind_of, parse
from toolkit.define.contract import DECIMAL_TEXT, SCALARS, Contract, Mistake, Path, Schema, fits_float
from toolkit.define.outline import Outline
from toolkit.errors import InvalidArguments

MAX_MISTAKES = 50  # in one object or array; past these, the walk leaves it
_MAX_VISITS = 2_000_000
_DELEGATING = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
_REMARKS = frozenset({"description", "title", "default", "discriminator"})
_LOOSE = _REMARKS | {"type"}
_EXACT = SCALARS - {float}


class _Trial(NamedTuple):
    held: object  # what its key has the ids of, so that those are not reused
    value: Any
    mistakes: list[Mistake]
    repairs: int


class Repair:
    """One walk. `fit` returns the repaired value, and never changes the one that it is given."""

    def __init__(self, contract: Contract, as_written: bool) -> None:
        self.mistakes: list[Mistake] = []
        self._contract = contract
        self._as_written = as_written  # else an SDK has parsed the call, and its floats may be rounded
        self._repairs = self._visits = 0
        self._ways: dict[Path, int] = {}
        self._trials: dict[tuple[Path, int, int], _Trial] = {}

    def fit(self, value: Any, schema: Schema | bool, path: Path = ()) -> Any:
        if schema is False:
            return self._note(value, path, "no value is allowed here")
        if schema is True:
            schema = {}
        if type(value) in _EXACT and _LOOSE.issuperset(schema) and type_of(value) == schema.get("type"):
            return value  # most values are of this kind: no rule but the type, which they have
        if delegates := not _DELEGATING.isdisjoint(schema):
            if "$ref" in schema:
                _, value, mistakes, repairs = self._try(value, self._follow(schema), path)
                self.mistakes += mistakes[:MAX_MISTAKES]
                self._repairs += repairs
            for part in schema.get("allOf", ()):
                value = self.fit(value, part, path)
            if branches := schema.get("anyOf") or schema.get("oneOf"):
                value = self._fit_union(value, self._flatten(branches), path)
        if not has_type(value, types := types_in(schema)):
            converted = _convert(value, types)
            if not has_type(converted, types):
                return self._note(value, path, f"expected {describe([schema])}, got {kind_of(value)}")
            value = converted
            self._repairs += 1
        kind = type(value)
        if (kind is Number and not fits_float(value.text)) or (kind is int and _overflows(value, types)):
            return self._note(value, path, "expected a finite number within the range of a float")
        if expected := unmet(value, schema, self._contract.is_typed):
            self._note(value, path, f"expected {expected}")
        if kind is not dict and kind is not list:
            return value
        if len(path) > MAX_DEPTH:
            raise InvalidArguments(TOO_DEEP)
        # Members with no schema are walked too, for their numbers, unless the parts have done so.
        return (self._fit_object if kind is dict else self._fit_array)(value, schema, path, not delegates)

    def _fit_array(self, items: list[Any], schema: Schema, path: Path, walk_all: bool) -> list[Any]:
        leading, rest = schema.get("prefixItems", ()), schema.get("items", {})
        if isinstance(rest, list):  # how older drafts write a tuple
            leading, rest = rest, {}
        if not (walk_all or leading or rest):
            return items
        result, enough = [], len(self.mistakes) + MAX_MISTAKES
        for index, item in enumerate(items):
            if len(self.mistakes) >= enough:
                return items
            result.append(self.fit(item, leading[index] if index < len(leading) else rest, (*path, index)))
        return items if all(map(is_, items, result)) else result  # the same object finds its trials again

    def _fit_object(self, given: dict[str, Any], schema: Schema, path: Path, walk_all: bool) -> Any:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        others = {} if "patternProperties" in schema else schema.get("additionalProperties", {})
        for key in required:
            if key not in given:
                self._note(None, (*path, key), f"missing; expected {self._describe(properties.get(key, {}))}")
        result, enough, changed = dict(given), len(self.mistakes) + MAX_MISTAKES, False
        for key, value in given.items():
            place = (*path, key)
            if key in properties:
                if value is None and key not in required and self._refuses_null(properties[key], place):
                    del result[key]  # null can only mean "not given"
                    self._repairs += 1
                    changed = True
                    continue
                result[key] = self.fit(value, properties[key], place)
            elif len(self.mistakes) >= enough:
                continue
            elif others is False:
                names = listing([*properties], key)
                self._note(value, place, f"unknown name; the valid names are {names or 'none'}")
            elif form := self._unmet_by_key(key, schema.get("propertyNames")):
                self._note(value, place, f"expected this key to be {form}")
            elif others or walk_all:
                result[key] = self.fit(value, others, place)
            changed = changed or result[key] is not value
        return result if changed else given

    def _fit_union(self, value: Any, branches: list[Schema], path: Path) -> Any:
        """Prefer a branch that takes the value as it is. Repair it only where all repairs agree."""
        if self._contract.tries_every_branch and isinstance(value, dict):
            self._count_ways(path, sum("properties" in branch for branch in branches))
        trials: list[tuple[Schema, _Trial]] = []
        for branch in self._by_tag(value, branches, path) if isinstance(value, dict) else branches:
            trial = self._try(value, branch, path)
            if not (trial.mistakes or trial.repairs):
                if self._contract.is_typed and any(misleads(value, each, branch) for each, _ in trials):
                    return self._note(
                        value, path, "could be read in more than one way; write it in another form"
                    )
                return self._exact(value, trial.value, branches, path)
            trials.append((branch, trial))
        if not trials:
            return value  # its tag was wrong, which is noted
        if repaired := [trial.value for _, trial in trials if not trial.mistakes]:
            if any(other != repaired[0] for other in repaired):
                return self._note(value, path, "could be read in more than one way; send the exact types")
            self._repairs += 1
            return self._exact(value, repaired[0], branches, path)
        # A branch that took the value's type has the most useful complaint.
        near = [trial.mistakes for branch, trial in trials if has_type(trial.value, types_in(branch))]
        if len(near) == 1 or (near and isinstance(value, dict | list)):
            fewest = min(near, key=len)
            self.mistakes += fewest
            return value
        got = "" if near else f", got {kind_of(value)}"
        return self._note(value, path, f"expected {describe(branches)}{got}")

    def _exact(self, given: Any, value: Any, branches: list[Schema], path: Path) -> Any:
        """Hand a `Decimal` its digits as text where a float would change them."""
        if not (isinstance(value, Number) and any(each.get("pattern") == DECIMAL_TEXT for each in branches)):
            return value
        if given is value and not self._as_written and float(f"{value:.{sys.float_info.dig}g}") != value:
            return self._note(value, path, "has too many digits for a JSON number; send it as a string")
        takes_text = any(each.get("type") == "string" and "pattern" not in each for each in branches)
        is_exact = (
            Decimal(repr(value)) == Decimal(value.text) if takes_text and value else repr(value) == value.text
        )
        return value if is_exact else value.text

    def _count_ways(self, path: Path, branches: int) -> None:
        """Refuse a call whose validation would visit the same objects without end."""
        above = next(
            (ways for end in range(len(path), 0, -1) if (ways := self._ways.get(path[: end - 1]))), 1
        )
        self._visits += above * branches - self._ways.get(path, 0)
        self._ways[path] = above * branches
        if self._visits > _MAX_VISITS:
            raise InvalidArguments("The arguments are nested too deeply for this tool. Send a flatter call.")

    def _by_tag(self, value: dict[str, Any], branches: list[Schema], path: Path) -> list[Schema]:
        """Narrow a union of objects by a required property that has fixed choices in each of them."""
        objects = [branch for branch in branches if has_type(value, types_in(branch))]
        for name in objects[0].get("required", ()) if len(objects) > 1 else ():
            tags = [tag for branch in objects if (tag := _tag(branch, name))]
            if len(tags) == len(objects):
                place = (*path, name)
                fits = [not self._try(value.get(name), tag, place).mistakes for tag in tags]
                if not any(fits):
                    self._note(value, place, f"expected {describe(tags)}")
                return list(compress(objects, fits))
        return branches

    def _try(self, value: Any, schema: Schema | bool, path: Path) -> _Trial:
        """Fit, and set the findings aside. They are kept, or unions and references would double the work."""
        key = (path, id(value), id(schema))
        if trial := self._trials.get(key):
            return trial
        kept = self.mistakes, self._repairs
        self.mistakes, self._repairs = [], 0
        trial = _Trial((value, schema), self.fit(value, schema, path), self.mistakes, self._repairs)
        self.mistakes, self._repairs = kept
        if isinstance(value, dict | list) or not (isinstance(schema, bool) or _DELEGATING.isdisjoint(schema)):
            self._trials[key] = trial
        return trial

    def _refuses_null(self, schema: Schema | bool, path: Path) -> bool:
        plainly = isinstance(schema, dict) and not has_type(None, types_in(schema))
        return plainly or bool(self._try(None, schema, path).mistakes)

    def _unmet_by_key(self, key: str, names: object) -> str | None:
        return unmet(key, names, self._contract.is_typed) if isinstance(names, dict) else None

    def _describe(self, schema: Schema | bool) -> str:
        return describe(self._flatten([schema]))

    def _flatten(self, schemas: list[Any]) -> list[Schema]:
        """Open the references and nested unions that add no rule of their own."""
        branches: list[Schema] = []
        for schema in schemas:
            if isinstance(schema, bool):
                branches += [{}] if schema else []
            elif _DELEGATING.isdisjoint(schema) or len(schema.keys() - _REMARKS) > 1 or "allOf" in schema:
                branches.append(schema)
            else:
                branches += self._flatten(
                    schema.get("anyOf") or schema.get("oneOf") or [self._follow(schema)]
                )
        return branches

    def _follow(self, schema: Schema) -> Any:
        """A reference that is out of sight is left to the validator."""
        target = self._outline.target(schema)
        return True if target is None else target

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self._contract.schema)

    def _note(self, value: Any, path: Path, reason: str) -> Any:
        self.mistakes.append(Mistake(path, reason))
        return value


def _convert(value: Any, types: Sequence[str]) -> Any:
    """Return the one other thing that a value can mean: JSON sent as text, or a whole number with a point."""
    if isinstance(value, str):
        try:
            value = parse(value.lower() if value in ("True", "False") else value)
        except InvalidArguments:
            return value
    if isinstance(value, Number) and "integer" in types and "number" not in types and fits_float(value.text):
        exact = Decimal(value.text) if value else Decimal(0)
        return int(exact) if exact == exact.to_integral_value() else value
    return value


def _overflows(integer: int, types: Sequence[str]) -> bool:
    return "number" in types and abs(integer) > sys.float_info.max


def _tag(branch: Schema, name: str) -> Schema | None:
    schema = branch.get("properties", {}).get(name) if name in branch.get("required", ()) else None
    return schema if isinstance(schema, dict) and choices_in(schema) else None
