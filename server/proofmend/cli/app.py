"""The `proofmend` command. Each command imports only what it needs, so that all of them start quickly."""

import sys

from proofmend.cli.arguments import parser
from proofmend.core.errors import CancelledByUserError, ProofmendError


def main() -> None:
    try:
        status = _run(sys.argv[1:])
    except (ProofmendError, KeyboardInterrupt) as error:
        from proofmend.cli.report import report_error

        known = error if isinstance(error, ProofmendError) else CancelledByUserError()
        status = report_error(known, as_json="--json" in sys.argv)
    sys.exit(status)


def _run(argv: list[str]) -> int:
    top = parser()
    arguments, rest = top.parse_known_args(argv)
    if "tests" in arguments and not any(word.startswith("-") for word in rest):
        arguments.tests += rest  # argparse takes only one run of them, and they may stand between options
    elif rest:
        top.error(f"unknown arguments: {' '.join(rest)}")
    if arguments.version:
        from importlib.metadata import version

        print(f"proofmend {version('proofmend')}")
        return 0
    if arguments.command is None:
        top.print_help(sys.stderr)
        return 2
    if arguments.command == "serve":
        from proofmend.lsp.server import serve

        return serve()
    from proofmend.cli import commands

    return {"undo": commands.run_undo, "trust": commands.run_trust}.get(arguments.command, commands.run_task)(arguments)
