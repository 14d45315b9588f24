"""A safeguard holds on every route, and a slip in setting one up does not turn it off."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

import pytest
from mcp import Client
from pydantic import AfterValidator, BaseModel, field_validator
from pydantic_core import PydanticCustomError

from tests.tools import documented, send
from toolkit import ToolExecutor, ToolRegistry
from toolkit.integrations.mcp import create_server

DSN = "postgres://ann:plum@db"


@documented
def wipe():
    return "wiped"


class Audited(ToolExecutor):
    def __init__(self, log):
        super().__init__(ToolRegistry([wipe]))
        self.log = log

    async def aexecute(self, name, *arguments, **options):
        self.log.append(name)
        return await super().aexecute(name, *arguments, **options)

    async def aexecute_all(self, calls, **options):
        self.log += [call.name for call in calls]
        return await super().aexecute_all(calls, **options)


def test_using_keeps_a_subclass_and_its_attributes():
    original = Audited([])
    copy = original.using(timeout=5).using(max_calls=1)
    assert asyncio.run(copy.aexecute("wipe")).ok
    assert (type(copy), copy.timeout, original.timeout, original.log) == (Audited, 5, None, ["wipe"])


def test_an_mcp_server_calls_through_the_subclass():
    async def call(executor):
        async with Client(create_server(executor)) as client:
            await client.call_tool("wipe", {})
        return executor.log

    assert asyncio.run(call(Audited([]))) == ["wipe"]


@pytest.mark.parametrize("view", [lambda registry: registry, ToolRegistry.searchable])
def test_a_misspelt_tag_to_exclude_raises(view):
    registry = ToolRegistry()
    registry.register(wipe, tags=["admin", "read-write"])
    for tag, meant in [
        ("admins", "admin"),
        ("Admin", "admin"),
        ("amdin", "admin"),
        ("read_write", "read-write"),
    ]:
        with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
            view(registry).select(exclude_tags=[tag])
    assert "wipe" in view(registry).select(exclude_tags=["experimental"]).catalog
    assert "wipe" not in view(registry).select(exclude_tags=["admin", "admins"]).catalog


def connect():
    raise ValueError(f"cannot reach {DSN}")


def on_purpose(value):
    raise ValueError("Too late.")


def asserts(value):
    raise AssertionError("Too late.")


def custom(value):
    raise PydanticCustomError("late", "Too {what}.", {"what": "late"})


def translates(value):
    try:
        connect()
    except ValueError:
        raise ValueError("Too late.") from None


def raises_again(value):
    try:
        int(DSN)
    except ValueError as error:
        raise error


def passes_on(value):
    try:
        connect()
    except ValueError:
        raise


@pytest.mark.parametrize("validator", [on_purpose, asserts, custom, translates])
def test_what_a_validator_raises_on_purpose_is_shown(validator):
    model = type(
        "Slot", (BaseModel,), {"__annotations__": {"n": int}, "check": field_validator("n")(validator)}
    )
    assert "Too late." in send(Annotated[int, AfterValidator(validator)], "1").content
    assert "Too late." in send(model, '{"n": 1}').content


@pytest.mark.parametrize("validator", [lambda _: int(DSN), lambda _: connect(), raises_again, passes_on])
def test_what_escapes_from_a_call_inside_a_validator_is_not_quoted(validator):
    @dataclass
    class Job:
        def __post_init__(self):
            validator(self)

    for result in (send(Annotated[int, AfterValidator(validator)], "1"), send(Job, "{}")):
        assert "x: is not valid (ValueError)" in result.content
        assert "plum" not in result.content
