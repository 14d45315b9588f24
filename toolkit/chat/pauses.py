"""Keeps a pause for approval in the history alone, so that any client can resume it.

Each call of the paused reply gets a placeholder result, which stays true if nobody resumes.
A resume finds and replaces them. Saved conversations hold these texts, so they must not change.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from toolkit.chat.apis import Exchange
from toolkit.execution.truncate import clip
from toolkit.messages import ToolCall, ToolResult
from toolkit.providers.wire import Json

WAITING = "Error: This call did not run, because an approval that it was waiting for was not given."
STOPPED = "Error: This script stopped part way, because an approval that it was waiting for was not given."
UNFINISHED = "Error: This call did not run, because it is incomplete."
HAS_CONTEXT = " It can go on only in its own context."
ALREADY_RAN = "These calls, made from a script, have already run. Do not repeat them:"
_MIN_LISTED_CHARS = 100


class Pause(NamedTuple):
    start: int  # the place of its placeholders in the history
    calls: list[ToolCall]
    needs_context: bool
    has_run: bool  # a script paused after some calls had run
    listings: list[str]  # for each call, the text on what its script has run, or ""


def placeholders(
    calls: list[ToolCall],
    ran: Sequence[ToolResult],
    scripts: list[ToolCall],
    has_context: bool,
    limit: int,
) -> list[ToolResult]:
    """Give each call its result, if `ran` has it, or else a placeholder. The rest of `ran` are a script's."""
    inner = list(ran)
    answers = [_take_result(call, inner) for call in calls]

    def placeholder(call: ToolCall, answer: ToolResult | None) -> ToolResult:
        if call.incomplete:  # nothing else in the history says so
            return failure(call, UNFINISHED)
        if answer:
            return answer
        suffix = HAS_CONTEXT if has_context else ""
        if inner and (call in scripts or not scripts):
            return failure(call, f"{STOPPED}{suffix}\n{_listing(inner, limit)}")
        return failure(call, WAITING + suffix)

    return [placeholder(call, answer) for call, answer in zip(calls, answers, strict=True)]


def _take_result(call: ToolCall, results: list[ToolResult]) -> ToolResult | None:
    for position, result in enumerate(results):
        if (result.call_id, result.name) == (call.id, call.name):
            return replace(escape_placeholder(results.pop(position)), echo=call.echo)
    return None


def _listing(results: list[ToolResult], limit: int) -> str:
    share = max(limit // len(results), _MIN_LISTED_CHARS)
    lines = [f"- {result.name}: {clip(result.content, share)}" for result in results]
    return "\n".join([ALREADY_RAN, *lines])


def find_pause(api: type[Exchange], messages: list[Json]) -> Pause | None:
    """Read back the pause that the history ends with, if it does."""
    start = len(messages)
    texts: list[str] = []
    while start and (found := api.result_texts(messages[start - 1])) is not None:
        texts = found + texts
        start -= 1
    headlines = [text.partition("\n")[0] for text in texts if text.startswith((WAITING, STOPPED))]
    if not headlines:
        return None
    calls = api.last_calls(messages[:start])
    if len(calls) != len(texts):
        return None
    return Pause(
        start,
        [
            replace(call, incomplete=True) if text == UNFINISHED else call
            for call, text in zip(calls, texts, strict=True)
        ],
        needs_context=any(line.endswith(HAS_CONTEXT) for line in headlines),
        has_run=not all(text.startswith((WAITING, UNFINISHED)) for text in texts),
        listings=[text.partition("\n")[2] if text.startswith(STOPPED) else "" for text in texts],
    )


def escape_placeholder(result: ToolResult) -> ToolResult:
    """Keep a tool's own text from passing for a placeholder, or a resume would run its batch again."""
    if result.content.startswith((WAITING, STOPPED, UNFINISHED)):
        return replace(result, content=f" {result.content}")
    return result


def failure(call: ToolCall, text: str) -> ToolResult:
    return ToolResult(call.id, call.name, text, ok=False, echo=call.echo)
