"""The tests that a user names: node ids and paths."""

import os
from collections.abc import Iterable
from difflib import get_close_matches

from proofmend.analysis.discovery import find_tests, is_test_file
from proofmend.analysis.source import source_of
from proofmend.core.errors import SetupError
from proofmend.probe.records import covers
from proofmend.runners.run import TestRun
from proofmend.shadow.shadow import Shadow


class UnknownTestError(SetupError):
    def __init__(self, selector: str, known: Iterable[str]) -> None:
        near = _near_matches(selector, list(known))
        advice = "Name a test as pytest does, such as tests/test_cart.py::test_total, or name none."
        super().__init__(
            "unknown-test", f"There is no test {selector}.", f"Did you mean {' or '.join(near)}?" if near else advice
        )


def check_exists(shadow: Shadow, selector: str) -> None:
    if os.path.exists(shadow.path / selector.partition("::")[0]):
        return
    files = [path for path in shadow.paths if is_test_file(path)]
    if "::" not in selector and ("/" in selector or selector.endswith(".py")):
        raise UnknownTestError(selector, files)
    tests = (f"{file}::{test.name}" for file in files for test in find_tests(source_of(shadow.read(file))))
    raise UnknownTestError(selector, tests)


def check_found(run: TestRun, selector: str) -> None:
    if run.under(selector):
        return
    if any(covers(selector, test) for test in run.deselected):
        message = f"{selector} is deselected by your pytest options (-m, -k or --deselect)."
        raise SetupError("deselected", message, "Override them with --pytest-arg (the pytestArgs setting).")
    if "::" in selector:
        raise UnknownTestError(selector, run.collected)
    raise SetupError("no-tests", f"pytest finds no tests in {'this project' if selector == '.' else selector}.")


def _near_matches(selector: str, known: list[str]) -> list[str]:
    if "[" not in selector:
        known = list(dict.fromkeys(test.partition("[")[0] for test in known))
    # Ids share their file's path, which would make every test in the file look near.
    by_name: dict[str, list[str]] = {}
    for test in known:
        by_name.setdefault(_last_name(test), []).append(test)
    names = get_close_matches(_last_name(selector), by_name, n=3, cutoff=0.6)
    return [test for name in names for test in by_name[name]][:3]


def _last_name(test: str) -> str:
    return test.rpartition("::" if "::" in test else "/")[2]
