import json
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import IntEnum
from types import MappingProxyType
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    create_model,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict

from tests.tools import echo_of, executor_of, received, send
from toolkit import InvalidArguments, ToolCall, UnknownToolError, handlers

Level = IntEnum("Level", {"LOW": 1})


class Seat(BaseModel):
    row: int
    price: float = 0


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    seat: Seat


class OwnInit(BaseModel):
    n: int

    def __init__(self, **data):
        super().__init__(**data)


class Checked(BaseModel):
    day: date
    pair: tuple[int, int]

    @model_validator(mode="before")
    @classmethod
    def look(cls, data):
        return data


@dataclass
class Span:
    days: int


class Add(BaseModel):
    op: Literal["add"]
    of: list[Annotated["Add | Negate", Field(discriminator="op")]]


class Negate(BaseModel):
    op: Literal["negate"]
    n: int


def error_of(result):
    assert isinstance(result.error, InvalidArguments)
    assert result.content == f"Error: {result.error}\nPlease fix your mistakes."
    return str(result.error)


@pytest.mark.parametrize("arguments", [None, "", " \n", "null", {}, '""'])
def test_nothing_means_no_arguments(arguments):
    assert echo_of(int, 3).execute("echo", arguments).value == [3]
    assert "x: missing; expected an integer" in error_of(echo_of(int).execute("echo", arguments))


@pytest.mark.parametrize(
    "arguments",
    [
        r'"{\"x\":2}"',
        '```json\n{"x": 2}\n```',
        ' ```\r\n{"x": 2}\r\n```\n',
        '```{"x": 2}```',
        '\ufeff{"x": 2}',
        MappingProxyType({"x": 2}),
    ],
)
def test_one_wrapped_object_is_unwrapped(arguments):
    assert echo_of(int).execute("echo", arguments).value == [2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"x":"buy mi', "incomplete"),
        ('{"x": 1', "incomplete"),
        (r'"{\"x\": 1"', "incomplete"),
        ('{"x":1}{"x":2}', "one JSON object"),
        ("[2]", "not an array"),
        ([2], "not an array"),
        ('"hello"', "not a string"),
        ("{x: 1}", "not valid JSON"),
        ('Here: {"x": 1}', "not valid JSON"),
        ('```{"x": 1}``` ```{"x": 2}```', "one JSON object"),
        ('{"x": 1, "x": 2}', "'x' twice"),
        ('{"x": [{"a" : "12:30", "a": 2}]}', "'a' twice"),
        (r'{"x": "a", "x": "\u003A"}', "'x' twice"),
        ('{"x": "\ud800"}', "Unicode"),
        (r'{"x": "\ud800"}', "not valid JSON"),
        ({"x": "\ud800"}, "Unicode"),
        ({"x": object()}, "not JSON"),
        ('{"x": "' + "a" * 10_000_000 + '"}', "too large"),
        ({"x": "é" * 6_000_000}, "too large"),
        ('{"x": ' + "[" * 100_000, "200 levels"),
        ({"x": json.loads("[" * 500 + "]" * 500)}, "200 levels"),
        ('{"x": ' + "9" * 100_000 + "}", "out of range"),
    ],
    ids=range(22),
)
def test_what_is_not_one_object_is_an_error(arguments, cause):
    assert cause in error_of(echo_of(JsonValue).execute("echo", arguments))


def test_arguments_just_inside_the_depth_limit_are_repaired():
    def tool(x: JsonValue, n: int):
        return n

    assert executor_of(tool).execute("tool", '{"n": "1", "x": ' + "[" * 198 + "]" * 198 + "}").value == 1


@pytest.mark.parametrize(
    ("hint", "text", "expected"),
    [
        (int, '"12"', 12),
        (int, "12.0", 12),
        (int, "1e2", 100),
        (int, "12345678901234567891.0", 12345678901234567891),
        (float, '"1.5"', 1.5),
        (bool, '"true"', True),
        (bool, '"False"', False),
        (list[int], '"[4,5]"', [4, 5]),
        (list[Seat], r'["{\"row\": \"1\"}"]', [Seat(row=1)]),
        (dict[str, tuple[int, bool]], '{"a": ["1", "true"]}', {"a": (1, True)}),
        (str | None, '"007"', "007"),
        (str | None, '"[4]"', "[4]"),
        (str | None, '"null"', "null"),
        (int | None, '"null"', None),
        (int | str, '"7"', "7"),
        (int | float, "7.0", 7.0),
        (Literal["auto"] | int, '"7"', 7),
        (Literal[1, 2], '"2"', 2),
        (Level, "1.0", Level.LOW),
        (Decimal, "12345678901234567.89", Decimal("12345678901234567.89")),
        (list[Decimal | None], "[19.90, 1e-30, 3]", [Decimal("19.90"), Decimal("1e-30"), Decimal(3)]),
        (dict[str, Any], '{"a": "NaN", "b": 1.0}', {"a": "NaN", "b": 1.0}),
        (Open, '{"seat": {"row": 1}, "more": 2}', Open(seat=Seat(row=1), more=2)),
        (Checked, '{"day": "2030-01-02", "pair": [1, 2]}', Checked(day=date(2030, 1, 2), pair=(1, 2))),
        (Annotated[list[str], BeforeValidator(str.split)], '"a b"', ["a", "b"]),
        (
            Add,
            '{"op": "add", "of": [{"op": "negate", "n": "1"}]}',
            Add(op="add", of=[Negate(op="negate", n=1)]),
        ),
    ],
)
def test_a_value_arrives_as_it_was_meant(hint, text, expected):
    assert repr(send(hint, text).unwrap()) == repr([expected])


@pytest.mark.parametrize(
    ("hint", "text", "line"),
    [
        (int, "12.5", "x: expected an integer, got a number with a fraction"),
        (int, "1.0000000000000000001", "x: expected an integer"),
        (int, "true", "x: expected an integer, got a boolean"),
        (int, '"007"', "x: expected an integer, got a string"),
        (int, '"1_000"', "x: expected an integer"),
        (int, "1e999999999999999999999", "x: expected an integer"),
        (str, "7", "x: expected a string, got an integer"),
        (list[int], '"4,5"', "x: expected an array, got a string"),
        (list[int], "4", "x: expected an array"),
        (bool, '"maybe"', "x: expected a boolean"),
        (bool, "2", "x: expected a boolean"),
        (bool, "1", "x: expected a boolean"),
        (float, "NaN", "x: expected a finite number"),
        (float, '"inf"', "x: expected a number"),
        (float, '"Infinity"', "x: expected a finite number"),
        (float, "1e-999", "x: expected a finite number"),
        (float, "1" + "0" * 400, "x: expected a finite number"),
        (Seat, '{"row": 1, "price": 1e999}', "x.price: expected a finite number"),
        (dict[str, Any], '{"a": [-Infinity]}', "x.a[0]: expected a finite number"),
        (Decimal, '"1e999999999"', "x: expected a number"),
        (date, "0", "x: expected a date such as 2030-12-31, got an integer"),
        (date, '"86400"', "x: expected a date such as"),
        (date, '"2030-02-30"', "x: Input should be a valid date"),
        (list[datetime | None], '["2024"]', "x[0]: expected a date and time"),
        (datetime, r'"\u0031"', "x: expected a date and time"),
        (Literal[1, 2], "true", "x: expected one of 1, 2, got a boolean"),
        (Literal[True], "1", "x: expected true"),
        (Level, "true", "x: expected 1"),
        (Literal["red", "blue"] | None, '"pink"', 'x: expected one of "red", "blue"'),
        (Annotated[int, Field(le=8)] | None, "9", "x: expected at most 8"),
        (
            list[Seat],
            '[{"row": 1}, {"row": 1, "pric": 2}]',
            "x[1].pric: unknown name; the valid names are row, price",
        ),
        (Span, '{"days": 1, "weeks": 1}', "x.weeks: unknown name"),
        (Open, '{"seat": {"row": 1, "more": 2}}', "x.seat.more: unknown name"),
        (OwnInit, '{"n": 1, "more": 2}', "x.more: unknown name"),
        (OwnInit, '{"n": true}', "x.n: expected an integer"),
        (Checked, '{"day": 0, "pair": [1, true]}', "x.pair[1]: expected an integer"),
        (Add, '{"op": "add", "of": [{"op": "mul"}]}', 'x.of[0].op: expected one of "add", "negate"'),
        (Add, '{"op": "add", "of": [{"op": "negate"}]}', "x.of[0].n: missing"),
        (list[int] | tuple[bool, int], '["true", 1, 1]', "x"),
        (tuple[str, int] | tuple[int, str], '["1", "2"]', "x: could be read in more than one way"),
        (int | Annotated[str, Field(pattern="^a")], '"b"', "x: String should match pattern '^a'"),
    ],
)
def test_a_mistake_is_named_by_its_path(hint, text, line):
    assert f"\n- {line}" in error_of(send(hint, text))


def test_every_bad_parameter_is_named_and_no_value_is_quoted():
    def login(user: Annotated[str, Field(pattern="^a")], password: str, limit: int, tries: list[int]): ...

    arguments = {"user": "plum", "password": "plum", "limt": "plum", "tries": ["plum"]}
    assert error_of(executor_of(login).execute("login", arguments)) == (
        "Invalid arguments for 'login':\n"
        "- limit: missing; expected an integer\n"
        "- limt: unknown name; the valid names are user, password, limit, tries\n"
        "- tries[0]: expected an integer, got a string\n"
        "- user: String should match pattern '^a'"
    )


def test_the_text_stays_short_however_large_the_mistake():
    def tool(rows: list[int], city: Literal[*(f"city{n}" for n in range(500))]): ...

    executor = executor_of(tool)
    many = error_of(executor.execute("tool", {"rows": ["x"] * 100_000, "city": "city499x"}))
    assert '"city499"' in many
    for text in (many, error_of(executor.execute("tool", {"k" * 1000 + str(n): 1 for n in range(1000)}))):
        assert len(text) < 1500


def test_a_validator_speaks_to_the_model_by_value_error_alone():
    def even(n):
        if n % 2:
            raise ValueError("must be even")
        raise KeyError("pw=plum")

    hint = Annotated[int, AfterValidator(even)]
    assert "x: Value error, must be even" in error_of(send(hint, "1"))
    assert send(hint, "2").content == "Error: KeyError\nThe call did not run."


def test_names():
    def get_tide():
        return "high"

    executor = executor_of(get_tide, on_error=handlers.rethrow)
    assert executor.execute("functions.get_tide").value == "high"
    for number in range(50):
        executor.registry.register(get_tide, name=f"other_{number}")
    for name in ("get_tides", "GET_tides", "functions.get_tides"):
        result = executor.execute(name)
        assert isinstance(result.error, UnknownToolError)
        assert "The nearest names are: get_tide" in result.content
    assert len(executor.execute("x" * 1_000_000).content) < 300


def test_ids_are_not_keys():
    calls = [ToolCall("echo", {"x": n}, id) for n, id in enumerate(["c1", "c1", None])]
    results = echo_of(int).execute_all(calls)
    assert [(result.call_id, result.value) for result in results] == [("c1", [0]), ("c1", [1]), (None, [2])]


def test_a_call_that_was_cut_off_does_not_run():
    [result] = echo_of(int).execute_all([ToolCall("echo", {"x": 1}, incomplete=True)])
    assert "cut off" in error_of(result)


FINITE = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["row", "price", "op", "of", "n"]), inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(), FINITE), max_size=3), st.randoms())
def test_values_sent_as_text_at_any_depth_come_back_exactly(seats, random):
    def bend(value):
        return json.dumps(value) if random.random() < 0.5 else value

    bent = bend([bend({"row": bend(row), "price": bend(price)}) for row, price in seats])
    assert received(list[Seat], bent) == [Seat(row=row, price=price) for row, price in seats]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.sampled_from([int, bool, Decimal, date, list[Seat], Seat | Span | None, Add, dict[int, float]]), JSON
)
def test_any_json_gives_a_value_or_a_short_error(hint, value):
    result = send(hint, json.dumps(value))
    assert result.ok or len(error_of(result)) < 1500


def test_a_decimal_that_an_sdk_may_have_rounded_is_asked_for_as_text():
    executor = echo_of(Decimal)
    assert "send it as a string" in error_of(
        executor.execute("echo", json.loads('{"x": 1.123456789012345678}'))
    )
    for exact in (19.99, "1.123456789012345678"):
        assert executor.execute("echo", {"x": exact}).value == [Decimal(str(exact))]


@pytest.mark.parametrize(
    ("hint", "text"),
    [
        (datetime | str, '"2024"'),
        (list[date] | list[str], '["0"]'),
        (Literal[1, 2] | bool, "true"),
        (Literal[True] | int, "1"),
        (create_model("Closed", seat=(Seat, ...)) | Open, '{"seat": {"row": 1}, "more": 2}'),
    ],
)
def test_a_value_that_a_union_would_misread_is_refused(hint, text):
    assert "more than one way" in error_of(send(hint, text))


def test_a_union_keeps_what_it_reads_rightly():
    assert [received(date | str, text) for text in ("2024", "2030-01-02")] == ["2024", date(2030, 1, 2)]
    assert received(str | datetime, "2024") == "2024"
    assert send(str | Decimal, "19.90").value == [Decimal("19.9")]


def test_a_field_that_the_schema_hides_cannot_be_set():
    class User(BaseModel):
        name: str
        admin: SkipJsonSchema[bool] = False

    assert "x.admin: unknown name" in error_of(send(User, '{"name": "a", "admin": true}'))


class Both(BaseModel):
    op: Literal["and"]
    of: list["Both | Either"]


class Either(BaseModel):
    op: Literal["or"]
    of: list["Both | Either"]


def test_a_recursive_union_with_no_discriminator_cannot_run_away():
    def nested(depth):
        return '{"op": "or", "of": [' * depth + "]}" * depth

    assert send(Both | Either, nested(10)).ok
    assert "nested too deeply" in error_of(send(Both | Either, nested(40)))


def test_a_validator_that_trips_over_the_wrong_type_hides_no_mistake():
    stripped = Annotated[str, BeforeValidator(str.strip)]
    assert "x: expected a string, got an integer" in send(stripped, "1").content
    assert received(stripped, None, default="a") == "a"
    assert received(Annotated[int, BeforeValidator(abs)], "-1") == 1
    assert isinstance(send(Annotated[int, BeforeValidator(str.strip)], "1").error, TypeError)


@pytest.mark.parametrize("text", ["3600", '"3600"', '"1h"'])
def test_a_wrong_duration_gets_an_example(text):
    assert "x: expected a duration such as PT1H30M" in send(timedelta, text).content


@pytest.mark.parametrize("text", ["PT1H", "-P1D", "1:00:00", "1 day", "2d"])
def test_a_duration_that_needs_no_repair_survives_one(text):
    assert received(tuple[timedelta, int], [text, "1"]) == (received(timedelta, text), 1)


class Leg(BaseModel):
    to: str = ""
    stops: int = 0


class Filled(Leg):
    def model_post_init(self, context):
        self.stops = 1


class Completed(Leg):
    @model_validator(mode="before")
    @classmethod
    def complete(cls, given):
        return {"stops": 1, **given}


class Shared(BaseModel):
    to: str
    label: str = Field("", validation_alias=AliasChoices("label", "to"))


class Trip(BaseModel):
    out: list[int] | None = None
    back: dict[str, int] = {"stops": 1}


class Ticket(TypedDict):
    to: str
    stops: Annotated[int, Field(default=0)]


@pytest.mark.parametrize("record", [Leg, Filled, Completed, Shared, Ticket, dict[str, str]])
@pytest.mark.parametrize(
    ("around", "text"),
    [
        (lambda record: record | None, "%s"),
        (lambda record: list[record | None], '[null, {"to": "a"}, %s]'),
        (lambda record: dict[str, record], '{"a": %s}'),
        (lambda record: create_model("Tour", __base__=Trip, leg=record), '{"out": null, "leg": %s}'),
    ],
)
def test_a_repeated_key_is_found_inside_any_record(record, around, text):
    assert send(around(record), text % '{"to": "a"}').ok
    assert "'to' twice" in send(around(record), text % '{"to": "a", "to": "b"}').content


def test_a_validator_that_adds_to_another_field_hides_no_repeated_key():
    def sign(token, info):
        info.data["headers"]["auth"] = token
        return token

    request = create_model("Request", headers=dict[str, str], token=Annotated[str, AfterValidator(sign)])
    assert "'token' twice" in send(request, '{"headers": {}, "token": "a", "token": "b"}').content
