"""Finds the commit that broke a test, by running the test at earlier commits.

The test first runs as each commit has it. If it never passed that way, or was itself changed where it broke, its
current version is run on the older code, since a new test may have found an old regression.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Step
from proofmend.core.text import pluralize
from proofmend.diagnosis.history.trials import Trial, Trials
from proofmend.git import history
from proofmend.git.bisection import Bisector, Outcome
from proofmend.git.history import Commit
from proofmend.probe.records import TestId
from proofmend.runners.run import title_of
from proofmend.runners.runner import TestRunner
from proofmend.session_api.results import Bisection, BisectionResult
from proofmend.shadow.revisions import Revisions
from proofmend.workspace import git_read

MOST_COMMITS = 2000
MOST_RUNS = 60


@dataclass
class _Search:
    """One bisection of a line of commits, and what it has seen."""

    commits: list[Commit]
    with_current_test: bool = False
    merge: Commit | None = None
    """The merge that brought these commits in, if they are not the branch's own."""
    trials: dict[int, Trial] = field(default_factory=dict)
    """By the commit's number. Only the latest pass and the earliest failure keep their files, to save memory."""

    def __post_init__(self) -> None:
        self.bisector = Bisector(len(self.commits))

    def record(self, number: int, trial: Trial) -> None:
        self.trials[number], self.bisector.outcomes[number] = trial, trial.outcome
        ends = (self.bisector.good, self.bisector.bad)
        self.trials = {n: each if n in ends else replace(each, checkout=None) for n, each in self.trials.items()}

    @property
    def candidates(self) -> list[Commit]:
        """The commits that may have broken the test, newest first."""
        return [] if self.bisector.good is None else self.commits[max(self.bisector.bad, 0) : self.bisector.good]

    @property
    def is_exact(self) -> bool:
        return self.bisector.good == self.bisector.bad + 1

    def changes(self, path: str) -> bool:
        """Return whether a file differs between the last pass and the first failure."""
        checkouts = (
            self.trials[n].checkout if n in self.trials else None for n in (self.bisector.good, self.bisector.bad)
        )
        before, after = (checkout.draft.get(path) if checkout else None for checkout in checkouts)
        return before != after


async def bisect(runner: TestRunner, test: TestId) -> Bisection:
    """Find the commit since which the test has failed as it does now. Only the shadow changes meanwhile."""
    shadow = runner.environment.shadow
    root = shadow.snapshot.root
    runner.emit(Step("Looking for the commit that broke the test"))
    head = await run_in_thread(git_read.commit_named, root, "HEAD") if shadow.snapshot.ignores.uses_git else None
    if not head or not (commits := await run_in_thread(history.list_first_parents, root, [head], MOST_COMMITS)):
        return Bisection(
            test, BisectionResult.NOT_FOUND, "There is nothing to bisect: git has no commit of this project."
        )
    trials = Trials(runner, await run_in_thread(Revisions, shadow, head), test)
    try:
        found = await _bisect(root, trials, commits)
    finally:
        await shadow.leave_checkout()
    return replace(found, runs=trials.runs)


async def _bisect(root: Path, trials: Trials, commits: list[Commit]) -> Bisection:
    test, search = trials.test, _Search(commits)
    if not await trials.run_now():
        return _give_up(test, f"{title_of(test)} passed when it was run again, so it cannot be bisected.")
    # Untracked files stay at older commits, where they may be needed. Here they may be the cause.
    if (clean := await trials.run_at(commits[0], with_untracked=False)).outcome == Outcome.PASSED:
        search.record(0, clean)
    await _narrow(search, trials)
    if search.bisector.good is None or search.changes(test.file):
        search = await _search_with_current_test(search, trials)
    if search.bisector.good is None:
        return _give_up(test, await run_in_thread(_explain_no_pass, root, test, search, trials.runs))
    search = await _search_merged_branches(root, search, trials)
    for number in (search.bisector.good, search.bisector.bad):
        if number in search.trials and not await trials.repeats(
            commit := search.commits[number], search.trials[number]
        ):
            text = f"{title_of(test)} gave two different results at {commit.short_id}, so it cannot be bisected."
            return _give_up(test, text)
    return _conclude(test, search)


async def _narrow(search: _Search, trials: Trials) -> None:
    while trials.runs < MOST_RUNS and (number := search.bisector.choose()) is not None:
        search.record(number, await trials.run_at(search.commits[number], search.with_current_test))
        before = search.trials.get(search.bisector.bad + 1)
        if before and before.lacks_test and search.bisector.good is None:
            return  # it has failed ever since it was added


async def _search_with_current_test(own: _Search, trials: Trials) -> _Search:
    """Go on from the oldest failure with the current test. Return the search that has learnt more."""
    search = _Search(own.commits, with_current_test=True)
    if (bad := own.bisector.bad) >= 0:
        search.record(bad, own.trials[bad])
    if (good := own.bisector.good) is not None:
        search.record(good, await trials.run_at(own.commits[good], with_current_test=True))
    await _narrow(search, trials)
    has_passed, goes_further = search.bisector.good is not None, search.bisector.bad > bad
    is_better = (has_passed or goes_further) if good is None else (has_passed and goes_further)
    return search if is_better else own


async def _search_merged_branches(root: Path, search: _Search, trials: Trials) -> _Search:
    """If a merge broke the test, return the search of the merged branch on which it broke, if there is one."""
    if not (search.is_exact and search.candidates):
        return search
    merge = search.candidates[0]
    for tip in merge.parents[1:]:
        own = await run_in_thread(history.list_first_parents, root, [tip, f"^{merge.parents[0]}"], MOST_COMMITS)
        with_base = await run_in_thread(history.list_first_parents, root, [tip], len(own) + 1)
        await _narrow(branch := _Search(with_base, search.with_current_test, merge), trials)
        if branch.bisector.good is not None and branch.bisector.bad >= 0:
            return await _search_merged_branches(root, branch, trials)
    return search


def _give_up(test: TestId, why: str) -> Bisection:
    return Bisection(test, BisectionResult.NOT_FOUND, why)


def _explain_no_pass(root: Path, test: TestId, search: _Search, runs: int) -> str:
    commits, bad = search.commits, search.bisector.bad
    sentences = [f"No commit was found at which {title_of(test)} passes."]
    if bad >= 0:
        subject = "Its current version" if search.with_current_test else "It"
        sentences.append(f"{subject} fails like this as far back as {_name(commits[bad])}.")
    if bad + 1 in search.trials:
        sentences.append(
            f"At {commits[bad + 1].short_id}{', before that,' if bad >= 0 else ''} {_tell(search.trials[bad + 1])}."
        )
    elif bad == len(commits) - 1:
        sentences.append("It may never have passed, or the cause is outside the history, such as an upgraded package.")
    if runs >= MOST_RUNS:
        sentences.append(f"The search stopped at its limit of {MOST_RUNS} runs.")
    elif len(commits) == MOST_COMMITS:
        sentences.append(f"Only the latest {MOST_COMMITS:,} commits are searched.")
    elif history.is_shallow(root):
        sentences.append(
            f"This is a shallow clone of {pluralize(len(commits), 'commit')}: `git fetch --unshallow` gets the rest."
        )
    return " ".join(sentences)


def _conclude(test: TestId, search: _Search) -> Bisection:
    good, bad, candidates, title = search.bisector.good, search.bisector.bad, search.candidates, title_of(test)
    assert good is not None
    last_good = search.commits[good]
    if not candidates:
        result = BisectionResult.UNCOMMITTED
        sentences = [f"Your uncommitted changes broke {title}: it passes at {_name(last_good)}."]
    elif search.is_exact:
        result, sentences = BisectionResult.COMMIT, [f"{title} broke in {_name(candidates[0])}."]
    else:
        result = BisectionResult.RANGE
        where = f"{last_good.short_id}..{candidates[0].short_id} ({pluralize(len(candidates), 'commit')})"
        sentences = [f"{title} broke in {where}{'' if bad >= 0 else ', or in your uncommitted changes'}."]
        if good - 1 in search.trials and bad + 1 in search.trials:
            sentences.append(f"At the first, {_name(candidates[-1])}, {_tell(search.trials[good - 1])}.")
            sentences += [f"It fails as it does now from {_name(candidates[0])}."] if bad >= 0 else []
        else:
            sentences.append(f"The search stopped at its limit of {MOST_RUNS} runs.")
    if result == BisectionResult.COMMIT and len(candidates[0].parents) > 1:
        sentences.append("That is a merge, and no one commit that it brought in was found to break the test.")
    if search.merge:
        sentences.append(f"It came in with the merge {search.merge.short_id}.")
    if search.with_current_test:
        sentences.append("The test is new or has changed, so its current version was run on the older code.")
    elif search.changes(test.file):
        sentences.append(f"{test.file} itself changed there too.")
    return Bisection(test, result, " ".join(sentences), tuple(candidates), last_good)


def _name(commit: Commit) -> str:
    return f'{commit.short_id} "{commit.short_subject}"'


def _tell(trial: Trial) -> str:
    return (
        f"it {'fails in another way' if trial.outcome == Outcome.FAILED_OTHERWISE else 'cannot run'} ({trial.detail})"
    )
