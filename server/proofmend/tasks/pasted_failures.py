"""Reproduces the failures of a log or traceback that the user has pasted into a message, as `fix` would."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from proofmend.agent.permissions import PermissionTarget
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Notice, Step
from proofmend.core.text import format_list, pluralize
from proofmend.diagnosis.brief import BUDGET, Brief, write_brief
from proofmend.diagnosis.evidence import Evidence, original_sources
from proofmend.diagnosis.investigation import investigate
from proofmend.diagnosis.pasted_frames import describe_frames, find_own_frames
from proofmend.diagnosis.pasted_logs import PastedLog, read_pasted_log
from proofmend.diagnosis.pasted_tests import PastedTest, find_pasted_tests
from proofmend.diagnosis.reproduce import Reproduction
from proofmend.probe.records import TestId, covers
from proofmend.runners.members import member_of
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.tasks.mentions import UserMessage, read_mentioned_logs
from proofmend.tasks.turn import Turn
from proofmend.workspace.draft import Draft

_MOST_RUN = 50


@dataclass(frozen=True)
class PastedFailures:
    """What came of a pasted log. It is empty for a message that has none."""

    text: str = ""
    """What the model is told."""
    files: frozenset[str] = frozenset()
    """The files whose source the text shows."""
    evidence: Evidence | None = None
    """The evidence about the tests that fail here too."""


async def look_into_pasted_log(turn: Turn, runner: TestRunner, message: UserMessage, has_draft: bool) -> PastedFailures:
    """Run the failed tests that the message names, on the snapshot. No fault in the set-up ends the turn."""
    shadow = runner.environment.shadow
    log = await run_in_thread(lambda: read_pasted_log("\n".join([message.text, *read_mentioned_logs(shadow, message)])))
    if not log:
        return PastedFailures()
    sources, reproducer = original_sources(shadow), _Reproducer(turn, runner)
    evidence = await reproducer.reproduce(await run_in_thread(find_pasted_tests, log, shadow, sources))
    remarks = reproducer.remarks
    if evidence:
        brief = await run_in_thread(write_brief, evidence, sources, turn.redact)
        remarks += ["The tests ran on the user's own files, without your edits."] if has_draft else []
    else:
        brief = await run_in_thread(_describe_traceback, turn, runner, log)
    heading = "\n".join(["# The pasted log", *remarks]) if remarks else ""
    return PastedFailures("\n\n".join(filter(None, (heading, brief.text))), brief.files, evidence)


def _describe_traceback(turn: Turn, runner: TestRunner, log: PastedLog) -> Brief:
    shadow = runner.environment.shadow
    paths, sources = [path for path in shadow.paths if turn.may_read(path)], original_sources(shadow)
    if not (frames := find_own_frames(log.frames, paths, sources)):
        return Brief("", frozenset())
    brief = describe_frames(frames, paths, sources, BUDGET // 2)
    return replace(brief, text=turn.redact(brief.text))


@dataclass
class _Reproducer:
    """Runs the pasted tests, and says how each fared in `remarks`, which the user and the model both get."""

    turn: Turn
    runner: TestRunner
    remarks: list[str] = field(default_factory=list)

    async def reproduce(self, pasted: Sequence[PastedTest]) -> Evidence | None:
        """Return the evidence about those that fail here, if any does."""
        if any(test.id and not self._may_run(test.id) for test in pasted):
            self._say("The log's tests were not run, since the permission rules do not allow run_tests.")
            return None
        try:
            tests = await self._select(pasted)
            found = await investigate(self.runner, tests, self.turn.emit) if tests else None
        except SetupError as error:
            self._say(f"The log's tests could not be reproduced. {error}")
            return None
        if found:
            self._report(tests, found)
        return found.evidence if found and found.evidence.groups else None

    def _may_run(self, test: TestId) -> bool:
        return self.turn.permissions.decide("run_tests", None, PermissionTarget(test)).effect == "allow"

    async def _select(self, pasted: Sequence[PastedTest]) -> list[str]:
        """Return the ids to run. One test that does not exist would otherwise stop the run of them all."""
        files = list(dict.fromkeys(test.id.file for test in pasted if test.id))
        listing = TestRun()
        if files:
            self.turn.emit(Step("Looking for the tests of the pasted log"))
            members = self.runner.environment.members
            members += [
                each for each in dict.fromkeys(member_of(self.turn.root, f) for f in files) if each not in members
            ]
            listing = await self.runner.run(Draft(), replace(request_for(files), select=[]), warm=True)
        found = {test: test.find_in(listing) for test in pasted}
        if absent := [test.name for test, ids in found.items() if not ids]:
            self._say(f"Named in the log, but not among the tests that run here: {format_list(absent, 5)}.")
        tests = list(dict.fromkeys(each for ids in found.values() for each in ids))
        tests = [test for test in tests if not any(covers(other, test) for other in tests if other != test)]
        if len(tests) > _MOST_RUN:
            self._say(f"Only the first {_MOST_RUN} of the log's {len(tests):,} failed tests are run.")
        return [*tests[:_MOST_RUN]]

    def _report(self, tests: Sequence[str], found: Reproduction) -> None:
        if failing := found.evidence.targets:
            self._say(f"Reproduced from the log: {pluralize(len(failing), 'failing test')}, {format_list(failing)}.")
        others = [test for test in tests if not any(covers(test, each) for each in (*failing, *found.flaky))]
        outcomes = {test: {result.outcome for result in found.run.under(test)} for test in others}
        passing = [test for test in others if "passed" in outcomes[test] and "failed" not in outcomes[test]]
        if passing:
            why = "The log may come from other code, packages or settings."
            self._say(f"Failed in the log, but passing here: {format_list(passing, 5)}. {why}")
        if found.flaky:
            self._say(f"Flaky here, and so not a target: {format_list(found.flaky, 5)}.")
        if rest := [test for test in others if test not in passing]:
            self._say(f"Skipped here, or kept from passing by the set-up: {format_list(rest, 5)}.")

    def _say(self, text: str) -> None:
        self.remarks.append(text)
        self.turn.emit(Notice(text))
