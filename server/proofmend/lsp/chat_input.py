"""Carries out what the user types in an editor's chat: a message, a slash command or a `!command`."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from proofmend.core.errors import NoProposalError, SetupError, UnknownConversationError
from proofmend.core.events import Focus, Mode, Notice
from proofmend.core.markdown import span
from proofmend.core.text import escape_controls
from proofmend.lsp.command_names import CommandName
from proofmend.lsp.commands import Commands, focus_on
from proofmend.lsp.documents import path_of
from proofmend.lsp.editor import Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.operations import CommandArgument, Operation
from proofmend.lsp.protocol import MenuChoice, SendParams, SendResult
from proofmend.session.remote import queries
from proofmend.session_api import requests
from proofmend.session_api.chat_commands import (
    MOST_CONVERSATIONS,
    SLASH_COMMAND,
    ChatCommand,
    check_can_rewind,
    choose_files,
    describe_cost,
    help_in_markdown,
    parse_chat_command,
    parse_message_number,
)
from proofmend.session_api.results import TaskResult

_LEAVE_THE_TURN_ALONE = (ChatCommand.NEW, ChatCommand.CLEAR, ChatCommand.RESUME, ChatCommand.MODEL, ChatCommand.QUIT)
"""An editor can do these during a turn as well, since the turn goes on out of sight."""


@dataclass(frozen=True)
class _Input:
    """What was typed, without its command, and where."""

    words: str
    turn: EditorTurn
    """The turn that is running in the conversation, or else a new one."""
    conversation: str | None
    """This is None if there is no conversation yet, so that the turn's is not in the history."""
    mode: Mode
    focus: Focus | None

    def result(self, **fields: Any) -> SendResult:
        return SendResult.model_validate({"conversation": self.conversation, "mode": None, **fields})


class ChatInput:
    """Answers `proofmend/send`. Whatever takes long runs in the background, and ends with `TurnEnded`."""

    def __init__(self, editor: Editor, commands: Commands) -> None:
        self._editor = editor
        self._commands = commands
        self._operations, self._reviews = commands.operations, commands.reviews
        self._announced: set[str] = set()
        """The conversations that the client was told to show. One whose first message was refused has no log."""
        self._saying = asyncio.Lock()
        """Of two messages that come at once, the second must find the turn that the first begins."""
        self._handlers: dict[ChatCommand, Callable[[_Input], Awaitable[SendResult]]] = {
            ChatCommand.ASK: partial(self._switch_mode, "ask"),
            ChatCommand.PLAN: partial(self._switch_mode, "plan"),
            ChatCommand.EDIT: partial(self._switch_mode, "edit"),
            ChatCommand.FIX: self._fix,
            ChatCommand.DIFF: self._show_diff,
            ChatCommand.ACCEPT: self._accept,
            ChatCommand.REJECT: self._reject,
            ChatCommand.UNDO: partial(self._run_editor_command, CommandName.UNDO),
            ChatCommand.COMMIT: self._commit,
            ChatCommand.CONTINUE: self._continue,
            ChatCommand.UNQUEUE: self._unqueue,
            ChatCommand.REWIND: self._rewind,
            ChatCommand.MODEL: self._choose_model,
            ChatCommand.COST: self._show_cost,
            ChatCommand.CONTEXT: self._show_context,
            ChatCommand.COMPACT: self._compact,
            ChatCommand.RESUME: self._open_conversation,
            ChatCommand.NEW: self._begin_conversation,
            ChatCommand.CLEAR: self._begin_conversation,
            ChatCommand.HELP: self._show_help,
            ChatCommand.QUIT: self._quit,
            ChatCommand.SHELL: self._run_shell_command,
        }

    async def send(self, params: SendParams) -> SendResult:
        parsed = (ChatCommand.CONTINUE, "") if params.text is None else parse_chat_command(params.text)
        command, words = parsed or (None, params.text or "")
        if not command and (match := SLASH_COMMAND.fullmatch(words.strip())):
            await self._check_exists(match[1], (await self._find_turn(params)).root)
        turn = await self._find_turn(params)
        focus = focus_on(turn.root, path_of(params.uri), params.first, params.last)
        has_begun = turn.session.conversation.is_resumable or self._operations.is_running(turn.conversation)
        given = _Input(words, turn, turn.conversation if has_begun else None, params.mode, focus)
        if not command:
            return await self._say(given)
        if params.text and (clash := await self._editor.worker.query(queries.describe_name_clash, turn.root, command)):
            self._editor.show_message(clash)
        answers_provisional = command in (ChatCommand.ACCEPT, ChatCommand.REJECT) and self._is_being_checked(given)
        if not (command.works_during_a_turn or command in _LEAVE_THE_TURN_ALONE or answers_provisional):
            await self._operations.check_is_idle(turn)
        return await self._handlers[command](given)

    async def _find_turn(self, params: SendParams) -> EditorTurn:
        if params.conversation:
            if running := self._operations.find_turn(params.conversation):
                return running
            try:
                turn = await EditorTurn.reopen(self._editor, params.conversation)
                return self._operations.find_turn(turn.conversation) or turn  # another may have begun meanwhile
            except UnknownConversationError:
                if params.conversation not in self._announced:
                    raise
        return await EditorTurn.create(self._editor, self._editor.root_near(params.uri))

    async def _check_exists(self, name: str, root: Path) -> None:
        if name not in [command.name for command in await self._editor.worker.query(queries.list_slash_commands, root)]:
            raise SetupError("bad-arguments", f"There is no command {name}.", "/help lists them.")

    def _is_being_checked(self, given: _Input) -> bool:
        return self._reviews.being_checked(given.turn.conversation) is not None

    def _start(self, given: _Input, handle: Callable[[Operation], Awaitable[None]]) -> SendResult:
        self._operations.start(given.turn, handle)
        self._announced.add(given.turn.conversation)
        return given.result(conversation=given.turn.conversation, action="started")

    def _start_request(self, given: _Input, request: requests.Request[TaskResult]) -> SendResult:
        return self._start(given, partial(self._commands.run_chat_turn, request))

    async def _say(self, given: _Input) -> SendResult:
        turn = given.turn
        async with self._saying:
            if running := self._operations.find_turn(turn.conversation):
                await running.steer(given.words)
                if self._operations.is_running(turn.conversation) or not running.session.conversation.queued:
                    return given.result()
                # The turn has ended while the message was on its way.
                given = replace(given, turn=await EditorTurn.reopen(self._editor, turn.conversation))
                return self._start_request(given, requests.Resume())
            answer = await turn.session.read_answer(given.words)  # to a question that was asked before a restart
            await self._operations.check_is_idle(turn)
            request = requests.Resume(answer) if answer else requests.Chat(given.words, given.mode, given.focus)
            return self._start_request(given, request)

    async def _switch_mode(self, mode: Mode, given: _Input) -> SendResult:
        if not given.words:
            return given.result(mode=mode)
        return self._start_request(given, requests.Chat(given.words, mode, given.focus)).model_copy(
            update={"mode": mode}
        )

    async def _fix(self, given: _Input) -> SendResult:
        turn = await EditorTurn.create(self._editor, given.turn.root)
        return self._start_request(replace(given, turn=turn), requests.Fix(tuple(given.words.split())))

    async def _show_diff(self, given: _Input) -> SendResult:
        proposal, draft = await given.turn.session.waiting_proposal(), await given.turn.session.draft_so_far()
        if proposal and proposal.draft == draft:
            return given.result(action="review")
        if draft or proposal:
            return given.result(action="draft" if draft else "review")
        return given.result(reply="There is no proposal, and the draft has no changes.")

    async def _accept(self, given: _Input) -> SendResult:
        if not (proposal := await given.turn.session.waiting_proposal()):
            raise NoProposalError("No proposal is waiting.")
        files = choose_files(proposal.draft, given.words) if given.words else proposal.draft
        review = await self._reviews.find(proposal.id)
        selection = review.selection
        for path in {piece.path for piece in selection.pending if piece.path in files or piece.moved_from in files}:
            selection.decide(True, path)
        selection.decide(False)
        return self._start(replace(given, turn=review.turn), partial(self._commands.conclude_review, review))

    async def _reject(self, given: _Input) -> SendResult:
        await given.turn.session.reject()
        await self._reviews.close_if_answered(given.turn.conversation)
        return await self._say(given) if given.words else given.result(reply="Dropped.")

    async def _commit(self, given: _Input) -> SendResult:
        if not given.words:
            return given.result(action="commit")
        return await self._run_editor_command(CommandName.COMMIT, given)

    async def _run_editor_command(self, name: CommandName, given: _Input) -> SendResult:
        """Run what is no part of the conversation. It is reported just as if the user had chosen the command."""
        argument = CommandArgument(uri=self._editor.documents.uri(given.turn.root), text=given.words)
        answer = await self._operations.perform(Operation(argument), self._commands.handlers[name])
        is_message_lost = "error" in answer and name == CommandName.COMMIT
        return given.result(input=f"{ChatCommand.COMMIT} {given.words}" if is_message_lost else "")

    async def _continue(self, given: _Input) -> SendResult:
        _check_has_begun(given)
        return self._start_request(given, requests.Resume())

    async def _unqueue(self, given: _Input) -> SendResult:
        text = await given.turn.session.unqueue()
        return given.result(input=text, reply="" if text else "No message is queued.")

    async def _rewind(self, given: _Input) -> SendResult:
        check_can_rewind(points := given.turn.session.conversation.rewind_points)
        if not given.words:
            choices = [_make_choice(p.title, f"message {p.number}", f"/rewind {p.number}") for p in reversed(points)]
            return given.result(action="pick", choices=choices)
        rewound = await given.turn.session.run(requests.Rewind(parse_message_number(given.words)))
        await self._reviews.close_if_answered(given.turn.conversation)
        return given.result(action="redraw", reply=rewound.remark, input=rewound.text, mode=rewound.mode)

    async def _choose_model(self, given: _Input) -> SendResult:
        root = given.turn.root
        if given.words:
            name = await self._editor.worker.query(queries.resolve_model, given.words)
            await self._editor.choose_model(root, name)
            return given.result(reply=f"From your next message on, the model in this project is {span(name)}.")
        settings = await self._editor.worker.query(queries.effective_settings, root, await self._editor.settings(root))
        relayed = await given.turn.list_models() or ()
        choices = [
            _make_choice(each.name, ", ".join(filter(None, (each.short_name, each.remark))), f"/model {each.name}")
            for each in await self._editor.worker.query(queries.list_models, settings, relayed)
        ]
        return given.result(action="pick", choices=choices)

    async def _show_cost(self, given: _Input) -> SendResult:
        return given.result(reply=describe_cost(given.turn.session.conversation.usage))

    async def _show_context(self, given: _Input) -> SendResult:
        return given.result(reply=await given.turn.session.describe_context())

    async def _compact(self, given: _Input) -> SendResult:
        async def compact(operation: Operation) -> None:
            given.turn.send_event(Notice(await given.turn.run("Summarising", requests.Compact(given.words))))

        _check_has_begun(given)
        return self._start(given, compact)

    async def _open_conversation(self, given: _Input) -> SendResult:
        if given.words:
            found = await self._editor.worker.query(queries.summarize_conversation, given.words)
            return given.result(conversation=found.id, action="redraw")
        latest = await self._editor.worker.query(queries.list_conversations, given.turn.root, MOST_CONVERSATIONS)
        choices = [
            _make_choice(each.title, f"{each.time[:16].replace('T', ' ')}, {each.state}", f"/resume {each.id}")
            for each in latest
            if each.id != given.conversation
        ]
        if not choices:
            return given.result(reply="This project has no other conversation.")
        return given.result(action="pick", choices=choices)

    async def _begin_conversation(self, given: _Input) -> SendResult:
        return given.result(conversation=None, input=given.words)

    async def _show_help(self, given: _Input) -> SendResult:
        return given.result(reply=help_in_markdown(await self._editor.worker.query(queries.list_help, given.turn.root)))

    async def _quit(self, given: _Input) -> SendResult:
        return given.result(action="close")

    async def _run_shell_command(self, given: _Input) -> SendResult:
        async def run(operation: Operation) -> None:
            await given.turn.run("Proofmend", requests.RunCommand(given.words))

        if not given.words:
            raise SetupError("bad-arguments", "! needs a command after it, such as !pytest -x.")
        return self._start(given, run)


def _check_has_begun(given: _Input) -> None:
    if not given.conversation:
        raise SetupError("bad-arguments", "This conversation has not begun.", "Send a message first.")


def _make_choice(label: str, detail: str, text: str) -> MenuChoice:
    return MenuChoice(escape_controls(label), detail, text)
