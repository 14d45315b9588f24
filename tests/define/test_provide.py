"""Parameters that the developer's code fills."""

import asyncio
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Annotated, Any, TypeAliasType

import pytest
from pydantic import BaseModel

from toolkit import (
    ApprovalRequired,
    Provide,
    ToolContext,
    ToolDefinitionError,
    ToolError,
    ToolExecutor,
    ToolRegistry,
    ToolTimeout,
)


def using(source, body=lambda value: value, *, is_async=False, **options):
    """An executor with one tool, `use`, which gives its provided value to `body`."""

    def use(value: Annotated[Any, Provide(source)]):
        """Uses a value."""
        return body(value)

    async def use_async(value: Annotated[Any, Provide(source)]):
        """Uses a value."""
        return body(value)

    registry = ToolRegistry()
    registry.register(use_async if is_async else use, name="use")
    return ToolExecutor(registry, **options)


def transaction(log):
    try:
        yield "db"
    except BaseException as error:
        log.append(type(error))
        raise
    log.append("commit")


async def async_transaction(log):
    with contextmanager(transaction)(log) as value:
        await asyncio.sleep(0)
        yield value


def fail(value):
    raise ToolError("No.")


User = Annotated[str, Provide(lambda ctx: ctx.data)]


@pytest.mark.parametrize("hint", [User, User | None, TypeAliasType("Alias", User)])
def test_the_model_neither_sees_nor_sets_it(hint):
    def greet(user: hint, /, word: str):
        """Greets.

        Args:
            word: What to say.
        """
        return f"{word} {user}"

    tools = ToolExecutor(ToolRegistry([greet]))
    assert [*tools.registry["greet"].parameters["properties"]] == ["word"]
    assert tools.execute("greet", {"word": "hi"}, context="ann").value == "hi ann"
    assert not tools.execute("greet", {"word": "hi", "user": "root"}, context="ann").ok


def test_it_may_stand_as_a_default_and_one_source_is_called_once_a_run():
    source = partial(next, iter(range(9)))

    def pair(first: Annotated[int, Provide(source)], second=Provide(source)):  # noqa: B008
        """Pairs."""
        return first, second

    tools = ToolExecutor(ToolRegistry([pair]))
    assert [tools.execute("pair").value for _ in range(2)] == [(0, 0), (1, 1)]


def optional_context(size=3, given: ToolContext | None = None):
    return given.data


@pytest.mark.parametrize(
    "source", [lambda c: c.data, lambda *, c: c.data, lambda name="ann": name, optional_context]
)
def test_a_source_gets_the_context_where_it_asks_for_it(source):
    assert using(source).execute("use", context="ann").value == "ann"


@pytest.mark.parametrize("source, kind", [(dict, dict), (datetime.now, datetime), (time.time, float)])
def test_a_built_in_source(source, kind):
    assert type(using(source).execute("use").value) is kind


@pytest.mark.parametrize(
    "source, is_async",
    [
        (transaction, False),
        (transaction, True),
        (contextmanager(transaction), False),
        (async_transaction, True),
        (asynccontextmanager(async_transaction), True),
    ],
)
def test_a_generator_is_left_with_the_tool_s_outcome(source, is_async):
    log = []
    assert using(partial(source, log), is_async=is_async).execute("use").value == "db"
    assert asyncio.run(using(partial(source, log), fail, is_async=is_async).aexecute("use")).error
    assert log == ["commit", ToolError]


def test_an_async_function_is_awaited_and_only_for_an_async_tool():
    async def source(ctx):
        return ctx.data

    assert using(source, is_async=True).execute("use", context=7).value == 7
    with pytest.raises(ToolDefinitionError, match="source is async, but the tool is not"):
        using(source)


@pytest.mark.parametrize("make", [transaction, contextmanager(transaction)])
def test_a_plain_function_s_value_is_never_entered(make):
    value = make([])
    assert using(lambda: value, lambda given: given is value).execute("use").value is True


def test_a_failure_that_one_source_swallows_stands_for_all():
    log = []

    def swallowing():
        with suppress(Exception):
            yield

    def use(
        db: Annotated[str, Provide(partial(transaction, log))], other: Annotated[None, Provide(swallowing)]
    ):
        """Fails."""
        raise ToolError("No.")

    assert "No." in ToolExecutor(ToolRegistry([use])).execute("use").content
    assert log == [ToolError]


def test_the_call_fails_where_leaving_fails():
    def source():
        yield "paid"
        raise OSError("commit")

    result = using(source).execute("use")
    assert isinstance(result.error, OSError) and "paid" not in result.content


def test_a_generator_s_result_is_read_before_its_source_is_left():
    log = []

    def rows(value) -> Iterator[int]:
        yield 1
        log.append("read")

    assert using(partial(transaction, log), lambda value: {"rows": rows(value)}).execute("use").ok
    assert log == ["read", "commit"]


@pytest.mark.parametrize("endless", [False, True])
def test_after_a_timeout_it_is_left_in_the_tool_s_thread_once_the_tool_has_ended(endless):
    log, release, left = [], threading.Event(), threading.Event()

    def source():
        log.append(("enter", threading.get_ident()))
        try:
            yield
        finally:
            log.append(("leave", threading.get_ident()))
            left.set()

    def rows(value):
        try:
            release.wait(10)
            while endless:
                yield 1
        finally:
            log.append(("end", threading.get_ident()))

    assert isinstance(using(source, rows, timeout=0.3).execute("use").error, ToolTimeout)
    assert not left.is_set()
    release.set()
    assert left.wait(10)
    assert log == [(step, log[0][1]) for step in ("enter", "end", "leave")]


def test_a_cancellation_is_sent_to_the_source():
    log = []
    source = partial(async_transaction, log)
    result = using(source, lambda value: asyncio.sleep(10), is_async=True, timeout=0.3).execute("use")
    assert isinstance(result.error, ToolTimeout)
    assert log == [asyncio.CancelledError]


@contextmanager
def process(ctx):
    yield ctx.data, os.getpid()


def where(place: Annotated[tuple, Provide(process)]):
    """Says whether the source ran in this process."""
    return place[0], place[1] == os.getpid()


def test_it_is_entered_in_a_pool_s_process():
    with ProcessPoolExecutor(1) as pool:
        tools = ToolExecutor(ToolRegistry([where]), pool=pool)
        assert tools.execute("where", context="ann").value == ("ann", True)


def test_no_hook_sees_it_and_no_source_runs_before_an_approval():
    seen = []

    def middleware(ctx):
        yield
        seen.append(ctx.arguments)

    tools = using(lambda: seen.append("source"), middleware=[middleware])
    tools.execute("use")
    guarded = ToolRegistry()
    guarded.register(tools.registry["use"], requires_approval=True)
    with pytest.raises(ApprovalRequired) as pause:
        ToolExecutor(guarded).execute("use")
    assert (seen, pause.value.pending[0].call.arguments) == (["source", {}], {})


@pytest.mark.parametrize("source, fault", [("ann", "not a function"), (lambda a, b: a, "needs 2 arguments")])
def test_a_source_that_cannot_be_called_is_refused(source, fault):
    with pytest.raises(ToolDefinitionError, match=fault):
        using(source)


class Order(BaseModel):
    user: User


@pytest.mark.parametrize("hint", [Order, list[User]])
def test_it_is_refused_inside_another_type(hint):
    def place(order: hint):
        """Places an order.

        Args:
            order: Which.
        """

    with pytest.raises(ToolDefinitionError, match="only a whole parameter"):
        ToolRegistry([place])
