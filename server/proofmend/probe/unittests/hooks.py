"""Calls the probe's hooks as pytest would, and gives the probe's modules the few names that they take from pytest."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

_OPTIONS = "hook_options"


def hookimpl(**options: bool) -> Callable[[Any], Any]:
    def mark(function: Any) -> Any:
        setattr(function, _OPTIONS, options)
        return function

    return mark


@dataclass(eq=False)
class File:
    """A file of tests that is about to be loaded. A hook replaces `collect` to leave it out."""

    path: Path
    collect: Callable[[], object]
    nodeid: str = ""


class Package(File):
    """The `__init__.py` of a folder that may hold tests."""


class MonkeyPatch:
    """Stands in for the fixture, which a unittest test cannot ask for. So there is never anything to undo."""

    def undo(self) -> None:
        pass


@contextmanager
def standing_in_for_pytest() -> Iterator[None]:
    """Have `import pytest` give the names above, for the probe's own modules. The project never sees them."""
    stand_in, real = ModuleType("pytest"), sys.modules.get("pytest")
    vars(stand_in).update(hookimpl=hookimpl, File=File, Package=Package, MonkeyPatch=MonkeyPatch)
    sys.modules["pytest"] = stand_in
    try:
        yield
    finally:
        del sys.modules["pytest"]
        if real:
            sys.modules["pytest"] = real


class _Outcome:
    """What a hook wrapper gets from its `yield`."""

    def __init__(self, call: Callable[[], object]) -> None:
        self.excinfo: tuple[type[BaseException], BaseException, object] | None = None
        self._result = None
        try:
            self._result = call()
        except BaseException as error:
            self.excinfo = (type(error), error, error.__traceback__)

    def get_result(self) -> object:
        if self.excinfo:
            raise self.excinfo[1]
        return self._result


@dataclass(frozen=True)
class _Hook:
    method: Callable[..., Any]
    parameters: tuple[str, ...]
    is_wrapper: bool
    rank: int


class PluginManager:
    """Holds plugins, and calls their hooks in pytest's order: wrappers outermost, and the latest plugin first."""

    def __init__(self) -> None:
        self._hooks: dict[str, list[_Hook]] = {}

    def register(self, plugin: object, name: str = "") -> None:
        for hook_name in (each for each in dir(plugin) if each.startswith("pytest_")):
            method = getattr(plugin, hook_name)
            options = getattr(method, _OPTIONS, {})
            rank = options.get("trylast", False) - options.get("tryfirst", False)
            hook = _Hook(method, tuple(inspect.signature(method).parameters), options.get("hookwrapper", False), rank)
            known = self._hooks.get(hook_name, [])
            hooks = [*known, hook] if options.get("trylast") else [hook, *known]
            self._hooks[hook_name] = sorted(hooks, key=lambda each: (not each.is_wrapper, each.rank))

    def hasplugin(self, name: str) -> bool:
        """Return False, since none of pytest's plugins is loaded."""
        return False

    def call(self, name: str, default: Callable[[], object] = lambda: None, /, **arguments: object) -> Any:
        """Call the hooks until one has a result. `default` does what pytest's own implementation would."""
        hooks = self._hooks.get(name, [])

        def call_from(place: int) -> object:
            if place == len(hooks):
                return default()
            hook = hooks[place]
            result = hook.method(*(arguments[parameter] for parameter in hook.parameters))
            if not hook.is_wrapper:
                return call_from(place + 1) if result is None else result
            next(result)
            outcome = _Outcome(lambda: call_from(place + 1))
            with suppress(StopIteration):
                result.send(outcome)
            return outcome.get_result()

        return call_from(0)
