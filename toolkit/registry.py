"""Where tools are kept, and the decorator that puts them there."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, overload

from toolkit.checking import checker, refuse
from toolkit.define.target import location_of
from toolkit.errors import Problem, ToolDefinitionError, UnknownToolError
from toolkit.locks import fork_safe_lock
from toolkit.messages import Arguments
from toolkit.names import is_name
from toolkit.providers import format_tools
from toolkit.providers.wire import Strict
from toolkit.tool import Question, Tool, ToolOptions, as_names, make_tool, remember

if TYPE_CHECKING:
    from toolkit.search import Index
    from toolkit.similarity import Embed

_lock = fork_safe_lock()
_LISTED_NAMES = 8
_TEMPLATE_TOKEN = "<|"  # as in gpt-oss's "<|channel|>", which some servers leave in the name
_NAMESPACE = "functions."  # of OpenAI's prompt; some models put it before a tool's name


class ToolRegistry:
    """Tools by name, in the order of their registration. It is safe to share between threads."""

    _index: "Index | None" = None  # made at the first search
    _snapshot: dict[str, Tool] | None = None  # each change drops it

    def __init__(self, tools: Iterable[object] = ()) -> None:
        self._tools: dict[str, Tool] = {}
        self._watchers: dict[object, Callable[[], object]] = {}
        self.readers: list[str] = []  # the names that `ReadResult` has here
        for tool in tools:
            self.register(tool)

    def register(self, target: object, *, name: str | None = None, **options: Unpack[ToolOptions]) -> Tool:
        """Add a class, an instance, a function, a bound method, a partial or a `Tool`."""
        given: dict[str, Any] = {**options} if name is None else {**options, "name": name}
        tool = target if isinstance(target, Tool) and not given else make_tool(target, given)
        with _lock:
            if (earlier := self._tools.get(tool.name)) and is_name(tool.name):
                tool = _replacement(earlier, tool, given)
            self._set(tool.name, tool)
        if current := checker.get():
            current.registered(self, tool)
        self._announce()
        return tool

    def _put(self, tool: Tool) -> None:
        """Add a tool, or replace the one of its name in one step, so that no call finds it missing."""
        with _lock:
            self._set(tool.name, tool)
        self._announce()

    def _set(self, name: str, tool: Tool | None) -> None:
        if name in self.readers:
            self.readers.remove(name)
        if tool is None:
            del self._tools[name]
        else:
            self._tools[name] = tool
            if tool.reads_results:
                self.readers.append(name)
        self._snapshot = None

    def unregister(self, name: str) -> None:
        with _lock:
            if name not in self._tools:
                raise self._unknown(name)
            self._set(name, None)
        self._announce()

    def clear(self) -> None:
        with _lock:
            for name in [*self._tools]:
                self._set(name, None)
        self._announce()

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback()` after every change, in the thread that made it. Return what stops the calls."""
        key = object()
        self._watchers[key] = callback

        def stop() -> None:
            self._watchers.pop(key, None)

        return stop

    def _announce(self) -> None:
        for callback in self._watchers.copy().values():
            callback()

    def __getitem__(self, name: str) -> Tool:
        if tool := self._tools.get(name):
            return tool
        raise self._unknown(name)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __len__(self) -> int:
        return len(self._tools)

    def __iter__(self) -> Iterator[Tool]:
        with _lock:
            return iter(list(self._tools.values()))

    def __repr__(self) -> str:
        return f"<ToolRegistry of {len(self)} tools>"

    def schemas(self, format: str = "openai", *, strict: Strict = False) -> list[Any]:
        """Return the dicts for an SDK's `tools=`, as a fresh copy. Each SDK has its own type for them."""
        return format_tools(list(self), format, strict=strict)

    def select(
        self,
        names: Iterable[str] | None = None,
        *,
        tags: Iterable[str] | None = None,
        exclude_tags: Iterable[str] | None = None,
    ) -> "ToolRegistry":
        """Return a snapshot of the tools that pass every filter given. Any one tag matches."""
        named = None if names is None else {self[name].name for name in as_names(names)}
        wanted = None if tags is None else set(as_names(tags))
        unwanted = set(as_names(exclude_tags or ()))
        if unwanted:
            _check_excluded_tags(unwanted, self)
        return ToolRegistry(
            tool
            for tool in self
            if (named is None or tool.name in named)
            and (wanted is None or not wanted.isdisjoint(tool.tags))
            and unwanted.isdisjoint(tool.tags)
        )

    def search(self, query: str, limit: int = 5, *, embed: "Embed | None" = None) -> list[Tool]:
        """Find tools by the words of their names, descriptions and parameters, best match first.

        With `embed`, which takes a list of texts and gives their vectors, their meaning counts too.
        """
        from toolkit.search import Index, check_embed

        check_embed(embed)
        if limit < 0:
            raise ValueError("'limit' must not be negative.")
        with _lock:
            index = self._index = self._index or Index()
        return index.search(self.snapshot(), query, limit, embed)

    def snapshot(self) -> dict[str, Tool]:
        """Give the tools by name. It is the same dict until the registry changes, so do not change it."""
        with _lock:
            if self._snapshot is None:
                self._snapshot = self._tools.copy()
            return self._snapshot

    def searchable(self, always: Iterable[str] = (), *, embed: "Embed | None" = None) -> "ToolRegistry":
        """Return a view that offers the `always` tools, and the rest by `search_tools` and `call_tool`."""
        return _Searchable(self.catalog, always, embed)

    @property
    def catalog(self) -> "ToolRegistry":
        """The registry of all that can run: this one, or the one behind a view."""
        return self

    def resolve(self, name: str, arguments: Arguments) -> tuple[Tool, Arguments]:
        """Find the tool that a model's call means, with the arguments meant for it."""
        tool = self._tools.get(name) or _meant_tool(name, self._tools)
        if not tool:
            raise self._unknown(name)
        return tool, arguments

    def _unknown(self, name: str) -> UnknownToolError:
        from difflib import get_close_matches

        name, names = str(name)[:80], [tool.name for tool in self]
        if len(names) <= _LISTED_NAMES:
            advice = (
                f"The tools are: {', '.join(get_close_matches(name, names, _LISTED_NAMES, 0)) or 'none'}."
            )
        else:
            nearest = get_close_matches(name, names, 3) or get_close_matches(name, names, 3, 0)
            advice = f"The nearest names are: {', '.join(nearest)}."
        return UnknownToolError(f"There is no tool named {name!r}. {advice}")


class View(ToolRegistry):
    """Offers a short list, through which a model reaches a whole catalog. It follows that catalog."""

    def __init__(self, catalog: ToolRegistry, always: Iterable[str], embed: "Embed | None") -> None:
        from toolkit.search import check_embed

        check_embed(embed)
        self._embed = embed
        self._catalog, self._watchers, self.readers = catalog, catalog._watchers, catalog.readers
        self._always = [catalog[name].name for name in as_names(always)]

    @property
    def _own(self) -> dict[str, Tool]:
        """The tools that the view itself brings."""
        raise NotImplementedError

    def _over(self, catalog: ToolRegistry, always: list[str]) -> "View":
        """Make the same kind of view of another catalog."""
        raise NotImplementedError

    def _reserve(self, maker: str, *names: str) -> None:
        for name in names:
            if name in self._catalog:
                problem = Problem(f"Tool '{name}' has a name that {maker}() needs.", "Pass another name=.")
                raise ToolDefinitionError(problem)

    @property
    def catalog(self) -> ToolRegistry:
        return self._catalog

    @property
    def _tools(self) -> dict[str, Tool]:  # type: ignore[override]
        return {name: tool for name in self._always if (tool := self._catalog._tools.get(name))} | self._own

    def register(self, target: object, *, name: str | None = None, **options: Unpack[ToolOptions]) -> Tool:
        return self._catalog.register(target, name=name, **options)

    def unregister(self, name: str) -> None:
        self._catalog.unregister(name)

    def clear(self) -> None:
        self._catalog.clear()

    def search(self, query: str, limit: int = 5, *, embed: "Embed | None" = None) -> list[Tool]:
        return self._catalog.search(query, limit, embed=self._embed if embed is None else embed)

    def select(self, names: Iterable[str] | None = None, **filters: Iterable[str] | None) -> ToolRegistry:
        """Filter the catalog too, or the view's own tools would still reach what was left out."""
        own = self._own
        chosen = ToolRegistry([*self._catalog, *own.values()]).select(names, **filters)
        real = ToolRegistry(tool for tool in chosen if tool.name not in own)
        if len(real) == len(chosen):
            return real
        return self._over(real, [name for name in self._always if name in real])

    def resolve(self, name: str, arguments: Arguments) -> tuple[Tool, Arguments]:
        tool = None if name in self._catalog else _meant_tool(name, self._own)
        if tool and tool.name != name and _meant_tool(name, self._catalog._tools):
            raise self._unknown(name)  # it could be either
        return (tool, arguments) if tool else self._catalog.resolve(name, arguments)


class _Searchable(View):
    def __init__(self, catalog: ToolRegistry, always: Iterable[str], embed: "Embed | None") -> None:
        from toolkit.search import CALL_TOOL, search_tool

        super().__init__(catalog, always, embed)
        self._search_and_call = {
            tool.name: tool for tool in (search_tool(partial(catalog.search, embed=embed)), CALL_TOOL)
        }
        self._reserve("searchable", *self._own)

    @property
    def _own(self) -> dict[str, Tool]:
        return self._search_and_call

    def _over(self, catalog: ToolRegistry, always: list[str]) -> View:
        return _Searchable(catalog, always, self._embed)

    def resolve(self, name: str, arguments: Arguments) -> tuple[Tool, Arguments]:
        from toolkit.search import CALL_TOOL, open_call

        tool, arguments = super().resolve(name, arguments)
        if tool is not CALL_TOOL:
            return tool, arguments
        name, arguments = open_call(arguments)
        if name != tool.name and name in self._own:  # no call_tool within a call_tool
            return self._own[name], arguments
        return self._catalog.resolve(name, arguments)


def _meant_tool(name: object, tools: dict[str, Tool]) -> Tool | None:
    """Find the one tool that a name can mean, apart from spaces, a chat template's tokens and case."""
    bare = str(name).partition(_TEMPLATE_TOKEN)[0].strip().removeprefix(_NAMESPACE)
    if tool := tools.get(bare):
        return tool
    lowered = bare.lower()
    matches = [tool for known, tool in tools.copy().items() if known.lower() == lowered]
    return matches[0] if len(matches) == 1 and bare.isascii() else None


def _check_excluded_tags(excluded: set[str], tools: Iterable[Tool]) -> None:
    """Refuse a tag that no tool has, where it looks like a misspelling that would let tools through."""
    from difflib import get_close_matches

    in_use = {tag for tool in tools for tag in tool.tags}
    others = {str(tag).casefold(): tag for tag in in_use - excluded}
    for tag in excluded - in_use:
        if similar := get_close_matches(str(tag).casefold(), others, 1, 0.8):
            raise ValueError(f"No tool has the tag {tag!r} to exclude. Did you mean {others[similar[0]]!r}?")


def _replacement(earlier: Tool, tool: Tool, given: dict[str, Any]) -> Tool:
    """Return what takes the place of a tool of the same name, or refuse the duplicate."""
    if type(tool.source) is earlier.source:
        unset = [
            option for option in ToolOptions.__optional_keys__ - given.keys() if not getattr(tool, option)
        ]
        return replace(tool, **{option: getattr(earlier, option) for option in unset})
    if _is_rerun(earlier.source, tool.source):
        return tool
    hint = f"The first is at {first}. " if (first := location_of(earlier.source)) else ""
    problem = Problem(f"Tool '{tool.name}' is already registered.", hint + "Pass another name=.")
    refuse(ToolDefinitionError(problem, location=location_of(tool.source)))
    return earlier


def _is_rerun(earlier: Any, source: Any) -> bool:
    """Say whether a top-level definition was run again, as in a notebook or a reload."""
    if not (inspect.isclass(source) or inspect.isfunction(source)) or "<" in source.__qualname__:
        return False
    if not hasattr(earlier, "__qualname__"):
        earlier = type(earlier)
    same_place = (earlier.__module__, earlier.__qualname__) == (source.__module__, source.__qualname__)
    return same_place and inspect.unwrap(earlier) is not inspect.unwrap(source)


default_registry = ToolRegistry()


@overload
def register_tool[Target: Callable[..., Any]](
    target: Target,
    *,
    name: str | None = None,
    registry: ToolRegistry | None = None,
    **options: Unpack[ToolOptions],
) -> Target: ...
@overload
def register_tool[Target: Callable[..., Any]](
    target: None = None,
    *,
    name: str | None = None,
    registry: ToolRegistry | None = None,
    **options: Unpack[ToolOptions],
) -> Callable[[Target], Target]: ...
def register_tool(
    target: Any = None,
    *,
    name: str | None = None,
    registry: ToolRegistry | None = None,
    tags: Iterable[str] = (),
    timeout: float | None = None,
    requires_approval: bool | Question = False,
    sequential: bool = False,
    read_only: bool = False,
    idempotent: bool = False,
) -> Any:
    """Register a `ToolBase` subclass or a function, and return it unchanged. Use it bare or called.

    Args:
        target: The class or function.
        name: What the model calls it. The default is the target's own name.
        registry: Where it goes. The default is `default_registry`.
        tags: Labels for `ToolRegistry.select`.
        timeout: The seconds that a call may take, in place of the executor's limit.
        requires_approval: Whether a call needs a yes first, or a function of the context that says so.
        sequential: Whether its calls must run alone.
        read_only: Whether it changes nothing, so that a call is safe to repeat.
        idempotent: Whether a call that is repeated has no further effect.
    """
    # An option left at its default is not given, so that a subclass keeps its base's.
    flags = {
        "tags": as_names(tags),
        "requires_approval": requires_approval,
        "sequential": sequential,
        "read_only": read_only,
        "idempotent": idempotent,
    }
    options: dict[str, Any] = {option: value for option, value in flags.items() if value}
    options |= {
        option: value for option, value in (("name", name), ("timeout", timeout)) if value is not None
    }

    def register(target: Any) -> Any:
        (default_registry if registry is None else registry).register(target, **options)
        remember(target, options)
        return target

    return register if target is None else register(target)
