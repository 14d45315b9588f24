"""Adapts a typed tool, by joining its parsed parameters anew."""

from collections.abc import Iterable

from pydantic_core import to_jsonable_python

from toolkit.adapt.plan import Adapted, Plan
from toolkit.define.adaptation import UNCHANGED, Param
from toolkit.define.invoke import Invoker
from toolkit.define.parameter import LEFT_TO_FUNCTION, UNUSABLE, ToolParameter, default_of, with_hint
from toolkit.define.provide import Provide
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
        if change is not None and parameter.choices != []:
            offered.append(parameter)
        elif not parameter.default:
            plan.refuse_required(parameter.name)
        elif parameter.default is not LEFT_TO_FUNCTION:
            hidden.append(parameter)
    plan.check_keys([each.key for each in offered])
    return TypedValidator(offered, hidden), plan.with_providers(invoker), plan.problems


def _changed(parameter: ToolParameter, change: Param, plan: Plan) -> ToolParameter:
    name = parameter.name
    if change.type is not None:
        try:
            parameter = with_hint(parameter, change.type)
        except (NameError, *UNUSABLE):
            plan.refuse(name, f"is given a type that JSON cannot carry: {change.type!r}")
    default, values = parameter.default, parameter.choices
    if change.choices is not None:
        values = plan.choices(name, change.choices)
        if values is not None and not _allows_default(Choices(values), parameter):
            default = {}
    if values:
        resolver = parameter.type.resolver()
        plan.narrow(name, parameter.schema(), Choices(values), resolver)
    description = change.description or parameter.description
    return parameter._replace(
        key=change.name or parameter.key, description=description, default=default, choices=values
    )


def _allows_default(choices: Choices, parameter: ToolParameter) -> bool:
    """None stands for no value, and so is always allowed."""
    try:
        default = to_jsonable_python(default_of(parameter))
    except (
        LookupError,
        TypeError,
        ValueError,
    ):  # there is none, it needs the other arguments, or it is no JSON
        return False
    return default is None or choices.allow(default)
