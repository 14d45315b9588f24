import asyncio
import itertools
import json
import sqlite3
import threading
from collections import OrderedDict, deque, namedtuple
from collections.abc import Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from email import message_from_string
from enum import Enum, StrEnum
from ipaddress import ip_address
from pathlib import PurePosixPath
from typing import Annotated, Any, Final
from xml.etree import ElementTree

import httpx
import numpy
import pandas
import pytest
import sqlalchemy
from pydantic import (
    BaseModel,
    Field,
    PlainSerializer,
    SecretStr,
    SerializeAsAny,
    create_model,
    model_serializer,
)

from tests.tools import both_ways, documented, executor_of
from toolkit import Image, OutcomeUnknown, ToolCall, ToolTimeout

NAN = float("nan")
Private = Annotated[str, Field(exclude=True)]
PNG = Image(b"\x89PNG", "image/png")


class Reading(BaseModel):
    level: float
    more: Any = None


@dataclass
class Span:
    start: date


def result_of(value, **options):
    def tool():
        return value

    return executor_of(tool, **options).execute("tool")


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (None, "null"),
        ([], "[]"),
        (0, "0"),
        (False, "false"),
        ("", ""),
        ('say "hi"', 'say "hi"'),
        (StrEnum("Word", {"A": "a"}).A, "a"),
        ({"town": "Łódź"}, '{"town":"Łódź"}'),
        ({"v": NAN, 1: -float("inf")}, '{"v":"NaN","1":"-Infinity"}'),
        ([datetime(2030, 1, 2, 3), Decimal("1.10")], '["2030-01-02T03:00:00","1.10"]'),
        ({date(2030, 1, 2): Enum("Color", {"RED": 1}).RED}, '{"2030-01-02":1}'),
        (
            (Span(date(2030, 1, 2)), {1}, deque([2]), {"a": 3}.values()),
            '[{"start":"2030-01-02"},[1],[2],[3]]',
        ),
        ([PurePosixPath("a"), ip_address("::1"), SecretStr("plum")], '["a","::1","**********"]'),
        (Reading(level=1), '{"level":1.0,"more":null}'),
        ([Reading(level=NAN, more={"a": [NAN, None]})], '[{"level":"NaN","more":{"a":["NaN",null]}}]'),
        (Reading(level=1, more=numpy.int64(2)), '{"level":1.0,"more":2}'),
        (namedtuple("Row", "id name")(1, "a"), '{"id":1,"name":"a"}'),
        (b"text", "text"),
        ("a\udc80", "a\ufffd"),
        ({"a\udc80": "\ud83d\ude00"}, '{"a\ufffd":"😀"}'),
        (
            [numpy.array([[1, 2]]), numpy.float32(0.1), numpy.bool_(True), numpy.float64(NAN)],
            '[[[1,2]],0.1,true,"NaN"]',
        ),
        (numpy.array(["2030-01-02"], "datetime64[ns]"), '["2030-01-02T00:00:00.000000000"]'),
        (pandas.Series([1, 2], ["a", "a"], name="n"), '{"name":"n","index":["a","a"],"data":[1,2]}'),
        (
            pandas.DataFrame(
                {"id": [2**60], "v": [0.5], "at": [pandas.NaT]}, pandas.Index(["x"], name="key")
            ),
            '{"columns":["id","v","at"],"index_names":["key"],"index":["x"],"data":[[1152921504606846976,0.5,null]]}',
        ),
        ({"rows": (n for n in range(2))}, '{"rows":[0,1]}'),
        (({"of": iter([n])} for n in range(2)), '[{"of":[0]},{"of":[1]}]'),
    ],
    ids=range(26),
)
def test_content(value, content):
    result = result_of(value)
    assert (result.ok, result.content, result.error, result.images) == (True, content, None, ())


def test_a_dataclass_keeps_its_excluded_fields_from_the_model():
    @dataclass
    class Account:
        name: Annotated[str, Field(exclude=False)]
        pin: Annotated[int, Field(exclude=True)]
        key: "Annotated[list[Unimported], Field(exclude=True)]"  # noqa: F821
        code: "Final[Private]"
        seed: int = field(metadata={"exclude": True})

    @dataclass
    class Admin(Account):
        password: str = Field("", exclude=True)

    assert result_of([Admin("Ann", 1234, ["k"], "c", 7, "plum")]).content == '[{"name":"Ann"}]'


def test_a_model_whose_serializer_needs_a_field_that_is_none():
    class Renamed(Reading):
        @model_serializer(mode="wrap")
        def rename(self, write):
            data = write(self)
            return {"extra": data.pop("more"), **data}

    assert result_of(Renamed(level=NAN)).content == '{"extra":null,"level":"NaN"}'


def test_database_rows_keep_their_names():
    query = "select 1 as id, 2 as id, 'a' as name"
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert result_of(database.execute(query)).content == '[{"id":1,"id:2":2,"name":"a"}]'
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.connect() as connection:
        assert result_of(connection.exec_driver_sql(query).all()).content == '[{"id":1,"id:2":2,"name":"a"}]'
    engine.dispose()


def test_a_long_result_keeps_its_ends_and_its_whole_value():
    value = "start" + "x" * 5_000_000 + "end"
    result = result_of(value)
    assert result.value is value
    assert 49_900 < len(result.content) <= 50_000
    assert (result.content[:5], result.content[-3:]) == ("start", "end")
    assert str(len(value)) in result.content
    assert result_of("x" * 100, max_result_chars=100).content == "x" * 100


@both_ways
def test_an_endless_generator_is_read_up_to_the_limit_and_closed(run):
    events = []

    def sync():
        try:
            yield from itertools.count()
        finally:
            events.append("closed")

    async def lazy():
        try:
            while True:
                yield ""
        finally:
            events.append("closed")

    def nested():
        return {"rows": itertools.count(), "more": range(10**12)}

    executor = executor_of(sync, lazy, nested, max_result_chars=400)
    results = run(executor, [ToolCall("sync"), ToolCall("lazy"), ToolCall("nested")])
    assert all(
        result.ok and len(result.content) <= 400 and "reading stopped" in result.content for result in results
    )
    assert (events, len(results[0].value) < 400) == (["closed", "closed"], True)


def test_a_generator_is_the_tools_own_code():
    def threads():
        yield threading.get_ident()

    def broken():
        yield 1
        raise OSError("pw=plum")

    executor = executor_of(threads, broken)
    assert asyncio.run(executor.aexecute("threads")).value != [threading.get_ident()]
    assert (
        executor.execute("broken").content
        == "Error: OSError\nThe call may have taken effect. Check before you repeat it."
    )


def test_images_are_set_aside():
    assert (result_of(PNG).content, result_of(PNG).images) == ("[image 1: image/png]", (PNG,))
    result = result_of(["A map:", PNG])
    assert (json.loads(result.content), result.images) == (["A map:", "[image 1: image/png]"], (PNG,))
    with pytest.raises(TypeError, match="bytes"):
        Image("iVBOR", "image/png")
    with pytest.raises(ValueError, match="media type"):
        Image(b"", "png")


def circle():
    items = []
    items += [items, items]
    return items


@pytest.mark.parametrize(
    "value", [object(), circle(), [Span(circle())], b"\x89PNG", {"a": b"\xff"}, b"\0"], ids=range(6)
)
def test_what_cannot_be_sent_says_that_the_tool_did_run(value):
    result = result_of(value)
    assert isinstance(result.error, OutcomeUnknown)
    assert result.value is value
    assert "did run" in result.content
    assert "fix" not in result.content


def test_a_value_that_holds_itself_is_given_up_before_the_stack_is_full():
    readings = []

    class Loop(list):
        def __iter__(self):
            readings.append(self)
            return iter([self])

    assert "holds itself" in result_of(Loop()).content
    assert len(readings) <= 256


def test_serialize_converts_what_is_still_unknown():
    class Money: ...

    content = result_of([Money(), date(2030, 1, 2)], serialize=lambda value: {"eur": Decimal(5)}).content
    assert content == '[{"eur":"5"},"2030-01-02"]'

    def failing(value):
        raise OSError("pw=plum")

    assert "plum" not in result_of(Money(), serialize=failing).content


def test_keys_that_become_equal_lose_no_value():
    red = Enum("Color", {"RED": "red"}).RED
    assert result_of({red: 1, "red": 2}).content == '{"red":1,"red:2":2}'


def test_a_repeated_query_parameter_keeps_its_values():
    assert result_of(httpx.QueryParams("id=1&id=2")).content == '{"id":"1","id:2":"2"}'


def test_a_dict_that_lists_only_its_last_values_is_sent_whole():
    class Query(dict):
        def items(self):
            return [(key, values[-1]) for key, values in super().items()]

    assert result_of(Query(id=[1, 2])).content == '{"id":[1,2]}'


def test_a_repeated_header_keeps_its_values():
    headers = message_from_string("Via: a\nVia: b\n\n")
    assert result_of(headers).content == '{"Via":"a","Via:2":"b"}'


@pytest.mark.parametrize(
    "document", [ElementTree.fromstring("<a>hi</a>"), message_from_string("To: a\n\nhi")]
)
def test_a_document_with_keys_is_not_taken_for_a_row(document):
    assert isinstance(result_of(document).error, OutcomeUnknown)
    assert result_of(document, serialize=lambda _: "whole").content == '"whole"'


def test_the_types_of_columns_are_text():
    table = pandas.DataFrame({"n": [1], "kind": pandas.Categorical(["a"])})
    assert result_of(table.dtypes.to_dict()).content == '{"n":"int64","kind":"category"}'


def test_numpy_records_keep_their_names():
    records = numpy.array([(1, 0.1)], [("id", "i4"), ("v", "f4")])
    assert result_of(records).content == '[{"id":1,"v":0.1}]'


@dataclass(frozen=True)
class User:
    name: str = "Ann"
    password: Private = "plum"


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (object, User()),
        (Hashable, User()),
        (Sequence, [User()]),
        (frozenset, frozenset({User()})),
        (SerializeAsAny[User], User()),
        (dict[Any, int], {User(): 1}),
        (OrderedDict[tuple[User, int], int], {(User(), 1): 1}),
        (Enum("Role", {"ADMIN": User()}), User()),
        (Annotated[int, PlainSerializer(lambda _: User())], 1),
    ],
)
def test_an_excluded_field_stays_out_wherever_a_model_holds_its_dataclass(hint, value):
    content = result_of(create_model("Reply", data=hint)(data=value)).content
    assert "Ann" in content
    assert "plum" not in content


def test_a_dataclass_excludes_by_a_condition_and_behind_an_optional():
    @dataclass
    class Note:
        text: Annotated[str, Field(exclude_if=lambda text: text == "plum")]
        key: Private | None = "plum"

    assert result_of([Note("plum"), Note("hi")]).content == '[{},{"text":"hi"}]'


def test_a_recursive_polymorphic_model_is_written_by_its_own_class():
    class Node(BaseModel, polymorphic_serialization=True):
        kids: list["Node"] = []

    class Owned(Node):
        owner: Any

    content = result_of(Node(kids=[Node(), Owned(owner=User())])).content
    assert content == '{"kids":[{"kids":[]},{"kids":[],"owner":{"name":"Ann"}}]}'


@pytest.mark.parametrize(
    "keys",
    [(1, "1"), (True, "true"), (1.5, "1.5"), (b"a", "a"), (("a",), "a"), ((1, 2), "1,2"), (Decimal(1), "1")],
)
def test_keys_that_are_equal_only_as_json_keep_both_values(keys):
    members = dict(zip(keys, "xy", strict=True))
    ordered = create_model("Table", more=OrderedDict[Any, str])
    for value in ({"more": members}, Reading(level=0, more=members), ordered(more=members)):
        assert [*json.loads(result_of(value).content)["more"].values()] == ["x", "y"]


def test_an_item_is_written_when_it_is_yielded():
    def totals():
        state = {"total": 0}
        for state["total"] in (1, 3):
            yield state

    async def later():
        for state in totals():
            yield state

    lazy = create_model("Lazy", rows=Iterable[Any])
    for value in ({"rows": totals()}, {"rows": later()}, lazy(rows=totals())):
        assert result_of(value).content == '{"rows":[{"total":1},{"total":3}]}'
    groups = ({key: group} for key, group in itertools.groupby("aab"))
    assert result_of(groups).content == '[{"a":["a","a"]},{"b":["b"]}]'


@both_ways
def test_a_nested_async_generator_is_the_tools_own_code_within_its_limits(run):
    closed = []

    async def rows(pause=0, fails=False):
        try:
            for number in itertools.count():
                yield number
                await asyncio.sleep(pause)
                if fails:
                    raise OSError("pw=plum")
        finally:
            closed.append(True)

    def endless():
        return {"rows": rows(), "of": [rows()]}

    async def slow():
        return [rows(pause=60)]

    def broken():
        yield Reading(level=0, more=rows(fails=True))

    executor = executor_of(endless, broken, max_result_chars=400)
    executor.registry.register(documented(slow), timeout=0.05)
    cut, failed, late = run(executor, [ToolCall("endless"), ToolCall("broken"), ToolCall("slow")])
    assert json.loads(cut.content)["rows"][:2] == [0, 1]
    assert "reading stopped" in cut.content
    assert (type(failed.error), type(late.error)) == (OSError, ToolTimeout)
    assert len(closed) >= 3


def test_an_item_that_cannot_be_sent_is_not_the_generators_failure():
    async def later():
        yield object()

    for value in (iter([object()]), later(), [iter([later()])]):
        assert "did run" in result_of(value).content


def test_long_json_is_cut_once_at_a_whole_item_with_the_true_count():
    rows = [{"id": number, "total": 199.9} for number in range(5000)]
    result = json.loads(result_of({"rows": rows, "next": "p2"}).content)
    *shown, marker = result["rows"]
    assert (shown, result["next"]) == (rows[: len(shown)], "p2")
    assert len(shown) > 1500
    assert "5000" in marker
