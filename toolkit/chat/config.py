"""The shell's settings: flags come first, then the local file, the global file and the defaults."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from toolkit.chat.apis import APIS
from toolkit.chat.files import ShellError, file_errors, read_text, write_text
from toolkit.chat.keys import without_keys
from toolkit.errors import needs_extra

with needs_extra("chat"):
    import platformdirs
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

KEYS = ("model", "provider", "base_url", "system", "system_file", "root", "max_tools", "strict")
LOCAL_KEYS = ("model", "system", "max_tools")  # a local file comes with any cloned repository
_PATH_KEYS = {"root", "system_file"}
_LOCAL_RULE = f"a local config may set only {', '.join(LOCAL_KEYS)}."
_LINK_RULE = "a local config may not be, or lie behind, a symbolic link."


class Config:
    """`ignored` has a message for each thing in the local file that was left out."""

    def __init__(self, folder: Path, flags: dict[str, Any]) -> None:
        self.paths = {
            "local": folder / ".toolkit" / "config.toml",
            "global": platformdirs.user_config_path("toolkit", appauthor=False) / "config.toml",
        }
        self.ignored: list[str] = []
        default_prompt = read_text(Path(__file__).with_name("system_prompt.md"))
        self._layers: dict[str, dict[str, Any]] = {
            "flag": _checked({key: flags[key] for key in KEYS if flags.get(key) is not None}),
            "local": self._load("local"),
            "global": self._load("global"),
            "default": dict.fromkeys(KEYS) | {"provider": "openai", "system": default_prompt},
        }

    def __getitem__(self, key: str) -> Any:
        return self._layers[self.source(key)][key]

    def source(self, key: str) -> str:
        return next(name for name, layer in self._layers.items() if key in layer)

    def set(self, scope: str, key: str, text: str) -> None:
        """Write one value as a person types it, or with no text remove it. The rest of the file stays."""
        path = self.paths[scope]
        values = {key: _typed(key, text)} if text else {}
        if scope == "local" and self._is_linked():
            raise ShellError(f"Cannot write {path}: {_LINK_RULE}")
        if without_keys(text) != text:
            raise ShellError("That value holds an API key, and keys come from the environment alone.")
        _check_key(key)
        if scope == "local" and key not in LOCAL_KEYS and values:
            raise ShellError(f"Cannot set '{key}' here: {_LOCAL_RULE} Use /config set global.")
        _checked(values)
        if key in _PATH_KEYS and values and not values[key].startswith("~"):
            values[key] = os.path.abspath(values[key])  # the next shell may start in another folder
        document = _parse(path)  # afresh, since an editor or another shell may have changed it
        if values:
            document.update(values)
        else:
            document.pop(key, None)
        layer = self._layer(scope, document)
        with file_errors(path, "write"):
            path = path.resolve()  # a global file is often a link into a repository of dotfiles
            path.parent.mkdir(parents=True, exist_ok=True)
            mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
            newline = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
            write_text(path, document.as_string(), mode=mode, newline=newline)
        self._layers[scope] = layer

    def _is_linked(self) -> bool:
        return any(map(os.path.islink, (self.paths["local"], self.paths["local"].parent)))

    def _load(self, scope: str) -> dict[str, Any]:
        path = self.paths[scope]
        if scope == "local" and self._is_linked():
            self.ignored.append(f"Ignoring {path}: {_LINK_RULE}")
            return {}
        return self._layer(scope, _parse(path))

    def _layer(self, scope: str, document: tomlkit.TOMLDocument) -> dict[str, Any]:
        path, values = self.paths[scope], document.unwrap()
        if scope == "local":
            barred = [key for key in values if key not in LOCAL_KEYS]
            self.ignored = [f"Ignoring '{key}' in {path}: {_LOCAL_RULE}" for key in barred]
            values = {key: values[key] for key in LOCAL_KEYS if key in values}
        try:
            return _checked(values)
        except ShellError as error:
            raise ShellError(f"In {path}: {error}") from error


def _parse(path: Path) -> tomlkit.TOMLDocument:
    with file_errors(path):
        try:
            return tomlkit.parse(read_text(path) if path.exists() else "")
        except TOMLKitError as error:
            raise ValueError(f"it is not valid TOML: {error}") from error


def _typed(key: str, text: str) -> Any:
    """Text needs no quotes, but may have them."""
    with suppress(TOMLKitError, ValueError):
        if key in ("max_tools", "strict") or text.startswith(('"', "'")):
            return tomlkit.value(text).unwrap()
    return text


def _checked(values: dict[str, Any]) -> dict[str, Any]:
    """Check one layer, and put the content of its `system_file` in the place of its `system`."""
    for key, value in values.items():
        _check_key(key)
        if rule := _broken_rule(key, value):
            raise ShellError(f"'{key}' must be {rule}.")  # never the value, which may hold a secret
    values = values | {key: os.path.expanduser(values[key]) for key in values.keys() & _PATH_KEYS}
    if "root" in values and not os.path.isdir(values["root"]):
        raise ShellError(f"'root' must be a folder, and '{values['root']}' is none.")
    if "system_file" in values:
        values["system"] = read_text(Path(values["system_file"]))
    return values


def _check_key(key: str) -> None:
    if key not in KEYS:
        known = f"The settings are {', '.join(KEYS)}; API keys come from the environment alone."
        raise ShellError(f"There is no setting '{key}'. {known}")


def _broken_rule(key: str, value: Any) -> str | None:
    if key == "max_tools":
        return None if type(value) is int and value >= 0 else "a whole number, 0 or more"
    if key == "strict":
        return None if type(value) is bool or value == "auto" else 'true, false or "auto"'
    if not isinstance(value, str):
        return "a string"
    if key == "provider" and value not in APIS:
        return f"one of {', '.join(APIS)}"
    if key == "base_url" and not _is_plain_url(value):
        return "an http:// or https:// address with no user, password, query or API key in it"
    return None


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
    except ValueError:
        return False
    may_hold_key = "@" in url.netloc or url.query or url.fragment or without_keys(text) != text
    return url.scheme in ("http", "https") and bool(url.hostname) and not may_hold_key
