"""Finds the project's own code in a pasted traceback, which may come from another machine and another version."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from proofmend.analysis.discovery import find_tests, is_test_code, is_test_file
from proofmend.analysis.source import MODULE, Definition, Sources
from proofmend.core.text import format_list, truncate_middle
from proofmend.diagnosis.brief import Brief
from proofmend.diagnosis.excerpts import numbered
from proofmend.diagnosis.pasted_logs import PastedFrame
from proofmend.probe.records import TestId

_INSTALLED = re.compile(r"(?i).*/(?:(?:site|dist)-packages|lib/python[\d.t]+|python[\d.]*/(?:[\d.]+/\w+/)?lib)/(.+)")
_MOST_FRAMES = 10
_AROUND_A_LINE = 25
_MOST_TESTS = 10


@dataclass(frozen=True)
class OwnFrame:
    """A pasted frame that is in the project, with the line that it means in the file as it is now."""

    file: str
    line: int
    function: Definition | None
    is_changed: bool
    """The file no longer has the line that the traceback shows."""


def find_own_frames(frames: Sequence[PastedFrame], paths: Sequence[str], sources: Sources) -> list[OwnFrame]:
    """Return the frames that are in the project's files, each once, in their order."""
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    known, found = set(paths), []
    for frame in dict.fromkeys(frames):
        files = [file for file in by_name.get(frame.path.rpartition("/")[2], ()) if _may_be(frame.path, file, known)]
        files.sort(key=lambda file: (-_count_shared_parts(frame.path, file), len(file)))
        found += [own for file in files if (own := _locate(frame, file, sources))][:1]
    return list(dict.fromkeys(found))


def _count_shared_parts(path: str, file: str) -> int:
    pairs = list(zip(reversed(path.split("/")), reversed(file.split("/")), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))


def _may_be(path: str, file: str, paths: set[str]) -> bool:
    """Return whether the path ends in the file's whole module name, and if it is an installed one, in no more."""
    parts, shared = file.split("/"), _count_shared_parts(path, file)
    depth = next(n for n in range(1, len(parts) + 1) if n == len(parts) or _is_no_package(parts[:-n], paths))
    if installed := _INSTALLED.fullmatch(path):
        return shared == installed[1].count("/") + 1 >= depth
    return shared >= min(depth, path.count("/") + 1)


def _is_no_package(folder: list[str], paths: set[str]) -> bool:
    return "/".join([*folder, "__init__.py"]) not in paths


def _locate(frame: PastedFrame, file: str, sources: Sources) -> OwnFrame | None:
    """Return the frame in this file, or None if the file has no such function."""
    source, name = sources(file), frame.function.rpartition(".")[2]
    if name.isidentifier() and not re.search(rf"\b(def|class) {name}\b", source.content):
        return None
    named = [each.lines for each in source.definitions if each.node.name == name]
    lines = [line for span in named for line in span] or range(1, len(source.lines) + 1)
    same = [line for line in lines if frame.code and source.line(line).strip() == frame.code]
    line = min(same or lines, key=lambda each: abs(each - frame.line), default=1)
    return OwnFrame(
        file, line, source.function_at(line), is_changed=not same and bool(frame.code or line != frame.line)
    )


def describe_frames(frames: Sequence[OwnFrame], paths: Sequence[str], sources: Sources, characters: int) -> Brief:
    """Return the frames with the source of their functions, and the tests that name the innermost of those."""
    shown = list(frames[-_MOST_FRAMES:])
    lines = ["# The pasted traceback in this project, innermost last"]
    lines += [f"({len(frames) - len(shown)} outer frames are left out.)"] if len(frames) > len(shown) else []
    excerpts: dict[str, set[int]] = {}
    for frame in shown:
        source, name = sources(frame.file), frame.function.name if frame.function else MODULE
        remark = " (the file differs from the traceback here, so the line is a guess)" if frame.is_changed else ""
        code = truncate_middle(source.line(frame.line).strip(), 160)
        lines.append(f"at {frame.file}:{frame.line} in {name}{remark}: {code}")
        whole = frame.function.lines if frame.function else range(1, len(source.lines) + 1)
        near = (line for line in whole if abs(line - frame.line) <= _AROUND_A_LINE or line == whole.start)
        excerpts.setdefault(frame.file, set()).update(near)
    if tests := _find_naming_tests(shown, paths, sources):
        lines.append(f"Tests that name this code, and have not been run: {format_list(tests, _MOST_TESTS)}")
    for file, numbers in excerpts.items():
        source = sources(file)
        body = [("" if n - 1 in numbers or n == 1 else "...\n") + numbered(source, n) for n in sorted(numbers)]
        body += [] if max(numbers, default=0) == len(source.lines) else ["..."]
        lines += [f"\n## {file}", truncate_middle("\n".join(body), characters // len(excerpts))]
    return Brief("\n".join(lines), frozenset(excerpts))


def _find_naming_tests(frames: Sequence[OwnFrame], paths: Sequence[str], sources: Sources) -> list[str]:
    """Return the tests that name a function of the frames, those of the innermost first."""
    functions = [frame.function for frame in reversed(frames) if frame.function and not is_test_code(frame.file)]
    names = [
        each.classes[-1] if each.classes and each.node.name.startswith("__") else each.node.name for each in functions
    ]
    found = []
    for name in dict.fromkeys(names):
        word = re.compile(rf"\b{name}\(")
        for file in (path for path in paths if is_test_file(path) and word.search(sources(path).content)):
            tests = (test for test in find_tests(sources(file)) if not test.is_class)
            found += [TestId.of(file, test.name) for test in tests if word.search(sources(file).text(test.lines))]
    return list(dict.fromkeys(found))
