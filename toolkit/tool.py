"""`Tool`: the frozen result of a definition, whatever it was made from."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MethodType
from typing import Any, TypedDict, Unpack

from pydantic_core import to_jsonable_python

from toolkit.context import ToolContext
from toolkit.define.composed import shape_of
from toolkit.define.contract import Contract, Schema
from toolkit.define.names import NAME_PATTERN, fit_names, is_name
from toolkit.define.signatures import Reading
from toolkit.define.targets import Runner, location_of, read_target
from toolkit.define.typed import Field, TypedContract
from toolkit.errors import Problem, ToolDefinitionError

_OPTIONS = "__tool_options__"

Document = Mapping[str, Any] | str  # a JSON object, or its text
Question = Callable[[ToolContext[Any]], bool | Awaitable[bool]]


class ToolOptions(TypedDict, total=False):
    tags: Iterable[str]
    timeout: float | None
    requires_approval: bool | Question
    sequential: bool


_OPTION_NAMES = {"name", *ToolOptions.__annotations__}


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Tool:
    """A tool as a registry holds it and an executor runs it."""

    name: str
    description: str
    contract: Contract = field(repr=False)
    runner: Runner = field(repr=False)
    source: Any = field(default=None, repr=False)  # the class, instance or function that was registered
    tags: tuple[str, ...] = ()
    timeout: float | None = None
    requires_approval: bool | Question = False
    sequential: bool = False

    @property
    def parameters(self) -> Schema:
        """The JSON Schema of the arguments, as a fresh copy."""
        copy: Schema = to_jsonable_python(self.contract.schema)
        return copy

    @staticmethod
    def from_schema(
        name: str,
        description: str | None,
        parameters: Document | None,
        function: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """Make a tool of a JSON Schema. `function` receives one valid dict, with the defaults filled in."""
        return _outside(name, description, lambda: _foreign(parameters, True), function, options)

    @staticmethod
    def from_example(
        name: str,
        description: str | None,
        example: Document,
        function: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """Make a tool whose arguments look like `example`. `function` receives one valid dict."""
        from toolkit.define.foreign.examples import schema_like

        return _outside(name, description, lambda: _foreign(schema_like(example)), function, options)

    @staticmethod
    def from_text(
        name: str, description: str | None, function: Callable[..., Any], **options: Unpack[ToolOptions]
    ) -> "Tool":
        """Make a tool that takes one string, `query`. `function` receives it as it is."""
        query = Field("query", "query", str, shape_of(str), {}, "The input, as text.")
        return _outside(name, description, lambda: TypedContract([query]), function, options, query.key)


def remote_tool(
    name: str,
    description: str | None,
    parameters: Document | None,
    function: Callable[..., Any],
    **options: Unpack[ToolOptions],
) -> Tool:
    """As `Tool.from_schema`, for a tool that runs on a server: the defaults are the server's to apply."""
    return _outside(name, description, lambda: _foreign(parameters), function, options)


def _foreign(parameters: Document | None, fill_defaults: bool = False) -> Contract:
    from toolkit.define.foreign.contract import ForeignContract

    return ForeignContract(parameters, fill_defaults=fill_defaults)


def _outside(
    name: str,
    description: str | None,
    make_contract: Callable[[], Contract],
    function: Callable[..., Any],
    options: ToolOptions,
    key: str | None = None,
) -> Tool:
    """Build a tool that has no docstring to read, or raise with all of its problems."""
    from toolkit.define.foreign.documents import Broken
    from toolkit.define.foreign.receivers import Receiver

    name = fit_names([name])[0] if name and isinstance(name, str) else name
    settings: dict[str, Any] = {**options, "name": name}
    problems = _check(settings)
    if not isinstance(description, str | None):
        problems.append(Problem(f"Tool {name!r} has a 'description' that is not text."))
    try:
        contract = make_contract()
    except Broken as fault:
        problems.append(Problem(f"The definition of the parameters of tool {name!r} {fault}."))
    try:
        runner = Receiver(function, key)
    except TypeError as fault:
        hint = "It receives one argument. Any other parameter needs a default, or the hint ToolContext."
        problems.append(Problem(f"Tool {name!r} has a 'function' that cannot take one value: {fault}.", hint))
    if problems:
        raise ToolDefinitionError(*problems)
    return Tool(description=description or "", contract=contract, runner=runner, **settings)


def make_tool(source: Any, options: dict[str, Any]) -> Tool:
    """Build a tool from anything that `register` takes, or raise with all of its problems."""
    if isinstance(source, Tool):
        options = {"name": source.name} | options
        if problems := _check(options):
            raise ToolDefinitionError(*problems)
        return replace(source, **options)
    target = read_target(source)
    options = _remembered(target.definition) | getattr(source, "__dict__", {}).get(_OPTIONS, {}) | options
    name = options.setdefault("name", target.definition.__name__)
    reading = Reading(target, name)
    if problems := _check(options) + reading.problems:
        raise ToolDefinitionError(*problems, location=location_of(target.definition))
    return Tool(
        description=reading.description,
        contract=reading.contract,
        runner=reading.runner,
        source=source,
        **options,
    )


def remember(source: Any, options: dict[str, Any]) -> None:
    """Keep a decorator's options with its class or function, for wherever that is registered next."""
    if options and hasattr(source, "__dict__") and not isinstance(source, MethodType):
        setattr(source, _OPTIONS, vars(source).get(_OPTIONS, {}) | options)


def _remembered(definition: Any) -> dict[str, Any]:
    if not isinstance(definition, type):
        return getattr(definition, _OPTIONS, {})
    options: dict[str, Any] = {}
    for cls in reversed(definition.__mro__):
        options.pop("name", None)  # a subclass keeps its base's safeguards, but has a name of its own
        options |= vars(cls).get(_OPTIONS, {})
    return options


def _check(options: dict[str, Any]) -> list[Problem]:
    """List the faults of the options, and put the tags in their stored form."""
    name, timeout, approval = options["name"], options.get("timeout"), options.get("requires_approval", False)
    problems = []
    if not (isinstance(name, str) and is_name(name)):
        problems.append(
            Problem(f"Tool name {name!r} is not valid.", f"Pass a name= that matches {NAME_PATTERN}.")
        )
    for unknown in options.keys() - _OPTION_NAMES:
        hint = f"The options are name, {', '.join(ToolOptions.__annotations__)}."
        problems.append(Problem(f"Tool {name!r} is given the unknown option '{unknown}'.", hint))
    if not (timeout is None or (isinstance(timeout, int | float) and timeout > 0)):
        problems.append(Problem(f"Tool {name!r} has a 'timeout' that is not a positive number of seconds."))
    if not (isinstance(approval, bool) or callable(approval)):
        problems.append(Problem(f"Tool {name!r} has a 'requires_approval' that is no bool or function."))
    if "tags" in options:
        options["tags"] = as_names(options["tags"])
    return problems


def as_names(names: Iterable[str]) -> tuple[str, ...]:
    """A lone string is one name, not its letters."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
