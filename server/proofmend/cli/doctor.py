"""The `doctor` command."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from proofmend.cli.inputs import root_of, settings_of
from proofmend.cli.screen import Screen, print_json
from proofmend.cli.terminal import YES, Terminal
from proofmend.core.errors import SetupError
from proofmend.core.text import pluralize
from proofmend.session import queries
from proofmend.session_api.requests import (
    Doctor,
)
from proofmend.session_api.results import (
    DoctorCheck,
    DoctorReport,
)

_STYLES = {"ok": "green", "warning": "bold yellow", "problem": "bold red", "skipped": "dim"}
_MARGIN = 22


def run_doctor(arguments: Namespace) -> int:
    if arguments.yes and not arguments.fix:
        raise SetupError("bad-arguments", "--yes is for --fix.", "Add that.")
    root, screen = root_of(arguments.repo), Screen(sys.stdout)
    can_ask = sys.stdin.isatty() and sys.stdout.isatty() and not arguments.json
    report, fixed = _examined(root, arguments), []
    if not arguments.json:
        _show(screen, report.checks)
    for finding in report.checks if arguments.fix else ():
        if finding.fix and (arguments.yes or (can_ask and _agrees(screen, finding))):
            queries.apply_remedy(root, finding)
            fixed.append(finding.check)
    if fixed:
        earlier, report = report, _examined(root, arguments)
    problems = report.problems
    if arguments.json:
        print_json(report.to_json(fixed))
        return SetupError.exit_status if problems else 0
    if fixed:
        screen.line("\nAnd now:")
        _show(screen, [finding for finding in report.checks if finding not in earlier.checks])
    screen.line(
        "\n", (f"{pluralize(problems, 'problem')} to mend.", "bold red") if problems else ("Ready.", "bold green")
    )
    if any(finding.fix for finding in report.checks) and not (arguments.fix and (can_ask or arguments.yes)):
        screen.line((f"`proofmend doctor --fix{' --yes' * (not can_ask)}` does what is marked with fix.", "dim"))
    return SetupError.exit_status if problems else 0


def _examined(root: Path, arguments: Namespace) -> DoctorReport:
    terminal = Terminal(arguments.quiet, arguments.json, shows_remarks=False)
    try:
        terminal.open(root, settings_of(arguments), is_logged=False)
    except SetupError as error:
        return queries.report_set_up_error(error)
    return terminal.run(Doctor())


def _agrees(screen: Screen, finding: DoctorCheck) -> bool:
    return screen.typed(f"\n{finding.check}: {finding.fix}? [y/N]").lower() in YES


def _show(screen: Screen, findings: Iterable[DoctorCheck]) -> None:
    for finding in findings:
        fix = f"fix: {finding.fix}." if finding.fix else ""
        head = [(f"{finding.status:9}", _STYLES[finding.status]), (f"{finding.check:13}", "bold")]
        for text, style in ((finding.message, ""), (finding.next_step, "cyan"), (fix, "cyan")):
            for line in screen.wrapped(text, _MARGIN):
                screen.line(*head, (line, style))
                head = [(" " * _MARGIN, "")]
