"""`toolkit schema`: print the value for an SDK's `tools=`."""

import argparse
import json

from toolkit.cli.options import add_format, check_format
from toolkit.cli.target import add_target, load_registry
from toolkit.cli.terminal import show


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_format(parser, default="openai")


def run(options: argparse.Namespace) -> int:
    check_format(options.format, options.strict)
    schemas = load_registry(options.target).schemas(options.format, strict=options.strict)
    show(json.dumps(schemas, indent=2, ensure_ascii=False))
    return 0
