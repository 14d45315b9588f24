import asyncio
import dataclasses
import time

import pytest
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
