"""Checks the node ids and paths by which a user names tests, and suggests near matches for a wrong one."""

import os
from collections.abc import Iterable
from difflib import get_close_matches

from proofmend.analysis.discovery import find_tests, is_test_file
from proofmend.analysis.source import source_of
from proofmend.core.errors import SetupError
from proofmend.probe.records import TestId, covers
from proofmend.runners.run import TestRun
from proofmend.shadow.shadow import Shadow

_NAME_A_COMMAND = "If you run them in another way, name that with --test-command (the testCommand setting)."


class UnknownTestError(SetupError):
    """The user named a test that does not exist. The next step suggests the `known` tests with a similar name."""

    def __init__(self, selector: str, known: Iterable[str]) -> None:
        advice = "Name a test, such as tests/test_cart.py::test_total or shop.tests.CartTest.test_total, or name none."
        if near := _near_matches(TestId(selector), map(TestId, known)):
            advice = f"Did you mean {' or '.join(near)}?"
        super().__init__("unknown-test", f"There is no test {selector}.", advice)


def check_exists(shadow: Shadow, selector: str) -> None:
    """Raise `UnknownTestError` if the selector's file or folder does not exist."""
    if os.path.exists(shadow.path / TestId(selector).file):
        return
    files = [path for path in shadow.paths if is_test_file(path)]
    if TestId(selector).is_path and ("/" in selector or selector.endswith(".py")):
        raise UnknownTestError(selector, files)
    tests = (TestId.of(file, test.name) for file in files for test in find_tests(source_of(shadow.read(file))))
    raise UnknownTestError(selector, tests)


def check_found(run: TestRun, selector: str) -> None:
    """Raise a `SetupError` that says why, if the run has no result for the selector."""
    if run.under(selector):
        return
    if any(covers(selector, test) for test in run.deselected):
        if run.command:
            message = f"`{run.command}` leaves out {selector}, as it does for --tag and --exclude-tag."
            raise SetupError("deselected", message, _NAME_A_COMMAND)
        message = f"{selector} is deselected by your pytest options (-m, -k or --deselect)."
        raise SetupError("deselected", message, "Override them with --pytest-arg (the pytestArgs setting).")
    if not TestId(selector).is_path:
        raise UnknownTestError(selector, run.collected)
    place = "this project" if selector == "." else selector
    if run.command:
        raise SetupError("no-tests", f"`{run.command}` finds no tests in {place}.", _NAME_A_COMMAND)
    raise SetupError("no-tests", f"pytest finds no tests in {place}.")


def _near_matches(selector: TestId, known: Iterable[TestId]) -> list[str]:
    if not selector.has_parameters:
        known = dict.fromkeys(test.function for test in known)
    # Ids share their file's path, which would make every test in the file look near.
    by_name: dict[str, list[str]] = {}
    for test in known:
        by_name.setdefault(test.last_part, []).append(test)
    names = get_close_matches(selector.last_part, by_name, n=3, cutoff=0.6)
    return [test for name in names for test in by_name[name]][:3]
