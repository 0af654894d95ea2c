"""Slash commands, `!` and steering, all through `proofmend/send`."""

import base64

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from proofmend.session_api.chat_commands import ChatCommand
from proofmend.tasks.pasted_images import find_pasted_image
from tests.lsp.test_staying_true import FIX, RIGHT, SHIPPING, WRONG, connected, propose_untested
from tests.support.fake_provider import Reply, edit, run
from tests.support.images import picture

MODEL = "llamacpp:small"


async def say(panel, text, conversation=None, **more):
    """Send the text, wait for any turn that it begins, and return the result."""
    sent = await panel.request("send", conversation=conversation, text=text, **more)
    if sent.action == "started":
        assert not hasattr((await panel.next("TurnEnded")).outcome, "error")
    return sent


async def test_every_command_does_something_or_says_why_not_before_there_is_a_conversation(shop):
    expected = {
        "/ask /plan /edit /new /clear /undo": "none",
        "/diff": "no changes",
        "/accept /reject": "No proposal is waiting",
        "/commit": "commit",
        "/continue /compact": "Send a message first",
        "/unqueue": "No message is queued",
        "/rewind": "no message to go back to",
        "/model": "pick",
        "/cost": "No model has been called",
        "/context": "is empty",
        "/resume": "no other conversation",
        "/help": "`!COMMAND`",
        "/quit": "close",
        "!": "needs a command",
        "/nothing": "There is no command /nothing",
    }
    assert set(" ".join(expected).split()) ^ set(ChatCommand) == {"/fix", "/nothing"}
    async with connected(shop) as panel:
        for command, said in ((name, said) for names, said in expected.items() for name in names.split()):
            try:
                sent = await panel.request("send", text=command)
                assert (said in (sent.reply or sent.action), sent.conversation) == (True, None), command
            except JsonRpcException as error:
                assert said in error.message, command  # noqa: PT017
        assert (await panel.request("send", text=" /Plan ")).mode == "plan"


async def test_a_command_file_with_the_name_of_one_of_the_chats_is_not_passed_over_in_silence(shop):
    shop.write("--- .claude/commands/commit.md\nWrite the changelog.\n")
    async with connected(shop) as panel:
        assert "`/custom-commit`: Write the changelog." in (await say(panel, "/help")).reply
        assert (await say(panel, "/commit")).action == "commit"
        assert "use /custom-commit or" in panel.messages


async def test_text_answers_the_open_question_or_is_queued_for_the_next_step(shop, model):
    model.will([edit(SHIPPING, WRONG, RIGHT)], [run("echo hello")], Reply(["Let me"], fault="stall"))
    async with connected(shop, model=MODEL, ask=["run_command"]) as panel:
        conversation = (await panel.request("send", text="Fix it.")).conversation
        await panel.next("Asked")
        assert (await say(panel, "/diff", conversation)).action == "draft"
        with pytest.raises(JsonRpcException, match="still working on a request"):
            await say(panel, "/rewind 1", conversation)
        assert (await say(panel, "y", conversation)).action == "none"
        assert (await panel.next("QuestionAnswered")).answer == "Once"
        await panel.next("Streamed")
        await say(panel, "Never mind.", conversation)
        assert (await panel.next("MessageQueued")).text == "Never mind."
        await panel.execute("proofmend.cancel", {"id": conversation})
        await panel.next("TurnEnded")
        (file,) = (await panel.request("draft", conversation=conversation)).files
        assert (file.path, file.change, file.new) == (SHIPPING, "modified", file.old.replace(WRONG, RIGHT))
        assert (await say(panel, "/unqueue", conversation)).input == "Never mind."
    assert len(model.requests) == 3


async def test_what_is_typed_too_late_for_a_turn_begins_the_next(shop, model):
    model.will(["It said 42."])
    async with connected(shop, model=MODEL) as panel:
        conversation = (await panel.request("send", text="!echo $((6 * 7))")).conversation
        await say(panel, "What did it say?", conversation)
        assert (await panel.next("CommandRan")).output == "42"
        await panel.next("TurnEnded")
        started = await panel.next("Started")
        assert (started.title, started.number) == ("What did it say?", 2)
        assert (await panel.next("TurnEnded")).outcome.summary == "It said 42."


async def test_text_answers_a_question_from_before_a_restart(shop, model):
    model.will([run("echo hello")], ["Then not."])
    async with connected(shop, model=MODEL, ask=["run_command"]) as panel:
        conversation = (await panel.request("send", text="Greet.")).conversation
        await panel.next("Asked")
    async with connected(shop, model=MODEL, ask=["run_command"]) as panel:
        await say(panel, "It is too loud.", conversation)
        assert [event.words for event in panel.before if event.type == "QuestionAnswered"] == ["It is too loud."]


async def test_a_conversation_is_rewound_from_a_menu_and_opened_again_from_another(shop, model):
    model.will(["One."], ["Two."], ["A summary."])
    async with connected(shop, model=MODEL) as panel:
        conversation = (await say(panel, "/ask First?")).conversation
        await say(panel, "Second?", conversation, mode="ask")
        latest, _ = (await say(panel, "/rewind", conversation)).choices
        rewound = await say(panel, latest.text, conversation)
        assert (latest.label, rewound.action, rewound.input, rewound.mode) == ("Second?", "redraw", "Second?", "ask")
        shown = (await panel.request("replay", conversation=conversation)).events
        assert [(event.title, event.number) for event in shown if event.type == "Started"] == [("First?", 1)]
        assert [event.text for event in shown if event.type == "Replied"] == ["One."]
        await say(panel, "/compact", conversation)
        assert "is summarised" in [event.text for event in panel.before if event.type == "Notice"][-1]
        assert (await say(panel, "/clear", conversation)).conversation is None
        (choice,) = (await say(panel, "/resume")).choices
        assert (await say(panel, choice.text)).conversation == conversation


async def test_accept_takes_only_the_files_that_are_named_and_undo_takes_them_back(shop):
    conversation = propose_untested(shop, {**FIX, "shop/cart.py": (b"Line:", b"Line:  # new")}).partition(".")[0]
    before = {path: (shop / path).read_text() for path in (SHIPPING, "shop/cart.py")}
    async with connected(shop) as panel:
        assert (await say(panel, "/diff", conversation)).action == "review"
        with pytest.raises(JsonRpcException, match=r"does not change fees\.py"):
            await say(panel, "/accept fees.py", conversation)
        await say(panel, "/accept shipping.py", conversation)
        assert [path for path, text in before.items() if (shop / path).read_text() != text] == [SHIPPING]
        await say(panel, "/undo", conversation)
    assert (shop / SHIPPING).read_text() == before[SHIPPING]


async def test_fix_begins_a_conversation_of_its_own_and_reject_drops_its_proposal(shop, known_fix):
    earlier = propose_untested(shop).partition(".")[0]
    async with connected(shop) as panel:
        conversation = (await say(panel, "/fix test_free_shipping_starts_at_fifty", earlier)).conversation
        await say(panel, "/reject", conversation)
        assert [each.conversation for each in (await panel.request("project")).waiting] == [earlier]


async def test_a_chosen_model_holds_until_the_setting_changes(shop):
    async with connected(shop) as panel:
        chosen = next(each for each in (await say(panel, "/model")).choices if each.detail == "opus")
        assert chosen.label in (await say(panel, "/model opus")).reply
        assert (await panel.request("project")).model == chosen.label
        for setting, model in ((MODEL, MODEL), ("none", None)):
            changed = types.DidChangeConfigurationParams({"proofmend": {"model": setting}})
            panel.client.workspace_did_change_configuration(changed)
            assert (await panel.request("project")).model == model


async def test_the_chat_goes_on_after_its_first_message_was_refused(shop, model):
    model.will(["Hello."])
    async with connected(shop) as panel:
        refused = (await panel.request("send", text="Greet.")).conversation
        assert (await panel.next("TurnEnded")).outcome.error.code == "no-model"
        with pytest.raises(JsonRpcException, match="There is no conversation"):
            await say(panel, "Greet.", "deleted")
        assert (await say(panel, f"/model {MODEL}", refused)).conversation is None
        conversation = (await say(panel, "/ask Greet.", refused)).conversation
        assert [each.id for each in (await panel.request("project")).conversations] == [conversation]


async def test_the_users_words_in_an_action_attach_an_outside_file_and_a_diagnostic_does_not(shop, model, tmp_path):
    (outside := tmp_path / "terms.txt").write_text("Parcels over fifty go free.")
    model.will(["Noted."])
    async with connected(shop, model=MODEL) as panel:
        for command, is_attached in (("explainSelection", True), ("fixDiagnostic", False)):
            await panel.execute(f"proofmend.{command}", {"uri": panel.uri(SHIPPING), "first": 1, "text": f"@{outside}"})
            assert ("Parcels over" in str(model.requests[-1])) == is_attached


async def test_a_pasted_image_becomes_a_mention(shop):
    async with connected(shop) as panel:
        data = base64.b64encode(picture()).decode()
        mention = (await panel.request("attach", data=f"data:image/png;base64,{data}")).mention
        assert find_pasted_image(mention.strip('@"')).read_bytes() == picture()
        with pytest.raises(JsonRpcException, match="damaged"):
            await panel.request("attach", data="abcde")
