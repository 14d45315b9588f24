"""What differs between the three APIs that `ChatClient` speaks. The sync and async SDKs share all of it."""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any, ClassVar, NamedTuple

from toolkit.chat.deltas import StreamedMessage
from toolkit.execution.truncate import encodable
from toolkit.messages import ToolCall
from toolkit.providers import openai_chat, openai_responses, parse_calls
from toolkit.providers.unfinished import is_whole_object, maybe_cut_off
from toolkit.providers.wire import Json, get


@dataclass(frozen=True)
class Usage:
    """Tokens, as the server counted them. The input includes what was cached."""

    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


class Turn(NamedTuple):
    """What the model said. `messages` is empty where the API would not take the turn back."""

    messages: list[Json]
    text: str
    calls: list[ToolCall]
    cut_off: bool
    goes_on: bool = False  # the server paused the turn, and the next request continues it
    refused: bool = False  # the server would refuse any request that repeats this one


class Exchange(ABC):
    """One request and its reply."""

    package: ClassVar[str] = "openai"
    client_class: ClassVar[str] = "OpenAI"
    no_tools: ClassVar[object] = "none"
    input_fields: ClassVar[tuple[str, ...]] = ("input_tokens",)
    output_fields: ClassVar[tuple[str, ...]] = ("output_tokens",)

    reply: Any = None  # stays None if a stream ends early
    usage: Any = None  # as the server last sent it

    @abstractmethod
    def send(self, client: Any, system: str | None, messages: list[Json], stream: bool, request: Json) -> Any:
        """Return what the SDK does: a reply or a stream to enter, or an awaitable of either."""

    @abstractmethod
    def receive(self, event: Any) -> str | None:
        """Take in one event of a stream, and return its text."""

    @abstractmethod
    def turn(self) -> Turn: ...

    def tokens(self) -> Usage:
        usage = self.usage or get(self.reply, "usage")
        return Usage(_total(usage, self.input_fields), _total(usage, self.output_fields))

    @staticmethod
    @abstractmethod
    def last_calls(messages: list[Json]) -> list[ToolCall]:
        """Read back the calls of the model's turn that a history ends with."""

    @staticmethod
    @abstractmethod
    def result_texts(message: Json) -> list[str] | None:
        """Read back the text of each result in a message. Return None for any other kind of message."""


class ChatCompletions(Exchange):
    input_fields = ("prompt_tokens",)
    output_fields = ("completion_tokens",)

    def __init__(self) -> None:
        self._message = StreamedMessage()

    def send(self, client: Any, system: str | None, messages: list[Json], stream: bool, request: Json) -> Any:
        if system:
            messages = [{"role": "system", "content": system}, *messages]
        if stream:  # a stream has no usage unless it is asked for
            request = {"stream_options": {"include_usage": True}, **request}
        return client.chat.completions.create(messages=messages, stream=stream, **request)

    def receive(self, event: Any) -> str | None:
        self.usage = event.usage or self.usage
        # Azure's filter sends a chunk with no choice, and a choice with no delta.
        choice = next((each for each in event.choices or () if not each.index), None)
        text = self._message.add(_dump(choice.delta)) if choice and choice.delta else None
        reason = get(choice, "finish_reason")
        is_last = event.usage and not event.choices  # the one sign of the end where a server gives no reason
        if reason or (is_last and self.reply is None):
            self.reply = {"choices": [{"finish_reason": reason}]}
        if self.reply:
            self.reply["choices"][0]["message"] = self._message.whole()
        return text

    def turn(self) -> Turn:
        reply = self.reply if isinstance(self.reply, dict) else _dump(self.reply)
        if not reply.get("choices"):
            raise RuntimeError(f"The reply has no choices: {reply}")
        message = _encodable(reply["choices"][0]["message"])
        text = _text_of(message.get("content")) or message.get("refusal") or ""
        for call in message.get("tool_calls") or ():
            _wrap_invalid_json(call.get("function", {}))
        # The API rejects an empty list of calls, and a turn with neither calls nor content.
        if not message.get("tool_calls"):
            message.pop("tool_calls", None)
            message["content"] = message.get("content") or text
        reason = reply["choices"][0].get("finish_reason")
        cut_off = bool(reason) and reason not in openai_chat.FINISHED
        messages = [message] if text or "tool_calls" in message else []
        calls = parse_calls(reply, "openai")
        if reply is self.reply and not reason:  # a proxy's stream may have broken off before its usage
            calls = maybe_cut_off(calls)
        return Turn(messages, text, calls, cut_off)

    @staticmethod
    def last_calls(messages: list[Json]) -> list[ToolCall]:
        calls = openai_chat.read_calls(messages[-1]) if messages else None
        return [_unwrap_invalid_json(call) for call in calls or ()]

    @staticmethod
    def result_texts(message: Json) -> list[str] | None:
        match message:
            case {"role": "tool", "content": content}:
                return [_text_of(content)]
            case {"role": "user", "content": [{"text": str(text)}, _, *_]} if text.startswith("From call "):
                return []  # the results' attachments
        return None


class Responses(Exchange):
    def send(self, client: Any, system: str | None, messages: list[Json], stream: bool, request: Json) -> Any:
        self._items: list[Any] = []
        defaults = {"instructions": system} if system else {}
        return client.responses.create(input=messages, stream=stream, **defaults | request)

    def receive(self, event: Any) -> str | None:
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                return str(event.delta)
            case "response.output_item.done":
                self._items.append(event.item)
            case "response.completed" | "response.incomplete" | "response.failed":
                self.reply = event.response
                # Only the streamed items are sure to hold the reasoning.
                if len(self._items) >= len(self.reply.output or ()):
                    self.reply.output = self._items
            case "error":
                raise RuntimeError(f"The response failed: {event.message}")
        return None

    def turn(self) -> Turn:
        if self.reply.error:
            raise RuntimeError(f"The response failed: {self.reply.error.message}")
        items = [_plain(item) for item in self.reply.output]
        while items and items[-1]["type"] == "reasoning":  # the API rejects reasoning that led to nothing
            items.pop()
        for item in items:
            if item["type"] == "function_call":
                _wrap_invalid_json(item)
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        cut_off = self.reply.status not in openai_responses.FINISHED
        return Turn(items, text, parse_calls(self.reply, "openai-responses"), cut_off)

    @staticmethod
    def last_calls(messages: list[Json]) -> list[ToolCall]:
        def is_models(item: Json) -> bool:
            return item.get("role", "assistant") == "assistant" and item.get("type") != "function_call_output"

        items = list(takewhile(is_models, reversed(messages)))[::-1]
        return [_unwrap_invalid_json(call) for call in openai_responses.read_calls({"output": items}) or ()]

    @staticmethod
    def result_texts(message: Json) -> list[str] | None:
        return [_text_of(message.get("output"))] if message.get("type") == "function_call_output" else None


class Messages(Exchange):
    package = "anthropic"
    client_class = "Anthropic"
    no_tools: ClassVar[object] = {"type": "none"}
    input_fields = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")

    def __init__(self) -> None:
        self._streamed: dict[int, list[str]] = defaultdict(list)  # the pieces of each block's arguments

    def send(self, client: Any, system: str | None, messages: list[Json], stream: bool, request: Json) -> Any:
        defaults: Json = {"max_tokens": 8192}
        if system:
            defaults["system"] = system
        method = client.messages.stream if stream else client.messages.create
        if container := _container(messages, request):
            request = {**request, "container": container}
        messages = [{key: each[key] for key in each if key != "container"} for each in messages]
        return method(messages=messages, **defaults | request)

    def receive(self, event: Any) -> str | None:
        if event.type == "message_start":  # counted even if the stream breaks off
            self.usage = event.message.usage
        elif event.type == "message_stop":
            self.reply, self.usage = event.message, event.message.usage
        elif event.type == "content_block_delta" and event.delta.type == "input_json_delta":
            self._streamed[event.index].append(event.delta.partial_json)
        return event.text if event.type == "text" else None

    def turn(self) -> Turn:
        blocks = [_plain(block, {"parsed_output"}) for block in self.reply.content]
        calls = []
        for index, call in _calls_by_block(blocks, parse_calls(self.reply, "anthropic")).items():
            streamed = "".join(self._streamed[index])
            if streamed.strip() and not is_whole_object(streamed):  # the SDK parses as much as it can
                blocks[index]["input"] = {"invalid_json": streamed}
                call = replace(call, arguments=blocks[index]["input"], incomplete=True)
            calls.append(call)
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        # The API rejects a blank text block, and a turn that is empty or ends in thought.
        blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        while blocks and blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            blocks.pop()
        message: Json = {"role": "assistant", "content": blocks}
        # The container is kept in the history, so that it stays with its conversation.
        if container := get(self.reply, "container"):
            message["container"] = _plain(container)
        reason = self.reply.stop_reason
        goes_on = reason in ("pause_turn", "compaction")
        cut_off = not goes_on and reason not in (None, "end_turn", "tool_use", "stop_sequence")
        return Turn([message] if blocks else [], text, calls, cut_off, goes_on, refused=reason == "refusal")

    @staticmethod
    def last_calls(messages: list[Json]) -> list[ToolCall]:
        match messages:
            case [*_, {"role": "assistant", "content": list(blocks)} as message]:
                return list(_calls_by_block(blocks, parse_calls(message, "anthropic")).values())
        return []

    @staticmethod
    def result_texts(message: Json) -> list[str] | None:
        match message:
            case {"role": "user", "content": [*blocks, {"type": "tool_result"} as last]}:
                return [_text_of(block.get("content")) for block in (*blocks, last)]
        return None


def _calls_by_block(blocks: list[Json], ours: list[ToolCall]) -> dict[int, ToolCall]:
    """Give a call for each `tool_use` block, a toolset's too, since the API wants a result for each."""
    remaining = iter(ours)
    calls = {}
    for index, block in enumerate(blocks):
        if block["type"] != "tool_use":
            continue
        if toolset := block.get("toolset_name"):
            reason = f"The toolset {toolset!r} is not available, so this call did not run."
            call = ToolCall(block["name"], block["input"], block["id"], echo={"toolset_name": toolset})
            calls[index] = replace(call, incomplete=True, reason=reason)
        else:
            calls[index] = next(remaining)
    return calls


def _container(messages: list[Json], request: Json) -> str | Json | None:
    """Name the container in which Claude last ran code, unless the request names its own."""
    last = next((each["container"] for each in reversed(messages) if each.get("container")), None)
    asked = request.get("container")
    if not last or isinstance(asked, str) or get(asked, "id"):
        return None
    is_new_turn = isinstance(messages[-1]["content"], str)
    if is_new_turn:  # the API rejects one that has expired, or that no tool of the request can use
        has_server_tool = any(
            get(tool, "type") not in (None, "custom") for tool in request.get("tools") or ()
        )
        if not has_server_tool or _has_expired(last):
            return None
    return {**asked, "id": last["id"]} if asked else str(last["id"])


def _has_expired(container: Json) -> bool:
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(container["expires_at"]) <= datetime.now(UTC)
    return False


def _wrap_invalid_json(call: Json) -> None:
    """llama.cpp rejects every request whose history holds arguments that are not JSON."""
    if isinstance(text := call.get("arguments"), str):
        try:
            json.loads(text)
        except ValueError, RecursionError:
            call["arguments"] = json.dumps({"invalid_json": text} if text.strip() else {})


def _unwrap_invalid_json(call: ToolCall) -> ToolCall:
    """Get back what the model sent, which the executor may be able to repair."""
    if isinstance(call.arguments, str) and call.arguments.startswith('{"invalid_json": '):
        match json.loads(call.arguments):
            case {"invalid_json": str(text), **others} if not others:
                return replace(call, arguments=text)
    return call


def _text_of(content: Any) -> str:
    """Read content that is either text or a list of parts."""
    return content if isinstance(content, str) else "".join(get(part, "text") or "" for part in content or ())


def _total(usage: object, fields: tuple[str, ...]) -> int:
    return sum(get(usage, field) or 0 for field in fields)


def _plain(model: Any, exclude: object = None) -> Json:
    """Return an SDK object as JSON data that can be sent back."""
    return _encodable(_dump(model, exclude))


def _dump(model: Any, exclude: object = None) -> Json:
    data: Json = model.model_dump(
        mode="json", by_alias=True, exclude_unset=True, exclude=exclude, warnings=False
    )
    return data


def _encodable(data: Json) -> Json:
    """Half of a surrogate pair in the history would fail every later request."""
    copy: Json = json.loads(encodable(json.dumps(data, ensure_ascii=False)))
    return copy


APIS: dict[str, type[Exchange]] = {
    "openai": ChatCompletions,
    "openai-responses": Responses,
    "anthropic": Messages,
}
