import functools
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import toolkit
from tests.tools import documented, problems_of
from toolkit import (
    ApprovalRequired,
    ToolBase,
    ToolDefinitionError,
    ToolExecutor,
    ToolRegistry,
    UnknownToolError,
    default_registry,
    register_tool,
)


def ping():
    """Answers."""
    return "pong"


def test_the_first_example():
    @register_tool
    class MyTool(ToolBase):
        """Processes a file a given number of times."""

        def run(self, filename: str, count: int) -> None:
            """Processes the specified file repeatedly.

            Args:
                filename (str): The path to the file to process.
                count (int): How many times to process the file.
            """

    assert default_registry.schemas() == [
        {
            "type": "function",
            "function": {
                "name": "MyTool",
                "description": "Processes a file a given number of times.\n\nProcesses the specified file repeatedly.",  # noqa: E501
                "parameters": {
                    "type": "object",
                    "properties": {
                        "filename": {"type": "string", "description": "The path to the file to process."},
                        "count": {"type": "integer", "description": "How many times to process the file."},
                    },
                    "required": ["filename", "count"],
                    "additionalProperties": False,
                },
            },
        }
    ]
    assert ToolExecutor().execute("MyTool", '{"filename": "a.txt", "count": 2}').content == "null"


def test_the_decorator_returns_its_target_and_fills_the_registry_it_is_given():
    registry = ToolRegistry()
    function = documented(lambda: 1)
    assert register_tool(name="one", registry=registry, tags="math", timeout=2)(function) is function
    assert (registry["one"].tags, registry["one"].timeout, len(default_registry)) == (("math",), 2, 0)


def test_it_acts_as_a_collection():
    registry = ToolRegistry([ping])
    registry.register(ping, name="again")
    assert [tool.name for tool in registry] == ["ping", "again"]
    registry.unregister("ping")
    assert ("ping" in registry, "again" in registry, len(registry)) == (False, True, 1)
    for look_up in (registry.__getitem__, registry.unregister, registry.select):
        with pytest.raises(
            UnknownToolError, match=r"^There is no tool named 'ping'\. The tools are: again\.$"
        ):
            look_up("ping")
    registry.clear()
    assert registry.schemas() == []


def test_schemas_are_fresh_copies():
    @documented
    def first(names: list[str]): ...

    registry = ToolRegistry([first])
    registry.schemas()[0]["function"]["parameters"]["properties"]["names"]["items"]["type"] = "changed"
    registry["first"].parameters["properties"]["names"]["items"].clear()
    assert ToolRegistry([first])["first"].parameters["properties"]["names"]["items"] == {"type": "string"}


def test_select_takes_a_snapshot():
    registry = ToolRegistry()
    for name, tags in {"a": ["read"], "b": ["read", "slow"], "c": ["write"]}.items():
        registry.register(ping, name=name, tags=tags)

    def names(*arguments, **filters):
        return "".join(tool.name for tool in registry.select(*arguments, **filters))

    assert (names(), names(["c", "a"]), names([]), names(tags=[])) == ("abc", "ac", "", "")
    assert (names(tags=["slow", "write"]), names(tags="read", exclude_tags="slow")) == ("bc", "a")
    readers = registry.select(tags="read")
    registry.unregister("a")
    assert [ToolExecutor(readers).execute(name).ok for name in "abc"] == [True, True, False]


@pytest.mark.parametrize("name", ["", "9lives", "a.b", "a b", "é", "x" * 65, "a\n", 3])
def test_a_bad_name_is_refused(name):
    assert problems_of(ping, name=name) == [f"Tool name {name!r} is not valid."]


@pytest.mark.parametrize(
    "option", [{"timeout": 0}, {"timeout": "1"}, {"requires_approval": "no"}, {"tag": "a"}]
)
def test_a_bad_option_is_refused(option):
    assert f"'{next(iter(option))}'" in problems_of(ping, **option)[0]


def test_a_duplicate_is_refused():
    def make():
        @documented
        def local(): ...

        return local

    for first, second in [(ping, ping), (make(), make()), (ping, functools.partial(ping))]:
        registry = ToolRegistry([first])
        with pytest.raises(ToolDefinitionError, match="is already registered"):
            registry.register(second)
        assert [tool.source for tool in registry] == [first]


def test_a_definition_run_again_replaces_itself():
    source = "@register_tool\ndef cell():\n    'Answers.'\n    return {}"

    def run_in(module, answer):
        exec(source.format(answer), vars(types.ModuleType(module)) | {"register_tool": register_tool})

    run_in("notebook", 1)
    run_in("notebook", 2)
    with pytest.raises(ToolDefinitionError, match="already registered"):
        run_in("other", 3)
    assert ToolExecutor().execute("cell").value == 2


def test_a_class_gets_a_new_instance_for_each_call_and_an_instance_keeps_state():
    @register_tool
    class Count(ToolBase):
        """Counts."""

        calls = 0

        def run(self):
            self.calls += 1
            return self.calls

    assert [ToolExecutor().execute("Count").value for _ in "ab"] == [1, 1]
    default_registry.register(Count())
    assert [ToolExecutor().execute("Count").value for _ in "ab"] == [1, 2]
    with pytest.raises(ToolDefinitionError, match="already registered"):
        default_registry.register(Count())


def test_a_class_that_needs_arguments_has_a_schema_and_waits_for_an_instance():
    class Lookup(ToolBase):
        """Looks up."""

        def __init__(self, db):
            self.db = db

        def run(self):
            return self.db

    default_registry.register(Lookup, tags=["db"])
    assert default_registry.schemas()[0]["function"]["name"] == "Lookup"
    with pytest.raises(ToolDefinitionError, match="'__init__' needs arguments"):
        ToolExecutor().execute("Lookup")
    assert default_registry.register(Lookup("rows")).tags == ("db",)
    assert ToolExecutor().execute("Lookup").value == "rows"


def test_safeguards_stay_with_the_definition():
    @register_tool(name="pay", requires_approval=True)
    class Pay(ToolBase):
        """Pays."""

        def run(self): ...

    @register_tool
    class PayLater(Pay):
        """Pays later."""

    @register_tool(requires_approval=True)
    @documented
    def wipe(disk: str): ...

    targets = [Pay, Pay(), Pay().run, PayLater(), functools.partial(wipe, "a"), default_registry["pay"]]
    for target, name in zip(targets, ["pay", "pay", "pay", "PayLater", "wipe", "pay"], strict=True):
        with pytest.raises(ApprovalRequired):
            ToolExecutor(ToolRegistry([target])).execute(name)


def test_threads_share_a_registry():
    registry = ToolRegistry()

    def add(number):
        try:
            registry.register(ping, name=f"t{number % 100}")
        except ToolDefinitionError:
            return 0
        return bool(registry.schemas())

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(add, range(300))) == len(registry) == 100


def test_all_lists_the_public_names():
    public = {name for name in dir(toolkit) if not isinstance(getattr(toolkit, name), types.ModuleType)}
    assert {name for name in public if not name.startswith("_")} | {"handlers"} == set(toolkit.__all__)


def test_a_plain_program_loads_nothing_heavy():
    program = """
import sys, toolkit
@toolkit.register_tool
def ping():
    'Answers.'
toolkit.default_registry.schemas()
assert "toolkit.execution" not in sys.modules and set(toolkit.__all__) <= set(dir(toolkit))
assert not hasattr(toolkit, "ToolExecuter")
assert toolkit.ToolExecutor().execute("ping").ok
print(*{"asyncio", "sqlite3", "jsonschema_rs", "mcp", "openai", "numpy", "rich"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"


def test_safeguards_given_to_an_instance_or_a_partial_stay_too():
    class Pay(ToolBase):
        """Pays."""

        def run(self): ...

    guarded = ToolRegistry().register(Pay(), requires_approval=True)
    assert ToolRegistry([Pay, guarded])["Pay"].requires_approval
    for target in (Pay(), functools.partial(ping)):
        register_tool(target, requires_approval=True)
        assert ToolRegistry().register(target).requires_approval
