"""What the model is told of a draft that has not failed. Each kind is said once, as it may have its reasons."""

import ast
import re
from collections.abc import Iterator

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import source_of
from proofmend.core.cancel import run_in_thread
from proofmend.core.text import format_list
from proofmend.core.verdict import ReasonCode, Verdict
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_DOCS = (".md", ".rst")
_HISTORY = re.compile(r"(?i)change(s|log)|history|news|release")
_MOST_FILES = 20


class Reminders:
    """Keeps track of which reminders the model has had in this turn."""

    def __init__(self, shadow: Shadow, is_fix: bool) -> None:
        self.has_given_any = False
        self._shadow = shadow
        self._given = {"tests and docs"} if is_fix else set()  # a fix has its test, and changes no interface

    async def find_due(self, draft: Draft, verdict: Verdict) -> dict[str, list[str]]:
        """Return the lines of each kind of reminder that applies, and has not been given."""
        found = {
            "tests and docs": missing_tests_and_docs(draft, verdict, self._shadow),
            "unrun lines": _describe_unrun_lines(verdict),
            "incomplete fix": _describe_incomplete_fix(verdict),
            "differences": _describe_differences(verdict),
        }
        due = {kind: await run_in_thread(list, lines) for kind, lines in found.items() if kind not in self._given}
        return {kind: lines for kind, lines in due.items() if lines}

    async def give(self, draft: Draft, verdict: Verdict) -> str | None:
        if not (due := await self.find_due(draft, verdict)):
            return None
        self._given.update(due)
        self.has_given_any = True
        lines = (line for lines in due.values() for line in lines)
        return "\n".join([*lines, "Deal with that if it applies, or say why not, and propose again."])


def _describe_unrun_lines(verdict: Verdict) -> Iterator[str]:
    coverage = verdict.coverage
    if coverage and coverage.is_exact and coverage.unrun_code and verdict.tests.collected:
        places = format_list(map(str, coverage.unrun_code), _MOST_FILES)
        yield f"No test runs what you changed in {places}. Add a test that does, or drop code that is not needed."


def _describe_incomplete_fix(verdict: Verdict) -> Iterator[str]:
    texts = (reason.text for reason in verdict.reasons if reason.code == ReasonCode.INCOMPLETE_FIX)
    yield from (f"The tests that you were given pass, but {text}." for text in texts)


def _describe_differences(verdict: Verdict) -> Iterator[str]:
    if verdict.behaviour and verdict.behaviour.unexpected:
        yield "Your change also has these effects, which no test asks for, and the user will see them:"
        yield from (f"- {difference}" for difference in verdict.behaviour.unexpected)


def missing_tests_and_docs(draft: Draft, verdict: Verdict, shadow: Shadow) -> Iterator[str]:
    """Yield a reminder if no test depends on the change, and one if it may have outdated the docs."""
    code = {path: change for path, change in draft.items() if path.endswith(".py") and not is_test_code(path)}
    old = dict(pair for change in code.values() for pair in _signatures(change.base))
    new = dict(pair for change in code.values() for pair in _signatures(change.new))
    tests, has_test_edits = verdict.tests, any(map(is_test_code, draft))
    if code and tests.added and not tests.fail_without:
        yield "None of your new tests fails without your change, so they do not test it."
    elif (added := new.keys() - old.keys()) and tests.collected and not (has_test_edits or tests.fixed):
        yield f"No test comes with {format_list(sorted(added))}."
    elif code and tests.collected and ReasonCode.CHANGE_NOT_RUN in verdict.reason_codes:
        yield "No test runs the code that you changed."
    if changed := [name for name, signature in old.items() if new.get(name) != signature]:
        names = "|".join(re.escape(name.rpartition(".")[2]) for name in changed)
        mention = re.compile(rf"(?:`[\w.]*|import )\b(?:{names})\b|\b(?:{names})\(".encode())
        docs = [p for p in shadow.paths if p.endswith(_DOCS) and p not in draft and not _HISTORY.search(p)]
        if outdated := [path for path in docs if mention.search(shadow.read(path) or b"")]:
            what = f"the name or signature of {format_list(changed)}"
            yield f"You have changed {what}, which may outdate {format_list(outdated)}."


def _signatures(data: bytes | None) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the parameter names of each public class and function."""
    for found in source_of(data).definitions:
        if not any(part.startswith("_") for part in found.name.split(".")):
            parameters = () if isinstance(found.node, ast.ClassDef) else ast.walk(found.node.args)
            yield found.name, [node.arg for node in parameters if isinstance(node, ast.arg)]
