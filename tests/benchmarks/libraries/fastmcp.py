"""fastmcp, by the tool's own `run`. The server, its middleware and the output schema are skipped."""

import asyncio
import json

from fastmcp.tools import FunctionTool

by_name = {}
loop = asyncio.new_event_loop()


def register(tools):
    # With no thread, a sync tool is quick but blocks the loop.
    made = [
        FunctionTool.from_function(function, output_schema=None, run_in_thread=False) for function in tools
    ]
    by_name.update((tool.name, tool) for tool in made)
    return [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in made
    ]


def call(name, arguments):
    return loop.run_until_complete(acall(name, arguments))  # It has no sync entry.


async def acall(name, arguments):
    result = await by_name[name].run(json.loads(arguments) if type(arguments) is str else arguments)
    return result.content[0].text
