"""An executor's tools as tools of the OpenAI Agents SDK."""

from functools import partial
from typing import Any

from toolkit.errors import needs_extra
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import ToolCall
from toolkit.providers.attachments import IMAGES, Budget, Limits, data_url
from toolkit.providers.offers import fitted_parameters

with needs_extra("openai-agents"):
    from agents import FunctionTool, Tool, ToolOutputImage, ToolOutputText
    from agents.tool_context import ToolContext


def to_openai_agents(executor: ToolExecutor) -> list[Tool]:
    """Return the value for `Agent(tools=...)`. A tool's `ctx.data` is the run's `context`."""
    bridge = Bridge(executor)
    return [
        FunctionTool(
            tool.name,
            tool.description,
            fitted_parameters(tool),
            partial(_invoke, bridge, tool.name),
            strict_json_schema=False,  # the SDK would make every parameter required, and refuse a dict
        )
        for tool in executor.registry
    ]


async def _invoke(bridge: Bridge, name: str, run: ToolContext[Any], arguments: str) -> object:
    origin = Origin(run.context, id(run.usage))  # the one object that the calls of a run share
    result = await bridge.acall(ToolCall(name, arguments, run.tool_call_id), origin)
    result = Budget(Limits(IMAGES)).fit(result)
    text, images = result.content, result.images
    if not images:
        return text
    words = [ToolOutputText(text=text)] if text else []
    return [*words, *(ToolOutputImage(image_url=data_url(image)) for image in images)]
