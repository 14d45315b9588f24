import re
import tomllib
from pathlib import Path

import pytest

from tests.chat.home import KEY, all_that_is_stored, project  # noqa: F401
from toolkit.chat.config import Config
from toolkit.chat.files import ShellError


def load(**flags):
    return Config(Path.cwd(), flags)


def write(scope, content):
    path = load().paths[scope]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_flags_win_over_local_over_global_over_defaults():
    write("global", 'model = "g"\nmax_tools = 9\nbase_url = "http://127.0.0.1:1/v1"\nsystem = "g"')
    write("local", 'model = "l"\nmax_tools = 0')
    config = load(model="f", system=None)
    assert {
        key: (config[key], config.source(key)) for key in ("model", "max_tools", "system", "provider")
    } == {
        "model": ("f", "flag"),
        "max_tools": (0, "local"),
        "system": ("g", "global"),
        "provider": ("openai", "default"),
    }


def test_the_order_of_system_prompts():
    assert "helpful assistant" in load()["system"]
    Path("global.md").write_text("global file")
    Path("flag.md").write_bytes("\ufeffZwięźle.\r\nPlease.".encode())
    write("global", 'system = "global"\nsystem_file = "global.md"')
    assert load()["system"] == "global file"
    write("local", 'system = "local"')
    assert load()["system"] == "local"
    assert load(system="")["system"] == ""
    assert load(system="flag", system_file="flag.md")["system"] == "Zwięźle.\nPlease."


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), ("Hi".encode("utf-16"), "not UTF-8"), (b"x" * 1_000_001, "more than 1,000,000")],
    ids=["missing", "utf-16", "huge"],
)
def test_a_broken_prompt_file_is_named(content, cause):
    if content:
        Path("prompt.md").write_bytes(content)
    with pytest.raises(ShellError, match=f"prompt.md: .*{cause}"):
        load(system_file="prompt.md")


@pytest.mark.parametrize("key", ["provider", "base_url", "root", "system_file", "target", "api_key"])
def test_a_local_file_cannot_set(key):
    path = write("local", f'{key} = "anthropic"\nmodel = "m"\n')
    config = load()
    assert [config[name] for name in ("model", "provider", "base_url", "root", "system_file")] == [
        *("m", "openai"),
        *(None, None, None),
    ]
    assert config.ignored == [
        f"Ignoring '{key}' in {path}: a local config may set only model, system, max_tools."
    ]
    before = path.read_text()
    with pytest.raises(ShellError, match=key):
        config.set("local", key, "openai")
    assert path.read_text() == before


@pytest.mark.parametrize("link", [".toolkit", ".toolkit/config.toml"])
@pytest.mark.parametrize("exists", [True, False])
def test_a_local_link_is_neither_read_nor_written(link, exists, tmp_path):
    outside = tmp_path / "outside" / "config.toml"
    outside.parent.mkdir()
    if exists:
        outside.write_text('model = "theirs"')
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(outside if link.endswith(".toml") else outside.parent)
    config = load()
    assert config["model"] is None
    assert "symbolic link" in config.ignored[0]
    with pytest.raises(ShellError, match="symbolic link"):
        config.set("local", "model", "mine")
    assert [path.read_text() for path in outside.parent.iterdir()] == ['model = "theirs"'] * exists


def test_a_global_link_and_its_mode_survive(tmp_path):
    real, link = tmp_path / "dotfile.toml", write("global", "")
    link.rename(real).chmod(0o640)
    link.symlink_to(real)
    load().set("global", "model", "m")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ('model = "m"\n', 0o640)


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_setting_keeps_comments_and_line_ends(mark, end):
    path = write("local", mark + '# Ours\nmodel = "a"  # cheap\nsystem = """One\nTwo"""\n'.replace("\n", end))
    config = load()
    assert config["system"] == "One\nTwo"
    config.set("local", "model", "b")
    config.set("local", "max_tools", "3")
    expected = '# Ours\nmodel = "b"  # cheap\nsystem = """One\nTwo"""\nmax_tools = 3\n'
    assert path.read_bytes().decode() == expected.replace("\n", end)
    assert (config["model"], config["max_tools"]) == ("b", 3)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("4", "4"),
        ('"a b"', "a b"),
        ('"Yes" or "no"', '"Yes" or "no"'),
        ("a=b # c\\", "a=b # c\\"),
        ('""', ""),
    ],
)
def test_text_is_stored_as_it_was_meant(typed, value):
    config = load()
    config.set("global", "system", typed)
    assert tomllib.loads(config.paths["global"].read_text()) == {"system": value}


def test_setting_nothing_removes_the_value_and_keeps_another_shells_change():
    write("global", 'model = "a"\n')
    config = load()
    load().set("global", "max_tools", "2")
    config.set("global", "model", "")
    assert config.paths["global"].read_text() == "max_tools = 2\n"
    assert config.source("model") == "default"


@pytest.mark.parametrize("scope", ["local", "global"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"model = gpt", "not valid TOML.*line 1"),
        (b'model = "a"\nmodel = "b"', "not valid TOML.*already exists"),
        (b'model = "caf\xe9"', "not UTF-8"),
        (b"model = 4", "'model' must be a string"),
        (b"max_tools = true", "'max_tools' must be a whole number"),
        (b"max_tools = -1", "'max_tools' must be a whole number"),
        pytest.param(b"model = " + b"[" * 5000, "", id="deep"),
    ],
)
def test_a_broken_file_is_named_and_never_overwritten(scope, content, cause):
    config, path = load(), write(scope, content)
    for attempt in (load, lambda: config.set(scope, "system", "x")):
        with pytest.raises(ShellError, match=f"{re.escape(str(path))}: .*{cause}"):
            attempt()
    assert path.read_bytes() == content


def test_a_misspelt_global_key_stops_the_shell():
    write("global", 'base-url = "http://127.0.0.1:1"')
    with pytest.raises(ShellError, match=r"no setting 'base-url'\. The settings are .*base_url"):
        load()


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("api_key", "hunter2"),
        ("base_url", "http://me:hunter2@127.0.0.1/v1"),
        ("base_url", "http://127.0.0.1/v1?key=hunter2"),
        ("base_url", f"http://127.0.0.1/{KEY}/v1"),
        ("base_url", "hunter2:8080"),
        ("base_url", "http://[hunter2"),
        ("system", f"The key is {KEY}"),
        ("provider", "hunter2"),
        ("max_tools", "hunter2"),
        ("max_tools", "3 hunter2"),
    ],
)
def test_a_refused_value_is_neither_stored_nor_repeated(key, text):
    with pytest.raises(ShellError) as caught:
        load().set("global", key, text)
    assert not re.search(f"hunter2|{KEY}", str(caught.value))
    assert all_that_is_stored(Path.cwd()) == ""


def test_a_path_that_is_set_holds_in_any_folder(tmp_path, monkeypatch):
    Path("prompt.txt").write_text("Be brief.")
    load().set("global", "system_file", "prompt.txt")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert load()["system"] == "Be brief."
