"""Showing long output in the user's pager."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable

from proofmend.cli.screen import Screen
from proofmend.cli.streams import write


def render(screen: Screen, show: Callable[[], None]) -> str:
    """Return what `show` would print on the screen, with its colours."""
    with screen.console.capture() as capture:
        show()
    return capture.get()


def needs_pager(screen: Screen, rendered: str) -> bool:
    console = screen.console
    can_page = sys.stdin.isatty() and console.file.isatty() and not (console.is_dumb_terminal or console.legacy_windows)
    return can_page and rendered.count("\n") >= console.height and bool(_find_pager())


def run_pager(rendered: str) -> None:
    """Show the text, and wait until the user has closed it. If the pager cannot be run, the text is printed."""
    data = rendered.encode(sys.stdout.encoding, "backslashreplace")
    environment = {"LESS": "FRX"} | os.environ
    environment["LESS"] += " -R"  # or the user's own options would have it spell out the colours
    done = subprocess.run(_find_pager(), shell=True, input=data, stdout=sys.stdout, env=environment)
    if done.returncode in (126, 127):  # the shell could not start it
        write(sys.stdout, rendered)


def _find_pager() -> str:
    return os.environ.get("PAGER", "less" if shutil.which("less") else "")
