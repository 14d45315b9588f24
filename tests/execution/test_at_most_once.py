"""No side effect happens twice and no recorded result is lost: under kills, races and restarts."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from tests.execution.crashes import CALLS, bank, check, kill_and_repeat, lines_of
from tests.execution.stores import eventually, in_forks, needs_fork, tokens_for
from toolkit import CallRefused, InvalidApproval, OutcomeUnknown

FREE = CALLS[:1]
GUARDED = CALLS[:2]

pytestmark = needs_fork


def test_a_worker_is_killed_at_a_random_moment(store_path, tmp_path):
    counts = kill_and_repeat(store_path, tmp_path, rounds=12)
    assert counts["kills during the batch"] > 0


def test_eight_processes_race_one_key_on_a_new_store(store_path, tmp_path):
    effects = tmp_path / "effects"
    answers = in_forks(8, lambda: bank(store_path).execute_all(FREE, context=effects, idempotency_key="k"))
    for results in answers:
        check(results, lines_of(effects))
    assert (len(lines_of(effects)), any(result.ok for [result] in answers)) == (1, True)


def test_eight_processes_race_one_approval(store_path, tmp_path):
    executor, effects = bank(store_path), tmp_path / "effects"
    [token] = tokens_for(executor, GUARDED)
    answers = in_forks(8, lambda: executor.execute_all(GUARDED, context=effects, approvals={token: True}))
    assert [each.reason for each in answers if isinstance(each, InvalidApproval)] == ["used"] * 7
    assert len(lines_of(effects)) == len(GUARDED)


def test_eight_processes_race_one_approval_under_one_key(store_path, tmp_path):
    executor, effects = bank(store_path), tmp_path / "effects"
    [token] = tokens_for(executor, CALLS)
    request = {"context": effects, "approvals": {token: True}, "idempotency_key": "k"}
    for results in in_forks(8, lambda: executor.execute_all(CALLS, **request)):
        check(results, lines_of(effects))
    assert len(lines_of(effects)) == len(CALLS)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_the_server_restarts_under_load(postgres_server, postgres_url, tmp_path, mode):
    executor, numbers, stop = bank(postgres_url), count(), threading.Event()
    calls = [call for call in CALLS if call.name != "guarded"]
    answered = {}

    def send(key):
        with suppress(OSError):
            return executor.execute_all(calls, context=tmp_path / key, idempotency_key=key)

    def keep_sending():
        while not stop.is_set():
            key = str(next(numbers))
            answered[key] = eventually(lambda key=key: send(key))

    with ThreadPoolExecutor(6) as threads:
        clients = [threads.submit(keep_sending) for _ in range(6)]
        try:
            eventually(lambda: len(answered) > 10)
            postgres_server.stop(mode)
            postgres_server.start()
            enough = len(answered) + 20
            eventually(lambda: len(answered) > enough)
        finally:
            stop.set()
    for client in clients:
        client.result()

    def has_every_result(key):
        return all(
            first.content == again.content or isinstance(first.error, CallRefused | OutcomeUnknown)
            for first, again in zip(answered[key], send(key), strict=True)
        )

    for key in answered:
        eventually(lambda key=key: has_every_result(key))  # a result that met the outage is written later
        effects = lines_of(tmp_path / key)
        assert len(dict(effects)) == len(effects)
