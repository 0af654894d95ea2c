"""Putting text from tests and the model into Markdown, so that it stays text.

Escaping is not enough on GitHub, which makes links of addresses, `@names` and `#numbers` after reading the Markdown.
It leaves code alone, so all such text is set as code.
"""

import re

from proofmend.core.text import escape_controls

_MARK = r"[\\`*\[\]<>&]|(?<![^\W_])_|_(?![^\W_])"
"""What Markdown would read as formatting. An underscore within a word is not."""


def span(text: str) -> str:
    """Return the text as inline code, on one line."""
    text = " ".join(escape_controls(text).split())
    ticks = "`" * (_longest_run(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"{ticks}{text or ' '}{ticks}"


def block(text: str, language: str = "text") -> str:
    fence = "`" * max(3, _longest_run(text) + 1)
    return "\n".join((fence + language, escape_controls(text).rstrip("\n"), fence))


def plain(text: str) -> str:
    """Return Markdown that an editor shows as this text, on one line. It is not enough for GitHub."""
    return re.sub(_MARK, r"\\\g<0>", " ".join(escape_controls(text).split()))


def plain_with_code(text: str) -> str:
    """Do the same, but leave as code what stands between single backticks, as the commands in our messages do."""
    line = " ".join(escape_controls(text).split())
    return re.sub(rf"((?<!`)`[^`]+`(?!`))|{_MARK}", lambda match: match[1] or f"\\{match[0]}", line)


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
