"""Reads a `discriminator`: which schemas a value may have, and the tag that says which one it is."""

from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from toolkit.integrations.openapi.document import Document, get, properties_of, required_in, types_of
from toolkit.schema.refs import reachable
from toolkit.schema.types import Schema, choices_in
from toolkit.schema.walk import UNIONS, under


class Variant(NamedTuple):
    node: Any  # as the document has it
    tag_rules: Schema  # to hold as well as the node's own
    is_base: bool = False  # it stands for its own rules alone, since its subtypes are variants too


class Discriminator:
    def __init__(self, document: Document, node: Schema) -> None:
        given = node["discriminator"]
        fields = given if isinstance(given, dict) else {"propertyName": given}  # Swagger has only the name
        self._document = document
        self.property = str(fields.get("propertyName"))
        self._default = self._named(fields.get("defaultMapping"))
        self._mapped: dict[int, list[str]] = defaultdict(list)  # the tags, by each target's id()
        for tag, name in get(fields, "mapping", dict[Any, Any]()).items():
            self._mapped[id(self._named(name))].append(str(tag))

    def _named(self, name: object) -> Any:
        """A mapping holds a schema's name, or a reference."""
        if not isinstance(name, str):
            return None
        by_name = self._document.find_target({"$ref": self._document.schema_ref(name)})
        return by_name or self._document.find_target({"$ref": name})

    def _target(self, reference: Any) -> Schema | None:
        target = self._document.find_target(reference) if isinstance(reference, dict) else None
        return target if isinstance(target, dict) else None

    def tag_rules(self, reference: Any, variants: list[Any], *, is_parent: bool = False) -> Schema | None:
        """Give the rules for a variant's tag, or None where its own rules allow none of its tags.

        Args:
            reference: The variant. Only a `$ref` has a tag.
            variants: The branches of the union, or the subtypes.
            is_parent: Whether it is the base of `variants`. It then has the tags that its `enum` has left.
        """
        target = self._target(reference)
        if target is None:
            return {}
        if target is self._default:
            others = self._tags_of_others(target, variants)
            return {"properties": {self.property: {"not": {"enum": others}}}} if others else {}
        all_of = self._document.all_of
        parts = all_of(target)
        declared = [it for part in parts for it in all_of(properties_of(part).get(self.property))]
        if not declared and any(part.get("additionalProperties") is False for part in parts):
            return {}
        if not types_of(declared) <= {"string", "null"}:  # a mapping's keys are text
            return {}
        tags = self._tags(reference)
        allowed = next((it for it in map(choices_in, declared) if isinstance(it, list)), None)
        if allowed is not None:
            tags = [tag for tag in tags if tag in allowed]
            if is_parent:
                taken = self._tags_of_others(target, variants)
                tags = [tag for tag in allowed if type(tag) is str and tag not in taken] or tags
        if not tags:
            return None
        rules: Schema = {} if tags == allowed else {"properties": {self.property: {"enum": tags}}}
        if not any(self.property in required_in(part) for part in parts):
            rules["required"] = [self.property]
        return rules

    def also_tags_subtypes_of(self, subtype: Schema) -> bool:
        """It does not where the subtype tells its own subtypes apart by another property."""
        if "discriminator" not in subtype:
            return True
        return Discriminator(self._document, subtype).property == self.property

    def _tags(self, reference: Any) -> list[str]:
        """A variant's tag is its name, unless the mapping gives it others."""
        target = self._target(reference)
        if target is None:
            return []
        if id(target) in self._mapped:
            return self._mapped[id(target)]
        own = target.get("x-discriminator-value") or target.get("x-ms-discriminator-value")
        name = unquote(reference["$ref"].rpartition("/")[2]).replace("~1", "/").replace("~0", "~")
        return [own if isinstance(own, str) else name]

    def _tags_of_others(self, target: Schema, variants: list[Any]) -> list[str]:
        return [tag for each in variants if self._target(each) is not target for tag in self._tags(each)]


class Families:
    """A discriminator's variants are the branches of the union beside it, or else the subtypes by `allOf`."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._members: dict[int, set[int]] = {}

    def variants(self, node: Schema) -> list[Variant]:
        discriminator = Discriminator(self._document, node)
        if keyword := union_keyword(node):
            branches = node[keyword]
            return [Variant(each, discriminator.tag_rules(each, branches) or {}) for each in branches]

        subtypes = self._descendants(node, discriminator)
        references = [self._references[id(subtype)] for subtype in subtypes]
        variants = []
        for subtype, reference in zip(subtypes, references, strict=True):
            rules = discriminator.tag_rules(reference, references) or {}
            variants.append(Variant(reference, rules, discriminator.also_tags_subtypes_of(subtype)))
        own_rules = discriminator.tag_rules(self._references.get(id(node)), references, is_parent=True)
        if variants and own_rules:
            variants.append(Variant({}, own_rules))
        return variants

    def _descendants(self, base: Schema, discriminator: Discriminator) -> list[Schema]:
        """List the subtypes, at any depth, that a base's discriminator tells apart."""
        found = {id(base): base}
        waiting = self._subtypes[id(base)].copy()
        for subtype in waiting:
            if id(subtype) not in found:
                found[id(subtype)] = subtype
                if discriminator.also_tags_subtypes_of(subtype):
                    waiting += self._subtypes[id(subtype)]
        return [*found.values()][1:]

    def is_variant(self, schema: Schema, base: Schema) -> bool:
        """Say whether a schema that extends `base` is one of its variants, or a part of one."""
        keyword = union_keyword(base)
        if not keyword:
            return True
        if id(base) not in self._members:
            self._members[id(base)] = {id(part) for it in base[keyword] for part in self._document.all_of(it)}
        return id(schema) in self._members[id(base)]

    @cached_property
    def _references(self) -> dict[int, Schema]:
        return {id(schema): {"$ref": ref} for ref, schema in self._document.schemas.items()}

    @cached_property
    def _subtypes(self) -> dict[int, list[Schema]]:
        subtypes = defaultdict(list)
        for schema in self._document.schemas.values():
            for part in reachable(schema, lambda it: [*under(it, ["allOf"])])[1:]:
                if (base := self._document.find_target(part)) is not None:
                    subtypes[id(base)].append(schema)
        return subtypes


def union_keyword(node: Schema) -> str | None:
    return next((keyword for keyword in reversed(UNIONS) if isinstance(node.get(keyword), list)), None)
