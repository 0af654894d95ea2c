"""What a front end provides to a `Session`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from proofmend.core.events import Asked, Event, QuestionAnswered
from proofmend.session_api.relay import EditorModel, PartCallback, RelayedOutcome, RelayedRequest, RelayFailure
from proofmend.session_api.results import ApplyResult, Proposal
from proofmend.workspace.apply import apply_draft
from proofmend.workspace.draft import Draft


@dataclass(frozen=True)
class Capabilities:
    """What a front end can do, and what it has promised its user."""

    shows_provisional: bool = False
    """It can show a proposal while the tests still run, and update or withdraw it later."""
    confirms_cost: bool = False
    """The user is asked before a model that costs money is first called in a project."""
    is_read_only: bool = False
    """Nothing may be written to the project, so even an interrupted apply is left as it is."""
    uses_default_model: bool = True
    """A key in the environment is enough to choose a model."""


@dataclass(frozen=True)
class Edit:
    """A change that the front end is asked to make in the user's files."""

    root: Path
    draft: Draft
    purpose: Literal["accept", "accept part", "undo"]
    should_save: bool
    proposal: Proposal | None = None
    """This is set when the edit is one whole proposal."""
    needs_preview: bool = False
    """The user has not accepted it yet, and does so in the editor's own preview."""
    rests_on: Mapping[str, str | None] = field(default_factory=dict)
    """The digests that files must still have when the edit is made, since its verdict rests on them."""


class Client:
    """The front end's side of a session. By default it shows nothing, has nobody to ask, and edits files on disk."""

    capabilities = Capabilities()

    def on_event(self, event: Event) -> None:
        """Show an event. This must return quickly, since the task waits for it."""

    async def ask(self, question: Asked) -> QuestionAnswered | None:
        """Put a question of the conversation to the user. None means that there was nobody to ask."""
        return None

    async def confirm(self, question: str) -> bool:
        """Ask for a yes or no outside any conversation, such as before a push."""
        return False

    async def unsaved_files(self) -> Mapping[str, bytes | None]:
        """Return the files that the user sees otherwise than they are on disk. None leaves a file out."""
        return {}

    async def list_models(self) -> tuple[EditorModel, ...] | None:
        """Return the language models that the front end can call. None means that it has no such feature."""
        return None

    async def call_model(self, request: RelayedRequest, on_part: PartCallback) -> RelayedOutcome:
        """Send a request to one of those models, and pass its reply to `on_part`. Cancelling this stops the model."""
        return RelayedOutcome(failure=RelayFailure("NotFound", "This front end has no language models."))

    async def apply(self, edit: Edit) -> ApplyResult:
        """Make the edit. The files have just been checked, so it must be sent before anything else is awaited."""
        apply_draft(edit.root, edit.draft)  # on the loop, so that a cancel comes before all of it or after
        return ApplyResult.APPLIED
