"""Adapts a tool from JSON Schema, MCP or OpenAPI, by editing its schema."""

from functools import partial
from typing import Any

from toolkit.adapt.plan import Adapted, Plan
from toolkit.define.adaptation import Adaptation
from toolkit.define.invoke import Invoker
from toolkit.define.provide import Provide, ProvidingInvoker, with_providers
from toolkit.errors import Problem
from toolkit.schema.choices import Choices
from toolkit.schema.edit import edit_properties, without_unused_definitions
from toolkit.schema.refs import RefResolver
from toolkit.schema.types import Schema, any_of
from toolkit.schema.walk import FOR_ITSELF, lists_every_key, names_in, refs_in, required_by
from toolkit.validation.adapted import AdaptedValidator, CheckingInvoker
from toolkit.validation.json_schema import JsonSchemaValidator
from toolkit.validation.validator import ArgumentValidator


def adapt_schema(
    validator: ArgumentValidator, invoker: Invoker, adaptation: Adaptation, tool: str
) -> Adapted:
    keys = validator.resolver.property_names(validator.schema)
    if isinstance(validator, AdaptedValidator):
        original, own_names, defaults = validator.original, validator.own_names, validator.defaults
    elif isinstance(validator, JsonSchemaValidator):
        original, own_names, defaults = validator, {key: key for key in keys}, {}
    else:
        return validator, invoker, [Problem(f"The parameters of tool '{tool}' cannot be changed.")]
    plan = Plan(adaptation, {name: name for name in own_names.values()} | own_names, invoker, tool)

    edit = _SchemaEdit(validator.resolver, plan, is_closed=adaptation.only is not None)
    for key, name in own_names.items():
        edit.add(key, name)
    plan.check_keys([key for key in edit.rename.values() if key is not None])
    if plan.problems:
        return validator, invoker, plan.problems

    offered = {key: own_names[old] for old, key in edit.rename.items() if key is not None}
    defaults = defaults if original.is_remote else defaults | edit.hidden_defaults
    adapted = AdaptedValidator(original, edit.schema(), offered, defaults)
    providers = plan.providers
    if isinstance(invoker, ProvidingInvoker):
        providers = {**invoker.providers, **providers}
        invoker = invoker.inner
    invoker = CheckingInvoker(invoker, adapted, frozenset(providers), tool)
    return adapted, with_providers(invoker, providers), plan.problems


class _SchemaEdit:
    """Collects the changes to a schema's properties. Several of its parts may declare the same one."""

    def __init__(self, resolver: RefResolver, plan: Plan, *, is_closed: bool) -> None:
        self.rename: dict[str, str | None] = {}  # of every property; None removes it
        self.hidden_defaults: dict[str, Any] = {}
        self._resolver = resolver
        self._plan = plan
        self._is_closed = is_closed  # whether to refuse unlisted keys, which could bypass a change
        self._parts = resolver.possible_for(resolver.root)
        self._certain = resolver.certain_for(resolver.root)
        self._given: list[str] = []
        self._descriptions: dict[str, str] = {}
        self._choices: dict[str, Choices] = {}
        self._now_required: list[str] = []

    def add(self, key: str, name: str) -> None:
        change = self._plan.change_of(name)
        if change is None:
            self._hide(key, name)
        elif isinstance(change, Provide):
            self.rename[key] = None
            self._given.append(key)
        else:
            self.rename[key] = change.name or key
            if change.description:
                self._descriptions[key] = change.description
            if change.type is not None:
                hint = "Narrow it with 'choices'."
                self._plan.refuse(name, "has a JSON Schema, and so takes no 'type'", hint)
            choices = None if change.choices is None else self._plan.choices(name, change.choices)
            if choices is not None:
                self._narrow(key, name, choices)
        self._is_closed |= self.rename[key] != key or key in self._choices

    def _hide(self, key: str, name: str) -> None:
        self.rename[key] = None
        if key in self._now_required or key in required_by(self._certain):
            self._plan.refuse_required(name)
        for default in self._defaults(key, self._certain):
            self.hidden_defaults.setdefault(name, default)

    def _narrow(self, key: str, name: str, choices: Choices) -> None:
        if not all(each is None or choices.allow(each) for each in self._defaults(key, self._parts)):
            self._now_required.append(key)
        if not choices:
            return self._hide(key, name)
        self._choices[key] = choices

    def _defaults(self, key: str, parts: list[Schema]) -> list[Any]:
        declared = [each for it in _declarations(key, parts) for each in self._resolver.possible_for(it)]
        return [each["default"] for each in declared if "default" in each]

    def schema(self) -> Schema:
        change = {
            key: partial(self._edit_property, key) for key in (*self._descriptions, *self._now_required)
        }
        schema = edit_properties(
            self._resolver, self.rename, change, given=self._given, close=self._is_closed
        )
        properties = schema["properties"] = dict(schema.get("properties", {}))
        for old, key in self.rename.items():
            if key is None:
                continue
            if old in self._descriptions and not _declarations(old, self._parts):
                properties[key] = self._edit_property(old, True)
            if old in self._choices:
                self._apply_choices(schema, key, self._choices[old])
            if old in self._now_required and key not in schema.get("required", ()):
                schema["required"] = [*schema.get("required", ()), key]
        if self._is_closed:
            _close(schema, [key for key in self.rename.values() if key is not None])
        return without_unused_definitions(schema)

    def _apply_choices(self, root: Schema, key: str, choices: Choices) -> None:
        """Narrow a declaration that always applies. Where only branches have one, add it to the root."""
        certain = RefResolver({}).all_of(root)  # the edit has copied in what its `$ref`s pointed to
        holder = next((part for part in certain if key in part.get("properties", ())), root)
        declared = holder["properties"].get(key)
        is_plain = declared is not None and not refs_in(declared)
        resolver = RefResolver({} if is_plain else root)  # indexing the whole schema takes longer
        if declared is None:
            declared = any_of(_declarations(key, resolver.possible_for(root)) or [{}])
        holder["properties"][key] = self._plan.narrow(key, declared, choices, resolver)

    def _edit_property(self, key: str, schema: Any) -> Any:
        if schema is False:
            return schema
        edited = {} if schema is True else dict(schema)
        if key in self._descriptions:
            edited["description"] = self._descriptions[key]
        if key in self._now_required:
            edited.pop("default", None)
        return edited


def _close(root: Schema, keys: list[str]) -> None:
    """Make a schema refuse every key but these."""
    if not root.keys().isdisjoint(FOR_ITSELF):
        parts = RefResolver(root).possible_for(root)
        if lists_every_key(parts) and set(names_in(parts)) == set(keys):
            return  # the validator refuses unlisted keys, and a union keeps its form
    for key in keys:
        root["properties"].setdefault(key, {})  # `additionalProperties` sees only the names beside it
    root["additionalProperties"] = False


def _declarations(key: str, parts: list[Schema]) -> list[Any]:
    return [part["properties"][key] for part in parts if key in part.get("properties", ())]
