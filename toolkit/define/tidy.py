"""Makes pydantic's JSON Schema cheap to send and easy for a model to read."""

from typing import Any

from pydantic_core import to_json

from toolkit.define.contract import DECIMAL_TEXT, INTEGER_TEXT, Schema
from toolkit.define.generator import UnfitType
from toolkit.define.outline import subschemas

MAX_PARTS = 20_000
_REF = "#/$defs/"
_HOLDS_ONE = ("items", "additionalProperties", "propertyNames", "contentSchema", "not")
_HOLDS_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_MAP = ("properties", "patternProperties", "$defs")
# pydantic leaves a constraint under its own name where it follows a union or a validator.
_RENAMED = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
    "oneOf": "anyOf",
}


def can_show(default: Any) -> bool:
    """Say whether a default is worth its tokens and is JSON, which has no NaN or infinity."""
    if isinstance(default, float | list | dict):
        return to_json(default) == to_json(default, inf_nan_mode="null")
    return default is not None


class Tidier:
    """Inlines all definitions but the recursive ones, whose names get `suffix`, and drops the noise."""

    def __init__(self, schema: Schema, suffix: str) -> None:
        self._definitions: dict[str, Schema] = schema.pop("$defs", {})
        self._uses = {name: _references(definition) for name, definition in self._definitions.items()}
        self._kept = {name: name + suffix for name in self._definitions if self._is_recursive(name)}
        self._parts = 0
        self._tagged: list[tuple[str, str]] = []  # definitions that must require a tag, once they are tidy
        self.schema = self._tidy(schema)
        self.definitions = {new: self._tidy(self._definitions[old]) for old, new in self._kept.items()}
        for name, tag in self._tagged:
            self._require_tag(self.definitions[name], tag)

    def _is_recursive(self, name: str) -> bool:
        reached: set[str] = set()
        edge = self._uses[name]
        while edge := edge - reached:
            reached |= edge
            edge = {further for each in edge for further in self._uses[each]}
        return name in reached

    def _tidy(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise UnfitType(f"its schema would have more than {MAX_PARTS} parts")
        result: Schema = {}
        for written, value in schema.items():
            keyword = _RENAMED.get(str(written), str(written))
            if keyword == "$ref":
                name = value.removeprefix(_REF)
                kept = self._kept.get(name)
                result = ({"$ref": _REF + kept} if kept else self._tidy(self._definitions[name])) | result
            elif keyword in _HOLDS_ONE:
                result[keyword] = self._tidy(value)
            elif keyword in _HOLDS_LIST:
                result[keyword] = [self._tidy(part) for part in value]
            elif keyword in _HOLDS_MAP:
                result[keyword] = {name: self._tidy(part) for name, part in value.items()}
            elif written in _RENAMED and not isinstance(value, int | float):
                continue
            elif _says_something(keyword, value):
                result[keyword] = value
        if isinstance(tagging := schema.get("discriminator"), dict):
            self._require_tag(result, tagging["propertyName"])
        if "propertyNames" in result and (names := _as_keys(result.pop("propertyNames"))):
            result["propertyNames"] = names
        return result

    def _require_tag(self, schema: Schema, tag: str) -> None:
        """A tagged union needs its tag, even where the field has a default."""
        for branch in schema.get("anyOf", ()):
            self._require_tag(branch, tag)
        if "$ref" in schema and (pair := (schema["$ref"].removeprefix(_REF), tag)) not in self._tagged:
            self._tagged.append(pair)
        if "properties" in schema and tag not in schema.get("required", ()):
            schema["required"] = [tag, *schema.get("required", ())]


def _references(schema: Schema) -> set[str]:
    return {part["$ref"].removeprefix(_REF) for part in subschemas(schema) if "$ref" in part}


def _says_something(keyword: str, value: Any) -> bool:
    if keyword == "default":
        return can_show(value)
    return keyword not in ("title", "discriminator") and (keyword, value) != ("description", "")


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
