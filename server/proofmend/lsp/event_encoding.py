"""The events that our own clients are sent: only what they show, and already in words where they would need logic."""

from typing import Any, Literal

from pydantic import create_model

from proofmend.core import events
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.usage import Usage
from proofmend.lsp.protocol import Offered, TurnEnded, WireEvent, WireOutcome, WireVerdict
from proofmend.lsp.wording import reword, reword_summary

AnyEvent = events.Event | Offered | TurnEnded

SHOWN: dict[type, dict[str, Any]] = {
    events.Started: {"task": str, "root": str, "title": str, "mode": events.Mode, "bisect": bool, "number": int},
    events.Resumed: {},
    events.MessageQueued: {"id": str, "text": str},
    events.MessageDequeued: {"id": str, "text": str, "was_sent": bool},
    events.Rewound: {"message": int},
    events.CommandRan: {"command": str, "headline": str, "output": str},
    events.Step: {"text": str},
    events.Progress: {"done": int, "total": int},
    events.Notice: {"text": str},
    events.Streamed: {"text": str, "is_thinking": bool},
    events.Retrying: {"reason": str},
    events.Replied: {"text": str, "thinking": str},
    events.UsageRecorded: {"total": str},
    events.Compacted: {},
    events.ToolCalled: {"id": str, "name": str, "title": str, "details": str},
    events.ToolReturned: {"id": str, "text": str, "failed": bool, "headline": str, "diff": str, "output": str},
    events.TodosUpdated: {"todos": list[events.Todo]},
    events.Asked: {"id": str, "text": str, "choices": list[str], "in_words": str},
    events.QuestionAnswered: {"id": str, "answer": str, "words": str},
    events.Proposed: {
        "id": str,
        "summary": str,
        "verdict": WireVerdict,
        "files": list[str],
        "is_users_own": bool,
        "edited": list[str],
    },
    Offered: {"id": str},
    events.ProposalVerdictUpdated: {"id": str, "verdict": WireVerdict},
    events.ProposalResolved: {"id": str, "status": ProposalStatus, "reason": str},
    events.PartialAcceptVerified: {"id": str, "verdict": WireVerdict},
    events.UpdateCommandOffered: {"id": str, "command": list[str], "folder": str},
    events.Committed: {"id": str, "text": str},
    events.Finished: {"summary": str, "halted": str, "verdict": WireVerdict | None, "advice": str},
    events.Stopped: {"code": str, "message": str},
    TurnEnded: {"outcome": WireOutcome},
}
"""The name and type of each field that is sent of an event. An event that is not listed is not sent.

`core/events.py` says what they mean. `Started.number` is what /rewind takes, or 0 if there is no way back to it, and a
`task` of `test` or `explain` is no conversation. `ToolCalled` can come before its `Replied`, and `ToolReturned` also
comes for calls that were not announced. The user's own changes are `Proposed` but never `Offered`.
"""
_OWN_MESSAGES: dict[type, tuple[str, ...]] = {
    events.Notice: ("text",),
    events.Retrying: ("reason",),
    events.ProposalResolved: ("reason",),
    events.Finished: ("halted", "advice"),
    events.Stopped: ("message",),
}


def _make_model(name: str, fields: dict[str, Any]) -> type[WireEvent]:
    tagged: dict[str, Any] = {"type": Literal[name], **fields}
    return create_model(name, __base__=WireEvent, **tagged)


WIRE_MODELS = {kind: _make_model(kind.__name__, fields) for kind, fields in SHOWN.items()}
"""The model of each event as it is sent. It checks the fields, and the TypeScript types are made from its schema."""


def encode_event(event: AnyEvent, total: Usage, number: int = 0) -> WireEvent | None:
    """Return the event as it is sent, if it is.

    `total` is the conversation's cost, and `number` is that of the user's latest message. Both count this event.
    """
    if (kind := type(event)) not in SHOWN or (isinstance(event, events.ToolCalled) and not event.is_listed):
        return None
    fields: dict[str, Any] = {"total": total.brief} if isinstance(event, events.UsageRecorded) else {}
    if isinstance(event, events.Started):
        fields["number"] = number
    if isinstance(event, events.Proposed):
        fields |= {"files": list(event.draft), "summary": reword_summary(event.summary)}
    fields |= {name: reword(getattr(event, name)) for name in _OWN_MESSAGES.get(kind, ())}
    if verdict := getattr(event, "verdict", None):
        fields["verdict"] = WireVerdict.of(verdict)
    unchanged = {name: getattr(event, name) for name in SHOWN[kind] if name not in fields}
    return WIRE_MODELS[kind](type=kind.__name__, **unchanged, **fields)
