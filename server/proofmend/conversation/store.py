"""Storing a conversation: its log, its drafts and its lock."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from proofmend.conversation.rewinding import surviving
from proofmend.conversation.state import ConversationState
from proofmend.core.errors import BusyError, SetupError
from proofmend.core.events import Event, Finished, ProposalVerdictUpdated, Proposed, Rewound, Stopped, StoredChange
from proofmend.core.log import Log, digest, new_id
from proofmend.core.log_format import TAGS
from proofmend.session_api.results import ConversationStatus, RewindPoint
from proofmend.workspace.draft import Change, Draft

_LOCK_SECONDS = 0.25
"""Whoever asks if a conversation is busy takes its lock for an instant. Only a lock that stays taken means a turn."""


class Conversation:
    """One conversation's log on disk, and the state that follows from it."""

    def __init__(self, log: Log | None = None) -> None:
        self.log = log or Log(new_id())
        self.id = self.log.id
        self.state = ConversationState()
        self.write_error: OSError | None = None
        """The error that stopped the log being written. It is kept and not raised, so that the turn can go on."""
        self._unsaved: dict[str, bytes] = {}
        self._file_lock = self._make_lock()
        self.refresh()

    def _make_lock(self) -> FileLock:
        path = self.log.path.with_suffix(".lock")
        return FileLock(path, timeout=_LOCK_SECONDS, thread_local=False, mode=0o600)

    @property
    def root(self) -> Path:
        assert self.state.opening
        return Path(self.state.opening.root)

    @property
    def is_busy(self) -> bool:
        try:
            with self._make_lock():
                return False
        except Timeout:
            return True

    def describe(self, root: Path) -> ConversationStatus:
        state = self.state
        return ConversationStatus(
            id=self.id,
            root=root,
            usage=state.usage,
            request=state.latest,
            messages=tuple(state.requests),
            is_fix=state.is_fix,
            is_resumable=state.is_resumable,
            was_interrupted=bool(state.transcript) and isinstance(state.end_event, Stopped),
            proposal_status=state.proposal_status,
            question=state.question.id if state.question else None,
            queued=tuple(state.queued.values()),
            rewind_points=tuple(RewindPoint(number, title) for number, title in enumerate(state.titles, 1)),
            is_unfinished=state.is_unfinished,
            last_words=state.end_event.summary if isinstance(state.end_event, Finished) else "",
        )

    def check_is_idle(self) -> None:
        if self.is_busy:
            raise BusyError(self.id)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lock the conversation for a turn, and read what another process may have added since our last."""
        try:
            self._file_lock.acquire()
        except Timeout:
            raise BusyError(self.id) from None
        try:
            self.refresh()
            yield
        finally:
            self._file_lock.release()

    def refresh(self) -> None:
        was_rewound = False
        for event in self.log.unread():
            self.state.apply(event)
            was_rewound |= isinstance(event, Rewound)
        if was_rewound:
            self._rebuild_state()

    def _rebuild_state(self) -> None:
        """Work the state out again, from the events that no rewind has taken back."""
        self.log, self.state = Log(self.id), ConversationState(opening=self.state.opening)
        for event in surviving(self.log.unread()):
            self.state.apply(event)

    def record(self, event: Event) -> None:
        if type(event) not in TAGS:
            return
        # The log outlives the run, so it never says that anything is still running.
        if isinstance(event, Proposed | ProposalVerdictUpdated) and not event.verdict.is_final:
            event = replace(event, verdict=event.verdict.cut_short())
        try:
            if not self.write_error:  # a log with a gap would resume as something that never was
                self.refresh()
                self.log.append(event)
        except OSError as error:
            self.write_error = error
        self.state.apply(event)
        if isinstance(event, Rewound) and not self.write_error:
            self._rebuild_state()

    def put_blob(self, data: bytes) -> str:
        try:
            return self.log.put_blob(data)
        except OSError as error:
            self.write_error, self._unsaved[name := str(digest(data))] = error, data
            return name

    def get_blob(self, name: str) -> bytes | None:
        return self._unsaved[name] if name in self._unsaved else self.log.get_blob(name)

    def save_draft(self, draft: Draft) -> dict[str, StoredChange]:
        def name(data: bytes | None) -> str | None:
            return None if data is None else self.put_blob(data)

        return {path: StoredChange(name(c.base), name(c.new), c.executable) for path, c in draft.items()}

    def load_draft(self, draft: Mapping[str, StoredChange]) -> Draft:
        def data(name: str | None) -> bytes | None:
            if name is not None and (found := self.get_blob(name)) is None:
                message = f"This conversation's changes are missing from {self.log.folder}."
                raise SetupError("bad-state", message, "Restore that folder, or begin a new conversation.")
            return None if name is None else found

        return Draft({path: Change(data(c.base), data(c.new), c.executable) for path, c in draft.items()})


class UnloggedConversation(Conversation):
    """The store for work that is no conversation, such as an undo. It takes no lock, and logs only errors."""

    def record(self, event: Event) -> None:
        if isinstance(event, Stopped):  # a fault of our own, whose report names the log
            super().record(event)

    @contextmanager
    def lock(self) -> Iterator[None]:
        yield
