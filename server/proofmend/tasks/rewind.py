"""Taking a conversation and its draft back to how they were before one of the user's messages."""

from proofmend.conversation.rewinding import APPLIED, split_at_message, surviving
from proofmend.core import events
from proofmend.core.errors import SetupError
from proofmend.core.log import Log
from proofmend.core.text import pluralize
from proofmend.session_api.requests import Rewind
from proofmend.session_api.results import RewindResult
from proofmend.tasks.turn import Turn


async def rewind(turn: Turn, request: Rewind) -> RewindResult:
    """Forget the message and all that came after it. The user's own files stay as they are."""
    count = len(turn.state.titles)
    if not 0 < request.message <= count:
        message = f"There is no message {request.message}: this conversation has {pluralize(count, 'message')}."
        raise SetupError("bad-arguments", message, "/rewind lists them.")
    if error := turn.conversation.write_error:
        message = f"The conversation could not be saved ({error.strerror}), so it cannot be rewound."
        raise SetupError("bad-state", message, "Begin a new conversation.")
    _, rewound = split_at_message(surviving(Log(turn.conversation.id).unread()), request.message)
    turn.emit(events.Rewound(request.message))
    started = rewound[0]
    assert isinstance(started, events.Started)
    remark = f"The conversation and its draft are as they were before message {request.message}."
    statuses = {event.id: event.status for event in rewound if isinstance(event, events.ProposalResolved)}
    if held := sum(status in APPLIED for status in statuses.values()):
        remark += f" Your files keep the {pluralize(held, 'proposal')} that you have accepted since;"
        remark += " /undo takes back the latest."
    return RewindResult(started.as_typed, remark, started.mode)
