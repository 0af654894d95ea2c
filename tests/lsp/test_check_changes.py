"""Checking the user's own changes, whose findings are marked in their files."""

import pytest

from proofmend.lsp.protocol import VERSION
from tests.behaviour.support import PLENTY
from tests.behaviour.test_answers import FEES, RIGHT, SIDE_EFFECT, STRAY
from tests.support.editor import Editor, Panel, eventually

CHECK = "proofmend.checkChanges"
NOT_RUN = "No test was seen to run this changed line."
SPARE = "--- spare.py\ndef spare():\n    return 1\n"


@pytest.mark.usefixtures("bubblewrap")
async def test_findings_in_saved_and_unsaved_files_are_marked_until_those_change(project):
    project.write(FEES).write(SPARE).commit()
    async with Editor(project.root).running(options={"model": "none", "compareBudget": PLENTY}) as editor:
        assert (await editor.execute(CHECK, {}))["verdict"] is None
        assert "No file has changed since HEAD" in editor.messages

        project.edit("spare.py", "1", "2")
        editor.open("fees.py")
        for change in (RIGHT, STRAY):
            editor.type(*change)
        result = await editor.execute(CHECK, {})
        assert (result["verdict"], result["applied"], editor.edits) == ("verified", False, [])
        assert f"2 of 3 changed lines ran. Also changes: {SIDE_EFFECT}." in editor.messages
        assert editor.diagnostics("fees.py") == [
            (5, f"Also changes: {SIDE_EFFECT}"),
            (2, "Changes as the tests ask: fee(50) was 5, now 0"),
        ]
        assert editor.diagnostics("spare.py") == [(2, NOT_RUN)]
        assert not [title for title in await editor.actions("fees.py", 2) if "proposal" in title or "fee(50)" in title]
        assert (await editor.choose("Keep the old behaviour", "fees.py", 5))["error"]["code"] == "no-model"

        project.edit("spare.py", "return 2", "return 3 + 4")
        await eventually(lambda: not editor.diagnostics("spare.py"))
        assert len(editor.diagnostics("fees.py")) == 2
        await editor.choose("Add as a test", "fees.py", 5)
        assert "assert is_small(10) is True" in editor.text("tests/test_is_small_behaviour.py")
        assert editor.diagnostics("fees.py") == []


async def test_the_panel_gets_a_verdict_since_a_base_with_nothing_to_review(project):
    project.write(FEES).edit(*RIGHT).write(SPARE).commit()
    project.edit("spare.py", "1", "2").commit()
    async with Panel(project.root).running(options={"model": "none"}) as panel:
        await panel.request("handshake", protocol=VERSION)
        panel.open("tests/test_fees.py")
        panel.open("spare.py")
        for typed_in, old, new in (("spare.py", "def", "\ndef"), ("tests/test_fees.py", "(3)", "(4)")):
            await panel.execute(CHECK, {"base": "HEAD~1"})
            assert (await panel.next("Started")).title == "Check my changes since HEAD~1"
            checked = await panel.next("Proposed")
            await panel.next("TurnEnded")
            assert (checked.is_users_own, "Offered" in [event.type for event in panel.before]) == (True, False)
            assert [message for _, message in panel.diagnostics("spare.py")] == [NOT_RUN]
            panel.type(typed_in, old, new)
            await eventually(lambda: not panel.diagnostics("spare.py"))
        assert (await panel.execute("proofmend.undo", {}))["error"]["code"] == "nothing-to-undo"
        assert (await panel.execute(CHECK, {"base": "nowhere"}))["error"]["code"] == "unknown-commit"


async def test_a_test_that_the_changes_break_is_marked(project):
    project.write(FEES).edit(*RIGHT).commit().edit("fees.py", "< 10", "< 1")
    async with Editor(project.root).running(options={"model": "none"}) as editor:
        assert (await editor.execute(CHECK, {}))["verdict"] == "failed"
        assert editor.diagnostics("tests/test_fees.py") == [(6, "test_small: broken by your changes")]
