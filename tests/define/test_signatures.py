import asyncio
import functools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Annotated, Any, TypeAliasType, TypeVar

import fastapi
import pytest
from pydantic import AfterValidator, BaseModel, Field, computed_field, create_model

from tests.tools import documented, echo_of, executor_of, problems_of, received, schema_of, send
from toolkit import ToolBase, ToolContext, ToolDefinitionError, ToolExecutor, ToolRegistry, register_tool


def call(target, arguments=None, **options):
    registry = ToolRegistry()
    return ToolExecutor(registry).execute(registry.register(target).name, arguments, **options)


def test_an_undocumented_parameter():
    with pytest.raises(ToolDefinitionError) as caught:

        @register_tool
        class MyTool(ToolBase):
            """Processes."""

            def run(self, filename: str, count: int):
                """Args:
                filename: The path.
                """

    assert (
        str(caught.value) == "Parameter 'count' in tool 'MyTool' is missing a description in the docstring."
    )
    assert f"Defined at {__file__}:" in caught.value.__notes__[0]
    assert "Hint: Under 'Args:'" in caught.value.__notes__[0]


def test_every_problem_is_named_at_once():
    class Bad:
        def run(self, a, b: Any, c: Callable, d: "Nowhere", e: int, *rest, **more):  # noqa: F821
            """Runs.

            Args:
                a: A.
                b: B.
                c: C.
                d: D.
                e:
                gone: G.
            """

    lines = problems_of(Bad)
    named = ["'ToolBase'", "no docstring", "'gone'", "'a'", "'b'", "'c'", "'d'", "'e'", "'*rest'", "'**more'"]
    assert len(lines) == len(named)
    assert all(name in line for name, line in zip(named, lines, strict=True))


def test_what_is_no_tool():
    class Idle(ToolBase):
        """Has nothing to run."""

    class Selfless(ToolBase):
        """Forgot self."""

        def run(): ...

    assert problems_of(Idle) == ["Tool 'Idle' has no 'run' method."]
    assert "signature" in problems_of(Selfless)[0]
    assert problems_of("name") == ["An object of type 'str' cannot be a tool."]
    assert problems_of(functools.partial(Idle)) == ["Tool 'Idle' is a partial of a class."]
    assert problems_of(lambda: 1, name="quiet") == ["Tool 'quiet' has no description."]


class Parent(ToolBase):
    """The parent's text."""

    def run(self, city: str):
        """Finds it.

        Args:
            city: Where.

        Warning:
            Cannot be undone.
        """
        return city


def test_a_class_docstring_is_never_inherited_or_made_up():
    class Child(Parent):
        pass

    @dataclass
    class Record(Parent):
        size: int = 1

    assert problems_of(Child) == ["Tool 'Child' has no docstring of its own."]
    assert problems_of(Record) == ["Tool 'Record' has no docstring of its own."]


def test_an_inherited_run_keeps_its_docstring():
    class Child(Parent):
        """The child's text."""

    class Wider(Parent):
        """Wider."""

        def run(self, city: str, unit: str): ...

    assert (
        ToolRegistry().register(Child).description
        == "The child's text.\n\nFinds it.\n\nWarning: Cannot be undone."
    )
    assert problems_of(Wider) == [
        "Parameter 'unit' in tool 'Wider' is missing a description in the docstring."
    ]


def test_stripped_docstrings_are_named_as_the_cause():
    program = (
        "import toolkit\n@toolkit.register_tool\nclass A(toolkit.ToolBase):\n 'Doc.'\n def run(self): ..."
    )
    assert (
        "-OO has stripped"
        in subprocess.run([sys.executable, "-OO", "-c", program], capture_output=True, text=True).stderr
    )


NAMES = [
    "title",
    "type",
    "properties",
    "default",
    "config",
    "schema",
    "json",
    "args",
    "model_config",
    "_rev",
    "self",
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*NAMES, "function", "context", "arguments", "ge", "discriminator"])
def test_any_name_can_be_a_parameter(name):
    exec(f"def tool({name}: int): return {name}", scope := {})
    scope["tool"].__doc__ = f"Does it.\n\nArgs:\n    {name}: It."
    executor = ToolExecutor(ToolRegistry([scope["tool"]]))
    assert list(executor.registry["tool"].parameters["properties"]) == [name]
    assert [executor.execute("tool", {name: value}).value for value in (1, "1")] == [1, 1]


def test_schema_keywords_can_be_nested_fields():
    names = ["title", "type", "properties", "default", "description", "ge", "oneOf", "items"]
    model = create_model("Doc", **dict.fromkeys(names, (dict[str, str], {"title": "kept"})))
    properties = schema_of(model)["properties"]
    assert list(properties) == names
    assert properties["title"]["default"] == {"title": "kept"}


def passing(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


def test_a_wrapper_shows_the_inner_signature_and_still_runs():
    def doubling(function):
        return functools.wraps(function)(lambda *a, **k: function(*a, **k) * 2)

    class Tool(ToolBase):
        """Doubles."""

        @doubling
        @documented
        def run(self, n: int):
            return n

    assert list(ToolRegistry().register(Tool).parameters["properties"]) == ["n"]
    assert call(Tool, {"n": 2}).value == 4


def test_a_sync_wrapper_around_an_async_function_is_awaited():
    @passing
    @documented
    async def tool(n: int):
        await asyncio.sleep(0)
        return n

    assert call(tool, {"n": 1}).value == 1
    assert asyncio.run(ToolExecutor(ToolRegistry([tool])).aexecute("tool", {"n": 2})).value == 2


def test_a_wrapper_that_hides_or_changes_the_signature_is_refused():
    @documented
    def inner(db: str, n: int): ...

    def hiding(*arguments, **keywords):
        """Wraps."""

    assert "'*arguments'" in problems_of(hiding)[0]
    assert "wrapper" in problems_of(functools.wraps(inner)(lambda n: inner("db", n)))[0]


def test_a_cached_function():
    @functools.cache
    @documented
    def square(n: int):
        return n * n

    assert call(square, {"n": 3}).value == 9


@pytest.mark.parametrize("kind", [staticmethod, classmethod])
def test_static_and_class_methods(kind):
    def static(n: int):
        return n

    def bound(cls, n: int):
        return n

    run = static if kind is staticmethod else bound
    run.__doc__ = "Args:\n    n: N."
    tool = type("Tool", (ToolBase,), {"__doc__": "Runs.", "run": kind(run)})
    assert call(tool, {"n": 1}).value == call(tool(), {"n": 1}).value == 1


def test_a_bound_method():
    class Shop:
        stock = 4

        def count(self, extra: int):
            """Counts.

            Args:
                extra: More.
            """
            return self.stock + extra

    assert call(Shop().count, {"extra": 1}).value == 5


def test_what_a_partial_binds_is_hidden_and_fixed():
    def query(db, sql: str, *, user):
        """Queries.

        Args:
            db: The database.
            sql: The query.
        """
        return [db, sql, user]

    bound = functools.partial(query, "db", user="ann")
    assert list(ToolRegistry().register(bound).parameters["properties"]) == ["sql"]
    assert call(bound, {"sql": "q"}).value == ["db", "q", "ann"]
    assert "user: unknown name" in call(bound, {"sql": "q", "user": "root"}).content


def test_positional_only_keyword_only_and_context_parameters():
    def tool(ctx: ToolContext[str], a: int, b: int = 2, /, *, c: int, same: ToolContext | None = None):
        """Adds.

        Args:
            a: A.
            b: B.
            c: C.
        """
        return [ctx.data, ctx.call_id, ctx.tool_name, ctx.arguments, ctx.cancelled, same is ctx, a, b, c]

    result = call(tool, {"a": 1, "c": 3}, context="ann", call_id="c1")
    assert result.value == ["ann", "c1", "tool", {"a": 1, "b": 2, "c": 3}, False, True, 1, 2, 3]
    assert not call(tool, {"a": 1, "c": 3, "ctx": "root"}).ok
    assert tool(ToolContext("bob"), 1, c=3)[:5] == ["bob", None, "", {}, False]


def test_a_mutable_default_is_fresh_for_each_call():
    def tool(seen: list[str] = [], made: list[str] = Field(default_factory=list)):  # noqa: B006, B008
        seen.append("x")
        made.append("x")
        return seen + made

    executor = executor_of(tool)
    assert [executor.execute("tool").value for _ in "ab"] == [["x", "x"], ["x", "x"]]


@pytest.mark.filterwarnings("error")
def test_field_gives_defaults_constraints_and_aliases():
    described = echo_of(int, Field(3, le=8, description="In days.")).registry["echo"]
    assert described.parameters["properties"]["x"] == {
        "type": "integer",
        "description": "It.\nIn days.",
        "maximum": 8,
        "default": 3,
    }
    assert echo_of(int, Field(3)).execute("echo").value == [3]
    assert echo_of(Annotated[int, Field(default=4)]).execute("echo").value == [4]
    assert not echo_of(int, Field(ge=1)).execute("echo").ok
    aliased = echo_of(Annotated[str, Field(alias="from")])
    assert aliased.registry["echo"].parameters["required"] == ["from"]
    assert aliased.execute("echo", {"from": "a"}).value == ["a"]


def test_null_and_defaults():
    class Page(BaseModel):
        size: int = 20

    assert received(int, None, default=3) == 3
    assert received(int | None, None, default=3) is None
    assert received(int, None, default=None) is None
    assert received(list[Page], [{"size": None}]) == [Page()]
    assert "x: expected an integer, got null" in send(int, "null").content


@pytest.mark.parametrize("default", [None, object(), float("inf"), [float("nan")]])
def test_a_default_that_json_cannot_show_is_left_out_and_still_applies(default):
    assert schema_of(float, default) == {"type": "number"}
    assert repr(echo_of(float, default).execute("echo").value) == repr([default])


def default_of(executor):
    return executor.execute("echo").unwrap()[0]


def test_a_mutable_default_is_fresh_even_where_it_is_hashable():
    @dataclass(eq=False)
    class Options:
        seen: list[str]

    executor = echo_of(Options, Options([]))
    default_of(executor).seen.append("ann")
    assert default_of(executor).seen == []


@pytest.mark.parametrize("options", [{}, {"eq": False}, {"frozen": True}])
def test_a_sentinel_default_keeps_its_identity(options):
    @dataclass(**options)
    class Unset: ...

    unset = Unset()
    assert default_of(echo_of(int, unset)) is unset


def test_a_read_only_mapping_is_a_default():
    executor = echo_of(dict[str, int], MappingProxyType({"a": 1}))
    assert default_of(executor) == {"a": 1}
    assert executor.registry["echo"].parameters["properties"]["x"]["default"] == {"a": 1}


def test_an_ellipsis_means_required():
    assert "x: missing" in echo_of(int, ...).execute("echo").content


def test_a_default_is_validated_on_request():
    day = Annotated[date, Field(validate_default=True)]
    assert default_of(echo_of(day, "2030-01-02")) == date(2030, 1, 2)
    assert schema_of(day, "2030-01-02")["default"] == "2030-01-02"
    assert default_of(echo_of(Path, Field(Path("a"), validate_default=True))) == Path("a")
    assert default_of(echo_of(Path, Field(default_factory=lambda: "a", validate_default=True))) == Path("a")
    with pytest.raises(ToolDefinitionError, match=r"'x' .* its default is not valid"):
        echo_of(day, "soon")


def test_a_validated_default_is_worked_out_for_each_call():
    ticks = count(1)
    hint = Annotated[int | None, AfterValidator(lambda given: given or next(ticks))]
    executor = echo_of(hint, Field(None, validate_default=True))
    assert default_of(executor) < default_of(executor)


def test_a_default_is_shown_without_its_computed_fields():
    class Square(BaseModel):
        side: int

        @computed_field
        def area(self) -> int:
            return self.side**2

    assert schema_of(Square, Square(side=2))["default"] == {"side": 2}


def test_an_alias_of_the_context_is_the_context():
    data = TypeVar("data")
    generic = TypeAliasType("Ctx", ToolContext[data], type_params=(data,))
    for hint in (TypeAliasType("Ctx", ToolContext[str]), generic[str]):
        assert echo_of(hint).execute("echo", context="ann").value[0].data == "ann"


@pytest.mark.parametrize("depends", [fastapi.Depends(str), fastapi.Security(str)])
def test_a_dependency_of_a_web_framework_is_not_offered_to_the_model(depends):
    @documented
    def tool(tenant: Annotated[str, depends], user: str = depends): ...

    assert problems_of(tool) == [
        f"Parameter '{name}' in tool 'tool' uses 'Depends', which only its own framework fills."
        for name in ("tenant", "user")
    ]


def test_a_function_that_dispatches_on_its_first_argument():
    @functools.singledispatch
    @documented
    def tool(x: int | str, n: int = 2):
        return "other"

    tool.register(int, lambda x, n: x * n)
    assert [call(tool, {"x": x}).value for x in (4, "4")] == [8, "other"]


def test_registering_while_another_thread_is_importing_pydantic(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic.fields", ModuleType("pydantic.fields"))
    assert schema_of(list[str], [])["default"] == []


def test_a_plain_function_is_read_like_one_with_attributes():
    def make():
        def book(city: str, nights: int = 2, *, guests: int, note: str = "none"):
            """Books a room.

            Args:
                city: Where.
                nights: How long.
                guests: How many.
                note: For the desk.
            """
            local = [city, nights, guests, note]
            return local

        return book

    plain, marked = make(), make()
    marked.owner = "sales"
    assert ToolRegistry([plain]).schemas() == ToolRegistry([marked]).schemas()
    result = ToolExecutor(ToolRegistry([plain])).execute("book", {"city": "Oslo", "guests": 1})
    assert result.value == ["Oslo", 2, 1, "none"]
