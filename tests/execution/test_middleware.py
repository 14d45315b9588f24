import asyncio
import dataclasses

import pytest

from tests.tools import both_ways, executor_of
from toolkit import OutcomeUnknown, ToolCall, ToolContext, ToolError, handlers


@pytest.fixture
def ran():
    return []


@pytest.fixture
def executor(ran):
    def tool(ctx: ToolContext, items: list[int]):
        ran.append(ctx)
        ctx.progress("half", 1, 2)
        return 10 // sum(items)

    return executor_of(tool)


@both_ways
def test_the_first_is_outermost_and_every_hook_has_the_same_context(run, executor, ran):
    events = []

    def layer(name):
        def middleware(ctx):
            events.append((name, ctx))
            result = yield
            return dataclasses.replace(result, content=result.content + name)

        return middleware

    hooked = executor.using(
        middleware=[layer("a"), layer("b")], on_progress=lambda *event: events.append(event)
    )
    assert run(hooked, [ToolCall("tool", {"items": [5]})])[0].content == "2ba"
    assert events == [("a", ran[0]), ("b", ran[0]), (ran[0], "half", 1, 2)]


@both_ways
def test_it_sees_refused_calls(run, executor):
    seen = {}

    def audit(ctx):
        seen[ctx.call_id] = yield

    executor.registry.register(executor.registry["tool"], name="guarded", requires_approval=True)
    sent = [
        ("nope", {}),
        ("tool", {}),
        ("guarded", {"items": [1]}),
        ("tool", {"items": [0]}),
        ("tool", {"items": [1]}),
    ]
    hooked = executor.using(middleware=[audit], approve=lambda ctx: False, max_calls=1, max_concurrency=1)
    results = run(hooked, [ToolCall(*call, str(n)) for n, call in enumerate(sent)])
    assert list(seen.values()) == results
    assert not any(result.ok for result in results)


def test_a_cache_answers_under_the_new_id_and_spends_no_run(executor, ran):
    saved = {}

    def cache(ctx):
        key = str(ctx.arguments)
        if key not in saved:
            saved[key] = yield
        return saved[key]

    cached = executor.using(middleware=[cache], max_calls=2)
    cached.execute("tool", {"items": [1]})
    results = cached.execute_all([ToolCall("tool", {"items": [1]}, id) for id in "abc"])
    assert [(result.call_id, result.value) for result in results] == [("a", 10), ("b", 10), ("c", 10)]
    assert (len(ran), cached.execute("tool", {"items": [2]}).ok) == (1, True)


def test_it_cannot_change_the_arguments(executor):
    def meddle(ctx):
        ctx.arguments["items"].append(9)
        yield

    assert executor.using(middleware=[meddle]).execute("tool", {"items": [1]}).value == 10


def test_one_that_raises_first_stops_the_call(executor, ran):
    def guard(ctx):
        raise ToolError("Not for you.")
        yield

    def silent(ctx):
        return
        yield

    contents = [
        executor.using(middleware=[hook]).execute("tool", {"items": [1]}).content for hook in (guard, silent)
    ]
    assert [content.splitlines()[0] for content in contents] == [
        "Error: Not for you.",
        "Error: TypeError",
    ]
    assert ran == []


async def async_generator(ctx):
    yield


async def without_call_next(ctx): ...


def without_context():
    yield


@pytest.mark.parametrize("wrong", [async_generator, without_call_next, without_context, print, len, None])
def test_what_has_neither_form_is_refused_when_the_executor_is_made(executor, wrong):
    with pytest.raises(TypeError, match="call_next"):
        executor.using(middleware=[wrong])


def test_one_that_raises_afterwards_withholds_the_result(executor):
    def redact(ctx):
        yield
        raise OSError("pw=plum")

    result = executor.using(middleware=[redact]).execute("tool", {"items": [1]})
    assert (type(result.error), result.value) == (OutcomeUnknown, None)
    assert result.content == "Error: The result of 'tool' cannot be sent. The call may have taken effect."


def test_it_can_tidy_up_after_a_rethrow_or_a_cancellation_but_not_swallow_it(executor):
    seen = []

    def watch(ctx):
        try:
            yield
        except BaseException as error:
            seen.append(type(error))

    async def slow():
        await asyncio.sleep(10)

    with pytest.raises(ZeroDivisionError):
        executor.using(middleware=[watch], on_error=handlers.rethrow).execute("tool", {"items": [0]})
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(executor_of(slow, middleware=[watch]).aexecute("slow"), 0.02))
    assert seen == [ZeroDivisionError, asyncio.CancelledError]


def test_a_broken_on_progress_does_not_stop_the_tool(executor, caplog):
    assert executor.using(on_progress=lambda *event: 1 / 0).execute("tool", {"items": [1]}).ok
    assert "on_progress failed" in caplog.text


def test_a_cache_cannot_answer_a_call_that_was_denied(executor):
    earlier = executor.execute("tool", {"items": [1]})

    def cache(ctx):
        return earlier
        yield

    executor.registry.register(executor.registry["tool"], name="guarded", requires_approval=True)
    result = executor.using(middleware=[cache], approve=lambda ctx: False).execute("guarded", {"items": [1]})
    assert "was denied" in result.content
