"""Changes a tool's parameters for `Tool.adapt`: hides, provides, renames, describes and narrows them.

A `Plan` says what happens to each parameter. A typed tool is then rebuilt from its parsed parameters, and a
JSON Schema is edited. Neither is compiled before its first call.
"""

from collections.abc import Mapping

from toolkit.adapt.plan import Adapted, Plan
from toolkit.adapt.typed import adapt_typed
from toolkit.define.adaptation import Adaptation, Param
from toolkit.define.invoke import Invoker
from toolkit.define.parameter import ToolParameter
from toolkit.define.provide import Provide
from toolkit.errors import Problem
from toolkit.validation.typed import TypedValidator
from toolkit.validation.validator import ArgumentValidator


def argument_problems(adaptation: Adaptation, tool: object) -> list[Problem]:
    """List what is wrong with the arguments of `Tool.adapt`, whatever its target is."""
    faults = []
    if not isinstance(adaptation.description, str | None):
        faults.append("a 'description' that is not text")
    if not isinstance(adaptation.parameters, Mapping):
        faults.append("'parameters' that are not a dict")
    else:
        for name, change in adaptation.parameters.items():
            if isinstance(change, Param):
                are_text = isinstance(change.name, str | None) and isinstance(change.description, str | None)
                if change.name == "" or not are_text:
                    faults.append(f"a Param for {name!r} whose name or description is not text")
            elif not isinstance(change, Provide):
                faults.append(f"a value for {name!r} in 'parameters' that is no Param or Provide")
    return [Problem(f"Tool {tool!r} is given {fault}.") for fault in faults]


def adapt_parameters(
    validator: ArgumentValidator, invoker: Invoker, adaptation: Adaptation, tool: str
) -> Adapted:
    """Adapt the parameters of a `Tool`, which are known by the names that its schema has."""
    if not (adaptation.parameters or adaptation.hide) and adaptation.only is None:
        return validator, invoker, []
    if isinstance(validator, TypedValidator):
        parameters = validator.parameters
        # A parameter that has an alias or a new name answers to its name in Python too.
        names = {each.name: each.name for each in parameters} | {each.key: each.name for each in parameters}
        return adapt_typed(parameters, validator.hidden, invoker, Plan(adaptation, names, invoker, tool))
    from toolkit.adapt.json_schema import adapt_schema  # it needs an extra

    return adapt_schema(validator, invoker, adaptation, tool)


def adapt_signature(
    parameters: list[ToolParameter], invoker: Invoker, adaptation: Adaptation, tool: str
) -> Adapted:
    """Adapt the parameters of a function, which were read with the same adaptation."""
    names = {each.name: each.name for each in parameters}
    # `parse_signature` has already applied the types and descriptions.
    rest = {
        name: change._replace(type=None, description=None) if isinstance(change, Param) else change
        for name, change in adaptation.parameters.items()
    }
    plan = Plan(adaptation._replace(parameters=rest), names, invoker, tool)
    return adapt_typed(parameters, [], invoker, plan)
