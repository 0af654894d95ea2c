"""Accepting, rejecting and undoing proposals. Every front end goes through here, and nothing else edits the project.

`core/proposal_status.py` has the table of the states and the changes between them.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from proofmend.conversation.history import find_conversation
from proofmend.core.cancel import run_in_thread, uninterruptible
from proofmend.core.errors import NoProposalError, NoStorageError, SetupError
from proofmend.core.events import Notice, PartialAcceptVerified, ProposalResolved, ProposalVerdictUpdated
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import format_list
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.run import TestRun
from proofmend.session_api.client import Edit
from proofmend.session_api.requests import Accept, AcceptPart, Rebase, Undo
from proofmend.session_api.results import ApplyResult, Proposal, Resolution, Undone
from proofmend.tasks.proposals.findings import add_behaviour_diff, judge_findings
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher, waiting_offer
from proofmend.tasks.proposals.undo_records import delete_old_records, latest_applied, write_record
from proofmend.tasks.proposals.update_command import offer_update_command
from proofmend.tasks.results import summarize_run
from proofmend.tasks.turn import Offer, Turn
from proofmend.verification.verifier import VerificationResult, Verifier
from proofmend.workspace.apply import recover
from proofmend.workspace.draft import Draft, Read, StaleError
from proofmend.workspace.paths import check_project_exists

_MOST_MERGES = 3
_UNDOABLE = (ApplyResult.APPLIED, ApplyResult.ALTERED)
_STATUS_AFTER = {
    ApplyResult.APPLIED: ProposalStatus.ACCEPTED,
    ApplyResult.ALTERED: ProposalStatus.PARTLY_ACCEPTED,
    ApplyResult.UNCONFIRMED: ProposalStatus.SENT,
    ApplyResult.DECLINED: ProposalStatus.REJECTED,
}


async def accept(turn: Turn, proposal_id: str, needs_preview: bool = False) -> Resolution:
    """Apply a whole proposal if its files are as they were. The tests behind a provisional one go on."""
    offer = find_waiting(turn, proposal_id)
    if not await turn.files_match(offer.input_digests):
        return Resolution(offer.proposal, ApplyResult.STALE)
    edit = Edit(turn.root, offer.proposal.draft, "accept", turn.settings.save_on_accept, offer.proposal, needs_preview)
    edit = replace(edit, rests_on=offer.input_digests)
    offer.is_answered = True
    try:
        result = await _apply_undoably(turn, proposal_id, edit, _UNDOABLE)
    except SetupError:
        offer.is_answered = False
        raise
    return await _resolve_as(turn, offer, result)


async def conclude_accept(turn: Turn, proposal_id: str, result: ApplyResult) -> Resolution:
    """Finish an `accept` whose process died after it had written the undo record and sent the edit."""
    offer = find_waiting(turn, proposal_id)
    if result not in _UNDOABLE and (found := latest_applied(turn.root, proposal_id)):
        found[1].unlink(missing_ok=True)
    return await _resolve_as(turn, offer, result)


async def _resolve_as(turn: Turn, offer: Offer, result: ApplyResult) -> Resolution:
    if status := _STATUS_AFTER.get(result):
        turn.resolve(offer.proposal.id, status)
        if status != ProposalStatus.REJECTED:
            await offer_update_command(turn, offer.proposal.id, offer.proposal.draft)
    return Resolution(offer.proposal, result)


async def rebase_and_accept(turn: Turn, request: Accept) -> Resolution:
    resolution = await accept(turn, (await rebase(turn, Rebase(request.proposal))).id)
    if resolution.result == ApplyResult.STALE:
        raise _kept_changing()
    return resolution


async def accept_part(turn: Turn, request: AcceptPart) -> Resolution:
    """Apply the part at once, whatever its verdict turns out to be, and then test it."""
    offer = find_waiting(turn, request.proposal)
    applied: Draft | None = None

    async def apply() -> None:
        nonlocal applied
        edit = Edit(turn.root, tested.rebased(await turn.reader()), "accept part", turn.settings.save_on_accept)
        if await _apply_undoably(turn, request.proposal, edit, (ApplyResult.APPLIED,)) != ApplyResult.APPLIED:
            raise SetupError("not-applied", "The editor did not take the edit.", "Look at the proposal again.")
        applied = edit.draft
        turn.resolve(request.proposal, ProposalStatus.PARTLY_ACCEPTED)
        await offer_update_command(turn, request.proposal, applied)

    async with turn.runner(offer.proposal.targets) as runner:
        shadow = runner.environment.shadow
        targets = replace(offer.targets, changes=await run_in_thread(uncommitted_changes, shadow))
        tested = await _merge_or_withdraw(turn, offer, request.part, shadow.original)
        await shadow.set(tested)  # from here on the shadow has these files' earlier versions of its own
        try:
            await uninterruptible(apply())
            result = await Verifier(runner, targets, turn.emit).verify(tested)
        except (asyncio.CancelledError, SetupError, NoStorageError) as error:
            if applied is None:
                raise
            why = f"it is applied, but was not tested: {str(error) or 'the run was stopped'}"
            untested = Verdict(Status.INCONCLUSIVE, (Reason(ReasonCode.TESTS_NOT_RUN, why),))
            result = VerificationResult(untested, TestRun())
    verdict = judge_findings(keep_review_flags(result.verdict, offer), runner.environment.settings)
    if applied != tested:
        changed = Reason(ReasonCode.DIFFERS_FROM_TESTED, "the files changed while it was being applied")
        verdict = verdict.downgrade(Status.INCONCLUSIVE, [changed])
    turn.emit(PartialAcceptVerified(request.proposal, verdict))
    proposal = replace(offer.proposal, draft=applied or tested, verdict=verdict)
    return Resolution(proposal, ApplyResult.APPLIED, summarize_run(result.run))


def reject(turn: Turn, proposal_id: str | None) -> None:
    turn.conversation.refresh()
    if waiting := turn.state.proposal:
        proposal_id = proposal_id or waiting.id
    if proposal_id:
        find_waiting(turn, proposal_id)
        stop_checking(turn)
        turn.resolve(proposal_id, ProposalStatus.REJECTED)
    elif turn.state.agent.draft:  # these are the edits of work that was cut off
        turn.emit(ProposalResolved(turn.answerable_id(), ProposalStatus.REJECTED))
    else:
        raise NoProposalError("No proposal is waiting.")


def replace_proposal(turn: Turn, proposal_id: str) -> None:
    turn.resolve(proposal_id, ProposalStatus.REPLACED)


def mark_already_applied(turn: Turn, proposal_id: str) -> None:
    """Close a proposal that was made of edits on disk, or the history would offer it again."""
    turn.resolve(proposal_id, ProposalStatus.ACCEPTED)


def stop_checking(turn: Turn) -> None:
    """Cancel the tests or the comparison behind a proposal, because the user has rejected or changed the draft."""
    if turn.offer and turn.offer.test_run:
        turn.offer.is_answered = True
        turn.offer.test_run.cancel()


async def undo(turn: Turn, request: Undo) -> Undone:
    """Take back the proposal's hunks, and nothing that the user has done since."""
    if not request.dry_run:
        recover(turn.root)
    if not (found := latest_applied(turn.root, request.proposal)):
        which = f"no proposal {request.proposal}" if request.proposal else "no proposal"
        raise SetupError("nothing-to-undo", f"There is {which} to undo in {turn.root}.")
    record, file = found
    try:
        draft = Draft(record.changes).rebased(await turn.reader())
    except StaleError as error:
        message = f"{error.path} has been changed since, in the proposal's own lines, so nothing was undone."
        raise SetupError("stale", message, "Take back that change first, or edit the file by hand.") from None
    if not draft:
        if not request.dry_run:
            file.unlink()
        message = f"The files do not hold proposal {record.proposal}: it was taken back already, or never saved."
        raise SetupError("nothing-to-undo", message, "Another undo takes back the proposal before it.")
    if not request.dry_run:
        if await turn.client.apply(Edit(turn.root, draft, "undo", turn.settings.save_on_accept)) != ApplyResult.APPLIED:
            raise SetupError("not-applied", "The editor did not take the edit, so nothing was undone.")
        conclude_undo(turn, record.proposal, file)
    return Undone(record.proposal, draft)


def conclude_undo(turn: Turn, proposal_id: str, undo_record: Path) -> None:
    """Record that the files no longer hold the proposal."""
    undo_record.unlink()
    turn.emit(undone := ProposalResolved(proposal_id, ProposalStatus.UNDONE))
    with suppress(SetupError):  # the proposal is usually another conversation's, which may have been deleted
        find_conversation(proposal_id).record(undone)


async def needs_rebase(turn: Turn, proposal_id: str) -> bool:
    return not await turn.files_match(find_waiting(turn, proposal_id).input_digests)


async def rebase(turn: Turn, request: Rebase) -> Proposal:
    """Return the proposal if its files are unchanged. Otherwise merge it and test it again, or refuse it."""
    proposal_id = request.proposal
    for _ in range(_MOST_MERGES):
        if await turn.files_match((offer := find_waiting(turn, proposal_id)).input_digests):
            return offer.proposal
        merged = await _merge_and_verify(turn, offer)
        proposal_id = merged.id
        turn.emit(Notice(f"The proposal was merged with your latest changes, and tested again ({merged.verdict})."))
    raise _kept_changing()


def _kept_changing() -> SetupError:
    return SetupError("stale", "The files keep changing, so nothing was applied.", "Ask again when they have settled.")


def find_waiting(turn: Turn, proposal_id: str) -> Offer:
    if not (offer := waiting_offer(turn)) or offer.proposal.id != proposal_id:
        raise NoProposalError
    if not turn.is_running:
        turn.conversation.check_is_idle()
    return offer


async def _apply_undoably(turn: Turn, proposal_id: str, edit: Edit, undoable: tuple[ApplyResult, ...]) -> ApplyResult:
    """Write the undo record and then apply the edit, so that there is never a change without a record."""
    check_project_exists(turn.root)  # an editor would make the folder again, for a new file
    file = write_record(turn.root, proposal_id, edit.draft)
    try:
        result = await turn.client.apply(edit)
    except (Exception, KeyboardInterrupt):  # after a cancel the editor may still apply it, so the record stays
        file.unlink(missing_ok=True)
        raise
    if result not in undoable:
        file.unlink(missing_ok=True)
    elif not file.exists():  # an undo during the editor's preview has found it unused
        write_record(turn.root, proposal_id, edit.draft)
    delete_old_records(turn.root)
    return result


async def _merge_and_verify(turn: Turn, offer: Offer) -> Proposal:
    async with turn.runner(offer.proposal.targets) as runner:
        shadow = runner.environment.shadow
        if not (draft := await _merge_or_withdraw(turn, offer, offer.proposal.draft, shadow.original)):
            _withdraw(turn, offer, "your files already hold this change")
            raise SetupError("stale", "The files already hold this change, so there is nothing to apply.")
        targets = replace(offer.targets, changes=await run_in_thread(uncommitted_changes, shadow))
        verdict = keep_review_flags((await Verifier(runner, targets, turn.emit).verify(draft)).verdict, offer)
        verdict = await add_behaviour_diff(runner, draft, targets, verdict)
        if _is_worse(judged := judge_findings(verdict, runner.environment.settings), offer.proposal.verdict):
            why = format_list(judged.reason_texts, 1)
            _withdraw(turn, offer, "it does worse with your latest changes", judged)
            message = f"With your latest changes the proposal is {judged.status} ({why})."
            raise SetupError("stale", message, "Nothing was applied. Ask for a new fix.")
        attempt = Attempt(draft, verdict, offer.proposal.summary, targets=targets)
        return await ProposalPublisher(turn, runner).finalize(attempt)


async def _merge_or_withdraw(turn: Turn, offer: Offer, draft: Draft, read: Read) -> Draft:
    try:
        return await run_in_thread(draft.rebased, read)
    except StaleError as error:
        _withdraw(turn, offer, f"{error.path} has changed in the same lines")
        raise


def _withdraw(turn: Turn, offer: Offer, why: str, merged: Verdict | None = None) -> None:
    """Withdraw a proposal that no longer fits the user's files, with its verdict. `Resume` then makes a new one."""
    reason = Reason(ReasonCode.DIFFERS_FROM_TESTED, why)
    verdict = (merged or Verdict(Status.INCONCLUSIVE)).downgrade(Status.INCONCLUSIVE, [reason])
    offer.proposal = replace(offer.proposal, verdict=verdict)
    turn.emit(ProposalVerdictUpdated(offer.proposal.id, verdict, offer.input_digests))
    turn.resolve(offer.proposal.id, ProposalStatus.WITHDRAWN, why)


def keep_review_flags(verdict: Verdict, offer: Offer) -> Verdict:
    """Carry over the earlier doubts if the proposal came from the log, which lacks what the cheating checks go by."""
    earlier = offer.proposal.verdict
    if offer.targets.failures or not offer.proposal.targets:
        return verdict
    kept = {ReasonCode.SUSPICIOUS_EDIT, ReasonCode.INCOMPLETE_FIX}
    if earlier.status == Status.NEEDS_REVIEW or ReasonCode.CUT_SHORT in earlier.reason_codes:
        kept.add(ReasonCode.UNKNOWN)  # an old log has no codes, but in such a verdict its reasons are of these kinds
    return verdict.downgrade(Status.NEEDS_REVIEW, (reason for reason in earlier.reasons if reason.code in kept))


def _is_worse(new: Verdict, old: Verdict) -> bool:
    breaks_more = not set(new.tests.broken) <= set(old.tests.broken)
    return new.status.rank < old.status.rank or len(new.tests.fixed) < len(old.tests.fixed) or breaks_more
