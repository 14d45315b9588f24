"""Says in a description what a provider's schema cannot say.

Each note is one line at the end of the description. Saved schemas hold these words, so they must not change.
"""

import json
from typing import Any

from toolkit.providers.wire import Json

PATTERN = "Must match the regular expression "
ONE_OF = "Must fit exactly one of these choices."
ORIGINAL_NAME = "Original name: "
ROOT_RULES = "The arguments must also fit this JSON Schema: "
ABOUT_ARGUMENTS = "\n\nAbout the arguments:\n"  # in a tool's description, before that of its parameters
WHOLE_SCHEMA = "JSON Schema: "  # of a value that is sent as JSON text
AS_STRING = "Write the JSON {} as a string."
DEFINED_AS = " is "  # between a `$ref` and its definition


def quote(schema: Any) -> str:
    return json.dumps(schema, ensure_ascii=False, separators=(",", ":"), default=str)


def join_lines(*lines: object) -> str:
    return "\n".join(str(line) for line in lines if line)


def add_note(schema: Json, note: str) -> None:
    schema["description"] = join_lines(schema.get("description"), note)


def note_rules(schema: Json, rules: Json) -> None:
    """Add a note for keywords that have been taken out of a schema."""
    rules = dict(rules)
    if "pattern" in rules and str(rules["pattern"]).isprintable():
        add_note(schema, f"{PATTERN}{rules.pop('pattern')}")  # JSON would double its backslashes
    if rules:
        add_note(schema, quote(rules))
