"""`toolkit list`: one line for each tool."""

import argparse

from toolkit.cli.target import add_target, load_registry
from toolkit.cli.terminal import show_line


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)


def run(options: argparse.Namespace) -> int:
    tools = load_registry(options.target).catalog
    labels = [f"{tool.name} [{', '.join(map(str, tool.tags))}]" if tool.tags else tool.name for tool in tools]
    width = max(map(len, labels), default=0)
    for label, tool in zip(labels, tools, strict=True):
        summary = " ".join(tool.description.strip().partition("\n\n")[0].split())
        show_line(f"{label:{width}}  {summary}".rstrip())
    return 0
