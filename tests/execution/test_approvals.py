import asyncio
import dataclasses
import json
import multiprocessing
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import SecretStr

from tests.tools import both_ways, documented, executor_of, run_sync
from toolkit import ApprovalRequired, ApprovalStore, CallRefused, InvalidApproval, ToolCall
from toolkit.execution import stores as store

FIVE = ToolCall("pay", {"amount": 5}, "c1")
SIX = ToolCall("pay", {"amount": 6}, "c2")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def executor(paid):
    def pay(amount: float, key: SecretStr | None = None):
        paid.append(amount)

    executor = executor_of(pay, tool={"requires_approval": True})
    executor.registry.register(pay, name="free")
    executor.registry.register(pay, name="large", requires_approval=lambda ctx: ctx.arguments["amount"] > 10)
    return executor


def pause(executor, *calls, run=run_sync, **options):
    with pytest.raises(ApprovalRequired) as caught:
        run(executor, calls, **options)
    assert not any(item.token in repr(caught.value) for item in caught.value.pending)
    return caught.value.pending


@both_ways
def test_nothing_runs_until_each_call_is_decided(run, executor, paid):
    batch = [ToolCall("free", {"amount": 1}), FIVE, ToolCall("pay", {}), SIX]
    five, six = pause(executor, *batch, run=run)
    assert (five.call, six.call) == (FIVE, SIX)
    assert [item.call for item in pause(executor, *batch, run=run, approvals={five.token: True})] == [SIX]
    assert paid == []
    results = run(executor.using(timeout=5), batch, approvals={five.token: True, six.token: False})
    assert ([result.ok for result in results], sorted(paid)) == ([True, True, False, False], [1, 5])
    assert isinstance(results[3].error, CallRefused)


@pytest.mark.parametrize("answer", [True, False])
def test_a_token_is_used_once(executor, paid, answer):
    [item] = pause(executor, FIVE)
    executor.execute_all([FIVE], approvals={item.token: answer})
    with pytest.raises(InvalidApproval, match="used"):
        executor.execute_all([FIVE], approvals={item.token: True})
    assert paid == [5] * answer


@pytest.mark.parametrize(
    "other",
    [
        ToolCall("pay", {"amount": 50}, "c1"),
        ToolCall("pay", {"amount": 5, "key": "a"}, "c1"),
        ToolCall("pay", {"amount": 5}, "c9"),
        ToolCall("free", {"amount": 5}, "c1"),
        ToolCall("pay", {"amount": "lots"}, "c1"),
    ],
)
def test_a_token_holds_for_its_own_call_alone_and_a_bad_one_spends_no_other(executor, paid, other):
    five, six = pause(executor, FIVE, SIX)
    approvals = {six.token: True, five.token: True}
    with pytest.raises(InvalidApproval, match="another call"):
        executor.execute_all([SIX, other], approvals=approvals)
    for bad in ({"guess": True}, {five.token: "false"}):
        with pytest.raises(InvalidApproval):
            executor.execute_all([FIVE, SIX], approvals=approvals | bad)
    assert paid == []
    assert all(result.ok for result in executor.execute_all([FIVE, SIX], approvals=approvals))


def test_identical_calls_each_need_their_own_yes(executor, paid):
    first, second = pause(executor, FIVE, FIVE)
    pause(executor, FIVE, FIVE, approvals={first.token: True})
    results = executor.execute_all([FIVE, FIVE], approvals={second.token: True, first.token: False})
    assert ([result.ok for result in results], paid) == ([False, True], [5])


def test_pending_items_show_the_repaired_call_and_travel_as_json(executor, paid):
    [item] = pause(executor, ToolCall("pay", '{"amount": "5.0"}', "c1"))
    sent = json.loads(json.dumps(dataclasses.asdict(item)))
    assert sent["call"]["arguments"] == {"amount": 5.0}
    assert executor.execute("pay", {"amount": 5}, call_id="c1", approvals={sent["token"]: True}).ok


def test_a_token_expires_after_a_day(executor, monkeypatch):
    five, six = pause(executor, FIVE, SIX)
    monkeypatch.setattr(store, "time", lambda: time.time() + 23.9 * 3600)
    assert executor.execute_all([SIX], approvals={six.token: True})[0].ok
    monkeypatch.setattr(store, "time", lambda: time.time() + 24.1 * 3600)
    with pytest.raises(InvalidApproval, match="expired"):
        executor.execute_all([FIVE], approvals={five.token: True})


def test_a_rule_decides_which_calls_need_approval(executor):
    assert executor.execute("large", {"amount": 5}).ok
    pause(executor, ToolCall("large", {"amount": "50"}))


@both_ways
@pytest.mark.parametrize("is_async", [False, True])
def test_approve_decides_on_the_spot(run, executor, paid, is_async):
    seen = []

    def approve(ctx):
        seen.append((ctx.arguments["amount"], ctx.data))
        return {1: True, 2: False, 3: "no"}[ctx.arguments["amount"]]

    async def approve_later(ctx):
        await asyncio.sleep(0)
        return approve(ctx)

    deciding = executor.using(approve=approve_later if is_async else approve)
    results = run(deciding, [ToolCall("pay", {"amount": text}) for text in "1234"], context="ann")
    assert [type(result.error) for result in results] == [type(None), CallRefused, CallRefused, KeyError]
    assert (paid, seen) == ([1], [(n, "ann") for n in (1, 2, 3, 4)])


def test_a_rule_that_raises_stops_its_call(paid):
    @documented
    def pay():
        paid.append(1)

    result = executor_of(pay, tool={"requires_approval": lambda ctx: 1 / 0}).execute("pay")
    assert (type(result.error), paid) == (ZeroDivisionError, [])


def test_a_token_holds_only_in_its_scope_and_the_file_shows_nothing(executor, tmp_path):
    path = tmp_path / "approvals.db"
    call = ToolCall("pay", {"amount": 5, "key": "plum"})
    [item] = pause(executor.using(approval_store=ApprovalStore(path, "ann")), call)
    assert not any(text.encode() in path.read_bytes() for text in ("plum", item.token))
    with pytest.raises(InvalidApproval):
        executor.using(approval_store=ApprovalStore(path, "bob")).execute_all(
            [call], approvals={item.token: True}
        )
    assert (
        executor.using(approval_store=ApprovalStore(path, "ann"))
        .execute_all([call], approvals={item.token: True})[0]
        .ok
    )


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 2", "format version 2"),
        ("PRAGMA application_id = 7", "another program"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_and_left_alone(tmp_path, statement, cause):
    path = tmp_path / "approvals.db"
    ApprovalStore(path)
    if statement:
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (1,)
            database.execute(statement)
    else:
        path.write_text("notes " * 100)
    before = path.read_bytes()
    with pytest.raises((ValueError, OSError), match=cause):
        ApprovalStore(path)
    assert path.read_bytes() == before


def shared_executor(folder):
    def pay(amount: int):
        with Path(folder, "paid").open("a") as file:
            file.write("paid\n")

    return executor_of(
        pay, tool={"requires_approval": True}, approval_store=ApprovalStore(Path(folder, "db"))
    )


def resume(folder, token, barrier):
    executor = shared_executor(folder)
    barrier.wait(60)
    try:
        executor.execute_all([FIVE], approvals={token: True})
    except InvalidApproval:
        raise SystemExit(3) from None


def test_eight_processes_resume_one_approval_and_the_tool_runs_once(tmp_path):
    [item] = pause(shared_executor(tmp_path), FIVE)
    spawn = multiprocessing.get_context("spawn")
    barrier = spawn.Barrier(8)
    processes = [spawn.Process(target=resume, args=(tmp_path, item.token, barrier)) for _ in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(90)
    assert sorted(process.exitcode for process in processes) == [0] + [3] * 7
    assert (tmp_path / "paid").read_text() == "paid\n"
