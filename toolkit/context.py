"""What a tool or a hook knows about the call at hand."""

from collections.abc import Callable
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from toolkit.messages import Arguments

if TYPE_CHECKING:
    from toolkit.tool import Tool

Data = TypeVar("Data", default=Any, covariant=True)
OnProgress = Callable[["ToolContext[Any]", str, float | None, float | None], object]


class ToolContext(Generic[Data]):
    """A parameter of this type is hidden from the model. A unit test makes one with `ToolContext(data)`.

    The executor reads nothing back from it, so changing it changes neither the call nor its result.

    Attributes:
        data: What the caller passed as `context=`.
        call_id: The provider's id for the call, if it gave one.
        tool_name: The registered name of the tool.
        tool: The tool, or None where the model chose a name that does not exist.
        raw_arguments: The arguments as the model sent them.
        cancelled: True once nobody waits for the result, so a long loop can stop.
        timeout: The seconds that the tool may take, if it has a limit. A blocking read should not outlast it.
    """

    timeout: float | None = None

    def __init__(
        self,
        data: Data,
        *,
        call_id: str | None = None,
        tool_name: str = "",
        tool: "Tool | None" = None,
        arguments: dict[str, Any] | None = None,
        raw_arguments: Arguments = None,
        repaired_json: str = "{}",
        on_progress: OnProgress | None = None,
    ) -> None:
        self.data = data
        self.call_id = call_id
        self.tool_name = tool_name
        self.tool = tool
        self.raw_arguments = raw_arguments
        self.repaired_json = repaired_json  # the text that `arguments` came from
        self.cancelled = False
        self._arguments = arguments or {}
        self._copy: dict[str, Any] | None = None
        self._on_progress = on_progress

    @property
    def arguments(self) -> dict[str, Any]:
        """The validated arguments. They are a copy, so no hook can change what the tool receives."""
        if self._copy is None:
            self._copy = deepcopy(self._arguments)
        return self._copy

    @arguments.setter
    def arguments(self, arguments: dict[str, Any]) -> None:
        self._copy = arguments

    def progress(self, message: str, done: float | None = None, total: float | None = None) -> None:
        """Tell the executor's `on_progress`, if it has one, how the work is going."""
        if self._on_progress and not self.cancelled:
            self._on_progress(self, message, done, total)
