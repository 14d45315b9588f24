import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import fastmcp
import httpx
import pytest
from fastmcp.client.transports import StdioTransport
from mcp import Client, StdioServerParameters, types

from toolkit import ToolExecutor
from toolkit.integrations.mcp import connect

TOOLS = '''
import asyncio, atexit, os, subprocess, sys, time
from toolkit import Image, ToolContext, default_registry, register_tool

def make_noise(when):
    print("print", when)
    print("unfinished line", end="", file=sys.__stdout__)
    os.write(1, f"descriptor {when}\\n".encode())
    subprocess.run([sys.executable, "-S", "-c", f"print('child {when}', len(open(0).read()))"])

if os.path.exists("noisy"):
    make_noise("at import")
    atexit.register(make_noise, "at exit")

@register_tool
def noisy():
    "Prints, and starts a process that reads its input."
    make_noise("in a tool")
    return "quiet"

@register_tool
def size(text: str, ctx: ToolContext):
    """Measures a text.

    Args:
        text: Any text.
    """
    ctx.progress("counting", 1, 2)
    return [len(text), text[:4]]

@register_tool
def picture():
    "Draws."
    return Image(b"png", "image/png")

@register_tool(requires_approval=True)
def pay():
    "Pays."
    return "paid"

@register_tool
def hang(ctx: ToolContext):
    "Never returns."
    ctx.progress("started")
    time.sleep(600)

@register_tool
def grow():
    "Adds a tool."
    default_registry.register(picture, name="another")
'''
SERVE = [sys.executable, "-m", "toolkit", "serve", "tools.py"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "tools.py").write_text(TOOLS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@contextmanager
def serving(*options):
    with subprocess.Popen([*SERVE, *options], encoding="utf-8", **PIPES) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def url():
    with serving("--http", "0") as process:
        yield process.stderr.readline().split()[-1]


def send(process, method, id=None, **params):
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})
    print(json.dumps(message), file=process.stdin, flush=True)


def request(process, method, **params):
    send(process, method, 1, **params)
    return json.loads(process.stdout.readline())


def greet(process, version="2025-11-25"):
    me = {"name": "test", "version": "1"}
    reply = request(process, "initialize", protocolVersion=version, capabilities={}, clientInfo=me)
    send(process, "notifications/initialized")
    return reply["result"]["protocolVersion"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_fastmcps_client_uses_the_server(transport, mode, request, folder):
    reports, questions = [], []

    async def hear(*report):
        reports.append(report)

    async def agree(message, *_):
        questions.append(message)
        return {}

    async def main(server):
        async with fastmcp.Client(
            server, mode=mode, progress_handler=hear, elicitation_handler=agree
        ) as client:
            assert len(await client.list_tools()) == 6
            assert (await client.call_tool("size", {"text": "Łódź"})).content[0].text == '[4,"Łódź"]'
            assert (await client.call_tool("size", {}, raise_on_error=False)).is_error
            assert (await client.call_tool("picture")).content[-1].mime_type == "image/png"
            assert (await client.call_tool("pay")).content[0].text == "paid"

    stdio = StdioTransport(SERVE[0], SERVE[1:], keep_alive=False, log_file=folder / "log")
    asyncio.run(main(stdio if transport == "stdio" else request.getfixturevalue("url")))
    assert (reports, len(questions)) == ([(1, 2, "counting")], 1)


def test_nothing_but_the_protocol_touches_stdio(folder):
    (folder / "noisy").touch()
    with serving() as process:
        greet(process)  # already in the pipe when the import starts its child
        assert request(process, "tools/call", name="noisy")["result"]["content"][0]["text"] == "quiet"
        output, errors = process.communicate(timeout=30)
    assert (output, process.returncode) == ("", 0)
    for when in ("at import", "in a tool", "at exit"):
        assert all(noise in errors for noise in (f"print {when}", f"descriptor {when}", f"child {when} 0"))


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18"])
def test_older_protocols(version):
    with serving("--timeout", "0.5") as process:
        assert greet(process, version) == version
        assert len(request(process, "tools/list")["result"]["tools"]) == 6
        assert "could not ask" in str(request(process, "tools/call", name="pay"))
        assert "timed out after 0.5 s" in str(request(process, "tools/call", name="hang"))


def test_bad_input_does_not_end_the_server():
    with serving() as process:
        greet(process)
        process.stdin.buffer.write(b"not json \xff\n\n")
        assert request(process, "tools/call", name="size", arguments=[1])["error"]["code"] == -32602
        huge = request(process, "tools/call", name="size", arguments={"text": "x" * 10_000_001})
        assert "too large" in huge["result"]["content"][0]["text"]
        deep = json.loads("[" * 300 + "]" * 300)
        assert "error" in request(process, "tools/call", name="size", arguments={"text": deep})
        assert "result" in request(process, "ping")


@pytest.mark.parametrize("how", ["end of input", "interrupt", "closed output"])
def test_it_stops_quietly_though_a_tool_hangs(how):
    with serving() as process:
        greet(process)
        assert request(process, "tools/call", name="hang", _meta={"progressToken": 1})["params"]["message"]
        if how == "end of input":
            process.stdin.close()
        elif how == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            send(process, "ping", 2)
        assert (process.wait(30), process.stderr.read()) == (130 if how == "interrupt" else 0, "")


def test_http_is_on_loopback_and_checks_host_and_origin(url):
    assert url.startswith("http://127.0.0.1:")
    me = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": me}

    def status(**headers):
        headers["accept"] = "application/json, text/event-stream"
        return httpx.post(url, json=hello, headers=headers, trust_env=False).status_code

    assert (status(), status(host="other.test"), status(origin="http://other.test")) == (200, 421, 403)


def test_http_takes_what_the_executor_takes(url):
    with connect(url) as registry:
        result = ToolExecutor(registry).execute("size", {"text": "x" * 9_000_000})
    assert result.content == '[9000000,"xxxx"]'


def test_http_tells_both_kinds_of_client_of_a_change(url):
    async def main():
        heard = asyncio.Queue()
        async with (
            asyncio.timeout(30),
            Client(url, mode="legacy", message_handler=heard.put) as older,
            Client(url) as newer,
            newer.listen(tools_list_changed=True) as changes,
        ):
            await older.call_tool("grow")
            await anext(changes)
            assert isinstance(await heard.get(), types.ToolListChangedNotification)

    asyncio.run(main())


def test_http_stops_quietly_though_a_client_listens():
    async def main(process):
        async with (
            Client(process.stderr.readline().split()[-1]) as client,
            client.listen(tools_list_changed=True),
        ):
            process.send_signal(signal.SIGINT)
            return await asyncio.to_thread(process.wait, 30)

    with serving("--http", "0") as process:
        assert asyncio.run(main(process)) == 130
        assert "Traceback" not in process.stderr.read()


def test_mistakes_are_one_line_on_stderr():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mistakes = {
            "Cannot listen": [*SERVE, "--http", str(taken.getsockname()[1])],
            "0-65535": [*SERVE, "--http", "70000"],
            "positive": [*SERVE, "--timeout", "0"],
            "no file": [*SERVE[:-1], "missing.py"],
        }
        for expected, command in mistakes.items():
            done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
            assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
            assert expected in done.stderr


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_script_asks_for_each_approval_and_goes_on(mode, folder):
    answers = [{}, {}, fastmcp.client.elicitation.ElicitResult(action="decline")]

    async def answer(*_):
        return answers.pop(0)

    async def main():
        stdio = StdioTransport(SERVE[0], [*SERVE[1:], "--scripts"], keep_alive=False, log_file=folder / "log")
        async with fastmcp.Client(stdio, mode=mode, elicitation_handler=answer) as client:
            assert [tool.name for tool in await client.list_tools()] == ["run_script"]
            code = "while True: print(await pay())"
            return (
                (await client.call_tool("run_script", {"code": code}, raise_on_error=False)).content[0].text
            )

    text = asyncio.run(main())
    assert (text.startswith("paid\npaid\nError"), text.count("pay({})"), "denied" in text) == (True, 2, True)


def test_a_named_executor_keeps_its_policy(folder):
    (folder / "policy.py").write_text(
        "from toolkit import ToolContext, ToolExecutor, ToolRegistry\n"
        "def limit(ctx: ToolContext):\n"
        "    'Tells the time limit.'\n"
        "    return ctx.timeout\n"
        "def add_unit(ctx):\n"
        "    return f'{(yield).content} s'\n"
        "executor = ToolExecutor(ToolRegistry([limit]), middleware=[add_unit], timeout=20)\n"
    )
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "toolkit", "serve", "policy.py:executor"], env=dict(os.environ)
    )
    with connect(server) as tools:
        assert ToolExecutor(tools).execute("limit").content == "20 s"
    command = [sys.executable, "-m", "toolkit", "call", "policy.py:executor", "limit"]
    assert subprocess.check_output(command, text=True, timeout=60) == "20 s\n"
