"""One script in pydantic-monty's sandbox. It stops whenever it waits for tools, and says for which."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import StringIO
from math import inf
from textwrap import dedent
from threading import Timer
from time import monotonic
from typing import Any, NamedTuple

from toolkit.errors import needs_extra
from toolkit.integrations.scripts.check import Check
from toolkit.integrations.scripts.workers import ScriptError, Worker

with needs_extra("scripts"):
    import pydantic_monty as monty

MAX_MEMORY_BYTES = 512 * 2**20
MAX_PRINTED_CHARS = 10_000_000
_MAX_SLEEPS = 10_000
_MAX_SECONDS = 1e6  # stands for no timeout
_FENCE = re.compile(r"\s*```\w*\n(.*?)\n?```\s*", re.DOTALL)
_OWN_CODE = "<python-input-0>"  # how a traceback names the definitions that come before the script
# A call starts only once it is awaited, as it does in Python. Its JSON is parsed in the sandbox, which is
# much quicker than sending objects there. A middleware may have put text in its place.
_PRELUDE = """\
import asyncio
import json as _json
_not_awaited = []
async def _start(name, positional, keywords):
    _not_awaited.remove(name)
    outcome = _call(name, positional, keywords)
    content, is_text = outcome if type(outcome) is tuple else await outcome
    try:
        return content if is_text else _json.loads(content)
    except ValueError:
        return content
"""
_FUNCTION = """\
def {0}(*positional, **keywords):
    _not_awaited.append("{0}")
    return _start("{0}", positional, keywords)
"""
_GRACE_SECONDS = 0.1  # that a script may run past its timeout


class Request(NamedTuple):
    """A call that the script waits for."""

    future: int
    function: str
    positional: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass
class Usage:
    """What a script has done so far. It is plain data, so that it outlasts a pause."""

    printed: str = ""
    seconds: float = 0
    slept: float = 0  # of those seconds
    calls: int = 0
    sleeps: dict[str, float] = field(default_factory=dict)  # the seconds left, by future


class _Printer:
    """Takes what a script prints. It refers to little, since a cycle through the sandbox is never freed."""

    worker: Worker

    def __init__(self, earlier: str) -> None:
        self.text = StringIO()
        self.text.write(earlier)

    @property
    def is_full(self) -> bool:
        return self.text.tell() > MAX_PRINTED_CHARS

    def __call__(self, stream: str, text: str) -> None:
        self.text.write(text[: MAX_PRINTED_CHARS + 1 - self.text.tell()])
        if self.is_full:
            self.worker.kill()  # after an exception from here, the script would go on


class Sandbox:
    def __init__(self, usage: Usage, max_calls: int, timeout: float, sleep: Callable[[float], None]) -> None:
        self.usage = usage
        self.value: Any = None  # of the last expression
        self.not_awaited = ""  # names the functions that it has called in vain
        self._max_calls = max_calls
        self._timeout = timeout
        self._sleep = sleep
        self._print = _Printer(usage.printed)
        self._session: Any = None
        self._snapshot: Any = None
        self._code = ""

    @property
    def printed(self) -> str:
        return self._print.text.getvalue()

    @contextmanager
    def open(self, worker: Worker, code: str) -> Iterator[None]:
        """Whatever goes wrong in the sandbox during the block is a `ScriptError`."""
        fenced = _FENCE.fullmatch(code)
        self._code = (
            dedent(fenced[1]) if fenced else dedent(code) if code.lstrip("\n")[:1].isspace() else code
        )
        self._worker = self._print.worker = worker
        session = worker.pool.checkout(
            limits={
                "max_feed_duration_secs": min(self._timeout, _MAX_SECONDS),
                "max_memory": MAX_MEMORY_BYTES,
                "max_suspensions": 2 * (self._max_calls + _MAX_SLEEPS),
            },
            os_policy={"sleep_system_max": inf},  # or a long sleep would end early in silence
        )
        try:
            with session as self._session:
                worker.pid = self._session.worker_pid
                try:
                    yield
                finally:
                    worker.script_has_ended()
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            raise ScriptError(self._explain(error)) from error
        except monty.MontyError as error:
            is_slow = self.usage.seconds >= self._timeout
            raise (self._out_of_time() if is_slow else ScriptError("The sandbox crashed.")) from error

    def start(self, functions: list[str], stubs: str) -> None:
        """Check the script, and run it until it first needs something."""
        self._session.feed_run(_PRELUDE + "".join(map(_FUNCTION.format, functions)))
        complaints = self._worker.checker.complaints(f"import asyncio\n{stubs}", self._code)
        if errors := Check(self._code, functions, self._runs).real_errors(complaints):
            raise ScriptError("The script did not run.\n" + "\n".join(errors))
        self._snapshot = self._timed(self._session.feed_start, self._code, print_callback=self._print)

    def _runs(self, line: str) -> bool:
        try:
            self._session.feed_run(line)
        except monty.MontyRuntimeError, monty.MontySyntaxError:
            return False
        return True

    def dump(self) -> str:
        return b64encode(self._snapshot.dump()).decode()

    def load(self, dump: str) -> None:
        self._snapshot = self._session.load_snapshot(b64decode(dump), print_callback=self._print)

    def next_requests(self) -> list[Request]:
        """Run until the script can only wait for tools. Give no requests once it has ended."""
        requests: list[Request] = []
        while not isinstance(snapshot := self._snapshot, monty.MontyComplete):
            if self.usage.seconds > self._timeout:
                raise self._out_of_time()
            if isinstance(snapshot, monty.FutureSnapshot):
                if awaited := [each for each in requests if each.future in snapshot.pending_call_ids]:
                    return awaited
                self._resume(self._end_shortest_sleep(snapshot.pending_call_ids))
            elif isinstance(snapshot, monty.NameLookupSnapshot):
                self._snapshot = self._timed(snapshot.resume)  # the name is undefined
            elif snapshot.function_name == "_call":
                requests.append(self._request(snapshot))
                if "asyncio" not in self._code:  # nothing can run beside it, so it needs no future
                    return requests
                self._resume({"future": ...})
            elif snapshot.function_name == "system.async_sleep":
                self.usage.sleeps[str(snapshot.call_id)] = snapshot.args[0]
                self._resume({"future": ...})
            elif snapshot.function_name == "system.sleep":
                self._wait(snapshot.args[0])
                self._resume({"return_value": None})
            else:
                self._snapshot = self._timed(snapshot.resume_auto)  # with no mount or handler, it refuses
        self.value = snapshot.output
        listed = self._session.feed_run("f'{_not_awaited}'")
        self.not_awaited = " ".join([listed, *(each.function for each in requests)])  # tasks left behind too
        return []

    def answer(self, outcomes: dict[int, Any]) -> None:
        """Give each awaited call its `(content, is_text)`, or an exception to raise."""
        answers = {
            future: {"exception" if isinstance(outcome, Exception) else "return_value": outcome}
            for future, outcome in outcomes.items()
        }
        is_direct = isinstance(self._snapshot, monty.FunctionSnapshot)
        self._resume(answers[self._snapshot.call_id] if is_direct else answers)

    def _request(self, snapshot: Any) -> Request:
        self.usage.calls += 1
        if self.usage.calls > self._max_calls:
            raise ScriptError(f"A script may make at most {self._max_calls} calls.")
        match snapshot.args:
            case (str(function), tuple(positional), dict(keywords)):
                return Request(snapshot.call_id, function, positional, keywords)
        raise ScriptError("'_call' is not for scripts.")

    def _end_shortest_sleep(self, futures: list[int]) -> dict[int, Any]:
        left = {future: self.usage.sleeps.get(str(future), 0) for future in futures}
        shortest = min(left.values())
        self._wait(shortest)
        self.usage.sleeps = {str(future): each - shortest for future, each in left.items() if each > shortest}
        return {future: {"return_value": None} for future, each in left.items() if each <= shortest}

    def _wait(self, seconds: float) -> None:
        if self.usage.seconds + seconds > self._timeout:
            raise self._out_of_time()
        self._sleep(seconds)
        self.usage.seconds += seconds
        self.usage.slept += seconds

    def _resume(self, answer: dict[Any, Any]) -> None:
        self._snapshot = self._timed(self._snapshot.resume, answer)

    def _timed(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """The sandbox's own limit leaves out the time slept, so a script that has slept needs a timer."""
        start, timer = monotonic(), None
        if self.usage.slept > _GRACE_SECONDS:
            timer = Timer(
                min(self._timeout, _MAX_SECONDS) + _GRACE_SECONDS - self.usage.seconds, self._worker.kill
            )
            timer.start()
        try:
            return function(*arguments, **options)
        finally:
            self.usage.seconds += monotonic() - start
            if timer:
                timer.cancel()
            if self._print.is_full:
                raise ScriptError("The script printed too much: the limit is 10 MB.")

    def _out_of_time(self) -> ScriptError:
        return ScriptError(f"The script timed out: it may compute and sleep for {self._timeout:g} s.")

    def _explain(self, error: monty.MontyRuntimeError | monty.MontySyntaxError) -> str:
        message = error.display("type-msg")
        if message.startswith("TimeoutError: feed time limit"):
            message = str(self._out_of_time())
        frames = [frame for frame in error.traceback() if frame.filename != _OWN_CODE]
        if not frames:
            return message
        source = (frames[-1].source_line or "").strip()[:200]
        return f"The script failed at line {frames[-1].line}: {source}\n{message}"
