"""The providers' wire formats, as pure functions over plain data. No SDK is imported."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from toolkit.messages import ToolCall, ToolResult
from toolkit.providers import (
    anthropic,
    bedrock,
    gemini,
    gemini_interactions,
    mcp,
    ollama,
    openai_chat,
    openai_responses,
)
from toolkit.providers.attachments import Budget, Limits
from toolkit.providers.offers import offers
from toolkit.providers.wire import Json, Rules, Strict

if TYPE_CHECKING:
    from toolkit.tool import Tool

__all__ = ["FORMATS", "format_results", "format_tools", "parse_calls"]


class _Format(Protocol):
    """What each format's module holds."""

    RULES: Rules

    @property
    def LIMITS(self) -> Limits | None:
        """None where any attachment may go."""

    def define(self, name: str, description: str, parameters: Json, strict: bool) -> Json: ...

    def read_calls(self, reply: object) -> list[ToolCall] | None:
        """Return None for a reply that is not in this format."""

    def write_results(self, results: Sequence[ToolResult]) -> list[Json]: ...


_FORMATS: dict[str, _Format] = {
    "openai": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "bedrock": bedrock,
    "mcp": mcp,
    "ollama": ollama,
    "gemini-interactions": gemini_interactions,
}
FORMATS = tuple(_FORMATS)


def format_tools(tools: Iterable["Tool"], format: str = "openai", *, strict: Strict = False) -> list[Json]:
    """Return the value for an SDK's `tools=`, with each schema made to fit that API.

    With `strict="auto"`, each tool is strict if it can be. With `True`, one that cannot be is refused.
    """
    module = _format(format)
    rules = module.RULES
    tools = list(tools)
    offered = [module.define(*offer) for offer in offers(tools, format, rules, strict)]
    if module is mcp:
        offered = [entry | mcp.annotations(tool) for entry, tool in zip(offered, tools, strict=True)]
    return [{rules.group: offered}] if rules.group and offered else offered


def parse_calls(reply: object, format: str = "openai") -> list[ToolCall]:
    """Read the calls in an SDK's response object or its dict form, whole or just the assistant's message."""
    calls = _read(_format(format), reply)
    if calls is not None:
        return calls
    fitting = [name for name, module in _FORMATS.items() if _read(module, reply) is not None]
    advice = (
        f"Pass format={fitting[0]!r}." if fitting else "Pass the whole response, or its assistant message."
    )
    raise ValueError(f"This {type(reply).__name__} is not a reply in the {format!r} format. {advice}")


def format_results(
    results: Sequence[ToolResult], format: str = "openai", *, history: Iterable[object] = ()
) -> list[dict[str, Any]]:
    """Return the messages to append after the model's turn.

    The attachments in `history`, the messages so far, count towards the provider's limits.
    """
    module = _format(format)
    if module.LIMITS and any(result.images or result.files for result in results):
        budget = Budget(module.LIMITS, history)
        results = [budget.fit(result) for result in results]
    return module.write_results(results) if results else []


def _format(name: str) -> _Format:
    if name not in _FORMATS:
        raise ValueError(f"Unknown format {name!r}. The formats are {', '.join(map(repr, FORMATS))}.")
    return _FORMATS[name]


def _read(module: _Format, reply: object) -> list[ToolCall] | None:
    try:
        return module.read_calls(reply)
    except TypeError, KeyError:  # a field that should hold a list holds something else
        return None
