"""Real tool definitions, and their recorded calls as they are and as models bend them."""

import asyncio
import json
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from tests import corpus
from toolkit import ToolExecutor

STYLES = {
    "classes": {},
    "async classes with models": {"is_async": True, "models": True},
    "functions with models": {"as_class": False, "models": True},
}


@cache
def built(style):
    registry, rows = corpus.corpus_registry(**STYLES[style])
    return ToolExecutor(registry), rows


@pytest.fixture(params=STYLES)
def tools(request):
    return built(request.param)


def recorded(rows):
    """(tool name, its parameters' schema, arguments) for each recorded call."""
    return [(name, row["parameters"], call) for name, row in rows.items() for call in row["calls"]]


def descriptions(schema, path=()):
    """{path: description} at every depth."""
    found = {path: schema["description"].strip()} if schema.get("description") else {}
    for key, member in schema.get("properties", {}).items():
        found |= descriptions(member, (*path, key))
    if "items" in schema:
        found |= descriptions(schema["items"], (*path, 0))
    for choice in schema.get("anyOf", []):
        found = descriptions(choice, path) | found
    return found


def exact(value):
    """The value as plain data, in which `True` is not 1. A model keeps only the fields that were sent."""
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True, exclude_unset=True)
    if isinstance(value, dict):
        return {key: exact(member) for key, member in value.items()}
    if isinstance(value, list):
        return [exact(item) for item in value]
    return isinstance(value, bool), value


def assert_arrived(result, schema, call):
    assert result.ok, (result.name, call, result.content)
    defaults = {key: member.get("default") for key, member in schema["properties"].items()}
    assert exact(result.value) == exact(defaults | call), result.name


def assert_refused(result, naming):
    assert not result.ok, result
    assert result.value is None
    assert naming in result.content, result


def places(value, schema, path=()):
    """(path, value, schema) for the value and for everything in it that has a declared type."""
    yield path, value, schema
    if isinstance(value, dict):
        for key in value:
            if "type" in schema.get("properties", {}).get(key, {}):
                yield from places(value[key], schema["properties"][key], (*path, key))
    elif isinstance(value, list) and "type" in schema.get("items", {}):
        for index, item in enumerate(value):
            yield from places(item, schema["items"], (*path, index))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def test_every_tool_that_python_can_write_registers(tools, record_property):
    executor, rows = tools
    left_out = len(corpus.load_tools()) - len(rows)
    record_property("left_out", left_out)
    assert [tool.name for tool in executor.registry] == list(rows)
    assert left_out < len(rows) / 50


def test_a_tool_with_an_unwritable_parameter_is_left_out(tmp_path, monkeypatch):
    rows = [{"name": "a.b", "parameters": {"properties": {key: {}}}} for key in ["from", "x-y", "to", "_to"]]
    (tmp_path / "bfcl_tools.jsonl").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.setenv("TOOLKIT_CORPUS", str(tmp_path))
    assert corpus.usable_tools() == {"a_b": rows[2], "t3_a_b": rows[3]}


def test_schemas_are_valid_and_lose_no_description(tools):
    executor, rows = tools
    for schema, row in zip(executor.registry.schemas(), rows.values(), strict=True):
        function = schema["function"]
        Draft202012Validator.check_schema(function["parameters"])
        assert function["description"] == row["description"].strip()
        assert descriptions(function["parameters"]) == descriptions(row["parameters"])
        assert set(function["parameters"].get("required", [])) == set(row["parameters"].get("required", []))


@pytest.mark.parametrize("encode", [json.dumps, dict])
def test_recorded_calls_arrive_whole(tools, encode):
    executor, rows = tools

    async def call_all():
        for name, schema, call in recorded(rows):
            assert_arrived(await executor.aexecute(name, encode(call)), schema, call)

    asyncio.run(call_all())
    for name, schema, call in recorded(rows):
        assert Draft202012Validator(executor.registry[name].parameters).is_valid(call), name
        assert_arrived(executor.execute(name, encode(call)), schema, call)


@pytest.mark.parametrize("encode", [json.dumps, dict])
@pytest.mark.parametrize("kind", ["integer", "number", "boolean", "array", "object"])
def test_a_value_sent_as_json_text_is_repaired(tools, kind, encode):
    executor, rows = tools
    bent = [
        (name, schema, call, replaced(call, path, json.dumps(value)))
        for name, schema, call in recorded(rows)
        for path, value, declared in places(call, schema)
        if path and declared["type"] == kind and not isinstance(value, str)
    ]
    assert bent
    for name, schema, call, arguments in bent:
        assert_arrived(executor.execute(name, encode(arguments)), schema, call)


def test_arguments_encoded_twice_are_repaired(tools):
    executor, rows = tools
    for name, schema, call in recorded(rows):
        assert_arrived(executor.execute(name, json.dumps(json.dumps(call))), schema, call)


def test_a_misspelt_or_missing_key_is_refused_by_name(tools):
    executor, rows = tools
    for name, schema, call in recorded(rows):
        for path, value, declared in places(call, schema):
            for key in value if declared.get("properties") else ():
                rest = {other: member for other, member in value.items() if other != key}
                misspelt = replaced(call, path, rest | {key + key[-1]: value[key]})
                assert_refused(executor.execute(name, json.dumps(misspelt)), naming=key + key[-1])
                if key in declared.get("required", ()):
                    assert_refused(executor.execute(name, json.dumps(replaced(call, path, rest))), naming=key)


def test_text_cut_short_is_refused_as_incomplete(tools):
    executor, rows = tools
    for name, _, call in recorded(rows):
        text = json.dumps(call)
        for end in {1, len(text) // 3 or 1, len(text) // 2, len(text) - 2 or 1, len(text) - 1}:
            assert_refused(executor.execute(name, text[:end]), naming="incomplete")
