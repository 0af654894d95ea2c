"""Committing an accepted proposal alone, and opening a pull request for it."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from proofmend.conversation.history import find_conversation
from proofmend.core.errors import CancelledByUserError, SetupError
from proofmend.core.events import Committed, Step
from proofmend.core.markdown import span
from proofmend.core.text import cap_list, escape_controls, format_list, pluralize
from proofmend.git.commit import Plan, check_identity, make_commit, plan_commit
from proofmend.git.commit_subject import WIDTH, find_change, fit_subject, split_sentences
from proofmend.git.remote import OWN_BRANCHES, Route
from proofmend.git.repository import Repository
from proofmend.probe.records import TestId
from proofmend.session_api.markdown_output import prose, verdict_in_markdown, wrapped
from proofmend.session_api.requests import Commit, OpenPullRequest
from proofmend.session_api.results import Published
from proofmend.tasks.proposals.accepted import AcceptedProposal, accepted_proposal
from proofmend.tasks.turn import Turn

_MOST_LISTED = 10
_BEGINS_A_PATCH = re.compile(r"^(?=---|diff -|Index: |From .*\d:\d\d)", re.MULTILINE)
"""Lines at which `git am` would begin to apply a diff that a message only quotes."""


@dataclass(frozen=True)
class _PlannedCommit:
    accepted: AcceptedProposal
    plan: Plan
    message: str

    def result(self, commit: str | None = None) -> Published:
        accepted, plan = self.accepted, self.plan
        where = plan.branch, plan.is_current, tuple(plan.left_out)
        return Published(accepted.conversation, accepted.verdict, plan.draft, *where, self.message, commit)


async def commit(turn: Turn, options: Commit) -> Published:
    planned = await _plan_commit(turn, await Repository.holding(turn.root), options)
    if not planned.plan.draft:
        branch = "HEAD" if planned.plan.is_new_branch else planned.plan.branch
        message = f"There is nothing to commit: {branch} already has the files as the accepted proposal left them."
        raise SetupError("nothing-to-commit", message)
    return planned.result(None if options.dry_run else await _make_commit(turn, planned, options))


async def open_pull_request(turn: Turn, request: OpenPullRequest) -> Published:
    """Commit, push and open the request, once the user confirms. Asking again goes on from whatever step failed."""
    options, base = request.commit, request.base
    repository = await Repository.holding(turn.root)
    route = await Route.find(repository, request.remote, base)
    planned = await _plan_commit(turn, repository, replace(options, checkpoint=True))
    plan = planned.plan
    route = replace(route, base=None) if plan.is_current and not base and route.base == plan.branch else route
    if await route.leads_into(plan.branch):
        message = f"A pull request cannot go from {plan.branch} into itself."
        raise SetupError("bad-arguments", message, "Name another branch.")
    earlier = await route.unpublished(plan.parent)
    if plan.draft:
        await check_identity(repository)
    elif plan.is_new_branch and not earlier:
        raise SetupError("nothing-to-commit", f"{route.merge_in.name} already has what the proposal changed.")
    if options.dry_run:
        return planned.result()
    if not await turn.client.confirm(_write_question(planned, route, earlier)):
        raise CancelledByUserError("Nothing was committed or pushed.")
    done = planned.result(await _make_commit(turn, planned, options) if plan.draft else plan.parent)
    assert done.commit
    turn.emit(Step(f"Pushing {plan.branch}"))
    if plan.is_new_branch and not plan.draft:
        await repository.git("update-ref", f"refs/heads/{plan.branch}", done.commit, "")
    await route.push(done.commit, plan.branch, options.with_hooks)
    turn.emit(Step("Opening the pull request"))
    address = await route.open_pull_request(plan.branch, done.subject, _write_body(planned), request.is_draft)
    return replace(done, pull_request=address)


async def _plan_commit(turn: Turn, repository: Repository, options: Commit) -> _PlannedCommit:
    accepted = await accepted_proposal(turn, options.proposal)
    branch = options.branch or (OWN_BRANCHES + accepted.conversation if options.checkpoint else None)
    plan = await plan_commit(repository, accepted.draft, branch)
    message = options.message.strip() or _write_message(accepted, plan)
    return _PlannedCommit(accepted, plan, escape_controls(message) + "\n")


async def _make_commit(turn: Turn, planned: _PlannedCommit, options: Commit) -> str:
    turn.emit(Step(f"Committing on {planned.plan.branch}"))
    made = await make_commit(planned.plan, planned.message, options.with_hooks)
    event = Committed(planned.accepted.id, str(planned.result(made)))
    if planned.accepted.conversation == turn.conversation.id:
        turn.emit(event)
    else:
        turn.client.on_event(event)
        with suppress(SetupError):  # the proposal's conversation may have been deleted
            find_conversation(event.id).record(event)
    return made


def _write_message(accepted: AcceptedProposal, plan: Plan) -> str:
    verdict, subject, summary = accepted.verdict, _write_subject(accepted), accepted.summary.strip()
    first, _, rest = summary.partition("\n\n")
    paragraphs = [rest if split_sentences(first) == [subject] else summary]
    if accepted.is_altered:
        paragraphs.append("The proposal was edited, or only a part was accepted, after this was written.")
    if verdict:
        beside = f" The working tree also had changes in {format_list(plan.left_out)}." if plan.left_out else ""
        paragraphs.append("\n- ".join((f"Proofmend's verdict was {verdict}.{beside}", *verdict.reason_texts)))
    body = (_BEGINS_A_PATCH.sub(" ", wrapped(text, WIDTH)) for text in paragraphs if text)
    return "\n\n".join((subject, *body))


def _write_subject(accepted: AcceptedProposal) -> str:
    """Say what was changed, in the summary's words if they do that. The request says only what was wanted."""
    request, fixed = accepted.request, accepted.verdict.tests.fixed if accepted.verdict else ()
    is_fix = request and request.task != "run"
    if change := find_change(accepted.summary):
        return fit_subject(change)
    if not is_fix and (sentences := [each for each in split_sentences(accepted.summary) if each.count(" ") > 1]):
        return fit_subject(sentences[0])
    if request and (wanted := find_change(request.own_words)):
        return fit_subject(wanted)
    if request and fixed:
        verb = "Update" if request.task == "update-test" else "Fix"
        return fit_subject(f"{verb} {format_list(map(_short_name, fixed), 1)}")
    verb = "Add" if all(change.base is None for change in accepted.draft.values()) else "Change"
    return fit_subject(f"{verb} {format_list(accepted.draft)}")


def _short_name(test: str) -> str:
    """Return the test's own name with its parameters, without its file and classes."""
    test_id = TestId(test)
    return test_id.name_parts[-1] + test.removeprefix(test_id.function) if test_id.name else test


def _write_question(planned: _PlannedCommit, route: Route, earlier: list[str]) -> str:
    plan = planned.plan
    commits = [f"(new) {planned.result().subject}", *earlier] if plan.draft else earlier
    rows, into = cap_list(commits, _MOST_LISTED), route.base or "the default branch"
    if route.merge_in.name != route.push_to.name:
        into += f" of {route.merge_in}"
    question = f"Push {plan.branch} to {route.push_to}, and open a pull request into {into}?"
    return "\n- ".join((f"{question} That publishes {pluralize(len(commits), 'commit')}{':' if rows else '.'}", *rows))


def _write_body(done: _PlannedCommit) -> str:
    accepted, left_out = done.accepted, done.plan.left_out
    parts = [prose(accepted.summary)] if accepted.summary.strip() else []
    parts += [f"Proofmend's verdict was {verdict_in_markdown(accepted.verdict)}"] if accepted.verdict else []
    if accepted.verdict and left_out:
        parts.append(f"The working tree also had changes that are not here, in {format_list(map(span, left_out))}.")
    return "\n\n".join(parts) + "\n"
