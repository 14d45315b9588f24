"""Lays out a tool's parameters for a person to read: one row for each field, at any depth."""

from typing import Any, NamedTuple

from toolkit.cli.cases import as_json
from toolkit.providers.references import SECTIONS, References
from toolkit.providers.wire import Json

MAX_LEVELS = 64
_UNIONS = ("anyOf", "oneOf")
_SAID_ELSEWHERE = {*SECTIONS, *_UNIONS, "allOf", "$ref", "type", "enum", "const", "description", "default"}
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


def dotted(path: Path) -> str:
    return "".join(step if step.startswith("[") else f".{step}" for step in path).removeprefix(".")


def rows(parameters: Json) -> list[Row]:
    return _Layout(parameters).rows


class _Layout:
    """Each definition is laid out once, so recursive and shared ones cannot multiply the rows."""

    def __init__(self, root: Json) -> None:
        self._references = References(root)
        self._seen: dict[int, Path] = {id(root): ()}
        self.rows: list[Row] = []
        self._type(root, (), "")

    def _add(self, node: Any, path: Path, form: str, required: bool) -> None:
        place = len(self.rows)  # before the rows of its own fields
        notes = self._resolved(node)
        default = as_json(notes["default"]) if "default" in notes else ""
        kind = self._type(node, path, form)
        self.rows.insert(place, Row(path, form, kind, required, default, notes.get("description", "")))

    def _resolved(self, node: Any) -> Json:
        if not isinstance(node, dict):
            return {}
        target = self._references.target(node["$ref"]) if "$ref" in node else None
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
            words.append(self._definition(self._references.target(node["$ref"]), path, form))
        words += [self._type(part, path, form) for part in node.get("allOf", ())]
        words += [self._union(node[keyword], path, form) for keyword in _UNIONS if keyword in node]
        kind = " and ".join(dict.fromkeys(filter(None, words))) or "any"
        limits = [f"{key}: {as_json(node[key])}" for key in sorted(node.keys() - _SAID_ELSEWHERE)]
        return f"{kind} ({', '.join(limits)})" if limits else kind

    def _own_type(self, node: Json, path: Path, form: str) -> str:
        if "enum" in node or "const" in node:
            return " or ".join(map(as_json, node.get("enum", [node.get("const")])))
        declared = node.get("type", [])
        kinds = {kind: kind for kind in ([declared] if isinstance(declared, str) else declared)}
        items = node.get("items")
        fixed = items if isinstance(items, list) else node.get("prefixItems", ())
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
            return f"the type of {dotted(self._seen[id(target)]) or 'the parameters'}"
        if len(path) > MAX_LEVELS:
            return "nested too deeply to show"
        self._seen[id(target)] = path
        return self._type(target, path, form)

    def _union(self, branches: list[Any], path: Path, form: str) -> str:
        fields = [self._resolved(branch).get("properties", {}) for branch in branches]
        several = sum(map(bool, fields)) > 1
        words = []
        for number, (branch, own) in enumerate(zip(branches, fields, strict=True), 1):
            tags = [
                f"{name} is {as_json(tag['const'])}"
                for name in own
                if "const" in (tag := self._resolved(own[name]))
            ]
            label = next(iter(tags), f"form {number}") if several else ""
            words.append(self._type(branch, path, ", ".join(filter(None, (form, label)))))
        return " or ".join(dict.fromkeys(words))


def _grouped(words: str) -> str:
    return f"({words})" if " or " in words or words.endswith(")") else words
