"""Adapts a typed tool, by joining its parsed parameters anew."""

from collections.abc import Iterable
from contextlib import suppress

from pydantic_core import to_jsonable_python

from toolkit.adapt.plan import Adapted, Plan
from toolkit.define.adaptation import UNCHANGED, Param
from toolkit.define.invoke import Invoker
from toolkit.define.parameter import HINT_ERRORS, LEFT_TO_FUNCTION, ToolParameter, default_of, with_hint
from toolkit.define.provide import Provide, with_providers
from toolkit.schema.choices import Choices
from toolkit.validation.typed import TypedValidator


def adapt_typed(
    parameters: list[ToolParameter], earlier: Iterable[ToolParameter], invoker: Invoker, plan: Plan
) -> Adapted:
    offered, hidden = [], [*earlier]
    for parameter in parameters:
        change = plan.change_of(parameter.name)
        if isinstance(change, Provide):
            continue
        if change is not None and change is not UNCHANGED:
            parameter = _changed(parameter, change, plan)
        has_no_choices = parameter.choices is not None and not parameter.choices
        if change is not None and not has_no_choices:
            offered.append(parameter)
        elif not parameter.default:
            plan.refuse_required(parameter.name)
        elif parameter.default is not LEFT_TO_FUNCTION:
            hidden.append(parameter)
    plan.check_keys([each.key for each in offered])
    return TypedValidator(offered, hidden), with_providers(invoker, plan.providers), plan.problems


def _changed(parameter: ToolParameter, change: Param, plan: Plan) -> ToolParameter:
    name = parameter.name
    if change.type is not None:
        try:
            parameter = with_hint(parameter, change.type)
        except (NameError, *HINT_ERRORS):
            plan.refuse(name, f"is given a type that JSON cannot carry: {change.type!r}")
    default, choices = parameter.default, parameter.choices
    if change.choices is not None:
        choices = plan.choices(name, change.choices)
        if default and choices is not None and not _allows_default(choices, parameter):
            default = {}
    if choices:
        # New choices must be among those of an earlier adaptation, and a new type must take those.
        own = parameter.type
        schema = own.schema if change.type is not None else parameter.schema(own)
        if not plan.narrow(name, schema, choices, own.resolver()):
            choices = None
    key, description = change.name or parameter.key, change.description or parameter.description
    return parameter._replace(key=key, description=description, default=default, choices=choices)


def _allows_default(choices: Choices, parameter: ToolParameter) -> bool:
    """None stands for no value, and so is always allowed."""
    with suppress(TypeError, ValueError):  # it is made from the other arguments, or is no JSON
        default = to_jsonable_python(default_of(parameter))
        return default is None or choices.allow(default)
    return False
