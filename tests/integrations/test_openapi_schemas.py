"""What a document's schemas become, in the arguments and in `tool.returns`."""

import datetime
import json

import jsonschema_rs
import pytest

from tests.integrations.openapi_kit import FILE, TEXT, OneOperation, body, obj, ref
from toolkit.integrations.openapi import SkippedOperation
from toolkit.providers import FORMATS

pytestmark = pytest.mark.filterwarnings("error::toolkit.integrations.openapi.SkippedOperation")

TAG = {"propertyName": "kind", "mapping": {"canis": "#/components/schemas/Dog"}}
BASE = obj("kind", kind=TEXT)
DOG, CAT = obj("bark", bark=TEXT), obj("lives", lives={"type": "integer"})
SUBTYPES = {"Dog": {"allOf": [ref("Pet"), DOG]}, "Cat": {"allOf": [ref("Pet"), CAT]}}
UNION = {"oneOf": [ref("Dog"), ref("Cat")], "discriminator": TAG}


def taking(schema, **schemas):
    return OneOperation(requestBody=body(schema), schemas=schemas)


@pytest.mark.parametrize(
    "schemas",
    [
        {"Pet": UNION, "Dog": DOG, "Cat": CAT},
        {"Pet": BASE | {"discriminator": TAG}, **SUBTYPES},
        {"Pet": BASE | {"discriminator": TAG | {"mapping": {"canis": "Dog"}}}, **SUBTYPES},
        {"Pet": BASE | UNION, **SUBTYPES},
        {"Pet": obj(kind={"enum": ["canis", "Cat"]}) | {"discriminator": TAG}, **SUBTYPES},
        {"Pet": BASE | {"discriminator": TAG}}
        | {key: it | {"discriminator": TAG} for key, it in SUBTYPES.items()},
    ],
    ids=["union", "subtypes", "mapping by name", "both", "shared enum", "repeated"],
)
def test_a_tag_chooses_the_schema(schemas):
    api = taking(ref("Pet"), **schemas)
    assert api.call(body={"kind": "canis", "bark": "soft"}).ok
    assert api.call(body={"kind": "Cat", "lives": 9}).ok
    assert "bark: missing" in api.refusal(body={"kind": "canis", "lives": 9})
    assert api.refusal(body={"kind": "Dog", "bark": "soft"})
    assert api.refusal(body={"bark": "soft"})
    assert all("canis" in json.dumps(api.tools.schemas(format)) for format in FORMATS)


def test_a_subtype_is_not_its_siblings():
    api = taking(ref("Dog"), Pet=BASE | {"discriminator": TAG}, **SUBTYPES)
    assert "lives" not in json.dumps(api.tools["op"].parameters)
    assert api.call(body={"kind": "canis", "bark": "soft"}).ok


@pytest.mark.parametrize("tag", [{"enum": ["dog"]}, {"type": "integer", "enum": [1]}])
def test_a_variant_keeps_a_tag_of_its_own(tag):
    api = taking(UNION, Dog=obj(kind=tag), Cat=CAT)
    assert api.call(body={"kind": tag["enum"][0]}).ok


def test_a_default_mapping_takes_the_other_tags():
    api = taking(UNION | {"discriminator": TAG | {"defaultMapping": "Cat"}}, Dog=DOG, Cat=CAT)
    assert api.call(body={"lives": 9}).ok
    assert api.call(body={"kind": "lynx", "lives": 9}).ok
    assert api.refusal(body={"kind": "canis", "lives": 9})


@pytest.mark.parametrize(
    "schema",
    [
        obj("id", id=ref("Id")),
        obj("id", id={"allOf": [ref("Id")]}),
        obj("id", id=ref("Text") | {"readOnly": True}),
        {"allOf": [ref("NeedsId"), obj(id=ref("Id"))]},
        obj(id=ref("Id")) | {"oneOf": [ref("NeedsId")]},
    ],
)
def test_read_only_holds_behind_a_reference(schema):
    schemas = {"Id": TEXT | {"readOnly": True}, "Text": TEXT, "NeedsId": obj("id", id=TEXT)}
    api = taking(obj(mine=schema, other=ref("NeedsId")), **schemas)
    assert api.call(mine={}).ok
    assert "other.id: missing" in api.refusal(other={})


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"schema": TEXT | {"example": "a"}}, ["a"]),
        ({"schema": TEXT | {"example": "a"}, "example": "b"}, ["b"]),
        ({"schema": TEXT, "examples": {"one": {"$ref": "#/x-example"}}}, ["c"]),
        ({"schema": TEXT, "example": datetime.date(2030, 1, 2)}, ["2030-01-02"]),
        ({"schema": TEXT, "examples": {"one": {"$ref": "elsewhere.json"}}}, None),
        ({"schema": TEXT | {"example": float("nan")}}, None),
    ],
)
def test_examples(fields, shown):
    api = OneOperation(
        parameters=[{"name": "v", "in": "query", **fields}], root={"x-example": {"value": "c"}}
    )
    assert api.properties["v"].get("examples") == shown


def test_a_pattern_of_another_dialect_is_left_to_the_server():
    api = taking(obj(ours={"pattern": "^a"}, theirs={"pattern": r"\p{javaLowerCase}"}))
    assert api.properties["theirs"] == {"description": r"It must match \p{javaLowerCase}"}
    assert "ours" in api.refusal(ours="b")


def test_a_broken_component_costs_each_of_its_users_and_no_other():
    uses = {"a": "Outer", "b": "Fine", "c": "Outer", "d": "Broken"}
    paths = {f"/{key}": {"post": {"requestBody": body(obj(v=ref(name)))}} for key, name in uses.items()}
    schemas = {"Outer": obj(a=ref("Fine"), b=ref("Broken")), "Fine": TEXT, "Broken": {"minLength": -1}}
    with pytest.warns(SkippedOperation, match="Broken/minLength") as skipped:
        tools = OneOperation(root={"paths": paths}, schemas=schemas).tools
    assert ([tool.name for tool in tools], len(skipped)) == (["post_b"], 3)


@pytest.mark.parametrize(
    ("link", "count", "reason"),
    [
        (lambda onward: obj(a=onward) | {"description": "a" * 30_000}, 40, "1 MB"),
        (lambda onward: {"anyOf": [onward, onward]}, 25, "multiply"),
        (lambda onward: {"anyOf": [onward]}, 40, "64 levels"),
    ],
)
def test_the_limits_count_the_definitions(link, count, reason):
    schemas = {f"S{n}": link(ref(f"S{n + 1}")) for n in range(count)} | {f"S{count}": TEXT}
    with pytest.warns(SkippedOperation, match=reason):
        assert len(taking(obj(v=ref("S0")), **schemas).tools) == 0


def test_a_later_change_of_the_document_changes_no_arguments():
    size = {"enum": ["small"]}
    api = taking(obj(size=ref("Size")), Size=size)
    size["enum"].append("large")
    assert "size" in api.refusal(size="large")


def test_3_1_finds_a_schema_by_its_id():
    schemas = {"Tag": {"$id": "https://pets.example/tag", "$ref": "#/$defs/a", "$defs": {"a": {"const": 1}}}}
    schema = obj(v={"$ref": "https://pets.example/tag"})
    api = OneOperation(requestBody=body(schema), schemas=schemas, root={"openapi": "3.1.0"})
    assert (api.call(v=1).ok, api.call(v=2).ok) == (True, False)


def answers(schema, media_type="application/json"):
    return {"content": {media_type: {"schema": schema}}}


@pytest.mark.parametrize(
    ("responses", "returns"),
    [
        ({200: answers(ref("User")), "404": answers(TEXT)}, obj("id", id=TEXT)),
        ({"default": answers(TEXT)}, TEXT),
        ({"2XX": answers({}, "text/csv")}, TEXT),
        ({"200": answers(obj()), "201": answers(obj())}, obj()),
        ({"200": answers(obj()), "204": {}}, {"anyOf": [obj(), TEXT]}),
        ({"200": answers(obj()), "202": answers({})}, None),
        ({"200": answers(FILE, "application/pdf")}, None),
        ({"200": {"description": "It does not say."}}, None),
        ({"200": answers(ref("Missing"))}, None),
        ({"200": answers({"type": "nonsense"})}, None),
        ([], None),
    ],
)
def test_returns(responses, returns):
    user = obj("id", "password", id=TEXT | {"readOnly": True}, password=TEXT | {"writeOnly": True})
    assert OneOperation(responses=responses, schemas={"User": user}).tools["op"].returns == returns


def test_returns_in_swagger():
    api = OneOperation(responses={"200": {"schema": obj(a=TEXT)}}, root={"swagger": "2.0"})
    assert api.tools["op"].returns == obj(a=TEXT)


def test_returns_leaves_far_definitions_open():
    schemas = {f"S{n}": obj(a=ref(f"S{(n + 1) % 500}")) | {"description": "a" * 5000} for n in range(500)}
    returns = OneOperation(responses={"200": answers(ref("S0"))}, schemas=schemas).tools["op"].returns
    assert len(json.dumps(returns)) < 120_000
    is_valid = jsonschema_rs.validator_for(returns).is_valid
    assert (is_valid({"a": {"a": {}}}), is_valid({"a": {"a": 1}})) == (True, False)


@pytest.mark.parametrize("is_union", [True, False])
def test_the_default_mapping_takes_only_the_tags_of_no_other_variant(is_union):
    other = obj(kind=TEXT)
    if is_union:
        union = {"oneOf": [ref("Dog"), ref("Cat"), ref("Other")]}
        pet = union | {"discriminator": TAG | {"defaultMapping": "Other"}}
        api = taking(obj(v=pet), Dog=DOG, Cat=CAT, Other=other)
    else:
        pet = other | {"discriminator": TAG | {"defaultMapping": "Pet"}}
        api = taking(obj(v=ref("Pet")), Pet=pet, **SUBTYPES)
    values = [{}, {"kind": "fish"}, {"kind": "Cat", "lives": 9}, {"kind": "Cat"}, {"kind": "canis"}]
    assert [api.call(v=value).ok for value in values] == [True, True, True, False, False]
