"""The researcher and the reviewer."""

import asyncio
import json
import threading

import pytest

from proofmend.core.errors import CancelledByUserError
from proofmend.core.events import Proposed, ReviewerFinished, Streamed, ToolCalled, VerdictReached
from proofmend.session_api.client import Capabilities
from proofmend.session_api.requests import Chat, Fix
from tests.support.fake_provider import Refusal, Reply, call, edit, propose, thinking
from tests.support.long_suite import LongSuite
from tests.support.project import RecordingClient, User, changed_lines

RIGHT = edit("calc.py", "a - b", "a + b")
RESEARCH = call("research", question="Where is addition done?")
LOOK = call("read_file", path="calc.py")
OBJECT = call("send_back", findings="calc.py:2 has no docstring.")


@pytest.fixture
def calc(project):
    return project.write("""
        --- calc.py
        def add(a, b):
            return a - b
        --- test_calc.py
        from calc import add

        def test_add():
            assert add(2, 3) == 5
    """)


def of(events, kind):
    return [event for event in events if isinstance(event, kind)]


async def cancelled_at_the_stall(project, model, task, **settings):
    session = project.session(**settings)
    working = asyncio.ensure_future(session.run(task))
    assert await asyncio.to_thread(model.stalled.wait, 60)
    session.cancel()
    with pytest.raises(CancelledByUserError):
        await working
    return {"id": session.conversation.id}


async def test_a_researcher_reads_in_a_context_of_its_own_and_only_its_answer_comes_back(calc, model):
    calc.write("--- AGENTS.md\nSums are in cents.\n")
    overwrite = call("write_file", path="calc.py", content="")
    model.will([RESEARCH], ["Hm.", LOOK, RIGHT], ["In calc.py:1."], [overwrite], ["It is in calc.py."])
    result = await calc.say("Tell me, between us, where sums are made.")
    assert (result["summary"], result["diff"], result["usage"]["calls"]) == ("It is in calc.py.", "", 5)
    assert model.told(1) == [
        "# Instructions from AGENTS.md\nSums are in cents.\n\n# The question\nWhere is addition done?"
    ]
    assert not model.offered(1) & {"research", "edit_file", "run_command", "run_tests", "ask_user"}
    assert ("return a - b" in model.told(2)[0], model.told(2)[1][:32]) == (True, "There is no tool named edit_file")
    assert (model.told(3), "return a - b" in json.dumps(model.requests[3])) == (["In calc.py:1."], False)
    assert "you have not read it" in model.told(4)[0]
    assert [event.name for event in of(calc.events, ToolCalled)][:2] == ["research", "read_file"]
    assert "".join(event.text for event in of(calc.events, Streamed)) == "It is in calc.py."


async def test_researchers_work_side_by_side_within_the_rules_and_never_ask(calc, model):
    both = threading.Barrier(2, timeout=30)

    def reply(request):
        first, *later = (message["content"] for message in request["messages"])
        if not request["system"].startswith("You research"):
            return ["Done."] if later else [call("research", question=name) for name in ("calc.py", "test_calc.py")]
        return [later[-1][0]["content"]] if later else [both.wait, call("read_file", path=first[0]["text"].split()[-1])]

    model.will(reply)
    rules = {"deny": ["read_file(calc.py)"], "ask": ["read_file(test_calc.py)"]}
    await calc.say("Look.", mode="ask", user=(user := User()), **rules)
    denied, unasked = model.told()
    assert ("denies it" in denied, "which you cannot ask for" in unasked, user.asked) == (True, True, [])


async def test_researchers_that_fail_together_all_go_on_with_the_fallback_model(calc, model):
    both = threading.Barrier(2, timeout=30)

    def reply(request):
        if not request["system"].startswith("You research"):
            return ["Done."] if request["messages"][1:] else [RESEARCH, call("research", question="And subtraction?")]
        if request["model"] == "claude-haiku-5-5":
            return ["In calc.py."]
        both.wait()
        return Refusal(400)

    model.will(reply)
    await calc.say("Look.", mode="ask", fallback_model="claude-haiku-5-5")
    assert model.told() == ["In calc.py.", "In calc.py."]


async def test_what_a_researcher_spends_counts_towards_the_cap(calc, model):
    model.will([RESEARCH], Reply([LOOK], searches=100), ["Never asked for."])
    result = await calc.say("Look.", mode="ask", max_cost=0.5)
    assert (len(model.requests), "--max-cost" in result["halted"], result["usage"]["estimated_cost"] > 1) == (
        2,
        True,
        True,
    )


async def test_research_that_is_cancelled_is_begun_again_on_resuming(calc, model):
    model.will([RESEARCH], [LOOK], Reply(["So"], fault="stall"), ["In calc.py."], ["Done."])
    cut_off = await cancelled_at_the_stall(calc, model, Chat("Look.", "ask"))
    result = await calc.say(None, to=cut_off)
    assert (model.requests[3], model.told(4), result["summary"]) == (model.requests[1], ["In calc.py."], "Done.")


async def test_the_reviewer_sees_the_diff_but_no_reasoning_and_sends_a_fix_back_only_once(calc, model):
    document = edit("calc.py", "    return", '    """Sum."""\n    return')
    model.will(
        [thinking("My hunch."), "My words.", RIGHT, propose("My summary.")],
        [LOOK],
        [OBJECT],
        [document, propose("Adds, and says so.")],
    )
    result = await calc.fix(review=True)
    (request,) = model.told(1)
    assert ("+    return a + b" in request, "test_calc.py::test_add" in request) == (True, True)
    assert ("My " in json.dumps(model.requests[1]), "edit_file" in model.offered(1)) == (False, False)
    assert ("return a + b" in model.told(2)[0], "calc.py:2 has no docstring." in model.told(3)[-1]) == (True, True)
    assert (result["verdict"], result["summary"], result["usage"]["calls"]) == ("verified", "Adds, and says so.", 4)
    assert '+    """Sum."""' in changed_lines(result["diff"])
    assert "The reviewer sent the draft back: calc.py:2 has no docstring." in result["notices"]


@pytest.mark.parametrize(
    ("script", "notice", "summary"),
    [
        ([["I checked the callers."]], "The reviewer let the draft pass: I checked the callers.", "Mended."),
        ([[OBJECT], ["It needs none."]], "The reviewer sent the draft back", "It needs none."),
        ([Refusal(400)], "The draft has not been reviewed: The provider refused", "Mended."),
    ],
    ids=["passed", "disputed", "failed"],
)
async def test_whatever_the_reviewer_says_the_verdict_is_the_runners(calc, model, script, notice, summary):
    model.will([RIGHT, propose()], *script)
    result = await calc.say("Make test_add pass.", review=True)
    assert (result["verdict"], result["summary"], result["notices"][-1][: len(notice)]) == ("verified", summary, notice)
    assert [event.verdict for event in of(calc.events, VerdictReached)] == [of(calc.events, Proposed)[0].verdict]


async def test_a_rework_that_fails_does_not_displace_the_draft_that_passed(calc, model):
    model.will([RIGHT, propose()], [OBJECT], [edit("calc.py", "a + b", "a * b"), propose("Worse.")], ["I give up."])
    result = await calc.say("Make test_add pass.", review=True)
    assert (result["verdict"], changed_lines(result["diff"])[-1]) == ("verified", "+    return a + b")
    assert result["notices"][-1] == "The rework did worse in the tests, so the earlier draft is proposed."


async def test_the_user_is_told_when_a_limit_keeps_a_draft_from_its_review(calc, model):
    model.will([RIGHT])
    result = await calc.fix(review=True, max_steps=1)
    assert (result["verdict"], "no reviewer has read" in result["notices"][-1]) == ("verified", True)


async def test_a_draft_is_not_reviewed_again_after_a_restart(calc, model):
    model.will([RIGHT, propose()], [OBJECT], Reply(["So"], fault="stall"), [propose("As it was.")])
    cut_off = await cancelled_at_the_stall(calc, model, Fix(), review=True)
    result = await calc.say(None, to=cut_off, review=True)
    assert (result["verdict"], result["summary"], len(model.requests)) == ("verified", "As it was.", 4)


async def test_nothing_is_proposed_early_before_its_review(calc, model):
    LongSuite(calc, "calc.py", "a + b").passes()
    model.will([RIGHT, propose()], ["Fine."])
    (client := RecordingClient()).capabilities = Capabilities(shows_provisional=True)
    await calc.session(client=client, review=True).run(Fix(("test_calc.py",)))
    events = client.events
    assert [type(event) for event in of(events, ReviewerFinished | Proposed)] == [ReviewerFinished, Proposed]
