"""Renames, changes and removes the properties of an object's schema, wherever the schema speaks of them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import deepcopy
from typing import Any

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema
from toolkit.schema.walk import (
    BY_NAME,
    DEFINITIONS,
    FOR_ITSELF,
    FOR_OTHER_KEYS,
    UNIONS,
    names_in,
    subschemas,
    under,
)

_ABOUT_ALL_KEYS = ("propertyNames", "minProperties", "maxProperties", "discriminator", "default", "examples")
_CONDITIONAL = ("if", "then", "else")
_SECTIONS = tuple(f"#/{section}/" for section in DEFINITIONS)


def edit_properties(
    resolver: RefResolver,
    rename: Mapping[str, str | None],
    change: Mapping[str, Callable[[Any], Any]] | None = None,
    *,
    given: Collection[str] = (),
    close: bool = False,
) -> Schema:
    """Return an edited copy of `resolver.root`, with which it shares its unchanged parts.

    Args:
        resolver: Holds the schema.
        rename: Each property's new name, or None to remove it.
        change: Gives a property's new schema from its old one.
        given: The removed properties that are filled in later, and so are no longer required. A condition
            that depends on one is dropped, so the whole value must still be checked against the original.
        close: Whether to drop the keywords that allow unlisted keys, or speak of all the keys.
    """
    resolver = _with_stable_refs(resolver)

    def new_names(names: list[str]) -> list[str]:
        return [rename.get(name) or name for name in names if rename.get(name, name) is not None]

    def is_absent(name: str) -> bool:
        return rename.get(name, name) is None and name not in given

    def depends_on_given(parts: Iterable[Schema]) -> bool:
        return any(
            any(name in given for name in names_in([part])) or depends_on_given(resolver.beside(part))
            for part in parts
        )

    def without_unknown_conditions(part: Schema) -> Schema:
        part = dict(part)
        if depends_on_given(under(part, ["not"])):
            del part["not"]
        if depends_on_given(under(part, ["if"])):
            part = {keyword: value for keyword, value in part.items() if keyword not in _CONDITIONAL}
        if depends_on_given(under(part, ["oneOf"])):  # the branches may differ only in what is given
            part.setdefault("anyOf", part.pop("oneOf"))
        return part

    def by_new_name(members: dict[str, Any], edit: Callable[[str, Any], Any]) -> dict[str, Any]:
        kept = [name for name in members if rename.get(name, name) is not None]
        return {rename.get(name) or name: edit(name, members[name]) for name in kept}

    def edit_member(name: str, member: Any) -> Any:
        return change[name](member) if change and name in change else member

    def edit_part(part: Any) -> Any:
        if not isinstance(part, dict):
            return [edit_part(each) for each in part] if isinstance(part, list) else part
        if any(map(is_absent, part.get("required", ()))):
            return False
        edited: Schema = {}
        for keyword, value in (without_unknown_conditions(part) if given else part).items():
            if keyword == "properties":
                edited[keyword] = by_new_name(value, edit_member)
            elif keyword == "required":
                edited[keyword] = new_names(value)
            elif keyword == "dependentRequired":
                edited[keyword] = by_new_name(value, lambda _, others: new_names(others))
            elif keyword in FOR_ITSELF and keyword in BY_NAME:
                edited[keyword] = by_new_name(value, lambda _, schema: edit_part(schema))
            elif keyword in UNIONS:
                edited[keyword] = [each for each in edit_part(value) if each is not False] or [False]
            elif keyword in FOR_ITSELF:
                edited[keyword] = edit_part(value)
            elif not close or value is False or keyword not in (*FOR_OTHER_KEYS, *_ABOUT_ALL_KEYS):
                edited[keyword] = value
        if "$ref" in edited and (target := resolver.target(part)) is not None:
            del edited["$ref"]  # others may refer to the target, so it is copied in
            copy = edit_part(target)
            edited["allOf"] = [*edited.get("allOf", ()), _without_ids(copy)]
        return edited

    schema: Schema = edit_part(resolver.root)
    return schema


def without_unused_definitions(root: Schema) -> Schema:
    """Drop the definitions that nothing refers to any more."""
    if root.keys().isdisjoint(DEFINITIONS):
        return root
    resolver = RefResolver(root)
    paths = {id(part): path for path, part in resolver.parts}
    pruned = {keyword: value for keyword, value in root.items() if keyword not in DEFINITIONS}
    waiting = [dict(pruned)]
    for schema in waiting:
        for part in subschemas(schema):
            if "$dynamicRef" in part or ("$ref" in part and id(resolver.target(part)) not in paths):
                return root  # where it leads is not known
            path = paths[id(resolver.target(part))] if "$ref" in part else ()
            if len(path) > 1 and path[0] in DEFINITIONS:
                section, name = str(path[0]), path[1]
                if name not in pruned.setdefault(section, {}):
                    pruned[section][name] = root[section][name]
                    waiting.append(root[section][name])
    return pruned


def _with_stable_refs(resolver: RefResolver) -> RefResolver:
    """Give a definition to each `$ref` that points at the root or its properties, which will change."""

    def is_unstable(node: Schema) -> bool:
        ref = node.get("$ref")
        return isinstance(ref, str) and (ref == "#" or ref.startswith("#/")) and not ref.startswith(_SECTIONS)

    if not any(is_unstable(part) for _, part in resolver.parts):
        return resolver
    root = deepcopy(resolver.root)
    copy = RefResolver(root)
    definitions = dict(root.get("$defs", {}))
    names: dict[str, str] = {}
    for node in [*filter(is_unstable, subschemas(root))]:
        if node["$ref"] not in names:
            name = names[node["$ref"]] = f"shared-{len(definitions)}"
            definitions[name] = copy.target(node, True)
        node["$ref"] = f"#/$defs/{names[node['$ref']]}"
    for name in names.values():
        definitions[name] = _without_ids(definitions[name])
    return RefResolver(root | {"$defs": definitions})


def _without_ids(schema: Any) -> Any:
    """Leave out what may stand only once in a document."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: value for key, value in schema.items() if key not in ("$id", "$anchor", "$schema", *DEFINITIONS)
    }
