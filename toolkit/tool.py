"""`Tool`: the frozen result of a definition, whatever it was made from."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

from pydantic_core import to_jsonable_python

from toolkit.context import ToolContext
from toolkit.define.contract import Contract, Schema
from toolkit.define.hints import signature_of
from toolkit.define.names import NAME_PATTERN, is_name
from toolkit.define.names import fit_names as fit_names
from toolkit.define.signatures import Reading
from toolkit.define.targets import Runner, location_of, read_target
from toolkit.errors import Problem, ToolDefinitionError

_OPTIONS = "__tool_options__"

Document = Mapping[str, Any] | str  # a JSON object, or its text
Question = Callable[[ToolContext[Any]], bool | Awaitable[bool]]


class ToolOptions(TypedDict, total=False):
    tags: Iterable[str]
    timeout: float | None
    requires_approval: bool | Question
    sequential: bool


@dataclass(frozen=True, eq=False)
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

    @cached_property
    def needs_instance(self) -> bool:
        """True for a class whose `__init__` takes arguments: it has a schema, but cannot be called."""
        if self.runner.instantiate and self.source.__init__ is not object.__init__:
            try:
                signature_of(self.source).bind()
            except TypeError:
                return True
        return False


def remote_tool(
    name: str,
    description: str | None,
    parameters: Document | None,
    function: Callable[..., Any],
    **options: Unpack[ToolOptions],
) -> Tool:
    """As `Tool.from_schema`, for a tool that runs on a server: the defaults are the server's to apply."""
    from toolkit.define.foreign import ForeignContract
    from toolkit.define.receivers import Receiver

    [name] = fit_names([name])
    contract = ForeignContract(name, parameters, fill_defaults=False)
    return make_tool(Tool(name, description or "", contract, Receiver(name, function)), {**options})


def make_tool(source: Any, options: dict[str, Any]) -> Tool:
    """Build a tool from anything that `register` takes, or raise with all of its problems."""
    if isinstance(source, Tool):
        options = {"name": source.name} | options
        if problems := _check(options):
            raise ToolDefinitionError(*problems)
        return replace(source, **options)
    target = read_target(source)
    options = _remembered(target.definition) | options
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
    if (
        options
        and hasattr(source, "__dict__")
        and not hasattr(source, "__func__")
        and not isinstance(source, Tool)
    ):
        setattr(source, _OPTIONS, _remembered(source) | options)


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
    for unknown in options.keys() - {"name", *ToolOptions.__optional_keys__}:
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
