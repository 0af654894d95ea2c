"""Applies one replacement after another, for as long as the failing tests' errors name them."""

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from proofmend.analysis.discovery import is_test_code
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step
from proofmend.diagnosis.evidence import Evidence, original_sources
from proofmend.diagnosis.name_hints import NameHint, find_name_hint
from proofmend.probe.records import Failure, TestResult, covers
from proofmend.repair.name_index import last_name
from proofmend.repair.upgrades.codebase import Codebase, FailedStatement, Place
from proofmend.repair.upgrades.imported_names import NameChange, find_unused_imports
from proofmend.repair.upgrades.libraries import Libraries
from proofmend.repair.upgrades.local_names import AttributeChange, VariableChange
from proofmend.repair.upgrades.options import Option, OptionFinder
from proofmend.runners.changes import changed_lines
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.text import Text

_MOST_RUNS = 60


@dataclass(frozen=True)
class Upgrade:
    """One replacement that has been made, with all the uses of the old name, changed or not."""

    option: Option
    hint: NameHint
    tests: tuple[str, ...]
    """The tests whose error asked for it."""
    changed: tuple[Place, ...]
    left: tuple[Place, ...]
    is_certain: bool
    """The error stated this replacement, and no other."""


@dataclass(frozen=True)
class Upgraded:
    """The project after some upgrades, and the targets that still fail with them."""

    codebase: Codebase
    failing: tuple[TestResult, ...]
    draft: Draft = field(default_factory=Draft)
    upgrades: tuple[Upgrade, ...] = ()
    passing: frozenset[str] = frozenset()

    def has_helped(self, upgrade: Upgrade) -> bool:
        return any(covers(test, passed) for test in upgrade.tests for passed in self.passing)

    @property
    def is_one_typo(self) -> bool:
        """Whether all that was done is to respell one word on one line, which the search checks more closely."""
        lines = {(place.file, place.line) for upgrade in self.upgrades for place in upgrade.changed}
        options = [upgrade.option for upgrade in self.upgrades]
        is_searched = all(
            o.guess and (o.is_own or isinstance(o.change, AttributeChange | VariableChange)) for o in options
        )
        return len(lines) == 1 and is_searched and not any(map(is_test_code, self.draft))

    def list_untested_guesses(self, unrun: Mapping[str, Collection[int]]) -> list[Upgrade]:
        """Return the guessed replacements that the tests only import. Any name that exists would pass for those."""

        def is_tested(upgrade: Upgrade) -> bool:
            words, lines = {upgrade.option.new_word, upgrade.hint.old}, []
            for file in {place.file for place in upgrade.changed}:
                nodes = list(ast.walk(self.codebase.source(file).tree))
                aliases = {node.asname for node in nodes if isinstance(node, ast.alias) and node.name in words}
                uses = (n for n in nodes if isinstance(n, ast.expr) and last_name(n) in words | aliases)
                lines += [node.lineno not in unrun.get(file, ()) for node in uses]
            return any(lines)

        guessed = (each for each in self.upgrades if each.option.guess and isinstance(each.option.change, NameChange))
        return [each for each in guessed if each.option.guess < 1 and not each.option.is_own and not is_tested(each)]


class Upgrader:
    """Tries each replacement on the tests that still fail, and keeps it if they get past the error that named it."""

    def __init__(self, runner: TestRunner, evidence: Evidence, emit: Emit) -> None:
        self._runner = runner
        self._evidence = evidence
        self._emit = emit
        self._runs_left = _MOST_RUNS
        self.libraries = cache(lambda member: Libraries(runner.environment, member))

    async def upgrade(self) -> Upgraded | None:
        """Return the project with every replacement that helps, or None if no error is about a name."""
        failing = tuple(result for group in self._evidence.groups for result in group.results)
        if not _group_by_hint(failing):
            return None
        shadow = self._runner.environment.shadow
        files = [path for path in shadow.paths if path.endswith(".py")]
        start = Upgraded(Codebase(files, original_sources(shadow)), failing)
        done = await self._upgrade_from(start, refused=set())
        # A doubtful change that only gets its tests to another failure must not ride along with the good ones.
        useless = {each.hint for each in done.upgrades if not each.is_certain and not done.has_helped(each)}
        return await self._upgrade_from(start, useless) if useless and done.passing else done

    async def _upgrade_from(self, state: Upgraded, refused: set[NameHint]) -> Upgraded:
        while self._runs_left > 0 and (waiting := _group_by_hint(state.failing, refused)):
            hint, results = next(iter(waiting.items()))
            if better := await self._apply_best(state, hint, results):
                state = better
            else:
                refused.add(hint)
        return state

    async def _apply_best(self, state: Upgraded, hint: NameHint, results: list[TestResult]) -> Upgraded | None:
        libraries = self.libraries(self._runner.environment.member_for(results[0].id))
        failures = [result.failure for result in results if result.failure]
        finder = await run_in_thread(OptionFinder, state.codebase, libraries, hint, failures)
        options = [option for option in await finder.find() if not _may_be_the_typo(option, hint, state.codebase)]
        is_certain = len({str(option.change.new) for option in options}) == 1 and not options[0].guess
        tried: list[Upgraded] = []
        for option in options:
            upgrade = Upgrade(option, hint, tuple(result.id for result in results), (), (), is_certain)
            edited = await run_in_thread(self._apply, state, upgrade, finder.statements)
            if edited.draft != state.draft and await run_in_thread(_is_past, state, ran := await self._run(edited)):
                tried.append(ran)
                if is_certain or not (ran.failing or option.guess):
                    break
        tried.sort(key=lambda each: -len(each.passing))
        ranks = [(len(each.passing), each.upgrades[-1].option.guess) for each in tried]
        is_a_toss_up = len(ranks) > 1 and ranks[0] == ranks[1] and ranks[0][1]
        return tried[0] if tried and not is_a_toss_up else None

    def _apply(self, state: Upgraded, upgrade: Upgrade, failed: Sequence[FailedStatement]) -> Upgraded:
        before, option = state.codebase, upgrade.option
        has_failed = {node for statement in failed for node in statement.nodes}

        def may_change(file: str, node: ast.AST) -> bool:
            return node in has_failed or node not in before.guarded(file)

        places = list(dict.fromkeys(option.change.find_places(before, may_change)))
        if not _are_tests_at_fault(places, failed) or (option.guess and option.is_own):
            places = [Place(each.file, each.line) if is_test_code(each.file) else each for each in places]
        after = before.with_edits(places)
        changed = [each for each in places if each.edits and after.source(each.file) is not before.source(each.file)]
        after = after.with_edits(find_unused_imports(before, after))
        upgrade = replace(upgrade, changed=tuple(changed), left=tuple(set(places).difference(changed)))
        return replace(state, codebase=after, draft=self._make_draft(after), upgrades=(*state.upgrades, upgrade))

    def _make_draft(self, codebase: Codebase) -> Draft:
        changes = {}
        for file, source in codebase.changed.items():
            base = self._runner.environment.shadow.original(file) or b""
            changes[file] = Change(base, Text.decode(base, file).encode(source.content, file))
        return Draft(changes)

    async def _run(self, state: Upgraded) -> Upgraded:
        self._runs_left -= 1
        self._emit(Step(f"Replacing {state.upgrades[-1].option}".replace("`", "")))
        tests = [result.id for result in state.failing]
        run = await self._runner.run(state.draft, request_for(tests), warm=True)
        passing = state.passing | {result.id for result in run.passing}
        failing = {r.id: r for test in tests for r in run.under(test) if r.failure}
        # A file that cannot be loaded stands for only those of its tests that were asked for.
        narrowed = [replace(r, id=test) for test in tests for r in failing.values() if covers(r.id, test)]
        inner = [r for r in failing.values() if not any(covers(r.id, test) for test in tests)]
        return replace(state, failing=(*narrowed, *inner), passing=passing)


def _group_by_hint(
    failing: Sequence[TestResult], refused: Collection[NameHint] = ()
) -> dict[NameHint, list[TestResult]]:
    """Group the failures by what they say about a name. Those that state a replacement come first."""
    groups: dict[NameHint, list[TestResult]] = {}
    for result in failing:
        if result.failure and (hint := find_name_hint(result.failure)) and hint not in refused:
            groups.setdefault(hint, []).append(result)
    return dict(sorted(groups.items(), key=lambda pair: not pair[0].new))


def _may_be_the_typo(option: Option, hint: NameHint, codebase: Codebase) -> bool:
    """Return whether it is as likely that the project's definition is misspelt as that its uses are."""
    is_rarer = codebase.count_uses(option.new_word) < codebase.count_uses(hint.old) if option.guess else False
    return option.is_own and is_rarer


def _are_tests_at_fault(places: Sequence[Place], failed: Sequence[FailedStatement]) -> bool:
    """Return whether a test failed on its own use of the old name, so that no change to other code can fix it."""
    in_tests = [statement for statement in failed if is_test_code(statement.file)]
    return any(place.file == each.file and place.line in each.lines for place in places for each in in_tests)


def _is_past(before: Upgraded, after: Upgraded) -> bool:
    """Return whether the latest upgrade has got one of its tests past the error, and not just to another there."""
    upgrade = after.upgrades[-1]
    edited = {
        file: changed_lines(Change(before.codebase.source(file).content.encode(), source.content.encode()))
        for file, source in after.codebase.changed.items()
    }

    def list_places(state: Upgraded, failure: Failure) -> list[tuple[str, str]]:
        return [(f.file, state.codebase.source(f.file).line(f.line)) for f in failure.frames if f.in_project]

    was = [list_places(before, result.failure) for result in before.failing if result.failure]

    def is_stuck(failure: Failure) -> bool:
        hint, statements = find_name_hint(failure), after.codebase.list_failed_statements(failure)
        is_at_edit = any(not edited.get(each.file, set()).isdisjoint(each.lines) for each in statements[:1])
        if hint == upgrade.hint:
            return is_at_edit or list_places(after, failure) in was
        return is_at_edit and (hint is None or hint.old == upgrade.option.new_word)

    own = [result.failure for result in after.failing if any(covers(test, result.id) for test in upgrade.tests)]
    return after.has_helped(upgrade) or not all(map(is_stuck, filter(None, own)))
