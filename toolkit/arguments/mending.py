"""The careful way through a call that was not plainly right: parse, repair, validate, or explain."""

from typing import Any

from pydantic_core import to_json

from toolkit.arguments.expectations import shorten
from toolkit.arguments.parsing import TOO_DEEP, exact_json, parse_object
from toolkit.arguments.repair import MAX_MISTAKES, Repair
from toolkit.define.contract import Mistake, Path
from toolkit.errors import InvalidArguments
from toolkit.tool import Tool

_SHOWN = 10


def mend(tool: Tool, text: str, as_written: bool) -> tuple[dict[str, Any], str]:
    """Return the validated arguments and their repaired JSON text, or raise `InvalidArguments`."""
    repair = Repair(tool.contract, as_written)
    try:
        fitted = repair.fit(parse_object(text), tool.contract.schema)
        # A typed tool's Decimals are text by now. Another's numbers may go on to a server, digit for digit.
        text = to_json(fitted).decode() if tool.contract.is_typed else exact_json(fitted)
    except RecursionError:
        raise InvalidArguments(TOO_DEEP) from None
    mistakes = repair.mistakes
    if len(mistakes) < MAX_MISTAKES:
        # Asked even of a call that is known to be wrong, so that the model hears of every fault at once.
        try:
            verdict = tool.contract.validate(text)
        except Exception:
            if not mistakes:
                raise
            verdict = []  # a user's validator has tripped over one of them
        if isinstance(verdict, list):
            mistakes += _not_yet_named(verdict, mistakes)
        elif not mistakes:
            return verdict, text
    raise InvalidArguments(_explain(tool.name, mistakes))


def _not_yet_named(found: list[Mistake], known: list[Mistake]) -> list[Mistake]:
    """Keep one mistake for each place, and none above or below a place that is already named."""
    named = [mistake.path for mistake in known]
    fresh: list[Mistake] = []
    for mistake in sorted(found[:MAX_MISTAKES], key=lambda each: -len(each.path)):
        path = mistake.path
        if not any(path[: len(other)] == other[: len(path)] for other in named):
            named.append(path)
            fresh.append(mistake)
    return fresh


def _explain(tool_name: str, mistakes: list[Mistake]) -> str:
    # Each parameter's first mistake goes before any second one, so that a long list hides no other parameter.
    seen: dict[Path, int] = {}
    ranks = {}
    for mistake in mistakes:
        ranks[mistake] = seen[mistake.path[:1]] = seen.get(mistake.path[:1], -1) + 1
    ordered = sorted(ranks, key=ranks.__getitem__)
    lines = [f"Invalid arguments for '{tool_name}':"]
    said = set()
    for path, reason in ordered[:_SHOWN]:
        repeats = len(reason) > 100 and reason in said
        lines.append(f"- {_spell(path)}: {'as above' if repeats else shorten(reason, 500)}")
        said.add(reason)
    if rest := ordered[_SHOWN:]:
        places = ", ".join(dict.fromkeys(_spell(mistake.path[:1]) for mistake in rest))
        lines.append(f"- and more, in {shorten(places, 300)}")
    return "\n".join(lines)


def _spell(path: Path) -> str:
    steps = [f"[{step}]" if isinstance(step, int) else f".{_name(step)}" for step in path]
    if len(steps) > 10:
        steps[4:-5] = [".."]
    return "".join(steps).removeprefix(".") or "arguments"


def _name(key: str) -> str:
    return shorten(key, 40) if key.isidentifier() else repr(shorten(key, 40))
