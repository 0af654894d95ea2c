"""A unittest test in the shape in which the probe knows pytest's: with an id, a place and a function."""

from __future__ import annotations

import inspect
import unittest
from pathlib import Path
from typing import Any

from ..records import TestId


class Item:
    """One test of the suite. Unlike a `TestCase`, it can be run any number of times."""

    def __init__(self, case: unittest.TestCase, path: Path, session: Any) -> None:
        self.path, self.session, self.config = path, session, session.config
        self.cls = self.parent = type(case)
        self.nodeid = TestId.of(path.name, name_of(case))
        self.name = TestId(self.nodeid).last_part
        self.function = inspect.getattr_static(self.cls, getattr(case, "_testMethodName", ""), None)
        self._case: unittest.TestCase | None = case
        self._attributes = dict(vars(case))

    @property
    def location(self) -> tuple[str, int | None, str]:
        """The test's file, its line counted from 0 if it is defined there, and its name."""
        code = getattr(inspect.unwrap(self.function), "__code__", None) if inspect.isfunction(self.function) else None
        is_here = code is not None and code.co_filename == str(self.path)
        return str(self.path), code.co_firstlineno - 1 if code and is_here else None, self.name

    def take_case(self) -> unittest.TestCase:
        """Return the loader's own instance the first time, and after that a copy of it as it was then."""
        case, self._case = self._case, None
        if case is None:
            case = object.__new__(self.cls)
            vars(case).update(self._attributes)
        return case


def name_of(case: unittest.TestCase) -> str:
    """Return the part of a test's id that follows its file. A doctest keeps its dotted name, as in pytest."""
    kind, method, own = type(case), getattr(case, "_testMethodName", "runTest"), case.id()
    if kind.__module__ in ("doctest", "unittest.case"):
        return own
    name = TestId.join_parts(*kind.__qualname__.rpartition("<locals>.")[2].split("."), method)
    # A library that runs one method with several inputs adds them to the id.
    _, found, parameters = own.partition(f"{kind.__qualname__}.{method}")
    return f"{name}[{parameters.strip(' ()[]')}]" if found and parameters else name
