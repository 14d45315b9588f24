"""Reads saved tool definitions back, in any format."""

from typing import Any, NamedTuple

from toolkit.providers.wire import Json

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")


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
