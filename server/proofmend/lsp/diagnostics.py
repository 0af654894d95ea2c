"""Keeping what the editor shows in step with the text and with test results."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types

from proofmend.analysis.outline import Outline
from proofmend.core.verdict import TestCounts
from proofmend.lsp.code_actions import FileAnnotations
from proofmend.lsp.editor import Editor
from proofmend.lsp.failure_locations import layout
from proofmend.lsp.positions import Positions
from proofmend.lsp.related_information import Links
from proofmend.lsp.results import Results
from proofmend.probe.records import TestResult

if TYPE_CHECKING:
    from proofmend.session_api.results import FailureSummary

_POLL_SECONDS = 1  # Neovim does not watch files on Linux, so pytest's cache is polled
_TYPING_SECONDS = 0.15
_MOST_CLOSED_FILES = 100


@dataclass
class _Kept:
    """For an open file, as long as its text stays the same."""

    text: str
    outline: Outline
    offers: asyncio.Future[FileAnnotations] | None = None


class DiagnosticsPublisher:
    def __init__(self, editor: Editor) -> None:
        self.results = Results()
        self._editor = editor
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._kept: dict[Path, _Kept] = {}
        self._roots: dict[Path, Path] = {}
        self._outdated = asyncio.Event()
        self._publishing = asyncio.Lock()

    async def offers(self, path: Path) -> FileAnnotations:
        documents, kept = self._editor.documents, self._kept.get(path)
        text = documents.text(path)
        if kept is None or kept.text != text:
            kept = _Kept(text, Outline(text, kept.outline if kept else None))
            if documents.get(path):
                self._kept[path] = kept
        if kept.offers is None:
            root, uri = self._roots.get(path) or self._editor.root_of(path), documents.uri(path)
            outline, failing = kept.outline, self.results.failing

            def work_out() -> FileAnnotations:
                positions = Positions(text, documents.encoding)
                return FileAnnotations(root, path, uri, layout(path, outline, failing), positions, self.results)

            kept.offers = asyncio.get_running_loop().run_in_executor(None, work_out)
        return await asyncio.shield(kept.offers)

    async def record(
        self, root: Path, results: Iterable[TestResult], asked: Iterable[str], causes: Iterable["FailureSummary"] = ()
    ) -> None:
        self.results.record(root, results, list(asked), self._editor.documents.text)
        self.results.note_suspects(root, causes, self._editor.documents.text)
        await self._redraw()

    async def accepted(self, root: Path, tests: TestCounts) -> None:
        self.results.note_accepted(root, tests)
        await self._redraw()

    async def undone(self, root: Path) -> None:
        self.results.note_undone(root)
        await self._redraw()

    def opened(self) -> None:
        self._read_caches()
        self._outdated.set()

    def closed(self) -> None:
        self._kept = {path: kept for path, kept in self._kept.items() if self._editor.documents.get(path)}

    def edited(self) -> None:
        if self.results.forget_passes():
            self._forget_offers()
            self._refresh_lenses()
        self._outdated.set()

    async def keep_current(self) -> None:
        while True:
            if self._read_caches():
                self._refresh_lenses()
            if self._outdated.is_set():
                self._outdated.clear()
                await self._publish()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outdated.wait(), _POLL_SECONDS)
                await asyncio.sleep(_TYPING_SECONDS)

    def _read_caches(self) -> bool:
        """pytest's root may be any folder from the project's down to a test file's own."""
        editor = self._editor
        folders = set(editor.folders)
        roots = {path: editor.root_of(path) for path in editor.documents.paths}
        for path, root in roots.items():
            folders.update(folder for folder in path.parents if folder.is_relative_to(root))
        if changed := self.results.read_caches(folders):
            self._outdated.set()
        if changed or roots != self._roots:
            self._roots = roots
            self._forget_offers()
        return changed

    async def _redraw(self) -> None:
        self._forget_offers()
        await self._publish()
        self._refresh_lenses()

    def _forget_offers(self) -> None:
        for kept in self._kept.values():
            kept.offers = None

    async def _publish(self) -> None:
        async with self._publishing:
            documents, failing = self._editor.documents, self.results.failing
            paths = dict.fromkeys(path for f in failing for path in (f.path, *(spot.path for spot in f.spots)))
            # pytest's cache can name anything, and `Path.is_file` raises for a name that is too long.
            closed = [path for path in paths if not documents.get(path) and os.path.isfile(path)][:_MOST_CLOSED_FILES]
            current, links = {}, Links(documents)
            for path in (*filter(documents.get, paths), *closed):
                offers = await self.offers(path)
                current[offers.uri] = links.added_to(offers.diagnostics(), offers.layout.marks)
            for uri in {**self._published, **current}:
                if current.get(uri, []) != self._published.get(uri, []):
                    params = types.PublishDiagnosticsParams(uri, current.get(uri, []))
                    self._editor.server.text_document_publish_diagnostics(params)
            self._published = current

    def _refresh_lenses(self) -> None:
        if self._editor.can("workspace.code_lens.refresh_support"):
            self._editor.server.workspace_code_lens_refresh(None)
