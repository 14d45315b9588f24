"""Tells quickly that a schema needs no fitting, as is true of most."""

import re
from typing import Any

from toolkit.names import is_parameter_name
from toolkit.providers.wire import Json

# Lookaround, named groups, backreferences and Unicode classes, which some provider's regex engine rejects.
ODD_PATTERN = re.compile(r"\(\?[=!<]|\\[1-9kpP]|\\u\{")
_SIMPLE_TYPES = ("string", "integer", "number", "boolean", "object", "null")
_SIMPLE_KEYWORDS = frozenset({
    *("type", "description", "title", "default", "examples", "deprecated", "enum", "format"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
})  # fmt: skip
_KEYWORDS = _SIMPLE_KEYWORDS | {"properties", "required", "additionalProperties", "items", "anyOf", "pattern"}


def needs_no_fitting(root: Json) -> bool:
    """Say whether a tool's schema is surely right for every provider but Ollama."""
    if root.get("type") != "object" or "properties" not in root or "anyOf" in root or "enum" in root:
        return False
    names = {*root["properties"], *root.get("required", ())}
    return all(map(is_parameter_name, names)) and _is_common(root)


def is_simple(node: Json) -> bool:
    """Say whether a schema holds no other, and every provider takes it."""
    return _SIMPLE_KEYWORDS.issuperset(node) and node.get("type") in _SIMPLE_TYPES


def _is_common(node: Any) -> bool:
    if not isinstance(node, dict):
        return False
    if is_simple(node):
        return True
    if not _KEYWORDS.issuperset(node) or ("enum" in node and "type" not in node):
        return False
    if not isinstance(node.get("required", []), list):
        return False
    if "pattern" in node and ODD_PATTERN.search(node["pattern"]):
        return False
    inner = [*node.get("properties", {}).values(), *node.get("anyOf", ())]
    if "items" in node or "array" in node.get("type", ()):
        inner.append(node.get("items"))
    if isinstance(node.get("additionalProperties"), dict):
        inner.append(node["additionalProperties"])
    return all(map(_is_common, inner))
