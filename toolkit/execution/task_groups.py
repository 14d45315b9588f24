"""Before Python 3.13, a `TaskGroup` whose task fails can leave its parent marked as cancelled.

That looks just like a cancellation that a tool has swallowed, unless one sees where it was caught.
"""

from collections.abc import Coroutine, Generator
from types import coroutine
from typing import Any


@coroutine
def count_false_cancellations(step: Coroutine[Any, Any, Any]) -> Generator[Any, Any, int]:
    """Await a step, and return how many such marks it has left."""
    count = 0
    thrown: BaseException | None = None
    while True:
        try:
            awaited = step.send(None) if thrown is None else step.throw(thrown)
        except StopIteration:
            return count + _ended_in_its_group(thrown)
        count += _ended_in_its_group(thrown)
        try:
            thrown = None
            yield awaited
        except BaseException as error:
            thrown = error


def _ended_in_its_group(error: BaseException | None) -> bool:
    catcher = error.__traceback__.tb_frame if error is not None and error.__traceback__ else None
    if catcher is None or catcher.f_globals.get("__name__") != "asyncio.taskgroups":
        return False
    return bool(catcher.f_locals["self"]._parent_cancel_requested)
