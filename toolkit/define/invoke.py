"""Passes validated arguments to a tool's function, in the way that the function takes them."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import MethodType
from typing import Any

from toolkit.context import ToolContext
from toolkit.define.hints import Namespace, is_context, is_plain_function, signature_of


class Invoker(ABC):
    """It pickles, so that a process pool can take it."""

    is_async: bool
    contexts: tuple[str, ...] = ()  # the parameters that take the context
    is_local = False  # it holds a connection of this process, and so never goes to a pool
    is_script = False  # it calls other tools, so the executor runs it as a `ScriptInvoker`
    needs_instance = False  # it has a class whose `__init__` needs arguments, and so cannot be called

    @abstractmethod
    def invoke(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any: ...


class KeywordInvoker(Invoker):
    """Passes each argument to the parameter of its name."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        instantiate: bool = False,
        is_async: bool = False,
        contexts: tuple[str, ...] = (),
        positional: tuple[str, ...] = (),
        is_local: bool = False,
    ) -> None:
        self.is_async = is_async
        self.is_local = is_local
        self.contexts = contexts
        self.needs_instance = instantiate and _takes_arguments(function)
        self._function = function
        self._instantiate = instantiate  # `function` is a class: call `run` on a new instance
        self._positional = positional

    def invoke(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any:
        function = self._function().run if self._instantiate else self._function
        if not (self.contexts or self._positional):
            return function(**arguments)
        keywords = arguments | dict.fromkeys(self.contexts, context)
        leading = list(map(keywords.pop, self._positional))
        return function(*leading, **keywords)


class DictInvoker(Invoker):
    """Passes one value: the dict of arguments, or only the argument under `key`."""

    def __init__(
        self, function: Callable[..., Any], key: str | None = None, *, is_local: bool = False
    ) -> None:
        """Raise `TypeError` where the function cannot take one value."""
        written = written_function(function)
        self.is_async = is_async(function) or is_async(written)
        self.is_local = is_local
        self._function = function
        self._key = key
        self._place = 0  # how many contexts come before the value
        self._keyword: str | None = None  # the value's name, where it has no position
        try:
            signature = signature_of(function)
        except ValueError:  # some built-ins have none
            return
        namespace = Namespace(inspect.unwrap(written), None)
        parameters = signature.parameters.values()
        self.contexts = tuple(each.name for each in parameters if _takes_context(each, namespace))
        if first := next((each for each in parameters if each.name not in self.contexts), None):
            self._keyword = first.name if first.kind is first.KEYWORD_ONLY else None
            self._place = 0 if self._keyword else list(parameters).index(first)
        self._positional = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_ONLY)
        leading, keywords = self._spread(None, None)
        signature.bind(*leading, **keywords)

    def invoke(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any:
        value = arguments[self._key] if self._key else dict(arguments)
        if not (self.contexts or self._keyword):
            return self._function(value)
        leading, keywords = self._spread(value, context)
        return self._function(*leading, **keywords)

    def _spread(self, value: Any, context: Any) -> tuple[list[Any], dict[str, Any]]:
        keywords = dict.fromkeys(self.contexts[self._place :], context)
        if self._keyword:
            return [], keywords | {self._keyword: value}
        trailing = [keywords.pop(name) for name in self._positional if name in keywords]
        return [*[context] * self._place, value, *trailing], keywords


def is_async(function: Any) -> bool:
    """Say whether a call returns at once, with the work still to be awaited."""
    written = function.__func__ if type(function) is MethodType else function
    if is_plain_function(written):  # the usual case, and much quicker
        return bool(written.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR))
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def written_function(function: Any) -> Any:
    """Find the function that has the hints, behind a partial, a method or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def _takes_context(parameter: Parameter, namespace: Namespace) -> bool:
    with suppress(Exception):  # the other hints are not ours, and need not resolve
        return is_context(namespace.resolve(parameter.annotation))
    return "ToolContext" in str(parameter.annotation)


def _takes_arguments(cls: Any) -> bool:
    if cls.__init__ is not object.__init__:
        try:
            signature_of(cls).bind()
        except TypeError:
            return True
        except ValueError:  # a built-in base has no signature
            pass
    return False
