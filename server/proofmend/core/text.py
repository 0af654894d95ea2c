"""Turning values into short, safe text for people and models."""

import re
from collections.abc import Iterable

# C0 and C1 controls but tab and newline, bidirectional overrides, and lone surrogates.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARK = len(" [... 100 characters cut ...] ")


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_list(items: Iterable[str], most: int = 3) -> str:
    names = list(items)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def cap_list(items: list[str], most: int) -> list[str]:
    """Return the first `most` items, and then one that counts the rest."""
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most:,} more"]


def truncate_middle(text: str, limit: int) -> str:
    """Return about `limit` characters of `text`: its start and its end, which is where output says most."""
    if len(text) <= limit + _MARK:
        return text
    half = limit // 2
    return f"{text[:half]} [... {len(text) - 2 * half:,} characters cut ...] {text[-half:]}"


def drop_cut_words(text: str) -> str:
    """Return `text` without the word on each side of a cut that `truncate_middle` made, since it may be incomplete."""
    return re.sub(r"(?<!\S)\S* \[\.\.\. [\d,]+ characters cut \.\.\.\] \S*", " ", text)


def escape_controls(text: str) -> str:
    """Return `text` with whatever could steer a terminal spelt out as an escape."""
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def encodable(text: str) -> str:
    """Escape the lone surrogates that stand for bytes that were not UTF-8, since no request can carry them."""
    return text.encode("utf-8", "backslashreplace").decode()
