"""Builds the draft that finishes a rename or move, if a failure points at one."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import module_parts
from proofmend.analysis.modules import Modules
from proofmend.analysis.source import Source
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step
from proofmend.core.text import format_list
from proofmend.diagnosis.evidence import Evidence, original_sources
from proofmend.probe.records import Failure
from proofmend.repair.edits import FileEdit, TextEdit, apply_edits, by_file, draft_with, have_overlap
from proofmend.repair.refactoring.detect import Move, Refactoring, Rename, detect_refactorings
from proofmend.repair.refactoring.moves import follow_moves
from proofmend.repair.refactoring.renames import edits_at_failure, follow_renames
from proofmend.runners.changes import line_hunks
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Change, Draft

_MOST_ROUNDS = 6


@dataclass(frozen=True)
class CompletedRefactoring:
    """A draft, not yet verified, that makes the rest of the project follow the user's renames and moves."""

    draft: Draft
    summary: str
    lagging: list[str]
    """The test files that still use what has been renamed or moved."""


async def complete_refactoring(
    runner: TestRunner, evidence: Evidence, emit: Emit, tests_too: bool = False
) -> CompletedRefactoring | None:
    """Finish the renames and moves that the failures point at, or return None if they point at none.

    The targets are run again between rounds, since fixing one failure may uncover the next.
    """
    failures = [result.failure for group in evidence.groups for result in group.results if result.failure]
    waiting = await run_in_thread(detect_refactorings, evidence.changes)
    if not _meant_by(failures, waiting):
        return None
    emit(Step("Finishing your rename or move"))
    shadow = runner.environment.shadow
    modules = Modules([path for path in shadow.paths if path.endswith(".py")], original_sources(shadow))
    changes: list[Refactoring] = []
    shown: set[FileEdit] = set()
    draft, lagging = Draft(), list[str]()
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        changes += _meant_by(failures, waiting)
        waiting = [change for change in waiting if change not in changes]
        members = [change for change in changes if isinstance(change, Rename) and _is_of_a_member(change)]
        shown.update(_shown_by(failures, members, modules, draft))
        edits = await run_in_thread(_edits, changes, shown, modules)
        lagging = [] if tests_too else list(filter(is_test_code, edits))
        last, draft = draft, draft_with({f: e for f, e in edits.items() if f not in lagging}, shadow)
        left = await run_in_thread(_remaining_uses, members, modules, draft)
        if draft == last or not rounds_left or not (waiting or left):
            break
        run = await runner.run(draft, request_for(evidence.targets), warm=True)
        failures = [result.failure for result in run.failed if result.failure]
    summary = await run_in_thread(_summary, changes, modules, draft)
    if lagging:
        summary += " Once it is applied, --update-test (Update this test) makes the tests follow too."
    return CompletedRefactoring(draft, summary, lagging)


def _meant_by(failures: Sequence[Failure], changes: Sequence[Refactoring]) -> list[Refactoring]:
    """Return the changes that the failures point at.

    An import stops at the first missing name, so one module-level name brings in the others of its file.
    """
    named = [change for change in changes if any(_points_at(failure, change) for failure in failures)]
    files = {change.file for change in named if not _is_of_a_member(change)}
    return [change for change in changes if change in named or (change.file in files and not _is_of_a_member(change))]


def _is_of_a_member(change: Refactoring) -> bool:
    return isinstance(change, Rename) and change.kind != "global"


def _points_at(failure: Failure, change: Refactoring) -> bool:
    if isinstance(change, Move) and (failure.missing_module or "").endswith(module_parts(change.file)[-1:]):
        return True
    return bool(re.search(rf"['\"]{change.old}['\"]", " ".join([failure.message, *failure.causes])))


def _edits(changes: Sequence[Refactoring], shown: Iterable[FileEdit], modules: Modules) -> dict[str, set[TextEdit]]:
    """Return the edits for each file. A file is left alone if its edits overlap or would not compile."""
    renamed = follow_renames([change for change in changes if isinstance(change, Rename)], modules)
    moved = follow_moves([change for change in changes if isinstance(change, Move)], modules)
    return {
        file: own
        for file, own in by_file([*shown, *moved, *renamed]).items()
        if not have_overlap(own) and not Source(apply_edits(modules.sources(file).content, own)).compile_error()
    }


def _shown_by(
    failures: Iterable[Failure], renames: Sequence[Rename], modules: Modules, ran: Draft
) -> Iterator[FileEdit]:
    """Yield the edits for the uses of a method or parameter that the failures prove to be the renamed one."""
    for failure, rename in itertools.product(failures, renames):
        if rename.kind == "method":
            is_meant = rename.new in failure.attributes
        else:
            is_meant = bool(re.search(rf"\b{rename.owner.rpartition('.')[2]}(\.__init__)?\(\)", failure.message))
        # The error may come from a `__getattr__` or a decorator, further in than the use.
        for frame in reversed(failure.frames) if is_meant and _points_at(failure, rename) else ():
            line = _line_before(ran[frame.file], frame.line) if frame.file in ran else frame.line
            if frame.in_project and (edits := edits_at_failure(rename, modules.sources(frame.file), line)):
                yield from ((frame.file, edit) for edit in edits)
                break


def _line_before(change: Change, line: int) -> int:
    """Return the number that a line had before the change."""
    above = (hunk for hunk in line_hunks(change) if hunk.new_stop < line)
    return line - sum(len(hunk.lines) - (hunk.stop - hunk.start) for hunk in above)


def _remaining_uses(renames: Sequence[Rename], modules: Modules, draft: Draft) -> list[tuple[str, str]]:
    """Return each old name, paired with each file that would still have it."""
    found = []
    for rename in renames:
        use = {"global": r"\b{}\b", "method": r"(\.|def ){}\b", "parameter": r"[(,]\s*{}=[^=]"}[rename.kind]
        for file in modules.mentioning(rename.old):
            text = (draft[file].new or b"").decode(errors="replace") if file in draft else modules.sources(file).content
            if re.search(use.format(rename.old), text):
                found.append((rename.old, file))
    return found


def _summary(changes: Sequence[Refactoring], modules: Modules, draft: Draft) -> str:
    done = [change for change in changes if not draft.keys().isdisjoint(modules.mentioning(change.old))]
    what = format_list(dict.fromkeys(map(str, done)))
    summary = f"Follows your {what}, in {format_list(draft)}. No model has read it."
    left = _remaining_uses([change for change in done if isinstance(change, Rename)], modules, draft)
    for name in dict.fromkeys(name for name, _ in left):
        summary += f" The word `{name}` is still in {format_list(file for old, file in left if old == name)}."
    return summary
