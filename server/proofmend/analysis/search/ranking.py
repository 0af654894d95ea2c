"""The search worker's process. It ranks chunks by their words and by their meaning, and fuses the two rankings."""

import os
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.search.chunks import split_identifiers
from proofmend.analysis.search.index import FILE_NAME, Hit, Index
from proofmend.analysis.worker_main import serve

if TYPE_CHECKING:
    from proofmend.analysis.search.embedding import Embedder

_FUSION_CONSTANT = 60  # the usual one for reciprocal rank fusion
_FUSED = 200
_MOST_WORDS = 60
_WEIGHT_OF_TESTS = 0.7
_FILLER = re.compile(
    r"a|an|and|are|as|at|be|by|can|do|does|for|from|how|i|if|in|is|it|its|of|on|or|so|that|the|this|to|was|we"
    r"|what|when|where|which|who|why|with|s"
)


@dataclass(frozen=True)
class SearchResult:
    """The best hits of a search, and how much of the project the search had no time for."""

    hits: Sequence[Hit]
    unread: int
    """The number of files that there was no time to index."""
    unembedded: int
    """The number of chunks that there was no time to embed. They were still ranked by their words."""


@dataclass(frozen=True)
class LoadResult:
    """Says why an embedding model was not loaded. With neither field set, it was."""

    needs_download: bool = False
    error: str = ""


def words_of(query: str) -> list[str]:
    """Return the words of a query that are worth searching for."""
    words = dict.fromkeys(re.findall(r"\w+", split_identifiers(query).lower()))
    return ([word for word in words if not _FILLER.fullmatch(word)] or list(words))[:_MOST_WORDS]


class _Ranker:
    def __init__(self) -> None:
        self._embedder: Embedder | None = None

    def load(self, model: str, may_download: bool) -> LoadResult:
        try:
            from proofmend.analysis.search.embedding import Embedder, download, find_downloaded

            folder = Path(model) if os.path.isabs(model) else find_downloaded(model)
            if not folder and not may_download:
                return LoadResult(needs_download=True)
            self._embedder = Embedder(folder or download(model))
        except Exception as error:  # the hub, the tokenizer and the runtime each have their own
            return LoadResult(error=str(error).strip().partition("\n")[0] or type(error).__name__)
        return LoadResult()

    def search(self, folder: str, **arguments: Any) -> SearchResult:
        with suppress(sqlite3.DatabaseError), closing(Index(Path(FILE_NAME), Path(folder))) as index:
            return self._rank(index, **arguments)
        Path(FILE_NAME).unlink(missing_ok=True)  # it can be damaged, since nothing waits for the disk
        with closing(Index(Path(FILE_NAME), Path(folder))) as index:
            return self._rank(index, **arguments)

    def _rank(self, index: Index, paths: list[str], below: str, query: str, most: int, seconds: float) -> SearchResult:
        words = words_of(query)
        wants_tests = any(word.startswith(("test", "fixture")) for word in words)

        @cache
        def weight(path: str) -> float:
            if below != "." and not f"{path}/".startswith(f"{below}/"):
                return 0
            return _WEIGHT_OF_TESTS if not wants_tests and is_test_code(path) else 1

        def priority(path: str) -> tuple[float, int]:
            return weight(path), sum(word[:5] in path.lower() for word in words)

        unread = index.update(sorted(paths, key=priority, reverse=True), seconds)
        files = {chunk: path for chunk, path in index.paths().items() if weight(path)}

        def ranked(scores: Mapping[int, float]) -> list[int]:
            return sorted(scores.keys() & files, key=lambda chunk: (-scores[chunk] * weight(files[chunk]), chunk))

        order, unembedded = ranked(index.matching(words)), 0
        if embedder := self._embedder:
            likely = _most_promising_first(order, files, weight)
            vectors = _embed_missing(index, embedder, likely, seconds)
            by_meaning = ranked(embedder.similarities(split_identifiers(query), vectors))
            order, unembedded = _fuse(order, by_meaning), len(files) - len(by_meaning)
        hits = [index.hit(chunk) for chunk in order[:most]]
        return SearchResult(hits, sum(1 for path in unread if weight(path)), unembedded)


def _most_promising_first(by_words: list[int], files: Mapping[int, str], weight: Callable[[str], float]) -> list[int]:
    """Order the chunks for embedding: the best by their words, then the rest, from the best files first."""
    best = by_words[:_FUSED]
    places = {path: place for place, path in enumerate(dict.fromkeys(files[chunk] for chunk in by_words))}
    rest = sorted(files.keys() - best, key=lambda c: (-weight(files[c]), places.get(files[c], len(places)), c))
    return best + rest


def _embed_missing(index: Index, embedder: "Embedder", chunks: Sequence[int], seconds: float) -> dict[int, bytes]:
    """Embed the chunks that have no vector yet, for as long as there is time, and return all vectors."""
    deadline, known, new = time.monotonic() + seconds, index.vectors(embedder.identity), {}
    for chunk in chunks:
        if chunk not in known and time.monotonic() < deadline:
            new[chunk] = embedder.embed(index.passage(chunk))
    if new:
        index.keep_vectors(embedder.identity, new)
    return known | new


def _fuse(*rankings: Sequence[int]) -> list[int]:
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, chunk in enumerate(ranking[:_FUSED], 1):
            scores[chunk] += 1 / (_FUSION_CONSTANT + rank)
    return sorted(scores, key=lambda chunk: -scores[chunk])


if __name__ == "__main__":
    ranker = _Ranker()
    serve(load=ranker.load, search=ranker.search)
