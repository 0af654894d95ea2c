"""Reads the probe's report while pytest is still writing it."""

import os
import time
from dataclasses import replace
from functools import cache
from typing import Any, BinaryIO

from pydantic import TypeAdapter, ValidationError

from proofmend.core.events import Emit, Progress
from proofmend.core.secrets import Redactor
from proofmend.probe.records import RECORDS, Collected, Leak, RunRequest, SessionEnded, TestResult, TestStarted
from proofmend.probe.unittests.records import SET_UP_LIMITS, UNITTEST_RECORDS, FilesLoaded, NoSuiteRun, SuiteBypassed
from proofmend.runners.run import TestRun

_KINDS = {kind.__name__.encode(): kind for kind in (*RECORDS, *UNITTEST_RECORDS)}
_GRACE_SECONDS = 5
_EXIT_SECONDS = 2
_MOST_BYTES = 512 * 2**20


@cache
def _make_adapter(kind: bytes) -> TypeAdapter[Any]:
    return TypeAdapter(_KINDS[kind])


class ReportReader:
    """Reads the records of one pytest process into a `TestRun`, with secrets redacted, and notices when it hangs."""

    def __init__(self, file: BinaryIO, request: RunRequest, run: TestRun, redact: Redactor, emit: Emit) -> None:
        self.pending: TestStarted | None = None
        """The test or file that has begun and not ended. Once the process is gone, this is what ended it."""
        self.collected = False
        self.ended = False
        self.timed_out = False
        self.has_failures = False
        self.has_threads = False
        self.ran_no_suite = False
        self._is_setting_up = False
        self._file = file
        self._request = request
        self._run = run
        self._redact = redact
        self._emit = emit
        self._unfinished_line = b""
        self._last_record_at = time.monotonic()

    def read(self) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self._file.read(self._unread())).split(b"\n")
        for line in lines:
            kind, _, body = line.partition(b" ")
            try:
                record = _make_adapter(kind).validate_json(body)
            except (KeyError, ValidationError):
                continue  # a test wrote to a descriptor that was not its own
            self._last_record_at = time.monotonic()
            self._is_setting_up = isinstance(record, FilesLoaded)
            if isinstance(record, TestStarted):
                self.pending = record
                continue
            self.collected |= isinstance(record, Collected)
            self.ended |= isinstance(record, SessionEnded) and not self._request.parallel  # each worker says so
            self.has_threads |= isinstance(record, SessionEnded) and record.has_threads
            self.has_failures |= isinstance(record, TestResult) and record.outcome == "failed"
            if isinstance(record, (Collected, TestResult, FilesLoaded)):
                self.pending = None
            if isinstance(record, SuiteBypassed):
                note = f"the tests ran without the `run` method of their suite, {self._redact(record.name)}"
                self._run.notes[f"{note}, so the project's own command may get other results"] = None
            if isinstance(record, UNITTEST_RECORDS):
                self.ran_no_suite |= isinstance(record, NoSuiteRun)
                continue
            if isinstance(record, TestResult) and record.failure:
                record = replace(record, failure=self._redact.within(record.failure))
            if isinstance(record, TestResult) and (record.skip or record.subtests):
                subtests = {self._redact(name): passed for name, passed in record.subtests.items()}
                record = replace(record, skip=self._redact.within(record.skip), subtests=subtests)
            if isinstance(record, Leak):
                record = self._redact.within(record)
            trace = record.trace if isinstance(record, (TestResult, Collected)) else None
            if trace and (trace.calls or trace.answers):
                calls, answers = self._redact.within((trace.calls, trace.answers))
                record = replace(record, trace=replace(trace, calls=calls, answers=answers))
            self._run.add(record)

    def _unread(self) -> int:
        return max(0, min(os.fstat(self._file.fileno()).st_size, _MOST_BYTES + 1) - self._file.tell())

    def watch(self) -> str | None:
        """Read on, and return why the process must be stopped, if it must. The probe interrupts most hangs itself."""
        self.read()
        run, request = self._run, self._request
        if request.forked_runs and any(request.forked_runs.swaps):
            self._emit(Progress(len(run.tried), len(request.forked_runs.swaps)))
        elif request.forked_runs is None and len(run.selected) > 1:
            self._emit(Progress(run.finished, len(run.selected)))
        if self._file.tell() > _MOST_BYTES:
            return "was stopped for writing too large a report"
        silence = time.monotonic() - self._last_record_at
        if self.ended and silence > _EXIT_SECONDS:
            return "was kept from exiting by a thread or a child"
        patience = request.timeout * (len(run.selected) if request.forked_runs and self.collected else 1)
        if silence > patience * (SET_UP_LIMITS if self._is_setting_up else 1) + _GRACE_SECONDS:
            self.timed_out = True
            return f"was still running after {request.timeout:g} s (the testTimeout setting)"
        return None
