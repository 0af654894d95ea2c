"""Joins what a test's child processes did to the test's own trace and failure."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from json import dumps
from pathlib import Path
from shutil import rmtree

from ..failures import describe_child
from ..project_files import ProjectFiles
from ..records import FailedChild, RunRequest, Trace
from ..system import Real
from ..tracer import CallTracer, Tracer
from . import reporting, startup
from .folder import SETTINGS, STATE, STDERR, SharedFolder
from .launches import Launch
from .merging import ChildLog, merge_traces

_STEPS_TO_START = 100_000
"""Starting a process takes about as long as this many of the tracer's steps."""
_MOST_FAILED = 3
_KILLED = (-9, -15)


class Children:
    """Follows the processes that tests start. Call `begin` and `join` around each trace."""

    def __init__(self, request: RunRequest, project: ProjectFiles, seconds: float) -> None:
        self.files: set[str] = set()
        """The project's files that have run in any child."""
        self._project = project
        self._folder = _make_folder({**vars(request), "seconds": seconds})
        self._launches: list[tuple[Launch, int]] = []
        """The test's own, each with the step of its trace at which it was started."""
        self._logs: dict[int, ChildLog] = {}
        self._test_number, self._children_time = 0, 0.0
        launcher = reporting.Reporter(self._folder).launcher
        launcher.on_launch, launcher.keeps_stderr = self._note_launch, request.watch is None
        launcher.install()
        launcher.patch_subprocess(subprocess.Popen)

    def close(self) -> None:
        rmtree(self._folder.path, ignore_errors=True)

    def _note_launch(self, launch: Launch) -> None:
        self._launches.append((launch, Tracer.running.time if Tracer.running else 0))

    def begin(self, tracer: Tracer) -> None:
        self._test_number = (self._test_number + 1) % 256
        self._folder.write(STATE, bytes([self._test_number, isinstance(tracer, CallTracer)]), appends=False)
        self._folder.read_new_records()  # these are of no traced test
        self._launches, self._children_time = [], sum(Real.times()[2:4])

    def join(self, trace: Trace) -> Trace:
        """Return the trace with what has run in children since `begin`."""
        for launch, _ in self._launches:
            launch.refresh()
        self._logs = {pid: ChildLog(records) for pid, records in self._folder.read_new_records().items()}
        if not (self._logs or self._launches):  # compiled code may have started one
            return replace(trace, spawned=sum(Real.times()[2:4]) > self._children_time)
        self.files.update(file for log in self._logs.values() for file in log.modules | log.scripts)
        placed = sorted((self._find_place(pid), pid) for pid in self._logs)
        merged = merge_traces(trace, [(time, self._logs[pid]) for (time, _), pid in placed])
        steps = _STEPS_TO_START * len(self._launches) + sum(log.steps for log in self._logs.values())
        return replace(merged, spawned=self._has_untraced(), steps=trace.steps and trace.steps + steps)

    def _find_place(self, pid: int) -> tuple[int, int]:
        """Return when the test started this process or one above it, and how many it had started by then."""
        places = {launch.pid: (time, number) for number, (launch, time) in enumerate(self._launches) if launch.pid}
        ancestry = [pid]
        while ancestry[-1] in self._logs and (parent := self._logs[ancestry[-1]].parent) not in ancestry:
            ancestry.append(parent)
        last = self._launches[-1][1] if self._launches else sys.maxsize
        return next((places[each] for each in ancestry if each in places), (last, len(places)))

    def _has_untraced(self) -> bool:
        """Return whether a program was started that did not log. A shell counts, since it may start any others."""
        own = [launch for launch, _ in self._launches]
        programs = Counter(launch.pid for launch in own if not launch.handle)
        programs.update(pid for log in self._logs.values() for pid in log.launched)
        programs.subtract({pid: log.starts for pid, log in self._logs.items()})
        return bool(+programs) or any(launch.handle and launch.pid not in self._logs for launch in own)

    def list_failed(self) -> list[FailedChild]:
        """Return the last few children of the joined trace that ended with an error, but for those merely stopped."""
        ended = [launch for launch, _ in self._launches if launch.status]
        failed = [self._describe(launch) for launch in ended[-10 * _MOST_FAILED :]]
        kept = [child for child in failed if child.status not in _KILLED or child.frames]
        return [child for place, child in enumerate(kept) if child not in kept[place + 1 :]][-_MOST_FAILED:]

    def _describe(self, launch: Launch) -> FailedChild:
        # A shell or another wrapper has the Python process as its child.
        pids = (
            [launch.pid] if launch.pid in self._logs else [p for p, g in self._logs.items() if g.parent == launch.pid]
        )
        names = [launch.stderr_file] if launch.stderr_file else [f"{pid}{STDERR}" for pid in pids]
        copied = b"".join(map(self._folder.read, names)).decode(errors="replace")
        stderr = (copied or launch.stderr) if launch.is_merged else (launch.stderr or copied)
        child = describe_child(launch.command, launch.status or 0, stderr, self._project)
        values = {(frame.file, frame.line): frame for pid in pids for frame in self._logs[pid].error}
        return replace(child, frames=[values.get((each.file, each.line), each) for each in child.frames])


def _make_folder(settings: dict[str, object]) -> SharedFolder:
    known = tempfile.tempdir
    folder = SharedFolder(tempfile.mkdtemp(prefix="proofmend-children-"))
    tempfile.tempdir = known  # it is remembered at first use, and the project may still set TMPDIR
    probe_parent = str(Path(reporting.__file__).parents[reporting.__name__.count(".")])
    call = f"\n\nstart{(folder.path, probe_parent, reporting.__name__)!a}\n"
    folder.write("sitecustomize.py", Path(startup.__file__).read_bytes() + call.encode())
    wanted = {name: settings[name] for name in ("root", "watch", "logpoint", "seconds")}
    folder.write(SETTINGS, dumps(wanted, default=vars).encode())
    folder.write(STATE, bytes(2))
    return folder
