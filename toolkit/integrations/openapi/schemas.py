"""Converts a document's Schema Objects to JSON Schema 2020-12, with each `$ref` pointing into `$defs`."""

import re
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from toolkit.integrations.openapi.discriminators import Families, Variant, union_keyword
from toolkit.integrations.openapi.document import Document, Fields, properties_of, required_in
from toolkit.schema.compile import PATTERN_BYTES, pattern_compiles
from toolkit.schema.drafts import upgrade_node
from toolkit.schema.loading import MAX_BYTES, MAX_LEVELS, TOO_LARGE, InvalidSchema, load_object
from toolkit.schema.types import Schema, or_null, without
from toolkit.schema.walk import BY_NAME, FOR_ITSELF, FOR_MEMBERS

DEFS = "#/$defs/"
TOO_DEEP = f"its schemas are nested too deeply, past the limit of {MAX_LEVELS} levels."
SMALL_PATTERN_BYTES = 100_000
_ANNOTATIONS = ("description", "default", "examples", "deprecated")
SUBSCHEMAS = {*FOR_ITSELF, *FOR_MEMBERS, "contentSchema"}
# Any other keyword costs tokens and tells a model nothing, or makes no sense outside its document.
_KEPT = {
    *(*_ANNOTATIONS, "type", "format", "enum", "const", "pattern", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("required", "dependentRequired", "minProperties", "maxProperties"),
    *("contentEncoding", "contentMediaType"),
}
_MAY_HIDE = {"$ref", "allOf", "properties", "required"}  # a schema with none of these hides nothing
_SAME_OBJECT = {"allOf", "anyOf", "oneOf", "then", "else"}
_FIRST_LEVEL = 3  # a tool's schema, its `properties`, and one of those
_NONE: frozenset[str] = frozenset()


class _Source(NamedTuple):
    """What a definition is made from."""

    node: Any
    hidden: frozenset[str]  # properties that the referring schema marks as read-only or write-only
    is_base: bool  # a subtype extends it, so it has only its own rules, without the union of its subtypes


class SchemaConverter:
    """Converts each definition once, when it is first asked for. Raises `ValueError` past the limits.

    Args:
        document: Holds the schemas.
        hide: The flag of the properties to leave out: `readOnly` for requests, `writeOnly` for responses.
    """

    def __init__(self, document: Document, hide: Literal["readOnly", "writeOnly"]) -> None:
        self._document = document
        self._hide = hide
        self._families = Families(document)
        self._refs: dict[tuple[int, frozenset[str], bool], str] = {}
        self._sources: dict[str, _Source] = {}
        self._definitions: dict[str, Any] = {}
        self._faults: dict[str, str] = {}
        self._bytes_left = MAX_BYTES  # for one schema, since YAML's aliases can make a small file huge

    def convert(self, node: Any) -> Schema:
        """Convert the schema of a parameter or a body, with a reference at its top written out."""
        self._bytes_left = MAX_BYTES
        schema = self._convert(node, _FIRST_LEVEL)
        for _ in range(MAX_LEVELS):
            if not (
                isinstance(schema, dict) and "$ref" in schema and schema.keys() <= {"$ref", *_ANNOTATIONS}
            ):
                break
            annotations = without(schema, {"$ref"})
            schema = _as_object(self.definition(schema["$ref"])) | annotations
        return _as_object(schema)

    def describe(self, schema: Schema, *holders: Fields) -> Schema:
        """Add what stands beside a schema in a Parameter, Request Body or Media Type Object."""
        schema = schema.copy()
        for fields in holders:
            if description := fields.get("description"):
                schema["description"] = str(description)
            if fields.get("deprecated") is True:
                schema["deprecated"] = True
            if "example" in fields or "examples" in fields:
                self._bytes_left = MAX_BYTES
                schema |= self._examples(fields)
        return schema

    def definition(self, ref: str) -> Any:
        """Return the schema that a converted `$ref` points to."""
        if ref in self._faults:
            raise ValueError(self._faults[ref])
        if ref not in self._definitions:
            node, hidden, is_base = self._sources[ref]
            self._bytes_left = MAX_BYTES
            try:
                self._definitions[ref] = self._convert(node, _FIRST_LEVEL, hidden, node, is_base)
            except ValueError as fault:
                self._faults[ref] = str(fault)
                raise
        return self._definitions[ref]

    def _convert(
        self,
        given: Any,
        level: int,
        hidden: frozenset[str] = _NONE,
        definition: Schema | None = None,
        is_base: bool = False,
    ) -> Any:
        """Convert one schema.

        Args:
            given: As the document has it.
            level: Its depth in the tool's schema.
            hidden: The properties to leave out, because another part of the same object hides them.
            definition: The named schema that it is, or is a part of by `allOf`.
            is_base: Whether to ignore its discriminator.
        """
        if not isinstance(given, dict):
            return self._copy_data(given)
        if level > MAX_LEVELS:
            raise ValueError(TOO_DEEP)
        node = given
        if "nullable" in node:  # it is applied last, around all else
            node = {keyword: value for keyword, value in node.items() if keyword != "nullable"}
        node = upgrade_node(node, ref_overrides_siblings=self._document.has_old_schemas)
        if not _MAY_HIDE.isdisjoint(node) and node.keys() != {"$ref"}:
            hidden |= self._hidden_by(given)
        union = union_keyword(node) if "discriminator" in node else None

        schema: Schema = {}
        for keyword, value in node.items():
            if keyword in _KEPT:
                schema[keyword] = self._copy_data(value)
            elif keyword == "$ref":
                subtype = None if definition is given else definition
                schema[keyword] = self._reference(given, hidden, subtype)
            elif keyword in SUBSCHEMAS and keyword != union:
                schema[keyword] = self._convert_subschemas(keyword, value, level, hidden, definition)
        self._count_bytes(2 + 6 * len(schema))

        if "discriminator" in node and not is_base:
            variants = self._families.variants(given)
            _add_union(schema, [self._convert_variant(each, level + 2, hidden) for each in variants])
        if hidden and "required" in schema:
            schema["required"] = [name for name in required_in(schema) if name not in hidden]
        if "example" in node and "examples" not in schema:
            schema |= self._examples(node)
        if "pattern" in schema:
            _describe_foreign_pattern(schema)
        if self._hide == "writeOnly" and "oneOf" in schema:  # a real reply often fits several branches
            _add_union(schema, schema.pop("oneOf"))
        if given.get("nullable") is True or given.get("x-nullable") is True:
            return (
                or_null(schema, outside=_ANNOTATIONS, type_list=True)
                if schema.keys() - _ANNOTATIONS
                else schema
            )
        return schema

    def _convert_subschemas(
        self, keyword: str, value: Any, level: int, hidden: frozenset[str], definition: Schema | None
    ) -> Any:
        """Convert the schemas under a keyword."""
        if keyword in BY_NAME and isinstance(value, dict):
            names = [name for name in value if keyword != "properties" or str(name) not in hidden]
            return {self._copy_data(str(name)): self._convert(value[name], level + 2) for name in names}
        hidden = hidden if keyword in _SAME_OBJECT else _NONE
        definition = definition if keyword == "allOf" else None
        if isinstance(value, list):
            return [self._convert(each, level + 2, hidden, definition) for each in value]
        return self._convert(value, level + 1, hidden)

    def _convert_variant(self, variant: Variant, level: int, hidden: frozenset[str]) -> Any:
        if variant.is_base:
            schema = {"$ref": self._reference(variant.node, hidden, self._document.target(variant.node))}
        else:
            schema = self._convert(variant.node, level, hidden)
        rules = self._convert(variant.tag_rules, level, hidden)
        if not rules:
            return schema
        return schema | rules if schema.keys().isdisjoint(rules) else {"allOf": [schema, rules]}

    def _reference(self, node: Schema, hidden: frozenset[str], subtype: Schema | None) -> str:
        """Give the `$ref` of a target's definition. `subtype` is the definition that extends the target."""
        target = self._document.target(node)
        is_base = False
        if subtype is not None and isinstance(target, dict) and "discriminator" in target:
            is_base = subtype is target or self._families.is_variant(subtype, target)
        if hidden:  # keep only the names that change the target, so that most references share it
            parts = self._document.all_of(target, [*_SAME_OBJECT])
            named = {str(name) for part in parts for name in (*properties_of(part), *required_in(part))}
            hidden = (hidden & named) - self._hidden_by(target)
        key = (id(target), hidden, is_base)
        if key not in self._refs:
            name = re.sub(r"[^\w.-]", "_", node["$ref"].rpartition("/")[2], flags=re.ASCII)
            ref = DEFS + name + ("_base" if is_base else "")
            while ref in self._sources:
                ref += f"_{len(self._sources)}"
            self._refs[key] = ref
            self._sources[ref] = _Source(target, hidden, is_base)
        return self._refs[key]

    def _hidden_by(self, node: Any) -> set[str]:
        """Name the properties to leave out, even where they are `required`."""
        all_of = self._document.all_of
        return {
            str(name)
            for part in all_of(node)
            for name, member in properties_of(part).items()
            for member_part in all_of(member)
            if member_part.get(self._hide) is True
        }

    def _examples(self, fields: Fields) -> Schema:
        """Give the `example`, or the first of the named `examples`. One that cannot be read is no fault."""
        with suppress(ValueError):
            example = fields.get("example")
            if example is None and isinstance(fields.get("examples"), dict):
                first = self._document.resolve(next(iter(fields["examples"].values()), {}))
                example = first.get("dataValue", first.get("value"))
            if example is not None:
                return {"examples": [self._copy_data(example)]}
        return {}

    def _copy_data(self, value: Any) -> Any:
        """Copy a value that is no schema, as plain JSON."""
        kind = type(value)
        if kind is str:
            self._bytes_left -= len(value)
        elif kind is list and all(type(item) is str for item in value):
            self._count_bytes(len(value) + sum(map(len, value)))
            return value.copy()
        elif kind is not int and kind is not bool:
            try:
                value = load_object({"value": value})["value"]
            except InvalidSchema as fault:
                raise ValueError(f"a value in its schema {fault}.") from None
            self._count_bytes(len(repr(value)) // 2)
        return value

    def _count_bytes(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ValueError(f"its schema {TOO_LARGE}.")


def _add_union(schema: Schema, branches: list[Any]) -> None:
    """`anyOf` is enough for variants, which the server tells apart by their tag."""
    if "anyOf" in schema:
        schema["allOf"] = [*schema.get("allOf", ()), {"anyOf": branches}]
    elif branches:
        schema["anyOf"] = branches


def _describe_foreign_pattern(schema: Schema) -> None:
    """A pattern in the dialect of the server's own language is left for the server to check."""
    pattern = schema["pattern"]
    limits = (SMALL_PATTERN_BYTES, PATTERN_BYTES // 5)  # the small one first, since that answer is cached
    if not (isinstance(pattern, str) and any(pattern_compiles(pattern, limit) for limit in limits)):
        del schema["pattern"]
        schema["description"] = f"{schema.get('description', '')}\nIt must match {pattern}".lstrip()


def _as_object(schema: Any) -> Schema:
    return schema if isinstance(schema, dict) else {"allOf": [schema]}
