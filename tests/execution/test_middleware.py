import asyncio
import contextvars
import dataclasses
import threading

import pytest
import tenacity

from tests.tools import both_ways, executor_of, run_sync
from toolkit import (
    Approve,
    CallRefused,
    OutcomeUnknown,
    ToolCall,
    ToolContext,
    ToolError,
    handlers,
)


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


# Running a call again


def retry(ctx):
    for _ in range(3):
        if (yield).ok:
            break


async def aretry(ctx, call_next):
    for _ in range(3):
        if (await call_next()).ok:
            break


@tenacity.retry(
    retry=tenacity.retry_if_result(lambda result: not result.ok),
    stop=tenacity.stop_after_attempt(3),
    retry_error_callback=lambda state: None,
)
async def decorated_retry(ctx, call_next):
    return await call_next()


every_retry = pytest.mark.parametrize("middleware", [retry, aretry, decorated_retry])


@pytest.fixture(params=["sync tool", "async tool"])
def flaky(request, ran):
    """Its tool changes its argument, and fails until its third run."""

    def tool(items: list[int]):
        ran.append([*items])
        items.append(0)
        if len(ran) < 3:
            raise ConnectionError
        return len(ran)

    async def atool(items: list[int]):
        return tool(items)

    return executor_of(tool if request.param == "sync tool" else atool, tool={"name": "flaky"})


FLAKY = [ToolCall("flaky", {"items": [1]}, "c1")]


@both_ways
@every_retry
def test_each_run_has_fresh_arguments_and_passes_what_lies_inside(run, middleware, flaky, ran):
    passed = []

    def layer(name):
        def count(ctx):
            passed.append(name)
            yield

        return count

    [result] = run(flaky.using(middleware=[layer("outer"), middleware, layer("inner")]), FLAKY)
    assert (result.value, result.call_id, ran) == (3, "c1", [[1]] * 3)
    assert passed == ["outer", "inner", "inner", "inner"]


@both_ways
@every_retry
def test_each_run_counts_towards_max_calls(run, middleware, flaky, ran):
    [result] = run(flaky.using(middleware=[middleware], max_calls=2), FLAKY)
    assert (type(result.error), len(ran)) == (CallRefused, 2)


@both_ways
@every_retry
@pytest.mark.parametrize(("answer", "runs"), [(Approve({"items": [7]}), [[7]] * 3), (False, [])])
def test_one_answer_covers_every_run(run, middleware, flaky, ran, answer, runs):
    answers = [answer]
    flaky.registry.register(flaky.registry["flaky"], name="guarded", requires_approval=True)
    hooked = flaky.using(middleware=[middleware], approve=lambda ctx: answers.pop())
    [result] = run(hooked, [ToolCall("guarded", {"items": [1]})])
    assert (ran, result.ok, result.content.count("approver changed")) == (runs, bool(runs), bool(runs))


@both_ways
@every_retry
def test_a_run_after_a_timeout_has_its_own_time_and_context(run, middleware, ran):
    async def tool(ctx: ToolContext):
        ran.append(ctx)
        await asyncio.sleep(60 * (len(ran) == 1))

    assert run(executor_of(tool, timeout=0.3, middleware=[middleware]), [ToolCall("tool")])[0].ok
    assert [ctx.cancelled for ctx in ran] == [True, False]


def test_repeating_a_refused_call_for_ever_comes_to_an_end(executor):
    def stubborn(ctx):
        while not (yield).ok:
            pass

    assert isinstance(executor.using(middleware=[stubborn]).execute("nope").error, RuntimeError)


# The async form


@both_ways
@pytest.mark.parametrize("size", [1, 5])
def test_both_forms_stand_in_one_list_and_pass_context_variables_in(run, size):
    user = contextvars.ContextVar("user")

    def plain(ctx):
        result = yield
        return result.content + " plain"

    async def waiting(ctx, call_next):
        await asyncio.sleep(0)
        user.set(ctx.call_id)
        return (await call_next()).content + " async"

    def tool():
        return user.get()

    executor = executor_of(tool, middleware=[plain, waiting, plain, waiting])
    results = run(executor, [ToolCall("tool", {}, str(number)) for number in range(size)])
    assert [each.content for each in results] == [f"{n} async plain async plain" for n in range(size)]


@both_ways
def test_an_async_one_may_answer_refuse_or_fail(run, executor, ran):
    async def decide(ctx, call_next):
        match ctx.call_id:
            case "answer":
                return {"cached": True}
            case "refuse":
                raise ToolError("Not for you.")
            case "fail":
                await call_next()
                raise OSError

    calls = [ToolCall("tool", {"items": [1]}, id) for id in ("answer", "refuse", "fail", "forget")]
    results = run(executor.using(middleware=[decide]), calls)
    assert [type(each.error) for each in results] == [type(None), ToolError, OutcomeUnknown, TypeError]
    assert (results[0].content, len(ran)) == ('{"cached":true}', 1)


@both_ways
def test_an_async_one_may_set_a_time_limit_of_its_own(run):
    async def impatient(ctx, call_next):
        try:
            async with asyncio.timeout(0.05):
                return await call_next()
        except TimeoutError:
            return "Too slow."

    async def tool():
        await asyncio.sleep(60)

    assert run(executor_of(tool, middleware=[impatient]), [ToolCall("tool")])[0].content == "Too slow."


@both_ways
def test_an_async_one_cannot_swallow_a_rethrow(run, executor):
    async def swallow(ctx, call_next):
        try:
            return await call_next()
        except ZeroDivisionError:
            return "Fine."

    with pytest.raises(ZeroDivisionError):
        run(
            executor.using(middleware=[swallow], on_error=handlers.rethrow),
            [ToolCall("tool", {"items": [0]})],
        )


@both_ways
def test_which_thread_each_form_runs_in(run):
    threads = {}

    def plain(ctx):
        threads.setdefault("outer" if not threads else "inner", threading.current_thread())
        yield

    async def waiting(ctx, call_next):
        threads["async"] = threading.current_thread()
        await call_next()

    def tool():
        threads["tool"] = threading.current_thread()

    run(executor_of(tool, middleware=[plain, waiting, plain]), [ToolCall("tool")])
    assert threads["outer"] is threading.current_thread()
    assert (threads["async"] is threads["outer"]) == (run is not run_sync)
    assert threads["inner"] is threads["async"] is not threads["tool"]


def test_a_sync_caller_inside_an_event_loop_can_use_an_async_one(flaky):
    async def main():
        return flaky.using(middleware=[aretry]).execute_all(FLAKY)

    assert asyncio.run(main())[0].value == 3


def test_it_sees_the_whole_text_and_what_the_model_sent():
    seen = []

    def tool(size: int):
        return "x" * size

    def watch(ctx):
        result = yield
        seen.append((ctx.tool, ctx.raw_arguments, result.content.count("x" * 1000)))

    executor = executor_of(tool, middleware=[watch], max_result_chars=200)
    assert len(executor.execute("tool", '{"size": "5000"}').content) <= 200
    executor.execute("nope", {"a": 1})
    assert seen == [(executor.registry["tool"], '{"size": "5000"}', 5), (None, {"a": 1}, 0)]


def test_a_forgotten_await_is_not_reported_as_a_run():
    def ping() -> str:
        """Pings."""
        return "pong"

    async def forgetful(ctx, call_next):
        return call_next()

    result = executor_of(ping, middleware=[forgetful]).execute("ping")
    assert result.content == "Error: TypeError\nThe call did not run."
    assert "return await call_next()" in str(result.error)
    with pytest.raises(TypeError, match="takes a list"):
        executor_of(ping, middleware=forgetful)
