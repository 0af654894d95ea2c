"""A proposal's life, as any front end sees it through a session."""

import asyncio
import json

import pytest

from proofmend.conversation.history import find_conversation
from proofmend.core import events
from proofmend.core.errors import BusyError, NewerFormatError, NoProposalError, SetupError
from proofmend.core.folders import project_folder
from proofmend.core.log import digest
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.verdict import ReasonCode, Status, Verdict
from proofmend.session_api.client import Capabilities
from proofmend.session_api.requests import Accept, AcceptPart, Fix, Undo, Verify
from proofmend.session_api.results import ApplyResult
from proofmend.workspace.draft import Change, Draft
from tests.support.long_suite import LongSuite
from tests.support.project import RecordingClient

DRAFT = Draft({"notes.txt": Change(b"old\n", b"new\n")})
CALC = """
    --- calc.py
    def add(a, b):
        return a - b
    --- test_calc.py
    from calc import add

    def test_add():
        assert add(2, 3) == 5
"""


def undo_records(project):
    return list(project_folder(project.root, "applied").iterdir())


def store_proposal(project):
    """Leave a proposal waiting in a conversation's log, as an earlier process would. Returns its id."""
    turn = project.write("--- notes.txt\nold\n").turn()
    turn.begin("fix")
    stored, digests = turn.conversation.save_draft(DRAFT), {"notes.txt": digest(b"old\n")}
    turn.emit(events.Proposed(name := turn.answerable_id(), "", "", Verdict(Status.VERIFIED), stored, (), digests))
    turn.emit(events.Finished())
    return name


class Editor(RecordingClient):
    """A front end whose edits end as it is told, and which notes the undo records that it finds when it makes one."""

    def __init__(self, project, ending):
        super().__init__()
        self.records_at_edit = None
        self._project, self._ending = project, ending

    async def apply(self, edit):
        self.records_at_edit = undo_records(self._project)
        if isinstance(self._ending, BaseException):
            raise self._ending
        return await super().apply(edit) if self._ending == ApplyResult.APPLIED else self._ending


@pytest.mark.parametrize(
    ("result", "status", "can_be_undone"),
    [
        (ApplyResult.APPLIED, ProposalStatus.ACCEPTED, True),
        (ApplyResult.ALTERED, ProposalStatus.PARTLY_ACCEPTED, True),
        (ApplyResult.UNCONFIRMED, ProposalStatus.SENT, False),
        (ApplyResult.DECLINED, ProposalStatus.REJECTED, False),
        (ApplyResult.STALE, ProposalStatus.WAITING, False),
    ],
)
async def test_the_undo_record_comes_before_the_edit_and_stays_only_if_something_was_applied(
    project, result, status, can_be_undone
):
    proposal, editor = store_proposal(project), Editor(project, result)
    assert (await project.session({"id": proposal}, editor).accept(proposal)).result == result
    assert len(editor.records_at_edit) == 1
    assert bool(undo_records(project)) == can_be_undone
    assert project.session({"id": proposal}).conversation.proposal_status == status


async def test_nothing_is_edited_if_the_undo_record_cannot_be_written(project, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    proposal, editor = store_proposal(project), Editor(project, ApplyResult.APPLIED)
    session = project.session({"id": proposal}, editor)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(SetupError, match="No file was changed"):
        await session.accept(proposal)
    assert (editor.records_at_edit, session.waiting_proposal().id) == (None, proposal)


async def test_an_edit_that_fails_leaves_the_proposal_waiting_and_no_record(project):
    proposal = store_proposal(project)
    session = project.session({"id": proposal}, Editor(project, SetupError("not-applied", "No.")))
    with pytest.raises(SetupError):
        await session.accept(proposal)
    assert (session.waiting_proposal().id, undo_records(project)) == (proposal, [])


async def test_an_edit_that_lands_after_the_server_has_stopped_waiting_can_be_undone(project):
    proposal = store_proposal(project)
    with pytest.raises(asyncio.CancelledError):
        await project.session({"id": proposal}, Editor(project, asyncio.CancelledError())).accept(proposal)
    project.write("--- notes.txt\nnew\n")
    await project.session(is_logged=False).run(Undo())
    assert (project / "notes.txt").read_text() == "old\n"
    assert project.session({"id": proposal}).conversation.proposal_status == ProposalStatus.UNDONE


async def test_an_undo_during_the_editors_preview_does_not_cost_the_accept_its_record(project):
    class Previewing(RecordingClient):
        async def apply(self, edit):
            with pytest.raises(SetupError, match="do not hold"):
                await project.session(is_logged=False).run(Undo())
            return await super().apply(edit)

    proposal = store_proposal(project)
    await project.session({"id": proposal}, Previewing()).accept(proposal, needs_preview=True)
    assert (await project.session(is_logged=False).run(Undo())).proposal == proposal


@pytest.mark.parametrize("answer", ["accept", "reject", "replace"])
async def test_a_proposal_is_answered_once_even_from_another_session(project, answer):
    proposal = store_proposal(project)
    first, second = project.session({"id": proposal}), project.session({"id": proposal})
    await first.accept(proposal) if answer == "accept" else getattr(first, answer)(proposal)
    with pytest.raises(NoProposalError):
        await second.accept(proposal)
    with pytest.raises(NoProposalError):
        second.reject(proposal)
    second.replace(proposal)
    assert second.conversation.proposal_status == first.conversation.proposal_status != ProposalStatus.WAITING


async def test_a_proposal_is_not_answered_while_another_process_works_in_its_conversation(project):
    proposal = store_proposal(project)
    with find_conversation(proposal).lock(), pytest.raises(BusyError):
        await project.session({"id": proposal}).accept(proposal)
    assert (project / "notes.txt").read_text() == "old\n"


async def test_unsaved_text_in_its_files_keeps_a_proposal_from_being_applied_as_it_is(project):
    proposal = store_proposal(project)
    session = project.session({"id": proposal}, RecordingClient(buffers={"notes.txt": b"typed\n"}))
    assert await session.needs_rebase(proposal)
    assert (await session.accept(proposal)).result == ApplyResult.STALE
    assert ((project / "notes.txt").read_text(), undo_records(project)) == ("old\n", [])


async def test_an_undo_record_from_a_later_version_is_refused_and_kept(project):
    proposal = store_proposal(project)
    await project.session({"id": proposal}).accept(proposal)
    (file,) = undo_records(project)
    file.write_text(json.dumps({"format": 2, "of": "another shape"}))
    with pytest.raises(NewerFormatError, match="Upgrade Proofmend"):
        await project.session(is_logged=False).run(Undo())
    assert (file.exists(), (project / "notes.txt").read_text()) == (True, "new\n")


async def test_a_merge_is_a_new_proposal_with_findings_of_its_own(project):
    session = project.write(CALC).session(same_behaviour=True)
    first = (await session.run(Verify(project.patch(("calc.py", "a - b", "a + b")).encode()))).proposal
    project.edit("calc.py", "def add", "import os\n\n\n\ndef add")
    merged = (await session.run(Accept(first.id))).proposal
    assert merged.id != first.id
    assert (
        first.verdict.notes
        == merged.verdict.notes
        == ("it is meant as a refactoring, but its behaviour was not compared",)
    )
    assert (project / "calc.py").read_text() == "import os\n\n\n\ndef add(a, b):\n    return a + b\n"


async def test_an_accepted_part_gets_its_own_verdict_and_is_undone_alone(project):
    session = project.write(CALC).session()
    patch = project.patch(("calc.py", "a - b", "a + b"), files="--- NEWS\nIt adds.\n")
    proposal = (await session.run(Verify(patch.encode()))).proposal
    taken = await session.run(AcceptPart(proposal.id, Draft({"NEWS": proposal.draft["NEWS"]})))
    assert (proposal.verdict.status, taken.proposal.verdict.reason_codes) == ("verified", [ReasonCode.TARGET_FAILS])
    assert session.conversation.proposal_status == ProposalStatus.PARTLY_ACCEPTED
    assert list((await session.run(Undo())).draft) == ["NEWS"]


class Watching(RecordingClient):
    """A front end that shows provisional proposals."""

    capabilities = Capabilities(shows_provisional=True)

    def __init__(self):
        super().__init__()
        self.proposals = asyncio.Queue()

    def on_event(self, event):
        super().on_event(event)
        if isinstance(event, events.Proposed):
            self.proposals.put_nowait(event)


@pytest.mark.parametrize("accepts", [True, False])
async def test_a_provisional_proposal_is_an_event_that_can_be_answered_while_the_tests_run(project, accepts):
    suite = LongSuite(project.write(CALC), "calc.py", "a + b")
    session = project.session(client=(client := Watching()), model="none")
    running = asyncio.ensure_future(session.run(Fix(("test_calc.py::test_add",))))
    shown = await client.proposals.get()
    assert shown.verdict.is_provisional
    if accepts:
        await session.accept(shown.id)
        suite.passes()
    else:
        session.reject(shown.id)
    result = await running
    assert (result.proposal.id, "a + b" in (project / "calc.py").read_text()) == (shown.id, accepts)
    assert result.verdict.reason_codes == ([] if accepts else [ReasonCode.CUT_SHORT])
    updates = [event for event in client.events if isinstance(event, events.ProposalVerdictUpdated)]
    assert updates[-1].verdict == result.verdict
