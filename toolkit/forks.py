"""What `os.fork` needs of a library with threads, since the child gets only the thread that forked."""

import os
from collections.abc import Callable
from threading import RLock


def after_fork(callback: Callable[[], object]) -> None:
    """Have every forked child call `callback` first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


def fork_safe_lock() -> RLock:
    """Make a lock that a fork waits for, so that no child finds it held. It is never freed."""
    lock = RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
