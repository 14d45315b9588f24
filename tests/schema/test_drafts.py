"""Older drafts and sloppy schemas load as plain 2020-12, with the same meaning."""

import copy
import json
import random

import pytest
from jsonschema import Draft4Validator, Draft6Validator, Draft7Validator, Draft201909Validator
from jsonschema import Draft202012Validator as Latest

from tests.schema.samples import SCALARS, some_value
from toolkit import Tool, ToolDefinitionError, ToolExecutor, ToolRegistry

INT, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{number}/schema#"} for number in (4, 7))
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}


def one(schema, **more):
    return {"type": "object", "properties": {"v": schema}, **more}


def loaded(schema):
    parameters = Tool.from_schema("t", None, schema, dict).parameters
    Latest.check_schema(parameters)
    return parameters


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"type": "object", "properties": None, "required": None, "title": None}, {"type": "object"}),
        ({"properties": []}, {"properties": {}}),
        ({"type": "any"}, {}),
        ({"type": ["String", "str", "int"]}, {"type": ["string", "integer"]}),
        ({"required": "a"}, {"required": ["a"]}),
        ({"required": ["a", "a"]}, {"required": ["a"]}),
        (
            {"properties": {"a": {"required": True}, "b": {"required": False}}, "required": ["c"]},
            {"properties": {"a": {}, "b": {}}, "required": ["c", "a"]},
        ),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"maximum": 0, "exclusiveMaximum": False, "exclusiveMinimum": True}, {"maximum": 0}),
        ({"items": [INT], "additionalItems": False}, {"prefixItems": [INT], "items": False}),
        ({"items": INT, "additionalItems": False}, {"items": INT}),
        ({"items": []}, {}),
        (
            {"dependencies": {"a": ["b"], "b": {"required": ["c"]}}},
            {"dependentRequired": {"a": ["b"]}, "dependentSchemas": {"b": {"required": ["c"]}}},
        ),
        (INT | {"nullable": True}, {"type": ["integer", "null"]}),
        (INT | {"nullable": False}, INT),
        ({"enum": [1], "nullable": True, "title": "T"}, {"anyOf": [{"enum": [1]}, NULL], "title": "T"}),
        ({"$id": "#/properties/v", "examples": 1, "deprecated": "yes"}, {"examples": [1]}),
    ],
)
def test_a_schema_with_one_meaning(written, meant):
    given = one(written)
    before = copy.deepcopy(given)
    assert loaded(given) == one(meant)
    assert given == before


def test_a_clean_schema_is_unchanged_even_where_its_names_and_data_look_old():
    old = {"nullable": True, "items": [1], "type": "any", "definitions": {}}
    properties = {name: {"const": None, "default": old, "examples": [old]} for name in (*old, "required")}
    schema = {"$schema": Latest.META_SCHEMA["$id"], "type": "object", "properties": properties}
    assert json.dumps(loaded(schema)) == json.dumps(schema)


def test_nullable_takes_null():
    schema = one({"$ref": "#/definitions/n", "nullable": True}, required=["v"], definitions={"n": INT})
    executor = ToolExecutor(ToolRegistry([Tool.from_schema("t", None, schema | DRAFT_7, dict)]))
    assert [executor.execute("t", {"v": value}).ok for value in (None, 1, [])] == [True, True, False]


def tree(**anchor):
    return {"type": "array", "items": {"$recursiveRef": "#"}, **anchor}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (one({"$ref": "#/definitions/n", "maximum": 0}, definitions={"n": INT}) | DRAFT_7, 1, "a"),
        (one({"$ref": "#/definitions/n", "maximum": 0}, definitions={"n": INT}), 0, 1),
        (one({"$ref": "#/definitions/n"}, definitions={"n": INT}) | {"$defs": {"n": TEXT}}, 1, "a"),
        (one({"$ref": "#/definitions/a~1b%20c"}, definitions={"a/b c": INT}), 1, "a"),
        (one({"items": {"$ref": "#/definitions/no"}}, definitions={"no": False}), [], [1]),
        (one({"items": [INT, {"$ref": "#/properties/v/items/0"}]}), [1, 2], [1, "a"]),
        (one({"$ref": "#/properties/v/not", "not": INT}) | DRAFT_7, 1, "a"),
        (one({"$ref": "#n"}, definitions={"n": INT | {"id": "#n"}}) | DRAFT_4, 1, "a"),
        (one({"$id": "urn:v", "$ref": "#/definitions/n"}, definitions={"n": INT}) | DRAFT_7, 1, "a"),
        (
            one(
                {"$ref": "urn:a#/definitions/n"},
                definitions={"a": {"id": "urn:a", "definitions": {"n": INT}}},
            )
            | DRAFT_4,
            1,
            "a",
        ),
        (one({"$ref": "#/components/n"}, components={"n": INT | {"nullable": True}}), None, "a"),
        (one(tree(), **{"$recursiveAnchor": True}) | DRAFT_2019, [{"v": []}], [[]]),
        (one(tree(**{"$recursiveAnchor": True})), [[[]]], [{}]),
        (
            one({"$id": "urn:short", "$recursiveAnchor": True, "$ref": "urn:tree", "maxItems": 1})
            | {"$defs": {"tree": tree(**{"$id": "urn:tree", "$recursiveAnchor": True})}, **DRAFT_2019},
            [[[]]],
            [[[], []]],
        ),
    ],
)
def test_references_keep_their_meaning(schema, valid, invalid):
    assert "definitions" not in loaded(schema)
    executor = ToolExecutor(ToolRegistry([Tool.from_schema("t", None, schema, dict)]))
    assert executor.execute("t", {"v": valid}).value == {"v": valid}
    assert not executor.execute("t", {"v": invalid}).ok


@pytest.mark.parametrize(
    "schema",
    [
        {"type": ["int", "strin"], "nullable": True},
        {"anyOf": 1, "nullable": True},
        {"required": [[]], "properties": {"a": {"required": True}}},
        {"dependencies": {"a": 1}},
        {"definitions": {"a": 1}},
        {"$ref": "#/definitions/none", "definitions": {}},
    ],
)
def test_a_schema_with_no_sure_meaning_is_refused(schema):
    with pytest.raises(ToolDefinitionError, match="is broken at '#/properties/v"):
        loaded(one(schema))


def some_old_schema(rng, depth, is_draft_4):
    def inner():
        return some_old_schema(rng, depth - 1, is_draft_4)

    def member():
        return inner() | ({"$ref": "#/definitions/T"} if rng.random() < 0.3 else {})

    makers = [
        lambda: {"type": rng.sample(["null", "number", "string", "array", "object"], 3)},
        lambda: {"minimum": 1, "exclusiveMinimum": rng.random() < 0.5 if is_draft_4 else 2},
        lambda: {"required": ["a"]},
    ]
    if depth:
        makers += [
            lambda: {"items": [member(), member()]},
            lambda: {"items": member()},
            lambda: {"additionalItems": rng.choice([False, member()])},
            lambda: {"properties": {"a": member(), "b": member()}},
            lambda: {rng.choice(["anyOf", "oneOf", "allOf"]): [inner(), inner()]},
            lambda: {"not": inner()},
            lambda: {"dependencies": {"a": ["b"], "b": inner()}},
        ]
    return {key: value for make in rng.sample(makers, rng.randint(1, 3)) for key, value in make().items()}


@pytest.mark.parametrize("draft", [Draft4Validator, Draft6Validator, Draft7Validator, Draft201909Validator])
def test_an_old_schema_takes_the_same_values(draft):
    rng = random.Random(0)
    values = [{"v": value} for value in [*SCALARS, *(some_value(rng) for _ in range(40))]]
    for _ in range(100):
        definition = some_old_schema(rng, 2, draft is Draft4Validator)
        if draft is Draft201909Validator and "dependencies" in str(definition):
            continue  # it has no such keyword
        schema = one({"$ref": "#/definitions/T"}, definitions={"T": definition})
        old, new = draft(schema), Latest(loaded(schema | {"$schema": draft.META_SCHEMA["$schema"]}))
        assert [value for value in values if old.is_valid(value) != new.is_valid(value)] == [], schema
