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
        self._mapped: dict[int, list[str]] = defaultdict(list)
        for tag, name in get(fields, "mapping", dict[Any, Any]()).items():
            self._mapped[id(self._named(name))].append(str(tag))

    def _named(self, name: object) -> Any:
        """A mapping holds a schema's name, or a reference."""
        if not isinstance(name, str):
            return None
        by_name = self._document.find_target({"$ref": self._document.schema_ref(name)})
        return by_name or self._document.find_target({"$ref": name})

    def tag_rules(self, reference: Any, *, taken: list[str] | None = None) -> Schema | None:
        """Give the rules for a variant's tag, or None where the variant's own rules allow none of its tags.

        Args:
            reference: The variant. Only a `$ref` has a tag.
            taken: For a base type, the tags of its subtypes. It has those of its `enum` that are left.
        """
        target = self._document.find_target(reference) if isinstance(reference, dict) else None
        if not isinstance(target, dict):
            return {}
        if target is self._default:
            others = [tag for key, tags in self._mapped.items() if key != id(target) for tag in tags]
            return {"properties": {self.property: {"not": {"enum": others}}}} if others else {}
        parts = self._document.all_of(target)
        declared = [
            it for part in parts for it in self._document.all_of(properties_of(part).get(self.property))
        ]
        if not declared and any(part.get("additionalProperties") is False for part in parts):
            return {}
        if not types_of(declared) <= {"string", "null"}:  # a mapping's keys are text
            return {}
        tags = self.tags(reference, target)
        allowed = next((it for it in map(choices_in, declared) if isinstance(it, list)), None)
        if allowed is not None:
            left = [] if taken is None else [tag for tag in allowed if type(tag) is str and tag not in taken]
            tags = left or [tag for tag in tags if tag in allowed]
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

    def tags(self, reference: Schema, target: Schema) -> list[str]:
        own = target.get("x-discriminator-value") or target.get("x-ms-discriminator-value")
        name = unquote(reference["$ref"].rpartition("/")[2]).replace("~1", "/").replace("~0", "~")
        return self._mapped.get(id(target)) or [own if isinstance(own, str) else name]


class Families:
    """A discriminator's variants are the branches of the union beside it, or else the subtypes by `allOf`."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._members: dict[int, set[int]] = {}

    def variants(self, node: Schema) -> list[Variant]:
        discriminator = Discriminator(self._document, node)
        if keyword := union_keyword(node):
            return [Variant(branch, discriminator.tag_rules(branch) or {}) for branch in node[keyword]]

        variants, taken = [], []
        waiting, seen = self._subtypes[id(node)].copy(), {id(node)}
        for subtype in waiting:
            if id(subtype) in seen:
                continue
            seen.add(id(subtype))
            reference = self._references[id(subtype)]
            taken += discriminator.tags(reference, subtype)
            is_base = discriminator.also_tags_subtypes_of(subtype)
            variants.append(Variant(reference, discriminator.tag_rules(reference) or {}, is_base))
            if is_base:
                waiting += self._subtypes[id(subtype)]
        if variants and (own := discriminator.tag_rules(self._references.get(id(node)), taken=taken)):
            variants.append(Variant({}, own))
        return variants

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
