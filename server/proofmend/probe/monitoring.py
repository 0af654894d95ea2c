"""Gives the probe a place among the tools of `sys.monitoring`, which Python has since 3.12."""

from __future__ import annotations

import sys
from typing import Any

_UNRESERVED_TOOLS = (4, 3)
"""The other numbers are meant for debuggers, coverage, profilers and optimisers."""


def claim_tool() -> tuple[Any, int] | None:
    """Return `sys.monitoring` and a tool's number that is now ours, or None if there is none to be had."""
    monitoring = getattr(sys, "monitoring", None)
    for tool in _UNRESERVED_TOOLS:
        if monitoring and monitoring.get_tool(tool) is None:
            monitoring.use_tool_id(tool, "proofmend")
            return monitoring, tool
    return None
