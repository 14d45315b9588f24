"""Real tool definitions from the Berkeley Function Calling Leaderboard, written as a user would write them.

Benchmark processes import this module, so it loads neither pytest nor toolkit until a function needs it.
"""

import builtins
import gzip
import json
import keyword
import os
import re
import textwrap
from pathlib import Path

IMPORTS = {
    "typing": ["Annotated", "Any", "Literal"],
    "pydantic": ["BaseModel", "Field", "JsonValue"],
    "typing_extensions": ["NotRequired", "TypedDict"],
    "toolkit": ["ToolBase"],
}
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}


def corpus_path():
    return Path(os.environ.get("TOOLKIT_CORPUS") or Path(__file__).resolve().parents[2] / "shared/corpus")


def load_tools(file="bfcl_tools.jsonl"):
    """Every row: `name`, `description`, `parameters`, `calls` and `requests`. Skips the test without them.

    A row of `mcp_tools.jsonl` has `server`, `name`, `description` and `inputSchema`.
    """
    path = corpus_path() / file
    if not path.exists():
        import pytest

        pytest.skip(f"No tool corpus at {path}; set TOOLKIT_CORPUS.", allow_module_level=True)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def load_metatool():
    """MetaTool's {name: description}, and its (request, the name of the tool that it asks for)."""
    path = corpus_path() / "metatool.json"
    if not path.exists():
        import pytest

        pytest.skip(f"No MetaTool corpus at {path}; set TOOLKIT_CORPUS.")
    data = json.loads(path.read_bytes())
    names = {name: re.sub(r"[^\w-]", "_", name) for name in data["tools"]}
    tools = {names[name]: description for name, description in data["tools"].items()}
    return tools, [(text, names[name]) for text, name in data["requests"]]


def described_registry(descriptions):
    """A registry with a tool without parameters for each of {name: description}."""
    from toolkit import ToolRegistry

    registry = ToolRegistry()
    for name, text in descriptions.items():
        registry.register(define_tool("blank", {"description": text, "parameters": {}}), name=name)
    return registry


def load_api(name):
    """One of the real API documents, parsed. Skips the test without it."""
    path = next((corpus_path() / "openapi").glob(f"{name}.*.gz"), None)
    if not path:
        import pytest

        pytest.skip(f"No API documents in {corpus_path()}; set TOOLKIT_CORPUS.")
    data = gzip.decompress(path.read_bytes())
    if ".json" in path.suffixes:
        return json.loads(data)
    import yaml

    return yaml.load(data, yaml.CSafeLoader)


def is_python_name(name):
    return name.isidentifier() and not keyword.iskeyword(name) and name != "self"


def usable_tools():
    """{a unique Python name: row}, less the rows with a parameter that Python cannot name."""
    usable = {}
    for number, row in enumerate(load_tools()):
        if all(map(is_python_name, row["parameters"].get("properties", {}))):
            name = re.sub(r"\W", "_", row["name"], flags=re.ASCII)[:64]
            usable[name if is_python_name(name) and name not in usable else f"t{number}_{name}"[:64]] = row
    return usable


def tool_source(name, row, *, as_class=True, is_async=False, models=False):
    """The source, less its imports, of a tool that returns its arguments as a dict.

    It is a `ToolBase` class or a function. Nested objects are pydantic `models`, or else TypedDicts.
    """
    hints = Hints(name, models)
    members = sorted(members_of(row["parameters"]), key=lambda member: not member[2])
    parameters = [
        f"{key}: {hints.of(schema)}"
        if required
        else f"{key}: {hints.optional(schema)} = {schema.get('default')!r}"
        for key, schema, required in members
    ]
    entries = [f"{key}: {schema.get('description') or key}" for key, schema, _ in members]
    args = (
        "Args:" + "".join("\n    " + entry.replace("\n", "\n        ") for entry in entries)
        if entries
        else ""
    )
    returns = "return {" + ", ".join(f"{key!r}: {key}" for key, _, _ in members) + "}\n"
    define = "async def" if is_async else "def"
    if as_class:
        run = block(f"{define} run({', '.join(['self', *parameters])})", docstring("\n" + args) + returns)
        tool = block(f"class {name}(ToolBase)", docstring(row["description"]) + "\n" + run)
    else:
        tool = block(
            f"{define} {name}({', '.join(parameters)})", docstring(row["description"], args) + returns
        )
    return "\n\n".join([*hints.definitions, tool])


def module_source(rows, **style):
    """The source of a module with a tool for each of {name: row}. It imports only what it uses."""
    body = "\n\n".join(tool_source(name, row, **style) for name, row in rows.items())
    used = set(re.findall(r"\w+", re.sub(r'(?s)""".*?\n *"""', "", body)))
    imports = [
        f"from {module} import {name}\n" for module in IMPORTS for name in IMPORTS[module] if name in used
    ]
    return "".join(imports) + "\n\n" + body


def define_tool(name, row, **style):
    """The class or function that `tool_source` writes."""
    namespace = {"__name__": __name__}
    exec(module_source({name: row}, **style), namespace)
    return namespace[name]


def corpus_registry(**style):
    """A registry of every usable row, and {tool name: row}. `style` is as for `tool_source`."""
    from toolkit import ToolRegistry

    rows = usable_tools()
    return ToolRegistry([define_tool(name, row, **style) for name, row in rows.items()]), rows


def members_of(schema):
    """(name, schema, whether it is required) for each property of an object."""
    return [
        (key, sub, key in schema.get("required", ())) for key, sub in schema.get("properties", {}).items()
    ]


def block(head, body):
    return f"{head}:\n{textwrap.indent(body, '    ')}"


def docstring(*paragraphs):
    text = "\n\n".join(paragraphs).rstrip().replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{text}\n"""\n' if text else ""


class Hints:
    """Writes one tool's type hints, and collects the definitions of the classes that they name."""

    def __init__(self, tool_name, models):
        self.tool_name = tool_name
        self.write_class = self.model if models else self.typed_dict
        self.definitions = []

    def of(self, schema):
        kind, choices = schema.get("type"), schema.get("enum")
        if kind == "array":  # Some rows put the items' choices on the array.
            return f"list[{self.described({'enum': choices, **schema.get('items', {})})}]"
        if choices:
            return f"Literal{choices!r}"
        if kind == "object":
            return self.write_class(members_of(schema)) if schema.get("properties") else "dict[str, Any]"
        return SCALARS.get(kind, "JsonValue")

    def optional(self, schema):
        return self.of(schema) + (" | None" if schema.get("default") is None else "")

    def described(self, schema):
        hint, text = self.of(schema), schema.get("description")
        return f"Annotated[{hint}, Field(description={text!r})]" if text else hint

    def typed_dict(self, members):
        fields = ""
        for key, schema, required in members:
            hint = self.described(schema)
            fields += f"    {key!r}: {hint if required else f'NotRequired[{hint}]'},\n"
        name = self.next_name()
        self.definitions.append(f"{name} = TypedDict({name!r}, {{\n{fields}}})\n")
        return name

    def model(self, members):
        from pydantic import BaseModel

        fields = ""
        for number, (key, schema, required) in enumerate(members):
            options = f"description={schema.get('description')!r}"
            if not is_python_name(key) or key[0] == "_" or hasattr(BaseModel, key) or hasattr(builtins, key):
                key, options = f"field_{number}", f"alias={key!r}, {options}"
            if required:
                fields += f"{key}: {self.of(schema)} = Field({options})\n"
            else:
                fields += f"{key}: {self.optional(schema)} = Field({schema.get('default')!r}, {options})\n"
        name = self.next_name()
        self.definitions.append(block(f"class {name}(BaseModel)", fields))
        return name

    def next_name(self):
        return f"{self.tool_name.title().replace('_', '')}Part{len(self.definitions) + 1}"
