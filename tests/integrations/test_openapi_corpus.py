"""Real API documents: what is offered, and whether a call's request is what the document describes."""

import json
import re
import string
import threading
import warnings
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote

import httpx
import jsonschema_rs
import pytest
from hypothesis import Phase, find, settings, strategies
from jsonschema import Draft4Validator

from tests.corpus import load_api
from toolkit import ToolExecutor
from toolkit.integrations.openapi import SkippedOperation, load
from toolkit.providers import FORMATS

METHODS = ("get", "put", "post", "delete", "options", "head", "patch")
ON_ANOTHER_SERVER = {"github": ["repos/upload-release-asset"], "stripe": ["PostFiles"]}
AWKWARD_TEXT = "a b&c=d/e+%"


class Recorder(BaseHTTPRequestHandler):
    def record(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path, _, query = self.path.partition("?")
        self.server.last = SimpleNamespace(
            method=self.command, path=path, query=query, headers=self.headers, body=body
        )
        self.send_response(204)
        self.end_headers()

    do_GET = do_PUT = do_POST = do_DELETE = do_OPTIONS = do_HEAD = do_PATCH = record

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", params=["github", "kubernetes", "slack", "stripe", "twilio"])
def api(request):
    document = load_api(request.param)
    operations = [
        (path, method, item)
        for path, item in document["paths"].items()
        for method in item
        if method in METHODS
    ]
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        with httpx.Client(base_url=f"http://127.0.0.1:{server.server_port}/base", trust_env=False) as client:
            with warnings.catch_warnings(record=True) as skipped:
                warnings.simplefilter("ignore")  # such as those of other tests' garbage
                warnings.simplefilter("always", SkippedOperation)
                tools = load(document, client, requires_approval=False)
            yield SimpleNamespace(
                name=request.param,
                document=document,
                operations=operations,
                tools=tools,
                skipped=[str(each.message) for each in skipped],
                server=server,
            )
        server.shutdown()


def test_all_is_offered_but_what_another_server_has(api):
    elsewhere = ON_ANOTHER_SERVER.get(api.name, [])
    assert len(api.tools) == len(api.operations) - len(elsewhere)
    for name, message in zip(elsewhere, api.skipped, strict=True):
        assert re.match(f"Operation '{name}'.* a server of its own", message)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_takes_every_tool(api, format):
    schemas = api.tools.schemas(format)
    assert len(schemas[0].get("functionDeclarations", schemas)) == len(api.tools)


def test_a_valid_call_makes_the_request_that_the_document_describes(api):
    elsewhere = ON_ANOTHER_SERVER.get(api.name, [])
    offered = [each for each in api.operations if each[2][each[1]]["operationId"] not in elsewhere]
    executor = ToolExecutor(api.tools)
    for tool, (path, method, item) in zip(api.tools, offered, strict=True):
        schema = tool.parameters
        arguments = sample(schema, schema)
        result = executor.execute(tool.name, arguments)
        assert result.ok, (tool.name, result.content)
        check_request(api.document, path, method, item, arguments, api.server.last)
        assert tool.returns is None or jsonschema_rs.meta.is_valid(tool.returns)


# Making a valid call, with as many of the optional arguments as will fit


def sample(schema, root, depth=0):
    schema = schema if isinstance(schema, dict) else {}
    is_valid = jsonschema_rs.validator_for(schema | {"$defs": root.get("$defs", {})}).is_valid
    found = [*filter(is_valid, candidates(schema, root, depth))][:1] if depth < 2 else []
    return found[0] if found else next(candidates(schema, root, depth))


def candidates(schema, root, depth):
    if "$ref" in schema or "allOf" in schema:
        parts = [follow(root, schema)] if "$ref" in schema else schema["allOf"]
        yield from candidates(joined(schema, "$ref" if "$ref" in schema else "allOf", parts), root, depth)
    elif keyword := next((each for each in ("oneOf", "anyOf") if each in schema), None):
        for branch in schema[keyword]:
            yield from candidates(joined(schema, keyword, [branch]), root, depth)
    elif "enum" in schema:
        yield from schema["enum"]
    elif (kind := first_type(schema)) == "object":
        properties, required = schema.get("properties", {}), schema.get("required", [])
        for names in [[*properties, *required], required] if depth < 3 else [required]:
            yield {name: sample(properties.get(name, {}), root, depth + 1) for name in names}
        if isinstance(schema.get("additionalProperties"), dict) or not properties:
            yield {"key": sample(schema.get("additionalProperties") or {}, root, depth + 1)}
    elif kind == "array":
        yield [sample(schema.get("items", {}), root, depth + 1)] * max(schema.get("minItems", 1), 1)
    elif kind == "string" and "pattern" in schema:
        yield matching(schema["pattern"], schema.get("minLength", 1), schema.get("maxLength", 1000))
    elif kind == "string":
        yield AWKWARD_TEXT.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
    else:
        yield (
            True if kind == "boolean" else min(max(schema.get("minimum", 7), 7), schema.get("maximum", 1e99))
        )


def first_type(schema):
    kind = schema.get("type", "object" if "properties" in schema else "string")
    return kind if isinstance(kind, str) else kind[0]


def joined(schema, keyword, parts):
    merged = {key: value for key, value in schema.items() if key != keyword}
    for part in parts:
        lists = {"properties": merged.get("properties", {}) | part.get("properties", {})}
        lists["required"] = merged.get("required", []) + part.get("required", [])
        merged = part | merged | {key: value for key, value in lists.items() if value}
    return merged


@cache
def matching(pattern, shortest, longest):
    texts = strategies.from_regex(pattern, fullmatch=True, alphabet=string.printable[:95])
    quick = settings(phases=[Phase.generate], database=None)
    return find(texts, lambda text: shortest <= len(text) <= longest, settings=quick, random=Random(0))


def follow(root, node):
    while "$ref" in node:
        target = root
        for step in node["$ref"].split("/")[1:]:
            target = target[step]
        node = target
    return node


# Checking a request, with the document alone


def check_request(document, path, method, item, arguments, request):
    operation = item[method]
    declared = [
        follow(document, each) for each in item.get("parameters", []) + operation.get("parameters", [])
    ]
    declared = {(each["in"], each["name"]): each for each in declared}
    left = dict(arguments)
    expected = {"path": [], "query": [], "header": []}
    for (location, name), fields in declared.items():
        if location in expected:
            # The keys are in the parameters' order, and a name such as `Day<` has another key.
            key = name if name in left else next(each for each in left if each.startswith(name.strip("<>")))
            value = left.pop(key)
            assert fits(document, fields.get("schema", fields | {"required": []}), value), name
            expected[location] += entries(name, value, fields)

    assert request.method == method.upper()
    for name, text in expected["path"]:
        safe = "/" if declared["path", name].get("x-multi-segment") else ""
        path = path.replace(f"{{{name}}}", quote(text, safe))
    assert request.path == f"/base{path}"
    assert sorted(parse_qsl(request.query, keep_blank_values=True)) == sorted(expected["query"])
    assert all(request.headers[name] == value for name, value in expected["header"])
    check_body(document, operation, declared, left, request)


def check_body(document, operation, declared, left, request):
    body = follow(document, operation.get("requestBody", {}))
    if not (left or body.get("required")):
        assert request.body == b""
        return
    media_type = request.headers["content-type"]
    if "swagger" in document:
        assert media_type in operation["consumes"]
        fields = {
            name: each | {"required": []} for (place, name), each in declared.items() if place == "formData"
        }
        media = {"schema": {"properties": fields, "additionalProperties": False}}
    else:
        media = body["content"].get(media_type) or body["content"]["*/*"]
    is_whole = left.keys() in ({"body"}, {"body_"}) and fits(document, media["schema"], *left.values())
    value = next(iter(left.values())) if is_whole else left
    if media_type == "application/x-www-form-urlencoded":
        sent = sorted(parse_qsl(request.body.decode(), keep_blank_values=True))
        encodings = media.get("encoding", {})
        assert sent == sorted(it for key in value for it in entries(key, value[key], encodings.get(key, {})))
    elif media_type.startswith("text/"):
        assert request.body.decode() == value
    else:
        value = json.loads(request.body)
        assert value == left or [value] == list(left.values())
    assert fits(document, media["schema"], value), operation["operationId"]


def entries(name, value, fields):
    """The decoded names and values that a parameter or a form's field should become."""
    if fields.get("style") == "deepObject" and isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return [each for key, member in members for each in entries(f"{name}[{key}]", member, fields)]
    if isinstance(value, list):
        return [each for item in value for each in entries(name, item, fields)]
    return [
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=",:"))
    ]


def fits(document, schema, value):
    return Draft4Validator(document).evolve(schema=schema).is_valid(value)
