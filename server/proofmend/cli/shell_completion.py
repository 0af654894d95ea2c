"""The `completion` command, which prints a script that lets a shell complete our commands and options."""

import sys
from argparse import ArgumentParser, Namespace
from typing import get_args

import shtab

from proofmend.cli.arguments import parser
from proofmend.cli.streams import write
from proofmend.core.settings import Effort, Settings

_COMPLETERS = {"FILE": shtab.FILE, "TEST": shtab.FILE, "EXE": shtab.FILE, "DIR": shtab.DIRECTORY}
_CHOICES = {"sandbox": get_args(Settings.model_fields["sandbox"].annotation), "effort": get_args(Effort)}
"""The parser leaves these values for the settings to check."""


def run_completion(arguments: Namespace) -> int:
    _mark_values(top := parser())
    write(sys.stdout, shtab.complete(top, arguments.shell))
    return 0


def _mark_values(command: ArgumentParser) -> None:
    """Tell shtab what the arguments of this command, and of its subcommands, can be."""
    for action in command._actions:
        if isinstance(action.choices, dict):
            for subcommand in action.choices.values():
                _mark_values(subcommand)
        elif action.metavar in _COMPLETERS:
            vars(action)["complete"] = _COMPLETERS[str(action.metavar)]
        elif action.dest in _CHOICES:
            action.choices = _CHOICES[action.dest]
