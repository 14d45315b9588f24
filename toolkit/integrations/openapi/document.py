"""An OpenAPI document: reading its file, and finding its sections and the targets of its `$ref`s."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import yaml
from yaml.composer import Composer

from toolkit.schema.compile import MIN_SCHEMAS_FOR_A_VALUE
from toolkit.schema.loading import MAX_LEVELS
from toolkit.schema.refs import RefResolver, follow_pointer, pointer, reachable
from toolkit.schema.types import Schema
from toolkit.schema.walk import under

Fields = dict[str, Any]  # an object of the document, such as a Parameter Object
_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


def get[Kind](node: Mapping[str, Any], key: str, default: Kind) -> Kind:
    """Return a field, which must have the type of its default."""
    value: Kind | None = node.get(key)
    if value is None:
        return default
    if not isinstance(value, type(default)):
        raise ValueError(f"{key!r} should be a {type(default).__name__}, not a {type(value).__name__}.")
    return value


class Document:
    """Nothing is read before it is asked for, and nothing outside the document is ever read."""

    def __init__(self, spec: Mapping[str, Any] | str | PathLike[str]) -> None:
        root: Any = _read_file(Path(spec)) if isinstance(spec, str | PathLike) else spec
        self.root: Fields = dict(root) if isinstance(root, Mapping) else {}
        version = re.match(r"(2\.0|3\.[012])(\.|$)", str(self.root.get("openapi", self.root.get("swagger"))))
        if not version:
            raise ValueError(
                "This is no Swagger 2.0 or OpenAPI 3.0 to 3.2 document: "
                "its 'openapi' or 'swagger' field does not say so."
            )
        self.version = version[1]
        self.is_swagger = self.version == "2.0"
        self.has_old_schemas = self.version < "3.1"  # later ones are JSON Schema 2020-12
        self._pointed_at: dict[str, Any] = {}

    @cached_property
    def schemas(self) -> dict[str, Any]:
        """The named schemas, by their `$ref`."""
        return {
            self.schema_ref(str(name)): it for name, it in self._section("definitions", "schemas").items()
        }

    def schema_ref(self, name: str) -> str:
        return pointer(("definitions", name) if self.is_swagger else ("components", "schemas", name))

    @cached_property
    def security_schemes(self) -> Fields:
        return self._section("securityDefinitions", "securitySchemes")

    def _section(self, swagger_name: str, name: str) -> Fields:
        section = follow_pointer(self.root, f"/{swagger_name}" if self.is_swagger else f"/components/{name}")
        return section if isinstance(section, dict) else {}

    def resolve(self, node: Any) -> Fields:
        """Follow a Reference Object. A field beside the `$ref` wins. The result must not be changed."""
        beside: Fields = {}
        for _ in range(MAX_LEVELS):
            if not isinstance(node, dict):
                raise ValueError(f"there is a {type(node).__name__} where an object should be.")
            if "$ref" not in node:
                return node | beside if beside else node
            if len(node) > 1:
                beside = {key: value for key, value in node.items() if key != "$ref"} | beside
            node = self.target(node)
        raise ValueError("its '$ref's go round in a loop.")

    def target(self, node: Fields) -> Any:
        """Return what a node's `$ref` points to."""
        target = self.find_target(node)
        if target is None:
            raise ValueError(f"{node['$ref']!r} is not in the document, and nothing outside it is read.")
        return target

    def find_target(self, node: Fields) -> Any:
        """As `target`, but return None where there is none."""
        reference = node.get("$ref")
        if not isinstance(reference, str):
            return None
        if reference not in self._pointed_at:
            is_pointer = reference.startswith("#/")
            self._pointed_at[reference] = follow_pointer(self.root, reference[1:]) if is_pointer else None
        target = self._pointed_at[reference]
        if target is None and not self.has_old_schemas:
            return self._resolver.target(node)
        return target

    @cached_property
    def _resolver(self) -> RefResolver:
        """Indexes the whole document, which only a reference by `$id`, `$anchor` or `$self` needs."""
        return RefResolver(self.root | {"$id": self.root.get("$self")})

    def all_of(self, schema: Any, keywords: Sequence[str] = ("allOf",)) -> list[Schema]:
        """List a schema and those that it is joined with, by `$ref` and `keywords` at any depth."""
        if not isinstance(schema, dict):
            return []
        if "$ref" not in schema and schema.keys().isdisjoint(keywords):
            return [schema]
        steps = count()

        def next_parts(part: Schema) -> list[Schema]:
            if next(steps) > MIN_SCHEMAS_FOR_A_VALUE:
                raise ValueError(f"it joins more than {MIN_SCHEMAS_FOR_A_VALUE} schemas for one value.")
            return [*under(part, keywords), self.find_target(part)]

        return reachable(schema, next_parts)


def properties_of(schema: Schema) -> dict[Any, Any]:
    """Give the `properties` of a schema that has not been checked yet."""
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_in(schema: Schema) -> list[str]:
    """Give the `required` names of a schema that has not been checked yet."""
    required = schema.get("required")
    return [str(name) for name in required] if isinstance(required, list) else []


def types_of(schemas: Iterable[Schema]) -> set[str]:
    """Give the types that some schemas name, which have not been checked yet."""
    declared = [schema["type"] for schema in schemas if "type" in schema]
    return {name for it in declared for name in (it if isinstance(it, list) else [it]) if type(name) is str}


def _read_file(path: Path) -> Any:
    try:
        data = path.read_bytes()
        return json.loads(data) if path.suffix.lower() == ".json" else yaml.load(data, _YamlLoader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{str(path)!r} cannot be read as JSON or YAML: {error}") from None


class _YamlLoader(Composer, yaml.CSafeLoader):
    """OpenAPI's YAML is 1.2 with text keys, where PyYAML would make `no` false and `2030-01-01` a date.

    The composer is the one in Python, which raises on deep nesting where the one in C would crash.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + kind, re.compile(rf"(?:{form})\Z")) for kind, form in _PLAIN_SCALARS.items()]
    }

    def __init__(self, data: bytes) -> None:
        yaml.CSafeLoader.__init__(self, data)
        Composer.__init__(self)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # Each key is kept once, or merges of merges would double at each step.
        pairs = {str(self.construct_scalar(key)): (key, value) for key, value in node.value}
        node.value = [(yaml.ScalarNode(_TAG + "str", name), value) for name, (_, value) in pairs.items()]
