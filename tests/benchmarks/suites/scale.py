"""Many tools, large batches, long runs and the command line."""

import asyncio
import copy
import itertools
import json
import sys
import time
from functools import partial

from tests import corpus
from tests.benchmarks import workloads
from tests.benchmarks.harness import Job, memory, name_of, require, time_calls, time_command

SYNC_BATCHES = ("toolkit", "langchain_core", "toolregistry")


def echo(number: int, seconds: float):
    """Waits, then answers.

    Args:
        number: The answer.
        seconds: How long to wait.
    """
    if seconds:
        time.sleep(seconds)
    return f"got {number}"


async def async_echo(number: int, seconds: float):
    if seconds:
        await asyncio.sleep(seconds)
    return f"got {number}"


async_echo.__doc__ = echo.__doc__


def many_tools(library, count):
    """The corpus over and over, with its texts numbered so that a repeat is no cache hit."""
    rows = {}
    for number, original in zip(range(count), itertools.cycle(workloads.shared_rows().values())):
        row = rows[f"tool_{number}"] = copy.deepcopy(original)
        for described in [row, *row["parameters"]["properties"].values()]:
            described["description"] = f"{described.get('description', '')} {number}"
    seconds, held = workloads.time_registration(library, rows)
    return {"s": seconds * count, "B": held} if count >= 1000 else {"s": seconds * count}


def batch(library, size, tool, seconds=0):
    """Up to 100 calls at a time. The peers have no async batch, so `gather` runs theirs with no limit."""

    async def gather(name, texts):
        return await asyncio.gather(*(library.acall(name, text) for text in texts))

    library.register([tool])
    run = library.batch if tool is echo else getattr(library, "abatch", gather)
    texts = [json.dumps({"number": number, "seconds": seconds}) for number in range(size)]
    expected = [f"got {number}" for number in range(size)]
    return time_calls(run, [(tool.__name__, texts)], lambda results, *_: results == expected)


def memory_growth(library, tool):
    async def call_many(count):
        for number in range(count):
            arguments = f'{{"number": {number}, "seconds": 0}}'
            text = (
                library.call("echo", arguments)
                if tool is echo
                else await library.acall("async_echo", arguments)
            )
            require(text == f"got {number}", text)
        return memory()

    async def growth():
        settled = await call_many(10_000)
        return await call_many(1_000_000) - settled

    library.register([tool])
    return {"B": asyncio.run(growth())}


def command(library, action):
    """On a file of 20 tools. fastmcp's command starts the file as a server, in a second process."""
    rows = workloads.twenty_rows()
    name, arguments = next((name, row["calls"][0]) for name, row in rows.items() if row["calls"])
    source, tools = corpus.module_source(rows, **workloads.style_for(library)), ", ".join(rows)
    if name_of(library) == "toolkit":
        source += f"from toolkit import register_tool\nfor tool in [{tools}]:\n    register_tool(tool)\n"
        module = "toolkit"
        words = {"schema": ["schema"], "call": ["call", name, json.dumps(arguments)]}
    else:
        source += f"from fastmcp import FastMCP\nmcp = FastMCP(tools=[{tools}])\n"
        module = "fastmcp.cli"
        words = {"schema": ["list", "--json"], "call": ["call", name, "--input-json", json.dumps(arguments)]}
    verb, *rest = words[action]
    expected = rows if action == "schema" else arguments
    with workloads.program(source) as path:
        return time_command(
            [sys.executable, "-m", module, verb, path, *rest],
            lambda out: all(f'"{key}"' in out for key in expected),
        )


def fit_linked(library, count):
    """The first listing of a tool whose definitions each refer twice to the next, and hold a tuple."""
    from toolkit import Tool, ToolRegistry

    pair = {"type": "array", "prefixItems": [{"type": "number"}] * 2, "items": False}
    definitions = {f"d{count}": {"type": "string"}}
    for number in range(count):
        following = {"$ref": f"#/$defs/d{number + 1}"}
        definitions[f"d{number}"] = {"properties": {"left": following, "right": following, "at": pair}}
    schema = {"properties": {"x": {"$ref": "#/$defs/d0"}}, "$defs": definitions}
    registry = ToolRegistry([Tool.from_schema("walk", "Walks.", schema, len)])
    start = time.perf_counter()
    offered = registry.schemas()
    seconds = time.perf_counter() - start
    require("prefixItems" not in json.dumps(offered), "the tuples were not made to fit")
    return {"s": seconds}


def diff_union(library, count):
    """Every branch of a tagged union is widened, and one is added."""
    from toolkit.schema.breaking_changes import breaking_changes

    def union(size, kind):
        fields = [{"kind": {"const": f"k{number}"}, "size": {"type": kind}} for number in range(size)]
        branches = [{"type": "object", "properties": each, "required": ["kind"]} for each in fields]
        return {"properties": {"x": {"oneOf": branches}}}

    old, new = union(count, "integer"), union(count + 1, "number")
    return time_calls(breaking_changes, [(old, new)], lambda changes, *_: changes == [])


JOBS = [
    *(
        Job(f"registry of {count:,}", partial(many_tools, count=count), fresh=True, once=count >= 1000)
        for count in [1, 100, 1000, 10_000]
    ),
    *(
        # The first of these drops the process that holds 10,000 tools.
        Job(f"batch of {size:,}, async", partial(batch, size=size, tool=async_echo), fresh=size == 1)
        for size in [1, 10, 100, 1000]
    ),
    *(
        Job(f"batch of {size:,}, sync", partial(batch, size=size, tool=echo), SYNC_BATCHES)
        for size in [1, 10, 100, 1000]
    ),
    Job("100 calls of 100 ms, sync", partial(batch, size=100, tool=echo, seconds=0.1), SYNC_BATCHES),
    Job("100 calls of 100 ms, async", partial(batch, size=100, tool=async_echo, seconds=0.1)),
    Job("growth over a million calls, sync", partial(memory_growth, tool=echo), ("toolkit",), once=True),
    Job(
        "growth over a million calls, async", partial(memory_growth, tool=async_echo), ("toolkit",), once=True
    ),
    *(
        Job(f"fit {count:,} linked definitions", partial(fit_linked, count=count), ("toolkit",))
        for count in [100, 1000]
    ),
    *(
        Job(f"diff a union of {count:,}", partial(diff_union, count=count), ("toolkit",))
        for count in [100, 1000]
    ),
    Job("command: print the schemas", partial(command, action="schema"), ("toolkit", "fastmcp")),
    Job("command: make one call", partial(command, action="call"), ("toolkit", "fastmcp")),
]
