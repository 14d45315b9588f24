import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.chat.home import KEY, all_that_is_stored, project  # noqa: F401
from toolkit.chat.files import ShellError
from toolkit.chat.history import Conversations, InputHistory


def said(text):
    return [{"role": "user", "content": text}]


def shell():
    return Conversations(Path.cwd())


def saved(text):
    conversations = shell()
    conversations.save("openai", said(text))
    return conversations


def test_a_conversation_is_private_versioned_and_outside_the_project():
    conversations = saved("Łódź \ud83d")
    InputHistory(conversations.place).store_string("Hi")
    assert json.loads(conversations.path.read_text())["version"] == 1
    assert conversations.place.stat().st_mode & 0o777 == 0o700
    assert [path.stat().st_mode & 0o777 for path in conversations.place.iterdir()] == [0o600, 0o600]
    assert os.listdir() == []
    assert shell().restore("openai") == said("Łódź \ud83d")


def test_each_folder_has_its_own(tmp_path):
    saved("here")
    with pytest.raises(ShellError, match="No conversation"):
        Conversations(tmp_path).restore("openai")
    (tmp_path / "link").symlink_to(Path.cwd())
    assert Conversations(tmp_path / "link").restore("openai") == said("here")


def test_the_last_one_saved_is_restored():
    paths = [saved(text).path for text in "abc"]
    for path, time in zip(paths, (1, 3, 2), strict=True):
        os.utime(path, (time, time))
    assert shell().restore("openai") == said("b")


def test_no_conversation_destroys_another():
    first, second = saved("one"), shell()
    second.save("openai", second.restore("openai") + said("second shell"))
    first.save("openai", said("one") + said("first shell"))
    first.start()
    first.save("openai", said("fresh"))
    ends = [json.loads(path.read_text())["messages"][-1]["content"] for path in first.place.iterdir()]
    assert sorted(ends) == ["first shell", "fresh", "second shell"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 2, "turns": []}', "format version 2"),
        ('{"version": 1, "provider": "openai", "mess', "Unterminated string"),
        ('{"version": 1, "provider": "openai", "messages": [3]}', "not a saved conversation"),
        ("[]", "not a saved conversation"),
    ],
)
def test_one_that_cannot_be_read_is_named_and_kept(content, cause):
    path, conversations = saved("x").path, shell()
    path.write_text(content)
    with pytest.raises(ShellError, match=f"{path.name}: .*{cause}"):
        conversations.restore("openai")
    conversations.save("openai", said("next"))
    assert path.read_text() == content


SAVE_AND_DIE = """
import os, pathlib, resource, signal, sys
from toolkit.chat.history import Conversations

conversations = Conversations(pathlib.Path.cwd())
conversations.save("openai", [{"role": "user", "content": "whole"}])
if sys.argv[1] == "SIGXFSZ":  # the kernel kills it, half way through the bytes
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
else:
    os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
conversations.save("openai", [{"role": "user", "content": "x" * 100_000}])
"""


@pytest.mark.parametrize("death", ["SIGXFSZ", "SIGKILL"])
def test_a_process_killed_while_it_saves_leaves_the_last_save_whole(death):
    assert subprocess.run([sys.executable, "-c", SAVE_AND_DIE, death]).returncode == -signal.Signals[death]
    (draft,) = shell().place.glob("*.tmp")
    assert draft.stat().st_size >= 50_000
    assert draft.stat().st_mode & 0o777 == 0o600
    assert shell().restore("openai") == said("whole")


def test_no_key_is_stored():
    place = saved(f"Is {KEY} valid?").place
    for line in (f"Is {KEY} valid?", "/config set global api_key=hunter2"):
        InputHistory(place).store_string(line)
    assert list(InputHistory(place).load_history_strings()) == ["Is [API key] valid?"]
    assert KEY not in all_that_is_stored(Path.cwd())
