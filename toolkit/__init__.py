"""Turn documented Python into tools that a language model can call, and run the calls."""

import typing

from toolkit import handlers
from toolkit.base import ToolBase
from toolkit.context import ToolContext
from toolkit.define.adaptation import Param
from toolkit.define.provide import Provide
from toolkit.errors import (
    ApprovalRequired,
    CallRefused,
    InvalidApproval,
    InvalidArguments,
    OutcomeUnknown,
    ToolDefinitionError,
    ToolError,
    ToolTimeout,
    UnknownToolError,
)
from toolkit.messages import (
    Answer,
    Approve,
    CallNext,
    Deny,
    File,
    Image,
    PendingApproval,
    ToolCall,
    ToolEvent,
    ToolResult,
)
from toolkit.registry import ToolRegistry, default_registry, register_tool
from toolkit.tool import Tool

if typing.TYPE_CHECKING:
    from toolkit.execution.executor import ToolExecutor
    from toolkit.execution.stores import ApprovalStore, ResultStore
else:

    def __getattr__(name: str) -> object:
        """A program that only defines tools never loads what runs them."""
        if name not in __all__:
            raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
        from toolkit.execution.executor import ToolExecutor
        from toolkit.execution.stores import ApprovalStore, ResultStore

        globals().update(ToolExecutor=ToolExecutor, ApprovalStore=ApprovalStore, ResultStore=ResultStore)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Answer",
    "ApprovalRequired",
    "ApprovalStore",
    "Approve",
    "CallNext",
    "CallRefused",
    "Deny",
    "File",
    "Image",
    "InvalidApproval",
    "InvalidArguments",
    "OutcomeUnknown",
    "Param",
    "PendingApproval",
    "Provide",
    "ResultStore",
    "Tool",
    "ToolBase",
    "ToolCall",
    "ToolContext",
    "ToolDefinitionError",
    "ToolError",
    "ToolEvent",
    "ToolExecutor",
    "ToolRegistry",
    "ToolResult",
    "ToolTimeout",
    "UnknownToolError",
    "default_registry",
    "handlers",
    "register_tool",
]
