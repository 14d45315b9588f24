"""The Anthropic SDK's tool decorator, by `call`. The runner, which catches errors, is skipped.

It takes arguments already parsed, and leaves it to the tool to return text.
"""

import inspect
import json

from anthropic import beta_async_tool, beta_tool

from tests.benchmarks.plain_json import render

by_name = {}


def register(tools):
    made = [(beta_async_tool if inspect.iscoroutinefunction(each) else beta_tool)(each) for each in tools]
    by_name.update((tool.name, tool) for tool in made)
    return [tool.to_dict() for tool in made]


def call(name, arguments):
    return render(by_name[name].call(json.loads(arguments) if type(arguments) is str else arguments))


async def acall(name, arguments):
    return render(await by_name[name].call(json.loads(arguments) if type(arguments) is str else arguments))
