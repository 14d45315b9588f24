"""An empty home and project folder, so that no test of the shell meets a person's settings or keys."""

import os

import pytest

KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("XDG_", "OPENAI_", "ANTHROPIC_")) or name in ("COLUMNS", "LINES"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def all_that_is_stored(project):
    return "".join(path.read_text() for path in project.parent.rglob("*") if path.is_file())
