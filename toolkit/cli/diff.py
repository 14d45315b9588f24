"""`toolkit diff`: what has changed since the schemas were saved, and whether an old call may be refused."""

import argparse
import json
from collections.abc import Iterator

from toolkit.cli.target import add_target, load_registry
from toolkit.cli.terminal import UsageError, read_text, show_line
from toolkit.providers.fit import DIALECTS, fit
from toolkit.providers.notes import join_lines
from toolkit.providers.saved import Saved, read_tools, with_notes_read
from toolkit.providers.strict import make_strict
from toolkit.providers.wire import Json
from toolkit.schema.breaking_changes import breaking_changes
from toolkit.schema.drafts import upgrade
from toolkit.schema.fields import Path, Row, dotted, rows
from toolkit.schema.types import canonical_json, show_null
from toolkit.schema.walk import FOR_OTHER_KEYS
from toolkit.tool import Tool

_LONGEST_TYPE = 200  # in characters; a longer one is not printed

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
    """Give the breaking and the harmless changes."""
    harmless: list[Change] = [((), "has a new description")] if saved.description != tool.description else []
    old, enforced = _comparable(saved.parameters), show_null(tool.validator.schema)
    old_text = canonical_json(old)
    forms = {}
    for form in map(_comparable, _as_saved(tool.validator.schema, enforced, saved.strict_dialect)):
        forms[canonical_json(form)] = form
        if old_text in forms:
            return [], harmless
    # A file does not name its format, so today's schema is taken in the form that differs least.
    candidates = [([*_edits(old, form)], form) for form in forms.values()]
    edits, shown = min(candidates, key=lambda candidate: len(candidate[0]))

    new = _comparable(enforced)
    if new["properties"]:
        new = _closed(new)
    old, shown = _closed(old), _closed(shown)
    breaking = breaking_changes(old, new, null_omits=saved.strict_dialect == "openai")
    if breaking:
        # A dialect rewrites some rules, as it does `const`. A parameter that it offers as before is safe.
        narrowed = {path[:1] for path, _ in breaking_changes(old, shown)}
        if () not in narrowed:
            breaking = [it for it in breaking if it.path[:1] in narrowed or (narrowed and not it.path)]
    broken = {path[:1] for path, _ in breaking}
    if () not in broken:
        harmless += [(path, what) for path, what in edits if path[:1] not in broken]
    if not (edits or broken) and breaking_changes(shown, old):
        harmless.append(((), "may take more than before"))
    return [*breaking], harmless


def _as_saved(offered: Json, enforced: Json, strict_dialect: str | None) -> Iterator[Json]:
    """Yield the forms in which a file may hold today's schema. It may or may not say where null is taken."""
    if strict_dialect:
        for schema in (offered, enforced):
            yield make_strict(schema, strict_dialect).schema or schema
    else:
        yield from (fit(offered, dialect) for dialect in DIALECTS)
        yield enforced


def _comparable(schema: Json) -> Json:
    """Bring a schema to one form, whichever draft or dialect it was saved in."""
    return with_notes_read(fit(upgrade(with_notes_read(schema))))


def _closed(schema: Json) -> Json:
    """A call has only the listed parameters, unless the schema says otherwise."""
    return schema | {"additionalProperties": False} if schema.keys().isdisjoint(FOR_OTHER_KEYS) else schema


def _edits(old: Json, new: Json) -> Iterator[Change]:
    before, after = ({(row.path, row.form): row for row in rows(schema)} for schema in (old, new))
    for path, form in before | after:
        was, now = before.get((path, form)), after.get((path, form))
        where = f" (where {form})" if form else ""
        if not (was and now):
            yield path, ("was added" if now else "is no longer listed") + where
            continue
        if was.type != now.type and len(was.type + now.type) > 2 * _LONGEST_TYPE:
            yield path, f"has a new type{where}"
        elif was.type != now.type:
            yield path, f"was {was.type}, and is now {now.type}{where}"
        if was.required and not now.required:
            yield path, f"is now optional{where}"
        if was.default != now.default:
            yield path, f"had the default {was.default or 'none'}, and now has {now.default or 'none'}{where}"
        if _descriptions(was).isdisjoint(_descriptions(now)):
            yield path, f"has a new description{where}"


def _descriptions(row: Row) -> set[str]:
    """Where a type is inlined, its description may be replaced by the field's, or follow it."""
    return {row.description or row.type_description, join_lines(row.description, row.type_description)}
