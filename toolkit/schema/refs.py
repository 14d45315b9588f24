"""Follows the `$ref`s of a JSON Schema, and answers the questions that need them followed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urljoin

from toolkit.schema.types import (
    ALL_TYPES,
    Path,
    Schema,
    ValueSet,
    canonical_json,
    choices_in,
    declared_types,
    type_of,
    value_set,
)
from toolkit.schema.walk import BY_NAME, DATA, FOR_ITSELF, UNIONS, members, names_in, properties_in, under

REF_PREFIX = "#/$defs/"

_ALL_OF_AND_CONDITIONS = ("allOf", "if", "then", "else", "dependentSchemas", "dependencies")
_BRING_MORE_PARTS = frozenset({"$ref", *FOR_ITSELF})


class RefResolver:
    """Looks only into the document that it is given, never to the network or the disk.

    Attributes:
        parts: Each schema of the document, with its path.
    """

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.parts: list[tuple[Path, Schema]] = []
        self._by_uri = {"": root}
        self._base_uris: dict[int, str] = {}  # by each node's id()
        self._types: dict[int, frozenset[str]] = {}
        self._tags: dict[int, dict[str, ValueSet]] = {}
        self._index(root)

    def _index(self, root: Schema) -> None:
        """Find each schema and its base URI, and note those that have an id or an anchor."""
        waiting: list[tuple[Path, Any, str]] = [((), root, "")]
        for path, node, base in waiting:
            if id(node) in self._base_uris:
                continue
            if isinstance(node, dict):
                self.parts.append((path, node))
                if isinstance(own_id := node.get("$id"), str):
                    base, fragment = _split_uri(own_id, base)
                    self._by_uri[f"{base}#{fragment}" if fragment else base] = node
                if isinstance(anchor := node.get("$anchor") or node.get("$dynamicAnchor"), str):
                    self._by_uri[f"{base}#{anchor}"] = node
            self._base_uris[id(node)] = base
            waiting += [(path + steps, child, base) for steps, child in _children(node)]

    def target(self, node: Schema, default: Any = None) -> Any:
        """Return what a node's `$ref` points to, or `default` where that is not in the document."""
        try:
            address, fragment = _split_uri(node["$ref"], self._base_uris.get(id(node), ""))
            anchor = unquote(fragment).partition("/")[0]
            start = self._by_uri[f"{address}#{anchor}" if anchor else address]
        except AttributeError, LookupError:
            return default
        return follow_pointer(start, fragment, default)

    def resource(self, node: Schema) -> Schema | None:
        """Return the schema from which the fragment of a node's `$ref` starts."""
        address, _ = _split_uri(node["$ref"], self._base_uris.get(id(node), ""))
        return self._by_uri.get(address)

    def beside(self, schema: Schema, keywords: Iterable[str] = FOR_ITSELF) -> list[Schema]:
        """List the schemas that apply to the same value: those under `keywords`, and the `$ref`'s target."""
        target = self.target(schema) if "$ref" in schema else None
        return [*under(schema, keywords), *([target] if isinstance(target, dict) else ())]

    def all_of(self, schema: Any) -> list[Schema]:
        """List a schema and those that it is joined with, by `$ref` and `allOf` at any depth."""
        return reachable(schema, lambda part: self.beside(part, ["allOf"]))

    def possible_for(self, schema: Any, value: Any = None) -> list[Schema]:
        """As `all_of`, and with the conditional parts and the branches of unions that may fit `value`."""

        def next_parts(part: Schema) -> list[Schema]:
            branches = [branch for branch in under(part, UNIONS) if self._may_fit(branch, value)]
            return self.beside(part, _ALL_OF_AND_CONDITIONS) + branches

        return reachable(schema, next_parts)

    def property_names(self, schema: Any) -> list[str]:
        """List the keys that a schema names for its object, in any of its parts."""
        return names_in(self.possible_for(schema))

    def certain_for(self, schema: Any, value: Any = None) -> list[Schema]:
        """As `all_of`, and with the branch of each union that a valid value must fit, where that is clear."""

        def next_parts(part: Schema) -> list[Schema]:
            branches = [branch for branch in under(part, UNIONS) if self._may_fit(branch, value)]
            return self.beside(part, ["allOf"]) + (branches if len(branches) == 1 else [])

        return reachable(schema, next_parts)

    def _may_fit(self, branch: Schema, value: Any) -> bool:
        if value is None:  # not known, so any value but null
            return branch.get("type") != "null"
        if type_of(value) not in self.types(branch):
            return False
        tags = self.tags(branch) if isinstance(value, dict) else {}
        return all(canonical_json(value[name]) in tags[name] for name in tags if value.get(name) is not None)

    def objects_in(
        self,
        value: Any,
        expand: Callable[[Any, Any], list[Schema]],
        members: Callable[[Schema, Any], Iterable[tuple[Any, Any]]] = members,
    ) -> Iterator[tuple[Path, dict[str, Any], list[Schema]]]:
        """Yield each object in a value, with its path and the schemas that `expand(schema, object)` gives."""
        waiting: list[tuple[Path, Any, list[Any]]] = [((), value, [self.root])]
        while waiting:
            path, value, declared = waiting.pop()
            schemas = [*{id(part): part for schema in declared for part in expand(schema, value)}.values()]
            if isinstance(value, dict):
                yield path, value, schemas
            inner: dict[str | int, list[Any]] = {}
            for schema in schemas:
                for step, member_schema in members(schema, value):
                    if isinstance(value[step], dict | list):
                        inner.setdefault(step, []).append(member_schema)
            waiting += [((*path, step), value[step], found) for step, found in inner.items()]

    def types(self, schema: Any) -> frozenset[str]:
        """Return the JSON types of the values that may fit a schema."""
        if not isinstance(schema, dict):
            return ALL_TYPES if schema else frozenset()
        if id(schema) not in self._base_uris:  # not part of the document, so its id() may be used again
            return self._find_types(schema)
        if id(schema) not in self._types:
            self._types[id(schema)] = ALL_TYPES  # ends a cycle
            self._types[id(schema)] = self._find_types(schema)
        return self._types[id(schema)]

    def _find_types(self, schema: Schema) -> frozenset[str]:
        types = frozenset(declared_types(schema)) if "type" in schema else ALL_TYPES
        if "number" in types:
            types |= {"integer"}
        if (choices := choices_in(schema)) is not None:
            types &= set(map(type_of, choices))
        for part in schema.get("allOf", ()):
            types &= self.types(part)
        for keyword in schema.keys() & UNIONS:
            types &= {name for branch in schema[keyword] for name in self.types(branch)}
        if "$ref" in schema:
            types &= self.types(self.target(schema, True))
        return types

    def tags(self, schema: Any) -> dict[str, ValueSet]:
        """Give the properties that have fixed choices, by which the objects of a union can be told apart."""
        if id(schema) in self._tags:
            return self._tags[id(schema)]
        tags = {}
        for name, member in properties_in(reversed(self.all_of(schema))):
            if choices := self.choices(member):
                tags[name] = choices
        if id(schema) in self._base_uris:
            self._tags[id(schema)] = tags
        return tags

    def choices(self, schema: Any) -> ValueSet | None:
        """Give the fixed choices of a schema, or None where it takes other values too."""
        for part in self.all_of(schema):
            if (listed := choices_in(part)) is not None:
                return value_set(listed)
            branches = [choices_in(branch) for branch in under(part, UNIONS)]
            has_boolean_branch = len(branches) != sum(len(part.get(keyword, ())) for keyword in UNIONS)
            if branches and all(branches) and not has_boolean_branch:
                return value_set(value for listed in branches for value in listed or ())
        return None


def json_pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def pointer_keys(text: str) -> list[str]:
    """Undo `json_pointer`. An array's index stays a string."""
    return [step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:]]


def pointer(path: Path) -> str:
    """Write a path as the fragment of a `$ref`."""
    return "#" + quote(json_pointer(path), safe="$/")


def follow_pointer(found: Any, fragment: str, default: Any = None) -> Any:
    """Return what the JSON Pointer in a URI's fragment points to, or `default` where there is nothing."""
    try:
        for key in pointer_keys(unquote(fragment)):
            found = found[int(key) if isinstance(found, list) else key]
    except LookupError, TypeError, ValueError:
        return default
    return found


def reachable(schema: Any, next_parts: Callable[[Schema], list[Schema]]) -> list[Schema]:
    """List a schema and all that `next_parts` leads to from it, each once."""
    found: dict[int, Schema] = {}
    waiting = [schema]
    for part in waiting:
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            if not _BRING_MORE_PARTS.isdisjoint(part):
                waiting += next_parts(part)
    return [*found.values()]


def _children(node: Any) -> list[tuple[Path, Any]]:
    """List the dicts and lists in a node that may be or hold schemas, each with the steps to it."""
    children: list[tuple[Path, Any]] = []
    if isinstance(node, list):
        children += [((index,), item) for index, item in enumerate(node)]
    else:
        for keyword, value in node.items():
            if keyword in BY_NAME and isinstance(value, dict):
                children += [((keyword, name), member) for name, member in value.items()]
            elif keyword not in DATA and isinstance(value, dict | list):
                children.append(((keyword,), value))
    return [(steps, child) for steps, child in children if isinstance(child, dict | list)]


def _split_uri(reference: str, base: str) -> tuple[str, str]:
    """Give a reference's absolute address, and its fragment."""
    address, _, fragment = reference.partition("#")
    with suppress(ValueError):  # the validator names a malformed URI
        base = urljoin(base, address) if address else base
    return base, fragment
