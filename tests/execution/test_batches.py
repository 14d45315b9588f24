import asyncio
import contextvars
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.tools import both_ways, documented, executor_of, run_async, run_sync
from toolkit import CallRefused, InvalidApproval, ToolCall, ToolContext, ToolExecutor, ToolTimeout
from toolkit.execution import scheduling

user = contextvars.ContextVar("user", default=None)


def calls(name, count):
    return [ToolCall(name, {"n": n}) for n in range(count)]


@both_ways
@pytest.mark.parametrize("name", ["sync", "lazy"])
def test_calls_overlap_up_to_the_limit_and_keep_their_order(run, name):
    barrier, running, peaks = threading.Barrier(3), set(), []

    def sync(n: int):
        running.add(n)
        barrier.wait(5)
        peaks.append(len(running))
        running.remove(n)
        return n

    async def lazy(n: int):
        return await asyncio.to_thread(sync, n)

    results = run(executor_of(sync, lazy, max_concurrency=3), calls(name, 9))
    assert ([result.value for result in results], max(peaks)) == (list(range(9)), 3)


def test_the_loop_stays_live_while_a_sync_tool_runs():
    ticked = threading.Event()

    def tool():
        return ticked.wait(5)

    async def main():
        asyncio.get_running_loop().call_later(0.01, ticked.set)
        return await executor_of(tool).aexecute("tool")

    assert asyncio.run(main()).value is True


@both_ways
@pytest.mark.parametrize("timeout", [None, 5])
def test_each_call_has_the_callers_context_variables(run, timeout):
    def sync(n: int):
        return user.set("changed").old_value

    async def lazy(n: int):
        return sync(n)

    def main():
        user.set("ann")
        return run(
            executor_of(sync, lazy, timeout=timeout, max_concurrency=2), calls("sync", 4) + calls("lazy", 4)
        )

    assert {result.value for result in contextvars.copy_context().run(main)} == {"ann"}


def test_a_lone_call_stays_in_the_callers_thread_or_task():
    def sync(n: int):
        return threading.get_ident()

    async def lazy(n: int):
        return id(asyncio.current_task())

    executor = executor_of(sync, lazy)
    one_by_one = executor.using(max_concurrency=1)
    results = executor.execute_all(calls("sync", 1)) + one_by_one.execute_all(calls("sync", 3))
    assert {result.value for result in results} == {threading.get_ident()}

    async def main():
        results = [
            await executor.aexecute("lazy", {"n": 0}),
            *await one_by_one.aexecute_all(calls("lazy", 3)),
        ]
        assert {result.value for result in results} == {id(asyncio.current_task())}

    asyncio.run(main())


def test_an_async_tool_keeps_its_loop_between_sync_calls_also_under_a_running_one():
    loops = []

    async def tool(n: int):
        loops.append(asyncio.get_running_loop())

    executor = executor_of(tool)

    async def main():
        executor.execute("tool", {"n": 0})

    executor.execute("tool", {"n": 0})
    executor.execute_all(calls("tool", 2))
    asyncio.run(main())
    assert loops == [loops[0]] * 4
    assert not loops[0].is_closed()


@both_ways
@pytest.mark.parametrize("sequential", [False, True])
def test_a_tool_may_call_the_executor(run, sequential):
    def sync(n: int):
        return n and 1 + executor.execute("lazy", {"n": n - 1}).unwrap()

    async def lazy(n: int):
        return n and 1 + executor.execute_all([ToolCall("sync", {"n": n - 1})] * 2)[0].unwrap()

    executor = executor_of(sync, lazy, tool={"sequential": sequential}, max_concurrency=2)
    assert [result.value for result in run(executor, calls("lazy", 5))] == list(range(5))


@both_ways
@pytest.mark.parametrize("options", [{}, {"timeout": 5}, {"max_concurrency": 1}])
@pytest.mark.parametrize("name", ["sync", "lazy"])
@pytest.mark.parametrize("error", [OSError, SystemExit, asyncio.CancelledError, GeneratorExit])
def test_one_failure_loses_nothing(run, options, name, error):
    def sync(n: int):
        if n == 1:
            raise error
        return n

    async def lazy(n: int):
        return sync(n)

    first, second, third = run(executor_of(sync, lazy, **options), calls(name, 3))
    assert (first.value, type(second.error), third.value) == (0, error, 2)


@both_ways
@pytest.mark.parametrize("count", [1, 3])
def test_a_keyboard_interrupt_propagates(run, count):
    def tool(n: int):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(executor_of(tool), calls("tool", count))


@both_ways
def test_a_hung_thread_times_out_and_starves_nothing(run):
    release, contexts = threading.Event(), []

    def tool(ctx: ToolContext, n: int):
        contexts.append(ctx)
        return n == 4 or release.wait(10)

    *hung, last = run(executor_of(tool, timeout=0.1, max_concurrency=2), calls("tool", 5))
    release.set()
    assert last.ok
    assert [context.cancelled for context in contexts] == [True] * 4 + [False]
    assert all(isinstance(result.error, ToolTimeout) for result in hung)
    assert (
        hung[0].content
        == "Error: 'tool' timed out after 0.1 s. The work may still finish, and may have taken effect."
    )


@both_ways
def test_an_async_tool_is_cancelled_at_its_own_limit(run):
    events = []

    async def tool():
        try:
            await asyncio.sleep(10)
        finally:
            events.append("cleaned")

    [result] = run(executor_of(tool, tool={"timeout": 0.02}, timeout=60), [ToolCall("tool")])
    assert (events, type(result.error)) == (["cleaned"], ToolTimeout)


def test_a_tools_own_timeout_error_is_an_ordinary_failure():
    def tool():
        raise TimeoutError("pw=plum")

    assert (
        executor_of(tool, timeout=5).execute("tool").content
        == "Error: TimeoutError\nThe call may have taken effect. Check before you repeat it."
    )


def test_a_hung_thread_does_not_keep_the_process_alive():
    program = """
import asyncio, time, toolkit
@toolkit.register_tool(timeout=0.05)
def hang():
    'Hangs.'
    time.sleep(600)
executor = toolkit.ToolExecutor()
print(executor.execute("hang").ok, asyncio.run(executor.aexecute("hang")).ok)
"""
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).stdout.split()
        == [b"False"] * 2
    )


@pytest.mark.parametrize("options", [{}, {"timeout": 5}])
@pytest.mark.parametrize("count", [1, 5])
def test_the_callers_cancellation_leaves_no_task_and_starts_no_call(options, count):
    started, cleaned = [], []

    async def tool(ctx: ToolContext, n: int):
        started.append(ctx)
        try:
            await asyncio.sleep(10)
        finally:
            await asyncio.sleep(0.01)
            cleaned.append(n)

    async def main():
        executor = executor_of(tool, max_concurrency=2, **options)
        task = asyncio.create_task(executor.aexecute_all(calls("tool", count)))
        while len(started) < min(count, 2):
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
    assert len(started) == len(cleaned) == min(count, 2)
    assert all(context.cancelled for context in started)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_a_sync_batch():
    started, release = [], threading.Event()

    def tool(ctx: ToolContext, n: int):
        started.append(ctx)
        if n == 1:
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(10)

    with pytest.raises(KeyboardInterrupt):
        executor_of(tool, max_concurrency=2).execute_all(calls("tool", 5))
    release.set()
    time.sleep(0.05)
    assert [context.cancelled for context in started] == [True, True]


@both_ways
def test_a_sequential_tool_runs_alone_after_the_calls_before_it(run):
    events = []

    def read(n: int):
        events.append("read")
        time.sleep(0.02)
        events.append("read")

    @documented
    def write():
        events.append("write")
        time.sleep(0.02)
        events.append("write")

    executor = executor_of(read)
    executor.registry.register(write, sequential=True)
    run(executor, [*calls("read", 2), ToolCall("write"), *calls("read", 2)])
    assert events == ["read"] * 4 + ["write"] * 2 + ["read"] * 4


def test_sequential_calls_of_different_callers_never_overlap():
    alone = threading.Lock()

    async def tool(n: int):
        assert alone.acquire(blocking=False)
        await asyncio.sleep(0.002)
        alone.release()

    executor = executor_of(tool, tool={"sequential": True})
    with ThreadPoolExecutor(6) as pool:
        batches = pool.map(lambda run: run(executor.using(), calls("tool", 5)), [run_sync, run_async] * 3)
        assert all(result.ok for batch in batches for result in batch)


@both_ways
def test_a_sequential_call_waits_for_one_that_timed_out_but_not_for_ever(run, monkeypatch):
    monkeypatch.setattr(scheduling, "PATIENCE_SECONDS", 0.05)
    release, events = threading.Event(), []

    def tool(n: int):
        release.wait(10)
        events.append(n)

    executor = executor_of(tool, tool={"sequential": True})
    timed_out, refused = run(executor.using(timeout=0.05), calls("tool", 2))
    assert (type(timed_out.error), type(refused.error)) == (ToolTimeout, CallRefused)
    assert "did not run" in executor.execute("tool", {"n": 2}).content
    threading.Timer(0.05, release.set).start()
    assert executor.using(timeout=5).execute("tool", {"n": 3}).ok
    assert events == [0, 3]


@both_ways
def test_max_calls_goes_to_the_first_valid_calls(run):
    def tool(n: int): ...

    executor = executor_of(tool, max_calls=3)
    results = run(executor, [ToolCall("tool"), *calls("tool", 5)])
    assert [result.ok for result in results] == [False, True, True, True, False, False]
    assert "limit of 3" in executor.using(timeout=1).execute("tool", {"n": 0}).content
    executor.reset()
    assert executor.execute("tool", {"n": 0}).ok


def test_max_calls_is_exact_under_threads():
    ran = []

    def tool(n: int):
        ran.append(n)

    executor = executor_of(tool, max_calls=100)
    with ThreadPoolExecutor(8) as pool:
        batches = list(pool.map(executor.execute_all, [calls("tool", size % 4) for size in range(200)]))
    assert len(ran) == sum(result.ok for batch in batches for result in batch) == 100


def test_a_batch_has_a_limit():
    with pytest.raises(ValueError, match="at most 1000 calls"):
        ToolExecutor().execute_all(itertools.repeat(ToolCall("tool")))
    assert ToolExecutor().execute_all([]) == []


@pytest.mark.parametrize(
    "option", [{"max_concurrency": 0}, {"timeout": 0}, {"max_calls": -1}, {"max_result_chars": 0}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        ToolExecutor().using(**option)


def test_mixed_load_leaves_no_thread_task_or_context_behind(caplog):
    caplog.set_level("CRITICAL", "toolkit")
    contexts = weakref.WeakSet()

    def sync(ctx: ToolContext, n: int):
        contexts.add(ctx)
        time.sleep(n / 200)
        return 1 / n

    async def lazy(ctx: ToolContext, n: int):
        contexts.add(ctx)
        await asyncio.sleep(n / 200)
        return 1 / n

    executor = executor_of(sync, lazy, timeout=0.012)
    executor.registry.register(lazy, name="alone", sequential=True)
    batch = calls("sync", 5) + calls("lazy", 5) + calls("alone", 2) + calls("unknown", 1)

    async def main():
        tasks = [asyncio.create_task(executor.aexecute_all(batch)) for _ in range(20)]
        for task in tasks[::2]:
            await asyncio.sleep(0.002)
            task.cancel()
        await asyncio.to_thread(executor.execute_all, batch)
        await asyncio.wait(tasks)
        assert all(len(task.result()) == len(batch) for task in tasks[1::2])
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
    deadline = time.monotonic() + 20
    while any(thread.name == "toolkit" for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    gc.collect()
    assert not contexts


@pytest.mark.parametrize("error", [None, ConnectionError])
def test_a_tool_cannot_swallow_the_callers_cancellation(error):
    started = []

    async def tool(n: int):
        started.append(n)
        try:
            await asyncio.sleep(10)
        except asyncio.CancelledError:
            if error:
                raise error from None

    async def main():
        async with asyncio.timeout(0.02):
            await executor_of(tool, max_concurrency=1).aexecute_all(calls("tool", 2))

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert started == [0]


def test_a_sync_call_does_not_wait_for_ever_on_the_loop_that_it_blocks(monkeypatch):
    monkeypatch.setattr(scheduling, "PATIENCE_SECONDS", 0.05)

    async def tool():
        await asyncio.sleep(0.01)

    async def main():
        executor = executor_of(tool, tool={"sequential": True})
        first = asyncio.create_task(executor.aexecute("tool"))
        await asyncio.sleep(0)
        assert isinstance(executor.execute("tool").error, CallRefused)
        assert (await first).ok

    asyncio.run(main())


def test_an_async_tool_that_blocks_its_loop_starves_no_later_call():
    release = threading.Event()

    async def tool(n: int):
        return n or release.wait(20)

    executor = executor_of(tool)
    assert isinstance(executor.using(timeout=0.1).execute("tool", {"n": 0}).error, ToolTimeout)
    assert executor.using(timeout=5).execute("tool", {"n": 1}).ok
    release.set()
    time.sleep(0.1)


@both_ways
def test_a_generator_inside_a_result_is_read_within_the_timeout(run):
    release = threading.Event()

    def tool():
        return {"rows": (release.wait(10) for _ in "a")}

    [result] = run(executor_of(tool, timeout=0.05), [ToolCall("tool")])
    release.set()
    assert isinstance(result.error, ToolTimeout)


@pytest.mark.parametrize(
    "option",
    [{"approve": True}, {"on_error": "x"}, {"on_progress": asyncio.sleep}, {"approval_store": "a.db"}],
)
def test_a_hook_of_the_wrong_kind_is_named(option):
    with pytest.raises(TypeError, match=next(iter(option))):
        ToolExecutor(**option)


def test_a_failing_finally_hides_no_interrupt_but_the_callers_own_handling_is_its_own():
    def tool(n: int):
        try:
            if n:
                raise KeyboardInterrupt
        finally:
            raise OSError

    with pytest.raises(KeyboardInterrupt):
        executor_of(tool).execute("tool", {"n": 1})
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        assert isinstance(executor_of(tool).execute("tool", {"n": 0}).error, OSError)


@pytest.mark.parametrize("options", [{"max_concurrency": 1}, {"tool": {"sequential": True}}])
def test_a_task_group_that_fails_does_not_cancel_the_caller(options):
    async def part():
        raise OSError

    async def tool(n: int):
        async with asyncio.TaskGroup() as group:
            group.create_task(part())

    results = run_async(executor_of(tool, **options), calls("tool", 2))
    assert [type(result.error) for result in results] == [ExceptionGroup] * 2


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("options", [{"max_concurrency": 1}, {"tool": {"sequential": True}}])
def test_a_tool_may_handle_the_failure_of_its_task_group(options, count):
    async def part():
        raise OSError

    async def tool(n: int):
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(part())
        except ExceptionGroup:
            return n

    results = run_async(executor_of(tool, **options), calls("tool", count))
    assert [result.value for result in results] == [*range(count)]


@pytest.mark.parametrize("options", [{"max_concurrency": 1}, {"tool": {"sequential": True}}])
def test_a_task_group_cannot_swallow_the_callers_cancellation(options):
    started = []

    async def part():
        try:
            await asyncio.sleep(10)
        finally:
            raise OSError

    async def tool(n: int):
        started.append(n)
        async with asyncio.TaskGroup() as group:
            group.create_task(part())

    async def main():
        async with asyncio.timeout(0.05):
            await executor_of(tool, **options).aexecute_all(calls("tool", 2))

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert started == [0]


def test_a_sequential_queue_goes_on_after_many_calls_have_given_up_on_it():
    started, release = threading.Event(), threading.Event()

    def step(blocks: bool):
        started.set()
        return not blocks or release.wait(60)

    executor = executor_of(step, tool={"sequential": True})
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(executor.execute, "step", {"blocks": True})
        started.wait(60)
        impatient = executor.using(timeout=0.0001)
        refused = [impatient.execute("step", {"blocks": False}) for _ in range(1000)]
        release.set()
    assert all("still running" in result.content for result in refused)
    assert first.result().ok
    assert executor.using(timeout=5).execute("step", {"blocks": False}).ok


def test_a_batch_or_answers_of_the_wrong_type_are_named():
    with pytest.raises(TypeError, match="takes ToolCall objects"):
        executor_of().execute_all([{"name": "ping"}])
    with pytest.raises(InvalidApproval, match="must map each token"):
        executor_of().execute("ping", approvals=["token"])
