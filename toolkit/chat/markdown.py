"""A model's Markdown, drawn without losing its text or letting it drive the terminal."""

import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from toolkit.errors import needs_extra

with needs_extra("chat"):
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from rich.console import Console, ConsoleOptions
    from rich.markdown import Markdown, TableElement
    from rich.segment import Segment
    from rich.table import Table

_OPERATOR = re.compile(r"(?<=[0-9A-Za-z)])\*{1,2}(?=[0-9A-Za-z(])")


def _operator(state: StateInline, silent: bool) -> bool:
    """Keep the stars of 2*3*4, which as emphasis would read 234."""
    if match := _OPERATOR.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else match[0]
        state.pos = match.end()
    return bool(match)


# What is turned off here would vanish from the screen. It stays as text instead.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["image", "reference"])
_PARSER.inline.ruler.before("emphasis", "operator", _operator)


class _WholeTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            for column in table.columns:
                column.overflow = "fold"
            yield table


class SafeMarkdown(Markdown):
    elements: ClassVar[dict[str, Any]] = Markdown.elements | {"table_open": _WholeTable}

    def __init__(self, text: str, clean: Callable[[str], str]) -> None:
        super().__init__("", hyperlinks=False)  # so that a link shows its address
        self.parsed = _PARSER.parse(clean(text))
        self._clean = clean

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        # Cleaned once more, since the parser decodes entities and the %1b of a link.
        for part in super().__rich_console__(console, options):
            for segment in [part] if isinstance(part, Segment) else console.render(part, options):
                yield Segment(self._clean(segment.text), segment.style)


def split_finished(text: str) -> tuple[str, str]:
    """Split growing Markdown before its last block, the only one that more text can still change."""
    lines = text.split("\n")
    starts = [token.map[0] for token in _PARSER.parse("\n".join(lines[:-1])) if token.map and not token.level]
    cut = starts[-1] if len(starts) > 1 else 0
    return "\n".join(lines[:cut]), "\n".join(lines[cut:])
