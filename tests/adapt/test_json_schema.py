"""`Tool.adapt` on tools from JSON Schema."""

import json
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from uuid import UUID

import jsonschema
import pytest
from pydantic import SecretStr

from toolkit import Param, Provide, Tool, ToolDefinitionError, ToolExecutor, ToolRegistry

TEXT = {"type": "string"}
ISSUE = {
    "properties": {"owner": TEXT, "title": TEXT, "draft": {"type": "boolean", "default": True}},
    "required": ["owner", "title"],
}


def caller(ctx):
    return ctx.data


def adapted(schema, **changes):
    tool = Tool.adapt(Tool.from_schema("act", "Acts.", schema, dict), **changes)
    jsonschema.Draft202012Validator.check_schema(tool.parameters)
    return tool


def run(tool, arguments=None, context="acme", **options):
    return ToolExecutor(ToolRegistry([tool]), **options).execute(tool.name, arguments, context=context)


def test_every_kind_of_change_at_once():
    title = Param(name="topic", description="What about.", choices=["bug", "idea"])
    seen = []
    tool = adapted(
        ISSUE,
        parameters={"owner": Provide(caller), "title": title},
        hide=["draft"],
        requires_approval=lambda ctx: seen.append(ctx.arguments),
    )
    assert tool.parameters == {
        "type": "object",
        "properties": {"topic": {"type": "string", "description": "What about.", "enum": ["bug", "idea"]}},
        "required": ["topic"],
        "additionalProperties": False,
    }
    assert run(tool, {"topic": "Bug"}).value == {"owner": "acme", "title": "bug", "draft": True}
    assert seen == [{"title": "bug", "draft": True}]
    assert "- topic: expected one of" in run(tool, {"topic": "rant"}).content


SHAPES = {
    "silent": ISSUE,
    "open": ISSUE | {"additionalProperties": True},
    "patterns": ISSUE | {"patternProperties": {".": {}}},
    "unevaluated": {"allOf": [ISSUE], "unevaluatedProperties": {}},
    "reference": {"$ref": "#/$defs/Issue", "$defs": {"Issue": ISSUE | {"additionalProperties": {}}}},
    "union": {"anyOf": [ISSUE, {"required": ["title", "draft"]}]},
    "exclusive": {"oneOf": [ISSUE, {"properties": {"title": TEXT}, "not": {"required": ["owner"]}}]},
    "dependent": ISSUE | {"dependentRequired": {"title": ["owner"], "draft": ["title"]}},
    "counted": ISSUE | {"minProperties": 2, "propertyNames": {"enum": ["owner", "title", "draft"]}},
    "conditional": ISSUE
    | {"if": {"properties": {"owner": {"const": "x"}}}, "then": {"properties": {"draft": {"const": False}}}},
}


@pytest.mark.parametrize("schema", SHAPES.values(), ids=SHAPES)
def test_the_model_sets_nothing_that_is_not_offered(schema):
    tool = adapted(
        schema, parameters={"owner": Provide(caller), "title": Param("topic", choices="a")}, hide="draft"
    )
    assert run(tool, {"topic": "a"}).value.items() >= {"owner": "acme", "title": "a"}.items()
    assert not run(tool, {"topic": "b"}).ok
    for key in ("owner", "Owner", "draft", "title", "other"):
        assert key not in json.dumps(tool.parameters)
        assert not any(run(tool, {"topic": "a", key: value}).ok for value in ("a", False))


def test_a_description_alone_leaves_an_open_schema_open():
    tool = adapted(SHAPES["open"], parameters={"title": Param(description="What.")})
    assert run(tool, {"owner": "a", "title": "b", "other": 1}).value["other"] == 1


def test_a_schema_with_nothing_left_is_closed():
    tool = adapted({"properties": {"filter[id]": TEXT}}, only=[])
    assert [run(tool, sent).ok for sent in ({}, {"filter[id]": "7"}, {"filter_id": "7"})] == [
        True,
        False,
        False,
    ]


def test_a_rule_that_depends_on_a_provided_value_still_holds():
    tool = adapted(SHAPES["conditional"], parameters={"owner": Provide(caller), "draft": Param("hold")})
    assert "- hold: expected" in run(tool, {"title": "a", "hold": True}, context="x").content
    assert run(tool, {"title": "a", "hold": False}, context="x").ok


def test_a_provided_value_arrives_as_json_and_must_fit():
    tool = adapted(ISSUE, parameters={"owner": Provide(caller)})
    assert run(tool, {"title": "a"}, UUID(int=0)).value["owner"] == str(UUID(int=0))
    assert run(tool, {"title": "a"}, SecretStr("key")).value["owner"] == "key"
    for value in (None, 4711):
        result = run(tool, {"title": "a"}, value)
        assert "provided for 'owner'" in str(result.error)
        assert "4711" not in f"{result.error} {result.content}"


def test_a_nested_object_of_the_same_schema_is_left_alone():
    schema = {"properties": {"name": TEXT, "child": {"$ref": "#"}}}
    tool = adapted(schema, parameters={"name": Param("label")})
    assert run(tool, {"label": "a", "child": {"name": "b"}}).value == {"name": "a", "child": {"name": "b"}}


@pytest.mark.parametrize(
    "member, good, bad",
    [
        ({"type": ["array", "null"], "items": TEXT}, ["a"], ["c"]),
        ({"$ref": "#/$defs/Names"}, ["a"], ["c"]),
        ({"anyOf": [TEXT, {"type": "null"}]}, "a", "c"),
        (True, "a", 1),
    ],
)
def test_choices_are_enforced(member, good, bad):
    schema = {"properties": {"x": member}, "$defs": {"Names": {"type": "array", "items": TEXT}}}
    tool = adapted(schema, parameters={"x": Param(choices=["a", "b"])})
    assert (run(tool, {"x": good}).value, run(tool, {"x": bad}).ok, run(tool).value) == (
        {"x": good},
        False,
        {},
    )


def test_a_default_is_no_way_round_the_choices():
    tool = adapted(ISSUE, parameters={"draft": Param(choices=[False])})
    assert tool.parameters["properties"]["draft"] == {"type": "boolean", "enum": [False]}
    assert "- draft: missing" in run(tool, {"owner": "a", "title": "b"}).content


def test_no_choices_hide_an_optional_parameter():
    assert (
        adapted({"properties": {"x": TEXT}}, parameters={"x": Param(choices=[])}).parameters["properties"]
        == {}
    )


@pytest.mark.parametrize(
    "changes, fault",
    [
        ({"hide": ["owner"]}, "is required"),
        ({"hide": ["Draft"]}, "does not exist"),
        ({"parameters": {"draft": Param(choices=[])}}, "has no choices"),
        ({"parameters": {"title": Param(choices=[1])}}, "cannot take the choices 1"),
        ({"parameters": {"title": Param(type=int)}}, "takes no 'type'"),
        ({"parameters": {"title": Param("owner")}}, "name of two parameters"),
    ],
)
def test_a_mistake_is_named(changes, fault):
    with pytest.raises(ToolDefinitionError, match=fault):
        adapted(ISSUE, **changes)


def test_an_adapted_tool_is_adapted_again_and_goes_to_a_process_pool():
    first = adapted(ISSUE, parameters={"owner": Provide(caller), "title": Param("topic")})
    second = Tool.adapt(first, parameters={"topic": Param("subject")}, hide=["draft"])
    with ProcessPoolExecutor(1) as pool:
        assert run(second, {"subject": "a"}, pool=pool).value == {
            "owner": "acme",
            "title": "a",
            "draft": True,
        }
    assert run(first, {"topic": "a", "draft": False}).value["draft"] is False


def test_a_tool_from_text():
    tool = Tool.adapt(Tool.from_text("shout", "Shouts.", str.upper), parameters={"query": Param("words")})
    assert run(tool, {"words": "hi"}).value == "HI"


def random_rules(rng, depth=2):
    """A schema about the keys a, b, c and d, whose values are 1 or 2."""

    def keys(most):
        return rng.sample("abcd", rng.randint(1, most))

    options = {
        "properties": lambda: {key: rng.choice([{}, {"type": "integer"}, {"const": 1}]) for key in keys(3)},
        "required": lambda: keys(1),
        "dependentRequired": lambda: {rng.choice("abcd"): keys(1)},
        "additionalProperties": lambda: rng.choice([True, False, {"const": 1}]),
        "maxProperties": lambda: 3,
    }
    if depth:
        for keyword in ("anyOf", "oneOf", "allOf"):
            options[keyword] = lambda: [random_rules(rng, depth - 1) for _ in range(2)]
        for keyword in ("not", "if", "then", "else"):
            options[keyword] = lambda: random_rules(rng, depth - 1)
        options["dependentSchemas"] = lambda: {rng.choice("abcd"): random_rules(rng, depth - 1)}
    return {keyword: options[keyword]() for keyword in rng.sample(sorted(options), rng.randint(1, 3))}


def test_a_call_runs_exactly_where_the_original_takes_it_with_the_provided_value():
    rng = random.Random(0)
    changes = {"a": Provide(lambda: 1), "c": Param("a"), "d": Param(choices=[1])}
    for _ in range(150):
        listed = {"properties": {key: {} for key in "abcd"}}
        schema = random_rules(rng) | rng.choice([listed, {"allOf": [listed]}])
        try:
            tool = adapted(schema, parameters=changes, hide=["b"])
        except ToolDefinitionError as error:
            assert "'b' in tool 'act' is required" in str(error)
            continue
        is_valid = jsonschema.Draft202012Validator(schema).is_valid
        for c, d in product([{}, {"c": 1}, {"c": 2}], [{}, {"d": 1}, {"d": 2}]):
            sent, whole = ({"a": c["c"]} if c else {}) | d, {"a": 1} | c | d
            expected = whole if is_valid(whole) and d != {"d": 2} else None
            assert run(tool, sent).value == expected, (schema, sent)
        assert not run(tool, {"b": 1}).ok


def test_choices_are_offered_the_same_however_the_schema_is_joined():
    level = TEXT | {"enum": ["a", "b"]}
    labels = {"type": "array", "items": TEXT}
    either = {"anyOf": [TEXT, {"type": "null"}]}
    plain = {"properties": {"level": level, "labels": labels, "either": either}}
    references = {"level": {"$ref": "#/$defs/level"}, "labels": {"$ref": "#/$defs/labels"}, "either": either}
    changes = {name: Param(choices=["a"]) for name in plain["properties"]}
    for schema in (
        plain,
        {"allOf": [plain, {"required": ["level"]}]},
        {"$ref": "#/$defs/plain", "$defs": {"plain": plain}},
        {"properties": references, "$defs": {"level": level, "labels": labels}},
    ):
        tool = adapted(schema, parameters=changes)
        only_a = TEXT | {"enum": ["a"]}
        offered = ToolRegistry([tool]).schemas()[0]["function"]["parameters"]
        assert offered["properties"] == {
            "level": only_a,
            "labels": labels | {"items": only_a},
            "either": only_a,
        }
        assert [run(tool, {"level": each}).ok for each in "ab"] == [True, False]
