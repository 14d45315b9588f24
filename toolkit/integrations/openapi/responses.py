"""What a document says of an operation's successful responses: what to ask for, and what a call returns."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolkit.integrations.openapi.definitions import Definitions
from toolkit.integrations.openapi.document import Document, Fields, get
from toolkit.integrations.openapi.media_types import JSON, essence, is_json
from toolkit.integrations.openapi.schemas import SchemaConverter
from toolkit.integrations.openapi.swagger import upgrade_response
from toolkit.integrations.openapi.uploads import marks_a_file
from toolkit.locks import fork_safe_lock
from toolkit.schema.types import Schema, any_of

_RETURNS_BYTES = 100_000  # in a large API, any resource leads to all the others
_TEXT = {"type": "string"}
_lock = fork_safe_lock()


class Responses:
    """Reads nothing until it is asked, and treats a broken response as undescribed."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._converter = SchemaConverter(document, "writeOnly")
        self._definitions = Definitions(self._converter)

    def accept(self, operation: Fields) -> str | None:
        """Give the `Accept` header that asks for JSON, where that is offered."""
        with suppress(ValueError):
            names = [_json_name(content) for content in self._contents(operation) if content]
            if wanted := [name for name in dict.fromkeys(names) if name and "*" not in name]:
                return ", ".join(wanted if all(names) else [*wanted, "*/*;q=0.5"])
        return None

    def returns(self, operation: Fields) -> Schema | None:
        with _lock, suppress(ValueError, RecursionError):
            contents = list(self._contents(operation))
            schemas: list[Schema] = []
            for content in contents:
                schema = self._result_schema(content)
                if not schema:
                    return None
                if schema not in schemas:
                    schemas.append(schema)
            if any(contents):
                return self._definitions.with_nearest_definitions(any_of(schemas), _RETURNS_BYTES)
        return None

    def _result_schema(self, content: Fields) -> Schema | None:
        name = _json_name(content)
        if name is None:  # the result of an empty response is its status
            return _TEXT if all(essence(each).startswith("text/") for each in content) else None
        node = self._document.resolve(content[name] or {}).get("schema", {})
        return None if marks_a_file(self._document.all_of(node)) else self._converter.convert(node)

    def _contents(self, operation: Fields) -> Iterator[Fields]:
        """Yield the `content` of each successful response."""
        responses: dict[Any, Any] = get(operation, "responses", {})
        codes = [code for code in responses if str(code).startswith("2")]
        for code in codes or responses.keys() & {"default"}:
            response = self._document.resolve(responses[code] or {})
            if self._document.is_swagger:
                response = upgrade_response(self._document, operation, response)
            yield {} if str(code) == "204" else get(response, "content", {})


def _json_name(content: Fields) -> str | None:
    names = [str(name) for name in content if is_json(essence(name)) or name == "*/*"]
    usable = [name for name in names if name.isascii() and name.isprintable()]
    return min(usable, key=lambda name: (essence(name) != JSON, "*" in name), default=None)
