"""Writes an object's schema that has unions or conditions as one plain list of properties."""

from functools import reduce
from typing import Any

from toolkit.schema.combine import intersection, union
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema, only, without
from toolkit.schema.walk import (
    ANNOTATIONS,
    DEFINITIONS,
    FOR_ITSELF,
    FOR_OTHER_KEYS,
    IDENTIFIERS,
    UNIONS,
    map_subschemas,
    names_in,
    properties_in,
    required_by,
)

CONDITIONS = frozenset({"$ref", "enum", "const", *FOR_ITSELF})


def flatten(root: Schema) -> tuple[Schema, Schema]:
    """Split an inlined schema into an object with no `CONDITIONS`, and the rules which that leaves out.

    The object lists the properties of every branch, and requires those that every valid value has.
    """
    resolver = RefResolver(_unwrapped(root))
    root = resolver.root
    certain, possible = resolver.all_of(root), resolver.possible_for(root)
    flat = without(root, CONDITIONS)
    flat["properties"] = properties = _properties(resolver, certain, possible)
    if required := _required(resolver, certain):
        flat["required"] = required
    if descriptions := [part["description"] for part in certain if "description" in part]:
        flat["description"] = "\n".join(dict.fromkeys(descriptions))
    if any(part.get(keyword, False) is not False for part in possible[1:] for keyword in FOR_OTHER_KEYS):
        flat.pop("unevaluatedProperties", None)  # it would refuse the keys that a branch allows
        flat.setdefault("additionalProperties", True)

    conditions = only(root, CONDITIONS)
    left_out = [_remainder(_not_in_flat(part), properties) for part in (conditions, *certain[1:])]
    return flat, reduce(intersection, filter(None, left_out), {})


def _not_in_flat(part: Schema) -> Schema:
    """Give the rules of a part that always applies, less those that the flat object takes over."""
    taken = {"$ref", "allOf", "required", *IDENTIFIERS, *DEFINITIONS, *ANNOTATIONS}
    if part.keys().isdisjoint(FOR_OTHER_KEYS):
        taken.add("properties")
    return without(part, taken)


def _unwrapped(root: Schema) -> Schema:
    """Where the root only refers to another schema, take that one."""
    inner = RefResolver(root).beside(root, ["allOf"])
    if len(inner) != 1 or len(root.get("allOf", ())) + ("$ref" in root) != 1:
        return root
    outer = without(root, ("$ref", "allOf"))
    if not outer.get("properties"):
        outer.pop("properties", None)
    return intersection(outer, inner[0])


def _properties(resolver: RefResolver, certain: list[Schema], possible: list[Schema]) -> Schema:
    properties: Schema = {}
    for name, member in properties_in(certain):
        properties[name] = intersection(properties[name], member) if name in properties else member
    # A property under `if` is only tested, so a valid value need not fit it.
    tests = {id(each) for part in possible for each in resolver.possible_for(part.get("if"))}
    variants: dict[str, list[Any]] = {name: [] for name in names_in(possible) if name not in properties}
    for part in possible:
        for name, member in part.get("properties", {}).items():
            if name in variants:
                variants[name].append({} if id(part) in tests else member)
    return properties | {name: union(members or [{}]) for name, members in variants.items()}


def _required(resolver: RefResolver, certain: list[Schema]) -> list[str]:
    names = required_by(certain)
    for part in certain:
        for keyword in UNIONS:
            branches = [required_by(resolver.all_of(branch)) for branch in part.get(keyword, ())]
            if branches:
                shared = set(branches[0]).intersection(*branches)
                names += [name for name in branches[0] if name in shared]
    return [*dict.fromkeys(names)]


def _remainder(part: Any, properties: Schema) -> Any:
    """Shorten a part of the schema to what `properties` does not already say."""
    if not isinstance(part, dict):
        return part
    rest = without(part, IDENTIFIERS)
    rest |= map_subschemas(only(part, FOR_ITSELF), lambda each: _remainder(each, properties))
    if rest.get("type") == "object":
        del rest["type"]
    # A property that the flat object has unchanged becomes `{}`, or is dropped where `required` names it.
    named = () if any(keyword in part for keyword in FOR_OTHER_KEYS) else set(part.get("required", ()))
    members = {}
    for name, member in rest.pop("properties", {}).items():
        if member != properties.get(name):
            members[name] = member
        elif name not in named:
            members[name] = {}
    if members:
        rest = {"properties": members} | rest
    return rest
