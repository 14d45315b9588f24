"""Turns the body of a response into what the tool returns, without the credentials that it may echo."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from email.message import Message
from typing import Any

from toolkit.execution.serialize import JsonText
from toolkit.integrations.openapi.credentials import Redactor
from toolkit.integrations.openapi.media_types import BINARY, essence, is_json, is_media_type
from toolkit.messages import File, Image
from toolkit.validation.parse import exact_json

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NEVER_TEXT = re.compile(r"(audio|video|font)/.*|image/(?!svg).*|application/(pdf|zip|gzip)")


def read_result(response: Any, body: bytes, redactor: Redactor) -> Any:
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


def read_error(response: Any, body: bytes, redactor: Redactor) -> str:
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
    except (LookupError, UnicodeError):  # the charset names a codec that is not for text
        text = body.decode(errors="replace")
    return None if "\0" in text or text.count("\ufffd") > 1 + len(text) // 10 else text


def _parse(text: str) -> Any:
    return json.loads(text.removeprefix("\ufeff"), parse_float=_exact)


def _exact(text: str) -> float | Decimal:
    """Keep the digits that a float would change."""
    number = float(text)
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else Decimal(text)
