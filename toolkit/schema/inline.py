"""Puts definitions in the place of their `$ref`s, in time that grows only with the schema's size."""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_json

from toolkit.schema.combine import intersection
from toolkit.schema.refs import REF_PREFIX, RefResolver, follow_pointer
from toolkit.schema.types import Schema, without
from toolkit.schema.walk import ANNOTATIONS, DEFINITIONS, map_subschemas, refs_in

MAX_GROWTH = 4
_MAX_DEPTH = 24  # of schemas within schemas; a long chain of definitions must not become one deep object

Memo = dict[Hashable, Any]


def inline_refs(root: Schema, max_growth: int = MAX_GROWTH, memo: Memo | None = None) -> Schema:
    """Return a copy in which each `$ref` that is left points into the root's `$defs`.

    Recursive definitions are left. So are those that are used more than once, where the schema would
    otherwise grow by more than a factor of `max_growth`. A `$ref` that points nowhere is left as it is.
    The copy shares parts with the original, and within itself.

    Schemas that share definitions, as the operations of an API do, share the work on them through a `memo`.
    """
    text = _as_text(root)
    if b'"$ref"' not in text and b'"$defs"' not in text:
        return root
    return _Inliner(root, b'"$id"' in text, memo).run(max_growth * len(text))


def recursive_refs(root: Schema) -> set[str]:
    """Give the `$ref`s at which the loops of an inlined schema close."""
    uses = {REF_PREFIX + name: refs_in(definition) for name, definition in root.get("$defs", {}).items()}
    return _depth_first(uses, lambda ref: uses.get(ref, ()))[1]


class _Target(NamedTuple):
    """The root, or a schema that a `$ref` points to."""

    schema: Any
    size: int
    depth: int
    uses: list[tuple[int, int]]  # for each `$ref` within it: its target's id(), and how deep the `$ref` is


class _Measured(NamedTuple):
    schema: Any  # it is kept, so that its id() is not used again
    size: int
    depth: int
    references: list[tuple[Schema, int]]  # each node that has a `$ref`, and how deep it is


def _measure(schema: Any) -> _Measured:
    references: list[tuple[Schema, int]] = []
    depth = deepest = 0

    def visit(node: Any) -> Any:
        nonlocal depth, deepest
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            references.append((node, depth))
        depth += 1
        deepest = max(deepest, depth)
        copy = map_subschemas(node, visit, without=DEFINITIONS)
        depth -= 1
        return copy

    size = len(_as_text(visit(schema)))
    return _Measured(schema, size, deepest, references)


class _Inliner:
    def __init__(self, root: Schema, has_ids: bool, memo: Memo | None) -> None:
        self._root = root
        self._has_ids = has_ids  # then what a `$ref` means depends on where it stands
        self._memo: Memo = {} if memo is None else memo
        self._targets: dict[int, _Target] = {}  # this and the next three are by the target's id()
        self._found: dict[int, tuple[Any, str]] = {id(root): (root, "root")}  # with a name for each
        self._names: dict[int, str] = {}  # of those that stay definitions
        self._copies: dict[int, Any] = {}

    def run(self, max_size: int) -> Schema:
        order, recursive = _depth_first([id(self._root)], self._measure_target)
        kept, size = self._plan(order, recursive)
        if size > max_size:
            uses = Counter(used for target in self._targets.values() for used, _ in target.uses)
            kept, _ = self._plan(order, recursive | {key for key, count in uses.items() if count > 1})
        self._name([key for key in reversed(order) if key in kept])
        for key in order:
            self._copies[key] = self._shared_copy(self._targets[key].schema)
        inlined: Schema = self._copies[id(self._root)]
        definitions = {name: self._copies[key] for key, name in self._names.items()}
        return inlined | {"$defs": definitions} if definitions else inlined

    @cached_property
    def _resolver(self) -> RefResolver:
        return RefResolver(self._root)

    def _target(self, node: Schema) -> Any:
        ref = node["$ref"]
        if not self._has_ids and isinstance(ref, str) and ref.startswith("#/"):
            return follow_pointer(self._root, ref[1:])  # this spares the index of the whole schema
        return self._resolver.target(node)

    def _measure_target(self, key: int) -> list[int]:
        """Measure a target, and list the targets that it refers to."""
        schema = self._found[key][0]
        if key not in self._memo:
            self._memo[key] = _measure(schema)
        _, size, deepest, references = self._memo[key]
        uses = []
        for node, depth in references:
            if (target := self._target(node)) is not None:
                name = node["$ref"].replace("#", "/").rpartition("/")[2]
                self._found.setdefault(id(target), (target, name))
                may_need_all_of = not node.keys() <= {"$ref", *ANNOTATIONS}
                uses.append((id(target), depth + may_need_all_of))
        self._targets[key] = _Target(schema, size, deepest, uses)
        return [used for used, _ in uses]

    def _shared_copy(self, schema: Any) -> Any:
        """Reuse an earlier copy of a schema, if its `$ref`s were replaced by the same things."""
        measured: _Measured = self._memo[id(schema)]
        targets = [id(self._target(node)) for node, _ in measured.references]
        key = (id(schema), *(self._names.get(each) or id(self._copies.get(each)) for each in targets))
        if key not in self._memo:
            self._memo[key] = self._copy(schema)
        return self._memo[key]

    def _plan(self, order: list[int], kept: set[int]) -> tuple[set[int], int]:
        """Add to `kept` what would nest too deeply, and work out the size of the result."""
        kept = set(kept)
        sizes: dict[int, int] = {}
        depths: dict[int, int] = {}
        for key in order:
            target = self._targets[key]
            inlined = [(used, depth) for used, depth in target.uses if used not in kept]
            sizes[key] = target.size + sum(sizes[used] for used, _ in inlined)
            depths[key] = max([target.depth, *(depth + depths[used] for used, depth in inlined)])
            if depths[key] > _MAX_DEPTH and key != id(self._root):
                kept.add(key)
        return kept, sizes[id(self._root)] + sum(sizes[key] for key in kept)

    def _name(self, keys: list[int]) -> None:
        taken: set[str] = set()
        for key in keys:
            name = re.sub(r"[^\w.-]", "_", self._found[key][1], flags=re.ASCII) or "definition"
            while name in taken:
                name += f"_{len(taken)}"
            taken.add(name)
            self._names[key] = name

    def _copy(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        copy = map_subschemas(node, self._copy, without=DEFINITIONS)
        if isinstance(tag := copy.get("discriminator"), dict):  # its mapping holds references
            copy["discriminator"] = without(tag, ["mapping"])
        if "$ref" not in node:
            if len(copy.get("allOf", ())) == 1:  # how older drafts put a description beside a `$ref`
                [inner] = copy.pop("allOf")
                return intersection(copy, inner)
        elif (target := self._target(node)) is not None:
            if id(target) in self._names:
                return copy | {"$ref": REF_PREFIX + self._names[id(target)]}
            del copy["$ref"]
            return intersection(copy, self._copies[id(target)])
        return copy


def _as_text(schema: Any) -> bytes:
    try:
        return to_json(schema)
    except ValueError:  # half a surrogate pair in a docstring
        return json.dumps(schema, default=str).encode()


def _depth_first[Node: Hashable](
    starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> tuple[list[Node], set[Node]]:
    """List a graph's nodes, each after its successors, and give the nodes at which its loops close."""
    finished: dict[Node, None] = {}
    loops: set[Node] = set()
    for start in starts:
        path = {} if start in finished else {start: iter(successors(start))}
        while path:
            current = next(reversed(path))
            for node in path[current]:
                if node in path:
                    loops.add(node)
                elif node not in finished:
                    path[node] = iter(successors(node))
                    break
            else:
                path.popitem()
                finished[current] = None
    return [*finished], loops
