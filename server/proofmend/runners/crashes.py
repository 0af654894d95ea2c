"""Says whose doing it is when pytest's process ends too soon: a test's, the time limit's, or the probe's own."""

import re
from pathlib import Path

from proofmend.core.errors import ProofmendError, SetupError
from proofmend.core.text import truncate_middle
from proofmend.probe.records import HANG, Failure, TestId, TestResult
from proofmend.sandbox.probe_install import PROBE
from proofmend.sandbox.process import ProcessResult

CRASH = "Crash"
USAGE_ERROR = "UsageError"
USAGE_STATUS = 4
_INTERNAL_STATUS = 3
_NO_TESTS_STATUS = 5
_INTERNAL_PREFIX = "INTERNALERROR>"
_TRACEBACK_FILE = re.compile(r'File "(.+?)", line \d+, in ')
_STANDARD_LIBRARY = re.compile(rf"^<|^(?!.*(-packages|{PROBE})).*[/\\](Lib|python[\d.]+t?)[/\\]")


class NoSuiteError(SetupError):
    """The project's test command has ended without running a suite that the probe could see."""

    def __init__(self, who: str, finished: ProcessResult) -> None:
        output = f" Its output ends: {finished.excerpt}" if finished.excerpt else ""
        message = f"{who} ran no unittest suite in its own process, so Proofmend cannot follow its tests.{output}"
        super().__init__("no-suite", message, "Name a command that does with --test-command (the testCommand setting).")


def crash_result(
    culprit: str, finished: ProcessResult, who: str = "pytest", timed_out: bool = False, runs_tests: bool = True
) -> TestResult:
    """Return the failure of the test, file or folder during which the process `who` ended."""
    kind = HANG if timed_out else USAGE_ERROR if runs_tests and finished.status == USAGE_STATUS else CRASH
    failure = Failure("crash", kind, f"{who} {finished.ending}", output=truncate_middle(finished.output.strip(), 4000))
    return TestResult(TestId(culprit), "failed", failure=failure)


def describe_bad_ending(finished: ProcessResult, has_failures: bool, has_threads: bool) -> str:
    """Return how a process that got through its tests ended, or an empty string if their results explain that."""
    if finished.stopped:
        return "did not exit, because a thread was still running" if has_threads else ""
    is_explained = finished.status in (0, _NO_TESTS_STATUS) or (has_failures and finished.status in (1, USAGE_STATUS))
    return "" if is_explained else finished.ending


def raise_if_probe_crashed(finished: ProcessResult) -> None:
    """Raise an error if pytest ended on an exception of the probe's, so that no test is blamed for it."""
    if finished.status != _INTERNAL_STATUS:
        return
    lines = [line for line in finished.output.splitlines() if line.startswith(_INTERNAL_PREFIX)]
    files = [Path(file) for file in _TRACEBACK_FILE.findall("\n".join(lines)) if not _STANDARD_LIBRARY.search(file)]
    if files and PROBE in files[-1].parts and files[-1].stem != "timeout":
        error = truncate_middle(lines[-1].removeprefix(_INTERNAL_PREFIX).strip(), 300)
        message = f"Proofmend's own pytest plugin crashed ({error}), so this run says nothing about your tests."
        raise ProofmendError("probe-crashed", message, "Please report it, with the log that --debug writes.")
