"""An OpenAPI document, its references, and its schemas as plain JSON Schema."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from toolkit.integrations.openapi.files import read_file
from toolkit.schema.loading import MAX_LEVELS
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema, or_null
from toolkit.schema.walk import BY_NAME, FOR_ITSELF, FOR_MEMBERS, under

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_SUBSCHEMAS = (*FOR_ITSELF, *FOR_MEMBERS)
# These cost tokens and tell a model nothing, or make no sense once a schema has left its document.
_DROPPED = {"title", "xml", "externalDocs", "discriminator", "nullable", "readOnly", "writeOnly", "example"}
_DROPPED |= {"$id", "$schema", "$anchor", "$comment", "$defs", "definitions"}
Kind = TypeVar("Kind")


def get(node: Mapping[str, Any], key: str, default: Kind) -> Kind:
    """Return a field, which must have the type of its default."""
    value = node.get(key)
    if value is not None and not isinstance(value, type(default)):
        raise ValueError(f"{key!r} should be a {type(default).__name__}, not a {type(value).__name__}.")
    return default if value is None else value


class Document:
    def __init__(self, spec: Mapping[str, Any] | str | PathLike[str]) -> None:
        root: Any = spec
        if isinstance(spec, str | PathLike):
            root = read_file(Path(spec))
        self.root = dict(root) if isinstance(root, Mapping) else {}
        version = re.match(r"3\.([01])(\.|$)", str(self.root.get("openapi")))
        if not version:
            raise ValueError("This is no OpenAPI 3.0 or 3.1 document: its 'openapi' field does not say so.")
        self._is_old = version[1] == "0"
        self._resolver = RefResolver(self.root)
        self._converted: dict[tuple[int, frozenset[str]], Schema] = {}
        self._names: dict[int, str] = {}
        self._targets: dict[str, Any] = {}
        paths: dict[str, Any] = get(self.root, "paths", {})
        self.paths = {path: item for path, item in paths.items() if not str(path).startswith("x-")}

    def methods(self, path: str) -> list[str]:
        return [key for key in self.resolve(self.paths[path] or {}) if key in _METHODS]

    def resolve(self, node: Any) -> dict[str, Any]:
        """Follow a Reference Object. What stands beside a `$ref` wins."""
        found: dict[str, Any] = {}
        for _ in range(MAX_LEVELS):
            if not isinstance(node, dict):
                raise ValueError(f"there is a {type(node).__name__} where an object should be.")
            found = node | found
            if "$ref" not in node:
                return {key: value for key, value in found.items() if key != "$ref"}
            node = self._target(node)
        raise ValueError("its '$ref's go round in a loop.")

    def schema(self, node: Any) -> Schema:
        """Convert the schema of a parameter or a body, with a reference at its top written out."""
        converted = self._convert(node)
        for _ in range(MAX_LEVELS):
            if not (isinstance(converted, dict) and converted.keys() - {"description"} == {"$ref"}):
                break
            beside = {key: value for key, value in converted.items() if key != "$ref"}
            converted = _as_object(self._definition(converted["$ref"])) | beside
        return _as_object(converted)

    def definitions(self, schema: Schema) -> dict[str, Any]:
        """Return the `$defs` that a converted schema needs, each once."""
        found, seen, waiting = {}, set(), [schema]
        for part in waiting:
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                waiting += under(part, _SUBSCHEMAS)
                if "$ref" in part:
                    found[part["$ref"].removeprefix("#/$defs/")] = target = self._definition(part["$ref"])
                    waiting.append(target)
        return found

    def _definition(self, reference: str) -> Any:
        return self._convert(self._targets[reference])

    def _target(self, node: Schema) -> Any:
        if (target := self._resolver.target(node)) is None:
            raise ValueError(f"{node['$ref']!r} is not in the document, and nothing outside it is read.")
        return target

    def _reference(self, node: Schema) -> str:
        target = self._target(node)
        if id(target) not in self._names:
            name = "#/$defs/" + re.sub(r"[^\w.-]", "_", node["$ref"].rpartition("/")[2], flags=re.ASCII)
            self._names[id(target)] = name = f"{name}_{len(self._names)}" if name in self._targets else name
            self._targets[name] = target
        return self._names[id(target)]

    def _convert(self, node: Any, unsent: frozenset[str] = frozenset()) -> Any:
        """Rewrite a Schema Object for a request. What the document shares, the result shares too."""
        if not isinstance(node, dict):
            return node
        if (id(node), unsent) not in self._converted:
            self._converted[id(node), unsent] = self._rewrite(node, unsent | self._read_only(node))
        return self._converted[id(node), unsent]

    def _rewrite(self, node: Schema, unsent: frozenset[str]) -> Schema:
        bare = self._is_old and "$ref" in node  # 3.0 ignores the rules beside a reference
        schema: Schema = {}
        for keyword, value in node.items():
            if keyword == "$ref":
                schema[keyword] = self._reference(node)
            elif keyword in _DROPPED or str(keyword).startswith("x-") or (bare and keyword != "description"):
                continue
            elif keyword not in _SUBSCHEMAS:
                schema[keyword] = value
            elif keyword in BY_NAME and isinstance(value, dict):
                schema[keyword] = {
                    name: self._convert(it) for name, it in value.items() if name not in unsent
                }
            elif isinstance(value, list):
                schema[keyword] = [
                    self._convert(it, unsent if keyword == "allOf" else frozenset()) for it in value
                ]
            else:
                schema[keyword] = self._convert(value)
        if isinstance(schema.get("required"), list):
            schema["required"] = [name for name in schema["required"] if str(name) not in unsent]
        if "discriminator" in node and "oneOf" in schema and "anyOf" not in schema:
            schema["anyOf"] = schema.pop("oneOf")  # the server tells overlapping choices apart by their tag
        if isinstance(schema.get("examples"), dict):  # the form that belongs beside a schema
            del schema["examples"]
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
                schema[exclusive] = schema.pop(bound)
        if node.get("nullable") is True:
            return or_null(schema, outside=["description", "default"], type_list=True)
        return schema

    def _read_only(self, node: Schema) -> frozenset[str]:
        """Name the properties that a request leaves out, even where they are `required`."""
        return frozenset(
            name
            for part in self._resolver.all_of(node)
            for name, member in get(part, "properties", dict[str, Any]()).items()
            if any(each.get("readOnly") is True for each in self._resolver.all_of(member))
        )


def _as_object(schema: Any) -> Schema:
    return schema if isinstance(schema, dict) else {"allOf": [schema]}
