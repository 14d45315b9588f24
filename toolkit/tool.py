"""`Tool`: the frozen result of a definition, whatever it was made from."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import MethodType
from typing import Any, TypedDict, Unpack

from pydantic_core import to_jsonable_python

from toolkit.adapt import adapt_parameters, adapt_signature, argument_problems
from toolkit.checking import refuse
from toolkit.context import ToolContext
from toolkit.define.adaptation import Adaptation, Param
from toolkit.define.invoke import DictInvoker, Invoker
from toolkit.define.parameter import ToolParameter
from toolkit.define.provide import Provide
from toolkit.define.return_hint import excludes_keys, return_hint
from toolkit.define.signature import parse_signature
from toolkit.define.target import location_of, read_target
from toolkit.define.type_schema import type_schema
from toolkit.errors import Problem, ToolDefinitionError
from toolkit.names import NAME_PATTERN, fit_names, is_name
from toolkit.schema.loading import InvalidSchema
from toolkit.schema.types import Schema
from toolkit.validation.typed import TypedValidator
from toolkit.validation.validator import ArgumentValidator

_OPTIONS = "__tool_options__"

Document = Mapping[str, Any] | str  # a JSON object, or its text
Question = Callable[[ToolContext[Any]], bool | Awaitable[bool]]


class ToolOptions(TypedDict, total=False):
    tags: Iterable[str]
    timeout: float | None
    requires_approval: bool | Question
    sequential: bool
    read_only: bool
    idempotent: bool


_OPTION_NAMES = {"name", *ToolOptions.__annotations__}


@dataclass(frozen=True, eq=False)
class Tool:
    """A tool as a registry holds it and an executor runs it."""

    name: str
    description: str
    validator: ArgumentValidator = field(repr=False)
    invoker: Invoker = field(repr=False)
    source: Any = field(default=None, repr=False)  # the class, instance or function that was registered
    tags: tuple[str, ...] = ()
    timeout: float | None = None
    requires_approval: bool | Question = False
    sequential: bool = False
    read_only: bool = False
    idempotent: bool = False
    find_returns: Callable[[], Schema | None] | None = field(default=None, repr=False)  # for a server's tool
    find_return_hint: Callable[[], Any] | None = field(default=None, repr=False)  # for a function

    @property
    def is_safe_to_repeat(self) -> bool:
        return self.read_only or self.idempotent

    @property
    def reads_results(self) -> bool:
        """Whether it is `ReadResult`, for which an executor keeps the results that it cuts."""
        return getattr(self.source, "_reads_results", None) is True

    @property
    def parameters(self) -> Schema:
        """The JSON Schema of the arguments, as a fresh copy."""
        copy: Schema = to_jsonable_python(self.validator.schema)
        return copy

    @property
    def returns(self) -> Schema | None:
        """The JSON Schema of the result, as a fresh copy, or None where there is none to give."""
        copy: Schema | None = to_jsonable_python(self._returns)
        return copy

    @cached_property
    def _returns(self) -> Schema | None:
        if self.find_return_hint:
            from toolkit.define.returns import return_schema  # it imports pydantic

            return return_schema(self.find_return_hint())
        return self.find_returns() if self.find_returns else None

    @cached_property
    def hint_with_excluded_keys(self) -> Any:
        """The return hint, if the result's text must be filtered by it."""
        hint = self.find_return_hint and self.find_return_hint()
        return hint if hint and excludes_keys(hint) else None

    @staticmethod
    def adapt(
        target: object,
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Mapping[str, Param | Provide] | None = None,
        only: Iterable[str] | None = None,
        hide: Iterable[str] = (),
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """Make a tool of code or of a `Tool` that you do not own. The target is left unchanged.

        Args:
            target: Anything that `register` takes. Its options are carried over.
            name: Takes the place of the target's name.
            description: Takes the place of the target's description.
            parameters: A `Param` renames, describes or narrows a parameter, and a `Provide` fills it.
            only: The parameters to offer. The others are left to their defaults.
            hide: The parameters to leave to their defaults.
            options: As for `register`.
        """
        only = None if only is None else as_names(only)
        adaptation = Adaptation(description, parameters or {}, only, as_names(hide))
        given: dict[str, Any] = {**options} if name is None else {**options, "name": name}
        shown_name = name or getattr(target, "name", getattr(target, "__name__", ""))
        if problems := argument_problems(adaptation, shown_name):
            return _refused(ToolDefinitionError(*problems), name)
        return make_tool(target, given, adaptation)

    @staticmethod
    def from_schema(
        name: str,
        description: str | None,
        parameters: Document | None,
        function: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """Make a tool of a JSON Schema. `function` receives one valid dict, with the defaults filled in."""
        return _tool_from_parts(name, description, lambda: _schema_validator(parameters), function, options)

    @staticmethod
    def from_example(
        name: str,
        description: str | None,
        example: Document,
        function: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """Make a tool whose arguments look like `example`. `function` receives one valid dict."""
        from toolkit.schema.from_example import schema_from_example

        def make_validator() -> ArgumentValidator:
            return _schema_validator(schema_from_example(example))

        return _tool_from_parts(name, description, make_validator, function, options)

    @staticmethod
    def from_text(
        name: str, description: str | None, function: Callable[..., Any], **options: Unpack[ToolOptions]
    ) -> "Tool":
        """Make a tool that takes one string, `query`. `function` receives it as it is."""
        query = ToolParameter("query", "query", str, type_schema(str), {}, "The input, as text.")
        return _tool_from_parts(
            name, description, lambda: TypedValidator([query]), function, options, key=query.key
        )


def remote_tool(
    name: str,
    description: str | None,
    parameters: Document | Callable[[], Schema] | None,
    function: Callable[..., Any] | Invoker,
    *,
    null_clears: bool = False,
    returns: Callable[[], Schema | None] | None = None,
    **options: Unpack[ToolOptions],
) -> Tool:
    """As `Tool.from_schema`, for a function that sends the call to a server, which applies the defaults.

    `null_clears` says that null and a missing key mean different things there, as in a PATCH. `returns`
    is called when `tool.returns` is first read. For a large catalog, two things save time: `parameters` may
    be a function, as `JsonSchemaValidator` describes, and an `Invoker` is used without reading its signature.
    """

    def make_validator() -> ArgumentValidator:
        return _schema_validator(parameters, is_remote=True, null_clears=null_clears)

    return _tool_from_parts(
        name, description, make_validator, function, options, is_local=True, returns=returns
    )


def _schema_validator(parameters: object, **settings: bool) -> ArgumentValidator:
    from toolkit.validation.json_schema import JsonSchemaValidator  # it needs an extra

    return JsonSchemaValidator(parameters, **settings)


def _tool_from_parts(
    name: str,
    description: str | None,
    make_validator: Callable[[], ArgumentValidator],
    function: Callable[..., Any] | Invoker,
    options: ToolOptions,
    *,
    key: str | None = None,
    is_local: bool = False,
    returns: Callable[[], Schema | None] | None = None,
) -> Tool:
    """Build a tool that has no docstring to read, or refuse it with all of its problems."""
    name = fit_names([name])[0] if name and isinstance(name, str) else name
    settings: dict[str, Any] = {**options, "name": name}
    problems = _check_options(settings)
    if not isinstance(description, str | None):
        problems.append(Problem(f"Tool {name!r} has a 'description' that is not text."))
    try:
        validator = make_validator()
    except InvalidSchema as fault:
        problems.append(Problem(f"The definition of the parameters of tool {name!r} {fault}."))
    try:
        invoker = function if isinstance(function, Invoker) else DictInvoker(function, key, is_local=is_local)
    except TypeError as fault:
        hint = "It receives one argument. Any other parameter needs a default, or the hint ToolContext."
        problems.append(Problem(f"Tool {name!r} has a 'function' that cannot take one value: {fault}.", hint))
    if problems:
        return _refused(ToolDefinitionError(*problems), name)
    return Tool(
        description=description or "", validator=validator, invoker=invoker, find_returns=returns, **settings
    )


def make_tool(source: Any, options: dict[str, Any], adaptation: Adaptation | None = None) -> Tool:
    """Build a tool from anything that `register` takes, or refuse it with all of its problems."""
    if isinstance(source, Tool):
        return _from_tool(source, {"name": source.name} | options, adaptation)
    try:
        target = read_target(source)
    except ToolDefinitionError as error:
        return _refused(error, options.get("name", ""))
    own_options = getattr(source, "__dict__", {}).get(_OPTIONS, {})  # of an instance or a partial
    options = _remembered(target.definition) | own_options | options
    name = options.setdefault("name", target.definition.__name__)
    has_rule = callable(options.get("requires_approval"))  # which may read a parameter that is now hidden
    signature = parse_signature(target, name, adaptation, lists_hidden=has_rule)
    description, invoker, problems = signature.description, signature.invoker, signature.problems
    validator: ArgumentValidator
    if adaptation:
        description = adaptation.description or description
        validator, invoker, more = adapt_signature(signature.parameters, invoker, adaptation, name)
        problems += more
    else:
        validator = TypedValidator(signature.parameters)
    if problems := _check_options(options) + problems:
        return _refused(ToolDefinitionError(*problems, location=location_of(target.definition)), name, source)
    return Tool(
        description=description,
        validator=validator,
        invoker=invoker,
        source=source,
        find_return_hint=partial(return_hint, target),
        **options,
    )


def _from_tool(tool: Tool, changes: dict[str, Any], adaptation: Adaptation | None) -> Tool:
    name, problems = changes["name"], _check_options(changes)
    if adaptation:
        validator, invoker, more = adapt_parameters(tool.validator, tool.invoker, adaptation, name)
        description = adaptation.description or tool.description
        changes |= {"description": description, "validator": validator, "invoker": invoker}
        problems += more
    return _refused(ToolDefinitionError(*problems), name) if problems else replace(tool, **changes)


def _refused(error: ToolDefinitionError, name: object, source: object = None) -> Tool:
    """Raise the error. During a check, return a placeholder instead, so that the user's module loads on."""
    refuse(error)
    return Tool(str(name), "", TypedValidator([]), DictInvoker(len), source)


def remember(source: Any, options: dict[str, Any]) -> None:
    """Keep a decorator's options with its class or function, for wherever that is registered next."""
    if options and hasattr(source, "__dict__") and not isinstance(source, MethodType):
        setattr(source, _OPTIONS, vars(source).get(_OPTIONS, {}) | options)


def _remembered(definition: Any) -> dict[str, Any]:
    if not isinstance(definition, type):
        return getattr(definition, _OPTIONS, {})
    options = dict(getattr(getattr(definition, "run", None), _OPTIONS, {}))
    for cls in reversed(definition.__mro__):
        options.pop("name", None)  # a subclass keeps its base's options, but has a name of its own
        options |= vars(cls).get(_OPTIONS, {})
    return options


def _check_options(options: dict[str, Any]) -> list[Problem]:
    """List the faults of the options, and put the tags in their stored form."""
    name = options["name"]
    timeout = options.get("timeout")
    approval = options.get("requires_approval", False)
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
