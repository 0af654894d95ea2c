"""Offering the command that brings the user's own environment up to date with an accepted proposal."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from proofmend.cli.questions import YES
from proofmend.cli.screen import Screen
from proofmend.core.command_lines import join_words
from proofmend.core.events import UpdateCommandOffered


def offer_update(screen: Screen, offer: UpdateCommandOffered, ask: Callable[[str], str | None] | None) -> None:
    """Show the command. If there is someone to `ask` and they agree, run it in their terminal, with no sandbox."""
    command = join_words(offer.command)
    where = "" if Path(offer.folder) == Path.cwd() else f" in {offer.folder}"
    screen.prose(f"Your own environment needs the new packages. This installs them{where}:")
    screen.line((f"  {command}", "cyan"))
    if not ask:
        return
    try:
        if (ask("Run it now, outside the sandbox? [y/N]") or "").lower() not in YES:
            screen.hint("Not run.")
            return
        status = subprocess.run(offer.command, cwd=offer.folder, stdout=sys.stdout, stderr=sys.stderr).returncode
    except OSError as error:
        problem = f"could not be run ({error.strerror})"
    except KeyboardInterrupt:
        problem = "was stopped"
    else:
        if not status:
            screen.line(("Your environment is up to date.", "green"))
            return
        problem = f"ended with exit status {status}"
    screen.prose((f"The command {problem}. The change is applied, so you only need to run it again.", "yellow"))
