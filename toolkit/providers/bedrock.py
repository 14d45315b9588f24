"""Amazon Bedrock's Converse API, as boto3 speaks it."""

import re
from collections.abc import Sequence

from toolkit.messages import File, ToolCall, ToolResult
from toolkit.providers.attachments import DOCX, IMAGES, PDF, TEXT, XLSX, Limits
from toolkit.providers.unfinished import FILTERED, INVALID, cut_off, discarded
from toolkit.providers.wire import ABSENT, Json, Rules, get, named, not_blank

RULES = Rules(strict_dialect="anthropic")
DISCARDED = {
    "guardrail_intervened": FILTERED,
    "content_filtered": FILTERED,
    "refusal": FILTERED,
    "malformed_model_output": INVALID,
    "malformed_tool_use": INVALID,
}
DOCUMENTS = {
    PDF: "pdf",
    TEXT: "txt",
    "text/csv": "csv",
    "text/html": "html",
    "text/markdown": "md",
    "application/msword": "doc",
    DOCX: "docx",
    "application/vnd.ms-excel": "xls",
    XLSX: "xlsx",
}
LIMITS = Limits((*IMAGES, *DOCUMENTS), max_file_bytes=4_500_000, max_files=5)


def define(name: str, description: str, parameters: Json, strict: bool) -> Json:
    spec = {**named(name, description), "inputSchema": {"json": parameters}}
    if strict:
        spec["strict"] = True
    return {"toolSpec": spec}


def read_calls(reply: object) -> list[ToolCall] | None:
    message = get(get(reply, "output") or reply, "message") or reply
    content = get(message, "content")
    if get(message, "role") != "assistant" or not isinstance(content, list):
        return None
    has_typed_blocks = any(get(each, "type") for each in (message, *content))
    if has_typed_blocks or get(message, "tool_calls", ABSENT) is not ABSENT:
        return None  # OpenAI's or Anthropic's
    calls = [
        ToolCall(get(use, "name") or "", get(use, "input"), get(use, "toolUseId"))
        for block in content
        if (use := get(block, "toolUse")) and get(use, "type") != "server_tool_use"
    ]
    reason = get(reply, "stopReason")
    if not reason or reason in ("tool_use", "end_turn"):
        return calls
    return discarded(calls, DISCARDED[reason]) if reason in DISCARDED else cut_off(calls)


def write_results(results: Sequence[ToolResult]) -> list[Json]:
    return [{"role": "user", "content": [{"toolResult": _block(result)} for result in results]}]


def _block(result: ToolResult) -> Json:
    text = not_blank(result.content, result.ok)
    if result.files:  # the API wants text beside a document
        text = text or "The files follow."
    content: list[Json] = [{"text": text}] if text else []
    for image in result.images:
        kind = image.media_type.removeprefix("image/")
        content.append({"image": {"format": kind, "source": {"bytes": image.data}}})
    for number, file in enumerate(result.files, 1):
        content.append({"document": _document(file, f"{result.call_id} {number}")})
    block: Json = {"toolUseId": result.call_id or "", "content": content}
    if not result.ok:  # some models reject the field, so a success goes without it
        block["status"] = "error"
    return block


def _document(file: File, suffix: str) -> Json:
    """The name may hold few characters, no dot among them. `suffix` makes it unique in the conversation."""
    name = " ".join(re.findall("[A-Za-z0-9-]+", f"{file.name or 'file'} {suffix}"))[-200:].lstrip()
    return {"format": DOCUMENTS[file.media_type], "name": name, "source": {"bytes": file.data}}
