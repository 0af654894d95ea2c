"""The `chat` command: a conversation at the terminal, with its slash commands."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from textwrap import shorten

from proofmend.cli.accepted import terminal_for_git
from proofmend.cli.errors import to_proofmend_error
from proofmend.cli.inputs import read_message, root_of, settings_of
from proofmend.cli.prompt import Prompt
from proofmend.cli.terminal import Terminal
from proofmend.core.errors import CancelledByUserError, NoProposalError, ProofmendError, SetupError
from proofmend.core.events import Mode
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.settings import Settings
from proofmend.core.text import format_list, truncate_middle
from proofmend.session import queries
from proofmend.session_api.requests import Chat, Commit, Fix, Request, Resume, Undo
from proofmend.session_api.results import Proposal, TaskResult

_ANSWERS = {"y": "/accept", "yes": "/accept", "n": "/reject", "no": "/reject"}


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
        self.commands: dict[str, tuple[Callable[[str], None], str]] = {
            "/ask": (partial(self._switch_mode, "ask"), "answer questions, and change nothing"),
            "/plan": (partial(self._switch_mode, "plan"), "make a plan for you to approve, and then carry it out"),
            "/edit": (partial(self._switch_mode, "edit"), "make changes, and propose them"),
            "/fix": (self._fix, "fix the failing tests, or those named, in a new conversation"),
            "/diff": (self._show_diff, "show the proposal again"),
            "/accept": (self._accept, "apply the proposal"),
            "/reject": (self._reject, "drop the proposal, or the edits of unfinished work"),
            "/undo": (self._undo, "take back the last proposal that was applied"),
            "/commit": (self._commit, "commit the last proposal that was applied, and none of your other changes"),
            "/continue": (lambda _: self._perform(Resume()), "go on with work that was cut off"),
            "/model": (self._choose_model, "show the model, or name another"),
            "/cost": (self._show_cost, "show what this conversation has cost"),
            "/new": (self._begin_conversation, "begin a new conversation"),
            "/help": (self._show_help, "list these"),
            "/quit": (self._quit, "leave; so does Ctrl-D"),
        }

    def run(self, first: Request[TaskResult] | None) -> int:
        terminal = self._terminal
        prompt = Prompt(terminal.root, self._describe_commands)
        terminal.is_chat = True
        self._greet()
        if first:
            self._run_and_show_errors(partial(self._perform, first))
        while not (self._is_over or terminal.is_told_to_end) and (line := prompt.read(self._mode)) is not None:
            if line.strip():
                self._run_and_show_errors(partial(self._dispatch, line.strip()))
        if terminal.session.conversation.request:
            self._screen.hint(f"`proofmend resume {terminal.session.conversation.id}` takes this up again.")
        return CancelledByUserError.exit_status if terminal.is_told_to_end else 0

    def _describe_commands(self) -> dict[str, str]:
        """Return what each command does. The files are read afresh, since a skill may have been written just now."""
        ours = {name: about for name, (_, about) in self.commands.items()}
        others = queries.list_slash_commands(self._terminal.root)
        return ours | {command.name: command.description for command in others if command.name not in ours}

    def _greet(self) -> None:
        turn, conversation = self._terminal.session.turn, self._terminal.session.conversation
        model = turn.model or "no model"
        self._screen.line((conversation.root.name, "bold"), f" with {model}, up to ${turn.max_cost:g} a message.")
        self._screen.hint("@ mentions a file or a symbol, /help lists the commands, and Ctrl-C stops the work.")
        for request in conversation.messages[-3:]:
            self._screen.prose(("you: ", "bold cyan"), (truncate_middle(" ".join(request.split()), 300), "dim"))

    def _run_and_show_errors(self, action: Callable[[], None]) -> None:
        try:
            action()
        except (ProofmendError, KeyboardInterrupt) as error:
            self._terminal.report_error(to_proofmend_error(error))

    def _dispatch(self, line: str) -> None:
        self._terminal.begin_turn()
        # A bare "yes" could as well answer something that the model has just asked.
        if self._just_proposed:
            line, self._just_proposed = _ANSWERS.get(line.lower(), line), False
        if (match := queries.SLASH_COMMAND.fullmatch(line)) and match[1] in self.commands:
            self.commands[match[1]][0](match[2] or "")
        elif match and match[1] not in self._describe_commands():
            raise SetupError("bad-arguments", f"There is no command {match[1]}.", "/help lists them.")
        else:
            self._say(line)

    def _say(self, text: str) -> None:
        self._perform(Chat(text, self._mode))

    def _perform(self, request: Request[TaskResult]) -> None:
        terminal = self._terminal
        result = terminal.run(request)
        if latest := terminal.session.conversation.request:
            self._mode = latest.mode  # an approved plan leads on to editing
        is_unchanged = bool(result.proposal and result.summary)
        terminal.report(TaskResult(summary=result.summary) if is_unchanged else result)
        is_waiting = terminal.session.conversation.proposal_status == ProposalStatus.WAITING
        if result.proposal and result.proposal.is_worth_offering and is_waiting:
            self._just_proposed = not is_unchanged
            self._screen.hint("/accept applies the proposal and /reject drops it; or say what to change.")

    def _switch_mode(self, mode: Mode, text: str) -> None:
        self._mode = mode
        if text:
            self._say(text)

    def _fix(self, tests: str) -> None:
        self._begin_conversation()
        self._perform(Fix(tuple(tests.split())))

    def _begin_conversation(self, _: str = "") -> None:
        self._terminal.open(self._terminal.root, self._terminal.overrides)

    def _get_waiting_proposal(self) -> Proposal:
        if not (proposal := self._terminal.session.waiting_proposal()):
            raise NoProposalError("No proposal is waiting.")
        return proposal

    def _show_diff(self, _: str) -> None:
        proposal, self._just_proposed = self._get_waiting_proposal(), True
        self._terminal.report(TaskResult(proposal.verdict, proposal))

    def _accept(self, _: str) -> None:
        self._terminal.report_applied(self._terminal.accept(self._get_waiting_proposal()))

    def _reject(self, reason: str) -> None:
        self._terminal.session.reject()
        self._screen.hint("Dropped.")
        if reason:
            self._say(reason)

    def _undo(self, _: str) -> None:
        draft = self._terminal.run(Undo()).draft
        self._screen.line((f"Undone in {format_list(draft)}.", "green"))

    def _commit(self, message: str) -> None:
        git = terminal_for_git(self._terminal.root)
        try:
            self._screen.prose((str(git.run(Commit(message=message))), "green"))
        finally:
            self._terminal.is_told_to_end |= git.is_told_to_end

    def _choose_model(self, name: str) -> None:
        if name:
            queries.check_model(overrides := self._terminal.overrides.overlaid(Settings(model=name)))
            self._terminal.overrides = overrides
        self._screen.line(name or self._terminal.session.turn.model or "There is no model.")

    def _show_cost(self, _: str) -> None:
        self._screen.line(str(self._terminal.session.conversation.usage))

    def _show_help(self, _: str) -> None:
        descriptions = self._describe_commands()
        width = max(map(len, descriptions)) + 1
        for name, about in descriptions.items():
            self._screen.line((name.ljust(width), "cyan"), shorten(about, 100, placeholder="..."))
        self._screen.hint("A mode, /reject or /commit can be followed by a message. Alt-Enter begins a new line.")

    def _quit(self, _: str) -> None:
        self._is_over = True
