"""Runs a project's own unittest or Django command, with nothing of Proofmend's in it, and lists what it reported."""

import json
import os
import subprocess

# It listens to the result of the first test that runs, since a project may have tests of test runners.
LISTENER = """
import json, os, unittest

def listen(path):
    results, log = [], os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    write, dumps, getpid, pid = os.write, json.dumps, os.getpid, os.getpid()

    def wrap(name):
        original = getattr(unittest.TestResult, name)

        def method(self, test, *details):
            results[:] = results or [self]
            if self is results[0] and getpid() == pid and not (name == "addSubTest" and details[1] is None):
                label = getattr(test, "_testMethodName", str(test)) if type(test).__module__ != "doctest" else test.id()
                write(log, (dumps([name, type(test).__name__, label]) + "\\n").encode())
            return original(self, test, *details)

        setattr(unittest.TestResult, name, method)

    for name in ("startTest", "addError", "addFailure", "addSubTest", "addSkip", "addExpectedFailure",
                 "addUnexpectedSuccess"):
        wrap(name)

if "OWN_RESULTS" in os.environ:
    listen(os.environ.pop("OWN_RESULTS"))
    del os.environ["PYTHONPATH"]
"""
SKIPPED_FILE = "a whole file"
OUTCOMES = {"addSkip": "skipped", "addExpectedFailure": "expected failure"}


def read_own_results(command, folder, scratch):
    """Return `(name, outcome)` for each test, in order. A name is `Class.method`, or a doctest's own."""
    (scratch / "sitecustomize.py").write_text(LISTENER)
    variables = {"PYTHONPATH": str(scratch), "OWN_RESULTS": str(log := scratch / "results.jsonl")}
    log.write_text("")
    subprocess.run(command, cwd=folder, env=os.environ | variables, stdin=subprocess.DEVNULL, capture_output=True)
    results = []
    for event, kind, label in map(json.loads, log.read_text().splitlines()):
        name = label if kind == "DocTestCase" else f"{kind}.{label}"
        if event == "startTest" or kind == "_ErrorHolder" or not results:
            results.append((name, "passed"))
        if kind != "_SubTest" and event != "startTest" and results[-1][1] != "failed":
            results[-1] = (name, OUTCOMES.get(event, "failed"))
    # Proofmend reports a file that is skipped as it loads, and so before any test.
    files = [(SKIPPED_FILE, outcome) for name, outcome in results if name.startswith("ModuleSkipped.")]
    return files + [result for result in results if not result[0].startswith("ModuleSkipped.")]


def results_of(run):
    """Return Proofmend's results in the same form."""
    return [
        (
            ".".join(result.id.name_parts[-2:]) or (SKIPPED_FILE if result.skip else str(result.id)),
            "expected failure" if result.skip and result.skip.is_expected_failure else result.outcome,
        )
        for result in run.results.values()
    ]
