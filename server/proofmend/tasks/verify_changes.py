"""The task that gives the verdict on changes that are already in the user's files."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from proofmend.analysis.source import source_of
from proofmend.behaviour.parts import find_differing, list_parts
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Notice
from proofmend.core.text import format_list
from proofmend.git.baseline import WorkingTreeBaseline
from proofmend.session_api.requests import VerifyChanges
from proofmend.session_api.results import TaskResult
from proofmend.tasks.consent import retry_if_user_allows
from proofmend.tasks.pasted import read_patch
from proofmend.tasks.proposals.lifecycle import mark_already_applied
from proofmend.tasks.proposals.propose import ProposalPublisher
from proofmend.tasks.results import emit_finished
from proofmend.tasks.turn import Turn
from proofmend.tasks.verify import judge_draft
from proofmend.workspace import git_read
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft


async def verify_changes(turn: Turn, request: VerifyChanges) -> TaskResult:
    revision = request.base.strip() or "HEAD"
    baseline = request.since or await _find_baseline(turn, revision)
    edits, left_out = await run_in_thread(baseline.edits, await turn.client.unsaved_files())
    if left_out:
        text = "Binary files are not compared, nor is a file that has replaced a folder."
        turn.emit(Notice(f"{text} These stay as they are now on both sides: {format_list(left_out)}."))
    if not edits:
        advice = "For changes that are committed, name the commit before them as the base."
        return TaskResult(summary=f"No file has changed since {revision}, so there is nothing to judge.", advice=advice)
    turn.begin("verify", request.tests, label="Check my changes" + (f" since {revision}" if request.base else ""))
    result = emit_finished(turn, await retry_if_user_allows(turn, partial(_verify_edits, turn, edits, request)))
    assert result.proposal
    mark_already_applied(turn, result.proposal.id)
    return result


async def _find_baseline(turn: Turn, revision: str) -> WorkingTreeBaseline:
    if not await run_in_thread(git_read.commit_named, turn.root, "HEAD"):
        message = f"There is no commit in {turn.root} to compare the files with."
        raise SetupError("unknown-commit", message, "Make a first commit with git, or verify a patch.")
    baseline = await run_in_thread(WorkingTreeBaseline.at, turn.root, revision)
    if await run_in_thread(_has_moved_on, turn.root, baseline):
        text = f"{revision} has commits that your branch lacks, which count here as taken back."
        turn.emit(Notice(f"{text} To judge only your branch, name {revision}... as the base, with the dots."))
    return baseline


def _has_moved_on(root: Path, baseline: WorkingTreeBaseline) -> bool:
    return git_read.commit_named(root, f"{baseline.commit}...") not in (baseline.commit, None)


async def _verify_edits(turn: Turn, edits: Draft, request: VerifyChanges) -> TaskResult:
    """Take a snapshot of the project as it was, and treat the edits as a patch to that."""
    earlier = {path: change.base for path, change in edits.items()}
    async with turn.runner(request.tests, earlier_files=earlier) as runner:
        patch = unified_diff(edits).encode("utf-8", "surrogateescape")
        draft = await read_patch(turn, runner.environment.shadow, patch)
        # A commit has no uncommitted changes, however far HEAD has moved from it.
        attempt = await judge_draft(turn, runner, draft, request.tests, None if request.since else Draft())
        proposal = await ProposalPublisher(turn, runner).finalize(replace(attempt, is_users_own=True))
    changes_no_code = await run_in_thread(lambda: not any(map(_changes_code, draft, draft.values())))
    return TaskResult(proposal.verdict, replace(proposal, changes_no_code=changes_no_code))


def _changes_code(path: str, change: Change) -> bool:
    """Return whether a test could be expected to run the change. A module that is deleted leaves nothing to run."""
    if not path.endswith(".py"):
        return not (path.endswith((".md", ".rst")) or path.startswith((".", "docs/")))
    old, new = source_of(change.base), source_of(change.new)
    return change.new is not None and bool(new.syntax_error or any(find_differing(list_parts(old), list_parts(new))))
