"""Keeps track of the commands and chat turns that are running for the editor, and reports how each ends."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace

from lsprotocol import types
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from proofmend.core.errors import BusyError, CancelledByUserError, ProofmendError
from proofmend.core.internal_errors import INTERNAL, as_proofmend_error
from proofmend.lsp.editor import WARNING, Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.protocol import TurnEnded
from proofmend.lsp.wording import reword_answer
from proofmend.session_api.json_output import to_json
from proofmend.session_api.results import Proposal, TaskResult

_SEVERITIES = {"cancelled": types.MessageType.Info, "stale": WARNING}


class CommandArgument(BaseModel):
    """The one object that a command takes. `docs/reference/language-server.md` says which fields each reads."""

    uri: str | None = None
    """A file or folder in the project. Without `test` or `first`, its tests are meant."""
    test: str | None = None
    tests: list[str] = []
    """Several node ids or paths, in place of `test`."""
    id: str | None = None
    first: PositiveInt | None = None
    last: PositiveInt | None = None
    text: str = ""
    branch: str | None = None
    checkpoint: bool = False
    fix: bool = False
    bisect: bool = False
    base: str = ""
    """The git revision to compare the user's files with."""
    difference: NonNegativeInt = 0
    """A place in the behaviour diff's `differences`, counted from 0."""


@dataclass(eq=False)
class Operation:
    """One running command or chat turn. Its handler fills in the result, which is reported even after an error."""

    argument: CommandArgument = field(default_factory=CommandArgument)
    token: types.ProgressToken | None = None
    turn: EditorTurn | None = None
    result: TaskResult = field(default_factory=TaskResult)
    applied: bool = False
    fields: dict[str, object] = field(default_factory=dict)
    """The JSON fields that a command such as `doctor` adds to the usual answer."""
    task: asyncio.Task[object] | None = None
    is_cancelled: bool = False
    """The user has cancelled everything. This matters while it has no turn yet, as when the worker is starting."""

    def set_proposal(self, proposal: Proposal, applied: bool) -> None:
        self.result, self.applied = replace(self.result, verdict=proposal.verdict, proposal=proposal), applied


Handler = Callable[[Operation], Awaitable[None]]


class Operations:
    """Runs operations, lists those that have not ended, and tells the editor of each end and error."""

    def __init__(self, editor: Editor, send_queued: Handler) -> None:
        self._editor = editor
        self._send_queued = send_queued
        self._running: list[Operation] = []

    def __iter__(self) -> Iterator[Operation]:
        return iter(self._running)

    @property
    def turns(self) -> list[EditorTurn]:
        return [operation.turn for operation in self if operation.turn]

    async def perform(self, operation: Operation, handle: Handler) -> dict[str, object]:
        """Run an operation in the current task, and return the same JSON as `--json` prints."""
        operation.task = asyncio.current_task()
        self._running.append(operation)
        return await self._run_and_report(operation, handle)

    def start(self, turn: EditorTurn, handle: Handler) -> None:
        """Run an operation in the background. The client learns of its end from `TurnEnded`."""
        self._running.append(operation := Operation(turn=turn))
        operation.task = asyncio.create_task(self._run_and_report(operation, handle))

    def is_running(self, conversation: str) -> bool:
        return self.find_turn(conversation) is not None

    def find_turn(self, conversation: str) -> EditorTurn | None:
        """Return the turn that is running in this conversation."""
        return next((turn for turn in self.turns if turn.conversation == conversation), None)

    async def check_is_idle(self, turn: EditorTurn) -> None:
        """Raise `BusyError` if this turn's conversation has work running, here or in another process."""
        if not self.is_running(turn.conversation):
            await turn.session.check_is_idle()
        if self.is_running(turn.conversation):  # it may have begun just now
            raise BusyError(turn.conversation)

    async def cancel_all(self) -> None:
        tasks = [operation.task for operation in self if operation.task and operation.task.cancel()]
        await self._editor.worker.close()  # a task waits for the worker to stop, and only this can force that
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run_and_report(self, operation: Operation, handle: Handler) -> dict[str, object]:
        error: ProofmendError | None = CancelledByUserError()  # unless it comes to an end of its own
        try:
            await handle(operation)
            error = None
        except Exception as caught:
            if (error := as_proofmend_error(caught)) is not caught and error.code == INTERNAL:
                raise  # so that its traceback is logged
            # Our own clients show it from the event, with a button for the next step.
            if not (self._editor.has_panel and operation.turn):
                self._show_error(error)
        finally:
            self._running.remove(operation)
            turn = operation.turn
            answer = to_json(turn.session.turn if turn else None, operation.result, operation.applied, error)
            answer = reword_answer(answer | operation.fields)
            # A provisional proposal is answered beside the turn that checks it, and the later of the two ends both.
            if turn and not self.is_running(turn.conversation):
                turn.send_event(TurnEnded(answer))
                was_steered, turn.was_steered = turn.was_steered, False
                if was_steered and not error and turn.session.conversation.queued:
                    self.start(turn, self._send_queued)
            elif turn and error and self._editor.has_panel:
                self._show_error(error)
        return answer

    def _show_error(self, error: ProofmendError) -> None:
        self._editor.show_message(str(error), _SEVERITIES.get(error.code, types.MessageType.Error))
