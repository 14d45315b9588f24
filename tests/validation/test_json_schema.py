import asyncio
import copy
import functools
import json
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit import ApprovalRequired, Tool, ToolContext, ToolDefinitionError, ToolExecutor, ToolRegistry
from toolkit.integrations.openapi import load

CLIENT = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(None))
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def echo(arguments):
    return arguments


def run(tool, arguments, context=None, **options):
    return ToolExecutor(ToolRegistry([tool]), **options).execute(tool.name, arguments, context=context)


def call(schema, arguments):
    return run(Tool.from_schema("t", None, schema, echo), arguments)


def one(schema, **more):
    return {"type": "object", "properties": {"v": schema}, **more}


def refusal(schema):
    with pytest.raises(ToolDefinitionError) as caught:
        Tool.from_schema("t", None, schema, echo)
    return str(caught.value)


def test_a_schema_is_a_dict_a_json_string_or_none():
    assert call(COUNT, {"n": 1}).value == call(json.dumps(COUNT), {"n": 1}).value == {"n": 1}
    assert call(None, "").value == {}
    assert "n: unknown name" in call(None, {"n": 1}).content
    assert Tool.from_schema("t", None, {}, echo).parameters == {"type": "object"}


def test_the_schema_is_copied():
    schema = copy.deepcopy(COUNT)
    tool = Tool.from_schema("t", "Counts.", schema, echo)
    schema["properties"]["n"]["type"] = "string"
    assert (tool.description, tool.parameters) == ("Counts.", COUNT)


def test_the_schema_decides_on_unknown_keys():
    for other_keys in ({"additionalProperties": True}, {"patternProperties": {"^x": {}}}, {"properties": {}}):
        assert call(COUNT | other_keys, {"n": 1, "m": 2}).value == {"n": 1, "m": 2}
    for keyword in ("additionalProperties", "unevaluatedProperties"):
        assert "- m: unknown name" in call(COUNT | {keyword: False}, {"n": 1, "m": 2}).content


@pytest.mark.parametrize(
    "text",
    ['{"n": "12"}', '```json\n{"n": 12}\n```', '{"n": true}', '{"m": 1}', '{"n": 1', "[1]", '{"n": 1.5}'],
)
def test_repairs_and_errors_are_those_of_a_typed_tool(text):
    def t(n: int) -> dict:
        """Counts.

        Args:
            n: How many.
        """
        return {"n": n}

    typed = ToolRegistry([t])["t"]
    assert call(typed.parameters, text).content == run(typed, text).content


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999", "1e-999", "1e99999999999", "9" * 400 + ".0"])
@pytest.mark.parametrize("schema", [{}, one({}), one({"type": "array", "items": {"type": "number"}})])
def test_a_number_that_a_float_cannot_hold_is_refused(schema, number):
    assert "v[0]: expected a finite number" in call(schema, f'{{"v": [{number}]}}').content


def test_big_integers_stay_exact():
    schema = one({"type": "integer", "maximum": 10**300})
    assert call(schema, {"v": 10**300 - 1}).value == {"v": 10**300 - 1}
    assert not call(schema, {"v": 10**300 + 1}).ok


@pytest.mark.parametrize(
    ("schema", "value", "line"),
    [
        ({"pattern": "^a$"}, "plum", "v: expected text that matches ^a$"),
        ({"pattern": "^(?!p)"}, "plum", "v: expected text that matches ^(?!p)"),
        ({"pattern": r"^[\w-.]$"}, "plum", r"v: expected text that matches ^[\w-.]$"),
        ({"multipleOf": 2}, 7, "v: expected a multiple of 2"),
        ({"uniqueItems": True}, ["plum", "plum"], "v: expected no item twice"),
        ({"not": {"type": "string"}}, "plum", 'v: must not fit {"type":"string"}'),
        ({"anyOf": [{"type": "null"}, {"pattern": "^a"}]}, "plum", "v: expected text that matches ^a"),
        ({"oneOf": [{}, {}]}, "plum", "v: fits more than one of its 'oneOf' choices; expected exactly one"),
        ({"dependentRequired": {"a": ["b"]}}, {"a": "plum"}, "v.b: missing"),
        ({"propertyNames": {"pattern": "^a"}}, {"b": "plum"}, "v.b: as a key, expected text that matches ^a"),
        ({"patternProperties": {"a": {"type": "null"}}}, {"a": "plum"}, 'v.a: expected the type ["null"]'),
        ({"enum": []}, "plum", "v: expected no value at all"),
    ],
)
def test_an_error_names_the_place_and_the_rule_but_not_the_value(schema, value, line):
    expected = f"Error: Invalid arguments for 't':\n- {line}\nPlease fix your mistakes."
    assert call(one(schema), {"v": value}).content == expected


def test_repairs_follow_anchors_and_ids():
    inner = {"$id": "urn:in", "$ref": "#/$defs/a", "$defs": {"a": {"type": "integer"}}}
    definitions = {"a": {"$anchor": "flag", "type": "boolean"}}
    schema = {"properties": {"v": inner, "w": {"$ref": "#flag"}}, "$defs": definitions}
    assert call(schema, {"v": "1", "w": "true"}).content == '{"v":1,"w":true}'


def test_valid_defaults_are_filled_in_afresh_at_any_depth():
    row = {"properties": {"size": {"$ref": "#/$defs/size"}, "bad": {"type": "integer", "default": "x"}}}
    schema = {
        "properties": {"seen": {"default": []}, "rows": {"anyOf": [{"items": row}, {"type": "null"}]}},
        "$defs": {"size": {"type": "integer", "default": 3}},
    }
    tool = Tool.from_schema("t", None, schema, echo)
    run(tool, {}).value["seen"].append(1)
    assert run(tool, {"rows": [{}, {"size": None}, {"size": 0}]}).value == {
        "rows": [{"size": 3}, {"size": 3}, {"size": 0}],
        "seen": [],
    }


def test_a_default_neither_breaks_a_call_nor_stands_for_a_required_value():
    either = {"properties": {"a": {"default": 1}, "b": {}}, "maxProperties": 1}
    assert call(either, {"b": 2}).value == {"b": 2}
    assert "v: missing" in call(one({"default": 1}, required=["v"]), {}).content


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (one({"type": "strin"}), "at '#/properties/v/type': 'strin' is not allowed here"),
        (one({"minimum": "1"}), "at '#/properties/v/minimum'"),
        (one({"pattern": "("}), "at '#/properties/v/pattern'"),
        (one({"pattern": 1}), "at '#/properties/v/pattern'"),
        (one({"$ref": "#/nope"}), "at '#/properties/v/$ref': '#/nope' is not in the schema"),
        (one({"$ref": 1}), "at '#/properties/v/$ref'"),
        (one({"$ref": "#/properties/v"}), "at '#/properties/v': its '$ref's go round in a loop"),
        (one({"$ref": "#/required"}, required=[]), "is broken"),
        (one({"$ref": "#/default"}, default={}), "points at data"),
        (one({"$id": "http://["}), "is broken"),
        ({"properties": ["a"]}, "at '#/properties'"),
        ({"type": "array"}, "at '#/type'"),
        ("{", "is not JSON"),
        ("[]", "must be a JSON object, not list"),
        (one({"maximum": float("inf")}), "is not JSON"),
        (one({"default": object()}), "is not JSON"),
        (one({"description": "x" * 1_000_000}), "1 MB"),
        ('{"a":' * 65 + "1" + "}" * 65, "64 levels"),
        ('{"a":' * 9999 + "1" + "}" * 9999, "64 levels"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_broken_schema_is_refused_with_the_place(schema, words):
    assert words in refusal(schema)


def test_a_reference_never_reads_a_file(tmp_path):
    file = tmp_path / "other.json"
    file.write_text("{}")
    assert "nothing outside it is read" in refusal(one({"$ref": file.as_uri()}))
    assert "meta-schema" in refusal({"$schema": file.as_uri()})


def test_every_problem_is_named_at_once():
    with pytest.raises(ToolDefinitionError) as caught:
        Tool.from_schema("", 1, "{", lambda a, b: a, timeout=-1)
    assert len(caught.value.problems) == 5


def test_options_are_those_of_register():
    tool = Tool.from_schema("weather.get", None, None, echo, tags="a", requires_approval=True)
    assert (tool.name, tool.description, tool.tags) == ("weather_get", "", ("a",))
    with pytest.raises(ApprovalRequired):
        run(tool, {})


def last(arguments: "NotImported", ctx: "ToolContext[NotImported]"):  # noqa: F821
    return arguments["n"], ctx.data


def first(ctx: ToolContext, arguments, /):
    return last(arguments, ctx)


async def by_keyword(*, who: ToolContext | None = None, arguments):
    return last(arguments, who)


class Handler:
    async def __call__(self, arguments, ctx: "ToolContext", /):
        return last(arguments, ctx)

    def method(self, extra, arguments, ctx: "ToolContext", unused=None):
        return last(arguments, ctx)


FUNCTIONS = [last, first, by_keyword, Handler(), functools.partial(Handler().method, 0)]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_callable_may_take_the_context(function):
    executor = ToolExecutor(ToolRegistry([Tool.from_schema("t", None, COUNT, function)]))
    assert executor.execute("t", {"n": 1}, context="me").unwrap() == (1, "me")
    assert asyncio.run(executor.aexecute("t", {"n": 1}, context="me")).unwrap() == (1, "me")


def test_tools_run_in_a_process_pool():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        tool = Tool.from_schema("t", None, COUNT, functools.partial(dict, m=2))
        assert run(tool, {"n": 1}, pool=pool).unwrap() == {"n": 1, "m": 2}


def test_text_arrives_unparsed():
    tool = Tool.from_text("look.up", None, lambda text: [text])
    assert list(tool.parameters["properties"]) == tool.parameters["required"] == ["query"]
    assert run(tool, {"query": ' {"a": 1} '}).value == [' {"a": 1} ']
    assert run(Tool.from_text("t", None, str.upper), {"query": "a"}).value == "A"
    assert "query: missing" in run(tool, {}).content


def test_only_text_works_without_the_extra():
    program = """
import sys; sys.modules["jsonschema_rs"] = None
from toolkit import Tool
print(Tool.from_text("t", None, len).name)
Tool.from_schema("t", None, None, len)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "t\n"
    assert "toolkit-llm[jsonschema]" in done.stderr


def fitted_names(names):
    """An API's operations get their tools' names all at once, as an MCP server's do."""
    paths = {f"/{number}": {"get": {"operationId": name}} for number, name in enumerate(names)}
    return [tool.name for tool in load({"openapi": "3.1.0", "paths": paths}, CLIENT)]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.text("a._-1é/", min_size=1, max_size=3) | st.text("ab", min_size=63, max_size=66), unique=True
    )
)
def test_fitted_names_are_valid_distinct_and_stable(names):
    is_name = re.compile("[A-Za-z_][A-Za-z0-9_-]{0,63}").fullmatch
    fitted = fitted_names(names)
    assert all(map(is_name, fitted))
    assert len(set(fitted_names(names * 2))) == 2 * len(names)
    assert fitted_names(names[::-1]) == fitted[::-1]
    assert all(new == old for old, new in zip(names, fitted, strict=True) if is_name(old))


def test_a_format_is_a_hint_also_in_a_call_that_needs_repair():
    parameters = {"properties": {"day": {"type": "string", "format": "date"}, "n": {"type": "integer"}}}
    executor = ToolExecutor(ToolRegistry([Tool.from_schema("echo", None, parameters, dict)]))
    assert executor.execute("echo", {"day": "1/2/2030", "n": "1"}).value == {"day": "1/2/2030", "n": 1}


def test_an_integer_that_a_float_would_change_keeps_its_digits():
    parameters = {"properties": {"ids": {"items": {"type": "integer"}}, "size": {"type": "number"}}}
    executor = ToolExecutor(ToolRegistry([Tool.from_schema("echo", None, parameters, dict)]))
    for sent, exact in [("9007199254740993.0", 9007199254740993), ("1e23", 10**23), ("3.0", 3.0)]:
        value = executor.execute("echo", f'{{"size": 2.0, "ids": [{sent}]}}').value
        assert repr(value) == repr({"size": 2.0, "ids": [exact]})


def test_lookaround_in_pattern_properties():
    patterns = {"^(?!x-)[a-z]": {"type": "integer"}, r"(.)\1$": {"minimum": 5}, "^x-": {"type": "string"}}
    schema = {"patternProperties": patterns, "additionalProperties": False}
    tool = Tool.from_schema("count", None, schema, dict)
    assert tool.parameters["patternProperties"] == patterns
    executor = ToolExecutor(ToolRegistry([tool]))
    for valid in ({"a": 1, "x-a": "b"}, {"add": 5}, {"a" * 2000: 5}):
        assert executor.execute("count", valid).value == valid
    for wrong in ({"a": []}, {"x-a": 1}, {"add": 4}, {"A": 1}, {"a" * 2001: 5}):
        assert not executor.execute("count", wrong).ok
