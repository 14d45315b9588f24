import asyncio
import dataclasses
import time

import pytest
import trio
from pydantic import TypeAdapter, ValidationError

from tests.tools import both_ways, executor_of
from toolkit import ToolCall, ToolError, handlers


def raising(error, **options):
    def tool():
        raise error

    return executor_of(tool, **options)


def test_only_the_type_reaches_the_model_and_the_developer_gets_the_rest(caplog):
    error = OSError("pw=plum")
    result = raising(error).execute("tool")
    assert (result.ok, result.content, result.error) == (
        False,
        "Error: OSError\nThe call may have taken effect. Check before you repeat it.",
        error,
    )
    assert [(record.name, record.exc_info[1]) for record in caplog.records] == [("toolkit", error)]
    with pytest.raises(OSError, match="plum"):
        result.unwrap()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.ok = True


def test_a_tool_error_is_shown_within_the_size_limit(caplog):
    assert (
        raising(ToolError("No such seat")).execute("tool").content
        == "Error: No such seat\nPlease fix your mistakes."
    )
    assert len(raising(ToolError("\udc80" * 10**6)).execute("tool").content.encode()) <= 150_000
    assert not caplog.records


def test_a_validation_error_inside_a_tool_is_the_tools_failure():
    def tool():
        TypeAdapter(int).validate_python("plum")

    assert (
        executor_of(tool).execute("tool").content
        == "Error: ValidationError\nThe call may have taken effect. Check before you repeat it."
    )
    with pytest.raises(ValidationError):
        executor_of(tool, on_error=handlers.rethrow).execute("tool")


def test_static_and_by_type():
    assert raising(OSError(), on_error=handlers.static("Sorry.")).execute("tool").content == "Sorry."
    on_error = handlers.by_type({LookupError: "Not found.", KeyError: lambda error: f"No {error}."})
    assert raising(KeyError("a"), on_error=on_error).execute("tool").content == "No 'a'."
    assert raising(IndexError(), on_error=on_error).execute("tool").content == "Not found."
    with pytest.raises(OSError, match="other"):
        raising(OSError("other"), on_error=on_error).execute("tool")


def test_a_handler_sees_timeouts_but_not_mistakes_in_the_call():
    async def slow():
        await asyncio.sleep(5)

    executor = executor_of(slow, timeout=0.01, on_error=handlers.by_type({TimeoutError: "Too slow."}))
    assert executor.execute("slow").content == "Too slow."
    assert "unknown name" in executor.execute("slow", {"a": 1}).content


@both_ways
def test_a_rethrow_lets_running_calls_end_and_starts_no_more(run):
    ended = []

    def step(n: int):
        time.sleep(0.02 if n == 1 else 0.15)
        if n == 1:
            raise OSError("broken")
        ended.append(n)

    executor = executor_of(step, on_error=handlers.rethrow, max_concurrency=2)
    with pytest.raises(OSError, match="broken"):
        run(executor, [ToolCall("step", {"n": n}) for n in range(4)])
    assert ended == [0]


@both_ways
@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "The call may have taken effect. Check before you repeat it."),
        ({"read_only": True}, "It is safe to try again."),
        ({"idempotent": True}, "It is safe to try again."),
    ],
)
def test_a_stray_exception_says_whether_the_call_may_be_repeated(run, options, advice):
    for on_error in (None, handlers.by_type({Exception: handlers.default})):
        [result] = run(
            raising(ConnectionError("pw=plum"), tool=options, on_error=on_error), [ToolCall("tool")]
        )
        assert result.content == f"Error: ConnectionError\n{advice}"
    [result] = run(raising(ToolError("No seat."), tool=options), [ToolCall("tool")])
    assert result.content == "Error: No seat.\nPlease fix your mistakes."


def test_a_hook_that_fails_before_the_tool_says_that_it_did_not_run():
    def hook(ctx):
        raise OSError("pw=plum")
        yield

    result = raising(ValueError(), middleware=[hook]).execute("tool")
    assert result.content == "Error: OSError\nThe call did not run."


def test_under_trio_the_async_methods_are_refused_before_the_tool_starts_and_the_sync_ones_work():
    runs = []

    def tool():
        runs.append(1)

    executor = executor_of(tool)
    with pytest.raises(RuntimeError, match="trio"):
        trio.run(executor.aexecute, "tool")
    with pytest.raises(RuntimeError, match="trio"):
        trio.run(executor.aexecute_all, [ToolCall("tool")] * 2)
    assert not runs
    assert trio.run(trio.to_thread.run_sync, executor.execute, "tool").ok
