"""No value changes on its way in, and no tool changes another tool or the user's class."""

import json
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, make_dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, WithJsonSchema, create_model
from pydantic.json_schema import Examples
from typing_extensions import TypedDict

from tests.tools import documented, echo_of, received, schema_of, send
from toolkit import Tool, ToolBase, ToolDefinitionError, ToolExecutor, ToolRegistry

T = TypeVar("T")


def call_foreign(schema, text):
    tool = Tool.from_schema("echo", None, {"properties": {"x": schema}}, dict)
    return ToolExecutor(ToolRegistry([tool])).execute("echo", f'{{"x": {text}}}')


@pytest.mark.parametrize(
    ("hint", "keys"),
    [
        *((kind[float, int], ["1", "1.0"]) for kind in (dict, Mapping, OrderedDict, defaultdict)),
        (Counter[float], ["1", "1.0"]),
        (dict[Decimal, int], ["1", "1.0"]),
        (dict[bool | None, int], ["true", "yes"]),
        (dict[Path, int], ["a", "a/"]),
        (dict[datetime, int], ["2030-01-01T00:00:00Z", "2030-01-01T01:00:00+01:00"]),
        (dict[Annotated[str, AfterValidator(str.lower)], int], ["a", "A"]),
    ],
)
def test_keys_that_become_equal_are_refused(hint, keys):
    assert len(received(list[hint], [{keys[0]: 1}])[0]) == 1
    assert (
        "x[0]: has two keys that mean the same"
        in send(list[hint], json.dumps([dict.fromkeys(keys, 1)])).content
    )


@pytest.mark.parametrize("setting", ["str_to_lower", "str_to_upper", "str_strip_whitespace"])
def test_keys_that_a_models_config_makes_equal_are_refused(setting):
    model = create_model("Form", __config__={setting: True}, fields=dict[str, int])
    assert len(received(model, {"fields": {"a": 1, "b": 2}}).fields) == 2
    assert "two keys" in send(model, '{"fields": {"a": 1, "A": 2, "a ": 3}}').content


class Loose(Enum):
    A = "a"

    @classmethod
    def _missing_(cls, value):
        return cls.A


class Coercing(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, validate_by_name=True)
    code: str = Field("", alias="Code")


@pytest.mark.parametrize(
    ("hint", "text"),
    [
        (dict[bool, int], '{"yes": 1}'),
        (dict[int, int], '{"01": 1}'),
        (dict[float, int], '{"nan": 1}'),
        (Literal[1, 2], "1.0000000000000000001"),
        (Literal[0, 1], "1e-999"),
        (Flag("Access", "READ WRITE"), "3"),
        (Loose, '"b"'),
        (Coercing, '{"Code": 1.10}'),
        (Coercing, '{"code": "a"}'),
        (set[int], "[1, 1]"),
    ],
)
def test_what_the_schema_forbids_is_refused_though_pydantic_would_take_it(hint, text):
    assert "Invalid arguments" in send(hint, text).content


@pytest.mark.parametrize("text", ["1.0000000000000000001", "0.99999999999999999999", "123456789012345.001"])
def test_a_fraction_that_a_float_would_lose_is_no_integer(text):
    assert "expected an integer" in send(int, text).content
    assert "expected an integer" in call_foreign({"type": "integer"}, text).content


def test_the_order_of_a_union_is_each_tools_own():
    assert received(Annotated[set[str] | list[str], Field(min_length=1)], ["a"]) == {"a"}
    assert received(Annotated[list[str] | set[str], Field(min_length=1)], ["a", "a"]) == ["a", "a"]


@pytest.mark.parametrize(
    "note",
    [Field(examples=[{}]), Field(description="Odd."), WithJsonSchema({"type": "object"}), Examples([{}])],
)
@pytest.mark.parametrize(
    "around",
    [
        lambda hint: hint,
        lambda hint: list[hint] | None,
        lambda hint: make_dataclass("Holder", [("node", hint)]),
        lambda hint: list[TypedDict("Holder", {"node": hint | None})],
        lambda hint: make_dataclass("Outer", [("inner", NamedTuple("Holder", [("node", hint)]))]),
    ],
)
def test_a_note_on_a_recursive_model_changes_neither_it_nor_another_tool(note, around):
    class Node(BaseModel):
        kids: list["Node"] = []

    class Tree(BaseModel):
        root: Node

    before = Node.model_json_schema(), Tree.model_json_schema(), schema_of(list[Node])
    echo_of(around(Annotated[Node, note]))
    assert (Node.model_json_schema(), Tree.model_json_schema()) == before[:2]
    assert schema_of(tuple[Node, ...]) == before[2]


def test_a_callable_schema_extra_is_asked_again_for_each_tool():
    choices = ["a"]
    hint = Annotated[str, Field(json_schema_extra=lambda schema: schema.update(enum=[*choices]))]
    first = echo_of(hint)
    choices.append("b")
    assert received(hint, "b") == "b"
    assert not first.execute("echo", {"x": "b"}).ok


class Feed(BaseModel):
    items: Iterable[int]


@dataclass
class Batch:
    items: Iterable[int]


class Pair(NamedTuple):
    items: Iterable[int]


@pytest.mark.parametrize(
    ("record", "sent"), [(Feed, {"items": [1, 2]}), (Batch, {"items": [1, 2]}), (Pair, [[1, 2]])]
)
def test_an_iterable_field_can_be_read_twice(record, sent):
    nested = [received(hint, [sent])[0] for hint in (list[record], tuple[record], deque[record])]
    for value in (received(record, sent), received(dict[str, record], {"a": sent})["a"], *nested):
        assert (type(value), sum(value.items), sum(value.items)) == (record, 3, 3)


def test_an_iterable_field_is_checked_before_the_tool_runs():
    assert "x.items[1]: expected an integer" in send(Feed, '{"items": [1, "a"]}').content


def test_a_secret_default_is_not_shown_and_still_applies():
    secret = SecretStr("plum")
    login = create_model("Login", key=(SecretStr, secret))
    for hint, default in [
        (SecretStr, secret),
        (SecretStr | None, secret),
        (list[SecretStr], [secret]),
        (login, login()),
    ]:
        assert "default" not in json.dumps(schema_of(hint, default))
        assert echo_of(hint, default).execute("echo").value == [default]


@pytest.mark.parametrize(
    "schema", [{"type": "string"}, {"type": "string", "enum": ["a"]}, {"allOf": [{"type": "integer"}]}]
)
def test_nullable_takes_null_at_any_depth(schema):
    assert call_foreign(schema | {"nullable": True}, "null").value == {"x": None}
    assert call_foreign({"items": schema | {"nullable": True}}, "[null]").value == {"x": [None]}
    assert not call_foreign({"items": schema}, "[null]").ok


def test_a_generic_base_gets_its_subclasss_type():
    class Save(ToolBase, Generic[T]):
        @documented
        def run(self, records: list[T]):
            return records

    class SaveMany(Save[list[T]]): ...

    class SaveFeeds(SaveMany[Feed]):
        """Saves feeds."""

    result = ToolExecutor(ToolRegistry([SaveFeeds])).execute("SaveFeeds", {"records": [[{"items": []}]]})
    assert type(result.value[0][0]) is Feed


@pytest.mark.parametrize("hint", [Literal[()], list[Literal[()]], Enum("Empty", {})])
def test_a_type_with_no_choices_is_refused(hint):
    with pytest.raises(ToolDefinitionError, match="'x'"):
        echo_of(hint)
