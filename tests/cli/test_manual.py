import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")


def test_the_commands_in_the_manual_print_what_it_shows(cli, write):
    source = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    examples = re.findall(r"^\$ toolkit (.*)\n((?:[^$`].*\n)*)", PAGE, re.MULTILINE)
    assert len(examples) == PAGE.count("$ toolkit") > 0
    for command, shown in examples:
        edited = source.replace(', "l"', "").replace("le=8", "le=9")
        write("shop.py", edited if command.startswith("diff") else source)
        command, _, file = command.partition(" > ")
        _, out, err = cli(*shlex.split(command))
        assert err == ""
        if file:
            write(file, out)
        else:
            assert out == shown
