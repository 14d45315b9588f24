"""Validates the arguments of a typed function: its parameters' types, joined into one pydantic validator."""

from collections.abc import Callable
from typing import Any

from pydantic_core import (
    PydanticSerializationError,
    SchemaValidator,
    ValidationError,
    core_schema,
    from_json,
    to_jsonable_python,
)

from toolkit.define.parameter import ToolParameter
from toolkit.define.type_schema import type_schema
from toolkit.schema.defaults import can_show
from toolkit.schema.types import SCALARS, Path, Schema
from toolkit.validation.messages import broken_rule
from toolkit.validation.parse import finder, repeats_a_key
from toolkit.validation.validator import ArgumentError, ArgumentValidator

# With one of these, pydantic sees Python values, and in strict mode refuses a string for a date.
_LEAVES_JSON = frozenset({"function-before", "function-wrap", "chain", "validated-default"})
_BOUNDS = {  # pydantic's errors, and the JSON Schema keywords that they stand for
    "greater_than": "exclusiveMinimum",
    "greater_than_equal": "minimum",
    "less_than": "exclusiveMaximum",
    "less_than_equal": "maximum",
    "multiple_of": "multipleOf",
}
_MAX_ERRORS = 1000
_Validate = Callable[..., tuple[dict[str, Any], None, set[str]]]  # gives the values, and which were sent


class TypedValidator(ArgumentValidator):
    def __init__(self, parameters: list[ToolParameter]) -> None:
        self._parameters = parameters
        self._validate: _Validate | None = None
        self._needs_recheck: Callable[[str], bool] | None = None
        properties: dict[str, Schema] = {}
        definitions: dict[str, Schema] = {}
        for position, parameter in enumerate(parameters, 1):
            own = parameter.type
            if definitions and any(definitions.get(name, it) != it for name, it in own.definitions):
                own = type_schema(parameter.hint, f"_{position}")  # another class of the same name came first
            definitions.update(own.definitions)
            properties[parameter.key] = (
                own.schema | {"description": parameter.description} | _shown(parameter.default)
            )
        required = [parameter.key for parameter in parameters if not parameter.default]
        self.schema = {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }
        if definitions:
            self.schema["$defs"] = definitions

    def validate_as_sent(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        validate = self._validate or self._compile()
        if (needs_recheck := self._needs_recheck) and needs_recheck(text):
            return None
        try:
            arguments, _, given = validate(text, strict=True, extra="forbid")
        except Exception:  # a user's validator may raise on a value of the wrong type
            return None
        # Each key has a colon, so with no more colons than arguments, none is repeated.
        if keys_may_repeat and text.count(":") > len(given) and repeats_a_key(text, from_json(text)):
            return None
        return arguments

    def validate_repaired(self, text: str) -> dict[str, Any] | list[ArgumentError]:
        validate = self._validate or self._compile()
        # Lax mode is safe here, since the repair pass has checked the types.
        for strict in (True, False) if self._leaves_json else (True,):
            try:
                return validate(text, strict=strict, extra=self._extra)[0]
            except ValidationError as error:
                errors = error.errors(include_url=False, include_input=False)
        return _argument_errors(errors, text)

    def _compile(self) -> _Validate:
        """Join the validators at the first call, since most tools of a large catalog never get one."""
        types = [parameter.type for parameter in self._parameters]
        features = frozenset().union(*(own.features for own in types))
        self.tries_every_branch = "untagged-classes" in features
        self._leaves_json = not features.isdisjoint(_LEAVES_JSON)
        self._extra = None if "extra-allowed" in features else "forbid"  # "forbid" would override "allow"
        if patterns := frozenset().union(*(own.recheck for own in types)):
            self._needs_recheck = finder("|".join(sorted(patterns)))
        fields = {parameter.name: _core_field(parameter) for parameter in self._parameters}
        shared = {each["ref"]: each for own in types for each in own.core_definitions}
        joined = core_schema.definitions_schema(
            core_schema.model_fields_schema(fields, extra_behavior="forbid"), [*shared.values()]
        )
        self._validate = SchemaValidator(joined, {"cache_strings": "keys"}).validate_json
        return self._validate


def _core_field(parameter: ToolParameter) -> core_schema.ModelField:
    core: Any = parameter.type.core
    if core["type"] in ("list", "set", "frozenset"):
        core = core | {"fail_fast": True}  # or a million wrong items would each get an error
    if parameter.default:
        core = {"type": "default", "schema": core, **parameter.default}
        if "default_factory" in core:
            core.pop("default", None)  # it is there to be shown
    return core_schema.model_field(
        core, validation_alias=None if parameter.key == parameter.name else parameter.key
    )


def _shown(default: dict[str, Any]) -> Schema:
    value = default.get("default")
    if type(value) not in SCALARS:
        try:
            value = to_jsonable_python(value, round_trip=True)
        except (PydanticSerializationError, ValueError):
            return {}
    return {"default": value} if can_show(value) else {}


def _argument_errors(errors: list[Any], text: str) -> list[ArgumentError]:
    arguments = from_json(text)
    # Where one branch of a union had the right type, its error is the useful one, so it goes first.
    errors = sorted(errors[:_MAX_ERRORS], key=lambda error: error["type"].endswith("_type"))
    return [ArgumentError(_path(error["loc"], arguments), _reason(error)) for error in errors]


def _reason(error: Any) -> str:
    """Word a bound as for a tool from JSON Schema."""
    limit = next(iter(error.get("ctx", {}).values()), None)
    if error["type"] in _BOUNDS and isinstance(limit, int | float):
        return broken_rule(_BOUNDS[error["type"]], limit)
    return str(error["msg"])


def _path(location: Path, value: Any) -> Path:
    """Keep the steps that lead through the arguments, and drop the labels of union branches."""
    path = []
    for step in location:
        if step in (
            value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        ):
            path.append(step)
            value = value[step]
    return tuple(path)
