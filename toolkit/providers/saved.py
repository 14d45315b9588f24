"""Reads saved tool definitions back, in any format, with the rules that their descriptions quote."""

import json
import re
from typing import Any, NamedTuple

from toolkit.providers import notes
from toolkit.providers.wire import Json
from toolkit.schema.combine import intersection
from toolkit.schema.walk import subschemas

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
_DEFINITION = rf"#/(?P<section>\$defs|definitions)/(?P<name>[^/ ]*){notes.DEFINED_AS}"
_QUOTE = re.compile(rf"(?P<lead>{notes.WHOLE_SCHEMA}|{notes.ROOT_RULES}|{_DEFINITION}|)(?P<json>\{{.*\}})")
_AS_STRING = {notes.AS_STRING.format(kinds) for kinds in ("array", "object", "array or object")}


class Saved(NamedTuple):
    description: str
    parameters: Json
    strict_dialect: str | None = None


def read_tools(entries: Any) -> dict[str, Saved]:
    """Give the tools by name, or raise `ValueError`."""
    match entries:
        case [{"functionDeclarations": list(declarations)}]:
            entries = declarations
    if not isinstance(entries, list):
        raise ValueError("it is not a list of tools")
    tools = {}
    for number, entry in enumerate(entries, 1):
        match entry:
            case {"toolSpec": {"inputSchema": {"json": schema}} as spec}:
                entry = {**spec, "input_schema": schema}
            case {"function": dict(function)}:
                entry = function
        key = next((key for key in _SCHEMA_KEYS if isinstance(entry, dict) and key in entry), None)
        if not (key and isinstance(entry[key], dict) and isinstance(entry.get("name"), str)):
            raise ValueError(f"entry {number} is not a tool with a name and a schema")
        if entry["name"] in tools:
            raise ValueError(f"it has '{entry['name']}' twice")
        dialect = ("openai" if key == "parameters" else "anthropic") if entry.get("strict") else None
        description, _, about_arguments = str(entry.get("description", "")).partition(notes.ABOUT_ARGUMENTS)
        schema = entry[key] | {"description": about_arguments} if about_arguments else entry[key]
        tools[entry["name"]] = Saved(description, schema, dialect)
    return tools


def with_notes_read(schema: Json) -> Json:
    """Copy a schema, with the rules that its descriptions quote put back as keywords."""
    root: Json = json.loads(json.dumps(schema))
    for node in subschemas(root):  # it goes on into what is put back
        while isinstance(node.get("description"), str) and _read_last_note(node, root):
            pass
    return root


def _read_last_note(node: Json, root: Json) -> bool:
    """Turn the last line of a description into keywords, and say whether it was a note."""
    rest, _, line = node["description"].rpartition("\n")
    if line.startswith(notes.PATTERN):
        rules = {"pattern": line.removeprefix(notes.PATTERN)}
    elif line in _AS_STRING or line == notes.ONE_OF:
        rules = {}
    elif (quote := _QUOTE.fullmatch(line)) and (quoted := _parsed(quote["json"])) is not None:
        rules = quoted
        if not quote["lead"] and "type" in rules:  # the author's own words, since no note has that
            return False
        if quote["section"]:
            known, name = root.setdefault(quote["section"], {}), quote["name"]
            known[name] = {"anyOf": [known[name], rules]} if name in known else rules
            rules = {}
    else:
        return False
    del node["description"]
    if rest:
        node["description"] = rest
    if line == notes.ONE_OF and "anyOf" in node:
        node["oneOf"] = node.pop("anyOf")
    _put_back(node, rules, replaces_type=line.startswith(notes.WHOLE_SCHEMA))
    return True


def _parsed(text: str) -> Json | None:
    try:
        parsed: Json = json.loads(text)
    except ValueError:
        return None
    return parsed


def _put_back(node: Json, rules: Json, replaces_type: bool) -> None:
    """Strict mode's null for "not given" is a branch of its own, to which the rules do not apply."""
    if "default" in rules:
        node["default"] = rules.pop("default")
    if "required" in rules and "properties" in node:
        node["required"] = [*node.get("required", ()), *rules.pop("required")]
    branches = node.get("anyOf", ())
    is_split = replaces_type or {"type": "null"} in branches
    for branch in branches if branches and is_split else [node]:
        if branch != {"type": "null"}:
            if replaces_type:
                branch.pop("type", None)
            branch.update(intersection(branch, json.loads(json.dumps(rules))))
