"""Mixed load leaves nothing behind. For a long run, raise TOOLKIT_SOAK_ROUNDS."""

import asyncio
import gc
import json
import os
import random
import time
from contextlib import suppress

import psutil
import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from tests.cli.test_serve import SERVE, serving
from toolkit import ToolCall, ToolExecutor
from toolkit.integrations.mcp import connect

ROUNDS = int(os.environ.get("TOOLKIT_SOAK_ROUNDS", 3))
TOOLS = """
import asyncio, gc, logging, sys, threading, time
import psutil
from toolkit import ToolContext, default_registry, register_tool

logging.getLogger("toolkit").disabled = True

@register_tool
def echo(ctx: ToolContext):
    "Reports and answers."
    ctx.progress("once")
    return "x" * 20_000

@register_tool
def fail():
    "Raises."
    raise OSError

@register_tool(timeout=0.05)
def spin(ctx: ToolContext):
    "Runs until nobody waits."
    while not ctx.cancelled:
        ctx.progress("still")
        time.sleep(0.01)

@register_tool(timeout=0.05)
async def late():
    "Times out."
    await asyncio.Event().wait()

@register_tool
async def wait():
    "Ends only when it is cancelled."
    await asyncio.Event().wait()

@register_tool(requires_approval=True, sequential=True)
def change():
    "Changes the list of tools."
    default_registry.register(echo, name="passing")
    default_registry.unregister("passing")

@register_tool
async def census():
    "Counts what the process holds."
    gc.collect()
    return {
        "threads": threading.active_count(),
        "tasks": len(asyncio.all_tasks()),
        "files": psutil.Process().num_fds(),
        "calls": sum(isinstance(each, ToolContext) for each in gc.get_objects()),
        "blocks": sys.getallocatedblocks(),
    }
"""
NAMES = ["echo", "fail", "spin", "late", "wait", "change", "unknown"]


async def agree(*_):
    return types.ElicitResult(action="accept")


async def ignore(*_):
    pass


async def load(client, dice):
    async def call(name, patience):
        with suppress(TimeoutError, MCPError):
            async with asyncio.timeout(patience):
                await client.call_tool(name, progress_callback=ignore)

    await asyncio.gather(*(call(dice.choice(NAMES), dice.choice([0.001, 0.03, 0.3])) for _ in range(40)))
    assert not (await client.call_tool("echo")).is_error


async def census(client):
    return json.loads((await client.call_tool("census")).content[0].text)


@pytest.fixture(params=["stdio", "http"])
def server(request, tmp_path, monkeypatch):
    (tmp_path / "tools.py").write_text(TOOLS)
    monkeypatch.chdir(tmp_path)
    if request.param == "stdio":
        yield StdioServerParameters(command=SERVE[0], args=SERVE[1:])
    else:
        with serving("--http", "0") as process:
            yield process.stderr.readline().split()[-1]
            process.kill()
            assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_server_is_left_as_it_was(server, mode):
    dice = random.Random(0)

    async def rounds(client, count):
        for _ in range(count):
            if isinstance(server, str):  # over HTTP, clients also come and go
                async with Client(server, mode=mode, elicitation_callback=agree) as visitor:
                    await load(visitor, dice)
            else:
                await load(client, dice)

    async def main():
        async with Client(server, mode=mode, elicitation_callback=agree) as client:
            await client.list_tools()
            idle = await census(client)
            await rounds(client, 1)  # fills the caches
            warm = await census(client)
            await rounds(client, ROUNDS)
            limits = idle | {"blocks": warm["blocks"] + 5000}
            limits["threads"] += 1  # stdio may or may not still have the thread that last wrote
            deadline = time.monotonic() + 20
            while True:
                now = await census(client)
                excess = {key: now[key] - limits[key] for key in limits if now[key] > limits[key]}
                if not excess or time.monotonic() > deadline:
                    print(idle, warm, now)
                    return excess
                await asyncio.sleep(0.3)

    assert asyncio.run(main()) == {}


def test_connections_leave_nothing_in_the_client(server):
    def held():
        loops = [each for each in gc.get_objects() if isinstance(each, asyncio.AbstractEventLoop)]
        process = psutil.Process()
        return sum(not loop.is_closed() for loop in loops), process.num_fds(), len(process.children())

    def visit():
        with connect(server) as registry:
            calls = [ToolCall(name) for name in NAMES * 3]
            assert len(ToolExecutor(registry, timeout=0.1).execute_all(calls)) == len(calls)

    visit()  # starts the executor's lasting loop
    before = held()
    for _ in range(ROUNDS - 2):
        visit()
    assert all(now <= then for now, then in zip(held(), before, strict=True))
