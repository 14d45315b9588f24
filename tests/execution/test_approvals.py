import asyncio
import dataclasses
import json
import sqlite3
from contextlib import closing

import pytest
from pydantic import SecretStr, TypeAdapter, ValidationError

from tests.execution.stores import DAY, on_every_store
from tests.tools import both_ways, documented, executor_of, run_sync
from toolkit import (
    ApprovalRequired,
    ApprovalStore,
    Approve,
    CallRefused,
    Deny,
    InvalidApproval,
    InvalidArguments,
    ToolCall,
)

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


def test_a_token_expires_after_a_day(executor, skip_time):
    five, six = pause(executor, FIVE, SIX)
    skip_time(23.9 * 3600)
    assert executor.execute_all([SIX], approvals={six.token: True})[0].ok
    skip_time(0.2 * 3600)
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


# Answers that edit or explain


@both_ways
@pytest.mark.parametrize("edit", [{"amount": "4", "key": "plum"}, '{"amount": 4, "key": "plum"}'])
def test_an_edit_takes_the_place_of_the_arguments_and_the_model_is_told(run, executor, paid, edit):
    seen = []

    def audit(ctx):
        seen.append((ctx.arguments["amount"], ctx.raw_arguments))
        yield

    [item] = pause(executor, FIVE)
    [result] = run(executor.using(middleware=[audit]), [FIVE], approvals={item.token: Approve(edit)})
    assert (result.ok, paid, seen) == (True, [4], [(4, {"amount": 5})])
    assert result.content.startswith("The approver changed the arguments of 'pay' to {\"amount\":4")
    assert "plum" not in result.content


@pytest.mark.parametrize("answer", [Approve(), Approve({"amount": 5.0})])
def test_a_yes_that_changes_nothing_is_not_mentioned(executor, paid, answer):
    result = executor.using(approve=lambda ctx: answer).execute_all([FIVE])[0]
    assert (result.content, paid) == (executor.execute("free", {"amount": 5}).content, [5, 5])


@pytest.mark.parametrize("edit", [{}, {"amount": "lots"}, {"amount": 4, "amont": 4}, "{", "[4]"])
def test_a_wrong_edit_runs_nothing_and_spends_no_token(executor, paid, edit):
    five, six = pause(executor, FIVE, SIX)
    with pytest.raises(InvalidArguments):
        executor.execute_all([FIVE, SIX], approvals={five.token: True, six.token: Approve(edit)})
    with pytest.raises(InvalidArguments):
        executor.using(approve=lambda ctx: Approve(edit)).execute_all([FIVE])
    assert paid == []
    executor.execute_all([FIVE, SIX], approvals={five.token: True, six.token: True})
    assert sorted(paid) == [5, 6]


@both_ways
def test_the_model_is_told_the_reason_for_a_no(run, executor, paid):
    [item], no = pause(executor, FIVE), Deny("Ask for a receipt.")
    results = run(executor, [FIVE], approvals={item.token: no})
    results += run(executor.using(approve=lambda ctx: no), [FIVE])
    told = f"Error: The call of 'pay' was denied, and did not run. Do not repeat it. The reason: {no.reason}"
    assert ([(type(each.error), each.content) for each in results], paid) == ([(CallRefused, told)] * 2, [])


def test_answers_are_read_from_the_body_of_a_request_and_a_misspelt_no_is_no_yes():
    read = TypeAdapter(bool | Approve | Deny).validate_json
    sent = ["true", '{"arguments": {"amount": 4}}', '{"reason": "No."}']
    assert [*map(read, sent)] == [True, Approve({"amount": 4}), Deny("No.")]
    for text in ('{"reasn": "No."}', '{"reason": null}', '{"approved": false}'):
        with pytest.raises(ValidationError):
            read(text)


# Tokens


def reason_for(executor, call, token):
    with pytest.raises(InvalidApproval) as caught:
        executor.execute_all([call], approvals={token: True})
    return caught.value.reason


@on_every_store
def test_a_token_that_does_not_hold_says_why_for_a_day_more(executor, paid, store_path, skip_time):
    executor = executor.using(approval_store=ApprovalStore(store_path, ttl=600))
    used, late = (item.token for item in pause(executor, FIVE, FIVE))
    assert (reason_for(executor, SIX, used), reason_for(executor, FIVE, "guess")) == ("other_call", "unknown")
    executor.execute_all([FIVE], approvals={used: True})
    for seconds, reasons in [
        (700, ["used", "expired"]),
        (DAY - 800, ["used", "expired"]),
        (900, ["unknown"] * 2),
    ]:
        skip_time(seconds)
        pause(executor, SIX)  # lets the store delete what has expired
        assert [reason_for(executor, FIVE, token) for token in (used, late)] == reasons
    assert paid == [5]


def test_a_token_holds_in_its_scope_for_the_ttl_that_it_was_issued_with(executor, store_path, skip_time):
    ann, bob = (
        executor.using(approval_store=ApprovalStore(store_path, user, ttl=1)) for user in ("ann", "bob")
    )
    [item] = pause(executor.using(approval_store=ApprovalStore(store_path, "ann", ttl=7 * DAY)), FIVE)
    skip_time(6 * DAY)
    assert reason_for(bob, FIVE, item.token) == "unknown"
    assert ann.execute_all([FIVE], approvals={item.token: True})[0].ok
    assert [reason_for(user, FIVE, item.token) for user in (ann, bob)] == ["used", "unknown"]


@on_every_store
def test_identical_calls_get_their_answers_in_order_on_every_store(executor, store_path):
    executor = executor.using(approval_store=ApprovalStore(store_path))
    tokens = [item.token for item in pause(executor, *[FIVE] * 8)]
    answers = {token: Deny(str(number)) for number, token in reversed([*enumerate(tokens)])}
    assert [each.content[-1] for each in executor.execute_all([FIVE] * 8, approvals=answers)] == [*"01234567"]


def test_a_pending_call_shows_its_defaults_and_its_token_is_bound_to_them():
    def executor_with(default):
        def wipe(table: str = default):
            return table

        return executor_of(wipe, tool={"requires_approval": True}, approval_store=shared)

    shared, call = ApprovalStore(), ToolCall("wipe", {})
    [item] = pause(executor_with("test"), call)
    assert item.call.arguments == {"table": "test"}
    assert reason_for(executor_with("prod"), call, item.token) == "other_call"
    assert executor_with("test").execute_all([item.call], approvals={item.token: True})[0].value == "test"
