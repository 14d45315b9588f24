import os
import re

import pytest

from tests.cli.samples import capped
from toolkit import ToolError, ToolExecutor, ToolRegistry
from toolkit.builtin import ListFiles, ReadFile, SearchFiles


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    for name, data in {
        "root/a.txt": b"\xef\xbb\xbfone\r\ntwo \xc5\x81\n",
        "root/sub/b.py": b"two\n",
        "root/.git/c": b"two\n",
        "root/image.png": b"two\0",
        "root-other/secret.txt": b"two secrets\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    links = {"in": "sub/b.py", "sub/up": "..", "loop": "loop", "dangling": "absent"}
    links |= {"out": "../root-other", "out.txt": "../root-other/secret.txt"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    return root


@pytest.fixture
def call(root):
    executor = ToolExecutor(ToolRegistry([ReadFile(root), ListFiles(root), SearchFiles(root)]), timeout=60)

    def call(name, **arguments):
        result = executor.execute(name, arguments)
        assert "secrets" not in result.content and str(root) not in result.content
        return result.unwrap()

    return call


def test_read(call):
    assert call("ReadFile", path="a.txt") == "one\r\ntwo Ł\n"
    assert call("ReadFile", path="sub/../a.txt", start_line=2) == "two Ł\n"
    assert call("ReadFile", path="in") == "two\n"


def test_list(call):
    assert call("ListFiles") == ["a.txt", "image.png", "in", "pipe", "sub/"]
    assert call("ListFiles", path="sub", recursive=True) == ["sub/b.py", "sub/up/"]
    assert call("ListFiles", pattern="*.py", recursive=True) == ["sub/b.py"]


def test_search_says_what_it_skipped(call):
    *found, note = call("SearchFiles", pattern="(?i)^TWO")
    assert found == ["a.txt:2: two Ł", "in:1: two", "sub/b.py:1: two"]
    assert note == "[Files not searched: 2. 'image.png' is not UTF-8 text. 'pipe' is not a regular file.]"
    assert call("SearchFiles", pattern="^one$", path="a.txt") == ["a.txt:1: one"]


def test_hidden_files_are_offered_only_on_request(call, root):
    (root / "sub" / ".env").write_text("secrets")
    (root / "innocent").symlink_to("sub/.env")
    for path in ["sub/.env", "innocent", ".git/c", "sub/../.git/c", ".absent"]:
        with pytest.raises(ToolError, match="is hidden"):
            call("ReadFile", path=path)
    assert call("SearchFiles", pattern="secret", path="sub") == []
    assert not {"innocent", "sub/.env"} & {*call("ListFiles", recursive=True)}
    assert ListFiles(root, hidden=True).run()[0] == ".git/"
    assert SearchFiles(root, hidden=True).run("two", ".git") == [".git/c:1: two"]


@pytest.mark.parametrize("tool", ["ReadFile", "ListFiles", "SearchFiles"])
def test_nothing_leads_outside(call, root, tool):
    others = {"pattern": "two"} if tool == "SearchFiles" else {}
    secret = "../root-other/secret.txt"
    for path in [
        "..",
        secret,
        str(root.parent),
        "out",
        "out.txt",
        "out/secret.txt",
        "out/absent",
        "sub/up/..",
    ]:
        with pytest.raises(ToolError, match="outside the root"):
            call(tool, path=path, **others)
    for path in ["loop/../out.txt", "loop/../out", "absent/../out.txt"]:
        with pytest.raises(ToolError):
            call(tool, path=path, **others)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent", "No such file"),
        ("dangling", "No such file"),
        ("loop", "symbolic links"),
        ("a.txt/b", "Not a directory"),
        ("sub", "is a folder"),
        ("pipe", "not a regular file"),
        ("image.png", "not UTF-8 text"),
        ("a\0", "not a valid path"),
        ("a" * 300, "too long"),
        ("a/" * 10**5, "too long"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_errors_name_the_cause(call, path, cause):
    with pytest.raises(ToolError, match=cause):
        call("ReadFile", path=path)


def test_a_device_is_not_opened():
    with pytest.raises(ToolError, match="not a regular file"):
        ReadFile("/dev").run("zero")


def test_a_long_file_comes_whole_in_parts(call, root):
    text = "".join(f"line {number}\n" for number in range(20_000))
    (root / "long").write_text(text)
    parts = [call("ReadFile", path="long")]
    while more := re.search(r"start_line=(\d+)", parts[-1]):
        parts.append(call("ReadFile", path="long", start_line=int(more[1])))
    assert len(parts) > 1
    assert "".join(part.partition("[")[0] for part in parts) == text
    assert call("SearchFiles", pattern="line", path="long")[-1].startswith("[There are more.")
    with pytest.raises(ToolError, match="ends before"):
        call("ReadFile", path="long", start_line=10**30)


def test_a_huge_line_is_cut_and_a_huge_file_is_refused(call, root):
    (root / "huge").write_text("a" * 10**6)
    assert call("ReadFile", path="huge").endswith("[Line 1 is cut: it has 1,000,000 characters.]\n")
    os.truncate(root / "huge", 10**8)
    with pytest.raises(ToolError, match="larger than"):
        call("ReadFile", path="huge")


def test_a_pattern_cannot_backtrack(root):
    (root / "a.txt").write_text("a" * 100_000 + "!")
    program = """
from toolkit.builtin import *
print(SearchFiles('.').run('^(a+)+$', 'a.txt'), ListFiles('.').run(pattern='*a' * 99 + 'b'))
"""
    (root / ("a" * 250)).touch()
    assert capped("-c", program, cwd=root).stdout == "[] []\n"


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "((a{999}){999}){999}"])
def test_a_bad_pattern_is_explained(call, pattern):
    with pytest.raises(ToolError, match=r"not a valid regular expression: \w+"):
        call("SearchFiles", pattern=pattern)


def test_the_root_must_be_a_folder_and_may_be_a_link(root):
    assert ReadFile(root / "sub/up").run("in") == "two\n"
    with pytest.raises(NotADirectoryError):
        ReadFile(root / "absent")
