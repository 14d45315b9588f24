"""The contract of a typed function: its parameters' shapes, joined into one schema and one validator."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from pydantic_core import (
    PydanticSerializationError,
    SchemaValidator,
    ValidationError,
    core_schema,
    from_json,
    to_jsonable_python,
)

from toolkit.define.contract import Contract, Mistake, Path, Schema
from toolkit.define.shapes import ANYTHING, Shape, shape_of
from toolkit.define.tidy import can_show

# After one of these, pydantic sees Python values, and in strict mode refuses a string for a date.
_LEAVES_JSON = frozenset({"function-before", "function-wrap", "chain"})
_MAX_MISTAKES = 1000


class Field(NamedTuple):
    """One parameter that the model fills."""

    name: str
    key: str  # its name in JSON
    hint: Any
    shape: Shape
    default: dict[
        str, Any
    ]  # `default` or `default_factory`, as pydantic takes them; empty where it is required
    description: str


class TypedContract(Contract):
    _validate: Callable[..., dict[str, Any]] | None = None
    _is_doubtful: Callable[[str], bool] | None = None

    def __init__(self, fields: list[Field]) -> None:
        self._fields = fields
        properties: dict[str, Schema] = {}
        definitions: dict[str, Schema] = {}
        for position, field in enumerate(fields, 1):
            shape = field.shape
            if definitions and any(definitions.get(name, it) != it for name, it in shape.definitions.items()):
                shape = shape_of(field.hint, f"_{position}")  # another class of the same name came first
            definitions |= shape.definitions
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

    def accept(self, text: str) -> dict[str, Any] | None:
        validate = self._validate or self._compile()
        if self._is_doubtful and self._is_doubtful(text):
            return None
        try:
            return validate(text, strict=True, extra="forbid")
        except ValidationError:
            return None

    def validate(self, text: str) -> dict[str, Any] | list[Mistake]:
        validate = self._validate or self._compile()
        try:
            try:
                return validate(text, strict=True, extra=self._extra)
            except ValidationError:
                if not self._leaves_json:
                    raise
                return validate(
                    text, strict=False, extra=self._extra
                )  # the repair pass has checked the types
        except ValidationError as error:
            return _mistakes(
                error.errors(include_url=False, include_context=False, include_input=False), text
            )

    def _compile(self) -> Callable[..., dict[str, Any]]:
        """Join the validators at the first call, since most tools of a large catalog never get one."""
        shapes = [field.shape for field in self._fields]
        features = frozenset().union(*(shape.features for shape in shapes))
        self._leaves_json = not features.isdisjoint(_LEAVES_JSON)
        self._extra = None if "extra-allowed" in features else "forbid"  # "forbid" would override "allow"
        if doubts := frozenset().union(*(shape.doubts for shape in shapes)):
            self._is_doubtful = _matcher(doubts)
        fields = {field.name: _core_field(field) for field in self._fields}
        shared = {each["ref"]: each for shape in shapes for each in shape.core_definitions}
        joined = core_schema.typed_dict_schema(fields, extra_behavior="forbid")
        self._validate = SchemaValidator(
            core_schema.definitions_schema(joined, [*shared.values()])
        ).validate_json
        return self._validate


def _core_field(field: Field) -> core_schema.TypedDictField:
    core: Any = field.shape.core
    if field.default:
        core = {"type": "default", "schema": core, "copy_default": True, **field.default}
    return core_schema.typed_dict_field(core, required=not field.default, validation_alias=field.key)


def _shown(default: dict[str, Any]) -> Schema:
    value = default.get("default")
    if not (value is None or type(value) in (str, int, bool)):
        try:
            value = to_jsonable_python(value)
        except (PydanticSerializationError, ValueError):
            return {}
    return {"default": value} if can_show(value) else {}


@cache
def _matcher(doubts: frozenset[str]) -> Callable[[str], bool]:
    """Borrow pydantic's regular expressions, which scan twenty times faster than `re`."""
    if ANYTHING in doubts:
        return lambda text: True
    return SchemaValidator(core_schema.str_schema(pattern="|".join(doubts))).isinstance_python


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
