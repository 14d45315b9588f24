"""`toolkit docs`: a Markdown reference of the tools."""

import argparse
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from toolkit.cli.target import add_target, load_registry
from toolkit.cli.terminal import escape_controls, read_text, show, show_line
from toolkit.schema.fields import Layout, Row, dotted, rows
from toolkit.tool import Tool

# A plain code span is left as it is, since nothing in one takes effect.
_MARKUP = re.compile(r"((?<!`)`[^`|\\\n]+`(?!`))|[\\`*\[<|&~$]|(?<![^\W_])_|_(?![^\W_])")


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--check", metavar="FILE", help="print no reference; exit 1 if this file is stale")


def run(options: argparse.Namespace) -> int:
    page = markdown(load_registry(options.target).catalog)
    if options.check is None:
        show(page)
        return 0
    for number, (saved, due) in enumerate(zip_longest(_lines(read_text(options.check)), _lines(page)), 1):
        if saved != due:
            command = f"toolkit docs {options.target} > {options.check}"
            show_line(f"{options.check}:{number}: This reference is stale. Run: {command}")
            return 1
    return 0


def markdown(tools: Iterable[Tool]) -> str:
    return escape_controls(
        "\n\n".join(["# Tools", *(block for tool in tools for block in _blocks(tool) if block)])
    )


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.rstrip().splitlines()]


def _blocks(tool: Tool) -> Iterator[str]:
    yield f"## {_text(tool.name)}"
    lines = (_text(line.strip()) for line in tool.description.strip().splitlines())
    yield "\n".join(re.sub(r"^([-+\d.) ]*)([#>]|[-=:][-=: ]*$)", r"\1\\\2", line) for line in lines)
    if tool.tags:
        yield "Tags: " + ", ".join(_code(str(tag)) for tag in tool.tags)
    if tool.requires_approval:
        yield "Each call needs approval." if tool.requires_approval is True else "A call may need approval."
    yield _table("Parameter", rows(tool.parameters)) or "It has no named parameters."
    if returns := tool.returns:
        result = Layout(returns, "the result")
        yield f"Return type: {_text(result.type)}"
        yield _table("Field", result.rows)


def _table(heading: str, fields: list[Row]) -> str:
    header = [heading, "Type", "Required", "Default", "Description"]
    lines = [header, ["---"] * len(header), *map(_cells, fields)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if fields else ""


def _cells(row: Row) -> list[str]:
    name = _code(dotted(row.path)) + (f" ({_text(row.form)})" if row.form else "")
    return [
        name,
        _text(row.type),
        "yes" if row.required else "no",
        _code(row.default),
        _text(row.description),
    ]


def _code(text: str) -> str:
    return _text(f"`{text}`" if re.fullmatch(r"[^`|\\\n\r]+", text) else text)


def _text(text: str) -> str:
    return "<br>".join(
        _MARKUP.sub(lambda match: match[1] or f"\\{match[0]}", line) for line in text.splitlines()
    )
