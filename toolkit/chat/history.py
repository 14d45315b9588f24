"""What the shell keeps about a project's folder, outside it: conversations, and the lines typed."""

import hashlib
import json
import os
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolkit.chat.files import ShellError, file_errors, write_text
from toolkit.chat.keys import without_keys
from toolkit.errors import needs_extra

with needs_extra("chat"):
    import platformdirs
    from prompt_toolkit.history import FileHistory

VERSION = 1


class Conversations:
    """Only writes to a file that it has named itself, so it cannot destroy another shell's conversation."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        name = hashlib.sha256(os.fsencode(self._folder)).hexdigest()[:24]
        self.place = platformdirs.user_data_path("toolkit", appauthor=False) / "chat" / name
        self.start()

    def start(self) -> None:
        """Save to a new file from now on."""
        self.path = self.place / f"{uuid.uuid4().hex}.json"

    def save(self, provider: str, messages: list[dict[str, Any]]) -> None:
        saved = {"version": VERSION, "folder": str(self._folder), "provider": provider, "messages": messages}
        with file_errors(self.path, "save the conversation to"):
            self.place.mkdir(0o700, parents=True, exist_ok=True)
            write_text(self.path, without_keys(json.dumps(saved)))

    def restore(self, provider: str) -> list[dict[str, Any]]:
        """Return the messages that were saved last, in any shell."""
        with file_errors(self.place):
            path = max(self.place.glob("*.json"), key=lambda each: each.stat().st_mtime_ns, default=None)
        if path is None:
            raise ShellError("No conversation has been held in this folder.")
        with file_errors(path, "restore"):
            held_with, messages = _read(path)
        if held_with != provider:  # messages are in the provider's own format, with its signatures
            advice = f"To continue it, use --provider {held_with}."
            raise ShellError(f"The last conversation was held with '{held_with}', not '{provider}'. {advice}")
        if path != self.path:
            self.start()
        return messages


def _read(path: Path) -> tuple[str, list[dict[str, Any]]]:
    match json.loads(path.read_bytes()):
        case {"version": int(version)} if version > VERSION:
            raise ValueError(
                f"it has format version {version}, and this toolkit reads {VERSION}. Upgrade it."
            )
        case {"version": 1, "provider": str(provider), "messages": list(messages)}:
            if all(isinstance(message, dict) for message in messages):
                return provider, messages
    raise ValueError("it is not a saved conversation.")


class InputHistory(FileHistory):
    def __init__(self, place: Path) -> None:
        self._path = place / "input"
        super().__init__(self._path)

    def store_string(self, string: str) -> None:
        if re.match(r"\s*/(config\s+set|.*=)", string):  # an attempt to set a key must not leave it here
            return
        with suppress(OSError):  # saving the conversation, in the same folder, reports the cause
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
            super().store_string(without_keys(string))
