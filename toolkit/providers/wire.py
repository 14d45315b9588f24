"""What the wire formats share."""

import json
import re
from typing import Any, Literal, NamedTuple

from toolkit.errors import Problem

Json = dict[str, Any]

ABSENT = object()
COMBINATORS = frozenset({"anyOf", "oneOf", "allOf"})


class Rules(NamedTuple):
    """What a provider demands of the tools in a request."""

    dialect: Literal["openai", "anthropic"] | None = None
    max_strict_tools: int | None = None
    not_at_root: frozenset[str] = frozenset()
    parameter_name: str | None = None
    group: str | None = None  # the key under which all tools form one entry

    def problems(self, tool: str, parameters: Json, format: str) -> list[Problem]:
        found = []
        if not self.not_at_root.isdisjoint(parameters):
            keyword = min(self.not_at_root.intersection(parameters))
            message = f"Tool '{tool}' has '{keyword}' at the top of its schema, which {format!r} rejects."
            found.append(Problem(message, "Put that part of the schema under a parameter.", tool))
        if self.parameter_name:
            for name in parameters.get("properties", ()):
                if not re.fullmatch(self.parameter_name, name):
                    message = f"Parameter {name!r} in tool '{tool}' has a name that {format!r} rejects."
                    found.append(Problem(message, f"Use a name that matches {self.parameter_name}.", tool))
        return found


def get(value: object, key: str, default: object = None) -> Any:
    """Read one field of an SDK's object, or of its dict form."""
    return value.get(key, default) if isinstance(value, dict) else getattr(value, key, default)


def named(name: str, description: str) -> Json:
    return {"name": name, "description": description} if description else {"name": name}


def not_blank(text: str, ok: bool) -> str:
    """Claude rejects an empty error, and text that is only white space."""
    if text.isspace():
        return json.dumps(text)
    return text or ("" if ok else "Error")
