"""Turn documented Python into tools that a language model can call, and run the calls."""

from toolkit import handlers
from toolkit.base import ToolBase
from toolkit.context import ToolContext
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
from toolkit.execution.executor import ToolExecutor
from toolkit.execution.store import ApprovalStore
from toolkit.messages import Image, PendingApproval, ToolCall, ToolResult
from toolkit.registry import ToolRegistry, default_registry, register_tool
from toolkit.tool import Tool

__all__ = [
    "ApprovalRequired",
    "ApprovalStore",
    "CallRefused",
    "Image",
    "InvalidApproval",
    "InvalidArguments",
    "OutcomeUnknown",
    "PendingApproval",
    "Tool",
    "ToolBase",
    "ToolCall",
    "ToolContext",
    "ToolDefinitionError",
    "ToolError",
    "ToolExecutor",
    "ToolRegistry",
    "ToolResult",
    "ToolTimeout",
    "UnknownToolError",
    "default_registry",
    "handlers",
    "register_tool",
]
