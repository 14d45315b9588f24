"""Writes a parameter's value in its OpenAPI style, escaped so that it cannot alter the request."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from toolkit.errors import ToolError
from toolkit.integrations.openapi.document import Fields, get
from toolkit.validation.parse import exact_json

# The first style of each location is its default.
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
}
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "ssv": " ", "pipes": "|", "tsv": "\t"}
# What `allowReserved` lets through: the reserved characters that cannot end a value in its location.
_RESERVED = {"path": "/:@!$&'()*+,;=", "query": "/:@!$'()*,;?"}
INNER_FORMATS = "innerCollectionFormats"  # a field that only the upgrade from Swagger adds
_PERCENT_ENCODED = re.compile("(%[0-9A-Fa-f]{2})")
_DECODINGS = 4  # each proxy on the way may decode a path once more

Pairs = list[tuple[str, str]]


class Parameter(NamedTuple):
    """A parameter, or a field of a form, which is written as a query parameter is."""

    key: str  # its name for the model
    name: str
    location: str
    style: str
    explode: bool
    delimiter: str
    as_json: bool
    allow_reserved: bool
    is_multi_segment: bool
    inner_delimiters: tuple[str, ...]  # of the lists within its list, which only Swagger defines

    @staticmethod
    def read(key: str, name: str, location: str, fields: Fields, *, as_json: bool = False) -> "Parameter":
        """Read a Parameter Object or an Encoding Object."""
        style = get(fields, "style", STYLES[location][0])
        if style not in STYLES[location]:
            raise ValueError(f"the {location} parameter {name!r} cannot have the style {style!r}.")
        return Parameter(
            key,
            name,
            location,
            style,
            explode=get(fields, "explode", style == "form"),
            delimiter=_DELIMITERS.get(get(fields, "collectionFormat", style), ","),
            as_json=as_json,
            allow_reserved=fields.get("allowReserved") is True,
            is_multi_segment=fields.get("x-multi-segment") is True,
            inner_delimiters=tuple(_DELIMITERS.get(each, ",") for each in fields.get(INNER_FORMATS, ())),
        )

    def in_path(self, value: Any) -> str:
        if value is None:
            text = ""
        elif self.style == "matrix":
            pairs = self._pairs(value, self._escaper(value))
            text = "".join(f";{name}={text}" if text else f";{name}" for name, text in pairs)
        else:
            mark = "." if self.style == "label" else ""
            text = mark + self._joined(value, self._escaper(value), mark if self.explode else "")
        if not {"", ".", ".."}.isdisjoint(segments(text)):
            raise ToolError(f"'{self.key}' is part of a path, so no segment of it can be empty, '.' or '..'.")
        return text

    def in_query(self, value: Any) -> Pairs:
        """Return escaped names and values."""
        return self._pairs(value, self._escaper(value))

    def in_form(self, value: Any) -> Pairs:
        """Return names and values that are still to be escaped."""
        return self._pairs(value, str)

    def in_header(self, value: Any) -> str:
        text = self._joined(value, str)
        if not re.fullmatch(r"[ -~\t]*", text) or text != text.strip():
            raise ToolError(f"'{self.key}' is a header: one line of ASCII text, with no space at its ends.")
        return text

    def _escaper(self, value: Any) -> Callable[[str], str]:
        if not self.allow_reserved:
            return lambda text: quote(text, safe="/" if self.is_multi_segment else "")
        safe = set(_RESERVED[self.location])
        if self.style == "matrix" or isinstance(value, dict | list):
            safe -= set(",;=")

        def escape(text: str) -> str:
            pieces = _PERCENT_ENCODED.split(text)
            pieces[::2] = [quote(piece, safe="".join(safe)) for piece in pieces[::2]]
            return "".join(pieces)

        return escape

    def _pairs(self, value: Any, escape: Callable[[str], str]) -> Pairs:
        if self.as_json:
            return [(escape(self.name), self._joined(value, escape))]
        if self.style == "deepObject":
            pairs = self._bracketed(self.name, value)
        elif self.explode:
            named = value.items() if isinstance(value, dict) else [(self.name, value)]
            pairs = [(name, item) for name, member in named for item in as_list(member)]
        else:
            return [(escape(self.name), self._joined(value, escape))]
        return [(escape(name), escape(self._as_text(item))) for name, item in pairs if item is not None]

    def _bracketed(self, name: str, value: Any) -> list[tuple[str, Any]]:
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if not isinstance(value, dict):
            return [(name, value)]
        if any("[" in key or "]" in key for key in value):
            raise ToolError(f"The keys of '{self.key}' are sent in brackets, so none can hold a bracket.")
        return [pair for key, member in value.items() for pair in self._bracketed(f"{name}[{key}]", member)]

    def _joined(self, value: Any, escape: Callable[[str], str], delimiter: str = "") -> str:
        if self.as_json:
            return escape(re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], exact_json(value)))
        if not isinstance(value, dict | list):
            return escape(as_text(value))
        # A comma can be told from an escaped one. Any other delimiter is escaped itself.
        delimiter = delimiter or ("," if self.delimiter == "," else escape(self.delimiter))
        members = value.items() if isinstance(value, dict) else [[item] for item in value]
        given = [member for member in members if member[-1] is not None]
        texts = [[escape(self._as_text(each)) for each in member] for member in given]
        if any(delimiter in text for member in texts for text in member):
            raise ToolError(
                f"The items of '{self.key}' are joined by {unquote(delimiter)!r}, so none can hold it."
            )
        link = "=" if self.explode else delimiter
        return delimiter.join(map(link.join, texts))

    def _as_text(self, item: Any) -> str:
        if not (self.inner_delimiters and isinstance(item, list)):
            return as_text(item)
        inner = self._replace(delimiter=self.inner_delimiters[0], inner_delimiters=self.inner_delimiters[1:])
        return inner._joined(item, str)


def segments(path: str) -> list[str]:
    """Split a path as the most lenient server would, which decodes it first and ignores `;` after dots."""
    for _ in range(_DECODINGS):
        path = unquote(path)
    parts = path.replace("\\", "/").split("/")
    return [part.partition(";")[0] if part.startswith(".") else part for part in parts]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_text(value: Any) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # JSON Schema takes 12.0 for an integer, but a server that reads text does not
    return value if isinstance(value, str) else exact_json(value)
