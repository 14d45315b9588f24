"""The options that several commands share."""

import argparse

from toolkit.cli.terminal import UsageError
from toolkit.providers import FORMATS, format_tools
from toolkit.providers.wire import Strict
from toolkit.registry import ToolRegistry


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


def add_scripts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scripts", action="store_true", help="offer the tools to the model's Python scripts"
    )


def offered(registry: ToolRegistry, options: argparse.Namespace) -> ToolRegistry:
    """Give the tools as the model is to see them: through scripts, if `--scripts` says so."""
    if not options.scripts:
        return registry
    from toolkit.integrations.scripts import scriptable

    return scriptable(registry, [tool.name for tool in registry.catalog if tool.reads_results])
