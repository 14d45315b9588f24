"""An executor's tools as LangChain tools."""

from contextlib import suppress
from typing import Any

from toolkit.errors import needs_extra
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import ToolCall, ToolResult
from toolkit.providers.wire import base64, sendable

with needs_extra("langchain"):
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool


def to_langchain(executor: ToolExecutor) -> list[BaseTool]:
    """Return the value for `create_agent(tools=...)`. A tool's `ctx.data` is the run's `context`."""
    bridge = Bridge(executor)
    return [
        _BridgedTool(name=tool.name, description=tool.description, args_schema=tool.parameters, bridge=bridge)
        for tool in executor.registry
    ]


class _BridgedTool(BaseTool):
    bridge: Bridge

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Keep the call whole. As keywords, its arguments would meet LangChain's own, such as `config`."""
        return (ToolCall(self.name, tool_input, tool_call_id),), {}

    def _run(self, call: ToolCall, config: RunnableConfig) -> Any:
        return _output(self.bridge.call(call, _origin(call, config)))

    async def _arun(self, call: ToolCall, config: RunnableConfig) -> Any:
        return _output(await self.bridge.acall(call, _origin(call, config)))


def _origin(call: ToolCall, config: RunnableConfig | None) -> Origin:
    """LangGraph need not be installed, so what it knows of the run is read from where it keeps it."""
    settings = (config or {}).get("configurable", {})
    context = getattr(settings.get("__pregel_runtime"), "context", None)
    step = tuple(settings.get("checkpoint_map", {}).values())
    earlier: list[ToolCall] = []
    with suppress(LookupError, ValueError, TypeError):  # no graph, or one that keeps the reply elsewhere
        reply = [it for it in settings["__pregel_read"]("messages") if isinstance(it, AIMessage)][-1]
        calls = [ToolCall(it["name"], it["args"], it["id"]) for it in reply.tool_calls]
        earlier = calls[: [it.id for it in calls].index(call.id)]
    return Origin(settings.get("context") if context is None else context, step, earlier)


def _output(result: ToolResult) -> Any:
    text, images = sendable(result)
    content: Any = text
    if images:
        content = [{"type": "text", "text": text}] if text else []
        content += [{"type": "image", "base64": base64(it), "mime_type": it.media_type} for it in images]
    if result.call_id is None:
        return content
    status = "success" if result.ok else "error"
    return ToolMessage(content, tool_call_id=result.call_id, name=result.name, status=status)
