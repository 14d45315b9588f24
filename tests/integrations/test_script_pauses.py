"""A call that needs approval pauses its script, and no call runs twice."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from tests.integrations.script_tools import Shop, script
from tests.tools import both_ways, run_sync
from toolkit import (
    ApprovalRequired,
    ApprovalStore,
    Approve,
    Deny,
    InvalidApproval,
    InvalidArguments,
    ResultStore,
    ToolCall,
)

TWICE = "print('start')\nawait pay(amount=1)\n[await wire(amount=2), await wire(amount=3)]"
BATCH = [ToolCall("pay", {"amount": 9}, "p"), script(TWICE)]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def pause(executor, calls, run=run_sync, **options):
    with pytest.raises(ApprovalRequired) as caught:
        run(executor, calls, **options)
    return caught.value


def yes(pause, answer=True):
    return {item.token: answer for item in pause.pending}


@both_ways
@pytest.mark.parametrize("sends_spent_tokens", [False, True])
def test_a_script_pauses_twice_and_goes_on(run, shop, sends_spent_tokens):
    executor = shop.executor(max_calls=5)
    first = pause(executor, BATCH, run)
    assert [item.call for item in first.pending] == [ToolCall("wire", {"amount": 2, "how": "card"}, "s.2")]
    assert [(result.call_id, result.content) for result in first.ran] == [("p", "9"), ("s.1", "1")]
    second = pause(executor, BATCH, run, approvals=yes(first))
    assert [result.call_id for result in second.ran] == ["p", "s.1", "s.2"]
    answers = yes(second) | (yes(first) if sends_spent_tokens else {})
    assert [result.content for result in run(executor, BATCH, approvals=answers)] == ["9", 'start\n["2","3"]']
    with pytest.raises(InvalidApproval) as caught:
        run(executor, BATCH, approvals=answers)
    assert (caught.value.reason, sorted(shop.paid)) == ("used", [1, 2, 3, 9])


def test_a_resume_that_comes_again_asks_again(shop):
    executor = shop.executor()
    first = pause(executor, BATCH)
    pause(executor, BATCH, approvals=yes(first))
    again = pause(executor, BATCH, approvals=yes(first))
    assert ([item.call.id for item in again.pending], len(again.ran)) == (["s.3"], 3)
    assert executor.execute_all(BATCH, approvals=yes(again))[1].ok
    assert sorted(shop.paid) == [1, 2, 3, 9]


def test_gathered_calls_wait_for_every_answer(shop):
    executor = shop.executor()
    calls = [script("await asyncio.gather(pay(1), wire(2), wire(3))"), script("await wire(4)", "t")]
    first = pause(executor, calls)
    assert ([item.call.id for item in first.pending], first.ran) == (["s.2", "s.3", "t.1"], [])
    some = {first.pending[0].token: True}
    rest = pause(executor, calls, approvals=some)
    assert (len(rest.pending), shop.paid) == (2, [])
    assert [result.value for result in executor.execute_all(calls, approvals=some | yes(rest))] == [
        ["1", "2", "3"],
        "4",
    ]


def test_a_later_call_keeps_its_place_and_its_answer(shop):
    shop.registry.register(shop.registry["wire"], name="last", sequential=True)
    executor = shop.executor()
    calls = [ToolCall("wire", {"amount": 8}), script("await wire(1)"), ToolCall("last", {"amount": 2})]
    denied, last = pause(executor, calls).pending
    inner = pause(executor, calls, approvals={denied.token: False, last.token: Approve({"amount": 3})})
    assert shop.paid == []
    assert [result.ok for result in executor.execute_all(calls, approvals=yes(inner))] == [False, True, True]
    assert shop.paid == [1, 3]


def test_an_edit_is_validated_and_the_model_is_told(shop):
    executor, calls = shop.executor(), [script("[await wire(amount=500)]")]
    first = pause(executor, calls)
    with pytest.raises(InvalidArguments):
        executor.execute_all(calls, approvals=yes(first, Approve({"amount": "lots"})))
    [result] = executor.execute_all(calls, approvals=yes(first, Approve({"amount": 50})))
    assert result.content == """The approver changed the arguments of 'wire' to {"amount":50}.\n["50"]"""


def test_a_no_is_raised_in_the_script(shop):
    executor = shop.executor()
    result = executor.execute_all(BATCH, approvals=yes(pause(executor, BATCH), Deny("Too much.")))[1]
    assert "Too much." in result.content and 'pay({"amount":1})' in result.content
    assert sorted(shop.paid) == [1, 9]


def test_approve_decides_on_the_spot(shop):
    assert not shop.run(TWICE, approve=lambda ctx: ctx.arguments["amount"] == 2).ok
    assert shop.paid == [1, 2]


def test_a_resume_needs_the_record_and_the_same_batch(shop):
    executor = shop.executor()
    answers = yes(pause(executor, BATCH))
    for other, calls in [
        (executor.using(result_store=ResultStore()), BATCH),
        (executor, BATCH[1:]),
        (executor, [BATCH[0], script(TWICE + " ")]),
        (executor, [ToolCall("wire", {"amount": 3}, "s.2")]),
    ]:
        with pytest.raises(InvalidApproval):
            other.execute_all(calls, approvals=answers)
    assert sorted(shop.paid) == [1, 9]


@pytest.mark.parametrize("keys", ["aaa", "abc"])
def test_keys_hold_across_pauses(shop, keys):
    executor = shop.executor()
    pause(executor, BATCH, idempotency_key=keys[0])
    first = pause(executor, BATCH, idempotency_key=keys[0])
    second = pause(executor, BATCH, approvals=yes(first), idempotency_key=keys[1])
    for answers in (yes(second), yes(second), None):
        assert executor.execute_all(BATCH, approvals=answers, idempotency_key=keys[2])[1].content.endswith(
            '"3"]'
        )
    assert sorted(shop.paid) == [1, 2, 3, 9]


def test_racing_resumes_run_the_rest_once(shop):
    def resume(_):
        try:
            return executor.execute_all(calls, approvals=answers)[0].ok
        except InvalidApproval:
            return False

    executor, calls = shop.executor(), [script("await wire(1)\nawait pay(2)")]
    answers = yes(pause(executor, calls))
    with ThreadPoolExecutor(6) as pool:
        assert any(list(pool.map(resume, range(6))))
    assert shop.paid == [1, 2]


def test_a_store_that_fails_at_the_pause_loses_no_result(shop, tmp_path):
    executor = shop.executor(result_store=ResultStore(tmp_path / "db"))
    (tmp_path / "db").write_text("broken " * 100)
    paid, stopped = executor.execute_all(BATCH)
    assert (paid.content, stopped.ok) == ("9", False)
    assert "These calls have run: pay." in stopped.content


def test_astream_tells_of_the_outer_calls(shop):
    async def events(**options):
        return [(each.kind, each.call_id) async for each in executor.astream(calls, **options)]

    executor, calls = shop.executor(), [script("await wire(1)")]
    with pytest.raises(ApprovalRequired) as caught:
        asyncio.run(events())
    assert asyncio.run(events(approvals=yes(caught.value))) == [("start", "s"), ("result", "s")]


def in_a_worker(folder, path, answers):
    executor = Shop(folder).executor(approval_store=ApprovalStore(path), result_store=ResultStore(path))
    try:
        return executor.execute_all(BATCH, approvals=answers)[1].content
    except ApprovalRequired as pause:
        return yes(pause)


def test_another_process_resumes_it(shop, tmp_path, store_path):
    outcome = None
    for _ in range(3):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            outcome = pool.submit(in_a_worker, tmp_path, store_path, outcome).result()
    assert (outcome, sorted(shop.paid)) == ('start\n["2","3"]', [1, 2, 3, 9])
