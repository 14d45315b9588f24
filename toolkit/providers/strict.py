"""Rewrites a fitted schema in the smaller subset that a provider's strict mode takes.

The executor still validates against the original. So a rule that strict mode lacks moves into the
description, and an object or array that it cannot express goes as a string of JSON, to be parsed later.
"""

from typing import Any, NamedTuple

from toolkit.errors import Problem
from toolkit.providers.fit import fit
from toolkit.providers.notes import AS_STRING, DEFINED_AS, WHOLE_SCHEMA, join_lines, quote
from toolkit.providers.strict_dialects import STRICT_DIALECTS, StrictDialect
from toolkit.providers.wire import Json
from toolkit.schema.combine import NOTHING
from toolkit.schema.refs import REF_PREFIX, RefResolver, reachable
from toolkit.schema.types import (
    ALL_TYPES,
    any_of,
    choices_in,
    declared_types,
    only,
    or_null,
    type_of,
    without,
)
from toolkit.schema.walk import FOR_ITSELF, FOR_MEMBERS, FOR_OTHER_KEYS, refs_in, under

_DROPPED = {"$defs", "title", "$comment", "discriminator"}
_COMBINATORS = {"$ref", *FOR_ITSELF} - {"not"}
_CONTAINERS = {"object", "array"}
_IMPLIED_TYPES = {"properties": "object", "items": "array"}
_HINT = 'Give it a narrower type, or pass strict="auto".'


class StrictForm(NamedTuple):
    """A tool's strict schema, or the reasons why it has none."""

    schema: Json | None
    reasons: list[tuple[str | None, str]]  # each with its parameter's name, or None for the whole tool

    def problems(self, tool: str) -> list[Problem]:
        problems = []
        for parameter, reason in self.reasons:
            subject = f"Tool '{tool}'" if parameter is None else f"Parameter {parameter!r} in tool '{tool}'"
            problems.append(Problem(f"{subject} cannot be strict: {reason}.", _HINT, tool))
        return problems


def make_strict(schema: Json, dialect: str, null_is_a_value: bool = False) -> StrictForm:
    """Fit a tool's parameters and make them strict.

    `null_is_a_value` says that a key which takes null is not skipped by sending null, as in a PATCH.
    """
    form = _StrictWriter(fit(schema), STRICT_DIALECTS[dialect], null_is_a_value).run()
    if form.reasons and "$defs" in schema:  # it may be within the limits if each definition counts once
        shared = _StrictWriter(fit(schema, max_growth=0), STRICT_DIALECTS[dialect], null_is_a_value).run()
        return form if shared.reasons else shared
    return form


class _Unsupported(Exception):
    """The dialect cannot express this value. The nearest object or array around it may go as a string."""


class _Recursive(Exception):
    """The dialect has no recursion."""


class _StrictWriter:
    """Rewrites one schema. Each definition is rewritten once and stays a `$ref`, so the work is linear.

    `rest` holds a node's keywords. Each method removes those that it expresses, and what is left is quoted.
    """

    def __init__(self, schema: Json, dialect: StrictDialect, null_is_a_value: bool) -> None:
        self.schema = schema
        self.dialect = dialect
        self.null_is_a_value = null_is_a_value
        self.resolver = RefResolver(schema)
        self.reasons: list[tuple[str | None, str]] = []
        self.definitions: dict[str, Json | Exception | None] = {}  # by `$ref`; None while under way
        self.quoted_refs: list[str] = []
        self.json_strings = 0  # goes up at each value that is offered as a string of JSON
        self.has_json_string: dict[str, bool] = {}  # by `$ref`

    def run(self) -> StrictForm:
        try:
            strict = self.root()
        except _Unsupported as error:
            return StrictForm(None, [*self.reasons, (None, str(error))])
        except RecursionError:
            return StrictForm(None, [(None, "its definitions are nested too deeply")])
        self.reasons += [(None, reason) for reason in self.dialect.exceeded_limits(strict)]
        return StrictForm(None if self.reasons else strict, self.reasons)

    def root(self) -> Json:
        rest = _keywords(self.schema)
        del rest["type"]
        strict = self.described(self.object(rest, is_root=True), rest)
        self.quote_definitions(strict)
        if used := self.used_definitions(strict):
            strict["$defs"] = used
        return strict

    def member(self, node: Json) -> Json:
        """Rewrite a property or an item, as a string of JSON if need be."""
        try:
            return self.rewrite(node)
        except _Unsupported:
            kinds = self.resolver.types(node)
            if not kinds or _is_nothing(node):
                raise _Unsupported("no value fits it") from None
            if kinds == ALL_TYPES:
                raise _Unsupported("it takes any JSON") from None
            if "string" in kinds and kinds & _CONTAINERS:
                reason = "it would go as JSON text, which it could not tell from a string"
                raise _Unsupported(reason) from None
        rest = _keywords(node)
        lines = [rest.pop("description", "")]
        if containers := sorted(kinds & _CONTAINERS):
            lines.append(AS_STRING.format(" or ".join(containers)))
            kinds = kinds - _CONTAINERS | {"string"}
            self.json_strings += 1
        lines.append(WHOLE_SCHEMA + self.quote(rest))
        return _any_of([{"type": kind} for kind in sorted(kinds)]) | {"description": join_lines(*lines)}

    def rewrite(self, node: Json) -> Json:
        """Express a schema as it is, or raise `_Unsupported`."""
        rest = _keywords(node)
        combinators = _COMBINATORS.intersection(rest)
        if not combinators or "properties" in rest or rest.get("items") or "enum" in rest:
            return self.described(_any_of(self.branch_for_each_type(rest)), rest)
        keyword = combinators.pop()
        if combinators or "required" in rest or (keyword == "allOf" and len(rest[keyword]) > 1):
            raise _Unsupported
        rest.pop("type", None)
        rest.pop("items", None)  # the empty one that fitting adds
        if keyword == "$ref":
            return self.described(self.reference(rest.pop(keyword)), rest)
        if keyword not in ("allOf", "anyOf", "oneOf"):
            raise _Unsupported
        return self.described(self.union(rest.pop(keyword)), rest)

    def union(self, branches: list[Json]) -> Json:
        before = self.json_strings
        branches = [branch for branch in branches if not _is_nothing(branch)]
        strict = _any_of([self.rewrite(branch) for branch in branches])
        if self.json_strings > before and self.is_ambiguous(branches):
            raise _Unsupported  # a string of JSON in one branch could pass for a plain string in another
        return strict

    def is_ambiguous(self, branches: list[Json]) -> bool:
        """Say whether a union has two arrays, or two objects that no tag tells apart."""
        if sum("array" in self.resolver.types(branch) for branch in branches) > 1:
            return True
        tags = [self.resolver.tags(each) for each in branches if "object" in self.resolver.types(each)]
        if len(tags) < 2:
            return False
        for name in set(tags[0]).intersection(*tags):
            values = [value for own in tags for value in own[name]]
            if len(set(values)) == len(values):
                return False
        return True

    def branch_for_each_type(self, rest: Json) -> list[Json]:
        kinds = declared_types(rest)
        rest.pop("type", None)
        choices: dict[str, list[Any]] = {}  # by type
        for choice in choices_in(rest) or ():
            kind = "number" if type_of(choice) == "integer" and "number" in kinds else type_of(choice)
            if not kinds or kind in kinds:
                choices.setdefault(kind, []).append(choice)
        if _CONTAINERS.intersection(choices):
            raise _Unsupported
        if not choices:
            implied = [kind for keyword, kind in _IMPLIED_TYPES.items() if keyword in rest]
            return [self.of_type(kind, rest) for kind in kinds or implied]
        if not all(map(self.dialect.takes_literal, choices.get("string", ()))):
            return [{"type": kind} for kind in choices]
        rest.pop("const", None)
        rest.pop("enum", None)
        return [
            {"type": kind} if kind == "null" else {"type": kind, "enum": choices[kind]} for kind in choices
        ]

    def of_type(self, kind: str, rest: Json) -> Json:
        if kind == "object":
            return self.object(rest)
        strict: Json = {"type": kind}
        if kind == "array":
            if "prefixItems" in rest or not isinstance(rest.get("items"), dict):
                raise _Unsupported
            strict["items"] = self.member(rest.pop("items"))
        for keyword in list(rest):
            if self.dialect.takes_keyword(kind, keyword, rest[keyword]):
                strict[keyword] = rest.pop(keyword)
        return strict

    def object(self, rest: Json, is_root: bool = False) -> Json:
        required = dict.fromkeys(rest.pop("required", ()))
        properties = rest.pop("properties", {})
        if _needs_other_keys(properties, rest, is_root):
            raise _Unsupported("its schema leaves the names of its parameters open")
        for keyword in FOR_OTHER_KEYS:
            rest.pop(keyword, None)
        members = {}
        undescribed: Json = {name: {} for name in required if name not in properties}
        for name, node in (properties | undescribed).items():
            if _is_nothing(node) and name not in required:
                continue
            try:
                members[name] = self.property(name, node, name in required)
            except (_Unsupported, _Recursive) as error:
                if not is_root:
                    raise
                self.reasons.append((name, str(error)))
        names = [name for name in members if name in required or not self.dialect.has_optional_keys]
        return {"type": "object", "properties": members, "required": names, "additionalProperties": False}

    def property(self, name: str, node: Json, is_required: bool) -> Json:
        if not self.dialect.takes_literal(name):
            raise _Unsupported("its name has a quotation mark or a line break")
        if is_required or self.dialect.has_optional_keys:
            return self.member(node)
        # Every key must be sent, so the model skips one by sending null.
        if self.null_is_a_value and "null" in self.resolver.types(node):
            raise _Unsupported("it could not be left out, and null would clear it")
        return or_null(self.member(node), outside=["description"])

    def reference(self, ref: str) -> Json:
        if ref not in self.definitions:
            self.definitions[ref] = None
            before = self.json_strings
            try:
                self.definitions[ref] = self.rewrite(self.target(ref))
            except (_Unsupported, _Recursive) as error:
                self.definitions[ref] = error
            self.has_json_string[ref] = self.json_strings > before
        self.json_strings += self.has_json_string.get(ref, False)
        definition = self.definitions[ref]
        if isinstance(definition, Exception):
            raise definition.with_traceback(None)
        if definition is None and not self.dialect.has_recursion:
            raise _Recursive("it is recursive")
        return {"$ref": ref}

    def target(self, ref: str) -> Json:
        definition: Json = self.schema["$defs"][ref.removeprefix(REF_PREFIX)]
        return definition

    def used_definitions(self, strict: Json) -> Json:
        used: Json = {}
        waiting = [strict]
        while waiting:
            for ref in refs_in(waiting.pop()):
                name = ref.removeprefix(REF_PREFIX)
                if name not in used:
                    definition = self.definitions[ref]
                    if not isinstance(definition, dict):  # it failed after a part of it had referred to it
                        raise _Unsupported(f"its recursive definition {name!r} takes free-form JSON")
                    used[name] = definition
                    waiting.append(definition)
        return used

    def described(self, strict: Json, rest: Json) -> Json:
        """Add the description, and quote in it the keywords that are left."""
        lines = [rest.pop("description", ""), strict.get("description", "")]
        if rest:
            lines.append(self.quote(rest))
        if not any(lines):
            return strict
        if "$ref" in strict:  # it may have nothing beside it
            strict = {"anyOf": [strict]}
        return strict | {"description": join_lines(*lines)}

    def quote(self, schema: Json) -> str:
        known = self.schema.get("$defs", ())  # under an unknown keyword, a `$ref` may point anywhere
        self.quoted_refs += [ref for ref in refs_in(schema) if ref.removeprefix(REF_PREFIX) in known]
        return quote(schema)

    def quote_definitions(self, strict: Json) -> None:
        """Spell out, once each, the definitions that the quotes refer to."""
        lines = {}
        for ref in self.quoted_refs:  # grows as definitions refer to others
            if ref not in lines:
                lines[ref] = ref + DEFINED_AS + self.quote(_keywords(self.target(ref)))
        if lines:
            strict["description"] = join_lines(strict.get("description"), *lines.values())


def _keywords(node: Json) -> Json:
    """Copy the keywords that are worth a model's reading."""
    kept = without(node, _DROPPED)
    if kept.get("default", True) is None:
        del kept["default"]
    return kept


def _is_nothing(node: Json) -> bool:
    return NOTHING.items() <= node.items()


def _needs_other_keys(properties: Json, rest: Json, is_root: bool) -> bool:
    """Say whether closing an object would shut out keys that its author meant it to have."""
    conditions = only(rest, _COMBINATORS)
    for node in reachable(conditions, lambda part: [*under(part, (*FOR_ITSELF, *FOR_MEMBERS))]):
        keys = [*node.get("properties", ()), *node.get("required", ())]
        if "$ref" in node or any(key not in properties for key in keys):
            return True
    others = [rest[keyword] for keyword in FOR_OTHER_KEYS if keyword in rest]
    if is_root and properties:  # the root cannot go as a string, so a bare `true` is given up
        return any(other and other is not True for other in others)
    if others:
        return any(other is not False for other in others)
    return not (properties or is_root)


def _any_of(branches: list[Json]) -> Json:
    if not branches:
        raise _Unsupported
    return any_of(branches)
