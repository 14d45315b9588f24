"""Request bodies that are not plain JSON."""

from email import message_from_bytes, policy
from typing import Annotated
from urllib.parse import parse_qsl

import httpx
import httpx2
import pytest
from fastapi import FastAPI, Form, UploadFile

from tests.integrations.openapi_kit import FILE, FORM, MULTIPART, TEXT, OneOperation, body, obj, ref
from toolkit import ToolExecutor
from toolkit.integrations.openapi import load

pytestmark = pytest.mark.filterwarnings("error::toolkit.integrations.openapi.SkippedOperation")

DEEP = {"style": "deepObject", "explode": True}
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"


def parts(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    return [
        (
            it.get_param("name", header="content-disposition"),
            it.get_filename(),
            it["content-type"],
            it.get_payload(decode=True),
        )
        for it in message_from_bytes(head + request.content, policy=policy.HTTP).iter_parts()
    ]


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_real_server_reads_the_forms_and_files(library):
    app = FastAPI()

    @app.post("/login", operation_id="login")
    def login(name: Annotated[str, Form()], roles: Annotated[list[int], Form()]):
        return [name, roles]

    @app.post("/upload", operation_id="upload")
    def upload(title: Annotated[str, Form()], pages: list[UploadFile], cover: UploadFile | None = None):
        return [title, *([it.filename, it.content_type, it.file.read().hex()] for it in [*pages, cover])]

    options = {"base_url": "http://api.test", "headers": {"Content-Type": "application/json"}}
    client = library.AsyncClient(transport=library.ASGITransport(app), **options)
    executor = ToolExecutor(load(app.openapi(), client, requires_approval=False))
    assert executor.execute("login", {"name": "é &=+", "roles": [1, 2]}).unwrap() == ["é &=+", [1, 2]]
    cover = {"content": "AP8=", "encoding": "base64", "filename": "a.png"}
    assert executor.execute("upload", {"title": "T", "pages": ["a", "b"], "cover": cover}).unwrap() == [
        "T",
        ["pages", "application/octet-stream", "61"],
        ["pages", "application/octet-stream", "62"],
        ["a.png", "image/png", "00ff"],
    ]


@pytest.mark.parametrize(
    ("encoding", "value", "entries"),
    [
        ({}, True, [("v", "true")]),
        ({}, None, []),
        ({}, [1, "a"], [("v", "1"), ("v", "a")]),
        ({}, {"a": 1}, [("v", '{"a":1}')]),
        ({"contentType": "application/json"}, "a", [("v", '"a"')]),
        ({"explode": True}, {"a": 1}, [("a", "1")]),
        ({"explode": False}, ["a", "b"], [("v", "a,b")]),
        ({"style": "pipeDelimited"}, ["a", "b"], [("v", "a|b")]),
        (DEEP, {"a": [{"b": 1}], "c": ""}, [("v[a][0][b]", "1"), ("v[c]", "")]),
    ],
)
def test_a_field_of_a_form(encoding, value, entries):
    api = OneOperation(requestBody=body(obj(v={}), FORM, encoding={"v": encoding}))
    request = api.send(v=value)
    assert request.headers["content-type"] == FORM
    assert parse_qsl(request.content.decode(), keep_blank_values=True) == entries


@pytest.mark.parametrize(
    ("encoding", "value"),
    [({"explode": True}, {"role": "admin"}), ({"explode": False}, ["a,b"]), (DEEP, {"a][b": 1})],
)
def test_a_field_cannot_become_another(encoding, value):
    api = OneOperation(requestBody=body(obj(v={}, role=TEXT), FORM, encoding={"v": encoding}))
    assert "'v'" in api.refusal(v=value)


def test_a_form_without_fields_needs_no_argument():
    api = OneOperation(
        "get", requestBody={"content": {FORM: {"schema": obj() | {"additionalProperties": False}}}}
    )
    assert api.properties == {}
    assert api.send().content == b""


def test_the_parts_of_a_multipart_body():
    schema = obj(title=TEXT, meta=obj(), link=obj(), photo=ref("File"))
    encoding = {"link": DEEP, "photo": {"contentType": "image/png, image/jpeg"}}
    api = OneOperation(requestBody=body(schema, MULTIPART, encoding=encoding), schemas={"File": FILE})
    photo = {"content": "x", "filename": 'a".jpg'}
    assert parts(api.send(title="é", meta={"a": 1}, link={"b": 2}, photo=photo)) == [
        ("title", None, None, "é".encode()),
        ("meta", None, "application/json", b'{"a":1}'),
        ("link[b]", None, None, b"2"),
        ("photo", "a%22.jpg", "image/jpeg", b"x"),
    ]
    assert api.send().content.endswith(b"--\r\n")


def test_a_path_is_sent_as_text_and_never_read(tmp_path):
    (file := tmp_path / "private.txt").write_text("plum")
    api = OneOperation(requestBody=body(obj(file=FILE), MULTIPART))
    assert parts(api.send(file=str(file)))[0][3] == str(file).encode()


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ({"encoding": "base64"}, "base64"),
        ({"filename": "../a"}, "filename"),
        ({"media_type": "text/plain"}, "image/*"),
        ({"media_type": "image/png\r\nA: b"}, "image/*"),
    ],
)
def test_a_wrong_file_is_refused(file, words):
    api = OneOperation(
        requestBody=body(obj(file=FILE), MULTIPART, encoding={"file": {"contentType": "image/*"}})
    )
    assert words in api.refusal(file={"content": "?"} | file)


@pytest.mark.parametrize(
    ("media_type", "schema", "value", "sent_as", "content"),
    [
        ("text/plain", TEXT, "é", None, "é".encode()),
        ("text/plain", {"type": "integer"}, 7, None, b"7"),
        ("text/csv; charset=latin-1", {}, "é", None, b"\xe9"),
        ("application/xml", obj(a=TEXT), "<a/>", None, b"<a/>"),
        ("application/jwt", TEXT, "a.b", None, b"a.b"),
        ("application/yaml", obj(a=TEXT), {"a": "b"}, None, b'{"a":"b"}'),
        ("application/yaml", {}, "a: b", None, b"a: b"),
        ("application/x-ndjson", {"type": "array"}, [{}, 1], None, b"{}\n1\n"),
        ("application/json-seq", obj(), [{}], None, b"\x1e{}\n"),
        ("application/octet-stream", FILE, "a", None, b"a"),
        ("application/pdf", {}, {"content": "AP8=", "encoding": "base64"}, None, b"\0\xff"),
        ("image/*", FILE, {"content": "a", "media_type": "image/gif"}, "image/gif", b"a"),
        ("*/*", FILE, "a", "application/octet-stream", b"a"),
        ("*/*", TEXT, "a", "application/json", b'"a"'),
    ],
)
def test_a_body_that_is_one_value(media_type, schema, value, sent_as, content):
    api = OneOperation(requestBody=body(schema, media_type))
    request = api.send(body=value) if "body" in api.properties else api.send(**value)
    assert (request.headers["content-type"], request.content) == (sent_as or media_type, content)


@pytest.mark.parametrize(
    "schemas", [({}, {}), ({"type": "array"}, obj(a=TEXT)), ({"type": "array"}, {"type": "object"})]
)
def test_a_list_is_a_json_patch_and_an_object_is_not(schemas):
    content = {JSON_PATCH: {"schema": schemas[0]}, MERGE_PATCH: {"schema": schemas[1]}}
    api = OneOperation("patch", requestBody={"content": content})
    assert api.send(body=[]).headers["content-type"] == JSON_PATCH
    assert api.send(body={}).headers["content-type"] == MERGE_PATCH


@pytest.mark.parametrize("schema", [ref("Note"), obj(title=TEXT, scan=FILE)])
def test_json_is_sent_unless_there_is_a_file(schema):
    content = {name: {"schema": dict(schema)} for name in (FORM, MULTIPART, "application/json")}
    api = OneOperation(requestBody={"content": content}, schemas={"Note": obj(title=TEXT, scan=FILE)})
    assert api.send(title="a").content == b'{"title":"a"}'
    assert parts(api.send(scan={"content": "b"})) == [("scan", "scan", "application/octet-stream", b"b")]


def swagger(*parameters, path="/x", root=None, **fields):
    return OneOperation(
        "post", path, parameters=list(parameters), root={"swagger": "2.0", **(root or {})}, **fields
    )


@pytest.mark.parametrize(
    ("format", "query"),
    [(None, "v=a,b"), ("ssv", "v=a%20b"), ("tsv", "v=a%09b"), ("pipes", "v=a%7Cb"), ("multi", "v=a&v=b")],
)
def test_the_lists_of_swagger(format, query):
    fields = {"name": "v", "type": "array", "items": TEXT} | ({"collectionFormat": format} if format else {})
    assert swagger(fields | {"in": "query"}).send(v=["a", "b"]).url.query.decode() == query
    assert parse_qsl(swagger(fields | {"in": "formData"}).send(v=["a", "b"]).content.decode()) == parse_qsl(
        query
    )


def test_the_body_of_swagger():
    definitions = {"Pet": obj("name", name=TEXT, age={"type": "integer", "x-nullable": True})}
    pet = {"name": "pet", "in": "body", "required": True, "schema": {"$ref": "#/definitions/Pet"}}
    number = {
        "name": "id",
        "in": "path",
        "required": True,
        "type": "integer",
        "maximum": 9,
        "description": "D",
    }
    root = {"definitions": definitions, "parameters": {"id": number}, "consumes": ["application/hal+json"]}
    api = swagger({"$ref": "#/parameters/id"}, pet, path="/x/{id}", root=root)
    assert api.properties["id"] == {"type": "integer", "maximum": 9, "description": "D"}
    request = api.send(id=7, name="Rex", age=None)
    assert (request.url.path, request.headers["content-type"]) == ("/v1/x/7", "application/hal+json")
    assert request.content == b'{"name":"Rex","age":null}'


def test_a_file_in_swagger():
    api = swagger({"name": "scan", "in": "formData", "type": "file", "required": True})
    assert parts(api.send(scan="a")) == [("scan", "scan", "application/octet-stream", b"a")]
    assert "scan: missing" in api.refusal()
