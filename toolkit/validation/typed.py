"""Validates the arguments of a typed function: its parameters' types, joined into one pydantic validator."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from opcode import opmap
from typing import Any, NoReturn

from pydantic_core import (
    PydanticSerializationError,
    SchemaValidator,
    ValidationError,
    core_schema,
    from_json,
    to_json,
    to_jsonable_python,
)

from toolkit.define.parameter import ToolParameter
from toolkit.define.type_schema import ANY_TEXT, type_schema
from toolkit.schema.defaults import can_show
from toolkit.schema.types import SCALARS, Path, Schema, hide_null
from toolkit.validation.messages import broken_rule
from toolkit.validation.parse import finder, repeats_a_key
from toolkit.validation.validator import ArgumentError, ArgumentValidator

_CONVERTERS = frozenset({"function-before", "function-wrap"})
# With one of these, pydantic sees Python values, and in strict mode refuses a string for a date.
_GET_PYTHON_VALUES = _CONVERTERS | {"chain", "validated-default"}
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
    _validate: _Validate | None = None
    _needs_recheck: Callable[[str], bool] | None = None

    def __init__(self, parameters: list[ToolParameter], hidden: Sequence[ToolParameter] = ()) -> None:
        self.parameters = parameters
        self.hidden = hidden  # these always get their defaults
        properties: dict[str, Schema] = {}
        definitions: dict[str, Schema] = {}
        for position, parameter in enumerate(parameters, 1):
            own = parameter.type
            if definitions and any(definitions.get(name, it) != it for name, it in own.definitions):
                own = type_schema(parameter.hint, f"_{position}")  # another class of the same name came first
            definitions.update(own.definitions)
            properties[parameter.key] = _property(parameter, parameter.schema(own))
        self.schema = {
            "type": "object",
            "properties": properties,
            "required": [parameter.key for parameter in parameters if not parameter.default],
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
        try:
            try:
                return self._read(text, strict=True)
            except ValidationError:
                if self._features.isdisjoint(_GET_PYTHON_VALUES):
                    raise
                return self._read(text, strict=False)  # safe, since the repair pass has checked the types
        except ValidationError as error:
            return _argument_errors(error.errors(include_url=False, include_input=False), text)

    def validate_converted(self, text: str) -> dict[str, Any] | None:
        # A value that is converted has not been held to the choices.
        if not (self._features.isdisjoint(_CONVERTERS) or self._has_choices):
            with suppress(Exception):
                return self._read(text, strict=True)
        return None

    def merges_keys(self, keys: list[str], schema: Schema) -> bool:
        for names, validator in self._key_validators:
            if names == schema.get("propertyNames", {}):
                with suppress(Exception):  # a wrong key is named when the whole call is validated
                    if len(validator.validate_json(to_json(dict.fromkeys(keys)))) < len(keys):
                        return True
        return False

    def _read(self, text: str, strict: bool) -> dict[str, Any]:
        validate = self._validate or self._compile()
        extra = None if "extra-allowed" in self._features else "forbid"  # "forbid" would override "allow"
        arguments = validate(text, strict=strict, extra=extra)[0]
        return _with_lists(arguments) if "generator" in self._features else arguments

    def _compile(self) -> _Validate:
        """Join the validators at the first call, since most tools of a large catalog never get one."""
        types = [parameter.type for parameter in self.parameters]
        self._features = frozenset[str]().union(*(each.features for each in types))
        self.has_more_rules = bool(self._features)  # JSON's own types have none
        self.tries_every_branch = "untagged-classes" in self._features
        self._has_choices = any(parameter.choices for parameter in self.parameters)
        patterns = frozenset[str]().union(*(each.recheck for each in types))
        if self._has_choices:
            patterns = frozenset([ANY_TEXT])  # only the schema has them, and only the repair pass reads that
        if patterns:
            self._needs_recheck = finder("|".join(sorted(patterns)))
        shared = [*{core["ref"]: core for each in types for core in each.core_definitions}.values()]
        self._key_validators = []
        for names, key_core in (pair for each in types for pair in each.key_types):
            dict_core = core_schema.definitions_schema(core_schema.dict_schema(key_core), shared)
            self._key_validators.append((names, SchemaValidator(dict_core)))
        cores = {parameter.name: _hidden_field(parameter) for parameter in self.hidden}
        cores = {parameter.name: _core_field(parameter) for parameter in self.parameters} | cores
        joined = core_schema.model_fields_schema(cores, extra_behavior="forbid")
        validator = SchemaValidator(core_schema.definitions_schema(joined, shared), {"cache_strings": "keys"})
        self._validate = validator.validate_json
        return self._validate


def _property(parameter: ToolParameter, schema: Schema) -> Schema:
    described = schema | {"description": parameter.description}
    if "default" not in parameter.default:
        return described
    default = parameter.default["default"]
    if default is None:
        return hide_null(described)
    if type(default) not in SCALARS:
        try:
            default = to_jsonable_python(default, round_trip=True)
        except PydanticSerializationError, ValueError:
            return described
    return described | {"default": default} if can_show(default, schema) else described


def _core_field(parameter: ToolParameter) -> core_schema.ModelField:
    core: Any = parameter.type.core
    if core["type"] in ("list", "set", "frozenset"):
        core = core | {"fail_fast": True}  # or a million wrong items would each get an error
    if parameter.default:
        core = {"type": "default", "schema": core, **parameter.default}
        if "default_factory" in core:
            core.pop("default", None)  # it is there to be shown
    alias = None if parameter.key == parameter.name else parameter.key
    return core_schema.model_field(core, validation_alias=alias)


def _hidden_field(parameter: ToolParameter) -> core_schema.ModelField:
    """Make a field that takes no value. Its key is an odd one, since another parameter may take its name."""
    nothing = parameter.type._replace(core=core_schema.no_info_plain_validator_function(_refuse_value))
    return _core_field(parameter._replace(key=f"\0{parameter.name}", type=nothing))


def _refuse_value(value: object) -> NoReturn:
    raise ValueError("unknown name")


def _with_lists(value: Any) -> Any:
    """Put a list in each `Iterable` field of a model, where pydantic gives an iterator for one reading."""
    if isinstance(value, Iterator) and type(value).__name__ == "ValidatorIterator":
        value = list(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_with_lists, value))
    if isinstance(value, list | deque):
        for index, item in enumerate(list(value)):
            value[index] = _with_lists(item)
    elif isinstance(value, dict):
        value.update({key: _with_lists(member) for key, member in value.items()})
    elif is_dataclass(value):
        for field in fields(value):
            object.__setattr__(value, field.name, _with_lists(getattr(value, field.name, None)))
    elif hasattr(value, "__pydantic_fields_set__"):
        _with_lists(vars(value))
    return value


def _argument_errors(errors: list[Any], text: str) -> list[ArgumentError]:
    arguments = from_json(text)
    # Where one branch of a union had the right type, its error is the useful one, so it goes first.
    errors = sorted(errors[:_MAX_ERRORS], key=lambda error: error["type"].endswith("_type"))
    return [ArgumentError(_path(error["loc"], arguments), _reason(error)) for error in errors]


def _reason(error: Any) -> str:
    detail = next(iter(error.get("ctx", {}).values()), None)
    if error["type"] in _BOUNDS and isinstance(detail, int | float):
        return broken_rule(_BOUNDS[error["type"]], detail)  # in the words that a JSON Schema tool gets
    if isinstance(detail, BaseException) and not _is_deliberate(detail):
        return f"is not valid ({type(detail).__name__})"
    return str(error["msg"])


def _is_deliberate(error: BaseException) -> bool:
    """Say whether a validator raised an exception itself. One from a call inside it may quote a secret."""
    if (last := error.__traceback__) is None:
        return False
    frames = [last.tb_frame]
    while last.tb_next:
        last = last.tb_next
        frames.append(last.tb_frame)
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    own_frames = sum(not module.startswith("pydantic.") for module in modules)
    return own_frames <= 1 and last.tb_frame.f_code.co_code[last.tb_lasti] == opmap["RAISE_VARARGS"]


def _path(location: Path, value: Any) -> Path:
    """Keep the steps that lead through the arguments, and drop the labels of union branches."""
    path = []
    for step in location:
        is_key = isinstance(value, dict) and step in value
        is_index = isinstance(value, list) and step in range(len(value))
        if is_key or is_index:
            path.append(step)
            value = value[step]
    return tuple(path)
