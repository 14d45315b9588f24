"""Interrupts calls at random moments, and checks after each that the next calls are answered.

For a long run: python -m tests.execution.interrupt_storm 5000
"""

import asyncio
import faulthandler
import logging
import signal
import sys
import time
from contextlib import suppress
from random import Random

from toolkit import ToolCall, ToolExecutor, ToolRegistry

HANG_SECONDS = 30


def read():
    """Returns at once."""


def write():
    """Takes a moment."""
    time.sleep(0.0001)


async def fetch():
    """Gives way once."""
    await asyncio.sleep(0)


def hook(ctx):
    return (yield)


async def async_hook(ctx, call_next):
    return await call_next()


def interrupt(executor, batch, seconds):
    try:
        # Python drops an interrupt that strikes a finalizer, so it is repeated until one arrives.
        signal.setitimer(signal.ITIMER_REAL, seconds, 1)
        while True:
            executor.execute_all(batch)
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)


async def cancel(executor, batch, seconds):
    """This is how Ctrl-C reaches async code."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                await executor.aexecute_all(batch)
                await asyncio.sleep(0)


def main(count, seed=0):
    logging.disable()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    registry = ToolRegistry([read, write, fetch])
    registry.register(write, name="write_alone", sequential=True)
    registry.register(fetch, name="fetch_alone", sequential=True)
    calls = [ToolCall(tool.name) for tool in registry]
    plain = ToolExecutor(registry)
    variants = [
        {},
        {"timeout": 60},
        {"max_concurrency": 2},
        {"middleware": [hook]},
        {"middleware": [async_hook]},
    ]
    executors = [plain.using(**options) for options in variants]
    for executor in executors:
        executor.execute_all(calls)  # so that no interrupt strikes an import

    random = Random(seed)
    for _ in range(count):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        executor, batch = random.choice(executors), random.choices(calls, k=random.choice([1, 1, 2, 5]))
        seconds = random.uniform(0.00001, 0.001)
        if random.random() < 0.75:
            interrupt(executor, batch, seconds)
        else:
            asyncio.run(cancel(executor, batch, seconds))
        results = plain.execute_all(calls)
        assert all(result.ok for result in results), results
    faulthandler.cancel_dump_traceback_later()
    print(count, "interrupts")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
