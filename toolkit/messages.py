"""The records that pass between a model and its tools."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from toolkit.errors import ToolError
from toolkit.images import image_type

Arguments = str | Mapping[str, Any] | None


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run one tool. An `incomplete` call never runs.

    `reason` tells the model why not, where the reply was not simply cut off.
    `echo` has the fields of the call that its provider wants back with the result.
    """

    name: str
    arguments: Arguments = None
    id: str | None = None
    incomplete: bool = field(default=False, kw_only=True)
    reason: str | None = field(default=None, kw_only=True, repr=False, compare=False)
    echo: Mapping[str, Any] | None = field(default=None, kw_only=True, repr=False, compare=False)


@dataclass(frozen=True)
class Image:
    """An image for the model to see. A tool returns it alone or in a list.

    Where the bytes are of another type than `media_type` says, the label is corrected.
    """

    data: bytes = field(repr=False)
    media_type: str

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise TypeError(f"An Image takes the file's bytes, not {type(self.data).__name__}.")
        if not self.media_type.startswith("image/"):
            raise ValueError(f"An Image takes a media type such as 'image/png', not {self.media_type!r}.")
        object.__setattr__(self, "media_type", image_type(self.data) or self.media_type)


@dataclass(frozen=True)
class File:
    """A document or a recording for the model. A tool returns it alone or in a list."""

    data: bytes = field(repr=False)
    media_type: str
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise TypeError(f"A File takes the file's bytes, not {type(self.data).__name__}.")
        if "/" not in self.media_type:
            raise ValueError(f"A File takes a media type such as 'application/pdf', not {self.media_type!r}.")
        if not isinstance(self.name, str | None):
            raise TypeError(f"A File takes its name as text, not {type(self.name).__name__}.")


@dataclass(frozen=True, init=False)
class ToolResult:
    """The answer to one call: `value` and `error` are for you, and the rest for the model."""

    call_id: str | None
    name: str
    content: str
    value: Any = None
    images: tuple[Image, ...] = ()
    error: BaseException | None = None
    ok: bool = True
    files: tuple[File, ...] = ()
    echo: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)  # as in `ToolCall`
    was_cut = False  # no field: only the executor sets it, on the result that it returns

    def __init__(
        self,
        call_id: str | None,
        name: str,
        content: str,
        value: Any = None,
        images: tuple[Image, ...] = (),
        error: BaseException | None = None,
        ok: bool = True,
        files: tuple[File, ...] = (),
        echo: Mapping[str, Any] | None = None,
    ) -> None:
        # A frozen dataclass's own __init__ would cost a sixth of a whole call.
        fields = self.__dict__
        fields["call_id"] = call_id
        fields["name"] = name
        fields["content"] = content
        fields["value"] = value
        if images or files or echo or error is not None or not ok:
            fields.update(images=images, error=error, ok=ok and error is None, files=files, echo=echo)

    def marked_as_cut(self) -> "ToolResult":
        self.__dict__["was_cut"] = True
        return self

    def unwrap(self) -> Any:
        """Return what the tool returned, or raise what went wrong."""
        if self.ok:
            return self.value
        raise ToolError(self.content) if self.error is None else self.error


CallNext = Callable[[], Awaitable[ToolResult]]  # an async middleware's second parameter


@dataclass(frozen=True)
class PendingApproval:
    """A call that waits for a yes or a no, and the token to give the answer under."""

    call: ToolCall
    token: str


@dataclass(frozen=True)
class Approve:
    """A yes. With `arguments`, the call runs with those in place of its own, and the model is told."""

    arguments: Arguments = None

    # Or, where a request's body has `Approve | Deny`, pydantic would read a misspelt no as a yes.
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}


@dataclass(frozen=True)
class Deny:
    """A no, with a reason for the model."""

    reason: str

    def __bool__(self) -> bool:
        return False  # so that `if answer:` never takes it for a yes


Answer = bool | Approve | Deny


@dataclass(frozen=True)
class ToolEvent:
    """What `astream` tells of a call: that its tool has started, how it is going, or its result."""

    kind: Literal["start", "progress", "result"]
    call_id: str | None
    name: str
    message: str | None = None
    done: float | None = None
    total: float | None = None
    result: ToolResult | None = None
