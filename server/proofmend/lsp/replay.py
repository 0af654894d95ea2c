"""Turns a conversation's log into the events from which a client draws it again."""

import asyncio
from collections.abc import Iterable

from proofmend.core import events
from proofmend.core.usage import Usage
from proofmend.lsp.event_encoding import encode_event
from proofmend.lsp.protocol import WireEvent
from proofmend.session.remote import queries
from proofmend.session.worker import Worker
from proofmend.session_api.event_order import put_replies_first
from proofmend.session_api.set_up_notices import SetUpNotices


async def replay(worker: Worker, conversation: str) -> list[WireEvent]:
    """Return the events without those that were rewound, in the order in which the user saw them.

    Nearly all are encoded in a thread. What is logged meanwhile comes last, and in order with the worker's own
    events, so none is lost or repeated between the result and the next notification.
    """
    while True:
        encoder = _Encoder()
        logged, log = await worker.query(queries.read_events, conversation)
        await asyncio.to_thread(encoder.add, logged)
        later = await worker.query(queries.read_later_events, log)
        if not any(isinstance(event, events.Rewound) for event in later):
            encoder.add(later)
            return list(filter(None, (encoder.encoded[id(event)] for event in put_replies_first(logged + later))))


class _Encoder:
    """Encodes a log's events in order, each with the cost and the number of messages up to it."""

    def __init__(self) -> None:
        self.encoded: dict[int, WireEvent | None] = {}
        """Each event as it is sent, by its `id()`."""
        self._total = Usage()
        self._messages = 0
        self._set_up_notices = SetUpNotices()

    def add(self, logged: Iterable[events.Event]) -> None:
        for event in logged:
            self._total += event.usage if isinstance(event, events.UsageRecorded) else Usage()
            self._messages += isinstance(event, events.Started)
            is_shown = self._set_up_notices.admit(event)
            self.encoded[id(event)] = encode_event(event, self._total, self._messages) if is_shown else None
