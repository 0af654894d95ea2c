"""What is running for the editor, how each ends, and cancelling it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace

from lsprotocol import types
from pydantic import BaseModel, PositiveInt

from proofmend.core.errors import CancelledByUserError, ProofmendError
from proofmend.core.usage import Usage
from proofmend.lsp.editor import Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.protocol import TurnEnded
from proofmend.session_api.json_output import to_json
from proofmend.session_api.results import Proposal, TaskResult

_SEVERITIES = {"cancelled": types.MessageType.Info, "stale": types.MessageType.Warning}


class Argument(BaseModel):
    uri: str | None = None
    """A file or folder in the project. Without `test` or `first`, its tests are meant."""
    test: str | None = None
    id: str | None = None
    first: PositiveInt | None = None
    last: PositiveInt | None = None
    text: str = ""
    branch: str | None = None
    checkpoint: bool = False
    fix: bool = False


@dataclass
class Operation:
    """One command or turn of the chat, and what it has come to so far."""

    argument: Argument = field(default_factory=Argument)
    token: types.ProgressToken | None = None
    work: EditorTurn | None = None
    outcome: TaskResult = field(default_factory=TaskResult)
    applied: bool = False
    fields: dict[str, object] = field(default_factory=dict)
    """What a command that is not a task adds to the answer."""
    task: asyncio.Task[object] | None = None

    def note(self, proposal: Proposal, applied: bool) -> None:
        self.outcome, self.applied = replace(self.outcome, verdict=proposal.verdict, proposal=proposal), applied


Handler = Callable[[Operation], Awaitable[None]]


class Operations:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._running: list[Operation] = []

    def __iter__(self) -> Iterator[Operation]:
        return iter(self._running)

    async def perform(self, call: Operation, handle: Handler) -> dict[str, object]:
        """Returns the same JSON as `--json` prints."""
        call.task = asyncio.current_task()
        self._running.append(call)
        return await self._to_its_end(call, handle)

    def start(self, work: EditorTurn, handle: Handler) -> None:
        """Nobody waits for it: its end is an event."""
        self._running.append(call := Operation(work=work))
        call.task = asyncio.create_task(self._to_its_end(call, handle))

    def is_running(self, conversation: str) -> bool:
        return any(call.work and call.work.conversation == conversation for call in self)

    def cancel(self, conversation: str | None) -> None:
        for call in self:
            if call.work and conversation in (None, call.work.conversation):
                call.work.session.cancel()

    async def cancel_all(self) -> None:
        tasks = [call.task for call in self if call.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _to_its_end(self, call: Operation, handle: Handler) -> dict[str, object]:
        error: ProofmendError | None = CancelledByUserError()  # unless it comes to an end of its own
        try:
            await handle(call)
            error = None
        except ProofmendError as caught:
            error = caught
            if not (
                self._editor.has_panel and call.work
            ):  # ours show it from the event, with a button for the next step
                self._tell(error)
        except Exception as caught:
            error = ProofmendError("internal", f"Proofmend itself failed ({type(caught).__name__}: {caught}).")
            raise
        finally:
            self._running = [other for other in self._running if other is not call]
            result = (
                to_json(call.work.session.turn if call.work else None, call.outcome, call.applied, error) | call.fields
            )
            if call.work:
                self._announce_end(call.work.conversation, result, error)
        return result

    def _announce_end(self, conversation: str, result: dict[str, object], error: ProofmendError | None) -> None:
        """An early proposal is answered beside the turn that is checking it, and the later of the two ends both."""
        if not self.is_running(conversation):
            self._editor.relay(conversation, TurnEnded(result), Usage())
        elif error and self._editor.has_panel:
            self._tell(error)

    def _tell(self, error: ProofmendError) -> None:
        self._editor.show_message(str(error), _SEVERITIES.get(error.code, types.MessageType.Error))
