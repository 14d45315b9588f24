"""Renames, changes and removes the properties of an object's schema, wherever the schema speaks of them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import deepcopy
from typing import Any

from toolkit.schema.refs import REF_PREFIX, RefResolver
from toolkit.schema.types import Schema, without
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

_ABOUT_OTHER_KEYS = (*FOR_OTHER_KEYS, "propertyNames", "minProperties", "maxProperties")
_NAMING_KEYS = ("discriminator", "default", "examples")  # notes that would show the old names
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
        given: The removed properties that are filled in later, and so are no longer required.
        close: Whether to drop the keywords that allow unlisted keys, or speak of all the keys. A condition
            that can no longer be decided is dropped too, so check a value against the original as well.
    """
    resolver = _with_stable_refs(resolver)

    def new_names(names: list[str]) -> list[str]:
        return [rename.get(name) or name for name in names if rename.get(name, name) is not None]

    def is_absent(name: str) -> bool:
        return rename.get(name, name) is None and name not in given

    def changes_meaning(parts: Iterable[Schema]) -> bool:
        """Say whether a value may fit one of these schemas after the edit, and not before."""
        for part in parts:
            needed = [name for names in part.get("dependentRequired", {}).values() for name in names]
            if any(name in given for name in names_in([part])) or any(map(is_absent, needed)):
                return True
            if any(name in given for name in part.get("dependentSchemas", ())):
                return True
            if not part.keys().isdisjoint(_ABOUT_OTHER_KEYS) or changes_meaning(resolver.beside(part)):
                return True
        return False

    def loosen(part: Schema) -> Schema:
        dropped = [*_ABOUT_OTHER_KEYS, *_NAMING_KEYS]
        if part.get("additionalProperties") is False and "patternProperties" not in part:
            dropped.remove("additionalProperties")
        if changes_meaning(under(part, ["not"])):
            dropped.append("not")
        if changes_meaning(under(part, ["if"])):
            dropped += ["if", "then", "else"]
        loose = without(part, dropped)
        if changes_meaning(under(part, ["oneOf"])):  # a value may now fit two branches
            loose.setdefault("anyOf", loose.pop("oneOf"))
        return loose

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
        for keyword, value in (loosen(part) if close else part).items():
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
            else:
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
    pruned = without(root, DEFINITIONS)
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
        node["$ref"] = REF_PREFIX + names[node["$ref"]]
    for name in names.values():
        definitions[name] = _without_ids(definitions[name])
    return RefResolver(root | {"$defs": definitions})


def _without_ids(schema: Any) -> Any:
    """Leave out what may stand only once in a document."""
    if not isinstance(schema, dict):
        return schema
    return without(schema, ("$id", "$anchor", "$schema", *DEFINITIONS))
