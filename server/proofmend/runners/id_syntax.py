"""Finds the name of a test in what people paste: a line of pytest's or unittest's report, a traceback, a CI log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from proofmend.core.pasted import COLOUR_CODE, LOG_PREFIX

_STATUS = r"(?:FAILED|ERROR|PASSED|SKIPPED|XFAIL|XPASS|RERUN|SUB(?:FAIL|PASS|SKIP)[A-Z]*)"
_FILE = r"(?:[A-Za-z]:|https?:)?[^:]+?"
_NODE = rf"(?P<name>{_FILE}(?:::.+?|\.py(?: - .*)?))"
_WHOLE_NODE = rf"(?P<name>{_FILE}::[^[]+?(?:\[.*\])?)"
_MARGIN = re.compile(rf"^\ufeff?(?:{LOG_PREFIX})?(?:\s|>|[-*$] |\d+\. |#\d+ [\d.]+ |##\[\w+\])*")
_QUOTED = re.compile(r"""(`+|\*\*|["'\u2018\u201c])(.+?)(?:\1|[\u2019\u201d])[,.]?""")
_RULE = re.compile(r"(?:```|~~~)\w*|[-=_!]{3,}(?: .* [-=!]{3,})?|\d+ (?:failed|passed|errors?)\b.*")
_REPORT_LINES = [
    re.compile(pattern)
    for pattern in (
        # unittest names the function, and then its class; since Python 3.11 with the function again.
        r"(?:(?:FAIL|ERROR): )?(?P<function>\w+) \((?P<name>[\w.]+)\)(?: .*)?",
        r"(?:ERROR: )?(?P<function>[\w.]+) \((?P<name>unittest\.loader\._FailedTest[\w.]*)\)(?: .*)?",
        r"_+ (?:ERROR (?:at \w+ of|collecting) )?(?P<name>.+?) _+",
        # pytest's summary, and xdist's progress. A subtest's description follows the status.
        rf"(?:(?:(?!::).)*?\s)??{_STATUS}(?: ?\[.*?\])??(?: ?\(.*?\))? +(?![\[( ])(?:collecting )?{_NODE}",
        rf"{_WHOLE_NODE}(?: <- \S+)? +{_STATUS}(?:\[.*?\])?(?: ?\(.*\))?(?: *\[ *[\d/%]+\])?",
        rf"[\d.]+s (?:call|setup|teardown) +{_NODE}",
    )
]
_OTHER_LINES = [
    re.compile(pattern)
    for pattern in (
        r'(?:E +)?File "(?P<name>.+)", line (?P<line>\d+)(?:, in (?P<function>\S+))?',
        rf"(?P<name>{_FILE})(?::|#L)(?P<line>\d+)(?:[-:]L?\d+)?(?:: in (?P<function>\S+)|:.*)?",
        r"(?:python[\d.]* -m )?(?:pytest|unittest)(?: -[a-z]+)* (?P<name>[^-].*)",
        r"(?:python[\d.]* )?(?:\S*manage\.py test|\S*runtests\.py|django-admin test|-m django test)"
        r"(?: -\S+)* (?P<name>[^-\s]\S*)(?: -.*)?",
        r"(?:(?:async )?def |class )?(?P<name>[\w.]+)\(.*\)(?: -> None)?:?",
    )
]
_ONE_LINE = re.compile(r'\S+(?: - .*|\[[^]]* [^]]*\]|:\d+: .*)|File ".+", line .*')
"""The other forms that have spaces, and cannot be a list of names."""
_MESSAGE = re.compile(r"assert\b|[\w.]+(?::|$)|\[XPASS")
"""The start of what pytest writes after the id of a failed test."""


@dataclass(frozen=True)
class Mention:
    """What one line says about a test."""

    name: str
    """A node id, a path, or a dotted or bare name."""
    line: int | None = None
    """A line in the file that `name` is the path of."""
    function: str = ""
    """The function that a traceback says the line is in."""


def split_mentions(texts: Sequence[str]) -> list[str]:
    """Return one text for each test, from texts that may be several lines, or the words of one line."""
    words = " ".join(texts)
    if len(texts) > 1 and words.split() == list(texts):  # the shell has split a line that was not quoted
        if re.fullmatch(_STATUS, texts[0]):
            return re.split(r" (?=(?:FAILED|ERROR) )", words)
        if _match([*_REPORT_LINES, _ONE_LINE], _unwrap(words)):
            return [words]
    return [line for text in texts for line in _split_lines(text)]


def _split_lines(text: str) -> list[str]:
    lines = [line for line in re.split(r"[\r\n]+", text) if _unwrap(line) and not _RULE.fullmatch(_unwrap(line))]
    if len(lines) < 2 or not any(_match(_REPORT_LINES, _unwrap(line)) for line in lines):
        return lines or [text]
    # In a report, the other lines are source and output. A heading only repeats a name that the summary has in full.
    reported = [line for line in lines if _match(_REPORT_LINES, _unwrap(line)) or re.match(r"\S+\.py::", _unwrap(line))]
    return [line for line in reported if not _unwrap(line).startswith("_")] or reported


def parse_mention(text: str) -> Mention:
    """Return what a line says about a test. A line in no known form is taken as a name."""
    text = _unwrap(text)
    found = _match([*_REPORT_LINES, *_OTHER_LINES], text)
    fields = found.groupdict() if found else {"name": text}
    name, function = _drop_message(_unwrap(fields["name"])), fields.get("function") or ""
    if line := fields.get("line"):
        return Mention(name, int(line[:9]), function)
    name = re.sub(r"^([^:[]+\.py):(?=\w)", r"\1::", name.removeprefix("__main__."))
    is_named = function.startswith(("setUp", "tearDown")) or f".{name}".endswith(f".{function}")
    if "._FailedTest" in name:  # unittest's stand-in for a module that it cannot import
        return Mention(function)
    return Mention(f"{name}.{function}" if function and not is_named else name)


def is_bare_name(name: str, file: str) -> bool:
    """Return whether what follows a file's `::` is only a test's name, with nothing pasted after it."""
    if not file.endswith(".py"):  # a plug-in names the tests of other files as it likes
        return name == name.rstrip() and not _match(_REPORT_LINES, f"x::{name}")
    is_shaped = re.fullmatch(r"[\w.:-]*(?:\[[^\n]*\])?", name)
    return bool(is_shaped) and parse_mention(text := f"x.py::{name}") == Mention(text)


def _match(patterns: list[re.Pattern[str]], text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)


def _unwrap(text: str) -> str:
    text = _MARGIN.sub("", re.sub(COLOUR_CODE, "", text)).rstrip().removesuffix(",")
    return _unwrap(quoted[2]) if (quoted := _QUOTED.fullmatch(text)) else text


def _drop_message(name: str) -> str:
    """Return an id without the ` - message` after it. Its parameters may hold ` - ` and brackets as well."""
    head, _, _ = name.partition(" - ")
    if "[" not in head.partition("::")[2] and not re.match(r"[\w.]+\[", head):
        return head if re.search(r"\.py$|\.py::", head) else name
    ends = [found.start() + 1 for found in re.finditer(r"\] - ", name)]
    likely = [end for end in ends if _MESSAGE.match(name, end + len(" - "))]
    return name[: next(iter(likely or ([] if name.endswith("]") else ends)), None)]
