"""Scripts, approvals, keys, retries, providers, timeouts and cancellations at once.

Every call has a number of its own, so a second run shows. For a long run, raise TOOLKIT_SOAK_ROUNDS.
"""

import asyncio
import gc
import itertools
import json
import logging
import os
import random
import sys
import threading
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from typing import Annotated

import psutil
import pytest
from mcp import Client, MCPError, types

from tests.tools import documented
from toolkit import (
    ApprovalRequired,
    ApprovalStore,
    InvalidApproval,
    Provide,
    ResultStore,
    ToolCall,
    ToolContext,
    ToolExecutor,
    ToolRegistry,
)
from toolkit.builtin import ReadResult
from toolkit.execution.call import CallState
from toolkit.integrations.mcp import create_server
from toolkit.integrations.scripts import scriptable

ROUNDS = int(os.environ.get("TOOLKIT_SOAK_ROUNDS", 2))
SEED = int(os.environ.get("TOOLKIT_SOAK_SEED", 0))
NAMES = ["pay", "pay_later", "wire", "wire", "in_turn", "flaky", "report", "hang", "hang_later"]
MAY_NOT_RUN = ("hang", "hang_later")  # on a busy machine, their time may be up before they begin
STEP = "async def step(call):\n    try: await call\n    except RuntimeError: pass\n"


def is_approved(number):
    return number % 3 > 0


class Bank:
    def __init__(self):
        self.runs, self.entered, self.left = [], [], []
        self.expected, self.forbidden = set(), set()
        self.numbers = itertools.count()
        self.registry = self._tools()

    def _tools(self):
        tried = set()

        def session():
            self.entered.append(1)
            try:
                yield self.runs
            finally:
                self.left.append(1)

        async def async_session():
            self.entered.append(1)
            try:
                yield self.runs
            finally:
                self.left.append(1)

        def pay(n: int, runs: Annotated[list, Provide(session)]):
            runs.append(n)
            time.sleep(0.002)

        async def pay_later(n: int, runs: Annotated[list, Provide(async_session)]):
            runs.append(n)
            await asyncio.sleep(0.002)

        def flaky(n: int, runs: Annotated[list, Provide(session)]):
            if n not in tried:
                tried.add(n)
                raise ConnectionError
            tried.remove(n)
            runs.append(n)

        def report(n: int, runs: Annotated[list, Provide(session)]):
            runs.append(n)
            yield from range(300)

        def hang(ctx: ToolContext, n: int, runs: Annotated[list, Provide(session)]):
            runs.append(n)
            while not ctx.cancelled:
                time.sleep(0.005)

        async def hang_later(n: int, runs: Annotated[list, Provide(async_session)]):
            runs.append(n)
            await asyncio.Event().wait()

        registry = ToolRegistry([*map(documented, [pay, pay_later, flaky, report]), ReadResult])
        registry.register(pay, name="wire", requires_approval=True)
        registry.register(pay, name="in_turn", sequential=True)
        registry.register(documented(hang), timeout=0.02)
        registry.register(documented(hang_later), timeout=0.02)
        return scriptable(registry, always=[tool.name for tool in registry])

    def call(self, dice):
        """Make a plain call or a script, and give it with the (name, number) of each call in it."""
        steps = [(dice.choice(NAMES), next(self.numbers)) for _ in range(dice.choice([1, 1, 3, 5]))]
        self.forbidden |= {n for name, n in steps if name == "wire" and not is_approved(n)}
        name, n = steps[0]
        if len(steps) == 1:
            return ToolCall(name, {"n": n}, f"c{n}"), steps
        first, *others = [f"step({name}(n={n}))" for name, n in steps]
        rest = dice.choice(["\nawait ".join(others), f"asyncio.gather({', '.join(others)})"])
        code = f"{STEP}await {first}\nawait asyncio.sleep(0.002)\nawait {rest}\n'done'"
        return ToolCall("run_script", {"code": code}, f"s{n}"), steps

    def expect(self, steps):
        self.expected |= {n for name, n in steps if name not in MAY_NOT_RUN} - self.forbidden

    def check(self):
        assert [n for n, count in Counter(self.runs).items() if count > 1] == []
        assert (self.expected - set(self.runs), self.forbidden & set(self.runs)) == (set(), set())


def retry(ctx):
    if not (yield).ok and ctx.tool_name == "flaky":
        yield


async def watch(ctx, call_next):
    return await call_next()


@asynccontextmanager
async def direct(bank, executor, is_async):
    async def send(calls, **options):
        if is_async:
            return await executor.aexecute_all(calls, **options)
        return await asyncio.to_thread(executor.execute_all, calls, **options)

    async def attempt(calls, patience, **options):
        with suppress(TimeoutError, ApprovalRequired, InvalidApproval):
            await asyncio.wait_for(send(calls, **options), patience)

    async def request(dice):
        calls, steps = zip(*(bank.call(dice) for _ in range(dice.randint(1, 3))), strict=True)
        options = {"idempotency_key": dice.choice([None, calls[0].id]), "approvals": {}}
        fate = dice.choice(["calm", "calm", "cancelled", "raced", "abandoned"])
        rivals = []
        with suppress(*[InvalidApproval] * (fate != "calm")):
            while True:
                # With neither a key nor a token, the same calls would be a new request.
                if fate in ("cancelled", "raced") and any(options.values()):
                    rivals.append(asyncio.create_task(attempt(calls, dice.random() / 20, **options)))
                    await asyncio.gather(*rivals if fate == "cancelled" else ())
                try:
                    results = await send(calls, **options)
                except ApprovalRequired as pause:
                    if fate == "abandoned":
                        break
                    answers = {each.token: is_approved(each.call.arguments["n"]) for each in pause.pending}
                    options["approvals"] = options["approvals"] | answers  # some may not be spent yet
                    continue
                assert [result.call_id for result in results] == [call.id for call in calls]
                if not rivals:
                    bank.expect(itertools.chain(*steps))
                break
        await asyncio.gather(*rivals)

    yield request


@asynccontextmanager
async def over_mcp(bank, executor, mode):
    async def answer(context, params):
        n = json.loads(params.message.partition("\n")[2])["n"]
        return types.ElicitResult(action="accept" if is_approved(n) else "decline")

    async def request(dice):
        call, steps = bank.call(dice)
        with suppress(TimeoutError, MCPError):
            async with asyncio.timeout(dice.choice([None, dice.random() / 5])):
                await client.call_tool(call.name, call.arguments)
                bank.expect(steps)

    async with Client(create_server(executor), mode=mode, elicitation_callback=answer) as client:
        yield request


def census(bank):
    gc.collect()
    process = psutil.Process()
    return {
        "providers": len(bank.entered) - len(bank.left),
        "threads": threading.active_count(),
        "workers": len(process.children()),
        "files": process.num_fds(),
        "calls": sum(type(each) is CallState for each in gc.get_objects()),
    }


@pytest.mark.parametrize(
    ("route", "option", "stores"),
    [
        (direct, False, "file"),
        (direct, True, "memory"),
        (over_mcp, "auto", "file"),
        (over_mcp, "legacy", "memory"),
    ],
    ids=["sync", "async", "mcp", "legacy mcp"],
)
def test_nothing_runs_twice_and_nothing_is_left(route, option, stores, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("toolkit"), "disabled", True)  # pytest would keep the tracebacks
    bank, dice = Bank(), random.Random(SEED)
    path = tmp_path / "db" if stores == "file" else ":memory:"
    executor = ToolExecutor(
        bank.registry,
        max_result_chars=500,
        middleware=[retry] if stores == "file" else [watch, retry],
        approval_store=ApprovalStore(path),
        result_store=ResultStore(path),
    )

    async def load(rounds):
        async with route(bank, executor, option) as request:
            for _ in range(rounds):
                await asyncio.gather(*(request(random.Random(dice.random())) for _ in range(8)))

    def settled(limits):
        # A cancellation ends a worker, so first bring the idle ones back to their full number.
        executor.execute_all([ToolCall("run_script", {"code": "await asyncio.sleep(0.3)"})] * 2)
        deadline = time.monotonic() + 20
        while (now := census(bank)) and time.monotonic() < deadline:
            if all(now[key] <= limits[key] for key in limits):
                break
            time.sleep(0.2)
        return now

    before = census(bank)
    # This starts the loop for async tools, which lasts.
    executor.execute("pay_later", {"n": next(bank.numbers)})
    asyncio.run(load(1))
    warm = settled({"providers": 0, "threads": before["threads"] + 1, "calls": before["calls"]})
    blocks = sys.getallocatedblocks()
    asyncio.run(load(ROUNDS))
    limits = warm | {"providers": 0, "workers": before["workers"] + 4, "calls": before["calls"]}
    now = settled(limits)
    bank.check()
    assert bank.expected
    assert {key: now[key] for key in limits if now[key] > limits[key]} == {}
    assert sys.getallocatedblocks() - blocks < 5000 + 3 * next(bank.numbers)  # the bank keeps its numbers
