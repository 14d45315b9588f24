"""pydantic-ai, by the three steps that its agent takes: validate, call, render.

The agent's tool manager, with its run context, hooks, retries and tracing, is skipped.
"""

from pydantic_ai import Tool
from pydantic_ai.messages import ToolReturnPart

functions = {}


def register(tools):
    schemas = []
    for function in tools:
        tool = Tool(function, takes_ctx=False, docstring_format="google")
        functions[tool.name] = tool.function_schema
        parameters = tool.function_schema.json_schema
        schemas.append({"name": tool.name, "description": tool.description, "parameters": parameters})
    return schemas


def call(name, arguments):
    # It has no sync entry, so the function is called by hand.
    tool = functions[name]
    validate = tool.validator.validate_json if type(arguments) is str else tool.validator.validate_python
    return ToolReturnPart(name, tool.function(**validate(arguments)), "id").model_response_str()


async def acall(name, arguments):
    tool = functions[name]
    validate = tool.validator.validate_json if type(arguments) is str else tool.validator.validate_python
    return ToolReturnPart(name, await tool.call(validate(arguments), None), "id").model_response_str()
