"""Reads a JSON or YAML file as JSON data."""

import json
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml
from yaml.composer import Composer

_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


def read_file(path: Path) -> Any:
    try:
        data = path.read_bytes()
        return json.loads(data) if path.suffix.lower() == ".json" else yaml.load(data, _Loader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{str(path)!r} cannot be read as JSON or YAML: {error}") from None


class _Loader(Composer, yaml.CSafeLoader):
    """OpenAPI's YAML is 1.2 with text keys, where PyYAML would make `no` false and `2030-01-01` a date.

    The composer is the one in Python, which raises on deep nesting where the one in C would crash.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + kind, re.compile(rf"(?:{form})\Z")) for kind, form in _PLAIN_SCALARS.items()]
    }

    def __init__(self, data: bytes) -> None:
        yaml.CSafeLoader.__init__(self, data)
        Composer.__init__(self)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # Each key is kept once, or merges of merges would double at each step.
        pairs = {str(self.construct_scalar(key)): (key, value) for key, value in node.value}
        node.value = [(yaml.ScalarNode(_TAG + "str", name), value) for name, (_, value) in pairs.items()]
