"""`toolkit schema`: print the value for an SDK's `tools=`."""

import argparse
import json
from typing import Any

from toolkit.cli.target import add_target, load_registry
from toolkit.cli.terminal import UsageError, show
from toolkit.providers import FORMATS
from toolkit.registry import ToolRegistry


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--format", choices=FORMATS, default="openai", help="the provider's format")
    parser.add_argument("--strict", action="store_true", help="use the provider's strict mode")


def run(options: argparse.Namespace) -> int:
    show(json.dumps(schemas(load_registry(options.target), options), indent=2, ensure_ascii=False))
    return 0


def schemas(registry: ToolRegistry, options: argparse.Namespace) -> list[dict[str, Any]]:
    try:
        ToolRegistry().schemas(options.format, strict=options.strict)
    except ValueError as error:  # with no tools, only the flags can be at fault
        raise UsageError(str(error)) from None
    return registry.schemas(options.format, strict=options.strict)
