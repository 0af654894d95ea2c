"""A user works with Proofmend from an editor's agent panel."""

import asyncio
import base64
import json
import signal
import subprocess
import sys

import acp
import psutil
import pytest
from acp import schema

from proofmend.acp.channel import Channel
from proofmend.acp.options import read_mcp_servers
from proofmend.acp.transcript import Transcript
from proofmend.core import events
from proofmend.core.markdown import plain_with_code
from proofmend.core.trust import set_trust
from proofmend.session_api.chat_commands import ChatCommand
from tests.acp.editor import Editor
from tests.support.fake_provider import Reply, call, edit, propose, run, thinking
from tests.support.images import picture
from tests.support.processes import have_ended, running_with, wait_until

MEND = edit("calc.py", "a - b", "a + b")


async def test_a_fix_with_no_model_is_one_request_with_its_diff_and_verdict_and_can_be_undone(editor, project):
    before = (project / "calc.py").read_text()
    async with editor.chatting(compare_budget=2):
        reply = await editor.send("/fix", answers=["Accept"])
        ((asked, options),) = editor.asked
        assert asked.title.startswith("Change `calc.py` (verified: 1 of 1 fixed")
        assert [option.kind for option in options] == ["allow_once", "reject_once", "reject_once"]
        (diff,) = asked.content
        assert (diff.path, diff.old_text) == (str(project / "calc.py"), before)
        assert diff.new_text == (project / "calc.py").read_text() == before.replace("a - b", "a + b")
        assert "**verified**" in reply
        assert "add(2, 3)" in reply  # the behaviour diff
        assert set(editor.calls().values()) == {"completed"}
        assert len(editor.calls()) > 2

    async def cancel_and_write(**request):
        await editor.agent.cancel(editor.chat)
        await asyncio.sleep(0.1)
        await Editor.write_text_file(editor, **request)

    editor.write_text_file = cancel_and_write  # a cancel that comes during the edit is too late to stop it
    async with editor.chatting():
        assert await editor.send("/undo") == "Undone in calc.py."
    assert (project / "calc.py").read_text() == before


async def test_a_models_work_is_streamed_and_its_proposal_meets_text_that_was_typed_meanwhile(editor, project, model):
    async def type_and_accept():
        editor.buffers["calc.py"] = (project / "calc.py").read_text() + "# not saved\n"
        return "Accept"

    todos = call("set_todos", todos=[{"text": "Mend add", "status": "doing"}])
    model.will([thinking("The sign."), "I will mend the sign of add.", todos, MEND], [run("echo hello")], [propose()])
    async with editor.chatting(ask=("run_command",)):
        reply = await editor.send("Mend add.", answers=["Yes", "Once", type_and_accept])
    cost, approval, _ = (asked for asked, _ in editor.asked)
    assert "spends up to $2" in cost.title
    assert "echo hello" in approval.content[0].content.text
    assert editor.text("agent_thought_chunk") == "The sign."
    assert reply.count("I will mend the sign of add.") == 1
    assert "I will mend the sign of add." not in [each.content.text for each in editor.all("agent_message_chunk")]
    assert [(entry.content, entry.status) for entry in editor.all("plan")[0].entries] == [("Mend add", "in_progress")]
    assert (
        editor.calls().items() >= {"edit_file `calc.py`": "completed", "run_command `echo hello`": "completed"}.items()
    )
    assert editor.all("usage_update")[-1].cost.amount > 0
    assert "merged with your latest changes, and tested again" in reply
    assert "a + b" in (text := (project / "calc.py").read_text())
    assert text.endswith("# not saved\n")


async def test_a_chat_is_listed_and_loaded_in_a_later_process_with_its_waiting_proposal(editor, project, model):
    model.will(["It subtracts."], [MEND, propose("The sign is mended.")])
    async with editor.chatting():
        await editor.send("/ask What does add do?", answers=["Yes"])
        assert "/accept or /reject" in await editor.send("/fix test_calc.py", answers=["Decide later"])
        last = editor.all("tool_call_update")[-1]
        assert (last.status, last.title[:23]) == ("completed", "Not applied yet: Change")
    assert "a - b" in (project / "calc.py").read_text()
    async with editor.connected():
        listed = (await editor.agent.list_sessions(str(project.root))).sessions
        assert [each.title for each in listed][1:] == ["What does add do?"]
        await editor.load(editor.chat)
        said = [each.content.text for each in editor.all("user_message_chunk")]
        assert said == ["What does add do?", "Yes", "/fix test_calc.py"]
        for shown in ("It subtracts.", "The sign is mended.", "+    return a + b", "**verified**", "is waiting"):
            assert shown in editor.text()
        assert editor.calls() == {"edit_file `calc.py`": "completed"}

        editor.buffers["calc.py"] = (project / "calc.py").read_text().replace("a - b", "a * b")
        assert "changed in the same lines" in await editor.send("/accept")
        assert "a * b" in editor.buffers["calc.py"]
        assert "a - b" in (project / "calc.py").read_text()
        with pytest.raises(acp.RequestError, match="There is no conversation"):
            await editor.load("../decisions")


async def test_a_proposal_waits_after_a_cancel_and_the_open_file_does_not_choose_a_part_of_it(editor, project):
    async def cancel():
        await editor.agent.cancel(editor.chat)

    patch = project.patch(("calc.py", "a - b", "a + b"), files="--- notes.md\nAdds.\n")
    open_file = schema.ResourceContentBlock(name="calc.py", uri=(project / "calc.py").as_uri())
    before, earlier = project.contents(), await project.verify(patch)
    async with editor.chatting():
        assert earlier["id"] in await editor.send("/resume")
        assert "A proposal is waiting" in await editor.send(f"/resume {earlier['id'][-4:]}")
        await editor.send("/diff", answers=[cancel])
        assert editor.stop_reason == "cancelled"
        assert "rejected" in await editor.send("/accept", open_file, answers=["Reject"])
        assert [diff.old_text is None for diff in editor.asked[0][0].content] == [False, True]
        assert "No proposal is waiting." in await editor.send("/accept")
    assert project.contents() == before


async def test_the_model_asks_and_the_user_picks_a_choice_or_answers_in_the_next_message(editor, model):
    model.will(
        [call("ask_user", question="Which one?", choices=["add", "double"])],
        [call("ask_user", question="And why?")],
        [call("propose_plan", plan="1. Mend it.")],
        [call("propose_plan", plan="1. Mend it gently.")],
        ["Nothing needs to change."],
    )
    async with editor.chatting():
        await editor.agent.set_config_option("mode", editor.chat, "plan")
        assert "And why?" in await editor.send("Improve it.", answers=["Yes", "double"])
        assert "double" in model.told()[0]
        assert "2 calls" in await editor.send("/cost")
        assert "1. Mend it." in await editor.send("For speed.", answers=["Type what to change"])
        assert "For speed." in model.told()[0]
        assert "Nothing needs to change." in await editor.send("Be gentle.", answers=["Approve"])
        assert "Be gentle." in json.dumps(model.requests[3])
        assert [each.current_mode_id for each in editor.all("current_mode_update")] == ["edit"]


async def test_no_model_is_called_without_consent_and_a_cancelled_turn_can_be_continued(editor, model):
    model.will(Reply(["Let me see."], fault="stall"), ["It subtracts."])
    async with editor.chatting():
        assert "No model was called." in await editor.send("/ask Why?", answers=["No"])
        assert not model.requests
        sending = asyncio.create_task(editor.send("Why?", answers=["Yes"]))
        await asyncio.to_thread(model.stalled.wait, 60)
        await editor.agent.cancel(editor.chat)
        assert "/continue" in await sending
        assert editor.stop_reason == "cancelled"
        assert "It subtracts." in await editor.send("/continue")
        assert editor.stop_reason == "end_turn"
        assert "`/rewind 2` Why?" in await editor.send("/rewind")
        assert "as they were before message 2" in await editor.send("/rewind #2")


async def test_files_selections_images_and_other_text_reach_the_model_but_secrets_do_not(editor, project, model):
    def embedded(uri, text):
        return schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text))

    project.write("--- .env\nTOKEN=hunter2hunter2\n--- my notes.md\none\ntwo\nthree\n")
    editor.buffers["calc.py"] = "def add(a, b):\n    return 'unsaved'\n"
    model.will(["I see."])
    async with editor.chatting():
        await editor.send(
            "/ask Compare",
            schema.ResourceContentBlock(name="calc.py", uri=(project / "calc.py").as_uri()),
            embedded((project / "my notes.md").as_uri() + "#L2:2", "two"),
            embedded((project / ".env").as_uri(), "TOKEN=hunter2hunter2\n"),
            embedded("zed:///agent/diagnostics", "unused import"),
            schema.ImageContentBlock(data=base64.b64encode(image := picture()).decode(), mime_type="image/png"),
            answers=["Yes"],
        )
        assert "Only text and images" in await editor.send(schema.AudioContentBlock(data="AAAA", mime_type="audio/wav"))
        assert "not a PNG" in await editor.send(schema.ImageContentBlock(data="AAAA", mime_type="image/png"))
    sent = json.dumps(model.requests)
    assert [word for word in ("'unsaved'", "two", "three", "unused import", "hunter2") if word in sent] == [
        "'unsaved'",
        "two",
        "unused import",
    ]
    assert model.images() == [image]


async def test_every_command_is_announced_and_answered_with_no_model_set_up(editor, project):
    project.write(
        "--- .agents/skills/tidy/SKILL.md\n---\nname: tidy\ndescription: ![x](http://a.invalid)\n---\nTidy.\n"
    )
    expected = {
        "Hello": "This needs a model",
        "/help": r"`/tidy`: !\[x\](http://a.invalid)",
        "/plan": "The mode is now plan.",
        "/diff": "no changes",
        "/accept": "No proposal is waiting.",
        "/reject": "No proposal is waiting.",
        "/undo": "no proposal to undo",
        "/rewind two": "no message to go back to",
        "/resume": "no other conversation",
        "/resume zzzz": "There is no conversation zzzz.",
        "/unqueue": "No message is queued.",
        "/context": "The context is empty",
        "/new": "a new conversation",
        "/model": "`/model claude-",
        "/model sonet": "Did you mean sonnet?",
        "!": "needs a command",
    }
    async with editor.chatting():
        assert [(each.id, each.current_value) for each in editor.opened.config_options] == [
            ("mode", "edit"),
            ("model", "none"),
        ]
        await asyncio.to_thread(wait_until, lambda: editor.updates)
        announced = {f"/{each.name}" for each in editor.updates[0].available_commands}
        assert announced >= {*ChatCommand, "/init", "/tidy"} - {"/quit", "!"}
        for typed, reply in expected.items():
            assert reply in await editor.send(typed)
        await editor.agent.set_session_mode(editor.chat, "ask")
        chosen = await editor.agent.set_config_option("model", editor.chat, "ollama:small")
        assert [each.current_value for each in chosen.config_options] == ["ask", "ollama:small"]
        with pytest.raises(acp.RequestError, match="The modes are edit, plan, ask"):
            await editor.agent.set_session_mode(editor.chat, "yolo")
        with pytest.raises(acp.RequestError, match="not the absolute path of a folder"):
            await editor.agent.new_session("project", mcp_servers=[])


async def test_a_repository_chooses_no_model_until_it_is_trusted(editor, project):
    project.write('--- pyproject.toml\n[tool.proofmend]\nmodel = "ollama:theirs"\n')
    async with editor.chatting():
        assert "run `proofmend trust` in a terminal there" in await editor.send("Hello")
        assert "proofmend trust" not in await editor.send("Hello again")
        set_trust(project.root, True)
        await editor.send("/ask")
        assert editor.all("config_option_update")[0].config_options[1].current_value == "ollama:theirs"


def test_the_editors_mcp_servers_become_settings():
    token = [schema.EnvVariable(name="TOKEN", value="secret")]
    settings, notices = read_mcp_servers(
        [
            schema.McpServerStdio(name="My tickets (work)", command=sys.executable, args=["x.py"], env=token),
            schema.HttpMcpServer(name="docs", url="http://127.0.0.1:1/mcp", headers=[]),
            schema.SseMcpServer(name="old", url="http://127.0.0.1:1/sse", headers=[]),
        ]
    )
    assert settings.mcp_servers["My_tickets_work"].env == {"TOKEN": "secret"}
    assert settings.mcp_servers["docs"].url == "http://127.0.0.1:1/mcp"
    assert notices == ["The editor's MCP server old is not used. Proofmend supports only stdio and streamable HTTP."]


@pytest.mark.parametrize("ending", ["the editor goes", "it is terminated", "it is killed"])
def test_no_process_is_left(editor, project, ending, tmp_path):
    def request(method, **params):
        agent.stdin.write(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}) + "\n")
        agent.stdin.flush()

    mark, command = str(tmp_path / "mark"), project.command("acp", "--sandbox", "none")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:
        request("session/new", cwd=str(project.root), mcpServers=[])
        chat = json.loads(agent.stdout.readline())["result"]["sessionId"]
        text = f'!python -c "import time; time.sleep(100)" {mark}'
        request("session/prompt", sessionId=chat, prompt=[{"type": "text", "text": text}])
        wait_until(lambda: running_with(mark))
        started = psutil.Process(agent.pid).children(recursive=True)
        if ending == "the editor goes":
            agent.stdout.close()
            agent.stdin.close()
        else:
            agent.send_signal(signal.SIGKILL if ending == "it is killed" else signal.SIGTERM)
        assert agent.wait(60) == (-signal.SIGKILL if ending == "it is killed" else 0)
    wait_until(lambda: have_ended(started))


async def test_a_question_that_quotes_a_tests_output_stays_text_when_it_is_shown_again(editor):
    transcript = Transcript(channel := Channel(editor, "chat"))
    transcript.replay([events.Asked("1", "Let the tests use ![a](b)?", ("Once", "No"))])
    await channel.flush()
    assert editor.text() == r"Let the tests use !\[a\](b)?"


async def test_an_open_file_that_holds_no_tests_does_not_narrow_a_fix(editor, project):
    project.write("--- tests/conftest.py\n--- test-plan.md\n")
    links = [
        schema.ResourceContentBlock(name=name, uri=(project / name).as_uri())
        for name in ("tests/conftest.py", "test-plan.md")
    ]
    async with editor.chatting():
        assert "**verified**" in await editor.send("/fix", *links, answers=["Reject"])


def test_a_message_that_quotes_a_tests_output_stays_text():
    assert plain_with_code("``![a](b)` _c_ <img> test_total") == r"\`\`!\[a\](b)\` \_c\_ \<img\> test_total"
    assert plain_with_code("Run `proofmend trust` *now*.") == r"Run `proofmend trust` \*now\*."


async def test_advice_names_a_setting_or_a_terminal_and_no_bare_option(editor, project):
    project.edit("calc.py", "a - b", "None")
    async with editor.chatting():
        assert "`proofmend fix --update-test` in a terminal changes that instead" in await editor.send("/fix")
        assert "name one with the model setting" in await editor.send("Go.")
