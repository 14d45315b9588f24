"""openai-agents, by `on_invoke_tool`. The runner and the strict-mode pass are skipped.

Its runner renders a result with `str`, which is not JSON.
"""

import asyncio
import json
from collections import defaultdict

from agents import function_tool
from agents.tool_context import ToolContext

entries = {}
loop = asyncio.new_event_loop()


def register(tools):
    schemas = []
    for function in tools:
        tool = function_tool(
            function, docstring_style="google", strict_mode=False, failure_error_function=None
        )
        entries[tool.name] = tool.on_invoke_tool
        schemas.append(
            {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
        )
    return schemas


def call(name, arguments):
    return loop.run_until_complete(acall(name, arguments))  # It has no sync entry.


async def acall(name, arguments):
    text = arguments if type(arguments) is str else json.dumps(arguments)
    return str(
        await entries[name](ToolContext(None, tool_name=name, tool_call_id="id", tool_arguments=text), text)
    )


def read(text):
    """The value that a result's `repr` stands for, with each model as a dict."""
    return eval(text, {}, defaultdict(lambda: dict))
