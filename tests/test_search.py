import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from typing import Literal

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from tests.corpus import corpus_registry, load_api
from toolkit import (
    ApprovalRequired,
    InvalidArguments,
    ToolDefinitionError,
    ToolExecutor,
    ToolRegistry,
    UnknownToolError,
)
from toolkit.integrations.openapi import load
from toolkit.providers import FORMATS


def nothing():
    """Does nothing."""


def pay(amount: Decimal, memo: str = ""):
    """Sends money.

    Args:
        amount: How much.
        memo: A note.
    """
    return [amount, memo]


def wipe():
    """Erases the disk."""
    return "wiped"


BLANK = ToolRegistry().register(nothing)


def tool(name, description=""):
    return replace(BLANK, name=name, description=description)


def catalog(**descriptions):
    return ToolRegistry(tool(name, text) for name, text in descriptions.items())


def names(tools):
    return [each.name for each in tools]


def test_watchers_hear_of_each_change_until_they_stop():
    registry, seen = ToolRegistry(), []
    stop = registry.searchable().watch(lambda: seen.append(names(registry.search("money"))))
    registry.register(pay)
    registry.unregister("pay")
    registry.clear()
    with pytest.raises(UnknownToolError):
        registry.unregister("pay")
    stop()
    stop()
    registry.register(pay)
    assert seen == [["pay"], [], []]


@pytest.mark.parametrize(
    ("name", "description", "query"),
    [
        ("getHTTPStatus", "", "http status"),
        ("list_open-tickets", "", "ticket"),
        ("stock_price", "", "stockPrice"),
        ("a", "Plays a YouTube video.", "youtube"),
        ("a", "Books flights.", "booking a flight"),
        ("a", "Réserve un hôtel.", "l\u2019HOTEL"),
        ("a", "Sucht eine Straße.", "STRASSE"),
        ("a", "Прогноз погоды.", "прогноз"),
        ("a", "查询城市的天气预报", "明天北京天气怎么样"),
        ("a", "날씨를 조회합니다", "서울 날씨"),
        ("a", "मौसम की जानकारी", "आज का मौसम"),
        ("a", "Reads a PDF.", "\uff30\uff24\uff26"),
        ("who_am_i", "", "who am I?"),
    ],
)
def test_words_are_found_in_any_form(name, description, query):
    assert names(catalog(other="Sends the mail.", **{name: description}).search(query)) == [name]


@pytest.mark.parametrize("query", ["route", "journey", "postcode", "district", "ferry"])
def test_nested_parameters_and_choices_are_searched(query):
    class Leg(BaseModel):
        postcode: str = Field(description="The district.")
        by: Literal["ferry", "rail"]

    def plan(route: list[Leg]):
        """Plans.

        Args:
            route: The journey.
        """

    assert names(ToolRegistry([pay, plan]).search(query)) == ["plan"]


def test_ranking():
    registry = catalog(
        a="Mentions the weather.", weather_now="Tells it.", turn_off="", turn_on="", b="", c="", d="", e=""
    )
    assert names(registry.search("weather")) == ["weather_now", "a"]
    assert names(registry.search("turn it on")) == ["turn_on", "turn_off"]
    assert names(registry.search("turn")) == ["turn_off", "turn_on"]
    assert registry.search("what is the zebra") == []


def test_an_exact_name_comes_first():
    registry = catalog(
        get_user_id="Get user. Get user.", get_user="Looks up one account, with all its fields."
    )
    assert names(registry.search("get_user")) == ["get_user", "get_user_id"]
    assert names(registry.search("get_user", 1)) == ["get_user"]


def test_limit():
    registry = catalog(**{f"t{number}": "Same words." for number in range(8)})
    assert [len(registry.search("words", limit)) for limit in (0, 2, 10**30)] == [0, 2, 8]
    assert len(registry.search("words")) == 5
    with pytest.raises(ValueError, match="limit"):
        registry.search("words", -1)


@pytest.mark.parametrize(
    "noise",
    [
        *[
            "",
            '"',
            "'; --",
            "NOT",
            "AND OR",
            "NEAR(x y)",
            "zzz:",
            "-",
            "^*",
            "{x}:(",
            "\0",
            "\ud800",
            "\u093e",
        ],
        pytest.param("x" * 5_000_000, id="one long word"),
        pytest.param(" ".join(map(str, range(500_000))), id="many words"),
        pytest.param("".join(map(chr, range(0x4E00, 0x9FFF))) * 50, id="no spaces"),
    ],
)
def test_any_text_is_a_safe_query(noise):
    registry = catalog(mail="Sends letters.\0\ud800", other="Waits.")
    assert registry.search(noise) == []
    assert names(registry.search(f"{noise} letter")) == names(registry.search(f"letter {noise}")) == ["mail"]


@given(st.text(st.characters()))
@settings(derandomize=True, deadline=None)
def test_no_text_hides_a_match(noise):
    assert names(catalog(mail="Sends letters.").search(f"{noise} letter {noise}")) == ["mail"]


def test_the_index_follows_the_registry():
    registry = catalog(a="Apples.", b="Pears.")
    assert names(registry.search("pear")) == ["b"]
    registry.unregister("b")
    plums = registry.register(tool("b", "Plums."))
    assert (registry.search("pear"), registry.search("plum")) == ([], [plums])
    assert names(registry.select(["a"]).search("apple plum")) == ["a"]
    registry.clear()
    assert registry.search("apple plum") == []


def test_threads_see_their_own_changes():
    registry = ToolRegistry()

    def churn(number):
        added = registry.register(tool(f"t{number}", f"word{number}"))
        found = registry.search(f"word{number}")
        registry.unregister(added.name)
        return found == [added] and registry.search(f"word{number}") == []

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(churn, range(400)))


def test_sqlite_waits_for_the_first_search():
    program = """if True:
        import sys, toolkit
        view = toolkit.ToolRegistry().searchable()
        view.schemas()
        assert "sqlite3" not in sys.modules
        view.search("x")
        assert "sqlite3" in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_real_requests_find_their_tools():
    registry, rows = corpus_registry()
    hits = [name in names(registry.search(text)) for name, row in rows.items() for text in row["requests"]]
    assert sum(hits) / len(hits) >= 0.92


@pytest.fixture
def registry():
    tools = ToolRegistry([nothing, pay])
    tools.register(wipe, tags=["risky"])
    return tools


def call_tool(view, name, arguments=None, **options):
    return ToolExecutor(view, **options).execute("call_tool", {"name": name, "arguments": arguments})


def test_the_offered_list_is_fixed_while_the_catalog_changes(registry):
    view = registry.searchable(always=["nothing"])
    offered = view.schemas()
    assert names(view) == ["nothing", "search_tools", "call_tool"]
    assert (len(view), "pay" in view, view["nothing"]) == (3, False, registry["nothing"])
    view.register(tool("late", "Arrives afterwards."))
    view.unregister("wipe")
    assert view.schemas() == offered
    assert names(view.search("afterwards disk")) == ["late"]
    assert (call_tool(view, "late").ok, call_tool(view, "wipe").ok) == (True, False)
    view.clear()
    assert (names(view), len(registry)) == (["search_tools", "call_tool"], 0)


@pytest.mark.parametrize("format", FORMATS)
def test_the_list_works_in_every_format(registry, format):
    view = registry.searchable()
    assert "call_tool" in json.dumps(view.schemas(format))
    if format not in ("gemini", "mcp", "ollama", "gemini-interactions"):
        assert "Write the JSON object as a string." in json.dumps(view.schemas(format, strict=True))


def test_bad_names_are_refused(registry):
    with pytest.raises(UnknownToolError, match="'pai'"):
        registry.searchable(always=["pai"])
    with pytest.raises(ToolDefinitionError, match="'call_tool'"):
        catalog(call_tool="Mine.").searchable()


def test_search_tools_gives_the_schemas(registry):
    executor = ToolExecutor(registry.searchable())
    found = executor.execute("search_tools", {"query": "send money", "limit": None}).content
    assert json.loads(found) == [registry.schemas()[1]["function"]]
    assert executor.execute("search_tools", {"query": "zebra"}).content == "No tool matches. Try other words."
    assert call_tool(executor.registry, "search_tools", {"query": "send money"}).content == found


INSIDE = '{"amount": 12345678901234567.890, "memo": "é\\"1.10"}'
WHOLE = f'{{"name": "pay", "arguments": {INSIDE}}}'


@pytest.mark.parametrize(
    "arguments",
    [
        WHOLE,
        f"```json\n{WHOLE}\n```",
        json.dumps(WHOLE),
        json.dumps({"name": "functions.pay", "arguments": INSIDE}),
        {"name": "pay", "arguments": f"```\n{INSIDE}\n```"},
        {"name": "pay", "arguments": {"amount": Decimal("12345678901234567.890"), "memo": 'é"1.10'}},
    ],
)
@pytest.mark.parametrize("name", ["call_tool", "functions.call_tool"])
def test_call_tool_changes_no_digit(registry, name, arguments):
    result = ToolExecutor(registry.searchable()).execute(name, arguments)
    assert (result.name, str(result.value[0]), result.value[1]) == (name, "12345678901234567.890", 'é"1.10')


@pytest.mark.parametrize("rest", [{}, {"arguments": None}, {"arguments": ""}, {"arguments": {}}])
def test_call_tool_needs_no_arguments(registry, rest):
    assert ToolExecutor(registry.searchable()).execute("call_tool", {"name": "wipe", **rest}).value == "wiped"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("", "name: missing"),
        ({"name": 7}, "name: expected a string"),
        ({"name": "wipe", "amount": 1}, "amount: unknown name"),
        ({"name": "wipe", "arguments": [1]}, "not an array"),
        ({"name": "pay", "arguments": {"amount": True}}, "Invalid arguments for 'pay':\n- amount"),
        ('{"name": "pay", "arguments": {"amount": 1e999}}', "amount"),
        ('{"name": "pay", "arguments": {"amount": 1', "incomplete"),
        ('{"name": "pay", "name": "wipe"}', "twice"),
        ({"name": "pai"}, "no tool named 'pai'"),
        ({"name": "call_tool", "arguments": {"name": "wipe"}}, "no tool named 'call_tool'"),
        pytest.param('{"name": "pay", "arguments": ' + "[" * 5000, "200 levels", id="deep"),
        pytest.param(" " * 10_000_001, "too large", id="large"),
    ],
)
def test_a_bad_call_tool_is_explained(registry, arguments, told):
    result = ToolExecutor(registry.searchable()).execute("call_tool", arguments)
    assert isinstance(result.error, InvalidArguments | UnknownToolError)
    assert told in result.content


def test_the_real_tools_approval_limits_and_middleware_hold():
    registry, seen = ToolRegistry(), []
    registry.register(pay, requires_approval=True)

    def audit(ctx):
        seen.append((ctx.tool_name, ctx.arguments))
        yield

    executor = ToolExecutor(registry.searchable(), max_calls=1, middleware=[audit])
    call = {"name": "pay", "arguments": {"amount": 5}}
    with pytest.raises(ApprovalRequired) as pause:
        executor.execute("call_tool", call)
    [pending] = pause.value.pending
    assert (pending.call.name, pending.call.arguments) == ("pay", {"amount": 5, "memo": ""})
    assert executor.execute("call_tool", call, approvals={pending.token: True}).ok
    assert seen == [("pay", {"amount": 5, "memo": ""})]
    assert "limit of 1" in executor.using(approve=lambda ctx: True).execute("call_tool", call).content


@pytest.mark.parametrize(
    ("narrow", "can_pay"),
    [
        (lambda tools: tools.select(exclude_tags=["risky"]).searchable(), True),
        (lambda tools: tools.searchable(["wipe"]).select(exclude_tags=["risky"]), True),
        (lambda tools: tools.searchable().select(["pay", "call_tool"]).searchable(), True),
        (lambda tools: tools.searchable().select(["search_tools", "call_tool"]), False),
        (lambda tools: tools.searchable().select(["nothing"]), False),
        (lambda tools: ToolRegistry([tools.searchable()["call_tool"]]), False),
    ],
)
def test_nothing_widens_a_selection(registry, narrow, can_pay):
    view = narrow(registry)
    executor = ToolExecutor(view)
    assert not call_tool(view, "wipe").ok
    assert not executor.execute("wipe").ok
    assert "Erases" not in executor.execute("search_tools", {"query": "disk"}).content
    assert call_tool(view, "pay", {"amount": 1}).ok is can_pay


def test_a_found_tool_may_be_called_by_its_own_name(registry):
    assert ToolExecutor(registry.searchable()).execute("wipe").value == "wiped"


@pytest.mark.filterwarnings("ignore:.*is not offered")
def test_a_long_description_does_not_bury_a_tool():
    registry = load(load_api("github"), httpx.Client(base_url="http://127.0.0.1:1"))
    wanted = {
        "create an issue": "issues_create",
        "list repository issues": "issues_list-for-repo",
        "merge pull request": "pulls_merge",
    }
    assert {query: registry.search(query)[0].name for query in wanted} == wanted
