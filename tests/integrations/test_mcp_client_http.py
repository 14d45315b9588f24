"""What can happen to a connection over HTTP: lost sessions, restarts, and replies that are no results."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import httpx2
import pytest
import uvicorn
from mcp import Client
from mcp.server import MCPServer

from tests.integrations.test_mcp_client import eventually, served
from toolkit import OutcomeUnknown, ToolCall, ToolError, ToolExecutor, ToolRegistry
from toolkit.integrations.mcp import connect, create_server


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, headers, body = self.server.answer(message, self.headers["mcp-session-id"])
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class PlainServer(ThreadingHTTPServer):
    """A server of protocol 2025-11-25, whose sessions and replies a test can change."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.sessions, self.calls = set(), 0
        self.status_for_strangers = 404
        self.on_call = lambda: None

    def answer(self, message, session):
        headers = {"content-type": "application/json"}
        if message["method"] == "initialize":
            headers["mcp-session-id"] = uuid4().hex
            self.sessions.add(headers["mcp-session-id"])
            info = {"name": "plain", "version": "1"}
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        elif session not in self.sessions:
            return self.status_for_strangers if session else 400, {}, ""
        elif "id" not in message:
            return 202, {}, ""
        elif message["method"] == "tools/call":
            self.calls += 1
            if reply := self.on_call():
                return reply
            result = {"content": [{"type": "text", "text": "Done."}]}
        else:
            result = {"tools": [{"name": "act"}]} if message["method"] == "tools/list" else {}
        return 200, headers, json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})


@pytest.fixture
def server():
    with PlainServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def running(app, port=0):
    """Serve an ASGI app on loopback, and give its port."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.parametrize("status", [404, 400])
def test_a_lost_session_is_renewed_once_and_each_call_runs_once(server, status):
    server.status_for_strangers = status
    with connect(server.url) as registry:
        server.sessions.clear()
        results = ToolExecutor(registry, timeout=20).execute_all([ToolCall("act")] * 4)
    assert [result.content for result in results] == ["Done."] * 4
    assert (server.calls, len(server.sessions)) == (4, 1)


def test_a_server_that_forgets_every_session_is_not_called_for_ever(server):
    server.on_call = lambda: (404, {}, "")
    with connect(server.url) as registry:
        assert "ended the session" in ToolExecutor(registry, timeout=20).execute("act").content
    assert server.calls == 2


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ((202, {}, ""), OutcomeUnknown),
        ((200, {"content-type": "text/html"}, "<html>"), OutcomeUnknown),
        ((200, {"content-type": "application/json"}, "{"), OutcomeUnknown),
        ((200, {"content-type": "text/event-stream"}, ""), OutcomeUnknown),
        ((502, {"content-type": "text/html"}, "<html>"), OutcomeUnknown),
        ((401, {}, ""), ToolError),
        ((429, {}, ""), ToolError),
    ],
)
def test_a_reply_that_is_no_result_says_whether_the_tool_may_have_run(server, reply, kind):
    server.on_call = [None, reply].pop
    with connect(server.url) as registry:
        executor = ToolExecutor(registry, timeout=20)
        result = executor.execute("act")
        assert type(result.error) is kind
        assert "your mistakes" not in result.content
        assert server.calls == 1
        assert executor.execute("act").ok


def test_a_silent_server_is_waited_for_until_the_executors_timeout(server):
    limits, release = {}, threading.Event()

    class Spy(httpx2.Auth):
        def auth_flow(self, request):
            if request.method == "POST":
                limits[json.loads(request.content)["method"]] = request.extensions["timeout"]["read"]
            yield request

    server.on_call = lambda: release.wait(20) and None
    with connect(Client(server.url, auth=Spy())) as registry:
        assert "timed out" in ToolExecutor(registry, timeout=0.5).execute("act").content
        release.set()
        assert ToolExecutor(registry, timeout=20).execute("act").ok
    assert limits["tools/call"] is None


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_restarted_server_is_used_again_with_its_new_list(mode):
    def app(*names):
        return create_server(ToolExecutor(ToolRegistry(map(served, names)))).streamable_http_app()

    first = running(app("act", "old"))
    port = first.__enter__()
    with connect(Client(f"http://127.0.0.1:{port}/mcp", mode=mode)) as registry:
        executor = ToolExecutor(registry, timeout=20)
        assert executor.execute("act").ok
        first.__exit__(None, None, None)
        assert "cannot be reached, so the call did not run" in executor.execute("act").content
        with running(app("act", "new"), port):
            assert executor.execute("act").ok
            eventually(lambda: "new" in registry and "old" not in registry)


def test_an_sse_url_works():
    server = MCPServer("older")
    server.tool(name="double")(lambda: 4)
    with running(server.sse_app()) as port, connect(f"http://127.0.0.1:{port}/sse") as registry:
        assert ToolExecutor(registry, timeout=20).execute("double").content == "4"


def test_a_wrong_path_names_its_status():
    with (
        running(MCPServer("sdk").streamable_http_app()) as port,
        pytest.raises(ConnectionError, match="HTTP 404"),
        connect(f"http://127.0.0.1:{port}/nothing"),
    ):
        pass


def test_the_model_is_not_told_to_fix_a_server_that_has_gone(server):
    with connect(server.url) as registry:
        server.shutdown()
        server.server_close()
        unreachable = ToolExecutor(registry).execute("act")
    closed = ToolExecutor(registry).execute("act")
    assert unreachable.content == "Error: The server cannot be reached, so the call did not run."
    assert closed.content == "Error: The connection to the server has been closed, so the call did not run."


def test_a_remote_failure_that_may_have_taken_effect_invites_no_second_call():
    def pay() -> str:
        """Pays."""
        raise OSError

    executor = ToolExecutor(ToolRegistry([pay]))
    with connect(create_server(executor)) as registry:
        assert ToolExecutor(registry).execute("pay").content == executor.execute("pay").content
