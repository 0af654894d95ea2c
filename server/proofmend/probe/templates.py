"""Tells which line of which template a frame of Django or Jinja is rendering.

Both engines cache what they have loaded, so the opening of a file shows only the first test that uses it.
"""

from __future__ import annotations

from functools import cache
from types import FrameType

from .attributes import fields_of

DJANGO_RENDERER = ("django/template/base.py", "django\\template\\base.py")


def find_django_line(frame: FrameType) -> tuple[str, int] | None:
    """Return the file and line of the node that this frame of `DJANGO_RENDERER` begins to render, if it does."""
    if frame.f_code.co_name != "render_annotated":
        return None
    node = getattr(frame.f_locals.get("self"), "__dict__", {})
    file, line = fields_of(node.get("origin")).get("name"), fields_of(node.get("token")).get("lineno")
    return (file, line) if isinstance(file, str) and isinstance(line, int) else None


def is_compiled_template(frame: FrameType) -> bool:
    """Return whether the frame runs the Python that Jinja has made of a template, which has the template's name."""
    return "environment" in frame.f_globals and "__name__" not in frame.f_globals


def find_jinja_line(frame: FrameType) -> int | None:
    """Return the template's line that begins where a frame of Jinja's code is, if one does."""
    table = frame.f_globals.get("debug_info")
    return _parse_line_table(table).get(frame.f_lineno) if isinstance(table, str) else None


@cache
def _parse_line_table(table: str) -> dict[int, int]:
    pairs = (pair.split("=") for pair in table.split("&") if pair)
    return {int(code_line): int(template_line) for template_line, code_line in pairs}
