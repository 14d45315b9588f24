"""Reads a documented class or function, and names all that is wrong with it."""

import inspect
import sys
from functools import cached_property, partial
from inspect import Parameter
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic_core import SchemaError

from toolkit.base import ToolBase
from toolkit.context import ToolContext
from toolkit.define.adaptation import UNCHANGED, Adaptation, Param, Suggestion
from toolkit.define.docstring import Docstring, clean_prose, own_docstring, read_docstring
from toolkit.define.frameworks import framework_marker
from toolkit.define.hints import Namespace, outer_parts, parameters_of, signature_of
from toolkit.define.invoke import Invoker, KeywordInvoker, is_async
from toolkit.define.parameter import (
    HINT_ERRORS,
    LEFT_TO_FUNCTION,
    ToolParameter,
    is_any,
    read_hidden_parameter,
    read_parameter,
)
from toolkit.define.provide import Provide, ProvidingInvoker, provider_problems
from toolkit.define.target import Target
from toolkit.errors import Problem
from toolkit.schema.types import SCALARS

_STARS: dict[int, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
_ORDINARY = SCALARS | {list, dict, type(Literal), Parameter.empty}
_DEFINE_IT = "Define or import it at the top of the module, outside 'if TYPE_CHECKING'."
_JSON_TYPES = (
    "Use a type that pydantic reads from JSON. Pass anything else with Provide, or through __init__."
)


class Signature(NamedTuple):
    """The parts of a tool. They are complete only where there are no `problems`."""

    description: str
    parameters: list[ToolParameter]
    invoker: Invoker
    problems: list[Problem]


def parse_signature(
    target: Target, name: str, adaptation: Adaptation | None = None, *, lists_hidden: bool = False
) -> Signature:
    """With an adaptation, `parameters` also has those that it hides or provides, for their defaults."""
    reader = _Reader(target, name, adaptation, lists_hidden)
    reader.read()
    invoker: Invoker = KeywordInvoker(
        target.call,
        instantiate=target.call is target.tool_class,
        is_async=is_async(target.function),
        contexts=tuple(reader.contexts),
        positional=tuple(reader.positional),
    )
    if reader.providers:
        reader.problems += provider_problems(reader.providers, name, is_async=invoker.is_async)
        invoker = ProvidingInvoker(invoker, reader.providers)
    return Signature(reader.description, reader.parameters, invoker, reader.problems)


class _Reader:
    def __init__(self, target: Target, name: str, adaptation: Adaptation | None, lists_hidden: bool) -> None:
        self.description = ""
        self.parameters: list[ToolParameter] = []
        self.contexts: list[str] = []  # the parameters that take the context
        self.providers: dict[str, Provide] = {}
        self.positional: list[str] = []  # the parameters that must be passed by position
        self.problems: list[Problem] = []
        self._target = target
        self._name = name
        self._adaptation = adaptation
        self._lists_hidden = lists_hidden  # whether the arguments hold the hidden parameters' defaults
        self._needs_prose = not (adaptation and adaptation.description)
        self._summary = ""  # what the class's docstring adds to the description
        self._names: set[str] = set()  # of all the function's parameters
        self._entries: dict[str, str] = {}  # in the function's docstring

    def read(self) -> None:
        target = self._target
        if sys.flags.optimize >= 2 and not target.definition.__doc__ and self._needs_prose:
            self._refuse("has no docstring: python -OO has stripped the docstrings", "Run without -OO.")
            return
        if target.tool_class:
            self._read_class(target.tool_class)
        if callable(target.function):
            self._read_function()
        else:
            self._refuse("has no 'run' method", "Write 'def run(self, ...)' in the class.")
        if self.problems:
            self._suggest_adapting()

    @cached_property
    def _suggestion(self) -> Suggestion:
        return Suggestion()

    def _read_class(self, cls: type) -> None:
        if not issubclass(cls, ToolBase):
            self._refuse("is not a subclass of 'ToolBase'", f"Write 'class {cls.__name__}(ToolBase):'.")
        self._summary = clean_prose(own_docstring(cls))
        if not self._summary and self._needs_prose:
            self._suggestion.needs_description = True
            self._refuse("has no docstring of its own", "Say what the tool does in the class's docstring.")

    def _read_function(self) -> None:
        target = self._target
        try:
            declared = parameters_of(target.function)
            unfilled = parameters_of(target.call) if isinstance(target.call, partial) else declared
        except (TypeError, ValueError) as error:
            hint = "A method starts with 'self', and a partial binds only parameters that exist."
            return self._refuse(f"has a signature that cannot be read: {_first_line(error)}", hint)
        parameters = [each for each in unfilled if each.name not in target.bound]

        namespace = target.namespace()
        self._names = {each.name for each in declared}
        text = self._docstring(inherit=bool(parameters))
        docstring = read_docstring(text, self._names, self._name, target.function)
        self._entries = docstring.entries
        self._note_problems(docstring)
        if not (docstring.prose or target.tool_class) and self._needs_prose:
            self._suggestion.needs_description = True
            self._refuse("has no description", "Start the docstring with what the tool does.")

        for parameter in parameters:
            self._read_parameter(parameter, namespace)
        self.description = "\n\n".join(filter(None, (self._summary, docstring.prose)))
        if not self._adaptation and len({each.key for each in self.parameters}) < len(self.parameters):
            self._refuse("has an alias that is also another parameter's name", "Give each its own name.")
        self.positional = [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY]
        if _dispatches(target.function) and parameters[:1] == declared[:1]:
            self.positional = self.positional or [each.name for each in parameters[:1]]
        if hasattr(target.function, "__wrapped__") and not self.problems:
            self._check_wrapper([each for each in declared if self._is_passed(each)])

    def _docstring(self, *, inherit: bool) -> str | None:
        """An override of `run` that has no docstring keeps that of the method it overrides."""
        text: str | None = self._target.function.__doc__
        if text is None and inherit and self._target.tool_class:
            runs = (vars(cls)["run"] for cls in self._target.tool_class.__mro__ if "run" in vars(cls))
            return next((run.__doc__ for run in runs if run.__doc__), None)
        return text

    def _note_problems(self, docstring: Docstring) -> None:
        """Whoever adapts a function cannot fix its docstring. What is unclear there stays in the prose."""
        if not self._adaptation:
            self.problems += docstring.problems

    def _description_of(self, name: str) -> str:
        return self._entries.get(name) or self._class_entries.get(name, "")

    @cached_property
    def _class_entries(self) -> dict[str, str]:
        """Read `Args:` in the docstrings of the class and its bases, for what `run` leaves out."""
        entries: dict[str, str] = {}
        tool_class = self._target.tool_class
        for cls in tool_class.__mro__ if tool_class else ():
            if cls in ToolBase.__mro__:
                continue
            docstring = self._read_class_args(cls)
            entries = docstring.entries | entries
            if cls is tool_class:
                self._summary = docstring.prose
                self._note_problems(docstring)
            if "run" in vars(cls) and vars(cls)["run"].__doc__:
                break  # the bases describe another `run`
        return entries

    def _read_class_args(self, cls: type) -> Docstring:
        """Take the entries that are for `run`. Any other goes back into the prose."""
        init = inspect.getattr_static(cls, "__init__")
        init_names = set(signature_of(init).parameters) if inspect.isfunction(init) else set()
        prose, entries, problems = read_docstring(
            own_docstring(cls), self._names | init_names, self._name, self._target.function
        )
        # An entry whose name both methods take is for `run` only if the whole section clearly is.
        all_for_run = entries.keys() <= self._names and not entries.keys() <= init_names
        for_run = self._names if all_for_run else self._names - init_names
        taken = {
            name: text
            for name, text in entries.items()
            if text and name in for_run and self._entries.get(name) in (None, "", text)
        }
        others = "\n".join(f"{name}: {text}" for name, text in entries.items() if text and name not in taken)
        return Docstring("\n\n".join(filter(None, (prose, others))), taken, problems)

    def _read_parameter(self, parameter: Parameter, namespace: Namespace) -> None:
        name = parameter.name
        if stars := _STARS.get(parameter.kind):
            if not self._adaptation:
                advice = "List each parameter. A decorator needs functools.wraps to show the signature."
                self._refuse_parameter(stars + name, "is variadic, which a schema cannot show", advice)
                self._suggestion.is_worth_showing = True
            return
        try:
            hint, unresolved = namespace.resolve(parameter.annotation), None
        except Exception as error:  # a hint is any expression
            hint, unresolved = Any, error
        parts = _unusual_parts(hint, parameter.default)
        change = self._adaptation.change_of(name) if self._adaptation else UNCHANGED

        if isinstance(change, Provide):
            return self._leave_out(parameter, Any)
        if parts and self._note_if_injected(name, parts):
            return
        if change is None:
            return self._leave_out(parameter, hint)
        if change.type is not None:
            hint, unresolved, parts = change.type, None, [parameter.default]

        count = len(self.parameters)
        if parts and (marker := framework_marker(parts)):
            self._refuse_marker(parameter, marker)
        else:
            self._offer(parameter, hint, unresolved, change)
        if self._adaptation and len(self.parameters) == count:
            self._leave_out(parameter, Any)  # it is refused, but must not be reported as unknown too

    def _note_if_injected(self, name: str, parts: list[Any]) -> bool:
        """Record a parameter that gets the context or a provided value, and say whether it is one."""
        if providers := [part for part in parts if isinstance(part, Provide)]:
            self.providers[name] = providers[-1]  # the outermost
        elif any(part is ToolContext for part in parts):
            self.contexts.append(name)
        else:
            return False
        return True

    def _leave_out(self, parameter: Parameter, hint: Any) -> None:
        if not _has_own_default(parameter):
            parameter = parameter.replace(default=parameter.empty)
        self.parameters.append(read_hidden_parameter(parameter, hint, lists_default=self._lists_hidden))

    def _offer(self, parameter: Parameter, hint: Any, unresolved: Exception | None, change: Param) -> None:
        name = parameter.name
        description = change.description or self._description_of(name)
        if hint is parameter.empty:
            self._refuse_parameter(name, "has no type hint", f"Write '{name}: str', or whichever type it is.")
            self._suggestion.give_type(parameter)
        elif unresolved:
            self._refuse_unresolved(parameter, unresolved)
        elif offered := self._read_hint(parameter, hint, description):
            self.parameters.append(offered)
            if self._adaptation:
                description = offered.description  # a Field's counts
        if not description:
            advice = f"Under 'Args:' in the docstring, add '{name}: What it is for.'"
            self._refuse_parameter(name, "is missing a description in the docstring", advice)
            self._suggestion.describe(parameter)

    def _read_hint(self, parameter: Parameter, hint: Any, description: str) -> ToolParameter | None:
        try:
            offered = read_parameter(parameter, hint, description)
        except NameError as error:
            self._refuse_unresolved(parameter, error)
        except HINT_ERRORS as error:
            reason = _first_line(error).partition(" Set `arbitrary_types_allowed")[0].rstrip(".")
            own = inspect.formatannotation(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
            fault = f"has a type that JSON cannot carry ({own}): {reason}"
            self._refuse_parameter(parameter.name, fault, _JSON_TYPES)
            self._suggestion.leave_out(parameter.name, has_default=_has_own_default(parameter))
        else:
            if self._adaptation or not is_any(offered.type):
                return offered
            advice = "Name the type. For any JSON at all, use pydantic.JsonValue."
            self._refuse_parameter(parameter.name, "is typed 'Any', which tells the model nothing", advice)
            self._suggestion.is_worth_showing = True
        return None

    def _refuse_marker(self, parameter: Parameter, marker: str) -> None:
        fault = f"uses '{marker}', which only its own framework fills"
        self._refuse_parameter(parameter.name, fault, "Write Annotated[..., Provide(source)] in its place.")
        self._suggestion.leave_out(parameter.name, has_default=_has_own_default(parameter))

    def _suggest_adapting(self) -> None:
        """Show the `Tool.adapt` call that would do. Within one, advice to edit the code is of no use."""
        arguments = self._suggestion.arguments()
        if self._adaptation and arguments:
            advice = f"Add to the Tool.adapt call: {', '.join(arguments)}"
            if self._suggestion.is_worth_showing:
                advice += ". To offer a parameter with another type than its hint, give it Param(type=...)."
            self.problems = [problem._replace(hint=advice) for problem in self.problems]
        elif self._suggestion.is_worth_showing:
            call = f"Tool.adapt({', '.join([self._target.definition.__name__, *arguments])})"
            last = self.problems.pop()
            self.problems.append(last._replace(hint=f"{last.hint} If the code is not yours, register {call}"))

    def _is_passed(self, parameter: Parameter) -> bool:
        left = [each.name for each in self.parameters if each.default is LEFT_TO_FUNCTION]
        return parameter.kind not in _STARS and parameter.name not in left

    def _check_wrapper(self, parameters: list[Parameter]) -> None:
        """`functools.wraps` shows the inner signature, but it is the wrapper that gets the arguments."""
        function = self._target.function
        if not inspect.isfunction(getattr(function, "__func__", function)):
            return
        positional = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]
        keywords = {each.name: each for each in parameters if each not in positional}
        try:
            signature_of(function, follow_wrapped=False).bind(*positional, **keywords)
        except TypeError as error:
            hint = "Give the wrapper '*args, **kwargs', or the same parameters."
            self._refuse(f"has a wrapper that does not take its parameters: {error}", hint)

    def _refuse(self, fault: str, hint: str) -> None:
        self.problems.append(Problem(f"Tool '{self._name}' {fault}.", hint))

    def _refuse_parameter(self, name: str, fault: str, hint: str) -> None:
        self.problems.append(Problem(f"Parameter '{name}' in tool '{self._name}' {fault}.", hint))

    def _refuse_unresolved(self, parameter: Parameter, error: Exception) -> None:
        fault = f"has a type hint that cannot be resolved: {_first_line(error)}"
        self._refuse_parameter(parameter.name, fault, _DEFINE_IT)
        self._suggestion.leave_out(parameter.name, has_default=_has_own_default(parameter))


def _unusual_parts(hint: Any, default: Any) -> list[Any]:
    """List what may be a context, a `Provide` or a framework's marker. Most parameters have nothing."""
    parts = []
    for part in (hint, default) if type(hint) is type else (*outer_parts(hint), default):
        if (part if type(part) is type else type(part)) not in _ORDINARY:
            parts.append(part)
    return parts


def _has_own_default(parameter: Parameter) -> bool:
    """A default such as `Depends(...)` is only a request to a framework."""
    return parameter.default is not parameter.empty and not framework_marker([parameter.default])


def _dispatches(function: Any) -> bool:
    """A `functools.singledispatch` function must get its first argument by position."""
    return hasattr(function, "dispatch") and hasattr(function, "registry")


def _first_line(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1].strip() if isinstance(error, SchemaError) else lines[0]
