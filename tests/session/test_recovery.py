"""A worker that is killed around an edit loses nothing: the user gets the result, and the history is true."""

import pytest

from proofmend.core import events
from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from proofmend.session.remote import RemoteSession, queries
from proofmend.session.worker import Worker
from proofmend.session_api.client import Client
from proofmend.session_api.requests import Accept, AcceptPart, Undo
from proofmend.workspace.draft import Draft
from tests.acp.conftest import FILES
from tests.lsp.test_worker import kill_worker


class KillingClient(Client):
    """Kills the worker when it is sent an edit, or else at the first test run after that."""

    def __init__(self):
        self.kills_in = "the edit"
        self.refuses = False
        self.has_applied = False

    async def apply(self, edit):
        if self.kills_in == "the edit":
            kill_worker()
        if self.refuses:
            raise SetupError("not-applied", "The file is read-only.")
        self.has_applied = True
        return await super().apply(edit)

    def on_event(self, event):
        if self.kills_in == "the tests" and self.has_applied and isinstance(event, events.PytestStarted):
            self.kills_in = None
            kill_worker()


@pytest.fixture
async def waiting(project):
    """A session in a real worker, with its client and a proposal that changes two files."""
    patch = project.write(FILES).patch(("calc.py", "a - b", "a + b"), files="--- notes.md\nAdds.\n")
    worker, client = Worker(), KillingClient()
    session = await RemoteSession.reopen(worker, client, (await project.verify(patch))["id"])
    await session.begin_turn(Settings(model="none"))
    yield worker, client, session, await session.waiting_proposal()
    await worker.close()


async def test_a_merged_proposal_is_accepted_and_undone(project, waiting):
    worker, _, session, proposal = waiting
    project.edit("calc.py", "2 * a", "a * 2")
    before = project.contents()
    accepted = await session.run(Accept(proposal.id))
    assert (accepted.result, accepted.proposal.id != proposal.id) == ("applied", True)
    assert ((await session.summarize()).state, "a + b" in (project / "calc.py").read_text()) == ("accepted", True)

    assert (await session.run(Undo())).proposal == accepted.proposal.id
    assert ((await session.summarize()).state, project.contents()) == ("undone", before)
    assert await worker.query(queries.find_applied, project.root) is None


@pytest.mark.parametrize("moment", ["the edit", "the tests"])
async def test_an_accepted_part_is_reported_as_applied_but_not_tested(project, waiting, moment):
    worker, client, session, proposal = waiting
    client.kills_in, part = moment, Draft({"calc.py": proposal.draft["calc.py"]})
    accepted = await session.run(AcceptPart(proposal.id, part))
    assert (accepted.result, accepted.proposal.draft) == ("applied", part)
    assert accepted.proposal.verdict.reason_texts[0].startswith("it is applied, but was not tested: the process")
    assert (await session.summarize()).state == "partly accepted"
    assert (await worker.query(queries.find_applied, project.root)).draft == part


async def test_an_edit_that_the_editor_refuses_leaves_the_proposal_waiting_and_nothing_to_undo(waiting):
    _, client, session, proposal = waiting
    client.refuses = True
    with pytest.raises(SetupError, match="read-only"):
        await session.accept(proposal.id)
    assert (await session.waiting_proposal()).id == proposal.id
    with pytest.raises(SetupError, match="no proposal to undo"):
        await session.run(Undo())
