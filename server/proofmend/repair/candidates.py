"""Lists and ranks the candidate fixes for a group of failures."""

import ast
import math
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Source, Sources, lines_of, source_of
from proofmend.diagnosis.evidence import FailureGroup
from proofmend.probe.records import FunctionPatch
from proofmend.repair.edits import TextEdit, apply_edits
from proofmend.repair.name_index import NameIndex
from proofmend.repair.normal_form import to_normal_form
from proofmend.repair.patterns import mutations_at
from proofmend.repair.same_branches import count_idle_choices
from proofmend.repair.site import Mutation, MutationSite, Priority
from proofmend.workspace.text import split_lines

_MOST_SUSPECTS = 40
_PRIORS = {Priority.MATCHES_HEAD: 100, Priority.INDICATED: 2, Priority.COMMON: 1, Priority.RARE: 0.3}
_WHERE_IT_BROKE = 30
_LIKELY_SUSPECT = 0.1
_FAR_LIKELIER = 8


@dataclass(frozen=True, eq=False)
class Candidate:
    """One mutation at one suspect: a small change that may fix a failure."""

    site: MutationSite
    mutation: Mutation
    score: float = 0
    """How likely it is to be the fix, before any test has run. Only ratios between scores mean anything."""

    @property
    def file(self) -> str:
        return self.site.suspect.file

    @property
    def priority(self) -> Priority:
        return self.mutation.priority

    @property
    def is_at_likely_suspect(self) -> bool:
        return self.site.suspect.likelihood >= _LIKELY_SUSPECT

    @property
    def is_evident(self) -> bool:
        """Whether it restores the committed line, or undoes a classic mistake in one of the likeliest suspects."""
        return self.priority <= (Priority.INDICATED if self.is_at_likely_suspect else Priority.MATCHES_HEAD)

    def is_far_likelier_than(self, other: "Candidate") -> bool:
        return self.score > _FAR_LIKELIER * other.score

    @cached_property
    def swap(self) -> FunctionPatch | None:
        """The changed function, for patching into a running process.

        It is None when the change is not within one function's body, and needs the module to be imported again,
        and when a child process would not see it.
        """
        source, edits = self.site.source, self.mutation.edits
        if self.site.is_loaded_again or (function := source.function_at(self.site.suspect.line)) is None:
            return None
        start, stop = source.offset(function.lines.start), source.offset(function.lines.stop)
        body = self.site.start(function.node.body[0])
        if not all(body <= edit.start and edit.stop <= stop for edit in edits):
            return None
        text = apply_edits(source.content[start:stop], edits, offset=start)
        return FunctionPatch(self.file, function.lines.start, list(function.classes), text)

    def equivalence_key(self) -> Hashable:
        """Return a value that is equal for candidates that are known to behave alike."""
        if self.mutation.equivalence_key:
            return self.mutation.equivalence_key
        tree = Source(apply_edits(self.site.source.content, self.mutation.edits)).tree
        return self.file, to_normal_form(tree)

    def makes_branches_same(self) -> bool:
        """Return whether the change leaves a choice that decides nothing, where there was a real one."""
        old, line = self.site.source, self.site.suspect.line
        new = Source(apply_edits(old.content, self.mutation.edits))
        was, now = old.function_at(line), new.function_at(line)
        if was and now and was.name == now.name:
            return count_idle_choices(now.node) > count_idle_choices(was.node)
        return count_idle_choices(new.tree) > count_idle_choices(old.tree)

    @property
    def new_lines(self) -> list[str]:
        """The line of each edit, as it would read after the change."""
        content, edits, lines = self.site.source.content, self.mutation.edits, []
        for edit in edits:
            start = max(content.rfind("\n", 0, edit.start), content.rfind("\r", 0, edit.start)) + 1
            own = [other for other in edits if other.start >= start]
            changed = split_lines(apply_edits(content[start : edits[-1].stop + 500], own, offset=start))
            fresh = [line for line in changed[: edit.text.count("\n") + 1] if line.strip()]
            lines += [line.strip() for line in (fresh[-1:] if edit.text[:1] in "\r\n" and edit.text else fresh[:1])]
        return list(dict.fromkeys(lines))

    def shares_line_with(self, other: "Candidate") -> bool:
        return self.site is other.site and self.mutation.node.lineno == other.mutation.node.lineno

    def controls(self, strict: bool) -> list["Candidate"]:
        """Return changes that plainly disable something in the same place.

        If one of them passes too, the tests cannot tell this candidate from it. The `strict` ones are for code that
        many passing tests already run, and so deserves more doubt.
        """
        site, node = self.site, self.mutation.node
        if self.priority <= Priority.INDICATED:
            return []
        edits = [] if strict else list(self.mutation.control_mutations)
        if (condition := site.condition_of(node)) and strict == self.mutation.inverts:
            edits += [site.replace(condition, constant) for constant in ("True", "False")]
        if strict and isinstance(node, ast.BoolOp):
            edits += [site.replace(node, f"({site.text(value)})") for value in node.values]
        return [Candidate(site, replace(self.mutation, edits=own)) for own in edits]

    def __str__(self) -> str:
        return f"{self.mutation.kind} at {self.file}:{self.mutation.node.lineno} (`{'`, `'.join(self.new_lines[:2])}`)"


def candidates_for(group: FailureGroup, sources: Sources, names: NameIndex) -> list[Candidate]:
    """Return the candidates at the group's suspects, the most promising first. Tests are never changed."""
    found: dict[tuple[str, tuple[TextEdit, ...]], Candidate] = {}
    failure = replace(group.failure, frames=group.failure.frames_with_child)
    for suspect in [s for s in group.suspects if not (s.is_data or is_test_code(s.file))][:_MOST_SUSPECTS]:
        is_loaded_again = any(suspect.file in result.trace.loaded_again for result in group.results if result.trace)
        site = MutationSite(suspect, sources(suspect.file), failure, names, is_loaded_again)
        for candidate in _candidates_at(site):
            key = (candidate.file, candidate.mutation.edits)
            if key not in found or candidate.priority < found[key].priority:
                found[key] = candidate
    in_function = Counter(id(candidate.site) for candidate in found.values())
    alike = Counter((c.mutation.node, c.mutation.kind, c.priority) for c in found.values())
    places = Counter(key[:2] for key in {(id(c.site), c.mutation.kind, c.mutation.node) for c in found.values()})

    def score(candidate: Candidate) -> float:
        """Share each prior among its kind.

        Twenty other names for one variable are together no likelier than the one other truth value. And since
        code has many more names than operators, each name is less likely to be the wrong one.
        """
        site, mutation = candidate.site, candidate.mutation
        place = math.sqrt(site.suspect.likelihood / in_function[id(site)]) * _line_weight(candidate)
        place /= math.sqrt(places[id(site), mutation.kind])
        prior = _PRIORS[mutation.priority] * mutation.weight
        return place * prior / alike[mutation.node, mutation.kind, mutation.priority]

    scored = (replace(candidate, score=score(candidate)) for candidate in found.values())
    return sorted(scored, key=lambda candidate: -candidate.score)


def _line_weight(candidate: Candidate) -> float:
    """Return how suspicious the candidate's line is. Each passing test that runs the line makes it less so."""
    site, lines = candidate.site, lines_of(candidate.mutation.node)
    passes = site.suspect.executed
    doubt = (1 + min(passes.values(), default=0)) / (1 + passes.get(lines.start, max(passes.values(), default=0)))
    broke = any(frame.file == candidate.file and frame.line in lines for frame in site.failure.frames[-1:])
    return math.sqrt(doubt) * (_WHERE_IT_BROKE if broke else 1)


def _candidates_at(site: MutationSite) -> Iterator[Candidate]:
    change = site.names.changes.get(site.suspect.file)
    committed = {line.strip() for line in source_of(change.base).lines} if change else set()
    lost = committed - {line.strip() for line in site.source.lines}
    for node in site.nodes:
        for mutation in mutations_at(site, node):
            if all(site.source.content[edit.start : edit.stop] == edit.text for edit in mutation.edits):
                continue
            candidate = Candidate(site, mutation)
            if lost and node.lineno in site.suspect.changed and lost.issuperset(candidate.new_lines):
                candidate = Candidate(site, replace(mutation, priority=Priority.MATCHES_HEAD))
            yield candidate
