"""The finder's process. It ranks chunks by their words and by their meaning, and fuses the two rankings."""

import os
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.search.chunks import spelt_out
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
Scores = Mapping[int, float]


@dataclass(frozen=True)
class Found:
    hits: Sequence[Hit]
    unread: int
    """How many files there was no time to index."""
    unembedded: int
    """How many chunks there was no time to embed. They were still ranked by their words."""


def words_of(query: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"\w+", spelt_out(query).lower()))
    return ([word for word in words if not _FILLER.fullmatch(word)] or list(words))[:_MOST_WORDS]


class _Ranker:
    def __init__(self) -> None:
        self._embedder: Embedder | None = None

    def load(self, model: str, may_download: bool) -> str | None:
        """Why the model cannot be used; an empty string if it only has to be downloaded; or None."""
        try:
            from proofmend.analysis.search.embedding import Embedder, download, downloaded

            folder = Path(model) if os.path.isabs(model) else downloaded(model)
            if not folder and not may_download:
                return ""
            self._embedder = Embedder(folder or download(model))
        except Exception as error:  # the hub, the tokenizer and the runtime each have their own
            return str(error).strip().partition("\n")[0] or type(error).__name__
        return None

    def search(self, folder: str, paths: list[str], below: str, query: str, most: int, seconds: float) -> Found:
        def attempt() -> Found:
            with closing(Index(Path(FILE_NAME), Path(folder))) as index:
                return self._search(index, paths, below, query, most, seconds)

        try:
            return attempt()
        except sqlite3.DatabaseError:  # it can be damaged, since nothing waits for the disk
            Path(FILE_NAME).unlink(missing_ok=True)
            return attempt()

    def _search(self, index: Index, paths: list[str], below: str, query: str, most: int, seconds: float) -> Found:
        words = words_of(query)
        wants_tests = any(word.startswith(("test", "fixture")) for word in words)

        @cache
        def weight(path: str) -> float:
            if below != "." and not f"{path}/".startswith(f"{below}/"):
                return 0
            return _WEIGHT_OF_TESTS if not wants_tests and is_test_code(path) else 1

        def promise(path: str) -> tuple[float, int]:
            return weight(path), sum(word[:5] in path.lower() for word in words)

        unread = index.update(sorted(paths, key=promise, reverse=True), seconds)
        homes = {chunk: path for chunk, path in index.paths().items() if weight(path)}

        def ranked(scores: Scores) -> list[int]:
            return sorted(scores.keys() & homes, key=lambda chunk: (-scores[chunk] * weight(homes[chunk]), chunk))

        order, unembedded = ranked(index.matching(words)), 0
        if embedder := self._embedder:
            likely = _most_promising_first(order, homes, weight)
            vectors = _embedded(index, embedder, likely, seconds)
            by_meaning = ranked(embedder.likeness(spelt_out(query), vectors))
            order, unembedded = _fused(order, by_meaning), len(homes) - len(by_meaning)
        return Found([index.hit(chunk) for chunk in order[:most]], sum(map(bool, map(weight, unread))), unembedded)


def _most_promising_first(by_words: list[int], homes: Mapping[int, str], weight: Callable[[str], float]) -> list[int]:
    """The best by their words; then the others, from the files that hold the best."""
    best = by_words[:_FUSED]
    places = {path: place for place, path in enumerate(dict.fromkeys(homes[chunk] for chunk in by_words))}
    rest = sorted(homes.keys() - best, key=lambda c: (-weight(homes[c]), places.get(homes[c], len(places)), c))
    return best + rest


def _embedded(index: Index, embedder: "Embedder", chunks: Sequence[int], seconds: float) -> dict[int, bytes]:
    deadline, known, new = time.monotonic() + seconds, index.vectors(embedder.identity), {}
    for chunk in chunks:
        if chunk not in known and time.monotonic() < deadline:
            new[chunk] = embedder.embed(index.passage(chunk))
    if new:
        index.keep_vectors(embedder.identity, new)
    return known | new


def _fused(*rankings: Sequence[int]) -> list[int]:
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, chunk in enumerate(ranking[:_FUSED], 1):
            scores[chunk] += 1 / (_FUSION_CONSTANT + rank)
    return sorted(scores, key=lambda chunk: -scores[chunk])


if __name__ == "__main__":
    ranker = _Ranker()
    serve(load=ranker.load, search=ranker.search)
