"""The shell with piped input, and with -p."""

import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.chat.home import KEY, all_that_is_stored, project  # noqa: F401
from tests.loopback import Call, Loopback, Reply
from toolkit.chat.apis import APIS
from toolkit.chat.markdown import split_finished
from toolkit.cli import main

TOOLS = str(Path(__file__).with_name("shell_tools.py")) + ":tools"


@pytest.fixture
def chat(monkeypatch, capsys):
    def chat(lines, *replies, flags=("--model", "m")):
        data = lines if isinstance(lines, bytes) else "\n".join(lines).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        monkeypatch.setattr(sys, "path", sys.path.copy())
        with Loopback(*replies) as server:
            monkeypatch.setenv("OPENAI_BASE_URL", server.base_url("openai"))
            monkeypatch.setenv("ANTHROPIC_BASE_URL", server.base_url("anthropic"))
            status = main(["chat", *flags])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, requests=server.requests)

    return chat


def texts(request):
    return [message["content"] for message in request["messages"] if message["role"] != "system"]


def sum_up():
    return Reply(calls=[Call("Calculate", {"expression": "6*7"})])


@pytest.mark.parametrize("provider", APIS)
def test_one_turn_prints_only_the_answer_and_can_be_continued(chat, provider):
    flags = ["--model", "m", "--provider", provider]
    ran = chat(["unread"], sum_up(), Reply("It is\r\n**42**."), flags=[*flags, "-p", "6*7?"])
    assert (ran.status, ran.out) == (0, "It is\n**42**.\n")
    assert ran.err == "→ Calculate(expression='6*7')\n✓ Calculate: 42\n"
    ran = chat(["/continue", "Sure?"], Reply("Yes."), flags=flags)
    assert ran.status == 0
    assert "**42**" in str(ran.requests[0])


@pytest.mark.parametrize("provider", APIS)
def test_a_file_is_shown_by_name_and_saved_with_the_conversation(chat, provider):
    flags = [TOOLS, "--model", "m", "--provider", provider]
    ran = chat(["Fetch it"], Reply(calls=[Call("invoice")]), Reply("Here."), flags=flags)
    assert "✓ invoice: [file 1: invoice.pdf, application/pdf]\n" in ran.err
    ran = chat(["/continue", "Total?"], Reply("Ten."), flags=flags)
    assert (ran.status, str(ran.requests[0]).count("JVBERi0xLjc=")) == (0, 1)


def test_an_answer_that_was_cut_off_is_said_to_be(chat):
    ran = chat(["Hi", "Go on"], Reply("The first ha", cut=True), Reply("lf."))
    assert (ran.out, ran.err.count("was cut off")) == ("The first ha\nlf.\n", 1)


def test_a_line_is_a_turn_as_people_save_lines(chat):
    ran = chat("\ufeffŻ\r\n\r\n/etc/hosts?\r\n/exit\r\nunread".encode(), Reply("1"), Reply("2"))
    assert (ran.status, ran.out) == (0, "1\n2\n")
    assert texts(ran.requests[-1]) == ["Ż", "1", "/etc/hosts?"]
    assert chat(b"caf\xe9").err == "toolkit: The input is not UTF-8 text.\n"


def test_a_failed_line_gives_status_1_and_the_rest_go_on(chat):
    ran = chat(["a", "/nope", "/start now", "/config set model=x", "b"], Reply("No", status=400), Reply("B"))
    assert (ran.status, ran.out, len(ran.err.splitlines())) == (1, "B\n", 4)
    assert texts(ran.requests[-1]) == ["b"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(f"Bad {KEY}\nheader", status=400), "Bad [API key]"),
        (Reply(f"Wrong key: {KEY[:12]}***", status=401), "The server refused the key in OPENAI_API_KEY"),
        (Reply("Half of it", broken=True), "The stream ended"),
    ],
)
def test_a_failed_turn_is_one_line_without_the_key(chat, reply, message):
    ran = chat([], reply, flags=["--model", "m", "-p", "Hi"])
    assert (ran.status, len(ran.err.splitlines())) == (1, 1)
    assert message in ran.err
    assert KEY[:12] not in ran.err


def test_a_key_that_a_tool_finds_is_neither_shown_nor_saved(chat):
    ran = chat(["Hi"], Reply(calls=[Call("echo", {"text": KEY})]), Reply(KEY), flags=[TOOLS, "--model", "m"])
    assert ran.out == "[API key]\n"
    assert KEY not in ran.err + all_that_is_stored(Path.cwd())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "There is no model. Pass --model"),
        (["--model", "m"], "There is no API key. Set OPENAI_API_KEY"),
        (["--model", "m", "--provider", "anthropic"], "There is no API key. Set ANTHROPIC_API_KEY"),
        (["--max-tools", "-1"], "'max_tools' must be"),
        (["--root", "nowhere"], "'root' must be a folder"),
        (["--base-url", "http://me:pw@127.0.0.1"], "'base_url' must be"),
        (["--system-file", "none.md"], "Cannot read none.md"),
    ],
)
def test_a_mistake_is_one_line(chat, monkeypatch, flags, message):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    ran = chat([], flags=[*flags, "-p", "Hi"])
    assert (ran.status, ran.out, len(ran.err.splitlines()), ran.requests) == (2, "", 1, [])
    assert ran.err.startswith(f"toolkit: {message}")


@pytest.mark.parametrize("package", ["rich", "prompt_toolkit", "tomlkit", "openai"])
def test_a_missing_extra_is_one_line(package):
    code = f"import sys; sys.modules[{package!r}] = None; from toolkit.cli import main; exit(main(['chat']))"
    ran = subprocess.run([sys.executable, "-c", code], input="", capture_output=True, text=True)
    assert (ran.returncode, len(ran.stderr.splitlines())) == (2, 1)
    assert "toolkit-llm[chat]" in ran.stderr


def test_with_nobody_to_ask_a_call_is_denied_and_no_line_is_eaten(chat):
    call = Reply(calls=[Call("pay", {"amount": 5, "memo": "x"})])
    ran = chat(["Pay", "y"], call, Reply("Denied."), Reply("What?"), flags=[TOOLS, "--model", "m"])
    assert "nobody to ask" in ran.err
    assert "was denied" in texts(ran.requests[1])[-1]
    assert texts(ran.requests[2])[-1] == "y"
    assert not Path("paid").exists()


def test_max_tools_holds_across_start_and_settings(chat):
    lines = ["a", "/start", "/config set local system=x", "b"]
    ran = chat(lines, sum_up(), Reply("A"), sum_up(), Reply("B"), flags=["--model", "m", "--max-tools", "1"])
    assert texts(ran.requests[1])[-1] == "42"
    assert texts(ran.requests[2]) == ["b"]
    assert "limit of 1 tool calls" in texts(ran.requests[3])[-1]


def test_strict_mode_is_a_setting(chat):
    lines = ["a", "/config set global strict=auto", "b", "/config set global strict=false", "c"]
    requests = chat(lines, Reply("A"), Reply("B"), Reply("C")).requests
    requests = [*requests, chat(["d"], Reply("D"), flags=["--model", "m", "--strict=auto"]).requests[-1]]
    assert ["strict" in each["tools"][0]["function"] for each in requests] == [False, True, False, True]


def test_settings_take_effect_at_once_and_keep_the_conversation(chat):
    Path("note.txt").write_text("plum")
    settings = ["local model=n", "local system=Be brief.", "global root=.", "local max_tools=2"]
    lines = ["/config set global model=m", "a", "b", *(f"/config set {each}" for each in settings)]
    read = Reply(calls=[Call("ReadFile", {"path": "note.txt"}) for _ in range(2)])
    replies = [Reply("A"), sum_up(), Reply("B"), read, Reply("C"), Reply("D")]
    ran = chat([*lines, "c", "/config set global root=", "d"], *replies, flags=[])
    first, *_, changed, last = ran.requests
    assert (ran.status, first["model"], changed["model"]) == (0, "m", "n")
    assert changed["messages"][0] == {"role": "system", "content": "Be brief."}
    assert texts(changed)[:3] == ["a", "A", "b"]
    assert "plum" in texts(changed)[-2]
    assert "limit of 2" in texts(changed)[-1]
    assert [tool["function"]["name"] for tool in last["tools"]] == ["Calculate", "CurrentTime"]


def test_a_conversation_stays_with_its_provider(chat):
    lines = ["a", "/config set global provider=anthropic", "/continue", "b"]
    ran = chat(lines, sum_up(), Reply("A"), Reply("B"))
    assert "Started a fresh conversation." in ran.out
    assert "held with 'openai', not 'anthropic'. To continue it, use --provider openai." in ran.err
    assert texts(ran.requests[-1]) == ["b"]


def test_start_then_continue_goes_back(chat):
    ran = chat(["a", "/start", "/continue", "b"], Reply("A"), Reply("B"))
    assert texts(ran.requests[-1]) == ["a", "A", "b"]


def test_the_results_of_a_failed_turn_are_saved(chat):
    chat(["a"], sum_up(), Reply("No", status=400))
    assert texts(chat(["/continue", "b"], Reply("B")).requests[0])[-2:] == ["42", "b"]


def test_a_failed_save_is_reported_and_the_shell_goes_on(chat):
    Path(os.environ["HOME"]).write_text("not a folder")
    ran = chat(["a", "b"], Reply("A"), Reply("B"))
    assert (ran.status, ran.out) == (1, "A\nB\n")
    assert ran.err.count("Cannot save the conversation") == 2


def test_the_commands_that_show(chat):
    lines = ["/config set local model=n", "/config set local max_tools=3", "/config set global system=Hi"]
    out = chat([*lines, "/config show", "/prompt", "/tools", "/help"]).out
    assert "The flag value is the one in effect." in out
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert {"model m (flag)", "max_tools 3 (local)", "system Hi (global)", "provider openai (default)"} < {
        *rows
    }
    assert {"Hi", "Calculate", "CurrentTime", "/continue"} < {row.partition(" ")[0] for row in rows}


def test_half_a_surrogate_pair_does_not_end_the_shell(chat):
    ran = chat(["a", "/help"], Reply("x\ud83dy"))
    assert "x\\ud83dy" in ran.out
    assert "/exit" in ran.out


def test_a_growing_answer_is_split_only_between_finished_blocks():
    assert split_finished("One.\n\n```\na\n\nb\n") == ("One.\n", "```\na\n\nb\n")
    assert split_finished("1. a\n\n2") == ("", "1. a\n\n2")


def test_scripts_are_offered_and_their_calls_need_approval(chat):
    calls = [
        Call("run_script", {"code": code}) for code in ("await invoice()", "await pay(amount=5, memo='a')")
    ]
    ran = chat(["Go"], Reply(calls=calls), Reply("Done."), flags=[TOOLS, "--model", "m", "--scripts"])
    assert [tool["function"]["name"] for tool in ran.requests[0]["tools"]] == ["run_script"]
    assert "✓ invoice: " in ran.err
    assert "'pay' needs approval, and there is nobody to ask" in ran.err
