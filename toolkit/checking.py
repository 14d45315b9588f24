"""Lets `toolkit check` hear of every refused tool, where a program would stop at the first."""

from contextvars import ContextVar
from typing import Any, Protocol

from toolkit.errors import ToolDefinitionError


class Checker(Protocol):
    def refused(self, error: ToolDefinitionError) -> None: ...

    def registered(self, registry: Any, tool: Any) -> None: ...


checker: ContextVar[Checker | None] = ContextVar("toolkit_checker", default=None)


def refuse(error: ToolDefinitionError) -> None:
    """Raise the error or, during a check, report it and return."""
    if (current := checker.get()) is None:
        raise error
    current.refused(error)
