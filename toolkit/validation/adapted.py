"""Validates the calls of a JSON Schema tool whose parameters `Tool.adapt` has changed.

A call is checked twice: as the model sent it, against the edited schema; and with the provided values,
against the original, since a rule about several parameters may depend on one that the model does not give.
"""

from copy import deepcopy
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from toolkit.context import ToolContext
from toolkit.define.invoke import Invoker
from toolkit.errors import ToolError
from toolkit.schema.types import Schema
from toolkit.validation.json_schema import JsonSchemaValidator
from toolkit.validation.messages import DOES_NOT_FIT, explain
from toolkit.validation.parse import exact_json
from toolkit.validation.validator import ArgumentError, ArgumentValidator


class AdaptedValidator(ArgumentValidator):
    """Takes the offered names, and gives the arguments under the tool's own.

    Args:
        original: The validator of the tool as it was first made.
        schema: What the model is offered.
        own_names: The own name of each offered parameter.
        defaults: Those of the hidden parameters, for approval rules to read.
    """

    is_typed = False

    def __init__(
        self,
        original: JsonSchemaValidator,
        schema: Schema,
        own_names: dict[str, str],
        defaults: dict[str, Any],
    ) -> None:
        self.original = original
        self.schema = schema
        self.own_names = own_names
        self.defaults = defaults
        self.null_clears = original.null_clears

    def validate_as_sent(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        arguments = self._edited.validate_as_sent(text, keys_may_repeat)
        return None if arguments is None else self._with_own_names(arguments)

    def validate_repaired(self, text: str) -> dict[str, Any] | list[ArgumentError]:
        outcome = self._edited.validate_repaired(text)
        return outcome if isinstance(outcome, list) else self._with_own_names(outcome)

    def _with_own_names(self, arguments: dict[str, Any]) -> dict[str, Any]:
        renamed = {self.own_names.get(key, key): value for key, value in arguments.items()}
        return renamed | deepcopy(self.defaults)

    @cached_property
    def _edited(self) -> JsonSchemaValidator:
        """Compiled at the first call, since a tool that is adapted for one request seldom gets one."""
        # A remote tool's schema is not copied, since it may share large parts with the rest of its API.
        return self.original.make_another((lambda: self.schema) if self.original.is_remote else self.schema)


class CheckingInvoker(Invoker):
    """Holds the whole arguments to the original schema, so that the function still gets one valid dict."""

    def __init__(
        self, inner: Invoker, validator: AdaptedValidator, provided: frozenset[str], tool: str
    ) -> None:
        self.inner: Invoker = inner.inner if isinstance(inner, CheckingInvoker) else inner
        self.is_async = inner.is_async
        self.is_local = inner.is_local
        self.contexts = inner.contexts
        self._original = validator.original
        self._keys = {name: key for key, name in validator.own_names.items()}
        self._hidden = frozenset(validator.defaults)
        self._provided = provided
        self._tool = tool

    def invoke(self, arguments: dict[str, Any], context: ToolContext[Any] | None) -> Any:
        # The original fills in a hidden default again, unless that breaks its own schema.
        whole = {name: value for name, value in arguments.items() if name not in self._hidden}
        whole |= {name: _as_json(whole[name]) for name in self._provided}
        outcome = self._original.validate_repaired(exact_json(whole))
        if isinstance(outcome, list):
            raise self._failure(outcome)
        return self.inner.invoke(outcome, context)

    def _failure(self, errors: list[ArgumentError]) -> Exception:
        """The model hears only of its own arguments. No reason quotes a value."""
        shown = []
        for path, reason, _ in errors:
            name = str(path[0]) if path else None
            if name in self._provided:
                return ValueError(f"The value provided for '{name}' does not fit the schema: {reason}.")
            if name in self._keys:
                shown.append(ArgumentError((self._keys[name], *path[1:]), reason))
        return ToolError(explain(self._tool, shown or [ArgumentError((), DOES_NOT_FIT)]))


def _as_json(value: Any) -> Any:
    """pydantic would write a secret as asterisks."""
    return to_jsonable_python(value.get_secret_value() if hasattr(value, "get_secret_value") else value)
