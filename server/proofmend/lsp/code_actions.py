"""Works out a file's code lenses, code actions and failing lines. It only parses the file, and runs nothing."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from lsprotocol import types

from proofmend.analysis.discovery import FoundTest, is_test_file, owner_of
from proofmend.analysis.outline import Outline
from proofmend.analysis.source import Source
from proofmend.core.behaviour import Difference
from proofmend.core.text import escape_controls, truncate_middle
from proofmend.lsp.command_names import CommandName
from proofmend.lsp.documents import Document
from proofmend.lsp.positions import Positions
from proofmend.lsp.results import FailingTest, KnownResults
from proofmend.probe.records import TestId, covers
from proofmend.workspace.buffers import BOM

_FIX = "Fix failing test"
_MOST_DIAGNOSTICS = 3
_LONGEST_CALL = 60


def make_action(title: str, command: str, argument: Mapping[str, object], is_fix: bool = True) -> types.CodeAction:
    """Return a code action that runs one of our commands. Its kind is a quick fix, or else a refactoring."""
    title, kind = escape_controls(title), types.CodeActionKind.QuickFix if is_fix else types.CodeActionKind.Refactor
    return types.CodeAction(title, kind, command=types.Command(title=title, command=command, arguments=[argument]))


class FileAnnotations:
    """The tests and failures in one version of a file's text, and the lenses and code actions for them.

    Making one may parse the file, so that is done in a thread.
    """

    def __init__(self, root: Path, file: Document, outline: Outline, results: KnownResults, encoding: str) -> None:
        self.root, self.path, self.uri = root, file.path, file.uri
        self.positions = Positions(file.text, encoding)
        self._results = results
        self.failures: dict[int, list[FailingTest]] = {}
        """The tests that fail on each line. A test of which nothing more is known fails where it is defined."""
        relevant = [failing for failing in results.failing if file.path in failing.paths]
        for failing in relevant:
            for line in _failure_lines(file.path, outline, failing):
                self.failures.setdefault(line, []).append(failing)
        self.failures = dict(sorted(self.failures.items()))
        # unittest also looks in a file such as testcart.py, whose name alone says too little.
        is_named_as_tests = is_test_file(file.path.name) or (
            file.path.name.startswith("test") and any(test.is_class for test in outline.tests)
        )
        self._tests = outline.tests if is_named_as_tests or any(f.path == file.path for f in relevant) else []
        self._is_unparsable_test_file = is_named_as_tests and not outline.parses

    @cached_property
    def lenses(self) -> list[dict[str, object]]:
        """The lenses as JSON. For a long file, lsprotocol's types take twenty times as long to build and send."""

        def add(line: int, title: str, command: CommandName, test: TestId) -> None:
            index, start, end = self.positions.code_in(line)
            span = {"start": {"line": index, "character": start}, "end": {"line": index, "character": end}}
            arguments = [{"uri": self.uri, "test": test}]
            lenses.append({"range": span, "command": {"title": title, "command": command, "arguments": arguments}})

        lenses: list[dict[str, object]] = []
        for test in self._tests:
            add(test.line, "Run tests" if test.is_class else "Run test", CommandName.RUN_TESTS, self._id(test))
            if self._fails(test) and not (test.is_class and self._holds_others(test)):
                add(test.line, _FIX, CommandName.FIX_TEST, self._id(test))
            elif not test.is_class and not self._results.passes(self.path, test.name):
                add(test.line, "Fix if failing", CommandName.FIX_TEST, self._id(test))
        for line in sorted(self.failures.keys() - {test.line for test in self._tests}):
            add(line, _FIX, CommandName.FIX_TEST, self.failures[line][0].id_in(self.root).function)
        return lenses

    def actions(self, span: types.Range) -> list[types.CodeAction]:
        """Return the actions on the test that `span` starts in, and on the failures in its lines."""

        def on_test(title: str, command: CommandName, test: TestId) -> types.CodeAction:
            return make_action(title, command, {"uri": self.uri, "test": test})

        first, last = span.start.line + 1, span.end.line + 1
        test = next((test for test in reversed(self._tests) if first in test.lines), None)
        failing = [found[0].id_in(self.root).function for line, found in self.failures.items() if first <= line <= last]
        wanted = failing
        if test and (self._fails(test) or not self._results.passes(self.path, test.name)):
            wanted = [self._id(test), *(other for other in failing if not covers(self._id(test), other))]
        elif self._is_unparsable_test_file:
            wanted = [*failing, self._file]
        actions = [on_test(f"{_FIX} {t.name or f'in {t}'}", CommandName.FIX_TEST, t) for t in dict.fromkeys(wanted)]
        if test and self._fails(test):
            actions.append(on_test(f"Update this test ({test.name})", CommandName.UPDATE_TEST, self._id(test)))
            actions.append(on_test("Explain this failure", CommandName.EXPLAIN_FAILURE, self._id(test)))
        if test and self._fails(test) and self._has_history:
            actions.append(on_test("Find the breaking commit", CommandName.FIND_BREAKING_COMMIT, self._id(test)))
            with_bisect = {"uri": self.uri, "test": self._id(test), "bisect": True}
            actions.append(make_action("Find the breaking commit and fix", CommandName.FIX_TEST, with_bisect))
        if len(self._results.failing) > 1 and (failing or (test and self._fails(test))):
            actions.append(make_action("Fix all failing tests", CommandName.FIX_TEST, {"uri": self.root.as_uri()}))
        if test:
            actions.append(on_test(f"Run {test.name}", CommandName.RUN_TESTS, self._id(test)))
        return actions

    @cached_property
    def _has_history(self) -> bool:
        return any(os.path.exists(folder / ".git") for folder in (self.root, *self.root.parents))

    @cached_property
    def _file(self) -> TestId:
        return TestId(self.path.relative_to(self.root).as_posix())

    @cached_property
    def _failing_names(self) -> set[tuple[str, ...]]:
        """The names, in parts, of this file's failing tests and of the classes that they are in."""
        names = [failing.id_in(self.root).name_parts for failing in self._results.failing if failing.path == self.path]
        return {tuple(parts[: depth + 1]) for parts in names for depth in range(len(parts))}

    def _fails(self, test: FoundTest) -> bool:
        return bool(self._failing_names) and tuple(self._id(test).name_parts) in self._failing_names

    def _holds_others(self, test: FoundTest) -> bool:
        """Return whether a class has failing tests with lenses of their own. Inherited tests have none."""
        return any(other.line in test.lines and other is not test and self._fails(other) for other in self._tests)

    def _id(self, test: FoundTest) -> TestId:
        return TestId.of(self._file, test.name)


def _failure_lines(path: Path, outline: Outline, failing: FailingTest) -> list[int]:
    """Return the lines of this file on which the failure is shown."""
    lines = [line for anchor in failing.anchors if anchor.path == path and (line := anchor.find_in(outline.lines))]
    if failing.path != path:
        return lines
    test = failing.id_in(path.parent)
    defined_at = owner_of(test, outline.definitions)
    is_doctest = "." in test.function.name or test.name == path.stem or path.suffix != ".py"
    if test.name and outline.parses and not (defined_at or is_doctest):
        return []  # renamed or deleted since; pytest's cache never forgets those
    return lines or [defined_at or 1]


def actions_on_diagnostics(params: types.CodeActionParams) -> list[types.CodeAction]:
    """Return the actions that fix what other tools, such as linters, have reported in the range."""
    actions = []
    for found in params.context.diagnostics:
        if found.source != "proofmend" and found.severity != types.DiagnosticSeverity.Hint:
            message = found.message if isinstance(found.message, str) else found.message.value
            origin = " ".join(str(part) for part in (found.source, found.code) if part)
            argument = {**_lines(params, found.range), "text": f"{message} ({origin})" if origin else message}
            title = "Fix with Proofmend: " + truncate_middle(message.strip().partition("\n")[0], 80)
            actions.append(make_action(title, CommandName.FIX_DIAGNOSTIC, argument))
    return actions[:_MOST_DIAGNOSTICS]


def actions_on_difference(proposal: str, number: int, difference: Difference) -> list[types.CodeAction]:
    """Return the two answers to a difference. `number` is its place in the proposal's behaviour diff."""
    call, argument = truncate_middle(difference.call, _LONGEST_CALL), {"id": proposal, "difference": number}
    return [
        make_action(f"Keep the old behaviour of {call}", CommandName.KEEP_OLD_BEHAVIOUR, argument),
        make_action(f"Add as a test: {call}", CommandName.ADD_AS_TEST, argument),
    ]


def actions_on_code(params: types.CodeActionParams, text: str, is_test: bool, can_ask: bool) -> list[types.CodeAction]:
    """Return the actions on a function and on a selection. `can_ask` means that the editor can ask what to change."""
    start, end, titles = params.range.start, params.range.end, {}
    if not is_test and (function := Source(text.removeprefix(BOM)).function_at(start.line + 1)):
        titles[CommandName.WRITE_TEST] = f"Write a test for {function.name}"
    if end.line > start.line or end.character > start.character + 1:  # Helix's cursor is a selection of one character
        titles[CommandName.EXPLAIN_SELECTION] = "Explain the selection"
        if can_ask:
            titles[CommandName.EDIT_SELECTION] = "Edit the selection..."
    return [make_action(title, name, _lines(params, params.range), is_fix=False) for name, title in titles.items()]


def _lines(params: types.CodeActionParams, span: types.Range) -> dict[str, object]:
    ends_on_a_line_start = span.end.character == 0 and span.end.line > span.start.line
    last = span.end.line if ends_on_a_line_start else span.end.line + 1
    return {"uri": params.text_document.uri, "first": span.start.line + 1, "last": last}
