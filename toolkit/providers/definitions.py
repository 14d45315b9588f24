"""Keeps the `$defs` of the tools in one request from clashing."""

import re

from toolkit.providers.wire import Json
from toolkit.schema.walk import DEFINITIONS, subschemas


def keep_definitions_apart(tool: str, schema: Json, offered: dict[str, str]) -> None:
    """Rename a tool's definitions if another tool has `offered` something else under one of their names.

    llama.cpp makes one grammar of all the tools, where the first definition of a name wins silently.
    """
    sections = [section for section in DEFINITIONS if isinstance(schema.get(section), dict)]
    own = [(name, repr(body)) for section in sections for name, body in schema[section].items()]
    if any(offered.get(name, body) != body for name, body in own):
        # All of them, since one that reads the same may refer to one that does not.
        suffix = f"_{tool}"
        while any(name + suffix in offered for name, _ in own):
            suffix += "_"
        for section in sections:
            schema[section] = {name + suffix: body for name, body in schema[section].items()}
        pointer = rf"^({re.escape(str(schema.get('$id', '')))})?#/(\$defs|%24defs|definitions)/[^/]*"
        for node in subschemas(schema):
            if isinstance(node.get("$ref"), str):
                node["$ref"] = re.sub(pointer, rf"\g<0>{suffix}", node["$ref"])
    offered.update((name, repr(body)) for section in sections for name, body in schema[section].items())
