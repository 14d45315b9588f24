"""Strict schemas keep their dialect's rules, and calls written to them arrive whole."""

import json
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, JsonValue

from tests.corpus import corpus_registry, load_tools
from tests.providers.rules import check_strict
from tests.schema.samples import suite_tools
from toolkit import Tool, ToolDefinitionError, ToolExecutor, ToolRegistry
from toolkit.providers import FORMATS

both = pytest.mark.parametrize("dialect", ["openai", "anthropic"])
INT, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
CLOSED = {"additionalProperties": False}


class Folder(BaseModel):
    name: str
    children: list["Folder"] = []


class Seat(BaseModel):
    row: int = 1
    extras: dict[str, int]


class Label(BaseModel):
    row: int = 1
    extras: str


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: dict[str, int]


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def typed(hint, *default):
    def pick(x):
        """Pick.

        Args:
            x: The x.
        """
        return x

    pick.__annotations__, pick.__defaults__ = {"x": hint}, default or None
    return ToolRegistry().register(pick)


def strict(schema, dialect="openai"):
    """The strict form of a tool, or of a schema."""
    tool = schema if isinstance(schema, Tool) else Tool.from_schema("pick", None, schema, lambda a: a)
    [entry] = ToolRegistry([tool]).schemas(dialect, strict=True)
    result = entry.get("input_schema") or entry["function"]["parameters"]
    check_strict(result, dialect)
    return result


def as_written(value, node, root):
    """What a strict model writes for `value`. Raises LookupError where the schema gives it no way."""
    if "$ref" in node:
        return as_written(value, root["$defs"][node["$ref"].removeprefix("#/$defs/")], root)
    for branch in node.get("anyOf", ()):
        try:
            return as_written(value, {"description": node.get("description", "")} | branch, root)
        except LookupError:
            continue
    kind = node["type"]
    if kind == "string" and isinstance(value, dict | list) and "as a string" in node["description"]:
        return json.dumps(value)
    if kind == "object" and isinstance(value, dict):
        value = dict.fromkeys(node["required"]) | value
        value = {key: as_written(item, node["properties"][key], root) for key, item in value.items()}
    if kind == "array" and isinstance(value, list):
        value = [as_written(item, node["items"], root) for item in value]
    if not Draft202012Validator(node | {"$defs": root.get("$defs", {})}).is_valid(value):
        raise LookupError(value)
    return value


def run_strictly(tool, arguments, dialect):
    schema = strict(tool, dialect)
    call = json.dumps(as_written(arguments, schema, schema))
    return ToolExecutor(ToolRegistry([tool])).execute(tool.name, call).unwrap()


def without_nulls(value):
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True)
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def test_a_default_moves_into_the_description():
    parameters = typed(Annotated[int, Field(le=8)], 3).parameters
    x = {"anyOf": [INT | {"maximum": 8}, NULL], "description": 'The x.\n{"default":3}'}
    assert strict(parameters) == record(x=x) | {"additionalProperties": False}
    claude = strict(parameters, "anthropic")
    assert claude["required"] == []
    assert json.loads(claude["properties"]["x"]["description"].split("\n")[1]) == {"maximum": 8, "default": 3}


@both
def test_an_unsaid_constraint_is_still_enforced(dialect):
    tool = typed(Annotated[dict[str, int], Field(max_length=1)])
    assert '"maxProperties":1' in strict(tool, dialect)["properties"]["x"]["description"]
    assert not ToolExecutor(ToolRegistry([tool])).execute("pick", {"x": '{"a": 1, "b": 2}'}).ok


@both
@pytest.mark.parametrize(
    ("hint", "sent", "received"),
    [
        (dict[str, int], {"a": 1}, {"a": 1}),
        (dict[str, int] | None, None, None),
        (dict[str, int] | int, {"a": 1}, {"a": 1}),
        (dict[str, int] | int, 4, 4),
        (dict[str, JsonValue], {"a": [None]}, {"a": [None]}),
        (tuple[int, str], [1, "a"], (1, "a")),
        (tuple[int, int], [1, 2], (1, 2)),
        (list[JsonValue], [1, "[2]"], [1, "[2]"]),
        (list[dict[str, int]], [{"a": 1}], [{"a": 1}]),
        (list[dict[str, int]] | str, [{"a": 1}], [{"a": 1}]),
        (list[str | dict[str, int]], ["{}", {}], ["{}", {}]),
        (list[dict[str, int]] | list[str], [{"a": 1}], [{"a": 1}]),
        (Seat | Label, {"extras": {"a": 1}}, Seat(extras={"a": 1})),
        (Cat | Dog, {"kind": "dog", "tricks": {"sit": 1}}, Dog(kind="dog", tricks={"sit": 1})),
        (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "cat"}, Cat(kind="cat")),
        (set[int], [1, 2], {1, 2}),
        (Seat, {"extras": {"a": 1}}, Seat(extras={"a": 1})),
        (Seat | None, {"extras": {"a": 1}}, Seat(extras={"a": 1})),
        (Literal[1, "a", None], "a", "a"),
        (Decimal, "1.10", Decimal("1.10")),
        (date, "2024-02-29", date(2024, 2, 29)),
    ],
)
def test_a_strict_call_arrives_whole(hint, sent, received, dialect):
    assert run_strictly(typed(hint), {"x": sent}, dialect) == received


def test_a_tagged_union_keeps_its_objects():
    branches = strict(typed(Cat | Dog).parameters)["properties"]["x"]["anyOf"]
    assert [branch["type"] for branch in branches] == ["object", "object"]


def test_a_map_goes_as_described_text():
    assert strict(record(x={"type": "object", "additionalProperties": INT}))["properties"]["x"] == {
        "type": "string",
        "description": "Write the JSON object as a string.\n"
        'JSON Schema: {"type":"object","additionalProperties":{"type":"integer"}}',
    }


def test_recursion_stays_for_openai_and_is_refused_for_anthropic():
    tool = typed(Folder)
    folder = run_strictly(tool, {"x": {"name": "a", "children": [{"name": "b"}]}}, "openai")
    assert folder == Folder(name="a", children=[Folder(name="b")])
    assert strict(tool)["properties"]["x"]["description"] == "The x."
    with pytest.raises(
        ToolDefinitionError, match="Parameter 'x' in tool 'pick' cannot be strict: it is recur"
    ):
        strict(tool, "anthropic")


@both
def test_each_refused_parameter_is_named(dialect):
    schema = record(a={"anyOf": [TEXT, {"type": "object"}]}, fine=INT, b={"description": "B."}, c=False)
    with pytest.raises(ToolDefinitionError) as error:
        strict(schema, dialect)
    assert str(error.value).splitlines() == [
        "Parameter 'a' in tool 'pick' cannot be strict: it would go as JSON text, which it could not tell "
        "from a string.",
        "Parameter 'b' in tool 'pick' cannot be strict: it takes any JSON.",
        "Parameter 'c' in tool 'pick' cannot be strict: no value fits it.",
    ]


def nested(levels):
    return record(x=nested(levels - 1)) if levels else INT


def chain(length, links):
    definitions = {
        f"d{n}": record(**{key: {"$ref": f"#/$defs/d{n + 1}"} for key in links}) for n in range(length)
    }
    return record(x={"$ref": "#/$defs/d0"}) | {"$defs": definitions | {f"d{length}": INT}}


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "object", "additionalProperties": INT}, "leaves the names of its parameters open"),
        ({"type": "object", "anyOf": [{"additionalProperties": INT}]}, "leaves the names"),
        (nested(11), "11 levels of nested objects, and the limit is 10"),
        (record(**{f"p{n}": INT for n in range(5001)}), "5,001 properties"),
        (record(x={"enum": list(range(1001))}), "1,001 enum values"),
        (record(x={"enum": [f"{n:060}" for n in range(251)]}), "15,060 characters in an enum"),
        (record(x={"const": "x" * 120_000}), "120,001 characters of names"),
        (chain(3000, "a"), "nested too deeply"),
    ],
)
def test_a_tool_that_openai_would_reject(schema, reason):
    with pytest.raises(ToolDefinitionError, match=f"^Tool 'pick' cannot be strict: .*{reason}"):
        strict(schema)


@both
def test_references_that_double_stay_small(dialect):
    schema = chain(50, "ab")
    assert len(json.dumps(strict(schema, dialect))) < 2 * len(json.dumps(schema))


def test_a_definition_that_text_mentions_is_spelled_out_once():
    entry = {"type": "object", "additionalProperties": {"$ref": "#/definitions/Item"}}
    result = strict(record(a=entry, b=entry) | {"definitions": {"Item": record(size=INT, parts=entry)}})
    assert result["description"].startswith('#/$defs/Item is {"type":"object"')
    assert json.dumps(result).count("size") == 2  # as a property, and as required


def test_definitions_stay_where_inlining_would_pass_a_limit():
    code = {"$ref": "#/$defs/code"}
    schema = record(a=code, b=code) | {"$defs": {"code": {"enum": list(range(600))}}}
    assert strict(schema)["properties"] == {"a": code, "b": code}


@pytest.mark.parametrize("odd", ['5" nail', "two\nlines"])
def test_openai_gets_no_choice_with_a_quotation_mark_or_a_line_break(odd):
    tool = typed(Literal["plain", odd])
    offered = strict(tool)["properties"]["x"]
    assert offered.keys() == {"type", "description"} and json.dumps(odd) in offered["description"]
    assert strict(tool, "anthropic")["properties"]["x"]["enum"] == ["plain", odd]
    assert not ToolExecutor(ToolRegistry([tool])).execute("pick", {"x": "other"}).ok


def foreign_tools(*schemas):
    return ToolRegistry(Tool.from_schema(f"t{n}", None, each, lambda a: a) for n, each in enumerate(schemas))


@pytest.mark.parametrize("format", FORMATS)
def test_auto_is_strict_for_each_tool_that_can_be(format):
    registry = foreign_tools(record(a=INT), record(a={}), record(b=TEXT))
    expected = registry.schemas(format)
    if format in ("openai", "openai-responses", "anthropic", "bedrock"):
        expected[0], expected[2] = registry.select(["t0", "t2"]).schemas(format, strict=True)
    assert registry.schemas(format, strict="auto") == expected


@pytest.mark.parametrize(
    ("schema", "count"),
    [
        (record(a=INT), 20),
        ({"properties": dict.fromkeys("abcde", INT)}, 24 // 5),
        (record(**{name: {"anyOf": [INT, TEXT]} for name in "abc"}), 16 // 3),
    ],
)
def test_auto_keeps_within_claudes_limits_for_a_request(schema, count):
    offered = foreign_tools(*[schema] * 25).schemas("anthropic", strict="auto")
    assert [each.get("strict", False) for each in offered] == [True] * count + [False] * (25 - count)


@both
@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (
            record(title=TEXT, type=INT, default=INT, enum=INT),
            {"title": "", "type": 1, "default": 2, "enum": 3},
        ),
        (record(x={"allOf": [record(a=INT), record(b=INT)]}), {"x": {"a": 1, "b": 2}}),
        (record(x={"allOf": [INT, {"minimum": 1}]}), {"x": 2}),
        (record(x={"oneOf": [record(a=INT), record(b=INT)]}), {"x": {"b": 2}}),
        (record(x=record(a=INT) | {"anyOf": [record(b=INT)]}), {"x": {"a": 1, "b": 2}}),
        (record(x=record(a=INT) | {"additionalProperties": True}), {"x": {"a": 1, "b": 2}}),
        (record(x={"type": "object", "required": ["a"]}), {"x": {"a": 1}}),
        (record(x={"type": ["array", "null"]}), {"x": [1, None]}),
        (record(x={"type": "number", "enum": [1, 1.5]}), {"x": 1}),
        (record(x={"enum": [[1], [2]]}), {"x": [2]}),
        (record(x={"type": "string", "pattern": "^(?!a)", "format": "color"}), {"x": "b"}),
        (record(a=INT, b={"$ref": "#/properties/a", "description": "B."}), {"a": 1, "b": 2}),
        (record(x={"$ref": "#/$defs/a~1b%20c"}) | {"$defs": {"a/b c": INT}}, {"x": 1}),
        (record(x={"$ref": "#it"}) | {"$defs": {"a": INT | {"$anchor": "it"}}}, {"x": 1}),
        ({"type": "object", "$ref": "#/$defs/a", "$defs": {"a": record(x=INT)}}, {"x": 1}),
        (
            {
                "type": "object",
                "properties": {"a": INT, "b": INT, "c": False},
                "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
            },
            {"a": 1},
        ),
        ({"type": "object"}, {}),
        ({"type": "object", "oneOf": [record(a=INT), record(b=INT)]}, {"b": 2}),
        ({"anyOf": [record(a=INT) | CLOSED, record(b={"type": "object"}) | CLOSED]}, {"b": {"c": None}}),
        ({"allOf": [record(a=INT), {"properties": {"b": INT}}]}, {"a": 1}),
        (record(x={"anyOf": [{"not": {}}, INT]}), {"x": 1}),
    ],
)
def test_foreign_schemas(schema, arguments, dialect):
    assert run_strictly(Tool.from_schema("pick", None, schema, lambda a: a), arguments, dialect) == arguments


@both
@pytest.mark.parametrize("source", ["foreign", "typed dicts", "models"])
def test_corpus_calls_arrive_whole(source, dialect):
    if source == "foreign":
        pairs = [(Tool.from_schema(r["name"], None, r["parameters"], lambda a: a), r) for r in load_tools()]
    else:
        registry, rows = corpus_registry(models=source == "models")
        pairs = [(registry[name], row) for name, row in rows.items()]
    for tool, row in pairs:
        if untyped := [name for name, each in row["parameters"]["properties"].items() if "type" not in each]:
            with pytest.raises(ToolDefinitionError, match=f"Parameter '{untyped[0]}' in tool"):
                strict(tool, dialect)
            continue
        strict(tool, dialect)
        for call in row["calls"]:
            plain = without_nulls(ToolExecutor(ToolRegistry([tool])).execute(tool.name, call).unwrap())
            arrived = without_nulls(run_strictly(tool, call, dialect))
            assert arrived.items() <= plain.items() and without_nulls(call).keys() <= arrived.keys()


@both
def test_any_schema_of_the_official_suite_is_made_strict_or_refused(dialect):
    for tool, _ in suite_tools():
        try:
            strict(tool, dialect)
        except ToolDefinitionError as error:
            assert "cannot be strict: " in str(error) and not str(error).endswith(": .")


LEAVES = st.sampled_from(
    [
        (INT | {"minimum": 1, "multipleOf": 2}, 4),
        (TEXT | {"maxLength": 9}, "[1]"),
        (TEXT | {"pattern": "^(?=n)"}, "null"),
        ({"type": ["boolean", "null"]}, False),
        ({"enum": ["a", 1.5, None]}, 1.5),
        ({"const": "{}"}, "{}"),
        ({"type": "object"}, {"a": None}),
        ({"type": "array"}, ["{}"]),
        ({"$ref": "#/definitions/point", "description": "A point."}, {"x": 1}),
        (True, {"any": ["thing"]}),
    ]
)


def containers(inner):
    @st.composite
    def objects(draw):
        members = draw(
            st.dictionaries(st.sampled_from(["a", "type", "$ref", "items", "default"]), inner, max_size=3)
        )
        required = [key for key in members if draw(st.booleans())]
        # Null is a value of its own where the schema allows it, so such a key is always given.
        given = [k for k, (s, _) in members.items() if k in required or allows_null(s) or draw(st.booleans())]
        schema = {
            "type": "object",
            "properties": {k: s for k, (s, _) in members.items()},
            "required": required,
        }
        schema |= draw(st.sampled_from([{}, {"additionalProperties": False}, {"additionalProperties": True}]))
        return schema, {key: members[key][1] for key in given}

    return st.one_of(
        objects(),
        inner.map(lambda x: ({"type": "array", "items": x[0], "minItems": 2}, [x[1], x[1]])),
        inner.map(lambda x: ({"type": "array", "prefixItems": [x[0]]}, [x[1]])),
        inner.map(lambda x: ({"type": "object", "additionalProperties": x[0]}, {"key": x[1]})),
        inner.map(lambda x: ({"allOf": [x[0]]}, x[1])),
        inner.map(lambda x: ({"allOf": [x[0], {"description": "Too."}]}, x[1])),
        st.tuples(inner, st.sampled_from([INT, TEXT, NULL])).map(
            lambda x: ({"anyOf": [x[0][0], x[1]]}, x[0][1])
        ),
    )


DEFINITIONS = {"definitions": {"point": record(x=INT)}}


def allows_null(schema):
    return Draft202012Validator({"allOf": [schema]} | DEFINITIONS).is_valid(None)


@both
@settings(
    derandomize=True, deadline=None, max_examples=200, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.recursive(LEAVES, containers, max_leaves=8))
def test_any_valid_value_arrives_whole_or_the_parameter_is_refused(dialect, case):
    node, value = case
    tool = Tool.from_schema("pick", None, record(x=node) | DEFINITIONS, lambda a: a)
    try:
        assert run_strictly(tool, {"x": value}, dialect) == {"x": value}
    except ToolDefinitionError as error:
        assert str(error).startswith("Parameter 'x' in tool 'pick' cannot be strict")
        assert Draft202012Validator({"allOf": [node]} | DEFINITIONS).is_valid("text") or "anyOf" in str(node)
