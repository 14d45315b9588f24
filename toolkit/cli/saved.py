"""Reads back the output of `toolkit schema`, in any format."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from toolkit.define.outline import subschemas
from toolkit.providers.wire import Json

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
_QUOTE = re.compile(r"(JSON Schema: |#/(\$defs|definitions)/([^/ ]*) is |)(\{.*\})")


class Saved(NamedTuple):
    description: str
    parameters: Json
    dialect: str | None = None  # of strict mode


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
        tools[entry["name"]] = Saved(entry.get("description", ""), entry[key], dialect)
    return tools


def restore(strict: Json) -> Json:
    """Put back, in place, the constraints that strict mode could only quote in descriptions."""
    for node in list(subschemas(strict)):
        lines = node.get("description", "").split("\n")
        while lines and (quote := _QUOTE.fullmatch(lines[-1])):
            lead, section, name, text = quote.groups()
            schema = None
            with suppress(ValueError):
                schema = json.loads(text)
            if schema is None or (not lead and "type" in schema):  # the author's own words
                break
            lines.pop()
            if section:
                known = strict.setdefault(section, {})
                known[name] = {"anyOf": [known[name], schema]} if name in known else schema
                continue
            if "default" in schema:
                node["default"] = schema["default"]
            for branch in node.get("anyOf", [node]):
                if branch.get("type") != "null":
                    if lead:  # the value went as JSON text
                        branch.pop("type", None)
                    branch.update(schema | branch)
        node["description"] = "\n".join(lines)
    return strict
