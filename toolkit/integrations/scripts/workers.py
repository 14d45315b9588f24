"""The processes that run the sandbox. A script has one to itself, and a few are kept for the next ones."""

import atexit
import json
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from toolkit.errors import ToolError, needs_extra
from toolkit.locks import Lock, after_fork

with needs_extra("scripts"):
    from pydantic_monty import (
        Monty,
        MontyCrashedError,
        MontyError,
        MontyRuntimeError,
        MontySyntaxError,
        MontyTypingError,
    )

_MAX_IDLE = 2
_CHECK_SECONDS = 10
_idle: list["Worker"] = []
_inherited: list["Worker"] = []
_first_process: list[int] = []  # the process that has started pydantic-monty's threads


class ScriptError(ToolError):
    """The script cannot go on. The message is for the model."""


class Checker:
    """The type checker, in a session that lasts. A new one takes 15 ms to load Python's stubs, and then 1."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._session: Any = None

    def complaints(self, stubs: str, code: str) -> list[dict[str, Any]]:
        """Give the checker's report on some code. None of the code runs."""
        # The undefined name makes every check fail, and the session keeps nothing of one that fails.
        before = f"_nothing_runs\n{stubs}"
        try:
            report = self._report(before + code)
        except MontyCrashedError:  # its process may have been killed while it was idle
            report = self._report(before + code)
        found, lines_before = json.loads(report), before.count("\n")
        for each in found:
            for place in (each["location"], each["end_location"]):
                place["row"] -= lines_before
        return [each for each in found if each["location"]["row"] > 0]

    def _report(self, source: str) -> str:
        if self._session is None:
            pool = self._resources.enter_context(_pool(request_timeout=_CHECK_SECONDS))
            self._session = self._resources.enter_context(
                pool.checkout(type_check=True, type_check_format="json")
            )
        try:
            self._session.feed_run(source)
        except MontyTypingError as error:
            return error.display()
        except MontySyntaxError, MontyRuntimeError:
            pass  # the run will say what is wrong
        except BaseException:
            self.close()
            raise
        return "[]"

    def close(self) -> None:
        self._session = None
        self._resources.close()


class Worker:
    """A process for one script at a time, and one that checks it."""

    def __init__(self) -> None:
        self.checker = Checker()
        self._resources = ExitStack()
        self.pool = self._resources.enter_context(_pool())
        self.pid: int | None = None  # while a script runs
        self.is_killed = False
        self._lock = Lock()

    def kill(self) -> None:
        """Stop the running script, from any thread."""
        with self._lock, suppress(OSError):
            if self.pid:
                self.is_killed = True
                os.kill(self.pid, signal.SIGTERM)

    def script_has_ended(self) -> None:
        with self._lock:
            self.pid = None

    def close(self) -> None:
        self.checker.close()
        self._resources.close()


@contextmanager
def _pool(request_timeout: float | None = None) -> Iterator[Monty]:
    """A pool of one process, since a pool of several would keep all that it has ever needed."""
    with ExitStack() as stack:
        try:
            pool = stack.enter_context(Monty(max_processes=1, request_timeout=request_timeout))
        except (OSError, RuntimeError, MontyError) as error:
            raise ScriptError("The sandbox could not be started.") from error
        yield pool


@contextmanager
def borrow_worker() -> Iterator[Worker]:
    _first_process[:] = _first_process or [os.getpid()]
    if _first_process != [os.getpid()]:  # it would wait for those threads forever
        raise ScriptError("Scripts cannot run here: this process was forked from one that had run some.")
    try:
        worker = _idle.pop()
    except IndexError:
        worker = Worker()
    try:
        yield worker
    finally:
        if worker.is_killed or len(_idle) >= _MAX_IDLE:
            worker.close()
        else:
            _idle.append(worker)


@atexit.register
def _close_idle_workers() -> None:
    while _idle:
        _idle.pop().close()


@after_fork
def _leave_to_parent() -> None:
    _inherited.extend(_idle)  # freeing them here would end the parent's processes
    _idle.clear()
