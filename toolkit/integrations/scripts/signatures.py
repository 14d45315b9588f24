"""Tools as Python functions: their names, their signatures for the model, and stubs for the type checker."""

import json
import keyword
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from toolkit.integrations.scripts.hints import InlineHints, StubHints, fields_of, notes_on, shortened
from toolkit.schema.refs import RefResolver
from toolkit.schema.walk import lists_every_key
from toolkit.tool import Tool

# What stubs and the sandbox's own code need.
_RESERVED = {
    *("Any", "Literal", "Mapping", "NotRequired", "Sequence", "TypedDict"),
    *("asyncio", "print", "bool", "dict", "float", "int", "list", "str", "tuple", "type"),
    *("_call", "_json", "_start", "_not_awaited"),
}
_MAX_DESCRIPTION_CHARS = 2_000


def python_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """Map a Python name to each of some names. One that is a Python name already stays as it is."""
    names, taken = list(names), {*keyword.kwlist, "__debug__", *reserved}
    stays = {name for name in names if name.isascii() and name.isidentifier()} - taken
    taken |= stays
    fitted = {}
    for name in names:
        candidate = name
        if name not in stays:
            stem = "_".join(re.findall("[A-Za-z0-9]+", name)) or "name"
            stem = f"_{stem}" if stem[0].isdigit() else stem
            candidates = (stem + suffix for suffix in _suffixes())
            candidate = next(each for each in candidates if each not in taken)
            taken.add(candidate)
        fitted[candidate] = name
    return fitted


def _suffixes() -> Iterable[str]:
    yield from ("", "_")
    yield from (f"_{number}" for number in count(2))


class Functions:
    """The tools that a script can call, by their Python names."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        callable_names = [name for name, tool in tools.items() if not tool.invoker.is_script]
        self.tools = {python: tools[name] for python, name in python_names(callable_names, _RESERVED).items()}
        self._names = {tool.name: python for python, tool in self.tools.items()}

    def signatures(self, tools: list[Tool]) -> str:
        known = [tool for tool in tools if tool.name in self._names]
        return "\n".join(signature_of(tool).for_model(self._names[tool.name]) for tool in known)

    def all_signatures(self, limit: int) -> str | None:
        """Give None as soon as they pass the limit, so that a large catalog costs little."""
        texts = []
        for name, tool in self.tools.items():
            texts.append(signature_of(tool).for_model(name))
            if (limit := limit - len(texts[-1]) - 1) < 0:
                return None
        return "\n".join(texts)

    def named_in(self, code: str) -> list[str]:
        return [word for word in dict.fromkeys(re.findall(r"\w+", code)) if word in self.tools]

    def stubs(self, names: list[str]) -> str:
        imports = "from typing import Any, Literal, Mapping, NotRequired, Sequence, TypedDict\n"
        return imports + "".join(signature_of(self.tools[name]).for_checker(name) for name in names)


class Signature:
    """One tool's parameters, the required ones first, under Python names."""

    def __init__(self, tool: Tool) -> None:
        self._description = tool.description
        self._returns = tool.returns
        self._resolver = resolver = tool.validator.resolver
        self._fields = fields_of(resolver, resolver.root)
        keys = sorted(self._fields, key=lambda key: not self._fields[key].is_required)
        self._keys = python_names(keys, ["others"])
        self._is_open = not lists_every_key(resolver.possible_for(resolver.root))

    def arguments(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """Give a call's arguments under the tool's own names, or raise `TypeError`."""
        if len(positional) > len(self._keys):
            raise TypeError(f"it takes {len(self._keys)} arguments, and got {len(positional)}")
        arguments = dict(zip(self._keys.values(), positional, strict=False))
        for name, value in keywords.items():
            if (key := self._keys.get(name, name)) in arguments:
                raise TypeError(f"it got two values for '{name}'")
            arguments[key] = value
        return arguments

    def for_model(self, name: str) -> str:
        return f"async def {name}{self._for_model}"

    def for_checker(self, name: str) -> str:
        definitions, signature = self._for_checker
        return f"{definitions}async def {name}{signature}: ...\n".replace(StubHints.PREFIX, f"_{name}_")

    @cached_property
    def _for_model(self) -> str:
        hints = InlineHints(self._resolver)
        parameters, lines = (
            [],
            [shortened(self._description, _MAX_DESCRIPTION_CHARS)] if self._description else [],
        )
        for name, key in self._keys.items():
            schema, is_required = self._fields[key]
            parameters.append(
                f"{name}: {hints.fitting(schema)}{'' if is_required else self._default(schema)}"
            )
            lines += notes_on(self._resolver, schema, name)
        returns = (
            InlineHints(RefResolver(self._returns), is_result=True).fitting(self._returns)
            if self._returns
            else "Any"
        )
        text = (
            "\n".join(lines)
            .replace("\\", "\\\\")
            .replace('"""', "'''")
            .replace("\n\n", "\n")
            .replace("\n", "\n    ")
        )
        body = f'\n    """{text}{" " * text.endswith(chr(34))}"""' if text else " ..."
        return f"({self._joined(parameters)}) -> {returns}:{body}"

    @cached_property
    def _for_checker(self) -> tuple[str, str]:
        definitions: list[str] = []
        hints, parameters = StubHints(self._resolver, definitions), []
        for name, key in self._keys.items():
            schema, is_required = self._fields[key]
            parameters.append(f"{name}: {hints.of(schema)}{'' if is_required else ' | None = ...'}")
        returns = "Any"
        if self._returns:
            returns = StubHints(RefResolver(self._returns), definitions, is_result=True).of(self._returns)
        return "".join(definitions), f"({self._joined(parameters)}) -> {returns}"

    def _joined(self, parameters: list[str]) -> str:
        return ", ".join([*parameters, "**others: Any"] if self._is_open else parameters)

    def _default(self, schema: Any) -> str:
        defaults = [part["default"] for part in self._resolver.all_of(schema) if "default" in part]
        return (
            f" = {defaults[0]!r}"
            if defaults and len(json.dumps(defaults[0], default=str)) <= 80
            else " = ..."
        )


_signatures: WeakKeyDictionary[Tool, Signature] = WeakKeyDictionary()


def signature_of(tool: Tool) -> Signature:
    """Made once for each tool, however many views it is in."""
    return _signatures.get(tool) or _signatures.setdefault(tool, Signature(tool))
