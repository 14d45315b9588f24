"""Every exception of toolkit, by who must act on it.

The developer, so these are raised:

    ToolDefinitionError     a tool is written wrongly
    UnknownToolError        no tool has that name (a result's `error`, where the model chose the name)
    ApprovalRequired        a person must decide before the batch runs
    InvalidApproval         a token does not hold

The model, so these are a result's `error`:

    ToolError               a tool failed on purpose, with a message for the model
    InvalidArguments        the call does not fit the schema; the tool did not run
    CallRefused             a limit or an approver said no; the tool did not run
    OutcomeUnknown          the tool may have taken effect, but there is no result to send
        ToolTimeout
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

if TYPE_CHECKING:
    from toolkit.messages import PendingApproval, ToolResult

Reason = Literal["used", "expired", "unknown", "other_call"]
_REASONS = {
    "used": "has been used",
    "expired": "has expired",
    "unknown": "is unknown to this store and scope",
    "other_call": "was issued for another call",
}


class Problem(NamedTuple):
    """One mistake in a tool's definition: a line that names it, and how to fix it."""

    message: str
    hint: str = ""
    tool: str | None = None  # its name, where one error is about several tools


class ToolDefinitionError(ValueError):
    """A tool is written wrongly. `str()` has one line a problem; a note has the place and the hints."""

    def __init__(self, *problems: Problem | str, location: str | None = None) -> None:
        self.problems = [Problem(each) if isinstance(each, str) else each for each in problems]
        self.location = location
        super().__init__("\n".join(problem.message for problem in self.problems))
        lines = [f"Defined at {location}"] if location else []
        lines += dict.fromkeys(f"Hint: {problem.hint}" for problem in self.problems if problem.hint)
        if lines:
            self.add_note("\n".join(lines))


class UnknownToolError(KeyError):
    """No tool has that name."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would put the sentence in quotes


class ApprovalRequired(Exception):
    """Repeat the batch with `approvals={token: answer}` for each `pending` item.

    Nothing has run, unless a script has paused. `ran` then has the results of the calls that have.
    """

    def __init__(self, pending: Sequence["PendingApproval"], ran: Sequence["ToolResult"] = ()) -> None:
        super().__init__(pending)
        self.pending = list(pending)
        self.ran = list(ran)

    def __str__(self) -> str:
        return "Approval is required for " + ", ".join(f"'{item.call.name}'" for item in self.pending) + "."

    __repr__ = __str__  # keeps the tokens out of logs


class InvalidApproval(ValueError):
    """A token does not hold, and `reason` says why. Nothing has run."""

    def __init__(self, message: str = "", reason: Reason = "unknown") -> None:
        super().__init__(message)
        self.reason = reason

    @classmethod
    def because(cls, reason: Reason) -> Self:
        return cls(f"An approval token {_REASONS[reason]}. Nothing has run.", reason)


class ToolError(Exception):
    """Raise this in a tool to send its message to the model."""

    _model_can_fix = True


def service_error(message: str) -> ToolError:
    """Make the error for a server that is down or turns a call away, which no other arguments would fix."""
    error = ToolError(message)
    error._model_can_fix = False
    return error


class InvalidArguments(ValueError):
    """The arguments do not fit the tool's schema, so the tool did not run."""


class CallRefused(Exception):
    """A limit or an approver kept the tool from running."""


class OutcomeUnknown(Exception):
    """The call may have taken effect, but there is no result to send."""


class ToolTimeout(OutcomeUnknown, TimeoutError):
    """The tool ran past its time limit."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional package, so that a missing one names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"'{error.name}' is missing. Install the '{extra}' extra: toolkit-llm[{extra}]"
        raise ImportError(message, name=error.name) from error
