"""`toolkit diff`: what has changed since the schemas were saved, and whether an old call may be refused."""

import argparse
import json
from collections.abc import Iterator
from contextlib import suppress

from toolkit.cli.target import add_target, load_registry
from toolkit.cli.terminal import UsageError, read_text, show_line
from toolkit.errors import ToolDefinitionError
from toolkit.providers.saved import Saved, read_tools
from toolkit.providers.strict import make_strict, undo_strict
from toolkit.providers.wire import Json
from toolkit.schema.breaking_changes import breaking_changes
from toolkit.schema.drafts import upgrade
from toolkit.schema.fields import Path, dotted, rows
from toolkit.schema.types import with_null_said
from toolkit.tool import Tool

Change = tuple[Path, str]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old", metavar="OLD.json", help="the saved output of 'toolkit schema', or - for stdin"
    )
    add_target(parser)


def run(options: argparse.Namespace) -> int:
    refusal = f"'{options.old}' is not the output of 'toolkit schema'"
    try:
        saved = read_tools(json.loads(read_text(options.old)))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{refusal}: {error}.") from None
    tools = {tool.name: tool for tool in load_registry(options.target)}
    breaking = [f"{name}: was removed" for name in saved if name not in tools]
    harmless = [f"{name}: was added" for name in tools if name not in saved]
    for name in filter(tools.__contains__, saved):
        try:
            compared = _compare(saved[name], tools[name])
        except (TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
            raise UsageError(f"{refusal}: the schema of '{name}' is malformed ({error}).") from error
        for lines, changes in zip((breaking, harmless), compared, strict=True):
            lines += [f"{dotted((name, *path))}: {what}" for path, what in changes]
    report = [f"breaking: {line}" for line in breaking] + [f"harmless: {line}" for line in harmless]
    for line in report or ["No changes."]:
        show_line(line)
    return 1 if breaking else 0


def _compare(saved: Saved, tool: Tool) -> tuple[list[Change], list[Change]]:
    """Give the breaking and the harmless changes. Even a strict call is held to the plain schema."""
    old, new = saved.parameters, {"type": "object"} | with_null_said(tool.validator.schema)
    shown = {"type": "object"} | tool.parameters
    if saved.dialect:
        old = undo_strict(old)
        with suppress(ToolDefinitionError):
            shown = undo_strict(make_strict(tool.name, tool.parameters, saved.dialect))
    old = upgrade(json.loads(json.dumps(old)))
    harmless: list[Change] = [((), "has a new description")] if saved.description != tool.description else []
    if json.dumps(old) == json.dumps(shown):
        return [], harmless
    breaking = breaking_changes(old, new, null_omits=saved.dialect == "openai")
    broken = {path[:1] for path, _ in breaking}
    if () not in broken:
        edits = [(path, what) for path, what in _edits(old, shown) if path[:1] not in broken]
        widened = not (edits or broken) and breaking_changes(shown, old)
        harmless += [((), "may take more than before")] if widened else edits
    return [*breaking], harmless


def _edits(old: Json, new: Json) -> Iterator[Change]:
    before, after = ({(row.path, row.form): row for row in rows(schema)} for schema in (old, new))
    for path, form in before | after:
        was, now = before.get((path, form)), after.get((path, form))
        where = f" (where {form})" if form else ""
        if not (was and now):
            yield path, ("was added" if now else "is no longer listed") + where
            continue
        if was.type != now.type:
            yield path, f"was {was.type}, and is now {now.type}{where}"
        if was.required and not now.required:
            yield path, f"is now optional{where}"
        if was.default != now.default:
            yield path, f"had the default {was.default or 'none'}, and now has {now.default or 'none'}{where}"
        if was.description != now.description:
            yield path, f"has a new description{where}"
