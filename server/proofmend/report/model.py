"""A conversation's log, retold as what a reader wants to know: each request, its steps, and where it went wrong."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from proofmend.agent.stuck_detector import HaltError, StuckDetector
from proofmend.core import events
from proofmend.core.log import Log
from proofmend.core.messages import ToolCall, ToolResult
from proofmend.core.text import format_list, pluralize
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict

Tone = Literal["", "quiet", "doubt", "loop", "failure"]


@dataclass
class ReportStep:
    number: int
    time: float
    label: str
    title: str
    details: list[str] = field(default_factory=list)
    tone: Tone = ""
    trouble: str = ""
    """What went wrong in it. Steps with the same words are listed as one."""


@dataclass
class ProposalEntry:
    proposed: events.Proposed
    verdict: Verdict
    fate: str = ""


@dataclass
class RequestSection:
    """One request of the user's."""

    request: events.Started
    evidence: str = ""
    """The brief; for a request in words, all that the model was first told."""
    steps: list[ReportStep] = field(default_factory=list)
    offers: list[ProposalEntry] = field(default_factory=list)
    ending: events.Finished | events.Stopped | None = None


@dataclass
class ModelCall:
    usage: Usage
    step: int
    """The first that follows it."""
    tone: Tone = ""


class ReportModel:
    def __init__(self, conversation: str) -> None:
        self.chapters: list[RequestSection] = []
        self.calls: list[ModelCall] = []
        self.began = self._now = 0.0
        self.seconds = 0.0
        """Of work, without the waits for the user."""
        self._is_working = False
        self._numbered = 0
        self._ruts = StuckDetector()
        self._awaited: list[ToolCall] = []
        self._results: dict[str, ToolResult] = {}
        self._steps_of_calls: dict[str, ReportStep] = {}
        for time, event in _TimedLog(conversation).timed():
            self.seconds += (time - self._now) * (self._is_working and not isinstance(event, _BEGINNINGS))
            self.began, self._now = self.began or time, time
            self._note(event)

    @property
    def usage(self) -> Usage:
        return sum((call.usage for call in self.calls), Usage())

    @property
    def verdict(self) -> Verdict | None:
        for chapter in reversed(self.chapters):
            if isinstance(chapter.ending, events.Finished) and chapter.ending.verdict:
                return chapter.ending.verdict
            if chapter.offers:
                return chapter.offers[-1].verdict
        return None

    @property
    def troubles(self) -> list[tuple[ReportStep, int]]:
        """The first step with each, and how often it came."""
        steps = [step for chapter in self.chapters for step in chapter.steps if step.trouble]
        times, firsts = Counter(step.trouble for step in steps), {step.trouble: step for step in reversed(steps)}
        return [(firsts[trouble], number) for trouble, number in times.items()]

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.Started):
            self.chapters.append(RequestSection(event))
        if not self.chapters:
            return
        chapter = self.chapters[-1]
        match event:
            case events.Started():
                self._ruts, self._is_working = StuckDetector(), True
            case events.Resumed():
                self._ruts, self._is_working, chapter.ending = StuckDetector(), True, None
                self._add("resumed", "The work was taken up again")
            case events.Step() if not event.is_model_call:
                self._add("step", event.text, tone="quiet")
            case events.PytestStarted() if chapter.steps and chapter.steps[-1].label == "step":
                chapter.steps[-1].details.append(f"$ {event.command}")
            case events.Notice():
                self._add("note", event.text, tone="doubt")
            case events.ModelInputAdded() if not chapter.evidence:
                chapter.evidence = event.text
            case events.ModelInputAdded():
                self._add("told", event.text)
            case events.UsageRecorded():
                self.calls.append(ModelCall(event.usage, self._numbered + 1))
            case events.Retrying():
                self._add("retry", event.reason, tone="doubt", trouble="A request to the model was tried again")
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
                chapter.offers.append(ProposalEntry(event, event.verdict))
            case events.ProposalVerdictUpdated() | events.PartialAcceptVerified() if offer := self._offer(event.id):
                offer.verdict = event.verdict
            case events.ProposalResolved() if offer := self._offer(event.id):
                offer.fate = ": ".join(filter(None, (event.status, event.reason)))
            case events.ProposalResolved():
                self._add("answer", event.status)
            case events.QuestionAnswered():
                self._add("answer", event.answer or event.words or "Nobody was there to answer")
                self._is_working = chapter.ending is None
            case events.Finished() | events.Stopped():
                self._note_ending(chapter, event)

    def _note_reply(self, reply: events.Replied) -> None:
        steps = self.chapters[-1].steps
        begun = [self._steps_of_calls[call.id] for call in reply.message.calls if call.id in self._steps_of_calls]
        if reply.thinking.strip():
            self._add("thinking", reply.thinking, tone="quiet")
        if reply.text.strip():
            self._add("reply", reply.text)
        if not reply.is_whole:
            self._add("cut short", "None of its calls were run", tone="doubt", trouble="A reply was cut short")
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
            if returned.failed:
                step.tone, step.trouble = "failure", f"{step.label} failed: {_first_line(returned.text)}"
                self._mark("failure")
        self._look_for_a_loop()

    def _look_for_a_loop(self) -> None:
        """Once a reply's calls have all returned. The agent's own test is used, so that the two agree."""
        calls = self._awaited
        if not calls or any(call.id not in self._results for call in calls):
            return
        is_repeated = True
        with suppress(HaltError):
            is_repeated = bool(self._ruts.after_calls(calls, [self._results[call.id] for call in calls]))
        steps = [self._steps_of_calls[call.id] for call in calls if call.id in self._steps_of_calls]
        for step in steps if is_repeated else ():
            step.tone, step.trouble = "loop", f"Looped on {step.label} ({step.title}), with the same result"
            self._mark("loop")
        self._awaited, self._results, self._steps_of_calls = [], {}, {}

    def _note_verdict(self, verdict: Verdict) -> None:
        step = self._add(
            "verdict", str(verdict), "\n".join(verdict.reason_texts), tone="" if verdict.is_good else "doubt"
        )
        if verdict.status == Status.FAILED:
            step.tone, step.trouble = "failure", f"A draft failed: {format_list(verdict.reason_texts, 1)}"
            self._mark("failure")

    def _note_ending(self, chapter: RequestSection, ending: events.Finished | events.Stopped) -> None:
        chapter.ending, self._is_working = chapter.ending or ending, False
        if isinstance(ending, events.Stopped):
            tone: Tone = "doubt" if ending.code == "cancelled" else "failure"
            why = ending.message.strip().rpartition("\n")[2] if ending.code == "internal" else ending.message
            self._add("stopped", ending.message, tone=tone, trouble=f"Stopped: {_first_line(why)}")
            return
        chapter.evidence = chapter.evidence or ending.brief
        if ending.halted:
            self._add("halted", ending.halted, tone="failure", trouble=f"Left unfinished: {ending.halted}")
        elif ending.verdict and ending.verdict.status == Status.FAILED:
            why = (
                "; ".join(ending.verdict.reason_texts)
                or f"{pluralize(len(ending.verdict.tests.failing), 'test')} still failing"
            )
            self._add("no fix", why, tone="failure", trouble=f"No fix was found: {why}")

    def _add(self, label: str, text: str, *details: str, tone: Tone = "", trouble: str = "") -> ReportStep:
        title = _first_line(text)
        shown = [*[text] * (title != text.strip()), *filter(None, details)]
        self._numbered += 1
        self.chapters[-1].steps.append(
            step := ReportStep(self._numbered, self._now, label, title, shown, tone, trouble)
        )
        return step

    def _mark(self, tone: Tone) -> None:
        if self.calls:
            self.calls[-1].tone = tone

    def _offer(self, proposal: str) -> ProposalEntry | None:
        return next((o for chapter in self.chapters for o in chapter.offers if o.proposed.id == proposal), None)


_BEGINNINGS = (events.Started, events.Resumed)
_LONGEST_TITLE = 200


def _first_line(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= _LONGEST_TITLE else f"{line[:_LONGEST_TITLE]}..."


class _TimedLog(Log):
    _time = 0.0

    def timed(self) -> list[tuple[float, events.Event]]:
        return [(self._time, event) for event in self.unread()]

    def parse_line(self, line: bytes) -> events.Event | None:
        with suppress(ValueError, KeyError, TypeError):
            self._time = float(json.loads(line)["time"])
        return super().parse_line(line)
