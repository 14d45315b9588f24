"""Kills a worker at a random moment of a batch, repeats its request, and checks what has happened.

The tests run a few rounds. For many: `python -m tests.execution.crashes sqlite 1000`, or `postgres 200`.
"""

import asyncio
import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.execution.stores import stores_at, tokens_for
from tests.postgres import running_server
from tests.tools import executor_of, run_async, run_sync
from toolkit import OutcomeUnknown, ToolCall, ToolContext, ToolError
from toolkit.execution.stores import new_id

CALLS = [
    ToolCall(name, {"number": number}, f"c{number}")
    for number, name in enumerate(["pay", "guarded", "pay", "fail", "alone", "pay"])
]


def append(path, *fields):
    """One write, so that a kill leaves a whole line or none."""
    with path.open("a") as file:
        file.write(json.dumps(fields) + "\n")


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def bank(store_path):
    """Its tools write their effects to the file that is their context, and no two results are alike."""

    def pay(ctx: ToolContext, number: int):
        append(ctx.data, number, receipt := new_id())
        return receipt

    def fail(ctx: ToolContext, number: int):
        raise ToolError(pay(ctx, number))

    executor = executor_of(pay, fail, max_concurrency=3, **stores_at(store_path))
    executor.registry.register(pay, name="guarded", requires_approval=True)
    executor.registry.register(pay, name="alone", sequential=True)
    return executor


def check(results, effects):
    """No effect has happened twice, and each call has the result of its one run, or an unknown outcome."""
    receipts = dict(effects)
    assert len(receipts) == len(effects), effects
    for number, result in enumerate(results):
        assert isinstance(result.error, OutcomeUnknown) or receipts[number] in result.content, result


def work(executor, run, request, ready, told):
    """Write down each result as soon as a caller could have seen it."""

    async def stream():
        async for event in executor.astream(CALLS, **request):
            if event.result:
                append(told, event.call_id, event.result.content)

    executor.result_store.read("")  # connects, which is no part of the batch
    ready.send(None)
    if run is run_async:
        return asyncio.run(stream())
    for result in run(executor, CALLS, **request):
        append(told, result.call_id, result.content)


def kill_and_repeat(store_path, folder, rounds, seed=0):
    """Return how many rounds, and how many calls, the kill has found in each state."""
    executor, fork = bank(store_path), multiprocessing.get_context("fork")
    dice, counts, window = random.Random(seed), Counter(), 0.05
    for number in range(rounds):
        effects, told = Path(folder, f"effects-{number}"), Path(folder, f"told-{number}")
        [token] = tokens_for(executor, CALLS)
        request = {"context": effects, "approvals": {token: True}, "idempotency_key": str(number)}
        is_ready, ready = fork.Pipe(duplex=False)
        worker = fork.Process(
            target=work, args=(executor, dice.choice([run_sync, run_async]), request, ready, told)
        )
        worker.start()
        assert is_ready.poll(60)
        time.sleep(dice.uniform(0, window))
        worker.kill()
        worker.join()
        assert worker.exitcode in (0, -9)

        before, seen = dict(lines_of(effects)), dict(lines_of(told))
        results, again = (executor.execute_all(CALLS, **request) for _ in range(2))
        check(results, lines_of(effects))
        check(again, lines_of(effects))
        for result, repeated in zip(results, again, strict=True):
            assert seen.get(result.call_id, result.content) == result.content
            assert repeated.content == result.content or isinstance(result.error, OutcomeUnknown)

        has_ended = len(seen) == len(CALLS)
        window *= 0.7 if has_ended else 1.04  # follows the machine's speed, so one kill in ten is too late
        counts["kills after the batch" if has_ended else "kills during the batch"] += 1
        for position, result in enumerate(results):
            if isinstance(result.error, OutcomeUnknown):
                counts["calls unknown"] += 1
            else:
                counts["calls replayed" if position in before else "calls run by the repeat"] += 1
    return counts


if __name__ == "__main__":
    _, kind, rounds = sys.argv
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        path = stack.enter_context(running_server()).url if kind == "postgres" else Path(folder, "store.db")
        print(dict(sorted(kill_and_repeat(path, folder, int(rounds)).items())))
