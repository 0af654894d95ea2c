"""Builds HTML elements for the report. Every plain string is escaped, so only `tag` makes markup."""

from dataclasses import dataclass
from html import escape

from proofmend.core.text import escape_controls

_VOID = frozenset({"meta", "img"})


@dataclass(frozen=True)
class Html:
    """Markup that is safe to put in the page as it is."""

    source: str


Markup = Html | str | None
"""What can go inside an element: markup, text that will be escaped, or None for nothing."""


def tag(name: str, /, *children: Markup, **attributes: str | bool) -> Html:
    """Build an element, escaping its text and attributes. `name` can have classes, as in `li.call.failed`."""
    element, *classes = filter(None, name.split("."))
    named = {"class": " ".join(classes), **{key.replace("_", "-"): value for key, value in attributes.items()}}
    written = "".join(f" {k}" if v is True else f' {k}="{escape(escape_controls(v))}"' for k, v in named.items() if v)
    inside = "".join(
        child.source if isinstance(child, Html) else escape(escape_controls(child)) for child in children if child
    )
    return Html(f"<{element}{written}>" + ("" if element in _VOID else f"{inside}</{element}>"))
