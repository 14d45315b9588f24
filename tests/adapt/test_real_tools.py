"""`Tool.adapt` on an SDK's methods, an MCP server's tool and an OpenAPI operation."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from mcp import StdioServerParameters
from slack_sdk import WebClient

from toolkit import Param, Provide, Tool, ToolExecutor, ToolRegistry
from toolkit.integrations.mcp import connect
from toolkit.integrations.openapi import load

CALLER = Provide(lambda ctx: ctx.data)
MCP_SERVER = """
from mcp.server import MCPServer

server = MCPServer("issues")

@server.tool()
def create(owner: str, title: str, draft: bool = True) -> str:
    "Creates an issue."
    return f"{owner}/{title}/{draft}"

server.run()
"""


class EchoingSlack(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"])).decode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ok": True, "path": self.path, "sent": sent}).encode())

    def log_message(self, *_): ...


@pytest.fixture
def slack():
    with HTTPServer(("127.0.0.1", 0), EchoingSlack) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = WebClient("token", base_url=f"http://127.0.0.1:{server.server_port}/")
        client.proxy = None
        yield client
        server.shutdown()


def test_three_methods_of_slack_s_client(slack):
    channel = Param(description="Where.", choices=["C1"])
    tools = [
        Tool.adapt(
            slack.chat_postMessage,
            only=["channel", "text"],
            parameters={"channel": channel, "text": Param(description="What.")},
        ),
        Tool.adapt(slack.conversations_history, only=["channel"], parameters={"channel": channel}),
        Tool.adapt(slack.users_info, only=[], parameters={"user": CALLER}),
    ]
    executor = ToolExecutor(ToolRegistry(tools))

    def sent(name, **arguments):
        return json.loads(executor.execute(name, arguments, context="U7").content)["sent"]

    assert json.loads(sent("chat_postMessage", channel="C1", text="hi")) == {"channel": "C1", "text": "hi"}
    assert (sent("conversations_history", channel="C1"), sent("users_info")) == ("channel=C1", "user=U7")
    assert not executor.execute("chat_postMessage", {"channel": "C1", "token": "other"}).ok


def test_an_mcp_tool_with_an_argument_bound_to_the_caller(tmp_path):
    (tmp_path / "server.py").write_text(MCP_SERVER)
    with connect(StdioServerParameters(command=sys.executable, args=[str(tmp_path / "server.py")])) as issues:
        executor = ToolExecutor(ToolRegistry([Tool.adapt(issues["create"], parameters={"owner": CALLER})]))
        assert executor.execute("create", {"title": "bug"}, context="acme").content == "acme/bug/True"
        assert not executor.execute("create", {"title": "bug", "owner": "rival"}, context="acme").ok


def test_an_openapi_operation():
    parameters = [
        {"name": "org", "in": "path", "required": True, "schema": {"type": "string"}},
        {"name": "per_page", "in": "query", "schema": {"type": "integer"}},
    ]
    get = {"operationId": "repos", "parameters": parameters}
    transport = httpx.MockTransport(lambda request: httpx.Response(200, text=request.url.raw_path.decode()))
    client = httpx.Client(base_url="http://127.0.0.1", transport=transport)
    api = load({"openapi": "3.0.3", "paths": {"/orgs/{org}": {"get": get}}}, client)
    tool = Tool.adapt(api["repos"], parameters={"org": CALLER, "per_page": Param("size")})
    result = ToolExecutor(ToolRegistry([tool])).execute("repos", {"size": 5}, context="a b")
    assert result.content == "/orgs/a%20b?per_page=5"
