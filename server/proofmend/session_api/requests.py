"""What a front end can ask a `Session` to run. Each request names the type of its result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from proofmend.core.events import Focus, Mode, QuestionAnswered
from proofmend.git.baseline import WorkingTreeBaseline
from proofmend.session_api.results import (
    DoctorReport,
    Proposal,
    Published,
    Resolution,
    RewindResult,
    TaskResult,
    Undone,
)
from proofmend.workspace.draft import Draft

R_co = TypeVar("R_co", covariant=True)


class Request(Generic[R_co]):
    """The base of all requests. `Session.run` returns an `R_co` for it."""


@dataclass(frozen=True)
class RequestOnTests(Request[TaskResult]):
    """The base of the requests that have `tests`. Each test is a node id, a path, or whatever the user has pasted."""

    folder: str = field(default="", kw_only=True)
    """The user's current folder, if paths may be relative to it."""


@dataclass(frozen=True)
class Fix(RequestOnTests):
    """Make these tests pass, or with none named, all that fail."""

    tests: tuple[str, ...] = ()
    update_test: bool = False
    """It is the test that is wrong, and the code at most follows a rename or move."""
    bisect: bool = False
    """First find the commit that broke the test."""


@dataclass(frozen=True)
class Explain(RequestOnTests):
    """Gather the evidence for a failure, and change nothing."""

    tests: tuple[str, ...] = ()
    bisect: bool = False
    """Also find the commit that broke the test."""


@dataclass(frozen=True)
class Verify(RequestOnTests):
    """Give the verdict on a patch. The targets are those of the named tests, or of all, that fail without it."""

    patch: bytes
    tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class VerifyChanges(RequestOnTests):
    """Give the verdict on the changes that are in the user's files already, unsaved ones included."""

    tests: tuple[str, ...] = ()
    base: str = ""
    """The git revision to compare the files with. By default that is HEAD."""
    since: WorkingTreeBaseline | None = None
    """An earlier state of the files, to compare with in place of a revision."""


@dataclass(frozen=True)
class RunTests(RequestOnTests):
    """Run tests on the project as the user sees it."""

    tests: tuple[str, ...] = ()
    is_follow_up: bool = False
    """The run belongs to the conversation's last request, and is not logged as a new one."""


@dataclass(frozen=True)
class Chat(Request[TaskResult]):
    """Give the model a message: a task, a question, or a slash command that stands for one."""

    text: str
    mode: Mode = "edit"
    focus: Focus | None = None
    own_words: str | None = None
    """The user's own description of the change, if `text` is a ready-made prompt."""


@dataclass(frozen=True)
class Resume(Request[TaskResult]):
    """Go on with unfinished work, or send the queued messages. With neither, return the proposal or the last answer."""

    answer: QuestionAnswered | None = None
    """The answer to the question at which the work was cut off."""


@dataclass(frozen=True)
class Rewind(Request[RewindResult]):
    """Take the conversation and its draft back to how they were before this message, counted from 1."""

    message: int


@dataclass(frozen=True)
class Compact(Request[str]):
    """Summarise the model's context now. The result is a sentence for the user."""

    focus: str = ""
    """What the user wants the summary to keep."""


@dataclass(frozen=True)
class RunCommand(Request[None]):
    """Run the user's own shell command in the sandbox, on the draft. Its result is a `CommandRan` event."""

    command: str


@dataclass(frozen=True)
class Rebase(Request[Proposal]):
    """Merge a proposal with what the user has changed since, and test it again. An unaffected one is returned as is."""

    proposal: str


@dataclass(frozen=True)
class Accept(Request[Resolution]):
    """Apply a whole proposal, after a `Rebase` if it needs one."""

    proposal: str


@dataclass(frozen=True)
class AcceptPart(Request[Resolution]):
    """Apply the part of a proposal that the user has chosen, and then test that part."""

    proposal: str
    part: Draft


@dataclass(frozen=True)
class Revise(Request[Proposal]):
    """Test a proposal that the user has edited, and propose the result whatever its verdict."""

    proposal: str
    draft: Draft
    texts: Mapping[str, str] = field(default_factory=dict)
    """Files of the draft as an editor has them. Each keeps its own line ends, BOM, encoding and final newline."""


@dataclass(frozen=True)
class KeepOldBehaviour(Request[TaskResult]):
    """Answer a proposal by refusing one of its differences. A model reworks it; with no model, it is rejected."""

    proposal: str
    difference: int
    """Its place in the behaviour diff's `differences`."""


@dataclass(frozen=True)
class AddAsTest(Request[TaskResult]):
    """Answer a proposal by asking for a test that pins one of its differences. The result is a new proposal."""

    proposal: str
    difference: int


@dataclass(frozen=True)
class Undo(Request[Undone]):
    """Take back an applied proposal, named by its id or its conversation's; by default, the latest."""

    proposal: str | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class Commit(Request[Published]):
    """Commit an accepted proposal, and none of the user's other changes."""

    proposal: str | None = None
    """Its id or its conversation's. None is the latest."""
    branch: str | None = None
    checkpoint: bool = False
    """With no `branch`, the commit goes on one that is named after the conversation."""
    message: str = ""
    with_hooks: bool = True
    dry_run: bool = False


@dataclass(frozen=True)
class OpenPullRequest(Request[Published]):
    """Make a commit on a branch, push that, and open a pull request, once the client has confirmed it."""

    commit: Commit
    remote: str | None = None
    base: str | None = None
    is_draft: bool = False


@dataclass(frozen=True)
class Doctor(Request[DoctorReport]):
    """Check the set-up, at no cost unless the model is to be tried."""

    tests_model: bool = False
    """One tiny request is sent to the model."""
