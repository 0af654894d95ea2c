"""Telling the user, and their program, why a command has stopped."""

import sys
import traceback
from contextlib import suppress

from proofmend.cli.screen import Screen, print_json
from proofmend.core.errors import CancelledByUserError, ProofmendError, SetupError
from proofmend.core.internal_errors import as_proofmend_error
from proofmend.session_api.json_output import to_json
from proofmend.session_api.results import TaskResult


def to_proofmend_error(error: BaseException) -> ProofmendError:
    """Convert an error from outside a turn, where nothing is logged and it is not known whether files have changed."""
    if isinstance(error, KeyboardInterrupt):
        return CancelledByUserError("")
    trace = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    return as_proofmend_error(error, f"Please report it, with this:\n{trace}")


def report_error(error: ProofmendError, as_json: bool = False) -> int:
    """Show the error on stderr, and also as JSON on stdout if that is wanted. Return the exit status."""
    with suppress(SetupError):  # its own output cannot be written either
        screen = Screen(sys.stderr)
        screen.prose(("" if error.code == "cancelled" else "error: ", "bold red"), error.message)
        if error.next_step:
            screen.line(error.next_step)
    if as_json:
        with suppress(SetupError):
            print_json(to_json(None, TaskResult(), error=error))
    return error.exit_status
