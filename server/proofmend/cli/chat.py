"""The `chat` command: a conversation at the terminal, with its slash commands."""

import re
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from proofmend.cli import chat_lists
from proofmend.cli.accepted import edit_message, terminal_for_git
from proofmend.cli.errors import to_proofmend_error
from proofmend.cli.inputs import read_message, root_of, settings_of
from proofmend.cli.questions import BEGUN_EARLIER, DIFF, NO, PICK, YES
from proofmend.cli.results import show_diff, show_files, show_proposal, show_proposal_verdict
from proofmend.cli.review import pick_changes
from proofmend.cli.terminal import Terminal
from proofmend.core.errors import CancelledByUserError, NoProposalError, ProofmendError, SetupError
from proofmend.core.events import Mode
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.settings import Settings
from proofmend.core.text import format_list
from proofmend.session import queries
from proofmend.session.session import Session
from proofmend.session_api import requests
from proofmend.session_api.chat_commands import (
    ChatCommand,
    choose_files,
    describe_cost,
    parse_chat_command,
    parse_message_number,
)
from proofmend.session_api.requests import Chat, Commit, Request, Resume
from proofmend.session_api.results import TaskResult
from proofmend.workspace.diff import unified_diff

_MEANINGS = {YES: "/accept", NO: "/reject", DIFF: "/diff", PICK: "/accept -p"}
_ANSWERS = {word: command for words, command in _MEANINGS.items() for word in words}
_PICK_OPTION = re.compile(r"(?:^|\s)(?:-p|--pick|--patch)(?=\s|$)")


def run_chat(arguments: Namespace) -> int:
    terminal = Terminal(arguments.quiet, as_json=False).open(root_of(arguments.repo), settings_of(arguments))
    queries.check_has_model(model := terminal.session.turn.model)
    queries.check_model(Settings(model=model))
    mode: Mode = arguments.mode or "edit"
    words = read_message(arguments.words)
    return ChatLoop(terminal, mode).run(Chat(words, mode) if words else None)


class ChatLoop:
    """Reads the user's messages one at a time, and runs each as a request or as one of the chat's own commands."""

    def __init__(self, terminal: Terminal, mode: Mode) -> None:
        self._terminal = terminal
        self._screen = terminal.screen
        self._mode = mode
        self._is_over = self._just_proposed = False
        self.commands: dict[ChatCommand, Callable[[str], None]] = {
            ChatCommand.ASK: partial(self._switch_mode, "ask"),
            ChatCommand.PLAN: partial(self._switch_mode, "plan"),
            ChatCommand.EDIT: partial(self._switch_mode, "edit"),
            ChatCommand.FIX: self._fix,
            ChatCommand.DIFF: self._show_diff,
            ChatCommand.ACCEPT: self._accept,
            ChatCommand.REJECT: self._reject,
            ChatCommand.UNDO: self._undo,
            ChatCommand.COMMIT: self._commit,
            ChatCommand.CONTINUE: lambda _: self._perform(Resume()),
            ChatCommand.UNQUEUE: self._unqueue,
            ChatCommand.REWIND: self._rewind,
            ChatCommand.MODEL: self._choose_model,
            ChatCommand.COST: lambda _: self._screen.line(describe_cost(self._session.conversation.usage)),
            ChatCommand.CONTEXT: lambda _: self._screen.markdown(self._session.describe_context()),
            ChatCommand.COMPACT: lambda focus: self._screen.prose(terminal.run(requests.Compact(focus))),
            ChatCommand.RESUME: self._open_conversation,
            ChatCommand.NEW: self._clear,
            ChatCommand.CLEAR: self._clear,
            ChatCommand.HELP: lambda _: chat_lists.show_help(self._screen, terminal.root),
            ChatCommand.QUIT: self._quit,
            ChatCommand.SHELL: lambda command: terminal.run(requests.RunCommand(command)),
        }

    @property
    def _session(self) -> Session:
        return self._terminal.session

    def run(self, first: Request[TaskResult] | None) -> int:
        terminal = self._terminal
        terminal.is_chat = True
        terminal.handle_command = self._handle_during_turn
        terminal.use_input_line()
        self._greet()
        with terminal.keeping_environments():
            if first:
                self._run_and_show_errors(partial(self._perform, first))
            while not (self._is_over or terminal.is_told_to_end) and (line := self._read_line()) is not None:
                if line.strip():
                    self._run_and_show_errors(partial(self._dispatch, line.strip()))
        if self._session.conversation.request:
            self._screen.hint(f"`proofmend resume {self._session.conversation.id}` continues this conversation.")
        return CancelledByUserError.exit_status if terminal.is_told_to_end else 0

    def _read_line(self) -> str | None:
        """Return the next message, or None at the end of the input. From a pipe, each line is a message."""
        if not (input_line := self._terminal.input_line):
            if sys.stdin.isatty() and sys.stdout.isatty():
                return self._screen.ask(f"\n{self._mode}>")
            return sys.stdin.buffer.readline().decode(errors="replace") or None
        self._screen.line()
        try:
            entered = input_line.read(f"{self._mode}> ")
        except KeyboardInterrupt:
            self._screen.hint("The Up key brings back a cleared line, and Ctrl-D leaves.")
            return ""
        if entered and entered.was_begun_earlier and self._just_proposed and entered.text.strip().lower() in YES + NO:
            self._screen.hint(BEGUN_EARLIER)
            return ""
        return entered.text if entered else None

    def _greet(self) -> None:
        turn, conversation = self._session.turn, self._session.conversation
        model = turn.model or "no model"
        self._screen.line((conversation.root.name, "bold"), f" with {model}, up to ${turn.max_cost:g} a message.")
        self._screen.hint("@ mentions a file or a symbol, /help lists the commands, and Ctrl-C stops the work.")
        chat_lists.show_recap(self._screen, conversation)

    def _run_and_show_errors(self, action: Callable[[], None]) -> None:
        queued_before = self._session.conversation.queued
        try:
            action()
            self._terminal.offer_updates()
            if set(self._session.conversation.queued) - set(queued_before):  # typed during a command, such as /compact
                self._terminal.begin_turn()
                self._perform(Resume())
        except (ProofmendError, KeyboardInterrupt) as error:
            self._terminal.report_error(to_proofmend_error(error))
            self._show_queued()
            self._terminal.offer_updates()

    def _show_queued(self) -> None:
        if queued := self._session.conversation.queued:
            chat_lists.show_queued(self._screen, queued)
            self._screen.hint("It goes with your next message or /continue; /unqueue takes it back.")

    def _dispatch(self, line: str) -> None:
        self._terminal.begin_turn()
        # A bare "yes" could as well answer something that the model has just asked.
        if self._just_proposed:
            line, self._just_proposed = _ANSWERS.get(line.lower(), line), False
        if parsed := parse_chat_command(line):
            self._run_command(*parsed)
        else:
            self._say(line)

    def _run_command(self, command: ChatCommand, words: str) -> None:
        if clash := queries.describe_name_clash(self._terminal.root, command):
            self._screen.prose((clash, "yellow"))
        self.commands[command](words)

    def _handle_during_turn(self, line: str) -> bool | None:
        if not (parsed := parse_chat_command(line)):
            return None
        command, rest = parsed
        if command.works_during_a_turn:
            self._screen.line(("\n> ", "bold cyan"), line)
            self._run_command(command, rest)
        else:
            name = "A shell command" if command == ChatCommand.SHELL else command
            self._screen.prose((f"{name} has to wait until the work has ended. Ctrl-C stops it.", "yellow"))
        return command.works_during_a_turn

    def _say(self, text: str) -> None:
        self._perform(Chat(text, self._mode))

    def _perform(self, request: Request[TaskResult]) -> None:
        """Run a request, and then whatever was queued too late for it."""
        terminal = self._terminal
        while True:
            result = terminal.run(request)
            if latest := self._session.conversation.request:
                self._mode = latest.mode  # an approved plan leads on to editing
            is_unchanged = bool(result.proposal and result.summary)
            terminal.report(TaskResult(summary=result.summary) if is_unchanged else result, terminal.show_if_short)
            if terminal.is_told_to_end or not (queued := self._session.conversation.queued):
                break
            chat_lists.show_sent(self._screen, queued)
            terminal.begin_turn()
            request = Resume()
        is_waiting = self._session.conversation.proposal_status == ProposalStatus.WAITING
        self._just_proposed = False
        if result.proposal and result.proposal.is_worth_offering and is_waiting:
            self._offer_answers(is_new=not is_unchanged)

    def _offer_answers(self, is_new: bool) -> None:
        self._just_proposed = is_new
        if is_new and self._terminal.input_line:
            self._screen.prose(("Apply it? [y]es / [n]o / [d]iff / [p]ick parts, or say what to change.", "bold"))
        else:
            self._screen.hint("/accept applies the proposal and /reject drops it; or say what to change.")

    def _switch_mode(self, mode: Mode, text: str) -> None:
        self._mode = mode
        if text:
            self._say(text)

    def _fix(self, tests: str) -> None:
        self._terminal.open(self._terminal.root, self._terminal.overrides)
        self._perform(requests.Fix(tuple(tests.split())))

    def _clear(self, _: str) -> None:
        earlier = self._session.conversation
        self._terminal.open(self._terminal.root, self._terminal.overrides)
        way_back = f" /resume {earlier.id[-4:]} goes back to the last one." if earlier.request else ""
        self._screen.hint(f"This is a new conversation.{way_back}")

    def _open_conversation(self, wanted: str) -> None:
        terminal = self._terminal
        if not (wanted := wanted or chat_lists.pick_conversation(terminal)):
            return
        session = Session.reopen(terminal, wanted)
        conversation = session.conversation
        if conversation.root != terminal.root:
            message = f"That conversation is about {conversation.root}."
            raise SetupError("bad-project", message, f"`proofmend resume {conversation.id}` opens it.")
        terminal.session = session
        terminal.begin_turn()
        self._mode = conversation.request.mode if conversation.request else self._mode
        chat_lists.show_recap(self._screen, conversation)
        if proposal := session.waiting_proposal():
            terminal.report(TaskResult(proposal.verdict, proposal), terminal.show_if_short)
        elif conversation.last_words:
            self._screen.markdown(conversation.last_words)
        if conversation.queued or conversation.is_unfinished:
            self._screen.hint("/continue goes on with it.")
        if proposal:
            self._offer_answers(is_new=not conversation.is_unfinished)

    def _show_diff(self, _: str) -> None:
        screen, draft = self._screen, self._session.draft_so_far()
        proposal = self._session.waiting_proposal()
        if proposal and (proposal.draft == draft or not draft):
            show_proposal(screen, proposal, self._terminal.page, on_screen=[proposal.summary])
            screen.line()
            show_proposal_verdict(screen, proposal)
            if not self._terminal.is_taking_input:
                self._offer_answers(is_new=True)
        elif draft:
            self._terminal.page(lambda: show_diff(screen, unified_diff(draft)))
            screen.line()
            show_files(screen, draft)
            screen.hint("This is the draft so far. It has no verdict yet, and your files are unchanged.")
        else:
            screen.hint("The draft has no changes.")

    def _accept(self, words: str) -> None:
        if not (proposal := self._session.waiting_proposal()):
            raise NoProposalError("No proposal is waiting.")
        names, wants_to_pick = _PICK_OPTION.subn("", words)
        part = choose_files(proposal.draft, names.strip()) if names.strip() else proposal.draft
        if wants_to_pick and not self._terminal.has_user:
            raise SetupError("bad-arguments", "Picking parts needs a terminal.", "Name the files to apply.")
        if wants_to_pick and not (part := pick_changes(self._terminal, part)):
            self._screen.hint("Nothing was applied.")
            self._offer_answers(is_new=True)
        else:
            self._terminal.report_applied(self._terminal.accept(proposal, part))

    def _reject(self, reason: str) -> None:
        self._session.reject()
        self._screen.hint("Dropped.")
        if reason:
            self._say(reason)

    def _undo(self, _: str) -> None:
        draft = self._terminal.run(requests.Undo()).draft
        self._screen.prose((f"Undone in {format_list(draft)}.", "green"))

    def _commit(self, message: str) -> None:
        git = terminal_for_git(self._terminal.root)
        try:
            if not message and self._terminal.has_user:
                message = edit_message(self._terminal, git.run(Commit(dry_run=True)))
            self._screen.prose((str(git.run(Commit(message=message))), "green"))
        finally:
            self._terminal.is_told_to_end |= git.is_told_to_end

    def _unqueue(self, _: str) -> None:
        if text := self._session.unqueue():
            self._give_back(text)
        else:
            self._screen.hint("No message is queued.")

    def _rewind(self, number: str) -> None:
        if not (number := number or chat_lists.pick_message(self._terminal)):
            return
        rewound = self._terminal.run(requests.Rewind(parse_message_number(number)))
        self._mode = rewound.mode
        self._screen.prose(rewound.remark)
        if self._session.waiting_proposal():
            self._offer_answers(is_new=False)
        self._show_queued()
        self._give_back(rewound.text)

    def _give_back(self, text: str) -> None:
        if self._terminal.input_line:
            self._terminal.input_line.put(text)
        elif text:
            self._screen.prose(("Taken back: ", "dim"), text)

    def _choose_model(self, name: str) -> None:
        if name := name or chat_lists.pick_model(self._terminal):
            model = queries.resolve_model(name)
            self._terminal.overrides = self._terminal.overrides.overlaid(Settings(model=model))
            self._screen.line(f"The model is now {model}.")

    def _quit(self, _: str) -> None:
        self._is_over = True
