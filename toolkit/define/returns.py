"""The JSON Schema of what a function returns, as a model will read it."""

from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from toolkit.define.hints import map_types
from toolkit.define.pydantic_schema import Generator, Inliner, core_schema_of
from toolkit.messages import File, Image
from toolkit.schema.types import Schema


def return_schema(hint: Any) -> Schema | None:
    """Give None where the hint says nothing, or has no form in JSON."""
    with suppress(Exception):  # no tool is refused for this hint
        return _output_schema(map_types(hint, _refuse_attachment)) or None
    return None


def _refuse_attachment(hint: Any) -> Any:
    if hint is Image or hint is File:
        raise TypeError("An attachment is not part of the text.")
    return list if hint in (Iterator, AsyncIterator, AsyncIterable) else hint


def _output_schema(hint: Any) -> Schema:
    """Describe the JSON that a value of this type is serialized to."""
    inliner = Inliner(_OutputGenerator(), "")
    schema = inliner.run(core_schema_of(hint))
    return schema | {"$defs": inliner.definitions} if inliner.definitions else schema


class _OutputGenerator(Generator):
    """Follows `execution.serialize`, which writes models as pydantic does, and all else without aliases."""

    mode = "serialization"
    set_schema = GenerateJsonSchema.set_schema
    decimal_schema = GenerateJsonSchema.decimal_schema
    literal_schema = GenerateJsonSchema.literal_schema
    enum_schema = GenerateJsonSchema.enum_schema

    def __init__(self) -> None:
        super().__init__()
        self.by_alias = False  # true while inside a model
        self._cores: dict[str, Any] = {}  # by reference
        self._defined: set[str] = set()

    def generate_inner(self, schema: Any) -> Schema:
        self.features.add(schema["type"])  # by which the inliner knows that a type may be recursive
        outer = self.by_alias
        self.by_alias = outer or _is_model(schema)
        if "ref" in schema:
            schema = schema | {"ref": self._reference(schema)}
            self._defined.add(schema["ref"])
        try:
            return GenerateJsonSchema.generate_inner(self, schema)
        finally:
            self.by_alias = outer

    def _reference(self, core: Any) -> str:
        """A type that is used both inside and outside a model needs two definitions."""
        return f"{core['ref']}:{self.by_alias or _is_model(core)}"

    def definitions_schema(self, schema: Any) -> Schema:
        self._cores |= {core["ref"]: core for core in schema["definitions"]}
        return self.generate_inner(schema["schema"])

    def definition_ref_schema(self, schema: Any) -> Schema:
        core = self._cores[schema["schema_ref"]]
        reference = self._reference(core)
        if reference not in self._defined:
            self.generate_inner(core)
        return super().definition_ref_schema(schema | {"schema_ref": reference})

    def field_is_present(self, field: Any) -> bool:
        return not (field.get("serialization_exclude") or field.get("init_only"))

    def ser_schema(self, schema: Any) -> Any:
        """Only a model applies the serializers of its fields."""
        return super().ser_schema(schema) if self.by_alias else None

    def field_is_required(self, field: Any, total: bool) -> bool:
        if field["type"] == "typed-dict-field":
            return bool(field.get("required", total))
        return not field.get("serialization_exclude_if")

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def dict_schema(self, schema: Any) -> Schema:
        values = self.generate_inner(schema.get("values_schema", {"type": "any"}))
        return {"type": "object", "additionalProperties": values}

    def _describe_class(self, result: Schema, schema: Any) -> Schema:
        described = super()._describe_class(result, schema)
        if described.get("additionalProperties") is False:
            del described["additionalProperties"]  # a subclass may have more fields
        return described

    def _describe_tuple(self, result: Schema, cls: Any) -> Schema:
        if self.by_alias or "prefixItems" not in result:
            return super()._describe_tuple(result, cls)
        properties = dict(zip(cls._fields, result["prefixItems"], strict=True))
        return {"type": "object", "properties": properties, "required": [*properties]}


def _is_model(core: Any) -> bool:
    return hasattr(core.get("cls"), "__pydantic_serializer__")
