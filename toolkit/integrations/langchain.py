"""An executor's tools as LangChain tools."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from toolkit.errors import needs_extra
from toolkit.execution.backends import BLOCKING, Awaiting, Backend, run_now
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import File, ToolCall, ToolResult
from toolkit.providers.attachments import IMAGES, MP3, PDF, TEXT, WAV, Budget, Limits, base64
from toolkit.providers.offers import fitted_parameters

with needs_extra("langchain"):
    from langchain_core.messages import ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool

_LIMITS = Limits((*IMAGES, PDF, TEXT, WAV, MP3))

_current_call: ContextVar[ToolCall] = ContextVar("toolkit_langchain_call")


def to_langchain(executor: ToolExecutor) -> list[BaseTool]:
    """Return the value for `create_agent(tools=...)`. A tool's `ctx.data` is the run's `context`."""
    bridge = Bridge(executor, _is_control_flow)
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
        return run_now(self._answer(config, BLOCKING))

    async def _arun(self, /, config: RunnableConfig, **_: Any) -> Any:
        return await self._answer(config, Awaiting())

    async def _answer(self, config: RunnableConfig | None, backend: Backend) -> Any:
        call = _current_call.get()
        settings = (config or {}).get("configurable", {})
        if runtime := _graph_runtime():
            from toolkit.integrations.langgraph import call_in_graph

            return _output(await call_in_graph(self.bridge, call, runtime, settings, backend))
        return _output(await self.bridge.call(call, Origin(settings.get("context"), batch=""), backend))

    @contextmanager
    def _calling(self, tool_input: str | dict[str, Any], call_id: str | None) -> Iterator[dict[str, Any]]:
        """Set the current call. Give its arguments for LangChain's traces, which must be a dict."""
        token = _current_call.set(ToolCall(self.name, tool_input, call_id))
        try:
            yield tool_input if isinstance(tool_input, dict) else {"input": tool_input}
        finally:
            _current_call.reset(token)


def _graph_runtime() -> Any:
    langgraph = sys.modules.get("langgraph.runtime")  # it is optional, and loaded wherever a graph runs
    return langgraph.get_runtime() if langgraph else None


def _is_control_flow(error: BaseException) -> bool:
    errors = sys.modules.get("langgraph.errors")
    return errors is not None and (isinstance(error, errors.GraphBubbleUp) or errors.is_invalid_resume(error))


def _output(result: ToolResult) -> Any:
    result = Budget(_LIMITS).fit(result)
    content: Any = result.content
    if result.images or result.files:
        content = [{"type": "text", "text": result.content}] if result.content else []
        content += [
            {"type": "image", "base64": base64(it), "mime_type": it.media_type} for it in result.images
        ]
        content += map(_file_block, result.files)
    if result.call_id is None:
        return content
    status = "success" if result.ok else "error"
    return ToolMessage(content, tool_call_id=result.call_id, name=result.name, status=status)


def _file_block(file: File) -> dict[str, Any]:
    if file.media_type == TEXT:  # most of LangChain's providers take no "text-plain" block
        heading = f"The file {file.name!r}:\n" if file.name else ""
        return {"type": "text", "text": heading + file.data.decode()}
    # Audio goes as a file too: a tool's message that has an "audio" block is turned into text.
    block: dict[str, Any] = {"type": "file", "base64": base64(file), "mime_type": file.media_type}
    if file.media_type == PDF:
        block["extras"] = {"filename": file.name or "file.pdf"}  # OpenAI needs a name
    return block
