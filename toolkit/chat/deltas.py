"""Puts the deltas of a Chat Completions stream together.

The SDK's accumulator fits OpenAI alone. It joins a label that other servers repeat, and raises on a second
list of annotations or on a call with no index.
"""

from typing import Any

from toolkit.providers.wire import Json, get

# Fields that come in pieces, and fields that come whole. Any other text is joined unless it only repeats.
PIECES = {"content", "refusal", "arguments", "reasoning", "reasoning_content", "thinking", "text", "summary"}
LABELS = {"role", "type", "id", "format", "channel"}


class StreamedMessage:
    def __init__(self) -> None:
        self._fields: Json = {"role": "assistant", "content": None}
        self._calls: list[Json] = []
        self._latest: dict[int | None, Json] = {}  # the call that each index stands for

    def add(self, delta: Json) -> str | None:
        """Take in one delta, and return its text."""
        if isinstance(delta.get("content"), list):  # Mistral's parts, which it mixes with plain text
            delta["content"] = "".join(get(part, "text") or "" for part in delta["content"])
        for piece in delta.pop("tool_calls", None) or ():
            self._add_to_call(piece)
        _merge(self._fields, delta)
        return delta.get("content") or delta.get("refusal")

    def _add_to_call(self, piece: Json) -> None:
        index = piece.pop("index", None)
        call = self._latest.get(index)
        if call is None or _starts_another(call, piece, index):
            call = self._latest[index] = {"type": "function", "function": {"arguments": ""}}
            self._calls.append(call)
        if call.get("id"):  # some servers make up a new one for each piece
            piece.pop("id", None)
        _merge(call, piece)

    def whole(self) -> Json:
        return {**self._fields, "tool_calls": self._calls}


def _starts_another(call: Json, piece: Json, index: int | None) -> bool:
    """Some servers omit or reuse the index, and some repeat the id and the name in each piece."""
    if not get(piece.get("function"), "name"):
        return False
    return piece["id"] != call.get("id") if piece.get("id") else index is None


def _merge(whole: Json, delta: Json) -> None:
    for key, new in delta.items():
        old = whole.get(key)
        if new is None or _only_repeats(key, old, new):
            continue
        if isinstance(new, dict) and isinstance(old, dict):
            _merge(old, new)
        elif isinstance(new, list):
            whole[key] = old if isinstance(old, list) else []
            for item in new:
                _add_item(whole[key], item)
        elif isinstance(new, str) and isinstance(old, str):
            whole[key] = (new or old) if key in LABELS else old + new
        else:
            whole[key] = new


def _only_repeats(key: str, old: object, new: object) -> bool:
    if new != old or key in PIECES or isinstance(new, dict):
        return False
    return not (isinstance(new, list) and any(map(_has_index, new)))


def _has_index(item: object) -> bool:
    return isinstance(item, dict) and item.get("index") is not None


def _add_item(items: list[Any], new: Any) -> None:
    """An item continues an earlier one that has its index, unless its type or id shows it to be another."""
    if _has_index(new):
        old = next((item for item in reversed(items) if get(item, "index") == new["index"]), None)
        if old and not any(old.get(key) and new.get(key) and old[key] != new[key] for key in ("type", "id")):
            _merge(old, new)
            return
    items.append(new)
