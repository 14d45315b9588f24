"""Matches an adaptation to a tool's parameters, and names what does not match."""

from collections.abc import Collection, Iterable, Set
from typing import Any

from pydantic_core import from_json, to_json

from toolkit.define.adaptation import Adaptation, Param
from toolkit.define.invoke import Invoker
from toolkit.define.provide import Provide, ProvidingInvoker, provider_problems
from toolkit.errors import Problem
from toolkit.schema.choices import Choices
from toolkit.schema.loading import MAX_BYTES
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema
from toolkit.validation.validator import ArgumentValidator

Adapted = tuple[ArgumentValidator, Invoker, list[Problem]]
_MAX_CHOICE_BYTES = MAX_BYTES // 2


class Plan:
    """What happens to each parameter, by its own name.

    Args:
        adaptation: What the user asks for.
        names: The own name of each parameter, by every name that the adaptation may use for it.
        invoker: The target's.
        tool: The name of the tool.
    """

    def __init__(self, adaptation: Adaptation, names: dict[str, str], invoker: Invoker, tool: str) -> None:
        self.problems: list[Problem] = []
        self.tool = tool
        self._names = names
        self._provided = invoker.providers if isinstance(invoker, ProvidingInvoker) else {}
        self._filled = (*invoker.contexts, *self._provided)  # the model never saw these

        given = adaptation.parameters.items()
        changes = {names.get(name, name): change for name, change in given if self._can_change(name, change)}
        only = None if adaptation.only is None else self._own_names(adaptation.only)
        own = Adaptation(None, changes, only, self._own_names(adaptation.hide))
        self.change_of = own.change_of
        self.providers = {name: each for name, each in own.parameters.items() if isinstance(each, Provide)}
        self.problems += provider_problems(self.providers, tool, is_async=invoker.is_async)
        for name in own.parameters:
            if own.change_of(name) is None:
                self.refuse(name, "has a Param, but is hidden", "List it in only=, and not in hide=.")

    def _own_names(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple([self._names[name] for name in names if self._exists(name)])

    def _can_change(self, name: str, change: Param | Provide) -> bool:
        if name in self._names or (name in self._provided and isinstance(change, Provide)):
            return True
        if name in self._filled:
            self.refuse(name, "is not the model's to give, and so cannot be changed")
        return self._exists(name)

    def _exists(self, name: str) -> bool:
        if name not in self._names and name not in self._filled:
            hint = f"Its parameters are: {', '.join(self._names) or 'none'}."
            self.problems.append(Problem(f"Parameter {name!r} does not exist in tool '{self.tool}'.", hint))
        return name in self._names

    def choices(self, name: str, given: Iterable[Any]) -> Choices | None:
        """Copy the choices as JSON. Give None where they are refused."""
        try:
            text = to_json([given] if isinstance(given, str) else [*given])
            values = from_json(text, allow_inf_nan=False)
        except TypeError, ValueError:
            self.refuse(name, "has choices that are not a list of JSON values")
            return None
        if len(text) > _MAX_CHOICE_BYTES:
            self.refuse(name, "has choices that are larger than the limit of 500 kB")
            return None
        # A set's order differs between processes, and a provider's cache needs the same schema.
        return Choices(sorted(values, key=repr) if isinstance(given, Set) else values)

    def narrow(self, name: str, schema: Any, choices: Choices, resolver: RefResolver) -> Schema | None:
        """Give None where the choices are refused."""
        try:
            return choices.narrow(schema, resolver)
        except ValueError as stray:
            self.refuse(name, f"cannot take the choices {stray}", "Choices narrow what a parameter takes.")
            return None

    def refuse_required(self, name: str) -> None:
        if self.change_of(name) is None:
            self.refuse(name, "is required, and so cannot be hidden", "Offer it, or give it a Provide.")
        else:
            self.refuse(name, "has no choices, and cannot be left out", "Do not offer the tool.")

    def check_keys(self, keys: Collection[str]) -> None:
        if len(set(keys)) < len(keys):
            key = next(key for key in keys if [*keys].count(key) > 1)
            self.refuse(key, "would be the name of two parameters", "Give each its own name.")

    def refuse(self, name: str, fault: str, hint: str = "") -> None:
        self.problems.append(Problem(f"Parameter '{name}' in tool '{self.tool}' {fault}.", hint))
