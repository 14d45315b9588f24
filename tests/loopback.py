"""A scripted stand-in for the providers' APIs on 127.0.0.1, which rejects what they reject.

    with Loopback(Reply(calls=[Call("add", {"a": 1})]), Reply("It is 1.")) as server:
        ChatClient("m", client=server.client("openai")).chat("Hi")
        server.requests  # the bodies, in order

The path of a request picks the format. A reply is streamed where the request asks for that.
"""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.providers.rules import check_request

PATHS = {
    "/chat/completions": "openai",
    "/responses": "openai-responses",
    "/messages": "anthropic",
    ":generateContent": "gemini",
    "/converse": "bedrock",
    "/api/chat": "ollama",
    "/interactions": "gemini-interactions",
}
SIGNATURE = "c2lnbmVk"
_numbers = count(1)


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)  # text goes as it is, where a format has text
    id: str = field(default_factory=lambda: f"call_{next(_numbers)}")
    fields: dict = field(default_factory=dict)  # more of them, for Responses and Anthropic

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    thought: str = ""  # reasoning, which comes with a signature
    cut: bool = False  # ran out of tokens
    reason: str | None = None  # the stop reason, in the format's own words
    status: int = 200  # any other is an error whose message is `text`
    broken: bool = False  # the connection closes early
    fields: dict = field(default_factory=dict)  # more of the body's


class Loopback(ThreadingHTTPServer):
    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = list(replies)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def base_url(self, format):
        return f"{self.url}/v1" if format.startswith("openai") else self.url

    def client(self, format, is_async=False):
        """The official SDK's client for this server, with a dummy key and no retries."""
        url = self.base_url(format)
        if format == "ollama":
            import ollama

            return ollama.Client(url)
        if format.startswith("gemini"):
            from google import genai

            return genai.Client(vertexai=False, api_key="none", http_options={"base_url": url})
        if format == "bedrock":
            import boto3
            from botocore.config import Config

            keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
            config = Config("us-east-1", retries={"total_max_attempts": 1}, defaults_mode="legacy")
            return boto3.client("bedrock-runtime", endpoint_url=url, config=config, **keys)
        if format == "anthropic":
            from anthropic import Anthropic as Sync
            from anthropic import AsyncAnthropic as Async
        else:
            from openai import AsyncOpenAI as Async
            from openai import OpenAI as Sync
        return (Async if is_async else Sync)(base_url=url, api_key="none", max_retries=0)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        format = next(name for end, name in PATHS.items() if self.path.endswith(end))
        self.server.requests.append(body)
        try:
            check_request(format, body)
            assert self.server.replies, "the script has no more replies"
            reply = self.server.replies.pop(0)
        except AssertionError as error:
            reply = Reply(f"Rejected: {error}", status=400)
        if reply.status != 200:
            error = {"type": "error", "message": reply.text, "error": {"message": reply.text}}
            self.answer(reply.status, "application/json", json.dumps(error))
        elif body.get("stream"):
            events = list(STREAMS[format](whole(format, reply)))
            if format == "openai" and not (body.get("stream_options") or {}).get("include_usage"):
                events = [event | {"usage": None} for event in events]
            lines = [
                (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
                for event in (events[:-2] if reply.broken else events)
            ]
            end = "data: [DONE]\n\n" if format == "openai" and not reply.broken else ""
            self.answer(200, "text/event-stream", "".join(lines) + end)
        elif not reply.broken:
            self.answer(200, "application/json", json.dumps(whole(format, reply)))

    def answer(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


def whole(format, reply):
    """The body of a response."""
    return BODIES[format](reply) | reply.fields


def _chat(reply):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.thought:
        message["reasoning_content"] = reply.thought
    for call in reply.calls:
        function = {"name": call.name, "arguments": call.text}
        item = {"id": call.id, "type": "function", "function": function}
        if reply.thought:
            item["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
        message.setdefault("tool_calls", []).append(item)
    reason = reply.reason or ("length" if reply.cut else "tool_calls" if reply.calls else "stop")
    choice = {"index": 0, "message": message, "finish_reason": reason}
    usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def _responses(reply):
    items = []
    if reply.thought:
        summary = [{"type": "summary_text", "text": reply.thought}]
        items.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        fields = {"role": "assistant", "status": "completed", "phase": "final_answer", "content": content}
        items.append({"type": "message", "id": "msg_1", **fields})
    for call in reply.calls:
        fields = {"call_id": call.id, "name": call.name, "arguments": call.text, **call.fields}
        items.append({"type": "function_call", "id": f"fc_{call.id}", **fields})
    fixed = {"id": "r", "object": "response", "created_at": 1, "model": "m", "tools": []}
    fixed |= {"tool_choice": "auto", "parallel_tool_calls": True, "access_programs": None}
    status = reply.reason or ("incomplete" if reply.cut else "completed")
    usage = {"input_tokens": 10, "output_tokens": 3, "total_tokens": 13}
    usage["input_tokens_details"] = {"cached_tokens": 4, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    return {**fixed, "status": status, "output": items, "usage": usage}


def _anthropic(reply):
    blocks = (
        [{"type": "thinking", "thinking": reply.thought, "signature": SIGNATURE}] if reply.thought else []
    )
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments, **c.fields}
        for c in reply.calls
    ]
    fixed = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
    usage = {
        "input_tokens": 5,
        "cache_read_input_tokens": 4,
        "cache_creation_input_tokens": 1,
        "output_tokens": 3,
    }
    return {**fixed, "content": blocks, "stop_reason": _stop_reason(reply), "usage": usage}


def _gemini(reply):
    parts = [{"text": reply.text}] if reply.text else []
    for call in reply.calls:
        function = {"name": call.name, "args": call.arguments, **({"id": call.id} if call.id else {})}
        parts.append({"functionCall": function, "thoughtSignature": SIGNATURE})
    reason = reply.reason or ("MAX_TOKENS" if reply.cut else "STOP")
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]}


def _bedrock(reply):
    reasoning = {"reasoningText": {"text": reply.thought, "signature": SIGNATURE}}
    blocks = [{"reasoningContent": reasoning}] if reply.thought else []
    blocks += [{"text": reply.text}] if reply.text else []
    blocks += [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.arguments}} for c in reply.calls]
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": _stop_reason(reply),
    }


def _ollama(reply):
    message = {"role": "assistant", "content": reply.text}
    if reply.thought:
        message["thinking"] = reply.thought
    if reply.calls:
        message["tool_calls"] = [
            {"function": {"name": c.name, "arguments": c.arguments}} for c in reply.calls
        ]
    reason = reply.reason or ("length" if reply.cut else "stop")
    return {"model": "m", "message": message, "done": True, "done_reason": reason}


def _interactions(reply):
    steps = [{"type": "thought", "signature": SIGNATURE}] if reply.thought else []
    if reply.text:
        steps.append({"type": "model_output", "content": [{"type": "text", "text": reply.text}]})
    steps += [
        {"type": "function_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in reply.calls
    ]
    status = reply.reason or (
        "incomplete" if reply.cut else "requires_action" if reply.calls else "completed"
    )
    return {"id": "i", "model": "m", "status": status, "steps": steps}


def _stop_reason(reply):
    return reply.reason or ("max_tokens" if reply.cut else "tool_use" if reply.calls else "end_turn")


def _pieces(text):
    return [text[at : at + 5] for at in range(0, len(text or ""), 5)]


def _chat_stream(body):
    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {**body, "object": "chat.completion.chunk", "choices": [choice], "usage": None}

    message = body["choices"][0]["message"]
    yield chunk({"role": "assistant", "content": None})
    for key in ("reasoning_content", "content"):
        yield from (chunk({key: piece}) for piece in _pieces(message.get(key)))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield chunk(
            {"tool_calls": [{**call, "index": index, "function": call["function"] | {"arguments": ""}}]}
        )
        for piece in _pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, body["choices"][0]["finish_reason"])
    yield {**chunk({}), "choices": [], "usage": body["usage"]}


def _responses_stream(body):
    yield {"type": "response.created", "response": {**body, "status": "in_progress", "output": []}}
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for part in item.get("content", ()):
            for piece in _pieces(part["text"]):
                yield {"type": "response.output_text.delta", "delta": piece, **place}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    end = "completed" if body["status"] == "completed" else "incomplete"
    yield {"type": f"response.{end}", "response": body}


def _anthropic_stream(body):
    empty = {
        "content": [],
        "stop_reason": None,
        "container": None,
        "usage": body["usage"] | {"output_tokens": 1},
    }
    yield {"type": "message_start", "message": body | empty}
    for index, block in enumerate(body["content"]):
        kind = block["type"]
        if kind == "tool_use":
            start = {**block, "input": {}}
            pieces = _pieces(Call("", block["input"]).text)
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            start = {**block, kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
        if kind == "thinking":
            start["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": body["stop_reason"], "container": body.get("container")}
    yield {
        "type": "message_delta",
        "delta": delta,
        "usage": {"output_tokens": body["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


BODIES = dict(
    zip(
        PATHS.values(),
        (_chat, _responses, _anthropic, _gemini, _bedrock, _ollama, _interactions),
        strict=True,
    )
)
STREAMS = {"openai": _chat_stream, "openai-responses": _responses_stream, "anthropic": _anthropic_stream}
