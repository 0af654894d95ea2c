"""Remembers what a check of the user's own changes found in each file, for as long as that holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types

from proofmend.analysis.discovery import is_test_code
from proofmend.core.behaviour import Difference
from proofmend.core.coverage import group_consecutive
from proofmend.core.text import escape_controls
from proofmend.lsp.code_actions import actions_on_difference
from proofmend.lsp.documents import Documents
from proofmend.lsp.finding_lines import locate_differences
from proofmend.lsp.positions import Positions
from proofmend.workspace.buffers import same_text
from proofmend.workspace.text import Text

if TYPE_CHECKING:
    from proofmend.session_api.results import Proposal


@dataclass
class _CheckedFile:
    """One file as it was checked, with its unrun lines and its differences."""

    root: Path
    proposal: str
    text: str
    unrun: Sequence[int]
    differences: list[tuple[int, Difference, int]]
    """Each difference, after its number and before its line."""
    version: object = None
    """The file's version when it was last seen to hold `text`."""


class KnownFindings:
    """The findings of each project's latest check. A file's go when it changes, and all go when a test does."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._files: dict[Path, _CheckedFile] = {}

    @property
    def paths(self) -> list[Path]:
        return list(self._files)

    def record(self, root: Path, proposal: Proposal) -> None:
        verdict, draft = proposal.verdict, proposal.draft
        for path, change in draft.items():
            unrun, differences = verdict.unrun_lines.get(path, ()), list(locate_differences(verdict, draft, path))
            if change.new and (unrun or differences):
                text = Text.decode(change.new, path).content
                self._files[root / path] = _CheckedFile(root, proposal.id, text, unrun, differences)
        self.drop_changed_files()

    def forget(self, root: Path) -> None:
        self._files = {path: file for path, file in self._files.items() if file.root != root}

    def on_edit(self, path: Path) -> None:
        for root in {file.root for file in self._files.values()}:
            if path.is_relative_to(root) and is_test_code(path.relative_to(root).as_posix()):
                self.forget(root)
        self.drop_changed_files()

    def drop_changed_files(self) -> bool:
        """Forget the files whose text is no longer what was checked. Return whether there were any."""
        count = len(self._files)
        for path, file in list(self._files.items()):
            if (version := self._documents.version_of(path)) != file.version:
                file.version = version
                if not same_text(self._documents.text(path), file.text):
                    del self._files[path]
        return len(self._files) < count

    def diagnostics(self, path: Path) -> list[types.Diagnostic]:
        file = self._files[path]
        return list(_make_diagnostics(file, self._documents.positions(path)))

    def actions(self, path: Path, span: types.Range) -> list[types.CodeAction]:
        """Return the actions on the unexpected differences that are marked in these lines."""
        if not (file := self._files.get(path)):
            return []
        return [
            action
            for number, difference, line in file.differences
            if not difference.expected and span.start.line < line <= span.end.line + 1
            for action in actions_on_difference(file.proposal, number, difference)
        ]


def _make_diagnostics(file: _CheckedFile, positions: Positions) -> Iterator[types.Diagnostic]:
    severities = types.DiagnosticSeverity
    for _, difference, line in file.differences:
        title = "Changes as the tests ask" if difference.expected else "Also changes"
        severity = severities.Hint if difference.expected else severities.Warning
        message = escape_controls(f"{title}: {difference}")
        yield types.Diagnostic(positions.of_line(line), message, severity, code="difference", source="proofmend")
    for lines in group_consecutive(file.unrun):
        span = types.Range(positions.of_line(lines[0]).start, positions.of_line(lines[-1]).end)
        message = f"No test was seen to run {'these changed lines' if lines[1:] else 'this changed line'}."
        yield types.Diagnostic(span, message, severities.Information, code="not-run", source="proofmend")
