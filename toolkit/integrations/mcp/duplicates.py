"""Merges a result's `structuredContent` with its content blocks, since most servers send their data twice."""

import json
from collections.abc import Iterator
from typing import Any

from mcp import types
from pydantic import TypeAdapter, ValidationError

from toolkit.schema.types import canonical_json

Block = types.ContentBlock

_BLOCK: TypeAdapter[Block] = TypeAdapter(Block)
_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")
_ATTACHED = "[attached]"
_FOR_THE_USER = "[for the user alone]"
_SHORTEST_MATCH = 20  # anything shorter may be in a text by chance


def is_for_model(block: Block) -> bool:
    audience = block.annotations and block.annotations.audience
    return not audience or "assistant" in audience


def merge(blocks: list[Block], data: Any, *, as_json: bool) -> list[Block]:
    """Return blocks that say all that `blocks` and `data` do, and say it once.

    Args:
        blocks: The result's `content`.
        data: Its `structuredContent`.
        as_json: Whether to give the data's own JSON, where the blocks spell the data another way.
    """
    mask = _Mask(blocks)
    masked = mask.apply(data)
    if masked != data:  # the same data in a text block would show what the mask hides
        blocks = [block for block in blocks if not is_copy(block, data)]
    elif any(is_copy(block, data) for block in blocks):
        return blocks
    if masked == _FOR_THE_USER or _is_within_text(data, blocks):
        return blocks
    if not as_json and any(_repeats(value, blocks) for value in _unwrappings(data)):
        return blocks
    text = masked if isinstance(masked, str) else _compact(masked)
    return [*_without_parts_of(masked, blocks), *mask.new_blocks, types.TextContent(text=text)]


class _Mask:
    """Takes out of the data what the model gets as an attachment, and what is for the user alone."""

    def __init__(self, blocks: list[Block]) -> None:
        self.new_blocks: list[Block] = []  # attachments that only the data has
        self._attached = {_body(block) for block in blocks if _is_attachment(block)} - {""}
        private = [_body(block) for block in blocks if not is_for_model(block)]
        self._private = _json_forms(private) - _json_forms([""])

    def apply(self, value: Any) -> Any:
        if self._private and canonical_json(value) in self._private:
            return _FOR_THE_USER
        if isinstance(value, str):
            body = value.partition(";base64,")[2] if value.startswith("data:") else value
            return _ATTACHED if body in self._attached else value
        if isinstance(value, list):
            return [self.apply(item) for item in value]
        if not isinstance(value, dict):
            return value
        if block := _as_block(value):
            if not is_for_model(block):
                return _FOR_THE_USER
            if _is_attachment(block) and _body(block) not in self._attached:
                self._attached.add(_body(block))
                self.new_blocks.append(block)
        return {key: self.apply(member) for key, member in value.items()}


def is_copy(block: Block, data: Any) -> bool:
    return (
        isinstance(block, types.TextContent)
        and is_for_model(block)
        and data in (block.text, json_or_text(block.text))
    )


def _unwrappings(data: Any) -> Iterator[Any]:
    """Yield the data, and what it holds for as long as it is an object with one key."""
    yield data
    while isinstance(data, dict) and len(data) == 1:
        [data] = data.values()
        yield data


def _repeats(value: Any, blocks: list[Block]) -> bool:
    """Say whether a value is one block, or a list of the blocks, or their text joined."""
    bodies = [_body(block) for block in blocks]
    known = _json_forms([*bodies, "\n".join(bodies)]) if blocks else set()

    def is_known(item: Any) -> bool:
        block = _as_block(item)
        return canonical_json(item) in known or bool(block and canonical_json(_body(block)) in known)

    if is_known(value) or _is_within_text(value, blocks):
        return True
    return isinstance(value, list) and 0 < len(value) <= len(blocks) and all(map(is_known, value))


def _is_within_text(value: Any, blocks: list[Block]) -> bool:
    """Say whether a value stands within a longer text, such as after a heading, however it is spaced."""
    needle = "".join((value if isinstance(value, str) else _compact(value)).split())
    texts = ("".join(_body(block).split()) for block in blocks if is_for_model(block))
    return len(needle) >= _SHORTEST_MATCH and any(needle in text for text in texts)


def _without_parts_of(data: Any, blocks: list[Block]) -> list[Block]:
    """Drop the text blocks that hold nothing but some value in the data."""
    if not any(isinstance(block, types.TextContent) for block in blocks):
        return blocks
    values = {canonical_json(value) for value in _values_in(data)}
    return [
        block
        for block in blocks
        if not isinstance(block, types.TextContent) or values.isdisjoint(_json_forms([block.text]))
    ]


def _values_in(data: Any) -> Iterator[Any]:
    waiting = [data]
    for value in waiting:
        yield value
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value


def _json_forms(texts: list[str]) -> set[str]:
    """Give each text as a JSON string, and as the JSON that it may hold."""
    return {canonical_json(value) for text in texts for value in (text, json_or_text(text))}


def _is_attachment(block: Block) -> bool:
    return not isinstance(block, types.TextContent | types.ResourceLink)


def _body(block: Block) -> str:
    """Give a block's text, base64 or address."""
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return block.data
        case types.ResourceLink():
            return block.uri
    resource = block.resource
    return resource.text if isinstance(resource, types.TextResourceContents) else resource.blob


def _as_block(value: Any) -> Block | None:
    if isinstance(value, dict) and value.get("type") in _BLOCK_TYPES:
        try:
            return _BLOCK.validate_python(value)
        except ValidationError:
            return None
    return None


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
