"""The processes that run the sandbox. A script has one to itself, and a few are kept for the next ones."""

import atexit
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from toolkit.errors import ToolError, needs_extra
from toolkit.locks import Lock, after_fork

with needs_extra("scripts"):
    from pydantic_monty import Monty, MontyError

_MAX_IDLE = 2
_idle: list["Worker"] = []
_inherited: list["Worker"] = []
_first_process: list[int] = []  # the process that has started pydantic-monty's threads


class ScriptError(ToolError):
    """The script cannot go on. The message is for the model."""


class Worker:
    """A pool of one process, since a pool of several would keep all that it has ever needed."""

    def __init__(self) -> None:
        try:
            self.pool = Monty(max_processes=1).__enter__()
        except (OSError, RuntimeError, MontyError) as error:
            raise ScriptError("The sandbox could not be started.") from error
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
        self.pool.__exit__(None, None, None)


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
