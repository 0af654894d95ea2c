"""Reviewing a proposal at the terminal, and what follows an accept."""

import sys

import pytest

from proofmend.cli.screen import Screen
from proofmend.cli.update_offer import offer_update
from proofmend.core.events import Finished, Started, UpdateCommandOffered
from proofmend.workspace.draft import Change
from tests.support.repository import accept, emit_proposal, make_draft, with_own_git_settings
from tests.support.terminal import Keyboard, in_a_terminal

MODEL = ("--model", "openai:gpt-5")
GAP = "\n" * 9


@pytest.fixture
def waiting(project):
    """The id of a conversation whose proposal has two hunks in one file, and a long new file."""
    project.write("--- test_a.py\nimport a\ndef test_a(): assert a.ONE\n")
    (project / "a.py").write_text(f"ONE = 1\n{GAP}TWO = 1\n")
    (turn := project.turn()).emit(Started("run", str(project.root), text="Go."))
    changes = {"a.py": (b"= 1", b"= 2"), "notes.txt": Change(None, b"a note\n" * 100)}
    emit_proposal(turn, make_draft(project.root, changes), "Doubled.")
    turn.emit(Finished())
    return turn.conversation.id


@pytest.fixture
def paged(monkeypatch, tmp_path):
    """The file that the user's pager writes to."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PAGER", f"cat >> {tmp_path / 'paged'}")
    return tmp_path / "paged"


def test_accept_with_a_name_applies_only_that_file(project, model, waiting):
    done = project.main("chat", *MODEL, given=f"/resume {waiting[-4:]}\n/accept b.py\n/accept -p\n/accept a.py\n")
    assert ((project / "a.py").read_text(), (project / "notes.txt").exists()) == (f"ONE = 2\n{GAP}TWO = 2\n", False)
    assert ("does not change b.py" in done.stderr, "needs a terminal" in done.stderr) == (True, True)
    assert "Your part is applied to a.py" in done.stdout


def test_a_chat_lists_the_files_pages_the_diff_and_applies_the_chosen_hunks(project, model, waiting, paged):
    with Keyboard(project, "resume", *MODEL) as keys:
        for text in ("/diff shows it", "+2 -2", "+100, new"):
            keys.wait_for(text)
        assert not paged.exists()
        keys.answer("edit>", "d\r")
        keys.answer("[p]ick parts", "p\r")
        keys.wait_for("+ONE = 2")
        keys.answer("Apply this file?", "q\r")
        keys.answer("Nothing was applied.", "p\r")
        keys.answer("Apply this file?", "h\r")
        keys.answer("Apply hunk 1 of 2?", "what\r")
        keys.answer("Apply hunk 1 of 2?", "n\r")
        keys.wait_for("+TWO = 2")
        keys.answer("Apply hunk 2 of 2?", "y\r")
        keys.answer("Apply this file?", "n\r")
        keys.wait_for("Your part is applied to a.py")
        keys.answer("edit>", "\x04")
    assert ((project / "a.py").read_text(), (project / "notes.txt").exists()) == (f"ONE = 1\n{GAP}TWO = 2\n", False)
    assert paged.read_text().count("+a note") == 100


def test_a_task_pages_a_long_diff_and_applies_the_chosen_files(project, waiting, paged, tmp_path):
    typed = iter([b"y\n", b"n\n"])
    answers = {"[p]ick parts": lambda: b"p\n", "Apply this file?": lambda: next(typed)}
    _, shown = in_a_terminal(project, "resume", "--markdown", tmp_path / "summary.md", answers=answers)
    assert ((project / "a.py").read_text(), (project / "notes.txt").exists()) == (f"ONE = 2\n{GAP}TWO = 2\n", False)
    assert (paged.read_text().count("+a note"), "+a note" in shown) == (100, False)


def test_a_pager_that_is_missing_loses_nothing(project, waiting, paged, monkeypatch, tmp_path):
    monkeypatch.setenv("PAGER", "no-such-pager")
    _, shown = in_a_terminal(project, "resume", "--markdown", tmp_path / "s.md", answers={"[y/N]": lambda: b"\n"})
    assert shown.count("+a note") == 100


@pytest.fixture
def accepted(project, monkeypatch, tmp_path):
    with_own_git_settings(monkeypatch, tmp_path)
    accept(project.write("--- a\nold\n").commit().root, {"a": (b"old", b"new")})
    return project


def test_a_chat_lets_the_user_edit_the_message_or_think_again(accepted, model):
    with Keyboard(accepted, "chat", *MODEL) as keys:
        keys.answer("edit>", "/commit\r")
        keys.answer("verdict was", "\x03")
        keys.answer("Nothing was committed.", "/commit\r")
        keys.answer("verdict was", "\x15Renew a\x1b[B\x1b[B\x01It was old. \r")
        keys.answer("Committed", "/quit\r")
    assert accepted.git("log", "--format=%s").splitlines() == [b"Renew a", b"Work"]
    assert accepted.git("log", "-1", "--format=%b").startswith(b"It was old. ")


def test_commit_edit_starts_from_the_suggested_subject_and_needs_a_terminal(accepted):
    assert "needs a terminal" in accepted.main("commit", "--edit").stderr
    with Keyboard(accepted, "commit", "--edit", "-m", "Renew") as keys:
        keys.answer("Renew", " a\r")
    assert accepted.git("log", "--format=%s").splitlines() == [b"Renew a", b"Work"]


@pytest.mark.parametrize(
    ("answer", "status", "runs", "said"),
    [("y", 0, True, "up to date"), ("y", 3, True, "exit status 3"), ("", 0, False, "Not run."), (None, 0, False, "-c")],
)
def test_the_users_environment_is_updated_only_after_their_yes(tmp_path, capfd, answer, status, runs, said):
    offer = UpdateCommandOffered("id", (sys.executable, "-c", f"open('ran', 'w'); exit({status})"), str(tmp_path))
    offer_update(Screen(sys.stdout), offer, None if answer is None else lambda question: answer)
    assert ((tmp_path / "ran").exists(), said in capfd.readouterr().out) == (runs, True)
