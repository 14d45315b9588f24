"""However a result is nested, its text is JSON within the limit, and holds no excluded field."""

import json
from collections import OrderedDict, deque, namedtuple
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from random import Random
from types import MappingProxyType
from typing import Annotated, Any

import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, WrapSerializer, computed_field, model_serializer

from tests.tools import executor_of

SECRET = "plum"
Private = Annotated[str, Field(exclude=True)]
Row = namedtuple("Row", "v")


@dataclass
class Record:
    v: Any
    key: Private = SECRET


@pydantic.dataclasses.dataclass
class CheckedRecord:
    v: Any
    key: Private = SECRET


class Box[T](BaseModel):
    v: T
    key: Private = SECRET


class Typed(BaseModel):
    v: Record | None


class Extra(BaseModel):
    model_config = ConfigDict(extra="allow")


class Lazy(BaseModel):
    v: Iterable[Any]


class Wrapped(BaseModel):
    v: Annotated[Any, WrapSerializer(lambda value, write: write(value))]


class Computed(BaseModel):
    held: Any = Field(exclude=True)

    @computed_field
    def v(self) -> Any:
        return self.held


class Custom(BaseModel):
    held: Any

    @model_serializer
    def write(self):
        return {"v": self.held}


class Shape(BaseModel):
    model_config = ConfigDict(polymorphic_serialization=True)


class Square(Shape):
    v: Any
    key: Private = SECRET


class Drawing(BaseModel):
    v: Shape | None


async def stream(items):
    for item in items:
        yield item


# Each of these holds one value, and is written as {"v": value}.
OBJECTS = [
    *(Record, CheckedRecord, Row),
    *(lambda v, cls=cls: cls(v=v) for cls in (dict, OrderedDict, Box, Box[Any], Extra, Wrapped, Square)),
    *(lambda v, cls=cls: cls(held=v) for cls in (Computed, Custom)),
    lambda v: MappingProxyType({"v": v}),
    lambda v: RootModel[dict[str, Any]]({"v": v}),
]
TWO_OBJECTS = [lambda v: Typed(v=Record(v)), lambda v: Drawing(v=Square(v=v))]
LISTS = [list, tuple, deque, iter, stream, lambda items: (item for item in items), RootModel[list[Any]]]
LEAVES = [
    *((leaf, leaf) for leaf in (None, True, 0, 10**30, 0.1, "", 'é "\\\n' * 20, "x" * 300)),
    *((float("nan"), "NaN"), (Decimal("1.10"), "1.10"), (date(2030, 1, 2), "2030-01-02")),
]


def generate(random, depth):
    """Give a value, and the data that its JSON must hold."""
    kind = random.randrange(6) if depth else None
    if kind is None:
        return random.choice(LEAVES)
    if kind < 3:
        value, data = generate(random, depth - 1)
        if kind:
            return random.choice(OBJECTS)(value), {"v": data}
        return random.choice(TWO_OBJECTS)(value), {"v": {"v": data}}
    pairs = [generate(random, random.randrange(depth)) for _ in range(random.randrange(5))]
    values, data = [value for value, _ in pairs], [each for _, each in pairs]
    if kind == 3:
        return Lazy(v=values), {"v": data}
    return random.choice(LISTS)(values), data


def result_of(value, limit):
    def tool():
        return value

    return executor_of(tool, max_result_chars=limit).execute("tool")


@pytest.mark.parametrize("seed", range(4))
def test_a_whole_result_has_every_value_and_no_excluded_one(seed):
    random = Random(seed)
    for _ in range(100):
        value, data = generate(random, random.randint(1, 5))
        assert json.loads(result_of(value, 10**6).content) == data


@pytest.mark.parametrize("seed", range(4))
def test_a_cut_result_is_json_within_the_limit(seed):
    random = Random(seed)
    for _ in range(100):
        value, data = generate(random, random.randint(1, 5))
        limit = random.choice([random.randint(1, 120), 300, 1000])
        result = result_of(value, limit)
        assert result.ok
        assert len(result.content) <= limit
        assert SECRET not in result.content
        shown = json.loads(result.content)
        assert is_part(shown, data) or limit < len('"[cut]"')


def is_part(shown, data):
    """Say whether all that is shown is true, and a marker stands wherever something is left out."""
    if isinstance(shown, str) and "cut" in shown:
        return True
    if isinstance(shown, list) and isinstance(data, list):
        is_marked = bool(shown) and "[cut" in str(shown[-1])
        return (is_marked or len(shown) == len(data)) and all(map(is_part, shown, data, strict=False))
    if isinstance(shown, dict) and isinstance(data, dict):
        has_all_keys = shown.pop("[cut]", None) or shown.keys() == data.keys()
        return has_all_keys and all(is_part(value, data[key]) for key, value in shown.items())
    return shown == data
