"""Keeps the editor's diagnostics and lenses in step with the text and with test results."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types

from proofmend.analysis.outline import Outline
from proofmend.core.text import escape_controls, pluralize
from proofmend.core.verdict import TestCounts
from proofmend.lsp.code_actions import FileAnnotations
from proofmend.lsp.documents import Document
from proofmend.lsp.editor import Editor
from proofmend.lsp.findings import KnownFindings
from proofmend.lsp.positions import Positions
from proofmend.lsp.results import FailingTest, KnownResults
from proofmend.probe.records import TestResult
from proofmend.workspace.text import split_lines

if TYPE_CHECKING:
    from proofmend.session_api.results import FailureSummary, Proposal

_POLL_SECONDS = 1  # Neovim does not watch files on Linux, so pytest's cache is polled
_TYPING_SECONDS = 0.15
_MOST_CLOSED_FILES = 100


@dataclass
class _CachedFile:
    """What has been worked out about an open file. It is kept as long as the text stays the same."""

    text: str
    outline: Outline
    annotations: asyncio.Future[FileAnnotations] | None = None


class DiagnosticsPublisher:
    """Publishes a diagnostic for each known test failure and finding, and keeps the annotations of the open files."""

    def __init__(self, editor: Editor) -> None:
        self.results = KnownResults()
        self.findings = KnownFindings(editor.documents)
        self._editor = editor
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._cached: dict[Path, _CachedFile] = {}
        self._roots: dict[Path, Path] = {}
        self._outdated = asyncio.Event()
        self._publishing = asyncio.Lock()

    @property
    def roots(self) -> set[Path]:
        """The editor's folders, and the projects of its open files."""
        return {*self._editor.folders, *self._roots.values()}

    async def annotations(self, path: Path) -> FileAnnotations:
        documents, cached = self._editor.documents, self._cached.get(path)
        text = documents.text(path)
        if cached is None or cached.text != text:
            cached = _CachedFile(text, Outline(text, cached.outline if cached else None))
            if documents.get(path):
                self._cached[path] = cached
        if cached.annotations is None:
            root, file = self._roots.get(path) or self._editor.root_of(path), Document(path, documents.uri(path), text)
            making = partial(FileAnnotations, root, file, cached.outline, self.results, documents.encoding)
            cached.annotations = asyncio.get_running_loop().run_in_executor(None, making)
        return await asyncio.shield(cached.annotations)

    async def record(
        self, root: Path, results: Iterable[TestResult], asked: Sequence[str], groups: Iterable["FailureSummary"] = ()
    ) -> None:
        """Show the results of a run of the selectors in `asked`, and the suspects of each group of failures."""
        lines_of = cache(lambda path: split_lines(self._editor.documents.text(path)))
        self.results.record(root, results, asked, lines_of)
        for group in groups:
            self.results.record_suspects(root, group, lines_of)
        await self._redraw()

    async def record_accept(self, root: Path, tests: TestCounts, is_redo: bool = False) -> None:
        self.results.record_accept(root, tests, is_redo=is_redo)
        self.findings.forget(root)
        await self._redraw()

    async def forget_fixed(self, root: Path, tests: TestCounts, fixed_at: int) -> None:
        self._read_caches()
        self.results.forget_fixed(root, tests, fixed_at)
        await self._redraw()

    async def record_check(self, root: Path, checked: "Proposal | None") -> None:
        """Show what a check of the user's own changes found. With no changes, the last check's findings go."""
        self.findings.forget(root)
        if checked:
            self.results.record_accept(root, checked.verdict.tests, is_users_own=True)
            self.findings.record(root, checked)
        await self._redraw()

    async def record_undo(self, root: Path, tests: TestCounts, is_partial: bool = False) -> None:
        self.results.record_undo(root, tests, is_partial)
        self.findings.forget(root)
        await self._redraw()

    def on_open(self) -> None:
        self._read_caches()
        self._outdated.set()

    def on_close(self) -> None:
        self._cached = {path: cached for path, cached in self._cached.items() if self._editor.documents.get(path)}

    def on_edit(self, uri: str) -> None:
        if self.findings.paths and (path := self._editor.documents.path_of(uri)):
            self.findings.on_edit(path)
        if self.results.forget_passes():
            self._forget_annotations()
            self._refresh_lenses()
        self._outdated.set()

    async def keep_current(self) -> None:
        """Publish again after each edit and each of the user's own pytest runs, until cancelled."""
        while True:
            if self._read_caches():
                self._refresh_lenses()
            if self.findings.drop_changed_files() or self._outdated.is_set():
                self._outdated.clear()
                await self._publish()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outdated.wait(), _POLL_SECONDS)
                await asyncio.sleep(_TYPING_SECONDS)

    def _read_caches(self) -> bool:
        """Read pytest's caches. Its root may be any folder from the project's down to a test file's own."""
        editor = self._editor
        folders = set(editor.folders)
        roots = {path: editor.root_of(path) for path in editor.documents.paths}
        for path, root in roots.items():
            folders.update(folder for folder in path.parents if folder.is_relative_to(root))
        if changed := self.results.read_caches(folders):
            self._outdated.set()
        if changed or roots != self._roots:
            self._roots = roots
            self._forget_annotations()
        return changed

    async def _redraw(self) -> None:
        self.results.save()
        self._forget_annotations()
        await self._publish()
        self._refresh_lenses()

    def _forget_annotations(self) -> None:
        for cached in self._cached.values():
            cached.annotations = None

    async def _publish(self) -> None:
        async with self._publishing:
            documents, failing = self._editor.documents, self.results.failing
            paths = dict.fromkeys(path for f in failing for path in f.paths)
            # pytest's cache can name anything, and `Path.is_file` raises for a name that is too long.
            closed = [path for path in paths if not documents.get(path) and os.path.isfile(path)][:_MOST_CLOSED_FILES]
            current, positions_in = {}, cache(documents.positions)
            for path in (*filter(documents.get, paths), *closed):
                file = await self.annotations(path)
                current[file.uri] = [
                    self._make_diagnostic(file.positions.of_line(line), tests, positions_in)
                    for line, tests in file.failures.items()
                ]
            for path in self.findings.paths:
                current.setdefault(documents.uri(path), []).extend(self.findings.diagnostics(path))
            if any(map(documents.get, paths)):  # a failing test is in sight
                self._editor.worker.start_ahead()
            for uri in {**self._published, **current}:
                if current.get(uri, []) != self._published.get(uri, []):
                    params = types.PublishDiagnosticsParams(uri, current.get(uri, []))
                    self._editor.server.text_document_publish_diagnostics(params)
            self._published = current

    def _make_diagnostic(
        self, span: types.Range, tests: list[FailingTest], positions_in: Callable[[Path], Positions]
    ) -> types.Diagnostic:
        """Return the diagnostic for the tests that fail on one line, with links to the suspects of the first."""
        first, links = tests[0], []
        for anchor, text in first.suspects:
            positions = positions_in(anchor.path)
            # A line that has itself been edited is likely to be where it was.
            line = anchor.find_in(positions.lines) or anchor.line
            location = types.Location(self._editor.documents.uri(anchor.path), positions.of_line(line))
            links.append(types.DiagnosticRelatedInformation(location, text))
        others = f" (and {pluralize(len(tests) - 1, 'more test')})" if len(tests) > 1 else ""
        message = escape_controls(f"{first.name or first.path.name}{others}: {first.message[:500]}")
        severity = types.DiagnosticSeverity.Error
        return types.Diagnostic(span, message, severity, source="proofmend", related_information=links or None)

    def _refresh_lenses(self) -> None:
        if self._editor.can("workspace.code_lens.refresh_support"):
            self._editor.server.workspace_code_lens_refresh(None)
