"""How the parts of a JSON Schema hang together: where each `$ref` leads, and what applies to which value."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, repeat
from typing import Any
from urllib.parse import unquote, urljoin

from toolkit.define.contract import Path, Schema

# Keywords that hold schemas: for the value itself, for its members, and under names.
FOR_ITSELF = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
FOR_ANY_MEMBER = (
    *("patternProperties", "propertyNames", "unevaluatedProperties"),
    *("contains", "additionalItems", "unevaluatedItems"),
)
FOR_MEMBERS = ("properties", "additionalProperties", "prefixItems", "items", *FOR_ANY_MEMBER)
BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_DATA = {"const", "enum", "default", "examples", "example"}


class Outline:
    """Looks only into the document that it is given, never to the network or the disk."""

    def __init__(self, root: Schema) -> None:
        self.parts: list[tuple[Path, Schema]] = []
        self._named = {"": root}
        self._bases: dict[int, str] = {}
        id_keyword = "id" if "draft-04" in str(root.get("$schema")) else "$id"
        waiting: list[tuple[Path, Any, str]] = [((), root, "")]
        for place, node, base in waiting:
            if id(node) in self._bases:
                continue
            if isinstance(node, list):
                inner = [((*place, index), item) for index, item in enumerate(node)]
            else:
                if isinstance(own := node.get(id_keyword), str):
                    base, fragment = _locate(own, base)
                    self._named[f"{base}#{fragment}" if fragment else base] = node
                if isinstance(anchor := node.get("$anchor") or node.get("$dynamicAnchor"), str):
                    self._named[f"{base}#{anchor}"] = node
                self.parts.append((place, node))
                inner = []
                for keyword, value in node.items():
                    if keyword in BY_NAME and isinstance(value, dict):
                        inner += [((*place, keyword, name), member) for name, member in value.items()]
                    elif isinstance(value, dict | list) and keyword not in _DATA:
                        inner.append(((*place, keyword), value))
            self._bases[id(node)] = base
            waiting += [(where, value, base) for where, value in inner if isinstance(value, dict | list)]

    def target(self, node: Schema) -> Any:
        """Return what a node's `$ref` points to, or None where that is out of sight."""
        try:
            address, fragment = _locate(node["$ref"], self._bases.get(id(node), ""))
            anchor, *steps = unquote(fragment).split("/")
            found: Any = self._named[f"{address}#{anchor}" if anchor else address]
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                found = found[int(key) if isinstance(found, list) else key]
        except (AttributeError, LookupError, TypeError, ValueError):
            return None
        return found

    def beside(self, schema: Schema, keywords: Iterable[str] = FOR_ITSELF) -> list[Schema]:
        """List the schemas that one brings in for the same value."""
        target = self.target(schema) if "$ref" in schema else None
        return [*under(schema, keywords), *([target] if isinstance(target, dict) else ())]


def subschemas(schema: object) -> Iterator[Schema]:
    """Yield a schema and all those within it, but no data that only looks like one."""
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += node
        elif isinstance(node, dict):
            yield node
            for keyword, value in node.items():
                if keyword in BY_NAME and isinstance(value, dict):
                    waiting += value.values()
                elif keyword not in _DATA:
                    waiting.append(value)


def under(schema: Schema, keywords: Iterable[str]) -> Iterator[Schema]:
    for keyword in keywords:
        if held := schema.get(keyword):
            held = [*held.values()] if keyword in BY_NAME and isinstance(held, dict) else held
            yield from (it for it in (held if isinstance(held, list) else [held]) if isinstance(it, dict))


def members(schema: Schema, value: Any) -> Iterable[tuple[Any, Any]]:
    """Pair each member of an object or an array with the schema for its name or its position."""
    if isinstance(value, dict):
        properties, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        return ((properties.get(key, others), member) for key, member in value.items())
    leading, rest = schema.get("prefixItems", ()), schema.get("items", True)
    if isinstance(rest, list):  # how older drafts write a tuple
        leading, rest = rest, schema.get("additionalItems", True)
    return zip(chain(leading, repeat(rest)), value if isinstance(value, list) else (), strict=False)


def _locate(reference: str, base: str) -> tuple[str, str]:
    address, _, fragment = reference.partition("#")
    with suppress(ValueError):  # the validator names a malformed URI
        base = urljoin(base, address) if address else base
    return base, fragment
