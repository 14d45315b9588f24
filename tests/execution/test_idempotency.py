"""What a request gets when it comes again with its key."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.execution.stores import DAY, cancel_once, eventually, on_every_store, stores_at, tokens_for
from tests.tools import both_ways, documented, executor_of
from toolkit import (
    Approve,
    CallRefused,
    Deny,
    File,
    Image,
    InvalidApproval,
    OutcomeUnknown,
    ToolCall,
    ToolError,
    ToolTimeout,
    handlers,
)

PAY = ToolCall("pay", {"amount": 5}, "c1")
GUARDED = ToolCall("guarded", {"amount": 5}, "c2")
SLOW = ToolCall("slow", {}, "c3")


class Bank:
    """Its tool `slow` runs until `finish` is set."""

    def __init__(self):
        self.paid = []
        self.started, self.finish = threading.Event(), threading.Event()

    def pay(self, amount: int):
        self.paid.append(amount)
        if amount < 0:
            raise ToolError("Too little.")
        return {"receipt": len(self.paid)}

    def slow(self):
        self.paid.append("slow")
        self.started.set()
        assert self.finish.wait(60)
        return "secret"


documented(Bank.pay), documented(Bank.slow)


@pytest.fixture
def bank():
    bank = Bank()
    yield bank
    bank.finish.set()


@pytest.fixture
def executor(bank):
    executor = executor_of()
    executor.registry.register(bank.pay)
    executor.registry.register(bank.slow)
    executor.registry.register(bank.pay, name="guarded", requires_approval=True)
    return executor


@pytest.fixture
def stored(executor, store_path):
    return executor.using(**stores_at(store_path))


def send(executor, call, **options):
    return executor.execute_all([call], **{"idempotency_key": "k", **options})[0]


def is_known(result):
    return not isinstance(result.error, OutcomeUnknown)


def redact(ctx):
    result = yield
    return replace(result, content=result.content.replace("secret", "***") + "!")


# The earlier call has ended


@on_every_store
@both_ways
def test_a_repeat_gets_the_results_and_runs_nothing(run, stored, bank):
    calls = [PAY, PAY, ToolCall("pay", {"amount": -1}), ToolCall("pay", {}), ToolCall("nope")]
    first, again = (run(stored.using(), calls, idempotency_key="k") for _ in range(2))
    assert [(each.content, each.ok, each.value) for each in again] == [
        (each.content, each.ok, each.value) for each in first
    ]
    assert ([each.ok for each in again], sorted(bank.paid)) == ([True, True, False, False, False], [-1, 5, 5])


def test_every_method_takes_a_key(executor, bank):
    function = {"name": "pay", "arguments": '{"amount": 5}'}
    reply = {"role": "assistant", "tool_calls": [{"id": "c9", "type": "function", "function": function}]}
    message = {"role": "tool", "tool_call_id": "c9", "content": '{"receipt":1}'}
    assert executor.execute("pay", {"amount": 5}, idempotency_key="k").value == {"receipt": 1}
    assert asyncio.run(executor.aexecute("pay", {"amount": 5}, idempotency_key="k")).value == {"receipt": 1}
    assert executor.respond(reply, idempotency_key="k") == [message]
    assert asyncio.run(executor.arespond(reply, idempotency_key="k")) == [message]
    assert bank.paid == [5]


def test_another_key_or_none_is_a_new_request(executor, bank):
    for key in ("a", "b", None, None):
        send(executor, PAY, idempotency_key=key)
    assert bank.paid == [5] * 4


@pytest.mark.parametrize("key", ["", 5, b"k"])
def test_a_key_is_text(executor, bank, key):
    with pytest.raises(ValueError, match="idempotency_key"):
        send(executor, PAY, idempotency_key=key)
    assert bank.paid == []


@on_every_store
def test_attachments_and_odd_text_come_back(store_path):
    image, file = Image(bytes(range(256)), "image/png"), File(b"\0%PDF", "application/pdf", "é'.pdf")
    answers = [["a\0 ? %s 😀", image, file]]
    executor = executor_of(**stores_at(store_path, "o'hara ?%s"))
    executor.registry.register(documented(lambda: answers.pop()), name="scan")
    first, again = (send(executor, ToolCall("scan"), idempotency_key="\0'\ud800" * 5000) for _ in range(2))
    assert (again.ok, again.content, again.images, again.files) == (True, first.content, (image,), (file,))


def test_what_is_kept_has_passed_the_middleware_and_the_cut_once(executor, bank, tmp_path):
    executor.registry.register(documented(lambda: "secret " * 1000), name="read")
    hooked = executor.using(middleware=[redact], max_result_chars=200, **stores_at(tmp_path / "store.db"))
    first, again = (send(hooked, ToolCall("read")) for _ in range(2))
    assert again.content == first.content
    assert (again.content[:4], len(again.content) <= 200) == ("*** ", True)
    assert b"secret" not in (tmp_path / "store.db").read_bytes()


def test_a_repeat_spends_none_of_max_calls(executor):
    limited = executor.using(max_calls=2)
    assert all(send(limited, PAY, idempotency_key=key).ok for key in "aaab")


def test_a_request_that_is_overtaken_gets_the_same_result(executor, bank):
    """Both find the key unused, and the second has ended before the first can start its tool."""
    hooked = executor.using(middleware=[redact], approve=lambda ctx: Approve({"amount": 4}), max_calls=2)
    results = []

    def overtaken(ctx):
        results.append(send(hooked, GUARDED))
        return (yield)

    assert send(hooked.using(middleware=[overtaken, redact]), GUARDED).content == results[0].content
    assert bank.paid == [4]
    assert send(hooked, PAY, idempotency_key=None).ok


@on_every_store
def test_a_retry_keeps_its_last_result(stored, bank):
    def twice(ctx):
        yield
        return (yield)

    assert [send(stored.using(middleware=[twice]), PAY).value for _ in range(2)] == [{"receipt": 2}] * 2
    assert bank.paid == [5, 5]


def test_a_middleware_may_run_its_call_twice_at_once(executor, bank):
    async def hedge(ctx, call_next):
        assert all(result.ok for result in await asyncio.gather(call_next(), call_next()))

    assert [send(executor.using(middleware=[hedge]), PAY).ok for _ in range(2)] == [True, True]
    assert bank.paid == [5, 5]


def test_a_run_that_a_middleware_leaves_behind_does_not_start_unrecorded(executor, bank):
    later = []

    async def defer(ctx, call_next):
        later.append(call_next)
        return "Queued."

    async def main():
        await executor.using(middleware=[defer]).aexecute_all([PAY], idempotency_key="k")
        await asyncio.gather(later[0](), return_exceptions=True)

    asyncio.run(main())
    assert (send(executor, PAY).ok, bank.paid) == (True, [5])


# It has ended after its caller had stopped waiting


@on_every_store
@both_ways
def test_a_result_that_comes_after_a_timeout_is_kept(run, stored, bank):
    [first] = run(stored.using(timeout=0.3), [SLOW], idempotency_key="k")
    assert (type(first.error), type(send(stored, SLOW).error)) == (ToolTimeout, OutcomeUnknown)
    bank.finish.set()
    assert eventually(lambda: send(stored, SLOW), is_known).content == "secret"
    assert bank.paid == ["slow"]


@on_every_store
@pytest.mark.parametrize("calls", [[SLOW], [SLOW, PAY]], ids=["alone", "batch"])
def test_a_result_that_comes_after_its_caller_left_is_kept(stored, bank, calls):
    asyncio.run(cancel_once(bank.started, stored.aexecute_all(calls, idempotency_key="k")))
    bank.finish.set()
    results = eventually(
        lambda: stored.execute_all(calls, idempotency_key="k"), lambda all: all[-1].ok and all[0].ok
    )
    assert results[0].content == "secret"
    assert sorted(bank.paid, key=str) == [5, "slow"][-len(calls) :]


def test_a_late_result_is_not_kept_where_it_has_missed_a_middleware(executor, bank, tmp_path):
    hooked = executor.using(middleware=[redact], timeout=0.3, **stores_at(tmp_path / "store.db"))
    send(hooked, SLOW)
    bank.finish.set()
    again = eventually(lambda: send(hooked, SLOW), lambda result: "has ended" in result.content)
    assert (type(again.error), bank.paid) == (OutcomeUnknown, ["slow"])
    assert b"secret" not in (tmp_path / "store.db").read_bytes()


def test_a_retry_that_succeeds_is_kept_though_the_first_run_ends_later(executor, bank):
    def flaky():
        return "second" if bank.paid else bank.slow()

    def retry(ctx):
        yield
        return (yield)

    executor.registry.register(documented(flaky), timeout=0.3)
    hooked = executor.using(middleware=[retry])
    assert send(hooked, ToolCall("flaky")).content == "second"
    bank.finish.set()
    assert {send(hooked, ToolCall("flaky")).content for _ in range(50)} == {"second"}


@both_ways
@pytest.mark.parametrize(("options", "runs"), [({}, 1), ({"idempotent": True}, 2)])
def test_an_async_tool_that_its_timeout_has_cancelled(run, options, runs):
    started = []

    async def hang():
        started.append(1)
        await asyncio.sleep(60)

    executor = executor_of(hang, tool=options, timeout=0.3)
    [first], [again] = (run(executor, [ToolCall("hang")], idempotency_key="k") for _ in range(2))
    assert (again.content, len(started)) == (first.content, runs)
    assert isinstance(again.error, OutcomeUnknown)


# It did not start


@on_every_store
def test_the_calls_that_a_caller_left_unstarted_run(stored, bank):
    calls, one_by_one = [PAY, SLOW, PAY], stored.using(max_concurrency=1)
    asyncio.run(cancel_once(bank.started, one_by_one.aexecute_all(calls, idempotency_key="k")))
    before, during, after = one_by_one.execute_all(calls, idempotency_key="k")
    assert (before.value, type(during.error), after.value) == ({"receipt": 1}, OutcomeUnknown, {"receipt": 3})
    assert bank.paid == [5, "slow", 5]


def test_a_call_that_was_refused_runs(executor, bank):
    def busy(ctx):
        raise ToolError("Later.")
        yield

    assert isinstance(send(executor.using(max_calls=0), PAY).error, CallRefused)
    assert not send(executor.using(middleware=[busy]), PAY).ok
    assert (send(executor, PAY).ok, bank.paid) == (True, [5])


def test_a_call_that_timed_out_in_the_queue_of_a_pool_runs(executor, bank):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(bank.finish.wait, 60)
        assert not send(executor.using(pool=pool, timeout=0.3), PAY).ok
        assert send(executor, PAY).ok
        bank.finish.set()
    assert bank.paid == [5]


# It has started, and has no result


@on_every_store
def test_a_call_that_is_still_running_has_an_unknown_outcome(stored, bank):
    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(send, stored, SLOW)
        assert bank.started.wait(60)
        during = send(stored, SLOW)
        bank.finish.set()
    assert (type(during.error), during.ok, during.call_id) == (OutcomeUnknown, False, "c3")
    assert (first.result().content, send(stored, SLOW).content, bank.paid) == ("secret", "secret", ["slow"])


@pytest.mark.parametrize("option", ["read_only", "idempotent"])
def test_a_tool_that_is_safe_to_repeat_runs_again_until_it_has_a_result(executor, bank, option):
    def look():
        return "second" if bank.paid else bank.slow()

    executor.registry.register(documented(look), **{option: True})
    with ThreadPoolExecutor(1) as threads:
        threads.submit(send, executor, ToolCall("look"))
        assert bank.started.wait(60)
        assert send(executor, ToolCall("look")).content == "second"
        bank.finish.set()
    bank.paid.clear()
    assert (send(executor, ToolCall("look")).content, bank.paid) == ("second", [])


def test_a_call_whose_exception_was_rethrown_does_not_run_again(executor, bank):
    call = ToolCall("pay", {"amount": -1})
    with pytest.raises(ToolError):
        send(executor.using(on_error=handlers.rethrow), call)
    assert (type(send(executor, call).error), bank.paid) == (OutcomeUnknown, [-1])


# It was another call


@on_every_store
def test_a_key_holds_for_its_own_calls(stored, bank):
    send(stored, PAY)
    for other in ([ToolCall("pay", {"amount": 6}, "c1")], [GUARDED], [PAY, PAY], [ToolCall("pay", "{")], []):
        with pytest.raises(ValueError, match="other calls"):
            stored.execute_all(other, idempotency_key="k")
    same = send(stored, ToolCall("pay", ' {"amount": "5"}', "new id"))
    assert (same.call_id, same.value, bank.paid) == ("new id", {"receipt": 1}, [5])


# Scopes and time


def test_a_key_holds_only_in_its_scope(executor, store_path):
    users = [executor.using(**stores_at(store_path, user)) for user in ("ann", "bob", "ann", "")]
    assert [send(user, PAY).value["receipt"] for user in users] == [1, 2, 1, 3]


def test_a_key_holds_for_the_ttl_that_it_was_written_with(executor, store_path, skip_time):
    brief, lasting = (executor.using(**stores_at(store_path, ttl=ttl)) for ttl in (600, 7 * DAY))
    send(brief, PAY, idempotency_key="brief")
    send(lasting, PAY, idempotency_key="lasting")
    skip_time(300)
    assert send(lasting, PAY, idempotency_key="brief").value == {"receipt": 1}
    skip_time(2 * DAY)
    assert send(brief, PAY, idempotency_key="lasting").value == {"receipt": 2}
    assert send(lasting, ToolCall("pay", {"amount": 6}), idempotency_key="brief").value == {"receipt": 3}


# With approvals


@on_every_store
@pytest.mark.parametrize(
    ("answer", "paid"), [(True, [5]), (Approve({"amount": 4}), [4]), (Deny("Too much."), []), (False, [])]
)
def test_a_token_holds_for_the_repeats_of_the_key_that_spent_it(stored, bank, answer, paid):
    [token] = tokens_for(stored, [GUARDED], idempotency_key="k")
    first, again = (send(stored, GUARDED, approvals={token: answer}) for _ in range(2))
    assert (again.content, again.ok) == (first.content, bool(paid))
    for key, other in [("other", answer), (None, answer), ("k", Approve({"amount": 500}))]:
        with pytest.raises(InvalidApproval) as caught:
            send(stored, GUARDED, approvals={token: other}, idempotency_key=key)
        assert caught.value.reason == "used"
    assert bank.paid == paid


def test_a_spent_token_starts_the_call_that_its_request_did_not_reach(executor, bank):
    [token] = tokens_for(executor, [GUARDED])
    approvals = {token: Approve({"amount": 4})}
    assert not send(executor.using(max_calls=0), GUARDED, approvals=approvals).ok
    assert (send(executor, GUARDED, approvals=approvals).ok, bank.paid) == (True, [4])


def test_a_call_that_has_run_is_not_asked_about_again(executor, bank):
    send(executor.using(approve=lambda ctx: True), GUARDED)
    assert send(executor, GUARDED).ok
    assert (send(executor.using(approve=lambda ctx: False), GUARDED).ok, bank.paid) == (True, [5])


def test_a_spent_token_runs_nothing_once_its_key_has_expired(executor, bank, skip_time):
    brief = executor.using(**stores_at(":memory:", ttl=600))
    [token] = tokens_for(brief, [GUARDED])
    send(brief, GUARDED, approvals={token: True})
    skip_time(700)
    with pytest.raises(InvalidApproval, match="used"):
        send(brief, GUARDED, approvals={token: True})
    assert bank.paid == [5]
