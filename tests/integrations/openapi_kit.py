"""Small API documents, on a transport that records the requests."""

import httpx

from toolkit import ToolExecutor
from toolkit.integrations.openapi import load

TEXT = {"type": "string"}
FILE = {"type": "string", "format": "binary"}
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"


def obj(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def body(schema, *media_types, **fields):
    content = {name: {"schema": schema, **fields} for name in media_types or ["application/json"]}
    return {"required": True, "content": content}


class OneOperation:
    """`root` has further fields of the document, and `client` has options for httpx."""

    def __init__(
        self, method="post", path="/x", *, schemas=None, root=None, client=None, reply=None, **fields
    ):
        self.requests = []

        def handle(request):
            request.read()
            self.requests.append(request)
            return reply or httpx.Response(204)

        version = {} if "swagger" in (root or {}) else {"openapi": "3.0.3"}
        paths = {path: {method: {"operationId": "op", **fields}}}
        document = version | {"paths": paths, "components": {"schemas": schemas or {}}} | (root or {})
        options = {"base_url": "http://api.test/v1", "transport": httpx.MockTransport(handle)} | (
            client or {}
        )
        self.tools = load(document, httpx.Client(**options), requires_approval=False)

    @property
    def properties(self):
        return self.tools["op"].parameters["properties"]

    def call(self, **arguments):
        return ToolExecutor(self.tools).execute("op", arguments)

    def send(self, **arguments):
        """Make a call that must succeed, and give its request."""
        self.call(**arguments).unwrap()
        return self.requests[-1]

    def refusal(self, **arguments):
        """Make a call that must not be sent, and give what the model is told."""
        sent = len(self.requests)
        result = self.call(**arguments)
        assert not result.ok
        assert len(self.requests) == sent
        return result.content
