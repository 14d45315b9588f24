"""Validates the arguments of a tool whose JSON Schema was written elsewhere, with jsonschema-rs."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any

from pydantic_core import from_json, to_json

from toolkit.define.type_schema import HUGE_OR_TINY_NUMBER
from toolkit.errors import needs_extra
from toolkit.schema.defaults import fill_defaults
from toolkit.schema.drafts import upgrade
from toolkit.schema.loading import InvalidSchema, load_object
from toolkit.schema.refs import RefResolver, json_pointer
from toolkit.schema.types import Schema
from toolkit.schema.walk import FOR_ANY_MEMBER, members, under
from toolkit.validation.messages import DOES_NOT_FIT, broken_rule
from toolkit.validation.parse import exact_number, finder, fits_float, repeats_a_key
from toolkit.validation.unlisted_keys import UnlistedKeys
from toolkit.validation.validator import ArgumentError, ArgumentValidator

with needs_extra("jsonschema"):
    from jsonschema_rs import Validator, validator_for, validator_map_for

    from toolkit.schema.compile import compile_schema

_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
# A number that a float may round to a whole one, or to another whole one.
_MAY_ROUND = r"[:,\[]\s*-?(?:[0-9.]{17}|[0-9.]+[eE]\+?[0-9]{2})"
_MAX_ERRORS = 100
_REPORT_BYTES = 20_000_000
_ERROR_BYTES = 400


class JsonSchemaValidator(ArgumentValidator):
    """Raises `InvalidSchema` for a schema that cannot be offered.

    Args:
        parameters: The schema, as a mapping or as JSON text. For a remote tool, it may be a function that
            builds a 2020-12 schema which is sure to compile. That is built and compiled at its first use.
        is_remote: Whether a server runs the tool. That applies the defaults, and gets exact numbers.
        null_clears: Whether null and a missing key mean different things.
    """

    is_typed = False

    def __init__(self, parameters: object, *, is_remote: bool = False, null_clears: bool = False) -> None:
        self.null_clears = null_clears
        self.is_remote = is_remote
        if is_remote and callable(parameters):
            self._build_schema: Callable[[], Schema] = parameters
            return
        self.schema = upgrade(load_object(_NO_PARAMETERS if parameters is None else parameters))
        types = self.schema.get("type", "object")
        if "object" not in (types if isinstance(types, list) else [types]):
            raise InvalidSchema("a tool's arguments must have the type 'object'", ("type",))
        self.schema["type"] = "object"
        resolver = RefResolver(self.schema)  # not kept, since most tools of a large catalog get no call
        self._compiled = compile_schema(validator_for, resolver)

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self._build_schema()

    @cached_property
    def _compiled(self) -> Validator:
        return compile_schema(validator_for, self.resolver)

    @cached_property
    def _has_integers(self) -> bool:
        return any("integer" in str(part.get("type")) for _, part in self.resolver.parts)

    @cached_property
    def _has_defaults(self) -> bool:
        return any("default" in part for _, part in self.resolver.parts)

    @property
    def make_another(self) -> Callable[[object], "JsonSchemaValidator"]:
        """Makes a validator of another schema, with the same settings."""
        return partial(JsonSchemaValidator, is_remote=self.is_remote, null_clears=self.null_clears)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.make_another, (self.schema,)  # what is compiled does not pickle

    def validate_as_sent(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        if self._has_integers and finder(_MAY_ROUND)(text):
            return None  # the repair pass keeps its digits
        return self._read(text, keys_may_repeat)

    def validate_repaired(self, text: str) -> dict[str, Any] | list[ArgumentError]:
        if (accepted := self._read(text, False)) is not None:
            return accepted
        # A number out of range has been named by the repair pass, and must not hide the other errors.
        arguments = json.loads(text, parse_constant=lambda name: 0)
        if self._compiled.is_valid(arguments):
            found = []
        elif _report_is_small(self.resolver, arguments):
            found = list(_argument_errors(self._compiled.iter_errors(arguments)))
        else:
            found = [ArgumentError((key,), DOES_NOT_FIT) for key in self._wrong_parameters(arguments)]
        found += islice(self._unlisted_keys.find(arguments), _MAX_ERRORS)
        return found or [ArgumentError((), DOES_NOT_FIT)]

    def _read(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        try:
            arguments = from_json(text, allow_inf_nan=False)
            if finder(HUGE_OR_TINY_NUMBER)(text):
                json.loads(text, parse_float=_check_range)
        except ValueError, TypeError:
            return None
        if not (isinstance(arguments, dict) and self._compiled.is_valid(arguments)):
            return None
        if keys_may_repeat and repeats_a_key(text, arguments):
            return None
        if any(self._unlisted_keys.find(arguments)) or not self.aliased.keys().isdisjoint(arguments):
            return None
        if self.variant_keys and self.skipped_variants(arguments):
            return None
        if self.is_remote:
            return dict(json.loads(text, parse_float=exact_number))
        if self._has_defaults:
            fill_defaults(self.resolver, arguments, self._compiled.is_valid)
        return arguments

    @cached_property
    def _unlisted_keys(self) -> UnlistedKeys:
        return UnlistedKeys(self.resolver)

    def _wrong_parameters(self, arguments: dict[str, Any]) -> Iterator[str]:
        """Name the parameters that are wrong, without asking why."""
        parts = compile_schema(validator_map_for, self.resolver)
        for key, value in arguments.items():
            part = parts.get("#" + json_pointer(("properties", key)))
            if part and not part.is_valid(value):
                yield key


def _check_range(text: str) -> None:
    if not fits_float(text):
        raise ValueError("out of the range of a float")


def _report_is_small(resolver: RefResolver, arguments: dict[str, Any]) -> bool:
    """Say whether a full report is sure to be small.

    jsonschema-rs gives a verdict quickly, but its report has an error for each way to each value, with a
    copy of that value. Unions in a recursive schema double them at each level, until the process aborts.
    """
    bytes_left = _REPORT_BYTES
    waiting: list[tuple[Any, Any]] = [(resolver.root, arguments)]
    while waiting and bytes_left > _ERROR_BYTES * len(waiting):
        schema, value = waiting.pop()
        size = _ERROR_BYTES + len(to_json(value))
        bytes_left -= size
        if not isinstance(schema, dict):
            continue
        if "$dynamicRef" in schema or ("$ref" in schema and resolver.target(schema) is None):
            return False
        bytes_left -= size * len(schema.get("required", ())) + len(to_json(schema.get("enum")))
        waiting += [(part, value) for part in resolver.beside(schema)]
        if isinstance(value, dict | list):
            waiting += islice(_possible_pairs(schema, value), _REPORT_BYTES // _ERROR_BYTES)
    return not waiting and bytes_left > 0


def _possible_pairs(schema: Schema, value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each schema that may apply to a member of an object or array, with that member."""
    keywords = [*FOR_ANY_MEMBER]
    if "patternProperties" in schema:  # then `members` leaves it out
        keywords.append("additionalProperties")
    for_any_member = [*under(schema, keywords)]
    for step, member_schema in members(schema, value):
        for each in (member_schema, *for_any_member):
            yield each, value[step]


def _argument_errors(errors: Iterable[Any]) -> Iterator[ArgumentError]:
    """Word jsonschema-rs's errors, whose own messages quote the value."""
    for error in islice(errors, _MAX_ERRORS):
        path, keyword, facts = tuple(error.instance_path), error.kind.name, error.kind.as_dict()
        if keyword == "required":
            yield ArgumentError((*path, facts["property"]), "missing")
        elif keyword in ("additionalProperties", "unevaluatedProperties"):
            yield from (
                ArgumentError((*path, key), "unknown name") for key in facts["unexpected"][:_MAX_ERRORS]
            )
        elif keyword == "propertyNames":
            for _, reason, _ in _argument_errors([facts["error"]]):
                yield ArgumentError((*path, facts["error"].instance), f"as a key, {reason}")
        elif "context" in facts:
            yield from _union_errors(error, facts["context"])
        elif "message" in facts:  # our own keyword
            yield ArgumentError(path, facts["message"].removeprefix("ValueError: "))
        else:
            yield ArgumentError(path, broken_rule(keyword, next(iter(facts.values()), "")))


def _union_errors(error: Any, branches: list[list[Any]]) -> Iterator[ArgumentError]:
    path = error.instance_path
    if not all(branches):
        yield ArgumentError(tuple(path), "fits more than one of its 'oneOf' choices; expected exactly one")
        return
    # A branch that took the value's type and its tag has the most useful errors.
    ranks = [
        (
            any(each.kind.name == "type" and each.instance_path == path for each in errors),
            any(each.kind.name in ("const", "enum") for each in errors),
            len(errors),
        )
        for errors in branches
    ]
    yield from _argument_errors(branches[ranks.index(min(ranks))])
