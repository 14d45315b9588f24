"""Signals, exit and fork. Each case is a program of its own, so that none can harm the test run."""

import logging
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

from tests.tools import both_ways, executor_of
from toolkit import ToolCall, ToolTimeout

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX signals and fork")

ROOT = Path(__file__).parents[2]
START = """
import asyncio, os, signal, sys, threading, time
from toolkit import *
signal.signal(signal.SIGINT, signal.default_int_handler)

def executor_of(*functions, tool={}, **options):
    registry = ToolRegistry()
    for function in functions:
        function.__doc__ = "Does it."
        registry.register(function, **tool)
    return ToolExecutor(registry, **options)
"""


def python(*arguments, timeout=60):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, cwd=ROOT)


def program(source, *arguments):
    return python("-c", START + textwrap.dedent(source), *arguments)


@pytest.mark.parametrize(
    "handler",
    [
        "lambda *_: sys.exit(7)",
        "functools.partial(lambda code, *_: sys.exit(code), 7)",
        "lambda number, frame: (signal.signal(number, signal.SIG_DFL), sys.exit(7))",
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        "executor_of(work).execute('work')",
        "executor_of(work, timeout=30).execute_all([ToolCall('work')] * 2)",
        "asyncio.run(executor_of(blocking).aexecute('blocking'))",
        "asyncio.run(executor_of(blocking).aexecute_all([ToolCall('blocking')] * 2))",
        "executor_of(lambda: 1, tool={'name': 'one'}, middleware=[hook]).execute('one')",
    ],
)
def test_an_exit_from_a_signal_handler_propagates(handler, call):
    done = program(f"""
        import functools
        signal.signal(signal.SIGTERM, {handler})
        first = threading.Lock()
        def work():
            if first.acquire(blocking=False):
                time.sleep(0.05)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
            time.sleep(0.1)
        async def blocking(): work()
        def hook(ctx):
            work()
            yield
        {call}
    """)
    assert done.returncode == 7, done.stderr


def test_an_exit_in_a_child_task_is_that_calls_failure():
    done = program("""
        async def parse(): sys.exit(2)
        async def gather(): await asyncio.gather(parse())
        async def group():
            async with asyncio.TaskGroup() as tasks: tasks.create_task(parse())
        async def ping(): return "pong"
        executor = executor_of(gather, group, ping)
        for name in ("gather", "group"):
            print(type(executor.execute(name).error).__name__, executor.execute("ping").content)
    """)
    assert done.stdout == "SystemExit pong\n" * 2, done.stderr


@pytest.mark.parametrize(
    "leave",
    [
        "executor_of(save, timeout=0.05).execute('save')",
        "executor_of(save).execute_all([ToolCall('save'), ToolCall('other')])",
        "asyncio.run(executor_of(save).aexecute('save'))",
    ],
)
def test_at_exit_a_running_tool_gets_time_to_end(leave, tmp_path):
    source = f"""
        def save():
            with open(sys.argv[1], "w") as file:
                file.write("one ")
                time.sleep(0.1)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                time.sleep(0.3)
                file.write("two")
        {leave}
        time.sleep(10)
    """
    program(source, tmp_path / "data")
    assert (tmp_path / "data").read_text() == "one two"


@both_ways
@pytest.mark.parametrize(("error", "words"), [(None, "succeeded"), (OSError("late"), "failed")])
def test_a_call_that_ends_after_its_timeout_is_logged(run, error, words):
    release, logged, records = threading.Event(), threading.Event(), []

    def refund():
        release.wait(30)
        if error:
            raise error

    [result] = run(executor_of(refund, timeout=0.2), [ToolCall("refund")])
    assert isinstance(result.error, ToolTimeout)
    handler = logging.Handler()
    handler.emit = lambda record: "refund" in record.getMessage() and (records.append(record), logged.set())
    logging.getLogger("toolkit").addHandler(handler)
    release.set()
    logged.wait(30)
    logging.getLogger("toolkit").removeHandler(handler)
    [record] = records
    assert record.getMessage() == f"Tool 'refund' {words} after its caller had stopped waiting"
    assert (record.exc_info and record.exc_info[1]) is error


@pytest.mark.parametrize("name", ["wait", "wait_async"])
def test_a_forked_child_waits_for_no_thread_loop_or_turn_of_its_parent(name):
    done = program(f"""
        parent, started, release = os.getpid(), threading.Event(), threading.Event()
        def wait():
            if os.getpid() == parent:
                started.set()
                release.wait()
        async def wait_async(): wait()
        executor = executor_of(wait, wait_async, tool={{"sequential": True}}, timeout=40)
        executor.execute_all([ToolCall("other")] * 3)  # leaves idle threads
        threading.Thread(target=executor.execute, args=["{name}"]).start()
        started.wait()
        if not os.fork():
            signal.alarm(20)
            print([result.ok for result in executor.execute_all([ToolCall("{name}")] * 2)], flush=True)
            os._exit(0)
        os.wait()
        release.set()
    """)
    assert done.stdout == "[True, True]\n", done.stderr


def test_interrupts_at_random_moments_leave_no_later_call_hanging():
    done = python("-m", "tests.execution.interrupt_storm", 300, timeout=120)
    assert done.stdout == "300 interrupts\n", done.stderr


def test_a_token_in_memory_never_runs_its_call_in_a_forked_child():
    done = program("""
        def pay(): print("paid in", "parent" if os.getpid() == parent else "child", flush=True)
        parent, executor = os.getpid(), executor_of(pay, tool={"requires_approval": True})
        try:
            executor.execute("pay")
        except ApprovalRequired as pause:
            yes = {pause.pending[0].token: True}
        if not os.fork():
            try: executor.execute("pay", approvals=yes)
            except InvalidApproval: print("refused", flush=True)
            os._exit(0)
        os.wait()
        executor.execute("pay", approvals=yes)
    """)
    assert done.stdout == "refused\npaid in parent\n", done.stderr
