"""From what a model sent to the arguments that a tool receives."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic_core import to_json

from toolkit.errors import InvalidArguments
from toolkit.messages import Arguments
from toolkit.tool import Tool

MAX_CHARS = 10_000_000
_SURELY_SMALL = MAX_CHARS // 4  # a character takes up to four bytes


def read_arguments(tool: Tool, arguments: Arguments) -> tuple[dict[str, Any], str]:
    """Return the validated arguments and the JSON text that they came from, or raise `InvalidArguments`."""
    text = arguments if isinstance(arguments, str) else _as_text(arguments)
    if (
        len(text) > _SURELY_SMALL
        and len(text if text.isascii() else text.encode(errors="replace")) > MAX_CHARS
    ):
        raise InvalidArguments("The arguments are too large: the limit is 10 MB of JSON.")
    accepted = tool.contract.accept(text, text is arguments)
    if accepted is not None:
        return accepted, text

    return _mender()(tool, text, text is arguments)


@cache
def _mender() -> Callable[[Tool, str, bool], tuple[dict[str, Any], str]]:
    from toolkit.arguments.mending import mend  # a process whose calls are all right never loads it

    return mend


def _as_text(arguments: object) -> str:
    if arguments is None:
        return "{}"
    try:
        return to_json(arguments, fallback=_as_dict).decode()
    except ValueError:
        faults = "a value that is not JSON, text that is not valid Unicode, or over 200 levels of nesting"
        raise InvalidArguments(f"The arguments hold {faults}.") from None


def _as_dict(mapping: Any) -> dict[Any, Any]:
    return {**mapping}
