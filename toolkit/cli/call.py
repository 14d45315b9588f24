"""`toolkit call`: run one call as a model would, and print what the model would read."""

import argparse
import json
from typing import Any

from toolkit.cli.target import add_target, load_executor
from toolkit.cli.terminal import print_error, prints_to_stderr, read_text, show
from toolkit.context import ToolContext


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser, names="a registry or an executor")
    parser.add_argument("name", metavar="NAME", help="the tool's name")
    parser.add_argument(
        "arguments", metavar="JSON", nargs="?", help="the arguments, or - to read them from stdin"
    )
    parser.add_argument("--context", metavar="JSON", type=_json, help="what tools get as ctx.data")
    parser.add_argument("--approve", action="store_true", help="run the call even if it needs approval")


def run(options: argparse.Namespace) -> int:
    def approve(context: ToolContext[Any]) -> bool:
        if not options.approve:
            print_error(f"'{context.tool_name}' needs approval. Add --approve to run it.")
        return bool(options.approve)

    executor = load_executor(options.target)
    executor = executor.using(approve=executor.approve or approve)
    arguments = read_text("-") if options.arguments == "-" else options.arguments
    with prints_to_stderr():
        result = executor.execute(options.name, arguments, context=options.context)
    show(result.content)
    return 0 if result.ok else 1


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"it is not JSON ({error}). Text needs double quotes.") from None
