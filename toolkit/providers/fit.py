"""Makes any JSON Schema fit what a provider takes.

The fitted schema may take more than the original, which the executor still enforces. Each rule that it leaves
out is said in a description.
"""

import math
from collections.abc import Callable, Collection
from typing import Any

from toolkit.names import is_parameter_name, parameter_aliases
from toolkit.providers.common_subset import ODD_PATTERN, is_simple, needs_no_fitting
from toolkit.providers.notes import ONE_OF, ORIGINAL_NAME, ROOT_RULES, add_note, note_rules, quote
from toolkit.providers.wire import Json
from toolkit.schema.combine import as_object
from toolkit.schema.drafts import upgrade_node
from toolkit.schema.edit import edit_properties
from toolkit.schema.flatten import CONDITIONS, flatten
from toolkit.schema.inline import MAX_GROWTH, Memo, inline_refs, recursive_refs
from toolkit.schema.refs import REF_PREFIX, RefResolver
from toolkit.schema.types import ALL_TYPES, declared_types, is_same_json, only, shared_type, without
from toolkit.schema.walk import FOR_OTHER_KEYS, IDENTIFIERS, item_schemas, map_subschemas, refs_in

DIALECTS = ("common", "gemini", "ollama")

_DROPPED = frozenset({*IDENTIFIERS, "$vocabulary", "definitions"})
# Loosening a schema within one of these would refuse valid values. So it is left out, with its dependents.
_NEED_EXACT_PARTS = {
    "not": ("not",),
    "if": ("if", "then", "else"),
    "maxContains": ("maxContains",),
    "unevaluatedProperties": ("unevaluatedProperties",),
    "unevaluatedItems": ("unevaluatedItems",),
}
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")  # they also depend on what a `$ref` points to
_OLLAMA_ROOT = ("type", "properties", "required", "$defs", "description")
_OLLAMA_PROPERTY = ("type", "description", "enum", "items")


def fit(
    schema: Json, dialect: str = "common", max_growth: int = MAX_GROWTH, memo: Memo | None = None
) -> Json:
    """Return a tool's parameters in a provider's dialect. The result shares parts with `schema`."""
    fitted = inline_refs(schema, max_growth, memo)
    if not needs_no_fitting(fitted):
        fitter = _GeminiFitter if dialect == "gemini" else _Fitter
        fitted = fitter(_as_one_object(fitted)).run()
    return _for_ollama(fitted) if dialect == "ollama" else fitted


def _as_one_object(schema: Json) -> Json:
    """Providers want the root to be one object that lists its properties, under plain names."""
    has_conditions = not CONDITIONS.isdisjoint(schema)
    names = [*schema.get("properties", ()), *schema.get("required", ())]
    aliases: dict[str, str] = {}
    if has_conditions or "dependentRequired" in schema or not all(map(is_parameter_name, names)):
        resolver = RefResolver(schema)
        if aliases := parameter_aliases(resolver.property_names(schema)):
            schema = edit_properties(resolver, aliases)
    rules: Json = {}
    if has_conditions:
        schema, rules = flatten(schema)
    root: Json = {"type": "object", "properties": {}} | schema
    for name, alias in aliases.items():
        member = {**as_object(root["properties"].get(alias, True))}
        add_note(member, ORIGINAL_NAME + (name if name.isprintable() else quote(name)))
        root["properties"] = root["properties"] | {alias: member}
    if aliases and "propertyNames" in root:  # an alias need not fit it
        note_rules(root, {"propertyNames": root.pop("propertyNames")})
    if rules:
        add_note(root, ROOT_RULES + quote(rules))
    return root


class _Fitter:
    """One walk over an inlined schema. Its methods change the walk's own copy of a node in place."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self.definitions: Json = root.get("$defs", {})
        self.rules_left_out = 0
        self.definitions_are_looser = False

    def run(self) -> Json:
        fitted = self.fit_root()
        # Only now is it known that a `$ref` may have been loosened.
        if self.rules_left_out and self.definitions:
            self.definitions_are_looser = True
            fitted = self.fit_root()
        return fitted

    def fit_root(self) -> Json:
        if not self.definitions:
            return self.fit(self.root)
        root = without(self.root, ["$defs"])
        definitions = {name: self.fit_definition(each) for name, each in self.definitions.items()}
        return self.fit(root) | {"$defs": definitions}

    def fit_definition(self, definition: Any) -> Json:
        return self.fit(definition)

    def fit(self, node: Any) -> Json:
        if not isinstance(node, dict):
            return as_object(node)
        if is_simple(node):
            return node
        node = upgrade_node(node)  # a pydantic field's own JSON Schema may be of an older draft
        fitted = self.map(node, self.fit)
        self.fit_keywords(fitted, node)
        return fitted

    def map(self, node: Json, change: Callable[[Any], Any]) -> Json:
        """Change the schemas within a node. If that loosens one, drop the rules that need it to be exact."""
        before = self.rules_left_out
        changed = map_subschemas(node, change, _DROPPED)
        if self.definitions_are_looser and "$ref" in node:
            self.rules_left_out += 1
        if self.rules_left_out == before:
            return changed
        if "oneOf" in node and "anyOf" in node:
            self.leave_out(changed, ["oneOf"], node)
        elif "oneOf" in node:
            changed["anyOf"] = changed.pop("oneOf")
            add_note(changed, ONE_OF)
        for keyword, group in _NEED_EXACT_PARTS.items():
            if keyword in node:
                self.leave_out(changed, group, node)
        return changed

    def fit_keywords(self, node: Json, original: Json) -> None:
        if "type" not in node and (kind := shared_type(node.get("enum", ()))):
            node["type"] = kind
        if "array" in declared_types(node) and not isinstance(node.get("items"), dict):
            if "unevaluatedItems" in node:  # `items` would take its place
                self.leave_out(node, ["unevaluatedItems"], original)
            _give_items(node)
        if "pattern" in node and ODD_PATTERN.search(node["pattern"]):
            self.leave_out(node, ["pattern"], original)
        if "patternProperties" in node and any(map(ODD_PATTERN.search, node["patternProperties"])):
            self.leave_out(node, FOR_OTHER_KEYS, original)
        if "$dynamicRef" in node:
            self.leave_out(node, ["$dynamicRef", *_UNEVALUATED], original)
        if "$ref" in node and node["$ref"].removeprefix(REF_PREFIX) not in self.definitions:
            self.leave_out(node, ["$ref", *_UNEVALUATED], original)

    def leave_out(self, node: Json, keywords: Collection[str], original: Json) -> None:
        """Move keywords into the description as they were. Notes within notes would double their escapes."""
        self.rules_left_out += 1
        present = [keyword for keyword in keywords if keyword in node]
        for keyword in present:
            del node[keyword]
        note_rules(node, {keyword: original[keyword] for keyword in present})


def _give_items(array: Json) -> None:
    """A tuple of one type becomes a list of that length. Any other array gets `items` that take anything."""
    leading, rest = item_schemas(array)
    if rest is False:
        array["maxItems"] = min(len(leading), array.get("maxItems", len(leading)))
    is_tuple = bool(leading) and array.get("maxItems", math.inf) <= len(leading)
    if is_tuple and all(is_same_json(each, leading[0]) for each in leading[1:]):
        array["items"] = array.pop("prefixItems")[0]
    else:
        array["items"] = {}


class _GeminiFitter(_Fitter):
    """Gemini lacks a few more keywords, and rejects a loop of `$ref`s that passes no optional value."""

    def __init__(self, root: Json) -> None:
        super().__init__(root)
        self.recursive = recursive_refs(root)

    def fit_keywords(self, node: Json, original: Json) -> None:
        if "const" in node:
            node["enum"] = [node.pop("const")]
        super().fit_keywords(node, original)
        if bounds := [keyword for keyword in ("exclusiveMinimum", "exclusiveMaximum") if keyword in node]:
            self.leave_out(node, bounds, original)
        if "$ref" in node and not node.keys() <= {"$ref", "description", "default"}:
            branch = {"$ref": node.pop("$ref")}  # it may have nothing else beside it
            keyword = "allOf" if "anyOf" in node else "anyOf"
            node[keyword] = [*node.get(keyword, ()), branch]

    def fit_definition(self, definition: Any) -> Json:
        return self.fit(self.open_loops(definition) if self.recursive else definition)

    def open_loops(self, node: Any) -> Any:
        """Make each property with a recursive `$ref` optional. Such a `$ref` elsewhere is left out."""
        if not isinstance(node, dict) or not self.is_recursive(node):
            return node
        may_be_empty = node.get("type") == "array" and not node.get("minItems")
        keywords = ("properties", "items") if may_be_empty else ("properties",)
        optional = {keyword: node[keyword] for keyword in keywords if keyword in node}
        opened = self.map(node | dict.fromkeys(optional, True), self.open_loops) | optional
        if opened.get("$ref") in self.recursive:
            self.leave_out(opened, ["$ref", *_UNEVALUATED], node)
        properties, required = node.get("properties", {}), node.get("required", ())
        if looping := [name for name in required if self.is_recursive(properties.get(name))]:
            self.leave_out(opened, ["required"], {"required": looping})
            opened["required"] = [name for name in required if not self.is_recursive(properties.get(name))]
        return opened

    def is_recursive(self, node: Any) -> bool:
        return not self.recursive.isdisjoint(refs_in(node))


def _for_ollama(root: Json) -> Json:
    """Ollama's client silently drops most keywords of the root and of each parameter."""
    resolver = RefResolver(root)
    fitted = only(root, _OLLAMA_ROOT)
    fitted["properties"] = {
        name: _ollama_parameter(each, resolver) for name, each in root["properties"].items()
    }
    rules = without(root, (*_OLLAMA_ROOT, "title"))
    if rules.get("additionalProperties") is False and "patternProperties" not in rules:
        del rules["additionalProperties"]  # a list of parameters implies it
    if rules:
        add_note(fitted, ROOT_RULES + quote(rules))
    return fitted


def _ollama_parameter(node: Json, resolver: RefResolver) -> Json:
    rules = without(node, ["title"])
    types = resolver.types(node)
    if "const" in rules and types:
        rules["enum"] = [rules.pop("const")]
    fitted = {keyword: rules.pop(keyword) for keyword in _OLLAMA_PROPERTY if keyword in rules}
    if "prefixItems" in rules and "items" in fitted:  # alone, it would apply to the leading items too
        rules["items"], fitted["items"] = fitted["items"], {}
    if "type" not in fitted and types and types != ALL_TYPES:  # the server reads a model's output by type
        names = sorted(types - {"integer"} if "number" in types else types)
        fitted["type"] = names[0] if len(names) == 1 else names
        if "array" in names:
            fitted.setdefault("items", {})
    note_rules(fitted, rules)
    return fitted
