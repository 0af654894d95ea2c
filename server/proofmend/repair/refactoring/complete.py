"""The draft that finishes what the user has begun, if a failure points at it."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import module_parts
from proofmend.analysis.source import Source
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step
from proofmend.core.text import format_list
from proofmend.diagnosis.evidence import Evidence, original_sources
from proofmend.probe.records import Failure
from proofmend.repair.candidates import edited
from proofmend.repair.refactoring.detect import Move, Rename, begun
from proofmend.repair.refactoring.modules import Modules
from proofmend.repair.refactoring.moves import following_moves
from proofmend.repair.refactoring.renames import Found, failing_at, following_renames
from proofmend.repair.screening import draft_with
from proofmend.repair.site import Edit
from proofmend.runners.changes import line_hunks
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Change, Draft

_MOST_ROUNDS = 6

Edits = dict[str, set[Edit]]


@dataclass(frozen=True)
class CompletedRefactoring:
    draft: Draft
    summary: str
    lagging: list[str]
    """The test files that still use what has been renamed or moved."""


async def complete_refactoring(
    runner: TestRunner, evidence: Evidence, emit: Emit, tests_too: bool = False
) -> CompletedRefactoring | None:
    failures = [result.failure for cause in evidence.causes for result in cause.results if result.failure]
    waiting = await run_in_thread(begun, evidence.changes)
    if not _meant_by(failures, waiting):
        return None
    emit(Step("Finishing your rename or move"))
    shadow = runner.environment.shadow
    modules = Modules([path for path in shadow.paths if path.endswith(".py")], original_sources(shadow))
    changes: list[Rename | Move] = []
    shown: set[tuple[str, Edit]] = set()
    draft, lagging = Draft(), list[str]()
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        changes += _meant_by(failures, waiting)
        waiting = [change for change in waiting if change not in changes]
        members = [change for change in changes if isinstance(change, Rename) and _is_of_a_member(change)]
        shown.update(_shown_by(failures, members, modules, draft))
        edits = await run_in_thread(_edits, changes, shown, modules)
        lagging = [] if tests_too else list(filter(is_test_code, edits))
        last, draft = draft, draft_with({f: e for f, e in edits.items() if f not in lagging}, shadow)
        left = await run_in_thread(_leftovers, members, modules, draft)
        if draft == last or not rounds_left or not (waiting or left):
            break
        run = await runner.run(draft, request_for(evidence.targets), warm=True)
        failures = [result.failure for result in run.failed if result.failure]
    summary = await run_in_thread(_summary, changes, modules, draft)
    if lagging:
        summary += " Once it is applied, --update-test (Update this test) makes the tests follow too."
    return CompletedRefactoring(draft, summary, lagging)


def _meant_by(failures: Sequence[Failure], changes: Sequence[Rename | Move]) -> list[Rename | Move]:
    """An import stops at the first name that is missing, so one brings in the other module-level names of its file."""
    named = [change for change in changes if any(_points_at(failure, change) for failure in failures)]
    files = {change.file for change in named if not _is_of_a_member(change)}
    return [change for change in changes if change in named or (change.file in files and not _is_of_a_member(change))]


def _is_of_a_member(change: Rename | Move) -> bool:
    return isinstance(change, Rename) and change.kind != "global"


def _points_at(failure: Failure, change: Rename | Move) -> bool:
    if isinstance(change, Move) and (failure.missing_module or "").endswith(module_parts(change.file)[-1:]):
        return True
    return bool(re.search(rf"['\"]{change.old}['\"]", " ".join([failure.message, *failure.causes])))


def _edits(changes: Sequence[Rename | Move], shown: Iterable[tuple[str, Edit]], modules: Modules) -> Edits:
    """A file is left alone if its edits overlap or would not compile."""
    renamed = following_renames([change for change in changes if isinstance(change, Rename)], modules)
    moved = following_moves([change for change in changes if isinstance(change, Move)], modules)
    edits: Edits = {}
    for file, edit in itertools.chain(shown, moved, renamed):
        edits.setdefault(file, set()).add(edit)
    return {
        file: own
        for file, own in edits.items()
        if all(first.stop <= second.start for first, second in itertools.pairwise(sorted(own)))
        and not Source(edited(modules.sources(file).content, own)).compile_error()
    }


def _shown_by(failures: Iterable[Failure], renames: Sequence[Rename], modules: Modules, ran: Draft) -> Found:
    for failure, rename in itertools.product(failures, renames):
        if rename.kind == "method":
            is_meant = rename.new in failure.attributes
        else:
            is_meant = bool(re.search(rf"\b{rename.owner.rpartition('.')[2]}(\.__init__)?\(\)", failure.message))
        # The error may come from a `__getattr__` or a decorator, further in than the use.
        for frame in reversed(failure.frames) if is_meant and _points_at(failure, rename) else ():
            line = _line_before(ran[frame.file], frame.line) if frame.file in ran else frame.line
            if frame.in_project and (edits := failing_at(rename, modules.sources(frame.file), line)):
                yield from ((frame.file, edit) for edit in edits)
                break


def _line_before(change: Change, line: int) -> int:
    above = (hunk for hunk in line_hunks(change) if hunk.new_stop < line)
    return line - sum(len(hunk.lines) - (hunk.stop - hunk.start) for hunk in above)


def _leftovers(renames: Sequence[Rename], modules: Modules, draft: Draft) -> list[tuple[str, str]]:
    """Each old name, with a file that would still have it."""
    found = []
    for rename in renames:
        use = {"global": r"\b{}\b", "method": r"(\.|def ){}\b", "parameter": r"[(,]\s*{}=[^=]"}[rename.kind]
        for file in modules.mentioning(rename.old):
            text = (draft[file].new or b"").decode(errors="replace") if file in draft else modules.sources(file).content
            found += [(rename.old, file)] if re.search(use.format(rename.old), text) else []
    return found


def _summary(changes: Sequence[Rename | Move], modules: Modules, draft: Draft) -> str:
    done = [change for change in changes if not draft.keys().isdisjoint(modules.mentioning(change.old))]
    said = f"Follows your {format_list(dict.fromkeys(map(str, done)))}, in {format_list(draft)}. No model has read it."
    left = _leftovers([change for change in done if isinstance(change, Rename)], modules, draft)
    for name in dict.fromkeys(name for name, _ in left):
        said += f" The word `{name}` is still in {format_list(file for old, file in left if old == name)}."
    return said
