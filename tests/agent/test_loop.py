"""The agent loop on its own: being stuck, retries, compaction and permissions, with no project and no provider."""

import pytest

from proofmend.agent import model_client
from proofmend.agent.permissions import PermissionTarget
from proofmend.agent.tool import ToolTraits
from proofmend.core.errors import ProviderError
from proofmend.core.events import Compacted, HaltCode, Notice, Retrying, ToolCalled
from proofmend.model.protocol import ContextOverflowError, RetryableError
from tests.support.fake_provider import call, thinking
from tests.support.scripted_model import SILENCE, Cut, ScriptedAgent, ScriptedModel


async def read(context, page: int = 0):
    """Read a page."""
    return f"page {page}: " + "words to fill it " * 160


async def write(context, path: str):
    """Write a file."""
    return f"Wrote {path}."


TOOLS = {
    read: ToolTraits(only_reads=True),
    write: ToolTraits(lambda context, arguments: [PermissionTarget(arguments["path"])]),
}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(model_client, "_FIRST_WAIT", 0.001)


def reading(pages):
    return [[thinking(f"Page {page}."), call("read", page=page)] for page in range(pages)]


async def test_text_that_meets_the_limit_is_continued():
    agent = ScriptedAgent(ScriptedModel(Cut(["The first ha"]), ["lf, and the second."]), TOOLS)
    assert (await agent.run(), agent.final_message) == (None, "The first half, and the second.")


@pytest.mark.parametrize(
    ("reply", "calls", "nudge", "reason"),
    [
        ([thinking("Hm.")], 4, "was empty", "were empty 4 times"),
        (Cut(["And"]), 4, "where it stopped", "cut short 4 times"),
        ([call("read")], 5, "same calls", "repeating the same calls (read)"),
    ],
    ids=["empty", "endless", "repeated"],
)
async def test_a_model_that_gets_nowhere_is_nudged_three_times_and_stopped(reply, calls, nudge, reason):
    halt = await ScriptedAgent(model := ScriptedModel(reply), TOOLS).run()
    assert (halt.code, reason in halt.text) == (HaltCode.STUCK, True)
    assert (len(model.requests), nudge in model.told()[-1]) == (calls, True)


async def test_going_round_in_a_circle_is_repeating_too():
    model = ScriptedModel(*[[call("read")], [call("write", path="a")]] * 20)
    assert "repeating" in (await ScriptedAgent(model, TOOLS).run()).text
    assert len(model.requests) == 10


@pytest.mark.parametrize(("limit", "option"), [({"max_steps": 3}, "--max-steps"), ({"max_cost": 0.0025}, "--max-cost")])
async def test_a_limit_halts_the_loop(limit, option):
    halt = await ScriptedAgent(model := ScriptedModel(*reading(9)), TOOLS, **limit).run()
    assert (halt.code, option in halt.text, len(model.requests)) == (HaltCode.LIMIT, True, 3)


async def test_a_retry_sends_the_same_request():
    agent = ScriptedAgent(model := ScriptedModel(RetryableError("Busy."), ["Done."]), TOOLS)
    await agent.run()
    assert (agent.final_message, model.requests[0], agent.client.usage.calls) == ("Done.", model.requests[1], 1)


async def test_a_model_that_was_silent_for_too_long_is_given_longer():
    agent = ScriptedAgent(ScriptedModel(SILENCE), TOOLS, idle_timeout=0.01)
    with pytest.raises(ProviderError) as raised:
        await agent.run()
    texts = [*(event.reason for event in agent.of(Retrying)), raised.value.message]
    assert [text.partition("nothing for ")[2].split()[0] for text in texts] == ["0.01", "0.02", "0.04", "0.08"]


async def test_the_fallback_model_takes_over_when_the_retries_are_used_up():
    main, fallback = ScriptedModel(*reading(1), RetryableError("Down.")), ScriptedModel(["Done."], name="other")
    await (agent := ScriptedAgent(main, TOOLS, fallback)).run()
    assert (len(main.requests), agent.final_message) == (5, "Done.")
    assert [part.kind for part in fallback.requests[0].messages[1].parts] == ["call"]


async def test_a_summary_keeps_the_pinned_context_and_the_latest_messages():
    model, cheap = ScriptedModel(*reading(20), ["Done."]), ScriptedModel()
    model.real_window = 10_000
    await ScriptedAgent(model, TOOLS, cheap=cheap, max_context=10_000).run()
    opening = model.requests[-1].messages[0].text
    assert (ScriptedAgent.PINNED in opening, "A summary." in opening, model.told()[0][:8]) == (True, True, "page 19:")
    assert (bool(cheap.summaries), model.summaries, model.overflows) == (True, [], 0)


async def test_a_record_that_is_too_dense_to_summarise_is_shortened():
    answers = iter([ContextOverflowError("prompt is too long"), ["It read."]])
    model = ScriptedModel(*reading(14), ["Done."])
    model.summary = lambda request: next(answers, ["Again."])
    await (agent := ScriptedAgent(model, TOOLS, max_context=10_000)).run()
    first, second = (len(request.messages[0].text) for request in model.summaries[:2])
    assert (second < first, agent.of(Notice), "It read." in agent.of(Compacted)[0].opening) == (True, [], True)


@pytest.mark.parametrize(
    ("answer", "fault"), [(Cut(["What is left to d"]), "cut short"), ([thinking("Hm.")], "empty")], ids=["cut", "empty"]
)
async def test_a_summary_that_is_not_whole_is_asked_of_the_main_model(answer, fault):
    model, cheap = ScriptedModel(*reading(14), ["Done."]), ScriptedModel(name="cheap")
    cheap.summary = answer
    await (agent := ScriptedAgent(model, TOOLS, cheap=cheap, max_context=10_000)).run()
    assert agent.of(Compacted)[0].opening.endswith("A summary.")
    assert agent.of(Notice) == [Notice(f"cheap could not summarise the conversation. Its answer was {fault}.")]


async def test_a_summary_is_asked_for_with_little_effort_and_room_to_think():
    model = ScriptedModel(*reading(14), ["Done."])
    await ScriptedAgent(model, TOOLS, max_context=10_000, effort="max").run()
    request = model.summaries[0]
    assert request.messages[0].text.endswith("at most 400 words.")
    assert (request.max_tokens, request.effort, model.requests[-1].effort) == (2400, "low", "max")


async def test_what_the_model_says_just_before_a_call_is_summarised_even_if_it_came_as_thinking():
    first = [thinking("Let me weigh it."), thinking("The token is never refreshed."), call("read", page=99)]
    await ScriptedAgent(model := ScriptedModel(first, *reading(14), ["Done."]), TOOLS, max_context=10_000).run()
    record = model.summaries[0].messages[0].text
    assert ("[assistant] The token is never refreshed." in record, "weigh it" in record) == (True, False)


async def test_a_window_that_holds_nothing_is_an_error():
    model = ScriptedModel(["Done."])
    model.real_window = 10
    with pytest.raises(ProviderError) as raised:
        await ScriptedAgent(model, TOOLS).run()
    error = raised.value
    assert (error.code, "larger window" in error.next_step, len(model.requests)) == ("context-overflow", True, 4)


async def test_each_call_is_allowed_denied_or_asked_about_by_its_own_target():
    model = ScriptedModel([call("write", path=path) for path in ("a", "locked/a", "docs/yes", "docs/no")], ["Done."])
    agent = ScriptedAgent(model, TOOLS, answers=[None, "Refused."], deny=["write(locked/*)"], ask=["write(docs/*)"])
    await agent.run()
    assert [asked.arguments["path"] for asked in agent.asked] == ["docs/yes", "docs/no"]
    assert model.told() == [
        "Wrote a.",
        "Denied (locked/a): the rule write(locked/*) denies it. Do not try to get around that.",
        "Wrote docs/yes.",
        "Refused.",
    ]


@pytest.mark.parametrize(("ask", "started"), [([], 1), (["read"], 0)])
async def test_a_read_starts_while_the_reply_streams_unless_it_needs_approval(ask, started):
    seen = []
    model = ScriptedModel([call("read"), lambda: seen.extend(agent.of(ToolCalled))], ["Done."])
    await (agent := ScriptedAgent(model, TOOLS, answers=[None], ask=ask)).run()
    assert (len(seen), model.told()[0][:7]) == (started, "page 0:")
