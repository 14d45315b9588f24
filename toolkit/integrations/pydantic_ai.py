"""An executor's tools as Pydantic AI tools."""

from contextlib import suppress
from typing import Any, cast

from toolkit.errors import InvalidArguments, needs_extra
from toolkit.execution.executor import ToolExecutor
from toolkit.integrations.bridge import Bridge, Origin
from toolkit.messages import Arguments, ToolCall
from toolkit.providers.attachments import IMAGES, Budget, Limits
from toolkit.providers.offers import fitted_parameters
from toolkit.tool import Tool
from toolkit.validation.parse import MAX_CHARS, exact_json, parse_object

with needs_extra("pydantic-ai"):
    import pydantic_ai

_UNREAD = "toolkit: unread arguments"


def to_pydantic_ai(executor: ToolExecutor) -> list[pydantic_ai.Tool[Any]]:
    """Return the value for `Agent(tools=...)`. A tool's `ctx.data` is the run's `deps`."""
    bridge = Bridge(executor)
    return [_bridged(bridge, tool) for tool in executor.registry]


def _bridged(bridge: Bridge, tool: Tool) -> pydantic_ai.Tool[Any]:
    async def invoke(run: pydantic_ai.RunContext[Any], /, **arguments: Any) -> object:
        call = ToolCall(tool.name, _as_sent(arguments), run.tool_call_id)
        result = await bridge.acall(call, Origin(run.deps, run.run_id))
        result = Budget(Limits(IMAGES)).fit(result)
        text, images = result.content, result.images
        if not result.ok:
            raise pydantic_ai.ToolFailed(text)  # with ModelRetry, a second failure would end the run
        pictures = [pydantic_ai.BinaryImage(image.data, media_type=image.media_type) for image in images]
        return [*filter(None, [text]), *pictures] if pictures else text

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
    except (ValueError, RecursionError):
        return arguments  # the executor says what is wrong with them
