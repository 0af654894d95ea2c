"""Splits and joins the words of a command as this system's shell has them. On Windows a backslash is part of a path."""

import re
import shlex
import sys
from collections.abc import Iterable


def split_words(text: str) -> list[str]:
    """Return the words of what a user has typed. A quote that is not closed raises `ValueError`."""
    reader = shlex.shlex(text, posix=True)
    reader.whitespace_split, reader.commenters = True, ""
    reader.escape = "" if sys.platform == "win32" else "\\"
    return list(reader)


def join_words(words: Iterable[str]) -> str:
    """Return the words as a line that can be pasted into a terminal."""
    return " ".join(map(_quote_for_windows if sys.platform == "win32" else shlex.quote, words))


def _quote_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w@+=:./\\\[\]~-]+", word):
        return word
    # A program takes backslashes for escapes only before a quote. A doubled quote keeps cmd.exe within the quotes.
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'
