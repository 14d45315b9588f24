"""Finds where a new JSON Schema may refuse what an old one took. What it cannot prove safe, it reports.

The old schema is split into cases, and each case is checked against each keyword of the new one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from toolkit.schema.cases import Case, CaseSplitter
from toolkit.schema.drafts import upgrade
from toolkit.schema.types import Schema, canonical_json, declared_types, is_same_json
from toolkit.schema.union_index import Summary, UnionIndex
from toolkit.schema.walk import (
    ANNOTATIONS,
    BY_NAME,
    DEFINITIONS,
    IDENTIFIERS,
    READ_TOGETHER,
    item_schemas,
    properties_in,
    refs_in,
    subschemas,
)

# Unions within unions can multiply the work, so it is limited in proportion to the schemas' size.
_STEPS = 100_000
_STEPS_PER_PART = 100
_MAX_BRANCHES_TRIED = 20  # for one case, before it counts as refused

_NO_RULES = {*DEFINITIONS, *IDENTIFIERS, *ANNOTATIONS}
_FOR_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEYWORDS_BY_TYPE = {  # these say nothing about a value of another type
    "integer": _FOR_NUMBERS,
    "number": _FOR_NUMBERS,
    "string": ("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    "array": ("minItems", "maxItems", "uniqueItems", "items", "prefixItems", "contains"),
    "object": ("minProperties", "maxProperties", "required", "properties", "additionalProperties"),
}
_FOR_ONE_TYPE = {keyword for keywords in _KEYWORDS_BY_TYPE.values() for keyword in keywords}
_BOUNDS = {  # the arguments of `Case.bound`
    **dict.fromkeys(("minimum", "exclusiveMinimum"), ("minimum", "exclusiveMinimum", 1)),
    **dict.fromkeys(("maximum", "exclusiveMaximum"), ("maximum", "exclusiveMaximum", -1)),
    **{f"min{size}": (f"min{size}", "", 1) for size in ("Length", "Items", "Properties")},
    **{f"max{size}": (f"max{size}", "", -1) for size in ("Length", "Items", "Properties")},
}


class BreakingChange(NamedTuple):
    path: tuple[str, ...]  # of names, with "[]" for any item and "*" for any other key
    what: str


def breaking_changes(old: Schema, new: Schema, *, null_omits: bool = False) -> list[BreakingChange]:
    """Compare two schemas of objects. With `null_omits`, as in strict mode, null skips an optional key."""
    try:
        old, new = _rules_only(old), _rules_only(new)
        if canonical_json(old) == canonical_json(new):
            return []
        if _has_scoped_refs(old) or _has_scoped_refs(new):
            return [BreakingChange((), "has changed, in a dialect of JSON Schema that cannot be compared")]
        return _Comparison(old, new, null_omits).compare([old], new, only_type="object")
    except _TooManySteps, RecursionError:
        return [BreakingChange((), "has changed, and is too intricate to compare")]


class _TooManySteps(Exception):
    pass


class _Comparison:
    def __init__(self, old: Schema, new: Schema, null_omits: bool) -> None:
        self.old, self.new = CaseSplitter(old, self.count_step), CaseSplitter(new, self.count_step)
        self.null_omits = null_omits
        choices = sum(len(part.get("enum", ())) for _, part in self.old.parts)
        self.steps_left = _STEPS + _STEPS_PER_PART * (len(self.old.parts) + len(self.new.parts) + choices)
        self.changed_refs = self.find_changed_refs()
        # The caches are by the id() of schemas. A pair is `safe` while it is compared, which ends recursion.
        self.safe: dict[object, None] = {}
        self.unsafe: dict[object, BreakingChange] = {}
        self.same: dict[tuple[int, int], tuple[bool, Any]] = {}
        self.unions: dict[int, UnionIndex] = {}

    def count_step(self) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise _TooManySteps

    def compare(
        self, olds: Sequence[Any], new: Any, *, only_type: str = "", skip_type: str = ""
    ) -> list[BreakingChange]:
        """Check that `new` takes the values that fit all of `olds`."""
        pair = (*map(id, olds), id(new), only_type, skip_type)
        if pair in self.unsafe:
            return [self.unsafe[pair]]
        if pair in self.safe or new is True or any(self.is_same(old, new) for old in olds):
            return []
        proved_before = len(self.safe)
        self.safe[pair] = None
        found: dict[BreakingChange, None] = {}
        for case in self.old.cases(olds):
            if only_type in ("", case.kind) and case.kind != skip_type:
                found |= dict.fromkeys(self.check(case, new))
        if found:
            self.unsafe[pair] = next(iter(found))
            while len(self.safe) > proved_before:  # these proofs may have assumed that this pair is safe
                self.safe.popitem()
        return [*found]

    def compare_member(
        self, step: str, olds: Sequence[Any], new: Any, skip_type: str = ""
    ) -> Iterator[BreakingChange]:
        """As `compare`, for a property or an item, whose `step` is put in front of each path."""
        found = self.compare(olds, new, skip_type=skip_type)
        if found and all(old is True for old in olds):
            found = [BreakingChange((), "took any value, and no longer does")]
        return (BreakingChange((step, *path), what) for path, what in found)

    def check(self, case: Case, new: Any) -> Iterator[BreakingChange]:
        """Check that `new` takes the values of one case."""
        self.count_step()
        if new is True:
            return
        if new is False:
            yield BreakingChange((), "is no longer accepted")
        elif not self.has_type_and_choice(case, new):
            yield self.refused(case)
        else:
            for keyword in new:
                if keyword in _KEYWORDS_BY_TYPE.get(case.kind, ()) or keyword not in _FOR_ONE_TYPE:
                    yield from self.check_keyword(case, new, keyword)

    def has_type_and_choice(self, case: Case, new: Schema) -> bool:
        types = declared_types(new)
        if types and case.kind not in types and not (case.kind == "integer" and "number" in types):
            return False
        return new.keys().isdisjoint(("enum", "const")) or case.literal in self.new.listed(new)

    def check_keyword(self, case: Case, new: Schema, keyword: str) -> Iterator[BreakingChange]:
        value = new[keyword]
        match keyword:
            case "type" | "enum" | "const":
                pass
            case "$ref":
                yield from self.check(case, self.new.target(new, True))
            case "allOf":
                yield from (change for part in value for change in self.check(case, part))
            case "anyOf" | "oneOf":
                if not self.had_same_rule(case, new, keyword):
                    yield from self.check_union(case, value, keyword)
            case "required":
                known = case.required()
                yield from (BreakingChange((name,), "is now required") for name in value if name not in known)
            case "properties" | "additionalProperties":
                yield from self.check_properties(case, new, keyword)
            case "propertyNames":
                if case.kind == "object":
                    found = self.compare(case.values_of(keyword), value, only_type="string")
                    yield from (BreakingChange((), f"as a key, {what}") for _, what in found)
            case "prefixItems" | "items":
                yield from self.check_items(case, new)
            case _ if not (_is_implied(case, keyword, value) or self.had_same_rule(case, new, keyword)):
                is_short = not isinstance(value, dict | list)
                change = f"is now {canonical_json(value)}" if is_short else "has changed"
                yield BreakingChange((), f"'{keyword}' {change}")

    def check_union(self, case: Case, branches: list[Any], keyword: str) -> list[BreakingChange]:
        """Look for one branch that takes the whole case. Failing that, report on the nearest."""
        if id(branches) not in self.unions:
            self.unions[id(branches)] = UnionIndex(branches, self.new)
        found = self.unions[id(branches)].candidates(case, Summary.of(case, self.old))
        if keyword == "oneOf":
            first_two = [*islice(found, 2)]
            if len(first_two) > 1:
                return [BreakingChange((), "may now fit more than one branch of 'oneOf'")]
            found = iter(first_two)
        failures = []
        for branch in islice(found, _MAX_BRANCHES_TRIED):
            if any(self.is_same(part, branch) for part in case.parts):
                return []
            if not (changes := [*self.check(case, branch)]):
                return []
            failures.append(changes)
        return min(failures, key=len, default=[self.refused(case)])

    def check_properties(self, case: Case, new: Schema, keyword: str) -> Iterator[BreakingChange]:
        schemas = listed = new.get("properties", {})
        patterns = None
        if keyword == "additionalProperties":
            old_names = [name for name, _ in properties_in(case.parts)]
            schemas = {name: new[keyword] for name in old_names if name not in listed}
            patterns = new.get("patternProperties")
            yield from self.compare_member("*", _schemas_for_key(case, None, patterns), new[keyword])
        required = set(new.get("required", ()))
        for name, schema in schemas.items():
            skip_type = "null" if self.null_omits and name not in required else ""
            yield from self.compare_member(name, _schemas_for_key(case, name, patterns), schema, skip_type)

    def check_items(self, case: Case, new: Schema) -> Iterator[BreakingChange]:
        leading = max(map(len, [new.get("prefixItems", ()), *case.values_of("prefixItems")]))
        for index in range(int(min([leading + 1, *case.values_of("maxItems")]))):
            olds = [_schema_for_item(part, index) for part in case.parts]
            step = f"[{index}]" if index < leading else "[]"
            yield from self.compare_member(step, olds, _schema_for_item(new, index))

    def refused(self, case: Case) -> BreakingChange:
        values = case.literal or ("fractions" if case.kind == "number" else f"every {case.kind}")
        tags = self.old.tags_of(case)
        for name in sorted(case.required() & tags.keys()):
            if len(tags[name]) == 1:
                return BreakingChange((), f"no longer takes {values} where '{name}' is {min(tags[name])}")
        return BreakingChange((), f"no longer takes {values}")

    def had_same_rule(self, case: Case, new: Schema, keyword: str) -> bool:
        """Say whether one of the case's schemas has this keyword unchanged, with those that it depends on."""
        if keyword.startswith("unevaluated"):  # it depends on all that is beside it
            return any(self.is_same(part, new) for part in case.parts)
        group = next((each for each in READ_TOGETHER if keyword in each), (keyword,))
        if keyword in BY_NAME:  # a dict of schemas, which is not one itself
            return any(self.is_same_dict(part.get(keyword), new[keyword]) for part in case.parts)
        return any(
            all((key in part) == (key in new) and self.is_same(part.get(key), new.get(key)) for key in group)
            for part in case.parts
        )

    def is_same_dict(self, old: Schema | None, new: Schema) -> bool:
        if old is None or old.keys() != new.keys():
            return False
        return all(self.is_same(old[name], new[name]) for name in new)

    def is_same(self, old: Any, new: Any) -> bool:
        """Say whether two parts of the schemas are equal, as is all that they refer to."""
        pair = id(old), id(new)
        if pair not in self.same:
            is_same = is_same_json(old, new) and self.changed_refs.isdisjoint(refs_in(new))
            self.same[pair] = is_same, old  # a case's own part must stay alive, or its id() is used again
        return self.same[pair][0]

    def find_changed_refs(self) -> set[str]:
        """Give the `$ref`s whose target has changed, or refers to one that has."""
        changed = []
        users = defaultdict(list)
        for ref in set(refs_in(self.new.root)):
            old, new = (side.target({"$ref": ref}, True) for side in (self.old, self.new))
            if not is_same_json(old, new):
                changed.append(ref)
            for used in refs_in(new):
                users[used].append(ref)
        for ref in changed:  # grows by their users
            changed += users.pop(ref, ())
        return set(changed)


def _is_implied(case: Case, keyword: str, value: Any) -> bool:
    """Say whether every value of a case meets a simple keyword."""
    if keyword in _BOUNDS:
        demanded = Case(case.kind, [{keyword: value}])
        return case.bound(*_BOUNDS[keyword]) >= demanded.bound(*_BOUNDS[keyword])
    if keyword == "multipleOf" and isinstance(value, int) and case.kind == "integer":
        return any(step % value == 0 for step in [1, *case.values_of(keyword)])
    return keyword in _NO_RULES or keyword.startswith("x-") or (keyword, value) == ("uniqueItems", False)


def _schemas_for_key(case: Case, name: str | None, patterns: Schema | None = None) -> list[Any]:
    """Give the schemas that are sure to apply to a key, which is known to match none of `patterns`."""
    schemas = []
    for part in case.parts:
        if name in part.get("properties", ()):
            schemas.append(part["properties"][name])
        elif all(pattern in (patterns or ()) for pattern in part.get("patternProperties", ())):
            schemas.append(part.get("additionalProperties", True))
    return schemas


def _schema_for_item(schema: Schema, index: int) -> Any:
    leading, rest = item_schemas(schema)
    return leading[index] if index < len(leading) else rest


def _rules_only(schema: Schema) -> Schema:
    """Copy a schema as draft 2020-12, without its prose."""
    copy = upgrade(to_jsonable_python(schema))
    for node in subschemas(copy):
        for keyword in ("description", "title"):
            if isinstance(node.get(keyword), str):
                del node[keyword]
    return copy


def _has_scoped_refs(root: Schema) -> bool:
    """Say whether the same reference may mean different things in different places."""
    return any("$dynamicRef" in node or ("$id" in node and node is not root) for node in subschemas(root))
