"""Tells whether the client's base URL is a server of an operation."""

import re
from collections.abc import Iterable
from typing import Any

from toolkit.integrations.openapi.document import Document, Fields

_DEFAULT_PORT = re.compile(r"^(http://[^/]*):80(?=/|$)|^(https://[^/]*):443(?=/|$)")
_VARIABLE = re.compile(r"\{([^{}]*)\}")


class Servers:
    """A base URL that the document does not list, such as a proxy's, stands for its first server.

    Args:
        document: Lists the main servers.
        base_url: The client's.
        overrides: The `servers` of each operation that has its own.
    """

    def __init__(self, document: Document, base_url: Any, overrides: Iterable[Any]) -> None:
        self._origin = f"{base_url.scheme}://{base_url.netloc.decode()}"
        self._base = self._origin + base_url.path.rstrip("/")
        main = _listed(document.root.get("servers"))
        self._first = _url(main[0]) if main else ""
        self._is_main_server = any(map(self._matches_client, main))
        # The client is for a server that only some operations have, such as one for uploads.
        self._is_side_server = not self._is_main_server and any(
            "://" in _url(server) and self._matches_client(server)
            for own in overrides
            for server in _listed(own)
        )

    def check(self, own: Any) -> None:
        """Raise `ValueError` unless an operation with these `servers` may be sent to the base URL."""
        servers = _listed(own)
        if not servers:
            if self._is_side_server and "://" in self._first:
                raise ValueError(f"its server is {self._first!r}, which is not the client's base URL.")
            return
        stands_for_first = not (self._is_main_server or self._is_side_server)
        if (stands_for_first and self._first in map(_url, servers)) or any(
            map(self._matches_client, servers)
        ):
            return
        url = _url(servers[0])
        raise ValueError(f"it has a server of its own, {url!r}, which is not the client's base URL.")

    def _matches_client(self, server: Fields) -> bool:
        url = _url(server)
        if url.startswith("//"):
            url = self._origin.partition("//")[0] + url
        elif "://" not in url and not url.startswith("{"):  # it is relative to where the document is served
            url = f"{self._origin}/{url.lstrip('./')}".rstrip("/")
        url = _DEFAULT_PORT.sub(r"\1\2", url)
        return url == self._base or _template_matches(
            url, _as_fields(server.get("variables")), self._base.lower()
        )


def _listed(servers: Any) -> list[Fields]:
    return [each for each in servers if isinstance(each, dict)] if isinstance(servers, list) else []


def _as_fields(node: Any) -> Fields:
    return node if isinstance(node, dict) else {}


def _url(server: Fields) -> str:
    return str(server.get("url")).rstrip("/")


def _template_matches(template: str, variables: Fields, url: str) -> bool:
    """Say whether some values of a template's variables turn it into a URL."""
    rests = {url}  # what may be left of the URL after the pieces so far
    for index, piece in enumerate(_VARIABLE.split(template)):
        variable = _as_fields(variables.get(piece))
        choices: Any = variable.get("enum") if index % 2 else [piece]  # every second piece is a variable
        is_free = not isinstance(choices, list)
        if is_free:
            choices = [variable.get("default")]
        texts = [str(each).lower() for each in choices]
        after = {rest.removeprefix(text) for rest in rests for text in texts if rest.startswith(text)}
        if is_free:  # it may also be any one label of a host, or segment of a path
            after |= {rest[end:] for rest in rests for end in range(1, len(re.split("[./]", rest)[0]) + 1)}
        rests = after
    return "" in rests
