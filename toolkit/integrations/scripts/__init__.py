"""Lets a model call tools from a Python script, so that only the script's result enters its context."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field

from toolkit.integrations.scripts.run import ScriptRunner
from toolkit.integrations.scripts.signatures import Functions
from toolkit.registry import ToolRegistry, View
from toolkit.search import search_tool
from toolkit.similarity import Embed
from toolkit.tool import Tool, make_tool

__all__ = ["scriptable"]

MAX_SCRIPT_CHARS = 100_000
_MAX_SIGNATURE_CHARS = 8_000  # in the description; past this, the model searches
_MAX_NAME_CHARS = 1_500

_DESCRIPTION = """\
Runs a Python script that calls tools. You get what it prints and its last expression, so keep those small.
Await each call: `order = await get_order(id=7)`. `asyncio.gather` runs calls together, but has no \
`return_exceptions`; nor has asyncio locks or timeouts. A call gives text or parsed JSON, and a failure \
raises RuntimeError. At most {} calls.
No variable outlives a script. The sandbox has no files, network, environment, `yield`, `del`, subclasses of \
built-in types, or methods as values (write `key=lambda k: d[k]`). It has json, re, math, datetime, decimal, \
collections, itertools, functools, statistics, csv, base64 and hashlib, but no operator, heapq or packages.

"""
_SEARCH = "Find the functions that run_script can call, best match first. Gives their Python signatures."


def scriptable(
    registry: ToolRegistry,
    always: Iterable[str] = (),
    *,
    max_calls: int = 200,
    timeout: float = 30,
    embed: Embed | None = None,
) -> ToolRegistry:
    """Return a view that offers `run_script`, and `search_tools` where the signatures are too many to list.

    Args:
        registry: The tools that a script may call.
        always: The names of those that are also offered as plain tools.
        max_calls: How many calls one script may make.
        timeout: The seconds that a script may compute and sleep. Its calls have their own timeouts.
        embed: Makes `search_tools` search by meaning too, as in `ToolRegistry.search`.
    """
    if not isinstance(registry, ToolRegistry):
        raise TypeError("scriptable() takes a ToolRegistry. Wrap a list of tools: ToolRegistry([...]).")
    if max_calls < 0 or not timeout > 0:
        raise ValueError("'timeout' must be positive, and 'max_calls' must not be negative.")
    return _Scriptable(registry.catalog, always, embed, max_calls, timeout)


class _Scriptable(View):
    _made_for: tuple[dict[str, Tool], dict[str, Tool]] | None = None  # a catalog's tools, and the view's own

    def __init__(
        self,
        catalog: ToolRegistry,
        always: Iterable[str],
        embed: Embed | None,
        max_calls: int,
        timeout: float,
    ) -> None:
        super().__init__(catalog, always, embed)
        self._reserve("scriptable", "run_script", "search_tools")
        self._max_calls = max_calls
        self._timeout = timeout

    def _over(self, catalog: ToolRegistry, always: list[str]) -> View:
        return _Scriptable(catalog, always, self._embed, self._max_calls, self._timeout)

    @property
    def _own(self) -> dict[str, Tool]:
        tools, made = self._catalog.snapshot(), self._made_for
        if made is None or made[0] is not tools:
            made = self._made_for = tools, {tool.name: tool for tool in self._make_tools(Functions(tools))}
        return made[1]

    def _make_tools(self, functions: Functions) -> list[Tool]:
        runner = ScriptRunner(self._catalog, functions, self._max_calls, self._timeout)
        description = _DESCRIPTION.format(self._max_calls)
        if (signatures := functions.all_signatures(_MAX_SIGNATURE_CHARS)) is not None:
            return [replace(_RUN_SCRIPT, description=(description + signatures).strip(), invoker=runner)]
        names = ", ".join(functions.tools)
        description += (
            f"There are {len(functions.tools)} functions. Get their signatures from search_tools first."
        )
        if len(names) <= _MAX_NAME_CHARS:
            description += f" They are: {names}."
        search = search_tool(partial(self._catalog.search, embed=self._embed), functions.signatures, _SEARCH)
        return [replace(_RUN_SCRIPT, description=description, invoker=runner), search]


def run_script(code: Annotated[str, Field(max_length=MAX_SCRIPT_CHARS)]) -> None: ...


# Set here, since `python -OO` strips a docstring.
run_script.__doc__ = "Runs a script.\n\nArgs:\n    code: The Python."
_RUN_SCRIPT = make_tool(run_script, {})
