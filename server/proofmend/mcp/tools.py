"""The tools that the MCP server offers to another agent. None of them writes to the project."""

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
from proofmend.session_api.requests import Explain, Fix, Request, Verify, VerifyChanges
from proofmend.session_api.results import TaskResult
from proofmend.workspace.git_read import commit_named
from proofmend.workspace.patch_syntax import MAX_PATCH_SIZE, AlreadyAppliedError, PatchError
from proofmend.workspace.paths import inside

_NO_FIX_ADVICE = "Find the cause from the evidence, edit the files, and call verify."


class CommonArgs(BaseModel):
    """The arguments that every tool takes."""

    model_config = ConfigDict(extra="forbid")

    tests: list[str] = Field([], description="pytest node ids or paths. With none, all tests that fail.")
    project: str = Field(".", description="The project's folder, if it is one inside the server's.")


class ExplainArgs(CommonArgs):
    """The arguments of `explain`, which `fix` takes too."""

    bisect: bool = Field(False, description="Also find the commit that broke the test, by running it on older ones.")


class FixArgs(ExplainArgs):
    """The arguments of `fix`."""

    update_test: bool = Field(False, description="The code is right: update the test or its snapshot instead.")


class VerifyArgs(CommonArgs):
    """The arguments of `verify`."""

    patch: str = Field("", description="A unified diff that is NOT yet applied. Leave out for edits that are on disk.")
    base: str = Field("", description="A git revision to compare the files with, such as HEAD or main.")


class ToolInvocation(Client):
    """One call of a tool, which is the client of its own session and holds the result so far."""

    # A key that is there for the calling agent is not ours to spend.
    capabilities = Capabilities(is_read_only=True, uses_default_model=False)

    def __init__(self, root: Path, overrides: Settings, tests: list[str], show: Emit) -> None:
        self.root = root
        self.result = TaskResult()
        self.compared = ""
        """A description of the edits on disk that were verified."""
        self._show = show
        self.session = Session.create(self, root)
        self.session.begin_turn(overrides)
        self.tests = tuple(tests)

    def on_event(self, event: Event) -> None:
        self._show(event)


@dataclass(frozen=True)
class ServerTool:
    """One MCP tool: its description, the model of its arguments, and the function that runs it."""

    description: str
    arguments: type[CommonArgs]
    run: Callable[[ToolInvocation, Any], Coroutine[Any, Any, None]]


@dataclass
class _Start:
    """The files as they were when the agent first saw a failure, and whether it has been fixed since."""

    baseline: WorkingTreeBaseline
    is_done: bool = False


class Tools:
    """The three tools, and for each project the point from which `verify` takes the agent's edits."""

    def __init__(self, root: Path, overrides: Settings) -> None:
        self._root = root
        self._overrides = overrides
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
                "tests, or fixes only a part); inconclusive; or failed (a test still fails, or another broke). It also "
                "lists the changed lines that no test ran, and other calls whose results changed. With no arguments it "
                "judges the edits on disk since explain or fix saw the failure, or else since the last commit.",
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

    def begin_call(self, arguments: CommonArgs, show: Emit) -> ToolInvocation:
        if not (root := self._root / inside(self._root, arguments.project)).is_dir():
            raise SetupError("bad-project", f"{arguments.project} is not a folder in {self._root}.")
        return ToolInvocation(root, self._overrides, arguments.tests, show)

    async def _explain(self, call: ToolInvocation, arguments: ExplainArgs) -> None:
        await self._run_and_remember_start(call, Explain(call.tests, arguments.bisect))

    async def _fix(self, call: ToolInvocation, arguments: FixArgs) -> None:
        await self._run_and_remember_start(call, Fix(call.tests, arguments.update_test, arguments.bisect))
        result = call.result
        if result.proposal and result.proposal.is_worth_offering:
            call.result = replace(result, brief="", advice="No file has changed. Apply the diff yourself.")
        elif result.brief and not call.session.turn.model:
            call.result = replace(result, advice=_NO_FIX_ADVICE)

    async def _run_and_remember_start(self, call: ToolInvocation, request: Request[TaskResult]) -> None:
        """Run the request, and remember the files as they were when a failure was first seen, for `verify`."""
        root, start = call.root, self._starts.get(call.root)
        baseline = await run_in_thread(WorkingTreeBaseline.now, root)
        call.result = await call.session.run(request)
        if not (baseline and call.result.failures):
            return
        if not start or start.is_done or start.baseline.commit != baseline.commit:
            self._starts[root] = _Start(baseline)

    async def _verify(self, call: ToolInvocation, arguments: VerifyArgs) -> None:
        if not arguments.patch.strip():
            await self._verify_on_disk(call, arguments.base)
        elif arguments.base:
            raise SetupError("bad-arguments", "base is for edits that are on disk.", "Give either patch or base.")
        elif len(arguments.patch) > MAX_PATCH_SIZE:
            raise SetupError("bad-patch", f"The patch is over {MAX_PATCH_SIZE >> 20} MB.", "Leave generated files out.")
        else:
            patch = arguments.patch.removesuffix("\n") + "\n"  # a model often drops the last line end
            try:
                call.result = await call.session.run(Verify(patch.encode(), call.tests))
            except AlreadyAppliedError as error:
                advice = "It looks to be applied already, so call verify without patch."
                raise PatchError(error.message, advice) from None

    async def _verify_on_disk(self, call: ToolInvocation, base: str) -> None:
        root, start = call.root, None if base else self._starts.get(call.root)
        if start and start.is_done and start.baseline.commit != await run_in_thread(commit_named, root, "HEAD"):
            start = None
        since = "since the failure was first seen" if start else f"since {base or 'HEAD'}"
        try:
            result = await call.session.run(VerifyChanges(call.tests, base, start.baseline if start else None))
        except SetupError as error:
            if error.code != "unknown-commit" or base:
                raise
            raise SetupError(
                error.code, error.message, "Call explain before you edit, or give verify a patch."
            ) from None
        if not result.proposal:
            advice = "Edit first, or give a patch; for edits that are committed, name the commit before them as base."
            raise SetupError("no-edits", f"No file has changed {since}.", advice)
        call.compared = f"the edits on disk {since}, in {format_list(result.proposal.draft, 20)}"
        call.result = replace(result, proposal=None)  # the caller has the diff, and gets a verdict even on prose
        if start:
            start.is_done = call.result.status in (Status.VERIFIED, Status.NEEDS_REVIEW)
