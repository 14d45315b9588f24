import asyncio
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.tools import both_ways, documented
from toolkit import (
    OutcomeUnknown,
    ToolBase,
    ToolCall,
    ToolContext,
    ToolError,
    ToolExecutor,
    ToolRegistry,
    ToolTimeout,
)


class Awkward(ToolError):
    def __init__(self, seat, reason):
        super().__init__(f"{seat} is {reason}")


class Where(ToolBase):
    """Says where it runs."""

    async def run(self, ctx: ToolContext):
        await asyncio.sleep(0)
        ctx.progress("here")
        return [os.getpid(), ctx.data]


@documented
def count(n: int):
    yield from range(n)


@documented
def fail(how: str):
    if how == "result":
        return threading.Lock()
    raise Awkward("4A", "taken") if how == "awkward" else OSError("pw=plum")


@documented
def note(path: Path, wait_for: Path | None = None):
    with path.open("a") as file:
        file.write(f"{os.getpid()}\n")
    if wait_for:
        until(wait_for.exists)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


REGISTRY = ToolRegistry([Where, count, fail, note])


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, set_as_default=False
    ) as client:
        yield client


@pytest.fixture(scope="module", params=["processes", "dask"])
def pool(request):
    if request.param == "dask":
        yield request.getfixturevalue("cluster").get_executor()
    else:
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
            yield processes


@both_ways
def test_calls_run_elsewhere_and_failures_come_back_one_by_one(run, pool):
    calls = [ToolCall("fail", {"how": how}) for how in ("awkward", "plain", "result")]
    calls += [ToolCall("Where"), ToolCall("count", {"n": "3"}), ToolCall("count", {"n": "x"})]
    awkward, plain, result, where, counted, invalid = run(
        ToolExecutor(REGISTRY, pool=pool), calls, context="ann"
    )
    assert awkward.content == "Error: 4A is taken\nPlease fix your mistakes."
    assert plain.content == "Error: OSError\nThe call may have taken effect. Check before you repeat it."
    assert "in fail" in plain.error.__notes__[0]
    assert isinstance(result.error, OutcomeUnknown)
    assert where.value[0] != os.getpid()
    assert (where.value[1], counted.content, invalid.ok) == ("ann", "[0,1,2]", False)


def test_identical_calls_both_run(pool, tmp_path):
    ToolExecutor(REGISTRY, pool=pool).execute_all(
        [ToolCall("note", {"path": str(tmp_path / "runs")}, "c1")] * 2
    )
    assert len((tmp_path / "runs").read_text().split()) == 2


def test_a_thread_pool_keeps_progress_and_a_queued_call_that_times_out_never_starts(tmp_path):
    events, release = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        executor = ToolExecutor(
            REGISTRY, pool=pool, on_progress=lambda ctx, message, *_: events.append(message)
        )
        assert executor.execute("Where").ok
        pool.submit(release.wait, 10)
        assert isinstance(
            executor.using(timeout=0.05).execute("note", {"path": str(tmp_path / "runs")}).error, ToolTimeout
        )
        release.set()
    assert (events, list(tmp_path.iterdir())) == (["here"], [])


@pytest.mark.parametrize("fate", ["killed", "retired"])
def test_a_lost_dask_worker_runs_no_call_twice(cluster, tmp_path, fate):
    cluster.wait_for_workers(2)
    runs, release = tmp_path / "runs", tmp_path / "release"
    others = [tmp_path / f"other{n}" for n in range(4)]
    calls = [ToolCall("note", {"path": str(runs), "wait_for": str(release)})]
    calls += [ToolCall("note", {"path": str(path)}) for path in others]

    def first_goes_first(ctx):
        """Keeps the victim busy from the start, so that it holds no other call's result."""
        until(lambda: ctx.arguments["wait_for"] or runs.exists())
        yield

    executor = ToolExecutor(REGISTRY, pool=cluster.get_executor(), middleware=[first_goes_first])
    with ThreadPoolExecutor(1) as caller:
        batch = caller.submit(executor.execute_all, calls)
        until(lambda: runs.exists() and runs.read_text())
        victim = int(runs.read_text())
        if fate == "killed":
            os.kill(victim, signal.SIGKILL)
        else:
            workers = [address for address, pid in cluster.run(os.getpid).items() if pid == victim]
            cluster.retire_workers(workers, close_workers=True)
        lost, *rest = batch.result(90)
    release.touch()
    assert lost.content == "Error: The call of 'note' was lost in its worker. It may have taken effect."
    assert all(result.ok for result in rest)
    assert [len(path.read_text().split()) for path in (runs, *others)] == [1] * 5
