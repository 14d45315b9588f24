"""Calling operations: what goes on the wire, and what the model gets back."""

import asyncio
import itertools
import json
from concurrent.futures import ProcessPoolExecutor
from typing import Annotated

import httpx
import httpx2
import pytest
from fastapi import FastAPI, Header, HTTPException, Query
from fastapi.testclient import TestClient
from pydantic import BaseModel

from toolkit import ApprovalRequired, Image, ToolExecutor
from toolkit.errors import OutcomeUnknown
from toolkit.integrations.openapi import load


class Folder(BaseModel):
    title: str
    size: int = 1
    folders: list["Folder"] = []


app = FastAPI()


@app.get("/folders/{name}", operation_id="read")
def read(name: str, tag: Annotated[list[int], Query()], x_trace: Annotated[str | None, Header()] = None):
    if name == "gone":
        raise HTTPException(404, "No such folder")
    return [name, tag, x_trace]


@app.put("/folders/{name}", operation_id="write")
def write(name: str, folder: Folder):
    return folder.model_dump(exclude_unset=True)


@pytest.mark.parametrize("library", [None, httpx, httpx2])
def test_a_fastapi_app_is_called_through_its_own_document(library):
    client = TestClient(app)
    spec = client.get("/openapi.json").json()
    if library:
        client = library.AsyncClient(base_url="http://api.test", transport=library.ASGITransport(app))
    executor = ToolExecutor(load(spec, client))
    arguments = {"name": "Łódź ?#&", "tag": ["1", 2.0], "x-trace": "t"}
    assert executor.execute("read", arguments).unwrap() == ["Łódź ?#&", [1, 2], "t"]
    assert asyncio.run(executor.aexecute("read", {"name": "gone", "tag": [1]})).content == (
        'Error: HTTP 404 Not Found: {"detail":"No such folder"}\nPlease fix your mistakes.'
    )
    folder = {"title": "a", "folders": [{"title": "b"}]}
    with pytest.raises(ApprovalRequired):
        executor.execute("write", {"name": "a", **folder})
    assert executor.using(approve=lambda ctx: True).execute("write", {"name": "a", **folder}).value == folder
    assert (
        "folders[0].title: missing"
        in executor.execute("write", {"name": "a", **folder, "folders": [{}]}).content
    )


class Api:
    """One operation, on a transport that records the requests."""

    def __init__(self, *parameters, answer=None, method="get", library=httpx, **options):
        self.requests = []

        def handle(request):
            self.requests.append(request)
            return answer(request) if answer else library.Response(204)

        path = "/x/{v}" if any(each["in"] == "path" for each in parameters) else "/x"
        spec = {
            "openapi": "3.1.0",
            "paths": {path: {method: {"operationId": "op", "parameters": list(parameters)}}},
            "components": {"securitySchemes": {"k": {"type": "apiKey", "in": "query", "name": "code"}}},
        }
        client = library.Client(
            base_url="http://api.test/v1", transport=library.MockTransport(handle), **options
        )
        self.tools = load(spec, client, requires_approval=False)

    def call(self, **arguments):
        return ToolExecutor(self.tools).execute("op", arguments)


def parameter(location, name="v", **more):
    return {"name": name, "in": location, **more}


@pytest.mark.parametrize(
    ("location", "style", "explode", "expected"),
    [
        ("path", "simple", False, ["/a", "/a,1", "/R,1,G,true"]),
        ("path", "simple", True, ["/a", "/a,1", "/R=1,G=true"]),
        ("path", "label", False, ["/.a", "/.a,1", "/.R,1,G,true"]),
        ("path", "label", True, ["/.a", "/.a.1", "/.R=1.G=true"]),
        ("path", "matrix", False, ["/;v=a", "/;v=a,1", "/;v=R,1,G,true"]),
        ("path", "matrix", True, ["/;v=a", "/;v=a;v=1", "/;R=1;G=true"]),
        ("query", "form", False, ["?v=a", "?v=a,1", "?v=R,1,G,true"]),
        ("query", None, None, ["?v=a", "?v=a&v=1", "?R=1&G=true"]),
        ("query", "spaceDelimited", False, ["?v=a", "?v=a%201", "?v=R%201%20G%20true"]),
        ("query", "pipeDelimited", False, ["?v=a", "?v=a%7C1", "?v=R%7C1%7CG%7Ctrue"]),
        ("query", "deepObject", True, ["?v=a", "?v%5B0%5D=a&v%5B1%5D=1", "?v%5BR%5D=1&v%5BG%5D=true"]),
    ],
)
@pytest.mark.parametrize("library", [httpx, httpx2])
def test_styles(location, style, explode, expected, library):
    api = Api(parameter(location, style=style, explode=explode), library=library)
    for value in ("a", ["a", 1.0], {"R": 1, "G": True}):
        assert api.call(v=value).content == "HTTP 204 No Content"
    assert [it.url.raw_path.decode().removeprefix("/v1/x") for it in api.requests] == expected


def test_json_content_headers_and_null():
    api = Api(parameter("query", content={"application/json": {}}), parameter("header", "h"))
    api.call(v={"a": "&"}, h=[1, 2])
    api.call(v=None, h=None)
    full, empty = api.requests
    assert (full.url.params["v"], full.headers["h"]) == ('{"a":"&"}', "1,2")
    assert not (empty.url.query or "h" in empty.headers)


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        *[(parameter("path"), it) for it in ("..", ".", "", None, "%2e%2e", "../a", [".."], {"../": 1}, [])],
        (parameter("path", style="label"), "."),
        *[(parameter("header"), it) for it in ("a\r\nHost: b", "é", ["a,b"])],
        (parameter("query", style="pipeDelimited"), ["a|b"]),
        *[(parameter("query"), {name: "x"}) for name in ("tenant", "code", "other")],
    ],
)
def test_a_value_that_would_not_stay_a_value_is_not_sent(fields, value):
    api = Api(fields, parameter("query", "other"), params={"tenant": "mine"})
    result = api.call(v=value)
    assert not (result.ok or api.requests)
    assert "'v'" in result.content


def test_calls_stay_with_the_client_where_the_executor_has_a_pool():
    api = Api()
    with ProcessPoolExecutor(1) as pool:
        assert ToolExecutor(api.tools, pool=pool).execute("op").ok
    assert len(api.requests) == 1


def test_a_value_too_long_for_a_url():
    assert "too long" in Api(parameter("query")).call(v="a" * 100_000).content


def test_what_the_client_sets_is_not_the_models():
    headers = [parameter("header", name, required=True) for name in ("Authorization", "Host", "X-Org")]
    queries = [parameter("query", name) for name in ("tenant", "code", "v")]
    api = Api(*headers, *queries, headers={"x-org": "mine"}, params={"tenant": "mine"})
    assert list(api.tools["op"].parameters["properties"]) == ["v"]
    api.call(v="&tenant=yours")
    assert str(api.requests[0].url) == "http://api.test/v1/x?tenant=mine&v=%26tenant%3Dyours"


@pytest.mark.parametrize("status", [200, 401, 500])
def test_echoed_credentials_are_removed(status):
    def echo(request):
        return httpx.Response(status, json=[str(request.url), dict(request.headers)])

    headers = {"Authorization": "Bearer plum-1", "X-Api-Key": "plum/2=", "X-Version": "2030-01-01"}
    options = {"headers": headers, "params": {"code": "plum/3+"}, "cookies": {"sid": "plum-4"}}
    content = (
        Api(parameter("query", "page_token"), answer=echo, **options).call(page_token="next-page").content
    )
    assert "plum" not in content
    assert "2030-01-01" in content
    assert "next-page" in content
    assert status == 200 or "api.test" not in content


@pytest.mark.parametrize(
    ("location", "follow", "sent"),
    [
        ("/v1/y", True, 2),
        ("/v1/y", False, 1),
        ("http://b.test/", True, 1),
        ("//api.test:81/", True, 1),
        ("x", True, 6),
    ],
)
def test_redirects_stay_on_the_server(location, follow, sent):
    def answer(request):
        return httpx.Response(200 if request.url.path == "/v1/y" else 307, headers={"location": location})

    api = Api(answer=answer, follow_redirects=follow)
    result = api.call()
    assert (len(api.requests), result.ok) == (sent, sent == 2)
    assert ".test" not in result.content


@pytest.mark.parametrize(
    ("media_type", "body", "content"),
    [
        (
            "application/hal+json",
            b'{"a": [1.10, 12345678901234567.89]}',
            '{"a":[1.1,"12345678901234567.89"]}',
        ),
        ("application/json", b"{cut", "{cut"),
        ("text/plain; charset=latin-1", b"caf\xe9", "café"),
        ("text/plain; charset=nonsense", b"007", "007"),
        ("text/plain; charset=hex", b"007", "007"),
        ("image/png", b"\x89PNG", "[image 1: image/png]"),
    ],
)
def test_responses(media_type, body, content):
    result = Api(
        answer=lambda _: httpx.Response(200, content=body, headers={"content-type": media_type})
    ).call()
    assert result.content == content
    assert result.images == ((Image(body, media_type),) if media_type == "image/png" else ())


@pytest.mark.parametrize(("status", "words"), [(200, "limit of 10 MB"), (400, "HTTP 400")])
def test_an_endless_response_is_cut_short(status, words):
    result = Api(answer=lambda _: httpx.Response(status, content=itertools.repeat(b"a" * 65536))).call()
    assert not result.ok
    assert words in result.content
    assert len(result.content) < 2200


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize(
    ("failure", "unknown"), [("ConnectError", False), ("ReadTimeout", True), (503, True)]
)
def test_a_failure_says_whether_a_change_may_have_happened(library, failure, unknown):
    def answer(request):
        if failure == 503:
            return library.Response(503)
        raise getattr(library, failure)(str(request.url))

    result = Api(answer=answer, method="post", library=library).call()
    assert isinstance(result.error, OutcomeUnknown) == ("may have taken effect" in result.content) == unknown
    assert str(failure) in result.content
    assert "your mistakes" not in result.content
    assert "api.test" not in result.content


def test_a_setting_that_is_no_credential_leaves_results_as_they_are():
    echo = httpx.MockTransport(lambda request: httpx.Response(200, text="created by k3yK3Yk3y and hunter"))
    params = {"sort_key": "created", "shop_key": "k3yK3Yk3y", "password": "hunter"}
    client = httpx.Client(base_url="http://127.0.0.1", params=params, transport=echo)
    registry = load({"openapi": "3.1.0", "paths": {"/a": {"get": {"operationId": "a"}}}}, client)
    assert ToolExecutor(registry).execute("a").content == "created by [redacted] and [redacted]"


def test_strict_mode_cannot_make_a_patch_clear_the_fields_that_it_leaves_out():
    class Change(BaseModel):
        title: str | None = None

    api = FastAPI()

    @api.patch("/note", operation_id="change")
    def change(body: Change): ...

    registry = load(api.openapi(), TestClient(api))
    with pytest.raises(ValueError, match=r"Parameter 'title' in tool 'change' .* null would clear it"):
        registry.schemas(strict=True)
    assert registry.schemas("anthropic", strict=True)[0]["input_schema"]["required"] == []


@pytest.mark.parametrize("number", ["12345678901234567.89", "1.000000000000000001", "0.5"])
def test_a_number_keeps_its_digits(number):
    requests = []
    transport = httpx.MockTransport(lambda request: requests.append(request) or httpx.Response(204))
    operation = {
        "operationId": "op",
        "parameters": [parameter("query"), parameter("header", "h", content={"application/json": {}})],
        "requestBody": {"content": {"application/json": {}}},
    }
    spec = {"openapi": "3.1.0", "paths": {"/x": {"post": operation}}}
    tools = load(spec, httpx.Client(base_url="http://api.test", transport=transport), requires_approval=False)
    arguments = f'{{"v": {number}, "h": ["é", {number}], "body": {{"sums": [{number}]}}}}'
    ToolExecutor(tools.searchable()).execute("call_tool", f'{{"name": "op", "arguments": {arguments}}}')
    ToolExecutor(tools).execute("op", arguments)
    ToolExecutor(tools).execute("op", json.dumps(arguments))  # encoded twice, so it is repaired
    sent = [(each.url.params["v"], each.headers["h"], each.content.decode()) for each in requests]
    assert sent == [(number, f'["\\u00e9",{number}]', f'{{"sums":[{number}]}}')] * 3


def test_a_parameter_gets_a_name_that_every_provider_takes():
    names = ["ids[]", "$filter", "filter", "page[size]", "_x.y-z"]
    api = Api(*(parameter("query", name) for name in names))
    keys = list(api.tools.schemas("anthropic")[0]["input_schema"]["properties"])
    assert keys == ["ids", "filter_", "filter", "page_size", "_x.y-z"]
    assert api.call(**dict(zip(keys, names, strict=True))).ok
    assert dict(api.requests[0].url.params) == {name: name for name in names}
