"""What earlier runs have shown of a suite: which functions each test calls, and how long it takes.

All of it describes one version of the project. It is used to order tests, and never in place of a result.
"""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from proofmend.analysis.discovery import is_test_file
from proofmend.core.folders import cache_folder, project_key
from proofmend.probe.records import file_of
from proofmend.runners.outlines import WHOLE_FILE, Outline
from proofmend.runners.run import TestRun

Function = tuple[str, str]
"""A file and the name of a function in it."""
_Bits = Annotated[str, Field(pattern="^[0-9a-f]+$")]
"""A set of functions as a hexadecimal number, with one bit for each entry of `SuiteHistory.functions`."""
_MOST_BYTES = 64 * 2**20
"""The limit on a history's size before it is compressed."""


@dataclass
class TestGroup:
    """Tests of one file that were recorded together, with the functions that any of them called."""

    seconds: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    called: _Bits = "0"
    state: Literal["current", "dated", "partial"] = "partial"
    """It is `partial` if the tests may call more: not all was recorded, or a function that they call has changed.

    It is `dated` if something has changed that any test might notice, such as a constant or a data file.
    """


@dataclass
class SuiteHistory:
    """The recorded tests of one project, and the outlines of the files as they were recorded."""

    surroundings: str = ""
    """A digest of what tests depend on besides the outlined files."""
    signatures: dict[str, str] = field(default_factory=dict)
    """For each outlined file, a text that differs whenever its content may."""
    outlines: dict[str, Outline] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    shared: _Bits = "0"
    """The functions that were called while the tests were loaded. Any test may use their results."""
    start: Literal["unseen", "partial", "whole"] = "unseen"
    """How much of that loading has been recorded in this version."""
    groups: list[TestGroup] = field(default_factory=list)

    def find_bits(self, functions: Iterable[Function]) -> int:
        wanted = set(functions)
        return sum(1 << place for place, function in enumerate(self.functions) if function in wanted)

    def list_called_with(self, bits: int) -> set[Function]:
        """Return all the functions of the groups that have called one of these."""
        called = reduce(or_, (each for group in self.groups if (each := int(group.called, 16)) & bits), 0)
        return {function for place, function in enumerate(self.functions) if called >> place & 1}

    def advance(self, changed: Mapping[str, Outline], surroundings: str) -> None:
        """Move on to another version of the project, and mark the groups that may no longer hold there."""
        old = self.outlines
        names = {path: old[path].find_changed_functions(new) for path, new in changed.items()}
        bits = self.find_bits((path, name) for path in names for name in names[path])
        is_wide = any(old[path].differs_outside_functions(new) for path, new in changed.items())
        is_wide = is_wide or surroundings != self.surroundings or self.is_shared(bits)
        for group in self.groups:
            if bits & int(group.called, 16):
                group.state = "partial"
            elif is_wide and group.state == "current":
                group.state = "dated"
        if is_wide:
            self.start = "unseen"
        self.outlines, self.surroundings = {**old, **changed}, surroundings

    def is_shared(self, bits: int) -> bool:
        return bool(bits & int(self.shared, 16))

    def add(self, run: TestRun) -> None:
        """Take in a run of the version that this history describes."""
        places = {function: place for place, function in enumerate(self.functions)}

        def encode(called: Mapping[str, Iterable[str]]) -> int:
            named = {(f, WHOLE_FILE if is_test_file(f) else name) for f, names in called.items() for name in names}
            return sum(1 << places.setdefault(function, len(places)) for function in sorted(named))

        if starts := [reach.is_whole for reach in run.reaches if not reach.tests]:
            self.start = "whole" if all(starts) and not run.uncollected else "partial"
        new: list[TestGroup] = []
        # A skipped test has not shown what it calls, and whatever it lacked may be there the next time.
        ran = {test: round(result.seconds, 4) for test, result in run.results.items() if not result.is_skipped}
        for reach in run.reaches:
            if not reach.tests:  # a test file's own code counts for its tests
                outside = {file: names for file, names in reach.functions.items() if not is_test_file(file)}
                self.shared = f"{int(self.shared, 16) | encode(outside):x}"
            elif seconds := {test: ran[test] for test in reach.tests if test in ran}:
                called = encode({file_of(reach.tests[0]): [WHOLE_FILE], **reach.functions})
                new.append(TestGroup(seconds, f"{called:x}", "current" if reach.is_whole else "partial"))
        self.functions = list(places)
        self._replace_groups(new, run)

    def _replace_groups(self, new: list[TestGroup], run: TestRun) -> None:
        """Keep only the latest record of each test that still exists, and list the tests that have none."""
        loaded, seen, groups = run.files, set[str](), []
        for group in [*reversed(new), *self.groups]:
            kept = (t for t in group.seconds if t not in seen and (t in run.collected or file_of(t) not in loaded))
            if seconds := {test: group.seconds[test] for test in kept}:
                seen.update(seconds)
                groups.append(TestGroup(seconds, group.called, group.state))
        usual = round(run.seconds / max(run.finished, 1), 4)
        if unrecorded := [test for test in run.collected if test not in seen]:
            groups.append(TestGroup({t: run.results[t].seconds if t in run.results else usual for t in unrecorded}))
        self.groups = groups

    def forget_tests_in(self, files: set[str]) -> None:
        for group in self.groups if files else ():
            group.seconds = {test: seconds for test, seconds in group.seconds.items() if file_of(test) not in files}


_ADAPTER = TypeAdapter(SuiteHistory)


def history_path(root: Path) -> Path:
    return cache_folder("suites") / f"{project_key(root)}-1.json.gz"  # the number is that of the format


def short_mark_path(root: Path) -> Path:
    """Return the empty file that stands in place of a history, for a suite that is too short to need one."""
    return cache_folder("suites") / f"{project_key(root)}.short"


def load_history(root: Path) -> SuiteHistory | None:
    """Return the project's history, or None if it has none or that is damaged."""
    try:
        with gzip.open(history_path(root)) as file:
            history = _ADAPTER.validate_json(file.read(_MOST_BYTES + 1))
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    return history if history.signatures.keys() == history.outlines.keys() else None


def save_history(root: Path, history: SuiteHistory) -> None:
    """Replace the project's history in one step, so that of two writers the later wins. One too large is deleted."""
    path, data = history_path(root), _ADAPTER.dump_json(history)
    if len(data) > _MOST_BYTES:
        path.unlink(missing_ok=True)
        return
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(gzip.compress(data, compresslevel=3))
    os.replace(file.name, path)
