"""Committing an accepted proposal, and nothing else."""

import asyncio
import subprocess
from dataclasses import replace

import psutil
import pytest

from proofmend.core.errors import SetupError
from proofmend.core.events import (
    Committed,
    PartialAcceptVerified,
    ProposalResolved,
    Started,
)
from proofmend.core.log import Log
from proofmend.core.proposal_status import ProposalStatus
from proofmend.session_api.requests import Commit
from proofmend.tasks.proposals.accepted import AcceptedProposal, accepted_proposal
from proofmend.tasks.publish import _write_subject
from proofmend.workspace.draft import Change, Draft
from tests.support.editor import eventually
from tests.support.processes import have_ended
from tests.support.programs import needs
from tests.support.project import Project, changed_lines
from tests.support.repository import VERIFIED, accept, program, run_unlogged, with_own_git_settings

FILES = """
--- fees.py
FREE_FROM = 50
RATE = 5


def fee(total):
    if total > FREE_FROM:
        return 0
    return RATE
--- notes.txt
One.
"""
FIX = {"fees.py": (b"total > ", b"total >= ")}
FIXED = ["-    if total > FREE_FROM:", "+    if total >= FREE_FROM:"]


@pytest.fixture(autouse=True)
def git_settings(monkeypatch, tmp_path):
    return with_own_git_settings(monkeypatch, tmp_path)


@pytest.fixture
def fees(project):
    return project.write(FILES).commit()


async def committed(project, **options):
    return await run_unlogged(project.root, Commit(**options))


def lines(project, *command):
    return changed_lines(project.git(*command).decode())


def state(project):
    return project.contents(), project.git("ls-files", "--stage"), project.git("for-each-ref")


async def refused(project, words, **options):
    before = state(project)
    with pytest.raises(SetupError, match=words):
        await committed(project, **options)
    assert state(project) == before


async def test_what_the_user_has_staged_and_not_staged_in_the_same_file_stays_so(fees):
    fees.edit("fees.py", "= 50", "= 60").edit("notes.txt", "One", "Two").git("add", "-A")
    fees.edit("fees.py", "RATE = 5", "RATE = 6")
    accept(fees.root, FIX)
    fees.edit("fees.py", "return 0", "return 0.0")
    files = fees.contents()
    done = await committed(fees)
    assert lines(fees, "show", "--format=") == FIXED
    assert lines(fees, "diff", "--cached") == ["-FREE_FROM = 50", "+FREE_FROM = 60", "-One.", "+Two."]
    assert lines(fees, "diff") == ["-RATE = 5", "+RATE = 6", "-        return 0", "+        return 0.0"]
    assert (fees.contents(), done.left_out) == (files, ("fees.py", "notes.txt"))
    assert " ".join(fees.git("log", "-1", "--format=%an: %B").decode().split()) == (
        "Ada: Fix test_free Fifty is free. Proofmend's verdict was verified: 1 of 1 fixed, all 2 tests ran. "
        "The working tree also had changes in fees.py, notes.txt."
    )
    await refused(fees, "main already has")


async def latest_accepted(project):
    return await accepted_proposal(project.turn(), None)


@pytest.mark.parametrize(
    ("summary", "subject"),
    [
        ("Added `Cart.clear`, e.g. for tests. It keeps the coupon.", "Add Cart.clear, e.g. for tests"),
        ("The limit was exclusive; I've made it **inclusive**.", "Make it inclusive"),
        ("Imports were circular. fee() now imports late.", "fee() now imports late"),
        ("## Summary\n\n- Simplifies the guide\n- Drops its index", "Simplify the guide"),
        ("A guide tells agents\nhow to test.", "A guide tells agents how to test"),
        (
            "Fixes a wrong comparison in shipping_cost (shop/shipping.py, at the ninth line). Found by search.",
            "Fix a wrong comparison in shipping_cost",
        ),
        ("Add " + "very " * 20 + "long names.", "Add " + "very " * 12 + "very..."),
        ("Done.", "Add AGENTS.md"),
        ("Fixed it. Added a guide.", "Add a guide"),
    ],
)
async def test_the_subject_is_the_summarys_sentence_on_the_change_or_else_names_the_files(project, summary, subject):
    accept(project.root, {"AGENTS.md": Change(None, b"Run pytest.\n")}, summary, said=["Can you look at this?"])
    assert _write_subject(replace((await latest_accepted(project)), verdict=None)) == subject


async def test_the_request_is_the_subject_if_only_it_describes_the_change(project):
    accept(project.root, {"AGENTS.md": Change(None, b"Run pytest.\n")}, "Done.", said=["Hi. Document how to test."])
    assert _write_subject(await latest_accepted(project)) == "Document how to test"


async def test_the_body_does_not_repeat_the_subject(fees):
    accept(fees.root, FIX, "Make `50` free.\n\nIt was off by one.")
    message = (await committed(fees, dry_run=True)).message
    assert message.startswith("Make 50 free\n\nIt was off by one.\n")


async def test_a_commit_is_logged_in_its_proposals_conversation(fees):
    conversation = accept(fees.root, FIX)
    await committed(fees, dry_run=True)
    done = await committed(fees)
    assert [event.text for event in Log(conversation).unread() if isinstance(event, Committed)] == [str(done)]


@pytest.mark.parametrize("taken_back", [("fees.py", "= 60", "= 50"), ("notes.txt", "Two", "One")])
async def test_what_is_left_of_a_proposal_is_not_called_verified(project, taken_back):
    fees = project.write(FILES)
    new = (old := (fees / "fees.py").read_bytes()).replace(b"= 50", b"= 60").replace(*FIX["fees.py"])
    accept(fees.root, {"fees.py": Change(old, new), "notes.txt": (b"One", b"Two")})
    fees.edit("fees.py", "return RATE", "return +RATE")
    assert (await latest_accepted(fees)).verdict == VERIFIED
    verdict = (await latest_accepted(fees.edit(*taken_back))).verdict
    assert (verdict.status, "taken back" in verdict.reasons[0].text) == ("inconclusive", True)


async def test_a_part_that_was_accepted_has_only_the_verdict_of_its_own_run(project):
    log = Log(accept(project.write(FILES).root, FIX))
    log.append(ProposalResolved(proposal := (await latest_accepted(project)).id, ProposalStatus.PARTLY_ACCEPTED))
    assert (await latest_accepted(project)).verdict.status == "inconclusive"
    log.append(PartialAcceptVerified(proposal, VERIFIED))
    assert (await latest_accepted(project)).verdict == VERIFIED


@pytest.mark.parametrize(
    ("test", "subject"),
    [("test_a.py::TestA::test_b[x]", "Fix test_b[x]"), ("test_a.py", "Fix test_a.py")],
)
def test_the_subject_of_a_fix_names_the_test_without_its_file_or_class(test, subject):
    verdict = replace(VERIFIED, tests=replace(VERIFIED.tests, fixed=(test,)))
    assert _write_subject(AcceptedProposal("", Draft(), Started("fix", "/project"), verdict=verdict)) == subject


async def test_git_am_does_not_apply_a_diff_that_the_summary_quotes(fees, tmp_path):
    accept(fees.root, FIX, "Not this:\n--- a/notes.txt\n+++ b/notes.txt\n@@ -1 +1 @@\n-One.\n+Two.")
    branch = (await committed(fees, checkpoint=True)).branch
    (patch := tmp_path / "fix.patch").write_bytes(fees.git("format-patch", "-1", "--stdout", branch))
    fees.git("restore", ".")
    fees.git("am", str(patch))
    assert lines(fees, "show", "--format=") == FIXED


async def test_checkpoints_pile_up_on_their_branch_from_a_detached_head(fees):
    fees.git("switch", "-q", "--detach")
    first = accept(fees.root, FIX)
    accept(fees.root, {"notes.txt": (b"One", b"Two")})
    await refused(fees, "not on a branch")
    files, index, _ = state(fees)
    done = await committed(fees, proposal=first[-4:], checkpoint=True)
    await committed(fees, branch=done.branch, message="Count on")
    assert fees.git("log", "--format=%s", f"HEAD..proofmend/{first}") == b"Count on\nFix test_free\n"
    assert lines(fees, "diff", "HEAD", done.branch) == [*FIXED, "-One.", "+Two."]
    assert state(fees)[:2] == (files, index)


async def test_new_deleted_and_executable_files_of_a_project_in_a_subfolder(project):
    project.write("--- other.py\n")
    inner = Project(project / "my [app]").write(FILES)
    project.commit().write("--- other.py\nmine = 1\n")
    old = (inner / "fees.py").read_bytes()
    changes = {"bin/é *.sh": Change(None, b"true\n", True), "notes.txt": Change(b"One.\n", None)}
    accept(inner.root, changes | {"fees.py": Change(old, old, True)})
    done = await committed(inner)
    listing = project.git("-c", "core.quotePath=false", "ls-tree", "-r", "--format=%(objectmode) %(path)", "HEAD")
    assert listing.decode().splitlines() == ["100755 my [app]/bin/é *.sh", "100755 my [app]/fees.py", "100644 other.py"]
    assert (project.git("status", "--short"), done.left_out) == (b" M other.py\n", ())


async def test_with_no_commits_yet_only_new_files_can_be_committed(project):
    project.write(FILES).git("init", "-q")
    project.git("add", "notes.txt")
    accept(project.root, FIX)
    await refused(project, "fees.py, which has never been committed")
    accept(project.root, {"new.py": Change(None, b"new = 1\n")}, "", ["What is here?", "Add new.py. Keep it short."])
    assert (await committed(project)).subject == "Add new.py"
    assert project.git("ls-tree", "--name-only", "main") == b"new.py\n"
    assert project.git("status", "--short") == b"A  notes.txt\n?? fees.py\n"


@pytest.mark.parametrize(
    ("attributes", "is_set_first", "kept"),
    [("*.py text eol=crlf", True, b"\n"), ("*.py text=auto", True, b"\n"), ("*.py text=auto", False, b"\r\n")],
)
async def test_line_ends_are_committed_as_git_would(project, attributes, is_set_first, kept):
    text = (project.write(FILES) / "fees.py").read_bytes()
    (project / "fees.py").write_bytes(text.replace(b"\n", b"\r\n"))
    project.write(f"--- .gitattributes\n{attributes * is_set_first}\n").commit()
    project.write(f"--- .gitattributes\n{attributes}\n").edit("fees.py", "= 50", "= 60")
    accept(project.root, FIX)
    await committed(project)
    assert project.git("cat-file", "blob", "HEAD:fees.py") == text.replace(b">", b">=").replace(b"\n", kept)


async def test_a_clean_filter_is_applied(project):
    project.write(FILES + "--- .gitattributes\n*.py filter=loud\n").git("init", "-q")
    project.git("config", "filter.loud.clean", "tr a-z A-Z")
    accept(project.commit().root, FIX)
    await committed(project)
    assert lines(project, "show", "--format=") == [line.upper() for line in FIXED]


async def test_what_cannot_be_committed_alone_is_refused(fees, git_settings):
    await refused(fees, "no accepted proposal")
    fees.edit("fees.py", "total > FREE_FROM", "total > FREE_FROM + 0")
    accept(fees.root, FIX)
    await refused(fees, "lines of fees.py that are not committed")
    fees.git("checkout", "fees.py")
    fees.edit("fees.py", "total >", "total <").git("add", "fees.py")
    accept(fees.edit("fees.py", "total <", "total >").root, FIX)
    await refused(fees, "that you have staged in another form")
    fees.git("reset", "-q")
    await refused(fees, "cannot be the name", branch="--force")
    fees.git("worktree", "add", "-q", str(fees.root.with_name("elsewhere")))
    await refused(fees, "another worktree", branch="elsewhere")
    for name, words in (("index.lock", "index.lock"), ("refs/heads/main.lock", "main.lock"), ("MERGE_HEAD", "A merge")):
        (fees / f".git/{name}").touch()
        await refused(fees, words)
        (fees / f".git/{name}").unlink()
    git_settings.write_text("[user]\nuseConfigOnly = true\n")
    await refused(fees, "does not know who you are")
    await refused(fees.edit("fees.py", ">=", ">"), "no longer hold")


@pytest.mark.parametrize("has_hook_run", [True, False])
async def test_hooks_see_the_proposal_alone_and_no_key(fees, tmp_path, monkeypatch, has_hook_run):
    monkeypatch.setattr("proofmend.git.commit._HAS_HOOK_RUN", (0,) if has_hook_run else (99,))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("GEMINI_API_KEY", "dummy")
    fees.edit("notes.txt", "One", "Two").git("add", "notes.txt")
    accept(fees.edit("fees.py", "= 50", "= 60").root, FIX)
    hooks, seen = fees / ".git/hooks", tmp_path / "seen"
    program(hooks / "pre-commit", "echo Not on Fridays; exit 1")
    await refused(fees, "pre-commit hook refused the commit:\nNot on Fridays")
    await committed(fees, branch="unchecked", with_hooks=False)
    program(hooks / "pre-commit", "git add fees.py")
    await refused(fees, "A hook staged changes")
    program(
        hooks / "pre-commit",
        f"git diff --cached --name-only > {seen}; echo key=$ANTHROPIC_API_KEY$GEMINI_API_KEY >> {seen}",
    )
    program(hooks / "commit-msg", 'printf "\\nTicket: 7\\n" >> "$1"')
    program(hooks / "post-commit", f"git log -1 --format='%(trailers)' >> {seen}")
    await committed(fees)
    assert seen.read_text().split() == ["fees.py", "key=", "Ticket:", "7"]


async def test_a_cancel_ends_a_slow_hook_and_commits_nothing(fees, tmp_path):
    accept(fees.root, FIX)
    program(
        fees / ".git/hooks/pre-commit", f"echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 100"
    )
    before, task = state(fees), asyncio.create_task(committed(fees))
    await eventually((tmp_path / "pid").exists)
    hook = psutil.Process(int((tmp_path / "pid").read_text()))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert state(fees) == before
    assert have_ended([hook])


async def test_the_commit_is_signed_if_the_users_are(fees, tmp_path):
    accept(fees.root, FIX)
    for name, value in {"commit.gpgSign": "yes", "gpg.format": "ssh", "user.signingKey": tmp_path / "key"}.items():
        fees.git("config", name, str(value))
    await refused(fees, "commit-tree failed")
    subprocess.run([needs("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)  # noqa: ASYNC221
    await committed(fees)
    assert b"BEGIN SSH SIGNATURE" in fees.git("cat-file", "commit", "HEAD")
