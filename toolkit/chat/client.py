"""A thin loop on the official SDKs: ask the model, run its calls, and ask again."""

import inspect
from collections import Counter
from collections.abc import Callable, Coroutine, Generator
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from importlib import import_module
from itertools import dropwhile, takewhile
from typing import Any

from toolkit.chat.apis import APIS, Exchange
from toolkit.context import ToolContext
from toolkit.errors import ApprovalRequired, InvalidApproval, needs_extra
from toolkit.execution.approvals import Approvals
from toolkit.execution.executor import ToolExecutor
from toolkit.execution.truncate import truncate
from toolkit.messages import ToolCall, ToolResult
from toolkit.providers import format_results, parse_calls
from toolkit.providers.wire import Json

NOT_APPROVED = "Error: This call did not run, because an approval that it was waiting for was not given."
# For a pause that needs more than the history holds: a context, or the fact that a call was cut off.
NOT_APPROVED_HERE = "Error: This call did not run, because it was waiting for an approval that was not given."
INTERRUPTED = "Error: This call was interrupted. It may have taken effect."
NO_MORE_ROUNDS = "Error: This call did not run, because the limit on rounds of calls was reached."
_PACKAGES = {api.package for api in APIS.values()}


class ChatClient:
    """One conversation with a model that may call the executor's tools.

    `messages` is the history: plain JSON data in the provider's format, without the system prompt. Whatever
    ends a call of `chat`, the history stays valid and keeps the results of the tools that ran.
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
    ) -> None:
        if provider not in APIS:
            raise ValueError(f"Unknown provider {provider!r}. ChatClient has {', '.join(map(repr, APIS))}.")
        if max_rounds < 0:
            raise ValueError(f"max_rounds must be 0 or more, not {max_rounds}.")
        if client is not None and base_url is not None:
            raise ValueError("Pass client or base_url, not both: a client has its own base URL.")
        if client is not None and type(client).__module__.partition(".")[0] in _PACKAGES - {
            APIS[provider].package
        }:
            raise TypeError(f"A client of type {type(client).__name__} does not fit provider={provider!r}.")
        if not isinstance(executor, ToolExecutor | None):
            raise TypeError("'executor' takes a ToolExecutor. Wrap a registry: ToolExecutor(registry).")
        self.model = model
        self.provider = provider
        self.executor = ToolExecutor() if executor is None else executor
        self.system = system
        self.max_rounds = max_rounds
        self.on_text = on_text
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
        self._paused: tuple[list[ToolCall], list[Json]] | None = None  # the calls, and their stand-in results

    def chat(self, text: str, *, context: object = None, **request: Any) -> str:
        """Say `text`, and return the model's answer. `context` is for the tools, `request` for the SDK."""
        return _run_through(self._start(text, context, request, is_async=False))

    async def achat(self, text: str, *, context: object = None, **request: Any) -> str:
        """The async twin of `chat`."""
        return await self._start(text, context, request, is_async=True)

    def resume(self, approvals: Approvals = None) -> str:
        """Go on after `ApprovalRequired`, an error or an interrupt, with the last `context` and `request`."""
        return _run_through(self._resume(approvals, is_async=False))

    async def aresume(self, approvals: Approvals = None) -> str:
        """The async twin of `resume`."""
        return await self._resume(approvals, is_async=True)

    async def _start(self, text: str, context: object, request: Json, is_async: bool) -> str:
        if ours := sorted(request.keys() & {"messages", "input", "stream"}):
            raise TypeError(f"ChatClient sets {ours[0]!r} itself. Use its `messages` and `on_text`.")
        async with AsyncExitStack() as stack:
            client = await self._connect(stack, is_async)
            self._context, self._request, self._rounds, self._paused = context, request, 0, None
            return await self._converse(client, [{"role": "user", "content": text}], is_async)

    async def _resume(self, approvals: Approvals, is_async: bool) -> str:
        calls, stand_ins = self._paused or ([], [])
        paused = self._ends_with(stand_ins)  # `messages` may be another's
        if not paused:
            calls = self._last_calls()
            stand_ins = format_results([_failure(call, NOT_APPROVED) for call in calls], self.provider)
            if paused := self._ends_with(stand_ins):
                self._context, self._request, self._rounds = None, {}, 1
        if not paused and (approvals or not self.messages or self.messages[-1].get("role") == "assistant"):
            raise ValueError("There is nothing to resume: no call is waiting for this client.")
        async with AsyncExitStack() as stack:
            client = await self._connect(stack, is_async)
            if paused:
                del self.messages[-len(stand_ins) :]
                await self._run(calls, approvals, is_async)
            return await self._converse(client, [], is_async)

    def _ends_with(self, messages: list[Json]) -> bool:
        return bool(messages) and self.messages[-len(messages) :] == messages

    def _last_calls(self) -> list[ToolCall]:
        """Read the calls of the model's last turn back from the history."""
        earlier = dropwhile(lambda message: not _is_models(message), reversed(self.messages))
        turn = list(takewhile(_is_models, earlier))[::-1]
        with suppress(ValueError, IndexError):
            return parse_calls(turn if self.provider == "openai-responses" else turn[-1], self.provider)
        return []

    async def _converse(self, client: Any, unsent: list[Json], is_async: bool) -> str:
        """The loop. `unsent` joins the history with the first reply, so a failed request leaves no trace."""
        while True:
            last = self._rounds >= self.max_rounds
            exchange = await self._ask(client, [*self.messages, *unsent], self._options(last), is_async)
            turn = exchange.turn()
            if turn.refused:
                self.cut_off = True
                return turn.text
            self.messages += unsent + turn.messages
            unsent = []
            if last or not (turn.calls or turn.goes_on):
                # Some servers call a tool even when told not to.
                self._record([_failure(call, NO_MORE_ROUNDS) for call in turn.calls])
                self.cut_off = turn.cut_off
                return turn.text
            self._rounds += 1
            await self._run(turn.calls, None, is_async)

    def _options(self, last: bool) -> Json:
        options = {"model": self.model, **self._request}
        if "tools" not in options and (tools := self.executor.registry.schemas(self.provider)):
            options["tools"] = tools
        if "tool_choice" in (options.get("extra_body") or ()):  # it would override the one set below
            options["extra_body"] = dict(options["extra_body"])
            options["tool_choice"] = options["extra_body"].pop("tool_choice")
        if last and options.get("tools"):  # the tools stay, since the history speaks of them
            options["tool_choice"] = self._api.no_tools
        elif self._rounds and (choice := _unforced(options.pop("tool_choice", None))):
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

    async def _ask(self, client: Any, messages: list[Json], options: Json, is_async: bool) -> Exchange:
        exchange, on_text = self._api(), self.on_text
        answer = exchange.send(client, self.system, messages, on_text is not None, options)
        if inspect.isawaitable(answer):
            answer = await answer
        if on_text is None:
            exchange.reply = answer
            return exchange
        async with AsyncExitStack() as stack:
            events = await _enter(stack, answer, is_async)
            while (event := await anext(events, None) if is_async else next(events, None)) is not None:
                if (text := exchange.receive(event)) and inspect.isawaitable(shown := on_text(text)):
                    await shown
        if exchange.reply is None:
            raise ConnectionError("The stream ended before the model's reply did.")
        return exchange

    async def _run(self, calls: list[ToolCall], approvals: Approvals, is_async: bool) -> None:
        """Run the calls, and give each a result in the history, whatever happens."""
        started: dict[str | None, ToolResult | None] = {}

        def keep(ctx: ToolContext[Any]) -> Generator[None, ToolResult, ToolResult]:
            started[ctx.call_id] = None
            result = yield
            started[ctx.call_id] = replace(
                result, content=truncate(result.content, executor.max_result_chars)
            )
            return result

        self._paused = None
        # Outermost, so that it keeps what the model would have seen.
        executor = self.executor.using(middleware=(keep, *self.executor.middleware))
        try:
            if is_async:
                results = await executor.aexecute_all(calls, context=self._context, approvals=approvals)
            else:
                results = executor.execute_all(calls, context=self._context, approvals=approvals)
        except BaseException as error:
            # A tool that runs another executor can raise these too, and its batch must not run again.
            if isinstance(error, ApprovalRequired | InvalidApproval) and not started:
                can_travel = self._context is None and calls == self._last_calls()
                text = NOT_APPROVED if can_travel else NOT_APPROVED_HERE
                self._paused = calls, self._record([_failure(call, text) for call in calls])
            else:
                uses = Counter(call.id for call in calls)  # a shared id cannot say whose result it is
                known = {id: result for id, result in started.copy().items() if uses[id] == 1}
                self._record([known.get(call.id) or _failure(call, INTERRUPTED) for call in calls])
            raise
        self._record(results)

    def _record(self, results: list[ToolResult]) -> list[Json]:
        messages = format_results(results, self.provider)
        self.messages += messages
        return messages


def _unforced(choice: Any) -> Any:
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


def _is_models(message: Json) -> bool:
    """An item of the Responses API may have no role."""
    return message.get("role", "assistant") == "assistant" and message.get("type") != "function_call_output"


def _failure(call: ToolCall, text: str) -> ToolResult:
    return ToolResult(call.id, call.name, text, ok=False, echo=call.echo)


async def _enter(stack: AsyncExitStack, manager: Any, is_async: bool) -> Any:
    return await stack.enter_async_context(manager) if is_async else stack.enter_context(manager)


def _run_through(conversation: Coroutine[Any, Any, str]) -> str:
    """Run the loop without an event loop: with a sync client, nothing in it ever suspends."""
    try:
        conversation.send(None)
    except StopIteration as done:
        return str(done.value)
    raise TypeError("The client or on_text is async. Use achat() and aresume().")
