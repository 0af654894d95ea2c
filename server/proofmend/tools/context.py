"""The first argument of every built-in tool."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from proofmend.agent.tool import ToolError, current_call
from proofmend.analysis.jedi_client import Navigator
from proofmend.analysis.search.client import Finder
from proofmend.conversation.agent_state import AgentState
from proofmend.core.events import Emit, FilesRead, QuestionAnswered
from proofmend.core.log import digest
from proofmend.dependencies.plan import InstallPlan
from proofmend.runners.runner import TestRunner
from proofmend.tools.working_copy import WorkingCopy
from proofmend.workspace.draft import Change
from proofmend.workspace.text import Text


@dataclass(frozen=True)
class StepResult:
    """What the user is shown of a call's result: a few words, and any output of which they see the end."""

    headline: str
    output: str = ""


@dataclass
class ToolContext:
    """What the tools work with: the model's draft, the test runner, and their ties to the conversation."""

    runner: TestRunner
    working_copy: WorkingCopy
    state: AgentState
    emit: Emit
    ask: Callable[[str, Sequence[str]], Awaitable[QuestionAnswered]]
    get_blob: Callable[[str], bytes | None]
    """Returns a long result that was stored whole."""
    may_change: Callable[[str], bool]
    """Returns whether the permission rules let a file be changed without asking."""
    targets: Sequence[str] = ()
    approve_install: Callable[[InstallPlan], Awaitable[str | None]] | None = None
    """Returns why an install is refused, if it is. This is None where the model cannot add packages."""
    failing_runs: int = 0
    """The number of test runs that have failed since one last passed."""
    step_results: dict[str, StepResult] = field(default_factory=dict)
    """What running calls have reported for the user, by their ids."""

    def __post_init__(self) -> None:
        self.environment = self.runner.environment
        self.shadow = shadow = self.environment.shadow
        model = self.environment.settings.embedding_model
        self.navigator = Navigator(shadow.path)
        self.finder = Finder(shadow.path, shadow.home, model, shadow.snapshot.root, self.emit)
        shadow.on_release.push_async_callback(self.navigator.close)
        shadow.on_release.push_async_callback(self.finder.close)

    def fork(self, agent_state: AgentState, emit: Emit) -> "ToolContext":
        """Return a copy for a sub-agent or a plug-in. The main model has not seen what is read or written there."""
        other = copy.copy(self)
        other.state, other.emit = agent_state, emit
        return other

    def resolve(self, name: str) -> str:
        """Return the path that `name` means in the project. Raise `ToolError` if the file may hold secrets."""
        path = self.shadow.file_at(name)
        if self.shadow.is_secret(path):
            raise ToolError(f"{name} may hold secrets, so it is kept from you. The tests can still read it.")
        return path

    def open(self, name: str) -> tuple[str, Text]:
        """Return the path that `name` means, and the file's text as the draft has it."""
        path = self.resolve(name)
        if (data := self.shadow.read(path)) is not None:
            return path, Text.decode(data, path)
        near = get_close_matches(path, self.shadow.paths, n=3)
        raise ToolError(f"There is no file {path}." + (f" Did you mean {' or '.join(near)}?" if near else ""))

    def show_user(self, headline: str, output: str = "") -> None:
        """Say what the user is to see of the current call's result. Outside a call, this does nothing."""
        if call := current_call.get(""):
            self.step_results[call] = StepResult(headline, output)

    def mark_read(self, *paths: str) -> None:
        versions = {path: digest(self.shadow.original(path)) for path in paths}
        if new := {path: version for path, version in versions.items() if version != self.state.seen.get(path)}:
            self.emit(FilesRead(new))

    async def write(self, path: str, data: bytes | None, executable: bool | None = None) -> None:
        """Change a file in the draft. If `data` is None, the file is deleted."""
        change = Change(self.shadow.read(path), data, executable)
        await self.working_copy.set(self.working_copy.draft.with_change(path, change))
        self.mark_read(path)
