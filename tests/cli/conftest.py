import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from toolkit import default_registry
from toolkit.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return name

    return write


@pytest.fixture
def cli(write, tmp_path, capsys):
    """Run the command in this process, and forget what it imported from the working folder."""

    def run(*arguments):
        path, modules = list(sys.path), set(sys.modules)
        sys.path_importer_cache.clear()
        try:
            return Outcome(main(arguments), *capsys.readouterr())
        finally:
            default_registry.clear()
            for name in sorted(sys.modules.keys() - modules, reverse=True):
                places = [vars(sys.modules[name]).get(key) for key in ("__file__", "__path__")]
                if str(tmp_path) in repr(places):
                    del sys.modules[name]
            sys.path[:] = path

    return run
