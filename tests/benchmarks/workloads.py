"""The tools and calls that every library gets, and the checks of what comes back."""

import json
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import corpus
from tests.benchmarks.harness import memory, name_of, require, time_calls, time_once


@cache
def shared_rows():
    """The corpus, less the tools with a parameter such as `_from`, which a pydantic model cannot have.

    The names are numbered, since toolregistry would merge those that differ only in case.
    """
    return {
        f"{name[:50]}_{number}": row
        for number, (name, row) in enumerate(corpus.usable_tools().items())
        if not any(key.startswith("_") for key in row["parameters"]["properties"])
    }


def rows_with(*, nested):
    rows = shared_rows().items()
    return {
        name: row
        for name, row in rows
        if nested == ("(BaseModel)" in corpus.tool_source(name, row, models=True))
    }


def called_rows(*, nested):
    return {name: row for name, row in rows_with(nested=nested).items() if row["calls"]}


def twenty_rows(*, models=True):
    """Twenty tools from all over the corpus. Without `models`, they import nothing from pydantic."""
    rows = [
        (name, row)
        for name, row in shared_rows().items()
        if models or "pydantic" not in corpus.module_source({name: row}, models=True)
    ]
    return dict(rows[:: len(rows) // 20][:20])


def style_for(library):
    # toolregistry passes a pydantic model's input unchecked, so it gets TypedDicts.
    return {"as_class": name_of(library) == "toolkit", "models": name_of(library) != "toolregistry"}


def define(library, rows, **style):
    return [corpus.define_tool(name, row, **style_for(library), **style) for name, row in rows.items()]


@contextmanager
def program(source):
    """The path of a temporary Python file."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "tools.py")
        path.write_text(source, encoding="utf-8")
        yield str(path)


def parameters_of(schema):
    schema = schema.get("function", schema)
    return schema.get("parameters") or schema.get("input_schema") or schema["inputSchema"]


def names_every_parameter(schemas, rows):
    offered = [parameters_of(schema).get("properties", {}).keys() for schema in schemas]
    return offered == [row["parameters"]["properties"].keys() for row in rows.values()]


def warm_up(text: str):
    """Makes a library finish the imports that it puts off.

    Args:
        text: Anything.
    """


def time_registration(library, rows):
    """The mean time to register a tool and get its schema, each once as in a real program; and the memory."""
    library.register([warm_up])
    tools = define(library, rows)
    before = memory()
    seconds, schemas = time_once(lambda: library.register(tools))
    require(names_every_parameter(schemas, rows), schemas)
    del schemas
    return seconds / len(rows), memory() - before


def read(library, text):
    return getattr(library, "read", json.loads)(text)


def time_corpus_calls(library, *, nested=False, entry="call", is_async=False, encode=json.dumps):
    """The mean time of the recorded calls, made through the library's `entry`."""
    rows = called_rows(nested=nested)
    library.register(define(library, rows, is_async=is_async))
    return time_echoes(library, getattr(library, entry), rows, nested=nested, encode=encode)


def time_echoes(library, function, rows, *, nested=False, encode=json.dumps):
    cases = [(name, encode(call)) for name, row in rows.items() for call in row["calls"]]

    def is_echo(text, name, _):
        # A model comes back with its defaults filled in, so only its presence is checked.
        echo = read(library, text)
        return any(
            all(key in echo and (echo[key] == value or (nested and echo[key])) for key, value in call.items())
            for call in rows[name]["calls"]
        )

    return time_calls(function, cases, is_echo)
