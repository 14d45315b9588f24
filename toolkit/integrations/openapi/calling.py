"""Sends an operation's request with the user's client, and turns the response into a result."""

import json
import re
from collections.abc import Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from decimal import Decimal
from importlib import import_module
from typing import Any
from urllib.parse import quote, quote_plus

from toolkit.define.invoke import is_async
from toolkit.errors import OutcomeUnknown, ToolError
from toolkit.execution.truncate import clip
from toolkit.integrations.openapi.operations import Operation
from toolkit.messages import Image

MAX_RESPONSE_BYTES = 10_000_000
_MAX_REDIRECTS = 5
_ERROR_CHARS = 2_000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_SECRET_NAME = re.compile(
    "authorization|api.?key|(^|access.?|auth.?)token|secret|passw|credential", re.IGNORECASE
)
_MAYBE_SECRET_NAME = re.compile("auth|token|key|signature|sess|sid$|jwt", re.IGNORECASE)
_WORD = re.compile("[a-z_]{0,15}")  # as in sort_key=created_at
_SHORTEST_SECRET = 6  # anything shorter would also match ordinary data


class Caller:
    def __init__(self, client: Any, operation: Operation) -> None:
        self._client = client
        self._operation = operation
        self._httpx = import_module(type(client.base_url).__module__.partition(".")[0])
        self.function = self._acall if is_async(client.send) else self._call

    def _call(self, arguments: dict[str, Any]) -> Any:
        with self._exchange(arguments) as exchange:
            while exchange.request:
                response = self._client.send(exchange.request, stream=True, follow_redirects=False)
                with closing(response):
                    exchange.receive(response, self._client)
                    for chunk in response.iter_bytes():
                        if not exchange.add(chunk):
                            break
        return self._result(exchange)

    async def _acall(self, arguments: dict[str, Any]) -> Any:
        with self._exchange(arguments) as exchange:
            while exchange.request:
                response = await self._client.send(exchange.request, stream=True, follow_redirects=False)
                async with aclosing(response):
                    exchange.receive(response, self._client)
                    async for chunk in response.aiter_bytes():
                        if not exchange.add(chunk):
                            break
        return self._result(exchange)

    @contextmanager
    def _exchange(self, arguments: dict[str, Any]) -> Iterator["_Exchange"]:
        """Only the type of httpx's errors is told, since their text may hold the address."""
        httpx = self._httpx
        try:
            exchange = _Exchange(self._operation.request(self._client, arguments))
        except httpx.InvalidURL:
            raise ToolError("The arguments are too long for a URL.") from None
        try:
            yield exchange
        except httpx.RequestError as error:
            kind = type(error).__name__
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
            if unsent and not exchange.responses:
                raise ToolError(f"The server could not be reached ({kind}). Nothing was sent.") from error
            raise self._unknown(f"No whole response came ({kind}).") from error

    def _result(self, exchange: "_Exchange") -> Any:
        response, body = exchange.responses[-1], exchange.body
        code = response.status_code
        status = f"HTTP {code} {self._httpx.codes.get_reason_phrase(code)}".strip()
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        text = self._text(exchange)
        if response.is_redirect:
            raise self._unknown(f"{status}. The redirect was not followed.")
        if not response.is_success:
            server = re.escape(self._client.base_url.netloc.decode())
            before = r"(https?://)?\b" if "." in server else "https?://"  # a bare name may be a word
            told = re.sub(rf"{before}{server}\b", "[server]", text or "")
            message = f"{status}: {clip(told, _ERROR_CHARS)}" if told else f"{status}."
            raise ToolError(message) if response.is_client_error else self._unknown(message)
        if len(body) > MAX_RESPONSE_BYTES:
            raise self._unknown(f"{status}, but the response is larger than the limit of 10 MB.")
        if not body:
            return status
        if media_type in _IMAGES:
            return Image(bytes(body), media_type)
        if text is None:
            return f"{status}: {len(body)} bytes of {media_type or 'binary data'}, which cannot be shown."
        with suppress(ValueError, ArithmeticError, RecursionError):
            if media_type.endswith("json"):
                return json.loads(text.removeprefix("\ufeff"), parse_float=_exact)
        return text

    def _text(self, exchange: "_Exchange") -> str | None:
        """Return the body without the credentials that a server may echo, or None where it is binary."""
        response = exchange.responses[-1]
        text = exchange.body.decode(response.encoding, "replace")
        if "\0" in text or text.count("\ufffd") > 1 + len(text) // 10:
            return None
        for secret in sorted(self._secrets(exchange.responses[0].request), key=len, reverse=True):
            text = text.replace(secret, "[redacted]")
        return text

    def _secrets(self, request: Any) -> Iterator[str]:
        """Yield what the client added to a request as a credential, in each way that it may be written."""
        cookies = [it.partition("=")[::2] for it in request.headers.get("cookie", "").split("; ")]
        values = [
            value
            for name, value in (*request.headers.multi_items(), *request.url.params.multi_items(), *cookies)
            if name.lower() in self._operation.credentials
            or (_looks_secret(name, value) and name.lower() not in self._operation.offered)
        ]
        for value in (*values, *(value.partition(" ")[2] for value in values)):  # with "Bearer", and without
            if len(value) >= _SHORTEST_SECRET:
                in_json = json.dumps(value)[1:-1]
                yield from (value, in_json, in_json.replace("/", "\\/"), quote(value), quote_plus(value))

    def _unknown(self, message: str) -> Exception:
        if self._operation.changes_things:
            return OutcomeUnknown(f"{message}\nThe call may have taken effect.")
        return ToolError(message)


class _Exchange:
    """A request and its redirects, which are followed only where the client would, and on the same server."""

    def __init__(self, request: Any) -> None:
        self.request = request
        self.responses: list[Any] = []
        self.body = bytearray()

    def receive(self, response: Any, client: Any) -> None:
        self.responses.append(response)
        self.body.clear()
        self.request = None
        if (onward := response.next_request) and client.follow_redirects:
            here, there = response.request.url, onward.url
            if (here.scheme, here.netloc) == (there.scheme, there.netloc):
                self.request = onward if len(self.responses) <= _MAX_REDIRECTS else None

    def add(self, chunk: bytes) -> bool:
        """Keep a part of the body, and say whether there is room for more."""
        self.body += chunk
        return len(self.body) <= MAX_RESPONSE_BYTES


def _looks_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or (_MAYBE_SECRET_NAME.search(name) and not _WORD.fullmatch(value)))


def _exact(text: str) -> float | Decimal:
    """Keep the digits that a float would change."""
    number = float(text)
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else Decimal(text)
