"""What `Tool.adapt` is asked to change, and the call of it that a refusal suggests."""

from collections.abc import Iterable, Mapping
from inspect import Parameter
from typing import Any, NamedTuple

from toolkit.define.provide import Provide


class Param(NamedTuple):
    """How `Tool.adapt` offers one parameter. What is None stays as it is.

    Attributes:
        name: What the model calls it.
        description: Takes the place of its description.
        type: Takes the place of a function's hint.
        choices: The only values that the model may send or, for a list, its only items.
    """

    name: str | None = None
    description: str | None = None
    type: Any = None
    choices: Iterable[Any] | None = None


UNCHANGED = Param()


class Adaptation(NamedTuple):
    """The arguments of `Tool.adapt` that change what the model sees."""

    description: str | None
    parameters: Mapping[str, Param | Provide]
    only: tuple[str, ...] | None
    hide: tuple[str, ...]

    def change_of(self, name: str) -> Param | Provide | None:
        """Give None for a parameter that is left to its default."""
        change = self.parameters.get(name, UNCHANGED)
        is_hidden = name in self.hide or (self.only is not None and name not in self.only)
        return None if is_hidden and not isinstance(change, Provide) else change


class Suggestion:
    """Collects what a refused function needs from `Tool.adapt`."""

    def __init__(self) -> None:
        self.is_worth_showing = False  # for a missing description alone, the docstring is the place to look
        self.needs_description = False
        self._params: dict[str, list[str]] = {}
        self._provided: list[str] = []
        self._hidden: list[str] = []

    def describe(self, parameter: Parameter) -> None:
        self._params.setdefault(parameter.name, []).append('description="..."')

    def give_type(self, parameter: Parameter) -> None:
        guess = type(parameter.default) if type(parameter.default) in (bool, int, float) else str
        self._params[parameter.name] = [f"type={guess.__name__}"]
        self.is_worth_showing = True

    def leave_out(self, name: str, *, has_default: bool) -> None:
        (self._hidden if has_default else self._provided).append(name)
        self.is_worth_showing = True

    def arguments(self) -> list[str]:
        changes = {name: f"Param({', '.join(settings)})" for name, settings in self._params.items()}
        changes |= dict.fromkeys(self._provided, "Provide(lambda ctx: ...)")
        entries = [f'"{name}": {change}' for name, change in changes.items() if name not in self._hidden]
        arguments = ['description="..."'] if self.needs_description else []
        if entries:
            arguments.append("parameters={" + ", ".join(entries) + "}")
        if self._hidden:
            arguments.append("hide=[" + ", ".join(f'"{name}"' for name in self._hidden) + "]")
        return arguments
