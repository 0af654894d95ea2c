"""The records that pass between Proofmend and the probe: one request in, and a line of JSON for each record out.

Paths and test ids are relative to the project. Files outside it have absolute paths. All have forward slashes.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Callable, Literal

from .behaviour.records import COMPARISON_RECORDS, Comparison

REQUEST_VARIABLE = "PROOFMEND_PROBE"
EVERYTHING = "."
HANG = "Hang"
"""The kind of failure of whatever ran for longer than the time limit."""
TEMPLATE_ENGINE = "<template engine>"
"""In a trace, this reader of a data file stands for Jinja and the like."""

Outcome = Literal["passed", "failed", "skipped"]
Phase = Literal["collect", "setup", "call", "teardown", "crash"]
Handover = Literal["", "as-asked", "for-time"]
"""Why tests were left for pytest-xdist: the user's options ask for it, or they would not fit the budget."""
SwitchedOff = Literal["workers", "shuffling", "coverage-threshold", "stop-at-collection-error"]
"""Something that the user's own run has, and that the probe's has not."""
Limit = Literal["time", "steps", "hot", "replaced", "lines", "values"]
"""What kept a trace from being whole.

At `time`, `steps` and `hot` it ended early, and at `replaced` its trace function was taken away. After `lines` it may
lack lines of the functions that ran most, and after `values` it lacks later calls and branches.
"""
LeakKind = Literal["folder", "variable", "file", "global", "fixture", "library"]
Place = tuple[str, Sequence[int]]
"""A file and some of its lines. It is reached when one of those runs, or when the file is opened as data."""

_SEPARATOR = re.compile(r"::|[\[/]")


def covers(selector: str, test: str) -> bool:
    """Return whether `test` is `selector`, or a test in that folder, file, class or parametrised function."""
    if selector in (EVERYTHING, test):
        return True
    return test.startswith(selector) and test[len(selector) :].startswith(("::", "[", "/"))


def matcher(selectors: Iterable[str]) -> Callable[[str], bool]:
    """Return a function that says whether any of the selectors `covers` a test. It is quick however many they are."""
    known = set(selectors)
    if not known or EVERYTHING in known:
        return lambda test: bool(known)
    return lambda test: test in known or any(test[: found.start()] in known for found in _SEPARATOR.finditer(test))


class TestId(str):
    """A pytest node id such as `tests/test_cart.py::TestCart::test_total[empty]`, or the path of a file or folder.

    It is a string, so it is stored, sent and compared as one. Only this class knows how the parts are joined.
    """

    __slots__ = ()

    @classmethod
    def of(cls, file: str, name: str) -> TestId:
        return cls(cls.join_parts(file, name) if name else file)

    @staticmethod
    def join_parts(*parts: str) -> str:
        return "::".join(parts)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: object) -> dict[str, object]:
        """Let pydantic read a string of the report as an id. The probe itself never imports pydantic."""
        return {"type": "function-after", "function": {"type": "no-info", "function": cls}, "schema": {"type": "str"}}

    @property
    def is_path(self) -> bool:
        """Whether this is a whole file or folder."""
        return "::" not in self

    @property
    def has_parameters(self) -> bool:
        return "[" in (self.name or self.last_part)

    @property
    def last_part(self) -> str:
        """The end of the id, such as `test_total[empty]`, or of the path, such as `test_cart.py`."""
        return self.rpartition("/" if self.is_path else "::")[2]

    @property
    def file(self) -> str:
        return self.partition("::")[0]

    @property
    def name(self) -> str:
        """All that follows the file, such as `TestCart::test_total[empty]`. It is empty for a file or folder."""
        return self.partition("::")[2]

    @property
    def function(self) -> TestId:
        """This id without its parameters."""
        return TestId.of(self.file, self.name.partition("[")[0])

    @property
    def name_parts(self) -> list[str]:
        """The names of its classes and its function, such as `["TestCart", "test_total"]`."""
        return self.function.name.split("::") if self.name else []


def file_of(test: str) -> str:
    return TestId(test).file


@dataclass(frozen=True)
class FunctionPatch:
    """New source for the function whose code starts at `line`, decorators included."""

    file: str
    line: int
    classes: list[str]
    source: str


@dataclass(frozen=True)
class Conditions:
    """The things that differ from run to run by chance, and can be chosen. None leaves one as it comes."""

    hash_seed: int | None = None
    random_seed: int | None = None
    clock: float | None = None
    """The time at which the first test begins, in seconds since 1970."""


@dataclass(frozen=True)
class LeakSearch:
    """A request to report what the earlier tests have left changed when `test` begins, and to undo those named."""

    test: str
    restore: Sequence[str] = ()


@dataclass(frozen=True)
class ForkedRuns:
    """A request to run the selected tests in a fork for each entry of `swaps`. An entry of None changes nothing."""

    swaps: list[FunctionPatch | None]
    each_seconds: float
    total_seconds: float
    stop_at_failure: bool = False
    conditions: list[Conditions] = field(default_factory=list)
    """Those of each fork, if they are to differ. A fork cannot have a hash seed of its own."""
    total_cpu_seconds: float = math.inf
    """A further limit, on the processor time that the forks use. A busy machine does not bring it nearer."""


@dataclass(frozen=True)
class Logpoint:
    """A request to evaluate expressions just before the statement at `line` runs."""

    file: str
    line: int
    last_line: int
    expressions: list[str]
    hits: list[int]
    """Which arrivals at the line to report, counted from 1 among those where the `condition` holds."""
    condition: str = ""


@dataclass(frozen=True)
class RunRequest:
    """The instructions for one pytest process: which tests to run, and what to trace. They keep pytest's order."""

    collect: list[str] = field(default_factory=list)
    """The files and folders to collect. Empty means whatever the user's own `pytest` would collect."""
    select: Sequence[str] = field(default_factory=lambda: [EVERYTHING])
    skip: Sequence[str] = field(default_factory=list)
    until: list[str] | None = None
    """No test runs after the last of these."""
    before: dict[str, list[str]] = field(default_factory=dict)
    """For a test, those that run ahead of it only for what they leave behind, and are not reported."""
    conditions: Conditions | None = None
    leak_search: LeakSearch | None = None
    budget: float | None = None
    spent: float = 0
    """The seconds of the budget that earlier processes have used."""
    limits_collection: bool = False
    """The budget counts from the start, and files may be left uncollected."""
    essential: list[str] = field(default_factory=list)
    """The tests and files that run whatever the budget."""
    nearest: list[list[str]] = field(default_factory=list)
    """The files that have the next claim on the budget, in groups from the most important to the least."""
    reaching: dict[str, float] = field(default_factory=dict)
    """The tests whose claim comes before that of `nearest`, each with the seconds to keep for it."""
    unrelated: Sequence[str] = field(default_factory=list)
    """The tests that have the last claim."""
    targets: list[str] = field(default_factory=list)
    """If all of these fail, the budget ends soon after."""
    trace: Sequence[str] = field(default_factory=list)
    """The tests whose executed lines are reported."""
    traces_calls: bool = False
    """Their calls and arcs are reported too."""
    stops_when_hot: bool = False
    """If only one test runs, its trace may end once it is slow and repeats itself. A closer one is to follow."""
    watch: dict[str, list[int]] | None = None
    """Trace only these files."""
    awaited: list[Place] = field(default_factory=list)
    """The places that the trace is to find. A long test is traced no further once it has reached them all."""
    stops_when_reached: bool = False
    """Stop as soon as passing tests have reached all the awaited places."""
    trace_imports: bool = False
    """Trace start-up and collection too, which is slow on a large suite."""
    records_reach: bool = False
    """Report which of the project's functions the tests call. This is for runs that trace nothing."""
    capture_operands: bool = False
    """Report both sides of a failed comparison whole."""
    focus_test: str = ""
    """Run this test first and then those most like it. The first few have their calls and arcs traced too."""
    skips_focus_test: bool = False
    """Run only those like it."""
    neighbour_steps: int = 0
    """The work, in the tracer's steps, that the tests after the focus test may do together."""
    logpoint: Logpoint | None = None
    forked_runs: ForkedRuns | None = None
    comparison: Comparison | None = None
    may_switch_to_xdist: bool = False
    """The tests that are not essential may be left for a parallel run."""
    leaves_rest: bool = False
    """The tests that are not selected are still to run, and count as left for a parallel run if there can be one."""
    parallel: bool = False
    timeout: float = math.inf
    """The seconds that one test may take. The runner lowers this to the user's setting."""
    arguments: Sequence[str] = ()
    """The user's own arguments to pytest, which are all that the tests find in `sys.argv`."""
    root: str = ""
    report: str = ""

    @property
    def only_lists(self) -> bool:
        """Whether tests are collected, and none is run."""
        return not self.select or self.until == []


@dataclass(frozen=True)
class Frame:
    """One entry of a traceback, with the values of its variables as text."""

    file: str
    line: int
    function: str
    values: dict[str, str] = field(default_factory=dict)
    left_out: int = 0
    """The number of the project's frames just before this one that a long traceback has lost."""

    @property
    def in_project(self) -> bool:
        return not (os.path.isabs(self.file) or self.file.startswith("<"))


@dataclass(frozen=True)
class FailedChild:
    """A process that a test started, and that ended with an error."""

    command: str
    status: int
    stderr: str = ""
    frames: list[Frame] = field(default_factory=list)
    """The last traceback in its stderr, with the outermost frame first."""


@dataclass(frozen=True)
class Failure:
    """Why a test, or the collection of a file, failed."""

    phase: Phase
    kind: str
    message: str
    frames: list[Frame] = field(default_factory=list)
    """The traceback, with the outermost frame first."""
    causes: list[str] = field(default_factory=list)
    """The exceptions that led to this one, as `Kind: message`."""
    compared: list[str] = field(default_factory=list)
    """The two sides of a failed comparison, which pytest's message may have shortened."""
    sides: list[str] = field(default_factory=list)
    """The two sides as source code, if that was asked for and they are plain data."""
    sides_at: Frame | None = None
    """Where the project compared them. `frames` may go on into an exception that was being handled."""
    addresses: list[str] = field(default_factory=list)
    """What the libraries in the traceback were connecting to, as Python would write it."""
    missing_module: str | None = None
    attributes: list[str] = field(default_factory=list)
    """The attributes of the object or module that lacked the one asked for."""
    output: str = ""
    children: list[FailedChild] = field(default_factory=list)

    @property
    def frames_with_child(self) -> list[Frame]:
        """The traceback, as if the last child that failed in the project's code had been called from its end."""
        inner = [child.frames for child in self.children if any(frame.in_project for frame in child.frames)]
        return [*(frame for frame in self.frames if frame.in_project), *inner[-1]] if inner else self.frames

    @property
    def headline(self) -> str:
        first = self.message.strip().partition("\n")[0]
        return f"{self.kind}: {first}" if first else self.kind


@dataclass(frozen=True)
class Skip:
    """Why a test or a file was skipped, and where that was decided."""

    reason: str
    file: str = ""
    line: int = 0
    is_expected_failure: bool = False
    """The test did run, and failed as its `xfail` mark says."""


@dataclass
class TracedCall:
    """One call of a function, with its arguments and result as text. `began` and `ended` count the trace's steps."""

    line: int
    """Where the function's code starts."""
    name: str
    began: int
    arguments: dict[str, str]
    ended: int = 0
    ending: Literal["", "returned", "yielded", "raised"] = ""
    result: str = ""


@dataclass(frozen=True)
class LogpointHit:
    """The values of a logpoint's expressions at one arrival at its line."""

    hit: int
    called_from: str
    values: list[str]
    is_in_child: bool = False
    """It was in a child process, which counts its own hits."""


@dataclass(frozen=True)
class Trace:
    """What the project's code did during one test, or during start-up and collection."""

    lines: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    """By file: each line that ran, with its place in time when it last did. Django and Jinja templates count too.

    If the request has `watch`, -N is there too once a function or lambda that starts on line N has been called.
    """
    opened: dict[str, list[str]] = field(default_factory=dict)
    """By data file: the project's files whose code read it. An empty name stands for a plugin or a library."""
    spawned: bool = False
    """It started a process that was not traced, such as a shell or `python -I`. Other children are in the trace."""
    calls: dict[str, list[TracedCall]] = field(default_factory=dict)
    arcs: dict[str, list[tuple[int, int, int, int]]] = field(default_factory=dict)
    """By file: a line, the next, how often, and when first. 0 stands for outside the function."""
    answers: list[LogpointHit] = field(default_factory=list)
    hits: int = 0
    """How often the logpoint's line has been reached in this process so far."""
    opened_earlier: list[str] = field(default_factory=list)
    """Those of `opened` that the test did not open itself: they were read at import, or seem to come from a cache."""
    scripts: list[str] = field(default_factory=list)
    """The files that ran as the main program of a child process."""
    loaded_again: list[str] = field(default_factory=list)
    """The files that ran in a new interpreter, which a patch in the test's own process does not reach."""
    limits: list[Limit] = field(default_factory=list)
    steps: int = 0
    """For a focus test's neighbour, its work: the project's lines that ran, and the calls of any Python function."""
    cpu_seconds: float = 0
    """With `stops_when_hot`, the processor time that the test used while no trace function slowed it."""

    @property
    def is_close(self) -> bool:
        """Whether calls and arcs were recorded too."""
        return bool(self.arcs)

    @property
    def is_partial(self) -> bool:
        """Whether lines may have run that are not in the trace."""
        return any(limit != "values" for limit in self.limits)

    def find_unreached(self, places: Iterable[Place]) -> list[Place]:
        ran = {file: {line for line, _ in lines} for file, lines in self.lines.items()}
        return [
            (f, lines) for f, lines in places if ran.get(f, set()).isdisjoint(lines) and (lines or f not in self.opened)
        ]

    def reached(self, wanted: dict[str, list[int]]) -> set[str]:
        """Return the wanted files that were opened as data, or that ran one of their wanted lines."""
        ran = {file for file, lines in wanted.items() if not set(lines).isdisjoint(dict(self.lines.get(file, ())))}
        return ran | (wanted.keys() & self.opened.keys())

    def reaches(self, wanted: dict[str, list[int]]) -> bool:
        return bool(self.reached(wanted))


@dataclass(frozen=True)
class TestStarted:
    """A file is being collected, or a test run. If no result follows, this is what ended the process."""

    id: str


@dataclass(frozen=True)
class Collected:
    """The tests that pytest has collected, and those of them that it is about to run."""

    tests: list[str]
    selected: list[str]
    deselected: list[str]
    """The tests that the user's own options, such as `-m`, leave out."""
    trace: Trace | None = None
    uncollected: list[str] = field(default_factory=list)
    """The files that there was no time to load."""


@dataclass(frozen=True)
class CwdImport:
    """A module that was imported from the current folder, where only `python -m pytest` looks."""

    module: str
    otherwise: Literal["nothing", "installed-copy", "other-module"]
    """What the `pytest` command finds under that name."""
    during: str
    """The file or the test that imported it. It is empty for pytest's start-up."""


@dataclass(frozen=True)
class TestResult:
    """The result of a test, or of a file or folder that could not be collected."""

    id: TestId
    outcome: Outcome
    seconds: float = 0
    line: int | None = None
    failure: Failure | None = None
    trace: Trace | None = None
    skip: Skip | None = None
    subtests: dict[str, bool] = field(default_factory=dict)
    """For a failed test, whether each of its subtests passed. The empty name stands for the rest of the test."""

    @property
    def is_skipped(self) -> bool:
        """Whether it did not run. An expected failure has the outcome `skipped` too, but it ran."""
        return self.outcome == "skipped" and not (self.skip and self.skip.is_expected_failure)

    @property
    def why(self) -> str:
        """The error of a failure in one line, or the reason for a skip."""
        return self.failure.headline if self.failure else self.skip.reason if self.skip else ""

    @property
    def is_load_timeout(self) -> bool:
        """Whether pytest's start-up, or the import of a file, took longer than the time limit."""
        return self.id.is_path and self.failure is not None and self.failure.kind == HANG


@dataclass(frozen=True)
class Reach:
    """The project's functions that some consecutive tests of one file called, themselves or in their fixtures."""

    tests: list[str]
    """This is empty for the calls that were made before the first test."""
    functions: dict[str, list[str]]
    """By file, the plain names of the functions. `<module>` stands for an import during the tests."""
    is_whole: bool
    """False if more may have been called: in a child process, or where the recording had stopped."""


@dataclass(frozen=True)
class ForkResult:
    """The outcome of one fork of `ForkedRuns`. `index` is its place in `swaps`."""

    index: int
    passed: list[str]
    failed: list[str]
    """This includes a test that hung or crashed. Tests in neither list were skipped or not reached."""
    swapped: bool = True
    """False when the function could not be replaced in the running process, so nothing ran."""


@dataclass(frozen=True)
class Leak:
    """A piece of state that earlier tests have left changed, with its two values as text."""

    name: str
    kind: LeakKind
    before: str
    after: str


@dataclass(frozen=True)
class SessionEnded:
    """The last record of a pytest process."""

    modules: list[str]
    """The files of everything that was imported, but for the standard library."""
    handed_over: Handover = ""
    switched_off: list[SwitchedOff] = field(default_factory=list)
    has_threads: bool = False
    """A thread that Python waits for at exit is still running."""


RECORDS = (TestStarted, Collected, CwdImport, TestResult, Reach, ForkResult, Leak, SessionEnded, *COMPARISON_RECORDS)
