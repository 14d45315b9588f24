"""Works out what a request offers for each tool: its fitted schema, strict or not."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from pydantic_core import to_jsonable_python

from toolkit.errors import Problem, ToolDefinitionError
from toolkit.providers.common_subset import needs_no_fitting
from toolkit.providers.notes import ABOUT_ARGUMENTS
from toolkit.providers.wire import Json, Rules, Strict
from toolkit.schema.walk import subschemas

if TYPE_CHECKING:
    from toolkit.providers.strict import StrictForm
    from toolkit.tool import Tool

_REF = re.compile(r"#/\$defs/([\w.-]+)", re.ASCII)
# Each tool's schema in each dialect so far. It is by validator, which the renamed copies of a tool share.
_cache: WeakKeyDictionary[object, dict[str, Any]] = WeakKeyDictionary()


class Offer(NamedTuple):
    name: str
    description: str
    parameters: Json  # a fresh copy
    strict: bool


def offers(tools: list["Tool"], format: str, rules: Rules, strict: Strict) -> list[Offer]:
    """Raises `ToolDefinitionError` only with `strict=True`."""
    strict_schemas = _strict_schemas(tools, format, rules, strict)
    definitions: Json = {}
    memo: dict[Any, Any] = {}  # for the work on definitions that the tools share
    made = []
    for tool, strict_schema in zip(tools, strict_schemas, strict=True):
        parameters = to_jsonable_python(strict_schema or _fitted(tool, rules.dialect, memo))
        if "$defs" in parameters:
            _keep_definitions_apart(tool.name, parameters, definitions)
        description = tool.description
        if rules.dialect == "ollama" and "description" in parameters:  # its client would drop it there
            description += ABOUT_ARGUMENTS + parameters.pop("description")
        made.append(Offer(tool.name, description, parameters, strict_schema is not None))
    return made


def _keep_definitions_apart(tool: str, schema: Json, offered: Json) -> None:
    """Rename a tool's definitions, in place, if another tool has `offered` something else under such a name.

    llama.cpp makes one grammar of all the tools, where the first definition of a name wins silently.
    """
    own = schema["$defs"]
    if any(offered.get(name, definition) != definition for name, definition in own.items()):
        # All of them, since one that reads the same may refer to one that does not.
        suffix = f"_{tool}"
        while any(name + suffix in offered for name in own):
            suffix += "_"

        def renamed(ref: re.Match[str]) -> str:
            return ref[0] + suffix if ref[1] in own else ref[0]

        schema["$defs"] = {name + suffix: definition for name, definition in own.items()}
        for node in subschemas(schema):
            for keyword in ("$ref", "description"):  # a note may quote a `$ref`
                if isinstance(node.get(keyword), str):
                    node[keyword] = _REF.sub(renamed, node[keyword])
    offered.update(schema["$defs"])


def fitted_parameters(tool: "Tool") -> Json:
    """Give a fresh copy of a tool's schema, for a framework that may send it to any provider."""
    copy: Json = to_jsonable_python(_fitted(tool, "common"))
    return copy


def _fitted(tool: "Tool", dialect: str, memo: dict[Any, Any] | None = None) -> Json:
    known = _cache.setdefault(tool.validator, {})
    if dialect not in known:
        schema = tool.validator.schema
        if dialect == "ollama" or not needs_no_fitting(schema):
            from toolkit.providers.fit import fit  # most programs never need to load it

            schema = fit(schema, dialect, memo=memo)
        known[dialect] = schema
    fitted: Json = known[dialect]
    return fitted


def _strict_form(tool: "Tool", dialect: str) -> "StrictForm":
    from toolkit.providers.strict import make_strict

    validator = tool.validator
    known = _cache.setdefault(validator, {})
    if dialect not in known:
        null_is_a_value = validator.null_clears or any(validator.variant_keys.values())
        known[dialect] = make_strict(validator.schema, dialect, null_is_a_value)
    form: StrictForm = known[dialect]
    return form


def _strict_schemas(tools: list["Tool"], format: str, rules: Rules, strict: Strict) -> list[Json | None]:
    """Give each tool's strict schema, or None where it is to be plain."""
    if strict and strict not in (True, "auto"):
        raise ValueError(f"'strict' must be True, False or 'auto', not {strict!r}.")
    if not strict or (strict == "auto" and rules.strict_dialect is None):
        return [None] * len(tools)
    if rules.strict_dialect is None:
        raise ValueError(f"The {format!r} format has no strict mode.")
    forms = [_strict_form(tool, rules.strict_dialect) for tool in tools]
    if strict == "auto":
        from toolkit.providers.strict_dialects import STRICT_DIALECTS

        return STRICT_DIALECTS[rules.strict_dialect].within_request_limits([form.schema for form in forms])
    problems = [
        problem for tool, form in zip(tools, forms, strict=True) for problem in form.problems(tool.name)
    ]
    limit = rules.max_strict_tools
    if limit is not None and len(tools) > limit:
        name = tools[limit].name
        message = f"Tool '{name}' is the first past the {limit} strict tools that {format!r} takes."
        hint = "Offer fewer with registry.select() or registry.searchable()."
        problems.append(Problem(message, hint, name))
    if problems:
        raise ToolDefinitionError(*problems)
    return [form.schema for form in forms]
