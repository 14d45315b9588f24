"""What the tests of stores, keys and approvals have in common."""

import asyncio
import multiprocessing
import time
from contextlib import suppress

import pytest

from toolkit import ApprovalRequired, ApprovalStore, ResultStore

DAY = 24 * 3600

on_every_store = pytest.mark.parametrize("store_path", ["memory", "sqlite", "postgres"], indirect=True)
needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


def stores_at(path, scope="", **options):
    """Both stores, as an executor's options."""
    return {
        "approval_store": ApprovalStore(path, scope, **options),
        "result_store": ResultStore(path, scope, **options),
    }


def tokens_for(executor, calls, **options):
    with pytest.raises(ApprovalRequired) as caught:
        executor.execute_all(calls, **options)
    return [item.token for item in caught.value.pending]


def eventually(attempt, is_right=bool):
    """Repeat an attempt until what it gives is right, and return that."""
    deadline = time.monotonic() + 60
    while not is_right(value := attempt()):
        assert time.monotonic() < deadline, value
        time.sleep(0.01)
    return value


async def cancel_once(started, coroutine):
    """Be a caller who leaves when a `threading.Event` is set."""
    task = asyncio.create_task(coroutine)
    assert await asyncio.to_thread(started.wait, 60)
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    assert task.cancelled()


def in_forks(count, function):
    """Call a function in several processes at the same moment, and return what each gives."""
    fork = multiprocessing.get_context("fork")
    barrier, answers = fork.Barrier(count), fork.Queue()

    def child():
        barrier.wait(60)
        try:
            answers.put(function())
        except Exception as error:
            answers.put(error)

    processes = [fork.Process(target=child) for _ in range(count)]
    for process in processes:
        process.start()
    given = [answers.get(timeout=120) for _ in processes]
    for process in processes:
        process.join()
    return given
