"""`toolkit check`: every problem of every tool, as `file:line: message`."""

import argparse
import inspect
import os
import re
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from toolkit.cli.schema import add_format, check_format
from toolkit.cli.target import BrokenTarget, add_target, load_registries, users_line
from toolkit.cli.terminal import UsageError, show_line
from toolkit.define.names import fit_names, is_name
from toolkit.define.targets import location_of, read_target
from toolkit.errors import ToolDefinitionError
from toolkit.registry import ToolRegistry
from toolkit.tool import Tool


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_format(parser, default=None)


def run(options: argparse.Namespace) -> int:
    format = options.format or "openai"
    check_format(format, options.strict)
    survey = _Survey(options.target)
    registries = survey.load()
    if options.format or options.strict:
        for registry in registries:
            survey.apply_rules(registry, format, options.strict)
    for line in survey.lines:
        show_line(line.replace(os.getcwd() + os.sep, ""))
    if not survey.lines:
        count = len({tool.name for registry in registries for tool in registry.catalog})
        show_line(f"No problems in {count} tool{'s' * (count != 1)}.")
    return 1 if survey.lines else 0


class _Survey:
    """Imports the target with a stand-in for each tool that is refused, so that the import goes on."""

    def __init__(self, target: str) -> None:
        self.lines: dict[str, None] = {}
        self._target = target
        self._seen: dict[tuple[ToolRegistry, str], tuple[str | None, object]] = {}  # where, and from what

    def load(self) -> list[ToolRegistry]:
        with ExitStack() as stack:
            stack.enter_context(patch.object(ToolRegistry, "register", self._lenient_register()))
            for name in ("from_schema", "from_example", "from_text"):
                stack.enter_context(patch.object(Tool, name, self._lenient_constructor(getattr(Tool, name))))
            try:
                return list(load_registries(self._target))
            except ToolDefinitionError as error:
                self._note(error, users_line(traceback.extract_tb(error.__traceback__)))
            except BrokenTarget as error:
                self.lines[str(error)] = None
            except UsageError:
                if not self.lines:
                    raise
        return []

    def apply_rules(self, registry: ToolRegistry, format: str, strict: bool) -> None:
        try:
            registry.schemas(format, strict=strict)
        except ToolDefinitionError as error:
            for problem in error.problems:
                name = re.findall(r"^Tool '(.+?)'|in tool '(.+?)'|$", problem.message)[0]
                self._note(ToolDefinitionError(problem), self._locate(registry.catalog, "".join(name)))

    def _locate(self, registry: ToolRegistry, name: str) -> str | None:
        with suppress(ToolDefinitionError, KeyError):
            if location := location_of(read_target(registry[name].source).definition):
                return location
        return self._seen.get((registry, name), (None, None))[0]

    def _note(self, error: ToolDefinitionError, site: str | None) -> None:
        for problem in error.problems:
            line = f"{error.location or site or f'{self._target}:1'}: {problem.message} {problem.hint}"
            self.lines[line.rstrip()] = None

    def _lenient_register(self) -> Callable[..., Tool]:
        register = ToolRegistry.register

        def lenient(registry: ToolRegistry, target: Any, **options: Any) -> Tool:
            site = users_line(traceback.extract_stack())
            try:
                tool = register(registry, target, **options)
            except ToolDefinitionError as error:
                self._note(error, site)
                tool = _stand_in(options.get("name") or _name_of(target), target)
                try:
                    if is_name(tool.name):
                        register(registry, tool)
                except ToolDefinitionError as duplicate:
                    self._note(duplicate, site)
                    return tool
            first, earlier = self._seen.get((registry, tool.name), (site, None))
            self._seen[registry, tool.name] = site, target
            # A registry lets this pass, for a notebook's sake. In a file, the first tool is lost.
            if first != site and earlier is not target and _full_name(target) == _full_name(earlier) != "":
                message = f"Tool '{tool.name}' is already registered. The first is at {first}."
                self._note(ToolDefinitionError(message), site)
            return tool

        return lenient

    def _lenient_constructor(self, construct: Callable[..., Tool]) -> Callable[..., Tool]:
        def lenient(name: str, *arguments: Any, **options: Any) -> Tool:
            try:
                return construct(name, *arguments, **options)
            except ToolDefinitionError as error:
                self._note(error, users_line(traceback.extract_stack()))
                return _stand_in(*fit_names([str(name)]))

        return lenient


def _stand_in(name: object, source: object = None) -> Tool:
    return replace(Tool.from_text("stand_in", None, lambda text: text), name=str(name), source=source)


def _name_of(target: Any) -> str:
    with suppress(ToolDefinitionError):
        return target.name if isinstance(target, Tool) else str(read_target(target).definition.__name__)
    return ""


def _full_name(target: Any) -> str:
    is_definition = inspect.isclass(target) or inspect.isfunction(target)
    return f"{target.__module__}.{target.__qualname__}" if is_definition else ""
