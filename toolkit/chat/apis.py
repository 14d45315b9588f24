"""What differs between the three APIs that `ChatClient` speaks. The sync and async SDKs share all of it."""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from toolkit.execution.truncate import encodable
from toolkit.messages import ToolCall
from toolkit.providers import openai_chat, openai_responses, parse_calls
from toolkit.providers.unfinished import discarded, is_whole_object
from toolkit.providers.wire import Json, get

ADDED_BY_ACCUMULATOR = {"tool_calls": {"__all__": {"index": True, "function": {"parsed_arguments"}}}}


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

    reply: Any = None  # stays None if a stream ends early

    @abstractmethod
    def send(self, client: Any, system: str | None, messages: list[Json], stream: bool, request: Json) -> Any:
        """Return what the SDK does: a reply or a stream to enter, or an awaitable of either."""

    @abstractmethod
    def receive(self, event: Any) -> str | None:
        """Take in one event of a stream, and return its text."""

    @abstractmethod
    def turn(self) -> Turn: ...


class ChatCompletions(Exchange):
    _state: Any = None

    def __init__(self) -> None:
        self._calls: list[tuple[int | None, str | None, str | None]] = []  # each one's index, id and name

    def send(self, client: Any, system: str | None, messages: list[Json], stream: bool, request: Json) -> Any:
        if system:
            messages = [{"role": "system", "content": system}, *messages]
        if stream:
            from openai.lib.streaming.chat import ChatCompletionStreamState

            # The SDK's stream() would raise on a reply that was cut off.
            self._state = ChatCompletionStreamState()
        return client.chat.completions.create(messages=messages, stream=stream, **request)

    def receive(self, event: Any) -> str | None:
        if not event.choices:  # usage, or Azure's filter results
            return None
        from openai.types.chat.chat_completion_chunk import ChoiceDelta

        choice = event.choices[0]
        if choice.index:  # only the first of several choices is read
            return None
        delta = choice.delta = choice.delta or ChoiceDelta()  # Azure's filter sends none
        if isinstance(delta.content, list):  # Mistral's parts, to which the accumulator can add no text
            delta.content = "".join(get(part, "text") or "" for part in delta.content)
        for piece in delta.tool_calls or ():
            self._place(piece)
        self._state.handle_chunk(event)
        snapshot = self._state.current_completion_snapshot
        if snapshot.choices[0].finish_reason:
            self.reply = snapshot
            snapshot.choices[0].message.role = "assistant"  # the accumulator joins one that is repeated
        text: str | None = delta.content or delta.refusal
        return text

    def _place(self, piece: Any) -> None:
        """Number a piece of a call as OpenAI does. Others omit or reuse the index, and repeat id and name."""
        name = get(piece.function, "name")
        place = max((at for at, call in enumerate(self._calls) if call[0] == piece.index), default=None)
        if place is None or (
            name and (piece.id != self._calls[place][1] if piece.id else piece.index is None)
        ):
            place = len(self._calls)
            self._calls.append((piece.index, piece.id, name))
        else:
            _, first_id, first_name = self._calls[place]
            piece.id = None if first_id else piece.id
            if name and name == first_name:
                piece.function.name = None
        piece.index = place

    def turn(self) -> Turn:
        if not self.reply.choices:
            raise RuntimeError(f"The reply has no choices: {_plain(self.reply)}")
        said = self.reply.choices[0].message
        message = _plain(said, ADDED_BY_ACCUMULATOR)
        if self._state:  # it also fills in nulls
            message = {key: value for key, value in message.items() if value is not None or key == "content"}
        for call in message.get("tool_calls") or ():
            _keep_readable(call.get("function", {}))
        text = said.content or said.refusal or ""
        if not isinstance(text, str):  # Mistral's reasoning models send parts
            text = "".join(part.get("text", "") for part in message["content"])
        if not said.tool_calls:  # the API rejects an empty list, and a turn with neither calls nor content
            message.pop("tool_calls", None)
            message["content"] = message.get("content") or text
        reason = self.reply.choices[0].finish_reason
        cut_off = bool(reason) and reason not in openai_chat.FINISHED
        messages = [message] if text or said.tool_calls else []
        return Turn(messages, text, parse_calls(self.reply, "openai"), cut_off)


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
                _keep_readable(item)
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        cut_off = self.reply.status not in openai_responses.FINISHED
        return Turn(items, text, parse_calls(self.reply, "openai-responses"), cut_off)


class Messages(Exchange):
    package = "anthropic"
    client_class = "Anthropic"
    no_tools: ClassVar[object] = {"type": "none"}

    def __init__(self) -> None:
        self._streamed: dict[int, list[str]] = defaultdict(list)  # the pieces of each block's arguments

    def send(self, client: Any, system: str | None, messages: list[Json], stream: bool, request: Json) -> Any:
        defaults: Json = {"max_tokens": 8192, "system": system} if system else {"max_tokens": 8192}
        method = client.messages.stream if stream else client.messages.create
        return method(messages=messages, **defaults | request)

    def receive(self, event: Any) -> str | None:
        if event.type == "message_stop":
            self.reply = event.message
        elif event.type == "content_block_delta" and event.delta.type == "input_json_delta":
            self._streamed[event.index].append(event.delta.partial_json)
        return event.text if event.type == "text" else None

    def turn(self) -> Turn:
        blocks = [_plain(block, {"parsed_output"}) for block in self.reply.content]
        calls = self._calls(blocks)
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        # The API rejects a blank text block, and a turn that is empty or ends in thought.
        blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        while blocks and blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            blocks.pop()
        messages = [{"role": "assistant", "content": blocks}] if blocks else []
        reason = self.reply.stop_reason
        goes_on = reason in ("pause_turn", "compaction")
        cut_off = not goes_on and reason not in (None, "end_turn", "tool_use", "stop_sequence")
        return Turn(messages, text, calls, cut_off, goes_on, refused=reason == "refusal")

    def _calls(self, blocks: list[Json]) -> list[ToolCall]:
        """Give a call for each `tool_use` block, since the API wants a result for each."""
        ours = iter(parse_calls(self.reply, "anthropic"))
        calls = []
        for index, block in enumerate(blocks):
            if block["type"] != "tool_use":
                continue
            if toolset := block.get("toolset_name"):
                call = ToolCall(block["name"], block["input"], block["id"], echo={"toolset_name": toolset})
                calls += discarded(
                    [call], f"The toolset {toolset!r} is not available, so this call did not run."
                )
                continue
            call = next(ours)
            streamed = "".join(self._streamed[index])
            if streamed.strip() and not is_whole_object(streamed):  # the SDK parses as much as it can
                block["input"] = {"invalid_json": streamed}
                call = replace(call, incomplete=True)
            calls.append(call)
        return calls


def _keep_readable(call: Json) -> None:
    """Wrap arguments that are not JSON: llama.cpp rejects every request whose history holds such."""
    if isinstance(text := call.get("arguments"), str):
        try:
            json.loads(text)
        except (ValueError, RecursionError):
            call["arguments"] = json.dumps({"invalid_json": text} if text.strip() else {})


def _plain(model: Any, exclude: object = None) -> Json:
    """Return an SDK object as the JSON data that the server sent."""
    data = model.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=exclude, warnings=False)
    # Half of a surrogate pair in the history would fail every later request.
    sendable: Json = json.loads(encodable(json.dumps(data, ensure_ascii=False)))
    return sendable


APIS: dict[str, type[Exchange]] = {
    "openai": ChatCompletions,
    "openai-responses": Responses,
    "anthropic": Messages,
}
