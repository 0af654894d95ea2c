"""One turn of work: its settings, where its events and questions go, what it runs on, and how it is cancelled."""

import asyncio
import secrets
import traceback
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from proofmend.agent.permissions import Permissions, PermissionTarget
from proofmend.conversation.state import ConversationState
from proofmend.conversation.store import Conversation
from proofmend.core import debug_log, events
from proofmend.core.cancel import CancelScope, run_in_thread, uninterruptible
from proofmend.core.configuration import Configuration
from proofmend.core.errors import ProofmendError
from proofmend.core.internal_errors import INTERNAL, as_proofmend_error
from proofmend.core.log import digest
from proofmend.core.logins import make_redactor
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.secrets import secrets_among
from proofmend.core.settings import Settings
from proofmend.core.storage import explain_storage_errors
from proofmend.core.text import format_list
from proofmend.core.trust import load_grants
from proofmend.core.usage import Usage
from proofmend.dependencies.overlays import Overlays
from proofmend.extensions.prompt_files import PromptLibrary, load_prompt_library
from proofmend.model.factory import model_name
from proofmend.probe.records import EVERYTHING, file_of
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.kept import take_environment
from proofmend.runners.members import all_members, member_of
from proofmend.runners.runner import TestRunner
from proofmend.sandbox.environment import allowed_variables
from proofmend.sandbox.sandbox import Sandbox
from proofmend.sandbox.secret_files import find_file_secrets
from proofmend.session_api.client import Client
from proofmend.session_api.results import Proposal, TurnStatus
from proofmend.workspace.apply import recover
from proofmend.workspace.draft import Read
from proofmend.workspace.paths import read_if_there
from proofmend.workspace.project_watch import watch_project
from proofmend.workspace.snapshot import Snapshot, take_snapshot

if TYPE_CHECKING:
    from proofmend.verification.verifier import Targets

T = TypeVar("T")


@dataclass
class Offer:
    """A proposal, with what is needed to test it again and is not shown to front ends."""

    proposal: Proposal
    targets: "Targets"
    input_digests: Mapping[str, str | None]
    """Digests of the files that the verdict rests on most: the draft's, the targets', and what those ran."""
    environment: str = ""
    """A digest of the interpreter, packages and settings that the tests ran with."""
    test_run: CancelScope | None = None
    """The run that is still checking it, if it was shown provisionally."""
    is_answered: bool = False
    """The user has begun to accept or reject it."""


class Turn:
    """What every task works with: the settings, the conversation, the front end, and a way to run tests.

    A turn takes up one request, and may go on to answer the proposal that came of it.
    """

    def __init__(self, root: Path, overrides: Settings, client: Client, conversation: Conversation) -> None:
        """`overrides` are the settings from the command line or the editor."""
        self.root = root
        self.client = client
        self.conversation = conversation
        self.notices: list[str] = []
        self.redact = make_redactor()
        self.offer: Offer | None = None
        """The latest proposal that this turn has made."""
        self.is_running = False
        self._scope = CancelScope()
        self._usage = Usage()
        self._has_worked = False
        self._typed_answer: asyncio.Future[events.QuestionAnswered] | None = None
        self._configure(Configuration(root, overrides, self.emit))
        if self.settings.model is None and not client.capabilities.uses_default_model:
            self.override(Settings(model="none"))
        if self.settings.debug:
            self.emit(events.Notice(f"The debug log is {debug_log.enable()}."))

    @property
    def state(self) -> ConversationState:
        return self.conversation.state

    @property
    def overrides(self) -> Settings:
        return self._configuration.overrides

    def override(self, more: Settings) -> None:
        """Add to the front end's settings, for the rest of this turn."""
        self._configure(replace(self._configuration, overrides=self.overrides.overlaid(more)))

    def _configure(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self.settings = settings = configuration.settings()
        names = _list_tool_names() if settings.allow or settings.ask or settings.deny else []
        self.permissions = Permissions(settings, names, load_grants(self.root).approved)
        self.redact = self.redact.knowing(value for each in settings.mcp_servers.values() for value in each.secrets())
        debug_log.hide_secrets(self.redact)

    def describe(self) -> TurnStatus:
        model, notices = model_name(self.settings), tuple(self.notices)
        return TurnStatus(self.conversation.id, model, self.settings.max_cost, self._usage, notices, self._has_worked)

    def carry_on(self, so_far: TurnStatus) -> None:
        """Count what this turn had spent and remarked on in a process that has ended."""
        self._usage, self.notices, self._has_worked = so_far.usage, list(so_far.notices), so_far.has_worked

    def begin(self, task: str, tests: Sequence[str] = (), **message: Any) -> None:
        """Log a new request. `message` holds the further fields of `Started`, such as those of one in words."""
        options = self.overrides.chosen
        options.pop("mcp_servers", None)  # a log must neither hold their secrets nor be able to start them
        self.emit(events.Started(task, str(self.root), tuple(tests), options=options, **message))

    def emit(self, event: events.Event) -> None:
        """Log the event, apply it to the conversation's state, and pass it to the front end."""
        if isinstance(event, events.Notice) and not event.is_progress:
            if event.text in self.notices:
                return
            self.notices.append(event.text)
        self._has_worked |= isinstance(event, events.Started | events.Resumed)
        if isinstance(event, events.UsageRecorded):
            self._usage += event.usage
        # A reply holds no secret that the model was not shown, and its thinking must go back as it came.
        redacted = event if isinstance(event, events.Replied | events.Streamed) else self.redact.within(event)
        self.conversation.record(redacted)
        debug_log.log_event(self.conversation.id, redacted)
        self.client.on_event(event)
        if error := self.conversation.write_error:
            text = f"The conversation cannot be saved ({error.strerror}), so it cannot be resumed from here."
            self.emit(events.Notice(text))

    def resolve(self, proposal_id: str, status: ProposalStatus, reason: str = "") -> None:
        """Give the conversation's latest proposal a new status, if the table of states allows that."""
        if self.state.can_resolve(proposal_id, status):
            self.emit(events.ProposalResolved(proposal_id, status, reason))

    def answerable_id(self) -> str:
        """Make an id for a question or a proposal. It starts with the conversation's, by which that is found again."""
        return f"{self.conversation.id}.{secrets.token_hex(2)}"

    async def ask(
        self, text: str, choices: Sequence[str], in_words: str = "", about: str = ""
    ) -> events.QuestionAnswered:
        """Ask the user. A question `about` something keeps its id across a restart, and can be answered in between."""
        if about in self.state.answers:
            return self.state.answers[about]
        waiting = self.state.question
        same = waiting.id if about and waiting and waiting.about == about else None
        self.emit(question := events.Asked(same or self.answerable_id(), text, tuple(choices), in_words, about))
        answered = question.fit_answer(await self._wait_for_answer(question))
        self.emit(answered)
        return answered

    async def _wait_for_answer(self, question: events.Asked) -> events.QuestionAnswered | None:
        """Return the client's answer, unless the user first types one as a message."""
        self._typed_answer = typed = asyncio.get_running_loop().create_future()
        asking = asyncio.create_task(self.client.ask(question))
        try:
            await asyncio.wait([typed, asking], return_when=asyncio.FIRST_COMPLETED)
            return typed.result() if typed.done() else asking.result()
        finally:
            self._typed_answer = None
            asking.cancel()
            await uninterruptible(asyncio.gather(asking, return_exceptions=True))

    def answer_open_question(self, typed: str) -> bool:
        """Answer the question that this turn is waiting at, if there is one and the text fits it."""
        waiting, question = self._typed_answer, self.state.question
        if not (waiting and not waiting.done() and question and (answer := question.read_answer(typed))):
            return False
        waiting.set_result(answer)
        return True

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await a task with the conversation locked. A fault of our own is logged, and raised as a `ProofmendError`."""
        with closing(work), explain_storage_errors(), self.conversation.lock():
            self.is_running = True
            try:
                with explain_storage_errors(), watch_project(self.root, self.cancel):
                    return await self._scope.run(work)
            except ProofmendError as error:
                if self._has_worked:  # a request that was refused outright leaves the conversation as it stood
                    self.emit(events.Stopped(error.code, str(error)))
                raise
            except Exception as error:
                self.emit(events.Stopped(INTERNAL, "".join(traceback.format_exception(error))))
                next_step = f"Please report it, with the end of {self.conversation.log.path}."
                raise as_proofmend_error(error, next_step) from error
            finally:
                self.is_running = False
                self._scope = CancelScope()  # a proposal from before a cancel can still be merged and tested

    def cancel(self) -> None:
        self._scope.cancel()

    async def reader(self) -> Read:
        """Return a function that reads files as the user sees them at this moment."""
        buffers = await self.client.unsaved_files()
        return lambda path: buffers[path] if path in buffers else read_if_there(self.root / path)

    async def files_match(self, files: Mapping[str, str | None]) -> bool:
        """Return whether these files have, to the user at this moment, the digests given."""
        read = await self.reader()
        return all(digest(read(path)) == known for path, known in files.items())

    @asynccontextmanager
    async def runner(
        self,
        selectors: Sequence[str],
        only_reads: bool = False,
        earlier_files: Mapping[str, bytes | None] | None = None,
    ) -> AsyncIterator[TestRunner]:
        """Take a new snapshot, copy it to a shadow, and yield a runner for these tests in it.

        The snapshot has the `earlier_files` in place of the user's own.
        """
        self.emit(events.Step("Copying the project"))
        if not (only_reads or self.client.capabilities.is_read_only) and await run_in_thread(recover, self.root):
            text = "An earlier proposal was interrupted while being applied, and has now been taken back."
            self.emit(events.Notice(text))
        buffers = {**await self.client.unsaved_files(), **(earlier_files or {})}
        snapshot = await run_in_thread(take_snapshot, self.root, buffers)
        await self._learn_secrets(snapshot)
        if selectors and EVERYTHING not in selectors:
            members = list(dict.fromkeys(member_of(self.root, file) for file in dict.fromkeys(map(file_of, selectors))))
        else:
            members = await run_in_thread(all_members, self.root, snapshot.paths, self.settings)
        async with take_environment(self.root, self.settings) as kept:
            backend = await kept.choose_backend(self.emit)
            if not backend.confines:
                self._configure(replace(self._configuration, confined=False))
            async with kept.home.lease(snapshot, backend.mounts) as shadow:
                if self.settings.deny:
                    await run_in_thread(shadow.withhold, self._is_denied)
                sandbox = Sandbox(backend, shadow, self.settings, self.redact)
                overlays = Overlays(self.conversation.id)
                environment = TestEnvironment(sandbox, self._configuration.settings, members, overlays, self.emit)
                runner = TestRunner(environment, self.emit, kept.processes)
                shadow.on_release.push_async_callback(runner.close)
                yield runner
                if kept.outlasts_turn:
                    with suppress(ProofmendError, OSError):  # the work is done, and this only saves the next turn time
                        await runner.hand_on_processes()

    async def _learn_secrets(self, snapshot: Snapshot) -> None:
        """Have the secrets redacted that are in the project's files, or in the variables that the settings add."""
        added = secrets_among(await run_in_thread(allowed_variables, self.settings, self.root), from_a_secret_file=True)
        found = await run_in_thread(find_file_secrets, snapshot)
        self.redact = await run_in_thread(self.redact.knowing, (*added, *found.values))
        await run_in_thread(debug_log.hide_secrets, self.redact)
        if found.too_large:
            text = f"There is too much in {format_list(found.too_large)} to search for secrets."
            self.emit(events.Notice(f"{text} What a test prints from there is not redacted."))

    def may_read(self, path: str) -> bool:
        """Return whether the rules allow reading `path` without approval."""
        return self.permissions.decide("read_file", None, PermissionTarget(path)).effect == "allow"

    def _is_denied(self, path: str) -> bool:
        return self.permissions.decide("read_file", None, PermissionTarget(path)).effect == "deny"

    async def load_prompt_files(self) -> PromptLibrary:
        library = await run_in_thread(load_prompt_library, self.root, self.may_read)
        for problem in library.problems:
            self.emit(events.Notice(problem))
        return library


def _list_tool_names() -> list[str]:
    """Return the names that a rule may use. This loads every tool, which most tasks have no other use for."""
    from proofmend.extensions.plugins import plugin_names
    from proofmend.tools.registry import ALL_NAMES

    return [*ALL_NAMES, *plugin_names()]
