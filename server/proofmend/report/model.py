"""Reading a conversation's log into what the report shows: each request, its steps, and where it went wrong."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from proofmend.agent.stuck_detector import HaltError, StuckDetector
from proofmend.core import events
from proofmend.core.log import Log
from proofmend.core.messages import ImagePart, ToolCall, ToolResult
from proofmend.core.text import format_list, pluralize
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict

Tone = Literal["", "quiet", "doubt", "loop", "failure"]
_LONGEST_TITLE = 200


@dataclass
class ReportStep:
    """One row in the list of steps, with the details that it unfolds to."""

    number: int
    time: float
    label: str
    title: str
    details: list[str] = field(default_factory=list)
    tone: Tone = ""
    problem: str = ""
    """What went wrong in this step. Steps with the same text here are listed as one."""
    images: tuple[ImagePart, ...] = ()


@dataclass
class ProposalEntry:
    """A proposal, with its latest verdict and what became of it."""

    proposed: events.Proposed
    verdict: Verdict
    status: str = ""


@dataclass
class RequestSection:
    """The part of the report about one of the user's requests."""

    request: events.Started
    evidence: str = ""
    """The brief, or for a request in words, all that the model was first told."""
    steps: list[ReportStep] = field(default_factory=list)
    proposals: list[ProposalEntry] = field(default_factory=list)
    ending: events.Finished | events.Stopped | None = None


@dataclass
class ModelCall:
    """One call to the model, which is one bar in the chart of tokens."""

    usage: Usage
    step: int
    """The number of the first step after this call."""
    tone: Tone = ""


class ReportModel:
    """Everything that the report shows of a conversation, worked out by replaying its log."""

    def __init__(self, conversation: str) -> None:
        self.sections: list[RequestSection] = []
        self.calls: list[ModelCall] = []
        self.began = self._now = 0.0
        self.seconds = 0.0
        """The time spent working, without the waits for the user."""
        self._is_working = False
        self._step_count = 0
        self._stuck_detector = StuckDetector()
        self._awaited: list[ToolCall] = []
        self._results: dict[str, ToolResult] = {}
        self._steps_of_calls: dict[str, ReportStep] = {}
        self._proposals: dict[str, ProposalEntry] = {}
        for time, event in _TimedLog(conversation).read_with_times():
            if self._is_working and not isinstance(event, events.Started | events.Resumed):
                self.seconds += time - self._now
            self.began, self._now = self.began or time, time
            self._note(event)

    @property
    def usage(self) -> Usage:
        return sum((call.usage for call in self.calls), Usage())

    @property
    def verdict(self) -> Verdict | None:
        for section in reversed(self.sections):
            if isinstance(section.ending, events.Finished) and section.ending.verdict:
                return section.ending.verdict
            if section.proposals:
                return section.proposals[-1].verdict
        return None

    @property
    def problems(self) -> list[tuple[ReportStep, int]]:
        """The first step that had each problem, and how often that problem came."""
        steps = [step for section in self.sections for step in section.steps if step.problem]
        times, firsts = Counter(step.problem for step in steps), {step.problem: step for step in reversed(steps)}
        return [(firsts[problem], number) for problem, number in times.items()]

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.Started):
            self.sections.append(RequestSection(event))
        if not self.sections:
            return
        section = self.sections[-1]
        match event:
            case events.Started():
                self._stuck_detector, self._is_working = StuckDetector(), True
            case events.Resumed():
                self._stuck_detector, self._is_working, section.ending = StuckDetector(), True, None
                self._add("resumed", "The work was taken up again")
            case events.MessageDequeued(was_sent=True):
                self._add("user", event.text)
            case events.CommandRan():
                self._add("command", event.command, event.output, event.headline)
            case events.Rewound():
                self._add("rewound", f"The user went back to before their message {event.message}", tone="doubt")
            case events.Step() if not event.is_model_call:
                self._add("step", event.text, tone="quiet")
            case events.PytestStarted() if section.steps and section.steps[-1].label == "step":
                section.steps[-1].details.append(f"$ {event.command}")
            case events.Notice():
                self._add("note", event.text, tone="doubt")
            case events.ModelInputAdded() if not section.evidence:
                section.evidence = event.text
                self._note_images(event.images)
            case events.ModelInputAdded():
                self._add("to model", event.text)
                self._note_images(event.images)
            case events.UsageRecorded():
                self.calls.append(ModelCall(event.usage, self._step_count + 1))
            case events.Retrying():
                self._add("retry", event.reason, tone="doubt", problem="A request to the model was tried again")
            case events.Compacted():
                self._add("summary", "The earlier conversation was summarised", event.opening, tone="doubt")
            case events.Replied():
                self._note_reply(event)
            case events.ToolCalled():
                self._note_call(event)
            case events.ToolReturned():
                self._note_result(event)
            case events.Asked():
                self._add("question", event.text, tone="doubt")
                self._is_working = False
            case events.VerdictReached():
                self._note_verdict(event.verdict)
            case events.ReviewerFinished():
                self._add("review", event.findings or "Nothing to send back", tone="doubt" if event.findings else "")
            case events.Proposed():
                self._proposals[event.id] = ProposalEntry(event, event.verdict)
                section.proposals.append(self._proposals[event.id])
            case events.ProposalVerdictUpdated() | events.PartialAcceptVerified() if event.id in self._proposals:
                self._proposals[event.id].verdict = event.verdict
            case events.ProposalResolved() if event.id in self._proposals:
                self._proposals[event.id].status = ": ".join(filter(None, (event.status, event.reason)))
            case events.ProposalResolved():
                self._add("answer", event.status)
            case events.Committed():
                self._add("commit", event.text)
            case events.QuestionAnswered():
                self._add("answer", event.answer or event.words or "Nobody was there to answer")
                self._is_working = section.ending is None
            case events.Finished() | events.Stopped():
                self._note_ending(section, event)

    def _note_images(self, images: tuple[ImagePart, ...]) -> None:
        for image in images:
            self._add("image", image.name, image.label).images = (image,)

    def _note_reply(self, reply: events.Replied) -> None:
        steps = self.sections[-1].steps
        begun = [self._steps_of_calls[call.id] for call in reply.message.calls if call.id in self._steps_of_calls]
        if reply.thinking.strip():
            self._add("thinking", reply.thinking, tone="quiet")
        if reply.text.strip():
            self._add("reply", reply.text)
        if not reply.is_whole:
            self._add("cut short", "None of its calls were run", tone="doubt", problem="A reply was cut short")
        for step in begun:  # a call can start while its reply is still arriving, but is told after it
            steps.remove(step)
            steps.append(step)
        self._awaited = reply.message.calls if reply.is_whole else []
        self._look_for_a_loop()

    def _note_call(self, call: events.ToolCalled) -> None:
        subject = call.title.partition(" ")[2]
        details = [call.details] if call.details.strip() != subject else []
        self._steps_of_calls[call.id] = self._add(call.name, subject, *details)

    def _note_result(self, returned: events.ToolReturned) -> None:
        self._results[returned.id] = ToolResult(returned.id, returned.text, returned.failed)
        asked = next((call for call in self._awaited if call.id == returned.id), None)
        if asked and asked.id not in self._steps_of_calls:  # it was refused, and so never begun
            self._note_call(events.ToolCalled(asked.id, asked.name, asked.arguments))
        if step := self._steps_of_calls.get(returned.id):
            step.details.append(returned.text)
            step.images = returned.images
            if returned.failed:
                step.tone, step.problem = "failure", f"{step.label} failed: {_first_line(returned.text)}"
                self._mark_last_call("failure")
        self._look_for_a_loop()

    def _look_for_a_loop(self) -> None:
        """Mark repeated calls, once all of a reply's have returned. The agent's own detector is used, so they agree."""
        calls = self._awaited
        if not calls or any(call.id not in self._results for call in calls):
            return
        is_repeated = True
        with suppress(HaltError):
            is_repeated = bool(self._stuck_detector.after_calls(calls, [self._results[call.id] for call in calls]))
        steps = [self._steps_of_calls[call.id] for call in calls if call.id in self._steps_of_calls]
        for step in steps if is_repeated else ():
            step.tone, step.problem = "loop", f"Looped on {step.label} ({step.title}), with the same result"
            self._mark_last_call("loop")
        self._awaited, self._results, self._steps_of_calls = [], {}, {}

    def _note_verdict(self, verdict: Verdict) -> None:
        reasons = "\n".join(verdict.reason_texts)
        step = self._add("verdict", str(verdict), reasons, tone="" if verdict.is_good else "doubt")
        if verdict.status == Status.FAILED:
            step.tone, step.problem = "failure", f"A draft failed: {format_list(verdict.reason_texts, 1)}"
            self._mark_last_call("failure")

    def _note_ending(self, section: RequestSection, ending: events.Finished | events.Stopped) -> None:
        section.ending, self._is_working = section.ending or ending, False
        if isinstance(ending, events.Stopped):
            tone: Tone = "doubt" if ending.code == "cancelled" else "failure"
            why = ending.message.strip().rpartition("\n")[2] if ending.code == "internal" else ending.message
            self._add("stopped", ending.message, tone=tone, problem=f"Stopped: {_first_line(why)}")
            return
        section.evidence = section.evidence or ending.brief
        if ending.halted:
            self._add("unfinished", ending.halted, tone="failure", problem=f"Left unfinished: {ending.halted}")
        elif ending.verdict and ending.verdict.status == Status.FAILED:
            failing = pluralize(len(ending.verdict.tests.failing), "test")
            why = "; ".join(ending.verdict.reason_texts) or f"{failing} still failing"
            self._add("no fix", why, tone="failure", problem=f"No fix was found: {why}")

    def _add(self, label: str, text: str, *details: str, tone: Tone = "", problem: str = "") -> ReportStep:
        title = _first_line(text)
        shown = list(filter(None, details if title == text.strip() else (text, *details)))
        self._step_count += 1
        step = ReportStep(self._step_count, self._now, label, title, shown, tone, problem)
        self.sections[-1].steps.append(step)
        return step

    def _mark_last_call(self, tone: Tone) -> None:
        if self.calls:
            self.calls[-1].tone = tone


def _first_line(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= _LONGEST_TITLE else f"{line[:_LONGEST_TITLE]}..."


class _TimedLog(Log):
    _time = 0.0

    def read_with_times(self) -> list[tuple[float, events.Event]]:
        return [(self._time, event) for event in self.unread()]

    def parse_line(self, line: bytes) -> events.Event | None:
        with suppress(ValueError, KeyError, TypeError):
            self._time = float(json.loads(line)["time"])
        return super().parse_line(line)
