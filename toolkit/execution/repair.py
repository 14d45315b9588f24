"""Walks a call beside its schema: makes the lossless repairs, and notes what cannot be repaired.

It reads the keywords that decide a value's form, and passes over the rest, which the tool's validator checks.
"""

import sys
from decimal import Decimal
from functools import cached_property
from operator import is_
from typing import Any, NamedTuple

from toolkit.define.contract import DECIMAL_TEXT, Mistake, Path, Schema
from toolkit.define.outline import Outline
from toolkit.errors import InvalidArguments
from toolkit.execution.expectations import choices_in, describe, has_type, listing, types_in, unmet
from toolkit.execution.parsing import MAX_DEPTH, TOO_DEEP, Number, kind_of, parse

MAX_MISTAKES = 50  # past these, a walk stops looking


class _Trial(NamedTuple):
    given: Any  # held, so that its id is not reused
    value: Any
    mistakes: list[Mistake]
    repairs: int


class Repair:
    """One walk. `fit` returns the repaired value, and never changes the one that it is given."""

    def __init__(self, root: Schema) -> None:
        self.mistakes: list[Mistake] = []
        self._root = root
        self._repairs = 0
        self._trials: dict[tuple[Path, int, int], _Trial] = {}

    def fit(self, value: Any, schema: Schema | bool, path: Path = ()) -> Any:
        if isinstance(schema, bool):
            return (
                self.fit(value, {}, path) if schema else self._note(value, path, "no value is allowed here")
            )
        if "$ref" in schema:
            _, value, mistakes, repairs = self._try(value, self._follow(schema), path)
            self.mistakes = self.mistakes + mistakes[: max(MAX_MISTAKES - len(self.mistakes), 1)]
            self._repairs += repairs
        for part in schema.get("allOf", ()):
            value = self.fit(value, part, path)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            value = self._fit_union(value, branches, path)

        if not has_type(value, types := types_in(schema)):
            converted = _convert(value, types)
            if not has_type(converted, types):
                return self._note(value, path, f"expected {describe([schema])}, got {kind_of(value)}")
            value = converted
            self._repairs += 1
        if isinstance(value, int | float) and not _in_range(value, types):
            return self._note(value, path, "expected a finite number within the range of a float")
        if expected := unmet(value, schema):
            self._note(value, path, f"expected {expected}")
        if isinstance(value, dict | list):
            if len(path) > MAX_DEPTH:
                raise InvalidArguments(TOO_DEEP)
            if isinstance(value, dict):
                return self._fit_object(value, schema, path)
            return self._fit_array(value, schema, path)
        return value

    def _fit_array(self, items: list[Any], schema: Schema, path: Path) -> list[Any]:
        leading, rest = schema.get("prefixItems", ()), schema.get("items", {})
        if isinstance(rest, list):  # how older drafts write a tuple
            leading, rest = rest, {}
        if not leading and rest == {} and _delegates(schema):
            return items
        result = []
        for index, item in enumerate(items):
            if len(self.mistakes) >= MAX_MISTAKES:
                return items
            result.append(self.fit(item, leading[index] if index < len(leading) else rest, (*path, index)))
        return items if all(map(is_, items, result)) else result

    def _fit_object(self, given: dict[str, Any], schema: Schema, path: Path) -> dict[str, Any]:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        others = {} if "patternProperties" in schema else schema.get("additionalProperties", {})
        for key in required:
            if key not in given:
                expected = describe(self._branches([properties.get(key, {})]))
                self._note(None, (*path, key), f"missing; expected {expected}")
        result = dict(given)
        for key, value in given.items():
            if len(self.mistakes) >= MAX_MISTAKES and (path or key not in properties):
                continue  # but each parameter gets a look
            place = (*path, key)
            if key in properties:
                if value is None and key not in required and self._try(None, properties[key], place).mistakes:
                    del result[key]  # null can only mean "not given"
                    self._repairs += 1
                else:
                    result[key] = self.fit(value, properties[key], place)
            elif others is False:
                valid = (
                    f"the valid names are {listing([*properties], key)}" if properties else "none is taken"
                )
                self._note(value, place, f"unknown name; {valid}")
            elif isinstance(names := schema.get("propertyNames"), dict) and (form := unmet(key, names)):
                self._note(value, place, f"expected this key to be {form}")
            elif others or not _delegates(schema):
                result[key] = self.fit(value, others, place)
        # What needs no repair stays the same object, so that its trials are found again.
        return (
            given if len(result) == len(given) and all(map(is_, given.values(), result.values())) else result
        )

    def _fit_union(self, value: Any, branches: list[Any], path: Path) -> Any:
        """Prefer a branch that takes the value as it is. Repair it only where all repairs agree."""
        branches = self._branches(branches)
        trials = []
        for branch in self._by_tag(value, branches, path):
            trial = self._try(value, branch, path)
            if not (trial.mistakes or trial.repairs):
                return _exact(trial.value, branches)
            trials.append((branch, trial))
        if not trials:
            return value  # its tag was wrong, which is noted
        if repaired := [trial.value for _, trial in trials if not trial.mistakes]:
            if any(other != repaired[0] for other in repaired):
                return self._note(value, path, "could be read in more than one way; send the exact types")
            self._repairs += 1
            return _exact(repaired[0], branches)
        # A branch that took the value's type has the most useful complaint.
        near = [trial.mistakes for branch, trial in trials if has_type(trial.value, types_in(branch))]
        if len(near) == 1 or (near and isinstance(value, dict | list)):
            self.mistakes = self.mistakes + min(near, key=len)
            return value
        return self._note(
            value, path, f"expected {describe(branches)}" + ("" if near else f", got {kind_of(value)}")
        )

    def _by_tag(self, value: Any, branches: list[Schema], path: Path) -> list[Schema]:
        """Narrow a union of objects by a required property that has fixed choices in each of them."""
        objects = (
            [each for each in branches if has_type(value, types_in(each))] if isinstance(value, dict) else []
        )
        for tag in objects[0].get("required", ()) if len(objects) > 1 else ():
            schemas = [
                each.get("properties", {}).get(tag) for each in objects if tag in each.get("required", ())
            ]
            if len(schemas) == len(objects) and all(
                isinstance(it, dict) and choices_in(it) for it in schemas
            ):
                given, place = value.get(tag), (*path, tag)
                named = [
                    each
                    for each, it in zip(objects, schemas, strict=True)
                    if not self._try(given, it, place).mistakes
                ]
                if not named:
                    self._note(value, place, f"expected {describe(schemas)}")
                return named
        return branches

    def _try(self, value: Any, schema: Schema | bool, path: Path) -> _Trial:
        """Fit, and set the findings aside. They are kept, or unions and references would double the work."""
        key = (path, id(value), id(schema))
        if key not in self._trials:
            kept = self.mistakes, self._repairs
            self.mistakes, self._repairs = [], 0
            fitted = self.fit(value, schema, path)
            self._trials[key] = _Trial((value, schema), fitted, self.mistakes, self._repairs)
            self.mistakes, self._repairs = kept
        return self._trials[key]

    def _branches(self, schemas: list[Any]) -> list[Schema]:
        """Flatten references and nested unions that add no rule of their own."""
        branches: list[Schema] = []
        for schema in schemas:
            if isinstance(schema, bool):
                branches += [{}] if schema else []
                continue
            rules = schema.keys() - {"description", "title", "default", "discriminator"}
            if rules == {"$ref"}:
                branches += self._branches([self._follow(schema)])
            elif rules in ({"anyOf"}, {"oneOf"}):
                branches += self._branches(schema[rules.pop()])
            else:
                branches.append(schema)
        return branches

    def _follow(self, schema: Schema) -> Any:
        """A reference that is out of sight is left to the validator."""
        target = self._outline.target(schema)
        return True if target is None else target

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self._root)

    def _note(self, value: Any, path: Path, reason: str) -> Any:
        self.mistakes.append(Mistake(path, reason))
        return value


def _convert(value: Any, types: Any) -> Any:
    """Return the one other thing that a value can mean: JSON sent as text, or a whole number with a point."""
    if isinstance(value, str):
        try:
            value = parse(value.lower() if value in ("True", "False") else value)
        except InvalidArguments:
            return value
    if isinstance(value, Number) and "integer" in types and "number" not in types and _in_range(value, types):
        exact = Decimal(value.text) if value else Decimal(0)
        return int(exact) if exact == exact.to_integral_value() else value
    return value


def _in_range(number: float, types: Any) -> bool:
    if isinstance(number, Number) and not number:
        return not number.text.lower().partition("e")[0].strip("-0.")  # else it was too small, and became 0
    return abs(number) <= sys.float_info.max or (isinstance(number, int) and "number" not in types)


def _exact(value: Any, branches: list[Schema]) -> Any:
    """Hand a `Decimal` its digits as text where a float would change them."""
    is_decimal = isinstance(value, Number) and any(each.get("pattern") == DECIMAL_TEXT for each in branches)
    return value.text if is_decimal and repr(value) != value.text else value


def _delegates(schema: Schema) -> bool:
    """Say whether other schemas have already walked the value's insides."""
    return not schema.keys().isdisjoint(("$ref", "allOf", "anyOf", "oneOf"))
