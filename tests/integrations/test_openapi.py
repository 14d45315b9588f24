"""Reading documents: what is offered, and what is reported."""

import json
import subprocess
import sys

import httpx
import pytest

from toolkit import ToolExecutor
from toolkit.integrations.openapi import SkippedOperation, load

pytestmark = pytest.mark.filterwarnings("error::toolkit.integrations.openapi.SkippedOperation")

TEXT = {"type": "string"}


def reflect(request):
    return httpx.Response(200, json={"url": request.url.raw_path.decode(), "body": request.content.decode()})


def client(**options):
    return httpx.Client(base_url="http://api.test", transport=httpx.MockTransport(reflect), **options)


def document(paths, version="3.0.3", **schemas):
    return {"openapi": version, "paths": paths, "components": {"schemas": schemas}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def posting(schema, required=True, media_type="application/json", **more):
    body = {"required": required, "content": {media_type: {"schema": schema}}}
    return {"post": {"operationId": "op", "requestBody": body, **more}}


def offered(schema, version="3.0.3", **schemas):
    return load(document({"/x": posting(schema)}, version, **schemas), client())["op"].parameters


def call(spec, arguments):
    return ToolExecutor(load(spec, client(), requires_approval=False)).execute("op", arguments)


def test_names_descriptions_tags_and_approvals():
    paths = {
        "/pets/{id}": {
            "get": {"tags": ["pets"]},
            "delete": {"operationId": "pets.drop", "summary": "Drops."},
        },
        "/a": {"get": {"operationId": "same"}, "put": {"operationId": "same"}},
        "x-note": 1,
    }
    tools = load(document(paths), client(), prefix="p_")
    assert [(it.name, it.description, it.tags, it.requires_approval) for it in tools] == [
        ("p_get_pets_id", "GET /pets/{id}", ("pets",), False),
        ("p_pets_drop", "Drops.", (), True),
        ("p_same_get_a", "GET /a", (), False),
        ("p_same_put_a", "PUT /a", (), True),
    ]


def test_names_that_collide_keep_their_suffix_in_any_order():
    paths = [(f"/{n}", {"get": {"operationId": name}}) for n, name in enumerate(["a.b", "a/b", "a_b"])]
    forth, back = (
        {it.description: it.name for it in load(document(dict(p)), client())} for p in (paths, paths[::-1])
    )
    assert forth == back
    assert forth["GET /2"] == "a_b"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"type": "string", "nullable": True, "title": "T", "x-a": 1}, {"type": ["string", "null"]}),
        ({"enum": ["a"], "nullable": True}, {"anyOf": [{"enum": ["a"]}, {"type": "null"}]}),
        ({"minimum": 1, "exclusiveMinimum": True}, {"exclusiveMinimum": 1}),
        ({"maximum": 1, "exclusiveMaximum": False}, {"maximum": 1}),
        ({"enum": [{"nullable": True, "$ref": "data"}]}, {"enum": [{"nullable": True, "$ref": "data"}]}),
        ({"oneOf": [{}, {}], "discriminator": {"propertyName": "kind"}}, {"anyOf": [{}, {}]}),
        (ref("Text") | {"maxLength": 1, "description": "D"}, TEXT | {"description": "D"}),
    ],
)
def test_schemas_of_3_0_become_json_schema(old, new):
    assert offered(old, Text=TEXT)["properties"]["body"] == new


def test_3_1_keeps_the_rules_beside_a_reference():
    schema = offered(ref("Text") | {"maxLength": 1}, "3.1.0", Text=TEXT)
    assert schema["properties"]["body"] == {"$ref": "#/$defs/Text", "maxLength": 1}


def test_read_only_properties_are_not_asked_for():
    schemas = {"Id": TEXT | {"readOnly": True}, "Pet": {"properties": {"id": ref("Id"), "title": TEXT}}}
    spec = document({"/x": posting({"allOf": [ref("Pet"), {"required": ["id", "title"]}]})}, **schemas)
    assert call(spec, {"body": {"title": "a"}}).value["body"] == '{"title":"a"}'
    assert "body.title: missing" in call(spec, {"body": {}}).content
    assert list(offered(ref("Pet"), **schemas)["properties"]) == ["title"]


def test_recursive_and_shared_schemas_are_written_once():
    schemas = {
        f"S{n}": {"properties": {"a": ref(f"S{(n + 1) % 50}"), "b": ref(f"S{(n + 1) % 50}")}}
        for n in range(50)
    }
    assert offered(ref("S0"), Unused=TEXT, **schemas)["$defs"].keys() == schemas.keys()


def test_one_name_in_several_places():
    parameters = [{"name": "id", "in": place, "schema": TEXT} for place in ("query", "path")]
    item = posting({"properties": {"id": TEXT}}, parameters=parameters)
    item["parameters"] = [{"name": "id", "in": "query", "schema": {"type": "null"}}]  # overridden
    result = call(document({"/x/{id}": item}), {"id": "p", "id_query": "q", "body": {"id": "b"}})
    assert result.value == {"url": "/x/p?id=q", "body": '{"id":"b"}'}


@pytest.mark.parametrize(
    ("schema", "required", "arguments", "body"),
    [
        ({"properties": {"a": {"default": 1}}}, True, {}, "{}"),
        ({"properties": {"a": {}}}, False, {}, ""),
        ({"properties": {"a": {}}}, False, {"a": None}, '{"a":null}'),
        ({"properties": {"a": {}}, "required": ["a"]}, False, {}, ""),
        ({"properties": {"a": {}}, "additionalProperties": True}, True, {"body": {"b": 1}}, '{"b":1}'),
        ({"type": "array"}, True, {"body": []}, "[]"),
    ],
)
def test_bodies(schema, required, arguments, body):
    assert call(document({"/x": posting(schema, required)}), arguments).value["body"] == body


@pytest.mark.parametrize(
    ("path", "item", "reason"),
    [
        ("/x", posting({"type": "array"}, media_type="multipart/mixed"), "cannot be sent"),
        ("/x", posting({"$ref": "other.yaml#/Pet"}), "nothing outside it is read"),
        ("/x", posting({"type": "file"}), "properties/body/type"),
        ("/x", posting(ref("Loop")), "loop"),
        ("/x", posting({}, parameters=[ref("Loop")]), "loop"),
        ("/x", posting({}, parameters=[{"name": "s", "in": "cookie", "required": True}]), "cookie 's'"),
        ("/x", posting({}, parameters=[{"name": "s", "in": "header", "style": "form"}]), "style 'form'"),
        ("/x", posting({}, parameters=[{"name": "s", "in": "body"}]), "'body'"),
        ("/x", posting({}, parameters={}), "'parameters' should be a list"),
        ("/x", posting({}, servers=[{"url": "http://files.test"}]), "server of its own"),
        ("/x", {"trace": {"operationId": "op"}}, "credentials"),
        *[(path, posting({}), "below the base URL") for path in ("http://b.test/", "//b.test/", "/../x")],
    ],
)
def test_an_operation_that_cannot_be_offered_is_reported(path, item, reason):
    with pytest.warns(SkippedOperation, match=f"'op'.*{reason}"):
        tools = load(document({path: item, "/ok": {"get": {}}}, Loop=ref("Loop")), client())
    assert [tool.name for tool in tools] == ["get_ok"]


def test_a_wrong_document_client_or_option_is_refused():
    for spec in ({"swagger": "1.2"}, {"openapi": "3.10.0"}, []):
        with pytest.raises(ValueError, match=r"Swagger 2\.0 or OpenAPI 3\.0 to 3\.2"):
            load(spec, client())
    with pytest.raises(ValueError, match="base_url"):
        load(document({}), httpx.Client())


YAML = """
openapi: 3.0
x-query: &query {in: query, required: true}
paths:
  /x:
    get:
      operationId: op
      parameters:
        - {<<: *query, name: on, schema: {enum: [no, yes, 2030-01-01, 12:30, 010, 1_0, 1e3, 7, null, true]}}
        - {<<: *query, name: y, required: false, schema: {$ref: '#/components/schemas/404'}}
components: {schemas: {404: {properties: {200: {description: Łódź}}}}}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_is_read_as_json_data(tmp_path, encoding):
    file = tmp_path / "api.yml"
    file.write_text(YAML, encoding)
    schema = load(file, client())["op"].parameters
    assert schema["required"] == ["on"]
    assert schema["properties"] == {
        "on": {"enum": ["no", "yes", "2030-01-01", "12:30", "010", "1_0", 1000, 7, None, True]},
        "y": {"properties": {"200": {"description": "Łódź"}}},
    }


def test_a_json_file(tmp_path):
    file = tmp_path / "api.json"
    file.write_text(json.dumps(document({"/x": posting({})})), "utf-8-sig")
    assert "op" in load(str(file), client())
    file.write_text("{")
    with pytest.raises(ValueError, match=r"api\.json.*line 1"):
        load(file, client())


def bomb(step):
    lines = [f"x-{n + 1}: &a{n + 1} " + step.replace("@", f"*a{n}") for n in range(40)]
    return "\n".join(["x-0: &a0 {type: string}", *lines])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (bomb("{not: @, if: @}"), "1 MB"),
        (bomb("{enum: [@, @]}"), "64 levels"),
        (bomb("{<<: [@, @]}"), "1 tools"),
        ("x-a: &a40 {items: *a40}", "nested too deeply"),
        ("x-a: " + "[" * 100_000, "cannot be read"),
        ("x-a: &a40 !!python/name:os.getcwd", "cannot be read"),
    ],
    ids=["schemas", "data", "merges", "loop", "depth", "python"],
)
def test_yaml_cannot_run_away(tmp_path, text, words):
    pytest.importorskip("resource")
    operation = "{get: {parameters: [{name: q, in: query, schema: *a40}]}}"
    (tmp_path / "api.yaml").write_text(f"openapi: 3.1.0\n{text}\npaths: {{/x: {operation}}}")
    program = """
import resource, sys, httpx
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from toolkit.integrations.openapi import load
print(load(sys.argv[1], httpx.Client(base_url="http://api.test")))
"""
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "api.yaml"], capture_output=True, text=True
    )
    assert words in done.stdout + done.stderr
