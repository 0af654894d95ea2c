"""A conversation and its draft go back to an earlier message, and the user's files stay as they are."""

import pytest

from proofmend.core.errors import SetupError
from proofmend.core.proposal_status import ProposalStatus
from proofmend.session import queries
from proofmend.session_api.requests import Accept, Chat, Commit, Resume, Rewind
from tests.support.fake_provider import call, propose
from tests.support.project import RecordingClient, User, changed_lines


def writes(text):
    return [call("read_file", path="notes.md"), call("write_file", path="notes.md", content=f"{text}\n"), propose(text)]


@pytest.fixture
def session(project, model):
    return project.write("--- notes.md\nnothing\n").session(compare_budget=0)


async def test_the_model_goes_on_from_the_earlier_draft_and_knows_nothing_of_the_rest(project, session, model):
    model.will(writes("apples"), writes("pears"), ["It says apples."])
    first = (await session.run(Chat("Write apples."))).proposal
    await session.run(Chat("Rather pears."))
    rewound = await session.run(Rewind(2))
    assert rewound.text == "Rather pears."
    session = project.session(to={"id": session.conversation.id})
    assert session.waiting_proposal().id == first.id
    assert session.draft_so_far() == first.draft
    assert session.conversation.usage.calls == 2
    await session.run(Chat("What does it say?", "ask"))
    assert "apples" in str(model.requests[-1]["messages"])
    assert "pears" not in str(model.requests[-1]["messages"])
    assert [point.title for point in session.conversation.rewind_points] == ["Write apples.", "What does it say?"]
    assert not model.complaints


async def test_going_back_to_the_start_keeps_the_conversation_and_what_was_accepted(project, session, model):
    model.will(writes("apples"), writes("plums"))
    await session.run(Accept((await session.run(Chat("Write apples."))).proposal.id))
    assert "keep the 1 proposal that you have accepted" in (await session.run(Rewind(1))).remark
    assert [each.title for each in queries.list_conversations(project.root, 5)] == ["Write apples."]
    assert "went back to before their message 1" in queries.render_report(session.conversation.id)
    result = await session.run(Chat("Write plums."))
    assert changed_lines(result.proposal.diff) == ["-apples", "+plums"]
    assert len(model.requests[-1]["messages"]) == 1


async def test_a_proposal_that_was_accepted_later_does_not_wait_again_and_the_queue_stays(session, model):
    model.will(writes("apples"), ["Because."])
    proposal = (await session.run(Chat("Write apples."))).proposal
    await session.run(Chat("Why?", "ask"))
    await session.run(Accept(proposal.id))
    session.steer("Then pears.")
    await session.run(Rewind(2))
    assert session.conversation.proposal_status == ProposalStatus.ACCEPTED
    assert (session.draft_so_far(), session.conversation.queued) == ({}, ("Then pears.",))


async def test_a_message_that_does_not_exist_is_refused(session):
    with pytest.raises(SetupError, match="There is no message 1: this conversation has 0 messages"):
        await session.run(Rewind(1))


@pytest.mark.parametrize("answer", ["Approve", "Use pears."])
async def test_going_back_to_before_the_answer_to_a_plan_takes_that_answer_back(project, model, answer):
    model.will(["The plan."], ["More."])
    session = project.write("--- notes.md\nnothing\n").session(client=RecordingClient(user := User(answer, "No", "No")))
    await session.run(Chat("Plan it.", "plan"))
    await session.run(Rewind(2))
    user.asked.clear()
    assert session.read_answer("Use plums.") is None
    await session.run(Resume())
    assert ([question.text for question in user.asked], len(model.requests)) == (["The plan."], 2)


async def test_a_commit_is_not_named_after_a_request_that_was_rewound(project, session, model):
    project.commit()
    model.will(writes("apples"), writes("plums"))
    await session.run(Chat("Write apples."))
    await session.run(Rewind(1))
    await session.run(Accept((await session.run(Chat("Write plums."))).proposal.id))
    await session.run(Rewind(1))
    assert (await session.run(Commit(dry_run=True))).subject == "Write plums"
