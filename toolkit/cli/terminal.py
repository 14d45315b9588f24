"""Output for a person: text from a model, a tool or a file must not drive the terminal."""

import re
import sys

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class UsageError(Exception):
    """A mistake in the command or in a file that it names: one line on stderr, and exit status 2."""


def inert(text: str) -> str:
    """Spell out control characters, but for tabs and line breaks. Valid JSON stays valid."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def show(text: str) -> None:
    """Print text: exactly for a pipe or a file, and made inert for a terminal."""
    print(inert(text) if sys.stdout.isatty() else text)


def complain(message: str) -> None:
    print("toolkit:", inert(" ".join(message.splitlines())), file=sys.stderr)
