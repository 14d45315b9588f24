import inspect
import random
import re
import textwrap
from collections import Counter
from dataclasses import dataclass, make_dataclass
from typing import Annotated, Literal, NamedTuple, TypeAliasType

import pytest
from pydantic import BaseModel, Field

from tests.corpus import usable_tools
from toolkit import ToolBase, ToolContext, ToolDefinitionError, ToolRegistry

COLON = "\N{FULLWIDTH COLON}"


class Read(NamedTuple):
    prose: str
    entries: dict


def descriptions(schema):
    return {name: each["description"] for name, each in schema["properties"].items() if "description" in each}


def register(target):
    tool = ToolRegistry().register(target)
    return Read(tool.description, descriptions(tool.parameters))


def read_raw(text, names=("a", "b"), *, hint=str, class_doc="Acts."):
    """What the model gets from `text` as the docstring of a `run` with these parameters."""

    def run(self, **arguments): ...

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind, annotation=hint) for name in ("self", *names)]
    run.__signature__ = inspect.Signature(parameters)
    run.__annotations__ = dict.fromkeys(names, hint)
    run.__doc__ = text
    members = {"__doc__": class_doc, "run": run, "__module__": "made_up"}  # a refusal reads no source
    prose, entries = register(type("T", (ToolBase,), members))
    return Read(prose.removeprefix("Acts.").removeprefix("\n\n"), entries)


def unfold(text):
    """A docstring written with ` / ` for a line break, as it would stand in a method."""
    return text.replace(" / ", "\n        ") + "\n        "


def read(text, names=("a", "b"), **options):
    return read_raw(unfold(text), names, **options)


def messages(text, names=("a",), **options):
    with pytest.raises(ToolDefinitionError) as refusal:
        read(text, names, **options)
    return str(refusal.value).splitlines()


def missing(name):
    return f"Parameter '{name}' in tool 'T' is missing a description in the docstring."


def nested_schema(cls):
    def take(items: list[cls]):
        """Takes them.

        Args:
            items: The items.
        """

    return ToolRegistry().register(take).parameters["properties"]["items"]["items"]


def read_nested(text, names):
    """What the model gets from `text` as the docstring of a dataclass with these fields."""
    schema = nested_schema(
        make_dataclass("Part", [(name, int) for name in names], namespace={"__doc__": text})
    )
    return Read(schema.get("description", ""), descriptions(schema))


TIDY = Read("Do it.", {"a": "One.", "b": "Two."})


@pytest.mark.parametrize(
    "heading",
    [
        *("Args:", "Arguments:", "Parameters:", "Params:", "args:", "ARGS:", "Arg:", "Parameter:", "Inputs:"),
        *(
            "Keyword Args:",
            "Other Parameters:",
            "Args :",
            "Args",
            f"Args{COLON}",
            "**Args:**",
            "## Arguments",
        ),
    ],
)
def test_heading_spellings(heading):
    assert read(f"Do it. /  / {heading} /     a: One. /     b: Two.") == TIDY


@pytest.mark.parametrize(
    "entry",
    [
        *("b (int): Two.", "b(int):Two.", "b (int) : Two.", "b : Two.", "b [int]: Two.", f"b{COLON}Two."),
        *("b - Two.", "b -- Two.", "b (int) - Two.", "- b: Two.", "* `b` (int): Two.", "**b**: Two."),
        *("**b:** Two.", "2. b: Two.", "b (Literal['x:y']): Two.", "b (tuple(int, int), optional): Two."),
        *("b: /         Two.", "b (int) /         Two.", "b (Union[int, /         str]): Two.", " b: Two."),
    ],
)
def test_entry_spellings(entry):
    assert read(f"Do it. /  / Args: /     a: One. /     {entry}") == TIDY


@pytest.mark.parametrize(
    "text",
    [
        "Do it. / Args: /     a: One. /     b: Two.",
        "Do it. /  / Args: / a: One. / b: Two.",
        "Do it. /  / Args: /  /     a: One. /  /     b: Two. / ",
        "Do it. /  / Args: /     a: One. /    b: Two.",
        "Do it. /  / Args: /     a: One. / b: Two.",
        "Do it. /  / Args: / \ta: One. / \tb: Two.",
        "Do it. Args: /     a: One. /     b: Two.",
        "Do it. Args: a: One. /     b: Two.",
        "Do it. /  / Args: a: One. /       b: Two.",
        "Do it. /  / Args: /     a: One. /  / Args: /     b: Two.",
        "Do it. /  / Args: /     a: One. / Keyword Args: /     b: Two.",
        "Do it. /  / Args: /     a: One. /     b: Two. /     a: One.",
        "Args: /     a: One. /     b: Two. /  / Do it.",
        "Args: /     a: One. /     b: Two. / Do it.",
        " / Args: /     a: One. /  / Do it. /  /     b: Two.",
    ],
)
def test_layouts(text):
    assert read(text) == TIDY


@pytest.mark.parametrize("start", ["Args:", " / Args:"])
def test_args_alone(start):
    assert read(f"{start} /     a: One. /     b: Two.") == TIDY._replace(prose="")


@pytest.mark.parametrize(
    "args", ["Args:", "Args: None", "Args: /     None", "Args: /     None.", "Args: / N/A"]
)
def test_args_with_no_entries(args):
    assert read(f"Do it. /  / {args} /  / Returns: /     x", ()) == ("Do it.\n\nReturns: x", {})


@pytest.mark.parametrize("text", [None, "", " \n\t\n"])
def test_no_docstring(text):
    assert read_raw(text, ()) == ("", {})
    with pytest.raises(ToolDefinitionError, match="has no docstring of its own"):
        read_raw("Do it.", (), class_doc=text)


@pytest.mark.parametrize(
    "text",
    [
        "Args: /     a: /     b: Two.",
        ":param a: / :param b: Two.",
        "Parameters / --- / a : int / b /     Two.",
    ],
)
def test_entry_with_no_text(text):
    assert messages(text, "ab") == [missing("a")]


@pytest.mark.parametrize(
    "text",
    [
        "Args: /  a, b: Both. /  **more: Rest. /  été (str) : Début",
        "Parameters / --- / a, b : int /     Both. / **more /     Rest. / été : str /     Début",
        r":param a, b: Both. / :param \*\*more: Rest. / :param str été: Début",
        "@param a, b: Both. / @param **more: Rest. / @param été: Début",
    ],
)
def test_shared_starred_and_non_ascii_names(text):
    found = read(text, ["a", "b", "more", "été"])
    assert found == ("", {"a": "Both.", "b": "Both.", "more": "Rest.", "été": "Début"})


@pytest.mark.parametrize("name", ["args", "returns", "note", "example", "parameters", "input", "Note"])
@pytest.mark.parametrize("indent", ["", "    "])
def test_parameter_named_like_a_heading(name, indent):
    found = read(f"Do it. /  / Args: / {indent}a: One. / {indent}{name}: Two.", ["a", name])
    assert found == ("Do it.", {"a": "One.", name: "Two."})


@pytest.mark.parametrize("indent", [0, 2, 4, 5, 8, 13])
@pytest.mark.parametrize(
    "more",
    ["and more", "Example: 5", "Default: 5", "Note: x", "- x: fast", "https://x.test", "Valid values: 1"],
)
def test_wrapped_line_at_any_depth(indent, more):
    found = read(f"Do it. /  / Args: /     a: One, / {' ' * indent}{more} /     b: Two.")
    assert found == ("Do it.", {"a": f"One,\n{more}", "b": "Two."})


@pytest.mark.parametrize("more", ["format: HH:MM", "b: the other one", "Returns: x", "Args:"])
def test_deeper_line_belongs_to_the_entry(more):
    found = read(f"Args: /     a: Start, /         {more} /     b: Two.")
    assert found == ("", {"a": f"Start,\n{more}", "b": "Two."})


def test_description_keeps_paragraphs_and_the_shape_of_a_list():
    found = read("Args: /   a: One. /  /     Modes: /       - x /         fast /       - y", "a")
    assert found.entries == {"a": "One.\n\nModes:\n  - x\n    fast\n  - y"}


def test_words_in_parentheses_are_not_taken_for_a_type():
    found = read("Args: /     a: (Optional) see (this): x /     b (int): (b): y")
    assert found.entries == {"a": "(Optional) see (this): x", "b": "(b): y"}


@pytest.mark.parametrize(
    ("after", "prose"),
    [
        ("Returns: x", "Returns: x"),
        ("Returns: /     x", "Returns: x"),
        ("return: / x", "Returns: x"),
        ("Returns /     x", "Returns: x"),
        ("    Returns: /         x", "Returns: x"),
        ("Returns: x /     y", "Returns: x\ny"),
        ("Returns: /     x /         y", "Returns: x\ny"),
        ("Warning: /     Cannot be undone.", "Warning: Cannot be undone."),
        ("Raises: /     ValueError if bad", "Raises: ValueError if bad"),
        ("Raises: /     None", "Raises: None"),
        ("Raises: /     A: x /     B: y", "Raises:\nA: x\nB: y"),
        ("Example: /     if x: /         y / Then stop.", "Example:\nif x:\n    y\n\nThen stop."),
        ("Example: /     Args: /         c: x", "Example:\nArgs:\n    c: x"),
        ("Attributes: /     c: x", "Attributes: c: x"),
        ("Side effects: /     Many.", "Side effects:\n    Many."),
        (":returns: x", ":returns: x"),
        (":class:`X` is used.", ":class:`X` is used."),
        ("Unindented prose.", "Unindented prose."),
    ],
)
@pytest.mark.parametrize("gap", ["", " / "])
def test_prose_after_args(after, prose, gap):
    found = read(f"Do it. /  / Args: /     a: One. /     b: Two. / {gap}{after}")
    assert found == TIDY._replace(prose=f"Do it.\n\n{prose}")


@pytest.mark.parametrize(
    ("text", "prose"),
    [
        ("Args: /     All optional. /     a: One. /     b: Two.", "All optional."),
        ("Args: /     a: One. /  /     Note: n /     b: Two.", "Note: n"),
        ("Args: /     a: One. /     Returns: x /     b: Two.", "Returns: x"),
    ],
)
def test_prose_among_the_entries(text, prose):
    assert read(text) == TIDY._replace(prose=prose)


@pytest.mark.parametrize("indent", ["", "    "])
def test_returned_name_is_no_entry(indent):
    found = read(f"Args: / {indent}a: One. /  / Returns: / {indent}b: Two.", "a")
    assert found == ("Returns: b: Two.", {"a": "One."})


def test_prose_keeps_its_order():
    found = read(
        "Do / it. / Example: /     f(1) /  / Between. /  /   Args: /     a: One. / Note: n / Yields: y", "a"
    )
    assert found == ("Do\nit.\n\nExample: f(1)\n\nBetween.\n\nNote: n\n\nYields: y", {"a": "One."})


@pytest.mark.parametrize(
    "text",
    [
        "Parameters: must be valid JSON.",
        "Input: a file name",
        "Inputs:\n    text: anything",
        "Look at this\nexample: it wraps.",
        "Levels:\n    warning: loud\n    note: quiet",
        "Parse it.\n\n```\nArgs:\n    c: x\n:param c: x\n```",
        "Do it.\n\nReturns\n-------\nint",
    ],
)
def test_prose_that_looks_like_a_section(text):
    assert read_raw("\n" + text, ()) == (text, {})
    assert read_raw("\n" + text, "a", class_doc="Acts.\n\nArgs:\n  a: One.") == (text, {"a": "One."})


@pytest.mark.parametrize(
    "entries",
    ["gone: x /     a: One.", "a: One. /     gone: x", "a: One. /      gone: x", "a: One. / gone: x"],
)
def test_entry_for_no_parameter(entries):
    assert messages(f"Args: /     {entries}") == [
        "Parameter 'gone' does not exist in tool 'T', but its docstring has 'gone: x'."
    ]


def test_two_different_entries():
    assert messages("Args: /     a: One. /     a: Uno.") == [
        "Parameter 'a' in tool 'T' is described twice, the second time as 'a: Uno.'."
    ]


@pytest.mark.parametrize(
    ("text", "line", "undescribed"),
    [
        ("Args: /     a: One. /         b: Two.", "b: Two.", "b"),
        ("Args: /     a: One. /     b the second", "b the second", "b"),
        ("Args: /     a the first", "a the first", "ab"),
        ("Args: /     b: Two. /     a: A town in / France.", "France.", ""),
        ("Args: a: One, b: Two.", "Args: a: One, b: Two.", "b"),
        ("Parameters / --- / a : int /     One. /     b : int /         Two.", "b : int", "b"),
        (":param a: One. / :param b the second", ":param b the second", "b"),
    ],
)
def test_ambiguous_line_is_quoted(text, line, undescribed):
    ambiguous = f"The line '{line}' in the docstring of tool 'T' is ambiguous."
    assert messages(text, "ab") == [ambiguous, *map(missing, undescribed)]


@pytest.mark.parametrize(
    "text",
    [
        "Parameters / ---------- / a : int /     One. / b : str, optional /     Two.",
        "Parameters: / === /  /   a: int /     One. /  /   b /     Two.",
        "Parameters / ---------- / a : int /     One. /  / Other Parameters / ---- / b : int /     Two.",
        "Parameters / ---------- / a : int / One. / b : int, default 5 / Two.",
        "Parameters / ---------- / a (int): One. / b: Two.",
        ":param a: One. / :type a: int / :param int b: Two. / :rtype: list[str]",
        ":type a: :class:`~pathlib.Path` / :arg a: One. /  / :keyword dict[str, int] b: /     Two.",
        ":param list of str a : One. /  :param b (int): Two.",
        "Args: /     :param: a: One. /     :param b: Two.",
        "@param a: One. / @type a: C{list} of L{Seat} / @keyword b: Two. / @rtype: L{int}",
        "Args: /     a: One. / :param b: Two.",
    ],
)
def test_other_styles(text):
    assert read(f"Do it. /  / {text}") == TIDY


@pytest.mark.parametrize(
    "entry", ["Parameters / --- / a : int /     One.", ":param a: One.", "@param a: One."]
)
def test_other_styles_keep_paragraphs_and_the_shape_of_a_list(entry):
    found = read(f" / {entry} /  /     Modes: /       - x /         fast /       - y", "a")
    assert found == ("", {"a": "One.\n\nModes:\n  - x\n    fast\n  - y"})


def test_numpy_sections_stay_as_prose():
    text = (
        "Do it. /  / Parameters / ---------- / a : int /     One. /  / "
        ".. versionadded:: 2 /  / b /     Two. /  / "
        "Returns / ------- / a : int /     The count. / Side Effects / ------------ / Many."
    )
    prose = "Do it.\n\n.. versionadded:: 2\n\nReturns:\na : int\n    The count.\n\nSide Effects: Many."
    assert read(text) == TIDY._replace(prose=prose)


@pytest.mark.parametrize(
    "after",
    [":returns: x", ":raises KeyError: x", "@return: x", ":rtype: int, in metres", ":ivar a: x", " / More."],
)
def test_other_fields_stay_as_prose(after):
    found = read(f"Do it. /  / Note: n / :param a: One. / :param b: Two. / {after}")
    assert found == TIDY._replace(prose=f"Do it.\n\nNote: n\n\n{after.removeprefix(' / ')}")


@pytest.mark.parametrize("indent", ["", "    "])
@pytest.mark.parametrize("more", ["and more.", ":class:`X` too.", "type x: y"])
def test_wrapped_field(indent, more):
    found = read(f":param a: One, / {indent}{more} / :param b: Two.")
    assert found == ("", {"a": f"One,\n{more}", "b": "Two."})


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        ("Parameters / --- / a : int /     One. /  / {} : int /     x", "{} : int"),
        (":param a: One. / :param int {}: x", ":param int {}: x"),
        ("@param a: One. / @param {}: x", "@param {}: x"),
    ],
)
def test_mistakes_in_other_styles(text, entry):
    assert messages(text.format("gone")) == [
        f"Parameter 'gone' does not exist in tool 'T', but its docstring has '{entry.format('gone')}'."
    ]
    assert messages(text.format("a")) == [
        f"Parameter 'a' in tool 'T' is described twice, the second time as '{entry.format('a')}'."
    ]


TYPED = [
    "Do it. /  / Args: /     a ({}): One.",
    "Parameters / ---------- / a : {} /     One.",
    ":param a: One. / :type a: {}",
    "@type a: {} / @param a: One.",
]


@pytest.mark.parametrize("form", TYPED)
@pytest.mark.parametrize(
    "words",
    [
        *("int, optional", "list of str", "str or None, default=5", "bool, defaults to True", "array_like"),
        *("Dict[str, List[int]] | None", "pd.Series", "MyClass", "datetime.date", "str, default 'a b'"),
    ],
)
def test_a_type_is_left_out(form, words):
    assert read(form.format(words), "a").entries == {"a": "One."}


@pytest.mark.parametrize("form", TYPED)
@pytest.mark.parametrize(
    "words",
    [
        *(
            "in cents, not euros",
            "float, in metres",
            "seconds",
            "USD",
            "Celsius",
            "HH:MM",
            "0-100",
            "ISO 8601",
        ),
        *("{'a', 'b'}, default 'a'", "int, default 5, in days", "str, default: the current folder"),
    ],
)
def test_words_that_are_no_type_stay(form, words):
    assert read(form.format(words), "a").entries == {"a": f"({words}) One."}


@pytest.mark.parametrize("form", TYPED)
def test_what_the_hint_says_too_is_left_out(form):
    @dataclass
    class Seat:
        row: int

    assert read(form.format("list of Seat"), "a", hint=list[Seat]).entries == {"a": "One."}
    assert read(form.format("{'a', 'b'}, default 'a'"), "a", hint=Literal["a", "b"]).entries == {"a": "One."}


def test_a_role_in_wrapped_text_opens_no_entry():
    found = read("Parameters / ---------- / a : int /  The seed. /  See :ref:`seeds`.", "a")
    assert found.entries == {"a": "The seed.\nSee :ref:`seeds`."}


def test_words_in_square_brackets_or_before_the_name_stay():
    found = read("Args: /     a [0, 1]: One. / :param odd int b: Two.")
    assert found.entries == {"a": "([0, 1]) One.", "b": "(odd int) Two."}


@pytest.mark.parametrize("heading", ["Attributes:", "Args:", "Fields:"])
def test_attributes(heading):
    text = (
        f"A seat.\n\n    {heading}\n        row (int): The row.\n        gone: Kept\n            whole.\n    "
    )
    assert read_nested(text, ["row"]) == ("A seat.\n\ngone: Kept\nwhole.", {"row": "The row."})


@pytest.mark.parametrize(
    "entry",
    [
        "Attributes / ---------- / row : int /     The row.",
        ":ivar row: The row. / :vartype row: int",
        ":param int row: The row.",
        "@ivar row: The row.",
    ],
)
def test_attributes_in_other_styles(entry):
    assert read_nested(unfold(f"A seat. /  / {entry}"), ["row"]) == ("A seat.", {"row": "The row."})


def test_a_field_s_description_is_given_beside_the_entry():
    def entry(hint):
        return read("Args: /     a: One.", "a", hint=hint).entries["a"]

    assert entry(Annotated[int, Field(description="In days.")]) == "One.\nIn days."
    assert entry(TypeAliasType("Days", Annotated[int, Field(description="In days.")])) == "One.\nIn days."
    assert entry(Annotated[int, Field(description="One.")]) == "One."
    assert messages("Do it.", hint=Annotated[int, Field(description="In days.")]) == [missing("a")]


def test_a_field_s_description_is_kept_behind_an_optional():
    days = Annotated[int, Field(description="In days.")]

    def wait(a: days | None = None):
        """Waits.

        Args:
            a: One.
        """

    class Wait(BaseModel):
        """:ivar a: One."""

        a: days | None = None

    assert register(wait).entries == descriptions(nested_schema(Wait)) == {"a": "One.\nIn days."}


def test_a_nested_field_s_description_is_given_beside_the_nearest_entry():
    class Place(BaseModel):
        """Attributes:
        row: Any row.
        side: The side.
        """

        row: int = Field(description="From 1.")
        side: str = Field(description="The side.")

    class Seat(Place):
        """Attributes:
        row: The row.
        """

    assert descriptions(nested_schema(Seat)) == {"row": "The row.\nFrom 1.", "side": "The side."}


@pytest.mark.parametrize("args", ["Args: /     a: One. /     b: Two.", ":param a: One. / :param b: Two."])
def test_args_in_the_class_s_docstring(args):
    found = read("Do it.", class_doc=unfold(f"Acts. /  / {args} /  / Returns: /     x"))
    assert found == TIDY._replace(prose="Returns: x\n\nDo it.")


@pytest.mark.parametrize(
    ("entries", "prose"),
    [("b: Two.", ""), ("a: One. /     b: Two.", ""), ("a: Uno. /     b: Two.", "a: Uno.")],
)
def test_args_split_between_the_class_and_run(entries, prose):
    found = read("Args: /     a: One.", class_doc=unfold(f"Acts. /  / Args: /     {entries}"))
    assert found == TIDY._replace(prose=prose)


def test_a_mistake_in_the_class_s_args_is_refused():
    assert messages("", "ab", class_doc=unfold("Acts. /  / Args: /     a: One. /     gone: x")) == [
        "Parameter 'gone' does not exist in tool 'T', but its docstring has 'gone: x'.",
        missing("b"),
    ]


def test_the_class_s_docstring_is_prose_where_run_describes_every_parameter():
    class T(ToolBase):
        def run(self, ctx: ToolContext, a: int):
            """Args:
            a: One.
            """

    T.__doc__ = " Acts.  \r\n\r\n    Args:\r\n        a: x\r\n        gone: y\r\n    "
    assert register(T) == ("Acts.\n\nArgs:\n    a: x\n    gone: y", {"a": "One."})


def test_the_entries_of_init_are_not_taken_for_run():
    def with_entries(entries):
        class T(ToolBase):
            def __init__(self, db="", a=0): ...

            def run(self, a: int, b: int):
                """Args:
                b: Two.
                """

        T.__doc__ = unfold(f"Do it. /  / Args: /     {entries}")
        return T

    for entries in ("a: One.", "db: Where. /     a: One.", "db: Where. /     a: One. /     b: Two."):
        with pytest.raises(ToolDefinitionError) as refusal:
            register(with_entries(entries))
        assert str(refusal.value) == missing("a")
    assert register(with_entries("a: One. /     b: Two.")) == TIDY


def test_the_class_s_args_may_describe_both_init_and_run():
    class T(ToolBase):
        """Do it.

        Args:
            db: Where.
            a: One.
        """

        def __init__(self, db=""): ...

        def run(self, a: int): ...

    assert register(T) == ("Do it.\n\ndb: Where.", {"a": "One."})


def test_a_base_class_s_args_are_inherited():
    class Base(ToolBase):
        """Acts.

        Args:
            a: One.
            b: Any.
        """

        def run(self, a: int, b: int): ...

    class Child(Base):
        """Do it.

        Args:
            b: Two.
        """

    class T(Child):
        """Do more."""

        def run(self, a: int, unit: str): ...

    class Rewritten(Base):
        """Do another thing."""

        def run(self, a: int):
            """Has a meaning of its own."""

    assert register(Child) == TIDY
    with pytest.raises(ToolDefinitionError) as refusal:
        register(T)
    assert str(refusal.value) == missing("unit")
    with pytest.raises(ToolDefinitionError, match="'a' in tool 'Rewritten' is missing a description"):
        register(Rewritten)


def test_corpus_descriptions_survive():
    for tool in usable_tools().values():
        properties = tool["parameters"]["properties"].items()
        entries = {name: schema["description"].strip() for name, schema in properties}
        for width in (1000, 40):
            wrapped = {name: textwrap.fill(text, width) for name, text in entries.items()}
            args = [f"    {name} (str): {text}".replace("\n", "\n        ") for name, text in wrapped.items()]
            found = read_raw("\n".join([tool["description"], "", "Args:", *args]), entries)
            assert found == (tool["description"].strip(), wrapped)


NAMES = ["a", "city", "format", "note", "_rev", "été"]
FIRST_LINES = ["The thing.", "(Optional) a: b", "Default: 5", "Args: none", "x - y", "時刻", "`z` [1]"]
MORE_LINES = ["and more.", "such as 10:30.", "see https://x.test.", "or else (maybe)."]


def render(rng, entries, sections):
    """One of the many ways to type the same docstring."""
    step = rng.choice(["  ", "    ", "\t"])
    indent = rng.choice([step, step, ""])
    form = rng.choice(
        ["{}: ", "{} (int): ", "{} (Literal['a:b']) : ", "- {}: ", "`{}`: ", "{} - ", "{}" + COLON]
    )
    lines = [""] * rng.randrange(2) + ["Do it."] + [""] * rng.randrange(3)
    lines.append(rng.choice(["Args:", "args:", "Parameters :", "ARGUMENTS", "Keyword Args:"]))
    for number, (name, text) in enumerate(entries.items()):
        first, *more = text.split("\n")
        if number == 0 and lines[-1].endswith(":") and rng.random() < 0.2:
            lines[-1] += " " + form.format(name) + first
        else:
            lines.append(indent + form.format(name) + first)
        lines += [step * rng.randrange(4) + line for line in more] + [""] * rng.randrange(2)
    for title, body in sections:
        title = rng.choice([title, title.upper()])
        lines += ["", *rng.choice([[f"{title}: {body}"], [f"{title}:", step + body], [f"{title}:", body]])]
    text = rng.choice(["\n", "\r\n", " \n"]).join(lines).replace("\n", "\n" + step * rng.randrange(3))
    return rng.choice([text, inspect.cleandoc(text)])


def test_untidy_docstrings_equal_the_tidy_form():
    rng = random.Random(0)
    for _ in range(2000):
        entries = {
            name: "\n".join([rng.choice(FIRST_LINES), *rng.sample(MORE_LINES, rng.randrange(3))])
            for name in rng.sample(NAMES, rng.randint(1, 4))
        }
        sections = rng.sample([("Returns", "int: A count."), ("Warning", "Slow."), ("Raises", "None")], 2)
        prose = "\n\n".join(["Do it.", *(f"{title}: {body}" for title, body in sections)])
        text = render(rng, entries, sections)
        assert read_raw(text, entries) == (prose, entries), text


PIECES = [
    *(
        "",
        "",
        "Args:",
        "Args",
        "Args: a: @",
        "Args: @",
        "@. Args:",
        "Args: None",
        "Attributes:",
        "Inputs:",
        "None",
    ),
    *(
        "Returns:",
        "Returns: @",
        "Note: @",
        "Example:",
        "Returns",
        "```",
        "-----",
        ":param a: @",
        ":returns: @",
    ),
    *(
        "a: @",
        "b (int): @",
        "a",
        "b:",
        "a, b: @",
        "- b: @",
        "a - @",
        "a @",
        "@: @",
        "@",
        "@.",
        "A @",
        "@:",
        "- @",
    ),
    *(
        "a (int: @",
        "): ",
        "b (int) @ (x): @",
        "Args: @: @",
        "Args: a",
        "\f@",
        "\N{NO-BREAK SPACE}@",
        "Args: Args: a: @",
    ),
    *("Parameters\n---", "Notes\n---", "a : @", "b : int, default @", "a (@): @", ":type a: @", ":type @: @"),
    *(":param @ b: @", ":param @: @", ":rtype: @", ":ivar a: @", ":param @"),
]


def jumble(rng):
    """Lines in any order at any depth, with numbered words to look for afterwards."""
    lines = [" " * rng.choice([0, 0, 1, 4, 4, 5, 8]) + rng.choice(PIECES) for _ in range(rng.randint(1, 9))]
    return re.sub("@", lambda match: f"w{match.start()}", "\n".join(lines))


def assert_no_word_is_lost(text):
    readings = [read_nested(text, "ab")]
    try:
        readings.append(read_raw(text, class_doc="Acts.\n\nArgs:\n  a: One.\n  b: Two."))
    except ToolDefinitionError as error:
        assert len(str(error).splitlines()) == len(error.problems)
    for prose, entries in readings:
        kept = Counter(re.findall(r"w\d+", " ".join([prose, *entries.values()])))
        assert not Counter(re.findall(r"w\d+", text)) - kept, text


def test_no_word_is_lost():
    rng = random.Random(0)
    for _ in range(3000):
        assert_no_word_is_lost(jumble(rng))


@pytest.mark.parametrize("text", ["    Args: Args: a: w1", "Args: Note: w1"])
def test_heading_followed_by_no_entry_keeps_its_text(text):
    assert_no_word_is_lost(text)


def test_inline_first_entry_with_a_wrapped_line():
    found = read_raw("Do it.\n  Args: a: One,\n\t\t\tmore.\n\t\tb: Two.", ["a", "b"])
    assert found == ("Do it.", {"a": "One,\nmore.", "b": "Two."})


@pytest.mark.parametrize("text", ["Args:\n  a (\n  :returns: w1\n  ): x", "Args:\n  a (int: w1\n  b: w2)"])
def test_open_bracket_swallows_nothing(text):
    assert_no_word_is_lost(text)


@pytest.mark.parametrize(
    "after", ["", " / Returns: /     x", " /  / Raises: /     A: x /     B: y /  / More."]
)
@pytest.mark.parametrize(
    "more", ["", " /         - x: /         y", " /         b: x", " /         x /           y"]
)
def test_a_trailing_space_changes_nothing(more, after):
    """Without it, the section goes to docstring-parser as it stands."""
    text = f"Do it. /  / Args:@ /     a (int): One.{more} /     b: Two.{after}"
    assert read(text.replace("@", "")) == read(text.replace("@", " "))
