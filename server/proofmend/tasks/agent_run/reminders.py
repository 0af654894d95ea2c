"""What a change should have come with, and has not: tests that depend on it, and the docs that it outdates."""

import ast
import re
from collections.abc import Iterator

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import source_of
from proofmend.core.text import format_list
from proofmend.core.verdict import ReasonCode, Verdict
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_DOCS = (".md", ".rst")
_HISTORY = re.compile(r"(?i)change(s|log)|history|news|release")


def missing_tests_and_docs(draft: Draft, verdict: Verdict, shadow: Shadow) -> Iterator[str]:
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
        docs = [
            path for path in shadow.paths if path.endswith(_DOCS) and path not in draft and not _HISTORY.search(path)
        ]
        if outdated := [path for path in docs if mention.search(shadow.read(path) or b"")]:
            yield f"You have changed the name or signature of {format_list(changed)}, which may outdate {format_list(outdated)}."


def _signatures(data: bytes | None) -> Iterator[tuple[str, list[str]]]:
    """Of the public classes and functions."""
    for found in source_of(data).definitions:
        if not any(part.startswith("_") for part in found.name.split(".")):
            parameters = () if isinstance(found.node, ast.ClassDef) else ast.walk(found.node.args)
            yield found.name, [node.arg for node in parameters if isinstance(node, ast.arg)]
