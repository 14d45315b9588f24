"""toolkit, with its default settings. Its tools are classes, which cost an instance for each call."""

import toolkit
from toolkit import ToolCall, ToolRegistry

executor = None


def offer(tools):
    return ToolRegistry(tools).schemas()


def register(tools):
    global executor
    executor = toolkit.ToolExecutor(ToolRegistry(tools))
    return executor.registry.schemas()


def call(name, arguments):
    return executor.execute(name, arguments).content


async def acall(name, arguments):
    return (await executor.aexecute(name, arguments)).content


def batch(name, texts):
    results = executor.using(max_concurrency=100).execute_all([ToolCall(name, text) for text in texts])
    return [result.content for result in results]


async def abatch(name, texts):
    results = await executor.using(max_concurrency=100).aexecute_all([ToolCall(name, text) for text in texts])
    return [result.content for result in results]


def respond(reply, calls, format):
    return executor.respond(reply, format)
