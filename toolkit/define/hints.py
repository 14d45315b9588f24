"""Resolves postponed and quoted type hints in the namespace where they were written."""

import inspect
import sys
from collections.abc import Callable
from functools import cached_property, lru_cache
from types import CodeType, FrameType, MethodType, NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, ForwardRef, Literal, Union, get_args, get_origin, get_type_hints

from toolkit.context import ToolContext


def signature_of(function: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
    """Read a signature without failing on a name that only a type checker sees."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF)
    return inspect.signature(function, follow_wrapped=follow_wrapped)


def parameters_of(function: Any) -> list[inspect.Parameter]:
    """List the parameters that a caller fills. `inspect` would read a method's signature twice for this."""
    if not isinstance(function, MethodType):
        return [*signature_of(function).parameters.values()]
    parameters = parameters_of(function.__func__)
    if not parameters or parameters[0].kind > inspect.Parameter.VAR_POSITIONAL:
        raise ValueError("it has no 'self'")
    return parameters if parameters[0].kind is inspect.Parameter.VAR_POSITIONAL else parameters[1:]


def is_context(hint: Any) -> bool:
    """Say whether a hint is `ToolContext`: bare, with its data's type, annotated, optional or by an alias."""
    if isinstance(hint, type):
        return hint is ToolContext
    origin = get_origin(hint)
    if origin in (Annotated, Union, UnionType):
        return any(map(is_context, get_args(hint)))
    try:
        return origin is ToolContext or (hasattr(hint, "__value__") and is_context(hint.__value__))
    except (NameError, RecursionError):  # a broken alias, which pydantic will name
        return False


def swapped(hint: Any, swap: Callable[[Any], Any]) -> Any:
    """Rebuild a hint with `swap(part)` in the place of each type in it."""
    origin, arguments = get_origin(hint), get_args(hint)
    if not arguments or origin is Literal:
        return swap(hint)
    if origin is Annotated:
        return Annotated[swapped(arguments[0], swap), *arguments[1:]]
    origin = Union if origin is UnionType else swap(origin)
    arguments = tuple(swapped(argument, swap) for argument in arguments)
    return origin[arguments[0] if len(arguments) == 1 else arguments]


class Scope:
    """The names that a function's hints can see: its module's, its enclosing functions' and its class's."""

    def __init__(self, function: Any, owner: type | None) -> None:
        self._function = function
        self._owner = owner
        self._globals = getattr(function, "__globals__", {})

    def resolve(self, hint: Any) -> Any:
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
