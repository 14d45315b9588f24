"""Rewrites a schema of an older draft, or a sloppy one with one meaning, as plain draft 2020-12.

What has no single meaning is left as it is, for the validator to refuse.
"""

import re
from typing import Any

from toolkit.schema.refs import RefResolver, pointer
from toolkit.schema.types import ALL_TYPES, MAY_REFUSE_NULL, Path, Schema, only, or_null
from toolkit.schema.walk import ANNOTATIONS, IDENTIFIERS, subschemas

_KNOWN_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[467]/|draft/20(19-09|20-12)/)?schema#?")
_LATEST_DRAFT = "https://json-schema.org/draft/2020-12/schema"
_ANCHOR = re.compile(r"[A-Za-z_][-A-Za-z0-9._]*")
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_FLAGS = ("deprecated", "readOnly", "writeOnly")
_TYPE_NAMES = {name: name for name in (*ALL_TYPES, "any")}
_TYPE_NAMES |= {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPE_NAMES |= {"list": "array", "tuple": "array", "dict": "object"}
_NOT_RULES = (*IDENTIFIERS, "$defs", "definitions", *ANNOTATIONS)
_MAY_NEED_UPGRADE = {
    "definitions",
    "dependencies",
    "additionalItems",
    "nullable",
    "examples",
    *_EXCLUSIVE,
    *_FLAGS,
}
_ABOUT_THE_DOCUMENT = {"$schema", "$id", "$recursiveAnchor", "$recursiveRef"}


def upgrade(root: Schema) -> Schema:
    """Rewrite a whole document in place, and return it. No part of it may be shared with another."""
    if all(_is_plain(node) and _ABOUT_THE_DOCUMENT.isdisjoint(node) for node in subschemas(root)):
        return root
    root.pop("nullable", None)  # null is no use as a whole document
    parts = RefResolver(root).parts
    drafts = _take_drafts(parts)
    for path, node in parts:
        _upgrade_id(node, _nearest(drafts, path) or "", is_root=not path)
    _upgrade_recursion(parts)
    references = [node for node in subschemas(root) if isinstance(node.get("$ref"), str)]
    targets = _targets(root, references) if references else []
    for path, node in parts:
        has_old_refs = "draft-0" in (_nearest(drafts, path) or "")
        upgraded = upgrade_node(node, ref_overrides_siblings=has_old_refs)
        if upgraded is not node:
            node.clear()
            node.update(upgraded)
    if targets:
        _repoint(root, targets)
    return root


def upgrade_node(node: Schema, *, ref_overrides_siblings: bool = False) -> Schema:
    """Return one schema as 2020-12, or the same object where it needs no change.

    The schemas within it are left alone. Upgrade them afterwards, since this reads their `required: true`.
    Ids, `$recursiveRef` and the `$ref`s that point to what has moved are left to `upgrade`.

    Args:
        node: It is left unchanged.
        ref_overrides_siblings: Whether the rules beside a `$ref` are ignored, as up to draft 7 and in
            OpenAPI 3.0. Annotations and `nullable` are kept.
    """
    if ref_overrides_siblings and "$ref" in node:
        node = only(node, ("$ref", "nullable", *_NOT_RULES))
    if _is_plain(node):
        return node
    node = {key: value for key, value in node.items() if value is not None or key in ("const", "default")}
    _upgrade_type(node)
    _upgrade_required(node)
    _upgrade_items(node)
    _upgrade_bounds(node)
    _upgrade_dependencies(node)
    _upgrade_definitions(node)
    _upgrade_annotations(node)
    is_nullable = isinstance(node.get("nullable"), bool) and node.pop("nullable")
    may_refuse_null = not node.keys().isdisjoint(("type", *MAY_REFUSE_NULL))
    if is_nullable and may_refuse_null and isinstance(node.get("anyOf", []), list):
        return or_null(node, outside=_NOT_RULES, type_list=True)
    return node


def _is_plain(node: Schema) -> bool:
    """Tell quickly that a node surely needs no change."""
    kind = node.get("type", "object")
    if not (isinstance(kind, str) and kind in ALL_TYPES and _MAY_NEED_UPGRADE.isdisjoint(node)):
        return False
    if None in node.values() or isinstance(node.get("items"), list):
        return False
    if "required" in node:
        names = node["required"]
        if not isinstance(names, list) or len(set(map(str, names))) < len(names):
            return False
    return "properties" not in node or not (node["properties"] == [] or _marked_required(node))


def _upgrade_type(node: Schema) -> None:
    written = node.get("type")
    names = written if isinstance(written, list) else [written]
    types = [_TYPE_NAMES.get(str(name).lower(), "") for name in names]
    if written is None or "" in types:
        return
    if "any" in types:
        del node["type"]
    else:
        node["type"] = list(dict.fromkeys(types)) if isinstance(written, list) else types[0]


def _marked_required(node: Schema) -> list[str]:
    """Name the properties that have `required: true`."""
    properties = node.get("properties")
    if not isinstance(properties, dict):
        return []
    return [name for name, it in properties.items() if isinstance(it, dict) and it.get("required") is True]


def _upgrade_required(node: Schema) -> None:
    if node.get("properties") == []:  # how PHP writes an empty object
        node["properties"] = {}
    if isinstance(node.get("required"), bool):  # it is about this node, and its parent has read it
        del node["required"]
    names = node.get("required", [])
    if isinstance(names, str):
        names = [names]
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        names = names + _marked_required(node)
        if names:
            node["required"] = list(dict.fromkeys(names))


def _upgrade_items(node: Schema) -> None:
    rest = node.pop("additionalItems", None)  # it means nothing unless `items` is a list
    if isinstance(node.get("items"), list):
        if leading := node.pop("items"):
            node["prefixItems"] = leading
        if rest is not None:
            node["items"] = rest


def _upgrade_bounds(node: Schema) -> None:
    for exclusive, inclusive in _EXCLUSIVE.items():
        if isinstance(node.get(exclusive), bool):
            is_exclusive = node.pop(exclusive)
            if is_exclusive and inclusive in node:
                node[exclusive] = node.pop(inclusive)


def _upgrade_dependencies(node: Schema) -> None:
    if not isinstance(node.get("dependencies"), dict):
        return
    rules: Schema = {}
    for name, needs in node.pop("dependencies").items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        rules.setdefault(keyword, {})[name] = needs
    _add_rules(node, rules)


def _add_rules(node: Schema, rules: Schema) -> None:
    if node.keys().isdisjoint(rules):
        node.update(rules)
    elif isinstance(node.get("allOf", []), list):
        node["allOf"] = [*node.get("allOf", []), rules]


def _upgrade_definitions(node: Schema) -> None:
    if isinstance(node.get("definitions"), dict) and isinstance(node.get("$defs", {}), dict):
        node["$defs"] = {**node.get("$defs", {})}
        for name, definition in node.pop("definitions").items():
            _define(node, name, definition)


def _upgrade_annotations(node: Schema) -> None:
    """An older draft takes any value under a keyword that it does not know."""
    for flag in _FLAGS:
        if not isinstance(node.get(flag, False), bool):
            del node[flag]
    if isinstance(node.get("examples"), dict):  # OpenAPI's named examples, which belong beside a schema
        del node["examples"]
    elif not isinstance(node.get("examples", []), list):
        node["examples"] = [node["examples"]]


def _define(node: Schema, name: str, definition: Any) -> str:
    """Add a definition, and return the free name that it got."""
    definitions = node.setdefault("$defs", {})
    while name in definitions:
        name += "_"
    definitions[name] = definition
    return name


def _take_drafts(parts: list[tuple[Path, Schema]]) -> dict[Path, str]:
    """Give each known `$schema` by its place, and remove those of older drafts."""
    drafts = {}
    for path, node in parts:
        draft = node.get("$schema")
        if isinstance(draft, str) and _KNOWN_DRAFT.fullmatch(draft):
            drafts[path] = draft
            if draft != _LATEST_DRAFT:
                del node["$schema"]
    return drafts


def _nearest(by_place: dict[Path, Any], path: Path) -> Any:
    """Give the entry for a place, or for the nearest place around it."""
    around = (path[:end] for end in range(len(path), -1, -1))
    return next((by_place[place] for place in around if place in by_place), None)


def _upgrade_id(node: Schema, draft: str, is_root: bool) -> None:
    if "draft-04" in draft and isinstance(node.get("id"), str):
        node["$id"] = node.pop("id")
    if not isinstance(node.get("$id"), str):
        return
    address, _, fragment = node["$id"].partition("#")
    if "draft-0" in draft and "$ref" in node and not is_root:
        address = fragment = ""
    if _ANCHOR.fullmatch(fragment):
        node.setdefault("$anchor", fragment)
    if address:
        node["$id"] = address
    else:
        del node["$id"]


def _upgrade_recursion(parts: list[tuple[Path, Schema]]) -> None:
    """A `$recursiveRef` means the nearest schema around it that has an id or a `$recursiveAnchor`."""
    anchored = {path for path, node in parts if node.pop("$recursiveAnchor", None) is True}
    resources = {path: path for path, node in parts if "$id" in node or not path}
    homes = {path: path for path in (*anchored, *resources)}
    extensible = anchored & resources.keys()
    if len(extensible) < 2:  # none can extend another, so a plain `$ref` will do
        extensible.clear()
    for path, node in parts:
        if path in extensible:
            node["$dynamicAnchor"] = "recursive"
        if node.get("$recursiveRef") != "#":
            continue
        del node["$recursiveRef"]
        home = _nearest(homes, path)
        if home in extensible:
            _add_rules(node, {"$dynamicRef": "#recursive"})
        else:
            _add_rules(node, {"$ref": pointer(home[len(_nearest(resources, path)) :])})


def _targets(root: Schema, references: list[Schema]) -> list[tuple[Schema, Any]]:
    """Pair each node that has a `$ref` with what that points to."""
    resolver = RefResolver(root)
    pairs = [(node, resolver.target(node)) for node in references]
    return [(node, target) for node, target in pairs if isinstance(target, dict | bool)]


def _repoint(root: Schema, targets: list[tuple[Schema, Any]]) -> None:
    """Make each `$ref` point to the schema that it did, wherever that has moved to."""
    resolver = RefResolver(root)
    places = {id(node): path for path, node in resolver.parts}
    added: dict[tuple[int, int], Path] = {}
    for node, target in targets:
        if "$ref" not in node:  # it was nullable, and has become a union
            node = node["anyOf"][0]
        resource = resolver.resource(node)
        if resolver.target(node) is target or resource is None:
            continue
        if id(target) in places:
            steps = places[id(target)][len(places[id(resource)]) :]
        else:  # a boolean, or a rule that a `$ref` beside it overrides
            if (id(resource), id(target)) not in added:
                added[id(resource), id(target)] = ("$defs", _define(resource, f"moved{len(added)}", target))
            steps = added[id(resource), id(target)]
        node["$ref"] = node["$ref"].partition("#")[0] + pointer(steps)
