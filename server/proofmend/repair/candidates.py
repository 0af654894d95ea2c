"""The slips at a cause's suspects, as changes that can be tried."""

import ast
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Source, Sources, lines_of, source_of
from proofmend.diagnosis.evidence import FailureGroup
from proofmend.probe.records import FunctionPatch
from proofmend.repair.equivalence import normal_form
from proofmend.repair.name_index import NameIndex
from proofmend.repair.patterns import PATTERNS
from proofmend.repair.site import Edit, Mutation, MutationSite, Priority
from proofmend.workspace.text import split_lines

_MOST_SUSPECTS = 40
_PRIORS = {Priority.MATCHES_HEAD: 100, Priority.INDICATED: 2, Priority.COMMON: 1, Priority.RARE: 0.3}
_WHERE_IT_BROKE = 30


@dataclass(frozen=True, eq=False)
class Candidate:
    site: MutationSite
    slip: Mutation

    @property
    def file(self) -> str:
        return self.site.suspect.file

    @cached_property
    def swap(self) -> FunctionPatch | None:
        """None when the change is not within one function's body, and needs the module to be imported again."""
        site = self.site
        function = site.source.function_at(site.suspect.line)
        if function is None:
            return None
        start, stop = site.source.offset(function.lines.start), site.source.offset(function.lines.stop)
        body = site.source.offset(function.node.body[0].lineno, function.node.body[0].col_offset)
        if not all(body <= edit.start and edit.stop <= stop for edit in self.slip.edits):
            return None
        shifted = [Edit(edit.start - start, edit.stop - start, edit.text) for edit in self.slip.edits]
        source = edited(site.source.content[start:stop], shifted)
        return FunctionPatch(self.file, function.lines.start, list(function.classes), source)

    @property
    def meaning(self) -> Hashable:
        """Equal for candidates that are known to behave alike."""
        if self.slip.equivalence_key:
            return self.slip.equivalence_key
        return self.file, normal_form(Source(edited(self.site.source.content, self.slip.edits)).tree)

    @property
    def new_lines(self) -> list[str]:
        """The line of each edit, as it would be."""
        content, lines = self.site.source.content, []
        for edit in self.slip.edits:
            start = max(content.rfind("\n", 0, edit.start), content.rfind("\r", 0, edit.start)) + 1
            own = [Edit(e.start - start, e.stop - start, e.text) for e in self.slip.edits if e.start >= start]
            mended = split_lines(edited(content[start : self.slip.edits[-1].stop + 500], own))
            fresh = [line for line in mended[: edit.text.count("\n") + 1] if line.strip()]
            lines += [line.strip() for line in (fresh[-1:] if edit.text[:1] in "\r\n" and edit.text else fresh[:1])]
        return list(dict.fromkeys(lines))

    def shares_line_with(self, other: "Candidate") -> bool:
        return self.site is other.site and self.slip.node.lineno == other.slip.node.lineno

    def controls(self, strict: bool) -> list["Candidate"]:
        """Changes that plainly disable something in the same place.

        If one of them passes too, the tests cannot tell this candidate from it. The `strict` ones
        are for code that many passing tests already run, and so deserves more doubt.
        """
        site, node = self.site, self.slip.node
        if self.slip.priority <= Priority.INDICATED:
            return []
        edits = [] if strict else list(self.slip.control_mutations)
        if (condition := site.condition_of(node)) and strict == self.slip.inverts:
            edits += [site.replace(condition, constant) for constant in ("True", "False")]
        if strict and isinstance(node, ast.BoolOp):
            edits += [site.replace(node, f"({site.text(value)})") for value in node.values]
        return [Candidate(site, replace(self.slip, edits=own)) for own in edits]

    def __str__(self) -> str:
        return f"{self.slip.kind} at {self.file}:{self.slip.node.lineno} (`{'`, `'.join(self.new_lines[:2])}`)"


def edited(content: str, edits: Iterable[Edit]) -> str:
    for edit in sorted(edits, reverse=True):
        content = content[: edit.start] + edit.text + content[edit.stop :]
    return content


def candidates_for(cause: FailureGroup, sources: Sources, vocabulary: NameIndex) -> list[Candidate]:
    """The most promising first. Tests are never changed."""
    found: dict[tuple[str, tuple[Edit, ...]], Candidate] = {}
    for suspect in [suspect for suspect in cause.suspects if not is_test_code(suspect.file)][:_MOST_SUSPECTS]:
        for candidate in _at(MutationSite(suspect, sources(suspect.file), cause.failure, vocabulary)):
            key = (candidate.file, candidate.slip.edits)
            if key not in found or candidate.slip.priority < found[key].slip.priority:
                found[key] = candidate
    in_function = Counter(id(candidate.site) for candidate in found.values())
    alike = Counter((c.slip.node, c.slip.kind, c.slip.priority) for c in found.values())

    def promise(candidate: Candidate) -> float:
        """Twenty other names for one variable are together no likelier than the one other truth value."""
        site, slip = candidate.site, candidate.slip
        place = math.sqrt(site.suspect.likelihood / in_function[id(site)]) * _doubt_of_line(candidate)
        return place * _PRIORS[slip.priority] / alike[slip.node, slip.kind, slip.priority]

    return sorted(found.values(), key=promise, reverse=True)


def _doubt_of_line(candidate: Candidate) -> float:
    """Each passing test that runs a line speaks for it."""
    site, lines = candidate.site, lines_of(candidate.slip.node)
    passes = site.suspect.executed
    doubt = (1 + min(passes.values(), default=0)) / (1 + passes.get(lines.start, max(passes.values(), default=0)))
    broke = any(frame.file == candidate.file and frame.line in lines for frame in site.failure.frames[-1:])
    return math.sqrt(doubt) * (_WHERE_IT_BROKE if broke else 1)


def _at(site: MutationSite) -> Iterator[Candidate]:
    change = site.vocabulary.changes.get(site.suspect.file)
    committed = {line.strip() for line in source_of(change.base).lines} if change else set()
    lost = committed - {line.strip() for line in site.source.lines}
    for node in site.nodes:
        for slip in (slip for pattern in PATTERNS for slip in pattern(site, node)):
            candidate = Candidate(site, slip)
            if all(site.source.content[edit.start : edit.stop] == edit.text for edit in slip.edits):
                continue
            if lost and node.lineno in site.suspect.changed and lost.issuperset(candidate.new_lines):
                candidate = Candidate(site, replace(slip, priority=Priority.MATCHES_HEAD))
            yield candidate
