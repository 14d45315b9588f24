import inspect
import random
import re
import textwrap
from collections import Counter

import pytest

from tests.corpus import load_tools
from toolkit.define.docstrings import Docstring, clean_prose, read_attributes, read_docstring

COLON = "\N{FULLWIDTH COLON}"


def read(text, names=("a", "b")):
    """Read a docstring written with ` / ` for a line break, as it would stand in a method."""
    return read_docstring(text.replace(" / ", "\n        ") + "\n        ", names, "T")


def messages(text, names=("a", "b")):
    return [problem.message for problem in read(text, names).problems]


TIDY = Docstring("Do it.", {"a": "One.", "b": "Two."}, [])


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
    assert read(f"Do it. /  / {args} /  / Returns: /     x", ()) == ("Do it.\n\nReturns: x", {}, [])


@pytest.mark.parametrize("text", [None, "", " \n\t\n"])
def test_no_docstring(text):
    assert read_docstring(text, ["a"], "T") == ("", {}, [])
    assert clean_prose(text) == ""


def test_entry_with_no_text():
    assert read("Args: /     a: /     b: Two.").entries == {"a": "", "b": "Two."}


def test_shared_starred_and_non_ascii_names():
    found = read("Args: /  a, b: Both. /  **more: Rest. /  été (str) : Début", ["a", "b", "more", "été"])
    assert found == ("", {"a": "Both.", "b": "Both.", "more": "Rest.", "été": "Début"}, [])


@pytest.mark.parametrize("name", ["args", "returns", "note", "example", "parameters", "input", "Note"])
@pytest.mark.parametrize("indent", ["", "    "])
def test_parameter_named_like_a_heading(name, indent):
    found = read(f"Do it. /  / Args: / {indent}a: One. / {indent}{name}: Two.", ["a", name])
    assert found == ("Do it.", {"a": "One.", name: "Two."}, [])


@pytest.mark.parametrize("indent", [0, 2, 4, 5, 8, 13])
@pytest.mark.parametrize(
    "more",
    ["and more", "Example: 5", "Default: 5", "Note: x", "- x: fast", "https://x.test", "Valid values: 1"],
)
def test_wrapped_line_at_any_depth(indent, more):
    found = read(f"Do it. /  / Args: /     a: One, / {' ' * indent}{more} /     b: Two.")
    assert found == ("Do it.", {"a": f"One,\n{more}", "b": "Two."}, [])


@pytest.mark.parametrize("more", ["format: HH:MM", "b: the other one", "Returns: x", "Args:"])
def test_deeper_line_belongs_to_the_entry(more):
    found = read(f"Args: /     a: Start, /         {more} /     b: Two.")
    assert found == ("", {"a": f"Start,\n{more}", "b": "Two."}, [])


def test_description_keeps_paragraphs_and_the_shape_of_a_list():
    found = read("Args: /   a: One. /  /     Modes: /       - x /         fast /       - y")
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
    found = read(f"Args: / {indent}a: One. /  / Returns: / {indent}b: Two.")
    assert found == ("Returns: b: Two.", {"a": "One."}, [])


def test_prose_keeps_its_order():
    found = read(
        "Do / it. / Example: /     f(1) /  / Between. /  /   Args: /     a: One. / Note: n / Yields: y"
    )
    assert found == ("Do\nit.\n\nExample: f(1)\n\nBetween.\n\nNote: n\n\nYields: y", {"a": "One."}, [])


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
    assert read_docstring("\n" + text, ["a"], "T") == (text, {}, [])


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
    ("text", "line"),
    [
        ("Args: /     a: One. /         b: Two.", "b: Two."),
        ("Args: /     a: One. /     b the second", "b the second"),
        ("Args: /     a the first", "a the first"),
        ("Args: /     a: A town in / France.", "France."),
        ("Args: a: One, b: Two.", "Args: a: One, b: Two."),
    ],
)
def test_ambiguous_line_is_quoted(text, line):
    assert messages(text) == [f"The line '{line}' in the docstring of tool 'T' is ambiguous."]


@pytest.mark.parametrize(
    ("style", "text"),
    [
        ("NumPy", "Do it. /  / Parameters / ---------- / a : int /     One."),
        ("Sphinx", "Do it. /  / :param a: One. / :param int b: Two. / :returns: x"),
        ("Sphinx", "Do it. /  / Note: n / :param a: One."),
    ],
)
def test_other_styles(style, text):
    [problem] = read(text).problems
    assert problem.message == f"The docstring of tool 'T' is in {style} style, not Google style."
    assert problem.hint.startswith("Write the parameters in Google style:\n    Args:\n        a: One.")


@pytest.mark.parametrize("text", ["Do it. /  / :param a", "Do it. /  / @param a: One.", ":param a: x / :: y"])
def test_another_style_that_is_broken_too_gets_the_general_form(text):
    [problem] = read(text).problems
    assert problem.hint.endswith("Args:\n        name: What it is for.")


@pytest.mark.parametrize("heading", ["Attributes:", "Args:", "Fields:"])
def test_attributes(heading):
    text = (
        f"A seat.\n\n    {heading}\n        row (int): The row.\n        gone: Kept\n            whole.\n    "
    )
    assert read_attributes(text, ["row"], "Seat")[:2] == (
        "A seat.\n\ngone: Kept\nwhole.",
        {"row": "The row."},
    )


def test_attributes_in_another_style_stay_prose():
    text = "A seat.\n\nAttributes\n----------\nrow : int\n    The row."
    assert read_attributes(text, ["row"], "Seat")[:2] == (text, {})


def test_clean_prose():
    text = " One.  \r\n\r\n    Args:\r\n        a: x\r\n    "
    assert clean_prose(text) == "One.\n\nArgs:\n    a: x"


def test_corpus_descriptions_survive():
    for tool in load_tools():
        properties = tool["parameters"]["properties"].items()
        entries = {name: schema["description"].strip() for name, schema in properties}
        for width in (1000, 40):
            wrapped = {name: textwrap.fill(text, width) for name, text in entries.items()}
            args = [f"    {name} (str): {text}".replace("\n", "\n        ") for name, text in wrapped.items()]
            found = read_docstring("\n".join([tool["description"], "", "Args:", *args]), entries, "T")
            assert found == (tool["description"].strip(), wrapped, [])


NAMES = ["a", "city", "format", "note", "_rev", "été"]
FIRST_LINES = ["The thing.", "(Optional) a: b", "Default: 5", "Args: none", "x - y", "時刻", "`z` [1]"]
MORE_LINES = ["and more.", "such as 10:30.", "see https://x.test.", "or else (maybe)."]


def render(rng, entries, sections):
    """One of the many ways to type the same docstring."""
    step = rng.choice(["  ", "    ", "\t"])
    indent = rng.choice([step, step, ""])
    form = rng.choice(["{}: ", "{} (int): ", "{} (a:b) : ", "- {}: ", "`{}`: ", "{} - ", "{}" + COLON])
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
        assert read_docstring(text, entries, "T") == (prose, entries, []), text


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
]


def jumble(rng):
    """Lines in any order at any depth, with numbered words to look for afterwards."""
    lines = [" " * rng.choice([0, 0, 1, 4, 4, 5, 8]) + rng.choice(PIECES) for _ in range(rng.randint(1, 9))]
    return re.sub("@", lambda match: f"w{match.start()}", "\n".join(lines))


def assert_no_word_is_lost(text):
    for reader in (read_docstring, read_attributes):
        prose, entries, problems = reader(text, ["a", "b"], "T")
        kept = Counter(re.findall(r"w\d+", " ".join([prose, *entries.values()])))
        assert not Counter(re.findall(r"w\d+", text)) - kept, text
        assert set(entries) <= {"a", "b"}
        assert all(len(problem.message.splitlines()) == 1 for problem in problems)


def test_no_word_is_lost():
    rng = random.Random(0)
    for _ in range(3000):
        assert_no_word_is_lost(jumble(rng))


@pytest.mark.parametrize("text", ["    Args: Args: a: w1", "Args: Note: w1"])
def test_heading_followed_by_no_entry_keeps_its_text(text):
    assert_no_word_is_lost(text)


def test_inline_first_entry_with_a_wrapped_line():
    found = read_docstring("Do it.\n  Args: a: One,\n\t\t\tmore.\n\t\tb: Two.", ["a", "b"], "T")
    assert found == ("Do it.", {"a": "One,\nmore.", "b": "Two."}, [])


@pytest.mark.parametrize("text", ["Args:\n  a (\n  :returns: w1\n  ): x", "Args:\n  a (int: w1\n  b: w2)"])
def test_open_bracket_swallows_nothing(text):
    assert_no_word_is_lost(text)
