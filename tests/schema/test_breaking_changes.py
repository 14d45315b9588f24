import random
from copy import deepcopy

import pytest
from jsonschema import Draft202012Validator

from tests.schema.samples import SCALARS, some_keyword, some_value
from toolkit.schema.breaking_changes import breaking_changes
from toolkit.schema.walk import subschemas


def edited(rng, schema):
    schema = deepcopy(schema)
    for _ in range(rng.randint(1, 2)):
        node = rng.choice(list(subschemas(schema["$defs"]["T"])))
        if node and rng.random() < 0.5:
            del node[rng.choice(list(node))]
        if rng.random() < 0.7 and "$ref" not in node:
            node |= some_keyword(rng, 1)
    return schema


def around(schema):
    return {"type": "object", "properties": {"x": {"$ref": "#/$defs/T"}}, "$defs": {"T": schema}}


@pytest.mark.parametrize("seed", range(3))
def test_what_is_called_harmless_refuses_no_value_that_was_valid(seed):
    rng = random.Random(seed)
    values = [{"x": value} for value in [*SCALARS, *(some_value(rng) for _ in range(100))]]
    proved = 0
    for _ in range(200):
        first = around(some_keyword(rng, 2) | some_keyword(rng, 2) | some_keyword(rng, 2))
        second = edited(rng, first)
        for old, new in ((first, second), (second, first)):
            if old != new and not breaking_changes(old, new):
                proved += 1
                before, now = Draft202012Validator(old), Draft202012Validator(new)
                lost = [value for value in values if not now.is_valid(value) and before.is_valid(value)]
                assert not lost, (old, new)
    assert proved > 100  # calling everything breaking would be no proof


def tagged(tag, **fields):
    return {"type": "object", "properties": {"kind": {"const": tag}, **fields}, "required": ["kind"]}


@pytest.mark.parametrize(
    ("old", "new", "is_safe"),
    [
        ({"const": 1}, {"const": True}, False),
        ({"const": [1]}, {"enum": [[1.0], 2]}, True),
        ({"type": "boolean"}, {"enum": [True, False]}, True),
        ({"type": "integer", "exclusiveMinimum": 0}, {"minimum": 1}, True),
        ({"type": "number", "exclusiveMinimum": 0}, {"minimum": 1}, False),
        ({"type": ["string", "null"]}, {"anyOf": [{"type": "null"}, {"type": "string"}]}, True),
        ({"pattern": "^a+$"}, {"pattern": "^a*$"}, False),
        ({"type": "object"}, {"type": "object", "properties": {"a": {"type": "string"}}}, False),
        ({"oneOf": [tagged("a")]}, {"oneOf": [tagged("a"), tagged("b")]}, True),
        ({"oneOf": [{"type": "integer"}]}, {"oneOf": [{"type": "integer"}, {"type": "number"}]}, False),
        ({"not": {"const": 1, "description": "Old."}}, {"not": {"const": 1, "description": "New."}}, True),
        ({"minimum": 1}, {"minimum": 1, "exclusiveMinimum": True}, False),
        ({"minimum": 1}, {"$dynamicRef": "#a"}, False),
    ],
)
def test_verdicts(old, new, is_safe):
    assert (not breaking_changes(around(old), around(new))) == is_safe


def test_draft_7_ignores_what_is_beside_a_reference():
    def schema(beside, definition):
        root = around(definition) | {"$schema": "http://json-schema.org/draft-07/schema#"}
        root["properties"]["x"] |= beside
        return root

    assert breaking_changes(schema({"type": "string"}, {}), schema({}, {"type": "string"}))
    assert not breaking_changes(schema({}, {"type": "string"}), schema({}, {}))


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


BRANCHES = {  # each takes a branch's number, and the schema of a field
    "tagged": lambda number, field: tagged(f"k{number}", size=field),
    "untagged": lambda number, field: closed(**{f"key{number}": field}),
    "constants": lambda number, field: {"const": number},
    "different deep inside": lambda number, field: closed(at=closed(**{f"key{number}": field})),
    "patterns": lambda number, field: {"type": "string", "pattern": f"^{number}:"},
}


@pytest.mark.parametrize(
    ("keyword", "name"),
    [("anyOf", name) for name in BRANCHES] + [("oneOf", name) for name in [*BRANCHES][:3]],
)
def test_a_large_union_takes_few_steps(keyword, name):
    """A comparison of each branch with each would pass the limit on steps, and count as breaking."""

    def union(numbers, kind):
        return around({keyword: [BRANCHES[name](number, {"type": kind}) for number in numbers]})

    old, new = union(range(1000), "integer"), union(reversed(range(1001)), "number")
    assert breaking_changes(old, new) == []
    assert 1 <= len(breaking_changes(new, union(range(1000), "number"))) <= 3
    assert all(path[:1] == ("x",) for path, _ in breaking_changes(new, old))


def test_a_last_branch_that_takes_anything_is_found():
    branches = [closed(**{f"key{number}": {"type": "string"}}) for number in range(100)]
    open_ones = [{"type": "object", "required": [f"other{number}"]} for number in range(100)]
    assert (
        breaking_changes(around({"anyOf": branches}), around({"anyOf": [*open_ones, {"type": "object"}]}))
        == []
    )
