"""Sends an operation's request with the user's client, and turns the response into the tool's result."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from decimal import Decimal
from email.message import Message
from importlib import import_module
from threading import TIMEOUT_MAX
from typing import Any

from toolkit.context import ToolContext
from toolkit.define.invoke import Invoker
from toolkit.errors import OutcomeUnknown, ToolError, service_error
from toolkit.execution.serialize import JsonText
from toolkit.execution.truncate import clip
from toolkit.integrations.openapi.credentials import Credentials, Redactor
from toolkit.integrations.openapi.media_types import BINARY, essence, is_json, is_media_type
from toolkit.integrations.openapi.requests import RequestTemplate
from toolkit.messages import File, Image
from toolkit.validation.parse import exact_json

MAX_RESPONSE_BYTES = 10_000_000
_MAX_REDIRECTS = 5
_ERROR_CHARS = 2_000
_NOT_THE_MODELS_FAULT = (401, 407, 408, 429)  # a login, a slow connection or a rate limit
_GRACE_SECONDS = 0.2  # so that the executor reports its timeout before httpx does
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NEVER_TEXT = re.compile(r"(audio|video|font)/.*|image/(?!svg).*|application/(pdf|zip|gzip)")


class Caller(Invoker):
    """Runs the calls of one operation. `accept` gives its `Accept` header, if it has one."""

    contexts = ("context",)
    is_local = True

    def __init__(
        self,
        client: Any,
        credentials: Credentials,
        template: RequestTemplate,
        accept: Callable[[], str | None],
        *,
        is_read_only: bool,
    ) -> None:
        self.is_async = hasattr(client, "aclose")
        self._client = client
        self._credentials = credentials
        self._template = template
        self._accept = accept
        self._is_read_only = is_read_only

    def invoke(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any:
        return (self._acall if self.is_async else self._call)(arguments, context or ToolContext(None))

    @property
    def _httpx(self) -> Any:
        """The client's library: httpx or httpx2."""
        return import_module(type(self._client.base_url).__module__.partition(".")[0])

    def _call(self, arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
        with self._exchange(arguments, context) as exchange:
            while exchange.request:
                response = self._client.send(exchange.request, stream=True, follow_redirects=False)
                with closing(response):
                    exchange.receive(response, self._client)
                    for chunk in response.iter_bytes():
                        if not exchange.add(chunk) or context.cancelled:
                            break
                if context.cancelled:  # nothing else stops a thread, which would keep its connection
                    raise self._failure("The response was not read to its end.")
        return self._result(exchange)

    async def _acall(self, arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
        with self._exchange(arguments, context) as exchange:
            while exchange.request:
                response = await self._client.send(exchange.request, stream=True, follow_redirects=False)
                async with aclosing(response):
                    exchange.receive(response, self._client)
                    async for chunk in response.aiter_bytes():
                        if not exchange.add(chunk):
                            break
        return self._result(exchange)

    @contextmanager
    def _exchange(self, arguments: dict[str, Any], context: ToolContext[Any]) -> Iterator["_Exchange"]:
        """Build the request, and translate httpx's errors. Their text is left out, as it may hold the URL."""
        httpx = self._httpx
        try:
            exchange = _Exchange(self._request(arguments, context.timeout))
        except httpx.InvalidURL:
            raise ToolError("The arguments are too long for a URL.") from None
        try:
            yield exchange
        except httpx.RequestError as error:
            kind = type(error).__name__
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
            if unsent and not exchange.responses:
                raise service_error(f"The server could not be reached ({kind}). Nothing was sent.") from error
            raise self._failure(f"No whole response came ({kind}).") from error

    def _request(self, arguments: dict[str, Any], timeout: float | None) -> Any:
        request = self._template.build(self._client, self._credentials, arguments)
        if request.headers.get("accept", "*/*") == "*/*" and (accept := self._accept()):
            request.headers["Accept"] = accept
        if timeout:  # a silent server must not hold a connection long after the call has timed out
            longest = min(timeout + _GRACE_SECONDS, TIMEOUT_MAX)
            own = request.extensions["timeout"]
            request.extensions["timeout"] = {step: min(own[step] or longest, longest) for step in own}
        return request

    def _result(self, exchange: "_Exchange") -> Any:
        response, body = exchange.responses[-1], bytes(exchange.body)
        code = response.status_code
        status = f"HTTP {code} {self._httpx.codes.get_reason_phrase(code)}".strip()
        sent = exchange.responses[0].request
        redactor = self._credentials.redactor(sent, self._template.offered, is_error=not response.is_success)
        if response.is_redirect:
            raise self._failure(f"{status}. The redirect was not followed.")
        if not response.is_success:
            details = self._without_server(_read_error(response, body, redactor))
            message = f"{status}: {clip(details, _ERROR_CHARS)}" if details else f"{status}."
            if code in _NOT_THE_MODELS_FAULT:
                raise service_error(message)
            raise ToolError(message) if response.is_client_error else self._failure(message)
        if len(body) > MAX_RESPONSE_BYTES:
            raise self._failure(f"{status}, but the response is larger than the limit of 10 MB.")
        return _read_result(response, body, redactor) if body else status

    def _without_server(self, text: str) -> str:
        server = re.escape(self._client.base_url.netloc.decode())
        before = r"(https?://)?\b" if "." in server else "https?://"  # a bare name may be a word
        return re.sub(rf"{before}{server}\b", "[server]", text)

    def _failure(self, message: str) -> Exception:
        """Make the error for a request that the server may have acted on."""
        if self._is_read_only:
            return service_error(message)
        return OutcomeUnknown(f"{message}\nThe call may have taken effect.")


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
        redirect = response.next_request
        if redirect and client.follow_redirects and len(self.responses) <= _MAX_REDIRECTS:
            here, there = response.request.url, redirect.url
            if (here.scheme, here.netloc) == (there.scheme, there.netloc):
                self.request = redirect

    def add(self, chunk: bytes) -> bool:
        """Keep a part of the body, and say whether there is room for more."""
        self.body += chunk
        return len(self.body) <= MAX_RESPONSE_BYTES


def _read_result(response: Any, body: bytes, redactor: Redactor) -> Any:
    media_type = essence(response.headers.get("content-type", ""))
    text = None if _NEVER_TEXT.fullmatch(media_type) else _decode(response, body)
    if text is None:
        return _attachment(response, body, media_type if is_media_type(media_type) else BINARY, redactor)
    with suppress(ValueError, ArithmeticError, RecursionError):
        if is_json(media_type):
            value = _parse(text)
            return redactor.value(value) if "\\u" in text or redactor.finds(text) else value
        if "json" in response.request.headers.get("accept", "") and isinstance(_parse(text), dict | list):
            return JsonText(redactor.text(text))  # the JSON that was asked for, under a wrong label
    return redactor.text(text)


def _read_error(response: Any, body: bytes, redactor: Redactor) -> str:
    """Give the text of a failure as the server wrote it, unless only its decoded form shows a credential."""
    text = _decode(response, body) or ""
    with suppress(ValueError, ArithmeticError, RecursionError):
        value = _parse(text)
        redacted = redactor.value(value)
        return text if redacted == value and not redactor.finds(text) else exact_json(redacted)
    return redactor.text(text)


def _attachment(response: Any, body: bytes, media_type: str, redactor: Redactor) -> Image | File | str:
    if redactor.finds_in_file(body):
        return f"{len(body)} bytes of {media_type}, which are not shown because they hold a credential."
    if media_type in _IMAGES:
        return Image(body, media_type)
    return File(body, media_type, redactor.text(_filename(response)) or None)


def _filename(response: Any) -> str:
    """Give the name in `Content-Disposition`, without any folder."""
    header = Message()
    header["Content-Disposition"] = response.headers.get("content-disposition", "")
    name = re.split(r"[/\\]", header.get_filename(""))[-1]
    return name[:255] if name.isprintable() and name.strip(".") else ""


def _decode(response: Any, body: bytes) -> str | None:
    """Return None for binary data."""
    try:
        text = body.decode(response.encoding, "replace")
    except LookupError, UnicodeError:  # the charset names a codec that is not for text
        text = body.decode(errors="replace")
    return None if "\0" in text or text.count("\ufffd") > 1 + len(text) // 10 else text


def _parse(text: str) -> Any:
    return json.loads(text.removeprefix("\ufeff"), parse_float=_exact_number)


def _exact_number(text: str) -> float | Decimal:
    """Keep the digits that a float would change."""
    number = float(text)
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else Decimal(text)
