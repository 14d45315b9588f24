"""An executor's tools as LangChain tools."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from toolkit.errors import needs_extra
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import ToolCall, ToolResult
from toolkit.providers.attachments import IMAGES, Budget, Limits, base64
from toolkit.providers.offers import fitted_parameters

with needs_extra("langchain"):
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool

_current_call: ContextVar[ToolCall] = ContextVar("toolkit_langchain_call")


def to_langchain(executor: ToolExecutor) -> list[BaseTool]:
    """Return the value for `create_agent(tools=...)`. A tool's `ctx.data` is the run's `context`."""
    bridge = Bridge(executor)
    return [
        _BridgedTool(
            name=tool.name, description=tool.description, args_schema=fitted_parameters(tool), bridge=bridge
        )
        for tool in executor.registry
    ]


class _BridgedTool(BaseTool):
    """LangChain calls `_run` and `_arun`, its hooks for subclasses, with the arguments as keywords.

    That loses the call's id and any argument named `config`, so the call goes by a context variable instead.
    """

    bridge: Bridge

    def run(self, tool_input: str | dict[str, Any], *args: Any, **options: Any) -> Any:
        with self._calling(tool_input, options.get("tool_call_id")) as arguments:
            return super().run(arguments, *args, **options)

    async def arun(self, tool_input: str | dict[str, Any], *args: Any, **options: Any) -> Any:
        with self._calling(tool_input, options.get("tool_call_id")) as arguments:
            return await super().arun(arguments, *args, **options)

    def _run(self, /, config: RunnableConfig, **_: Any) -> Any:
        call = _current_call.get()
        return _output(self.bridge.call(call, _origin(call, config)))

    async def _arun(self, /, config: RunnableConfig, **_: Any) -> Any:
        call = _current_call.get()
        return _output(await self.bridge.acall(call, _origin(call, config)))

    @contextmanager
    def _calling(self, tool_input: str | dict[str, Any], call_id: str | None) -> Iterator[dict[str, Any]]:
        """Set the current call. Give its arguments for LangChain's traces, which must be a dict."""
        token = _current_call.set(ToolCall(self.name, tool_input, call_id))
        try:
            yield tool_input if isinstance(tool_input, dict) else {"input": tool_input}
        finally:
            _current_call.reset(token)


def _origin(call: ToolCall, config: RunnableConfig | None) -> Origin:
    settings = (config or {}).get("configurable", {})
    langgraph = sys.modules.get("langgraph.runtime")  # it is optional, and loaded wherever a graph runs
    runtime = langgraph.get_runtime() if langgraph else None
    if runtime is None:
        return Origin(settings.get("context"), batch="")
    context = settings.get("context") if runtime.context is None else runtime.context
    step = runtime.execution_info.checkpoint_id if runtime.execution_info else ""
    return Origin(context, step, _earlier_calls(call, settings))


def _earlier_calls(call: ToolCall, settings: dict[str, Any]) -> list[ToolCall]:
    """Return the calls that stand before this one in the model's reply."""
    with suppress(LookupError, ValueError, TypeError):  # the graph keeps the reply under another key
        # A private key. The public way to the state, `ToolRuntime`, works only in LangGraph's own
        # `ToolNode`, and not in a node that invokes the tools itself.
        messages = settings["__pregel_read"]("messages")
        reply = [it for it in messages if isinstance(it, AIMessage)][-1]
        calls = [ToolCall(it["name"], it["args"], it["id"]) for it in reply.tool_calls]
        return calls[: [it.id for it in calls].index(call.id)]
    return []


def _output(result: ToolResult) -> Any:
    result = Budget(Limits(IMAGES)).fit(result)
    text, images = result.content, result.images
    content: Any = text
    if images:
        content = [{"type": "text", "text": text}] if text else []
        content += [{"type": "image", "base64": base64(it), "mime_type": it.media_type} for it in images]
    if result.call_id is None:
        return content
    status = "success" if result.ok else "error"
    return ToolMessage(content, tool_call_id=result.call_id, name=result.name, status=status)
