"""An MCP server whose every call goes through a `ToolExecutor`."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import nullcontext, suppress
from functools import partial
from importlib import metadata
from typing import Any

from anyio import CancelScope
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.subscriptions import ListenHandler

from toolkit.errors import UnknownToolError
from toolkit.execution.approvals import Approvals
from toolkit.execution.backends import Awaiting
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.mcp.approvals import execute_with_approvals
from toolkit.integrations.mcp.notifications import ListChanges, Progress
from toolkit.integrations.mcp.output_schemas import StructuredOutput, structured_output
from toolkit.integrations.mcp.slots import Slots
from toolkit.messages import ToolResult
from toolkit.providers.mcp import write_result
from toolkit.registry import ToolRegistry
from toolkit.schema.inline import inline_refs
from toolkit.schema.types import Schema
from toolkit.tool import Tool

Request = ServerRequestContext[Any]
ExecutorSource = ToolExecutor | Callable[[Request], ToolExecutor | Awaitable[ToolExecutor]]


def create_server(
    executor: ExecutorSource,
    *,
    name: str = "toolkit",
    instructions: str | None = None,
    context: Callable[[Request], object] | object = None,
    output_schemas: bool = False,
) -> Server[Any]:
    """Return the SDK's low-level `Server`, for any of its transports.

    Args:
        executor: Its registry is what clients see, and its limits, hooks and approvals hold for them.
            A function of the SDK's request context gives each client its own.
        name: What the server calls itself.
        instructions: Advice on the server as a whole, which a client may show to its model.
        context: What tools receive as `ctx.data`, or a function of the request context that gives it.
        output_schemas: Whether tools list what they return, and their results have `structuredContent`.
    """
    if not (isinstance(executor, ToolExecutor) or (callable(executor) and not inspect.isclass(executor))):
        raise TypeError(
            "'create_server' takes a ToolExecutor, or a function of the request that returns one. "
            "Wrap a registry: ToolExecutor(registry)."
        )
    return _ToolServer(executor, name, instructions, context, output_schemas)


class _ToolServer(Server[Slots]):
    def __init__(
        self,
        executor: ExecutorSource,
        name: str,
        instructions: str | None,
        context: Any,
        output_schemas: bool,
    ) -> None:
        self._executor, self._context, self._output_schemas = executor, context, output_schemas
        self._context_is_function = _takes_request(context)
        self._memory_stores: dict[tuple[type, str], Any] = {}  # by scope
        super().__init__(
            name,
            version=_version(),
            instructions=instructions,
            lifespan=lambda _: nullcontext(Slots()),
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=self._listen,
        )
        self.add_notification_handler("notifications/initialized", types.NotificationParams, self._announce)
        if isinstance(executor, ToolExecutor):  # saves the listing by which the SDK checks a call's headers
            registry = executor.registry
            self.get_tool_input_schema = lambda name: (
                registry[name].validator.schema if name in registry else None
            )

    def create_initialization_options(
        self, notification_options: NotificationOptions | None = None, *others: Any, **options: Any
    ) -> Any:
        """Tell clients from before protocol 2026-07-28 that the list of tools may change."""
        notices = notification_options or NotificationOptions(tools_changed=True)
        return super().create_initialization_options(notices, *others, **options)

    async def _executor_for(self, request: Request) -> ToolExecutor:
        if isinstance(self._executor, ToolExecutor):
            return self._executor
        executor = await Awaiting().call(self._executor, request)
        if not isinstance(executor, ToolExecutor):
            raise TypeError(
                f"The function 'executor' must return a ToolExecutor, not {type(executor).__name__}."
            )
        return executor.using(
            approval_store=self._shared_store(executor.approval_store),
            result_store=self._shared_store(executor.result_store),
        )

    def _shared_store(self, store: Any) -> Any:
        """Keep one in-memory store per scope, since a later request's executor may bring an empty one."""
        if not store.is_in_memory:
            return store
        return self._memory_stores.setdefault((type(store), store.scope), store)

    async def _context_for(self, request: Request) -> object:
        return await Awaiting().call(self._context, request) if self._context_is_function else self._context

    def _output_of(self, tool: Tool, request: Request) -> StructuredOutput | None:
        return structured_output(tool, request.protocol_version) if self._output_schemas else None

    async def _list(
        self, request: Request, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        """The list is one page, since many clients read no second."""
        if params and params.cursor:
            raise MCPError(types.INVALID_PARAMS, "The cursor is not valid: this list has only one page.")
        registry = (await self._executor_for(request)).registry
        called = _called_tool(request)
        tools = ToolRegistry([registry[called]] if called and called in registry else registry)
        entries = tools.schemas("mcp")
        for entry in entries:
            tool = tools[entry["name"]]
            entry["inputSchema"] = _listed_schema(tool, entry["inputSchema"])
            if output := self._output_of(tool, request):
                entry["outputSchema"] = output.schema(request.protocol_version)
        return types.ListToolsResult.model_validate({"tools": entries})

    async def _listen(
        self, request: Request, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        changes = ListChanges((await self._executor_for(request)).registry)
        return await ListenHandler(changes)(request, params)

    async def _announce(self, request: Request, _: object) -> None:
        await ListChanges((await self._executor_for(request)).registry).announce(request.session)

    async def _call(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        executor = await self._executor_for(request)
        tool = executor.registry._tools.get(params.name)
        execute = partial(_execute, executor, await self._context_for(request), request, params)
        result = await execute_with_approvals(execute, request, params)
        if isinstance(result, types.InputRequiredResult):
            return result
        if isinstance(result.error, UnknownToolError) and tool is None:
            raise MCPError(types.INVALID_PARAMS, str(result.error))
        output = self._output_of(tool, request) if tool and result.ok else None
        version = request.protocol_version
        reply = output.reply(result, version) if output else write_result(result, version)
        return types.CallToolResult.model_validate(reply)


async def _execute(
    executor: ToolExecutor,
    context: object,
    request: Request,
    params: types.CallToolRequestParams,
    call_id: str,
    answers: Approvals,
) -> ToolResult:
    async def run() -> ToolResult:
        async with Progress(request.session, executor.on_progress) as progress:
            return await executor.using(on_progress=progress.report).aexecute(
                params.name, params.arguments, call_id=call_id, context=context, approvals=answers
            )

    async with request.lifespan_context.hold(request, context, executor.max_concurrency):
        return await _cancelled_once(run())


async def _cancelled_once[Value](work: Coroutine[Any, Any, Value]) -> Value:
    """The SDK raises a cancellation again at every `await`, which would cut short a tool's `finally`."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    finally:
        if task.cancel():
            with CancelScope(shield=True):
                await asyncio.gather(task, return_exceptions=True)


def _listed_schema(tool: Tool, fitted: Schema) -> Schema:
    """MCP wants a schema that names its draft kept as written. It is, unless a provider would reject it."""
    written = tool.validator.schema
    if "$schema" in written and inline_refs(written) | {"$schema": None} == fitted | {"$schema": None}:
        return tool.parameters
    return fitted


def _takes_request(context: Any) -> bool:
    """A class, a mock or any other object that can merely be called is data. So is `lambda: ...`."""
    if not (inspect.isroutine(context) or isinstance(context, partial)) or inspect.isbuiltin(context):
        return False
    try:
        inspect.signature(context).bind(None)
    except TypeError, ValueError:
        return False
    return True


def _called_tool(request: Request) -> str | None:
    """Give the tool's name where the SDK asks for the list only to check the headers of a call over HTTP."""
    headers = request.request.headers if request.request else {}
    return headers.get("mcp-name") if headers.get("mcp-method") == "tools/call" else None


def _version() -> str:
    with suppress(metadata.PackageNotFoundError):  # as when it runs from a copy of the source
        return metadata.version("toolkit-llm")
    return "unknown"
