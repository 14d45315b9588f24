"""The JSON Schema of what a function returns, as a model will read it."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Coroutine, Iterator
from contextlib import suppress
from typing import Annotated, Any, get_args, get_origin

from toolkit.define.hints import Namespace, map_types, signature_of
from toolkit.messages import File, Image
from toolkit.schema.types import Schema


def return_schema(function: Any, namespace: Namespace) -> Schema | None:
    """Give None where the hint is missing, says nothing, or has no form in JSON."""
    from toolkit.define.pydantic_schema import generate_output

    with suppress(Exception):  # a hint is any expression, and no tool is refused for this one
        signature = signature_of(function)
        if signature.return_annotation is not signature.empty:
            hint = _as_read(namespace.resolve(signature.return_annotation))
            return generate_output(map_types(hint, _refuse_attachment)) or None
    return None


def _as_read(hint: Any) -> Any:
    """Give the type that is left once the value has been awaited, or a generator read."""
    origin, arguments = get_origin(hint) or hint, get_args(hint) or (Any,)
    if origin is Annotated or not isinstance(origin, type):
        return hint
    if origin in (Awaitable, Coroutine):
        return _as_read(arguments[-1])
    if origin.__module__ == "collections.abc" and issubclass(origin, Iterator | AsyncIterable):
        return list[arguments[0]]  # type: ignore[valid-type]
    return hint


def _refuse_attachment(hint: Any) -> Any:
    if hint is Image or hint is File:
        raise TypeError("An attachment is not part of the text.")
    return list if hint in (Iterator, AsyncIterator, AsyncIterable) else hint
