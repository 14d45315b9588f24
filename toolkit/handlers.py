"""Values for an executor's `on_error`: each turns a tool's exception into text for the model."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from toolkit.errors import OutcomeUnknown, ToolError

__all__ = ["Handler", "by_type", "default", "rethrow", "static"]

Handler = Callable[[Any], str]


def default(error: BaseException) -> str:
    """Show a `ToolError`'s message, and only the type of any other exception, whose text may hold secrets."""
    if isinstance(error, OutcomeUnknown):
        return f"Error: {error}"
    what = str(error) if isinstance(error, ToolError) else ""
    return f"Error: {what or type(error).__name__}\nPlease fix your mistakes."


def rethrow(error: BaseException) -> NoReturn:
    """Raise the exception to the executor's caller."""
    raise error


def static(text: str) -> Handler:
    """Answer every exception with the same text."""
    return lambda error: text


def by_type(handlers: Mapping[type[BaseException], str | Handler]) -> Handler:
    """Choose a text or a handler by the exception's nearest class, and rethrow where none matches."""

    def handle(error: BaseException) -> str:
        chosen = next((handlers[kind] for kind in type(error).__mro__ if kind in handlers), rethrow)
        return chosen if isinstance(chosen, str) else chosen(error)

    return handle
