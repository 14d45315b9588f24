"""What the schema promises is what the executor accepts."""

import json
from dataclasses import make_dataclass
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import Path
from typing import Annotated, Literal, TypedDict
from uuid import UUID

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BeforeValidator, Field, JsonValue, create_model

from tests.tools import executor_of

Color = Enum("Color", {"RED": "red", "BLUE": "blue"})
Level = IntEnum("Level", {"LOW": 0, "HIGH": 1})
LEAVES = [
    *(str, int, float, bool, date, datetime, time, UUID, Decimal, Path, Color, Level, JsonValue),
    *(Literal["a", "b"], Literal[1, 2], Literal[True], Literal["a", 1, None], set[int], dict[int, str]),
    *(Annotated[int, Field(ge=1, le=5)], Annotated[str, Field(min_length=1, max_length=3)]),
    *(make_dataclass("Span", [("start", date), ("days", int, 1)]), TypedDict("Row", {"n": int}, total=False)),
]
hints = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        inner.map(lambda hint: list[hint]),
        inner.map(lambda hint: dict[str, hint]),
        inner.map(lambda hint: hint | None),
        inner.map(lambda hint: Annotated[hint, BeforeValidator(lambda value: value)]),
        st.tuples(inner, inner).map(lambda pair: pair[0] | pair[1]),
        st.tuples(inner, inner).map(lambda pair: tuple[pair]),
        inner.filter(lambda hint: "Row" not in repr(hint)).map(
            lambda hint: create_model("Model", needed=(hint, ...), spare=(hint, None))
        ),
    ),
    max_leaves=4,
)
FORMATS = {
    "date": st.dates().map(date.isoformat),
    "date-time": st.datetimes().map(lambda value: value.isoformat() + "Z"),
    "time": st.times().map(lambda value: value.isoformat() + "Z"),
    "uuid": st.uuids().map(str),
}
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers()


def values(schema):
    """Draw from the schema alone, as a model does."""
    kind = schema.get("type")
    if "anyOf" in schema:
        return st.one_of(map(values, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return st.sampled_from(schema.get("enum") or [schema["const"]])
    if kind == "integer":
        whole = st.integers(schema.get("minimum"), schema.get("maximum"))
        return whole | whole.map(float)
    if schema.get("format") in FORMATS:
        return FORMATS[schema["format"]]
    if "pattern" in schema:
        return st.from_regex(schema["pattern"], fullmatch=True)
    if kind == "string":
        return st.text(min_size=schema.get("minLength", 0), max_size=schema.get("maxLength", 8))
    if "prefixItems" in schema:
        return st.tuples(*map(values, schema["prefixItems"])).map(list)
    if kind == "array":
        return st.lists(values(schema["items"]), max_size=3, unique=schema.get("uniqueItems", False))
    if "properties" in schema:
        parts = {name: values(part) for name, part in schema["properties"].items()}
        return st.fixed_dictionaries(
            {name: parts.pop(name) for name in schema.get("required", ())}, optional=parts
        )
    if kind == "object":
        inner = schema["additionalProperties"]
        keys = values(schema.get("propertyNames", {"type": "string"}))
        return st.dictionaries(keys, values({} if inner is True else inner), max_size=3)
    simple = {"number": NUMBERS, "boolean": st.booleans(), "null": st.none()}
    return simple[kind] if kind else st.one_of(*simple.values(), st.text(), st.lists(NUMBERS, max_size=2))


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(hints, hints, st.data())
def test_a_value_that_the_schema_allows_is_accepted(first, second, data):
    def tool(a: first, b: second = None): ...

    executor = executor_of(tool)
    schema = executor.registry["tool"].parameters
    arguments = data.draw(values(schema))
    Draft202012Validator(schema).validate(arguments)
    result = executor.execute("tool", json.dumps(arguments))
    assert result.ok, result.content
