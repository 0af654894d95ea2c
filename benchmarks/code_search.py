"""The search by meaning against ripgrep, on 40 model-labelled questions about Werkzeug. It needs the `search` extra."""

import asyncio
import json
import math
import re
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).with_name("realbugs")))

import realbugs
from proofmend.analysis import ripgrep
from proofmend.analysis.search.chunks import chunks_of
from proofmend.analysis.search.client import Finder
from proofmend.analysis.search.ranking import words_of
from proofmend.analysis.source import source_of
from table import Row, print_table

_RELEASE = {
    "project": "werkzeug",
    "fixed": "3.1.3",
    "sha256": {"fixed": "60723ce945c19328679790e3282cc758aa4a6040e4bb330f53d30fa546d44746"},
}
_PACKAGE = "src/werkzeug/"
_QUESTIONS = json.loads(Path(__file__).with_suffix(".json").read_text())
_RANKS = (1, 5, 10)

Place = tuple[str, int]
"""A chunk's file and first line."""


def rows(folder: Path) -> Iterator[Row]:
    root = folder.resolve() / "werkzeug"
    shutil.rmtree(root, ignore_errors=True)
    files = {
        name.removeprefix(_PACKAGE): content
        for name, (content, _) in realbugs.release(_RELEASE, "fixed").items()
        if name.startswith(_PACKAGE) and name.endswith(".py")
    }
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    chunks = [(path, chunk) for path, content in files.items() for chunk in chunks_of(source_of(content))]
    names = {(path, chunk.start): f"{path}:{chunk.name}" for path, chunk in chunks}
    if unknown := {answer for asked in _QUESTIONS for answer in asked["answers"]} - set(names.values()):
        raise SystemExit(f"these answers are not in the project: {unknown}")
    # A definition comes after its class, and loose code can span both.
    homes = {
        (path, line): (path, chunk.start)
        for path, chunk in sorted(chunks, key=lambda pair: bool(pair[1].name))
        for line in range(chunk.start, chunk.end + 1)
    }

    def scored(what: str, rankings: Sequence[Sequence[Place]]) -> Row:
        rights = [[names[p] in asked["answers"] for p in r] for asked, r in zip(_QUESTIONS, rankings, strict=True)]
        within = ", ".join(f"{sum(any(right[:rank]) for right in rights)} in the top {rank}" for rank in _RANKS)
        return Row(what, f"{within} (of {len(rights)})")

    yield Row("the project", f"{len(files)} files, {len(chunks):,} chunks")
    for what, by_rarity in (("ripgrep, by words matched", False), ("ripgrep, rare words counting more", True)):
        yield scored(what, [asyncio.run(_grepped(root, homes, q["question"], by_rarity)) for q in _QUESTIONS])
    for what, model in (("BM25", "none"), ("BM25 and embeddings", None)):
        first, rankings, seconds = asyncio.run(_searched(root, list(files), model))
        yield scored(what, rankings)
        yield Row(f"{what}: indexing; then a search", f"{first:.1f} s; {seconds * 1000:.0f} ms (median)")


async def _grepped(root: Path, homes: dict[tuple[str, int], Place], question: str, by_rarity: bool) -> list[Place]:
    """One search for the stem of each word. Ties go to the function with more matching lines."""
    scores: dict[Place, list[float]] = defaultdict(lambda: [0, 0])
    files, total = {path for path, _ in homes}, len(set(homes.values()))
    for stem in {re.sub(r"(?<=\w{3})(ing|ed|es|s|e|ly)$", "", word) for word in words_of(question)}:
        matches = await ripgrep.search(root, stem, among=files, most=10**6, options=["-iF"])
        places = [homes[match.path, match.line] for match in matches if (match.path, match.line) in homes]
        for place in (distinct := set(places)):
            scores[place][0] += math.log(total / len(distinct)) if by_rarity else 1
            scores[place][1] += places.count(place)
    return sorted(scores, key=lambda place: (-scores[place][0], -scores[place][1], place))


async def _searched(root: Path, paths: list[str], model: str | None) -> tuple[float, list[list[Place]], float]:
    """The seconds until the index is whole, the rankings, and the seconds for one."""
    with tempfile.TemporaryDirectory() as home:
        finder = Finder(root, Path(home), model, root, lambda event: print(event, file=sys.stderr))
        try:
            started = time.monotonic()
            while (found := await finder.search(paths, "index", ".", 1)).unread or found.unembedded:
                pass
            first, rankings, times = time.monotonic() - started, [], []
            if model != "none" and not finder.has_embeddings:
                raise SystemExit("there is no embedding model to measure")
            for asked in _QUESTIONS:
                started = time.monotonic()
                found = await finder.search(paths, asked["question"], ".", max(_RANKS))
                times.append(time.monotonic() - started)
                rankings.append([(hit.path, hit.start) for hit in found.hits])
        finally:
            await finder.close()
    return first, rankings, median(times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table("Search by meaning", rows(Path(scratch)))
