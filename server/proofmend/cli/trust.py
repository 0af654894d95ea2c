"""The `trust` command."""

import sys
from argparse import Namespace

from proofmend.cli.inputs import root_of
from proofmend.cli.screen import Screen, print_json
from proofmend.core.trust import set_trust


def run_trust(arguments: Namespace) -> int:
    root, trusted = root_of(arguments.repo), not arguments.revoke
    set_trust(root, trusted)
    if arguments.json:
        print_json({"trusted": trusted})
    elif trusted:
        Screen(sys.stdout).line(f"{root} is trusted: all its [tool.proofmend] settings apply, also after a pull.")
    else:
        Screen(sys.stdout).line(f"{root} is not trusted, and nothing is allowed in it beyond your own settings.")
    return 0
