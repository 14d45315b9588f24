"""An executor's tools as Pydantic AI tools."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from toolkit.errors import InvalidArguments, needs_extra
from toolkit.execution.backends import Awaiting
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import Answer, Approve, Arguments, ToolCall, ToolResult
from toolkit.providers.attachments import IMAGES, MP3, PDF, TEXT, WAV, Budget, Limits
from toolkit.providers.offers import fitted_parameters
from toolkit.tool import Tool
from toolkit.validation.parse import MAX_CHARS, exact_json, parse_object

with needs_extra("pydantic-ai"):
    import pydantic_ai

_UNREAD = "toolkit: unread arguments"
_LIMITS = Limits((*IMAGES, PDF, TEXT, WAV, MP3))
_CONTROL_FLOW = (
    pydantic_ai.ApprovalRequired,
    pydantic_ai.CallDeferred,
    pydantic_ai.ModelRetry,
    pydantic_ai.RunCancelled,
    pydantic_ai.ToolFailed,
)


def to_pydantic_ai(executor: ToolExecutor) -> list[pydantic_ai.Tool[Any]]:
    """Return the value for `Agent(tools=...)`. A tool's `ctx.data` is the run's `deps`."""
    bridge = Bridge(executor, lambda error: isinstance(error, _CONTROL_FLOW))
    return [_bridged(bridge, tool) for tool in executor.registry]


def _bridged(bridge: Bridge, tool: Tool) -> pydantic_ai.Tool[Any]:
    async def invoke(run: pydantic_ai.RunContext[Any], /, **arguments: Any) -> object:
        call, backend = ToolCall(tool.name, _as_sent(arguments), run.tool_call_id), Awaiting()
        answer = None
        if run.tool_call_approved and bridge.pauses:
            call, answer = _as_approved(bridge, call, run)
        elif pending := await bridge.pending([call], run.deps, backend):
            raise pydantic_ai.ApprovalRequired({"name": pending[0].name, "arguments": pending[0].arguments})
        return _output(await bridge.call(call, Origin(run.deps, run.run_id, answer=answer), backend))

    bridged = pydantic_ai.Tool.from_schema(
        invoke,
        tool.name,
        tool.description,
        fitted_parameters(tool),
        takes_ctx=True,
        sequential=tool.sequential,
        strict=False,
    )
    # `function_schema` is internal to Pydantic AI. Its public way to set a validator is a toolset, which
    # `Agent(tools=...)` does not take.
    bridged.function_schema.validator = cast(Any, _Reader())
    return bridged


def _as_approved(bridge: Bridge, call: ToolCall, run: pydantic_ai.RunContext[Any]) -> tuple[ToolCall, Answer]:
    """The framework puts edited arguments in the call's place. As an `Approve`, the model hears of them."""
    parts = (part for message in reversed(run.messages) for part in message.parts)
    sent = next(
        (it for it in parts if isinstance(it, pydantic_ai.ToolCallPart) and it.tool_call_id == call.id), None
    )
    original = replace(call, arguments=sent.args) if sent else call
    before, after = bridge.prepare(original), bridge.prepare(call)
    if after.runnable_tool and after.runnable_tool is before.runnable_tool:
        return original, Approve(after.text)
    return call, True  # the executor tells the model what is wrong with an edit


def _output(result: ToolResult) -> object:
    result = Budget(_LIMITS).fit(result)
    if not result.ok:
        raise pydantic_ai.ToolFailed(result.content)  # with ModelRetry, a second failure would end the run
    if not (result.images or result.files):
        return result.content
    words = [result.content] if result.content else []
    images = [pydantic_ai.BinaryImage(it.data, media_type=it.media_type) for it in result.images]
    files = [
        pydantic_ai.BinaryContent(it.data, media_type=it.media_type, identifier=it.name)
        for it in result.files
    ]
    return [*words, *images, *files]


class _Reader:
    """Replaces the framework's validator, which rounds numbers and spends retries on broken JSON."""

    def validate_json(self, text: str, **options: object) -> dict[str, Any]:
        if len(text) <= MAX_CHARS:
            with suppress(InvalidArguments):
                return parse_object(text)  # the framework's hooks expect the arguments by name
        return {_UNREAD: text}

    def validate_python(self, arguments: object, **options: object) -> object:
        return arguments


def _as_sent(arguments: dict[str, Any]) -> Arguments:
    if arguments.keys() == {_UNREAD}:
        return str(arguments[_UNREAD])
    try:
        return exact_json(arguments)
    except ValueError, RecursionError:
        return arguments  # the executor says what is wrong with them
