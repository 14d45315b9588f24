"""The README and the docs say only what is so: their examples run, type-check and print what they show."""

import importlib.util
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import toolkit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = ROOT / "docs" / "examples"
# A Python block, the comment that excuses it from running, and the text block that shows what it prints.
BLOCK = re.compile(
    r"(<!-- not run: [^\n]*\n)?^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.DOTALL | re.MULTILINE
)
BLOCKS = {page: blocks for page in PAGES if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))}


def python(*arguments, cwd):
    environment = os.environ | {
        "PYTHONUTF8": "1",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",
    }
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", BLOCKS, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows(page, tmp_path):
    runnable = [(code, shown) for excuse, code, shown in BLOCKS[page] if not excuse]
    (tmp_path / "page.py").write_text(
        "print(end='\\0')\n".join(code for code, _ in runnable), encoding="utf-8"
    )
    for (_, shown), printed in zip(
        runnable, python("page.py", cwd=tmp_path).split("\0"), strict=bool(runnable)
    ):
        assert printed == shown or not shown


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_the_examples_pass_strict_type_checks(checker, tmp_path):
    for page, blocks in BLOCKS.items():
        source = "\n".join(code for _, code, _ in blocks)
        (tmp_path / f"page_{page.stem.replace('-', '_')}.py").write_text(source, encoding="utf-8")
    for example in EXAMPLES.glob("*.py"):
        (tmp_path / example.name).write_bytes(example.read_bytes())
    (tmp_path / "pyrightconfig.json").write_text(
        json.dumps({"typeCheckingMode": "strict", "extraPaths": [str(ROOT)]})
    )
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nmypy_path = {ROOT}\ncache_dir = {ROOT / '.mypy_cache' / 'docs'}"
    )
    python(
        "-m", checker, *(["--pythonpath", sys.executable] if checker == "pyright" else []), ".", cwd=tmp_path
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        text = (page.parent / path if path else page).read_text(encoding="utf-8")
        headings = [
            re.sub(r"[^\w -]", "", line).lower().replace(" ", "-")
            for line in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert not anchor or anchor in headings


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_bundled_example(tmp_path):
    printed = python(EXAMPLES / "travel.py", cwd=tmp_path)
    assert printed.count('{"check_out":"2030-05-04","euros":270}') == 2
    assert "- nights: expected at most 30" in printed


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in toolkit.__all__ if not re.search(rf"[`.]{name}\b", reference)] == []


def test_the_reference_has_the_true_signatures():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    modules = ["builtin", "chat", "handlers", "providers"]
    modules += [f"integrations.{name}" for name in ("mcp", "openapi", "otel", "scripts")]
    if importlib.util.find_spec("fastembed"):
        modules.append("integrations.embeddings")
    owners = [
        toolkit,
        toolkit.Tool,
        toolkit.ToolRegistry(),
        toolkit.ToolExecutor(),
        toolkit.ToolContext(None),
    ]
    owners += [importlib.import_module(f"toolkit.{name}") for name in modules]
    abridged = {"ToolCall", "ToolContext", "ToolExecutor"}
    checked = []
    for name, shown in re.findall(r"`(?:Tool\.)?(\w+)(\([^`]+\))(?: -> [^`]+)?`", reference):
        function = next((getattr(owner, name) for owner in owners if hasattr(owner, name)), None)
        if callable(function) and name not in abridged:
            parameters = inspect.signature(function).parameters.values()
            bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
            assert name + shown == name + str(bare).replace("'", '"')
            checked.append(name)
    assert {"register_tool", "execute", "ChatClient", "connect"} <= set(checked)
