"""The editor as a session's client: events, questions, unsaved text and edits for one chat."""

import asyncio
from collections.abc import Mapping

from acp import schema

from proofmend.acp.channel import Channel
from proofmend.acp.files import EditorFiles
from proofmend.acp.transcript import Transcript, question_in_markdown, text_content
from proofmend.core import events
from proofmend.core.errors import CancelledByUserError
from proofmend.core.events import Choice
from proofmend.core.markdown import plain_with_code
from proofmend.core.text import escape_controls, truncate_middle
from proofmend.probe.records import file_of
from proofmend.session_api.client import Capabilities, Client, Edit
from proofmend.session_api.results import ApplyResult

_IN_WORDS = "words"
_LONGEST_TITLE = 200
_KINDS: dict[str, schema.PermissionOptionKind] = {Choice.ALWAYS: "allow_always", Choice.NO: "reject_once"}


class EditorClient(Client):
    """A question with choices is a permission request. The answer to one in words is the user's next message."""

    capabilities = Capabilities(confirms_cost=True)

    def __init__(self, channel: Channel, files: EditorFiles) -> None:
        self.channel = channel
        self.files = files
        self.transcript = Transcript(channel)
        self.is_cancelled = False
        self.must_finish = False
        """The running request has begun its edit, and a cancel would leave the files changed with no word of it."""
        self.needs_words = asyncio.Event()
        """This is set while the work waits for the user's next message."""
        self._words: asyncio.Queue[str] = asyncio.Queue()

    def on_event(self, event: events.Event) -> None:
        self.watch_files_of(event)
        self.transcript.show(event)

    def watch_files_of(self, event: events.Event) -> None:
        match event:
            case events.FilesRead():
                self.files.watch(event.files)
            case events.DraftChanged():
                self.files.watch(event.draft)
            case events.Proposed() | events.ProposalVerdictUpdated():
                self.files.watch(event.input_digests)
            case events.Started():
                self.files.watch(map(file_of, event.tests))

    async def unsaved_files(self) -> Mapping[str, bytes]:
        return await self.files.unsaved()

    async def apply(self, edit: Edit) -> ApplyResult:
        if self.is_cancelled:
            raise CancelledByUserError
        self.must_finish = edit.purpose != "accept part"  # that holds a cancel back itself, and then has tests to stop
        return await self.files.apply(edit, self.transcript.tell)

    def answer_in_words(self, text: str) -> None:
        self.needs_words.clear()
        self._words.put_nowait(text)

    async def ask(self, question: events.Asked) -> events.QuestionAnswered | None:
        choices = {f"choice-{number}": choice for number, choice in enumerate(question.choices, 1)}
        if not choices:
            self.transcript.say_once(question.text)
        elif (picked := await self._offer_choices(question, choices)) != _IN_WORDS:
            return events.QuestionAnswered(question.id, choices[picked]) if picked in choices else None
        self.transcript.tell(f"Your next message is taken as {question.in_words}.")
        self.needs_words.set()
        try:
            return question.read_answer(await self._words.get())
        finally:
            self.needs_words.clear()

    async def _offer_choices(self, question: events.Asked, choices: Mapping[str, str]) -> str | None:
        """Return the key of the choice that the user picks, or `_IN_WORDS`, or None."""
        options = [
            schema.PermissionOption(option_id=key, name=escape_controls(choice), kind=_KINDS.get(choice, "allow_once"))
            for key, choice in choices.items()
        ]
        if question.in_words:
            name = f"Type {question.in_words}"
            options.append(schema.PermissionOption(option_id=_IN_WORDS, name=name, kind="reject_once"))
        call = schema.ToolCallStart(tool_call_id=question.id, title="Carry out this plan?", status="pending")
        self.transcript.end_step()
        if Choice.APPROVE in question.choices:
            self.transcript.say_once(question.text)
        else:
            call.title = plain_with_code(truncate_middle(question.text.strip().partition("\n")[0], _LONGEST_TITLE))
            call.content = [text_content(question_in_markdown(question))]
        picked = None
        try:
            picked = await self.channel.ask(call, options)
        finally:
            self.transcript.finish_call(question.id, is_done=choices.get(picked or "", Choice.NO) != Choice.NO)
        return picked
