import json
import runpy

import pytest

from tests.cli.samples import SHOP, capped, foreign
from toolkit import default_registry
from toolkit.providers import FORMATS


@pytest.fixture(autouse=True)
def shop(write):
    write("shop.py", SHOP)


@pytest.mark.parametrize(
    ("format", "strict"), [*((each, False) for each in FORMATS), ("openai", True), ("anthropic", True)]
)
def test_schema_prints_what_the_registry_gives(cli, format, strict):
    status, out, err = cli("schema", "shop.py", "--format", format, *["--strict"] * strict)
    runpy.run_path("shop.py")
    assert (status, json.loads(out), err) == (0, default_registry.schemas(format, strict=strict), "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["schema", "shop.py", "--format", "mcp", "--strict"], "has no strict mode"),
        (["check", "shop.py", "--format", "mcp", "--strict"], "has no strict mode"),
        (["schema", "shop.py", "--format", "claude"], "invalid choice"),
        (["call", "shop.py"], "required: NAME"),
        (["shema"], "invalid choice"),
        ([], "required: COMMAND"),
    ],
)
def test_a_wrong_command_is_one_line(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_schema_names_what_cannot_be_strict(cli, write):
    write("open.py", foreign({"properties": {"anything": {}}}))
    status, out, err = cli("schema", "open.py", "--strict")
    assert (status, out) == (2, "")
    assert "Parameter 'anything' in tool 't' cannot be strict" in err


def test_call_prints_the_content_alone(cli):
    outcome = cli("call", "shop.py", "Book", '{"seats": [{"row": 1}]}')
    assert outcome == (0, '{"seats":1,"town":"Łódź"}\n', "booking\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Book", '{"seats": [], "bags": 7}'], "No room."),
        (["Book", '{"seats": [{"row": 0}]}'], "seats[0].row"),
        (["Book"], "seats"),
        (["Book", "{"], "incomplete"),
        (["Book", '{"\udcff": 1}'], "Error"),
        (["Boook"], "no tool named 'Boook'"),
    ],
)
def test_a_failed_call_exits_with_1(cli, arguments, message):
    status, out, _ = cli("call", "shop.py", *arguments)
    assert status == 1
    assert message in out


def test_call_needs_approval_to_be_given(cli):
    status, out, err = cli("call", "shop.py", "cancel")
    assert (status, "cancelled" in out, "--approve" in err) == (1, False, True)
    assert cli("call", "shop.py", "cancel", "--approve") == (0, "cancelled\n", "")


def test_call_passes_its_context_to_the_tool(cli, write):
    source = '''
        from toolkit import ToolContext, register_tool

        @register_tool
        def whoami(ctx: ToolContext) -> list[object]:
            """Tells who is asking."""
            return [ctx.data]
    '''
    target = write("who.py", source)
    assert cli("call", target, "whoami", "--context", '{"user": "ann"}') == (0, '[{"user":"ann"}]\n', "")
    assert cli("call", target, "whoami") == (0, "[null]\n", "")
    status, _, err = cli("call", target, "whoami", "--context", "ann")
    assert (status, "not JSON" in err) == (2, True)


def test_call_reads_stdin():
    done = capped("-m", "toolkit", "call", "shop.py", "Book", "-", input='\ufeff{"seats": []}\r\n')
    assert (done.returncode, done.stdout) == (0, '{"seats":0,"town":"Łódź"}\n')


def test_list_shows_names_tags_and_summaries(cli):
    assert cli("list", "shop.py").out.splitlines() == [
        "Book [travel, write]  Books seats on a train.",
        "cancel                Cancels everything.",
    ]


def test_list_keeps_text_as_text_and_sees_through_a_searchable_view(cli, write):
    write(
        "odd.py",
        SHOP.replace("Cancels everything", r"Clears \x1b[2J")
        + "\nimport toolkit\nview = toolkit.default_registry.searchable()",
    )
    assert cli("list", "odd.py:view").out.endswith("Clears \\u001b[2J.\n")
