"""One call on its way through the executor."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from toolkit.context import OnProgress, ToolContext
from toolkit.execution.concurrency import Work
from toolkit.messages import Arguments, ToolEvent, ToolResult
from toolkit.tool import Tool
from toolkit.validation.arguments import read_arguments

if TYPE_CHECKING:
    from toolkit.execution.journal import Entry, Pause


@dataclass(slots=True, eq=False, repr=False)
class CallState:
    """What the executor knows of a call. Tools and hooks never see it: they get its `context`."""

    name: str  # as the model wrote it
    raw_arguments: Arguments
    id: str | None
    data: object
    on_progress: OnProgress | None
    runs: list[Work | None] = field(default_factory=list)  # one for each start of the tool, retries included
    tool: Tool | None = None
    arguments: dict[str, Any] | None = None  # once they are valid
    text: str = "{}"  # the JSON that they came from
    error: BaseException | None = None  # why the tool must not run
    is_denied: bool = False  # it needed an approval, and did not get one
    is_reserved: bool = False  # it holds one of `max_calls`, and has not yet used it
    work: Work | None = None  # where its tool runs, if not in place
    echo: Mapping[str, Any] | None = None
    note: str = ""  # tells the model of an approver's edit
    result: ToolResult | None = None
    position: str = "0"  # in its batch
    entry: "Entry | None" = None  # its record, where the batch may come again
    on_event: Callable[[ToolEvent], object] | None = None
    _context: ToolContext[Any] | None = None

    # For scripts
    is_in_script: bool = False
    pause: "Pause | None" = None  # where this script has stopped
    waiting: "Sequence[CallState]" = ()  # the calls of that pause, once it is resumed
    undecided: "Sequence[CallState]" = ()  # those of its calls that have just made it stop

    @property
    def tool_name(self) -> str:
        return self.tool.name if self.tool else self.name

    @property
    def runnable_tool(self) -> Tool | None:
        """The tool, unless something keeps it from running."""
        return self.tool if self.error is None else None

    @property
    def is_script(self) -> bool:
        return self.tool is not None and self.tool.invoker.is_script

    @property
    def has_started(self) -> bool:
        """Whether its tool has begun. Ask only when no run is still waiting for a thread."""
        return any(work is None or (work.begin() and not work.is_withdrawn) for work in self.runs)

    @property
    def has_timed_out(self) -> bool:
        """Whether the executor has stopped waiting for its last run."""
        return bool(self.runs and (work := self.runs[-1]) and work.stopped)

    @property
    def context(self) -> ToolContext[Any]:
        """Made at its first use, since a plain call has none."""
        if self._context is None:
            self._context = ToolContext(
                self.data,
                call_id=self.id,
                tool_name=self.tool_name,
                tool=self.tool,
                arguments=self.arguments,
                raw_arguments=self.raw_arguments,
                repaired_json=self.text,
                on_progress=self.on_progress and partial(_report_progress, self.on_progress),
            )
        return self._context

    def validate(self, tool: Tool, arguments: Arguments) -> None:
        self.tool = tool
        self.arguments, self.text = read_arguments(tool.name, tool.validator, arguments)

    def edit(self, tool: Tool, arguments: Arguments) -> None:
        self.validate(tool, arguments)
        self._context = None

    def cancel(self) -> None:
        """Tell the tool that nobody waits for it."""
        self.context.cancelled = True

    def again(self) -> "CallState":
        """Prepare another run. The last one may have changed its arguments, and may still be running."""
        call = copy(self)
        call.work, call.is_reserved = None, False
        call.data, call._context = self.context.data, None
        if tool := self.runnable_tool:
            call.validate(tool, self.text)
        return call

    def failure(self, content: str, error: BaseException, value: Any = None) -> ToolResult:
        return ToolResult(self.id, self.name, content, value, error=error, echo=self.echo)


def _report_progress(on_progress: OnProgress, ctx: ToolContext[Any], *report: Any) -> None:
    try:
        on_progress(ctx, *report)
    except Exception as error:  # a broken display must not stop the work half way
        log_error("on_progress failed for tool %r", ctx.tool_name, error)


def log_error(message: str, tool_name: str, error: BaseException | None) -> None:
    import logging  # it is slow to load, and most programs get by without it

    level = logging.WARNING if error is None else logging.ERROR
    logging.getLogger("toolkit").log(level, message, tool_name, exc_info=error)
