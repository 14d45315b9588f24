from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pydantic import BaseModel, Field

from tests.cli.samples import SHOP, foreign
from toolkit import Tool, ToolRegistry
from toolkit.cli.docs import markdown

PAGE = """\
# Tools

## Book

Books seats
on a train.

It cannot be undone.

Tags: `travel`, `write`

| Parameter | Type | Required | Default | Description |
| --- | --- | --- | --- | --- |
| `seats` | array of object | yes |  | Where to sit. |
| `seats[].row` | integer (minimum: 1) | yes |  | The row. |
| `seats[].side` | "aisle" or "window" | no | `"aisle"` |  |
| `bags` | integer (maximum: 8) | no | `0` | How many bags. |
| `day` | string (format: "date") | no |  | When to go. |

## cancel

Cancels everything.

Each call needs approval.

It has no named parameters.
"""


def test_the_page_has_nested_fields_and_choices(cli, write):
    assert cli("docs", write("shop.py", SHOP)) == (0, PAGE, "")


def test_unions_and_recursion(cli, write):
    cat, dog = ({"type": "object", "properties": {"kind": {"const": kind}}} for kind in ("cat", "dog"))
    tree = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/T"}}}}
    properties = {"pet": {"anyOf": [cat, dog]}, "tree": {"$ref": "#/$defs/T"}}
    out = cli("docs", write("t.py", foreign({"properties": properties, "$defs": {"T": tree}}))).out
    assert '| `pet.kind` (kind is "dog") | "dog" | no |' in out
    assert "| `tree.kids` | array of the type of tree | no |" in out


def test_the_page_shows_what_a_tool_returns():
    class Part(BaseModel):
        number: int = Field(description="Its number.")
        cost: int = Field(exclude=True)
        parts: list["Part"]

    def take_apart() -> Part:
        """Takes it apart."""

    assert markdown(ToolRegistry([take_apart])).endswith(
        "Return type: object\n\n"
        "| Field | Type | Required | Default | Description |\n"
        "| --- | --- | --- | --- | --- |\n"
        "| `number` | integer | yes |  | Its number. |\n"
        "| `parts` | array of the type of the result | yes |  |  |"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_check_takes_the_file_as_people_save_it(cli, write, encoding):
    Path("tools.md").write_text(PAGE + "\n", encoding=encoding, newline="\r\n")
    assert cli("docs", write("shop.py", SHOP), "--check", "tools.md") == (0, "", "")


@pytest.mark.parametrize(("text", "line"), [(PAGE.replace("8", "9"), 17), (PAGE + "More.", 27), ("", 1)])
def test_check_finds_a_stale_file_and_leaves_it(cli, write, text, line):
    status, out, _ = cli("docs", write("shop.py", SHOP), "--check", write("tools.md", text))
    assert (status, out.partition(" ")[0]) == (1, f"tools.md:{line}:")
    assert Path("tools.md").read_text() == text


def test_check_names_a_file_that_is_missing(cli, write):
    outcome = cli("docs", write("shop.py", SHOP), "--check", "tools.md")
    assert outcome == (2, "", "toolkit: Cannot read 'tools.md': No such file or directory.\n")


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@example("a | b\n<script>x</script> ![i](u) **b** _c_ &amp; `x|y` \\| ~~z~~")
@given(
    st.lists(st.sampled_from([*"ab_*`|\\<>[]()&#-=+!~:\n\r ", "1.", "<b>", "&lt;", "```", "---"])).map(
        "".join
    )
)
def test_text_stays_text(text):
    schema = {"properties": {text: {"enum": [text], "default": text, "description": text}}}
    page = markdown([Tool.from_schema("t", text, schema, lambda arguments: None)])
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(page)
    kinds = [block.type for block in blocks]
    assert (kinds.count("heading_open"), kinds.count("table_open"), kinds.count("td_open")) == (2, 1, 5)
    assert {"fence", "code_block", "html_block", "hr", "blockquote_open"}.isdisjoint(kinds)
    spans = [
        [span for span in block.children if span.content != "<br>" or span.type != "html_inline"]
        for block in blocks
        if block.children is not None
    ]
    assert {span.type for each in spans for span in each} <= {"text", "code_inline", "softbreak"}
    shown = "".join(
        span.markup + span.content + span.markup if span.type == "code_inline" else span.content
        for span in spans[-1]
    )
    assert "".join(shown.split()) == "".join(text.split())
