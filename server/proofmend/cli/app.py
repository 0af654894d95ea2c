"""The `proofmend` command. Each command imports only what it needs, so that all of them start quickly."""

import gc
import os
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from proofmend.cli.arguments import parse, parser
from proofmend.cli.streams import write
from proofmend.core.errors import SetupError


def main() -> None:
    # Most objects here are the libraries' own and never garbage. Searching them takes a quarter of the time to import.
    gc.set_threshold(200_000)
    # While a thread loads a model's SDK, the loop waits this long after each system call. The default is 5 ms.
    sys.setswitchinterval(0.0002)
    if sys.platform == "win32":  # or a git.exe in the project, which may be a stranger's, would be run for git
        os.environ["NoDefaultCurrentDirectoryInExePath"] = "1"  # noqa: SIM112
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed before we started
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(argv: Sequence[str]) -> int:
    """Run the command that `argv` names, report any error, and return the exit status."""
    try:
        return _run(argv)
    except (Exception, KeyboardInterrupt) as error:
        from proofmend.cli.errors import report_error, to_proofmend_error

        return report_error(to_proofmend_error(error), as_json="--json" in argv)


def _run(argv: Sequence[str]) -> int:
    arguments = parse(argv)
    if arguments.version:
        from importlib.metadata import version

        write(sys.stdout, f"proofmend {version('proofmend')}\n")
        return 0
    if arguments.command is None:
        parser().print_help(sys.stderr)
        return SetupError.exit_status
    status: int = resolve_name(f"proofmend.cli.{arguments.run}")(arguments)
    return status
