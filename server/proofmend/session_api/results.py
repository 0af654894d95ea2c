"""What a `Session` returns: the results of requests, and how a conversation and its turn stand."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Literal

from proofmend.core.events import Halt, Mode, Started
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import format_list
from proofmend.core.usage import Usage
from proofmend.core.verdict import ReasonCode, Status, TestCounts, Verdict
from proofmend.git.history import Commit
from proofmend.probe.records import TestResult
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Draft

_PROSE = (".md", ".rst")


@dataclass(frozen=True)
class Proposal:
    """A draft that is offered to the user, with the verdict on exactly that draft."""

    id: str
    draft: Draft
    verdict: Verdict
    summary: str
    targets: tuple[str, ...]
    is_fix: bool
    """The conversation has only been about failing tests or a patch, and has had no request in words."""
    is_users_own: bool = False
    """The draft is the user's own changes, which are in their files already. There is nothing to accept."""
    changes_no_code: bool = False
    """Those changes touch only comments, docs and the like."""

    @cached_property
    def diff(self) -> str:
        return unified_diff(self.draft)

    @property
    def has_nothing_to_judge(self) -> bool:
        """Whether only prose has changed, outside a fix, so that all the tests can say is that none reads it."""
        is_prose = self.changes_no_code or (not self.is_fix and all(path.endswith(_PROSE) for path in self.draft))
        return is_prose and not self.targets and self.verdict.reason_codes == [ReasonCode.CHANGE_NOT_RUN]

    @property
    def is_worth_offering(self) -> bool:
        """Even a failed draft is, when it fixes some tests and breaks none, or when the task was more than a fix."""
        tests = self.verdict.tests
        return self.verdict.status != Status.FAILED or bool(tests.fixed and not tests.broken) or not self.is_fix


@dataclass(frozen=True)
class RunSummary:
    """What a front end needs to know of one test run. The results have no traces."""

    results: tuple[TestResult, ...]
    counts: TestCounts
    headline: str
    """The counts in words, such as "1 failed, 4 passed"."""

    @property
    def failed(self) -> list[TestResult]:
        return [result for result in self.results if result.outcome == "failed"]


@dataclass(frozen=True)
class SuspectSummary:
    """A place in the code that may be at fault, with the reasons and the calls that were seen there."""

    file: str
    function: str
    line: int
    why: tuple[str, ...]
    calls: tuple[str, ...]


@dataclass(frozen=True)
class FailureSummary:
    """Tests that appear to fail for one reason, and their suspects. The calls were seen in the first test."""

    tests: tuple[str, ...]
    suspects: tuple[SuspectSummary, ...]


class BriefHeading(StrEnum):
    """How those sections of a brief begin that a front end shows in their own way."""

    FAILING = "# Failing"
    CHANGES = "# Uncommitted"
    SOURCE = "# Source"
    COMMITS = "# Commits"
    BISECTION = "# Bisection"
    COMMIT_DIFF = "# Diff of"


class BisectionResult(StrEnum):
    """What a bisection found to have broken a test. The values are public, so they never change."""

    COMMIT = "commit"
    RANGE = "range"
    """It is one of several commits, at which the test cannot run or fails in another way."""
    UNCOMMITTED = "uncommitted"
    NOT_FOUND = "not-found"


@dataclass(frozen=True)
class Bisection:
    """What came of running a failing test at earlier commits."""

    test: str
    result: BisectionResult
    summary: str
    candidates: tuple[Commit, ...] = ()
    """The commits that may have broken the test, newest first."""
    last_good: Commit | None = None
    runs: int = 0

    @property
    def commit(self) -> Commit | None:
        return self.candidates[0] if self.result == BisectionResult.COMMIT else None


@dataclass(frozen=True)
class TaskResult:
    """How a fix, an explanation, a verification, a test run or a chat turn ended."""

    verdict: Verdict | None = None
    proposal: Proposal | None = None
    """This may be one that is not worth offering, so that the user can see what was tried."""
    baseline: RunSummary | None = None
    """The tests as they ran without any draft."""
    failures: tuple[FailureSummary, ...] = ()
    suspects: tuple[SuspectSummary, ...] = ()
    """The suspects of all the failures, best first."""
    brief: str = ""
    advice: str = ""
    """The next step, when there is nothing to offer."""
    summary: str = ""
    """The model's answer, where that is not a proposal's summary."""
    halt: Halt | None = None
    bisection: Bisection | None = None

    @property
    def halted(self) -> str:
        return self.halt.text if self.halt else ""

    @property
    def has_nothing_to_judge(self) -> bool:
        return bool(self.proposal and self.proposal.has_nothing_to_judge)

    @property
    def status(self) -> Status | None:
        """The verdict on the task, if there was anything to judge."""
        return self.verdict.status if self.verdict and not self.has_nothing_to_judge else None


class ApplyResult(StrEnum):
    """What became of an edit that was meant for the user's files."""

    APPLIED = "applied"
    DECLINED = "declined"
    """The user said no in the editor's preview."""
    UNCONFIRMED = "unconfirmed"
    """The editor says that it applied the edit, in a buffer that we cannot see."""
    ALTERED = "altered"
    """The editor applied something, but the text is not the edit's."""
    STALE = "stale"
    """The files had changed since the verdict, so nothing was applied."""


@dataclass(frozen=True)
class Resolution:
    """What came of accepting a proposal, or a part of it."""

    proposal: Proposal
    """This is what was applied, which after a merge is a new proposal."""
    result: ApplyResult
    run: RunSummary | None = None
    """The test run on an accepted part."""


class Held(StrEnum):
    """How many of an applied proposal's files still hold it."""

    ALL = "all"
    SOME = "some"
    NONE = "none"


@dataclass(frozen=True)
class AppliedProposal:
    """A proposal as it was applied to the user's files, with the tests behind its verdict."""

    id: str
    draft: Draft
    tests: TestCounts
    accepted_as: ProposalStatus
    """This says whether the whole of it was accepted, or a part."""
    held: Held
    """This is as its conversation last recorded it."""
    applied_at: int = 0
    """When it was applied, in nanoseconds since the epoch; or 0."""


@dataclass(frozen=True)
class Undone:
    """The proposal that was taken back, and the changes that did it, or in a dry run would do it."""

    proposal: str
    draft: Draft


@dataclass(frozen=True)
class Published:
    """The commit, and any pull request, that was made of an accepted proposal."""

    conversation: str
    verdict: Verdict | None
    draft: Draft
    branch: str
    is_current_branch: bool
    left_out: tuple[str, ...]
    """The files in which the user has other changes, which are not in the commit."""
    message: str
    commit: str | None = None
    """This is None after a dry run."""
    pull_request: str | None = None

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    def to_json(self) -> dict[str, object]:
        return {
            "id": self.conversation,
            "verdict": self.verdict.status.value if self.verdict else None,
            "diff": unified_diff(self.draft),
            "branch": self.branch,
            "commit": self.commit,
            "message": self.message,
            "left_out": list(self.left_out),
            "pull_request": self.pull_request,
        }

    def __str__(self) -> str:
        if self.pull_request:
            return f"The pull request is at {self.pull_request}"
        text = f"Committed {str(self.commit)[:7]} on {self.branch}: {self.subject.rstrip('.')}."
        if not self.is_current_branch:
            text += " Your own branch, index and files are as they were."
        if self.left_out:
            text += f" Your other changes in {format_list(self.left_out)} are not in it."
        return text


@dataclass(frozen=True)
class DoctorCheck:
    """One row of the doctor's report."""

    check: str
    status: Literal["ok", "warning", "problem", "skipped"]
    message: str
    next_step: str = ""
    fix: str | None = None
    """What `apply_remedy` would do about it. That loses no work, loosens nothing, and leaves the project alone."""

    @property
    def label(self) -> str:
        """The name that people are shown. The check that programs know as `pytest` covers the other runners too."""
        return "tests" if self.check == "pytest" else self.check


@dataclass(frozen=True)
class DoctorReport:
    """All the doctor's checks, in the order in which they are shown."""

    checks: tuple[DoctorCheck, ...]

    @property
    def problems(self) -> int:
        return sum(check.status == "problem" for check in self.checks)

    def to_json(self, fixed: list[str]) -> dict[str, object]:
        return {"ok": not self.problems, "checks": [dict(vars(check)) for check in self.checks], "fixed": fixed}


@dataclass(frozen=True)
class ConversationSummary:
    """One row of a project's history."""

    id: str
    time: str
    """The time of its last event, in ISO 8601."""
    title: str
    state: str
    verdict: str | None
    calls: int
    estimated_cost: float
    editor_calls: int
    """The calls that went to one of the editor's models, which `estimated_cost` leaves out."""


@dataclass(frozen=True)
class RewindPoint:
    """One of the user's messages, to which a conversation can be rewound."""

    number: int
    title: str


@dataclass(frozen=True)
class RewindResult:
    """What came of a rewind."""

    text: str
    """The message that was taken back, for the user to edit and send again."""
    remark: str
    mode: Mode
    """The mode in which that message was sent."""


@dataclass(frozen=True)
class WaitingProposal:
    """A proposal that waits for an answer, with the title of its conversation."""

    id: str
    title: str
    verdict: Verdict
    files: tuple[str, ...]


@dataclass(frozen=True)
class ConversationStatus:
    """How a conversation stands at this moment."""

    id: str
    root: Path
    usage: Usage
    request: Started | None
    """The latest request."""
    messages: tuple[str, ...]
    """The user's first message, and their latest ones."""
    is_fix: bool
    is_resumable: bool
    """It is listed in the history, as the log of a test run or an undo is not."""
    was_interrupted: bool
    """An error or a cancel ended the model's work, which `Resume` would go on with."""
    proposal_status: ProposalStatus | None
    """The status of its latest proposal, if it has had one."""
    question: str | None
    """The id of the question that is waiting for an answer."""
    queued: tuple[str, ...] = ()
    """The messages that the model has not got yet. After a request that ends well, `Resume` sends them."""
    rewind_points: tuple[RewindPoint, ...] = ()
    is_unfinished: bool = False
    """Its latest request was cut off or halted, for whatever reason."""
    last_words: str = ""
    """The answer or summary with which its latest request ended."""


@dataclass(frozen=True)
class TurnStatus:
    """The model that a turn uses, and what the turn has spent and remarked on so far."""

    conversation: str
    model: str | None
    max_cost: float
    usage: Usage
    notices: tuple[str, ...]
    has_worked: bool
    """It has taken up a request, and is not only answering a proposal."""


@dataclass(frozen=True)
class SlashCommand:
    """A name such as `/init`, and the request to the model that it stands for."""

    name: str
    """The name, with its slash."""
    description: str
    words: str
    needs: str = ""
    """What has to follow the name, if anything has."""
    edits: bool = False
