"""Reads a message that holds a CI log, a test report or a traceback: which tests failed, and in which frames."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from proofmend.core.pasted import LOG_PREFIX

_LONGEST_LINE = 2000
# A copy may lose the escape character, or show it as a sign.
_ESCAPE = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]|(?:\^\[|\u241b|\ufffd|\\(?:x1b|033|u001b))?\[[0-9][0-9;]*[mK]")
_GITLAB_STREAM, _DOCKER_STEP = r"\d\d[OE][+ ]", r"#\d+ [\d.]+ "
_MARGIN = re.compile(
    rf"\ufeff?(?:> )*(?:{LOG_PREFIX} ?)?(?:{_GITLAB_STREAM}|{_DOCKER_STEP})?(?:##\[\w+\]|Error: (?=FAIL|ERROR))?"
)
_FAILED = r"(?:FAILED|ERROR|SUBFAIL[A-Z]*)"
_ID = r"[^\s:]*(?::[\\/][^\s:]*)?\.\w+::[^\s[]+"
_REPORTED = re.compile(
    rf"(?:.*\s)?[`'\"]?{_FAILED}(?: ?\[[^]]*\])?(?: ?\(.*?\))? +(?:{_ID}.*|(?:collecting )?\S+\.py(?: - .*| _+)?)"
    rf"|{_ID}(?:\[.*\])?(?: <- \S+)? +{_FAILED}\b.*"
    r"|(?:FAIL|ERROR): \w+ \([\w.]+\).*"
    r"|\w+ \([\w.]+\)(?: .*)? \.\.\. (?:FAIL|ERROR)"
)
_HEADING = re.compile(r"_+ (?:ERROR at \w+ of )?(?P<name>[A-Za-z_][\w.]*(?:\[.*\])?) _+")
_SECTION = re.compile(r"=+ (.+?) =+")
_PATH = r"(?:[A-Za-z]:)?[^\s:]+\.py"
_PYTHON_FRAME = re.compile(r'(?:E +|[|+] +)*File "(?P<path>[^"]+)", line (?P<line>\d{1,9})(?:, in (?P<function>\S+))?')
_PYTEST_FRAME = re.compile(rf"(?P<path>{_PATH}):(?P<line>\d{{1,9}}):(?: in (?P<function>\S+)| [\w.]+)?")
_PYTEST_ERROR = re.compile(r"E {3,}\S.*")


@dataclass(frozen=True)
class PastedFrame:
    """One entry of a pasted traceback. Its path may be another machine's."""

    path: str
    line: int
    function: str = ""
    code: str = ""
    """The line of source that the traceback shows, if it does."""


@dataclass(frozen=True)
class PastedHeading:
    """The heading of one of pytest's failures, which names the test but not its file."""

    name: str
    frames: tuple[PastedFrame, ...]


@dataclass(frozen=True)
class PastedLog:
    """What a message says has failed. It is false for a message that only talks about tests."""

    reported: tuple[str, ...] = ()
    """The lines that report a failed test, without what the log has added to them."""
    headings: tuple[PastedHeading, ...] = ()
    frames: tuple[PastedFrame, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.reported or self.headings or self.frames)


def read_pasted_log(text: str) -> PastedLog:
    lines = [_strip_margin(line[:_LONGEST_LINE]) for line in re.split(r"\r*\n|\r", text)]
    reported = [line for line in lines if ("FAIL" in line or "ERROR" in line) and _REPORTED.fullmatch(line)]
    frames, headings = list[PastedFrame](), list[PastedHeading]()
    for name, section in _split_sections(lines):
        has_error = any(map(_PYTEST_ERROR.fullmatch, section))
        own = tuple(_read_frames(section, has_error))
        frames += own
        if name and (own or has_error):
            headings.append(PastedHeading(name, own))
    return PastedLog(tuple(dict.fromkeys(reported)), tuple(headings), tuple(frames))


def _strip_margin(line: str) -> str:
    line = _ESCAPE.sub("", line).strip()
    margin = _MARGIN.match(line)
    return line[margin.end() if margin else 0 :].strip()


def _split_sections(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield the parts of a log, each with the test that heads it. What pytest prints for other reasons is left out."""
    name, section, is_wanted = "", list[str](), True
    for line in [*lines, "= end ="]:
        heading, title = _HEADING.fullmatch(line), _SECTION.fullmatch(line)
        if (heading and heading["name"].strip("_")) or title:
            if is_wanted:
                yield name, section
            name, section = heading["name"] if heading else "", []
            is_wanted = title[1] not in ("PASSES", "XFAILURES", "XPASSES", "warnings summary") if title else is_wanted
        else:
            section.append(line)


def _read_frames(lines: list[str], has_pytest_error: bool) -> Iterator[PastedFrame]:
    """Yield the frames. A linter's lines look like pytest's, so those count only beside pytest's `E` lines."""
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if found := _PYTHON_FRAME.fullmatch(line) or (_PYTEST_FRAME.fullmatch(line) if has_pytest_error else None):
            shows_code = found["function"] and not _PYTHON_FRAME.fullmatch(following)
            code = following.removeprefix("|").strip() if shows_code else ""
            yield PastedFrame(found["path"].replace("\\", "/"), int(found["line"]), found["function"] or "", code)
