"""Shows proposals to the user in the editor, and passes their decisions to the session."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from lsprotocol import types

from proofmend.core.errors import BusyError, NoProposalError, SetupError, UnknownConversationError, WorkerCrashedError
from proofmend.core.text import format_list
from proofmend.core.verdict import Status, Verdict
from proofmend.lsp.applied import AppliedProposals
from proofmend.lsp.apply_edit import is_untouched, unopened_files
from proofmend.lsp.code_actions import actions_on_difference, make_action
from proofmend.lsp.command_names import CommandName
from proofmend.lsp.diagnostics import DiagnosticsPublisher
from proofmend.lsp.editor import WARNING, Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.protocol import Offered
from proofmend.lsp.verdict_text import also_changes, describe_in_full, describe_late_verdict, headline, needs_attention
from proofmend.lsp.wording import reword_summary
from proofmend.probe.records import TestId
from proofmend.session_api.requests import AcceptPart, Rebase, Revise, RunTests
from proofmend.session_api.results import ApplyResult, Proposal
from proofmend.workspace.hunk_selection import HunkSelection

_MOST_OPEN = 20


@dataclass
class Review:
    """A proposal that the user is looking at, and their decisions on its hunks so far."""

    turn: EditorTurn
    proposal: Proposal
    document: Path | None = None
    """The file that shows its diff, in an editor without our panel."""
    is_being_checked: bool = False
    """It was shown before its verdict was final, and the turn that proposed it still goes on."""
    accepted_with: Verdict | None = None
    """The verdict as it stood when the user accepted the whole proposal."""

    @cached_property
    def selection(self) -> HunkSelection:
        return HunkSelection(self.proposal.draft)

    @property
    def test_files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(TestId(test).file for test in self.proposal.targets))

    def reset(self) -> Self:
        """Forget the decisions."""
        self.selection = HunkSelection(self.proposal.draft)
        return self


class Reviews:
    """The proposals that are open in the editor. The session decides what becomes of them; this class shows it."""

    def __init__(self, editor: Editor, diagnostics: DiagnosticsPublisher, applied: AppliedProposals) -> None:
        self._applied = applied
        self._editor = editor
        self._diagnostics = diagnostics
        self._open: dict[str, Review] = {}
        """The open review of each conversation, the latest last. Other proposals may be waiting in the logs."""
        self._provisional: dict[str, Review] = {}
        """The latest review that each conversation's running turn has shown, whatever has become of it."""
        self._concluding: set[str] = set()

    def actions(self, path: Path) -> list[types.CodeAction]:
        """Return the actions that answer a proposal, on its diff, its changed files and its tests."""
        actions = []
        for review in self._open.values():
            proposal, root = review.proposal, review.turn.root
            if path == review.document or path in (root / file for file in (*proposal.draft, *review.test_files)):
                argument = {"id": proposal.id}
                actions.append(make_action(f"Accept proposal ({proposal.verdict})", CommandName.ACCEPT, argument))
                actions.append(make_action("Reject proposal", CommandName.REJECT, argument))
                behaviour = proposal.verdict.behaviour
                for number, difference in enumerate(behaviour.differences if behaviour else ()):
                    if not difference.expected:
                        actions += actions_on_difference(proposal.id, number, difference)
        return actions

    @contextmanager
    def follow_provisional(self, turn: EditorTurn) -> Iterator[None]:
        """Open and update the proposals that are shown before their final verdict, for the task in this block."""

        def follow() -> None:
            proposal = turn.session.latest_proposal()
            assert proposal
            if (review := self._provisional.get(turn.conversation)) and review.proposal.id == proposal.id:
                review.proposal = proposal
            else:
                self._provisional[turn.conversation] = Review(turn, proposal, is_being_checked=True)
                self._open_in_panel(self._provisional[turn.conversation])

        turn.on_proposal = follow
        try:
            yield
        finally:
            turn.on_proposal = None
            if review := self._provisional.pop(turn.conversation, None):
                review.is_being_checked = False
                if turn.is_accepted:
                    self._report_final_verdict(review)

    def being_checked(self, conversation: str) -> Proposal | None:
        """Return the proposal that the conversation's running turn has shown before its final verdict."""
        return review.proposal if (review := self._provisional.get(conversation)) else None

    async def offer(self, turn: EditorTurn, proposal: Proposal) -> tuple[Proposal, bool]:
        """Show a final proposal. Return it as it was in the end, and whether it is now in the editor's text."""
        if (shown := self.being_checked(turn.conversation)) and shown.id == proposal.id:
            if is_applied := turn.is_accepted:
                await self._diagnostics.record_accept(turn.root, shown.verdict.tests)
            return shown, is_applied
        if self._editor.has_panel:
            self._open_in_panel(Review(turn, proposal))
            return proposal, False
        return await self._offer_without_panel(Review(turn, proposal))

    async def _offer_without_panel(self, review: Review) -> tuple[Proposal, bool]:
        """Offer the proposal in a plain editor, which can neither show two of them nor merge one on accepting."""
        editor, turn = self._editor, review.turn
        for earlier in [other for other in self._open.values() if other.turn.root == turn.root]:
            self._close(earlier)
            await earlier.turn.session.replace(earlier.proposal.id)
        review = await self._rebase(review)
        proposal = review.proposal
        summary = f"Proposal {headline(proposal.verdict, turn.session.turn.usage)}.{also_changes(proposal.verdict)}"
        kind = WARNING if needs_attention(proposal.verdict) else None
        editor.log(describe_in_full(proposal.verdict))
        if editor.previews_edits:
            editor.show_message(f"{summary} {proposal.summary}", kind)
            return proposal, await self._accept(review, needs_preview=True)
        self._keep(review)
        document = await editor.show(f"{proposal.id}.diff", _format_diff_document(review))
        if self._open.get(turn.conversation) is review:
            self._keep(replace(review, document=document))
        editor.show_message(f"{summary} Choose the code action Accept proposal or Reject proposal.", kind)
        return proposal, False

    async def find(self, proposal_id: str | None) -> Review:
        """Return the review of this proposal, or of the latest. It may be from before a restart, or from a terminal."""
        known = (*self._provisional.values(), *self._open.values())
        review = next((r for r in reversed(known) if proposal_id in (None, r.proposal.id)), None)
        review = review or await self._load(proposal_id or "")
        waiting = await review.turn.session.waiting_proposal()
        if review.turn.conversation in self._concluding:
            raise BusyError(review.turn.conversation)
        if not waiting or waiting.id != (proposal_id or review.proposal.id):
            self._close(review)
            raise NoProposalError
        self._keep(review)
        return review

    async def close_if_answered(self, conversation: str) -> None:
        """Close the conversation's review if its proposal no longer waits, because another turn has answered it."""
        if review := self._open.get(conversation):
            waiting = await review.turn.session.waiting_proposal()
            if (not waiting or waiting.id != review.proposal.id) and self._open.get(conversation) is review:
                self._close(review)

    async def conclude(self, review: Review) -> tuple[Proposal, bool]:
        """Act on a review whose hunks are all decided. If that fails, the proposal is still waiting."""
        self._close(review)
        self._concluding.add(review.turn.conversation)
        try:
            return await self._conclude(review)
        finally:
            self._concluding.discard(review.turn.conversation)

    async def revise(self, review: Review, texts: Mapping[str, str]) -> Proposal:
        """Test the user's edits of a proposal, and open the result. If that fails, the review is as it was."""
        turn, request = review.turn, Revise(review.proposal.id, review.selection.unrejected, texts)
        turn.session.stop_checking()
        self._concluding.add(turn.conversation)
        try:
            proposal = await turn.run("Testing your edits", request)
        finally:
            self._concluding.discard(turn.conversation)
        self._open_in_panel(Review(turn, proposal))
        return proposal

    async def _conclude(self, review: Review) -> tuple[Proposal, bool]:
        selection, turn = review.selection, review.turn
        if not selection.accepted:
            await turn.session.reject(review.proposal.id)
            return review.proposal, False
        if selection.rejected:
            turn.session.stop_checking()
            resolution = await turn.run("Testing what was accepted", AcceptPart(review.proposal.id, selection.chosen))
            results = resolution.run.results if resolution.run else ()
            await self._diagnostics.record(turn.root, results, [result.id for result in results])
            await self._applied.follow(turn.root, review.proposal.id)
            if resolution.proposal.verdict.status != Status.VERIFIED and not resolution.proposal.has_nothing_to_judge:
                self._editor.show_message(describe_late_verdict(resolution.proposal.verdict, None), WARNING)
            return resolution.proposal, True
        rebased = await self._rebase(review)
        was_being_checked = rebased.is_being_checked  # that run goes on, since it tests just what the user will have
        rebased.accepted_with = rebased.proposal.verdict
        is_applied = await self._accept(rebased)
        if is_applied and was_being_checked and not rebased.is_being_checked:  # the turn has ended meanwhile
            self._report_final_verdict(rebased)
        return rebased.proposal, is_applied

    async def _rebase(self, review: Review) -> Review:
        """Merge the proposal with the user's latest edits, and test it again, if they touch its files."""
        session = review.turn.session
        try:
            while await session.needs_rebase(review.proposal.id):
                session.stop_checking()
                merged = await review.turn.run("Testing the merge", Rebase(review.proposal.id))
                review = Review(review.turn, merged, review.document)
        except WorkerCrashedError:
            self._keep(review.reset())  # or a plain editor would have no action left to accept it with
            raise
        return review

    async def _accept(self, review: Review, needs_preview: bool = False) -> bool:
        """Have the session apply the whole proposal, and tell the user of anything but plain success."""
        editor, turn, draft = self._editor, review.turn, review.proposal.draft
        try:
            result = (await turn.session.accept(review.proposal.id, needs_preview)).result
        except (SetupError, WorkerCrashedError):
            self._keep(review.reset())
            raise
        # While it was being saved, the user may have undone it, or the rest of the suite may have run.
        if result == ApplyResult.APPLIED and not is_untouched(editor, turn.root, draft):
            await self._diagnostics.record_accept(turn.root, review.proposal.verdict.tests)
        elif result == ApplyResult.UNCONFIRMED:
            files = format_list(unopened_files(editor, turn.root, draft))
            editor.show_message(f"Save {files} for the tests to see the change.")
        elif result == ApplyResult.ALTERED:
            await self._test_altered_text(review)
        elif result == ApplyResult.STALE:
            self._keep(review.reset())
            advice = "The code action Accept proposal merges it and tests it again."
            when = "during the preview" if needs_preview else "just before the edit"
            editor.show_message(f"The files changed {when}. {advice}")
        if result == ApplyResult.APPLIED:
            await self._applied.follow(turn.root, review.proposal.id)
        return result == ApplyResult.APPLIED

    async def _test_altered_text(self, review: Review) -> None:
        files = review.test_files
        run = (await review.turn.run("Testing what was accepted", RunTests(files, is_follow_up=True))).baseline
        assert run
        await self._diagnostics.record(review.turn.root, run.results, files)
        where = format_list(files) or "the project"
        text = f"The text is not what was tested, so the verdict does not hold for it. In {where}: {run.headline}."
        self._editor.show_message(text, WARNING)

    def _report_final_verdict(self, review: Review) -> None:
        verdict = review.proposal.verdict
        if text := describe_late_verdict(verdict, review.accepted_with):
            self._editor.show_message(text, WARNING if needs_attention(verdict) else None)

    def _open_in_panel(self, review: Review) -> None:
        self._keep(review)
        review.turn.send_event(Offered(review.proposal.id))

    def _keep(self, review: Review) -> None:
        self._close(review)
        self._open = dict([*self._open.items(), (review.turn.conversation, review)][-_MOST_OPEN:])

    def _close(self, review: Review) -> None:
        self._open.pop(review.turn.conversation, None)

    async def _load(self, proposal_id: str) -> Review:
        with suppress(UnknownConversationError):
            turn = await EditorTurn.reopen(self._editor, proposal_id)
            if proposal := await turn.session.waiting_proposal():
                return Review(turn, proposal)
        raise NoProposalError


def _format_diff_document(review: Review) -> str:
    proposal = review.proposal
    lines = [
        describe_in_full(proposal.verdict),
        "",
        reword_summary(proposal.summary),
        str(review.turn.session.turn.usage),
        "",
    ]
    lines += [f"Nothing has changed yet. In {format_list(proposal.draft)} or the test's file, choose the code action"]
    lines += ["Accept proposal or Reject proposal."]
    return "".join(f"# {line}".rstrip() + "\n" for line in "\n".join(lines).split("\n")) + "\n" + proposal.diff
