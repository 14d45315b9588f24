"""The contract of a typed function: its parameters' shapes, joined into one schema and one validator."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic_core import (
    PydanticSerializationError,
    SchemaValidator,
    ValidationError,
    core_schema,
    from_json,
    to_jsonable_python,
)

from toolkit.define.composed import shape_of
from toolkit.define.contract import SCALARS, Contract, Mistake, Path, Schema, finder
from toolkit.define.keys import KeyCounter, repeats_a_key
from toolkit.define.shapes import Shape, can_show

# With one of these, pydantic sees Python values, and in strict mode refuses a string for a date.
_LEAVES_JSON = frozenset({"function-before", "function-wrap", "chain", "validated-default"})
_VALIDATORS = frozenset({"function-before", "function-wrap", "function-after", "function-plain"})
_MAX_MISTAKES = 1000
_Validate = Callable[..., tuple[dict[str, Any], None, set[str]]]  # gives the values, and which were sent


class Field(NamedTuple):
    """One parameter that the model fills."""

    name: str
    key: str  # its name in JSON
    hint: Any
    shape: Shape
    default: dict[str, Any]  # the settings of pydantic's `default` schema; empty where it is required
    description: str


class TypedContract(Contract):
    def __init__(self, fields: list[Field]) -> None:
        self._fields = fields
        self._validate: _Validate | None = None
        self._is_doubtful: Callable[[str], bool] | None = None
        properties: dict[str, Schema] = {}
        definitions: dict[str, Schema] = {}
        for position, field in enumerate(fields, 1):
            shape = field.shape
            if definitions and any(definitions.get(name, it) != it for name, it in shape.definitions):
                shape = shape_of(field.hint, f"_{position}")  # another class of the same name came first
            definitions.update(shape.definitions)
            properties[field.key] = shape.schema | {"description": field.description} | _shown(field.default)
        required = [field.key for field in fields if not field.default]
        self.schema = {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }
        if definitions:
            self.schema["$defs"] = definitions

    def accept(self, text: str, keys_may_repeat: bool) -> dict[str, Any] | None:
        validate = self._validate or self._compile()
        if (is_doubtful := self._is_doubtful) and is_doubtful(text):
            return None
        try:
            arguments, _, given = validate(text, strict=True, extra="forbid")
        except Exception:  # a user's validator may trip over a value of the wrong type
            return None
        if keys_may_repeat and (colons := text.count(":")) > len(given):
            is_counted = colons <= self._keys.count(arguments, given)
            return arguments if is_counted or not repeats_a_key(text, from_json(text)) else None
        return arguments

    def validate(self, text: str) -> dict[str, Any] | list[Mistake]:
        validate = self._validate or self._compile()
        # Lax mode is safe here, since the repair pass has checked the types.
        for strict in (True, False) if self._leaves_json else (True,):
            try:
                return validate(text, strict=strict, extra=self._extra)[0]
            except ValidationError as error:
                errors = error.errors(include_url=False, include_context=False, include_input=False)
        return _mistakes(errors, text)

    def _compile(self) -> _Validate:
        """Join the validators at the first call, since most tools of a large catalog never get one."""
        shapes = [field.shape for field in self._fields]
        features = frozenset().union(*(shape.features for shape in shapes))
        self.tries_every_branch = "untagged-classes" in features
        self._leaves_json = not features.isdisjoint(_LEAVES_JSON)
        self._extra = None if "extra-allowed" in features else "forbid"  # "forbid" would override "allow"
        if doubts := frozenset().union(*(shape.doubts for shape in shapes)):
            self._is_doubtful = finder("|".join(sorted(doubts)))
        fields = {field.name: _core_field(field) for field in self._fields}
        # A user's validator may change any value, so what is in the values then says nothing of the text.
        self._keys = KeyCounter(fields if features.isdisjoint(_VALIDATORS) else {})
        shared = {each["ref"]: each for shape in shapes for each in shape.core_definitions}
        joined = core_schema.definitions_schema(
            core_schema.model_fields_schema(fields, extra_behavior="forbid"), [*shared.values()]
        )
        self._validate = SchemaValidator(joined, {"cache_strings": "keys"}).validate_json
        return self._validate


def _core_field(field: Field) -> core_schema.ModelField:
    core: Any = field.shape.core
    if core["type"] in ("list", "set", "frozenset"):
        core = core | {"fail_fast": True}  # or a million wrong items would each get an error
    if field.default:
        core = {"type": "default", "schema": core, **field.default}
        if "default_factory" in core:
            core.pop("default", None)  # it is there to be shown
    return core_schema.model_field(core, validation_alias=None if field.key == field.name else field.key)


def _shown(default: dict[str, Any]) -> Schema:
    value = default.get("default")
    if type(value) not in SCALARS:
        try:
            value = to_jsonable_python(value, round_trip=True)
        except (PydanticSerializationError, ValueError):
            return {}
    return {"default": value} if can_show(value) else {}


def _mistakes(errors: list[Any], text: str) -> list[Mistake]:
    arguments = from_json(text)
    # Where one branch of a union had the right type, its complaint is the one to hear, so it goes first.
    errors = sorted(errors[:_MAX_MISTAKES], key=lambda error: error["type"].endswith("_type"))
    return [Mistake(_path(error["loc"], arguments), error["msg"]) for error in errors]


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
