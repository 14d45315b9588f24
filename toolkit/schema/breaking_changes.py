"""Finds where a new JSON Schema may refuse what an old one took. What it cannot prove safe, it reports."""

import math
import time
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from toolkit.schema.refs import RefResolver
from toolkit.schema.types import ALL_TYPES, Schema, canonical_json, type_of
from toolkit.schema.walk import DEFINITIONS, subschemas

MAX_SECONDS = 3
_FEW = {"null": None, "false": False, "true": True}  # the types that are split by value
_NOTES = {
    *DEFINITIONS,
    "$schema",
    "$id",
    "$anchor",
    "$comment",
    "default",
    "examples",
    "example",
    "deprecated",
}
_NOTES |= {"readOnly", "writeOnly", "discriminator"}
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_ABOUT = {  # the keywords that say nothing about the other types
    "integer": _NUMBERS,
    "number": _NUMBERS,
    "string": ("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    "array": ("minItems", "maxItems", "uniqueItems", "items", "prefixItems", "contains"),
    "object": ("minProperties", "maxProperties", "required", "properties", "additionalProperties"),
}
_TYPED = {keyword for keywords in _ABOUT.values() for keyword in keywords}
_BOUNDS = {  # the arguments of _Case.limit
    **dict.fromkeys(("minimum", "exclusiveMinimum"), ("minimum", "exclusiveMinimum", 1)),
    **dict.fromkeys(("maximum", "exclusiveMaximum"), ("maximum", "exclusiveMaximum", -1)),
    **{f"min{size}": (f"min{size}", "", 1) for size in ("Length", "Items", "Properties")},
    **{f"max{size}": (f"max{size}", "", -1) for size in ("Length", "Items", "Properties")},
}
_READ_TOGETHER = (
    ("if", "then", "else"),
    ("contains", "minContains", "maxContains"),
    ("items", "additionalItems"),
)


class BreakingChange(NamedTuple):
    path: tuple[str, ...]  # of names, with "[]" for any item and "*" for any other key
    what: str


def breaking_changes(old: Schema, new: Schema, *, null_omits: bool = False) -> list[BreakingChange]:
    """With `null_omits`, as in strict mode, null is a way to leave out an optional key."""
    try:
        old, new = _without_prose(old), _without_prose(new)
        if canonical_json(old) == canonical_json(new):
            return []
        if old.get("$schema", new.get("$schema")) != new.get("$schema") or _is_exotic(old) or _is_exotic(new):
            return [BreakingChange((), "has changed, in a dialect of JSON Schema that cannot be compared")]
        return _Comparison(old, new, null_omits).values([old], new, kind="object")
    except (TimeoutError, RecursionError):
        return [BreakingChange((), "has changed, and is too intricate to compare")]


class _Case(NamedTuple):
    """The values of one JSON type that fit all of `parts`. Here a "number" is never an integer."""

    kind: str
    parts: list[Schema]
    only: str | None = None  # as JSON, where there is just one value

    def said(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def required(self) -> set[str]:
        return {name for names in self.said("required") for name in names}

    def limit(self, inclusive: str, exclusive: str, sign: int) -> tuple[float, bool]:
        """Give the tightest bound times `sign`, so that more is tighter, and whether it is exclusive."""
        bounds = [(sign * each, False) for each in self.said(inclusive)]
        bounds += [(sign * each, True) for each in self.said(exclusive)]
        if self.kind == "integer":
            bounds = [(math.floor(each) + 1 if past else math.ceil(each), False) for each, past in bounds]
        is_size = self.kind not in ("integer", "number")
        return max([*bounds, (0 if is_size and sign > 0 else -math.inf, False)])


class _Splitter(RefResolver):
    """Splits the values that a schema takes into simple cases. A case may take more, but never less."""

    def __init__(self, root: Schema, deadline: float) -> None:
        super().__init__(root)
        self._deadline = deadline
        self._choices: dict[int, dict[str, Any]] = {}

    def check_time(self) -> None:
        if time.process_time() > self._deadline:
            raise TimeoutError

    def cases(self, schemas: Sequence[Any]) -> Iterator[_Case]:
        """Split the values that fit all of `schemas`."""
        for parts in self._alternatives(list(schemas), {}):
            kinds = ALL_TYPES.intersection(*map(self.types, parts))
            listed = [self.choices(part) for part in parts if "enum" in part or "const" in part]
            if not listed:
                yield from (_Case(kind, parts) for kind in sorted(kinds - {"null", "boolean"}))
                listed = [_FEW]
            for text, value in listed[0].items():
                if type_of(value) in kinds and all(text in each for each in listed):
                    yield _Case(type_of(value), [*parts, _facts(value)], text)

    def declared(self, schema: Schema) -> frozenset[str]:
        return self.types({keyword: schema[keyword] for keyword in schema.keys() & {"type"}})

    def choices(self, schema: Schema) -> dict[str, Any]:
        """Give the values of an `enum` or a `const`, by their JSON."""
        if id(schema) not in self._choices:
            values = {canonical_json(each): each for each in schema.get("enum", [schema.get("const")])}
            if "const" in schema:
                values = {text: values[text] for text in values.keys() & {canonical_json(schema["const"])}}
            self._choices[id(schema)] = values
        return self._choices[id(schema)]

    def _alternatives(self, waiting: list[Any], parts: dict[int, Schema]) -> Iterator[list[Schema]]:
        """Follow `$ref` and `allOf`, and take each branch of a union in turn. A tuple stands for a union."""
        self.check_time()
        while waiting:
            node = waiting.pop()
            if node is False:
                return
            if isinstance(node, tuple):
                for branch in node:
                    yield from self._alternatives([*waiting, branch], parts.copy())
                return
            if node is not True and id(node) not in parts:
                parts[id(node)] = node
                if not self.declared(node) <= ALL_TYPES:
                    raise ValueError(f"{canonical_json(node['type'])} is no type")
                waiting += [tuple(node[keyword]) for keyword in ("anyOf", "oneOf") if keyword in node]
                waiting += node.get("allOf", ())
                if "$ref" in node:
                    waiting.append(self.target(node, True))
        yield list(parts.values())


def _facts(value: Any) -> Schema:
    if isinstance(value, str):
        return {"minLength": len(value), "maxLength": len(value)}
    if type_of(value) in ("integer", "number"):
        return {"minimum": value, "maximum": value, "multipleOf": value}
    return {}


class _Comparison:
    def __init__(self, old: Schema, new: Schema, null_omits: bool) -> None:
        deadline = time.process_time() + MAX_SECONDS
        self.old, self.new = _Splitter(old, deadline), _Splitter(new, deadline)
        self.null_omits = null_omits
        self.safe: dict[object, None] = {}  # pairs that are proved, or under way, which ends recursion
        self.unsafe: dict[object, BreakingChange] = {}

    def values(
        self, olds: Sequence[Any], new: Any, *, kind: str = "", skip: str = ""
    ) -> list[BreakingChange]:
        """Compare the values that fit all of `olds`, if they are of type `kind` and not of type `skip`."""
        pair = (*map(id, olds), id(new), kind, skip)
        if pair in self.unsafe:
            return [self.unsafe[pair]]
        if pair in self.safe or new is True or any(self.is_same(old, new) for old in olds):
            return []
        earlier = len(self.safe)
        self.safe[pair] = None
        cases = (case for case in self.old.cases(olds) if kind in ("", case.kind) and case.kind != skip)
        found = list(dict.fromkeys(each for case in cases for each in self.fit(case, new)))
        if found:
            self.unsafe[pair] = found[0]
            while len(self.safe) > earlier:  # these proofs may have leaned on this pair
                self.safe.popitem()
        return found

    def within(self, step: str, olds: Sequence[Any], new: Any, skip: str = "") -> Iterator[BreakingChange]:
        found = self.values(olds, new, skip=skip)
        if found and all(old is True for old in olds):
            found = [BreakingChange((), "took any value, and no longer does")]
        return (BreakingChange((step, *path), what) for path, what in found)

    def fit(self, case: _Case, new: Any) -> Iterator[BreakingChange]:
        self.new.check_time()
        if new is False:
            yield BreakingChange((), "is no longer accepted")
        elif new is not True:
            is_listed = "enum" in new or "const" in new
            if case.kind not in self.new.declared(new) or (
                is_listed and case.only not in self.new.choices(new)
            ):
                yield self.lost(case)
                return
            for keyword in new:
                if keyword in _ABOUT.get(case.kind, ()) or keyword not in _TYPED:
                    yield from self.meet(case, new, keyword)

    def meet(self, case: _Case, new: Schema, keyword: str) -> Iterator[BreakingChange]:
        value = new[keyword]
        match keyword:
            case "type" | "enum" | "const":
                pass
            case "$ref":
                yield from self.fit(case, self.new.target(new, True))
            case "allOf":
                yield from (each for part in value for each in self.fit(case, part))
            case "anyOf" | "oneOf":
                if (found := self.choose(case, value, keyword)) and not self.was_there(case, new, keyword):
                    yield from found
            case "required":
                known = case.required()
                yield from (BreakingChange((name,), "is now required") for name in value if name not in known)
            case "properties" | "additionalProperties":
                yield from self.members(case, new, keyword)
            case "propertyNames":
                if case.kind == "object":
                    found = self.values(case.said(keyword), value, kind="string")
                    yield from (BreakingChange((), f"as a key, {what}") for _, what in found)
            case "prefixItems" | "items" if not isinstance(new.get("items"), list):
                yield from self.items(case, new)
            case _:
                if not (_is_implied(case, keyword, value) or self.was_there(case, new, keyword)):
                    shown = (
                        "has changed" if isinstance(value, dict | list) else f"is now {canonical_json(value)}"
                    )
                    yield BreakingChange((), f"'{keyword}' {shown}")

    def choose(self, case: _Case, branches: list[Any], keyword: str) -> list[BreakingChange]:
        candidates = [branch for branch in branches if not self.excludes(case, branch)]
        if keyword == "oneOf" and len(candidates) > 1:
            return [BreakingChange((), "may now fit more than one branch of 'oneOf'")]
        attempts = (list(self.fit(case, branch)) for branch in candidates)
        return min(attempts, key=len, default=[self.lost(case)])

    def members(self, case: _Case, new: Schema, keyword: str) -> Iterator[BreakingChange]:
        named = new.get("properties", {})
        names, patterns = named, None
        if keyword == "additionalProperties":
            names = {
                name: new[keyword] for each in case.said("properties") for name in each if name not in named
            }
            patterns = new.get("patternProperties")
            yield from self.within("*", _member(case, None, patterns), new[keyword])
        required = set(new.get("required", ()))
        for name, schema in names.items():
            skip = "null" if self.null_omits and name not in required else ""
            yield from self.within(name, _member(case, name, patterns), schema, skip)

    def items(self, case: _Case, new: Schema) -> Iterator[BreakingChange]:
        fixed = max(map(len, [new.get("prefixItems", ()), *case.said("prefixItems")]))
        for index in range(int(min([fixed + 1, *case.said("maxItems")]))):
            olds = [_item(part, index) for part in case.parts]
            yield from self.within(f"[{index}]" if index < fixed else "[]", olds, _item(new, index))

    def excludes(self, case: _Case, new: Any) -> bool:
        """Prove that no value of the case fits: by its type, its value, or a tag."""
        tags = _tags(self.old, case)
        for other in self.new.cases([new]):
            if other.kind == case.kind and (None in (case.only, other.only) or case.only == other.only):
                theirs = _tags(self.new, other)
                if not any(name in theirs and tags[name].isdisjoint(theirs[name]) for name in tags):
                    return False
        return True

    def lost(self, case: _Case) -> BreakingChange:
        what = case.only or {"number": "fractions"}.get(case.kind, f"every {case.kind}")
        tags = [f"'{name}' is {min(tag)}" for name, tag in _tags(self.old, case).items() if len(tag) == 1]
        return BreakingChange((), " where ".join([f"no longer takes {what}", *tags[:1]]))

    def was_there(self, case: _Case, new: Schema, keyword: str) -> bool:
        """Tell whether the old schema made the very same demand."""
        if keyword.startswith("unevaluated"):  # its meaning hangs on all that is beside it
            return any(self.is_same(part, new) for part in case.parts)
        group = next((each for each in _READ_TOGETHER if keyword in each), (keyword,))
        *olds, demand = ({key: node[key] for key in group if key in node} for node in [*case.parts, new])
        return any(self.is_same(old, demand) for old in olds)

    def is_same(self, old: Any, new: Any) -> bool:
        pairs: list[tuple[Any, ...]] = [(old, new)]
        seen: set[str] = set()
        for before, after in pairs:  # grows by the definitions that they refer to
            self.new.check_time()
            if before != after or canonical_json(before) != canonical_json(after):
                return False
            refs = {node["$ref"] for node in subschemas(after) if isinstance(node.get("$ref"), str)} - seen
            seen |= refs
            pairs += [
                tuple(side.target({"$ref": ref}, True) for side in (self.old, self.new)) for ref in refs
            ]
        return True


def _is_implied(case: _Case, keyword: str, value: Any) -> bool:
    if keyword in _BOUNDS:
        return case.limit(*_BOUNDS[keyword]) >= _Case(case.kind, [{keyword: value}]).limit(*_BOUNDS[keyword])
    if keyword == "multipleOf" and isinstance(value, int) and case.kind == "integer":
        return any(step % value == 0 for step in [1, *case.said(keyword)])
    return keyword in _NOTES or keyword.startswith("x-") or (keyword, value) == ("uniqueItems", False)


def _member(case: _Case, name: str | None, patterns: Schema | None = None) -> list[Any]:
    """Give the schemas that are sure to apply to a key, which is known to match none of `patterns`."""
    schemas = []
    for part in case.parts:
        if name in part.get("properties", ()):
            schemas.append(part["properties"][name])
        elif all(pattern in (patterns or ()) for pattern in part.get("patternProperties", ())):
            schemas.append(part.get("additionalProperties", True))
    return schemas


def _item(schema: Schema, index: int) -> Any:
    prefix, rest = schema.get("prefixItems", ()), schema.get("items", True)
    return prefix[index] if index < len(prefix) else isinstance(rest, list) or rest


def _tags(resolver: RefResolver, case: _Case) -> dict[str, set[str]]:
    """Give the choices of each tag that the case requires."""
    required = case.required() if case.kind == "object" else ()
    tags = {name: set(choices) for part in case.parts for name, choices in resolver.tags(part).items()}
    return {name: tags[name] for name in sorted(tags) if name in required}


def _without_prose(schema: Schema) -> Schema:
    schema = deepcopy(schema)
    for node in subschemas(schema):
        for keyword in ("description", "title"):
            if isinstance(node.get(keyword), str):
                del node[keyword]
    return schema


def _is_exotic(root: Schema) -> bool:
    """Tell whether a keyword may mean something other than what this module takes it to mean."""
    dialect = root.get("$schema", "2020-12")
    return "draft-04" in dialect or any(
        not node.keys().isdisjoint({"$dynamicRef", "$recursiveRef"})
        or (node is not root and "$id" in node)
        or any(isinstance(node.get(keyword), bool) for keyword in _NUMBERS)
        or (
            "2020-12" not in dialect
            and ("prefixItems" in node or ("$ref" in node and node.keys() - _NOTES != {"$ref"}))
        )
        for node in subschemas(root)
    )
