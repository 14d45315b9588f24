"""`tool.returns` describes the JSON that the model reads."""

import json
from collections import Counter, OrderedDict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from dataclasses import InitVar, dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, PlainSerializer, SecretStr, computed_field, field_serializer

from tests.tools import executor_of
from toolkit import File, Image, Tool

Color = Enum("Color", {"RED": "red"})
Shown = Annotated[int, PlainSerializer(str, return_type=str)]


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclass
class Account:
    name: Annotated[str, Field(serialization_alias="Name")]
    count: Shown = 1
    pin: Annotated[int, Field(exclude=True)] = 1234
    seed: InitVar[int] = 0
    total: int = field(init=False, default=2)


@dataclass
class Stamped:
    day: date

    @field_serializer("day")
    def ordinal(self, day) -> int:
        return day.toordinal()


class Order(BaseModel):
    id: int = Field(serialization_alias="orderId")
    count: Shown = 1
    key: str = Field("plum", exclude=True)
    note: str | None = Field(None, exclude_if=lambda note: note is None)
    at: Point = Point(1)
    parts: list["Order"] = []

    @computed_field
    def price(self) -> Decimal:
        return Decimal("1.10")


@dataclass
class Tree:
    kids: list["Tree"]


class Page[T](BaseModel):
    items: list[T]


class Row(TypedDict, total=False):
    day: date


async def later(value):
    return value


async def stream():
    yield 1


def executor_giving(hint, value=None):
    def tool():
        return value

    tool.__annotations__ = {"return": hint}
    return executor_of(tool)


def returns(hint):
    return executor_giving(hint).registry["tool"].returns


@pytest.mark.parametrize(
    ("hint", "make"),
    [
        (None, lambda: None),
        (int | None, lambda: 1),
        (Shown, lambda: 1),
        (list[Literal["a", 1]], lambda: ["a", 1]),
        (dict[int, Color], lambda: {1: Color.RED}),
        (Counter[int], lambda: Counter([1])),
        (OrderedDict[date, Decimal], lambda: OrderedDict({date(2030, 1, 2): Decimal("1E+3")})),
        (tuple[datetime, timedelta, UUID], lambda: (datetime(2030, 1, 2), timedelta(1), UUID(int=1))),
        (tuple[Path, bytes, SecretStr], lambda: (Path("a"), b"a", SecretStr("a"))),
        (set[Point], lambda: {Point(1)}),
        (deque[Row], lambda: deque([{"day": date(2030, 1, 2)}, {}])),
        (Account, lambda: Account("Ann")),
        (list[Tree], lambda: [Tree([Tree([])])]),
        (Stamped, lambda: Stamped(date(2030, 1, 2))),
        (Order, lambda: Order(id=1, parts=[Order(id=2, note="a")])),
        (Page[Point], lambda: Page[Point](items=[Point(1)])),
        (dict[str, Order | Point], lambda: {"a": Order(id=1), "b": Point(1)}),
        (tuple[Order, Point], lambda: (Order(id=1), Point(1))),
        (tuple[Point, Order], lambda: (Point(1), Order(id=1))),
        (Iterator[Point], lambda: iter([Point(1)])),
        (Iterable[int], lambda: range(2)),
        (Generator[int], lambda: (n for n in range(2))),
        (dict[str, Iterator[int]], lambda: {"a": iter([1])}),
        (dict[str, AsyncIterator[int]], lambda: {"a": stream()}),
        (AsyncIterator[int], stream),
        (Awaitable[list[int]], lambda: later([1])),
    ],
)
def test_it_matches_what_is_serialized(hint, make):
    executor = executor_giving(hint, make())
    schema = executor.registry["tool"].returns
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    validator.validate(json.loads(executor.execute("tool").content))
    assert not validator.is_valid(0.5)


@pytest.mark.parametrize("value", [Account("Ann"), Order(id=1, note="a"), Point(1)])
def test_it_lists_exactly_the_keys_that_are_sent(value):
    executor = executor_giving(type(value), value)
    schema = executor.registry["tool"].returns
    schema = schema["$defs"]["Order"] if "$ref" in schema else schema
    assert schema["properties"].keys() == json.loads(executor.execute("tool").content).keys()


@pytest.mark.parametrize(
    "hint", [Any, object, Image, list[File], Callable[[], int], complex | slice, "Missing"]
)
def test_it_is_none_where_there_is_none_to_give(hint):
    assert returns(hint) is None


def test_a_tool_with_no_hint_has_none():
    def tool(): ...

    assert executor_of(tool).registry["tool"].returns is None
    assert Tool.from_text("echo", None, str).returns is None


def test_it_is_worked_out_when_first_read_and_is_a_fresh_copy():
    asked = []

    class Count(int):
        @classmethod
        def __get_pydantic_core_schema__(cls, source, handler):
            asked.append(True)
            return handler(int)

    tool = executor_giving(Count).registry["tool"]
    assert not asked
    tool.returns.clear()
    assert (tool.returns, asked) == ({"type": "integer"}, [True])


class Login(TypedDict):
    id: int
    password: NotRequired[Annotated[str, Field(exclude=True)]]
    parent: NotRequired[Login]


class Box[T](TypedDict):
    item: T


@dataclass
class Holder:
    login: Login
    password: str = "shown"


type Logins = list[Login] | None
LOGIN = {"id": 1, "password": "plum", "parent": {"id": 2, "password": "plum"}, "unlisted": 0.1}
SHOWN = {"id": 1, "parent": {"id": 2}, "unlisted": 0.1}


@pytest.mark.parametrize(
    ("hint", "value", "shown"),
    [
        (Login, LOGIN, SHOWN),
        (Logins, [LOGIN], [SHOWN]),
        (Logins, None, None),
        (Login | str, '{"password": "text"}', {"password": "text"}),
        (Iterator[Login], iter([LOGIN]), [SHOWN]),
        (dict[str, tuple[Login, ...]], {"password": (LOGIN,)}, {"password": [SHOWN]}),
        (tuple[dict, Login], ({"password": 1}, LOGIN), [{"password": 1}, SHOWN]),
        (Box[Login], {"item": LOGIN}, {"item": SHOWN}),
        (Holder, Holder(LOGIN), {"login": SHOWN, "password": "shown"}),
        (list[Login | Image], [LOGIN, Image(b"", "image/png")], [SHOWN, "[image 1: image/png]"]),
    ],
)
def test_a_key_that_the_hint_excludes_is_not_sent(hint, value, shown):
    def give():
        return value

    give.__annotations__ = {"return": hint}
    assert json.loads(executor_of(give).execute("give").content) == shown
    assert LOGIN["password"] == "plum"
