"""Puts the events of a log in the order in which the user saw them."""

from collections.abc import Iterable

from proofmend.core import events


def put_replies_first(logged: Iterable[events.Event]) -> list[events.Event]:
    """Move each reply before its own tool calls. A call can start, and be logged, while the reply is still arriving."""
    ordered: list[events.Event] = []
    awaited: set[str] = set()
    early: dict[str, int] = {}
    for event in logged:
        place = len(ordered)
        match event:
            case events.ToolCalled() if event.id in awaited:  # some models give the same id in every reply
                awaited.remove(event.id)
            case events.ToolCalled():
                early[event.id] = place
            case events.Replied():
                own = {call.id for call in event.message.calls}
                place = min((early[call] for call in own & early.keys()), default=place)
                awaited, early = own - early.keys(), {}
            case events.Retrying() | events.Started():
                awaited, early = set(), {}
        ordered.insert(place, event)
    return ordered
