"""Keeps the client's credentials from the model: it can neither set them, nor read them in a response."""

import re
from base64 import b64decode
from collections.abc import Container, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from toolkit.integrations.openapi.document import Document, Fields

REDACTED = "[redacted]"
# OpenAPI says to ignore the first three. The others choose the host, the method or the framing.
_RESERVED_HEADERS = {
    *("accept", "content-type", "authorization", "proxy-authorization", "cookie", "host", "connection"),
    *("content-length", "transfer-encoding", "x-http-method-override"),
}
_SECRET_NAME = re.compile(
    "authorization|api.?key|(^|access.?|auth.?)token(?!iz)|secret(?!ar)|passw|credential", re.IGNORECASE
)
_MAYBE_SECRET_NAME = re.compile(
    r"(?i:auth(?!or)|token(?!iz)|keys?(?-i:(?![a-z]))|signature|(?<![a-z])sess|session|sid$|jwt)"
)
_WORD = re.compile("(?=.{0,15}$)[A-Za-z]?[a-z_]*([A-Z][a-z]+)?")  # as in sort_key=created_at
_WORD_OR_NUMBER = re.compile("[A-Za-z]+|[0-9.]+")
_LONG_SECRET = 6  # characters. A shorter one may be a part of ordinary data by chance
_SHORTEST_SECRET = 3  # a shorter one is a filler, as in the Basic login `key:X`
_LOGIN_DESCRIPTION = re.compile(
    r"(auth|authentication|authorization|oauth access) token(\.|$)", re.IGNORECASE
)
_NOTHING = r"\A(?!)"  # a pattern that never matches
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}

Place = tuple[str, str]  # a location, and a name in lower case


class Credentials:
    def __init__(self, document: Document, client: Any) -> None:
        self._client = client
        self._api_keys: set[Place] = set()
        for node in document.security_schemes.values():
            with suppress(ValueError):
                scheme = document.resolve(node)
                if "name" in scheme:
                    self._api_keys.add((str(scheme.get("in")), str(scheme["name"]).lower()))

    def is_set_by_client(self, location: str, name: str) -> bool:
        """Say whether a header or a query parameter is the client's to set."""
        if (location, name.lower()) in self._api_keys:
            return True
        if location == "header":
            return name.lower() in _RESERVED_HEADERS or name in self._client.headers
        return name in self._client.params

    def repeats_login(self, parameter: Fields) -> bool:
        """Say whether a parameter is another way to send the login that the client has, as in Slack's API."""
        name, client = parameter.get("name"), self._client
        if name not in ("token", "access_token") or parameter.get("in") in ("path", "body"):
            return False
        has_login = (
            client.auth or "authorization" in client.headers or name in (*client.headers, *client.params)
        )
        return bool(has_login and _LOGIN_DESCRIPTION.match(str(parameter.get("description"))))

    def has_cookie(self, name: str) -> bool:
        return "cookie" in self._client.headers or any(each.name == name for each in self._client.cookies.jar)

    def redactor(self, request: Any, offered: Container[Place], *, is_error: bool) -> "Redactor":
        """Make a redactor of what the client added to a request. `offered` is what the model may set."""
        sent = [("header", *each) for each in request.headers.multi_items()]
        sent += [("query", *each) for each in request.url.params.multi_items()]
        for cookie in request.headers.get("cookie", "").split(";"):
            name, _, value = cookie.strip().partition("=")
            sent += [("cookie", name, value), ("cookie", name, unquote(value))]
        secrets: set[str] = set()
        for location, name, value in sent:
            place = (location, name.lower())
            if place in self._api_keys or (place not in offered and _SECRET_NAME.search(name)):
                secrets.update(each for each in _secrets_in(value) if _is_distinctive(each, is_error))
            elif place not in offered and _MAYBE_SECRET_NAME.search(name) and not _WORD.fullmatch(value):
                secrets.update(each for each in _secrets_in(value) if len(each) >= _LONG_SECRET)
        return Redactor(secrets)


def _is_distinctive(secret: str, is_error: bool) -> bool:
    """Outside an error, a short word or number such as `admin` is far more likely to be data."""
    if len(secret) >= _LONG_SECRET:
        return True
    return len(secret) >= _SHORTEST_SECRET and (is_error or not _WORD_OR_NUMBER.fullmatch(secret))


def _secrets_in(value: str) -> Iterator[str]:
    scheme, _, token = value.partition(" ")
    yield from (value, token)
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(token).decode().partition(":")
            yield password
            if len(password) < _LONG_SECRET <= len(user):  # some APIs take a key as the user
                yield user


class Redactor:
    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets
        longest_first = sorted(secrets, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_secret_pattern, longest_first)) or _NOTHING)

    def finds_in_file(self, data: bytes) -> bool:
        """Look only for the long secrets, since binary data holds any short one by chance."""
        long = {secret for secret in self._secrets if len(secret) >= _LONG_SECRET}
        return Redactor(long).finds(data.decode("latin-1"))

    def finds(self, text: str) -> bool:
        return bool(self._pattern.search(text))

    def text(self, text: str) -> str:
        return self._pattern.sub(REDACTED, text)

    def value(self, value: Any) -> Any:
        """Redact the strings and numbers in parsed JSON, and keep its structure."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.value(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        is_number = isinstance(value, int | Decimal)
        return REDACTED if is_number and self._pattern.fullmatch(str(value)) else value


def _secret_pattern(secret: str) -> str:
    """Give a pattern for a secret as a URL, JSON or HTML may write it."""
    pattern = "".join(
        each if each.isascii() and each.isalnum() else _character_pattern(each) for each in secret
    )
    if len(secret) < _LONG_SECRET:
        return _standing_alone(pattern, neighbour="[0-9A-Za-z]")
    return _standing_alone(pattern, neighbour="[0-9]") if secret.isdigit() else pattern


def _standing_alone(pattern: str, neighbour: str) -> str:
    """Match only where no `neighbour` touches the match. The end of an escape such as `%3D` is none."""
    return rf"(?:(?<!{neighbour})|(?<=%[0-9A-F]{{2}})){pattern}(?!{neighbour})"


def _character_pattern(character: str) -> str:
    code = ord(character)
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    in_json = "".join(rf"\\{{1,4}}u{unit}" for unit in character.encode("utf-16-be").hex(" ", 2).split())
    escapes = [in_url, in_json, f"&#0*{code};", f"&#x0*{code:x};", _ENTITIES.get(character, in_url)]
    plain = r"[ +]" if character == " " else re.escape(character)
    return rf"(?:(?i:{'|'.join(escapes)})|\\{{0,4}}{plain})"
