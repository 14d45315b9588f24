"""`Tool.adapt` on functions and on typed tools."""

import re
from datetime import date
from enum import Enum
from functools import partial, wraps
from typing import Annotated, Any, Literal

import fastapi
import pytest
from pydantic import BeforeValidator, Field

from tests.tools import documented, problems_of
from toolkit import (
    ApprovalRequired,
    Param,
    Provide,
    Tool,
    ToolBase,
    ToolContext,
    ToolDefinitionError,
    ToolExecutor,
    ToolRegistry,
    register_tool,
)


def run(tool, arguments=None, **options):
    return ToolExecutor(ToolRegistry([tool])).execute(tool.name, arguments, **options)


def refusal_of(target, **changes):
    with pytest.raises(ToolDefinitionError) as caught:
        Tool.adapt(target, **changes)
    return str(caught.value)


def post(channel: str, text: str, silent: bool = False, token: str = "own"):
    """Posts a message.

    Args:
        channel: Where.
        text: What.
        silent: Whether to notify nobody.
        token: The credentials.
    """
    return [channel, text, silent, token]


@pytest.fixture(params=["function", "tool"])
def target(request):
    return post if request.param == "function" else ToolRegistry().register(post)


def narrowed(hint, choices, *default):
    def pick(x):
        return [x]

    pick.__annotations__, pick.__defaults__ = {"x": hint}, default or None
    return Tool.adapt(pick, description="Picks.", parameters={"x": Param(description="It.", choices=choices)})


def test_every_kind_of_change_at_once(target):
    tool = Tool.adapt(
        target,
        name="say",
        description="Says something.",
        parameters={
            "channel": Param(name="room", description="Which room.", choices=["a", "b"]),
            "token": Provide(lambda ctx: ctx.data),
        },
        hide=["silent"],
    )
    assert (tool.name, tool.description) == ("say", "Says something.")
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "room": {"type": "string", "enum": ["a", "b"], "description": "Which room."},
            "text": {"type": "string", "description": "What."},
        },
        "required": ["room", "text"],
        "additionalProperties": False,
    }
    assert run(tool, {"room": "a", "text": "hi"}, context="ann").value == ["a", "hi", False, "ann"]
    assert 'room: expected one of "a", "b"' in run(tool, {"room": "c", "text": "hi"}).content
    unchanged = ToolRegistry().register(target)
    assert run(unchanged, {"channel": "c", "text": "", "silent": True}).value == ["c", "", True, "own"]


@pytest.mark.parametrize("key", ["silent", "Silent", "\0silent", "token", "channel", "kwargs"])
def test_the_model_sets_nothing_that_is_not_offered(target, key):
    changes = {"token": Provide(str), "channel": Param(name="room")}
    tool = Tool.adapt(target, only=["channel", "text"], parameters=changes)
    for value in (True, "x", None):
        sent = {"room": "a", "text": "hi", key: value}
        assert not run(tool, sent).ok
        assert not run(tool, {"arguments": sent}).ok


def test_a_hidden_parameter_s_name_may_be_taken_and_names_may_be_swapped(target):
    tool = Tool.adapt(
        target, only=["channel", "text"], parameters={"text": Param("token"), "channel": Param("text")}
    )
    assert run(tool, {"text": "a", "token": "hi"}).value == ["a", "hi", False, "own"]


def test_a_function_with_no_docstring_or_hints():
    def search(
        query, limit: Annotated[int, Field(description="How many.")] = 3, *args, filter: Any = 0, **more
    ):
        return [query, limit, filter, args, more]

    changes = {"query": Param(description="Words.", type=str), "filter": Param(description="Any JSON.")}
    tool = Tool.adapt(search, description="Searches.", parameters=changes)
    assert tool.parameters["properties"] == {
        "query": {"type": "string", "description": "Words."},
        "limit": {"type": "integer", "description": "How many.", "default": 3},
        "filter": {"description": "Any JSON.", "default": 0},
    }
    assert run(tool, {"query": "a", "filter": {"b": [1]}}).value == ["a", 3, {"b": [1]}, (), {}]
    assert not run(tool, {"query": "a", "other": 1}).ok
    assert refusal_of(search).splitlines() == [
        "Tool 'search' has no description.",
        "Parameter 'query' in tool 'search' has no type hint.",
        "Parameter 'query' in tool 'search' is missing a description in the docstring.",
        "Parameter 'filter' in tool 'search' is missing a description in the docstring.",
    ]


def test_a_type_keeps_the_constraints_of_a_field():
    @documented
    def repeat(times=Field(1, le=3)):  # noqa: B008
        return times

    tool = Tool.adapt(repeat, parameters={"times": Param(type=int)})
    assert [run(tool, sent).value for sent in ({}, {"times": 3}, {"times": 4})] == [1, 3, None]


def test_a_docstring_s_mistakes_stay_in_the_prose():
    def fetch(url: str, **options):
        """Fetches.

        Args:
            url: Where from.
            retries: One of the options.
        """

    assert Tool.adapt(fetch).description == "Fetches.\n\nretries: One of the options."


def test_hidden_parameters_need_no_usable_hint_and_keep_their_own_defaults():
    shared = []

    def act(
        first=1,
        second: int = 2,
        /,
        log: "Unknown" = shared,  # noqa: F821
        made: list = Field(default_factory=list),  # noqa: B008
        *,
        day: Annotated[date, Field(default="2030-01-02", validate_default=True)],
        ctx: ToolContext,
    ):
        return [first, second, log is shared, made, day, ctx.data]

    tool = Tool.adapt(
        act, description="Acts.", only=["second"], parameters={"second": Param(description="It.")}
    )
    assert run(tool, {"second": 5}, context="ann").value == [1, 5, True, [], date(2030, 1, 2), "ann"]


def test_classes_partials_and_wrapped_functions():
    class Greet(ToolBase):
        def run(self, name: str, word: str = "hi"):
            return f"{word} {name}"

    @wraps(Greet().run)
    def wrapper(*args, **kwargs):
        return Greet().run(*args, **kwargs)

    changes = {"description": "Greets.", "only": [], "parameters": {"name": Provide(lambda: "ann")}}
    targets = [Greet, Greet(), wrapper, partial(wrapper, word="yo")]
    assert [run(Tool.adapt(each, **changes)).value for each in targets] == ["hi ann"] * 3 + ["yo ann"]


def test_an_adapted_tool_is_adapted_again(target):
    changes = {"channel": Param("room", choices=["a", "b"]), "token": Provide(lambda: "first")}
    first = Tool.adapt(target, parameters=changes, hide=["silent"])
    changes = {"room": Param(choices=["b"]), "text": Provide(lambda: "hi")}
    second = Tool.adapt(first, parameters=changes)
    assert run(second, {"room": "b"}).value == ["b", "hi", False, "first"]
    assert not run(second, {"room": "a"}).ok
    assert run(first, {"room": "a", "text": ""}).ok
    assert 'cannot take the choices "c"' in refusal_of(first, parameters={"room": Param(choices=["c"])})
    assert "cannot be changed" in refusal_of(first, parameters={"token": Param()})


@pytest.mark.parametrize("as_tool", [False, True])
def test_options_are_carried_over_and_a_rule_reads_the_own_names(as_tool):
    seen = []

    @register_tool(
        registry=ToolRegistry(), tags=["w"], requires_approval=lambda ctx: not seen.append(ctx.arguments)
    )
    @documented
    def pay(amount: int, key: str, currency: str = "EUR"): ...

    target = ToolRegistry().register(pay) if as_tool else pay
    changes = {"amount": Param("cents"), "key": Provide(lambda: "secret")}
    tool = Tool.adapt(target, parameters=changes, hide=["currency"], timeout=3)
    with pytest.raises(ApprovalRequired) as pause:
        run(tool, {"cents": 5})
    assert (tool.tags, tool.timeout, seen) == (("w",), 3, [{"amount": 5, "currency": "EUR"}])
    assert pause.value.pending[0].call.arguments == {"cents": 5}


class Color(Enum):
    RED = "red"
    BLUE = "blue"


@pytest.mark.parametrize(
    "hint, choices, good, received, bad",
    [
        (int, [1, 2], 1, 1, True),
        (str, {"b", "a"}, "A", "a", "c"),
        (str | None, iter("ab"), "a", "a", None),
        (Color, [Color.RED], "red", Color.RED, "blue"),
        (date, [date(2030, 1, 2)], "2030-01-02", date(2030, 1, 2), "2030-01-03"),
        (list[str], ["a", "b"], ["b", "a"], ["b", "a"], ["a", "c"]),
        (tuple[int, int], [1, 2], [2, 1], (2, 1), [1, 3]),
        (str | list[str], ["a"], ["a"], ["a"], "c"),
        (Annotated[list[str], BeforeValidator(list)], ["a"], ["a"], ["a"], "c"),
        (Any, ["a", 1], 1, 1, ["c"]),
    ],
)
def test_choices_are_enforced(hint, choices, good, received, bad):
    tool = narrowed(hint, choices)
    assert run(tool, {"x": good}).value == [received]
    assert not run(tool, {"x": bad}).ok


@pytest.mark.parametrize(
    "hint, default, is_required",
    [
        (str, "a", False),
        (str, "c", True),
        (str | None, None, False),
        (list[str], [], False),
        (list[str], ["c"], True),
    ],
)
def test_a_default_is_no_way_round_the_choices(hint, default, is_required):
    tool = narrowed(hint, ["a", "b"], default)
    assert tool.parameters["required"] == ["x"] * is_required
    for sent in ({}, {"x": None}):
        assert run(tool, sent).value == (None if is_required else [default])


def test_no_choices_hide_a_parameter_or_refuse_the_tool():
    tool = narrowed(str | None, [], None)
    assert (tool.parameters["properties"], run(tool).value, run(tool, {"x": "a"}).ok) == ({}, [None], False)
    for default in [(), ("c",)]:
        with pytest.raises(ToolDefinitionError, match="has no choices"):
            narrowed(str, [], *default)


@pytest.mark.parametrize(
    "hint, choices",
    [(str, [1]), (Literal["a"] | None, ["a", "b"]), (float, [float("nan")]), (str, 5), (str, [object()])],
)
def test_choices_that_do_not_fit_are_refused(hint, choices):
    with pytest.raises(ToolDefinitionError, match="choices"):
        narrowed(hint, choices)


@pytest.mark.parametrize(
    "changes, fault",
    [
        ({"hide": ["tokn"]}, "'tokn' does not exist"),
        ({"parameters": {"tokn": Provide(str)}}, "'tokn' does not exist"),
        ({"only": ["text"]}, "'channel' in tool 'post' is required"),
        ({"hide": "token", "parameters": {"token": Param("key")}}, "has a Param, but is hidden"),
        ({"parameters": {"text": Param("channel")}}, "name of two parameters"),
        ({"parameters": {"token": "abc"}}, "no Param or Provide"),
        ({"parameters": {"token": Param(name=5)}}, "is not text"),
        ({"parameters": {"token": Param(type=ToolRegistry)}}, "JSON cannot carry"),
        ({"name": "a b"}, "is not valid"),
        ({"retries": 3}, "unknown option"),
    ],
)
def test_a_mistake_is_named(target, changes, fault):
    assert fault in refusal_of(target, **changes)


def test_a_framework_s_default_is_no_default():
    @documented
    def act(user: str = fastapi.Depends(str)): ...

    assert "cannot be hidden" in refusal_of(act, hide=["user"])


def framework_hints():
    import agents
    import fastmcp
    import pydantic_ai
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import InjectedToolArg, InjectedToolCallId
    from mcp.server import mcpserver

    return {
        "RunContext": pydantic_ai.RunContext[str],
        "RunContextWrapper": agents.RunContextWrapper[str],
        "Context": fastmcp.Context | None,
        "Context ": mcpserver.Context,
        "InjectedToolArg": Annotated[str, InjectedToolArg],
        "InjectedToolCallId": Annotated[str, InjectedToolCallId()],
        "RunnableConfig": RunnableConfig,
        "Depends": Annotated[str, fastapi.Depends(str)],
    }


def suggested(function):
    """Run the `Tool.adapt` call that the refusal shows."""
    with pytest.raises(ToolDefinitionError) as caught:
        ToolRegistry([function])
    [call] = re.findall(r"Tool\.adapt\(.*\)", caught.value.__notes__[0])
    return eval(call, {"Tool": Tool, "Param": Param, "Provide": Provide, function.__name__: function})


def test_a_framework_s_context_is_named_and_the_suggested_call_works():
    for name, hint in framework_hints().items():

        @documented
        def look(ctx: hint, city: str):
            return [ctx, city]

        assert problems_of(look) == [
            f"Parameter 'ctx' in tool 'look' uses '{name.strip()}', which only its own framework fills."
        ]
        assert run(suggested(look), {"city": "Oslo"}).value == [..., "Oslo"]


def test_the_suggested_call_mends_every_problem():
    def odd(query, registry: ToolRegistry, data: Any, size=3, other: ToolRegistry = None, **more): ...

    assert any("(toolkit.registry.ToolRegistry)" in line for line in problems_of(odd))
    offered = suggested(odd).parameters["properties"]
    assert {name: each.get("type") for name, each in offered.items()} == {
        "query": "string",
        "data": None,
        "size": "integer",
    }
