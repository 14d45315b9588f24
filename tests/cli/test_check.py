import re

import pytest

from tests.cli.samples import SHOP, foreign
from toolkit import ToolDefinitionError, ToolRegistry

FAULTY = '''
from toolkit import Tool, ToolBase, ToolRegistry, default_registry, register_tool

@register_tool
class Two(ToolBase):
    """Has two problems."""
    def run(self, count: int, name):
        """
        Args:
            name: A name.
        """

def bare():
    pass

def good():
    """Is fine."""

def other(*rest):
    """Is not."""

first = ToolRegistry([bare, good, other, Two()])
first.register(good)
first.register(7)
default_registry.register(good, name="Two")
first.register(Tool.from_schema("weather.get", None, {"type": "array"}, lambda arguments: 0))
subset = first.select(["bare", "other", "weather_get"])
import more
undefined
'''


def test_every_problem_comes_in_one_run(cli, write):
    write("more.py", "import toolkit\n\n@toolkit.register_tool\nclass Late(toolkit.ToolBase):\n    'No run.'")
    status, out, err = cli("check", write("tools.py", FAULTY))
    expected = [
        "tools.py:3: Parameter 'count' in tool 'Two' is missing a description in the docstring.",
        "tools.py:3: Parameter 'name' in tool 'Two' has no type hint.",
        "tools.py:12: Tool 'bare' has no description.",
        "tools.py:18: Parameter '*rest' in tool 'other' is variadic",
        "tools.py:15: Tool 'good' is already registered.",
        "tools.py:23: An object of type 'int' cannot be a tool.",
        "tools.py:15: Tool 'Two' is already registered.",
        "tools.py:25: The definition of ",
        "more.py:3: Tool 'Late' has no 'run' method.",
        "tools.py:28: NameError: name 'undefined' is not defined",
    ]
    assert [line[: len(start)] for line, start in zip(out.splitlines(), expected, strict=True)] == expected
    assert (status, err) == (1, "")
    with pytest.raises(ToolDefinitionError):  # registration is strict again
        ToolRegistry([7])


def test_sound_tools_pass(cli, write):
    write("shop.py", SHOP + "\nimport toolkit\ntoolkit.default_registry.register(Book())")
    assert cli("check", "shop.py") == (0, "No problems in 2 tools.\n", "")
    assert cli("check", "shop.py", "--strict").status == 0


def test_a_definition_that_hides_another_is_a_duplicate(cli, write):
    write("tools.py", "from toolkit import register_tool\n" + "@register_tool\ndef f():\n    'Does.'\n" * 2)
    message = "tools.py:5: Tool 'f' is already registered. The first is at tools.py:2.\n"
    assert cli("check", "tools.py") == (1, message, "")


def test_a_syntax_error_is_a_problem_and_a_missing_file_is_a_mistake(cli, write):
    status, out, _ = cli("check", write("tools.py", "x = 1\ndef f(:\n"))
    assert status == 1
    assert re.fullmatch(r"tools.py:2: SyntaxError: .*\n", out)
    assert cli("check", "absent.py").status == cli("check", "absent").status == 2


def test_a_providers_rules_apply_when_asked_for(cli, write):
    write("tools.py", foreign({"properties": {"a": {}}}))
    assert cli("check", "tools.py").status == cli("check", "tools.py", "--format", "anthropic").status == 0
    assert cli("check", "--strict=auto", "tools.py").status == 0
    status, out, _ = cli("check", "--strict", "tools.py")
    assert status == 1
    assert out.startswith("tools.py:2: Parameter 'a' in tool 't' cannot be strict: it takes any JSON.")


def test_strict_problems_come_with_the_others_for_every_registry(cli, write):
    source = '''
        from toolkit import ToolRegistry
        def bare(): pass
        def vague(value: str | dict[str, int]):
            """Takes either.

            Args:
                value: Text or counts.
            """
        a, b = ToolRegistry([bare]), ToolRegistry([vague])
    '''
    first, second = cli("check", write("tools.py", source), "--strict").out.splitlines()
    assert first.startswith("tools.py:2: Tool 'bare'")
    assert second.startswith("tools.py:3: Parameter 'value' in tool 'vague' cannot be strict")
