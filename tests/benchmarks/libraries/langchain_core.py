"""langchain-core, by `run`, which skips `invoke`'s config handling. It takes arguments already parsed."""

import json

from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from tests.benchmarks.plain_json import render

by_name = {}


def register(tools):
    made = [tool(function, parse_docstring=True, error_on_invalid_docstring=False) for function in tools]
    by_name.update((each.name, each) for each in made)
    return [convert_to_openai_tool(each) for each in made]


def call(name, arguments):
    return render(by_name[name].run(json.loads(arguments) if type(arguments) is str else arguments))


async def acall(name, arguments):
    return render(await by_name[name].arun(json.loads(arguments) if type(arguments) is str else arguments))


def batch(name, texts):
    return list(map(render, by_name[name].batch(list(map(json.loads, texts)), {"max_concurrency": 100})))
