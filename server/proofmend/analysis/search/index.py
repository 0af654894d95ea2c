"""Stores the chunks of a folder's files in SQLite, which ranks them by BM25. Only changed files are read again."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proofmend.analysis.search.chunks import chunks_of, split_identifiers
from proofmend.analysis.source import Source, source_of
from proofmend.core.text import encodable
from proofmend.workspace.snapshot import is_settled, signature

FILE_NAME = "search-1.db"
"""The database's name. Raise its number when the tables or the chunks change."""
_LARGEST_FILE = 2**20
_WEIGHTS = "4, 1, 1"  # of a word in the name, the path and the text
_TABLES = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, signature TEXT, digest BLOB);
CREATE TABLE IF NOT EXISTS chunks (id INTEGER PRIMARY KEY, path TEXT, start, end, headline TEXT, digest BLOB);
CREATE INDEX IF NOT EXISTS chunks_by_path ON chunks (path);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (name, path, text, tokenize = 'porter unicode61');
CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, model TEXT, vector BLOB);
"""


@dataclass(frozen=True)
class Hit:
    """A chunk that a search found: its file, its first and last lines, and a line that describes it."""

    path: str
    start: int
    end: int
    headline: str


class Index:
    """The search database of one folder: its files' chunks, their words and their embedding vectors."""

    def __init__(self, file: Path, folder: Path) -> None:
        self._folder = folder
        self._db = sqlite3.connect(file)
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def update(self, paths: Sequence[str], seconds: float) -> list[str]:
        """Make the index hold these files and no others. Return those that there was no time to read."""
        deadline, left = time.monotonic() + seconds, []
        known = {path: rest for path, *rest in self._db.execute("SELECT * FROM files")}
        with self._db:
            gone = known.keys() - set(paths)
            for path in paths:
                seen, digest = known.get(path, (None, None))
                if (now := self._signature(path)) and now == seen:
                    continue
                if time.monotonic() > deadline:
                    left.append(path)
                    continue
                if (new := _digest(data := self._read(path))) != digest:
                    self._remove(path)
                    self._add(path, Source(source_of(data).content))  # a new one, whose tree is not kept
                self._db.execute("REPLACE INTO files VALUES (?, ?, ?)", (path, now, new))
            for path in gone | (known.keys() & left):
                self._remove(path)
        return left

    def paths(self) -> dict[int, str]:
        """Return the file of each chunk, by the chunk's number."""
        return dict(self._db.execute("SELECT id, path FROM chunks"))

    def matching(self, words: Collection[str]) -> dict[int, float]:
        """Return the BM25 score of each chunk that has one of the words, in any of its forms."""
        query = f"SELECT rowid, -bm25(words, {_WEIGHTS}) FROM words WHERE words MATCH ?"
        return dict(self._db.execute(query, [" OR ".join(f'"{word}"' for word in words)])) if words else {}

    def hit(self, chunk: int) -> Hit:
        return Hit(*self._db.execute("SELECT path, start, end, headline FROM chunks WHERE id = ?", [chunk]).fetchone())

    def passage(self, chunk: int) -> str:
        """Return the text of a chunk that an embedding model is given."""
        return _passage(*self._db.execute("SELECT name, text FROM words WHERE rowid = ?", [chunk]).fetchone())

    def vectors(self, model: str) -> dict[int, bytes]:
        """Return the model's vectors by chunk.

        They are stored by passage, so they outlast edits elsewhere and moves.
        """
        query = "SELECT id, vector FROM chunks JOIN vectors USING (digest) WHERE model = ?"
        return dict(self._db.execute(query, [model]))

    def keep_vectors(self, model: str, vectors: dict[int, bytes]) -> None:
        with self._db:
            rows = ((model, vector, chunk) for chunk, vector in vectors.items())
            self._db.executemany("REPLACE INTO vectors SELECT digest, ?, ? FROM chunks WHERE id = ?", rows)
            self._db.execute("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM chunks)")

    def _signature(self, path: str) -> str:
        """Return a value that changes with the file.

        It is empty when the file's status cannot vouch for its content.
        """
        with suppress(OSError):
            if is_settled(status := os.lstat(f"{self._folder}/{path}"), time.time_ns()):
                return signature(status)
        return ""

    def _read(self, path: str) -> bytes:
        """Read a file, but never through a link, which could lead out of the folder or to a file that is withheld."""
        with suppress(OSError):
            file = self._folder / path
            if file.resolve() == file and file.is_file() and file.stat().st_size <= _LARGEST_FILE:
                return file.read_bytes()
        return b""

    def _remove(self, path: str) -> None:
        self._db.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM chunks WHERE path = ?)", [path])
        self._db.execute("DELETE FROM chunks WHERE path = ?", [path])
        self._db.execute("DELETE FROM files WHERE path = ?", [path])

    def _add(self, path: str, source: Source) -> None:
        for chunk in chunks_of(source):
            name, text = split_identifiers(chunk.name), encodable(chunk.text)
            row = (path, chunk.start, chunk.end, encodable(chunk.headline), _digest(_passage(name, text).encode()))
            number = self._db.execute("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            words = (number, name, split_identifiers(path.removesuffix(".py")), text)
            self._db.execute("INSERT INTO words (rowid, name, path, text) VALUES (?, ?, ?, ?)", words)


def _passage(name: str, text: str) -> str:
    return f"{name}: {text}" if name else text


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
