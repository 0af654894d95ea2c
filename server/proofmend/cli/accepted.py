"""The commands that act on an accepted proposal: `commit`, `pr` and `undo`."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from proofmend.cli.inputs import root_of
from proofmend.cli.results import show_diff
from proofmend.cli.screen import print_json
from proofmend.cli.terminal import Terminal
from proofmend.core.errors import CancelledByUserError, SetupError
from proofmend.core.settings import Settings
from proofmend.core.text import format_list
from proofmend.session_api.json_output import to_json
from proofmend.session_api.requests import Commit, OpenPullRequest, Request, Undo
from proofmend.session_api.results import Published, TaskResult
from proofmend.workspace.diff import unified_diff


def run_commit(arguments: Namespace) -> int:
    terminal = terminal_for_git(root_of(arguments.repo), arguments.json)
    return _publish(terminal, _commit_request(terminal, arguments, arguments.checkpoint), arguments)


def run_pr(arguments: Namespace) -> int:
    terminal = terminal_for_git(root_of(arguments.repo), arguments.json)
    terminal.confirms_all = arguments.yes
    commit = _commit_request(terminal, arguments, checkpoint=True)
    return _publish(terminal, OpenPullRequest(commit, arguments.remote, arguments.base, arguments.draft), arguments)


def terminal_for_git(root: Path, as_json: bool = False) -> Terminal:
    """Return a terminal for git's work. It is quiet, since a spinner would draw over a question for a passphrase."""
    return Terminal(quiet=True, as_json=as_json).open(root, Settings(), is_logged=False)


def _commit_request(terminal: Terminal, arguments: Namespace, checkpoint: bool) -> Commit:
    commit = Commit(arguments.id, arguments.branch, checkpoint, arguments.message, arguments.verify, arguments.dry_run)
    if not arguments.edit:
        return commit
    if not terminal.has_user:
        raise SetupError("bad-arguments", "--edit needs a terminal, and no --json.", "Give the message with -m.")
    terminal.use_input_line()
    planned = terminal.run(replace(commit, dry_run=True))
    message = edit_message(terminal, planned)
    terminal.input_line = None  # git may have to ask for a passphrase
    return replace(commit, message=message)


def edit_message(terminal: Terminal, planned: Published) -> str:
    """Let the user edit a planned commit's message. With no input line, they can only replace its subject."""
    terminal.screen.hint(f"On {planned.branch}: {format_list(planned.draft, 8)}")
    message = None
    with suppress(KeyboardInterrupt):
        if terminal.input_line:
            terminal.screen.prose(("Edit the message. Enter commits, and Ctrl-C does not.", "bold"))
            message = terminal.input_line.ask(planned.message)
        elif (subject := terminal.screen.ask(f'Type a subject, or Enter for "{planned.subject}":')) is not None:
            message = (subject or planned.subject) + planned.message.removeprefix(planned.subject)
    if not (message and message.strip()):
        raise CancelledByUserError("Nothing was committed.")
    return message.strip()


def _publish(terminal: Terminal, request: Request[Published], arguments: Namespace) -> int:
    published, screen = terminal.run(request), terminal.screen
    if arguments.json:
        print_json({**to_json(terminal.session.turn, TaskResult(published.verdict)), **published.to_json()})
    elif arguments.dry_run:
        screen.line((f"On {published.branch}:\n\n", "dim"), published.message)
        show_diff(screen, unified_diff(published.draft))
        screen.hint("\nNot committed.")
    else:
        screen.prose((str(published), "green"))
    return 0


def run_undo(arguments: Namespace) -> int:
    terminal = Terminal(arguments.quiet, arguments.json).open(root_of(arguments.repo), Settings(), is_logged=False)
    undone = terminal.run(Undo(arguments.id, arguments.dry_run))
    draft = undone.draft
    if arguments.json:
        record = to_json(terminal.session.turn, TaskResult(), applied=not arguments.dry_run)
        print_json({**record, "id": undone.proposal.partition(".")[0], "diff": unified_diff(draft)})
    else:
        show_diff(terminal.screen, unified_diff(draft))
        ending = (
            ("This is a dry run, so nothing was undone.", "dim")
            if arguments.dry_run
            else (f"Undone in {format_list(draft)}.", "green")
        )
        terminal.screen.line("\n", ending)
    return 0
