"""What a tool or a hook knows about the call at hand."""

from copy import deepcopy
from functools import cached_property
from typing import Any, Generic

from typing_extensions import TypeVar

Data = TypeVar("Data", default=Any, covariant=True)


class ToolContext(Generic[Data]):
    """A parameter of this type is hidden from the model. A unit test makes one with `ToolContext(data)`.

    Attributes:
        data: What the caller passed as `context=`.
        call_id: The provider's id for the call, if it gave one.
        tool_name: The registered name of the tool.
        cancelled: True once nobody waits for the result, so a long loop can stop.
    """

    cancelled = False

    def __init__(
        self,
        data: Data,
        *,
        call_id: str | None = None,
        tool_name: str = "",
        arguments: dict[str, Any] | None = None,
    ) -> None:
        self.data = data
        self.call_id = call_id
        self.tool_name = tool_name
        self._arguments = arguments or {}

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The validated arguments. They are a copy, so no hook can change what the tool receives."""
        return deepcopy(self._arguments)

    def progress(self, message: str, done: float | None = None, total: float | None = None) -> None:
        """Tell the executor's `on_progress`, if it has one, how the work is going."""
