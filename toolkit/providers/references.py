"""Definitions in a JSON Schema, and the `$ref`s that point to them."""

import re
from typing import Any

from toolkit.define.contract import JSON_TYPES
from toolkit.define.outline import Outline, subschemas
from toolkit.providers.wire import Json

SECTIONS = ("$defs", "definitions")


def type_of(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return "integer"
    return next((name for kind, name in JSON_TYPES.items() if isinstance(value, kind)), "null")


class References:
    """Looks through the `$ref`s of one schema."""

    ANY = frozenset(JSON_TYPES.values())

    def __init__(self, root: Json) -> None:
        self._outline = Outline(root)
        self._types: dict[str, frozenset[str]] = {}
        self._known_tags: dict[int, dict[str, str]] = {}

    def target(self, ref: str) -> Any:
        """Return the schema that `ref` points to. One that is out of sight could be anything: True."""
        found = self._outline.target({"$ref": ref})
        return True if found is None else found

    def types(self, node: Any) -> frozenset[str]:
        """Return the JSON types of the values that may fit `node`."""
        if not isinstance(node, dict):
            return self.ANY if node else frozenset()
        declared = node.get("type", self.ANY)
        kinds = frozenset([declared] if isinstance(declared, str) else declared)
        if "number" in kinds:
            kinds |= {"integer"}
        if "enum" in node or "const" in node:
            kinds &= set(map(type_of, node.get("enum", [node.get("const")])))
        for part in node.get("allOf", ()):
            kinds &= self.types(part)
        for keyword in node.keys() & {"anyOf", "oneOf"}:
            kinds &= {kind for branch in node[keyword] for kind in self.types(branch)}
        if ref := node.get("$ref"):
            if ref not in self._types:
                self._types[ref] = self.ANY  # ends a cycle
                self._types[ref] = self.types(self.target(ref))
            kinds &= self._types[ref]
        return kinds

    def overlap(self, branches: list[Any]) -> bool:
        """Tell whether a union has two arrays, or two objects that no constant tells apart."""
        if sum("array" in self.types(branch) for branch in branches) > 1:
            return True
        tags = [self._tags(branch) for branch in branches if "object" in self.types(branch)]
        return len(tags) > 1 and not any(
            len({each.get(key) for each in tags} - {None}) == len(tags) for key in min(tags, key=len)
        )

    def _tags(self, node: Json) -> dict[str, str]:
        node = self.target(node["$ref"]) if "$ref" in node else node
        if id(node) not in self._known_tags:
            fields = [
                (key, field) for key, field in node.get("properties", {}).items() if isinstance(field, dict)
            ]
            choices = {key: [f["const"]] if "const" in f else f.get("enum", ()) for key, f in fields}
            self._known_tags[id(node)] = {key: repr(each) for key, each in choices.items() if len(each) == 1}
        return self._known_tags[id(node)]


def keep_definitions_apart(tool: str, schema: Json, offered: dict[str, str]) -> None:
    """Rename a tool's definitions if another tool has `offered` something else under one of their names.

    llama.cpp makes one grammar of all the tools, where the first definition of a name wins silently.
    """
    sections = [section for section in SECTIONS if isinstance(schema.get(section), dict)]
    own = [(name, repr(body)) for section in sections for name, body in schema[section].items()]
    if any(offered.get(name, body) != body for name, body in own):
        # All of them, since one that reads the same may refer to one that does not.
        suffix = f"_{tool}"
        while any(name + suffix in offered for name, _ in own):
            suffix += "_"
        for section in sections:
            schema[section] = {name + suffix: body for name, body in schema[section].items()}
        pointer = rf"^({re.escape(str(schema.get('$id', '')))})?#/(\$defs|%24defs|definitions)/[^/]*"
        for node in subschemas(schema):
            if isinstance(node.get("$ref"), str):
                node["$ref"] = re.sub(pointer, rf"\g<0>{suffix}", node["$ref"])
    offered.update((name, repr(body)) for section in sections for name, body in schema[section].items())
