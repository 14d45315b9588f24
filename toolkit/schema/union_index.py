"""Finds the branches of a union that may take a case's values, without a look at every branch."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from toolkit.schema.cases import Case, CaseSplitter
from toolkit.schema.types import SCALARS, ValueSet
from toolkit.schema.walk import UNIONS, subschemas


class Summary(NamedTuple):
    """What tells the values of one case from those of another."""

    kind: str
    literal: str | None
    tags: dict[str, ValueSet]
    required: set[str]
    allowed_keys: set[str] | None

    @staticmethod
    def of(case: Case, splitter: CaseSplitter) -> "Summary":
        return Summary(case.kind, case.literal, splitter.tags_of(case), case.required(), case.allowed_keys())

    def may_overlap(self, other: "Summary") -> bool:
        if self.kind != other.kind:
            return False
        if self.literal and other.literal:
            return self.literal == other.literal
        for name in self.required | other.required:
            if any(keys is not None and name not in keys for keys in (self.allowed_keys, other.allowed_keys)):
                return False
            own_tag, other_tag = self.tags.get(name), other.tags.get(name)
            if own_tag and other_tag and own_tag.keys().isdisjoint(other_tag):
                return False
        return True


class UnionIndex:
    """Each index below lists cases of the branches, by their place in `_cases`."""

    def __init__(self, branches: list[Any], splitter: CaseSplitter) -> None:
        self._branches = branches
        self._cases: list[tuple[int, Summary]] = []  # each with its branch's number
        self._by_literal: dict[str, list[int]] = defaultdict(list)
        self._by_kind: dict[str, list[int]] = defaultdict(list)
        self._open_by_kind: dict[str, list[int]] = defaultdict(list)  # those that are not one literal
        self._by_feature: dict[Hashable, list[int]] = defaultdict(list)
        # Objects: by a tag's name and choice, by a tag's name, by a key if they allow only listed ones.
        self._by_tag: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._with_tag: dict[str, set[int]] = defaultdict(set)
        self._by_allowed_key: dict[str, list[int]] = defaultdict(list)
        self._any_keys: list[int] = []
        self._without_tag: dict[str, list[int]] = {}  # filled as it is needed
        for number, branch in enumerate(branches):
            for case in splitter.cases([branch]):
                self._add(number, case, Summary.of(case, splitter))

    def _add(self, number: int, case: Case, summary: Summary) -> None:
        place = len(self._cases)
        self._cases.append((number, summary))
        self._by_kind[case.kind].append(place)
        if case.literal:
            self._by_literal[case.literal].append(place)
        else:
            self._open_by_kind[case.kind].append(place)
            for feature in _features(case):
                self._by_feature[feature].append(place)
        if case.kind != "object":
            return
        for name, choices in summary.tags.items():
            self._with_tag[name].add(place)
            for text in choices:
                self._by_tag[name, text].append(place)
        for name in summary.allowed_keys or ():
            self._by_allowed_key[name].append(place)
        if summary.allowed_keys is None:
            self._any_keys.append(place)

    def candidates(self, case: Case, summary: Summary) -> Iterator[Any]:
        """Yield, once each, the branches that may share a value with a case. The most alike come first."""
        seen = set()
        for place in chain(self._most_alike(case), *self._shortlist(summary)):
            number, other = self._cases[place]
            if number not in seen and summary.may_overlap(other):
                seen.add(number)
                yield self._branches[number]

    def _most_alike(self, case: Case) -> list[int]:
        """List the cases that share this one's rarest feature, if they are few enough to be worth a try."""
        features = () if case.literal else _features(case)
        sharing = [self._by_feature[each] for each in features if each in self._by_feature]
        return min(sharing, key=len, default=[])[:10]

    def _shortlist(self, summary: Summary) -> list[list[int]]:
        """Give lists that together hold every case that may overlap, and as few others as can be."""
        if summary.literal:
            return [self._by_literal[summary.literal], self._open_by_kind[summary.kind]]
        everything = self._by_kind[summary.kind]
        size, shortlist, tag = len(everything), [everything], None
        for name in sorted(summary.required):
            with_key = [self._by_allowed_key[name], self._any_keys]
            if (count := sum(map(len, with_key))) < size:
                size, shortlist, tag = count, with_key, None
            if name in summary.tags:
                with_choice = [self._by_tag[name, text] for text in summary.tags[name]]
                untagged = len(everything) - len(self._with_tag[name])
                if (count := sum(map(len, with_choice)) + untagged) < size:
                    size, shortlist, tag = count, with_choice, name
        if tag is None:
            return shortlist
        if tag not in self._without_tag:
            self._without_tag[tag] = [place for place in everything if place not in self._with_tag[tag]]
        return [*shortlist, self._without_tag[tag]]


def _features(case: Case) -> list[Hashable]:
    """List the property names and simple keywords within a case's own schemas, which an edit mostly keeps."""
    features: list[Hashable] = []
    own = [part for part in case.parts if part.keys().isdisjoint(UNIONS)]
    for node in subschemas(own):
        features += node.get("properties", ())
        features += [pair for pair in node.items() if type(pair[1]) in SCALARS]
        features += [("const", each) for each in node.get("enum", ())[:1] if type(each) in SCALARS]
    return [(case.kind, feature) for feature in dict.fromkeys(features)]
