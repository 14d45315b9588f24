"""`astream`."""

import asyncio
import threading
from contextlib import aclosing

import pytest

from tests.execution.stores import eventually
from tests.tools import executor_of
from toolkit import ApprovalRequired, InvalidApproval, ToolCall, ToolContext, ToolEvent, handlers

WORK = ToolCall("work", {"steps": 2}, "c1")


def work(ctx: ToolContext, steps: int):
    for step in range(steps):
        ctx.progress(ctx.data or "step", step, steps)
    return 10 // steps


def events_of(executor, *calls, **options):
    async def collect():
        return [event async for event in executor.astream(calls, **options)]

    return asyncio.run(collect())


def kinds_of(executor, *calls, **options):
    return [event.kind for event in events_of(executor, *calls, **options)]


def test_a_call_starts_reports_and_ends_and_on_progress_still_hears():
    heard = []
    executor = executor_of(work, on_progress=lambda ctx, *report: heard.append(report))
    assert events_of(executor, WORK, context="page") == [
        ToolEvent("start", "c1", "work"),
        ToolEvent("progress", "c1", "work", "page", 0, 2),
        ToolEvent("progress", "c1", "work", "page", 1, 2),
        ToolEvent("result", "c1", "work", result=executor_of(work).execute_all([WORK])[0]),
    ]
    assert heard == [("page", 0, 2), ("page", 1, 2)]
    assert events_of(executor) == []


def test_each_event_comes_when_it_happens():
    """The slow tool ends only once the caller has seen its progress, and the quick one's result."""
    awaited, seen = {("progress", "slow"), ("result", "work")}, threading.Event()

    def slow(ctx: ToolContext):
        ctx.progress("waiting")
        assert seen.wait(60)

    async def main():
        async for event in executor_of(slow, work).astream([ToolCall("slow"), WORK]):
            awaited.discard((event.kind, event.name))
            if not awaited:
                seen.set()
        return event

    last = asyncio.run(main())
    assert (last.name, last.result.ok) == ("slow", True)


def test_every_call_of_a_large_batch_has_its_events_in_order():
    calls = [ToolCall("work", {"steps": 3}, str(number)) for number in range(100)]
    events = events_of(executor_of(work), *calls)
    for call in calls:
        own = [(event.kind, event.done) for event in events if event.call_id == call.id]
        assert own == [("start", None), ("progress", 0), ("progress", 1), ("progress", 2), ("result", None)]


def test_a_call_that_does_not_run_has_only_a_result():
    executor = executor_of(work, tool={"requires_approval": True}, approve=lambda ctx: ctx.data)
    assert kinds_of(executor, WORK, ToolCall("work"), ToolCall("nope")) == ["result"] * 3
    assert kinds_of(executor, WORK, context=True, idempotency_key="k")[0] == "start"
    assert kinds_of(executor, WORK, idempotency_key="k") == ["result"]


def test_a_retried_call_starts_once_and_its_result_is_the_final_one():
    def twice(ctx):
        yield
        yield
        return "x" * 1000

    events = events_of(executor_of(work, middleware=[twice], max_result_chars=200), WORK)
    assert [event.kind for event in events] == ["start", *["progress"] * 4, "result"]
    assert 100 < len(events[-1].result.content) <= 200


def test_nothing_comes_of_a_call_after_its_timeout():
    answered, reported = threading.Event(), threading.Event()

    def late(ctx: ToolContext):
        answered.wait(60)
        ctx.progress("still here")
        reported.set()

    def last():
        answered.set()
        assert reported.wait(60)

    executor = executor_of(last, max_concurrency=1)
    executor.registry.register(executor_of(late).registry["late"], timeout=0.3)
    assert kinds_of(executor, ToolCall("late"), ToolCall("last")) == ["start", "result"] * 2


def test_a_pause_is_raised_before_any_event():
    executor = executor_of(work, tool={"requires_approval": True})

    async def first_event(**options):
        return await anext(executor.astream([ToolCall("nope"), WORK], **options))

    with pytest.raises(ApprovalRequired) as pause:
        asyncio.run(first_event())
    approvals = {pause.value.pending[0].token: True}
    assert events_of(executor, WORK, approvals=approvals)[-1].result.value == 5
    with pytest.raises(InvalidApproval):
        asyncio.run(first_event(approvals=approvals))


def test_a_failure_is_a_result_and_a_rethrow_comes_after_the_earlier_events():
    executor, wrong, kinds = executor_of(work, max_concurrency=1), ToolCall("work", {"steps": 0}), []
    assert isinstance(events_of(executor, wrong)[-1].result.error, ZeroDivisionError)

    async def main():
        async for event in executor.using(on_error=handlers.rethrow).astream([WORK, wrong, WORK]):
            kinds.append(event.kind)

    with pytest.raises(ZeroDivisionError):
        asyncio.run(main())
    assert kinds == ["start", "progress", "progress", "result", "start"]


@pytest.mark.parametrize("how", ["close", "break", "cancel"])
def test_leaving_early_cancels_what_runs_and_starts_no_more(how):
    log = []

    async def hang(ctx: ToolContext):
        try:
            log.append("started")
            await asyncio.sleep(60)
        finally:
            log.append("cancelled")

    def stream():
        return executor_of(hang, max_concurrency=1).astream([ToolCall("hang")] * 2)

    async def read():
        if how == "close":
            async with aclosing(stream()) as events:
                return await anext(events)
        async for _ in stream():
            if how == "break":
                break
            asyncio.current_task().cancel()

    async def main():
        await asyncio.gather(read(), return_exceptions=True)
        if how == "break":  # asyncio closes an iterator that has been dropped, a little later
            await asyncio.to_thread(eventually, lambda: len(log) == 2)
        assert log == ["started", "cancelled"]
        assert how == "break" or len(asyncio.all_tasks()) == 1

    asyncio.run(main())


def test_a_tool_that_outlives_its_stream_is_recorded_under_the_key():
    finish, runs = threading.Event(), []

    def slow(ctx: ToolContext):
        runs.append(ctx)
        ctx.progress("begun")
        assert finish.wait(60)
        return "done"

    executor, calls = executor_of(slow), [ToolCall("slow")]

    async def main():
        async with aclosing(executor.astream(calls, idempotency_key="k")) as events:
            assert [(await anext(events)).kind for _ in range(2)] == ["start", "progress"]

    asyncio.run(main())
    finish.set()
    assert eventually(lambda: executor.execute_all(calls, idempotency_key="k")[0].value) == "done"
    assert [ctx.cancelled for ctx in runs] == [True]
