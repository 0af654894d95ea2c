"""The marks, cards and messages say what is so, whatever the user does after a proposal."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from proofmend.conversation.history import find_conversation
from proofmend.core import events
from proofmend.core.messages import Message, ToolCall
from proofmend.core.proposal_status import ProposalStatus
from proofmend.lsp.protocol import VERSION
from proofmend.session_api.event_order import put_replies_first
from proofmend.tasks.proposals.outside_undo import find_applied
from proofmend.tasks.proposals.undo_records import write_record
from tests.lsp.known_fix import FAILING
from tests.support.editor import Editor, Panel, eventually
from tests.support.fake_provider import Reply, edit, propose
from tests.support.repository import accept, emit_proposal, make_draft, with_own_git_settings

SHIPPING, TESTS = "shop/shipping.py", "tests/test_cart.py"
WRONG, RIGHT = "subtotal > FREE_FROM", "subtotal >= FREE_FROM"
FIX = {SHIPPING: (WRONG.encode(), RIGHT.encode())}


@asynccontextmanager
async def connected(project, **options):
    async with Panel(project.root).running(options={"model": "none", "compareBudget": 0, **options}) as panel:
        await panel.request("handshake", protocol=VERSION)
        panel.open(SHIPPING)
        panel.open(TESTS)
        yield panel


def propose_untested(project, changes=FIX, summary="Fifty is free."):
    """Log a fix as verified without running it, and return its id."""
    (turn := project.turn()).begin("fix", [FAILING])
    emit_proposal(turn, make_draft(project.root, changes), summary, (FAILING,))
    turn.emit(events.Finished())
    return turn.state.proposal.id


def fail_in_pytests_cache(project):
    project.write(f"--- .pytest_cache/v/cache/lastfailed\n{json.dumps({FAILING: True})}\n")


async def marks_become(panel, *words):
    def are_shown():
        marks = [message for _, message in panel.diagnostics(TESTS)]
        return len(marks) == len(words) and all(word in mark for word, mark in zip(words, marks, strict=True))

    await eventually(are_shown)


async def state_of(panel):
    entry = (await panel.request("project")).conversations[0]
    return entry.state, entry.verdict


async def test_the_editors_undo_and_redo_change_the_card_and_the_mark(shop, known_fix):
    async with connected(shop) as panel:
        await panel.execute("proofmend.fixTest", {"test": FAILING})
        await panel.execute("proofmend.acceptProposal", {})
        assert ((await panel.next("ProposalResolved")).status, panel.diagnostics(TESTS)) == ("accepted", [])
        for old, new, status, marks in ((RIGHT, WRONG, "undone", ["54.90"]), (WRONG, RIGHT, "accepted", [])):
            panel.type(SHIPPING, old, new)
            assert (await panel.next("ProposalResolved")).status == status == (await state_of(panel))[0]
            await marks_become(panel, *marks)
        await panel.execute("proofmend.undo", {})
        await marks_become(panel, "54.90")
        panel.type(SHIPPING, WRONG, RIGHT)  # the editor's undo takes back Proofmend's
        await marks_become(panel)
        assert (await panel.execute("proofmend.undo", {}))["applied"]


async def test_undoing_one_file_of_two_after_a_restart_leaves_the_proposal_partly_accepted(shop):
    proposal = propose_untested(shop, {**FIX, "shop/cart.py": (b"class Line:", b"class Line:  # new")})
    async with connected(shop) as panel:
        await panel.execute("proofmend.acceptProposal", {"id": proposal})
    async with connected(shop) as panel:
        panel.type(SHIPPING, RIGHT, WRONG)
        resolved = await panel.next("ProposalResolved")
        assert (resolved.id, resolved.status, "taken back" in resolved.reason) == (proposal, "partly accepted", True)
        await marks_become(panel, "partly taken back")
        shop.edit("shop/cart.py", "  # new", "")
        assert (await panel.next("ProposalResolved")).status == "undone"
    assert "it is now undone" in find_conversation(proposal).state.pending_notes[-1]


async def test_after_a_restart_a_fixed_test_is_marked_only_by_a_later_run_or_an_undo(shop):
    fail_in_pytests_cache(shop)
    proposal = propose_untested(shop)
    async with connected(shop) as panel:
        await marks_become(panel, "your last pytest run")
        await panel.execute("proofmend.acceptProposal", {"id": proposal})
    async with connected(shop) as panel:
        assert "Fix failing test" not in [title for _, title in await panel.lenses(TESTS)]
        await panel.execute("proofmend.undo", {})
        await marks_become(panel, "failed before the proposal that you have taken back")
        await panel.execute("proofmend.acceptProposal", {"id": propose_untested(shop)})
        await marks_become(panel)
    fail_in_pytests_cache(shop)
    async with connected(shop) as panel:
        await marks_become(panel, "your last pytest run")


async def test_a_fix_that_is_applied_in_a_terminal_loses_its_mark_in_a_plain_editor(shop):
    fail_in_pytests_cache(shop)
    proposal = propose_untested(shop)
    async with Editor(shop.root).running() as editor:
        editor.open(TESTS)
        await marks_become(editor, "your last pytest run")
        await asyncio.to_thread(shop.json, "resume", proposal.partition(".")[0], "--apply")
        await marks_become(editor)
        shop.edit(SHIPPING, RIGHT, WRONG)
        await marks_become(editor, "your last pytest run")


async def test_a_plain_editor_marks_a_test_again_whose_fix_was_never_saved(shop):
    fail_in_pytests_cache(shop)
    proposal = propose_untested(shop)
    async with Editor(shop.root).running(options={"model": "none"}) as editor:
        editor.open(TESTS)
        await marks_become(editor, "your last pytest run")
        assert (await editor.execute("proofmend.acceptProposal", {"id": proposal}))["applied"]
        await marks_become(editor)
    async with Editor(shop.root).running() as editor:
        editor.open(TESTS)
        await marks_become(editor, "taken back")
    assert find_conversation(proposal).state.proposal_status == "undone"


def test_a_proposal_that_is_still_being_applied_is_not_taken_for_one_that_was_undone(shop):
    proposal = propose_untested(shop)
    write_record(shop.root, proposal, make_draft(shop.root, FIX))
    assert find_applied(shop.root) is None
    find_conversation(proposal).record(events.ProposalResolved(proposal, ProposalStatus.ACCEPTED))
    assert find_applied(shop.root).id == proposal


async def test_a_part_that_fails_its_tests_gives_a_warning(shop):
    proposal = propose_untested(shop, {**FIX, "shop/cart.py": (b"class Line:", b"class Line:  # new")})
    async with connected(shop) as panel:
        await panel.request("review", id=proposal, decision="reject", path=SHIPPING)
        assert (await panel.request("review", id=proposal, decision="accept")).accepted_files == ["shop/cart.py"]
        await panel.next("TurnEnded")
    assert "What you accepted has failed, and can be undone" in panel.messages


async def test_after_a_refused_merge_the_proposal_is_withdrawn_and_trying_again_makes_a_new_fix(shop, model):
    model.will([edit(SHIPPING, WRONG, RIGHT), propose()])
    proposal = propose_untested(shop)
    async with connected(shop, model="llamacpp:small") as panel:
        panel.type(SHIPPING, f"{WRONG}:", f"{WRONG}:  # mine")
        await panel.request("review", id=proposal, decision="accept")
        assert (await panel.next("ProposalVerdictUpdated")).verdict.status == "inconclusive"
        assert (await panel.next("TurnEnded")).outcome.error.code == "stale"
        assert (await state_of(panel), panel.messages) == (("withdrawn", "inconclusive"), "")
        await panel.request("send", conversation=proposal.partition(".")[0])
        again = (await panel.next("Offered")).id
        assert (await panel.next("TurnEnded")).outcome.verdict == "verified"
        assert f"{RIGHT}:  # mine" in (await panel.request("review", id=again)).files[0].new


async def test_trying_again_after_a_refused_merge_tells_the_model_why_in_a_plain_editor(shop, model):
    model.will(*[[edit(SHIPPING, WRONG, RIGHT), propose()]] * 2)
    async with Editor(shop.root).running(previews=False, options={"model": "llamacpp:small"}) as editor:
        editor.open(SHIPPING)
        argument = {"uri": editor.uri(SHIPPING), "first": 1, "text": "Make fifty free."}
        conversation = (await editor.execute("proofmend.editSelection", argument))["id"]
        editor.type(SHIPPING, f"{WRONG}:", f"{WRONG}:  # mine")
        assert (await editor.choose("Accept proposal", SHIPPING, 1))["error"]["code"] == "stale"
        assert not [title for title in await editor.actions(SHIPPING, 1) if "proposal" in title]
    (shop / SHIPPING).write_text(editor.text(SHIPPING))
    result = await asyncio.to_thread(shop.json, "resume", conversation)
    assert f"+    if {RIGHT}:  # mine" in result["diff"]
    assert "Your proposal was not applied" in str(model.requests[-1]["messages"][-1])


async def test_a_cancelled_fix_marks_the_test_that_it_saw_fail(shop, model):
    model.will(Reply(["Let me"], fault="stall"))
    async with connected(shop, model="llamacpp:small") as panel:
        fixing = asyncio.ensure_future(panel.execute("proofmend.fixTest", {"test": FAILING}))
        await panel.next("Streamed")
        await panel.execute("proofmend.cancel", {})
        assert ((await fixing)["error"]["code"], [line for line, _ in panel.diagnostics(TESTS)]) == ("cancelled", [27])


async def test_the_project_lists_the_proposals_that_wait(shop):
    first, second = propose_untested(shop), propose_untested(shop)
    async with connected(shop) as panel:
        assert {each.id for each in (await panel.request("project")).waiting} == {first, second}
        await panel.execute("proofmend.rejectProposal", {"id": second})
        (waiting,) = (await panel.request("project")).waiting
    assert (waiting.id, waiting.files, waiting.verdict.status) == (first, [SHIPPING], "verified")


async def test_a_commits_message_can_be_edited_and_the_commit_is_on_the_card(shop, monkeypatch, tmp_path):
    with_own_git_settings(monkeypatch, tmp_path)
    conversation = accept(shop.commit().root, FIX, "Fifty was not free. I made the limit inclusive.")
    async with connected(shop) as panel:
        message = (await panel.request("commitMessage")).message
        assert (message.partition("\n")[0], panel.events) == ("Make the limit inclusive", [])
        await panel.execute("proofmend.commitProposal", {"text": message.replace("limit", "threshold", 1)})
        committed = await panel.next("Committed")
        assert committed.text.endswith(": Make the threshold inclusive.")
        assert (await panel.request("replay", conversation=conversation)).events[-1] == committed


async def test_a_commit_stays_on_its_card_after_a_rewind(shop, monkeypatch, tmp_path):
    with_own_git_settings(monkeypatch, tmp_path)
    conversation = accept(shop.commit().root, FIX)
    find_conversation(conversation).record(events.Started("run", str(shop.root), text="And the tax?"))
    async with connected(shop) as panel:
        await panel.request("send", conversation=conversation, text="/commit Free at fifty")
        await panel.request("send", conversation=conversation, text="/rewind 2")
        shown = (await panel.request("replay", conversation=conversation)).events
    assert [event.type for event in shown] == ["Started", "Proposed", "ProposalResolved", "Committed"]
    assert shown[-1].text.endswith(": Free at fifty.")


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        ("a A ab b B", "ab a A b B"),
        ("a aa A a aa A", "aa a A aa a A"),
        ("aa a A aa a A", "aa a A aa a A"),
        ("a ! a aa A", "a ! aa a A"),
    ],
)
def test_on_replay_a_reply_comes_before_its_calls(logged, shown):
    """A letter is a call, its capital is the result, two letters are a reply with those calls, and ! is a retry."""

    def make_event(word):
        if word == "!":
            return events.Retrying("")
        if len(word) == 2:
            return events.Replied(Message("assistant", tuple(ToolCall(call, "grep", {}) for call in word)), 0)
        return events.ToolCalled(word, "grep", {}) if word.islower() else events.ToolReturned(word.lower(), "", False)

    assert put_replies_first(map(make_event, logged.split())) == list(map(make_event, shown.split()))
