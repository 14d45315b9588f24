"""All that the shell shows. A terminal gets each turn drawn live, and a pipe the answers as plain text."""

import io
import json
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from math import inf
from threading import Event, Thread
from time import monotonic
from typing import Any

from toolkit.chat.keys import without_keys
from toolkit.chat.markdown import SafeMarkdown, split_finished
from toolkit.context import ToolContext
from toolkit.errors import needs_extra
from toolkit.locks import Lock
from toolkit.messages import ToolResult

with needs_extra("chat"):
    from prompt_toolkit.application import Application, run_in_terminal
    from rich.console import Console, Group
    from rich.live import Live
    from rich.segment import SegmentLines
    from rich.spinner import Spinner
    from rich.text import Text

Context = ToolContext[Any]
_PREVIEW_CHARS = 8000  # of a block that is still growing, which is drawn again and again
_REDRAW_SECONDS = 0.25


class Screen:
    """`can_ask` says that a person is at the keyboard."""

    def __init__(self, escape_controls: Callable[[str], str], *, can_ask: bool) -> None:
        self.can_ask = can_ask
        self._clean: Callable[[str], str] = lambda text: escape_controls(without_keys(text))
        self._out, self._errors = (
            Console(file=file, force_terminal=file.isatty()) for file in (sys.stdout, sys.stderr)
        )
        self._is_live = self._out.is_terminal
        self._notes = self._out if self._is_live else self._errors
        self._pending_text = ""  # the end of the model's text
        self._split_due = 0.0
        self._progress: dict[Context, str] = {}
        self._running: dict[Context, float] = {}  # each call, and when its progress is next due
        self._spinner = Spinner("dots")
        # A redraw during a print erases the printed line, so both take this lock. rich's own thread
        # would redraw without it, which is why `auto_refresh` is off.
        self._drawing = Lock()
        self.prompt: Application[str] | None = None
        self._live = Live(
            console=self._out,
            get_renderable=self._live_view,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def say(self, text: str) -> None:
        self._print(self._out, text, "")

    def note(self, text: str, style: str = "dim") -> None:
        self._print(self._notes, text, style)

    def print_error(self, message: str) -> None:
        self._print(self._errors, f"toolkit: {self.brief(message, 1000)}", "red")

    def brief(self, text: str, width: int = 200) -> str:
        """Make one line of text. Keys go first, since half a key would not be found."""
        line = " ".join(without_keys(text).split())
        return line if len(line) <= width else line[:width] + "…"

    def _print(self, console: Console, text: str, style: str) -> None:
        with self._drawing:
            console.print(Text(self._clean(text), style), soft_wrap=True)

    def for_prints(self) -> io.TextIOWrapper:
        """Return a stand-in for stdout and stderr, since tools print and log what a model gave them."""
        return io.TextIOWrapper(
            _PrintsToNotes(self._note_above_prompt), "utf-8", "backslashreplace", line_buffering=True
        )

    def _note_above_prompt(self, text: str) -> None:
        """A tool that was stopped may print or log while the next line is being typed."""
        prompt = self.prompt
        if prompt and prompt.is_running and (loop := prompt.loop):
            with suppress(RuntimeError):  # the prompt has just ended
                loop.call_soon_threadsafe(run_in_terminal, lambda: self.note(text), context=prompt.context)
                return
        self.note(text)

    # The model's text

    @contextmanager
    def turn(self) -> Iterator[None]:
        ended = Event()
        try:
            if self._is_live:
                self._resume()
                Thread(target=self._redraw_until, args=[ended], daemon=True).start()
            yield
        finally:
            ended.set()
            self._progress.clear()
            self._running.clear()
            self._pause()

    def _redraw_until(self, ended: Event) -> None:
        while not ended.wait(_REDRAW_SECONDS):
            self._redraw()

    def _redraw(self) -> None:
        with self._drawing:
            if self._live.is_started:
                self._live.refresh()

    def _resume(self) -> None:
        with self._drawing:
            self._live.start(refresh=True)

    def _pause(self) -> None:
        try:
            self._end_text()  # first, or the next start would erase as many lines as the text had
        finally:
            with self._drawing:
                self._live.stop()

    def stream(self, text: str) -> None:
        self._pending_text += text
        if not self._is_live and "\n" in text:
            lines, _, self._pending_text = self._pending_text.rpartition("\n")
            self._print_answer(lines.removesuffix("\r"))
        elif "\n" in text and monotonic() >= self._split_due:
            finished, self._pending_text = split_finished(self._pending_text)
            self._split_due = monotonic() + 0.25  # parsing a long list at each of its lines is quadratic
            if finished:
                self._print_answer(finished)
                self._out.line()

    def _end_text(self) -> None:
        text, self._pending_text = self._pending_text, ""
        if text:
            self._print_answer(text)

    def _print_answer(self, text: str) -> None:
        if self._is_live:
            with self._drawing:
                self._redraw()  # or the text would also be drawn below itself
                self._out.print(SafeMarkdown(text, self._clean))
        else:
            print(self._clean(text), file=self._out.file, flush=True)

    def _live_view(self) -> Group:
        lines = self._out.render_lines(
            SafeMarkdown(self._pending_text[-_PREVIEW_CHARS:], self._clean), pad=False
        )
        rows = [Text(self._clean(row), "dim") for row in self._progress.copy().values()]
        room = max(self._out.height - len(rows) - 2, 1)  # what scrolls off the top cannot be redrawn
        return Group(SegmentLines(lines[-room:], new_lines=True), *rows, self._spinner)

    # Tool calls

    def show_call(self, ctx: Context) -> Generator[None, ToolResult, ToolResult]:
        """A middleware."""
        self._end_text()
        self.note(f"→ {self.brief(ctx.tool_name)}({self.brief(', '.join(_arguments(ctx)))})", "cyan")
        self._running[ctx] = 0
        result = yield
        self._progress.pop(ctx, None)
        if self._running.pop(ctx, None) is not None:  # its turn may have been stopped
            mark, style = ("✓", "dim") if result.ok else ("✗", "red")
            self.note(f"{mark} {self.brief(f'{result.name}: {result.content}')}", style)
        return result

    def show_progress(self, ctx: Context, message: str, done: float | None, total: float | None) -> None:
        row = self._progress[ctx] = f"… {ctx.tool_name}: {self.brief(message)}{_count(done, total)}"
        if monotonic() >= self._running.get(ctx, inf):
            self._running[ctx] = monotonic() + 1
            if self._is_live:
                self._redraw()
            else:
                self.note(row)

    def approve(self, ctx: Context) -> bool:
        self._end_text()
        if not self.can_ask:
            self.note(f"'{ctx.tool_name}' needs approval, and there is nobody to ask.", "yellow")
            return False
        self._pause()
        with suppress(ImportError):  # what was typed before the question is no answer to it
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        self.note("\n  ".join([f"{ctx.tool_name} needs approval:", *_arguments(ctx)]), "yellow")
        self._notes.print(Text(f"Run {ctx.tool_name}? [y/N] ", "bold"), end="")
        answer = sys.stdin.readline()
        if self._is_live:
            self._resume()
        return answer.strip().lower() in ("y", "yes")


def _count(done: float | None, total: float | None) -> str:
    if done is None:
        return ""
    return f" ({done:.10g})" if total is None else f" ({done:.10g}/{total:.10g})"


class _NumberText(str):
    """A number as the model wrote it, which a float would round."""

    __repr__ = str.__str__


def _arguments(ctx: Context) -> list[str]:
    """The arguments from their JSON, since a type's own repr may hide a part, and then the defaults."""
    given = json.loads(ctx.repaired_json, parse_float=_NumberText)
    values = given | {name: value for name, value in ctx.arguments.items() if given.get(name) is None}
    return [f"{name if name.isidentifier() else repr(name)}={value!r}" for name, value in values.items()]


class _PrintsToNotes(io.BytesIO):
    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note

    def write(self, data: Any) -> int:
        self._note(bytes(data).decode(errors="replace").rstrip("\r\n"))
        return len(data)

    def fileno(self) -> int:
        return 2  # for a tool that hands its stdout to a child process
