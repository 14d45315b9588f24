"""Real calls, bent in each way that models bend them. Each is repaired exactly, or refused by name."""

import json
import re
from functools import cache

import pytest

from tests import corpus
from tests.test_corpus import exact, places, recorded, replaced
from toolkit import InvalidArguments, Tool, ToolExecutor, ToolRegistry

corpus.load_tools()  # skips this file where there is no corpus


@cache
def built(kind):
    rows = corpus.usable_tools()
    if kind == "typed":
        registry, _ = corpus.corpus_registry(models=True)
    else:
        tools = [Tool.from_schema(name, None, row["parameters"], dict) for name, row in rows.items()]
        registry = ToolRegistry(tools)
    return ToolExecutor(registry), recorded(rows)


@pytest.fixture(params=["typed", "json schema"])
def tools(request):
    return built(request.param)


def assert_same(executor, name, bent, meant):
    result = executor.execute(name, bent)
    assert result.ok, (name, bent, result.content)
    assert exact(result.value) == exact(executor.execute(name, meant).unwrap()), (name, bent)


def assert_refused(executor, name, bent, naming):
    result = executor.execute(name, bent)
    assert isinstance(result.error, InvalidArguments), (name, bent)
    assert naming in result.content


def values_in(calls, wanted):
    """(tool name, call, path, value, schema) for each value that `wanted(value, schema)` picks."""
    found = [
        (name, call, path, value, declared)
        for name, schema, call in calls
        for path, value, declared in places(call, schema)
        if path and wanted(value, declared)
    ]
    assert found
    return found


def is_free_text(value, schema):
    return isinstance(value, str) and schema["type"] == "string" and "enum" not in schema


def is_choice(value, schema):
    return isinstance(value, str) and "enum" in schema


WHOLE_CALL = {
    "trailing commas": lambda call: re.sub(r"(\n *[\]}])", r",\1", json.dumps(call, indent=1)),
    "python": repr,
    "empty object first": lambda call: "{}" + json.dumps(call),
    "twice": lambda call: json.dumps(call) * 2,
    **{key: lambda call, key=key: {key: call} for key in ("arguments", "parameters", "args", "input")},
    "wrapped text": lambda call: {"arguments": json.dumps(call)},
}


@pytest.mark.parametrize("way", WHOLE_CALL)
def test_a_bent_call_is_repaired(tools, way):
    executor, calls = tools
    for name, schema, call in calls:
        bent = WHOLE_CALL[way](call)
        if isinstance(bent, dict) and bent.keys() & schema["properties"].keys():
            assert_refused(executor, name, bent, naming=way)  # the key is a parameter, and so no wrapper
        elif isinstance(bent, str) or schema["properties"]:
            assert_same(executor, name, bent, call)


def test_a_bent_name_is_repaired_or_refused(tools):
    executor, calls = tools
    lowered = [tool.name.lower() for tool in executor.registry]
    for name, _, call in calls:
        meant = executor.execute(name, call).content
        for bent in (f" {name}\n", f"{name}<|channel|>commentary"):
            assert executor.execute(bent, call).content == meant
        result = executor.execute(name.swapcase(), call)
        if lowered.count(name.lower()) == 1:
            assert result.content == meant
        elif name.swapcase() not in executor.registry:
            assert f"There is no tool named '{name.swapcase()}'" in result.content


def test_a_raw_line_break_or_tab_is_kept(tools):
    executor, calls = tools
    for name, call, path, value, _ in values_in(calls, is_free_text):
        if isinstance(path[-1], str):  # some arrays have their items' choices on the array
            bent = json.dumps(replaced(call, path, value + "<break>")).replace("<break>", "\n\t.")
            assert_same(executor, name, bent, replaced(call, path, value + "\n\t."))


def test_a_list_in_an_item_key_or_in_pythons_quotes_is_repaired(tools):
    executor, calls = tools
    for name, call, path, value, _ in values_in(calls, lambda value, _: isinstance(value, list)):
        for bent in ({"item": value}, repr(value)):
            assert_same(executor, name, replaced(call, path, bent), call)


def test_a_choice_in_another_case_is_repaired(tools):
    executor, calls = tools
    for name, call, path, value, schema in values_in(calls, is_choice):
        if value.swapcase() not in schema["enum"]:  # as "aa" is beside "AA"
            assert_same(executor, name, replaced(call, path, value.swapcase()), call)


@pytest.mark.parametrize("text", ["", "null", "None"])
def test_text_for_nothing_means_not_given_only_where_it_can_be_no_text(tools, text):
    executor, calls = tools
    for name, schema, call in calls:
        for key, member in schema["properties"].items():
            bent, without = call | {key: text}, {other: call[other] for other in call if other != key}
            if member.get("type") == "string" and "enum" not in member:
                assert executor.execute(name, bent).value[key] == text
            elif member.get("type") in ("integer", "number", "boolean", "array", "object"):
                if key in schema.get("required", ()):
                    assert_refused(executor, name, bent, naming=f"- {key}: ")
                else:
                    assert_same(executor, name, bent, without)


def test_what_has_no_sure_meaning_is_refused_by_name(tools):
    executor, calls = tools
    for name, call, path, _, _ in values_in(calls, is_free_text):
        assert_refused(executor, name, replaced(call, path, 4711), naming=f"- {path[0]}")
        text = json.dumps(replaced(call, path, "<path>")).replace("<path>", r"C:\data\new")
        assert_refused(executor, name, text, naming="invalid escape")
    for name, call, path, _, _ in values_in(calls, lambda _, schema: schema["type"] == "array"):
        assert_refused(executor, name, replaced(call, path, "4,5"), naming=f"- {path[0]}")


@pytest.mark.parametrize("way", ["trailing commas", "python", "twice"])
def test_a_bent_call_that_is_cut_off_never_runs(tools, way):
    executor, calls = tools
    for name, _, call in calls:
        text = WHOLE_CALL[way](call)
        for end in {len(text) * 2 // 3, len(text) - 2, len(text) - 1}:
            if text[:end] not in ("", json.dumps(call)):
                assert_refused(executor, name, text[:end], naming="The arguments")
