"""Finds the project's tests that a pasted log says have failed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from proofmend.analysis.discovery import find_tests, is_test_file
from proofmend.analysis.source import MODULE, Sources
from proofmend.core.errors import SetupError
from proofmend.diagnosis.pasted_frames import find_own_frames
from proofmend.diagnosis.pasted_logs import PastedFrame, PastedLog
from proofmend.probe.records import TestId, covers
from proofmend.runners.id_lookup import IdLookup
from proofmend.runners.id_syntax import parse_mention
from proofmend.runners.run import TestRun
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.listing import Listing
from proofmend.workspace.paths import normalize_selector

_MOST_READ = 500
_CUT_END = re.compile(r"(?:\.\.\.|\u2026)$")
_CUT_START = re.compile(r"^(?:\.\.\.|\u2026)[^/\\]*[/\\]")


@dataclass(frozen=True)
class PastedTest:
    """A failed test as a log names it, with its id in this project if its file is here."""

    name: str
    id: TestId | None
    is_cut_off: bool = False
    """The end of its name is missing."""

    def find_in(self, listing: TestRun) -> list[TestId]:
        """Return what to run for it, given what pytest collects in its file."""
        if not (test := self.id):
            return []
        if any(covers(result.id, test) for result in listing.failed):
            return [TestId(test.file) if self.is_cut_off else test]
        if self.is_cut_off:
            return [each for each in listing.collected if each.startswith(test)]
        # A case's id may hold a path or a number that is different here.
        return [each for each in (test, test.function) if any(covers(each, known) for known in listing.collected)][:1]


def find_pasted_tests(log: PastedLog, shadow: Shadow, sources: Sources) -> list[PastedTest]:
    """Return the failed tests, from the report's own list if it has one, and else from its headings and frames."""
    root, paths = shadow.snapshot.root, shadow.paths
    lookup = IdLookup(Listing(root, lambda: paths), partial(normalize_selector, root), shadow.original)

    def find(name: str) -> TestId | None:
        with suppress(SetupError, OSError, ValueError):
            if (test := lookup.find(name)).file in lookup.listing.files:
                return test
        return None

    found = []
    for line in log.reported[:_MOST_READ]:
        name = _CUT_START.sub("", parse_mention(line.rstrip("`")).name)
        whole = _CUT_END.sub("", name)
        test = PastedTest(name, find(whole), whole != name or whole.count("[") > whole.count("]"))
        # Programs log lines such as `ERROR app.py - no connection` too.
        if not whole.endswith(".py") or is_test_file(whole.replace("\\", "/")):
            found.append(test)
    listed = {".".join(test.id.name_parts) for test in found if test.id}
    for heading in log.headings[:_MOST_READ]:
        if heading.name.partition("[")[0] not in listed and not any(heading.name in test.name for test in found):
            files = [own.file for own in find_own_frames(heading.frames, paths, sources) if is_test_file(own.file)]
            dotted, bracket, case = heading.name.partition("[")
            name = TestId.join_parts(*dotted.split(".")) + bracket + case
            in_file = find(TestId.of(files[0], name)) if files else None
            found.append(PastedTest(heading.name, in_file or find(heading.name)))
    if not any(test.id for test in found):
        found += [PastedTest(test, test) for test in _find_in_frames(log.frames, paths, sources)]
    return list({test.id or test.name: test for test in found}.values())


def _find_in_frames(frames: Sequence[PastedFrame], paths: Sequence[str], sources: Sources) -> Iterator[TestId]:
    """Yield the tests that a traceback passes through. A file's own code, or a class's set-up, stands for its tests."""
    own = [frame for frame in find_own_frames(frames, paths, sources) if is_test_file(frame.file)]
    for file in dict.fromkeys(frame.file for frame in own):
        lines, tests = [frame.line for frame in own if frame.file == file], find_tests(sources(file))
        around = [test for test in tests if any(line in test.lines for line in lines)]
        names = [test.name for test in around if not test.is_class] or [test.name for test in around]
        is_import = any(frame.function == MODULE and frame.path.endswith(file.rpartition("/")[2]) for frame in frames)
        yield from (TestId.of(file, name) for name in names or ([""] if is_import and tests else []))
