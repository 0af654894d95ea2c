"""The probe's one audit hook.

A hook cannot be removed, and Python calls it whenever a tracer asks a frame for its code. So all listeners share one.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from types import FrameType
from typing import Any, Callable

Listener = Callable[[str, "tuple[Any, ...]", FrameType], None]
"""A function that is given an event's name, its arguments, and the frame that raised it."""

_listeners: dict[str, Listener] = {}


def listen(events: Iterable[str], listener: Listener) -> None:
    """Send these events to `listener`, in place of any earlier one."""
    if not _listeners:
        sys.addaudithook(_on_event)
    _listeners.update(dict.fromkeys(events, listener))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        with suppress(Exception):  # an error here would be raised by the test's own call
            _listeners[event](event, arguments, sys._getframe(1))
