"""The `toolkit` command. Each subcommand is a module with `configure(parser)` and `run(options) -> int`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from toolkit.cli.terminal import UsageError, print_error
from toolkit.errors import ToolDefinitionError

COMMANDS = {
    "schema": "print the tools' schemas as JSON",
    "call": "run one call and print its result",
    "list": "print each tool's name, tags and summary",
    "check": "report every problem of every tool",
    "docs": "print a Markdown reference of the tools",
    "diff": "compare saved schemas with today's tools",
    "serve": "serve the tools over MCP",
    "chat": "chat with a model that has the tools",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see '{self.prog} --help')")


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 for success, 1 where a call or a check fails, and 2 for a mistake in the command."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    parser = _Parser(prog="toolkit", description="Look at, try and serve tools for language models.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if name in arguments[:1]:  # the others stay unloaded, with their optional packages
                module = import_module(f"toolkit.cli.{name}")
                module.configure(command)
                command.set_defaults(run=module.run)
        options = parser.parse_args(arguments)
        status: int = options.run(options)
        sys.stdout.flush()
        return status
    except ToolDefinitionError as error:
        for problem in error.problems:
            print_error(f"{error.location}: {problem.message}" if error.location else problem.message)
        return 2
    except (UsageError, ImportError) as error:
        print_error(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
