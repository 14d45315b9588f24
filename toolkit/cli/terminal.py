"""A command's input and output. Text from a model, a tool or a file must not drive the terminal."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

MAX_BYTES = 50_000_000
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class UsageError(Exception):
    """A mistake in the command or in a file that it names: one line on stderr, and exit status 2."""


def read_text(name: str) -> str:
    """Read a file that the command names, or stdin for `-`."""
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"'{name}' is larger than {MAX_BYTES:,} bytes.")
        return data.decode(json.detect_encoding(data))  # PowerShell's `>` writes UTF-16
    except OSError as error:
        raise UsageError(f"Cannot read '{name}': {error.strerror}.") from None
    except UnicodeError as error:
        raise UsageError(f"Cannot read '{name}': {error}. Save it as UTF-8.") from None


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keep stdout for the command's own output, also from child processes."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def escape_controls(text: str) -> str:
    """Spell out control characters, but for tabs and line breaks. Valid JSON stays valid."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def show(text: str) -> None:
    """Print text: exactly for a pipe or a file, and with control characters escaped for a terminal."""
    text = text.encode(errors="backslashreplace").decode()  # a lone surrogate has no UTF-8
    print(escape_controls(text) if sys.stdout.isatty() else text)


def print_error(message: str) -> None:
    print("toolkit:", escape_controls(" ".join(message.splitlines())), file=sys.stderr)


def show_line(text: str) -> None:
    """Print one line of a report. Nothing in it can start another, in a terminal or in a log."""
    show(escape_controls(" ".join(text.splitlines())))
