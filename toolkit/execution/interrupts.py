"""Tells an interrupt, which propagates, from a tool's own exception, which is that call's failure."""

import signal
from collections.abc import Coroutine, Generator
from itertools import pairwise
from traceback import walk_tb
from types import FrameType
from typing import Any

from toolkit.define.invoke import written_function


class Abandoned(BaseException):
    """Ends a call in another thread or task, once its caller has gone."""


def is_from_outside(error: BaseException) -> bool:
    """Say whether an exception is Ctrl-C, or an exit that a signal handler raised in the middle of a tool."""
    if isinstance(error, Exception):
        return False
    if isinstance(error, KeyboardInterrupt | Abandoned):
        return True
    return any(_is_signal_handler(frame, outer) for outer, frame in pairwise(_frames(error)))


def _is_signal_handler(frame: FrameType, outer: FrameType) -> bool:
    """A handler is installed or, if it has just removed itself, has the interrupted frame as an argument."""
    installed = filter(callable, map(signal.getsignal, signal.valid_signals()))
    if any(getattr(written_function(handler), "__code__", None) is frame.f_code for handler in installed):
        return True
    values = [*frame.f_locals.values()]
    starred = [item for value in values if type(value) is tuple for item in value]
    return any(value is outer for value in values + starred)


def replaced_by(error: BaseException) -> BaseException | None:
    """Give the exception that was on its way out of the same code when this one was raised."""
    earlier = error.__context__
    if earlier and earlier.__traceback__ and earlier.__traceback__.tb_frame in _frames(error):
        return earlier
    return None  # any other context is one that the caller is handling


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in walk_tb(error.__traceback__)]


class FalseCancellations:
    """Awaits a coroutine, and counts the times that it leaves its task wrongly marked as cancelled.

    Before Python 3.13, a `TaskGroup` can do that when one of its tasks fails. The mark looks just like a
    cancellation that a tool has swallowed, and only the group's private state tells the two apart.
    """

    count = 0

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, Any, Any]:
        thrown: BaseException | None = None
        while True:
            try:
                awaited = self._coroutine.send(None) if thrown is None else self._coroutine.throw(thrown)
            except StopIteration as done:
                return done.value
            finally:
                self.count += thrown is not None and _was_its_groups_own(thrown)
            try:
                thrown = None
                yield awaited
            except BaseException as error:
                thrown = error


def _was_its_groups_own(cancellation: BaseException) -> bool:
    catcher = cancellation.__traceback__.tb_frame if cancellation.__traceback__ else None
    if catcher is None or catcher.f_globals.get("__name__") != "asyncio.taskgroups":
        return False
    return bool(catcher.f_locals["self"]._parent_cancel_requested)
