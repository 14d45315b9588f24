"""Short ways to make a tool and call it."""

import asyncio
import inspect
import json

import pytest

from toolkit import ToolDefinitionError, ToolExecutor, ToolRegistry

REQUIRED = inspect.Parameter.empty


def documented(function):
    """Give a function the docstring that registration asks for."""
    names = function.__code__.co_varnames[
        : function.__code__.co_argcount + function.__code__.co_kwonlyargcount
    ]
    function.__doc__ = "Does it.\n\nArgs:\n" + "".join(
        f"    {name}: It.\n" for name in names if name != "self"
    )
    return function


def executor_of(*functions, tool=None, **options):
    """Make an executor over undocumented functions. `tool` holds the options of each."""
    registry = ToolRegistry()
    for function in functions:
        registry.register(documented(function), **(tool or {}))
    return ToolExecutor(registry, **options)


def echo_of(hint, default=REQUIRED):
    """Make `echo(x: hint = default)`, which returns `[x]`."""

    def echo(x):
        return [x]

    echo.__annotations__ = {"x": hint}
    echo.__defaults__ = None if default is REQUIRED else (default,)
    return executor_of(echo, serialize=repr)


def schema_of(hint, default=REQUIRED):
    schema = echo_of(hint, default).registry["echo"].parameters["properties"]["x"]
    assert schema.pop("description") == "It."
    return schema


def send(hint, text, default=REQUIRED):
    """Call `echo` with JSON text for `x`."""
    return echo_of(hint, default).execute("echo", f'{{"x": {text}}}')


def received(hint, value, default=REQUIRED):
    return send(hint, json.dumps(value), default).unwrap()[0]


def problems_of(target, **options):
    registry = ToolRegistry()
    with pytest.raises(ToolDefinitionError) as caught:
        registry.register(target, **options)
    assert len(registry) == 0
    return str(caught.value).splitlines()


def run_sync(executor, calls, **options):
    return executor.execute_all(calls, **options)


def run_async(executor, calls, **options):
    return asyncio.run(executor.aexecute_all(calls, **options))


both_ways = pytest.mark.parametrize("run", [run_sync, run_async])
