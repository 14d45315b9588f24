"""Marks the calls that a model did not finish, so that they do not run."""

from dataclasses import replace

from pydantic_core import from_json

from toolkit.messages import ToolCall

MALFORMED = "The call was malformed, so it did not run."
FILTERED = "The provider's safety filter stopped the reply, so none of its calls ran."
INVALID = "The provider rejected the reply as malformed, so none of its calls ran."


def cut_off(calls: list[ToolCall], reason: str | None = None) -> list[ToolCall]:
    """Mark the last call of a reply that ended early. The server may have closed its arguments for it."""
    return calls[:-1] + discarded(calls[-1:], reason)


def maybe_cut_off(calls: list[ToolCall]) -> list[ToolCall]:
    """Mark the last call of a reply that ended for an unknown reason, unless its argument text is whole."""
    return calls if calls and is_whole_object(calls[-1].arguments) else cut_off(calls)


def discarded(calls: list[ToolCall], reason: str | None) -> list[ToolCall]:
    return [replace(call, incomplete=True, reason=reason) for call in calls]


def is_whole_object(text: object) -> bool:
    """Stricter than the executor, which takes blank text for `{}` and repairs some mistakes."""
    try:
        return isinstance(text, str) and isinstance(from_json(text), dict)
    except ValueError, TypeError:
        return False


def is_from_stream(reply: object) -> bool:
    """Tell the SDKs' stream snapshots by their class. If one has no stop reason, its stream broke off."""
    return type(reply).__name__.startswith(("ParsedMessage", "ParsedBetaMessage", "ParsedChatCompletion"))
