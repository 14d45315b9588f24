import json
from pathlib import Path

import pytest

from tests.cli.samples import SHOP, capped, foreign
from toolkit.providers import FORMATS

STRICT = ("openai", "openai-responses", "anthropic", "bedrock")
FLAGS = [["--format", each] for each in FORMATS] + [["--format", each, "--strict"] for each in STRICT]
TYPED = '''
from datetime import date
from typing import Annotated, Literal
from pydantic import BaseModel, Field
from toolkit import register_tool

class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9

class Dog(BaseModel):
    kind: Literal["dog"]

class Tree(BaseModel):
    kids: list["Tree"] = []
    leaf: {leaf}

@register_tool
def f(value: {hint}):
    """Does.

    Args:
        value: A value.
    """
'''


@pytest.fixture
def diff(cli, write):
    def diff(old, new, flags=()):
        status, out, err = cli("schema", write("tools.py", old), *flags)
        assert (status, err) == (0, "")
        status, out, err = cli("diff", write("old.json", out), write("tools.py", new))
        assert err == ""
        return status, out.splitlines()

    return diff


@pytest.mark.parametrize("flags", FLAGS, ids=" ".join)
class TestEveryFormat:
    def test_no_change(self, diff, flags):
        assert diff(SHOP, SHOP, flags) == (0, ["No changes."])

    def test_breaking_changes(self, diff, flags):
        new = SHOP.replace("le=8", "le=5").replace(', "window"', "").replace("def cancel", "def undo")
        new = new.replace("    side:", "    coach: str\n    side:")
        status, lines = diff(SHOP, new, flags)
        assert status == 1
        assert sorted(lines) == [
            "breaking: Book.bags: 'maximum' is now 5",
            "breaking: Book.seats[].coach: is now required",
            'breaking: Book.seats[].side: no longer takes "window"',
            "breaking: cancel: was removed",
            "harmless: undo: was added",
        ]

    def test_harmless_changes(self, diff, flags):
        new = SHOP.replace("le=8", "le=9").replace("When to go", "The day").replace("Cancels", "Undoes")
        status, lines = diff(SHOP, new.replace("    side:", "    coach: str = 'A'\n    side:"), flags)
        assert status == 0
        assert [line.split(": ")[:2] for line in sorted(lines)] == [
            ["harmless", path] for path in ("Book.bags", "Book.day", "Book.seats[].coach", "cancel")
        ]


@pytest.mark.parametrize("flags", [[], ["--strict"], ["--format", "anthropic", "--strict"]], ids=" ".join)
@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("int", "float"),
        ("int", "int | None"),
        ("date", "str"),
        ("Literal[1, 2]", "Annotated[int, Field(ge=1, lt=3)] | Literal['all']"),
        ("Annotated[int, Field(multiple_of=4)]", "Annotated[int, Field(multiple_of=2)]"),
        ("Annotated[str, Field(pattern='^a', max_length=3)]", "Annotated[str, Field(pattern='^a')]"),
        ("dict[str, int]", "dict[str, float]"),
        ("tuple[int, int]", "list[int]"),
        ("tuple[int, str]", "tuple[float, str]"),
        ("set[int]", "list[int]"),
        ("Cat", "Annotated[Cat | Dog, Field(discriminator='kind')]"),
        ("list[dict[str, Cat]]", "list[dict[str, Cat | Dog]]"),
    ],
)
def test_narrowing_breaks_and_widening_is_listed(diff, narrow, wide, flags):
    narrow, wide = (TYPED.format(hint=hint, leaf="int") for hint in (narrow, wide))
    status, lines = diff(narrow, wide, flags)
    assert (status, lines[0].startswith("harmless: f")) == (0, True)
    status, lines = diff(wide, narrow, flags)
    assert (status, lines[0].startswith("breaking: f.value")) == (1, True)


@pytest.mark.parametrize("flags", [[], ["--strict"]], ids=" ".join)
@pytest.mark.parametrize("hint", ["Tree", "dict[str, Tree]"])
def test_a_change_inside_a_recursive_type(diff, hint, flags):
    narrow, wide = (TYPED.format(hint=hint, leaf=leaf) for leaf in ("int", "float"))
    assert diff(narrow, wide, flags)[0] == 0
    assert diff(wide, narrow, flags)[0] == 1
    assert diff(wide, wide.replace("Tree", "Node"), flags)[0] == 0


def test_a_removed_or_newly_required_parameter(diff):
    removed = SHOP.replace(", day: date | None = None", "").replace("day: When to go.", "")
    assert diff(SHOP, removed) == (1, ["breaking: Book.day: is no longer accepted"])
    assert diff(removed, SHOP) == (0, ["harmless: Book.day: was added"])
    assert diff(SHOP, SHOP.replace("] = 0", "]")) == (1, ["breaking: Book.bags: is now required"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_is_read_as_people_save_it(cli, write, encoding):
    Path("old.json").write_text(cli("schema", write("shop.py", SHOP)).out, encoding, newline="\r\n")
    assert cli("diff", "old.json", "shop.py") == (0, "No changes.\n", "")


def test_a_reformatted_file_is_no_change(cli, write):
    source = TYPED.format(hint="Annotated[int, Field(ge=1, le=8)] | tuple[int, Cat]", leaf="int")
    saved = json.loads(cli("schema", write("tools.py", source)).out, parse_int=float)
    assert (
        cli("diff", write("old.json", json.dumps(saved, sort_keys=True)), "tools.py").out == "No changes.\n"
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "line 1 column 1"),
        (b'[{"name":\n', "line 2"),
        (b"\xe9\xe9\xe9", "UTF-8"),
        (b"{}", "not a list"),
        (b"[1]", "entry 1"),
        (b"[" * 200_000, ""),
        (b'[{"name": "Book", "parameters": {"properties": 3}}]', "'Book' is malformed"),
        (b'[{"name": "Book", "parameters": {"type": "objet"}}]', "'Book' is malformed"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_broken_file_is_named_and_left_alone(cli, write, data, cause):
    Path("old.json").write_bytes(data)
    status, out, err = cli("diff", "old.json", write("shop.py", SHOP))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "'old.json'" in err and cause in err
    assert Path("old.json").read_bytes() == data


def chain(link, leaf, length):
    definitions = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    root = {"type": "object", "properties": {"a": {"$ref": "#/$defs/d0"}}}
    return root | {"$defs": definitions | {f"d{length}": {"type": leaf}}}


def doubling(ref):
    return {"type": "object", "properties": {"left": ref, "right": ref}}


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (chain(doubling, "integer", 40), chain(doubling, "number", 40), 0),
        (chain(doubling, "number", 40), chain(doubling, "integer", 40), 1),
        (chain(doubling, "number", 5_000), chain(doubling, "integer", 40), 1),
        (chain(lambda ref: {"anyOf": [ref, ref]}, "number", 60), chain(doubling, "integer", 0), 1),
    ],
)
def test_references_that_double_stay_within_time_and_memory(write, old, new, status):
    write("old.json", json.dumps([{"name": "t", "description": "A tool.", "parameters": old}]))
    done = capped("-m", "toolkit", "diff", "old.json", write("tools.py", foreign(new)))
    assert (done.returncode, done.stderr) == (status, "")
    assert len(done.stdout) < 100_000


def test_an_endless_file_is_refused(write):
    done = capped("-m", "toolkit", "diff", "/dev/zero", write("shop.py", SHOP))
    assert (done.returncode, done.stderr) == (2, "toolkit: '/dev/zero' is larger than 50,000,000 bytes.\n")


def test_the_choices_of_a_key_are_compared(diff):
    few, more = (TYPED.format(hint=f"dict[Literal[{keys}], int]", leaf="int") for keys in ("'a'", "'a', 'b'"))
    assert diff(few, more)[0] == 0
    assert diff(more, few) == (1, ['breaking: f.value: as a key, no longer takes "b"'])


@pytest.mark.parametrize("flags", FLAGS, ids=" ".join)
def test_a_plain_optional_still_takes_null(diff, flags):
    required = TYPED.format(hint="int | None", leaf="int")
    optional = TYPED.format(hint="int | None = None", leaf="int")
    assert diff(required, optional, flags)[0] == 0
    assert diff(optional, optional, flags) == (0, ["No changes."])


def odd(pattern=r"^\p{L}+$", variants=("text", "link"), required=("left",)):
    """A schema for which each dialect moves something into a description."""
    node = {"type": "object", "properties": {"left": {"$ref": "#/$defs/node"}}, "required": [*required]}
    properties = {
        "filter[id]": {"type": "string", "pattern": pattern},
        "at": {"type": "array", "prefixItems": [{"type": "number"}] * 2, "items": False},
        "tree": {"$ref": "#/$defs/node"},
    }
    branches = [
        {"properties": {"kind": {"const": name}, name: {"type": "string"}}, "required": ["kind", name]}
        for name in variants
    ]
    return foreign({"properties": properties, "oneOf": branches, "$defs": {"node": node}})


@pytest.mark.parametrize("format", ["openai", "gemini", "ollama"])
def test_what_fitting_moved_into_descriptions_is_compared(diff, format):
    flags = ["--format", format]
    assert diff(odd(), odd(), flags) == (0, ["No changes."])
    assert diff(odd(), odd(variants=("text", "link", "file")), flags)[0] == 0
    assert diff(odd(), odd(required=()), flags) == (0, ["harmless: t.tree.left: is now optional"])
    status, lines = diff(odd(required=()), odd(), flags)
    assert (status, lines[-1]) == (1, "breaking: t.tree.left: is now required")
    assert diff(odd(), odd(variants=("text",)), flags)[0] == 1
    status, [line] = diff(odd(), odd(pattern="^(?!a)"), flags)
    assert (status, line) == (1, "breaking: t.filter_id: 'pattern' is now \"^(?!a)\"")


PAIR = {"type": "array", "prefixItems": [{"type": "number"}] * 2, "minItems": 2, "maxItems": 2}
AS_STRING = "A value.\nWrite the JSON array as a string.\nJSON Schema: "
NULL = {"type": "null"}


@pytest.mark.parametrize(
    ("strict", "value"),
    [
        (False, {"anyOf": [PAIR, NULL], "description": "A value."}),
        (
            True,
            {
                "anyOf": [NULL, {"type": "string"}],
                "description": AS_STRING + json.dumps({"anyOf": [PAIR, NULL]}),
            },
        ),
    ],
)
def test_a_file_from_before_schemas_were_fitted(cli, write, strict, value):
    required = ["value"] if strict else []
    schema = {"type": "object", "properties": {"value": value}, "required": required}
    entry = {"name": "f", "description": "Does.", "parameters": schema | {"additionalProperties": False}}
    write("old.json", json.dumps([{"type": "function", "function": entry | {"strict": strict}}]))
    write("tools.py", TYPED.format(hint="tuple[float, float] | None = None", leaf="int"))
    assert cli("diff", "old.json", "tools.py") == (0, "No changes.\n", "")
