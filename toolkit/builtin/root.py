"""A folder that the file tools cannot leave. All their access to the disk goes through it."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from toolkit.errors import ToolError

MAX_BYTES = 50_000_000
MAX_PATH = 4_096


class Root:
    def __init__(self, folder: str | os.PathLike[str], hidden: bool) -> None:
        self._hidden = hidden
        self._folder = Path(os.path.realpath(folder))
        if not self._folder.is_dir():
            raise NotADirectoryError(f"There is no folder {os.fspath(folder)!r}.")

    def _is_barred(self, name: str) -> bool:
        """Keys and passwords are kept in the likes of `.env` and `.git`."""
        return name.startswith(".") and not self._hidden

    def name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()

    def locate(self, name: str) -> Path:
        """Give the real path of something that exists inside."""
        if len(name) > MAX_PATH:
            raise ToolError("The path is too long.")
        with _explained(name):
            # The lenient pass keeps secret what exists outside. It gives up at a loop, so it is not enough.
            for strict in (False, True):
                path = Path(os.path.realpath(self._folder / name, strict=strict))
                if not path.is_relative_to(self._folder):
                    raise ToolError(f"{name!r} is outside the root folder. Give a path relative to it.")
                if any(map(self._is_barred, path.relative_to(self._folder).parts)):
                    raise ToolError(f"{name!r} is hidden, and hidden files are not offered.")
        return path

    @contextmanager
    def open(self, name: str) -> Iterator[TextIO]:
        path = self.locate(name)
        with _explained(name):
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):  # merely opening a pipe or a device can block
                kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
                raise ToolError(f"{name!r} is {kind}.")
            if status.st_size > MAX_BYTES:
                raise ToolError(f"{name!r} is larger than {MAX_BYTES:,} bytes.")
            with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
                if "\0" in file.read(8_192):
                    raise ToolError(f"{name!r} is not UTF-8 text.")
                file.seek(0)
                yield file

    def walk(self, name: str, *, deep: bool) -> Iterator[Path]:
        """Yield a file, or what a folder holds, in order. It enters no link and no hidden folder."""
        start = self.locate(name)
        with _explained(name):
            waiting = sorted(start.iterdir(), reverse=True) if start.is_dir() else [start]
        while waiting:
            path = waiting.pop()
            if self._is_barred(path.name):
                continue
            if os.path.islink(path):
                with suppress(ToolError):  # it leads outside, or nowhere
                    self.locate(self.name(path))
                    yield path
                continue
            yield path
            if deep and not path.name.startswith("."):
                with suppress(OSError):  # a file, or a folder that is closed to us
                    waiting += sorted(path.iterdir(), reverse=True)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Tell the model the cause without the system's own text, which has the root's absolute path."""
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is not a valid path"
        raise ToolError(f"Cannot read {name!r}: {cause}.") from None
