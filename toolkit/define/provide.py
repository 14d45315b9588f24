"""`Provide`: a parameter that the developer's code fills, and the model never sees."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from inspect import Parameter
from typing import Any, NoReturn

from toolkit.context import ToolContext
from toolkit.define.hints import UnsupportedType, parameters_of
from toolkit.define.invoke import Invoker, is_async, written_function
from toolkit.errors import Problem

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Provide:
    """Hides a parameter from the model, and fills it for each run: `Annotated[Session, Provide(connect)]`.

    Args:
        source: Gives the value, and gets the `ToolContext` if it takes an argument. A generator function is
            entered before the tool runs and left after it, as by `with`. An async tool's source may be async.
    """

    def __init__(self, source: Callable[[ToolContext[Any]], Any] | Callable[[], Any]) -> None:
        self.source: Callable[..., Any] = source
        self._fault = ""  # named when a tool is defined, together with its other problems
        self._context: Parameter | None = None  # the source's parameter that takes the context
        self._is_async = self._yields = False
        if not callable(source):
            self._fault = f"is a value of type '{type(source).__name__}', not a function"
            return
        outer = written_function(source)
        inner = inspect.unwrap(outer)  # as under @contextmanager
        self._is_async = is_async(outer) or is_async(inner)
        self._yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
        wanted = _wanted_parameters(source)
        if len(wanted) > 1:
            self._fault = f"needs {len(wanted)} arguments, but only gets the context"
        self._context = wanted[0] if wanted else None

    def __repr__(self) -> str:
        # Not the source's own repr, since a partial's shows its arguments.
        return f"Provide({getattr(self.source, '__qualname__', '...')})"

    def __get_pydantic_json_schema__(self, schema: object, handler: object) -> NoReturn:
        """Inside another type, pydantic would pass over it, and the model would set the value."""
        raise UnsupportedType("'Provide' fills only a whole parameter, not a part of one")

    async def _enter(self, context: ToolContext[Any] | None, stack: AsyncExitStack) -> Any:
        """Give the value. A generator is left when `stack` is, and cannot swallow the tool's exception."""
        if self._context is None:
            made = self.source()
        elif self._context.kind is Parameter.KEYWORD_ONLY:
            made = self.source(**{self._context.name: context})
        else:
            made = self.source(context)
        if not self._yields:
            return await made if self._is_async else made

        manager: Any
        if self._is_async:
            manager = asynccontextmanager(lambda: made)() if inspect.isasyncgen(made) else made
            value = await manager.__aenter__()
        else:
            manager = contextmanager(lambda: made)() if inspect.isgenerator(made) else made
            value = manager.__enter__()

        async def leave(*failure: Any) -> None:
            if self._is_async:
                await manager.__aexit__(*failure)
            else:
                manager.__exit__(*failure)

        stack.push_async_exit(leave)
        return value


class ProvidingInvoker(Invoker):
    """Adds providers to another invoker. Whoever runs the tool enters them first, with `provide`."""

    def __init__(self, invoker: Invoker, providers: Mapping[str, Provide]) -> None:
        if isinstance(invoker, ProvidingInvoker):
            providers = {**invoker.providers, **providers}
            invoker = invoker.inner
        self.inner: Invoker = invoker
        self.providers: Mapping[str, Provide] = providers
        self.is_async = invoker.is_async
        self.is_local = invoker.is_local
        self.needs_instance = invoker.needs_instance
        self.contexts = (*invoker.contexts, *(name for name, each in providers.items() if each._context))

    def invoke(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any:
        return self.inner.invoke(arguments, context)

    async def provide(self, context: ToolContext[Any] | None, stack: AsyncExitStack) -> dict[str, Any]:
        """Give the provided arguments. Parameters with the same source share one value."""
        sources: list[object] = []
        values: list[Any] = []
        for provider in self.providers.values():
            if provider.source not in sources:
                sources.append(provider.source)
                values.append(await provider._enter(context, stack))
        return {name: values[sources.index(each.source)] for name, each in self.providers.items()}


def with_providers(invoker: Invoker, providers: Mapping[str, Provide]) -> Invoker:
    return ProvidingInvoker(invoker, providers) if providers else invoker


def provider_problems(providers: Mapping[str, Provide], tool: str, *, is_async: bool) -> list[Problem]:
    problems = []
    for name, provider in providers.items():
        start = f"Parameter '{name}' in tool '{tool}' has a 'Provide' whose source"
        if provider._fault:
            hint = "Write Provide(lambda: value) or Provide(lambda ctx: value)."
            problems.append(Problem(f"{start} {provider._fault}.", hint))
        elif provider._is_async and not is_async:
            hint = "A source runs where its tool runs. Make the tool async, or the source sync."
            problems.append(Problem(f"{start} is async, but the tool is not.", hint))
    return problems


def _wanted_parameters(source: Callable[..., Any]) -> list[Parameter]:
    """List what a source must be given. The `tz` of `datetime.now` has a default, and is left to it."""
    try:
        parameters = [each for each in parameters_of(source) if each.kind not in _VARIADIC]
    except ValueError:  # some built-ins have no signature
        return []
    if required := [each for each in parameters if each.default is each.empty]:
        return required
    contexts = [each for each in parameters if each.name == "ctx" or "ToolContext" in str(each.annotation)]
    # An optional context may follow other optional parameters, so it goes by name where it can.
    return [
        each if each.kind is each.POSITIONAL_ONLY else each.replace(kind=each.KEYWORD_ONLY)
        for each in contexts
    ]
