"""Compares `verify` with plain pytest on generated projects. Each disagreement goes to stderr, with its seed."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from table import Row, print_table

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.project import Project
from tests.verification.generated_projects import Comparison, compare_with_pytest

SEEDS = range(1000, 1500)


def compare(seed: int) -> Comparison:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({f"XDG_{kind}_HOME": f"{folder}/{kind}" for kind in ("CACHE", "STATE", "CONFIG")})
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        found = asyncio.run(compare_with_pytest(Project(Path(folder, "project")), seed))
    for text in found.disagreements:
        print(f"seed {seed}: {text}", file=sys.stderr, flush=True)
    return found


def rows(folder: Path, seeds: range = SEEDS) -> Iterator[Row]:
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(compare, seeds))
    for expected, what in (("verified", "a clean fix"), ("failed", "harm, or a target that still fails")):
        own = [found for found in results if found.expected == expected]
        wrong = sum(bool(found.disagreements) for found in own)
        yield Row(f"disagreements where pytest shows {what}", f"{wrong} of {len(own)}", "0", not wrong)


if __name__ == "__main__":
    print_table("Agreement", rows(Path(), range(*map(int, sys.argv[1:]))))
