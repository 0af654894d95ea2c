"""The evidence as text, within a budget: the model's first message, and what `explain` shows."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import Source, Sources, lines_of
from proofmend.core.secrets import Redactor
from proofmend.core.text import format_list, pluralize, truncate_middle
from proofmend.diagnosis.evidence import Evidence, FailureGroup, title_of
from proofmend.diagnosis.suspects import Suspect
from proofmend.probe.records import Failure, Frame, file_of
from proofmend.session_api.results import BriefHeading
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft

BUDGET = 5900 * 4
"""In characters, at about four to a token."""
_MOST_CAUSES = 5
_MOST_SUSPECTS = 12
_CLOSELY_TOLD, _TOLD = 3, 6
_SMALL_FILE = 1500
_LONGEST_WHOLE_FUNCTION = 200


@dataclass(frozen=True)
class Brief:
    text: str
    files: frozenset[str]
    """Those whose source it shows."""


def write_brief(evidence: Evidence, sources: Sources, redact: Redactor) -> Brief:
    causes = evidence.causes[:_MOST_CAUSES]
    parts = [truncate_middle(_cause(cause, sources), BUDGET // 3 // len(causes)) for cause in causes]
    if others := evidence.causes[_MOST_CAUSES:]:
        parts.append(f"# Other failures\n{format_list((cause.test for cause in others), 10)}")
    if changes := _changes(evidence):
        parts.append(
            f"{BriefHeading.CHANGES} changes (often the cause; presume them intended)\n{truncate_middle(changes, BUDGET // 6)}"
        )
    suspects = evidence.suspects[:_MOST_SUSPECTS]
    if suspects:
        lines = (line for rank, suspect in enumerate(suspects) for line in _suspect(suspect, rank))
        parts.append(truncate_middle("# Suspects, likeliest first\n" + "\n".join(lines), BUDGET // 4))
    excerpts = _Excerpts(sources, BUDGET - sum(map(len, parts)) - 100)
    excerpts.show_test(causes[0])
    for suspect in suspects:
        excerpts.show_suspect(suspect)
    for cause in causes[1:]:
        excerpts.show_test(cause)
    for suspect in suspects[:3]:
        excerpts.show_constants(suspect)
    excerpts.complete_small_files(suspect.file for suspect in suspects)
    parts.append(f"{BriefHeading.SOURCE} (`>` marks a line that the test ran)\n{excerpts}")
    return Brief(redact("\n\n".join(parts)), frozenset(excerpts.files))


def describe_failure(failure: Failure, sources: Sources) -> str:
    lines = [] if failure.phase in ("call", "crash") else [f"During {failure.phase}:"]
    lines.append(truncate_middle(f"{failure.kind}: {_without_addresses(failure.message)}".rstrip(": "), 1200))
    if "..." in failure.message:
        lines += [f"  {side}: {value}" for side, value in zip(("left", "right"), failure.compared, strict=False)]
    lines += [f"While handling {cause}" for cause in failure.causes]
    for frame in failure.frames:
        lines += _frame(frame, sources)
    if failure.output.strip():
        lines.append(f"Output:\n{truncate_middle(failure.output.strip(), 2000 if failure.phase == 'crash' else 600)}")
    return "\n".join(lines)


def _without_addresses(message: str) -> str:
    """pytest's `f(5)` is `<function f at 0x7f82507f5f80>(5)`, with a further line to say that this is `f`."""
    message = re.sub(r"\n \+ +where <function \S+ at 0x\w+> = [\w.]+(?=\n|$)", "", message)
    return re.sub(r"<function (\S+) at 0x\w+>(?=\()", r"\1", message)


def _frame(frame: Frame, sources: Sources) -> Iterator[str]:
    code = sources(frame.file).text(range(frame.line, frame.line + 1)).strip() if frame.in_project else ""
    file = frame.file if frame.in_project else re.sub(r".*/(site-packages|python3\.\d+)/", "", frame.file)
    yield f"at {file}:{frame.line} in {frame.function}" + (f": {truncate_middle(code, 160)}" if code else "")
    if frame.values:
        yield "    " + truncate_middle(", ".join(f"{name}={value}" for name, value in frame.values.items()), 700)


def _cause(cause: FailureGroup, sources: Sources) -> str:
    others = cause.tests[1:]
    verb = "appears" if len(others) == 1 else "appear"
    alike = (
        f"\n{pluralize(len(others), 'more test')} {verb} to share the cause: {format_list(others)}" if others else ""
    )
    return f"{BriefHeading.FAILING}: {title_of(cause.test)}\n{describe_failure(cause.failure, sources)}{alike}"


def _suspect(suspect: Suspect, rank: int) -> Iterator[str]:
    """The likelier it is, the more is told of it."""
    yield f"{suspect.file}:{suspect.line} {suspect.function} ({'; '.join(suspect.why)})"
    if rank < _CLOSELY_TOLD:
        yield from (f"  call: {call}" for call in suspect.calls)
        details = {"branches": suspect.branches, "compare": suspect.contrast}
        yield from (f"  {label}: {text}" for label, text in details.items() if text)
    elif rank < _TOLD:
        yield from (f"  call: {call}" for call in suspect.calls[:1])


def _changes(evidence: Evidence) -> str:
    """Those to code that was imported, is deleted or bears on an error, and then those to other tracked files."""
    named = evidence.modules | {frame.file for cause in evidence.causes for frame in cause.failure.frames}
    quoted = {name for cause in evidence.causes for name in re.findall(r"'(\w+)'", cause.failure.message)}
    named |= {path for path, change in evidence.changes.items() if quoted & _names_made_or_lost(change)}
    shown = []
    for path, change in sorted(evidence.changes.items(), key=lambda item: not item[0].endswith(".py")):
        if change.base is None or change.new is None:
            shown.append(f"{'deleted' if change.new is None else 'new'}: {path}\n")
        elif (path in named or not path.endswith(".py")) and b"\0" not in change.base + change.new:
            shown.append(truncate_middle(unified_diff(Draft({path: change})), BUDGET // 10))
    return "".join(shown).replace("\r\n", "\n").rstrip()


def _names_made_or_lost(change: Change) -> set[str]:
    """A module whose import has failed, or to which a name has moved, is not among those imported."""
    before, after = (set(re.findall(r"\w+", (data or b"").decode("latin-1"))) for data in (change.base, change.new))
    defined = (
        set(re.findall(r"(?:def|class) (\w+)", (data or b"").decode("latin-1"))) for data in (change.base, change.new)
    )
    return (before ^ after) | set.symmetric_difference(*defined)


def numbered(source: Source, number: int, mark: str = "|", longest: int = 300) -> str:
    return f"{number}{mark}" + truncate_middle(source.lines[number - 1].rstrip("\r\n"), longest)


class _Excerpts:
    """Lines of source, taken in order of importance for as long as they fit, and shown in the order of their files."""

    def __init__(self, sources: Sources, room: int) -> None:
        self.files: dict[str, set[int]] = {}
        self._sources = sources
        self._room = room
        self._executed: dict[str, set[int]] = defaultdict(set)

    def show_test(self, cause: FailureGroup) -> None:
        file = file_of(cause.test)
        failing = [frame.line for frame in cause.failure.frames if frame.file == file]
        test = locate_test(self._sources(file), cause.test)
        wanted = [line for place in failing for line in range(place - 20, place + 3)]
        if test and test.is_function:
            body = range(test.node.lineno, test.lines.stop)
            whole = next((lines for lines in (test.lines, body) if len(lines) <= 40), None)
            wanted = [*(whole or [*body[:5], *(line for line in wanted if line in body)])]
        self._show(file, wanted)

    def show_suspect(self, suspect: Suspect) -> None:
        self._executed[suspect.file] |= suspect.executed.keys()
        source = self._sources(suspect.file)
        if source.syntax_error:
            self._show(suspect.file, range(suspect.line - 10, suspect.line + 6))
            return
        function = source.function_at(suspect.line)
        owner = [d.node.lineno for d in source.definitions if function and d.name == ".".join(function.classes)]
        code = set(suspect.lines) - _long_docstring(function.node if function else None)
        near = {
            line + step for line in (*suspect.executed, suspect.line, suspect.lines.start) for step in (-1, 0, 1, 2)
        }
        if len(code) > _LONGEST_WHOLE_FUNCTION or not self._show(suspect.file, [*owner, *code]):
            self._show(suspect.file, [*owner, *(code & near)])

    def show_constants(self, suspect: Suspect) -> None:
        """The module's own assignments to names that the suspect uses: they ran at import, untraced."""
        source = self._sources(suspect.file)
        used = set(re.findall(r"\w+", source.text(suspect.lines)))
        for statement in source.tree.body:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                names = {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
                if names & used:
                    self._show(suspect.file, lines_of(statement)[:12])

    def complete_small_files(self, files: Iterable[str]) -> None:
        for file in files:
            if len((source := self._sources(file)).content) <= _SMALL_FILE:
                self._show(file, range(1, len(source.lines) + 1))

    def _show(self, file: str, lines: Iterable[int]) -> bool:
        source = self._sources(file)
        new = {line for line in lines if 1 <= line <= len(source.lines)} - self.files.get(file, set())
        size = len(file) + 4 + sum(len(numbered(source, line)) + 1 + 4 * (line - 1 not in new) for line in new)
        if size > self._room:
            return False
        if new:
            self._room -= size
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


def _long_docstring(node: ast.AST | None) -> set[int]:
    """Its lines after the first dozen."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node):
        return set(lines_of(node.body[0])[12:-1])
    return set()
