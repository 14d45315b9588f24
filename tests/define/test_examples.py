import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit import Tool, ToolDefinitionError, ToolExecutor, ToolRegistry


def call(example, arguments):
    return ToolExecutor(ToolRegistry([Tool.from_example("t", None, example, dict)])).execute("t", arguments)


def closed(required, **properties):
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def test_the_schema_of_an_example():
    example = {"n": 1, "on": True, "rows": [{"a": "x", "b": None}, {"a": 2}], "any": [], "map": {}}
    row = closed(["a"], a={"anyOf": [{"type": "string"}, {"type": "number"}]}, b={})
    assert Tool.from_example("t", None, json.dumps(example), dict).parameters == closed(
        list(example),
        n={"type": "number"},
        on={"type": "boolean"},
        rows={"type": "array", "items": row},
        any={"type": "array", "items": {}},
        map={"type": "object"},
    )


def test_calls_are_checked_against_it():
    assert call({"n": 1}, {"n": "2.5"}).value == {"n": 2.5}
    assert "at.x: missing" in call({"at": {"x": 1}}, {"at": {}}).content
    assert "n: unknown name" in call({}, {"n": 1}).content


@pytest.mark.parametrize("example", ["[1]", "{", None, {"a": object()}])
def test_an_example_is_a_json_object(example):
    with pytest.raises(ToolDefinitionError, match="JSON"):
        Tool.from_example("t", None, example, dict)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "type", "$ref"]), inner)
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None)
@given(VALUES)
def test_an_example_is_a_valid_call(value):
    assert call({"v": value}, {"v": value}).content == call({"v": None}, {"v": value}).content
