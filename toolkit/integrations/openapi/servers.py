"""Tells whether the client's base URL is a server of an operation."""

import re
from collections.abc import Iterable
from typing import Any

from toolkit.integrations.openapi.document import Document, Fields, get

_DEFAULT_PORTS = re.compile(r"^(http://[^/]*):80(?=/|$)|^(https://[^/]*):443(?=/|$)")


class Servers:
    """A base URL that the document does not list, such as a proxy's, stands for its first server."""

    def __init__(self, document: Document, base_url: Any, overrides: Iterable[Any]) -> None:
        """`overrides` has the `servers` of each operation or path that has its own."""
        self._document = document
        self._path = base_url.path.rstrip("/")
        self._origin = f"{base_url.scheme}://{base_url.netloc.decode()}"
        self._usual = [] if document.is_swagger else self._read(document.root.get("servers"))
        self._is_usual = any(map(self._is_clients, self._usual))
        self._is_an_override = not self._is_usual and any(
            self._is_clients(server) for servers in overrides for server in self._read(servers)
        )

    def check(self, own: Any) -> None:
        """Raise `ValueError` unless an operation with these `servers` may be sent to the base URL."""
        servers = self._read(own)
        if not servers:
            if self._is_an_override and self._usual and "://" in _url(self._usual[0]):
                raise ValueError(
                    f"its server is {_url(self._usual[0])!r}, which is not the client's base URL."
                )
        elif not (any(map(self._is_clients, servers)) or self._stands_for_one_of(servers)):
            raise ValueError(
                f"it has a server of its own, {_url(servers[0])!r}, which is not the client's base URL."
            )

    def _stands_for_one_of(self, servers: list[Fields]) -> bool:
        first = _url(self._usual[0]) if self._usual else ""
        return not (self._is_usual or self._is_an_override) and first in map(_url, servers)

    def _read(self, servers: Any) -> list[Fields]:
        return [each for each in servers if isinstance(each, dict)] if isinstance(servers, list) else []

    def _is_clients(self, server: Fields) -> bool:
        url = _url(server)
        if url.startswith("//"):
            url = self._origin.partition("//")[0] + url
        elif "://" not in url and not url.startswith("{"):  # it is relative to where the document is served
            url = self._origin + f"/{url.lstrip('./')}".rstrip("/")
        variables = get(server, "variables", dict[str, Any]())
        base = (self._origin + self._path).lower()
        return any(_is_filled(each, variables, base) for each in (url, _DEFAULT_PORTS.sub(r"\1\2", url)))


def _url(server: Fields) -> str:
    return str(server.get("url")).rstrip("/")


def _is_filled(template: str, variables: Fields, url: str) -> bool:
    """Say whether some values of the variables turn a template into a URL."""
    ends = {0}  # the lengths of the URL's beginnings that the pieces so far can make
    for index, piece in enumerate(re.split(r"\{([^{}]*)\}", template)):
        is_variable = index % 2 == 1
        fields = variables.get(piece) if is_variable and isinstance(variables.get(piece), dict) else {}
        assert fields is not None
        choices = get(fields, "enum", list[Any]()) if is_variable else [piece]
        texts = [str(choice).lower() for choice in choices or [fields.get("default", "")]]
        starts = ends
        ends = {start + len(text) for start in starts for text in texts if url.startswith(text, start)}
        if not choices:  # any one label of a host, or segment of a path
            ends |= {
                end
                for start in starts
                for end in range(start + 1, start + len(re.split("[./]", url[start:])[0]) + 1)
            }
    return len(url) in ends
