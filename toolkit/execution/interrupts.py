"""Tells an interrupt, which propagates, from a tool's own exception, which is that call's failure."""

import signal
from itertools import pairwise
from traceback import walk_tb
from types import FrameType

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
