"""Carries out what the user sends in a chat: a message, a slash command or a `!command`."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial

from acp import schema

from proofmend.acp.chat import Chat
from proofmend.acp.prompts import Prompt
from proofmend.analysis.discovery import is_test_code, is_test_file
from proofmend.core.errors import NoProposalError, SetupError
from proofmend.core.events import Mode
from proofmend.core.markdown import block, plain, span
from proofmend.core.text import escape_controls, format_list, truncate_middle
from proofmend.session.remote import RemoteSession, queries
from proofmend.session_api import requests
from proofmend.session_api.chat_commands import (
    MOST_CONVERSATIONS,
    ChatCommand,
    check_can_rewind,
    choose_files,
    describe_cost,
    help_in_markdown,
    parse_chat_command,
    parse_message_number,
)
from proofmend.session_api.results import SlashCommand

_LONGEST_TITLE = 200
_HINTS: dict[str, str | None] = {
    **dict.fromkeys(ChatCommand),
    **dict.fromkeys((ChatCommand.ASK, ChatCommand.PLAN, ChatCommand.EDIT, ChatCommand.NEW), "a message"),
    ChatCommand.FIX: "tests",
    ChatCommand.ACCEPT: "files",
    ChatCommand.REJECT: "what to do instead",
    ChatCommand.COMMIT: "the commit's message",
    ChatCommand.REWIND: "a message's number",
    ChatCommand.MODEL: "a model",
    ChatCommand.COMPACT: "what to keep",
    ChatCommand.RESUME: "a conversation's id",
}
"""What may follow each of the chat's own commands. Any other command takes words."""


def announce_commands(listed: Iterable[SlashCommand]) -> schema.AvailableCommandsUpdate:
    """Return the commands for the editor's menu. It has its own way to close a chat, so /quit is left out."""
    commands = []
    for each in listed:
        command = schema.AvailableCommand(name=each.name[1:], description=escape_controls(each.description))
        if hint := _HINTS.get(each.name, each.needs or "more words"):
            command.input = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint))
        if each.name != ChatCommand.QUIT:
            commands.append(command)
    return schema.AvailableCommandsUpdate(available_commands=commands)


class Commands:
    """Each handler is given the prompt without its command.

    An editor may attach the open file to every prompt, so an attachment alone is no message and no choice of files.
    """

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._query = chat.worker.query
        self._transcript = chat.client.transcript
        self.handlers: dict[ChatCommand, Callable[[Prompt], Awaitable[None]]] = {
            ChatCommand.ASK: partial(self._switch_mode, "ask"),
            ChatCommand.PLAN: partial(self._switch_mode, "plan"),
            ChatCommand.EDIT: partial(self._switch_mode, "edit"),
            ChatCommand.FIX: self._fix,
            ChatCommand.DIFF: self._show_diff,
            ChatCommand.ACCEPT: self._accept,
            ChatCommand.REJECT: self._reject,
            ChatCommand.UNDO: self._undo,
            ChatCommand.COMMIT: self._commit,
            ChatCommand.CONTINUE: lambda _: chat.perform(requests.Resume()),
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
            ChatCommand.SHELL: lambda given: chat.run(requests.RunCommand(given.typed)),
        }

    async def carry_out(self, prompt: Prompt) -> None:
        if not (parsed := parse_chat_command(prompt.typed)):
            await self._say(prompt)
            return
        command, typed = parsed
        self._transcript.tell(await self._query(queries.describe_name_clash, self._chat.root, command))
        _, text = parse_chat_command(prompt.text) or (command, prompt.text)
        await self.handlers[command](replace(prompt, text=text, typed=typed))

    async def _say(self, given: Prompt) -> None:
        if answer := await self._chat.session.read_answer(given.text):  # the question was asked before a restart
            await self._chat.perform(requests.Resume(answer))
        else:
            await self._chat.perform(requests.Chat(given.text, self._chat.mode))

    async def _switch_mode(self, mode: Mode, given: Prompt) -> None:
        self._chat.set_mode(mode)
        if given.typed:
            await self._chat.perform(requests.Chat(given.text, mode))
        else:
            self._transcript.tell(f"The mode is now {mode}.")

    async def _fix(self, given: Prompt) -> None:
        await self._chat.begin_conversation()
        tests = given.typed.split() or filter(self._holds_tests, given.attached)
        await self._chat.perform(requests.Fix(tuple(tests)))

    def _holds_tests(self, path: str) -> bool:
        return is_test_code(f"{path}/__init__.py") if (self._chat.root / path).is_dir() else is_test_file(path)

    async def _show_diff(self, given: Prompt) -> None:
        proposal, draft = await self._chat.session.waiting_proposal(), await self._chat.session.draft_so_far()
        is_busy = self._chat.is_running or self._chat.is_offering
        if proposal and (proposal.draft == draft or not draft) and not is_busy:
            await self._chat.offer(proposal)
        elif draft:
            self._chat.show_draft(draft, "The draft so far")
            self._transcript.tell("This is the draft so far, and your files are unchanged.")
        else:
            self._transcript.tell("The draft has no changes.")

    async def _accept(self, given: Prompt) -> None:
        if not (proposal := await self._chat.session.waiting_proposal()):
            raise NoProposalError("No proposal is waiting.")
        if given.typed:
            await self._chat.accept(proposal, choose_files(proposal.draft, given.typed))
        elif given.attached and len(proposal.draft) > 1:
            self._transcript.tell(
                "This is the whole proposal. To apply only some files, type their names after /accept."
            )
            await self._chat.offer(proposal)
        else:
            await self._chat.accept(proposal, proposal.draft)

    async def _reject(self, given: Prompt) -> None:
        await self._chat.session.reject()
        self._transcript.tell("Dropped.")
        if given.typed:
            await self._say(given)

    async def _undo(self, given: Prompt) -> None:
        self._transcript.tell(f"Undone in {format_list((await self._chat.run_aside(requests.Undo())).draft)}.")

    async def _commit(self, given: Prompt) -> None:
        self._transcript.tell_as_written(str(await self._chat.run_aside(requests.Commit(message=given.typed))))

    async def _unqueue(self, given: Prompt) -> None:
        text = await self._chat.session.unqueue()
        self._transcript.say(f"Taken back:\n{block(text)}" if text else "No message is queued.")

    async def _rewind(self, given: Prompt) -> None:
        check_can_rewind(points := self._chat.session.conversation.rewind_points)
        if not given.typed:
            self._list((f"/rewind {point.number}", point.title) for point in points)
            return
        rewound = await self._chat.run(requests.Rewind(parse_message_number(given.typed)))
        self._chat.set_mode(rewound.mode)
        self._transcript.tell(rewound.remark)
        self._transcript.say(f"Taken back:\n{block(rewound.text)}" if rewound.text else "")
        self._chat.say_what_is_left()

    async def _choose_model(self, given: Prompt) -> None:
        if given.typed:
            self._transcript.say(f"The model is now {span(await self._chat.set_model(given.typed))}.")
            return
        settings = await self._query(queries.effective_settings, self._chat.root, self._chat.overrides)
        models = await self._query(queries.list_models, settings)
        self._list((f"/model {each.name}", ", ".join(filter(None, (each.short_name, each.remark)))) for each in models)

    async def _show_cost(self, given: Prompt) -> None:
        self._transcript.tell(describe_cost(self._chat.session.conversation.usage))

    async def _show_context(self, given: Prompt) -> None:
        self._transcript.say(await self._chat.session.describe_context())

    async def _compact(self, given: Prompt) -> None:
        self._transcript.tell(await self._chat.run(requests.Compact(given.typed)))

    async def _open_conversation(self, given: Prompt) -> None:
        chat = self._chat
        if given.typed:
            await chat.switch_to(await RemoteSession.reopen(chat.worker, chat.client, given.typed))
            self._transcript.replay(await chat.recall(chat.session.conversation.id))
            chat.set_mode(request.mode if (request := chat.session.conversation.request) else chat.mode)
            chat.say_what_is_left()
            return
        latest = await self._query(queries.list_conversations, chat.root, MOST_CONVERSATIONS)
        if not (others := [each for each in latest if each.id != chat.session.conversation.id]):
            raise SetupError("unknown-conversation", "There is no other conversation about this project.")
        self._list((f"/resume {each.id}", f"{each.title} ({each.state})") for each in others)

    async def _begin_conversation(self, given: Prompt) -> None:
        await self._chat.begin_conversation()
        self._transcript.tell("This is a new conversation.")
        if given.typed:
            await self._say(given)

    async def _show_help(self, given: Prompt) -> None:
        descriptions = await self._query(queries.list_help, self._chat.root)
        del descriptions[ChatCommand.QUIT]
        self._transcript.say(help_in_markdown(descriptions))

    async def _quit(self, given: Prompt) -> None:
        self._transcript.tell("Close this chat in the editor. The conversation is kept.")

    def _list(self, rows: Iterable[tuple[str, str]]) -> None:
        """Show commands to choose from, each with what it stands for."""
        lines = (f"- {span(command)} {plain(truncate_middle(about, _LONGEST_TITLE))}" for command, about in rows)
        self._transcript.say("\n".join(line.rstrip() for line in lines))
