"""Runs a call on a Dask cluster, at most once.

Dask merges equal tasks, and runs one again when its worker is lost. Tools have side effects, so each call
has a ticket of its own: an event on the scheduler, which the first run clears.
"""

from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex
from typing import Any

from distributed import Event
from distributed.protocol.pickle import dumps  # it takes lambdas, and what a notebook defines

__all__ = ["Ticket", "dumps"]


class Ticket:
    def __init__(self, pool: Any) -> None:
        # Private attributes: a pool has no public way to its client, and its own futures never end if a
        # worker dies while its result is being fetched.
        self._client, self._options = pool._client, pool._kwargs
        self._name = f"toolkit-{token_hex(16)}"
        self._event = _event(self._name, self._client)
        self._is_withdrawn = False

    def run(self, function: Callable[[], bytes]) -> bytes:
        try:
            self._event.set()
            if self._is_withdrawn:
                raise InterruptedError("The call was withdrawn.")
            return bytes(self._client.submit(_run_once, self._name, function, **self._options).result())
        finally:
            self.withdraw()

    def withdraw(self) -> None:
        self._is_withdrawn = True
        with suppress(Exception):  # a scheduler that is gone must not cost us a result in hand
            self._event.clear()


def _run_once(ticket: str, function: Callable[[], bytes]) -> bytes:
    event = _event(ticket, None)
    if not event.is_set():
        raise InterruptedError("The call has already started once, or was withdrawn.")
    event.clear()
    return function()


def _event(name: str, client: object) -> Any:
    return Event(name, client)  # type: ignore[no-untyped-call]
