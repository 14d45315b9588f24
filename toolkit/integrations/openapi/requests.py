"""Builds the request that an operation's arguments become."""

import re
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urlencode

from toolkit.errors import ToolError
from toolkit.integrations.openapi.bodies import Body, JsonMedia, Media, Payload
from toolkit.integrations.openapi.credentials import Credentials, Place
from toolkit.integrations.openapi.styles import Parameter, segments

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


class RequestTemplate:
    """Says where each argument goes.

    Args:
        method: In upper case.
        path: As the document has it. To list one path twice, documents add `#label` or `?beta=true`.
    """

    def __init__(self, method: str, path: str) -> None:
        self.method = method
        self._path, _, query = path.partition("#")[0].partition("?")
        pairs = [pair for pair in query.split("&") if pair]
        self._fixed_query = [pair for pair in pairs if "{" not in pair]
        self.placeholders: list[str] = _PLACEHOLDER.findall(self._path)
        self.query_placeholders = [pair.partition("=")[0] for pair in pairs if "{" in pair]  # as in `?q={q}`
        self.parameters: list[Parameter] = []
        self.query_string: tuple[str, Media] | None = None  # the argument that is the whole query
        self.body: Body | None = None
        self.body_key: str | None = None  # the argument that is the whole body
        self.body_keys: list[str] = []  # or else those that are its properties

    @property
    def offered(self) -> set[Place]:
        return {(each.location, each.name.lower()) for each in self.parameters}

    def is_taken(self, location: str, name: str, credentials: Credentials) -> bool:
        """Say whether the path or the client sets a header or a query parameter."""
        if location == "query" and any(unquote(pair.partition("=")[0]) == name for pair in self._fixed_query):
            return True
        return credentials.is_set_by_client(location, name)

    def build(self, client: Any, credentials: Credentials, arguments: dict[str, Any]) -> Any:
        """Return httpx's request, or raise `ToolError` for a value that cannot be sent as it is."""
        payload = self._payload(arguments)
        content = payload.arguments if payload else {}
        request = client.build_request(self.method, self._fill_path(arguments), **content)
        if payload:
            request.headers["Content-Type"] = payload.content_type
        query = [quote(pair, safe="=%+,:/") for pair in self._fixed_query]
        for each in self.parameters:
            value = arguments.get(each.key)
            if (
                value is None
                or each.location == "path"
                or credentials.is_set_by_client(each.location, each.name)
            ):
                continue
            if each.location == "header":
                request.headers[each.name] = each.in_header(value)
            else:
                pairs = [*map("=".join, each.in_query(value))]
                query += self._checked(each.key, pairs, credentials)
        if self.query_string and (value := arguments.get(self.query_string[0])) is not None:
            key, media = self.query_string
            query += self._checked(key, _as_query(media, value).split("&"), credentials)
        if any(query):  # httpx's own `params` would override the client's, and escape the delimiters
            own = request.url.query.decode()
            request.url = request.url.copy_with(query="&".join(filter(None, [own, *query])).encode())
        return request

    def _fill_path(self, arguments: dict[str, Any]) -> str:
        in_path = [each for each in self.parameters if each.location == "path"]
        texts = {each.name: each.in_path(arguments.get(each.key)) for each in in_path}
        path = _PLACEHOLDER.sub(lambda found: texts[found[1]], self._path)
        if not {".", ".."}.isdisjoint(segments(path)):  # two values side by side can make one
            raise ToolError("No segment of the path can be '.' or '..'.")
        return path

    def _checked(self, key: str, pairs: list[str], credentials: Credentials) -> list[str]:
        """The keys of an exploded object become names, which must not be those of anything else."""
        others = {each.name for each in self.parameters if each.location == "query" and each.key != key}
        for name in {unquote_plus(pair.partition("=")[0]) for pair in pairs}:
            if name in others or self.is_taken("query", name, credentials):
                raise ToolError(f"'{key}' cannot have the key {name!r}.")
        return pairs

    def _payload(self, arguments: dict[str, Any]) -> Payload | None:
        if not self.body:
            return None
        if self.body_key:
            return self.body.encode(arguments[self.body_key]) if self.body_key in arguments else None
        given = {key: arguments[key] for key in self.body_keys if key in arguments}
        return self.body.encode(given) if given or self.body.is_required else None


def _as_query(media: Media, value: Any) -> str:
    encoded = media.encode(value).arguments
    if "data" in encoded:
        return urlencode(encoded["data"], doseq=True)
    return quote(encoded.get("content", b""), safe="" if isinstance(media, JsonMedia) else "&=")
