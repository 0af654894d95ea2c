"""Images on their way to a provider, and what happens when it does not take them."""

import base64
import json
from dataclasses import replace

import pytest

from proofmend.agent.compaction import compact
from proofmend.agent.images import ImageSelector
from proofmend.agent.transcript import Transcript, tokens_in
from proofmend.core import events
from proofmend.core.log import Log
from proofmend.core.messages import ImagePart, Message, TextPart, ToolResult
from proofmend.session import queries
from proofmend.session_api.requests import Chat, Compact, Rewind
from tests.support.fake_provider import Refusal, call, thinking
from tests.support.images import picture
from tests.support.project import User
from tests.tasks.test_steering import Typist, typing

RED, BLUE = picture(), picture(kind="JPEG", colour="blue")
SHOT = ImagePart("shot.png", "ab", "png", 1500, 1000, 100)


@pytest.fixture
def shop(project):
    project.write("--- shop.py\nPRICE = 1\n")
    (project / "red.png").write_bytes(RED)
    (project / "blue.png").write_bytes(BLUE)  # its name is wrong
    return project


@pytest.mark.parametrize("name", ["claude-sonnet-5-6", "openai:gpt-5", "responses:gpt-6.2-sol"])
async def test_images_reach_the_model_and_survive_a_resume(shop, model, name):
    mention = queries.store_pasted_image(RED)
    model.will([thinking("Hm."), call("read_file", path="blue.png")], ["They differ."])
    result = await shop.say(f"Is {mention} like the blue one?", mode="ask", model=name)
    assert (model.images(0), model.images(1), result["notices"]) == ([RED], [RED, BLUE], [])

    (shop / "blue.png").unlink()
    await shop.say("How?", result, mode="ask", model=name)
    assert model.images() == [RED, BLUE]
    assert "Hm." in json.dumps(model.requests[-1])
    assert base64.b64encode(RED).decode() not in Log(result["id"]).path.read_text()
    assert f'src="data:image/jpeg;base64,{base64.b64encode(BLUE).decode()}"' in queries.render_report(result["id"])


@pytest.mark.parametrize(
    "refusal",
    [
        Refusal(400, "Invalid content type. image_url is only supported by certain models."),
        Refusal(400, "messages[1].content must be a string"),
        Refusal(404, "No endpoints found that support image input"),
        Refusal(500, "image input is not supported - hint: you may need to provide the mmproj"),
    ],
    ids=lambda refusal: refusal.message[:20],
)
async def test_the_user_is_told_when_the_model_takes_no_images(shop, model, refusal):
    model.text_only["small"] = refusal
    model.will(["I cannot see it."])
    result = await shop.say("What is in @red.png?", mode="ask", model="openai:small")
    assert (result["summary"], len(model.requests), model.images()) == ("I cannot see it.", 2, [])
    assert refusal.message[:30] in result["notices"][0]
    assert "It goes on without seeing red.png" in result["notices"][0]
    assert "You cannot see the image red.png" in model.requests[-1]["messages"][-1]["content"]


async def test_an_image_can_answer_a_question(shop, model):
    model.will([call("ask_user", question="What do you see?")], [call("list_files")], ["Fine."])
    await shop.say("It looks wrong.", mode="ask", user=User(queries.store_pasted_image(RED)))
    assert model.images(1) == model.images(2) == [RED]


@pytest.mark.parametrize("name", ["claude-sonnet-5-6", "openai:gpt-5"])
async def test_an_image_dropped_during_a_turn_outlives_a_summary_but_not_a_rewind(shop, model, tmp_path, name):
    (shot := tmp_path / "a shot.png").write_bytes(BLUE)
    model.will(["Red."], [call("list_files")], ["Blue."], ["A summary."], ["Both."], ["Red."])
    session = (user := Typist(shop, {events.ToolCalled: typing(f"'{shot}' and this?")}, model=name)).session
    await session.run(Chat("See @red.png.", "ask"))
    await session.run(Chat("What else is there?", "ask"))
    assert (model.images(1), model.images(2)) == ([RED], [RED, BLUE])
    assert [notice.text for notice in user.saw(events.Notice)] == [f"Attached from outside the project: {shot}"]
    shot.unlink()
    await session.run(Compact())
    await session.run(Chat("Which do you see?", "ask"))
    assert model.images() == [RED, BLUE]
    await session.run(Rewind(2))
    await session.run(Chat("And now?", "ask"))
    assert (model.images(), model.complaints) == ([RED], [])


async def test_a_switch_to_a_model_without_images_and_back(shop, model):
    model.text_only["small"] = Refusal(400, "small is not a multimodal model")
    model.will([call("read_file", path="blue.png")], ["Fine."])
    first = await shop.say("See @red.png.", mode="ask")
    switched = await shop.say("Go on.", first, mode="ask", model="openai:small")
    assert (switched["summary"], model.images()) == ("Fine.", [])
    assert "without seeing red.png, blue.png" in switched["notices"][0]
    before = len(model.requests)
    await shop.say("And now?", first, mode="ask", model="openai:small")
    assert len(model.requests) == before + 1, "the refusal is remembered"
    await shop.say("And you?", first, mode="ask")
    assert model.images() == [RED, BLUE]


async def test_a_damaged_image_does_not_cost_the_others(shop, model):
    (shop / "cut.png").write_bytes(RED[:50])
    model.will([thinking("Hm."), call("read_file", path="cut.png")], [thinking("So."), "Fine."])
    result = await shop.say("See @red.png.", mode="ask")
    assert (result["summary"], model.images()) == ("Fine.", [RED])
    assert "without seeing cut.png." in result["notices"][0]
    await shop.say("And @blue.png?", result, mode="ask")
    assert model.images() == [RED, BLUE]


async def test_a_refusal_for_another_reason_is_reported_and_loses_no_image(shop, model):
    model.will(Refusal(400, "temperature is wrong"))
    result = await shop.say("See @red.png.", mode="ask")
    assert result["error"]["message"] == "The provider refused the request: temperature is wrong."
    assert not result["notices"]
    model.will(["Fine."])
    await shop.say(None, result)
    assert model.images() == [RED]


@pytest.mark.parametrize(("count", "size", "sent"), [(20, 100, 20), (21, 100, 11), (5, 3_500_000, 3)])
def test_a_request_holds_only_the_latest_images(count, size, sent):
    transcript, told = Transcript(), []
    transcript.apply(events.ModelInputAdded("Look.", images=(replace(SHOT, size=size),) * count))
    [message] = ImageSelector(transcript, lambda blob: RED, told.append).select("any").apply(transcript.messages)
    assert [part.kind for part in message.parts] == ["prose"] * (count - sent) + ["image"] * sent + ["prose"]
    assert bool(told) == (sent < count)


def test_an_image_whose_stored_copy_is_gone_is_left_out():
    (transcript := Transcript()).apply(events.ModelInputAdded("Look.", images=(SHOT,)))
    [message] = ImageSelector(transcript, lambda blob: None, print).select("any").apply(transcript.messages)
    assert message.parts[0].text == "[You cannot see the image shot.png: its stored copy is gone.]"


async def test_the_users_latest_images_count_as_tokens_and_outlive_a_summary():
    async def summarise(request):
        assert "The image old.png" in request.messages[0].text
        assert not request.messages[0].images
        return "A summary."

    old, plot = replace(SHOT, name="old.png"), replace(SHOT, name="plot.png")
    users = [(old, SHOT, TextPart("Look.")), (ToolResult("1", "Drawn.", images=(plot,)),), (TextPart("x" * 30_000),)]
    messages = [each for parts in users for each in (Message("user", parts), Message("assistant", ()))][:-1]
    assert 2000 < tokens_in(messages[2]) < 2200
    (transcript := Transcript()).apply(await compact(messages, 30_000, "", summarise))
    assert [message.images for message in transcript.messages] == [[SHOT]]
