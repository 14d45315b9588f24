"""What an idempotency key costs on each store, with every write on disk before the call goes on.

The files are in the temporary folder: set TMPDIR to time another disk. The server is on loopback.
"""

import multiprocessing
import statistics
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

from tests.benchmarks.harness import Job, require, time_calls
from tests.postgres import running_server

CALLS = 300  # of each process
PROCESSES = 4


@contextmanager
def store_path(kind):
    if kind == "PostgreSQL":
        with running_server() as server:
            yield server.url
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield ":memory:" if kind == "memory" else str(Path(folder, "results.db"))


def double(number: int) -> int:
    """Doubles a number.

    Args:
        number: The number.
    """
    return 2 * number


def caller(path):
    """Give a function that makes one call with a key, and returns the seconds that it took."""
    from toolkit import ResultStore, ToolExecutor, ToolRegistry

    executor = ToolExecutor(ToolRegistry([double]), result_store=ResultStore(path))

    def call(key):
        start = time.perf_counter()
        result = executor.execute("double", '{"number": 2}', idempotency_key=key)
        seconds = time.perf_counter() - start
        require(result.content == "4", result)
        return seconds

    call(uuid4().hex)  # connects
    return call


def one_call(library, kind, keys):
    """The median, since the best of many writes would flatter a disk."""
    with store_path(kind) as path:
        call = caller(path)
        return {"s": statistics.median(map(call, keys))}


def new_store(library, kind):
    from toolkit import ResultStore

    with store_path(kind) as path:
        return time_calls(ResultStore, [(path, "ann")], lambda store, *_: store.scope == "ann")


def keep_calling(path, barrier):
    call = caller(path)
    barrier.wait(120)
    for _ in range(CALLS):
        call(uuid4().hex)
    barrier.wait(120)


def many_processes(library, kind):
    """The wall time over all their calls. One over it is the calls a second."""
    spawn = multiprocessing.get_context("spawn")
    barrier = spawn.Barrier(PROCESSES + 1)
    with store_path(kind) as path:
        processes = [spawn.Process(target=keep_calling, args=(path, barrier)) for _ in range(PROCESSES)]
        for process in processes:
            process.start()
        barrier.wait(120)
        start = time.perf_counter()
        barrier.wait(120)
        seconds = time.perf_counter() - start
        for process in processes:
            process.join()
    return {"s": seconds / (PROCESSES * CALLS)}


def job(title, measure, kind, **options):
    return Job(f"{title}, {kind}", partial(measure, kind=kind, **options), ("toolkit",))


SHARED = ("SQLite", "PostgreSQL")
JOBS = [
    *(job("a call with no key", one_call, kind, keys=[None] * CALLS) for kind in ("memory", *SHARED)),
    *(
        job("a call with a new key", one_call, kind, keys=[*map(str, range(CALLS))])
        for kind in ("memory", *SHARED)
    ),
    *(job("a repeat", one_call, kind, keys=["same"] * CALLS) for kind in ("memory", *SHARED)),
    *(job("four processes, time for each call", many_processes, kind) for kind in SHARED),
    *(job("make a store", new_store, kind) for kind in SHARED),
]
