"""Values for an executor's `on_error`: each turns a tool's exception into text for the model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from toolkit.errors import OutcomeUnknown, ToolError

__all__ = ["Handler", "by_type", "default", "rethrow", "static"]

Handler = Callable[[Any], str]

_MAY_HAVE_RUN = "The call may have taken effect. Check before you repeat it."
_SAFE_TO_REPEAT = "It is safe to try again."
# A handler gets only the exception, and may be nested in another, so what the executor knows travels here.
_advice = ContextVar("toolkit_advice", default=_MAY_HAVE_RUN)


def default(error: BaseException) -> str:
    """Show a `ToolError`'s message, and only the type of any other exception, whose text may hold secrets."""
    if isinstance(error, ToolError):
        text = f"Error: {str(error) or type(error).__name__}"
        return f"{text}\nPlease fix your mistakes." if error._model_can_fix else text
    advice = _advice.get()
    if isinstance(error, OutcomeUnknown):  # its own text says that the call may have taken effect
        return f"Error: {error}\n{advice}" if advice == _SAFE_TO_REPEAT else f"Error: {error}"
    return f"Error: {type(error).__name__}\n{advice}"


@contextmanager
def describing(*, has_run: bool, is_safe_to_repeat: bool) -> Iterator[None]:
    """Tell `default` about the call that has failed."""
    advice = _SAFE_TO_REPEAT if is_safe_to_repeat else _MAY_HAVE_RUN
    token = _advice.set(advice if has_run else "The call did not run.")
    try:
        yield
    finally:
        _advice.reset(token)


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
