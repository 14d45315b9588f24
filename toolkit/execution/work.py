"""The handle on something that runs elsewhere: in a thread, a task or a pool."""

from collections.abc import Callable
from threading import TIMEOUT_MAX, Lock
from typing import Any


class Work:
    """Done once the work has really ended, which for a thread may be long after its timeout.

    Unlike a future, no waiter can mark it done, and its error may be a `CancelledError` or a `SystemExit`.
    """

    is_task = False

    def __init__(self, stop: Callable[[], object] | None = None) -> None:
        self.done = False
        self.error: BaseException | None = None
        self._value: Any = None
        self._stop = stop
        self._callbacks: list[Callable[[Work], object]] = []

    def stop(self) -> None:
        """Ask the work to end early, where it can."""
        if stop := self._stop:
            stop()

    def end(self, value: Any = None, error: BaseException | None = None) -> None:
        self._value, self.error, self._stop = value, error, None
        self.done = True
        self._call_back()

    def when_done(self, callback: Callable[["Work"], object]) -> None:
        self._callbacks.append(callback)
        if self.done:
            self._call_back()

    def _call_back(self) -> None:
        """Two threads may be here at once. Each callback is popped, and so called, by only one."""
        while self._callbacks:
            try:
                callback = self._callbacks.pop()
            except IndexError:
                return
            callback(self)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the work has ended or the time is up, and say whether it has ended."""
        if not self.done:
            gate = Lock()
            gate.acquire()
            self.when_done(lambda _: gate.release())
            gate.acquire(timeout=-1 if timeout is None else min(timeout, TIMEOUT_MAX))
        return self.done

    def outcome(self) -> Any:
        """Block until the work has ended, then return its value or raise its error."""
        self.wait()
        if self.error is not None:
            raise self.error
        return self._value
