"""One call on its way through the executor."""

from collections.abc import Callable
from typing import Any

from toolkit.context import ToolContext
from toolkit.execution.work import Work
from toolkit.messages import ToolResult
from toolkit.tool import Tool

OnProgress = Callable[[ToolContext[Any], str, float | None, float | None], object]
_NO_ARGUMENTS: dict[str, Any] = {}  # only ever copied


class Job(ToolContext[Any]):
    """The context that the tool and every hook receive, with the executor's own notes on the call."""

    tool: Tool  # set once the call has been looked up
    text = ""  # the JSON that `_arguments` came from, once they are valid
    result: ToolResult
    obstacle: BaseException | None  # why the tool must not run
    guarded: bool  # it is valid, and may need approval
    work: Work | None = None  # what runs for it in another thread or task
    reserved = False  # it holds one of `max_calls`, and has not yet used it
    abandoned = False  # its caller has been interrupted

    def __init__(self, name: str, call_id: str | None, data: Any, on_progress: OnProgress | None) -> None:
        self.name = self.tool_name = name
        self.call_id = call_id
        self.data = data
        self.obstacle = None
        self.guarded = False
        self._arguments = _NO_ARGUMENTS
        self._on_progress = on_progress

    @property
    def can_run(self) -> bool:
        return self.obstacle is None

    def progress(self, message: str, done: float | None = None, total: float | None = None) -> None:
        if self._on_progress and not self.cancelled:
            try:
                self._on_progress(self, message, done, total)
            except Exception as error:  # a broken display must not stop the work half way
                self.log("on_progress failed for tool %r", error)

    def cancel(self) -> None:
        self.cancelled = True
        if self.work:
            self.work.stop()

    def log(self, message: str, error: BaseException) -> None:
        import logging

        logging.getLogger("toolkit").error(message, self.tool_name, exc_info=error)
