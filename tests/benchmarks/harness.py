"""Runs jobs, with each library in a process of its own.

A module in `libraries/` has `register(tools) -> schemas`, `call(name, arguments) -> text` and `acall`.
A module in `suites/` has a list of `JOBS`.
"""

import asyncio
import gc
import importlib
import inspect
import math
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

LIBRARIES = (
    "toolkit",
    "pydantic_ai",
    "openai_agents",
    "langchain_core",
    "fastmcp",
    "toolregistry",
    "anthropic",
)
OFFLINE = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
SECONDS_A_ROUND = 0.1


@dataclass(frozen=True)
class Job:
    """`measure(library)` runs in the library's process, and returns {"s": seconds}, {"B": bytes} or both."""

    title: str
    measure: Callable
    libraries: tuple[str, ...] = LIBRARIES
    fresh: bool = False  # Start a new process first, so that no cache is warm.
    once: bool = False  # One round is enough: the job is long, or free of noise.
    goal: float | None = None  # The ratio that the project promises.


@dataclass
class Row:
    """Each library's best figure at one job."""

    title: str
    unit: str
    goal: float | None = None
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def best_peer(self):
        return min(self.figures.keys() - {"toolkit"}, key=self.figures.get, default=None)

    @property
    def ratio(self):
        """How many times better than the best peer toolkit is."""
        if self.best_peer and self.figures.get("toolkit"):
            return self.figures[self.best_peer] / self.figures["toolkit"]
        return None


def run(jobs, libraries, rounds):
    """Return the rows, and {(job's title, library): error}. The libraries take turns, to share any noise."""
    os.environ.update(OFFLINE, PYTHONWARNINGS="ignore", PYTHONPATH=str(Path(__file__).resolve().parents[2]))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each cold start would compile its library.
    rows, failures, workers = {}, {}, {}
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        turns = [(job, name) for job in jobs for name in job.libraries if not (number and job.once)]
        for job, name in (turn for turn in turns if turn[1] in libraries):
            if job.fresh and name in workers:
                workers.pop(name).shutdown()
            if name not in workers:
                workers[name] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            try:
                measured = workers[name].submit(measure, job, name).result()
            except RuntimeError as error:
                failures[job.title, name] = error
                continue
            for unit, figure in measured.items():
                figures = rows.setdefault((job.title, unit), Row(job.title, unit, job.goal)).figures
                figures[name] = min(figure, figures.get(name, figure))
    for worker in workers.values():
        worker.shutdown()
    return list(rows.values()), failures


def measure(job, name):
    try:
        return job.measure(importlib.import_module(f"tests.benchmarks.libraries.{name}"))
    except Exception as error:
        raise RuntimeError(repr(error)) from None  # Not every exception can be pickled.


def name_of(library):
    return library.__name__.rpartition(".")[2]


def require(condition, result):
    """Guards every timing, so that a failing call is never timed as a success."""
    if not condition:
        raise ValueError(f"Wrong result: {str(result)[:300]}")


def memory():
    """The bytes that this process holds, with those of native code."""
    import psutil

    gc.collect()
    return psutil.Process().memory_info().rss


def time_once(work):
    """The seconds that `work()` takes, and its result."""
    gc.collect()
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def time_calls(function, cases, is_right):
    """The mean time of a sync or async `function(*case)`, in the best of many passes over the cases.

    Each case first runs once untimed, and must satisfy `is_right(result, *case)`.
    """

    def sync_pass(cases):
        start = time.perf_counter()
        for case in cases:
            result = function(*case)
        return time.perf_counter() - start, result

    async def async_pass(cases):
        start = time.perf_counter()
        for case in cases:
            result = await function(*case)
        return time.perf_counter() - start, result

    is_async = inspect.iscoroutinefunction(function)
    with closing(asyncio.new_event_loop()) as loop:
        one_pass = (lambda cases: loop.run_until_complete(async_pass(cases))) if is_async else sync_pass
        for case in cases:
            _, result = one_pass([case])
            require(is_right(result, *case), result)
        # A pass of a millisecond or more hides the cost of the clock.
        cases = cases * math.ceil(0.001 / one_pass(cases)[0])
        gc.collect()
        passes = []
        while sum(passes) < SECONDS_A_ROUND:
            passes.append(one_pass(cases)[0])
    return {"s": min(passes) / len(cases)}


def time_command(command, is_right):
    """The wall time of a new process, whose output `is_right`."""
    seconds, done = time_once(
        lambda: subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    )
    require(done.returncode == 0 and is_right(done.stdout), done.stderr[-300:] or done.stdout)
    return {"s": seconds}
