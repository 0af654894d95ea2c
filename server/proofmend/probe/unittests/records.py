"""The further records in the report of a project's own test command."""

from __future__ import annotations

from dataclasses import dataclass

SET_UP_LIMITS = 5
"""How many of a test's time limits the command gets between loading and running. Migrations can take minutes."""


@dataclass(frozen=True)
class FilesLoaded:
    """The command has loaded its test files. If it ends before the next record, no file is to blame."""


@dataclass(frozen=True)
class SuiteBypassed:
    """The suite has a class with a `run` method of its own, which was not called."""

    name: str


@dataclass(frozen=True)
class NoSuiteRun:
    """The command ended without an error of its own, and never started a unittest suite in this process."""


UNITTEST_RECORDS = (FilesLoaded, SuiteBypassed, NoSuiteRun)
