"""Turns an exception into a `Failure` record: where it was raised, and the values on the way there."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from types import FrameType, ModuleType, TracebackType
from typing import Callable, TypeVar

from .attributes import attribute_names
from .children.launches import describe_command
from .project_files import ProjectFiles
from .records import FailedChild, Failure, Frame, Phase
from .safe_repr import SECRET_NAME, is_definition, is_plain, name_of, show

T = TypeVar("T")

_MOST_FRAMES = 12
_MOST_VALUES = 12
_MOST_TEXT = 4000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNITTEST_OPERANDS = (("first", "second"), ("seq1", "seq2"), ("d1", "d2"))
_PRINTED_FRAME = re.compile(r'(?m)^[ |]*File "(.+)", line (\d+)(?:, in (.+))?$')
_TRACEBACK_HEADING = "Traceback (most recent call last):"
_REMOTE_TRACEBACKS = ("RemoteTraceback", "_RemoteTraceback")
"""The causes in which process pools bring a worker's traceback, as text."""
_LONGEST_LINE = 300
_OWN_CLASS = ("cls", "mcs", "__class__")
_WRAPPERS = ("CollectError", "ConftestImportFailure")


def failure_of(error: BaseException, phase: Phase, project: ProjectFiles) -> Failure:
    error = _unwrapped(error)
    chain = [link for link in _chain(error) if link is error or type(link).__name__ not in _REMOTE_TRACEBACKS]
    # An exception that was caught and replaced still knows where things first went wrong.
    steps = [step for link in chain for step in traceback.walk_tb(link.__traceback__)]
    frames = _frames(steps, project)
    for remote in (link for link in _chain(error) if type(link).__name__ in _REMOTE_TRACEBACKS):
        frames = [*(frame for frame in frames if frame.in_project), *_read_frames(str(remote), project)]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append(Frame(project.name(error.filename), error.lineno or 1, "<module>"))
    missing = next((link.name for link in chain if isinstance(link, ModuleNotFoundError)), None)
    causes = [f"{type(link).__name__}: {_clip(_message(link))}" for link in chain[1:]]
    addresses = list(dict.fromkeys(address for frame, _ in steps for address in _addresses(frame, project)))
    failure = Failure(
        phase, type(error).__name__, _message(error), frames, causes, children=list(_find_children(chain, project))
    )
    return replace(failure, missing_module=missing, attributes=_attributes(error), addresses=addresses)


def list_frames(steps: TracebackType, project: ProjectFiles) -> list[Frame]:
    return _frames(list(traceback.walk_tb(steps)), project)


def describe_child(command: str, status: int, stderr: str, project: ProjectFiles) -> FailedChild:
    return FailedChild(shorten(_clip(command)), status, shorten(stderr), _read_frames(stderr, project))


def _find_children(chain: list[BaseException], project: ProjectFiles) -> Iterator[FailedChild]:
    """Yield the child that a `CalledProcessError` tells of. This needs no trace."""
    for fields in (vars(link) for link in chain if type(link).__name__ == "CalledProcessError"):
        stderr = fields.get("stderr") or b""
        with suppress(TypeError, ValueError, KeyError, AttributeError):  # a test's mock may have made it of anything
            text = stderr if isinstance(stderr, str) else stderr.decode(errors="replace")
            if text:
                yield describe_child(describe_command(fields["cmd"]), int(fields["returncode"]), text, project)


def _read_frames(text: str, project: ProjectFiles) -> list[Frame]:
    """Return the project's frames in the last traceback that Python has printed, and the innermost one."""
    last = _COLOUR.sub("", text).replace("\r\n", "\n").rpartition(_TRACEBACK_HEADING)[2]
    printed = [
        Frame(_name_file(f, project), int(line), name or "<module>") for f, line, name in _PRINTED_FRAME.findall(last)
    ]
    kept = [frame for frame in printed if project.relative(f"{project.root}/{frame.file}") and frame.in_project]
    return _keep_ends([*kept, *(frame for frame in printed[-1:] if kept and frame not in kept)], lambda frame: frame)


def _keep_ends(steps: Sequence[T], frame_of: Callable[[T], Frame]) -> list[Frame]:
    """Return the frames of a traceback. A long one loses its middle, and says so."""
    half, left_out = _MOST_FRAMES // 2, len(steps) - _MOST_FRAMES
    if left_out <= 0:
        return list(map(frame_of, steps))
    first, *rest = map(frame_of, steps[-half:])
    return [*map(frame_of, steps[:half]), replace(first, left_out=left_out), *rest]


def _clip(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]} [...]"


def shorten(text: str) -> str:
    """Return the text within the length limit, without colour codes, and safe to encode."""
    if len(text) > _MOST_TEXT:
        text = f"{text[: _MOST_TEXT // 2]}\n[...]\n{text[-_MOST_TEXT // 2 :]}"
    return _COLOUR.sub("", text).encode("utf-8", "backslashreplace").decode()


def _unwrapped(error: BaseException) -> BaseException:
    """Return the exception of the project's code, without what pytest and doctest put around it."""
    kind = type(error).__name__
    inner = None
    if kind in _WRAPPERS:
        inner = error.__cause__
    elif kind == "MultipleDoctestFailures":
        inner = vars(error)["failures"][0]
    elif kind == "UnexpectedException" and "exc_info" in vars(error):
        inner = vars(error)["exc_info"][1]
    return _unwrapped(inner) if inner else error


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(5):
        if error is None:
            return
        yield error
        if type(error).__name__.endswith("ExceptionGroup"):
            error = getattr(error, "exceptions", [None])[0]
        else:
            error = error.__cause__ or error.__context__


def _message(error: BaseException) -> str:
    if type(error).__name__ == "DocTestFailure":
        example, got = vars(error)["example"], vars(error)["got"]
        return shorten(f"{example.source.strip()} gave {got.strip() or 'nothing'}, not {example.want.strip()}")
    if type(error).__name__ == "FixtureLookupError":
        return f"fixture {vars(error)['argname']!r} not found"
    try:
        return shorten(str(error))
    except Exception:
        return "(its message could not be shown)"


def with_operands(
    failure: Failure, error: BaseException, compared: list[object], as_source: bool, project: ProjectFiles
) -> Failure:
    """Add the two sides of a failed comparison. `compared` is what pytest has seen of a failed `assert`."""
    if not isinstance(error, AssertionError):
        return failure
    sides = _unittest_operands(error) or compared
    whole = [repr(side) for side in sides if is_plain(side)] if as_source else []
    own = [f for f in _frames(list(traceback.walk_tb(error.__traceback__)), project) if f.in_project] if whole else []
    shown = [shorten(show(side, 600)) for side in sides]
    return replace(failure, compared=shown, sides=whole, sides_at=own[-1] if own else None)


def _unittest_operands(error: BaseException) -> list[object]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        for names in _UNITTEST_OPERANDS if frame.f_globals.get("__name__") == "unittest.case" else ():
            if all(name in frame.f_locals for name in names):
                return [frame.f_locals[name] for name in names]
    return []


def _attributes(error: BaseException) -> list[str]:
    if isinstance(error, ImportError):
        return attribute_names(sys.modules.get(error.name or ""))
    return attribute_names(getattr(error, "obj", None)) if isinstance(error, AttributeError) else []


def _addresses(frame: FrameType, project: ProjectFiles) -> Iterator[str]:
    """Yield the addresses in a library's frame. A socket's error does not say where it was connecting to."""
    if project.relative(frame.f_code.co_filename) or _is_test_framework(frame):
        return
    values = frame.f_locals
    for address in (values.get("address"), (values.get("host"), values.get("port"))):
        if type(address) is tuple and [type(part) for part in address[:2]] == [str, int]:
            yield repr(address[:2])


def _frames(steps: list[tuple[FrameType, int]], project: ProjectFiles) -> list[Frame]:
    """Return the project's frames, and the innermost one wherever it is. A recursion keeps its two ends."""
    kept = [step for step in steps if project.relative(step[0].f_code.co_filename)]
    if steps and steps[-1] not in kept and not _is_test_framework(steps[-1][0]):
        kept.append(steps[-1])

    def frame_of(step: tuple[FrameType, int]) -> Frame:
        frame, line = step
        return Frame(
            _name_file(frame.f_code.co_filename, project), line or 1, frame.f_code.co_name, _values(frame, project)
        )

    return _keep_ends(kept, frame_of)


def _name_file(filename: str, project: ProjectFiles) -> str:
    """Return the name of a frame's file. Cython gives a library's files relative names, like the project's own."""
    name = project.name(filename)
    is_foreign = Frame(name, 1, "").in_project and not project.relative(filename)
    return f"<{name}>" if is_foreign and name.endswith((".pyx", ".pxi", ".pxd", ".c", ".cpp")) else name


def _is_test_framework(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("_pytest", "pluggy", "unittest", "importlib", "ast", __name__.partition(".")[0])


def _values(frame: FrameType, project: ProjectFiles) -> dict[str, str]:
    if frame.f_code.co_name == "<module>" or not project.relative(frame.f_code.co_filename):
        return {}
    return show_variables(frame, list(frame.f_locals))


def show_variables(frame: FrameType, names: Iterable[str]) -> dict[str, str]:
    """Return these local variables as text, without local definitions, test machinery or secrets."""
    values = frame.f_locals
    own = [name for name in names if name.isidentifier() and name in values and _is_data(name, frame, values[name])]
    shown = {n: "[redacted]" if is_secret(n, frame) else shorten(show(values[n])) for n in own[:_MOST_VALUES]}
    return {**shown, "...": f"{len(own) - len(shown)} more"} if len(own) > len(shown) else shown


def is_secret(name: str, frame: FrameType) -> bool:
    """Return whether the variable is named like a secret, and is not a test's example written out in the code."""
    value = frame.f_locals[name]
    if not (SECRET_NAME.search(name) and type(value) in (str, bytes) and len(value) >= 8):
        return False
    callers = (caller for caller, _ in traceback.walk_stack(frame))
    return not (type(value) is str and any(value in caller.f_code.co_consts for caller in callers))


def _is_data(name: str, frame: FrameType, value: object) -> bool:
    """Return whether a variable is worth showing. A function or a class is, unless its own name says it all."""
    if is_definition(value):
        is_parameter = name in frame.f_code.co_varnames[: frame.f_code.co_argcount + frame.f_code.co_kwonlyargcount]
        is_module = issubclass(type(value), ModuleType)
        return not is_module and name not in _OWN_CLASS and (is_parameter or name_of(value) != name)
    owners = {str(kind.__module__).partition(".")[0] for kind in type(value).__mro__}
    return owners.isdisjoint(("_pytest", "unittest"))
