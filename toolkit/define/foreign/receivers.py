"""Calls a function that takes all of a call's arguments as one value."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import Parameter
from typing import Any

from toolkit.context import ToolContext
from toolkit.define.hints import Scope, is_context, signature_of
from toolkit.define.targets import Runner, is_async


class Receiver(Runner):
    """Passes the dict of arguments, or only the one under `key`, and the context where a hint asks for it."""

    def __init__(self, function: Callable[..., Any], key: str | None) -> None:
        """Raise `TypeError` where the function cannot be called so."""
        written = _written(function)
        super().__init__(function, is_async=is_async(function) or is_async(written))
        self._key = key
        self._place = 0  # how many contexts come before the value
        self._keyword: str | None = None  # the value's name, where it has no position
        try:
            signature = signature_of(function)
        except ValueError:  # some built-ins have none
            return
        scope = Scope(inspect.unwrap(written), None)
        parameters = signature.parameters.values()
        self.contexts = tuple(each.name for each in parameters if _takes_context(each, scope))
        if first := next((each for each in parameters if each.name not in self.contexts), None):
            self._keyword = first.name if first.kind is first.KEYWORD_ONLY else None
            self._place = 0 if self._keyword else list(parameters).index(first)
        self.positional = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_ONLY)
        leading, keywords = self._spread(None, None)
        signature.bind(*leading, **keywords)

    def call(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any:
        value = arguments[self._key] if self._key else dict(arguments)
        if not (self.contexts or self._keyword):
            return self.function(value)
        leading, keywords = self._spread(value, context)
        return self.function(*leading, **keywords)

    def _spread(self, value: Any, context: Any) -> tuple[list[Any], dict[str, Any]]:
        keywords = dict.fromkeys(self.contexts[self._place :], context)
        if self._keyword:
            return [], keywords | {self._keyword: value}
        trailing = [keywords.pop(name) for name in self.positional if name in keywords]
        return [*[context] * self._place, value, *trailing], keywords


def _written(function: Any) -> Any:
    """Find the function that has the hints, behind a partial, a method or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def _takes_context(parameter: Parameter, scope: Scope) -> bool:
    with suppress(Exception):  # the other hints are not ours, and need not resolve
        return is_context(scope.resolve(parameter.annotation))
    return "ToolContext" in str(parameter.annotation)
