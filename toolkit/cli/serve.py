"""`toolkit serve`: offer the tools to MCP clients, on stdio or over HTTP on loopback."""

import argparse
import asyncio
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import redirect_stdout
from typing import Any

from toolkit.cli.options import add_scripts, offered
from toolkit.cli.target import add_target, load_executor
from toolkit.cli.terminal import UsageError, print_error
from toolkit.execution.backends import Awaiting
from toolkit.validation.parse import MAX_CHARS


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser, names="a registry or an executor")
    add_scripts(parser)
    parser.add_argument(
        "--http", metavar="PORT", type=int, help="listen on 127.0.0.1 instead of stdio; 0 picks a free port"
    )
    parser.add_argument("--timeout", metavar="SECONDS", type=float, help="the time that a call may take")
    parser.add_argument(
        "--output-schemas", action="store_true", help="list what tools return, and send structured results"
    )


def run(options: argparse.Namespace) -> int:
    from toolkit.integrations.mcp import create_server

    if not (options.timeout is None or options.timeout > 0):
        raise UsageError("--timeout must be a positive number of seconds.")
    stdio = _Stdio() if options.http is None else None  # before the target can print or start a process
    executor = load_executor(options.target)
    timeout = options.timeout or executor.timeout
    executor = executor.using(registry=offered(executor.registry, options), timeout=timeout)
    server = create_server(executor, output_schemas=options.output_schemas)
    if stdio:
        with redirect_stdout(sys.stderr):
            asyncio.run(_serve_stdio(server, stdio))
    else:
        _serve_http(server, options.http)
    return 0


class _Stdio:
    """Keeps stdin and stdout for the protocol. All other code reads nothing, and prints to stderr.

    The SDK's own streams redirect them only once serving starts, and use threads that outlast Ctrl-C.
    """

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), encoding="utf-8", errors="replace", closefd=False)
        self._output = os.dup(1)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await Awaiting().call(self._input.readline):
            yield line

    async def write(self, line: str) -> None:
        rest = memoryview(line.encode())
        while rest:
            rest = rest[await Awaiting().call(os.write, self._output, rest) :]

    async def flush(self) -> None:
        """`write` does not buffer."""


async def _serve_stdio(server: Any, stdio: Any) -> None:
    from mcp.server.stdio import stdio_server

    try:
        async with stdio_server(stdio, stdio) as streams:
            await server.run(*streams, server.create_initialization_options())
    except* BrokenPipeError:
        pass  # the client has gone


def _serve_http(server: Any, port: int) -> None:
    import uvicorn

    host = "127.0.0.1"  # for which the SDK checks each request's Host and Origin
    try:
        listener = socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on port {port}: {error}") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Let the executor refuse large arguments, with its clearer error. An escaped character has six bytes.
        app = server.streamable_http_app(host=host, max_request_body_size=6 * MAX_CHARS)
        print_error(f"serving at http://{host}:{listener.getsockname()[1]}/mcp")
        logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
        # uvicorn's own set-up of logging would close the target's handlers.
        uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2)).run([listener])


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """Stopping cancels the open requests, which is no fault to print a traceback for."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
