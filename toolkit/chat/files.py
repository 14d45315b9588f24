"""Reads and writes the shell's files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_CHARS = 1_000_000


class ShellError(Exception):
    """Something for the user to put right. Its text is the whole message."""


@contextmanager
def file_errors(path: Path, action: str = "read") -> Iterator[None]:
    """Turn a failure into a message that names the file and the cause."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ShellError(f"Cannot {action} {path}: it is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise ShellError(f"Cannot {action} {path}: {getattr(error, 'strerror', None) or error}") from error


def read_text(path: Path) -> str:
    """Read a file that a person wrote."""
    with file_errors(path), path.open(encoding="utf-8-sig") as file:
        text = file.read(MAX_CHARS + 1)
        if len(text) > MAX_CHARS:
            raise ValueError(f"it has more than {MAX_CHARS:,} characters.")
        return text


def write_text(path: Path, text: str, *, mode: int = 0o600, newline: str = "\n") -> None:
    """Replace a file in one step, so that it is whole whenever the process dies."""
    descriptor, draft = tempfile.mkstemp(".tmp", dir=path.parent)
    try:
        with open(descriptor, "w", encoding="utf-8", newline=newline) as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.chmod(draft, mode)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
