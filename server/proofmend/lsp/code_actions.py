"""What the editor shows in a file: diagnostics, code lenses and code actions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lsprotocol import types

from proofmend.analysis.discovery import FoundTest, is_test_file
from proofmend.core.text import escape_controls, pluralize
from proofmend.lsp.failure_locations import FailureLocation, FileTests
from proofmend.lsp.positions import Positions
from proofmend.lsp.results import FailingTest, Results
from proofmend.probe.records import covers

FIX_TEST = "proofmend.fixTest"
UPDATE_TEST = "proofmend.updateTest"
EXPLAIN_FAILURE = "proofmend.explainFailure"
FIX_DIAGNOSTIC = "proofmend.fixDiagnostic"
FIX_TRACEBACK = "proofmend.fixTraceback"
WRITE_TEST = "proofmend.writeTest"
EDIT_SELECTION = "proofmend.editSelection"
EXPLAIN_SELECTION = "proofmend.explainSelection"
UNDO = "proofmend.undo"
TRUST = "proofmend.trustFolder"
RUN_TESTS = "proofmend.runTests"
ACCEPT = "proofmend.acceptProposal"
REJECT = "proofmend.rejectProposal"
CANCEL = "proofmend.cancel"
COMMIT = "proofmend.commitProposal"
PULL_REQUEST = "proofmend.openPullRequest"
REPORT = "proofmend.showReport"
DOCTOR = "proofmend.doctor"
COMMANDS = (
    *(FIX_TEST, UPDATE_TEST, EXPLAIN_FAILURE, RUN_TESTS, FIX_DIAGNOSTIC, FIX_TRACEBACK, WRITE_TEST),
    *(EDIT_SELECTION, EXPLAIN_SELECTION, ACCEPT, REJECT, UNDO, CANCEL, TRUST),
    *(COMMIT, PULL_REQUEST, REPORT, DOCTOR),
)
"""They are announced before their handlers have been loaded."""
_FIX = "Fix failing test"


def action(
    title: str, command: str, argument: Mapping[str, object], kind: types.CodeActionKind = types.CodeActionKind.QuickFix
) -> types.CodeAction:
    return types.CodeAction(
        title=escape_controls(title),
        kind=kind,
        command=types.Command(title=escape_controls(title), command=command, arguments=[argument]),
    )


@dataclass(frozen=True)
class FileAnnotations:
    root: Path
    path: Path
    uri: str
    layout: FileTests
    positions: Positions
    results: Results

    def diagnostics(self) -> list[types.Diagnostic]:
        return [self._diagnostic(mark) for mark in self.layout.marks]

    @cached_property
    def lenses(self) -> list[dict[str, object]]:
        """As JSON. For a long file, lsprotocol's types take twenty times as long to build and send."""
        lenses = []
        for test in self.layout.tests:
            lenses.append(
                self._lens(test.line, "Run tests" if test.is_class else "Run test", RUN_TESTS, self._id(test))
            )
            if self._fails(test) and not (test.is_class and self._holds_others(test)):
                lenses.append(self._lens(test.line, _FIX, FIX_TEST, self._id(test)))
            elif not test.is_class and not self.results.passes(self.path, test.name):
                lenses.append(self._lens(test.line, "Fix if failing", FIX_TEST, self._id(test)))
        starts = {test.line for test in self.layout.tests}
        marks = [mark for mark in self.layout.marks if mark.line not in starts]
        return lenses + [self._lens(mark.line, _FIX, FIX_TEST, self._failing_id(mark.failing)) for mark in marks]

    def actions(self, span: types.Range) -> list[types.CodeAction]:
        line = span.start.line + 1
        test = next((test for test in reversed(self.layout.tests) if line in test.lines), None)
        failing = [mark.failing for mark in self.layout.marks if line <= mark.line <= span.end.line + 1]
        wanted = [self._failing_id(failure) for failure in failing]
        if test and (self._fails(test) or not self.results.passes(self.path, test.name)):
            wanted = [self._id(test), *(other for other in wanted if not covers(self._id(test), other))]
        elif not self.layout.parses and is_test_file(self.path.name):
            wanted.append(self._file)
        actions = [action(f"{_FIX} {_short(t)}", FIX_TEST, self._argument(t)) for t in dict.fromkeys(wanted)]
        if test and self._fails(test):
            actions.append(action(f"Update this test ({test.name})", UPDATE_TEST, self._argument(self._id(test))))
            actions.append(action("Explain this failure", EXPLAIN_FAILURE, self._argument(self._id(test))))
        if len(self.results.failing) > 1 and (failing or (test and self._fails(test))):
            actions.append(action("Fix all failing tests", FIX_TEST, {"uri": self.root.as_uri()}))
        if test:
            actions.append(action(f"Run {test.name}", RUN_TESTS, self._argument(self._id(test))))
        return actions

    @cached_property
    def _file(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    @cached_property
    def _failing_names(self) -> set[str]:
        """Of this file's failing tests, and of the classes that they are in."""
        names = {failing.name.partition("[")[0] for failing in self.results.failing if failing.path == self.path}
        return {
            "::".join(parts[:depth])
            for name in names
            if (parts := name.split("::"))
            for depth in range(1, len(parts) + 1)
        }

    def _fails(self, test: FoundTest) -> bool:
        return test.name in self._failing_names

    def _holds_others(self, test: FoundTest) -> bool:
        """A class whose failing tests have lenses of their own, as inherited ones do not."""
        return any(self._fails(other) and other is not test and other.line in test.lines for other in self.layout.tests)

    def _id(self, test: FoundTest) -> str:
        return f"{self._file}::{test.name}"

    def _failing_id(self, failing: FailingTest) -> str:
        file = failing.path.relative_to(self.root) if failing.path.is_relative_to(self.root) else failing.path
        return f"{file.as_posix()}::{failing.name.partition('[')[0]}".removesuffix("::")

    def _argument(self, test: str) -> dict[str, str]:
        return {"uri": self.uri, "test": test}

    def _lens(self, line: int, title: str, command: str, test: str) -> dict[str, object]:
        index, start, end = self.positions.code_in(line)
        return {
            "range": {"start": {"line": index, "character": start}, "end": {"line": index, "character": end}},
            "command": {"title": title, "command": command, "arguments": [self._argument(test)]},
        }

    def _diagnostic(self, mark: FailureLocation) -> types.Diagnostic:
        failing = mark.failing
        others = f" (and {pluralize(mark.others, 'more test')})" if mark.others else ""
        message = f"{failing.name or failing.path.name}{others}: {failing.message[:500]}"
        severity = types.DiagnosticSeverity.Error
        return types.Diagnostic(
            self.positions.of_line(mark.line), escape_controls(message), severity, source="proofmend"
        )


def _short(test: str) -> str:
    return test.partition("::")[2] or f"in {test}"
