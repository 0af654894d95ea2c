"""Events as our clients are sent them: only what they show, and already in words where they would need logic."""

from dataclasses import asdict
from typing import Any

from proofmend.core import events
from proofmend.core.usage import Usage
from proofmend.lsp.protocol import Offered, TurnEnded, shown_verdict

SHOWN: dict[type, tuple[str, ...]] = {
    events.Started: ("task", "root", "title", "mode"),
    events.Resumed: (),
    events.Step: ("text",),
    events.Progress: ("done", "total"),
    events.Notice: ("text",),
    events.Streamed: ("text", "is_thinking"),
    events.Retrying: ("reason",),
    events.Replied: ("text", "thinking"),
    events.UsageRecorded: ("total",),
    events.Compacted: (),
    events.ToolCalled: ("id", "name", "title", "details"),
    events.ToolReturned: ("id", "text", "failed"),
    events.TodosUpdated: ("todos",),
    events.Asked: ("id", "text", "choices", "in_words"),
    events.Proposed: ("id", "summary", "verdict", "files"),
    Offered: ("id",),
    events.ProposalVerdictUpdated: ("id", "verdict"),
    events.QuestionAnswered: ("id", "answer", "words"),
    events.ProposalResolved: ("id", "status", "reason"),
    events.PartialAcceptVerified: ("id", "verdict"),
    events.Finished: ("summary", "halted", "verdict", "advice"),
    events.Stopped: ("code", "message"),
    TurnEnded: ("outcome",),
}


def on_the_wire(event: events.Event | Offered | TurnEnded, total: Usage) -> dict[str, Any] | None:
    """`total` is what the conversation has cost, this event included."""
    names = SHOWN.get(type(event))
    if names is None or (isinstance(event, events.ToolCalled) and not event.is_listed):
        return None
    fields = asdict(event)
    match event:
        case events.UsageRecorded():
            fields["total"] = total.brief
        case events.Proposed():
            fields |= {"verdict": shown_verdict(event.verdict), "files": list(event.draft)}
        case events.ProposalVerdictUpdated() | events.PartialAcceptVerified() | events.Finished() if event.verdict:
            fields["verdict"] = shown_verdict(event.verdict)
    shown = {name: fields[name] if name in fields else getattr(event, name) for name in names}
    return {"type": type(event).__name__, **shown}
