"""Turns a conversation's log into the events from which a client draws it again."""

from proofmend.core import events
from proofmend.core.log import Log
from proofmend.core.usage import Usage
from proofmend.lsp.event_encoding import encode_event
from proofmend.lsp.protocol import WireEvent
from proofmend.session import queries
from proofmend.session_api.event_order import put_replies_first


class Replayer:
    """Reads a log in two goes: nearly all of it in a thread, and then what has been added meanwhile."""

    def __init__(self, conversation: str) -> None:
        self._log = Log(conversation)
        self._read: list[events.Event] = []
        self._encoded: dict[int, WireEvent | None] = {}
        self._total = Usage()

    def read_on(self) -> None:
        for event in self._log.unread():
            self._total += event.usage if isinstance(event, events.UsageRecorded) else Usage()
            if not isinstance(event, events.Step):
                self._read.append(event)
                self._encoded[id(event)] = encode_event(event, self._total)

    def finish(self) -> list[WireEvent]:
        """Return the events without those that were rewound, in the order in which the user saw them."""
        self.read_on()
        shown, number = [], 0
        for event in put_replies_first(queries.surviving(self._read)):
            number += isinstance(event, events.Started)
            is_encoded = id(event) in self._encoded and not isinstance(event, events.Started)
            if encoded := self._encoded[id(event)] if is_encoded else encode_event(event, self._total, number):
                shown.append(encoded)
        return shown
