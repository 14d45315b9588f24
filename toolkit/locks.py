"""Locks that neither Ctrl-C nor `os.fork` can leave held."""

import os
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress


class Lock(RLock):  # type: ignore[misc]
    """On Python 3.14, a plain lock stays held if Ctrl-C strikes just as `with` has taken it."""

    def __enter__(self) -> None:  # type: ignore[override]
        try:
            self.acquire()
        except BaseException:
            self.release_if_held()
            raise

    def release_if_held(self) -> None:
        with suppress(RuntimeError):
            self.release()


def after_fork(callback: Callable[[], object]) -> None:
    """Have every forked child call `callback` first. A child gets only the thread that forked."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


def fork_safe_lock() -> Lock:
    """Make a lock that a fork waits for, so that no child finds it held. It is never freed."""
    lock = Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
