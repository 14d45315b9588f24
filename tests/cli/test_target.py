import os
import re
import subprocess
import sys

import pytest

TOOL = '''
from toolkit import ToolRegistry, register_tool

def ping():
    """Answers."""

def pong():
    """Answers too."""
'''
PING = TOOL + "register_tool(ping)\n"


@pytest.mark.parametrize(
    ("file", "target"),
    [
        ("tools.py", "tools.py"),
        ("tools.py", "tools"),
        ("my tools/a-b.py", "my tools/a-b.py"),
        ("tools.v2.py", "tools.v2.py"),
        ("TOOLS.PY", "TOOLS.PY"),
        ("json.py", "json.py"),
        ("toolkit.py", "./toolkit.py"),
        ("a:b/tools.py", "a:b/tools.py"),
        ("app/tools.py", "app.tools"),
        ("app/__init__.py", "app/__init__.py"),
    ],
)
def test_a_target_is_a_file_or_a_module(cli, write, file, target):
    write(file, PING)
    assert cli("list", target) == (0, "ping  Answers.\n", "")


@pytest.mark.parametrize("init", ["", "from . import tools"])
def test_a_file_in_a_package_has_relative_imports_and_runs_once(cli, write, init):
    write("src/app/__init__.py", init)
    write("src/app/helper.py", PING)
    write("src/app/tools.py", "from . import helper\nprint('ran')\nif __name__ == '__main__': exit(3)")
    assert cli("list", "src/app/tools.py") == (0, "ping  Answers.\n", "ran\n")


def test_a_file_imports_its_neighbours(cli, write):
    write("scripts/helper.py", PING)
    assert cli("list", write("scripts/tools.py", "import helper")).status == 0


def test_an_edit_of_the_same_size_and_time_is_seen(cli, write):
    for name in ("ping", "pong"):
        os.utime(write("tools.py", TOOL + f"register_tool({name})"), (1, 1))
        assert cli("list", "tools.py").out.startswith(name)


def test_a_registry_is_found_or_named(cli, write):
    write("one.py", TOOL + "a = alias = ToolRegistry([ping]); empty = ToolRegistry()")
    write("two.py", TOOL + "a = ToolRegistry([ping]); b = ToolRegistry([pong])")
    assert cli("list", "one.py").out.startswith("ping")
    assert cli("list", "two.py:b").out.startswith("pong")
    assert cli("list", "two:a").out.startswith("ping")
    assert cli("list", "two.py").err == "toolkit: 'two.py' has several registries. Add one of: :a, :b\n"
    assert cli("list", "two.py:c").err == "toolkit: 'two.py' has no ToolRegistry named 'c'. It has: a, b.\n"


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        ("absent.py", "", "There is no file 'absent.py'"),
        ("x" * 5000 + ".py", "", "There is no file"),
        ("absent", "", "Cannot import 'absent': .*No module named 'absent'"),
        ("a/b", "", "neither a .py file nor a module"),
        ("", "", "neither a .py file nor a module"),
        ("tools.py", "", "registers no tools"),
        ("tools.py", "x = 1\ndef (", r"tools.py:2: SyntaxError"),
        ("tools", "x = 1\ndef (", r"tools.py:2: SyntaxError"),
        ("tools.py", "\0", r"tools.py:1: .*null bytes"),
        ("tools.py", "import json\njson.loads('')", "tools.py:2: JSONDecodeError"),
        ("tools.py", "import absent", "tools.py:1: ModuleNotFoundError"),
        ("tools.py", "raise SystemExit(0)", "tools.py:1: SystemExit"),
        ("tools.py", r"raise OSError('a\nb\x1b[2J')", r"a b\\u001b\[2J"),
        ("tools.py", TOOL + "register_tool(ping, name='a b')", "tools.py:3: Tool name 'a b' is not valid"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_mistake_is_one_line_and_status_2(cli, write, target, source, message):
    write("tools.py", source)
    status, out, err = cli("schema", target)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert re.search(message, err)


@pytest.mark.parametrize("init", [None, "app/__init__.py"])
def test_a_package_needs_no_init_file(cli, write, init):
    if init:
        write(init, "")
    write("app/helper.py", "import app.tools.shop\ndef late(): return app.tools.shop.ping")
    write("app/tools/shop.py", PING + "print('ran')\nfrom .. import helper\nhelper.late()")
    assert cli("check", "app/tools/shop.py") == (0, "No problems in 1 tool.\n", "ran\n")


def test_a_neighbour_that_imports_the_file_does_not_run_it_again(cli, write):
    write("scripts/helper.py", "import shop")
    write("scripts/shop.py", PING + "print('ran')\nimport helper")
    assert cli("check", "scripts/shop.py") == (0, "No problems in 1 tool.\n", "ran\n")


@pytest.mark.parametrize("file", ["tools/tools.py", "json/tools.py", "pydantic/tools.py"])
def test_a_folder_may_have_the_name_of_another_module(cli, write, file):
    assert cli("list", write(file, PING)) == (0, "ping  Answers.\n", "")


def test_what_a_child_process_prints_goes_to_stderr(write):
    source = '''
    import os
    from toolkit import register_tool

    os.system("echo import")

    @register_tool
    def ping():
        """Answers."""
        return os.system("echo call")
    '''
    command = [sys.executable, "-m", "toolkit", "call", write("tools.py", source), "ping"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("0\n", "import\ncall\n")
