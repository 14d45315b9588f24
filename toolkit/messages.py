"""The records that pass between a model and its tools."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolkit.errors import ToolError

Arguments = str | Mapping[str, Any] | None


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run one tool. An `incomplete` call was cut off, and never runs."""

    name: str
    arguments: Arguments = None
    id: str | None = None
    incomplete: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Image:
    """An image for the model to see. A tool returns it alone or in a list."""

    data: bytes = field(repr=False)
    media_type: str

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise TypeError(f"An Image takes the file's bytes, not {type(self.data).__name__}.")
        if not self.media_type.startswith("image/"):
            raise ValueError(f"An Image takes a media type such as 'image/png', not {self.media_type!r}.")


@dataclass(frozen=True, init=False)
class ToolResult:
    """The answer to one call: `content` and `images` are for the model, `value` and `error` for you."""

    call_id: str | None
    name: str
    content: str
    value: Any = None
    images: tuple[Image, ...] = ()
    error: BaseException | None = None
    ok: bool = True

    def __init__(
        self,
        call_id: str | None,
        name: str,
        content: str,
        value: Any = None,
        images: tuple[Image, ...] = (),
        error: BaseException | None = None,
        ok: bool = True,
    ) -> None:
        # A frozen dataclass's own __init__ would cost a third of a whole call.
        fields = self.__dict__
        fields["call_id"] = call_id
        fields["name"] = name
        fields["content"] = content
        fields["value"] = value
        if images or error is not None or not ok:
            fields.update(images=images, error=error, ok=ok and error is None)

    def unwrap(self) -> Any:
        """Return what the tool returned, or raise what went wrong."""
        if self.ok:
            return self.value
        raise ToolError(self.content) if self.error is None else self.error


@dataclass(frozen=True)
class PendingApproval:
    """A call that waits for a yes or a no, and the token to give the answer under."""

    call: ToolCall
    token: str
