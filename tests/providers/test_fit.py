"""Any schema is offered in a form that the provider takes, and the executor still enforces the original."""

import json
import random
from copy import deepcopy
from typing import Annotated, Literal

import jsonschema_rs
import ollama
import pytest
from pydantic import BaseModel, Field

from tests.corpus import load_tools
from tests.providers.rules import check_schema, check_strict, nodes
from tests.providers.test_strict import CLOSED, INT, TEXT, as_written, chain, record, typed, without_nulls
from tests.schema.samples import some_keyword, some_schema, some_value, suite_tools
from toolkit import Tool, ToolDefinitionError, ToolExecutor, ToolRegistry
from toolkit.providers import FORMATS

NUMBER = {"type": "number"}
ONE_OF_EACH_DIALECT = ("openai", "gemini", "ollama")


class Both(BaseModel):
    name: str
    left: "str | Both"
    right: "str | Both"


def foreign(schema):
    return Tool.from_schema("pick", "Pick.", schema, lambda arguments: arguments)


def run(tool, arguments):
    return ToolExecutor(ToolRegistry([tool])).execute(tool.name, arguments)


def definition(tool, format, strict=False):
    [entry] = ToolRegistry([tool]).schemas(format, strict=strict)
    entry = entry.get("functionDeclarations", [entry])[0]
    return entry.get("function") or entry.get("toolSpec") or entry


def offered(tool, format="openai", strict=False):
    entry = definition(tool if isinstance(tool, Tool) else foreign(tool), format, strict)
    keys = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
    schema = next(entry[key] for key in keys if key in entry)
    schema = schema["json"] if format == "bedrock" else schema
    check_schema(schema, format)
    return schema


def test_a_schema_that_fits_is_sent_as_it_is():
    schema = record(a=TEXT | {"pattern": "^a", "title": "A"}, b={"oneOf": [INT, record(c=INT)]}) | CLOSED
    assert offered(schema) == schema


def test_each_call_gives_a_fresh_copy():
    tool = foreign(record(a={"$ref": "#/$defs/p"}, b={"$ref": "#/$defs/p"}) | {"$defs": {"p": record(x=INT)}})
    first = offered(tool)
    first["properties"]["a"]["properties"]["x"]["type"] = "string"
    assert first["properties"]["b"] == offered(tool)["properties"]["a"] == record(x=INT)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        (
            {"type": "array", "items": [INT, INT], "additionalItems": False},
            {"type": "array", "items": INT, "maxItems": 2},
        ),
        (
            {"type": "array", "prefixItems": [INT, TEXT]},
            {"type": "array", "prefixItems": [INT, TEXT], "items": {}},
        ),
        ({"enum": [1, 1.5]}, {"enum": [1, 1.5], "type": "number"}),
        ({"enum": [1, "a"]}, {"enum": [1, "a"]}),
        (True, {}),
        (
            TEXT | {"description": "A name.", "pattern": r"^\p{L}+$"},
            TEXT | {"description": "A name.\nMust match the regular expression ^\\p{L}+$"},
        ),
        (
            {"oneOf": [{"pattern": "(?=a)"}, INT]},
            {
                "anyOf": [{"description": "Must match the regular expression (?=a)"}, INT],
                "description": "Must fit exactly one of these choices.",
            },
        ),
    ],
)
def test_a_parameter(given, expected):
    assert offered(record(x=given))["properties"]["x"] == expected


def test_a_python_tuple():
    x = offered(typed(tuple[float, float]))["properties"]["x"]
    assert x == {"type": "array", "items": NUMBER, "minItems": 2, "maxItems": 2, "description": "The x."}


def test_variants_at_the_root_become_one_object():
    text, link = record(kind={"const": "text"}, text=TEXT), record(kind={"const": "link"}, url=TEXT)
    tool = foreign({"oneOf": [{"$ref": "#/$defs/text"}, link], "$defs": {"text": text}})
    assert offered(tool) == {
        "type": "object",
        "properties": {"kind": {"enum": ["text", "link"], "type": "string"}, "text": TEXT, "url": TEXT},
        "required": ["kind"],
        "description": 'The arguments must also fit this JSON Schema: {"oneOf":['
        '{"properties":{"kind":{"const":"text"}},"required":["kind","text"]},'
        '{"properties":{"kind":{"const":"link"}},"required":["kind","url"]}]}',
    }
    assert run(tool, {"kind": "link", "url": "u"}).ok
    assert not run(tool, {"kind": "link", "text": "t"}).ok


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [record(a=INT), {"properties": {"a": {"minimum": 1}}}, record(b=TEXT)]},
        {"$ref": "#/definitions/it", "definitions": {"it": record(a=INT | {"minimum": 1}, b=TEXT)}},
    ],
)
def test_parts_that_always_apply_need_no_note(schema):
    assert offered(schema) == record(a=INT | {"minimum": 1}, b=TEXT)


@pytest.mark.parametrize("format", FORMATS)
def test_names_are_made_to_fit_and_mapped_back(format):
    names = ["filter[id]", "@odata.type", "año", "Sent<", "Sent>", "ano"]
    tool = foreign(record(**dict.fromkeys(names, TEXT)))
    schema = offered(tool, format)
    assert schema["required"] == list(schema["properties"])
    assert schema["properties"]["Sent_2"]["description"] == "Original name: Sent>"
    assert run(tool, dict(zip(schema["properties"], names, strict=True))).value == {it: it for it in names}


def test_a_python_name_is_mapped_back():
    def born(año: int) -> int:
        """Repeat a year.

        Args:
            año: The year.
        """
        return año

    tool = ToolRegistry().register(born)
    assert run(tool, dict.fromkeys(offered(tool)["properties"], 1999)).value == 1999


def test_a_definition_is_inlined_with_both_descriptions():
    use = {"allOf": [{"$ref": "#/$defs/id"}], "description": "The owner."}
    schema = record(x=use) | {"$defs": {"id": INT | {"description": "A user's id."}, "unused": TEXT}}
    assert offered(schema) == record(x=INT | {"description": "The owner.\nA user's id."})


def test_only_the_recursive_definition_stays():
    node = {"properties": {"at": {"$ref": "#/$defs/point"}, "next": {"$ref": "#/$defs/node"}}}
    schema = record(x={"$ref": "#/$defs/node"}) | {"$defs": {"node": node, "point": record(x=INT)}}
    assert offered(schema)["$defs"].keys() == {"node"}


@pytest.mark.parametrize("format", ONE_OF_EACH_DIALECT)
@pytest.mark.parametrize("schema", [chain(6, "ab"), chain(200, "ab"), chain(3000, "a")], ids=range(3))
def test_linked_definitions_stay_small(schema, format):
    assert len(json.dumps(offered(schema, format))) < 4 * len(json.dumps(schema))


@pytest.mark.parametrize("format", ["gemini", "gemini-interactions"])
def test_gemini_gets_no_loop_of_required_references(format):
    tool = typed(Both)
    [both] = offered(tool, format)["$defs"].values()
    assert (both["required"], both["description"]) == (["name"], '{"required":["left","right"]}')
    assert not run(tool, {"x": {"name": "a", "left": "b"}}).ok


def test_ollama_is_told_in_words_what_its_client_would_drop():
    schema = record(seat=record(row=INT), n={"anyOf": [INT | {"minimum": 1}, TEXT]}, kind={"const": "a"})
    entry = definition(foreign(schema | CLOSED | {"not": {"required": ["n"]}}), "ollama")
    assert entry["description"].splitlines() == [
        *("Pick.", "", "About the arguments:"),
        'The arguments must also fit this JSON Schema: {"not":{"required":["n"]}}',
    ]
    assert entry["parameters"] == record(
        seat={
            "type": "object",
            "description": '{"properties":{"row":{"type":"integer"}},"required":["row"]}',
        },
        n={
            "type": ["integer", "string"],
            "description": '{"anyOf":[{"type":"integer","minimum":1},{"type":"string"}]}',
        },
        kind={"type": "string", "enum": ["a"]},
    )


def test_an_optional_is_offered_plainly_and_takes_null():
    tool = typed(Literal["a", "b"] | None, None)
    assert offered(tool)["properties"]["x"]["enum"] == ["a", "b"]
    assert run(tool, {"x": None}).ok


def test_a_pydantic_fields_own_schema_may_be_sloppy():
    hint = Annotated[int, Field(ge=0, json_schema_extra={"required": True, "exclusiveMinimum": True})]
    assert offered(typed(hint))["properties"]["x"] == INT | {"exclusiveMinimum": 0, "description": "The x."}


def nested(wrap, levels):
    return wrap(nested(wrap, levels - 1)) if levels else TEXT | {"pattern": r"(?=\d)"}


def links(count):
    """A chain of definitions of which most cannot be merged with the next."""
    definitions = {f"d{count}": INT}
    for n in range(count):
        following = {"$ref": f"#/$defs/d{n + 1}"}
        definitions[f"d{n}"] = following | {"minProperties": n} if n % 20 else record(x=following)
    return {"$ref": "#/$defs/d0", "$defs": definitions}


@pytest.mark.parametrize(
    "schema",
    [
        record(x=nested(lambda inner: {"not": inner}, 50)),
        record(x=nested(lambda inner: {"patternProperties": {r"\p{L}": inner}}, 28)),
        record(x=nested(lambda inner: {"type": "array", "prefixItems": [inner, INT], "items": False}, 28)),
        links(600),
        {"anyOf": [record(**{f"p{n}": INT}) for n in range(2000)]},
        chain(2, "a") | {"x-note": {"$ref": {}, "required": True}, "dependentRequired": {"$ref": ["x"]}},
        record(x=record(a=INT) | {"anyOf": [{"x-note": {"required": True}}]}),
    ],
    ids=range(7),
)
def test_an_extreme_schema_is_offered_and_stays_small(schema):
    tool = foreign(schema)
    for format in ONE_OF_EACH_DIALECT:
        assert len(json.dumps(definition(tool, format, "auto"))) < 4 * len(json.dumps(schema)) + 500


def check_every_format(tool):
    for format in FORMATS:
        offered(tool, format)
    for dialect in ("openai", "anthropic"):
        if definition(tool, dialect, "auto").get("strict"):
            check_strict(offered(tool, dialect, "auto"), dialect)
    entry = definition(tool, "ollama")
    assert ollama.Tool.Function(**entry).model_dump(exclude_none=True, by_alias=True) == entry


def test_real_mcp_tools_fit_every_format():
    for row in load_tools("mcp_tools.jsonl"):
        check_every_format(Tool.from_schema(row["name"], row["description"], row["inputSchema"], len))


def test_the_official_suite_fits_and_its_valid_values_stay_valid():
    for tool, calls in suite_tools():
        check_every_format(tool)
        for format in ONE_OF_EACH_DIALECT if "x" in tool.parameters.get("required", ()) else ():
            validator = jsonschema_rs.validator_for(offered(tool, format), validate_formats=False)
            assert all(map(validator.is_valid, calls)), (format, tool.parameters)


def some_tool(rng):
    """A tool with odd patterns and names, a definition that may be recursive, and often a union on top."""

    def parameters():
        names = rng.sample(["a", "b", "filter[id]", "año"], 2)
        members = [some_schema(rng, 2), {"$ref": "#/$defs/T"}, INT, TEXT, record(a=INT), {"type": "array"}]
        properties = {name: deepcopy(rng.choice(members)) for name in names}
        return {"properties": properties, "required": names[: rng.randrange(3)]}

    keyword = rng.choice(["anyOf", "oneOf", "allOf", None, None])
    closed = {} if keyword == "allOf" else CLOSED
    schema = {keyword: [parameters() | closed, parameters() | closed]} if keyword else parameters()
    schema["$defs"] = {"T": {"type": rng.choice(["object", "array", "string"])} | some_keyword(rng, 2)}
    for node in nodes(schema):
        if "properties" in node or "items" in node:  # strict mode takes these to name the type
            node.setdefault("type", "object" if "properties" in node else "array")
        if "pattern" in node:
            node["pattern"] = rng.choice(["^(?!b)", r"^\p{L}$", "b"])
    return foreign(schema)


def valid_calls(rng, tool):
    """Yield calls that the tool takes as they are, each also under the names that the model is offered."""
    aliases = {"filter[id]": "filter_id", "año": "ano"}
    validator = jsonschema_rs.validator_for(tool.parameters)
    listed = offered(tool)["properties"]
    names = [name for name in ("a", "b", *aliases) if aliases.get(name, name) in listed]
    for _ in range(40):
        call = {name: rng.choice([some_value(rng), 1, "a", {"a": 1}]) for name in names if rng.random() < 0.6}
        if validator.is_valid(call):
            yield call, {aliases.get(name, name): value for name, value in call.items()}


@pytest.mark.parametrize("seed", range(3))
def test_a_generated_schema_fits_and_a_valid_call_arrives_whole(seed):
    rng = random.Random(seed)
    plain = strict = 0
    for _ in range(100):
        tool = some_tool(rng)
        check_every_format(tool)
        validators = [jsonschema_rs.validator_for(offered(tool, format)) for format in ONE_OF_EACH_DIALECT]
        for call, sent in valid_calls(rng, tool):
            assert all(each.is_valid(sent) for each in validators), (tool.parameters, call)
            result = run(tool, sent)
            if "unknown name" in result.content:  # a key that the schema does not list may be a slip
                continue
            assert result.value == call, (tool.parameters, result.content)
            plain += 1
            for dialect in ("openai", "anthropic"):
                try:
                    schema = offered(tool, dialect, strict=True)
                    written = as_written(sent, schema, schema)
                except ToolDefinitionError:
                    continue
                except LookupError:
                    assert has_unlisted_key(sent, schema), (tool.parameters, dialect, call)
                    continue
                result = run(tool, written)
                assert without_nulls(result.value) == without_nulls(call), (tool.parameters, result.content)
                strict += 1
    assert plain > 300 and strict > 300


def has_unlisted_key(call, schema):
    """Strict mode closes an object that lists its properties and is silent on others."""
    listed = [
        node["properties"].keys() for node in nodes(schema) if node is not schema and "properties" in node
    ]
    objects = [node for value in call.values() for node in objects_in(value)]
    return any(not each.keys() <= names for each in objects for names in listed)


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from objects_in(member)
