"""Reads saved tool definitions back, in any format, with the rules that their descriptions quote."""

import json
import re
from copy import deepcopy
from typing import Any, NamedTuple

from toolkit.providers import notes
from toolkit.providers.wire import Json
from toolkit.schema.combine import intersection, union
from toolkit.schema.types import NULL, or_null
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
    quote = _QUOTE.fullmatch(line)
    rules = _parsed(quote["json"]) if quote else None
    if line.startswith(notes.PATTERN):
        _add_rules(node, {"pattern": line.removeprefix(notes.PATTERN)})
    elif line == notes.ONE_OF and "anyOf" in node:
        node["oneOf"] = node.pop("anyOf")
    elif line in _AS_STRING:
        pass
    elif quote is None or rules is None or (not quote["lead"] and "type" in rules):
        return False  # the author's own words
    elif quote["section"]:
        definitions = root.setdefault(quote["section"], {})
        definitions[quote["name"]] = union([definitions.get(quote["name"], rules), rules])
    elif quote["lead"] == notes.WHOLE_SCHEMA:
        _replace_string(node, rules)
    else:
        _add_rules(node, rules)
    node["description"] = rest
    if not rest:
        del node["description"]
    return True


def _parsed(text: str) -> Json | None:
    try:
        parsed: Json = json.loads(text)
    except ValueError:
        return None
    return parsed


def _replace_string(node: Json, schema: Json) -> None:
    """Put back the schema of a value that was offered as a string of JSON."""
    takes_null = NULL in node.pop("anyOf", ())
    node.pop("type", None)
    node.update(or_null(schema, outside=["default"]) if takes_null else schema)


def _add_rules(node: Json, rules: Json) -> None:
    if "default" in rules:
        node["default"] = rules.pop("default")
    if "required" in rules and "properties" in node:
        node["required"] = [*node.get("required", ()), *rules.pop("required")]
    branches = node.get("anyOf", ())
    # The rules were not about the null by which strict mode skips a key.
    for part in branches if NULL in branches else [node]:
        if part != NULL:
            part.update(intersection(part, deepcopy(rules)))
