"""Reads, from the message of an error, which name is gone or deprecated, and what it says to use instead."""

import re
from dataclasses import dataclass

from proofmend.probe.records import Failure

_TERM = r"""(?:`+[^`\s]+`+|'[^'\s]+'|"[^"\s]+"|@?\w(?:[\w./]*\w)?(?:\(\))?)"""
_TERMS = rf"{_TERM}(?: or {_TERM})*"
_NOUN = r"(?: (?:function|method|class|alias|argument|parameter|keyword|attribute|module|property|builtin|option))*"
# What follows the new name must end the advice. "Use `asarray` with a proper dtype" asks for more than a new name.
_END = (
    r"""(?= instead(?! with)| directly| by itself| and will| since| in (?:\w+ )?v?\d|[.,;?](?:[\s'")]|$)| *(?:\n|$))"""
)
_LEAD = r"use|in favou?r of|renamed(?: to)?|moved to|replaced (?:by|with)|superseded by|available (?:as|under)"
_NEW = re.compile(rf"\b(?i:{_LEAD}) (?:the )?({_TERMS}){_NOUN}{_END}")
_MEANT = re.compile(rf"Did you mean:? ({_TERM})")
_NEW_HOME = re.compile(
    rf"(?:import {_TERM} from|moved to|available from) (?:the ({_TERM}) (?:namespace|package|module)|(`[\w.]+`)\.$)"
)
_MISSING = re.compile(
    r"(?:has no attribute|cannot import name|unexpected keyword argument) '(\w+)'|name '(\w+)' is not defined"
    r"|'(\w+)' is an invalid keyword"
)
_GONE = r"deprecated|removed|renamed|moved|replaced|no longer|now available|a deprecated"
_OLD = [
    re.compile(pattern)
    for pattern in (
        rf"import ({_TERM}) from the ",
        rf"({_TERM}){_NOUN}(?: (?:to|of|in) {_TERM})? (?:is|was|has been|will be) (?:now )?(?:{_GONE})",
        rf" instead of ({_TERM})",
        rf": ({_TERM})\. Did you mean",
        rf"({_TERM})\. Did you mean",
    )
]
_OWNER = re.compile(r"'(?:[\w.]+\.)?(\w+)' object has no|type object '(\w+)' has no")
_CALLEE = re.compile(r"([\w.]+)\(\) got an unexpected keyword")
_VALUE = re.compile(r"[\w.-]+")
_NO_NAMES = frozenset({"this", "it", "that", "method", "function", "class", "alias", "and", "which"})
_LONGEST_READ = 2000


@dataclass(frozen=True)
class NameHint:
    """What an error says about a name, or about the value of an option."""

    old: str
    """The name without its module or class. It is empty if the error only says what to use instead."""
    new: tuple[str, ...] = ()
    """The replacements that the error states, as it spells them: `np.inf`, `-np.inf`, `ME`."""
    suggested: tuple[str, ...] = ()
    """The replacements that it only guesses from the spelling."""
    owner: str = ""
    """What the error puts before the name: a class, a module or, for a keyword, the function."""
    is_missing: bool = False
    """It is one of Python's own errors for an unknown name, to which a traceback may add "Did you mean"."""


def find_name_hint(failure: Failure) -> NameHint | None:
    """Return the hint in the failure, or in an error that led to it. One that states a replacement is preferred."""
    if failure.kind in ("AssertionError", "Failed"):
        return None  # it quotes the values that a test compared, which may be such messages
    messages = [failure.message, *(cause.partition(": ")[2] for cause in failure.causes)]
    hints = list(filter(None, map(read_name_hint, messages)))
    return next((hint for hint in hints if hint.new), hints[0] if hints else None)


def read_name_hint(message: str) -> NameHint | None:
    """Return what the message says about a name, or None if it neither misses one nor names a replacement."""
    message = message[:_LONGEST_READ].replace("\\'", "'")
    missing = _MISSING.search(message)
    spelt = _group(missing) or next((_bare(m[1]) for p in _OLD if (m := p.search(message)) and _is_name(m[1])), "")
    owner, _, old = spelt.rpartition(".")
    new = _read_replacements(message, old)
    meant = tuple(_bare(term) for term in _MEANT.findall(message)[:1])
    if missing:
        return NameHint(old, new, meant, _group(_OWNER.search(message) or _CALLEE.search(message)), is_missing=True)
    return NameHint(old, new or meant, owner=owner) if new or (meant and old) else None


def tells_of_removal(message: str) -> bool:
    """Return whether a library says that it has given a name up, and not only that it has no such name."""
    return re.search(rf"\b(?:is|was|been) (?:now )?(?:{_GONE})\b", message) is not None


def _read_replacements(message: str, old: str) -> tuple[str, ...]:
    if old and (home := _NEW_HOME.search(message)):
        return (f"{_bare(_group(home)).replace('-', '_')}.{old}",)
    terms = re.findall(_TERM, found[1].replace(" or ", " ")) if (found := _NEW.search(message)) else []
    return tuple(text for text in map(_bare, filter(_is_name, terms)) if _VALUE.fullmatch(text))


def _is_name(term: str) -> bool:
    return term.lower() not in _NO_NAMES


def _bare(term: str) -> str:
    """Return a term without its quotes, and without the marks of a call, a keyword or a decorator.

    Of `DataFrame.bfill/Series.bfill`, the first is taken.
    """
    return term.partition("/")[0].strip("`'\"").lstrip("@.").removesuffix("()").removesuffix("=").replace(":", ".")


def _group(match: re.Match[str] | None) -> str:
    return next(filter(None, match.groups()), "") if match else ""
