import json
import os
import re
from pathlib import Path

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


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("José\n".encode("cp1252"), "line 1 has the byte 0xe9"),
        (b"plain\n" * 20_000 + "José\n".encode("cp1252"), "line 20001 has the byte 0xe9"),
        ("José".encode()[:-1], "line 1 has the byte 0xc3"),
        ("José\n".encode("utf-16"), "a zero byte"),
    ],
    ids=["cp1252", "late", "cut off", "utf-16"],
)
def test_a_file_that_is_not_utf_8_is_never_garbled(call, root, data, cause):
    (root / "sub/people").write_bytes(data)
    with pytest.raises(ToolError, match=f"not UTF-8 text: .*{cause}"):
        call("ReadFile", path="sub/people")
    note = "[Files not searched: 1. 'sub/people' is not UTF-8 text.]"
    assert call("SearchFiles", pattern="Jos", path="sub") == [note]


def test_a_name_that_is_not_utf_8_is_never_garbled(call, root):
    (root / "sub" / os.fsdecode(b"caf\xe9")).touch()
    note = r"[Not listed: 1. The name 'sub/caf\udce9' is not UTF-8.]"
    assert call("ListFiles", path="sub") == ["sub/b.py", "sub/up/", note]


def test_a_full_result_names_what_was_skipped_and_is_not_cut_again(tmp_path):
    for number in range(300):
        (tmp_path / f"a{number:03}").write_bytes(b"\xff")
    (tmp_path / "z").write_text(('"\\' * 100 + "\n") * 1000)
    result = ToolExecutor(ToolRegistry([SearchFiles(tmp_path)])).execute("SearchFiles", {"pattern": '"'})
    *_, more, note = json.loads(result.content)
    assert json.loads(result.content) == result.unwrap()
    assert more.startswith("[There are more.")
    named = note.count("is not UTF-8")
    assert named > 100
    assert note.endswith(f"Narrow 'path' to see the other {300 - named}.]")


def test_a_folder_that_is_not_entered_is_named(call, root, monkeypatch):
    (root / "other/closed").mkdir(parents=True)
    (root / "other/link").symlink_to("../sub")
    iterdir = Path.iterdir

    def guarded(path):  # permissions do not hold for the superuser
        if path.name == "closed":
            raise PermissionError(13, "Permission denied")
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", guarded)
    for result in (
        call("SearchFiles", pattern="two", path="other"),
        call("ListFiles", path="other", recursive=True),
    ):
        assert "'other/closed': Permission denied" in result[-1]
        assert "'other/link' is a link to a folder" in result[-1]


@pytest.fixture
def search(call, root):
    def search(text, pattern):
        (root / "f").write_bytes(text.encode())
        return call("SearchFiles", pattern=pattern, path="f")

    return search


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_line_ending_ends_a_line(call, search, end):
    assert search(f"\ufeffone{end}two{end}", "^(one|two)$") == ["f:1: one", "f:2: two"]
    assert call("ReadFile", path="f", start_line=2) == f"two{end}"


@pytest.mark.parametrize("text", ["Café au lait", "Cafe\u0301 au lait", "Café\xa0au\u202flait"])
@pytest.mark.parametrize("pattern", ["Café au lait", "Cafe\u0301 au lait"])
def test_text_that_looks_the_same_matches(search, text, pattern):
    assert search(text, pattern) == [f"f:1: {text}"]
    assert "Café au lait" in search("x" * 999 + text, pattern)[0]


@pytest.mark.parametrize("before", [0, 150, 195, 298, 5000])
@pytest.mark.parametrize("after", [0, 5000])
@pytest.mark.parametrize("pattern", ["due", r"\bdue\b", "(?i)DUE|never", "(?x) d u e # a comment"])
def test_an_excerpt_shows_its_match(search, before, after, pattern):
    [found] = search("é" * before + " due " + "é" * after, pattern)
    assert " due " in found
    assert len(found) < 310


def test_an_excerpt_is_not_misled_by_its_own_cuts(search):
    assert search("a1 " * 500 + "b2", r"\d$")[0].endswith("a1 b2")
    assert " cat " in search("cats scat " * 200 + "cat " + "cats " * 200, r"\bcat\b")[0]


def test_an_excerpt_shows_both_ends_of_a_long_match_and_tells_of_later_ones(search):
    [found] = search("x" * 500 + "<a>" + "y" * 500 + "</a>" + "z" * 500, "<a>.*</a>")
    assert re.fullmatch("f:1: …x+<a>y+…y+</a>z+…", found)
    assert search(("due" + " " * 999) * 2, "due")[0].endswith("… [more matches in this line]")


@pytest.mark.parametrize(
    ("pattern", "note"),
    [
        ("price (USD)", "f:1 has the pattern as plain text"),
        ("$5", "f:1 has the pattern as plain text"),
        (r"5\nnext", "Each line is searched alone"),
        ("5\nnext", "Each line is searched alone"),
        (r"price\|cost", "with no backslash"),
    ],
)
def test_a_pattern_that_was_meant_otherwise_gets_a_note(search, pattern, note):
    [found] = search("price (USD): $5\nnext\n", pattern)
    assert note in found


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("IMG.JPG", "*.jpg"),
        ("[id].tsx", "[id].tsx"),
        ("cafe\u0301", "café*"),
        ("Z", "[A-Z]*"),
        ("x,y", "x,*"),
    ],
)
def test_a_name_is_found_as_a_model_writes_it(call, root, name, pattern):
    (root / name).touch()
    assert call("ListFiles", pattern=pattern) == [name]


@pytest.mark.parametrize(
    "pattern", ["*.{txt,png}", "*.txt|*.png", "*.txt *.png", r".*\.txt", ".txt", ".git", ""]
)
def test_another_kind_of_pattern_does_not_pass_for_an_empty_folder(call, pattern):
    with pytest.raises(ToolError, match="one pattern for the whole name"):
        call("ListFiles", pattern=pattern)
