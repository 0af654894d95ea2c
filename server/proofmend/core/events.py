"""The events that a task emits while it works. Front ends show them, and a conversation is the log of them.

`core/log_format.py` says how each is stored. A field may be added with a default; one that is renamed needs an entry
there.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, Literal

from proofmend.core.failure_conditions import FailureConditions
from proofmend.core.messages import ImagePart, Message, ToolCall
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import format_list
from proofmend.core.usage import Usage
from proofmend.core.verdict import Verdict
from proofmend.probe.records import TestId, TestResult

Mode = Literal["ask", "plan", "edit"]


@dataclass(frozen=True)
class Focus:
    """The file that the user has open, and the lines that they have selected in it, counted from 1."""

    path: str
    first: int | None = None
    last: int | None = None


@dataclass(frozen=True)
class Started:
    """The user has made a request, and a task has taken it up."""

    task: str
    root: str
    tests: tuple[str, ...] = ()
    text: str = ""
    """The request as the model gets it, if it is one in words."""
    mode: Mode = "edit"
    focus: Focus | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    """The settings that came with the call, under their Python names."""
    slash_command: str = ""
    """What the user typed, such as `/init`, if `text` is what that stands for."""
    own_words: str = ""
    """The part of `text` that the user typed, which leaves out a ready-made prompt and a tool's output."""
    label: str = ""
    """The title of a request that has neither words nor tests to go by."""
    bisect: bool = False
    """The user has asked for the commit that broke the test."""

    @property
    def as_typed(self) -> str:
        """What the user would type in the chat to make the request again, or nothing if they could not."""
        if self.task == "fix":
            return " ".join(["/fix", *self.tests])
        return self.slash_command or self.text or (self.label if self.task == "run" else "")

    @property
    def title(self) -> str:
        tests = format_list(TestId(test).name or test for test in self.tests) or "the failing tests"
        return (
            self.label or self.slash_command or self.text or f"{self.task.removesuffix('-test').capitalize()} {tests}"
        )


@dataclass(frozen=True)
class Resumed:
    """Work that was cut off goes on."""


@dataclass(frozen=True)
class MessageQueued:
    """The user has typed a message while a turn was running. It waits for the model's next step."""

    id: str
    text: str


@dataclass(frozen=True)
class MessageDequeued:
    """A queued message waits no longer."""

    id: str
    text: str
    was_sent: bool = False
    """The model has got it within the turn. Otherwise it was taken back, or is part of the next request."""


@dataclass(frozen=True)
class Rewound:
    """The conversation and its draft are as they were before the user's message with this number, counted from 1."""

    message: int


@dataclass(frozen=True)
class CommandRan:
    """The user has run a command of their own on the draft. The model is told of it with the next request."""

    command: str
    headline: str
    output: str


@dataclass(frozen=True)
class Step:
    """The task has moved on to the step that `text` names."""

    text: str
    is_model_call: bool = False


@dataclass(frozen=True)
class Progress:
    """The current step has done this many of its items."""

    done: int
    total: int


@dataclass(frozen=True)
class Notice:
    """There is something that the user should know, though the task goes on."""

    text: str
    is_progress: bool = False
    """It only tells how the work is going. Such a notice can come twice, and the task's result does not list it."""
    is_about_set_up: bool = False
    """It comes in every turn until the user changes their set-up, so a chat need show it only once."""


@dataclass(frozen=True)
class PaidModelChosen:
    """A model that costs money is about to be called. `text` names it and the cap on its cost. It is not logged."""

    text: str


@dataclass(frozen=True)
class PytestStarted:
    """A pytest session has been started with this command."""

    command: str


@dataclass(frozen=True)
class FailuresSeen:
    """These tests have failed in a task's first run. It is not logged, and is for work that ends without a result."""

    results: tuple[TestResult, ...]


@dataclass(frozen=True)
class ModelInputAdded:
    """Text has been added to the model's next request, as a message or at the end of the last tool result."""

    text: str
    joins_result: bool = False
    images: tuple[ImagePart, ...] = ()
    """The images that the user has attached to the text."""
    outside_files: Mapping[str, str] = field(default_factory=dict)
    """The blob of each text that the user has attached from outside the project, by its path and lines."""


@dataclass(frozen=True)
class ImagesRefused:
    """This model has refused the images with these blobs. It is not sent them again, unless they are attached anew."""

    model: str
    blobs: tuple[str, ...]


@dataclass(frozen=True)
class Streamed:
    """A piece of the model's reply has arrived. It is not logged, since `Replied` holds the whole."""

    text: str
    is_thinking: bool = False


@dataclass(frozen=True)
class Retrying:
    """The request to the model is sent again, so what has been streamed of its reply is void."""

    reason: str


@dataclass(frozen=True)
class Replied:
    """The model's reply has ended."""

    message: Message
    tokens: int
    """The size of the request and the reply together, as the provider counted it; or 0."""
    is_whole: bool = True
    window: int = 0
    """The most tokens that a request to this model could have had; or 0."""
    drops_thinking: bool = False
    """The provider refused the thinking before this reply, so that is never sent again."""

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def thinking(self) -> str:
        return "\n\n".join(part.text for part in self.message.parts if part.kind == "thinking" and part.text)


@dataclass(frozen=True)
class UsageRecorded:
    """A call to a model has cost this much. It may be a reply, one that broke off, or a summary."""

    usage: Usage


@dataclass(frozen=True)
class Compacted:
    """From here on the model sees `opening` in place of all but the last `kept` messages."""

    opening: str
    kept: int
    images: tuple[ImagePart, ...] = ()
    """The images of the replaced messages that the model still sees."""


@dataclass(frozen=True)
class ToolCalled:
    """One of the model's tool calls has been started, or refused."""

    id: str
    name: str
    arguments: Mapping[str, object]

    @property
    def title(self) -> str:
        subject = next((value for value in self.arguments.values() if isinstance(value, str)), "")
        if self.name == "add_dependency" and isinstance(packages := self.arguments.get("packages"), list):
            subject = ", ".join(map(str, packages))
        return " ".join([self.name, *subject.strip().splitlines()[:1]])[:120]

    @property
    def details(self) -> str:
        return ToolCall(self.id, self.name, self.arguments).details

    @property
    def is_listed(self) -> bool:
        """Whether front ends list this call. They leave out those whose effect has an event of its own."""
        return self.name not in ("propose", "propose_plan", "send_back", "set_todos", "ask_user")


@dataclass(frozen=True)
class ToolReturned:
    """A tool call has ended with `text` for the model. The fields after `failed` are for the user, and may be empty."""

    id: str
    text: str
    failed: bool
    headline: str = ""
    """The result in a few words, such as a command's exit status."""
    diff: str = ""
    """What the call changed in the draft, or the start of that."""
    output: str = ""
    """The last lines that a command or a test run printed."""
    images: tuple[ImagePart, ...] = ()
    """The images that go to the model with the text."""


@dataclass(frozen=True)
class StoredChange:
    """A draft's change to one file. The contents are named by their digests, and kept beside the log."""

    base: str | None
    new: str | None
    executable: bool | None = None


@dataclass(frozen=True)
class ShellState:
    """The folder and variables that one shell command leaves for the next. A variable that is None has been unset."""

    folder: str = "."
    variables: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class DraftChanged:
    """The model's draft or shell state has changed to this. If a `call` did it, it counts once that has returned."""

    draft: Mapping[str, StoredChange]
    shell: ShellState
    call: str | None = None


@dataclass(frozen=True)
class FilesRead:
    """The model has seen these files, each with a digest of the user's version. None means that it is out of date."""

    files: Mapping[str, str | None]
    branch: str | None = None


@dataclass(frozen=True)
class NotesUpdated:
    """The model's notes, which outlive compaction, are now these."""

    notes: tuple[str, ...]


@dataclass(frozen=True)
class Todo:
    """One item on the model's to-do list."""

    # This class is part of a tool's schema, and the sentence above is not meant for the model.
    __pydantic_config__: ClassVar = {"json_schema_extra": lambda schema: schema.pop("description")}

    text: str
    status: Literal["todo", "doing", "done"] = "todo"

    def __str__(self) -> str:
        mark = {"todo": " ", "doing": ">", "done": "x"}[self.status]
        return f"[{mark}] {self.text}"


@dataclass(frozen=True)
class TodosUpdated:
    """The model's to-do list is now this."""

    todos: tuple[Todo, ...]


@dataclass(frozen=True)
class VerdictReached:
    """A draft has been tested. It may or may not become a proposal."""

    verdict: Verdict


@dataclass(frozen=True)
class ReviewerFinished:
    """The reviewer has read a draft, which it does once for a request."""

    findings: str
    """This is empty unless it sent the draft back."""


@dataclass(frozen=True)
class Proposed:
    """A draft is offered to the user. If its verdict is not final, `ProposalVerdictUpdated` will follow."""

    id: str
    summary: str
    diff: str
    verdict: Verdict
    draft: Mapping[str, StoredChange]
    targets: tuple[str, ...]
    input_digests: Mapping[str, str | None]
    """Digests of the files that the verdict rests on most."""
    environment: str = ""
    """A digest of the interpreter, packages and settings that the tests ran with."""
    is_users_own: bool = False
    """The draft is the user's own changes, which are in their files already. There is nothing to accept."""
    conditions: FailureConditions = field(default_factory=FailureConditions)
    edited: tuple[str, ...] = ()
    """The files that the user edited in the proposal before this one, which is how this one came about."""


@dataclass(frozen=True)
class ProposalVerdictUpdated:
    """The tests or the comparison behind a proposal that was shown early have ended, or were stopped."""

    id: str
    verdict: Verdict
    input_digests: Mapping[str, str | None]


@dataclass(frozen=True)
class ProposalResolved:
    """A proposal has a new status. A rejection whose id names no proposal drops the edits of unfinished work."""

    id: str
    status: ProposalStatus
    reason: str = ""
    """Why it was withdrawn, or why only a part of it is left."""
    is_observed: bool = False
    """The user has undone or redone it by other means, such as their editor's, and Proofmend has only noticed."""


@dataclass(frozen=True)
class Committed:
    """An accepted proposal has been committed. `text` names the commit, its branch and its subject."""

    id: str
    text: str


@dataclass(frozen=True)
class PartialAcceptVerified:
    """The part of a proposal that the user accepted has been tested on its own."""

    id: str
    verdict: Verdict


@dataclass(frozen=True)
class UpdateCommandOffered:
    """An accepted proposal needs packages that the user's environment lacks, and this command installs them.

    A front end shows the command, and offers to run it in the user's own terminal. It is never run unasked.
    """

    id: str
    command: tuple[str, ...]
    folder: str
    """The absolute path of the folder in which the command is to run."""


class Choice(StrEnum):
    """The answers to Proofmend's own questions. The values are stored, so they never change."""

    YES = "Yes"
    NO = "No"
    ONCE = "Once"
    ALWAYS = "Always in this project"
    APPROVE = "Approve"


_SHORT_ANSWERS: dict[str, tuple[str, ...]] = {
    Choice.YES: ("y",),
    Choice.NO: ("n",),
    Choice.ONCE: ("o", "y", "yes"),
    Choice.ALWAYS: ("a", "always"),
    Choice.APPROVE: ("a", "y", "yes"),
}


@dataclass(frozen=True)
class Asked:
    """The turn waits for the user to answer a question."""

    id: str
    text: str
    choices: tuple[str, ...]
    in_words: str = ""
    """What an answer in the user's own words would be, such as "a reason to refuse". Empty if none is taken."""
    about: str = ""
    """A key by which the same question is recognised when it comes up again after a restart."""

    def read_answer(self, typed: str) -> "QuestionAnswered | None":
        """Return the answer that typed text gives, or None if it is no choice and the question takes no words."""
        word = typed.strip().rstrip(".!").lower()
        meanings = {str(number): choice for number, choice in enumerate(self.choices, 1)}
        meanings |= {short: choice for choice in self.choices for short in _SHORT_ANSWERS.get(choice, ())}
        meanings |= {choice.rstrip(".!").lower(): choice for choice in self.choices}
        if word in meanings:
            return QuestionAnswered(self.id, meanings[word])
        return QuestionAnswered(self.id, words=typed.strip()) if self.in_words and typed.strip() else None

    def fit_answer(self, given: "QuestionAnswered | None") -> "QuestionAnswered":
        """Return as much of an answer as this question takes."""
        if given and given.answer in self.choices:
            return QuestionAnswered(self.id, given.answer)
        return QuestionAnswered(self.id, words=given.words.strip() if given and self.in_words else "")


@dataclass(frozen=True)
class QuestionAnswered:
    """The user has answered with one of the question's choices, or in words. Both are empty if nobody was there."""

    id: str
    answer: str = ""
    words: str = ""


class HaltCode(StrEnum):
    """The kinds of reason why a model's work can be left unfinished. The values are stored, so they never change."""

    LIMIT = "limit"
    STUCK = "stuck"
    PROVIDER_FAILED = "provider-failed"
    UNKNOWN = "unknown"
    """The halt was stored by a version that kept only its text."""


@dataclass(frozen=True)
class Halt:
    """Why a model's work was left unfinished. Code decides by `code`, and people read `text`."""

    code: HaltCode
    text: str


@dataclass(frozen=True)
class Finished:
    """The task has ended without an error."""

    summary: str = ""
    halt: Halt | None = None
    verdict: Verdict | None = None
    """This is set only where there is no proposal to carry it."""
    advice: str = ""
    brief: str = ""
    """The evidence, if no model has been given it."""

    @property
    def halted(self) -> str:
        return self.halt.text if self.halt else ""


@dataclass(frozen=True)
class Stopped:
    """The task ended in an error, or was cancelled."""

    code: str
    message: str


Event = (
    Started
    | Resumed
    | MessageQueued
    | MessageDequeued
    | Rewound
    | CommandRan
    | Step
    | Progress
    | Notice
    | PaidModelChosen
    | PytestStarted
    | FailuresSeen
    | ModelInputAdded
    | ImagesRefused
    | Streamed
    | Retrying
    | Replied
    | UsageRecorded
    | Compacted
    | ToolCalled
    | ToolReturned
    | DraftChanged
    | FilesRead
    | NotesUpdated
    | TodosUpdated
    | VerdictReached
    | ReviewerFinished
    | Proposed
    | ProposalVerdictUpdated
    | ProposalResolved
    | Committed
    | PartialAcceptVerified
    | UpdateCommandOffered
    | Asked
    | QuestionAnswered
    | Finished
    | Stopped
)
Emit = Callable[[Event], None]
