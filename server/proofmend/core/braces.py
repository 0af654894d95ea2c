"""Expands the braces in a glob or a permission rule, such as those of `*.{pem,key}`."""

import re

_MOST_PATTERNS = 500
_SPACE_IN_BRACES = re.compile(r", +(?=[^{}]{0,200}\})")


def close_up_braces(text: str) -> str:
    """Return the text without the spaces that people put after the commas in braces, as in `*.{pem, key}`."""
    return _SPACE_IN_BRACES.sub(",", text)


def expand_braces(text: str) -> list[str]:
    """Return each text that the braces stand for, as a shell would. Raise `ValueError` if there are too many."""
    import bracex

    try:
        expanded: list[str] = bracex.expand(text, keep_escapes=True, limit=_MOST_PATTERNS)
    except (bracex.ExpansionLimitException, RecursionError):
        raise ValueError(f"it stands for over {_MOST_PATTERNS} patterns") from None
    return expanded
