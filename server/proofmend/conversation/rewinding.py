"""Works out which of a log's events still count. The log is only appended to, so a rewind deletes nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from proofmend.conversation.state import PLAN
from proofmend.core import events
from proofmend.core.proposal_status import ProposalStatus

APPLIED = (ProposalStatus.ACCEPTED, ProposalStatus.PARTLY_ACCEPTED, ProposalStatus.SENT)


def surviving(log: Iterable[events.Event]) -> list[events.Event]:
    """Return the events without those that the user has rewound."""
    kept: list[events.Event] = []
    for event in log:
        if not isinstance(event, events.Rewound):
            kept.append(event)
            continue
        before, after = split_at_message(kept, event.message)
        proposals = {each.id for each in before if isinstance(each, events.Proposed)}
        kept = [*_without_answer_to_plan(before), *_lasting(after, proposals)]
    return kept


def split_at_message(log: list[events.Event], number: int) -> tuple[list[events.Event], list[events.Event]]:
    """Return the events before the user's message with this number, counted from 1, and the rest."""
    starts = [index for index, event in enumerate(log) if isinstance(event, events.Started)]
    cut = starts[number - 1] if 0 < number <= len(starts) else len(log)
    return log[:cut], log[cut:]


def _without_answer_to_plan(before: list[events.Event]) -> list[events.Event]:
    """Leave out the question about a plan, if its answer is the rewound message. Resuming then asks it again."""
    _, last_turn = split_at_message(before, sum(isinstance(event, events.Started) for event in before))
    questions = {event.id for event in last_turn if isinstance(event, events.Asked) and event.about == PLAN}
    answers = [event for event in last_turn if isinstance(event, events.QuestionAnswered) and event.id in questions]
    taken_back = {answer.id for answer in answers if answer.words or answer.answer == events.Choice.APPROVE}
    return [
        event
        for event in before
        if not (isinstance(event, events.Asked | events.QuestionAnswered) and event.id in taken_back)
    ]


def _lasting(rewound: list[events.Event], proposals: set[str]) -> Iterator[events.Event]:
    """Yield what a rewind cannot take back: costs, the queue, and what the earlier `proposals` did to the files."""
    for event in rewound:
        match event:
            case events.UsageRecorded() | events.MessageQueued():
                yield event
            case events.MessageDequeued():
                yield replace(event, was_sent=False)
            case events.ProposalResolved() if event.id in proposals:
                if event.status in (*APPLIED, ProposalStatus.UNDONE):
                    yield event
            case events.PartialAcceptVerified() | events.Committed() | events.UpdateCommandOffered():
                if event.id in proposals:
                    yield event
