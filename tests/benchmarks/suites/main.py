"""The headline jobs: registration, one call, a cold start, and the size of the schemas."""

import asyncio
import json
import logging
import sys
from functools import partial

from tests import corpus
from tests.benchmarks import dispatch, workloads
from tests.benchmarks.harness import LIBRARIES, Job, name_of, require, time_command, time_once
from tests.benchmarks.workloads import rows_with, shared_rows, time_corpus_calls


def registration(library, *, nested=False):
    rows = rows_with(nested=True) if nested else shared_rows()
    seconds, _ = workloads.time_registration(library, rows)
    return {"s": seconds}


def adapting(library, *, from_schema=False):
    """The time to give a registered tool one tenant's choices, and get its schema."""
    from toolkit import Param, Tool, ToolRegistry

    texts = {}
    for tool in ToolRegistry(workloads.define(library, shared_rows())):
        if from_schema:
            tool = Tool.from_schema(tool.name, tool.description, tool.parameters, dict)
        for name, schema in tool.parameters["properties"].items():
            if schema.get("type") == "string" and schema.keys().isdisjoint(("enum", "const")):
                texts[tool] = name
    choices = [f"channel-{number}" for number in range(10)]

    def offer():
        tools = [Tool.adapt(tool, parameters={name: Param(choices=choices)}) for tool, name in texts.items()]
        return ToolRegistry(tools).schemas()

    offer()  # an earlier request
    seconds, schemas = time_once(offer)
    offered = [workloads.parameters_of(each)["properties"] for each in schemas]
    require(
        all(each[name]["enum"] == choices for each, name in zip(offered, texts.values(), strict=True)),
        schemas,
    )
    return {"s": seconds / len(texts)}


def dispatched_call(library):
    """Unlike "one call", which takes a peer's barest steps, this takes the route that handles errors."""
    rows = workloads.called_rows(nested=False)
    call = asyncio.run(getattr(dispatch, name_of(library))(workloads.define(library, rows, is_async=True)))
    name = next(name for name, row in rows.items() if row["parameters"].get("required"))
    logging.disable()  # Some peers log the refusal.
    refusal = asyncio.run(call(name, "{}"))
    logging.disable(logging.NOTSET)
    require(any(word in refusal.lower() for word in ("error", "missing")), refusal)
    return workloads.time_echoes(library, call, rows)


def cold_start(library, *, models=True):
    rows = workloads.twenty_rows(models=models)
    entry = getattr(library, "offer", library.register).__name__  # No library makes what runs the calls.
    source = (
        f"import json\nfrom {library.__name__} import {entry}\n"
        + corpus.module_source(rows, **workloads.style_for(library))
        + f"print(json.dumps({entry}([{', '.join(rows)}])))\n"
    )
    with workloads.program(source) as path:
        return time_command(
            [sys.executable, path], lambda output: workloads.names_every_parameter(json.loads(output), rows)
        )


def schema_size(library):
    """The mean size of a description and its parameters, as compact JSON, without the provider's wrapping."""
    schemas = library.register(workloads.define(library, shared_rows()))
    said = [[each.get("function", each)["description"], workloads.parameters_of(each)] for each in schemas]
    text = json.dumps(said, separators=(",", ":"), ensure_ascii=False)
    return {"B": len(text.encode()) / len(schemas)}


async_calls = partial(time_corpus_calls, entry="acall", is_async=True)
DISPATCHERS = tuple(name for name in LIBRARIES if hasattr(dispatch, name))

JOBS = [
    Job("register a tool, get its schema", registration, fresh=True, goal=3),
    Job("register, nested models", partial(registration, nested=True)),
    Job("adapt a tool, get its schema", adapting, ("toolkit",)),
    Job("adapt a JSON Schema tool, get its schema", partial(adapting, from_schema=True), ("toolkit",)),
    Job("one call, sync", time_corpus_calls),
    Job("one call, async", async_calls),
    Job("one call, nested models, sync", partial(time_corpus_calls, nested=True)),
    Job("one call, nested models, async", partial(async_calls, nested=True)),
    Job("dispatch by name, errors handled, async", dispatched_call, DISPATCHERS, goal=2.5),
    Job("cold start with 20 tools", cold_start),
    Job("cold start, 20 tools of built-in types", partial(cold_start, models=False), goal=5),
    Job("size of a schema", schema_size, once=True),
]
