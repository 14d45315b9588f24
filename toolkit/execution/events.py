"""`astream`: runs a batch in a task, and passes on what happens in any thread."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from typing import Any

from toolkit.context import OnProgress, ToolContext
from toolkit.execution.backends import Awaiting, Step
from toolkit.execution.call import CallState
from toolkit.execution.concurrency import Work
from toolkit.messages import ToolEvent


async def stream_events(calls: list[CallState], answer: Step[None]) -> AsyncGenerator[ToolEvent]:
    """Closing the iterator cancels the batch, as cancelling `aexecute_all` does."""
    backend, work = Awaiting(), Work()
    events: asyncio.Queue[ToolEvent | None] = asyncio.Queue()

    def send(event: ToolEvent | None) -> None:
        with suppress(RuntimeError):  # the loop has been closed
            backend.loop.call_soon_threadsafe(events.put_nowait, event)

    def on_progress(hook: OnProgress | None, ctx: ToolContext[Any], *report: Any) -> None:
        send(ToolEvent("progress", ctx.call_id, ctx.tool_name, *report))
        if hook:
            hook(ctx, *report)

    for call in calls:
        call.on_event, call.on_progress = send, partial(on_progress, call.on_progress)
    work.when_done(lambda: send(None))
    backend.start(answer, work, as_task=True)
    try:
        while event := await events.get():
            yield event
    except BaseException:
        await backend.abandon([work])
        raise
    work.result()
