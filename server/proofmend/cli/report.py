"""The `report` command."""

import sys
import webbrowser
from argparse import Namespace
from pathlib import Path

from proofmend.cli.inputs import root_of
from proofmend.cli.screen import Screen, print_json
from proofmend.cli.streams import write
from proofmend.core.errors import SetupError
from proofmend.session import queries


def run_report(arguments: Namespace) -> int:
    wanted = arguments.id or root_of(arguments.repo)
    if arguments.output == "-":
        if arguments.json or arguments.open:
            raise SetupError("bad-arguments", "--json and --open need a file.", "Name one with --output.")
        write(sys.stdout.buffer, queries.render_report(wanted).encode())
        return 0
    conversation, file = queries.write_report(wanted, Path(arguments.output).absolute() if arguments.output else None)
    if arguments.open and not webbrowser.open(file.as_uri()):
        raise SetupError("no-browser", "No browser was found.", f"Open {file} in one.")
    if arguments.json:
        print_json({"id": conversation, "report": str(file)})
    else:
        Screen(sys.stdout).line(str(file))
    return 0
