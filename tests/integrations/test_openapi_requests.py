"""Where a request goes, what it asks for, and what stays with the client."""

import json
import threading
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.integrations.openapi_kit import FORM, TEXT, OneOperation, body, obj
from toolkit import File, Image, ToolExecutor, ToolTimeout
from toolkit.integrations.openapi import load
from toolkit.integrations.scripts import scriptable

pytestmark = pytest.mark.filterwarnings("error::toolkit.integrations.openapi.SkippedOperation")

PATH_MARKS = [{}, {"x-multi-segment": True}, {"allowReserved": True}]


def with_parameter(location, path="/x", **fields):
    return OneOperation("get", path, parameters=[{"name": "v", "in": location, **fields}])


@pytest.mark.parametrize(
    ("marks", "sent"),
    list(zip(PATH_MARKS, ["a%2Fb%3A%2541%3F%23", "a/b%3A%2541%3F%23", "a/b:%41%3F%23"], strict=True)),
)
def test_a_slash_in_a_path_value(marks, sent):
    assert with_parameter("path", "/{v}", **marks).send(v="a/b:%41?#").url.raw_path.decode() == f"/v1/{sent}"


@pytest.mark.parametrize("marks", PATH_MARKS)
@pytest.mark.parametrize(
    "value", ["a/../b", "./a", "a//b", "/a", "a/", "a%2f..", "a/%2E%2e", "%252e%252e/a", "..\\a", "..;/a"]
)
def test_no_segment_is_empty_or_dots(marks, value):
    assert "'v' is part of a path" in with_parameter("path", "/{v}", **marks).refusal(v=value)


def test_reserved_characters_that_would_end_a_query_value_are_escaped():
    request = with_parameter("query", allowReserved=True).send(v="a/b:c,d&e=f#g+%20%")
    assert request.url.query == b"v=a/b:c,d%26e%3Df%23g%2B%20%25"


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/x#add", "/x?v=1"),
        ("/x?beta=true#a", "/x?beta=true&v=1"),
        ("/x?v={v}", "/x?v=1"),
        ("/x?acl", "/x?acl&v=1"),
    ],
)
def test_a_path_with_a_suffix(path, sent):
    assert with_parameter("query", path).send(v=1).url.raw_path.decode() == f"/v1{sent}"


def test_what_the_path_fixes_is_not_the_models():
    assert with_parameter("query", "/x?v=1", required=True).properties == {}
    assert "'beta'" in with_parameter("query", "/x?beta=true").refusal(v={"beta": False})


def test_a_key_that_loses_meaning_has_the_name_in_its_description():
    api = OneOperation(parameters=[{"name": name, "in": "query"} for name in ("Day<", "Day>")])
    assert api.properties == {
        "Day": {"description": "(Sent as Day<)"},
        "Day_": {"description": "(Sent as Day>)"},
    }
    assert dict(api.send(Day_=1).url.params) == {"Day>": "1"}


@pytest.mark.parametrize(
    ("media_type", "value", "query"),
    [(FORM, {"a": "b +", "c": [1, 2]}, "a=b+%2B&c=1&c=2"), ("application/json", ["&"], "%5B%22%26%22%5D")],
)
def test_a_whole_query_string(media_type, value, query):
    api = with_parameter("querystring", content={media_type: {}})
    assert api.send(v=value).url.query.decode() == query


def test_a_whole_query_string_cannot_set_what_the_client_does():
    parameter = {"name": "v", "in": "querystring", "content": {"text/plain": {"schema": TEXT}}}
    api = OneOperation(parameters=[parameter], client={"params": {"tenant": "mine"}})
    assert "'tenant'" in api.refusal(v="a=1&tenant=yours")


def test_the_method_says_whether_a_call_is_safe_to_repeat():
    item = {method: {} for method in ("get", "head", "query", "put", "delete", "post", "patch")}
    item["additionalOperations"] = {"COPY": {"operationId": "op", "requestBody": body(obj(to=TEXT))}}
    document = {"openapi": "3.2.0", "paths": {"/x": item}}
    tools = load(document, httpx.Client(base_url="http://api.test"))
    assert [(it.read_only, it.idempotent, it.requires_approval) for it in tools] == [
        *[(True, True, False)] * 3,
        *[(False, True, True)] * 2,
        *[(False, False, True)] * 3,
    ]
    assert OneOperation(root=document).send(to="b").method == "COPY"


LIVE, SANDBOX, FILES = ({"url": f"https://{name}.test/v1/"} for name in ("live", "sandbox", "files"))
REGIONS = {"url": "https://{region}.files.test:443/v1", "variables": {"region": {"enum": ["eu", "us"]}}}
TENANTS = {"url": "https://{tenant}.files.test/v1", "variables": {"tenant": {"default": "demo"}}}


@pytest.mark.parametrize(
    ("host", "own", "offered"),
    [
        ("live", [SANDBOX], ["usual"]),
        ("sandbox", [SANDBOX], ["own", "usual"]),
        ("sandbox", [LIVE], ["usual"]),
        ("proxy", [LIVE], ["own", "usual"]),
        ("proxy", [SANDBOX], ["usual"]),
        ("live", [FILES], ["usual"]),
        ("files", [FILES], ["own"]),
        ("live", [{"url": "/v1"}], ["own", "usual"]),
        ("proxy", [{"url": "/v1"}], ["own", "usual"]),
        ("live", [{"url": "/v2"}], ["usual"]),
        ("eu.files", [REGIONS], ["own"]),
        ("asia.files", [REGIONS], ["usual"]),
        ("ann.files", [TENANTS], ["own"]),
    ],
)
def test_an_operation_goes_only_to_a_server_of_its_own(host, own, offered):
    item = {"put": {"operationId": "own", "servers": own}, "get": {"operationId": "usual"}}
    root = {"servers": [LIVE, SANDBOX], "paths": {"/x": item}}
    with warnings.catch_warnings(record=True, action="always") as skipped:
        tools = OneOperation(root=root, client={"base_url": f"https://{host}.test/v1"}).tools
    assert [tool.name for tool in tools] == offered
    assert ["not the client's base URL" in str(it.message) for it in skipped] == [True] * (2 - len(offered))


@pytest.mark.parametrize(
    ("offered", "own", "accept"),
    [
        ([["application/xml", "application/json"]], None, "application/json"),
        ([["application/vnd.api+json"]], None, "application/vnd.api+json"),
        ([["application/pdf"], ["application/json"]], None, "application/json, */*;q=0.5"),
        ([["text/csv"]], None, "*/*"),
        ([["application/json"]], "text/csv", "text/csv"),
    ],
)
def test_json_is_asked_for_where_it_is_offered(offered, own, accept):
    responses = {200 + n: {"content": {name: {} for name in names}} for n, names in enumerate(offered)}
    responses[404] = {"content": {"application/problem+json": {}}}
    api = OneOperation(responses=responses, client={"headers": {"Accept": own} if own else {}})
    assert api.send().headers["accept"] == accept


def test_swagger_asks_for_json_without_a_schema():
    api = OneOperation(
        produces=["text/xml", "application/json"], responses={"200": {}}, root={"swagger": "2.0"}
    )
    assert api.send().headers["accept"] == "application/json"


def test_an_api_key_is_its_name_and_its_place():
    root = {"components": {"securitySchemes": {"k": {"$ref": "#/x-key"}}}}
    root["x-key"] = {"type": "apiKey", "in": "header", "name": "Key"}
    api = OneOperation(parameters=[{"name": "key", "in": place} for place in ("header", "query")], root=root)
    request = api.send(key="plum")
    assert (request.url.query, "key" in request.headers) == (b"key=plum", False)


def reply(content, media_type="application/json", status=200, **headers):
    return httpx.Response(status, content=content, headers={"content-type": media_type, **headers})


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize(
    ("client", "echo"),
    [
        ({"headers": {"X-Api-Key": "a+plum/1"}}, r"a\u002Bplum\/1"),
        ({"headers": {"X-Api-Key": "a+plum/1"}}, r"\u0061+plum/1"),
        ({"headers": {"X-Api-Key": "a+plum/1"}}, "a%2bplum%252F1"),
        ({"headers": {"X-Api-Key": "a+plum/1"}}, "a&#43;plum&#x2F;1"),
        ({"auth": ("ann", "plumtree")}, "plumtree"),
        ({"auth": ("ann", "p1m")}, "p1m"),
        ({"headers": {"X-Api-Key": "k-12"}}, "k-12"),
        ({"auth": ("sk_plum_1", "")}, "sk_plum_1"),
        ({"cookies": {"JSESSIONID": "plum%3A1"}}, "plum:1"),
    ],
)
def test_a_credential_is_found_however_it_is_written(client, echo, status):
    content = OneOperation(client=client, reply=reply(f'{{"a":"is {echo}."}}', status=status)).call().content
    assert '{"a":"is [redacted]."}' in content


@pytest.mark.parametrize(
    ("client", "data"),
    [
        ({"params": {"author": "Tolkien1"}}, "Letters of Tolkien1"),
        ({"params": {"keyword": "Python 3"}}, "Python 3"),
        ({"params": {"sort_key": "createdAt"}}, "createdAt"),
        ({"params": {"apikey": "123456"}}, [91234567, "91234567", 0.123456]),
        ({"auth": ("AC1234567", "plumtree")}, "AC1234567"),
        ({"auth": ("admin", "admin")}, {"role": "admin"}),
        ({"auth": ("sk_plum_1", "X")}, "size X"),
        ({"headers": {"X-Api-Key": "ab1"}}, "cab12"),
    ],
)
def test_ordinary_data_is_left_alone(client, data):
    assert OneOperation(client=client, reply=reply(json.dumps(data))).call().value == data


@pytest.mark.parametrize(
    ("content", "media_type", "disposition", "value"),
    [
        (b"GIF89a", "image/gif", "", Image(b"GIF89a", "image/gif")),
        (
            b"%PDF-1.4",
            "application/pdf",
            'attachment; filename="../a.pdf"',
            File(b"%PDF-1.4", "application/pdf", "a.pdf"),
        ),
        (b"ID3", "audio/mpeg", "inline; filename*=UTF-8''%C3%A9.mp3", File(b"ID3", "audio/mpeg", "é.mp3")),
        (b"\0", "", "", File(b"\0", "application/octet-stream")),
        (b"notes", "application/octet-stream", "", "notes"),
        (b"\0plumtree", "a/b", "", "9 bytes of a/b, which are not shown because they hold a credential."),
    ],
)
def test_files_and_images(content, media_type, disposition, value):
    answer = reply(content, media_type, **{"content-disposition": disposition})
    assert OneOperation(reply=answer, client={"auth": ("ann", "plumtree")}).call().value == value


@pytest.mark.parametrize("library", [httpx.Client, httpx.AsyncClient])
@pytest.mark.parametrize("path", ["/silent", "/endless"])
def test_a_timed_out_call_frees_its_connection(library, path):
    hung_up = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                if path == "/endless":
                    self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                    while not hung_up.wait(0.02):
                        self.wfile.write(b": ping\n\n")
                self.rfile.read()
            finally:
                hung_up.set()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.handle_request, daemon=True).start()
        client = library(base_url=f"http://127.0.0.1:{server.server_port}", timeout=None, trust_env=False)
        tools = load({"openapi": "3.1.0", "paths": {path: {"get": {"operationId": "op"}}}}, client)
        assert isinstance(ToolExecutor(tools, timeout=1).execute("op").error, ToolTimeout)
        assert hung_up.wait(20)


def test_a_blank_parameter_is_ignored():
    assert OneOperation(parameters=[{"name": "", "in": "header"}]).properties == {}


def test_a_short_password_is_redacted_in_an_error():
    api = OneOperation(client={"auth": ("ann", "plum")}, reply=reply("ann:plum, plumber", "text/plain", 401))
    assert api.call().content == "Error: HTTP 401 Unauthorized: ann:[redacted], plumber"


def test_a_short_credential_hides_no_file():
    api = OneOperation(client={"auth": ("ann", "p1m")}, reply=reply(b"\0p1m\0", "application/pdf"))
    assert api.call().value == File(b"\0p1m\0", "application/pdf")


@pytest.mark.parametrize(("status", "can_fix"), [(400, True), (401, False), (429, False), (503, False)])
def test_the_model_is_told_to_fix_only_what_it_can(status, can_fix):
    content = OneOperation("get", reply=reply("", status=status)).call().content
    assert content.endswith("Please fix your mistakes.") == can_fix


@pytest.mark.parametrize("place", ["header", "query", "formData"])
@pytest.mark.parametrize(
    ("client", "description", "is_offered"),
    [
        ({"headers": {"Authorization": "Bearer plum-1"}}, "Authentication token. Requires a scope.", False),
        ({"params": {"token": "plum-1"}}, "Authentication token.", False),
        ({"headers": {"Authorization": "Bearer plum-1"}}, "The token of the next page.", True),
        ({}, "Authentication token.", True),
    ],
)
def test_a_parameter_for_the_login_is_left_to_a_client_that_has_one(place, client, description, is_offered):
    token = {"name": "token", "in": place, "type": "string", "required": True, "description": description}
    api = OneOperation(parameters=[token], root={"swagger": "2.0"}, client=client)
    assert ("token" in api.properties) == is_offered
    assert api.call().ok != is_offered


def test_swagger_joins_a_list_within_a_list_by_its_own_format():
    row = {"type": "array", "items": {"type": "integer"}}
    rows = {"name": "v", "in": "query", "type": "array", "items": row, "collectionFormat": "pipes"}
    api = OneOperation(parameters=[rows], root={"swagger": "2.0"})
    assert api.send(v=[[1, 2], [3]]).url.params["v"] == "1,2|3"


@pytest.mark.parametrize(
    ("documented", "sent", "seen"),
    [
        ("application/json", "application/json", "{'a': 1}"),
        ("application/json", "text/plain", "{'a': 1}"),
        ("text/plain", "text/plain", repr('{"a":1}')),
    ],
)
def test_a_script_gets_json_parsed(documented, sent, seen):
    api = OneOperation(responses={"200": {"content": {documented: {}}}}, reply=reply('{"a":1}', sent))
    result = ToolExecutor(scriptable(api.tools)).execute("run_script", {"code": "repr(await op())"})
    assert result.content == seen
