"""Each library's fastest public route that takes a tool's name and JSON text, and answers a bad call too.

A function here takes async tools and returns `async call(name, arguments) -> text`. What a library needs
for a whole run is made once, untimed. The Anthropic SDK is absent: only its runner catches errors, and that
sends a request.
"""

import json


async def toolkit(tools):
    from toolkit import ToolExecutor, ToolRegistry

    executor = ToolExecutor(ToolRegistry(tools))

    async def call(name, arguments):
        return (await executor.aexecute(name, arguments)).content

    return call


async def pydantic_ai(tools):
    """The tool manager, without an agent's capabilities. A toolset's own `call_tool` validates nothing."""
    from pydantic_ai import FunctionToolset, RunContext, RunUsage, ToolCallPart, ToolReturnPart
    from pydantic_ai.exceptions import ToolRetryError
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.tool_manager import ToolManager

    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    manager = await ToolManager(FunctionToolset(tools, max_retries=1)).for_run_step(context)

    async def call(name, arguments):
        try:
            value = await manager.handle_call(ToolCallPart(name, arguments, "id"))
        except ToolRetryError as error:
            return error.tool_retry.model_response_str()
        return ToolReturnPart(name, value, "id").model_response_str()

    return call


async def openai_agents(tools):
    """`on_invoke_tool`, with its default error function."""
    from agents import function_tool
    from agents.tool_context import ToolContext

    made = [function_tool(function, strict_mode=False) for function in tools]
    entries = {tool.name: tool.on_invoke_tool for tool in made}

    async def call(name, arguments):
        context = ToolContext(None, tool_name=name, tool_call_id="id", tool_arguments=arguments)
        return str(await entries[name](context, arguments))

    return call


async def langchain_core(tools):
    """`arun` with a call's id, which is what `ainvoke` does with a `ToolCall`, less its config handling."""
    from langchain_core.tools import StructuredTool

    options = {"handle_validation_error": True, "handle_tool_error": True}
    by_name = {each.__name__: StructuredTool.from_function(coroutine=each, **options) for each in tools}

    async def call(name, arguments):
        return (await by_name[name].arun(json.loads(arguments), tool_call_id="id")).content

    return call


async def fastmcp(tools):
    """The server's `call_tool`, with no middleware, output schema or transport."""
    from fastmcp import FastMCP
    from fastmcp.exceptions import FastMCPError

    server = FastMCP()
    for function in tools:
        server.tool(function, output_schema=None)

    async def call(name, arguments):
        try:
            result = await server.call_tool(name, json.loads(arguments), run_middleware=False)
        except FastMCPError as error:
            return str(error)
        return result.content[0].text

    return call


async def toolregistry(tools):
    """`ainvoke`, which runs an async tool on the caller's loop."""
    from toolregistry import ErrorResult, ToolRegistry

    registry = ToolRegistry()
    for function in tools:
        registry.register(function)
    # It changes names to snake case.
    names = dict(zip((function.__name__ for function in tools), registry.list_tools(), strict=True))

    async def call(name, arguments):
        result = await registry.ainvoke(names[name], json.loads(arguments))
        return result.message if isinstance(result, ErrorResult) else result.result

    return call
