"""A folder that the file tools cannot leave. All their access to the disk goes through it."""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from toolkit.errors import ToolError

MAX_BYTES = 50_000_000
MAX_PATH = 4_096
_UNDECODED = re.compile(r"[\udc80-\udcff]")  # how Python keeps the bytes of a name that it cannot decode


class NotText(ToolError):
    """A file that is not UTF-8."""


class Root:
    def __init__(self, folder: str | os.PathLike[str], hidden: bool) -> None:
        self._hidden = hidden
        self._folder = Path(os.path.realpath(folder))
        if not self._folder.is_dir():
            raise NotADirectoryError(f"There is no folder {os.fspath(folder)!r}.")

    def _is_barred(self, name: str) -> bool:
        """Hidden files are barred by default, since `.env` and `.git` often hold keys and passwords."""
        return name.startswith(".") and not self._hidden

    def name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()

    def locate(self, name: str) -> Path:
        """Give the real path of something that exists inside."""
        if len(name) > MAX_PATH:
            raise ToolError("The path is too long.")
        with _explained(name):
            # The first pass gives one error for any path outside, so the model cannot learn what exists
            # there. It stops resolving at a symlink loop, so a strict pass checks again.
            for strict in (False, True):
                path = Path(os.path.realpath(self._folder / name, strict=strict))
                if not path.is_relative_to(self._folder):
                    raise ToolError(f"{name!r} is outside the root folder. Give a path relative to it.")
                if any(map(self._is_barred, path.relative_to(self._folder).parts)):
                    raise ToolError(f"{name!r} is hidden, and hidden files are not offered.")
        return path

    def open(self, name: str) -> TextIO:
        """Give a file's text, with its line endings as they are. All of it is known to be UTF-8."""
        path = self.locate(name)
        with _explained(name):
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):  # merely opening a pipe or a device can block
                kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
                raise ToolError(f"{name!r} is {kind}.")
            if status.st_size > MAX_BYTES:
                raise ToolError(f"{name!r} is larger than {MAX_BYTES:,} bytes.")
            with path.open("rb") as file:
                data = file.read(8_192)
                if b"\0" in data:
                    raise NotText(f"{name!r} is not UTF-8 text: it has a zero byte (binary or UTF-16).")
                data += file.read()
        try:
            data.decode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            byte = data[error.start]
            raise NotText(f"{name!r} is not UTF-8 text: line {line} has the byte {byte:#x}.") from None
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")

    def walk(self, name: str, skipped: list[str], *, deep: bool) -> Iterator[Path]:
        """Yield a file, or what a folder holds, in order. It enters no link and no hidden folder.

        `skipped` gets the reason for each folder that cannot be entered, and each name that cannot be given.
        """
        start = self.locate(name)
        waiting = self._children(start) if os.path.isdir(start) else [start]
        while waiting:
            path = waiting.pop()
            if self._is_barred(path.name):
                continue
            if _UNDECODED.search(path.name):  # the model could not send it back
                skipped.append(f"The name {self.name(path)!r} is not UTF-8.")
                continue
            try:
                target = self.locate(self.name(path)) if os.path.islink(path) else path
            except ToolError:  # the link leads outside, or nowhere
                continue
            yield path
            if not deep or path.name.startswith(".") or not os.path.isdir(target):
                continue
            if target == path:
                try:
                    waiting += self._children(path)
                except ToolError as error:
                    skipped.append(str(error))
            elif not (target.is_relative_to(start) or start.is_relative_to(target)):
                skipped.append(f"{self.name(path)!r} is a link to a folder. Give it as 'path'.")

    def _children(self, folder: Path) -> list[Path]:
        with _explained(self.name(folder)):
            return sorted(folder.iterdir(), reverse=True)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Tell the model the cause without the system's own text, which has the root's absolute path."""
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is not a valid path"
        raise ToolError(f"Cannot read {name!r}: {cause}.") from None
