"""How an event is stored in a conversation's log: format 1.

Tags and stored field names never change, whatever the classes are called. Logs from the first release hold sentences
where there are now codes; those sentences are frozen here, and are compared nowhere else.
"""

import re
from collections.abc import Container
from dataclasses import asdict
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from proofmend.core import events
from proofmend.core.trust import Payment
from proofmend.core.verdict import ReasonCode

FORMAT = 1
TAGS: dict[type[events.Event], str] = {
    events.Started: "Started",
    events.Resumed: "Resumed",
    events.MessageQueued: "MessageQueued",
    events.MessageDequeued: "MessageDequeued",
    events.Rewound: "Rewound",
    events.CommandRan: "CommandRan",
    events.Step: "Step",
    events.Notice: "Notice",
    events.PytestStarted: "PytestStarted",
    events.ModelInputAdded: "Told",
    events.ImagesRefused: "ImagesRefused",
    events.Retrying: "Retrying",
    events.Replied: "Replied",
    events.UsageRecorded: "Spent",
    events.Compacted: "Compacted",
    events.ToolCalled: "ToolCalled",
    events.ToolReturned: "ToolReturned",
    events.DraftChanged: "Worked",
    events.FilesRead: "Seen",
    events.NotesUpdated: "Noted",
    events.TodosUpdated: "Planned",
    events.VerdictReached: "Judged",
    events.ReviewerFinished: "Reviewed",
    events.Proposed: "Proposed",
    events.ProposalVerdictUpdated: "Checked",
    events.Committed: "Committed",
    events.PartialAcceptVerified: "Retested",
    events.UpdateCommandOffered: "UpdateCommandOffered",
    events.Asked: "Asked",
    events.QuestionAnswered: "Answered",
    events.ProposalResolved: "Answered",  # its id tells it from the answer to a question
    events.Finished: "Finished",
    events.Stopped: "Stopped",
}
"""The events that are stored. The others only matter while they happen, or later events hold the whole of them."""
EVENT_TYPES = {tag: kind for kind, tag in TAGS.items()}

_STORED_NAMES: dict[type[events.Event], dict[str, str]] = {
    events.Started: {"slash_command": "shortcut"},
    events.Proposed: {"input_digests": "ground"},
    events.ProposalVerdictUpdated: {"input_digests": "ground"},
    events.ProposalResolved: {"status": "answer", "reason": "words"},
}
_OLD_REASONS = {
    "only the nearest tests have been seen to pass": ReasonCode.CUT_SHORT,
    "no passing test ran": ReasonCode.CHANGE_NOT_RUN,
}
_OLD_PROVIDER_HALT = "the model's work was cut off"
_OLD_READY_MADE = re.compile(
    r"(Fix the cause of this diagnostic, in the selected lines|Write a test that fails as in this traceback"
    r"|Write tests for the selected function, where the project keeps).*|In the selected lines: ",
    re.DOTALL,
)


def to_record(event: events.Event) -> dict[str, Any]:
    names = _STORED_NAMES.get(type(event), {})
    record: dict[str, Any] = {"type": TAGS[type(event)]}
    record |= {names.get(name, name): value for name, value in asdict(event).items()}
    if verdict := getattr(event, "verdict", None):
        record["verdict"] |= {"reasons": verdict.reason_texts, "reason_codes": verdict.reason_codes}
    if isinstance(event, events.Replied):
        record["message"]["setting"] = record["message"].pop("context_digest")
    if isinstance(event, events.Finished):
        del record["halt"]
        record |= {"halted": event.halted, "halt_code": event.halt and event.halt.code}
    return record


def from_record(record: dict[str, Any], question_ids: Container[str]) -> events.Event:
    """Build the event. `question_ids` are those of the questions that came earlier in the same log."""
    kind: Any = EVENT_TYPES[record["type"]]
    if kind is events.ProposalResolved and record["id"] in question_ids:
        kind = events.QuestionAnswered
    fields = record | {name: record[key] for name, key in _STORED_NAMES.get(kind, {}).items() if key in record}
    if verdict := record.get("verdict"):
        texts = verdict["reasons"]
        codes = verdict.get("reason_codes") or map(_old_reason_code, texts)
        reasons = [{"code": code, "text": text} for code, text in zip(codes, texts, strict=True)]
        fields["verdict"] = verdict | {"reasons": reasons}
    match kind:
        case events.Replied:
            fields["message"] = record["message"] | {"context_digest": record["message"].get("setting", "")}
        case events.Finished if text := record.get("halted"):
            old = events.HaltCode.PROVIDER_FAILED if text.startswith(_OLD_PROVIDER_HALT) else events.HaltCode.UNKNOWN
            fields["halt"] = {"code": record.get("halt_code", old), "text": text}
        case events.Asked if payment := Payment.from_old_terms(record.get("about", "")):
            fields["about"] = payment.question_key
        case events.Step:
            fields.setdefault("is_model_call", record["text"].startswith("Asking "))
        case events.Started if not record.get("shortcut"):
            ready_made = _OLD_READY_MADE.match(text := record.get("text", ""))
            fields.setdefault("own_words", text[ready_made.end() :] if ready_made else text)
    return _adapter(kind).validate_python(fields)


def _old_reason_code(text: str) -> ReasonCode:
    return next((code for start, code in _OLD_REASONS.items() if text.startswith(start)), ReasonCode.UNKNOWN)


@cache
def _adapter(kind: Any) -> TypeAdapter[events.Event]:
    return TypeAdapter(kind)
