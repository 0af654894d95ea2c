"""Testing a proposal again after the user has edited it."""

from collections.abc import Mapping
from dataclasses import replace

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict
from proofmend.runners.changes import uncommitted_changes
from proofmend.session_api.requests import Revise
from proofmend.session_api.results import Proposal
from proofmend.tasks.proposals.lifecycle import find_waiting, keep_review_flags
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tasks.turn import Turn
from proofmend.verification.verifier import Verifier
from proofmend.workspace.draft import Change, Draft, StaleError
from proofmend.workspace.replace import replace as replace_text
from proofmend.workspace.text import Text, split_lines, with_line_ends


async def revise(turn: Turn, request: Revise) -> Proposal:
    """Propose the edited draft whatever its verdict, so that nothing which the user has typed is lost."""
    offer = find_waiting(turn, request.proposal)
    earlier = offer.proposal
    if unknown := sorted({*request.draft, *request.texts} - earlier.draft.keys()):
        raise SetupError("bad-arguments", f"The proposal does not change {unknown[0]}.", "Edit only its own files.")
    edited = await run_in_thread(_with_texts, request.draft, request.texts, earlier.draft)
    if edited == earlier.draft:
        return earlier
    files = tuple(path for path in earlier.draft if edited.get(path) != earlier.draft[path])
    async with turn.runner(earlier.targets) as runner:
        shadow = runner.environment.shadow
        try:
            draft = await run_in_thread(edited.rebased, shadow.original)
        except StaleError as error:
            message = f"{error.path} has changed in the same lines as the proposal, so your edits were not tested."
            raise SetupError("stale", message, "Take back that change to the file, and try again.") from None
        if not draft:
            raise SetupError("bad-arguments", "With your edits the proposal changes nothing.", "Reject it instead.")
        targets = replace(offer.targets, changes=await run_in_thread(uncommitted_changes, shadow))
        try:
            verdict = keep_review_flags((await Verifier(runner, targets, turn.emit).verify(draft)).verdict, offer)
        except SetupError as error:
            reason = Reason(ReasonCode.TESTS_NOT_RUN, f"the tests cannot be run: {error}")
            verdict = Verdict(Status.INCONCLUSIVE, (reason,))
        attempt = Attempt(draft, verdict, earlier.summary, targets=targets, edited=files)
        return await ProposalPublisher(turn, runner).finalize(attempt)


def _with_texts(draft: Draft, texts: Mapping[str, str], proposed: Draft) -> Draft:
    changes = dict(draft)
    for path, text in texts.items():
        base = proposed[path].base
        change = changes.get(path, Change(base, base))
        if text or change.new is not None:  # a deleted file is shown as an empty one
            changes[path] = replace(change, new=encode_like(change.new or base or b"", text, path))
    return Draft(changes)


def encode_like(data: bytes, text: str, path: str) -> bytes:
    """Return the bytes of a file that was `data`, and is now `text` in an editor.

    Editors drop a BOM, even out line ends, and add or hide a final newline. All of those stay as they were.
    """
    earlier, text = Text.decode(data, path), with_line_ends(text.removeprefix("\ufeff"))
    if (lines := split_lines(with_line_ends(earlier.content))) and text:
        text = text.removesuffix("\n") + ("\n" if lines[-1].endswith("\n") else "")
    return earlier.encode(replace_text(earlier.content, (0, len(earlier.content)), text), path)
