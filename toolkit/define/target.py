"""Finds the function behind what a user registers: a class, an instance, a method or a partial."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

from toolkit.base import ToolBase
from toolkit.define.hints import Namespace, type_arguments
from toolkit.errors import Problem, ToolDefinitionError


class Target(NamedTuple):
    """What a user registers, taken apart."""

    definition: Any  # the class or function that the user wrote, which has the name and the options
    tool_class: type | None
    function: Any  # what has the signature and the `Args:`, with `self` bound; None where `run` is missing
    call: Callable[..., Any]  # the class itself, or `function` with a partial's arguments
    bound: frozenset[str] = frozenset()  # keywords that a partial has filled

    def namespace(self) -> Namespace:
        """Give the names that the function's hints can see."""
        holder = self.tool_class or getattr(self.function, "__self__", None)
        cls = holder if isinstance(holder, type) else type(holder)
        owner = owner_of(cls, "run" if self.tool_class else self.function.__name__)
        variables = None
        if owner and getattr(owner, "__parameters__", None):
            instance = getattr(self.function, "__self__", None)
            variables = type_arguments(getattr(instance, "__orig_class__", cls)).get(owner)
        function = getattr(self.function, "__func__", self.function)
        if hasattr(function, "__wrapped__"):
            function = inspect.unwrap(function)
        return Namespace(function, owner, variables)


def read_target(target: Any) -> Target:
    if isinstance(target, partial):
        inner = read_target(target.func)
        if target.func is inner.tool_class:
            message = f"Tool '{inner.definition.__name__}' is a partial of a class."
            raise ToolDefinitionError(Problem(message, "Register an instance instead."))
        return inner._replace(call=target, bound=inner.bound.union(target.keywords))
    owner = getattr(target, "__self__", None)
    if isinstance(owner, ToolBase) and target == getattr(owner, "run", None):
        return read_target(owner)  # `Tool().run` is that tool, with its name and its safeguards
    if isinstance(target, ToolBase):
        run: Any = getattr(target, "run", None)
        return Target(type(target), type(target), run, run)
    if isinstance(target, type):
        run = getattr(target, "run", None)
        written = vars(owner_of(target, "run") or object).get("run")
        takes_self = not isinstance(written, (staticmethod, classmethod))
        function = MethodType(run, target) if callable(run) and takes_self else run
        return Target(target, target, function, target)
    if callable(target) and hasattr(target, "__name__"):
        return Target(target, None, target, target)
    message = f"An object of type '{type(target).__name__}' cannot be a tool."
    hint = "Give a ToolBase subclass, an instance of one, or a function. A name goes in name=."
    raise ToolDefinitionError(Problem(message, hint))


def owner_of(cls: type, name: str) -> type | None:
    """Find the class whose body has a member."""
    for base in cls.__mro__:
        if name in vars(base):
            return base
    return None


def location_of(definition: Any) -> str | None:
    """Give `file:line` of a class or function. It reads source, so it is for errors alone."""
    with suppress(OSError, TypeError, SyntaxError):
        definition = inspect.unwrap(definition)
        return f"{inspect.getsourcefile(definition)}:{inspect.getsourcelines(definition)[1]}"
    function = inspect.unwrap(getattr(definition, "run", definition))
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else None
