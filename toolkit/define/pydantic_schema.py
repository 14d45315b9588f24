"""Asks pydantic for a type hint's JSON Schema, then corrects it and makes it cheap to send."""

import re
from collections.abc import Iterable
from copy import deepcopy
from enum import Enum
from typing import Any, NamedTuple, get_origin

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit, to_json

from toolkit.define.docstring import join_descriptions, read_attributes
from toolkit.define.hints import UnsupportedType, annotated, classes_in, map_types
from toolkit.schema.defaults import can_show
from toolkit.schema.refs import REF_PREFIX
from toolkit.schema.types import (
    DECIMAL_TEXT,
    INTEGER_TEXT,
    SCALARS,
    Schema,
    hide_null,
    non_null_branches,
    or_null,
    without,
)
from toolkit.schema.walk import BY_NAME, FOR_ITSELF, FOR_MEMBERS, refs_in

MAX_PARTS = 20_000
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
_DROPPED = ("title", "discriminator")
_SPECIAL = {"$ref", "default", "description", *_DROPPED, *_HOLDS_ONE, *_HOLDS_LIST, *BY_NAME, *_RENAMED}
_CUSTOM_METADATA = ("pydantic_js_extra", "pydantic_js_annotation_functions")
_LENIENT_SETTINGS = ("validate_by_name", "strip_whitespace", "str_strip_whitespace", "on_error", "missing")
_SETTINGS = {"config", "metadata", "validate_default", "validation_alias", *_LENIENT_SETTINGS}
_TEXT_CHANGES = ("strip_whitespace", "to_lower", "to_upper")
_TEXT_KEYS = ({"type": "str"}, {"type": "any"})
_KEY_TYPE = "x-key-type"  # passes an index into `key_types` from the generator to the inliner


class GeneratedSchema(NamedTuple):
    core: Any  # pydantic's core schema
    schema: Schema
    definitions: dict[str, Schema]  # of recursive types
    parts: list[Schema]  # the schema, its definitions, and all the schemas within them
    features: set[str]
    # For each dict whose keys are converted: its `propertyNames`, and the core schema of its keys.
    key_types: list[tuple[Schema, Any]]


def generate(hint: Any, suffix: str) -> GeneratedSchema:
    """The names of the definitions end in `suffix`."""
    generator = Generator()
    try:
        core = core_schema_of(hint)
        inliner = Inliner(generator, suffix)
        schema = inliner.run(core)
    except (PydanticUserError, AssertionError) as error:  # it asserts that a Literal has choices
        raise UnsupportedType(str(error)) from None
    except PydanticOmit:
        raise UnsupportedType("it is left out of JSON Schema") from None
    features = generator.features
    if "tuple" in features and "*tuple[" in repr(hint):
        raise UnsupportedType("pydantic takes a starred tuple for a nested one")
    if "generator" in features and (eager := map_types(hint, _as_list)) != hint:
        return generate(eager, suffix)
    if not inliner.definitions:
        features.discard("untagged-classes")  # such a union is slow only where it is recursive
    return GeneratedSchema(core, schema, inliner.definitions, inliner.parts, features, inliner.key_types)


def core_schema_of(hint: Any) -> Any:
    if isinstance(hint, type) and vars(hint).get("__pydantic_complete__"):
        return vars(hint)["__pydantic_core_schema__"]
    adapter = TypeAdapter(_with_recursive_models_first(hint))
    adapter.rebuild()  # finishes a deferred model, or raises for a name that is not defined
    return adapter.core_schema


class _DefineFirst:
    """Defines some recursive models before the hint that uses them.

    At a model's first use, pydantic takes the reference that the class itself holds, and would write the
    hint's annotations into it. Each later use gets a reference of its own.
    """

    def __init__(self, models: list[type]) -> None:
        self._models = models

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        for model in self._models:
            handler.generate_schema(model)
        return handler(source)


def _with_recursive_models_first(hint: Any) -> Any:
    finished = [cls for cls in classes_in(hint) if vars(cls).get("__pydantic_complete__")]
    recursive = [cls for cls in finished if vars(cls)["__pydantic_core_schema__"]["type"] == "definitions"]
    return annotated(hint, [_DefineFirst(recursive)]) if recursive else hint


def _as_list(hint: Any) -> Any:
    """pydantic would check an `Iterable`'s items only as `run` reads them, and allow one reading."""
    return list if Iterable in (hint, get_origin(hint)) else hint


def _features_in(schema: Any) -> Iterable[str]:
    """Name the settings under which pydantic accepts something else than the JSON Schema says."""
    settings = schema.get("config", {}) | schema
    metadata = schema.get("metadata") or {}
    if settings.get("validate_default"):
        yield "validated-default"
    if any(map(settings.get, _LENIENT_SETTINGS)) or isinstance(schema.get("validation_alias"), list):
        yield "lenient"
    cls = schema.get("cls")
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    has_hook = any(
        "__get_pydantic_json_schema__" in vars(base) and not base.__module__.startswith("pydantic.")
        for base in getattr(cls, "__mro__", ())
    )
    if has_hook or config.get("json_schema_extra") or any(map(metadata.get, _CUSTOM_METADATA)):
        yield "custom-schema"


class Generator(GenerateJsonSchema):
    """pydantic's generator, corrected where it would promise what the validator does not accept.

    Attributes:
        features: The kinds of core schema that it has met, and the settings that loosen their validation.
    """

    mode: Any = "validation"  # even where a model asks to show its output's schema

    def __init__(self) -> None:
        super().__init__()
        self.features: set[str] = set()
        self.key_types: list[Any] = []
        self._text_changes: dict[str, bool] = {}  # that a class's config makes to every string, keys too

    def generate_inner(self, schema: Any) -> Schema:
        self.features.add(schema["type"])
        if not _SETTINGS.isdisjoint(schema):
            self.features.update(_features_in(schema))
            config = schema.get("config", {})
            self._text_changes |= {name: True for name in _TEXT_CHANGES if config.get(f"str_{name}")}
        return super().generate_inner(schema)

    def nullable_schema(self, schema: Any) -> Schema:
        return or_null(self.generate_inner(schema["schema"]))

    def get_defs_ref(self, core_mode_ref: Any) -> Any:
        """Keep the core reference, which is unique. Most definitions are inlined, and never need a name."""
        return core_mode_ref[0]

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_present(self, field: Any) -> bool:
        return field.get("init", True) and super().field_is_present(field)

    def encode_default(self, dft: Any) -> Any:
        """pydantic would build an adapter even for None."""
        return dft if type(dft) in SCALARS else super().encode_default(dft)

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that JSON cannot show is left out, and still applies."""

    def is_subclass_schema(self, schema: Any) -> Schema:
        raise UnsupportedType("a class is no JSON value")

    def literal_schema(self, schema: Any) -> Schema:
        _check_choices(schema["expected"])
        return super().literal_schema(schema)

    def enum_schema(self, schema: Any) -> Schema:
        _check_choices([member.value for member in schema["members"]])
        if schema["cls"]._missing_.__func__ is not vars(Enum)["_missing_"].__func__:  # as that of a Flag
            self.features.add("lenient")
        return super().enum_schema(schema)

    def union_schema(self, schema: Any) -> Schema:
        result = super().union_schema(schema)
        if sum("$ref" in branch for branch in result.get("anyOf", ())) > 1:
            self.features.add("untagged-classes")
        return result

    def set_schema(self, schema: Any) -> Schema:
        items = schema.get("items_schema", {})
        is_container = items.get("type") in ("list", "dict", "set", "typed-dict")
        if is_container or not items.get("cls", object).__hash__:
            raise UnsupportedType("a set's items must be hashable")
        return super().set_schema(schema)

    def decimal_schema(self, schema: Any) -> Schema:
        number = next(each for each in super().decimal_schema(schema)["anyOf"] if each["type"] == "number")
        return {"anyOf": [number, {"type": "string", "pattern": DECIMAL_TEXT}]}

    def dict_schema(self, schema: Any) -> Schema:
        keys = self.generate_inner(schema.get("keys_schema", {"type": "str"}))
        if "enum" in keys and keys.get("type") != "string":
            raise UnsupportedType("a Literal that is a dict's key must hold strings")
        values = self.generate_inner(schema.get("values_schema", {"type": "any"}))
        result: Schema = {"type": "object", "propertyNames": keys, "additionalProperties": values}
        key_type = schema.get("keys_schema", _TEXT_KEYS[0])
        if key_type["type"] == "str":
            key_type = self._text_changes | key_type
        if key_type not in _TEXT_KEYS:
            self.features.add("converted-keys")
            result[_KEY_TYPE] = len(self.key_types)
            self.key_types.append(key_type)
        self.update_with_validations(result, schema, self.ValidationsMapping.object)
        return result

    def ordered_dict_schema(self, schema: Any) -> Schema:
        return self.dict_schema(schema)

    frozendict_schema = counter_schema = ordered_dict_schema

    def model_schema(self, schema: Any) -> Schema:
        schema["cls"].model_rebuild(raise_errors=False)  # one with forward references could not be returned
        if schema.get("custom_init"):
            self.features.add("custom-init")
        return self._describe_class(super().model_schema(schema), schema)

    def dataclass_schema(self, schema: Any) -> Schema:
        return self._describe_class(super().dataclass_schema(schema), schema)

    def typed_dict_schema(self, schema: Any) -> Schema:
        return self._describe_class(super().typed_dict_schema(schema), schema)

    def named_tuple_schema(self, schema: Any) -> Schema:
        return self._describe_tuple(super().named_tuple_schema(schema), schema["cls"])

    def call_schema(self, schema: Any) -> Schema:
        """This is a named tuple's schema in earlier versions of pydantic."""
        return self._describe_tuple(super().call_schema(schema), schema["function"])

    def _describe_class(self, result: Schema, schema: Any) -> Schema:
        """Close a class's object to unknown keys, and describe it and its fields from its docstrings."""
        if schema.get("root_model") or "properties" not in result or "cls" not in schema:
            return result
        if result.setdefault("additionalProperties", False) is not False:
            self.features.add("extra-allowed")
        cls, keys = schema["cls"], _json_keys(schema)
        if len(keys) > len(result["properties"]):
            self.features.add("hidden-field")
        docstrings = [read_attributes(base, keys) for base in _class_and_bases(cls)]
        result["description"] = docstrings[0].prose
        entries = {name: text for each in reversed(docstrings) for name, text in each.entries.items() if text}
        for name, entry in entries.items():
            if (field := result["properties"].get(keys[name])) is not None:
                branches = non_null_branches(field)
                if len(branches) == 1 and "description" in branches[0]:  # a `Field` behind `| None`
                    entry = join_descriptions(entry, branches[0].pop("description"))
                field["description"] = join_descriptions(entry, field.get("description"))
        return result

    def _describe_tuple(self, result: Schema, cls: Any) -> Schema:
        """A named tuple is an array, whose order a model could only guess."""
        names = getattr(cls, "_fields", ())
        entries = read_attributes(cls, names).entries
        for name, item in zip(names, result.get("prefixItems", ()), strict=False):
            description = join_descriptions(entries.get(name, ""), item.get("description"))
            item["description"] = f"{name}: {description}" if description else name
        return result


def _check_choices(choices: list[Any]) -> None:
    if not choices:
        raise UnsupportedType("it has no choices")
    if not all(isinstance(choice, str | int | float | None) for choice in choices):
        raise UnsupportedType("each choice must be a string, a number, a boolean or None, as a StrEnum's are")


def _class_and_bases(cls: type) -> list[type]:
    """List a class and the bases that give it fields. A TypedDict's are not in its `__mro__`."""
    bases = getattr(cls, "__orig_bases__", ()) if issubclass(cls, dict) else cls.__bases__
    found = [cls]
    for written in bases:
        base = get_origin(written) or written
        if (
            isinstance(base, type)
            and base is not object
            and base.__module__ not in ("pydantic.main", "typing")
        ):
            found += _class_and_bases(base)
    return found


def _json_keys(schema: Any) -> dict[str, str]:
    """Map each field's name to its key in JSON."""
    while schema["type"] not in ("model-fields", "dataclass-args", "typed-dict") and "schema" in schema:
        schema = schema["schema"]
    fields = schema.get("fields", {})
    if isinstance(fields, list):  # a dataclass's
        fields = {each["name"]: each for each in fields}
    keys = {}
    for name, field in fields.items():
        alias = field.get("validation_alias", name)
        if not isinstance(alias, str):
            alias = next((path[0] for path in alias if isinstance(path, list) and len(path) == 1), None)
        if alias is None:
            raise UnsupportedType(f"a schema cannot show the AliasPath of field '{name}'")
        keys[name] = alias
    return keys


class Inliner:
    """Inlines all definitions but the recursive ones, whose names get `suffix`, and drops titles."""

    def __init__(self, generator: Generator, suffix: str) -> None:
        self.parts: list[Schema] = []
        self.definitions: dict[str, Schema] = {}
        self.key_types: list[tuple[Schema, Any]] = []
        self._generator = generator
        self._suffix = suffix
        self._names: dict[str, str] = {}
        self._uses: dict[str, set[str]] = {}
        self._tagged: list[tuple[str, str]] = []  # definitions that must require a tag, once they are made

    def run(self, core: Any) -> Schema:
        schema: Schema = self._inline(self._generator.generate_inner(core))
        for name, tag in self._tagged:
            self._require_tag(self.definitions[name], tag)
        return schema

    def _follow(self, reference: Any) -> Schema:
        """Return a definition to put in a reference's place, or else the new reference."""
        definition = self._definition(reference)
        if not self._is_recursive(reference):
            return self._inline(definition)  # type: ignore[no-any-return]
        if reference not in self._names:
            name = self._generator.normalize_name(
                re.sub(_PATHS_AND_IDS, "", reference.removeprefix(REF_PREFIX))
            )
            name += self._suffix
            if name in self._names.values():  # another class has it
                name += f"-{len(self._names)}"
            self._names[reference] = name  # first, since the definition holds itself
            self.definitions[name] = self._inline(definition)
        return {"$ref": REF_PREFIX + self._names[reference]}

    def _definition(self, reference: Any) -> Schema:
        if (definition := self._generator.get_schema_from_definitions(reference)) is None:
            raise UnsupportedType(f"its schema refers to {reference!r}, which is not part of it")
        return definition

    def _is_recursive(self, reference: str) -> bool:
        if "definition-ref" not in self._generator.features:
            return False
        reached: set[str] = set()
        frontier = self._references(reference)
        while frontier := frontier - reached:
            reached |= frontier
            frontier = {further for each in frontier for further in self._references(each)}
        return reference in reached

    def _references(self, reference: str) -> set[str]:
        if reference not in self._uses:
            self._uses[reference] = set(refs_in(self._definition(reference)))
        return self._uses[reference]

    def _inline(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        if len(self.parts) >= MAX_PARTS:
            raise UnsupportedType(f"its schema would have more than {MAX_PARTS} parts")
        result: Schema = {}
        for written, value in schema.items():
            if written not in _SPECIAL:
                result[str(written)] = value if type(value) in SCALARS else deepcopy(value)
                continue
            keyword: str = _RENAMED.get(written) or written
            if keyword == "$ref":
                result = self._follow(value) | result
            elif keyword in _HOLDS_ONE:
                result[keyword] = self._inline(value)
            elif keyword in _HOLDS_LIST:
                result[keyword] = [self._inline(part) for part in value]
            elif keyword in BY_NAME:
                result[keyword] = {name: self._inline_member(part) for name, part in value.items()}
            elif _is_worth_keeping(written, value):
                result[keyword] = value
        if "default" in result and not can_show(result["default"], result):
            del result["default"]
        if result.get("additionalProperties") == {}:
            result["additionalProperties"] = True
        if isinstance(tagging := schema.get("discriminator"), dict):
            self._require_tag(result, tagging["propertyName"])
        if "propertyNames" in result and (names := _as_keys(result.pop("propertyNames"))):
            result["propertyNames"] = names
            self.parts.append(names)
        if _KEY_TYPE in result:
            core = self._generator.key_types[result.pop(_KEY_TYPE)]
            self.key_types.append((result.get("propertyNames", {}), core))
        self.parts.append(result)
        return result

    def _inline_member(self, schema: Any) -> Any:
        inlined = self._inline(schema)
        defaults_to_none = isinstance(schema, dict) and schema.get("default", "") is None
        return hide_null(inlined) if defaults_to_none else inlined

    def _require_tag(self, schema: Schema, tag: str) -> None:
        """A tagged union needs its tag, even where the field has a default."""
        for branch in schema.get("anyOf", ()):
            self._require_tag(branch, tag)
        if "$ref" in schema and (pair := (schema["$ref"].removeprefix(REF_PREFIX), tag)) not in self._tagged:
            self._tagged.append(pair)
        if "properties" in schema and tag not in schema.get("required", ()):
            schema["required"] = [tag, *schema.get("required", ())]


def _is_worth_keeping(keyword: str, value: Any) -> bool:
    if keyword in _RENAMED:
        return isinstance(value, int | float)
    return keyword not in _DROPPED and (keyword, value) != ("description", "")


def _as_keys(schema: Schema) -> Schema:
    """Describe a dict's keys as the strings that they are in JSON."""
    kind = schema.get("type")
    if kind == "string":
        return without(schema, ["type"])
    if "enum" in schema or kind == "boolean":
        choices = schema.get("enum", (True, False))
        return {"enum": [each if isinstance(each, str) else to_json(each).decode() for each in choices]}
    if kind in ("integer", "number"):
        return {"pattern": INTEGER_TEXT if kind == "integer" else DECIMAL_TEXT}
    if kind in ("array", "object"):
        raise UnsupportedType("the keys of a JSON object are strings")
    return {}
