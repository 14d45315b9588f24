"""Writes a parameter's value in its OpenAPI style, so that it stays a value."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from toolkit.errors import ToolError
from toolkit.validation.parse import exact_json

# The first style of each location is its default.
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
}
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
escape = partial(quote, safe="")


class Parameter(NamedTuple):
    key: str  # its name for the model
    name: str
    location: str
    style: str
    explode: bool
    as_json: bool

    def in_path(self, value: Any) -> str:
        def escaped(text: str) -> str:
            if {"/", "\\"} & set(unquote(text)):  # servers decode %2F before they route, and some twice
                raise ToolError(f"'{self.key}' is part of a path, so it cannot hold a slash.")
            return escape(text)

        if self.style == "matrix":
            pairs = self._pairs(value, escaped)
            return "".join(f";{name}={text}" if text else f";{name}" for name, text in pairs)
        mark = "." if self.style == "label" else ""
        return mark + self._joined(value, escaped, mark if mark and self.explode else ",")

    def in_query(self, value: Any) -> list[tuple[str, str]]:
        """Return escaped names and values."""
        if self.style == "deepObject" and not self.as_json:
            return _bracketed(self.name, value)
        return self._pairs(value, escape)

    def in_header(self, value: Any) -> str:
        self._check_items(value, ",")
        text = self._joined(value, str, ",")
        if not (text.isascii() and text.isprintable() and text == text.strip()):
            raise ToolError(f"'{self.key}' is a header: one line of ASCII text, with no space at its ends.")
        return text

    def _pairs(self, value: Any, escaped: Callable[[str], str]) -> list[tuple[str, str]]:
        name = escape(self.name)
        if self.explode and not self.as_json and isinstance(value, dict | list):
            named = value.items() if isinstance(value, dict) else [(self.name, value)]
            return [
                (escaped(key), escaped(_text(item)))
                for key, member in named
                for item in (member if isinstance(member, list) else [member])
                if member is not None
            ]
        if delimiter := _DELIMITERS.get(self.style):
            self._check_items(value, delimiter)
        return [(name, self._joined(value, escaped, escape(delimiter) if delimiter else ","))]

    def _joined(self, value: Any, escaped: Callable[[str], str], delimiter: str) -> str:
        if self.as_json:
            return escaped(re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], exact_json(value)))
        if isinstance(value, dict):
            link = "=" if self.explode else delimiter
            return delimiter.join(escaped(key) + link + escaped(_text(it)) for key, it in value.items())
        return delimiter.join(
            escaped(_text(item)) for item in (value if isinstance(value, list) else [value])
        )

    def _check_items(self, value: Any, delimiter: str) -> None:
        items = [*value, *value.values()] if isinstance(value, dict) else value
        if isinstance(items, list) and not self.as_json and any(delimiter in _text(it) for it in items):
            raise ToolError(f"The items of '{self.key}' are joined by {delimiter!r}, so none can hold it.")


def _bracketed(name: str, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict):
        return [pair for key, member in value.items() for pair in _bracketed(f"{name}[{key}]", member)]
    if isinstance(value, list):
        return _bracketed(name, dict(enumerate(value)))
    return [] if value is None else [(escape(name), escape(_text(value)))]


def _text(value: Any) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # JSON Schema takes 12.0 for an integer, but a server that reads text does not
    return value if isinstance(value, str) else exact_json(value)
