"""Reads type hints: resolves them where they were written, and rebuilds them with other parts."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from inspect import Parameter
from operator import is_
from types import (
    CodeType,
    FrameType,
    FunctionType,
    MethodType,
    NoneType,
    SimpleNamespace,
)
from typing import (
    Annotated,
    Any,
    ForwardRef,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from toolkit.context import ToolContext


class UnsupportedType(TypeError):
    """A type that a model's JSON cannot fill. The message says why."""


def signature_of(function: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
    """Read a signature without failing on a name that only a type checker sees."""
    return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF)


def is_plain_function(function: Any) -> bool:
    """Say whether it is a function with no attributes, such as `__wrapped__` or `__signature__`."""
    return type(function) is FunctionType and not vars(function)


def parameters_of(function: Any) -> list[Parameter]:
    """List the parameters that a caller fills, so without a method's `self`."""
    if isinstance(function, MethodType):
        parameters = parameters_of(function.__func__)
        if not parameters or parameters[0].kind > Parameter.VAR_POSITIONAL:
            raise ValueError("it has no 'self'")
        return parameters if parameters[0].kind is Parameter.VAR_POSITIONAL else parameters[1:]
    return _simple_parameters(function) or [*signature_of(function).parameters.values()]


def _simple_parameters(function: Any) -> list[Parameter] | None:
    """Read a plain function with no variadic or positional-only parameter, faster than `inspect` does."""
    if not is_plain_function(function):
        return None
    code = function.__code__
    if code.co_posonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        return None
    try:
        hints = function.__annotations__
    except Exception:  # they are evaluated only now
        return None
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    positional = names[: code.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    defaults.update(function.__kwdefaults__ or ())
    empty = Parameter.empty
    parameters = []
    for name in names:
        kind = Parameter.POSITIONAL_OR_KEYWORD if name in positional else Parameter.KEYWORD_ONLY
        parameters.append(
            Parameter(name, kind, default=defaults.get(name, empty), annotation=hints.get(name, empty))
        )
    return parameters


def outer_parts(hint: Any) -> list[Any]:
    """List what a hint says of its whole value: classes and metadata, also behind `| None` or an alias."""
    if isinstance(hint, type):
        return [hint]
    origin = get_origin(hint)
    if origin in (Annotated, Union):
        return [part for each in get_args(hint) for part in outer_parts(each)]
    try:
        return outer_parts(hint.__value__) if hasattr(hint, "__value__") else [origin or hint]
    except NameError, RecursionError:  # a broken alias, which pydantic will name
        return []


def is_context(hint: Any) -> bool:
    """Say whether a hint is `ToolContext`: bare, with its data's type, annotated, optional or by an alias."""
    return any(part is ToolContext for part in outer_parts(hint))


def map_types(hint: Any, replace: Callable[[Any], Any]) -> Any:
    """Rebuild a hint with `replace(part)` in the place of each type in it."""
    origin, arguments = get_origin(hint), get_args(hint)
    if not arguments or origin is Literal:
        return replace(hint)
    if origin is Annotated:
        return annotated(map_types(arguments[0], replace), arguments[1:])
    new_origin: Any = origin if origin is Union else replace(origin)
    new_arguments = tuple(map_types(argument, replace) for argument in arguments)
    if new_origin is origin and all(map(is_, new_arguments, arguments, strict=True)):
        return hint
    return new_origin[new_arguments[0] if len(new_arguments) == 1 else new_arguments]


def classes_in(hint: Any) -> list[type]:
    """List the classes in a hint, and in the fields of those that pydantic has not yet read."""
    found: dict[int, Any] = {}
    waiting = [hint]
    for part in waiting:
        if id(part) in found:
            continue
        found[id(part)] = part
        if origin := get_origin(part):
            waiting += [origin, *get_args(part)]
        elif not hasattr(part, "__pydantic_complete__"):
            with suppress(Exception):  # pydantic names a hint that cannot be resolved
                waiting += get_type_hints(part).values() if isinstance(part, type) else [part.__value__]
    return [part for part in found.values() if isinstance(part, type)]


def annotated(hint: Any, metadata: Sequence[Any]) -> Any:
    """As `Annotated[hint, *metadata]`, whose cache would give `A | B` for an equal `B | A`."""
    alias: Any = Annotated[object, *metadata]
    return alias.copy_with((hint,))


def type_arguments(cls: Any) -> dict[type, dict[Any, Any]]:
    """Give the values of each generic base's type variables, for a class or an alias such as `Box[int]`."""
    origin = get_origin(cls) or cls
    own = dict(zip(getattr(origin, "__parameters__", ()), get_args(cls), strict=False))
    found = {origin: own}
    for base in vars(origin).get("__orig_bases__", origin.__bases__):
        if isinstance(get_origin(base) or base, type):
            for ancestor, values in type_arguments(base).items():
                found.setdefault(ancestor, {name: substitute(value, own) for name, value in values.items()})
    return found


def substitute(hint: Any, values: dict[Any, Any]) -> Any:
    """Put values in the place of a hint's type variables."""

    def replace(part: Any) -> Any:
        if isinstance(part, TypeVar):
            return values.get(part, part)
        # pydantic makes `Page[T]` a class of its own, whose variables `get_args` does not show.
        variables = getattr(part, "__pydantic_generic_metadata__", {}).get("parameters")
        return part[tuple(values.get(each, each) for each in variables)] if variables else part

    return map_types(hint, replace) if values else hint


class Namespace:
    """The names that a function's hints can see: its module's, its enclosing functions' and its class's."""

    def __init__(self, function: Any, owner: type | None, variables: dict[Any, Any] | None = None) -> None:
        self._variables = variables or {}  # the values of the owner's type variables
        self._function = function
        self._owner = owner
        self._globals = getattr(function, "__globals__", {})

    def resolve(self, hint: Any) -> Any:
        return hint if type(hint) is type else substitute(self._resolve(hint), self._variables)

    def _resolve(self, hint: Any) -> Any:
        if isinstance(hint, type):
            return hint
        if isinstance(hint, str):
            # The type of a context's data is often imported for type checkers alone, and is not needed.
            if "Context[" in hint and is_context(self._evaluate(hint.partition("[")[0])):
                return ToolContext
            hint = self._evaluate(hint)
        if hint is None:
            return NoneType
        if not _has_quotes(hint) or is_context(hint):
            return hint
        holder = SimpleNamespace(__annotations__={"hint": hint})
        return get_type_hints(holder, self._globals, self.locals, include_extras=True)["hint"]

    def _evaluate(self, source: str) -> Any:
        return eval(_compile(source), self._globals, self.locals)

    @cached_property
    def locals(self) -> dict[str, Any]:
        names: dict[str, Any] = {}
        qualified_name = getattr(self._function, "__qualname__", "")
        frame: FrameType | None = sys._getframe() if "<locals>" in qualified_name else None
        while frame:
            encloses = qualified_name.startswith(f"{frame.f_code.co_qualname}.<locals>.")
            if encloses and frame.f_globals is self._globals:
                names = {**frame.f_locals, **names}
            frame = frame.f_back
        if self._owner:
            # A method called `list` or `date` must not hide the type of that name.
            members = vars(self._owner).items()
            names |= {name: value for name, value in members if not hasattr(type(value), "__get__")}
            names.setdefault(self._owner.__name__, self._owner)
        for generic in (self._owner, self._function):
            names |= {each.__name__: each for each in getattr(generic, "__type_params__", ())}
        return names


def _has_quotes(hint: Any) -> bool:
    if isinstance(hint, type) or get_origin(hint) is Literal:
        return False
    return isinstance(hint, (str, ForwardRef)) or any(map(_has_quotes, getattr(hint, "__args__", ())))


@lru_cache(maxsize=1024)
def _compile(source: str) -> CodeType:
    return compile(source, "<type hint>", "eval")
