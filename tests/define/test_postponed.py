from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import TYPE_CHECKING, Annotated, NotRequired, Optional, TypedDict

import pytest
from pydantic import BaseModel, Field

from tests.tools import documented, executor_of, problems_of, received, schema_of
from toolkit import ToolBase, ToolContext, ToolExecutor, ToolRegistry

if TYPE_CHECKING:
    from sqlite3 import Connection


class Stop(TypedDict):
    day: date
    then: NotRequired[Stop]


class Early(BaseModel):
    late: Late


class Late(BaseModel):
    n: int


def test_the_schema_is_the_same_as_without():
    def tool(day: date, n: Annotated[int, Field(le=8)], quoted: Optional["date"] = None): ...  # noqa: UP045

    properties = executor_of(tool).registry["tool"].parameters["properties"]
    schemas = [schema_of(date), schema_of(Annotated[int, Field(le=8)]), schema_of(date | None, None)]
    assert list(properties.values()) == [schema | {"description": "It."} for schema in schemas]


def test_a_name_for_type_checkers_matters_only_on_the_models_parameters():
    def fine(ctx: ToolContext[Connection]) -> Connection: ...

    @documented
    def unresolved(db: Connection): ...

    assert executor_of(fine).execute("fine").ok
    assert problems_of(unresolved) == [
        "Parameter 'db' in tool 'unresolved' has a type hint that cannot be resolved: "
        "name 'Connection' is not defined."
    ]


def test_local_and_nested_classes_resolve():
    @dataclass
    class Late:  # hides the module's
        row: int

    class Book(ToolBase):
        """Books."""

        class Mode(Enum):
            FAST = "fast"

        def list(self): ...

        @documented
        def run(self, seats: list[Late], mode: Mode):
            return seats, mode

    result = ToolExecutor(ToolRegistry([Book])).execute("Book", {"seats": [{"row": 1}], "mode": "fast"})
    assert result.value == ([Late(1)], Book.Mode.FAST)


def test_a_local_class_that_is_gone_is_refused():
    def make():
        class Gone(BaseModel): ...

        @documented
        def tool(x: Gone): ...

        return tool

    assert "'Gone' is not defined" in problems_of(make())[0]


@pytest.mark.parametrize("base", [BaseModel, TypedDict, None])
def test_an_unresolved_field_is_refused(base):
    class Holder(*[base] if base else []):
        db: Connection

    holder = Holder if base else dataclass(Holder)

    @documented
    def tool(x: list[holder]): ...

    assert "cannot be resolved: name 'Connection' is not defined" in problems_of(tool)[0]


def test_forward_references_in_classes():
    assert received(Early, {"late": {"n": 1}}).late == Late(n=1)
    stop = received(Stop, {"day": "2030-01-01", "then": {"day": "2030-01-02"}})
    assert stop == {"day": date(2030, 1, 1), "then": {"day": date(2030, 1, 2)}}


def test_lazy_annotations():
    source = "def fine(ctx: ToolContext[Nowhere], day: date) -> Nowhere: ...\ndef bad(x: list[Nowhere]): ..."
    exec(
        compile(source, "lazy", "exec", dont_inherit=True),
        scope := {"date": date, "ToolContext": ToolContext},
    )
    assert executor_of(scope["fine"]).execute("fine", {"day": "2030-01-01"}).ok
    assert "'Nowhere' is not defined" in problems_of(documented(scope["bad"]))[0]
