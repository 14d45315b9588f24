import dataclasses
import json
import subprocess
import sys
import typing
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import Path
from socket import socket
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar
from uuid import UUID

import pytest
import typing_extensions
from jsonschema import Draft202012Validator
from pydantic import (
    AfterValidator,
    AliasPath,
    Base64Bytes,
    Base64UrlBytes,
    BaseModel,
    Field,
    IPvAnyAddress,
    IPvAnyNetwork,
    JsonValue,
    RootModel,
    create_model,
)

from tests.tools import echo_of, executor_of, received, schema_of, send
from toolkit import ToolDefinitionError

T = TypeVar("T")


class Color(Enum):
    RED = "red"
    BLUE = "blue"


class Level(IntEnum):
    LOW = 1


class Seat(BaseModel):
    """A seat.

    Attributes:
        row: From the front.
        note: Anything else.
    """

    row: int = Field(alias="rowNumber")
    note: str | None = Field(None, description="For the crew.")


@dataclasses.dataclass
class Point:
    x: int
    cache: int = dataclasses.field(default=0, init=False)


class Plain(typing.TypedDict, total=False):
    """Attributes:
    day: When.
    """

    day: typing.Required[date]
    n: int


class Box[T](typing.TypedDict):
    item: T


class Extended(typing_extensions.TypedDict):
    day: date


class Pair(NamedTuple):
    a: int
    b: date


class Folder(BaseModel):
    children: list["Folder"] = []


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
DAY = date(2030, 1, 2)


@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (float, 1, 1.0),
        (Color, "red", Color.RED),
        (Level, 1, Level.LOW),
        (Literal["a", 1, None], None, None),
        (date, "2030-01-02", DAY),
        (datetime, "2030-01-02T03:00:00Z", datetime(2030, 1, 2, 3, tzinfo=UTC)),
        (time, "03:04:00Z", time(3, 4, tzinfo=UTC)),
        (timedelta, "PT1H", timedelta(hours=1)),
        (UUID, str(UUID(int=1)), UUID(int=1)),
        (Decimal, "1.10", Decimal("1.10")),
        (Path, "a/b", Path("a/b")),
        (tuple[int, str], [1, "a"], (1, "a")),
        (tuple[date, ...], ["2030-01-02"], (DAY,)),
        (set[int], [1], {1}),
        (frozenset[Color], ["red"], frozenset({Color.RED})),
        (deque[date], ["2030-01-02"], deque([DAY])),
        (Sequence[date], ["2030-01-02"], [DAY]),
        (Iterable[int], [1], [1]),
        (Iterable[int] | None, [1], [1]),
        (typing.Iterable, [1], [1]),
        (dict[str, Annotated[Iterable[date], Field(min_length=1)]], {"a": ["2030-01-02"]}, {"a": [DAY]}),
        (Mapping[Color, int], {"red": 1}, {Color.RED: 1}),
        (dict[int, date], {"-1": "2030-01-02"}, {-1: DAY}),
        (dict[Level, int], {"1": 1}, {Level.LOW: 1}),
        (dict[str, Any], {"a": [1.5, None]}, {"a": [1.5, None]}),
        (JsonValue, [{"a": 1}], [{"a": 1}]),
        (list[Seat], [{"rowNumber": 1}], [Seat(rowNumber=1)]),
        (Point, {"x": 1}, Point(1)),
        (list[Plain] | None, [{"day": "2030-01-02"}], [{"day": DAY}]),
        (Box[date], {"item": "2030-01-02"}, {"item": DAY}),
        (Extended, {"day": "2030-01-02"}, {"day": DAY}),
        (Pair, [1, "2030-01-02"], Pair(1, DAY)),
        (Folder, {"children": [{}]}, Folder(children=[Folder()])),
        (Pet, {"kind": "dog"}, Dog()),
        (RootModel[list[int]], [1], RootModel[list[int]]([1])),
        (NewType("UserId", int), 1, 1),
        (typing_extensions.TypeAliasType("Size", Literal["s", "m"]), "s", "s"),
    ],
)
def test_run_receives_the_real_type(hint, sent, expected):
    schema = echo_of(hint).registry["echo"].parameters
    Draft202012Validator.check_schema(schema)
    Draft202012Validator(schema).validate({"x": sent})
    assert "'title'" not in str(schema)
    assert ("$defs" in schema) == (hint is Folder)
    value = received(hint, sent)
    assert (type(value), value) == (type(expected), expected)


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (Annotated[int, Field(le=8)], 9),
        (Annotated[int | float, Field(ge=1)], 0),
        (Annotated[int, AfterValidator(int), Field(ge=1)], 0),
        (Annotated[str | list[str], Field(max_length=1)], "ab"),
        (Annotated[list[int], AfterValidator(list), Field(min_length=1)], []),
        (Color, "pink"),
        (tuple[int, int], [1, 2, 3]),
        (dict[int, str], {"a": "b"}),
        (dict[int, str], {"1": "a", "01": "b"}),
        (dict[Annotated[str, Field(pattern="^a")], int], {"b": 1}),
        (Pet, {"lives": 1}),
        (Point, {"x": 1, "cache": 1}),
        (Plain, {"n": 1}),
        (Decimal, "1_0"),
        (Iterable[Annotated[str, Field(pattern="^a")]] | None, ["b"]),
        (IPvAnyAddress, 5),
        (IPvAnyNetwork, 5),
    ],
)
def test_the_schema_refuses_what_the_executor_does(hint, sent):
    executor = echo_of(hint)
    assert not Draft202012Validator(executor.registry["echo"].parameters).is_valid({"x": sent})
    assert not executor.execute("echo", {"x": sent}).ok


def test_nested_fields_are_described():
    class Window(Seat):
        side: str

    assert schema_of(list[Seat])["items"] == {
        "type": "object",
        "description": "A seat.",
        "properties": {
            "rowNumber": {"type": "integer", "description": "From the front."},
            "note": {"type": "string", "description": "Anything else.\nFor the crew."},
        },
        "required": ["rowNumber"],
        "additionalProperties": False,
    }
    assert schema_of(Window)["properties"]["rowNumber"]["description"] == "From the front."
    assert schema_of(Plain)["properties"]["day"]["description"] == "When."
    assert "description" not in schema_of(list[Point])["items"]


def test_hints_that_compare_equal_keep_their_own_order():
    assert [schema_of(list[hint])["items"]["enum"] for hint in (Literal[1, 2], Literal[2, 1])] == [
        [1, 2],
        [2, 1],
    ]
    assert schema_of(int | str)["anyOf"] == schema_of(str | int)["anyOf"][::-1]


def test_two_classes_of_one_name_stay_apart():
    def recursive(field):
        return create_model("Item", **{field: (int, ...)}, more=(list["Item"], []))  # noqa: F821

    one, other = recursive("a"), recursive("b")

    def tool(x: one, y: other, z: list[one], both: tuple[one, other]):
        return [x.more[0].a, y.more[0].b]

    executor = executor_of(tool)
    x, y = {"a": 1, "more": [{"a": 2}]}, {"b": 3, "more": [{"b": 4}]}
    arguments = {"x": x, "y": y, "z": [x], "both": [x, y]}
    validator = Draft202012Validator(executor.registry["tool"].parameters)
    assert validator.is_valid(arguments)
    assert not validator.is_valid(arguments | {"y": x})
    assert executor.execute("tool", arguments).value == [2, 4]


@pytest.mark.parametrize(
    "hint",
    [
        Any,
        Any | None,
        Annotated[Any, Field(description="Anything.")],
        object,
        T,
        Callable[[int], int],
        list[Callable],
        socket,
        type[int],
        set[list[int]],
        set[Seat],
        dict[tuple[int, int], int],
        tuple[int, *tuple[str, ...]],
        Literal[Color.RED],
        Enum("Size", {"A4": (210, 297)}),
        dict[Literal[1, 2], int],
        create_model("Deep", n=(int, Field(validation_alias=AliasPath("a", "b")))),
        Annotated[str, Field(pattern="(?=a)")],
        42,
    ],
)
def test_a_type_that_cannot_be_offered_is_refused(hint):
    with pytest.raises(ToolDefinitionError, match=r"^Parameter 'x' in tool 'echo' ") as caught:
        echo_of(hint)
    assert "\n" not in str(caught.value)


def test_a_schema_that_doubles_at_each_level_is_refused():
    model = Dog
    for level in range(15):
        model = create_model(f"Level{level}", left=(model, ...), right=(model, ...))
    with pytest.raises(ToolDefinitionError, match="more than 20000 parts"):
        echo_of(model)


def test_a_typed_dict_inside_a_dataclass():
    holder = dataclasses.make_dataclass("Holder", [("plain", Plain)])
    assert schema_of(holder)["properties"]["plain"] == schema_of(Plain)
    assert holder.__annotations__["plain"] is Plain


type Size = Literal["s", "m"]
type Tree = int | list[Tree]
type Two[T] = tuple[T, T]


def test_type_statements():
    assert schema_of(Size) == {"enum": ["s", "m"], "type": "string"}
    assert received(Tree, [1, ["2"]]) == [1, [2]]
    assert received(Two[date], ["2030-01-02"] * 2) == (DAY, DAY)
    assert not send(Size, '"l"').ok


PARTS = [
    *(str, int, float, bool, Any, list, dict, str | int, float | bool),
    *(Literal["a"], Literal["a", "b"], Literal[1, 2], Literal[True], Literal["a", 1, None]),
    *(date, Decimal, Color, Level, Seat, Point, JsonValue, Seat | Point, tuple[int, str], dict[int, str]),
    Annotated[int | None, Field(description="Any.")],
]


@pytest.mark.parametrize("part", PARTS, ids=str)
def test_a_type_put_together_by_us_means_what_pydantic_makes_of_the_whole(part):
    texts = ["null", "true", "1", "1.5", "1e999", '"a"', '"1"', '"2030-01-02"', "[]", '{"x": 1}', '[1, "a"]']
    texts += [around % text for text in texts for around in ("[%s]", '{"a": %s}', '[{"a": %s}]')]
    for hint in (part, part | None, list[part], dict[str, part], list[dict[str, part | None]] | None):
        # In a list, since bare Any is refused. pydantic gets the whole of an annotated hint.
        ours, whole = echo_of(list[hint]), echo_of(Annotated[list[hint], "whole"])
        assert json.dumps(ours.registry.schemas()) == json.dumps(whole.registry.schemas())
        for text in texts:
            first, second = (each.execute("echo", f'{{"x": [{text}]}}') for each in (ours, whole))
            assert (repr(first.value), first.content) == (repr(second.value), second.content)


def test_tools_of_built_in_types_load_only_the_core_of_pydantic():
    program = """if True:
        import sys, typing, toolkit
        def pick(size: typing.Literal["s", "m"], tags: list[str] | None = None):
            "Picks.\\n\\nArgs:\\n  size: Which.\\n  tags: Any."
        assert toolkit.ToolExecutor(toolkit.ToolRegistry([pick])).execute("pick", {"size": "s"}).ok
        assert "pydantic" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_model_that_prefers_its_output_schema_shows_what_it_accepts():
    class Reading(BaseModel, json_schema_mode_override="serialization"):
        value: int = Field(serialization_alias="Value")

    assert schema_of(Reading)["required"] == ["value"]
    assert received(Reading, {"value": 1}) == Reading(value=1)


@pytest.mark.parametrize("base", ["", "(BaseModel)"])
def test_a_class_made_by_exec_is_not_taken_for_a_built_in(base):
    source = f"{'' if base else '@dataclass'}\nclass Point{base}:\n    x: int"
    exec(source, scope := {"BaseModel": BaseModel, "dataclass": dataclasses.dataclass})
    pair = tuple[scope["Point"], scope["Point"]]
    assert schema_of(pair)["prefixItems"][1]["required"] == ["x"]
    assert received(pair, [{"x": 1}, {"x": 2}]) == (scope["Point"](x=1), scope["Point"](x=2))


def test_a_base_made_by_exec_describes_its_fields():
    source = 'class Base(BaseModel):\n    """Attributes:\n    x: Across.\n    """\n    x: int'
    exec(source, scope := {"BaseModel": BaseModel})
    point = create_model("Point", __base__=scope["Base"])
    assert schema_of(point)["properties"]["x"]["description"] == "Across."


def test_a_generic_base_describes_its_fields():
    class Page(typing_extensions.TypedDict, Generic[T]):
        """Attributes:
        item: The first.
        """

        item: T

    class Numbers(Page[int]): ...

    assert schema_of(Numbers)["properties"]["item"]["description"] == "The first."


def test_the_places_of_a_named_tuple_are_named():
    class Place(NamedTuple):
        """Attributes:
        lat: Degrees north.
        """

        lon: float
        lat: float

    assert [item["description"] for item in schema_of(Place)["prefixItems"]] == ["lon", "lat: Degrees north."]


def test_a_model_may_validate_defaults_that_are_written_loosely():
    class Trip(BaseModel):
        day: date = Field("2030-01-02", validate_default=True)

    class Bill(BaseModel, validate_default=True):
        tip: Decimal = 0
        guests: int = 1

    assert received(Trip, {}).day == DAY
    assert received(Bill, {}).tip == Decimal(0)
    assert not send(Bill, '{"guests": true}').ok


@pytest.mark.parametrize("hint", [Base64Bytes, Base64UrlBytes])
def test_base64_is_read_whole_or_refused(hint):
    assert received(hint, "aG\nk=\n") == b"hi"
    for text in ("!!", "data:image/png;base64,aGk=", "aGk=aGk="):
        assert "x: expected plain base64" in send(hint, json.dumps(text)).content


@pytest.mark.parametrize("keyword", ["if", "unevaluatedProperties", "additionalItems"])
def test_a_reference_to_nowhere_is_refused_under_any_keyword(keyword):
    with pytest.raises(ToolDefinitionError, match="Dog"):
        echo_of(Annotated[int, Field(json_schema_extra={keyword: {"$ref": "#/$defs/Dog"}})])
