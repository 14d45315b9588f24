"""`toolkit chat`: a shell in which to try tools with a model."""

import argparse
import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

from toolkit.builtin import Calculate, CurrentTime, ListFiles, ReadFile, SearchFiles
from toolkit.chat.apis import APIS
from toolkit.chat.files import ShellError
from toolkit.cli.options import add_scripts, add_strict, offered
from toolkit.cli.target import add_target, load_registry
from toolkit.cli.terminal import UsageError, escape_controls
from toolkit.registry import ToolRegistry


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser, optional=True)
    parser.add_argument("--model", metavar="NAME", help="the model's name")
    parser.add_argument("--provider", choices=APIS, help="the API to speak (default: openai)")
    parser.add_argument("--base-url", metavar="URL", help="the address of another server with that API")
    parser.add_argument("--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("--system-file", metavar="FILE", help="a file with the system prompt")
    parser.add_argument("--root", metavar="DIR", help="add tools that read the files under this folder")
    parser.add_argument("--max-tools", metavar="N", type=int, help="limit tool runs over the shell's life")
    add_strict(parser, default=None)
    add_scripts(parser)
    parser.add_argument("-p", dest="text", metavar="TEXT", help="take one turn, then exit")


def run(options: argparse.Namespace) -> int:
    if options.text is not None and not options.text.strip():
        raise UsageError("-p needs some text.")
    if isinstance(sys.stdin, io.TextIOWrapper) and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
        sys.stdout.reconfigure(errors="backslashreplace")  # JSON can carry half a surrogate pair
    try:
        return 0 if _chat(options) else 1
    except UnicodeDecodeError as error:
        raise UsageError("The input is not UTF-8 text.") from error
    except ShellError as error:
        raise UsageError(str(error)) from error


def _chat(options: argparse.Namespace) -> bool:
    # Imported here, so that --help works without the extra.
    from toolkit.chat.config import Config
    from toolkit.chat.history import Conversations
    from toolkit.chat.screen import Screen
    from toolkit.chat.shell import Shell

    config, conversations = Config(Path.cwd(), vars(options)), Conversations(Path.cwd())
    screen = Screen(
        escape_controls, can_ask=options.text is None and sys.stdin.isatty() and sys.stderr.isatty()
    )
    for message in config.ignored:
        screen.print_error(message)
    with redirect_stdout(screen.for_prints()) as prints, redirect_stderr(prints):
        registry = load_registry(options.target) if options.target else ToolRegistry([Calculate, CurrentTime])
        shell = Shell(
            config, conversations, screen, partial(_with_file_tools, offered(registry, options), [])
        )
        return shell.run() if options.text is None else shell.turn(options.text)


def _with_file_tools(registry: ToolRegistry, added: list[str], root: str | None) -> ToolRegistry:
    """Put the file tools for `root` in the place of those that were `added` for the last one."""
    while added:
        registry.unregister(added.pop())
    if root is not None:
        added.extend(registry.register(tool(root)).name for tool in (ReadFile, ListFiles, SearchFiles))
    return registry
