"""The `undo` command."""

from argparse import Namespace

from proofmend.cli.inputs import root_of
from proofmend.cli.outcome import show_diff
from proofmend.cli.screen import print_json
from proofmend.cli.terminal import Terminal
from proofmend.core.settings import Settings
from proofmend.core.text import format_list
from proofmend.session_api.json_output import to_json
from proofmend.session_api.requests import Undo
from proofmend.session_api.results import TaskResult
from proofmend.workspace.diff import unified_diff


def run_undo(arguments: Namespace) -> int:
    terminal = Terminal(arguments.quiet, arguments.json).open(root_of(arguments.repo), Settings(), is_logged=False)
    undone = terminal.run(Undo(arguments.id, arguments.dry_run))
    draft = undone.draft
    if arguments.json:
        record = to_json(terminal.session.turn, TaskResult(), applied=not arguments.dry_run)
        print_json({**record, "id": undone.proposal.partition(".")[0], "diff": unified_diff(draft)})
    else:
        show_diff(terminal.screen, unified_diff(draft))
        said = ("Not undone.", "dim") if arguments.dry_run else (f"Undone in {format_list(draft)}.", "green")
        terminal.screen.line("\n", said)
    return 0
