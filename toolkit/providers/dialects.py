"""What each strict mode can say, and how much of it."""

import re
from collections.abc import Iterator
from typing import Any

from toolkit.providers.wire import Json
from toolkit.schema.walk import subschemas

FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
LOOKAROUND_OR_BACKREFERENCE = re.compile(r"\(\?<?[=!]|\\[1-9k]")


class Dialect:
    """Anthropic's strict mode, as its SDK's `transform_schema` writes it."""

    optional_keys = True
    recursion = False

    def says(self, kind: str, keyword: str, value: Any) -> bool:
        """Tell whether a constraint on a value of this JSON type may stay in the schema."""
        if (kind, keyword) == ("string", "format"):
            return value in (*FORMATS, "uri")
        return (kind, keyword) == ("array", "minItems") and value in (0, 1)

    def excesses(self, schema: Json) -> Iterator[str]:
        """Yield each size limit that a schema is past. Anthropic's depend on the model."""
        yield from ()


class OpenAI(Dialect):
    optional_keys = False
    recursion = True

    def says(self, kind: str, keyword: str, value: Any) -> bool:
        match kind, keyword:
            case "string", "format":
                return value in FORMATS
            case "string", "pattern":
                return not LOOKAROUND_OR_BACKREFERENCE.search(value)
            case ("string", "minLength" | "maxLength") | ("array", "minItems" | "maxItems"):
                return True
        # Draft 4 writes an exclusive bound as a boolean.
        return kind in ("integer", "number") and keyword in BOUNDS and not isinstance(value, bool)

    def excesses(self, schema: Json) -> Iterator[str]:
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


DIALECTS = {"openai": OpenAI(), "anthropic": Dialect()}
