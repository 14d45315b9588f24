"""`toolkit check`: every problem of every tool, as `file:line: message`."""

import argparse
import inspect
import os
import traceback
from contextlib import suppress
from typing import Any

from toolkit.checking import checker
from toolkit.cli.options import add_format, check_format
from toolkit.cli.target import BrokenTarget, add_target, load_registries, user_location
from toolkit.cli.terminal import UsageError, show_line
from toolkit.define.target import location_of, read_target
from toolkit.errors import ToolDefinitionError
from toolkit.providers.wire import Strict
from toolkit.registry import ToolRegistry
from toolkit.tool import Tool


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_format(parser, default=None)


def run(options: argparse.Namespace) -> int:
    format = options.format or "openai"
    check_format(format, options.strict)
    check = _Checker(options.target)
    registries = check.load()
    if options.format or options.strict:
        for registry in registries:
            check.apply_rules(registry, format, options.strict)
    for line in check.lines:
        show_line(line.replace(os.getcwd() + os.sep, ""))
    if not check.lines:
        count = len({tool.name for registry in registries for tool in registry.catalog})
        show_line(f"No problems in {count} tool{'s' * (count != 1)}.")
    return 1 if check.lines else 0


class _Checker:
    """While the target loads, it hears of each tool that is refused or registered."""

    def __init__(self, target: str) -> None:
        self.lines: dict[str, None] = {}
        self._target = target
        self._seen: dict[tuple[ToolRegistry, str], tuple[str | None, object]] = {}  # where, and from what

    def load(self) -> list[ToolRegistry]:
        token = checker.set(self)
        try:
            return list(load_registries(self._target))
        except ToolDefinitionError as error:
            self._note(error, user_location(traceback.extract_tb(error.__traceback__)))
        except BrokenTarget as error:
            self.lines[str(error)] = None
        except UsageError:
            if not self.lines:
                raise
        finally:
            checker.reset(token)
        return []

    def refused(self, error: ToolDefinitionError) -> None:
        self._note(error, user_location(traceback.extract_stack()))

    def registered(self, registry: ToolRegistry, tool: Tool) -> None:
        """Registries let a tool be defined again, for notebooks. In a file, that loses the first one."""
        site = user_location(traceback.extract_stack())
        first, earlier = self._seen.get((registry, tool.name), (site, None))
        self._seen[registry, tool.name] = site, tool.source
        has_same_name = _full_name(tool.source) == _full_name(earlier) != ""
        if has_same_name and first != site and earlier is not tool.source:
            message = f"Tool '{tool.name}' is already registered. The first is at {first}."
            self._note(ToolDefinitionError(message), site)

    def apply_rules(self, registry: ToolRegistry, format: str, strict: Strict) -> None:
        try:
            registry.schemas(format, strict=strict)
        except ToolDefinitionError as error:
            for problem in error.problems:
                self._note(ToolDefinitionError(problem), self._locate(registry.catalog, problem.tool or ""))

    def _locate(self, registry: ToolRegistry, name: str) -> str | None:
        with suppress(ToolDefinitionError, KeyError):
            if location := location_of(read_target(registry[name].source).definition):
                return location
        return self._seen.get((registry, name), (None, None))[0]

    def _note(self, error: ToolDefinitionError, site: str | None) -> None:
        for problem in error.problems:
            line = f"{error.location or site or f'{self._target}:1'}: {problem.message} {problem.hint}"
            self.lines[line.rstrip()] = None


def _full_name(target: Any) -> str:
    is_definition = inspect.isclass(target) or inspect.isfunction(target)
    return f"{target.__module__}.{target.__qualname__}" if is_definition else ""
