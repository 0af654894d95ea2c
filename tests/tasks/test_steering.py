"""What the user types while a turn is running is never lost."""

import asyncio

import pytest

from proofmend.core import events
from proofmend.core.errors import CancelledByUserError, SetupError
from proofmend.core.secrets import Redactor
from proofmend.session_api.requests import Chat, Compact, Resume
from proofmend.tasks.agent_run import run as agent_run
from proofmend.tasks.agent_run.step_results import add_step_result
from proofmend.workspace.draft import Change, Draft
from tests.support.fake_provider import call, edit, propose, run
from tests.support.project import RecordingClient, changed_lines

READ = call("read_file", path="calc.py")


class Typist(RecordingClient):
    """A user who does each thing once, at the first event of its kind, and never answers a prompt."""

    def __init__(self, project, acts, **settings):
        super().__init__()
        self.session = project.session(client=self, **settings)
        self._acts = acts

    def on_event(self, event):
        super().on_event(event)
        if act := self._acts.pop(type(event), None):
            asyncio.get_running_loop().call_soon(act, self.session)

    async def ask(self, question):
        await asyncio.Event().wait()

    def saw(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


def typing(text):
    return lambda session: session.steer(text)


@pytest.fixture
def calc(project):
    return project.write("""
        --- calc.py
        LIMIT = 1
        --- notes.md
        Limits are even.
        --- test_calc.py
        import calc

        def test_limit():
            assert calc.LIMIT
    """)


async def test_a_message_reaches_the_model_at_its_next_step_with_what_it_mentions(calc, model):
    model.will([READ], ["It is 1."])
    user = Typist(calc, {events.ToolCalled: typing("See @notes.md too.")})
    await user.session.run(Chat("What is the limit?", "ask"))
    result, message = model.told()
    assert "LIMIT = 1" in result
    assert "Limits are even." in message
    assert message.endswith("\nSee @notes.md too.")
    assert [(each.text, each.was_sent) for each in user.saw(events.MessageDequeued)] == [("See @notes.md too.", True)]
    assert not user.session.conversation.queued
    assert not model.complaints


async def test_a_change_of_mind_during_the_last_reply_comes_before_any_verdict(calc, model):
    model.will([READ, edit("calc.py", "1", "3"), propose()], [edit("calc.py", "3", "4"), propose()])
    user = Typist(calc, {events.ToolCalled: typing("No, make it 4.")}, compare_budget=0)
    result = await user.session.run(Chat("Make the limit 3."))
    assert changed_lines(result.proposal.diff) == ["-LIMIT = 1", "+LIMIT = 4"]
    assert len(user.saw(events.VerdictReached)) == 1


async def test_a_message_that_came_too_late_is_the_next_request(calc, model):
    model.will(["One."], ["Two."])
    session = calc.session()
    await session.run(Chat("First.", "ask"))
    session.steer("Second.")
    assert (await session.run(Resume())).summary == "Two."
    assert (session.conversation.request.text, session.conversation.request.mode) == ("Second.", "ask")
    assert not session.conversation.queued


@pytest.mark.parametrize("request_", [Resume(), Chat("And this.", "ask")])
async def test_a_message_survives_a_cancel_and_a_restart(calc, model, request_):
    def type_and_cancel(session):
        session.steer("Mind the tests.")
        session.cancel()

    model.will(["Done."])
    user = Typist(calc, {events.Started: type_and_cancel})
    with pytest.raises(CancelledByUserError):
        await user.session.run(Chat("Look around.", "ask"))
    session = calc.session(to={"id": user.session.conversation.id})
    assert session.conversation.queued == ("Mind the tests.",)
    await session.run(request_)
    assert "\n".join(model.told()).count("Mind the tests.") == 1
    assert not session.conversation.queued


async def test_a_message_can_be_taken_back(calc, model):
    def type_and_regret(session):
        session.steer("Delete everything.")
        assert session.unqueue() == "Delete everything."

    model.will(["Done."])
    user = Typist(calc, {events.Started: type_and_regret})
    await user.session.run(Chat("Look around.", "ask"))
    assert [each.was_sent for each in user.saw(events.MessageDequeued)] == [False]
    assert "Delete" not in "".join(model.told())


async def test_taking_back_one_message_does_not_hide_another_that_was_just_sent(calc, model, monkeypatch):
    async def resolve_slowly(turn, shadow, message, characters):
        if message.text == "Never mind.":
            user.session.unqueue()
        return await resolve_mentions(turn, shadow, message, characters)

    resolve_mentions = agent_run.resolve_mentions
    monkeypatch.setattr(agent_run, "resolve_mentions", resolve_slowly)
    model.will([READ, propose()], ["Noted."])
    user = Typist(calc, {events.ToolCalled: lambda session: list(map(session.steer, ["Be brief.", "Never mind."]))})
    assert (await user.session.run(Chat("Look around."))).summary == "Noted."
    assert model.told()[-1].endswith("Be brief.")


async def test_a_summary_keeps_the_whole_request_beside_what_was_added_to_it(calc, model):
    request = "\n".join(f"Rule {number} has to hold." for number in range(400))
    model.will([READ], ["Done."])
    user = Typist(calc, {events.ToolCalled: typing("And be brief.")})
    await user.session.run(Chat(request, "ask"))
    await user.session.run(Compact())
    await user.session.run(Chat("And now?", "ask"))
    assert f"{request}\n\nAnd be brief." in model.told()[0]


@pytest.mark.parametrize(("typed", "told"), [("Yes.", "exited with status 0"), ("use ls", "and says: use ls")])
async def test_text_typed_at_a_question_answers_it(calc, model, typed, told):
    model.will([run("true")], ["Done."])
    user = Typist(calc, {events.Asked: typing(typed)}, ask=["run_command"])
    await user.session.run(Chat("Run it."))
    assert told in model.told()[0]
    assert not user.saw(events.MessageQueued)


@pytest.mark.parametrize(
    ("choices", "in_words", "typed", "answer"),
    [
        (("Yes", "No"), "", " N ", ("No", "")),
        (("Yes", "No"), "", "also add docs", None),
        (("Once", "Always in this project", "No"), "a reason", "always", ("Always in this project", "")),
        (("Once", "No"), "a reason", "yes, but not that file", ("", "yes, but not that file")),
        (("Once", "No"), "a reason", "always", ("", "always")),
        (("3", "1"), "another answer", "1", ("1", "")),
        (("red", "blue"), "another answer", "2", ("blue", "")),
    ],
)
def test_how_typed_text_is_read_as_an_answer(choices, in_words, typed, answer):
    read = events.Asked("id", "?", choices, in_words).read_answer(typed)
    assert (read and (read.answer, read.words)) == answer


@pytest.mark.parametrize(
    ("text", "why"), [("/init", "cannot be used while"), ("!ls", "cannot"), ("Hi", "needs a model")]
)
def test_what_cannot_be_queued_is_refused(calc, text, why):
    session = calc.session(model="none")
    with pytest.raises(SetupError, match=why):
        session.steer(text)
    assert not session.conversation.queued


async def test_each_step_says_what_came_of_it_and_the_draft_can_be_seen_after_a_cancel(calc, model):
    def cancel(request):
        loop.call_soon_threadsafe(user.session.cancel)
        return [run("sleep 60")]

    loop, user = asyncio.get_running_loop(), Typist(calc, {})
    steps = [READ, edit("calc.py", "1", "2"), edit("calc.py", "2", "0"), run("seq 20; exit 3"), call("run_tests")]
    model.will(steps, cancel)
    with pytest.raises(CancelledByUserError):
        await user.session.run(Chat("Change the limit."))
    _, _, second_edit, command, tests = user.saw(events.ToolReturned)
    assert (second_edit.headline, changed_lines(second_edit.diff)) == ("+1 -1", ["-LIMIT = 2", "+LIMIT = 0"])
    assert (command.headline, command.output) == ("exited with status 3", "15\n16\n17\n18\n19\n20")
    assert tests.headline == "1 failed"
    assert tests.output.startswith("test_calc.py::test_limit: ")
    assert user.session.draft_so_far()["calc.py"].new == b"LIMIT = 0\n"


def test_a_steps_diff_counts_a_lock_file_but_leaves_out_its_lines():
    after = Draft({"poetry.lock": Change(b"", b"hash\n" * 50), "pyproject.toml": Change(b"", b"rich\n")})
    step = add_step_result(events.ToolReturned("1", "Installed.", False), None, Draft(), after, Redactor(()))
    assert (step.headline, changed_lines(step.diff)) == ("2 files changed, +51 -0", ["+rich"])
