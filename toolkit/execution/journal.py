"""The record of a batch in the result store, by which a repeat or a resume runs no call a second time.

Each call has an entry. It is missing until the tool is about to start, then says "started", and at last
holds the result. A script that waits for an approval has its state there.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import sleep
from typing import Any, NamedTuple

from toolkit.errors import CallRefused, InvalidApproval, OutcomeUnknown
from toolkit.execution.approvals import answer_from_json, answer_to_json
from toolkit.execution.backends import Backend
from toolkit.execution.call import CallState, log_error
from toolkit.execution.concurrency import finish_at_exit, in_thread
from toolkit.execution.interrupts import Abandoned
from toolkit.execution.serialize import as_read, is_text
from toolkit.execution.stores import Records, ResultStore, digest, new_id
from toolkit.locks import Lock
from toolkit.messages import Answer, File, Image, PendingApproval, ToolCall, ToolResult
from toolkit.validation.parse import canonical_arguments

_STARTED = b"started"
_ENDED = b"ended"  # with a result that has not passed the middleware, and so is not kept
_RETRY_SECONDS = (0.2, 0.5, 1, 2, 4, 8, 15, 30)


class Pause(NamedTuple):
    """Where a script has stopped for an approval."""

    waiting: list[ToolCall]  # its next calls, none of which has run
    ran: list[ToolResult]
    state: Any  # the script's own, as JSON data


class Paused(BaseException):
    """Takes a pause out through the middleware, which must not mistake it for a failure."""

    def __init__(self, pause: Pause, undecided: list[CallState]) -> None:
        self.pause = pause
        self.undecided = undecided


class Journal:
    """Without a key, it is written only if a script pauses. Its methods block."""

    def __init__(self, store: ResultStore, calls: list[CallState], key: str | None) -> None:
        if not (key is None or (isinstance(key, str) and key)):
            raise ValueError("'idempotency_key' must be text, and not empty.")
        self.store = store
        self.id = new_id()  # a key that has expired and comes again is a new request
        self.expires = store.expiry()
        self.has_key = key is not None
        self.is_stored = False
        self.earlier_answers: dict[str, Answer] = {}  # given before a pause, for calls that may not have run
        self._key = key
        self._calls = calls
        self._entries = [Entry(self, call) for call in calls]
        self._fingerprint = digest(json.dumps([_fingerprint(call) for call in calls]))  # before any edit

    def load(self, answers: Mapping[str, Answer]) -> dict[str, Answer]:
        """Find what an earlier request has done. Return the answers, with those given before a pause."""
        own_id = self.id
        with self.store.transaction() as records:
            if any(call.is_script for call in self._calls):
                for token in answers:
                    self._load_pause(records, token)
            if self._key:
                header = records.setdefault(
                    ("key", self._key), json.dumps(self._header).encode(), self.expires
                )
                if not self._continue(json.loads(header)):
                    raise ValueError("This idempotency key was used for other calls. Nothing has run.")
            if self.id != own_id:
                for entry in self._entries:
                    entry.load(records)
        return {**self.earlier_answers, **answers}

    def _load_pause(self, records: Records, token: str) -> None:
        if pause := records.get(("pause", token)):
            header, earlier = json.loads(pause)
            if not self._continue(header):
                raise InvalidApproval.because("other_call")
            self.earlier_answers |= {token: answer_from_json(each) for token, each in earlier.items()}

    def save_pause(self, pending: list[PendingApproval], answers: Mapping[str, Answer]) -> None:
        """Write all that a resume needs, under each token that may come with it."""
        if not self.is_stored:
            self.expires = self.store.expiry()
        value = json.dumps([self._header, {token: answer_to_json(each) for token, each in answers.items()}])
        with self.store.transaction() as records:
            for entry in self._entries:
                entry.save_for_resume(records)
            for item in pending:
                records.swap(("pause", item.token), None, value.encode(), self.expires)

    @property
    def ran(self) -> list[ToolResult]:
        """The results of the calls that have run, those within a paused script included."""
        results: list[ToolResult] = []
        for call, entry in zip(self._calls, self._entries, strict=True):
            if call.pause:
                results += call.pause.ran
            elif call.result and (call.runs or entry.held):
                results.append(call.result)
        return results

    @property
    def _header(self) -> list[Any]:
        return [self.id, self.expires, self._fingerprint]

    def _continue(self, header: list[Any]) -> bool:
        """Become the journal that has this header, unless that is of another request."""
        id, expires, fingerprint = header
        if fingerprint != self._fingerprint or (self.is_stored and id != self.id):
            return False
        self.id, self.expires, self.is_stored = id, expires, True
        for call, entry in zip(self._calls, self._entries, strict=True):
            call.entry = entry
        return True


class Entry:
    """One call's record."""

    def __init__(self, journal: Journal, call: CallState) -> None:
        self.held: bytes | None = None  # what the record held before this request
        self.replayed: ToolResult | None = None  # from a request that got to the call first, after the load
        self._journal = journal
        self._call = call
        self._is_claimed = False
        self._is_closed = False
        self._lock = Lock()  # a caller who leaves may release the claim while it is being made

    def load(self, records: Records) -> None:
        self.held = records.get(self._name)
        if self.held is None:
            return
        data = {} if self.held in (_STARTED, _ENDED) else json.loads(self.held)
        if "state" in data:
            waiting = [ToolCall(*each) for each in data["waiting"]]
            self._call.pause = Pause(waiting, list(map(result_from_json, data["ran"])), data["state"])
        else:
            self._call.result = self._replay(self.held)

    async def claim(self, backend: Backend) -> ToolResult | None:
        """Take the right to run the tool. If another request has it, give this call's result."""
        if self._call.tool and self._call.tool.is_safe_to_repeat:
            return None
        try:
            result: ToolResult | None = await backend.call(self._claim)
        except OSError as cause:  # not raised, or the other calls of the batch would lose their results
            log_error("A call of tool %r could not be recorded", self._call.tool_name, cause)
            error = CallRefused("The call could not be recorded, so it did not run. You may try it again.")
            error.__cause__ = cause
            return self._call.failure(f"Error: {error}", error)
        if self._is_closed:  # a middleware has left this run behind, and a repeat would not know of it
            raise Abandoned
        return result

    def release(self) -> None:
        """The tool has not started after all, so a repeat may run it."""
        with self._lock:
            self._is_closed = True
        if self._is_claimed:
            with suppress(OSError), self._journal.store.transaction() as records:  # it then stays unknown
                if self.held:
                    records.swap(self._name, _STARTED, self.held, self._journal.expires)
                else:
                    records.delete(self._name)

    def record(self, result: ToolResult | None) -> None:
        """Keep the result or, for None, that the call has ended. A store that fails is tried again."""
        value = _ENDED if result is None else json.dumps(result_to_json(result)).encode()

        def write() -> None:
            with self._journal.store.transaction() as records:
                for old in (_STARTED, _ENDED):  # a retry may succeed after the first run has ended late
                    if records.swap(self._name, old, value, self._journal.expires):
                        break

        try:
            write()
        except OSError as error:
            log_error("The result of tool %r could not be recorded yet", self._call.tool_name, error)
            finish_at_exit(in_thread(lambda: _retry(write)))

    def save_for_resume(self, records: Records) -> None:
        call = self._call
        if call.pause and call.undecided:
            waiting = [[each.name, each.arguments, each.id] for each in call.pause.waiting]
            data = {
                "waiting": waiting,
                "ran": [*map(result_to_json, call.pause.ran)],
                "state": call.pause.state,
            }
        elif call.result and call.runs and not self._journal.is_stored:
            data = result_to_json(call.result)
        else:
            return
        records.swap(self._name, _STARTED, json.dumps(data).encode(), self._journal.expires)

    @property
    def _name(self) -> tuple[str, str, str]:
        return "call", self._journal.id, self._call.position

    def _claim(self) -> ToolResult | None:
        with self._lock:
            if self._is_closed or self._is_claimed:  # a middleware may start two runs at once
                return None
            with self._journal.store.transaction() as records:
                if not records.swap(self._name, self.held, _STARTED, self._journal.expires):
                    self.replayed = self._replay(records.get(self._name) or _STARTED)
                    return self.replayed
            self._is_claimed = True
        return None

    def _replay(self, value: bytes) -> ToolResult:
        call = self._call
        data = {} if value in (_STARTED, _ENDED) else json.loads(value)
        if "content" in data:
            return result_from_json(data | {"call_id": call.id, "name": call.name}, call.echo)
        state = "is still running or was interrupted"
        if value == _ENDED:
            state = "has ended, but its result was not kept"
        error = OutcomeUnknown(
            f"An earlier request started this call, which {state}. It was not run again. "
            "The call may have taken effect. Check before you repeat it."
        )
        return call.failure(f"Error: {error}", error)


def _retry(write: Callable[[], None]) -> None:
    for seconds in _RETRY_SECONDS:
        sleep(seconds)
        with suppress(OSError):
            return write()


def _fingerprint(call: CallState) -> list[str]:
    """A call's id is left out, since a model that is asked again makes up new ones."""
    if call.arguments is not None:
        return [call.tool_name, canonical_arguments(call.text)]
    sent = call.raw_arguments
    with suppress(TypeError, ValueError, ArithmeticError, RecursionError):
        text = sent if isinstance(sent, str) else json.dumps(sent or {})
        return [call.tool_name, canonical_arguments(text)]
    return [call.tool_name, ""]


def result_to_json(result: ToolResult) -> dict[str, Any]:
    return {
        "call_id": result.call_id,
        "name": result.name,
        "content": result.content,
        "ok": result.ok,
        "is_text": is_text(result.value),
        "is_unknown": isinstance(result.error, OutcomeUnknown),
        "was_cut": result.was_cut,
        "images": [[b64encode(each.data).decode(), each.media_type] for each in result.images],
        "files": [[b64encode(each.data).decode(), each.media_type, each.name] for each in result.files],
    }


def result_from_json(data: dict[str, Any], echo: Mapping[str, Any] | None = None) -> ToolResult:
    content = data["content"]
    result = ToolResult(
        data["call_id"],
        data["name"],
        content,
        value=as_read(content, data["is_text"]) if data["ok"] else None,
        images=tuple(Image(b64decode(encoded), *rest) for encoded, *rest in data["images"]),
        error=OutcomeUnknown(content) if data["is_unknown"] else None,
        ok=data["ok"],
        files=tuple(File(b64decode(encoded), *rest) for encoded, *rest in data["files"]),
        echo=echo,
    )
    return result.marked_as_cut() if data["was_cut"] else result
