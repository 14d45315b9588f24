"""A pause for approval lives in the history, so that any client can resume or abandon it."""

import shutil

import pytest

from tests.chat.rig import PROVIDERS, Rig, notes, restored
from tests.loopback import Call, Reply
from toolkit import (
    ApprovalRequired,
    ApprovalStore,
    Approve,
    Deny,
    InvalidApproval,
    InvalidArguments,
    handlers,
)
from toolkit.integrations.scripts import scriptable


def yes_to(rig, **request):
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat(**request)
    return {item.token: True for item in pause.value.pending}


def test_resume_after_approval(rig):
    rig.start(notes("a", "pay"), Reply("Paid."))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat(context="!")
    with pytest.raises(InvalidApproval):
        rig.resume({"wrong": True})
    approvals = {pause.value.pending[0].token: True}
    assert rig.ran == []
    assert rig.resume(approvals) == "Paid."
    assert "noted pay!" in rig.last_sent() and "did not run" not in rig.last_sent()
    with pytest.raises(ValueError, match="nothing to resume"):
        rig.resume(approvals)
    assert rig.ran == ["a", "pay"]


def test_new_words_after_a_pause_drop_the_calls(rig):
    rig.start(notes("pay"), Reply("Fine."))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat()
    assert rig.chat("Never mind") == "Fine."
    assert "did not run" in rig.last_sent()
    with pytest.raises(ValueError, match="nothing to resume"):
        rig.resume({pause.value.pending[0].token: True})
    assert rig.ran == []


def test_resume_from_a_restored_history(rig):
    rig.start(notes("a"), notes("b", "pay", text="Paying.", thought="Hm."), Reply("Paid."))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat()
    approvals, saved = {pause.value.pending[0].token: True}, list(rig.client.messages)
    restored(rig)
    assert rig.resume(approvals) == "Paid."
    assert "noted pay" in rig.last_sent() and "did not run" not in rig.last_sent()
    rig.client.messages = saved
    with pytest.raises(InvalidApproval):
        rig.resume(approvals)
    assert rig.ran == ["a", "b", "pay"]


def test_another_client_needs_the_context_of_a_pause(rig):
    rig.start(notes("pay"), Reply("Paid."))
    approvals = yes_to(rig, context=" for Ada")
    restored(rig)
    with pytest.raises(ValueError, match="Pass context="):
        rig.resume(approvals)
    assert rig.resume(approvals, context=" for Ada", metadata={"user_id": "u"}) == "Paid."
    assert "noted pay for Ada" in rig.last_sent() and "user_id" in rig.last_sent()


@pytest.mark.parametrize("context", [" anew", None])
def test_a_given_context_replaces_the_last_one(rig, context):
    rig.start(notes("pay"), stop_at=["note"])
    assert rig.resume(yes_to(rig, context="!"), context=context) == f"noted pay{context or ''}"


def test_an_edit_and_a_reason_reach_the_model(rig):
    rig.start(notes("pay", "pay"), Reply("Done."))
    first, second = yes_to(rig)
    assert rig.resume({first: Approve({"word": "less"}), second: Deny("Once is enough.")}) == "Done."
    assert rig.ran == ["less"]
    assert "changed the arguments" in rig.last_sent() and "Once is enough." in rig.last_sent()


def test_refused_answers_leave_the_pause_as_it_was(rig):
    rig.start(notes("a", "pay"), Reply("Paid."))
    [token] = yes_to(rig, context="!")
    restored(rig)
    saved = list(rig.client.messages)
    with pytest.raises(InvalidArguments):
        rig.resume({token: Approve({"word": 7})}, context="!")
    with pytest.raises(InvalidApproval) as refusal:
        rig.resume({"wrong": True})
    assert (refusal.value.reason, rig.client.messages, rig.ran) == ("unknown", saved, [])
    assert (rig.resume({token: True}), rig.ran) == ("Paid.", ["a", "pay"])
    assert "noted pay!" in rig.last_sent()


def test_a_store_that_fails_leaves_the_pause_as_it_was(server, tmp_path):
    rig = Rig(server, "openai", is_async=False, streams=False)
    rig.start(notes("pay"), Reply("Paid."))
    approvals, working = yes_to(rig), rig.client.executor
    rig.client.executor = working.using(approval_store=ApprovalStore(tmp_path / "a.db"))
    shutil.rmtree(tmp_path)
    with pytest.raises(OSError):
        rig.resume(approvals)
    rig.client.executor = working
    assert (rig.resume(approvals), rig.ran) == ("Paid.", ["pay"])


def test_a_call_that_was_cut_off_stays_so_on_another_client(rig):
    rig.start(notes("pay", "b", cut=True), Reply("Paid."))
    approvals = yes_to(rig)
    restored(rig)
    assert (rig.resume(approvals), rig.ran) == ("Paid.", ["pay"])


@pytest.mark.parametrize("provider", PROVIDERS[:2])
def test_a_repaired_call_is_resumed_by_another_client(server, provider):
    rig = Rig(server, provider, is_async=False, streams=False)
    rig.start(Reply(calls=[Call("note", "{'word': 'pay'}"), Call("note", '{"word": "b')]), Reply("Paid."))
    approvals = yes_to(rig)
    restored(rig)
    assert (rig.resume(approvals), rig.ran) == ("Paid.", ["pay"])


def test_a_tools_text_is_not_taken_for_a_pause(rig):
    def quote():
        rig.ran.append("quote")
        return "Error: This call did not run, because an approval that it was waiting for was not given."

    rig.start(Reply(calls=[Call("quote")]), Reply("No.", status=400), Reply("Done."), tools=[quote])
    with pytest.raises(Exception, match="400"):
        rig.chat()
    assert (rig.resume(), rig.ran) == ("Done.", ["quote"])


def test_the_pause_of_an_executor_inside_a_tool_is_not_ours(rig):
    def delegate():
        rig.ran.append("delegate")
        raise ApprovalRequired([])

    rig.start(Reply(calls=[Call("delegate")]), Reply("Done."), tools=[delegate], on_error=handlers.rethrow)
    with pytest.raises(ApprovalRequired):
        rig.chat()
    assert (rig.resume(), rig.ran) == ("Done.", ["delegate"])
    assert "was interrupted" in rig.last_sent()


def test_a_restored_pause_does_not_get_the_context_of_another_conversation(server):
    rig = Rig(server, "openai", is_async=False, streams=False)
    rig.start(notes("pay"), Reply("Hello."), Reply("Paid."))
    with pytest.raises(ApprovalRequired) as pause:
        rig.chat()
    saved, rig.client.messages = rig.client.messages, []
    rig.chat(context="Ada", user="Ada")
    rig.client.messages = saved
    assert rig.resume({pause.value.pending[0].token: True}) == "Paid."
    assert "Ada" not in rig.last_sent()


def paused_in_a_script(rig):
    code = "[await note('a'), await note('pay')]"
    rig.start(Reply(calls=[Call("run_script", {"code": code})]), Reply("Done."))
    rig.client.executor = rig.client.executor.using(registry=scriptable(rig.client.executor.registry))
    return yes_to(rig)


def test_a_script_is_resumed(rig):
    assert rig.resume(paused_in_a_script(rig)) == "Done."
    assert (rig.ran, "noted pay" in rig.last_sent()) == (["a", "pay"], True)


def test_the_model_hears_what_an_abandoned_script_has_done(rig):
    paused_in_a_script(rig)
    assert rig.chat("Never mind.") == "Done."
    assert (rig.ran, "noted a" in rig.last_sent()) == (["a"], True)


SCRIPT = "\n".join(f"await note(word={word!r})" for word in ("first", "pay", "second", "pay"))


@pytest.fixture
def scripted(rig):
    """The rig with scripts. Its reply has a script that pauses twice, between two other calls."""
    calls = [
        Call("note", {"word": "before"}),
        Call("run_script", {"code": SCRIPT}),
        Call("note", {"word": "after"}),
    ]
    rig.start(Reply(calls=calls), Reply("Done."))
    executor = rig.client.executor
    rig.client.executor = executor.using(registry=scriptable(executor.registry, always=["note"]))
    return rig


def pause_again(rig, approvals):
    with pytest.raises(ApprovalRequired) as pause:
        rig.resume(approvals)
    return {item.token: True for item in pause.value.pending}


def test_a_script_is_resumed_by_one_client_after_another(scripted):
    approvals = yes_to(scripted)
    restored(scripted)
    with pytest.raises(InvalidArguments):
        scripted.resume(dict.fromkeys(approvals, Approve({"word": 7})))
    approvals = pause_again(scripted, approvals)
    restored(scripted)
    assert scripted.resume(approvals) == "Done."
    assert scripted.ran == ["before", "first", "pay", "second", "pay", "after"]
    assert "noted before" in scripted.last_sent() and "not given" not in scripted.last_sent()


def test_after_an_abandoned_script_the_model_knows_what_has_run(scripted):
    pause_again(scripted, yes_to(scripted))
    restored(scripted)
    assert scripted.chat("Never mind") == "Done."
    sent = scripted.last_sent()
    assert "Do not repeat them:\\n- note: noted first\\n- note: noted pay\\n- note: noted second" in sent
    assert [sent.count(text) for text in ("noted before", "stopped part way", "did not run")] == [1, 1, 1]


def test_a_resume_with_no_answers_loses_nothing_of_a_paused_script(scripted):
    approvals = yes_to(scripted)
    saved = list(scripted.client.messages)
    with pytest.raises(InvalidApproval):
        scripted.resume({"wrong": True})
    with pytest.raises(ValueError, match="needs the answers"):
        scripted.resume()
    assert scripted.client.messages == saved
    scripted.resume(pause_again(scripted, approvals))
    assert scripted.ran == ["before", "first", "pay", "second", "pay", "after"]


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("text", ["", '{"word": "b'])
def test_a_script_pauses_at_once_beside_a_call_that_was_cut_off(server, provider, text):
    rig = Rig(server, provider, is_async=False, streams=True)
    calls = [Call("run_script", {"code": "await note(word='pay')"}), Call("note", text)]
    rig.start(Reply(calls=calls, cut=True), Reply("Done."))
    rig.client.executor = rig.client.executor.using(registry=scriptable(rig.client.executor.registry))
    approvals = yes_to(rig)
    restored(rig)
    assert (rig.resume(approvals), rig.ran) == ("Done.", ["pay"])
