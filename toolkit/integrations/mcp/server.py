"""An MCP server whose every call goes through a `ToolExecutor`."""

import asyncio
from collections.abc import Coroutine
from contextlib import nullcontext
from typing import Any, TypeVar

from anyio import CancelScope
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.subscriptions import ListenHandler

from toolkit.errors import ApprovalRequired, InvalidApproval, UnknownToolError
from toolkit.execution.approvals import Approvals
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.mcp import approvals
from toolkit.integrations.mcp.notices import ListChanges, Progress
from toolkit.messages import ToolResult
from toolkit.providers import format_results

Request = ServerRequestContext[asyncio.Semaphore]
Value = TypeVar("Value")


def create_server(
    executor: ToolExecutor, *, name: str = "toolkit", instructions: str | None = None, context: object = None
) -> Server[Any]:
    """Return the SDK's low-level `Server`, for any of its transports.

    Args:
        executor: Its registry is what clients see, and its limits, hooks and approvals hold for them.
        name: What the server calls itself.
        instructions: Advice on the server as a whole, which a client may show to its model.
        context: What tools receive as `ctx.data`.
    """
    if not isinstance(executor, ToolExecutor):
        raise TypeError("'create_server' takes a ToolExecutor. Wrap a registry: ToolExecutor(registry).")
    return _ToolServer(executor, name, instructions, context)


class _ToolServer(Server[asyncio.Semaphore]):
    def __init__(self, executor: ToolExecutor, name: str, instructions: str | None, context: object) -> None:
        self._executor, self._context = executor, context
        registry = executor.registry
        changes = ListChanges(registry)
        super().__init__(
            name,
            instructions=instructions,
            lifespan=lambda _: nullcontext(asyncio.Semaphore(executor.max_concurrency)),
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=ListenHandler(changes),
            # Or the SDK would list every tool for each call over HTTP.
            get_tool_input_schema=lambda name: registry[name].validator.schema if name in registry else None,
        )
        self.add_notification_handler("notifications/initialized", types.NotificationParams, changes.announce)

    def create_initialization_options(
        self, notification_options: NotificationOptions | None = None, *others: Any, **options: Any
    ) -> Any:
        """Tell clients from before protocol 2026-07-28 that the list of tools may change."""
        notices = notification_options or NotificationOptions(tools_changed=True)
        return super().create_initialization_options(notices, *others, **options)

    async def _list(self, _: Request, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        """The list is one page, since many clients read no second."""
        if params and params.cursor:
            raise MCPError(types.INVALID_PARAMS, "The cursor is not valid: this list has only one page.")
        return types.ListToolsResult.model_validate({"tools": self._executor.registry.schemas("mcp")})

    async def _call(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        call_id, answers = approvals.read_retry(params) or (str(request.request_id), None)
        try:
            result = await self._execute(request, params, call_id, answers)
        except InvalidApproval as error:
            result = ToolResult(call_id, params.name, f"Error: {error}", error=error)
        except ApprovalRequired as required:
            [pending] = required.pending
            answer = await approvals.ask(request, pending)
            if isinstance(answer, types.InputRequiredResult):
                return answer
            result = await self._execute(request, params, call_id, {pending.token: answer is True})
            if answer is None:
                result = approvals.unasked(result)
        if isinstance(result.error, UnknownToolError) and params.name not in self._executor.registry:
            raise MCPError(types.INVALID_PARAMS, str(result.error))
        return types.CallToolResult.model_validate(format_results([result], "mcp")[0])

    async def _execute(
        self, request: Request, params: types.CallToolRequestParams, call_id: str, answers: Approvals
    ) -> ToolResult:
        async def run() -> ToolResult:
            async with Progress(request.session, self._executor.on_progress) as progress:
                return await self._executor.using(on_progress=progress.report).aexecute(
                    params.name, params.arguments, call_id=call_id, context=self._context, approvals=answers
                )

        async with request.lifespan_context:
            return await _cancelled_once(run())


async def _cancelled_once(work: Coroutine[Any, Any, Value]) -> Value:
    """The SDK cancels a request at every `await`, which would cut short a tool's own cleaning up."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    finally:
        if task.cancel():
            with CancelScope(shield=True):
                await asyncio.gather(task, return_exceptions=True)
