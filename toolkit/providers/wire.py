"""What the wire formats share."""

import json
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Strict = bool | Literal["auto"]

ABSENT = object()


class Rules(NamedTuple):
    """What a provider demands of the tools in a request."""

    dialect: Literal["common", "gemini", "ollama"] = "common"  # the part of JSON Schema that it takes
    strict_dialect: Literal["openai", "anthropic"] | None = None
    max_strict_tools: int | None = None
    group: str | None = None  # the key under which all tools form one entry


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
