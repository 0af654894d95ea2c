"""Runs tests under chosen `Conditions`, so that a flaky test does the same each time.

Only what the system would have supplied is replaced: its random bytes and its clock. A seed that the project sets, or a
clock that it freezes, still has its effect. So each run shows something that can happen to the user.
"""

from __future__ import annotations

import datetime
import gc
import os
import random
import sys
import time
from contextlib import suppress
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Callable

import pytest

from .records import Conditions, RunRequest
from .system import Real

_OWN_PACKAGES = ("_pytest", "pluggy", __name__.partition(".")[0])


class ConditionsPlugin:
    """Keeps a process under its conditions from pytest's start-up on. A fork can `switch` to others."""

    def __init__(self, request: RunRequest) -> None:
        conditions = request.conditions or Conditions()
        every = [conditions, *(request.forked_runs.conditions if request.forked_runs else ())]
        self._entropy = SeededEntropy() if any(each.random_seed is not None for each in every) else None
        shifts_clock = any(each.clock is not None for each in every) and sys.implementation.name == "cpython"
        self._clock: ShiftedClock | TimeMachineClock | None = None
        if shifts_clock:
            self._clock = TimeMachineClock() if find_spec("time_machine") else ShiftedClock()
        self.switch(conditions)
        self._reseed("start-up")

    def switch(self, conditions: Conditions) -> None:
        self._conditions, self._has_run_a_test = conditions, False
        if self._clock:
            self._clock.set(conditions.clock)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        """Start each test afresh, so that it does the same whichever others run, and however long start-up took."""
        if self._clock and not self._has_run_a_test:
            self._clock.set(self._conditions.clock)
        self._has_run_a_test = True
        self._reseed(nodeid)

    def _reseed(self, purpose: str) -> None:
        if self._entropy:
            seed = self._conditions.random_seed
            self._entropy.restart(None if seed is None else f"{seed} {purpose}")


class SeededEntropy:
    """Takes the place of the system's random bytes, from which `random`, `uuid`, `secrets` and NumPy all start."""

    def __init__(self) -> None:
        self._system_bytes, self._pid = os.urandom, Real.getpid()
        self._stream: random.Random | None = None
        self._seed_functions: dict[str, Callable[[int], None]] = {}
        """By module, the function that seeds its global generator, for as long as the project has not seeded that."""
        self._watched: set[str] = set()
        seed_generator = random.Random.seed

        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed_generator(generator, self._draw_seed() if a is None else a, version)

        def urandom(size: int) -> bytes:
            # A fork of the test's own must not repeat the bytes of its parent.
            is_seeded = self._stream is not None and Real.getpid() == self._pid and size > 0
            return self._stream.randbytes(size) if self._stream and is_seeded else self._system_bytes(size)

        self._urandom = urandom
        random.Random.seed = seed  # type: ignore[method-assign, assignment]
        _replace_everywhere({os.urandom: urandom})

    def restart(self, seed: str | None) -> None:
        """Begin a new stream of bytes, and seed the global generators from it. With no seed, it is the system's."""
        self._stream, self._pid = None if seed is None else random.Random(seed), Real.getpid()
        for name in ("random", "numpy.random"):
            if name in sys.modules and name not in self._watched:
                self._watch(name, sys.modules[name])
        for seed_global_generator in list(self._seed_functions.values()):
            seed_global_generator(self._draw_seed() % 2**32)

    def _draw_seed(self) -> int:
        return int.from_bytes(self._urandom(16), "big")

    def _watch(self, name: str, module: Any) -> None:
        """Notice when the project seeds this module's generator, which is then left alone."""
        self._watched.add(name)
        with suppress(AttributeError):  # NumPy may have been seeded before we first saw it
            if module.get_bit_generator().seed_seq is None:
                return
        original = self._seed_functions[name] = module.seed

        @wraps(original)
        def seed(*arguments: object, **options: object) -> None:
            self._seed_functions.pop(name, None)
            original(*arguments, **options)

        module.seed = seed


class ShiftedClock:
    """Moves the time of day that `time` and `datetime` report. It runs on from there, and timers are not affected."""

    def __init__(self) -> None:
        self._offset, self._real_time = 0.0, time.time
        real_time, real_ns, strftime, real_datetime = time.time, time.time_ns, time.strftime, datetime.datetime
        asctime, utc = time.asctime, datetime.timezone.utc

        def now() -> float:
            return real_time() + self._offset

        def by_default_now(convert: Callable[[float], Any]) -> Callable[..., Any]:
            return lambda seconds=None: convert(now() if seconds is None else seconds)

        local = by_default_now(time.localtime)
        replacements: dict[Any, Any] = {
            time.time: now,
            time.time_ns: lambda: real_ns() + round(self._offset * 1e9),
            time.localtime: local,
            time.gmtime: by_default_now(time.gmtime),
            time.ctime: by_default_now(time.ctime),
            time.asctime: lambda moment=None: asctime(local() if moment is None else moment),
            time.strftime: lambda pattern, moment=None: strftime(pattern, local() if moment is None else moment),
        }
        _replace_everywhere(replacements)
        self._originals = [
            _replace_class_method(real_datetime, "now", lambda cls, tz=None: cls.fromtimestamp(now(), tz)),
            _replace_class_method(
                real_datetime, "utcnow", lambda cls: cls.fromtimestamp(now(), utc).replace(tzinfo=None)
            ),
            _replace_class_method(datetime.date, "today", lambda cls: cls.fromtimestamp(now())),
        ]

    def set(self, moment: float | None) -> None:
        self._offset = 0 if moment is None else moment - self._real_time()


class TimeMachineClock:
    """Moves the clock with the project's own time-machine, which would crash on the functions of a `ShiftedClock`."""

    def __init__(self) -> None:
        self._travel: Any = None

    def set(self, moment: float | None) -> None:
        if self._travel:
            self._travel.stop()
        self._travel = moment and import_module("time_machine").travel(moment, tick=True)
        if self._travel:
            self._travel.start()


class _BuiltinStandIn:
    """A function that, like the built-in one that it replaces, does not become a method when a class holds it."""

    def __init__(self, original: Callable[..., Any], function: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = original.__name__
        self.__module__, self._function = original.__module__, function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __reduce__(self) -> str:
        return self.__name__


def _replace_everywhere(replacements: dict[Any, Callable[..., Any]]) -> None:
    """Replace built-in functions in every module that has imported them, but for pytest and the probe."""
    by_identity = {id(old): _BuiltinStandIn(old, new) for old, new in replacements.items()}
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and not name.startswith(_OWN_PACKAGES):
            names = vars(module)
            names.update({key: by_identity[id(value)] for key, value in names.items() if id(value) in by_identity})


def _replace_class_method(owner: type, name: str, function: Callable[..., Any]) -> object:
    """Replace a method of a built-in class, and return the old one, which has to be kept alive.

    A subclass in its place would be simpler, but extension modules such as pandas insist on the real class.
    """
    import ctypes  # most runs have no use for it

    function.__name__ = name  # a bound method is pickled by its name
    (attributes,) = gc.get_referents(owner.__dict__)
    original, attributes[name] = attributes[name], classmethod(function)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    return original
