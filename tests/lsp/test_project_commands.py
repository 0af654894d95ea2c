"""Committing, publishing, slash commands, the report and the doctor, from an editor."""

from pathlib import Path

from lsprotocol import types

from proofmend.lsp.protocol import VERSION
from tests.support.project import Project
from tests.support.repository import accept, stand_in_gh, with_own_git_settings


async def test_an_accepted_proposal_is_committed_published_after_a_yes_and_reported_on(
    editor, project, tmp_path, monkeypatch
):
    with_own_git_settings(monkeypatch, tmp_path)
    gh, answers, asked = stand_in_gh(monkeypatch, tmp_path), ["No", "Yes"], []
    (origin := Project(tmp_path / "origin.git")).git("init", "-q", "--bare")
    project.commit().git("remote", "add", "origin", str(origin.root))
    conversation = accept(project.root, {"shop/shipping.py": (b"subtotal > ", b"subtotal >= ")})

    @editor.client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
    def answer(params):
        asked.append(params.message)
        return types.MessageActionItem(answers.pop(0))

    async with editor.running(options={"python": "nowhere"}):
        committed = await editor.execute("proofmend.commitProposal", {"checkpoint": True, "text": "Ship fifty free"})
        assert (
            project.git("log", "-1", "--format=%H %s", committed["branch"]).decode()
            == f"{committed['commit']} Ship fifty free\n"
        )
        assert (await editor.execute("proofmend.openPullRequest", {}))["error"]["code"] == "cancelled"
        assert (gh(), origin.git("for-each-ref"), "Ship fifty free" in asked[0]) == ([], b"", True)
        assert (await editor.execute("proofmend.openPullRequest", {}))["pull_request"] in editor.messages

        project.write("--- .agents/commands/tidy-imports.md\n---\ndescription: sort them\n---\nSort the imports.\n")
        await editor.client.protocol.send_request_async("proofmend/handshake", {"protocol": VERSION})
        editor.client.feature("proofmend/event")(lambda params: None)
        typed = await editor.client.protocol.send_request_async("proofmend/slashCommands", {"text": "I"})
        found = {command.name: command.description for command in typed.commands}
        assert (next(iter(found)), found["/tidy-imports"]) == ("/init", "sort them")
        assert found.keys() & {"/diff", "/skill", "/ask"} == {"/diff", "/skill"}

        report = await editor.execute("proofmend.showReport", {})
        shown = editor.client.shown_documents[-1]
        assert (report["id"], shown.external, shown.uri) == (conversation, True, Path(report["report"]).as_uri())

        checks = (await editor.execute("proofmend.doctor", {}))["checks"]
        assert [check["check"] for check in checks if check["status"] == "problem"] == ["interpreter"]
        assert (
            "no interpreter at nowhere"
            in Path(editor.client.shown_documents[-1].uri.removeprefix("file://")).read_text()
        )
