"""Walks a call beside its schema: makes the lossless repairs, and notes what cannot be repaired.

It reads the keywords that decide a value's form, and passes over the rest, which the tool's validator checks.
"""

import sys
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress
from operator import is_
from typing import Any, NamedTuple

from toolkit.errors import InvalidArguments
from toolkit.schema.types import (
    DECIMAL_TEXT,
    PATH_FORMATS,
    AlsoNull,
    Path,
    Schema,
    ValueSet,
    canonical_json,
    type_of,
    types_in,
    without,
)
from toolkit.schema.walk import item_schemas
from toolkit.validation.constraints import can_be_text, choice_in_another_case, takes_by_mistake, unmet_rule
from toolkit.validation.messages import broken_rule, describe, describe_value, one_of, unknown_name
from toolkit.validation.parse import MAX_CHARS, MAX_DEPTH, TOO_DEEP, TOO_LARGE, Number, fits_float, parse
from toolkit.validation.validator import ArgumentError, ArgumentValidator

MAX_ERRORS = 50  # in one object or array; past these, the walk leaves it
_MAX_VISITS = 2_000_000
_COMBINING = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
_ANNOTATIONS = frozenset({"description", "title", "default", "discriminator"})
_TYPE_ONLY = _ANNOTATIONS | {"type"}
_WRAPPERS = frozenset({"arguments", "parameters", "args", "input"})
_AMBIGUOUS = "could be read in more than one way"
_NULL_WORDS = ("", "null", "None")
_EXACT = {"string": str, "integer": int, "boolean": bool}


class _Trial(NamedTuple):
    """The outcome of fitting one value to one schema."""

    held: object  # keeps the value and the schema alive, since their ids are the cache's key
    value: Any
    errors: list[ArgumentError]
    repairs: int


class Repair:
    """One walk. `fit` returns the repaired value, and never changes the one that it is given."""

    def __init__(self, validator: ArgumentValidator, as_written: bool) -> None:
        self.errors: list[ArgumentError] = []
        self._validator = validator
        self._as_written = as_written  # else an SDK has parsed the call, and its floats may be rounded
        self._repairs = self._visits = self._digits = 0
        self._visits_by_path: dict[Path, int] = {}  # how often pydantic would visit each object
        self._trials: dict[tuple[Path, int, int], _Trial] = {}

    def fit_arguments(self, arguments: dict[str, Any]) -> Any:
        """Repair a whole call: take it out of a wrapper, and give parameters their own names back."""
        validator = self._validator
        while len(arguments) == 1 and not _WRAPPERS.isdisjoint(arguments):
            [(key, inside)] = arguments.items()
            inside = _convert(inside, ["object"])
            if not (isinstance(inside, dict) and validator.refuses_lone_key(key)):
                break
            arguments = inside
        if validator.aliased and not validator.aliased.keys().isdisjoint(arguments):
            renamed = {validator.aliased.get(key, key): value for key, value in arguments.items()}
            if len(renamed) < len(arguments):
                raise InvalidArguments("The arguments give one parameter under two names.")
            arguments = renamed
        if validator.is_typed:  # its root has no rule but its properties
            return self._fit_object(arguments, validator.schema, (), walk_all=True)
        if skipped := set(validator.skipped_variants(arguments)):
            arguments = without(arguments, skipped)
        return self.fit(arguments, validator.schema)

    def fit(self, value: Any, schema: Schema | bool, path: Path = ()) -> Any:
        if schema is False:
            return self._note(value, path, broken_rule("falseSchema"))
        if schema is True:
            schema = {}
        if type(value) is _only_type(schema):
            return value
        if value is None and type(schema) is AlsoNull:
            return value
        if combines := not _COMBINING.isdisjoint(schema):
            if isinstance(value, str) and not _is_bare_ref_or_union(schema):
                value = self._parsed_for(value, schema)
            if "$ref" in schema:
                _, value, errors, repairs = self._try(value, self._follow(schema), path)
                self.errors += errors[:MAX_ERRORS]
                self._repairs += repairs
            for part in schema.get("allOf", ()):
                value = self.fit(value, part, path)
            if branches := schema.get("anyOf") or schema.get("oneOf"):
                value = self._fit_union(value, self._flatten(branches), path)
        if not _has_type(value, types := types_in(schema)):
            converted = self._converted(value, types)
            if converted is value:
                return self._note_type(value, [schema], path)
            value = converted
        kind = type(value)
        if (kind is Number and not fits_float(value.text)) or (kind is int and _overflows(value, types)):
            return self._note(value, path, "expected a finite number within the range of a float")
        if reason := unmet_rule(value, schema, self._validator.is_typed):
            if kind is str and (choice := choice_in_another_case(value, schema)) not in (None, value):
                self._repairs += 1
                return choice
            self._note(value, path, reason)
        if kind is not dict and kind is not list:
            return value
        if len(path) > MAX_DEPTH:
            raise InvalidArguments(TOO_DEEP)
        # Members with no schema are walked too, for their numbers, unless the parts have done so.
        fit_members = self._fit_object if kind is dict else self._fit_array
        return fit_members(value, schema, path, walk_all=not combines)

    def _parsed_for(self, text: str, schema: Schema) -> Any:
        """Parse JSON in a string that cannot be text, before a part that names no type judges it as text."""
        types = self._validator.resolver.types(schema)
        return self._converted(text, [*types]) if types and "string" not in types else text

    def _converted(self, value: Any, types: Sequence[str]) -> Any:
        """Repair a value that has none of these types, or else return it as it is."""
        converted = _convert(value, types)
        if not _has_type(converted, types):
            return value
        if type(converted) is int:
            self._count_digits(converted)
        self._repairs += 1
        return converted

    def _fit_array(self, items: list[Any], schema: Schema, path: Path, walk_all: bool) -> list[Any]:
        leading, rest = item_schemas(schema)
        if not (walk_all or leading or isinstance(rest, dict)):
            return items
        if rest is False:
            rest = True  # the validator says how many items there may be
        result = []
        error_limit = len(self.errors) + MAX_ERRORS
        for index, item in enumerate(items):
            if len(self.errors) >= error_limit:
                return items
            result.append(self.fit(item, leading[index] if index < len(leading) else rest, (*path, index)))
        if all(map(is_, items, result, strict=True)):
            return items  # the same object, so that its trials stay cached
        if schema.get("uniqueItems") and (reason := unmet_rule(result, {"uniqueItems": True}, False)):
            self._note(result, path, reason)
        return result

    def _fit_object(self, given: dict[str, Any], schema: Schema, path: Path, walk_all: bool) -> Any:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        others = {} if "patternProperties" in schema else schema.get("additionalProperties", {})
        for key in required:
            if key not in given:
                self._note(None, (*path, key), f"missing; expected {self._describe(properties.get(key, {}))}")
        result, changed = dict(given), False
        error_limit = len(self.errors) + MAX_ERRORS
        for key, value in given.items():
            if only_type := _only_type(properties.get(key)):
                # Most values have no rule but their type, and at worst have come in quotes.
                if type(value) is only_type:
                    continue
                if type(value) is str and type(unquoted := _unquote(value)) is only_type:
                    result[key], changed = unquoted, True
                    self._repairs += 1
                    continue
            place = (*path, key)
            if key in properties:
                if isinstance(value, str) and value in _NULL_WORDS:
                    value = self._read_null_word(value, properties[key], key in required, place)
                if value is None and key not in required and self._refuses_null(properties[key], place):
                    del result[key]  # null can only mean "not given"
                    self._repairs += 1
                    changed = True
                    continue
                result[key] = self.fit(value, properties[key], place)
            elif len(self.errors) >= error_limit:
                continue
            elif others is False:
                self._note(value, place, unknown_name(key, properties))
            elif reason := self._unmet_by_key(key, schema.get("propertyNames")):
                self._note(value, place, reason.replace("expected", "expected this key to be", 1))
            elif others or walk_all:
                result[key] = self.fit(value, others, place)
            changed = changed or result[key] is not given[key]
        if not properties and len(given) > 1 and self._validator.merges_keys([*given], schema):
            self._note(given, path, "has two keys that mean the same; give each key once")
        return result if changed else given

    def _read_null_word(self, text: str, schema: Any, is_required: bool, path: Path) -> str | None:
        """Give None for "", "null" or "None", where the value is optional and can be no such text."""
        is_typed = self._validator.is_typed
        is_empty_path = False
        for branch in self._flatten([schema]):
            if is_typed and not text and branch.get("format") in PATH_FORMATS:
                is_empty_path = True  # pydantic would read it as "."
                break
            trial = self._try(text, branch, path)
            is_text = isinstance(trial.value, str) and not trial.errors
            if is_text and can_be_text(trial.value, branch, is_typed):
                return text
        takes_null = not self._refuses_null(schema, path)
        if is_required and not takes_null:
            return text
        has_default = isinstance(schema, dict) and schema.get("default") is not None
        if not text and takes_null and not is_required and (has_default or self._validator.null_clears):
            if is_empty_path:  # any other type refuses it by itself
                self._note(text, path, "expected a path or null, got an empty string")
            return text  # it could mean null, or not given
        self._repairs += 1
        return None

    def _fit_union(self, value: Any, branches: list[Schema], path: Path) -> Any:
        """Prefer a branch that takes the value as it is. Repair it only where all repairs agree."""
        if self._validator.tries_every_branch and isinstance(value, dict):
            self._count_visits(path, sum("properties" in branch for branch in branches))
        trials: list[tuple[Schema, _Trial]] = []
        for branch in self._by_tag(value, branches, path) if isinstance(value, dict) else branches:
            trial = self._try(value, branch, path)
            if not (trial.errors or trial.repairs):
                earlier = [each for each, _ in trials] if self._validator.is_typed else []
                if any(takes_by_mistake(value, each, branch) for each in earlier):
                    return self._note(value, path, f"{_AMBIGUOUS}; write it in another form")
                return self._keep_digits(value, trial.value, branches, path)
            trials.append((branch, trial))
        if not trials:
            return value  # its tag was wrong, which is noted
        if repaired := [trial.value for _, trial in trials if not trial.errors]:
            if any(other != repaired[0] for other in repaired):
                return self._note(value, path, f"{_AMBIGUOUS}; send the exact types")
            self._repairs += 1
            return self._keep_digits(value, repaired[0], branches, path)
        # A branch that took the value's type has the most useful errors.
        near = [trial.errors for branch, trial in trials if _has_type(trial.value, types_in(branch))]
        if len(near) == 1 or (near and isinstance(value, dict | list)):
            fewest = min(near, key=len)
            self.errors += fewest
            return value
        if near:
            return self._note(value, path, f"expected {describe(branches)}")
        return self._note_type(value, branches, path)

    def _keep_digits(self, given: Any, value: Any, branches: list[Schema], path: Path) -> Any:
        """Hand a `Decimal` its digits as text where a float would change them."""
        if not (isinstance(value, Number) and any(each.get("pattern") == DECIMAL_TEXT for each in branches)):
            return value
        if given is value and not self._as_written and float(f"{value:.{sys.float_info.dig}g}") != value:
            return self._note(value, path, "has too many digits for a JSON number; send it as a string")
        takes_text = any(each.get("type") == "string" and "pattern" not in each for each in branches)
        if takes_text and value:  # as text it would go to the `str` branch, so only its value must be kept
            is_exact = Decimal(repr(value)) == Decimal(value.text)
        else:
            is_exact = repr(value) == value.text
        return value if is_exact else value.text

    def _count_digits(self, integer: int) -> None:
        """1e308 has 309 digits as an integer, so a repair could take a call far past its limit."""
        self._digits += integer.bit_length() * 3 // 10
        if self._digits > MAX_CHARS:
            raise InvalidArguments(TOO_LARGE)

    def _count_visits(self, path: Path, branches: int) -> None:
        """Refuse a call that pydantic would take exponential time over, trying each branch at each level."""
        outer_paths = (path[:end] for end in reversed(range(len(path))))
        above = next(filter(None, map(self._visits_by_path.get, outer_paths)), 1)
        self._visits += above * branches - self._visits_by_path.get(path, 0)
        self._visits_by_path[path] = above * branches
        if self._visits > _MAX_VISITS:
            raise InvalidArguments("The arguments are nested too deeply for this tool. Send a flatter call.")

    def _by_tag(self, value: dict[str, Any], branches: list[Schema], path: Path) -> list[Schema]:
        """Narrow a union of objects by a required property that has fixed choices in each of them."""
        objects = [branch for branch in branches if _has_type(value, types_in(branch))]
        if len(objects) < 2:
            return branches
        tags = [self._validator.resolver.tags(branch) for branch in objects]
        for name in objects[0].get("required", ()):
            if all(name in own for own in tags) and all(name in each.get("required", ()) for each in objects):
                choices = [own[name] for own in tags]
                fits = self._match_tag(value.get(name), choices, (*path, name))
                return list(compress(objects, fits))
        return branches

    def _match_tag(self, tag: Any, choices: list[ValueSet], path: Path) -> list[bool]:
        """Say which branches have a tag among their choices: as it is or, failing that, repaired."""
        text = canonical_json(tag)
        fits = [text in own for own in choices]
        if not any(fits):
            fits = [not self._try(tag, {"enum": [*own.values()]}, path).errors for own in choices]
        if not any(fits):
            self._note(tag, path, f"expected {one_of([each for own in choices for each in own.values()])}")
        return fits

    def _try(self, value: Any, schema: Schema | bool, path: Path) -> _Trial:
        """Fit without noting anything. The trial is cached, or nested unions would multiply the work."""
        key = (path, id(value), id(schema))
        if trial := self._trials.get(key):
            return trial
        kept = self.errors, self._repairs
        self.errors, self._repairs = [], 0
        trial = _Trial((value, schema), self.fit(value, schema, path), self.errors, self._repairs)
        self.errors, self._repairs = kept
        if isinstance(value, dict | list) or not (isinstance(schema, bool) or _COMBINING.isdisjoint(schema)):
            self._trials[key] = trial
        return trial

    def _refuses_null(self, schema: Schema | bool, path: Path) -> bool:
        if type(schema) is AlsoNull:
            return False
        plainly = isinstance(schema, dict) and not _has_type(None, types_in(schema))
        return plainly or bool(self._try(None, schema, path).errors)

    def _unmet_by_key(self, key: str, names: object) -> str | None:
        return unmet_rule(key, names, self._validator.is_typed) if isinstance(names, dict) else None

    def _describe(self, schema: Schema | bool) -> str:
        return describe(self._flatten([schema]))

    def _flatten(self, schemas: list[Any]) -> list[Schema]:
        """Open the references and nested unions that add no rule of their own."""
        branches: list[Schema] = []
        for schema in schemas:
            if isinstance(schema, bool):
                branches += [{}] if schema else []
            elif _is_bare_ref_or_union(schema):
                inner = schema.get("anyOf") or schema.get("oneOf") or [self._follow(schema)]
                branches += self._flatten(inner)
            else:
                branches.append(schema)
        return branches

    def _follow(self, schema: Schema) -> Any:
        """A reference that cannot be followed is left to the validator."""
        return self._validator.resolver.target(schema, True)

    def _note_type(self, value: Any, branches: list[Schema], path: Path) -> Any:
        reason = f"expected {describe(branches)}, got {describe_value(value)}"
        has_rules = any(keyword in branch for branch in branches for keyword in ("enum", "const", "format"))
        self.errors.append(ArgumentError(path, reason, is_convertible=not has_rules))
        return value

    def _note(self, value: Any, path: Path, reason: str) -> Any:
        """Record an error, and hand the value back unrepaired."""
        self.errors.append(ArgumentError(path, reason))
        return value


def _is_bare_ref_or_union(schema: Schema) -> bool:
    """Say whether a schema is a `$ref` or a union, with no rule beside it."""
    if _COMBINING.isdisjoint(schema) or "allOf" in schema:
        return False
    return len(schema.keys() - _ANNOTATIONS) == 1


def _only_type(schema: Any) -> type | None:
    """Give the type of a schema that takes every value of that type, and has no other rule."""
    if isinstance(schema, dict) and _TYPE_ONLY.issuperset(schema) and type(schema.get("type")) is str:
        return _EXACT.get(schema["type"])
    return None


def _unquote(text: str) -> Any:
    try:
        return parse(text)
    except InvalidArguments:
        return text


def _convert(value: Any, types: Sequence[str]) -> Any:
    """Return the one other thing that a value can mean, such as the JSON in a string or 12 for 12.0."""
    if isinstance(value, str):
        value = _unquote(value)
    is_wrapped_list = isinstance(value, dict) and len(value) == 1 and isinstance(value.get("item"), list)
    if is_wrapped_list and "object" not in types:
        return value["item"]  # a list as XML has it
    wants_integer = "integer" in types and "number" not in types
    if isinstance(value, Number) and wants_integer and fits_float(value.text):
        exact = Decimal(value.text) if value else Decimal(0)
        return int(exact) if exact == exact.to_integral_value() else value
    return value


def _overflows(integer: int, types: Sequence[str]) -> bool:
    return "number" in types and abs(integer) > sys.float_info.max


def _has_type(value: Any, types: Sequence[str]) -> bool:
    """Stricter than JSON Schema on one point: 12.0 is no integer until it has been converted to 12."""
    own = "number" if isinstance(value, float) else type_of(value)
    return not types or own in types or (own == "integer" and "number" in types)
