"""Explains a failure that follows other tests: which state they leave behind, and which code changes that state."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import Sources
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step
from proofmend.core.failure_conditions import Predecessors
from proofmend.core.text import format_list
from proofmend.diagnosis.evidence import Evidence, FailureGroup, original_sources
from proofmend.diagnosis.minimize import minimize
from proofmend.diagnosis.suspects import Suspect
from proofmend.probe.records import Leak, LeakSearch, TestId, TestResult
from proofmend.runners.run import failure_place
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_MOST_EXPLAINED = 2
_MOST_POLLUTERS = 3
_MOST_SHOWN = 4
_MOST_WRITERS = 3
_WORDS_OF_KIND = {"folder": ["chdir"], "file": ["open", "write_text", "write_bytes", "touch", "mkdir", "makedirs"]}


def describe_order(after: Predecessors) -> str:
    """Return the sentence that names what a test has to follow in order to fail."""
    cause = f"after {format_list(after.tests[::-1])}"
    if not after.tests:
        cause = f"when {format_list(after.files)} {'is' if len(after.files) == 1 else 'are'} imported"
    by_chance = (
        "" if after.is_usual_order else " That order comes about when the tests are shuffled or run in parallel."
    )
    return f"It fails like this only {cause}, and not on its own.{by_chance}"


async def add_leaked_state(evidence: Evidence, runner: TestRunner, emit: Emit) -> Evidence:
    """For the first few groups that follow other tests, add what those leave behind, and make suspects of them."""
    groups, sources = list(evidence.groups), original_sources(runner.environment.shadow)
    dependent = [index for index, group in enumerate(groups) if group.test in runner.predecessors]
    for index in dependent[:_MOST_EXPLAINED]:
        group = groups[index]
        after = runner.predecessors[group.test]
        if after.is_slow or not 0 < len(after.tests) <= _MOST_POLLUTERS:
            continue
        emit(Step("Looking for what the earlier tests leave behind"))
        cures, leaks = await _find_leaks(runner, group, sources)
        traced = await runner.run(Draft(), replace(request_for(after.tests), trace=after.tests), warm=True)
        polluters = [traced.results[test] for test in after.tests if test in traced.results]
        suspects = await run_in_thread(_find_writers, polluters, cures, sources)
        sentences = (*group.circumstances[:1], *_describe_leaks(cures, leaks), *group.circumstances[1:])
        groups[index] = replace(group, suspects=_put_first(suspects, group.suspects), circumstances=sentences)
    return evidence.with_groups(groups)


async def _find_leaks(runner: TestRunner, group: FailureGroup, sources: Sources) -> tuple[list[list[Leak]], list[Leak]]:
    """Return up to two sets of state that each make the test pass when undone, and all the project's changed state.

    There are two when a failure needs both a setting and what was cached for it. Either may be the one at fault.
    """

    async def run(restore: Sequence[Leak]) -> tuple[list[Leak], TestResult | None]:
        search = LeakSearch(group.test, [leak.name for leak in restore])
        found = await runner.run(Draft(), replace(request_for([group.test]), leak_search=search), warm=True)
        return found.leaks, found.results.get(group.test)

    async def is_cure(restore: Sequence[Leak]) -> bool:
        _, result = await run(restore)
        return result is not None and result.outcome == "passed"

    async def find_cure(*attempts: list[Leak]) -> list[Leak]:
        for candidates in dict.fromkeys(map(tuple, attempts)):
            if candidates and await is_cure(candidates):
                return list(candidates) if len(candidates) == 1 else await minimize(candidates, is_cure)
        return []

    leaks, result = await run(())
    if failure_place(result) != failure_place(group.results[0]):
        return [], []
    trace = group.results[0].trace
    lines = (sources(file).line(line) for file, own in (trace.lines.items() if trace else ()) for line, _ in own)
    used = set(re.findall(r"\w+", "".join(lines)))
    leaks.sort(key=lambda leak: (used.isdisjoint(_words_of(leak)), leak.kind == "library"))
    own = [leak for leak in leaks if leak.kind != "library"]
    # Undoing what libraries have set up can break them, so that comes last.
    if not (cure := await find_cure(leaks[:1], own, leaks)):
        return [], own
    other = await find_cure([leak for leak in own if leak not in cure and not used.isdisjoint(_words_of(leak))])
    return [cure, other] if other else [cure], own


def _words_of(leak: Leak) -> list[str]:
    """Return the names by which code is likely to refer to the state, from the most particular on."""
    if leak.kind in _WORDS_OF_KIND:
        return [*re.findall(r"\w+", leak.name.rpartition("/")[2])[:1], *_WORDS_OF_KIND[leak.kind]]
    return re.findall(r"[^\W\d]\w*", leak.name)[:-3:-1]


def _list_changes(leaks: Sequence[Leak]) -> list[str]:
    changes = [f"  {leak.name}: was {leak.before}, now {leak.after}" for leak in leaks[:_MOST_SHOWN]]
    return changes + ([f"  ... and {len(leaks) - _MOST_SHOWN} more"] if len(leaks) > _MOST_SHOWN else [])


def _describe_leaks(cures: Sequence[Sequence[Leak]], leaks: Sequence[Leak]) -> list[str]:
    if cures:
        lines = ["This state is left behind, and the test passes when it is put back:", *_list_changes(cures[0])]
        for other in cures[1:]:
            lines += ["It also passes when this is put back instead:", *_list_changes(other)]
        what = "it" if len(cures) == 1 else "one of them"
        return [
            *lines,
            f"The fault is that {what} is left changed: the code or the test that changes it should put it back.",
        ]
    if leaks:
        return [
            "This state is left behind, but putting it back is not enough to make the test pass:",
            *_list_changes(leaks),
        ]
    return ["No changed global, variable, file or working folder was found, so what leaks is somewhere else."]


def _find_writers(polluters: Sequence[TestResult], cures: Sequence[Sequence[Leak]], sources: Sources) -> list[Suspect]:
    """Return the functions in which the earlier tests set or else named the leaked state, and then those tests."""
    found: dict[tuple[str, str], Suspect] = {}
    for result in polluters:
        ran = result.trace.lines if result.trace else {}
        latest_first = sorted(((time, file, line) for file, own in ran.items() for line, time in own), reverse=True)
        mentions = [
            (not _assigns_to(word, sources(file).line(line)), file, line, leak)
            for leak in chain.from_iterable(cures)
            for word in _words_of(leak)
            for _, file, line in latest_first
            if re.search(rf"\b{word}\b", sources(file).line(line))
        ]
        mentions.sort(key=lambda mention: mention[0])
        by_line: dict[tuple[str, int], Leak] = {}
        for _, file, line, leak in mentions:
            by_line.setdefault((file, line), leak)
        places = [
            (file, line, f"in the earlier test, it touches {leak.name}") for (file, line), leak in by_line.items()
        ][:_MOST_WRITERS]
        if test := locate_test(sources(result.id.file), TestId(result.id)):
            places.append((result.id.file, test.node.lineno, "the failure follows this test"))
        for file, line, why in places:
            if function := sources(file).function_at(line):
                executed = {number: 0 for number, _ in ran.get(file, ()) if number in function.lines}
                suspect = Suspect(file, function.name, line, function.lines, executed, frozenset(), 0, (why,))
                found.setdefault((file, function.name), suspect)
    return list(found.values())


def _assigns_to(word: str, line: str) -> bool:
    return bool(re.match(rf"[^=(#]*\b{word}\b[^=(#\s]*\s*[-+*/|&]?=(?!=)", line))


def _put_first(first: Sequence[Suspect], others: Sequence[Suspect]) -> tuple[Suspect, ...]:
    """Return one ranking, in which each of the `first` is twice as likely as whatever comes after it."""
    taken = {(suspect.file, suspect.function) for suspect in first}
    rest = [suspect for suspect in others if (suspect.file, suspect.function) not in taken]
    weights = [*(2.0 ** (len(first) - place) for place in range(len(first))), *(s.likelihood for s in rest)]
    return tuple(replace(s, likelihood=w / sum(weights)) for s, w in zip((*first, *rest), weights, strict=True))
