"""Makes pydantic's JSON Schema cheap to send and easy for a model to read."""

import re
from typing import Any

from pydantic_core import to_json

from toolkit.define.contract import DECIMAL_TEXT, INTEGER_TEXT, Schema
from toolkit.define.generator import Generator
from toolkit.define.outline import BY_NAME, FOR_ITSELF, FOR_MEMBERS, subschemas
from toolkit.define.shapes import UnfitType, can_show

MAX_PARTS = 20_000
_REF = "#/$defs/"
_PATHS_AND_IDS = r"[^.\[\],]*\.|:[^\[\],]*"  # in a core reference, such as "shop.Box:94[int]"
_HOLDS_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_ONE = {*FOR_ITSELF, *FOR_MEMBERS, "contentSchema"}.difference(_HOLDS_LIST, BY_NAME)
# pydantic leaves a constraint under its own name where it follows a union or a validator.
_RENAMED = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
    "oneOf": "anyOf",
}
_NOISE = ("title", "discriminator")
_SPECIAL = {"$ref", "default", "description", *_NOISE, *_HOLDS_ONE, *_HOLDS_LIST, *BY_NAME, *_RENAMED}


class Tidier:
    """Inlines all definitions but the recursive ones, whose names get `suffix`, and drops the noise."""

    def __init__(self, generator: Generator, core: Any, suffix: str) -> None:
        self.parts: list[Schema] = []  # the schema, its definitions, and all the schemas within them
        self.definitions: dict[str, Schema] = {}
        self._generator = generator
        self._suffix = suffix
        self._names: dict[str, str] = {}
        self._uses: dict[str, set[str]] = {}
        self._tagged: list[tuple[str, str]] = []  # definitions that must require a tag, once they are tidy
        self.schema = self._tidy(generator.generate_inner(core))
        for name, tag in self._tagged:
            self._require_tag(self.definitions[name], tag)

    def _follow(self, reference: Any) -> Schema:
        """Return a definition to put in a reference's place, or else the new reference."""
        definition = self._definition(reference)
        if not self._is_recursive(reference):
            return self._tidy(definition)  # type: ignore[no-any-return]
        if reference not in self._names:
            name = self._generator.normalize_name(re.sub(_PATHS_AND_IDS, "", reference.removeprefix(_REF)))
            name += self._suffix
            if name in self._names.values():  # another class has it
                name += f"-{len(self._names)}"
            self._names[reference] = name  # first, since the definition holds itself
            self.definitions[name] = self._tidy(definition)
        return {"$ref": _REF + self._names[reference]}

    def _definition(self, reference: Any) -> Schema:
        if (definition := self._generator.get_schema_from_definitions(reference)) is None:
            raise UnfitType(f"its schema refers to {reference!r}, which is not part of it")
        return definition

    def _is_recursive(self, reference: str) -> bool:
        reached: set[str] = set()
        edge = self._references(reference) if "definition-ref" in self._generator.features else set()
        while edge := edge - reached:
            reached |= edge
            edge = {further for each in edge for further in self._references(each)}
        return reference in reached

    def _references(self, reference: str) -> set[str]:
        if reference not in self._uses:
            parts = subschemas(self._definition(reference))
            self._uses[reference] = {part["$ref"] for part in parts if "$ref" in part}
        return self._uses[reference]

    def _tidy(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        if len(self.parts) >= MAX_PARTS:
            raise UnfitType(f"its schema would have more than {MAX_PARTS} parts")
        result: Schema = {}
        for written, value in schema.items():
            if written not in _SPECIAL:
                result[str(written)] = value
                continue
            keyword: str = _RENAMED.get(written) or written
            if keyword == "$ref":
                result = self._follow(value) | result
            elif keyword in _HOLDS_ONE:
                result[keyword] = self._tidy(value)
            elif keyword in _HOLDS_LIST:
                result[keyword] = [self._tidy(part) for part in value]
            elif keyword in BY_NAME:
                result[keyword] = {name: self._tidy(part) for name, part in value.items()}
            elif _says_something(written, value):
                result[keyword] = value
        if result.get("additionalProperties") == {}:
            result["additionalProperties"] = True
        if isinstance(tagging := schema.get("discriminator"), dict):
            self._require_tag(result, tagging["propertyName"])
        if "propertyNames" in result and (names := _as_keys(result.pop("propertyNames"))):
            result["propertyNames"] = names
            self.parts.append(names)
        self.parts.append(result)
        return result

    def _require_tag(self, schema: Schema, tag: str) -> None:
        """A tagged union needs its tag, even where the field has a default."""
        for branch in schema.get("anyOf", ()):
            self._require_tag(branch, tag)
        if "$ref" in schema and (pair := (schema["$ref"].removeprefix(_REF), tag)) not in self._tagged:
            self._tagged.append(pair)
        if "properties" in schema and tag not in schema.get("required", ()):
            schema["required"] = [tag, *schema.get("required", ())]


def _says_something(keyword: str, value: Any) -> bool:
    if keyword in _RENAMED:
        return isinstance(value, int | float)
    if keyword == "default":
        return can_show(value)
    return keyword not in _NOISE and (keyword, value) != ("description", "")


def _as_keys(schema: Schema) -> Schema:
    """Describe a dict's keys as the strings that they are in JSON."""
    kind = schema.get("type")
    if kind == "string":
        return {keyword: value for keyword, value in schema.items() if keyword != "type"}
    if "enum" in schema or kind == "boolean":
        choices = schema.get("enum", (True, False))
        return {"enum": [each if isinstance(each, str) else to_json(each).decode() for each in choices]}
    if kind in ("integer", "number"):
        return {"pattern": INTEGER_TEXT if kind == "integer" else DECIMAL_TEXT}
    if kind in ("array", "object"):
        raise UnfitType("the keys of a JSON object are strings")
    return {}
