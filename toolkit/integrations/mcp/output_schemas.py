"""A served tool's `outputSchema`, and the `structuredContent` of its results."""

import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from mcp.types.version import MODERN_PROTOCOL_VERSIONS, is_version_at_least
from pydantic_core import from_json

from toolkit.messages import ToolResult
from toolkit.providers.mcp import write_result
from toolkit.schema.compile import load_and_compile
from toolkit.schema.loading import InvalidSchema
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema
from toolkit.schema.walk import subschemas
from toolkit.tool import Tool

_FIRST_VERSION = "2025-06-18"  # that has structured output
_KEY = "result"


class StructuredOutput:
    """Raises `InvalidSchema` for a schema that results cannot be checked against."""

    def __init__(self, returns: Schema) -> None:
        self._schema, validator = load_and_compile(returns)
        self._fits: Callable[[Any], bool] = validator.is_valid
        if "$ref" in self._schema:  # as for a recursive model
            target = RefResolver(self._schema).target(self._schema, True)
            if isinstance(target, dict) and target.get("type") == "object":
                self._schema["type"] = "object"

    def schema(self, version: str) -> Schema:
        return _wrapped(self._schema) if self._needs_wrapper(version) else self._schema

    def reply(self, result: ToolResult, version: str) -> dict[str, Any]:
        """Read the data from the result's text, and not from its value, which no middleware has redacted."""
        if result.was_cut:
            return write_result(_as_error(result, "is too long, and was cut"), version)
        for data in _possible_values(result):
            if self._fits(data):
                data = {_KEY: data} if self._needs_wrapper(version) else data
                return write_result(result, version) | {"structuredContent": data}
        return write_result(_as_error(result, "does not fit its output schema"), version)

    def _needs_wrapper(self, version: str) -> bool:
        """Older protocols take only an object. In any, the SDK takes null for a lack of data."""
        if version in MODERN_PROTOCOL_VERSIONS:
            return self._fits(None)
        return self._schema.get("type") != "object"


_outputs: WeakKeyDictionary[Tool, StructuredOutput | None] = WeakKeyDictionary()


def structured_output(tool: Tool, version: str) -> StructuredOutput | None:
    if not is_version_at_least(version, _FIRST_VERSION):
        return None
    if tool not in _outputs:
        output = None
        if returns := tool.returns:
            with suppress(InvalidSchema):
                output = StructuredOutput(returns)
        _outputs[tool] = output
    return _outputs[tool]


def _possible_values(result: ToolResult) -> list[Any]:
    """A string is sent without quotes, so the text `12` may be either. The likelier reading comes first."""
    try:
        data = from_json(result.content, allow_inf_nan=False)
    except ValueError:
        return [result.content]
    return [result.content, data] if isinstance(result.value, str | bytes) else [data, result.content]


def _as_error(result: ToolResult, fault: str) -> ToolResult:
    """Only an error may lack the data that the schema promises."""
    note = f"Error: '{result.name}' did run and may have taken effect, but its result {fault}:"
    return replace(result, content=f"{note}\n{result.content}", ok=False)


def _wrapped(schema: Schema) -> Schema:
    inner: Schema = deepcopy(schema)
    for part in subschemas(inner):
        pointer = part.get("$ref")
        if isinstance(pointer, str) and re.match(r"#($|/(?!\$defs/))", pointer):
            part["$ref"] = f"#/properties/{_KEY}{pointer[1:]}"
    root: Schema = {
        keyword: inner.pop(keyword) for keyword in ("$schema", "$id", "$defs") if keyword in inner
    }
    return {"type": "object", "properties": {_KEY: inner}, "required": [_KEY], **root}
