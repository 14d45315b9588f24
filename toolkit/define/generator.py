"""pydantic's JSON Schema generator, corrected where it would promise what the validator does not accept."""

from collections.abc import Iterable
from functools import cache
from typing import Any, get_origin
from weakref import proxy

from pydantic.json_schema import GenerateJsonSchema

from toolkit.define.contract import DECIMAL_TEXT, SCALARS, Schema
from toolkit.define.docstrings import own_docstring, read_attributes
from toolkit.define.shapes import UnfitType, or_null

_FIXED_KEYWORDS = "pydantic_js_updates"  # such as a field's description
_NO_HOOKS = {_FIXED_KEYWORDS}


@cache
def _method_for(kind: str) -> str:
    return kind.replace("-", "_") + "_schema"


class _Methods(dict[str, Any]):
    """Finds a generator's method for a kind of schema on demand. Listing all would cost more than a hint."""

    def __init__(self, generator: GenerateJsonSchema) -> None:
        self._generator = proxy(generator)

    def __missing__(self, kind: str) -> Any:
        return getattr(self._generator, _method_for(kind))


class Generator(GenerateJsonSchema):
    """Also notes in `features` the kinds of core schema that it meets, and classes that validate oddly."""

    mode = "validation"  # a model may ask to show its output's schema, which is not what it accepts

    def __init__(self) -> None:
        super().__init__()
        self.features: set[str] = set()

    def build_schema_type_to_method(self) -> Any:
        return _Methods(self)

    def generate_inner(self, schema: Any) -> Schema:
        kind = schema["type"]
        self.features.add(kind)
        if schema.get("validate_default") or (
            "config" in schema and schema["config"].get("validate_default")
        ):
            self.features.add("validated-default")
        metadata = schema.get("metadata") or {}
        if "ref" in schema or not metadata.keys() <= _NO_HOOKS:
            return super().generate_inner(schema)
        # There is no hook to call and no definition to keep, which is most of the work of pydantic's method.
        result: Schema = getattr(self, _method_for(kind))(schema)
        return result | keywords if (keywords := metadata.get(_FIXED_KEYWORDS)) else result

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
        raise UnfitType("a class is no JSON value")

    def literal_schema(self, schema: Any) -> Schema:
        _check_choices(schema["expected"])
        return super().literal_schema(schema)

    def enum_schema(self, schema: Any) -> Schema:
        _check_choices(member.value for member in schema["members"])
        return super().enum_schema(schema)

    def union_schema(self, schema: Any) -> Schema:
        result = super().union_schema(schema)
        if sum("$ref" in branch for branch in result.get("anyOf", ())) > 1:
            self.features.add("untagged-classes")
        return result

    def set_schema(self, schema: Any) -> Schema:
        items = schema.get("items_schema", {})
        if (
            items.get("type") in ("list", "dict", "set", "typed-dict")
            or not items.get("cls", object).__hash__
        ):
            raise UnfitType("a set's items must be hashable")
        return super().set_schema(schema)

    def decimal_schema(self, schema: Any) -> Schema:
        number = next(each for each in super().decimal_schema(schema)["anyOf"] if each["type"] == "number")
        return {"anyOf": [number, {"type": "string", "pattern": DECIMAL_TEXT}]}

    def dict_schema(self, schema: Any) -> Schema:
        keys = self.generate_inner(schema.get("keys_schema", {"type": "str"}))
        if "enum" in keys and keys.get("type") != "string":
            raise UnfitType("a Literal that is a dict's key must hold strings")
        values = self.generate_inner(schema.get("values_schema", {"type": "any"}))
        result = {"type": "object", "propertyNames": keys, "additionalProperties": values}
        self.update_with_validations(result, schema, self.ValidationsMapping.object)
        return result

    def model_schema(self, schema: Any) -> Schema:
        schema["cls"].model_rebuild(raise_errors=False)  # one with forward references could not be returned
        if schema.get("custom_init"):
            self.features.add("custom-init")
        return self._record(super().model_schema(schema), schema)

    def dataclass_schema(self, schema: Any) -> Schema:
        return self._record(super().dataclass_schema(schema), schema)

    def typed_dict_schema(self, schema: Any) -> Schema:
        return self._record(super().typed_dict_schema(schema), schema)

    def named_tuple_schema(self, schema: Any) -> Schema:
        return _name_places(super().named_tuple_schema(schema), schema["cls"])

    def call_schema(self, schema: Any) -> Schema:
        """This is a named tuple's schema in earlier versions of pydantic."""
        return _name_places(super().call_schema(schema), schema["function"])

    def _record(self, result: Schema, schema: Any) -> Schema:
        """Close a class's object to unknown keys, and describe it and its fields from its docstrings."""
        if schema.get("root_model") or "properties" not in result or "cls" not in schema:
            return result
        if result.setdefault("additionalProperties", False) is not False:
            self.features.add("extra-allowed")
        cls, keys = schema["cls"], _keys(schema)
        if len(keys) > len(result["properties"]):
            self.features.add("hidden-field")
        for base in _lineage(cls):
            docstring = read_attributes(text, keys, base.__name__) if (text := own_docstring(base)) else None
            for name, description in docstring.entries.items() if docstring else ():
                if description and keys.get(name) in result["properties"]:
                    result["properties"][keys[name]].setdefault("description", description)
            if base is cls:
                result["description"] = docstring.prose if docstring else ""
        return result


def _name_places(result: Schema, cls: Any) -> Schema:
    """A named tuple is an array, whose order a model could only guess."""
    names = getattr(cls, "_fields", ())
    entries = read_attributes(text, names, cls.__name__).entries if (text := own_docstring(cls)) else {}
    for name, item in zip(names, result.get("prefixItems", ()), strict=False):
        description = item.get("description") or entries.get(name)
        item["description"] = f"{name}: {description}" if description else name
    return result


def _check_choices(choices: Iterable[object]) -> None:
    if not all(isinstance(choice, str | int | float | None) for choice in choices):
        raise UnfitType("each choice must be a string, a number, a boolean or None, as a StrEnum's are")


def _lineage(cls: type) -> list[type]:
    """List a class and the bases that give it fields. A TypedDict's are not in its `__mro__`."""
    bases = getattr(cls, "__orig_bases__", ()) if issubclass(cls, dict) else cls.__bases__
    own = [
        base
        for base in (get_origin(each) or each for each in bases)
        if isinstance(base, type)
        and base is not object
        and base.__module__ not in ("pydantic.main", "typing")
    ]
    return [cls, *(ancestor for base in own for ancestor in _lineage(base))]


def _keys(schema: Any) -> dict[str, str]:
    """Map each field's name to its key in JSON."""
    while schema["type"] not in ("model-fields", "dataclass-args", "typed-dict") and "schema" in schema:
        schema = schema["schema"]
    fields = schema.get("fields", {})
    keys = {}
    for name, field in (
        fields.items() if isinstance(fields, dict) else ((each["name"], each) for each in fields)
    ):
        alias = field.get("validation_alias", name)
        if not isinstance(alias, str):
            alias = next((path[0] for path in alias if isinstance(path, list) and len(path) == 1), None)
        if alias is None:
            raise UnfitType(f"a schema cannot show the AliasPath of field '{name}'")
        keys[name] = alias
    return keys
