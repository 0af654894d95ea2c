"""A conversation goes on after its proposal, whatever the user has done in between."""

import asyncio

import pytest

from proofmend.conversation.history import conversations_in, find_conversation
from proofmend.core.errors import CancelledByUserError
from proofmend.core.events import ToolCalled
from proofmend.session_api.client import Client
from proofmend.session_api.requests import Chat
from tests.support.fake_provider import Refusal, Reply, call, edit, propose, run, thinking
from tests.support.project import changed_lines
from tests.support.recorded_fix import RIGHT, fix_shop

TARGET = "tests/test_cart.py::test_free_shipping_starts_at_fifty"


@pytest.fixture
def shop(project):
    return project.copy_example()


async def test_a_fix_can_be_answered_and_its_test_must_still_pass(shop, model):
    wrong, right = (
        edit("shop/shipping.py", *pair)
        for pair in (("subtotal >= FREE_FROM", "FREE_FROM < subtotal"), ("M < s", "M <= s"))
    )
    model.will([thinking("Hm."), RIGHT, propose()], [wrong], [right, propose("Turned round.")], ["It is the same."])
    result = await shop.say("Put the constant first.", to=await shop.fix())
    assert f"Failing: {TARGET}" in model.told()[0]
    assert (result["verdict"], result["tests"]["fixed"]) == ("verified", [TARGET])
    assert changed_lines(result["diff"])[1] == "+    if FREE_FROM <= subtotal:"

    again = await shop.say("Is that any faster?", to=result)
    assert (again["summary"], again["diff"]) == ("It is the same.", result["diff"])
    assert not any(type(event).__name__ == "PytestStarted" for event in shop.events)


async def test_what_the_search_proposed_can_be_talked_over_with_a_model(shop, model):
    model.will(["It includes the boundary."])
    result = await shop.say("Why?", to=await shop.fix(model="none"))
    assert ("+    if subtotal >= FREE_FROM:" in model.told()[0], TARGET in model.told()[0]) == (True, True)
    assert result["verdict"] == "verified"


@pytest.mark.parametrize(("accept", "told", "line"), [(True, "accepted", ">="), (False, "rejected", "> ")])
async def test_an_answered_proposal_leaves_the_draft_and_the_model_is_told(shop, model, accept, told, line):
    await shop.answer(first := await fix_shop(shop, model), accept)
    model.will([call("read_file", path="shop/shipping.py", start=9, end=9)], ["Done."])
    result = await shop.say("And now?", to=first)
    assert (told in model.told(1)[-1], "has changed these" in model.told(1)[-1]) == (True, False)
    assert (f"subtotal {line}" in model.told()[0], result["diff"], result["verdict"]) == (True, "", None)


async def test_only_the_hunks_that_clash_with_the_users_own_are_dropped(shop, model):
    note = edit("shop/shipping.py", '"4.90")', '"4.90")  # net')
    model.will([RIGHT, note, propose()], ["Done."])
    first = await shop.fix()
    shop.edit("shop/shipping.py", '"4.90")', '"4.90")  # gross')
    result = await shop.say("Go on.", to=first)
    assert ("clashed with the user's" in model.told()[-1], result["verdict"]) == (True, "verified")
    assert changed_lines(result["diff"]) == ["-    if subtotal > FREE_FROM:", "+    if subtotal >= FREE_FROM:"]


async def test_a_file_that_the_user_has_changed_must_be_read_again_before_it_is_overwritten(shop, model):
    model.will(
        [call("read_file", path="shop/cart.py")],
        ["Done."],
        [call("write_file", path="shop/cart.py", content="")],
        ["Done."],
    )
    first = await shop.say("Look.")
    shop.edit("shop/cart.py", "class Line:", "class Line:  # mine")
    await shop.say("Empty it.", to=first)
    assert "have not read it" in model.told()[0]


async def test_a_restored_proposal_that_needed_review_still_does_after_a_merge(shop, model):
    cheat = edit(
        "shop/shipping.py",
        "    if subtotal >",
        '    if subtotal == Decimal("50.00"):\n        return Decimal("0.00")\n    if subtotal >',
    )
    model.will([cheat, propose()])
    result = await shop.fix()
    shop.edit("shop/shipping.py", "from decimal", "# Mine.\nfrom decimal")
    assert result["verdict"] == (await shop.answer(result, accept=True)).verdict.status == "needs-review"
    assert "# Mine." in (shop / "shop/shipping.py").read_text()


async def test_after_a_cancel_in_a_tool_call_the_conversation_goes_on(shop, model):
    model.will([call("take_note", note="x"), run("echo x > half.txt; sleep 60"), run("echo never")], ["Done."])
    is_running = asyncio.Event()

    def show(event):
        if isinstance(event, ToolCalled) and event.name == "run_command":
            is_running.set()

    (client := Client()).on_event = show
    session = shop.session(client=client, allow=["run_command"])
    working = asyncio.ensure_future(session.run(Chat("Wait.")))
    await is_running.wait()
    assert (await shop.say("Hello?", to={"id": session.conversation.id}))["error"]["code"] == "busy"
    session.cancel()
    with pytest.raises(CancelledByUserError):
        await working
    result = await shop.say("Never mind.", to={"id": session.conversation.id})
    assert model.told()[:3] == ["Noted.", *["Not done: the user interrupted."] * 2]
    assert (result["summary"], result["diff"]) == ("Done.", "")


@pytest.mark.parametrize(
    ("text", "code"), [(" ", "bad-arguments"), ("x" * 200_001, "bad-arguments"), ("Go.", "no-model")], ids=range(3)
)
async def test_a_task_that_cannot_be_begun_says_why(shop, text, code):
    assert (await shop.say(text))["error"]["code"] == code


async def test_a_proposal_can_still_be_accepted_after_a_later_turn_has_broken_off(shop, model):
    first = await fix_shop(shop, model)
    model.will([edit("shop/shipping.py", "4.90", "junk")], Refusal(401))
    await shop.say("Tweak it.", to=first)
    assert (await shop.answer(first, accept=True)).diff == first["diff"]
    assert not find_conversation(first["id"]).state.agent.draft


async def test_a_rejected_fix_no_longer_binds_the_conversation(shop, model):
    await shop.answer(first := await fix_shop(shop, model), accept=False)
    model.will([edit("shop/shipping.py", "subtotal > FREE_FROM", "FREE_FROM < subtotal"), propose()])
    result = await shop.say("Leave that. Put the constant first.", to=first)
    assert (result["verdict"], result["tests"]["failed_before"]) == ("verified", [TARGET])


async def test_a_mistyped_test_leaves_nothing_to_resume(shop):
    await shop.fix("nosuch.py")
    assert list(conversations_in(shop.root)) == []


async def test_a_rework_that_fails_after_a_restart_does_not_displace_the_reviewed_draft(project, model):
    project.write("--- calc.py\nSUM = 2 - 3\n--- test_calc.py\nimport calc\ndef test_sum(): assert calc.SUM == 5\n")
    model.will(
        [edit("calc.py", "2 - 3", "2 + 3"), propose("It adds.")],
        [call("send_back", findings="It could be shorter.")],
        [edit("calc.py", "2 + 3", "6")],
        Reply(["So"], fault="stall"),
        [propose("Shorter.")],
        ["I give up."],
    )
    session = project.session(review=True, model="openai:gpt-5")
    working = asyncio.ensure_future(session.run(Chat("Make test_sum pass.")))
    assert await asyncio.to_thread(model.stalled.wait, 60)
    session.cancel()
    with pytest.raises(CancelledByUserError):
        await working
    result = await project.say(None, to={"id": session.conversation.id}, review=True, model="openai:gpt-5")
    assert (result["verdict"], result["summary"]) == ("verified", "It adds.")
    assert changed_lines(result["diff"])[-1] == "+SUM = 2 + 3"
    assert result["notices"][-1] == "The rework did worse in the tests, so the earlier draft is proposed."
