"""The contract of a tool whose JSON Schema was written elsewhere."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any

from pydantic_core import from_json

from toolkit.define.contract import OUT_OF_RANGE, Contract, Mistake, Schema, finder, fits_float
from toolkit.define.foreign.complaints import MISFIT, is_affordable, mistakes_in
from toolkit.define.foreign.documents import Broken, read_document
from toolkit.define.keys import repeats_a_key
from toolkit.define.outline import Outline, members, under
from toolkit.errors import needs_extra

with needs_extra("jsonschema"):
    from jsonschema_rs import validator_for, validator_map_for

    from toolkit.define.foreign.validators import compile_schema

_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
_LONG_WHOLE = r"[0-9]{16}\.0|[:,\[]\s*-?[0-9.]+[eE]\+?[0-9]{2}"


class ForeignContract(Contract):
    """Raises `Broken` for a schema that cannot be offered."""

    is_typed = False

    def __init__(self, parameters: object, *, fill_defaults: bool) -> None:
        self.schema = read_document(_NO_PARAMETERS if parameters is None else parameters)
        kinds = self.schema.get("type", "object")
        if "object" not in (kinds if isinstance(kinds, list) else [kinds]):
            raise Broken("a tool's arguments must have the type 'object'", ("type",))
        self.schema["type"] = "object"
        outline = Outline(self.schema)
        self._validator = compile_schema(validator_for, self.schema, outline)
        self._has_integers = any("integer" in str(part.get("type")) for _, part in outline.parts)
        self._has_defaults = fill_defaults and any("default" in part for _, part in outline.parts)

    def accept(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        if self._has_integers and finder(_LONG_WHOLE)(text):
            return None  # a valid integer that a float would change; the repair pass keeps its digits
        return self._read(text, keys_may_repeat)

    def _read(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        try:
            arguments = from_json(text, allow_inf_nan=False)
            if finder(OUT_OF_RANGE)(text):
                json.loads(text, parse_float=_check_range)
        except (ValueError, TypeError):
            return None
        if not (isinstance(arguments, dict) and self._validator.is_valid(arguments)):
            return None
        if keys_may_repeat and repeats_a_key(text, arguments):
            return None
        return self._with_defaults(arguments) if self._has_defaults else arguments

    def validate(self, text: str) -> dict[str, Any] | list[Mistake]:
        if (accepted := self._read(text, False)) is not None:
            return accepted
        # A number out of range has been named by the repair pass, and must not hide the other mistakes.
        arguments = json.loads(text, parse_constant=lambda name: 0)
        if is_affordable(self._outline, self.schema, arguments):
            found = list(mistakes_in(self._validator.iter_errors(arguments)))
        else:
            found = [Mistake((key,), MISFIT) for key in self._misfits(arguments)]
        return found or [Mistake((), MISFIT)]

    @cached_property
    def _outline(self) -> Outline:
        """Made again at its first use, since most tools of a large catalog would keep it for nothing."""
        return Outline(self.schema)

    def _misfits(self, arguments: dict[str, Any]) -> Iterator[str]:
        """Name the parameters that are wrong, by verdicts alone."""
        parts = compile_schema(validator_map_for, self.schema, self._outline)
        for key, value in arguments.items():
            part = parts.get("#/properties/" + key.replace("~", "~0").replace("/", "~1"))
            if part and not part.is_valid(value):
                yield key

    def _with_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Real schemas have defaults that break their own rules, so each must leave the call valid."""
        gaps = self._gaps(arguments)
        if gaps and not self._fill(arguments, [gap for group in gaps for gap in group]):
            for group in gaps:
                self._fill(arguments, group)
        return arguments

    def _fill(self, arguments: dict[str, Any], gaps: list[tuple[Schema, str, Any]]) -> bool:
        filled = []
        for holder, key, default in gaps:
            if key not in holder:
                holder[key] = deepcopy(default)
                filled.append((holder, key))
        if not (valid := self._validator.is_valid(arguments)):
            for holder, key in filled:
                del holder[key]
        return valid

    def _gaps(self, arguments: dict[str, Any]) -> list[list[tuple[Schema, str, Any]]]:
        """Find each object that lacks a key with a default, grouped by the schema that gives it."""
        gaps = defaultdict(list)
        waiting: list[tuple[list[Any], Any]] = [([self.schema], arguments)]
        for schemas, value in waiting:
            inner: dict[int, tuple[list[Any], Any]] = {}
            for schema in self._certain(schemas):
                for key, declared in schema.get("properties", {}).items() if isinstance(value, dict) else ():
                    givers = () if key in value else self._certain([declared])
                    if giver := next((each for each in givers if "default" in each), None):
                        gaps[id(declared)].append((value, key, giver["default"]))
                if "patternProperties" in schema:
                    schema = {"properties": schema.get("properties", {})}
                for declared, member in members(schema, value):
                    if isinstance(member, dict | list):
                        inner.setdefault(id(member), ([], member))[0].append(declared)
            waiting += inner.values()
        return list(gaps.values())

    def _certain(self, schemas: list[Any]) -> Iterable[Schema]:
        """Add the schemas that surely hold with these. Of a union, that is the one branch beside null."""
        found: dict[int, Schema] = {}
        for schema in schemas:
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                branches = [each for each in under(schema, ("anyOf", "oneOf")) if each.get("type") != "null"]
                schemas += self._outline.beside(schema, ["allOf"]) + (branches if len(branches) == 1 else [])
        return found.values()


def _check_range(text: str) -> None:
    if not fits_float(text):
        raise ValueError("out of the range of a float")
