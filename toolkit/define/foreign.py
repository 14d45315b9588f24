"""The contract of a tool whose JSON Schema was written elsewhere."""

from typing import Any

from pydantic_core import from_json, to_json

from toolkit.define.contract import Contract, Mistake
from toolkit.errors import ToolDefinitionError, needs_extra


class ForeignContract(Contract):
    def __init__(self, name: str, parameters: Any, *, fill_defaults: bool) -> None:
        with needs_extra("jsonschema"):
            import jsonschema_rs
        self.schema = {"type": "object", "properties": {}} | from_json(
            parameters if isinstance(parameters, str) else to_json(parameters or {})
        )
        try:
            self._validator = jsonschema_rs.validator_for(self.schema, offline=True)
        except ValueError as error:
            raise ToolDefinitionError(f"Tool '{name}' has a broken schema.") from error

    def accept(self, text: str) -> dict[str, Any] | None:
        try:
            arguments = from_json(text, allow_inf_nan=False)
        except ValueError:
            return None
        return arguments if self._validator.is_valid(arguments) else None

    def validate(self, text: str) -> dict[str, Any] | list[Mistake]:
        arguments: dict[str, Any] = from_json(text)
        errors = self._validator.iter_errors(arguments)
        return [Mistake(tuple(it.instance_path), f"breaks '{it.kind.name}'") for it in errors] or arguments
