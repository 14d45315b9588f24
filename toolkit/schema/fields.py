"""Lays out an object's schema for a person to read: one row for each field, at any depth."""

from typing import Any, NamedTuple

from toolkit.schema.loading import MAX_LEVELS
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema, canonical_json, choices_in, declared_types, non_null_branches
from toolkit.schema.walk import DEFINITIONS, UNIONS, item_schemas

_SAID_ELSEWHERE = {*DEFINITIONS, *UNIONS, "allOf", "$ref", "type", "enum", "const", "description", "default"}
_SAID_ELSEWHERE |= {"properties", "required", "additionalProperties", "items", "prefixItems"}
_SAID_ELSEWHERE |= {"title", "$schema", "$id", "$anchor", "$comment", "discriminator"}

Path = tuple[str, ...]


class Row(NamedTuple):
    path: Path
    form: str  # the branches of unions that hold the field
    type: str
    required: bool
    default: str
    description: str
    type_description: str  # that of the X in `X | None`


def dotted(path: Path) -> str:
    return "".join(step if step.startswith("[") else f".{step}" for step in path).removeprefix(".")


def rows(parameters: Schema) -> list[Row]:
    return Layout(parameters).rows


class Layout:
    """Each definition is laid out once, so recursive and shared ones cannot multiply the rows."""

    def __init__(self, root: Schema, name: str = "the parameters") -> None:
        self._name = name
        self._resolver = RefResolver(root)
        self._seen: dict[int, Path] = {id(root): ()}
        self.rows: list[Row] = []
        self.type = self._type(root, (), "")

    def _add(self, node: Any, path: Path, form: str, required: bool) -> None:
        place = len(self.rows)  # before the rows of its own fields
        resolved = self._resolved(node)
        default = canonical_json(resolved["default"]) if "default" in resolved else ""
        kind = self._type(node, path, form)
        branches = non_null_branches(resolved)
        inner = self._resolved(branches[0]) if len(branches) == 1 else {}
        descriptions = resolved.get("description", ""), inner.get("description", "")
        self.rows.insert(place, Row(path, form, kind, required, default, *descriptions))

    def _resolved(self, node: Any) -> Schema:
        if not isinstance(node, dict):
            return {}
        target = self._resolver.target(node, True) if "$ref" in node else None
        return target | node if isinstance(target, dict) else node

    def _type(self, node: Any, path: Path, form: str) -> str:
        """Put a schema in words, and add a row for each field in it."""
        if not isinstance(node, dict):
            return "any" if node else "nothing"
        required = set(node.get("required", ()))
        for name, schema in node.get("properties", {}).items():
            self._add(schema, (*path, name), form, name in required)
        words = [self._own_type(node, path, form)]
        if "$ref" in node:
            words.append(self._definition(self._resolver.target(node, True), path, form))
        words += [self._type(part, path, form) for part in node.get("allOf", ())]
        words += [self._union(node[keyword], path, form) for keyword in UNIONS if keyword in node]
        kind = " and ".join(dict.fromkeys(filter(None, words))) or "any"
        limits = [f"{key}: {canonical_json(node[key])}" for key in sorted(node.keys() - _SAID_ELSEWHERE)]
        return f"{kind} ({', '.join(limits)})" if limits else kind

    def _own_type(self, node: Schema, path: Path, form: str) -> str:
        if (choices := choices_in(node)) is not None:
            return " or ".join(map(canonical_json, choices))
        kinds = {kind: kind for kind in declared_types(node)}
        fixed, items = item_schemas(node)
        inner = [self._type(each, (*path, f"[{index}]"), form) for index, each in enumerate(fixed)]
        if isinstance(items, dict):
            inner.append(self._type(items, (*path, "[]"), form) + ", ..." * bool(fixed))
        if inner:
            kinds["array"] = f"array of [{', '.join(inner)}]" if fixed else f"array of {_grouped(inner[0])}"
        if isinstance(others := node.get("additionalProperties"), dict):
            kinds["object"] = f"object of {_grouped(self._type(others, (*path, '*'), form))}"
        return " or ".join(kinds.values())

    def _definition(self, target: Any, path: Path, form: str) -> str:
        if isinstance(target, dict) and id(target) in self._seen:
            return f"the type of {dotted(self._seen[id(target)]) or self._name}"
        if len(path) > MAX_LEVELS:
            return "nested too deeply to show"
        self._seen[id(target)] = path
        return self._type(target, path, form)

    def _union(self, branches: list[Any], path: Path, form: str) -> str:
        several = sum(bool(self._resolved(branch).get("properties")) for branch in branches) > 1
        words = []
        for number, branch in enumerate(branches, 1):
            choices = self._resolver.tags(branch).items()
            tags = [f"{name} is {min(values)}" for name, values in choices if len(values) == 1]
            label = next(iter(tags), f"form {number}") if several else ""
            words.append(self._type(branch, path, ", ".join(filter(None, (form, label)))))
        if any(each.endswith(" or null") for each in words):
            words = [each for each in words if each != "null"]
        return " or ".join(dict.fromkeys(words))


def _grouped(words: str) -> str:
    return f"({words})" if " or " in words or words.endswith(")") else words
