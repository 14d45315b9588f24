"""Each library's stdio server, with 20 tools and its default settings, as a client on the pipes sees it."""

import itertools
import json
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

from tests import corpus
from tests.benchmarks import workloads
from tests.benchmarks.harness import Job, name_of, require, time_calls

ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
SERVERS = {  # what follows the tools in their file, and the arguments that start it
    "toolkit": (
        "from toolkit import ToolRegistry\nregistry = ToolRegistry([{}])\n",
        ["-m", "toolkit", "serve"],
    ),
    "fastmcp": ("from fastmcp import FastMCP\nFastMCP('tools', tools=[{}]).run(show_banner=False)\n", []),
}


@contextmanager
def server(library, rows, **style):
    """Start a server, and give the function that sends it a request and returns the result."""
    ending, arguments = SERVERS[name_of(library)]
    source = corpus.module_source(rows, **workloads.style_for(library), **style)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    ids = itertools.count(1)

    def request(method, **params):
        message = {
            "jsonrpc": "2.0",
            "id": next(ids),
            "method": method,
            "params": params | {"_meta": ENVELOPE},
        }
        print(json.dumps(message), file=process.stdin, flush=True)
        reply = json.loads(process.stdout.readline())
        require("result" in reply, reply)
        return reply["result"]

    with (
        workloads.program(source + ending.format(", ".join(rows))) as path,
        subprocess.Popen([sys.executable, *arguments, path], encoding="utf-8", **pipes) as process,
    ):
        yield request


def first_list(library):
    rows = workloads.twenty_rows()
    start = time.perf_counter()
    with server(library, rows) as request:
        result = request("tools/list")
        seconds = time.perf_counter() - start
    listed = {tool["name"]: tool for tool in result["tools"]}
    require(workloads.names_every_parameter([listed[name] for name in rows], rows), result)
    return {"s": seconds}


def call(library, *, is_async=False):
    rows = workloads.twenty_rows()
    cases = [(name, arguments) for name, row in rows.items() for arguments in row["calls"]]

    def is_echo(result, _, arguments):
        return not result["isError"] and arguments.keys() <= json.loads(result["content"][0]["text"]).keys()

    with server(library, rows, is_async=is_async) as request:
        return time_calls(
            lambda name, arguments: request("tools/call", name=name, arguments=arguments), cases, is_echo
        )


JOBS = [
    Job("MCP, start to first list", first_list, tuple(SERVERS)),
    Job("MCP, one call over stdio", call, tuple(SERVERS)),
    Job("MCP, one call of an async tool", partial(call, is_async=True), tuple(SERVERS)),
]
