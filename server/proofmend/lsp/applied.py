"""Notices what happens to proposals without this server: the editor's own undo and redo, and accepts elsewhere."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from proofmend.core.errors import ProofmendError
from proofmend.core.folders import undo_records_changed_at
from proofmend.core.usage import Usage
from proofmend.lsp.diagnostics import DiagnosticsPublisher
from proofmend.lsp.editor import Editor
from proofmend.lsp.event_encoding import encode_event
from proofmend.lsp.protocol import EVENT
from proofmend.session.remote import queries
from proofmend.session_api.results import AppliedProposal, Held, Undone
from proofmend.workspace.buffers import same_text
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.text import NotTextError, Text

_MOST_FOLLOWED = 10
_POLL_SECONDS = 1  # a file that is not open can change too, as when a buffer is closed without being saved
_APPLYING_SECONDS = 5  # an undo record is written a moment before its proposal is applied
_SETTLE_SECONDS = 0.2  # one undo can change several files


@dataclass
class _FollowedFile:
    """One file of an applied proposal. Whether it `holds` that changes only when its text is just one of these two."""

    before: str
    after: str
    holds: bool
    version: object = None
    """The file's version when it was looked at last."""


@dataclass
class _Followed:
    root: Path
    undoing: Draft
    shown: Held
    files: dict[Path, _FollowedFile] = field(default_factory=dict)

    @property
    def held(self) -> Held:
        holding = [file.holds for file in self.files.values()]
        return Held.ALL if all(holding) else Held.SOME if any(holding) else Held.NONE


class AppliedProposals:
    """Follows the text of the latest applied proposals, and keeps their cards and their tests' marks true."""

    def __init__(self, editor: Editor, diagnostics: DiagnosticsPublisher) -> None:
        self._editor = editor
        self._diagnostics = diagnostics
        self._followed: dict[str, _Followed] = {}
        self._records_changed_at: dict[Path, int] = {}
        """When each project's undo records had last changed, as of our latest look at them."""
        self._outdated = asyncio.Event()

    async def follow(self, root: Path, proposal: str) -> None:
        """Begin to follow a proposal that this server has applied."""
        if applied := await self._find_applied(root, proposal):
            self._add(root, applied)

    async def _follow_latest(self, root: Path) -> None:
        """Follow the project's latest applied proposal, which may be from before a restart or from a terminal."""
        changed_at = undo_records_changed_at(root)
        if changed_at == self._records_changed_at.get(root, 0):
            return
        applied = await self._find_applied(root, None)
        if applied or time.time_ns() - changed_at > _APPLYING_SECONDS * 10**9:
            self._records_changed_at[root] = changed_at
        if applied and applied.id not in self._followed:
            followed = self._add(root, applied)
            for path, file in followed.files.items():
                self._look_at(path, file)
            if followed.held == Held.ALL:
                await self._diagnostics.forget_fixed(root, applied.tests, applied.applied_at)

    async def _find_applied(self, root: Path, proposal: str | None) -> AppliedProposal | None:
        with suppress(ProofmendError):  # the doctor reports a damaged record
            return await self._editor.worker.query(queries.find_applied, root, proposal)
        return None

    async def record_undo(self, root: Path, undone: Undone) -> None:
        """Mark the tests that Proofmend's own undo has made fail again. The editor's undo can still reverse that."""
        applied = await self._editor.worker.query(queries.describe_applied, undone.proposal, undone.draft)
        self._add(root, applied)
        await self._diagnostics.record_undo(root, applied.tests)

    def on_edit(self) -> None:
        """Look at once, since the next undo or key may change the text again."""
        for followed in self._followed.values():
            for path, file in followed.files.items():
                if self._editor.documents.get(path):
                    self._look_at(path, file)
            if followed.held != followed.shown:
                self._outdated.set()

    async def keep_current(self) -> None:
        """Report each undo and redo, until cancelled."""
        while True:
            self._outdated.clear()
            for root in self._diagnostics.roots:
                await self._follow_latest(root)
            for proposal, followed in reversed(list(self._followed.items())):
                if self._followed.get(proposal) is not followed:  # it was undone or dropped during an earlier report
                    continue
                for path, file in followed.files.items():
                    self._look_at(path, file)
                # A project that has been moved away has not had anything undone.
                if followed.held != followed.shown and followed.root.is_dir():
                    with suppress(ProofmendError, OSError):
                        await self._report(proposal, followed)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outdated.wait(), _POLL_SECONDS)
                await asyncio.sleep(_SETTLE_SECONDS)

    def _add(self, root: Path, applied: AppliedProposal) -> _Followed:
        undoing = Draft({path: Change(change.new, change.base) for path, change in applied.draft.items()})
        followed = _Followed(root, undoing, applied.held)
        for path, change in applied.draft.items():
            with suppress(NotTextError):
                before, after = (Text.decode(data or b"", path).content for data in (change.base, change.new))
                if not same_text(before, after):
                    followed.files[root / path] = _FollowedFile(before, after, applied.held != Held.NONE)
        self._followed.pop(applied.id, None)
        if followed.files:
            self._followed = dict([*self._followed.items(), (applied.id, followed)][-_MOST_FOLLOWED:])
        return followed

    def _look_at(self, path: Path, file: _FollowedFile) -> None:
        documents = self._editor.documents
        if (version := documents.version_of(path)) != file.version:
            file.version = version
            if same_text(documents.text(path), file.before if file.holds else file.after):
                file.holds = not file.holds

    async def _report(self, proposal: str, followed: _Followed) -> None:
        followed.shown = held = followed.held
        applied = await self._editor.worker.query(queries.describe_applied, proposal, followed.undoing)
        if held == Held.ALL:
            await self._diagnostics.record_accept(followed.root, applied.tests, is_redo=True)
        else:
            await self._diagnostics.record_undo(followed.root, applied.tests, is_partial=held == Held.SOME)
        event = await self._editor.worker.query(queries.record_held, followed.root, applied, held)
        if self._editor.has_panel and (encoded := encode_event(event, Usage())):
            params = {"conversation": proposal.partition(".")[0], "event": encoded.model_dump(exclude_unset=True)}
            self._editor.server.protocol.notify(EVENT, params)
