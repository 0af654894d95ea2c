"""What another agent can ask for. None of it writes to the project."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Event
from proofmend.core.settings import Settings
from proofmend.core.text import format_list
from proofmend.core.verdict import Status
from proofmend.git.baseline import WorkingTreeBaseline
from proofmend.session.session import Session
from proofmend.session_api.client import Capabilities, Client
from proofmend.session_api.requests import (
    Explain,
    Fix,
    Request,
    Verify,
)
from proofmend.session_api.results import (
    TaskResult,
)
from proofmend.workspace import git_read
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.patch_syntax import MAX_PATCH_SIZE, AlreadyAppliedError, PatchError
from proofmend.workspace.paths import inside, normalize_selector

_OVER_TO_YOU = "Find the cause from the evidence, edit the files, and call verify."


class ExplainArgs(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tests: list[str] = Field([], description="pytest node ids or paths. With none, all tests that fail.")
    project: str = Field(".", description="The project's folder, if it is one inside the server's.")


class FixArgs(ExplainArgs):
    update_test: bool = Field(False, description="The code is right: update the test or its snapshot instead.")


class VerifyArgs(ExplainArgs):
    patch: str = Field("", description="A unified diff that is NOT yet applied. Leave out for edits that are on disk.")
    base: str = Field("", description="A git revision to compare the files with, such as HEAD or main.")


class ToolInvocation(Client):
    """One call of a tool: its session, and what it has come to so far."""

    # A key that is there for the calling agent is not ours to spend.
    capabilities = Capabilities(is_read_only=True, uses_default_model=False)

    def __init__(self, root: Path, overrides: Settings, tests: list[str], show: Emit) -> None:
        self.root = root
        self.earlier: dict[str, bytes | None] = {}
        """The session sees these in place of the files on disk."""
        self.outcome = TaskResult()
        self.compared = ""
        """Which edits on disk were judged, in words."""
        self._show = show
        self.session = Session.create(self, root)
        self.session.begin_turn(overrides)
        self.tests = tuple(normalize_selector(root, test) for test in tests)

    def on_event(self, event: Event) -> None:
        self._show(event)

    async def unsaved_files(self) -> dict[str, bytes | None]:
        return self.earlier


@dataclass(frozen=True)
class ServerTool:
    description: str
    arguments: type[ExplainArgs]
    work: Callable[[ToolInvocation, Any], Coroutine[Any, Any, None]]


@dataclass
class _Start:
    """Where the agent's work on a failure began."""

    landmark: WorkingTreeBaseline
    is_done: bool = False


class Tools:
    def __init__(self, root: Path, given: Settings) -> None:
        self._root = root
        self._given = given
        self._starts: dict[Path, _Start] = {}
        self.by_name = {
            "explain": ServerTool(
                "Call this first when a Python test fails, before editing. Runs the failing tests in a sandbox and "
                "returns the failure, the values at the time, uncommitted changes, and the functions most likely to "
                "be at fault with their source.",
                ExplainArgs,
                self._explain,
            ),
            "verify": ServerTool(
                "Call this after editing, before saying that a change works. Runs the tests with and without the "
                "change, and returns the verdict: verified; needs-review (it passes by changing or special-casing "
                "tests); inconclusive; or failed (a test still fails, or another broke). With no arguments it judges "
                "the edits on disk since explain or fix saw the failure, or else since the last commit.",
                VerifyArgs,
                self._verify,
            ),
            "fix": ServerTool(
                "Looks for a small fix for failing Python tests, such as a wrong operator, boundary or name, and "
                "returns it as a diff that has been tested, for you to apply. If it finds none, it returns the "
                "same evidence as explain.",
                FixArgs,
                self._fix,
            ),
        }

    def job(self, arguments: ExplainArgs, show: Emit) -> ToolInvocation:
        if not (root := self._root / inside(self._root, arguments.project)).is_dir():
            raise SetupError("bad-project", f"{arguments.project} is not a folder in {self._root}.")
        return ToolInvocation(root, self._given, arguments.tests, show)

    async def _explain(self, job: ToolInvocation, arguments: ExplainArgs) -> None:
        await self._studying(job, Explain(job.tests))

    async def _fix(self, job: ToolInvocation, arguments: FixArgs) -> None:
        await self._studying(job, Fix(job.tests, arguments.update_test))
        outcome = job.outcome
        if outcome.proposal and outcome.proposal.is_worth_offering:
            job.outcome = replace(outcome, brief="", advice="No file has changed. Apply the diff yourself.")
        elif outcome.brief and not job.session.turn.model:
            job.outcome = replace(outcome, advice=_OVER_TO_YOU)

    async def _studying(self, job: ToolInvocation, request: Request[TaskResult]) -> None:
        """The first sight of a failure is kept until it is mended: a later one would hide the edits made between."""
        root, start = job.root, self._starts.get(job.root)
        landmark = await run_in_thread(WorkingTreeBaseline.now, root)
        job.outcome = await job.session.run(request)
        if not (landmark and job.outcome.failures):
            return
        if not start or start.is_done or start.landmark.commit != landmark.commit:
            self._starts[root] = _Start(landmark)

    async def _verify(self, job: ToolInvocation, arguments: VerifyArgs) -> None:
        if not arguments.patch.strip():
            await self._verify_on_disk(job, arguments.base)
        elif arguments.base:
            raise SetupError("bad-arguments", "base is for edits that are on disk.", "Give either patch or base.")
        elif len(arguments.patch) > MAX_PATCH_SIZE:
            raise SetupError("bad-patch", f"The patch is over {MAX_PATCH_SIZE >> 20} MB.", "Leave generated files out.")
        else:
            try:  # a model often drops the last line end
                job.outcome = await job.session.run(
                    Verify(arguments.patch.removesuffix("\n").encode() + b"\n", job.tests)
                )
            except AlreadyAppliedError as error:
                advice = "It looks to be applied already, so call verify without patch."
                raise PatchError(error.message, advice) from None

    async def _verify_on_disk(self, job: ToolInvocation, base: str) -> None:
        """The turn is shown the project as it was, and given the edits as a patch."""
        start = None if base else self._starts.get(job.root)
        if (
            start
            and start.is_done
            and start.landmark.commit != await run_in_thread(git_read.commit_named, job.root, "HEAD")
        ):
            start = None
        since = "since the failure was first seen" if start else f"since {base or 'HEAD'}"
        try:
            landmark = (
                start.landmark if start else await run_in_thread(WorkingTreeBaseline.at, job.root, base or "HEAD")
            )
        except SetupError as error:
            advice = "Name one that it knows." if base else "Call explain before you edit, or give verify a patch."
            raise SetupError(error.code, error.message, advice) from None
        edits, left_out = await run_in_thread(landmark.edits)
        if not edits:
            advice = "Edit first, or give a patch; for edits that are committed, name the commit before them as base."
            raise SetupError("no-edits", f"No file has changed {since}.", advice)
        job.earlier |= {path: change.base for path, change in edits.items()}
        job.compared = f"the edits on disk {since}, in {format_list(edits, 20)}"
        if left_out:
            job.compared += f"; {format_list(left_out)} is not text, and stayed as it is now"
        patch = unified_diff(edits).encode("utf-8", "surrogateescape")
        job.outcome = await job.session.run(Verify(patch, job.tests, is_applied=True))
        if start:
            start.is_done = job.outcome.status in (Status.VERIFIED, Status.NEEDS_REVIEW)
