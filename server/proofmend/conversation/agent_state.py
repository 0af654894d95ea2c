"""What the model's tools remember from one call, turn and process to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from proofmend.core import events


@dataclass
class AgentState:
    """The model's draft, shell, notes and to-do list, and the files that it has read. Only events change it."""

    draft: Mapping[str, events.StoredChange] = field(default_factory=dict)
    shell: events.ShellState = field(default_factory=events.ShellState)
    seen: dict[str, str] = field(default_factory=dict)
    """The files that the model has read, and so may overwrite, with digests of the user's versions at the time."""
    branch: str | None = None
    notes: tuple[str, ...] = ()
    todos: tuple[events.Todo, ...] = ()
    _unconfirmed: events.DraftChanged | None = None

    def apply(self, event: events.Event) -> None:
        match event:
            case events.DraftChanged(call=None):
                self.draft, self.shell = event.draft, event.shell
            case events.DraftChanged():
                # If the log ends here the call is made again, so it must seem not to have been.
                self._unconfirmed = event
            case events.ToolReturned() if (change := self._unconfirmed) and change.call == event.id:
                self.draft, self.shell, self._unconfirmed = change.draft, change.shell, None
            case events.Started() | events.Resumed():
                self._unconfirmed = None
            case events.FilesRead():
                self.seen = {path: known for path, known in {**self.seen, **event.files}.items() if known}
                self.branch = event.branch or self.branch
            case events.NotesUpdated():
                self.notes = event.notes
            case events.TodosUpdated():
                self.todos = event.todos
