"""toolregistry, by the tool's own `run`, which skips the registry's permissions, threads and log.

It reads no docstring: the whole text is the tool's description, and the parameters have none.
"""

import json

from toolregistry import ToolRegistry

from tests.benchmarks.plain_json import render

FORMATS = {"openai": "openai-chat"}
registry = ToolRegistry()
by_name = {}


def register(tools):
    global registry
    registry = ToolRegistry()
    for function in tools:
        registry.register(function)
    # It changes names to snake case.
    for function, name in zip(tools, registry.list_tools(), strict=True):
        by_name[function.__name__] = registry.get_tool(name)
    return registry.get_schemas(sort=False)


def call(name, arguments):
    return render(by_name[name].run(json.loads(arguments) if type(arguments) is str else arguments))


async def acall(name, arguments):
    return render(await by_name[name].arun(json.loads(arguments) if type(arguments) is str else arguments))


def batch(name, texts):
    calls = [
        {"id": str(number), "type": "function", "function": {"name": name, "arguments": text}}
        for number, text in enumerate(texts)
    ]
    return [each.result for each in registry.execute_tool_calls(calls, "thread")]


def respond(reply, calls, format):
    # The caller has to pick the calls out of the reply.
    results = registry.execute_tool_calls(calls, "thread")
    return registry.build_tool_call_messages(calls, results, FORMATS.get(format, format))[1:]
