"""Keeps the `$defs` of the tools in one request from clashing."""

import re

from toolkit.providers.wire import Json
from toolkit.schema.walk import subschemas

_REF = re.compile(r"#/\$defs/([\w.-]+)", re.ASCII)


def keep_definitions_apart(tool: str, schema: Json, offered: Json) -> None:
    """Rename a tool's definitions, in place, if another tool has `offered` something else under such a name.

    llama.cpp makes one grammar of all the tools, where the first definition of a name wins silently.
    """
    own = schema["$defs"]
    if any(offered.get(name, definition) != definition for name, definition in own.items()):
        # All of them, since one that reads the same may refer to one that does not.
        suffix = f"_{tool}"
        while any(name + suffix in offered for name in own):
            suffix += "_"

        def renamed(ref: re.Match[str]) -> str:
            return ref[0] + suffix if ref[1] in own else ref[0]

        schema["$defs"] = {name + suffix: definition for name, definition in own.items()}
        for node in subschemas(schema):
            for keyword in ("$ref", "description"):  # a note may quote a `$ref`
                if isinstance(node.get(keyword), str):
                    node[keyword] = _REF.sub(renamed, node[keyword])
    offered.update(schema["$defs"])
