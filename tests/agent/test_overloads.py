"""A provider that is busy is waited for, and the user sees that and can stop it."""

import asyncio
from types import SimpleNamespace

import pytest

from proofmend.agent import model_client
from proofmend.core.errors import CancelledByUserError, ProviderError
from proofmend.core.events import Retrying
from proofmend.model.protocol import RetryableError
from proofmend.session_api.requests import Chat
from tests.agent.test_loop import TOOLS
from tests.support.fake_provider import Refusal, Reply
from tests.support.scripted_model import ScriptedAgent, ScriptedModel
from tests.tasks.test_steering import Typist

BUSY = RetryableError("Overloaded.", is_overload=True)


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait, none of which is really spent."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(model_client, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    return asked


@pytest.mark.parametrize("retry_after", [None, 0, 1, 25, 3600])
async def test_an_overload_is_given_about_a_minute_and_each_wait_is_shown(waits, retry_after):
    agent = ScriptedAgent(ScriptedModel(RetryableError("Overloaded.", retry_after, is_overload=True)), TOOLS)
    with pytest.raises(ProviderError) as raised:
        await agent.run()
    assert 45 < sum(waits) < 90
    assert [event.reason for event in agent.of(Retrying)] == [f"Overloaded. Trying again in {s:.1f} s." for s in waits]
    assert raised.value.message == f"Overloaded. That was the last of {len(waits) + 1} attempts."


async def test_an_overload_does_not_use_up_the_retries_for_other_faults(waits):
    agent = ScriptedAgent(ScriptedModel(*[BUSY] * 5, *[RetryableError("Dropped.")] * 3, ["Done."]), TOOLS)
    await agent.run()
    assert agent.final_message == "Done."


async def test_a_fallback_model_takes_over_soon_and_is_then_waited_for_itself(waits):
    main, fallback = ScriptedModel(BUSY), ScriptedModel(*[BUSY] * 6, ["Done."], name="other")
    await (agent := ScriptedAgent(main, TOOLS, fallback)).run()
    assert (len(main.requests), agent.final_message) == (4, "Done.")


@pytest.mark.parametrize(
    "busy", [Refusal(529), Refusal(503), Refusal(429), Reply(["Let me"], fault="error-event")], ids=str
)
async def test_each_way_to_say_busy_is_waited_out(project, model, busy):
    model.will(*[busy] * 6, ["Done."])
    assert (await project.write("--- calc.py\n").say("Look.", mode="ask"))["summary"] == "Done."


async def test_a_wait_can_be_cancelled(project, model):
    model.will(Refusal(529, headers={"retry-after": "30"}))
    user = Typist(project.write("--- calc.py\n"), {Retrying: lambda session: session.cancel()})
    with pytest.raises(CancelledByUserError):
        await user.session.run(Chat("Look.", "ask"))
    assert len(model.requests) == 1
