"""The shell in a real pseudo-terminal, seen through a terminal emulator."""

import os
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pexpect
import pyte
import pytest

from tests.chat.home import project  # noqa: F401
from tests.loopback import Call, Loopback, Reply

TOOLS = str(Path(__file__).with_name("shell_tools.py")) + ":tools"
UP, TAB, CTRL_C, CTRL_D = "\x1b[A", "\t", "\x03", "\x04"


class Terminal:
    def __init__(self, server, flags):
        self.server, self.raw, self.screen = server, "", pyte.HistoryScreen(80, 24, history=1000)
        self.stream = pyte.Stream(self.screen)
        command = ["-m", "toolkit", "chat", TOOLS, "--model", "m", "--base-url", server.base_url("openai")]
        environment = os.environ | {"TERM": "xterm-256color"}
        self.child = pexpect.spawn(sys.executable, [*command, *flags], env=environment, encoding="utf-8")
        self.screen.write_process_input = self.type = self.child.send

    @property
    def text(self):
        """What a person would see, with all that has scrolled away."""
        gone = ["".join(line[x].data for x in range(80)) for line in self.screen.history.top]
        return "\n".join(line.rstrip() for line in [*gone, *self.screen.display]).strip()

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text
            with suppress(pexpect.TIMEOUT):
                data = self.child.read_nonblocking(65536, 0.1)
                self.raw += data
                self.stream.feed(data)

    def see(self, text):
        self.until(lambda: text in self.text)

    def ready(self, after=""):
        self.until(lambda: after in self.text and self.text.endswith("\n>"))

    def status(self):
        with suppress(pexpect.EOF):
            self.until(lambda: False)
        return self.child.wait()


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(*replies, flags=()):
            terminal = Terminal(stack.enter_context(Loopback(*replies)), flags)
            stack.callback(terminal.child.close, force=True)
            if "-p" not in flags:
                terminal.ready()
            return terminal

        yield start


def payment(memo="rent"):
    return Call("pay", {"amount": "5", "memo": memo})


def test_markdown_is_drawn_once_and_whole(start):
    items = [f"Item {number}." for number in range(40)]
    code = [f"x{number} = 1" for number in range(40)]
    table = f"|a|b|\n|-|-|\n|{'q' * 100}|z|"
    answer = "\n\n".join(["**Bold**", *items, "```py", *code, "```", table, "End."])
    terminal = start(Reply(answer), Reply("Again."))
    terminal.type("Hi\r")
    terminal.ready("End.")
    terminal.type("More\r")
    terminal.ready("Again.")
    lines = [line.strip() for line in terminal.text.splitlines()[1:] if line.strip()]
    assert lines[:82] == ["> Hi", "Bold", *items, *code]
    assert lines[-4:] == ["End.", "> More", "Again.", ">"]
    assert terminal.text.count("q") == 100
    terminal.type(CTRL_D)
    assert terminal.status() == 0


def test_history_outlives_the_shell_and_commands_complete(start):
    terminal = start(Reply("One."))
    terminal.type("Remember me\r")
    terminal.ready("One.")
    terminal.type("/exit\r")
    assert terminal.status() == 0
    terminal = start(Reply("Two."))
    terminal.type("/cont")
    terminal.see("/continue")
    terminal.type(TAB)
    terminal.see("> /continue")
    terminal.type("\r")
    terminal.ready("Restored")
    for line in ("/continue", "/exit", "Remember me"):
        terminal.type(UP)
        terminal.until(lambda line=line: terminal.text.endswith(f"> {line}"))
    terminal.type("\r")
    terminal.ready("Two.")
    sent = [message["content"] for message in terminal.server.requests[0]["messages"][1:]]
    assert sent == ["Remember me", "One.", "Remember me"]


def test_text_shows_as_it_streams_and_ctrl_c_stops_only_the_turn(start):
    terminal, release = start(Reply("Early words, then the rest"), Reply("Still here.")), threading.Event()
    usual = terminal.server.RequestHandlerClass

    class Stalling(usual):
        def answer(self, status, content_type, text):
            super().answer(status, content_type, "\n\n".join(text.split("\n\n")[:4]) + "\n\n")
            release.wait()

    terminal.server.RequestHandlerClass = Stalling
    try:
        terminal.type("Hi\r")
        terminal.see("Early words")
        terminal.type(CTRL_C)
        terminal.ready("Stopped.")
    finally:
        release.set()
    terminal.server.RequestHandlerClass = usual
    terminal.type("unsent" + CTRL_C)
    terminal.ready("unsent")
    terminal.type("There?\r")
    terminal.ready("Still here.")
    assert terminal.server.requests[1]["messages"][-1]["content"] == "There?"


@pytest.mark.parametrize("calls", [1, 2])
def test_progress_shows_and_ctrl_c_stops_a_tool(start, calls):
    batches = [Reply(calls=[Call("wait") for _ in range(calls)]) for _ in range(2)]
    terminal = start(*batches, Reply("Done."))
    terminal.type("Copy\r")
    terminal.see("… wait: copying (1/4)")
    terminal.type(CTRL_C)
    terminal.ready("Stopped.")
    if calls > 1:  # they run in threads, which go on
        terminal.ready("Stopped.\n" + "Tool 'wait' succeeded after its caller had stopped waiting\n" * calls)
    Path("go").touch()
    terminal.type("Again\r")
    terminal.ready("Done.")
    assert terminal.text.count("✓ wait: copied") == calls
    assert "interrupted" in terminal.server.requests[1]["messages"][-2]["content"]


def test_a_redraw_erases_nothing_that_parallel_tools_print(start):
    words = [f"word{number}" for number in range(150)]
    terminal = start(Reply(calls=[Call("echo", {"text": word}) for word in words]), Reply("Done."))
    terminal.type("Hi\r")
    terminal.ready("Done.")
    expected = [line for word in words for line in (f"→ echo(text='{word}')", word, f"✓ echo: {word}")]
    shown = terminal.text.partition("> Hi\n")[2].partition("\nDone.")[0]
    assert sorted(shown.splitlines()) == sorted(expected)


def test_an_approval_shows_the_true_and_whole_arguments(start):
    memo = "w" * 3000 + "\r\x1b[2K\u200b\nEnd"
    terminal = start(Reply("Paying.", calls=[payment(memo), payment()]), Reply("Paid once."))
    terminal.type("Pay\r")
    terminal.see("Run pay? [y/N]")
    shown = f"Paying.pay needs approval:  amount='5'  memo={memo!r}  urgent=TrueRun pay?"
    assert shown in terminal.text.replace("\n", "")
    terminal.type("y\r")
    terminal.until(lambda: terminal.text.count("[y/N]") == 2)
    terminal.type("\r")
    terminal.ready("Paid once.")
    assert "Run pay? [y/N] y" in terminal.text
    assert Path("paid").read_text() == "5;"


def test_a_yes_typed_early_approves_nothing_and_ctrl_c_is_a_no(start):
    terminal = start(Reply(calls=[Call("wait")]), Reply(calls=[payment()]))
    terminal.type("Pay\r")
    terminal.see("copying")
    terminal.type("y\r")
    Path("go").touch()
    terminal.see("[y/N]")
    terminal.type(CTRL_C)
    terminal.ready("Stopped.")
    assert not Path("paid").exists()


def test_one_turn_asks_nobody_and_ctrl_c_ends_it(start):
    terminal = start(Reply(calls=[payment()]), Reply(calls=[Call("wait")]), flags=["-p", "Pay"])
    terminal.see("copying")
    terminal.type(CTRL_C)
    assert terminal.status() == 130
    assert "nobody to ask" in terminal.text
    assert not terminal.screen.cursor.hidden
    assert not Path("paid").exists()


def test_text_from_a_model_or_a_tool_stays_text(start):
    # The server sends five characters at a time, so each sequence is split between chunks.
    escapes = "abc\x1b]0;title\x07\x1b[2J\x9b2J\u202e"
    literal = [
        "[red]x[/red] [/oops] :smile:",
        "<b>List<int></b>",
        "<!-- aside -->",
        "2*3*4 + 2**3**2",
        "[a]: http://b.test",
    ]
    links = [
        "[docs](http://c.test/d)",
        "![pic](http://e.test/f)",
        "<http://g.test/%1b%5b2J>",
        "&#x202e;&#27;[2J",
    ]
    calls = [Call("echo", {"text": escapes + literal[0]}), Call("crash", {"text": escapes}), Call(escapes)]
    terminal = start(Reply(calls=calls), Reply("\n\n".join([escapes, *literal, *links, "End."])))
    terminal.type("Hi\r")
    terminal.ready("End.")
    assert [each for each in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e") if each in terminal.raw] == []
    assert "OSError: abc\\u001b]0;title" in terminal.text
    assert {*literal, "docs (http://c.test/d)", "!pic (http://e.test/f)"} < {*terminal.text.splitlines()}
