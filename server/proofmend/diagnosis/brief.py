"""Writes the brief: the evidence as text within a budget, which the model is sent first and `explain` shows."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import Source, Sources, assigned_names, lines_of
from proofmend.core.secrets import Redactor
from proofmend.core.text import format_list, pluralize, truncate_middle
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.diagnosis.suspects import Suspect
from proofmend.probe.records import Failure, Frame
from proofmend.runners.run import title_of
from proofmend.session_api.results import BriefHeading
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft

BUDGET = 5900 * 4
"""The brief's greatest length in characters, at about four to a token."""
_MOST_GROUPS = 5
_MOST_SUSPECTS = 12
_SUSPECTS_IN_DETAIL, _SUSPECTS_WITH_A_CALL = 3, 6
_SMALL_FILE = 1500
_LONGEST_WHOLE_FUNCTION = 200


@dataclass(frozen=True)
class Brief:
    """The text that describes the failures, the user's changes, the suspects and their source."""

    text: str
    files: frozenset[str]
    """The files whose source the text shows."""


def write_brief(evidence: Evidence, sources: Sources, redact: Redactor) -> Brief:
    groups = evidence.groups[:_MOST_GROUPS]
    parts = [truncate_middle(_describe_group(group, sources), BUDGET // 3 // len(groups)) for group in groups]
    if others := evidence.groups[_MOST_GROUPS:]:
        parts.append(f"# Other failures\n{format_list((group.test for group in others), 10)}")
    if changes := _describe_changes(evidence):
        heading = f"{BriefHeading.CHANGES} changes (often the cause; presume them intended)"
        parts.append(f"{heading}\n{truncate_middle(changes, BUDGET // 6)}")
    if evidence.history:
        parts.append(truncate_middle(evidence.history, BUDGET // 5))
    suspects = evidence.suspects[:_MOST_SUSPECTS]
    if suspects:
        lines = (line for rank, suspect in enumerate(suspects) for line in _describe_suspect(suspect, rank))
        parts.append(truncate_middle("# Suspects, likeliest first\n" + "\n".join(lines), BUDGET // 4))
    excerpts = _Excerpts(sources, BUDGET - sum(map(len, parts)) - 100)
    excerpts.add_test(groups[0])
    for suspect in suspects:
        excerpts.add_suspect(suspect)
    for group in groups[1:]:
        excerpts.add_test(group)
    for suspect in suspects[:3]:
        excerpts.add_constants(suspect)
    excerpts.complete_small_files(suspect.file for suspect in suspects)
    parts.append(f"{BriefHeading.SOURCE} (`>` marks a line that the test ran)\n{excerpts}")
    return Brief(redact("\n\n".join(parts)), frozenset(excerpts.files))


def describe_failure(failure: Failure, sources: Sources) -> str:
    """Return a failure as text: its message, its traceback with values, and the test's output."""
    lines = [] if failure.phase in ("call", "crash") else [f"During {failure.phase}:"]
    lines.append(truncate_middle(f"{failure.kind}: {_without_addresses(failure.message)}".rstrip(": "), 1200))
    if "..." in failure.message:
        lines += [f"  {side}: {value}" for side, value in zip(("left", "right"), failure.compared, strict=False)]
    lines += [f"While handling {cause}" for cause in failure.causes]
    for frame in failure.frames:
        lines += _describe_frame(frame, sources)
    for child in failure.children:
        lines.append(f"The child process `{child.command}` ended with status {child.status}.")
        if child.stderr.strip():
            lines.append(f"Its stderr:\n{truncate_middle(child.stderr.strip(), 1200)}")
    if failure.output.strip():
        lines.append(f"Output:\n{truncate_middle(failure.output.strip(), 2000 if failure.phase == 'crash' else 600)}")
    return "\n".join(lines)


def _without_addresses(message: str) -> str:
    """Shorten pytest's `<function f at 0x7f82507f5f80>(5)` to `f(5)`, and drop the line that explains it."""
    message = re.sub(r"\n \+ +where <function \S+ at 0x\w+> = [\w.]+(?=\n|$)", "", message)
    return re.sub(r"<function (\S+) at 0x\w+>(?=\()", r"\1", message)


def _describe_frame(frame: Frame, sources: Sources) -> Iterator[str]:
    code = sources(frame.file).line(frame.line).strip() if frame.in_project else ""
    file = frame.file if frame.in_project else re.sub(r".*/(site-packages|python3\.\d+)/", "", frame.file)
    yield f"at {file}:{frame.line} in {frame.function}" + (f": {truncate_middle(code, 160)}" if code else "")
    if frame.values:
        yield "    " + truncate_middle(", ".join(f"{name}={value}" for name, value in frame.values.items()), 700)


def _describe_group(group: FailureGroup, sources: Sources) -> str:
    text = f"{BriefHeading.FAILING}: {title_of(group.test)}\n{describe_failure(group.failure, sources)}"
    text += "".join(f"\n{sentence}" for sentence in group.circumstances)
    if others := group.tests[1:]:
        verb = "appears" if len(others) == 1 else "appear"
        text += f"\n{pluralize(len(others), 'more test')} {verb} to share the cause: {format_list(others)}"
    return text


def _describe_suspect(suspect: Suspect, rank: int) -> Iterator[str]:
    """Yield the lines about one suspect. A higher rank gets more detail."""
    yield f"{suspect.file}:{suspect.line} {suspect.function} ({'; '.join(suspect.why)})"
    if rank < _SUSPECTS_IN_DETAIL:
        yield from (f"  call: {call}" for call in suspect.calls)
        details = {"branches": suspect.branches, "compare": suspect.contrast}
        yield from (f"  {label}: {text}" for label, text in details.items() if text)
    elif rank < _SUSPECTS_WITH_A_CALL:
        yield from (f"  call: {call}" for call in suspect.calls[:1])


def _describe_changes(evidence: Evidence) -> str:
    """Return the user's changes as text, Python files first.

    New and deleted files are only named. A Python file's diff is shown if the file was imported or bears on an error.
    """
    named = evidence.modules | {frame.file for group in evidence.groups for frame in group.failure.frames}
    quoted = {name for group in evidence.groups for name in re.findall(r"'(\w+)'", group.failure.message)}
    named |= {path for path, change in evidence.changes.items() if quoted & _added_or_removed_names(change)}
    shown = []
    for path, change in sorted(evidence.changes.items(), key=lambda item: not item[0].endswith(".py")):
        if change.base is None or change.new is None:
            shown.append(f"{'deleted' if change.new is None else 'new'}: {path}\n")
        elif (path in named or not path.endswith(".py")) and b"\0" not in change.base + change.new:
            shown.append(truncate_middle(unified_diff(Draft({path: change})), BUDGET // 10))
    return "".join(shown).replace("\r\n", "\n").rstrip()


def _added_or_removed_names(change: Change) -> set[str]:
    """Return the names that a change adds to a file or removes from it.

    This finds modules that are not among those imported: one whose import failed, or to which a name has moved.
    """
    texts = [(data or b"").decode("latin-1") for data in (change.base, change.new)]
    before, after = (set(re.findall(r"\w+", text)) for text in texts)
    defined_before, defined_after = (set(re.findall(r"(?:def|class) (\w+)", text)) for text in texts)
    return (before ^ after) | (defined_before ^ defined_after)


def numbered(source: Source, number: int, mark: str = "|", longest: int = 300) -> str:
    """Return one line of `source` after its number, such as `12|    return total`."""
    return f"{number}{mark}" + truncate_middle(source.lines[number - 1].rstrip("\r\n"), longest)


class _Excerpts:
    """Collects lines of source, most important first, for as long as they fit. It shows them in file order."""

    def __init__(self, sources: Sources, budget: int) -> None:
        self.files: dict[str, set[int]] = {}
        self._sources = sources
        self._budget = budget
        self._executed: dict[str, set[int]] = defaultdict(set)

    def add_test(self, group: FailureGroup) -> None:
        file = group.test.file
        failing = [frame.line for frame in group.failure.frames if frame.file == file]
        test = locate_test(self._sources(file), group.test)
        wanted = [line for place in failing for line in range(place - 20, place + 3)]
        if test and test.is_function:
            body = range(test.node.lineno, test.lines.stop)
            whole = next((lines for lines in (test.lines, body) if len(lines) <= 40), None)
            wanted = [*(whole or [*body[:5], *(line for line in wanted if line in body)])]
        self._add(file, wanted)

    def add_suspect(self, suspect: Suspect) -> None:
        self._executed[suspect.file] |= suspect.executed.keys()
        source = self._sources(suspect.file)
        if source.syntax_error:
            self._add(suspect.file, range(suspect.line - 10, suspect.line + 6))
            return
        function = source.function_at(suspect.line)
        owner = [d.node.lineno for d in source.definitions if function and d.name == ".".join(function.classes)]
        code = set(suspect.lines) - _docstring_overflow(function.node if function else None)
        anchors = (*suspect.executed, suspect.line, suspect.lines.start)
        near = {line + step for line in anchors for step in (-1, 0, 1, 2)}
        if len(code) > _LONGEST_WHOLE_FUNCTION or not self._add(suspect.file, [*owner, *code]):
            self._add(suspect.file, [*owner, *(code & near)])

    def add_constants(self, suspect: Suspect) -> None:
        """Add the module's assignments to names that the suspect uses, since they ran untraced at import."""
        source = self._sources(suspect.file)
        used = set(re.findall(r"\w+", source.text(suspect.lines)))
        for statement in source.tree.body:
            if used.intersection(assigned_names(statement)):
                self._add(suspect.file, lines_of(statement)[:12])

    def complete_small_files(self, files: Iterable[str]) -> None:
        for file in files:
            if len((source := self._sources(file)).content) <= _SMALL_FILE:
                self._add(file, range(1, len(source.lines) + 1))

    def _add(self, file: str, lines: Iterable[int]) -> bool:
        """Add all of these lines if they fit, and return whether they did."""
        source = self._sources(file)
        new = {line for line in lines if 1 <= line <= len(source.lines)} - self.files.get(file, set())
        gaps = sum(line - 1 not in new for line in new)
        size = len(f"## {file}\n") + gaps * len("...\n") + sum(len(numbered(source, line)) + 1 for line in new)
        if size > self._budget:
            return False
        if new:
            self._budget -= size
            self.files.setdefault(file, set()).update(new)
        return True

    def __str__(self) -> str:
        shown = []
        for file, lines in self.files.items():
            shown.append(f"## {file}")
            for line in sorted(lines):
                if line - 1 not in lines and line != min(lines):
                    shown.append("...")
                shown.append(numbered(self._sources(file), line, ">" if line in self._executed[file] else "|"))
        return "\n".join(shown)


def _docstring_overflow(node: ast.AST | None) -> set[int]:
    """Return the lines of a function's docstring after the first twelve, which are not worth showing."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node):
        return set(lines_of(node.body[0])[12:-1])
    return set()
