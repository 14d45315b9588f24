"""`toolkit schema`: print the value for an SDK's `tools=`."""

import argparse
import json

from toolkit.cli.target import add_target, load_registry
from toolkit.cli.terminal import UsageError, show
from toolkit.providers import FORMATS, format_tools
from toolkit.providers.wire import Strict


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_format(parser, default="openai")


def add_format(parser: argparse.ArgumentParser, *, default: str | None) -> None:
    parser.add_argument("--format", choices=FORMATS, default=default, help="the provider's format")
    add_strict(parser, default=False)


def add_strict(parser: argparse.ArgumentParser, *, default: bool | None) -> None:
    parser.add_argument(
        "--strict", action="store_true", default=default, help="use the provider's strict mode"
    )
    # An option of its own, since an optional value would take the target in `--strict tools.py`.
    parser.add_argument(
        "--strict=auto",
        dest="strict",
        action="store_const",
        const="auto",
        default=default,
        help="use it for each tool that can be strict",
    )


def check_format(format: str, strict: Strict) -> None:
    try:
        format_tools([], format, strict=strict)
    except ValueError as error:  # with no tools, only the flags can be at fault
        raise UsageError(str(error)) from None


def run(options: argparse.Namespace) -> int:
    check_format(options.format, options.strict)
    schemas = load_registry(options.target).schemas(options.format, strict=options.strict)
    show(json.dumps(schemas, indent=2, ensure_ascii=False))
    return 0
