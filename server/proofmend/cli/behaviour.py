"""Showing a behaviour diff at the terminal."""

from collections.abc import Sequence

from proofmend.cli.screen import Screen
from proofmend.core.behaviour import BehaviourDiff, Difference

_LONGEST_ALIGNED = 56


def show_behaviour(screen: Screen, behaviour: BehaviourDiff) -> None:
    for title, differences in behaviour.sections:
        screen.line((f"{title}:", "bold" if differences[0].expected else "bold yellow"))
        _show_rows(screen, list(map(_row_of, differences)))
    if behaviour.extent:
        screen.prose((behaviour.extent, "dim"))
    for text in behaviour.limits:
        for place, line in enumerate(screen.wrapped(text, 4)):
            screen.hint(("    " if place else "  - ") + line)


def _row_of(difference: Difference) -> tuple[str, str, list[str]]:
    """Return the call, its change, and the remarks to show below them."""
    remarks = [f"from {difference.origin}"] if difference.needs_origin else []
    remarks += [f"likewise {difference.likewise}"] if difference.likewise else []
    return difference.call, difference.change, remarks


def _show_rows(screen: Screen, rows: Sequence[tuple[str, str, list[str]]]) -> None:
    width = max((len(call) for call, _, _ in rows if len(call) <= _LONGEST_ALIGNED), default=0)
    for call, change, remarks in rows:
        gap = " " * (width - len(call) + 4) if len(call) <= _LONGEST_ALIGNED else "\n      "
        screen.line("  ", (call, "cyan"), gap, change)
        for line in (line for remark in remarks for line in screen.wrapped(remark, 6)):
            screen.hint(f"      {line}")
