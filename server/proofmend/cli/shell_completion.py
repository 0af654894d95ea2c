"""The `completion` command, which prints a script that lets a shell complete our commands and options."""

import sys
from argparse import ArgumentParser, Namespace

import shtab

from proofmend.cli.arguments import parser
from proofmend.cli.streams import write

_COMPLETERS = {"FILE": shtab.FILE, "TEST": shtab.FILE, "EXE": shtab.FILE, "DIR": shtab.DIRECTORY}


def run_completion(arguments: Namespace) -> int:
    _mark_paths(top := parser())
    write(sys.stdout, shtab.complete(top, arguments.shell))
    return 0


def _mark_paths(command: ArgumentParser) -> None:
    """Tell shtab which arguments of this command, and of its subcommands, are paths."""
    for action in command._actions:
        if isinstance(action.choices, dict):
            for subcommand in action.choices.values():
                _mark_paths(subcommand)
        elif action.metavar in _COMPLETERS:
            vars(action)["complete"] = _COMPLETERS[str(action.metavar)]
