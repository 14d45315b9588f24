"""The two strict modes: which keywords each takes, and its limits of size."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from toolkit.providers.wire import Json
from toolkit.schema.walk import subschemas

_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_QUOTE_OR_LINE_BREAK = re.compile(r'["\n\r]')


class StrictDialect(ABC):
    has_optional_keys: bool
    has_recursion: bool

    @abstractmethod
    def takes_keyword(self, kind: str, keyword: str, value: Any) -> bool:
        """Say whether a rule for a value of this JSON type may stay in the schema."""

    def takes_literal(self, value: Any) -> bool:
        """Say whether a value may be a choice in an `enum`, or a property's name."""
        return True

    def exceeded_limits(self, schema: Json) -> Iterator[str]:
        """Describe each limit that one tool's schema is past."""
        yield from ()

    def within_request_limits(self, schemas: list[Json | None]) -> list[Json | None]:
        """Replace with None each strict schema that would take the request past a limit."""
        return schemas


class Anthropic(StrictDialect):
    """As its SDK's `transform_schema` writes it."""

    has_optional_keys = True
    has_recursion = False

    def takes_keyword(self, kind: str, keyword: str, value: Any) -> bool:
        if (kind, keyword) == ("string", "format"):
            return value in (*_FORMATS, "uri")
        return (kind, keyword) == ("array", "minItems") and value in (0, 1)

    def within_request_limits(self, schemas: list[Json | None]) -> list[Json | None]:
        """These are the limits of most Claude models. The newest take more."""
        tools_left, optionals_left, unions_left = 20, 24, 16
        taken: list[Json | None] = []
        for schema in schemas:
            nodes = list(subschemas(schema)) if tools_left else []
            optionals = sum(len(node.get("properties", ())) - len(node.get("required", ())) for node in nodes)
            unions = sum("anyOf" in node for node in nodes)
            if nodes and optionals <= optionals_left and unions <= unions_left:
                tools_left -= 1
                optionals_left -= optionals
                unions_left -= unions
                taken.append(schema)
            else:
                taken.append(None)
        return taken


class OpenAI(StrictDialect):
    has_optional_keys = False
    has_recursion = True

    def takes_keyword(self, kind: str, keyword: str, value: Any) -> bool:
        match kind, keyword:
            case "string", "format":
                return value in _FORMATS
            case ("string", "pattern" | "minLength" | "maxLength") | ("array", "minItems" | "maxItems"):
                return True
        return kind in ("integer", "number") and keyword in _BOUNDS

    def takes_literal(self, value: Any) -> bool:
        return not (isinstance(value, str) and _QUOTE_OR_LINE_BREAK.search(value))

    def exceeded_limits(self, schema: Json) -> Iterator[str]:
        nodes = list(subschemas(schema))
        names = [name for node in nodes for name in node.get("properties", ())]
        enums = [node["enum"] for node in nodes if "enum" in node]
        values = [value for enum in enums for value in enum]
        definitions = schema.get("$defs", {})
        long_enums = [_characters(enum) for enum in enums if len(enum) > 250]
        for size, limit, unit in (
            (len(names), 5_000, "properties"),
            (max(map(_levels, [schema, *definitions.values()])), 10, "levels of nested objects"),
            (len(values), 1_000, "enum values"),
            (_characters([*names, *definitions, *values]), 120_000, "characters of names and values"),
            (max(long_enums, default=0), 15_000, "characters in an enum of over 250 values"),
        ):
            if size > limit:
                yield f"it has {size:,} {unit}, and the limit is {limit:,}"


def _characters(values: list[Any]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))


def _levels(node: Json) -> int:
    inner = [*node.get("properties", {}).values(), *node.get("anyOf", ())]
    if "items" in node:
        inner.append(node["items"])
    return ("properties" in node) + max(map(_levels, inner), default=0)


STRICT_DIALECTS: dict[str, StrictDialect] = {"openai": OpenAI(), "anthropic": Anthropic()}
