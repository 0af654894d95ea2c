"""Finds the function that a frame is running, and writes calls of it as a user would."""

from __future__ import annotations

import enum
import inspect
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any

from ..safe_repr import show
from .literals import Imports, find_import, to_source
from .records import Example, WatchedFunction
from .values import can_change, is_private

_PLAIN_MODULES = ("builtins", "datetime", "decimal", "fractions")
_callees: dict[CodeType, Callee] = {}


def find_callee(frame: FrameType, watched: WatchedFunction) -> Callee:
    if frame.f_code not in _callees:
        _callees[frame.f_code] = Callee(frame, watched)
    return _callees[frame.f_code]


class Callee:
    """A watched function, or one that is nested in it."""

    def __init__(self, frame: FrameType, watched: WatchedFunction) -> None:
        code, self._parts = frame.f_code, watched.name.split(".")
        self._is_nested = code.co_name != self._parts[-1]
        self.is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
        self.is_async = bool(code.co_flags & inspect.CO_COROUTINE)
        self.key = f"{watched.name}.{code.co_name}.{self.is_generator:d}{self.is_async:d}"
        module = str(frame.f_globals.get("__name__"))
        outermost = frame.f_globals.get(self._parts[0])
        self._import = None if self._is_nested else find_import(self._parts[0], outermost, module)
        is_hidden = any(map(is_private, [*self._parts, *(self._import or "").split(" import")[0][5:].split(".")]))
        self.is_public = not (self._is_nested or is_hidden)
        self._name = code.co_name
        self._member = None if self._is_nested else _look_up(frame.f_globals, self._parts)
        self.function = _find_function(self._member, code)
        """What to call with all the arguments, `self` included. It is None for a closure."""
        self.signature = _make_signature(code)
        with suppress(Exception):  # annotations are evaluated on newer versions, and may fail
            self.signature = inspect.signature(inspect.unwrap(self.function)) if self.function else self.signature
        is_method = len(self._parts) > 1 and not self._is_nested and not isinstance(self._member, staticmethod)
        self.receiver = next(iter(self.signature.parameters), "") if is_method else ""

    def read_arguments(self, frame: FrameType) -> dict[str, Any]:
        """Return the arguments of a call that has just begun. Those that have their default are left out."""
        values, found = frame.f_locals, {}
        for name, parameter in self.signature.parameters.items():
            is_starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if name in values and values[name] is not parameter.default and (not is_starred or values[name]):
                found[name] = values[name]
        return found

    def can_vary(self, arguments: Mapping[str, Any]) -> bool:
        """Return whether the call can be made again, and has an argument or a default that may be plain data."""
        values = (arguments.get(name, each.default) for name, each in self.signature.parameters.items())
        return bool(self.function) and any(
            type(value).__module__ in _PLAIN_MODULES or isinstance(value, enum.Enum)
            for value in values
            if value is not inspect.Parameter.empty
        )

    def bind(self, arguments: Mapping[str, Any]) -> inspect.BoundArguments:
        return inspect.BoundArguments(self.signature, dict(arguments))

    def name_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments under the names that an example gives them. A new object is not one of them."""
        made = self.receiver if self._name == "__init__" else None
        return {self._name_variable(name): value for name, value in arguments.items() if name != made}

    def find_result(self, returned: object, arguments: Mapping[str, Any]) -> object:
        """Return what the caller gets, which from `__init__` is the new object."""
        return arguments.get(self.receiver) if self._name == "__init__" else returned

    def _name_variable(self, parameter: str) -> str:
        if parameter != self.receiver:
            return parameter
        return (
            re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self._parts[-2].lstrip("_")).lower() + "_" * self._parts[-2].islower()
        )

    def write_examples(
        self, arguments: Mapping[str, Any], secrets: Collection[str], is_drained: bool
    ) -> tuple[list[Example], list[Example]]:
        """Return the call as one expression, and then with its changeable arguments in variables."""
        arguments = {name: "[redacted]" if name in secrets else value for name, value in arguments.items()}
        return [self._write(arguments, False, is_drained)], [self._write(arguments, True, is_drained)]

    def _write(self, arguments: Mapping[str, Any], uses_variables: bool, is_drained: bool) -> Example:
        imports: Imports = {}
        setup, unwritable = [], []
        variables = {id(value): name for name, value in self.name_arguments(arguments).items() if can_change(value)}

        def write(value: object) -> str:
            if not (source := to_source(value, imports, guesses=True)):
                unwritable.append(source := variables.get(id(value)) or show(value, 80))
                return source
            if uses_variables and id(value) in variables:
                setup.append(f"{variables[id(value)]} = {source}")
                return variables[id(value)]
            return source

        bound = self.bind(arguments)
        positional, target = list(bound.args), self._name if self._is_nested else ".".join(self._parts)
        receiver = positional.pop(0) if self.receiver and positional else None
        is_constructor = self._name in ("__init__", "__new__") and self.receiver
        if self.receiver and not is_constructor:
            target = write(receiver) + ("" if self._name == "__call__" else f".{self._name}")
        elif self._import:
            target, imports[self._parts[0]] = ".".join(self._parts[:-1]) if is_constructor else target, self._import
        written = [*map(write, positional), *(f"{name}={write(value)}" for name, value in bound.kwargs.items())]
        call = f"{target}({', '.join(written)})"
        if isinstance(self._member, property) and not written:
            call = target
        call = f"await {call}" if self.is_async else f"list({call})" if is_drained else call
        return Example(sorted(imports.values()), setup, call, bool(self._import) and not unwritable)


def _look_up(namespace: Mapping[str, Any], parts: list[str]) -> Any:
    found = None
    for part in parts:
        found = namespace.get(part)
        namespace = vars(found) if isinstance(found, type) else {}
    return found


def _find_function(member: Any, code: CodeType) -> Any:
    """Return the function with its decorators, which may check its arguments, if the code is its own."""
    if isinstance(member, (staticmethod, classmethod)):
        member = member.__func__
    for function in (member.fget, member.fset) if isinstance(member, property) else (member,):
        with suppress(Exception):
            if inspect.unwrap(function).__code__ is code:  # type: ignore[arg-type]
                return function
    return None


def _make_signature(code: CodeType) -> inspect.Signature:
    names, parameter = inspect.getargs(code), inspect.Parameter
    kinds: list[tuple[str | None, Any]] = [
        *((name, parameter.POSITIONAL_OR_KEYWORD) for name in names.args[: code.co_argcount]),
        (names.varargs, parameter.VAR_POSITIONAL),
        *((name, parameter.KEYWORD_ONLY) for name in names.args[code.co_argcount :]),
        (names.varkw, parameter.VAR_KEYWORD),
    ]
    return inspect.Signature([parameter(name, kind) for name, kind in kinds if name])
