"""The two things that the user can do about a difference in behaviour: refuse it, or pin it with a test."""

from dataclasses import replace
from itertools import count
from pathlib import PurePosixPath

from proofmend.core.behaviour import Difference, name_subject
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import NoProposalError, SetupError
from proofmend.core.events import Proposed
from proofmend.core.markdown import block
from proofmend.core.proposal_status import ProposalStatus
from proofmend.model.factory import model_name
from proofmend.probe.records import file_of
from proofmend.runners.bare_functions import to_test_case
from proofmend.runners.changes import uncommitted_changes
from proofmend.session_api.requests import AddAsTest, Chat, KeepOldBehaviour
from proofmend.session_api.results import TaskResult
from proofmend.shadow.shadow import Shadow
from proofmend.tasks.chat import chat
from proofmend.tasks.proposals.lifecycle import keep_review_flags, reject
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher, waiting_offer
from proofmend.tasks.turn import Turn
from proofmend.verification.verifier import Targets, Verifier
from proofmend.workspace.draft import Change, Draft


async def keep_old_behaviour(turn: Turn, request: KeepOldBehaviour) -> TaskResult:
    """Have the model rework the change. With no model, the only way to keep the old behaviour is to reject it."""
    _, difference = _find_difference(turn, request.proposal, request.difference)
    if model_name(turn.settings):
        text = f"Keep the old behaviour here, and in all cases like it: {difference}."
        if difference.test_of_before:
            text += f" This test has to pass:\n\n{block(difference.test_of_before, 'python')}"
        return await chat(turn, Chat(text, own_words=""))
    if not turn.state.proposal:
        advice = "Run `proofmend setup` in a terminal, or edit the code."
        raise SetupError("no-model", "To rework your own change needs a model.", advice)
    reject(turn, request.proposal)
    return TaskResult(summary="The proposal is rejected, so the old behaviour stays. A model could rework it instead.")


async def add_as_test(turn: Turn, request: AddAsTest) -> TaskResult:
    """Propose the draft again, with a test of the new behaviour. If it is applied, propose only the test."""
    proposed, difference = _find_difference(turn, request.proposal, request.difference)
    if not difference.test_of_after:
        if not model_name(turn.settings):
            advice = f"Write the test by hand, starting from {difference.origin}, or set up a model."
            raise SetupError("no-model", "This call cannot be made without its test's fixtures.", advice)
        text = f"This change is meant. Add a test of it, like {difference.origin}: {difference}."
        return await chat(turn, Chat(text, own_words=""))
    offer = waiting_offer(turn)
    draft, targets = (offer.proposal.draft, offer.targets) if offer else (Draft(), Targets((), Draft()))
    async with turn.runner(targets.tests or [difference.test]) as runner:
        shadow = runner.environment.shadow
        draft = await run_in_thread(draft.rebased, shadow.original)
        path = _choose_test_file(difference, draft, shadow)
        has_own_command = await runner.environment.command(runner.environment.member_for(path))
        test = to_test_case(difference.test_of_after) if has_own_command else difference.test_of_after
        draft = draft.with_change(path, Change(None, test.encode()))
        targets = replace(targets, changes=await run_in_thread(uncommitted_changes, shadow))
        verdict = (await Verifier(runner, targets, turn.emit).verify(draft)).verdict
        verdict = keep_review_flags(verdict, offer) if offer else verdict
        summary = f"{proposed.summary if offer else ''}\n\n{path} tests the new behaviour of {difference.function}."
        attempt = Attempt(draft, verdict, summary.strip(), targets=targets)
        proposal = await ProposalPublisher(turn, runner).finalize(attempt)
    return TaskResult(proposal.verdict, proposal)


def _find_difference(turn: Turn, proposal: str, place: int) -> tuple[Proposed, Difference]:
    turn.conversation.refresh()
    proposed, status = turn.state.last_proposal, turn.state.proposal_status
    if not proposed or proposed.id != proposal or status not in (ProposalStatus.WAITING, ProposalStatus.ACCEPTED):
        raise NoProposalError
    differences = proposed.verdict.behaviour.differences if proposed.verdict.behaviour else ()
    if place not in range(len(differences)):
        raise SetupError("bad-arguments", f"The proposal has no difference number {place}.", "Look at it again.")
    return proposed, differences[place]


def _choose_test_file(difference: Difference, draft: Draft, shadow: Shadow) -> str:
    """Return a new file beside the test that the call came from, named in the same way so that it is found."""
    origin = PurePosixPath(file_of(difference.test))
    subject = name_subject(difference.function)
    pattern = "{}_test.py" if origin.name.endswith("_test.py") else "test_{}.py"
    paths = (str(origin.with_name(pattern.format(f"{subject}_{n}" if n > 1 else subject))) for n in count(1))
    return next(path for path in paths if path not in draft and shadow.original(path) is None)
