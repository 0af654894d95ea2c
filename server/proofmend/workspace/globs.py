"""Matches paths against a glob: `.gitignore` syntax, with braces, lists and `!` for negation."""

import re

from pathspec import GitIgnoreSpec

from proofmend.core.braces import expand_braces
from proofmend.core.errors import SetupError

_LONGEST = 2000
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[[!^]?\]?[^\]]*\]")
_EXTENDED = re.compile(r"[!@+*?]\(.*\)|\(.*\|.*\)")
_EXAMPLES = "Examples: *.py, src/**/*.{py,pyi}, !tests/, or `*.py !test_*`."


class Glob:
    """A path matches if it fits any plain pattern, or there is none, and it fits no negated one."""

    def __init__(self, text: str) -> None:
        _check(text)
        patterns = _expand(text)
        self._wanted = _compile(text, [each for each in patterns if not each.startswith("!")] or ["*"])
        self._unwanted = _compile(text, [each[1:] for each in patterns if each.startswith("!")])

    def matches(self, *spellings: str) -> bool:
        """Return whether a file matches. The model may mean its path from the root, or from the folder it named."""
        return any(map(self._wanted.match_file, spellings)) and not any(map(self._unwanted.match_file, spellings))


def _check(text: str) -> None:
    """Refuse what would be taken as plain characters, and so would match nothing."""
    if len(text) > _LONGEST:
        raise SetupError("bad-arguments", f"A glob can have at most {_LONGEST:,} characters.")
    bare = _ESCAPE_OR_CLASS.sub("x", text)
    if "[" in bare:
        raise _invalid(text, "a [ is not closed")
    if "\\" in bare:
        raise _invalid(text, "it ends in a backslash")
    if _EXTENDED.search(bare):
        raise _invalid(text, "patterns in parentheses are not supported")
    while (reduced := re.sub(r"\{[^{}]*\}", "", bare)) != bare:
        bare = reduced
    if "{" in bare or "}" in bare:
        raise _invalid(text, "its braces do not match")


def _expand(text: str) -> list[str]:
    """Return the single patterns. Commas part them, and so does a space before one that is plainly a pattern."""
    listed = re.sub(r"\s*,\s*|\s+(?=!|\*)", ",", text.strip())
    try:
        patterns = expand_braces(f"{{{listed},}}")
    except ValueError as error:
        raise _invalid(text, str(error)) from None
    # Braces with no comma in them are part of a template's file name, or else a list of one.
    return [*filter(None, patterns), *(re.sub("[{}]", "", each) for each in patterns if "{" in each)]


def _compile(text: str, patterns: list[str]) -> GitIgnoreSpec:
    if "" in patterns:
        raise _invalid(text, "nothing follows a !")
    lines = (re.sub(r"^(?=[#!])", r"\\", re.sub(r"^\./", "/", each)) for each in patterns)
    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        raise _invalid(text, "it cannot be parsed") from None


def _invalid(text: str, why: str) -> SetupError:
    return SetupError("bad-arguments", f"{text} is not a valid glob: {why}.", _EXAMPLES)
