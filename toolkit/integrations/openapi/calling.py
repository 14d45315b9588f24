"""Sends an operation's request with the user's client, and tells the model how it went."""

import re
from collections.abc import Callable, Iterator
from contextlib import aclosing, closing, contextmanager
from importlib import import_module
from threading import TIMEOUT_MAX
from typing import Any

from toolkit.context import ToolContext
from toolkit.define.invoke import Invoker
from toolkit.errors import OutcomeUnknown, ToolError, service_error
from toolkit.execution.truncate import clip
from toolkit.integrations.openapi.credentials import Credentials
from toolkit.integrations.openapi.requests import RequestTemplate
from toolkit.integrations.openapi.results import read_error, read_result

MAX_RESPONSE_BYTES = 10_000_000
_MAX_REDIRECTS = 5
_ERROR_CHARS = 2_000
_NOT_THE_MODELS_FAULT = (401, 407, 408, 429)  # a login, a slow connection or a rate limit
_GRACE_SECONDS = 0.2  # so that the executor reports its timeout before httpx does


class Caller(Invoker):
    """`accept` gives the operation's `Accept` header, if it has one."""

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

    def __call__(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any:
        return (self._acall if self.is_async else self._call)(arguments, context or ToolContext(None))

    @property
    def _httpx(self) -> Any:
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
                    raise self._unknown("The response was not read to its end.")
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
        """Only the type of httpx's errors is told, since their text may hold the address."""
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
            raise self._unknown(f"No whole response came ({kind}).") from error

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
            raise self._unknown(f"{status}. The redirect was not followed.")
        if not response.is_success:
            told = self._without_server(read_error(response, body, redactor))
            message = f"{status}: {clip(told, _ERROR_CHARS)}" if told else f"{status}."
            if code in _NOT_THE_MODELS_FAULT:
                raise service_error(message)
            raise ToolError(message) if response.is_client_error else self._unknown(message)
        if len(body) > MAX_RESPONSE_BYTES:
            raise self._unknown(f"{status}, but the response is larger than the limit of 10 MB.")
        return read_result(response, body, redactor) if body else status

    def _without_server(self, text: str) -> str:
        server = re.escape(self._client.base_url.netloc.decode())
        before = r"(https?://)?\b" if "." in server else "https?://"  # a bare name may be a word
        return re.sub(rf"{before}{server}\b", "[server]", text)

    def _unknown(self, message: str) -> Exception:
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
        if (onward := response.next_request) and client.follow_redirects:
            here, there = response.request.url, onward.url
            if (here.scheme, here.netloc) == (there.scheme, there.netloc):
                self.request = onward if len(self.responses) <= _MAX_REDIRECTS else None

    def add(self, chunk: bytes) -> bool:
        """Keep a part of the body, and say whether there is room for more."""
        self.body += chunk
        return len(self.body) <= MAX_RESPONSE_BYTES
