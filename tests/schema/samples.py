"""Seeded makers of JSON values and of schemas, and the schemas of the official test suite."""

import json
from contextlib import suppress

import pytest

from tests.corpus import corpus_path
from toolkit import Tool, ToolDefinitionError

SCALARS = [None, True, False, -1, 0, 1, 1.0, 1.5, 2, 3, 4, "", "a", "b", "ab", "abc"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
KEYS = ["a", "b", "ab", "title"]


def some_value(rng, depth=2):
    kind = rng.randrange(4) if depth else 0
    if kind == 2:
        return [some_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {key: some_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}
    return rng.choice(SCALARS)


def some_keyword(rng, depth):
    def beside():
        return some_schema(rng, depth - 1)

    def below():  # a reference here cannot loop without going into the value
        return {"$ref": "#/$defs/T"} if rng.random() < 0.2 else beside()

    makers = {
        "type": lambda: rng.sample(TYPES, rng.randint(1, 3)),
        "enum": lambda: [some_value(rng, 1) for _ in range(rng.randint(1, 3))],
        "const": lambda: some_value(rng, 1),
        "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf": lambda: rng.choice([1, 1.5, 2, 4]),
        "minLength maxLength minItems maxItems minProperties maxProperties": lambda: rng.randrange(3),
        "pattern": lambda: rng.choice(["^a", "b"]),
        "uniqueItems": lambda: rng.random() < 0.5,
        "required": lambda: rng.sample(KEYS, rng.randrange(3)),
    }
    if depth > 0:
        makers |= {
            "properties": lambda: {key: below() for key in rng.sample(KEYS, 2)},
            "patternProperties": lambda: {rng.choice(["^a", "b"]): below()},
            "additionalProperties": below,
            "items": below,
            "prefixItems": lambda: [below() for _ in range(rng.randint(1, 2))],
            "contains propertyNames unevaluatedProperties unevaluatedItems": below,
            "anyOf oneOf": lambda: [beside(), beside()],
            "allOf": lambda: [beside(), beside()],
            "not if then else": beside,
        }
    names = rng.choice(list(makers))
    return {rng.choice(names.split()): makers[names]()}


def some_schema(rng, depth):
    if rng.random() < 0.15:
        return rng.random() < 0.5
    return {key: value for _ in range(rng.randint(1, 3)) for key, value in some_keyword(rng, depth).items()}


def suite_tools():
    """Yield each schema of the suite that loads, as a tool's parameter and as its root, with valid calls."""
    files = sorted((corpus_path() / "json-schema-suite").glob("*.json"))
    if not files:
        pytest.skip("No JSON Schema suite; set TOOLKIT_CORPUS.")
    for case in (case for file in files for case in json.loads(file.read_bytes())):
        schema, values = case["schema"], [test["data"] for test in case["tests"] if test["valid"]]
        inner = {"$id": "urn:x"} | schema if isinstance(schema, dict) else schema  # for its own `$ref`s
        for parameters, calls in (
            ({"properties": {"x": inner}, "required": ["x"]}, [{"x": value} for value in values]),
            (schema, [value for value in values if isinstance(value, dict)]),
        ):
            with suppress(ToolDefinitionError):
                yield Tool.from_schema("pick", None, parameters, lambda arguments: arguments), calls
