"""A failure's suspects, as links from its diagnostic to where they are now."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from lsprotocol import types

from proofmend.lsp.documents import Documents
from proofmend.lsp.failure_locations import FailureLocation
from proofmend.lsp.positions import Positions
from proofmend.lsp.results import LineAnchor


class Links:
    """For one moment: it reads each file once."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._positions = cache(self._read)
        self._location = cache(self._locate)

    def added_to(
        self, diagnostics: Sequence[types.Diagnostic], marks: Sequence[FailureLocation]
    ) -> list[types.Diagnostic]:
        for diagnostic, mark in zip(diagnostics, marks, strict=True):
            diagnostic.related_information = [
                types.DiagnosticRelatedInformation(self._location(spot), text) for spot, text in mark.failing.suspects
            ] or None
        return list(diagnostics)

    def _read(self, path: Path) -> Positions:
        return Positions(self._documents.text(path), self._documents.encoding)

    def _locate(self, spot: LineAnchor) -> types.Location:
        """A line that has itself been edited is likely to be where it was."""
        positions = self._positions(spot.path)
        line = spot.now_in(positions.lines) or spot.line
        return types.Location(self._documents.uri(spot.path), positions.of_line(line))
