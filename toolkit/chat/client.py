"""A thin loop on the official SDKs: ask the model, run its calls, and ask again."""

import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Coroutine, Generator, Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

from toolkit.chat.apis import APIS, Exchange, Usage
from toolkit.chat.pauses import Pause, escape_placeholder, failure, find_pause, placeholders
from toolkit.context import ToolContext
from toolkit.errors import ApprovalRequired, InvalidApproval, InvalidArguments, UnknownToolError, needs_extra
from toolkit.execution.approvals import Approvals
from toolkit.execution.executor import ToolExecutor
from toolkit.execution.truncate import truncate
from toolkit.messages import ToolCall, ToolResult
from toolkit.providers import format_results
from toolkit.providers.wire import Json, Strict
from toolkit.tool import Tool, as_names

INTERRUPTED = "Error: This call was interrupted. It may have taken effect."
NO_MORE_ROUNDS = "Error: This call did not run, because the limit on rounds of calls was reached."
_PACKAGES = {api.package for api in APIS.values()}


class ChatClient:
    """One conversation with a model that may call the executor's tools.

    `messages` is the history: plain JSON data in the provider's format, without the system prompt. Whatever
    ends a call of `chat`, the history stays valid and keeps the results of the tools that ran.
    `usage` counts the tokens of all its requests. The success of a tool in `stop_at` ends the turn.
    """

    def __init__(
        self,
        model: str,
        *,
        provider: str = "openai",
        executor: ToolExecutor | None = None,
        system: str | None = None,
        max_rounds: int = 10,
        base_url: str | None = None,
        client: Any = None,
        on_text: Callable[[str], object] | None = None,
        stop_at: Iterable[str] = (),
        strict: Strict = False,
    ) -> None:
        if provider not in APIS:
            raise ValueError(f"Unknown provider {provider!r}. ChatClient has {', '.join(map(repr, APIS))}.")
        if max_rounds < 0:
            raise ValueError(f"max_rounds must be 0 or more, not {max_rounds}.")
        if client is not None and base_url is not None:
            raise ValueError("Pass client or base_url, not both: a client has its own base URL.")
        client_package = type(client).__module__.partition(".")[0]
        if client_package in _PACKAGES and client_package != APIS[provider].package:
            raise TypeError(f"A client of type {type(client).__name__} does not fit provider={provider!r}.")
        if not isinstance(executor, ToolExecutor | None):
            raise TypeError("'executor' takes a ToolExecutor. Wrap a registry: ToolExecutor(registry).")
        self.model = model
        self.provider = provider
        self.executor = ToolExecutor() if executor is None else executor
        self.system = system
        self.max_rounds = max_rounds
        self.on_text = on_text
        self.strict = strict
        self.stop_at = frozenset(as_names(stop_at))
        for name in self.stop_at:
            if getattr(self._tool_of(ToolCall(name)), "name", None) != name:
                warnings.warn(f"'stop_at' names {name!r}, and the executor has no such tool.", stacklevel=2)
        self.usage = Usage()
        self.messages: list[dict[str, Any]] = []
        self.cut_off = False  # the last answer ended early, as at a limit on tokens or at a filter
        self._api = APIS[provider]
        self._base_url = base_url
        self._client = client
        if client is None:
            with needs_extra("chat"):
                self._sdk = import_module(self._api.package)
        self._context: object = None
        self._request: Json = {}
        self._rounds = 0
        self._paused: list[Json] | None = None  # the history at this client's last pause

    def chat(self, text: str, *, context: object = None, **request: Any) -> str:
        """Say `text`, and return the model's answer. `context` is for the tools, `request` for the SDK."""
        return _run_sync(self._start(text, context, request, is_async=False))

    async def achat(self, text: str, *, context: object = None, **request: Any) -> str:
        """The async twin of `chat`."""
        return await self._start(text, context, request, is_async=True)

    def resume(self, approvals: Approvals = None, *, context: object = ..., **request: Any) -> str:
        """Go on after `ApprovalRequired`, an error or an interrupt.

        `context` and `request` default to the last ones, but not for a pause in another client's `messages`.
        """
        return _run_sync(self._resume(approvals, context, request, is_async=False))

    async def aresume(self, approvals: Approvals = None, *, context: object = ..., **request: Any) -> str:
        """The async twin of `resume`."""
        return await self._resume(approvals, context, request, is_async=True)

    async def _start(self, text: str, context: object, request: Json, is_async: bool) -> str:
        _check_request(request)
        async with AsyncExitStack() as stack:
            client = await self._connect(stack, is_async)
            self._context, self._request, self._rounds, self._paused = context, request, 0, None
            return await self._loop(client, [{"role": "user", "content": text}], is_async)

    async def _resume(self, approvals: Approvals, context: object, request: Json, is_async: bool) -> str:
        _check_request(request)
        pause = find_pause(self._api, self.messages)
        awaits_model = self.messages and self.messages[-1].get("role") != "assistant"
        if not pause and (approvals or not awaits_model):
            raise ValueError("There is nothing to resume: no call is waiting for this client.")
        if pause and pause.has_run and not approvals:  # only a token leads to the script's saved state
            raise ValueError("A paused script needs the answers to go on, or its calls would run again.")
        if pause and self.messages != self._paused:  # the last context may be another user's
            if pause.needs_context and context is ...:
                raise ValueError(
                    "The paused calls had a context, which is not saved. Pass context= to resume them."
                )
            self._context, self._request, self._rounds = None, {}, 1
        self._paused = list(self.messages) if pause else None
        if context is not ...:
            self._context = context
        self._request = self._request | request
        async with AsyncExitStack() as stack:
            client = await self._connect(stack, is_async)
            if pause and (final := await self._run(pause.calls, is_async, pause, approvals)):
                self.cut_off = False
                return final.content
            return await self._loop(client, [], is_async)

    async def _loop(self, client: Any, unsent: list[Json], is_async: bool) -> str:
        """The loop. `unsent` joins the history with the first reply, so a failed request leaves no trace."""
        while True:
            last = self._rounds >= self.max_rounds
            exchange = self._api()
            try:
                await self._ask(exchange, client, [*self.messages, *unsent], self._options(last), is_async)
            finally:
                self.usage += exchange.tokens()
            turn = exchange.turn()
            self.cut_off = turn.cut_off
            if turn.refused:
                return turn.text
            self.messages += unsent + turn.messages
            unsent = []
            if last or not (turn.calls or turn.goes_on):
                # Some servers call a tool even when told not to.
                self._record([failure(call, NO_MORE_ROUNDS) for call in turn.calls])
                return turn.text
            self._rounds += 1
            if final := await self._run(turn.calls, is_async):
                return final.content

    def _options(self, last: bool) -> Json:
        options = {"model": self.model, **self._request}
        registry = self.executor.registry
        if "tools" not in options and (tools := registry.schemas(self.provider, strict=self.strict)):
            options["tools"] = tools
        if "tool_choice" in (options.get("extra_body") or ()):  # it would override the one set below
            options["extra_body"] = dict(options["extra_body"])
            options["tool_choice"] = options["extra_body"].pop("tool_choice")
        if last and options.get("tools"):  # the tools stay, since the history speaks of them
            options["tool_choice"] = self._api.no_tools
        elif self._rounds and (choice := _without_forcing(options.pop("tool_choice", None))):
            options["tool_choice"] = choice  # a call forced in every round would never let the model answer
        return options

    async def _connect(self, stack: AsyncExitStack, is_async: bool) -> Any:
        if self._client is None:  # a new one each time, since an async client is tied to its event loop
            name = f"Async{self._api.client_class}" if is_async else self._api.client_class
            return await _enter(stack, getattr(self._sdk, name)(base_url=self._base_url), is_async)
        if inspect.iscoroutinefunction(getattr(self._client, "close", None)) != is_async:
            use = "chat() and resume()" if is_async else "achat() and aresume()"
            raise TypeError(f"With a client of type {type(self._client).__name__}, use {use}.")
        return self._client

    async def _ask(
        self, exchange: Exchange, client: Any, messages: list[Json], options: Json, is_async: bool
    ) -> None:
        on_text = self.on_text
        answer = await _awaited(exchange.send(client, self.system, messages, on_text is not None, options))
        if on_text is None:
            exchange.reply = answer
            return
        async with AsyncExitStack() as stack:
            events = await _enter(stack, answer, is_async)
            while (event := await _next(events, is_async)) is not None:
                if text := exchange.receive(event):
                    await _awaited(on_text(text))
        if exchange.reply is None:
            raise ConnectionError("The stream ended before the model's reply did.")

    async def _run(
        self, calls: list[ToolCall], is_async: bool, pause: Pause | None = None, approvals: Approvals = None
    ) -> ToolResult | None:
        """Run the calls, and give each a result in the history, whatever happens.

        Return the result that ends the turn, if there is one.
        """
        tracker = _BatchTracker(self.executor)
        try:
            if is_async:
                results = await tracker.executor.aexecute_all(
                    calls, context=self._context, approvals=approvals
                )
            else:
                results = tracker.executor.execute_all(calls, context=self._context, approvals=approvals)
        except BaseException as error:
            if isinstance(error, ApprovalRequired) and not tracker.came_from_a_tool(error):
                self._record_pause(calls, error.ran, pause)
            elif not (pause and tracker.changed_nothing(error)):
                self._record(tracker.results_so_far(calls, pause), pause)
            raise
        self._record([escape_placeholder(result) for result in results], pause)
        for call, result in zip(calls, results, strict=True):
            if result.ok and self._ends_turn(call):
                return result
        return None

    def _ends_turn(self, call: ToolCall) -> bool:
        tool = self._tool_of(call) if self.stop_at else None
        return tool is not None and tool.name in self.stop_at

    def _tool_of(self, call: ToolCall) -> Tool | None:
        """Find the tool that a call means, since a model may misspell it or go through `call_tool`."""
        with suppress(UnknownToolError, InvalidArguments):
            return self.executor.registry.resolve(call.name, call.arguments)[0]
        return None

    def _record_pause(self, calls: list[ToolCall], ran: list[ToolResult], replacing: Pause | None) -> None:
        scripts = [call for call in calls if (tool := self._tool_of(call)) and tool.invoker.is_script]
        has_context = self._context is not None
        self._record(
            placeholders(calls, ran, scripts, has_context, self.executor.max_result_chars), replacing
        )
        self._paused = list(self.messages)

    def _record(self, results: list[ToolResult], replacing: Pause | None = None) -> None:
        if replacing:
            del self.messages[replacing.start :]
        self.messages += format_results(results, self.provider, history=self.messages)


class _BatchTracker:
    """Follows one batch, to tell what has become of its calls if it ends with an exception."""

    def __init__(self, executor: ToolExecutor) -> None:
        self.started: dict[str | None, ToolResult | None] = {}
        self._errors: list[BaseException] = []
        self._on_error = executor.on_error
        # Outermost, so that it keeps what the model would have seen.
        self.executor = executor.using(middleware=(self._keep, *executor.middleware), on_error=self._note)

    def _keep(self, ctx: ToolContext[Any]) -> Generator[None, ToolResult, ToolResult]:
        self.started[ctx.call_id] = None
        result = yield
        content = truncate(result.content, self.executor.max_result_chars)
        self.started[ctx.call_id] = escape_placeholder(replace(result, content=content))
        return result

    def _note(self, error: BaseException) -> str:
        self._errors.append(error)
        return self._on_error(error)

    def came_from_a_tool(self, error: BaseException) -> bool:
        """A tool with an executor of its own may raise `ApprovalRequired`, which is no pause of ours."""
        return any(error is each for each in self._errors)

    def changed_nothing(self, error: BaseException) -> bool:
        """Tell whether the answers were refused, or a store failed before any call had started."""
        if isinstance(error, InvalidApproval | InvalidArguments):
            return not self.came_from_a_tool(error)
        return isinstance(error, Exception) and not self.started

    def results_so_far(self, calls: list[ToolCall], pause: Pause | None) -> list[ToolResult]:
        uses = Counter(call.id for call in calls)  # a shared id cannot say whose result it is
        known = {id: result for id, result in self.started.copy().items() if uses[id] == 1}
        listings = pause.listings if pause else [""] * len(calls)
        return [
            known.get(call.id) or failure(call, f"{INTERRUPTED}\n{listing}".rstrip())
            for call, listing in zip(calls, listings, strict=True)
        ]


def _check_request(request: Json) -> None:
    if ours := sorted(request.keys() & {"messages", "input", "stream"}):
        raise TypeError(f"ChatClient sets {ours[0]!r} itself. Use its `messages` and `on_text`.")


def _without_forcing(choice: Any) -> Any:
    """Give a `tool_choice` that lets the model answer and keeps its other limits, or None for the default."""
    match choice:
        case "auto" | "none" | {"type": "auto" | "none"}:
            return choice
        case {"allowed_tools": allowed}:  # Chat Completions
            return {**choice, "allowed_tools": {**allowed, "mode": "auto"}}
        case {"type": "allowed_tools"}:  # Responses
            return {**choice, "mode": "auto"}
        case {"disable_parallel_tool_use": True}:  # Anthropic
            return {"type": "auto", "disable_parallel_tool_use": True}
    return None


async def _enter(stack: AsyncExitStack, manager: Any, is_async: bool) -> Any:
    return await stack.enter_async_context(manager) if is_async else stack.enter_context(manager)


async def _next(events: Any, is_async: bool) -> Any:
    return await anext(events, None) if is_async else next(events, None)


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _run_sync(conversation: Coroutine[Any, Any, str]) -> str:
    """Run the loop without an event loop: with a sync client, nothing in it ever suspends."""
    try:
        conversation.send(None)
    except StopIteration as done:
        return str(done.value)
    raise TypeError("The client or on_text is async. Use achat() and aresume().")
