"""The `doctor` command, which shows the checks of the set-up and offers their remedies."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from proofmend.cli.inputs import root_of, settings_of
from proofmend.cli.questions import YES
from proofmend.cli.screen import Screen, print_json
from proofmend.cli.terminal import Terminal
from proofmend.core.errors import SetupError
from proofmend.core.text import pluralize
from proofmend.session import queries
from proofmend.session_api.requests import Doctor
from proofmend.session_api.results import DoctorCheck, DoctorReport

_STYLES = {"ok": "green", "warning": "bold yellow", "problem": "bold red", "skipped": "dim"}
_MARGIN = 22


def run_doctor(arguments: Namespace) -> int:
    if arguments.yes and not arguments.fix:
        raise SetupError("bad-arguments", "--yes works only with --fix.", "Add --fix, or leave out --yes.")
    root, screen = root_of(arguments.repo), Screen(sys.stdout)
    can_ask = sys.stdin.isatty() and sys.stdout.isatty() and not arguments.json
    report, fixed = _run_checks(root, arguments), []
    if not arguments.json:
        _show(screen, report.checks)
    for check in report.checks if arguments.fix else ():
        question = f"\n{check.label}: {check.fix}? [y/N]"
        if check.fix and (arguments.yes or (can_ask and (screen.ask(question) or "").lower() in YES)):
            queries.apply_remedy(root, check)
            fixed.append(check.check)
    if fixed:
        earlier, report = report, _run_checks(root, arguments)
    status = SetupError.exit_status if report.problems else 0
    if arguments.json:
        print_json(report.to_json(fixed))
        return status
    if fixed:
        screen.line("\nAnd now:")
        _show(screen, [check for check in report.checks if check not in earlier.checks])
    problems = f"{pluralize(report.problems, 'problem')} to fix."
    screen.line("\n", (problems, "bold red") if report.problems else ("Ready.", "bold green"))
    if any(check.fix for check in report.checks) and not (arguments.fix and (can_ask or arguments.yes)):
        screen.hint(f"`proofmend doctor --fix{'' if can_ask else ' --yes'}` makes the repairs marked 'fix:'.")
    return status


def _run_checks(root: Path, arguments: Namespace) -> DoctorReport:
    terminal = Terminal(arguments.quiet, arguments.json, shows_remarks=False)
    try:
        terminal.open(root, settings_of(arguments), is_logged=False)
    except SetupError as error:
        return queries.report_set_up_error(error)
    return terminal.run(Doctor(tests_model=arguments.test_model))


def _show(screen: Screen, checks: Iterable[DoctorCheck]) -> None:
    for check in checks:
        fix = f"fix: {check.fix}." if check.fix else ""
        head = [(f"{check.status:9}", _STYLES[check.status]), (f"{check.label:13}", "bold")]
        for text, style in ((check.message, ""), (check.next_step, "cyan"), (fix, "cyan")):
            for line in screen.wrapped(text, _MARGIN):
                screen.line(*head, (line, style))
                head = [(" " * _MARGIN, "")]
