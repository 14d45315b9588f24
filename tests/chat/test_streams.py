"""The Chat Completions streams of servers other than OpenAI's."""

import pytest

from tests.chat.rig import Rig
from tests.loopback import STREAMS, Reply
from toolkit.chat import Usage


@pytest.fixture
def streaming(server, monkeypatch):
    """Make a rig whose server sends each list of deltas as one reply."""

    def start(*replies, reason="stop"):
        remaining = iter(replies)

        def stream(body):
            choices = [{"index": 0, "delta": delta} for delta in next(remaining)]
            choices[-1]["finish_reason"] = reason
            return [{**body, "choices": each} for each in [*([choice] for choice in choices), []]]

        monkeypatch.setitem(STREAMS, "openai", stream)
        rig = Rig(server, "openai", is_async=False, streams=True)
        rig.start(*[Reply()] * len(replies))
        return rig

    return start


def piece(arguments, name="note", **fields):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}, **fields}
    return {"role": "assistant", "tool_calls": [call]}


A, B = '{"word": "a"}', '{"word": "b"}'


@pytest.mark.parametrize(
    "deltas",
    [
        [piece(A, id="1"), piece(B, id="2")],
        [piece(A, id="1"), piece(B[:5], id="2"), piece(B[5:], None)],
        [piece(A, id="1", index=0), piece(B, id="2", index=0)],
        [piece(A, id="1", index=1), piece(B, id="2", index=2)],
        [piece(A[:5], id="1", index=0), piece(B, id="2", index=1), piece(A[5:], id="1", index=0)],
        [piece(A, id="1", index=0), None, piece(B, id="2", index=1), None],
        [piece({"word": "a"}, id="1", index=0), piece({"word": "b"}, id="2", index=1)],
    ],
    ids=[
        "no index",
        "no index, in pieces",
        "one index",
        "from 1",
        "repeated name and id",
        "no delta",
        "objects",
    ],
)
def test_calls_in_pieces(streaming, deltas):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    words = [[thinking], [{"type": "text", "text": "Not"}], "ed."]
    rig = streaming(deltas, [{"role": "assistant", "content": each} for each in words])
    assert rig.chat() == "".join(rig.heard) == "Noted."
    assert rig.ran == ["a", "b"]
    assert [call["id"] for call in rig.client.messages[1]["tool_calls"]] == ["1", "2"]


def detail(type="reasoning.text", **fields):
    return {"type": type, "format": "v1", "index": 0, **fields}


@pytest.mark.parametrize(
    ("key", "pieces", "whole"),
    [
        ("reasoning", ["ha", "ha", None], "haha"),
        ("musing", ["Let ", "me"], "Let me"),
        ("channel", ["analysis", "analysis", "final"], "final"),
        ("name", ["Ada", "Ada"], "Ada"),
        ("token_id", [7, 8], 8),
        ("citations", [["a", "b"], ["a", "b"]], ["a", "b"]),
        ("annotations", [[{"url": "a"}], [], [{"url": "b"}]], [{"url": "a"}, {"url": "b"}]),
        (
            "extra_content",
            [{"google": {"thought_signature": "s"}}] * 2,
            {"google": {"thought_signature": "s"}},
        ),
        (
            "reasoning_details",
            [[detail(text="ha")], [detail(text="ha")], [detail(text="", signature="s")]],
            [detail(text="haha", signature="s")],
        ),
        (
            "reasoning_details",
            [[detail(text="a")], *([detail("reasoning.encrypted", id=id, data=id)] for id in "bc")],
            [detail(text="a"), *(detail("reasoning.encrypted", id=id, data=id) for id in "bc")],
        ),
    ],
)
def test_a_vendors_field(streaming, key, pieces, whole):
    rig = streaming([*({"role": "assistant", key: each} for each in pieces), {"content": "Hi"}])
    rig.chat()
    assert rig.client.messages[-1] == {"role": "assistant", "content": "Hi", key: whole}


def test_a_running_count_of_tokens_is_not_summed(streaming):
    rig = streaming([{"content": "a"}, {"content": "b"}])
    assert (rig.chat(), rig.client.usage) == ("ab", Usage(10, 3))


def test_with_no_stop_reason_only_a_whole_call_runs(streaming):
    rig = streaming(
        [piece(A, id="1", index=0)], [piece("", id="2", index=0)], [{"content": "Ok"}], reason=None
    )
    assert (rig.chat(), rig.ran, rig.client.cut_off) == ("Ok", ["a"], False)
    assert rig.last_sent().count("was cut off") == 1
