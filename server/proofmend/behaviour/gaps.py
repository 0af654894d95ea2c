"""Says what a comparison left out, and why."""

from collections.abc import Iterable, Iterator

from proofmend.analysis.source import MODULE, source_of
from proofmend.behaviour.changed_code import ChangedCode
from proofmend.behaviour.trials import TrialComparison
from proofmend.core.behaviour import Gap, GapCode
from proofmend.core.text import format_list
from proofmend.workspace.draft import Draft

_PROSE = (".md", ".rst", ".pyi")
MORE_TIME = "raise the compareBudget setting for more time"
_REASONS = {
    GapCode.NOT_REACHED: "no test was seen to call it",
    GapCode.OUT_OF_TIME: f"time ran out first ({MORE_TIME})",
    GapCode.NEW_CODE: "the old code has nothing to compare it with",
    GapCode.UNSTEADY: "the results differ from run to run",
    GapCode.NOT_COMPARABLE: "the tests' calls could not be made with the same inputs on the old and the new code",
}
_ONLY_IN_CHILDREN = "no test calls it in the test's own process, and calls in child processes are not compared"


def describe_gap(code: GapCode, names: Iterable[str], reason: str) -> Gap:
    return Gap(code, f"not compared: {format_list(names)}, since {reason}")


def describe_unshown(code: GapCode, subjects: Iterable[tuple[str, str]]) -> Gap:
    """Return the gap for differences that did not repeat, that there was no time to repeat, or that read alike.

    Each subject is a file and a changed name in it, which may be a constant's or an import's as well as a function's.
    """
    names = format_list(dict.fromkeys(_name_subject(*subject) for subject in subjects))
    if code == GapCode.NOT_COMPARABLE:
        return Gap(code, f"some results that involve {names} differ, but too far inside a large value to be shown")
    late = f"there was no time to confirm what looked like a difference ({MORE_TIME})"
    reason = late if code == GapCode.OUT_OF_TIME else _REASONS[code]
    return describe_gap(code, [f"some calls that involve {names}"], reason)


def _name_subject(file: str, name: str) -> str:
    return file if name == MODULE else name


def find_unreadable(change: Draft) -> Iterator[Gap]:
    """Yield a gap for the changed files in which there are no lines to watch."""
    if others := [path for path in change if not path.endswith((".py", *_PROSE))]:
        yield describe_gap(GapCode.NOT_PYTHON, others, "only changes to Python code are followed")
    sources = {path: each for path, each in change.items() if path.endswith(".py")}
    if broken := [p for p, c in sources.items() if source_of(c.base).syntax_error or source_of(c.new).syntax_error]:
        yield describe_gap(GapCode.UNLOADABLE, broken, "one of the two versions cannot be parsed")


def find_uncompared(
    code: ChangedCode, compared: TrialComparison, reached: Iterable[int], had_time: bool, has_children: bool
) -> Iterator[Gap]:
    """Yield a gap for each reason why changed functions had no call compared.

    `has_children` says that some test started another process, which may have called them unseen.
    """

    def subjects_of(points: Iterable[int]) -> set[tuple[str, str]]:
        return {
            (code.points[each].file, code.points[each].function) for each in code.changed_points.intersection(points)
        }

    done, unsteady, ran = map(subjects_of, (compared.runs_by_point, compared.unsteady_points, reached))
    names: dict[GapCode, list[str]] = {}
    for subject, is_new in code.subjects.items():
        if subject in done:
            continue
        if is_new:
            why = GapCode.NEW_CODE
        elif subject in unsteady:
            why = GapCode.UNSTEADY
        elif had_time:
            why = GapCode.NOT_COMPARABLE if subject in ran else GapCode.NOT_REACHED
        else:
            why = GapCode.OUT_OF_TIME
        names.setdefault(why, []).append(_name_subject(*subject))
    for why, some in names.items():
        may_run_unseen = why == GapCode.NOT_REACHED and has_children
        yield describe_gap(why, some, _ONLY_IN_CHILDREN if may_run_unseen else _REASONS[why])
