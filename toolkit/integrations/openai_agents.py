"""An executor's tools as tools of the OpenAI Agents SDK."""

from typing import Any

from toolkit.errors import needs_extra
from toolkit.execution.backends import Awaiting
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import ToolCall, ToolResult
from toolkit.providers.attachments import IMAGES, Budget, Limits, data_url
from toolkit.providers.offers import fitted_parameters
from toolkit.providers.openai_chat import file_fields
from toolkit.providers.openai_responses import DOCUMENTS
from toolkit.search import CALL_TOOL
from toolkit.tool import Tool

with needs_extra("openai-agents"):
    import agents
    from agents.tool_context import ToolContext

_LIMITS = Limits((*IMAGES, *DOCUMENTS))  # a tool's output has no form for audio
_CONTROL_FLOW = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


def to_openai_agents(executor: ToolExecutor) -> list[agents.Tool]:
    """Return the value for `Agent(tools=...)`. A tool's `ctx.data` is the run's `context`."""
    bridge = Bridge(executor, lambda error: isinstance(error, _CONTROL_FLOW))
    return [_bridged(bridge, tool) for tool in executor.registry]


def _bridged(bridge: Bridge, tool: Tool) -> agents.FunctionTool:
    # Where `needs_approval` is a function, the SDK also pauses for arguments that it cannot parse.
    reachable = bridge.registry.catalog if tool is CALL_TOOL else [tool]
    may_pause = bridge.pauses and any(each.requires_approval for each in reachable)

    async def needs_approval(
        run: agents.RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        return bool(await bridge.pending([ToolCall(tool.name, arguments, call_id)], run.context, Awaiting()))

    async def invoke(run: ToolContext[Any], arguments: str) -> object:
        answer = run.is_tool_approved(run.qualified_tool_name, run.tool_call_id) if may_pause else None
        batch = id(run.usage)  # the one object that the calls of a run share
        call = ToolCall(tool.name, arguments, run.tool_call_id)
        return _output(await bridge.call(call, Origin(run.context, batch, answer=answer), Awaiting()))

    return agents.FunctionTool(
        tool.name,
        tool.description,
        fitted_parameters(tool),
        invoke,
        strict_json_schema=False,  # the SDK would make every parameter required, and refuse a dict
        needs_approval=needs_approval if may_pause else False,
    )


def _output(result: ToolResult) -> object:
    result = Budget(_LIMITS).fit(result)
    if not (result.images or result.files):
        return result.content
    words = [agents.ToolOutputText(text=result.content)] if result.content else []
    images = [agents.ToolOutputImage(image_url=data_url(image)) for image in result.images]
    files = [agents.ToolOutputFileContent(**file_fields(it, DOCUMENTS[it.media_type])) for it in result.files]
    return [*words, *images, *files]
