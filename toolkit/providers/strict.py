"""Rewrite any JSON Schema in the subset that a provider's strict mode takes.

The executor still validates against the original. So a constraint that a dialect cannot say becomes words in
the description, and an object or array that it cannot say is offered as JSON text, which the executor reads.
"""

import json
import re
from contextlib import suppress
from typing import Any

from toolkit.errors import Problem, ToolDefinitionError
from toolkit.providers.dialects import DIALECTS, Dialect
from toolkit.providers.wire import Json
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import ALL_TYPES, any_of, or_null, type_of
from toolkit.schema.walk import DEFINITIONS, subschemas

NO_MEANING = {*DEFINITIONS, "title", "$schema", "$id", "$anchor", "$comment", "discriminator"}
CONDITIONS = {"allOf", "anyOf", "oneOf", "$ref", "if", "then", "else", "dependentSchemas", "dependencies"}
OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "patternProperties")
CONTAINERS = {"object", "array"}
HINT = "Give it a narrower type, or leave strict mode off."

# How a description quotes a schema, on a line of its own. Saved schemas have these words too.
_WHOLE_SCHEMA = "JSON Schema: "
_DEFINED_AS = " is "
_QUOTE = re.compile(rf"({_WHOLE_SCHEMA}|#/(\$defs|definitions)/([^/ ]*){_DEFINED_AS}|)(\{{.*\}})")


class Unsupported(Exception):
    """The dialect cannot express this value. The nearest object or array around it may go as text."""


class Recursive(Exception):
    """The dialect has no recursion."""


def make_strict(tool: str, schema: Json, dialect: str, null_clears: bool = False) -> Json:
    """Return the strict form of a tool's parameters, or raise `ToolDefinitionError`."""
    rewrite = _Rewrite(schema, DIALECTS[dialect], null_clears)
    try:
        strict = rewrite.root()
        reasons = list(rewrite.dialect.excesses(strict))
    except Unsupported as error:
        reasons = [str(error)]
    except RecursionError:
        reasons = ["its definitions are nested too deeply"]
    problems = [
        f"Parameter {name!r} in tool '{tool}' cannot be strict: {why}." for name, why in rewrite.refused
    ]
    problems += [f"Tool '{tool}' cannot be strict: {why}." for why in reasons]
    if problems:
        raise ToolDefinitionError(*(Problem(problem, HINT, tool) for problem in problems))
    return strict


def undo_strict(strict: Json) -> Json:
    """Put back, in place, the constraints that strict mode could only quote in descriptions."""
    for node in list(subschemas(strict)):
        lines = node.get("description", "").split("\n")
        while lines and (quote := _QUOTE.fullmatch(lines[-1])):
            lead, section, name, text = quote.groups()
            schema = None
            with suppress(ValueError):
                schema = json.loads(text)
            if schema is None or (not lead and "type" in schema):  # the author's own words
                break
            lines.pop()
            if section:
                known = strict.setdefault(section, {})
                known[name] = {"anyOf": [known[name], schema]} if name in known else schema
                continue
            if "default" in schema:
                node["default"] = schema["default"]
            for branch in node.get("anyOf", [node]):
                if branch.get("type") != "null":
                    if lead:  # the value went as JSON text
                        branch.pop("type", None)
                    branch.update(schema | branch)
        node["description"] = "\n".join(lines)
    return strict


class _Rewrite:
    """One schema's rewriting. Each definition is rewritten once and stays a `$ref`, so the work is linear."""

    def __init__(self, schema: Json, dialect: Dialect, null_clears: bool) -> None:
        self.schema = schema
        self.null_clears = null_clears
        self.dialect = dialect
        self.resolver = RefResolver(schema)
        self.refused: list[tuple[str, str]] = []
        self.names: dict[str, str] = {}  # by $ref
        self.definitions: dict[str, Json | Exception | None] = {}  # by name; None while under way
        self.quoted: list[str] = []  # the $refs that descriptions mention
        self.texts = 0  # goes up at each value that is offered as JSON text
        self.texts_in: dict[str, bool] = {}  # by $ref

    def root(self) -> Json:
        node = self.schema
        if "$ref" in node and not node.get("properties"):
            target = self.target(node["$ref"])
            if isinstance(target, dict):
                node = target | {key: value for key, value in node.items() if key != "$ref" and value != {}}
        rest = _meaningful(node)
        rest.pop("type", None)
        strict = self.describe(self.object(rest, root=True), rest)
        self.explain_references(strict)
        if used := self.used_definitions(strict):
            strict["$defs"] = used
        return strict

    def value(self, node: Any) -> Json:
        """Rewrite a property or an item, as JSON text if need be."""
        try:
            return self.say(node)
        except Unsupported:
            kinds = self.resolver.types(node)
            if not kinds:
                raise Unsupported("no value fits it") from None
            if kinds == ALL_TYPES:
                raise Unsupported("it takes any JSON") from None
            if "string" in kinds and kinds & CONTAINERS:
                raise Unsupported("it would go as JSON text, which it could not tell from a string") from None
        rest = _meaningful(node)
        words = [rest.pop("description", "")]
        if containers := sorted(kinds & CONTAINERS):
            words.append(f"Write the JSON {' or '.join(containers)} as a string.")
            kinds = kinds - CONTAINERS | {"string"}
            self.texts += 1
        words.append(_WHOLE_SCHEMA + self.quote(rest))
        return _any_of([{"type": kind} for kind in sorted(kinds)]) | {"description": _join(words)}

    def say(self, node: Any) -> Json:
        if not isinstance(node, dict):
            raise Unsupported
        rest = _meaningful(node)  # each step takes out the keywords that it has said
        conditions = CONDITIONS.intersection(rest)
        if not conditions or "properties" in rest or "items" in rest or "enum" in rest:
            return self.describe(_any_of(self.by_type(rest)), rest)
        keyword = conditions.pop()
        if conditions or "required" in rest or (keyword == "allOf" and len(rest[keyword]) > 1):
            raise Unsupported
        rest.pop("type", None)
        if keyword == "$ref":
            return self.describe(self.reference(rest.pop(keyword)), rest)
        if keyword not in ("allOf", "anyOf", "oneOf"):
            raise Unsupported
        return self.describe(self.union(rest.pop(keyword)), rest)

    def union(self, branches: list[Any]) -> Json:
        texts = self.texts
        strict = _any_of([self.say(branch) for branch in branches if branch is not False])
        if self.texts > texts and self.overlap(branches):
            raise Unsupported  # JSON text inside one branch could pass for a string inside another
        return strict

    def overlap(self, branches: list[Any]) -> bool:
        """Tell whether a union has two arrays, or two objects that no tag tells apart."""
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

    def target(self, ref: str) -> Any:
        return self.resolver.target({"$ref": ref}, True)

    def by_type(self, rest: Json) -> list[Json]:
        """Return one branch for each JSON type that the schema names."""
        if "const" in rest:
            rest["enum"] = [rest.pop("const")]
        declared = rest.pop("type", None)
        kinds = [declared] if isinstance(declared, str) else declared
        choices: dict[str, list[Any]] = {}
        for choice in rest.get("enum", ()):
            kind = type_of(choice)
            if kind == "integer" and "number" in (kinds or ()):
                kind = "number"
            if not kinds or kind in kinds:
                choices.setdefault(kind, []).append(choice)
        if CONTAINERS.intersection(choices):
            raise Unsupported
        if choices:
            del rest["enum"]
            return [{"type": k} if k == "null" else {"type": k, "enum": v} for k, v in choices.items()]
        kinds = kinds or [kind for kind, key in (("object", "properties"), ("array", "items")) if key in rest]
        return [self.of_type(kind, rest) for kind in kinds]

    def of_type(self, kind: str, rest: Json) -> Json:
        if kind == "object":
            return self.object(rest)
        strict: Json = {"type": kind}
        if kind == "array":
            if "prefixItems" in rest or not isinstance(rest.get("items"), dict):
                raise Unsupported
            strict["items"] = self.value(rest.pop("items"))
        for keyword in [
            keyword for keyword, value in rest.items() if self.dialect.says(kind, keyword, value)
        ]:
            strict[keyword] = rest.pop(keyword)
        return strict

    def object(self, rest: Json, root: bool = False) -> Json:
        required = dict.fromkeys(rest.pop("required", ()), True)
        properties = rest.pop("properties", {})
        if _needs_other_keys(properties, rest, root):
            raise Unsupported("its schema leaves the names of its parameters open")
        for keyword in OTHER_KEYS:
            rest.pop(keyword, None)
        said = {}
        for name, node in (properties | {key: True for key in required if key not in properties}).items():
            if node is False and name not in required:
                continue
            needs_null = name not in required and not self.dialect.optional_keys
            try:
                if needs_null and self.null_clears and "null" in self.resolver.types(node):
                    raise Unsupported("it could not be left out, and null would clear it")
                said[name] = self.value(node)
            except (Unsupported, Recursive) as error:
                if not root:
                    raise
                self.refused.append((name, str(error)))
                continue
            if needs_null:
                said[name] = or_null(said[name], outside=["description"])
        names = [name for name in said if name in required or not self.dialect.optional_keys]
        return {"type": "object", "properties": said, "required": names, "additionalProperties": False}

    def reference(self, ref: str) -> Json:
        if ref not in self.names:
            name = re.sub(r"[^\w.-]", "_", ref.rpartition("/")[2], flags=re.ASCII)
            while name in self.definitions:
                name += f"_{len(self.names)}"
            self.names[ref], self.definitions[name] = name, None
            texts = self.texts
            try:
                self.definitions[name] = self.say(self.target(ref))
            except (Unsupported, Recursive) as error:
                self.definitions[name] = error
            self.texts_in[ref] = self.texts > texts
        self.texts += self.texts_in.get(ref, False)
        definition = self.definitions[self.names[ref]]
        if isinstance(definition, Exception):
            raise definition.with_traceback(None)
        if definition is None and not self.dialect.recursion:
            raise Recursive("it is recursive")
        return {"$ref": f"#/$defs/{self.names[ref]}"}

    def used_definitions(self, strict: Json) -> Json:
        used: Json = {}
        waiting = [strict]
        while waiting:
            for node in subschemas(waiting.pop()):
                name = node.get("$ref", "").rpartition("/")[2]
                if "$ref" in node and name not in used:
                    definition = self.definitions[name]
                    if not isinstance(definition, dict):  # it failed after a part of it had referred to it
                        raise Unsupported(f"its recursive definition {name!r} takes free-form JSON")
                    used[name] = definition
                    waiting.append(definition)
        return used

    def describe(self, strict: Json, rest: Json) -> Json:
        """Add the description, and in it the keywords that are left unsaid."""
        words = [rest.pop("description", ""), strict.get("description", "")]
        if rest:
            words.append(self.quote(rest))
        if not any(words):
            return strict
        return ({"anyOf": [strict]} if "$ref" in strict else strict) | {"description": _join(words)}

    def quote(self, schema: Any) -> str:
        self.quoted += [node["$ref"] for node in subschemas(schema) if isinstance(node.get("$ref"), str)]
        return json.dumps(schema, ensure_ascii=False, separators=(",", ":"))

    def explain_references(self, strict: Json) -> None:
        """Spell out, once each, the definitions that descriptions mention."""
        lines = {}
        for ref in self.quoted:  # grows as definitions mention others
            if ref not in lines:
                target = self.target(ref)
                lines[ref] = ref + _DEFINED_AS + self.quote(_meaningful(target) if target else target)
        if lines:
            strict["description"] = _join([strict.get("description", ""), *lines.values()])


def _meaningful(node: Any) -> Json:
    kept = {} if node is True else {key: value for key, value in node.items() if key not in NO_MEANING}
    if kept.get("default", True) is None:
        del kept["default"]
    return kept


def _needs_other_keys(properties: Json, rest: Json, root: bool) -> bool:
    """Tell whether closing an object would shut out keys that its author meant it to have."""
    for node in subschemas({key: rest[key] for key in CONDITIONS.intersection(rest)}):
        keys = [*node.get("properties", ()), *node.get("required", ())]
        if "$ref" in node or any(key not in properties for key in keys):
            return True
    others = [rest[keyword] for keyword in OTHER_KEYS if keyword in rest]
    if root and properties:  # it cannot go as text, so a mere leave to add keys gives way
        return any(other and other is not True for other in others)
    return any(other is not False for other in others) if others else not (properties or root)


def _any_of(branches: list[Json]) -> Json:
    if not branches:
        raise Unsupported
    return any_of(branches)


def _join(words: list[str]) -> str:
    return "\n".join(filter(None, words))
