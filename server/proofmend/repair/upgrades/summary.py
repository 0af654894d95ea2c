"""Words what a series of upgrades has changed, and what it has left for the user."""

import ast
from collections.abc import Iterator, Sequence

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.modules import Parts
from proofmend.core.cancel import run_in_thread
from proofmend.core.text import format_list, pluralize, truncate_middle
from proofmend.diagnosis.blockers.requirements import unmet_requirements
from proofmend.diagnosis.name_hints import find_name_hint, tells_of_removal
from proofmend.repair.upgrades.codebase import Codebase
from proofmend.repair.upgrades.imported_names import NameChange
from proofmend.repair.upgrades.libraries import Libraries
from proofmend.repair.upgrades.upgrader import Upgrade, Upgraded
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.run import title_of

_MOST_LISTED = 12


def list_replacements(upgrades: Sequence[Upgrade]) -> str:
    return format_list(dict.fromkeys(str(each.option) for each in upgrades), _MOST_LISTED)


def describe_doubts(upgrades: Sequence[Upgrade]) -> Iterator[str]:
    """Yield the reasons why a replacement may do harm although the tests pass with it."""
    for upgrade in upgrades:
        # A library that explains a removal would have named a plain replacement, if there were one.
        if upgrade.option.guess and isinstance(change := upgrade.option.change, NameChange):
            for advice in filter(tells_of_removal, change.was.messages[:1]):
                yield f"replacing {upgrade.option} is a guess, and the library says: {truncate_middle(advice, 200)}"
        for place in (place for place in upgrade.changed if place.is_shared):
            where = f"{place.file}:{place.line}"
            yield f"replacing {upgrade.option} at {where} also reaches other code, which may need the old value"


def explain_no_upgrade(done: Upgraded) -> tuple[str, ...]:
    """Return why nothing is offered, if an error did state a replacement."""
    first = done.failing[0] if done.failing else None
    if any(not each.option.guess for each in done.upgrades) and first and first.failure:
        still = f"{title_of(first.id)} then fails with {truncate_middle(first.failure.headline, 200)}"
        return (f"replacing {list_replacements(done.upgrades)} is not enough: {still}",)
    hints = (find_name_hint(result.failure) for result in done.failing if result.failure)
    if hint := next((hint for hint in hints if hint and hint.new), None):
        return (
            f"the error names `{hint.new[0]}`, but that is not installed or cannot simply take the old one's place",
        )
    return ()


async def summarize(done: Upgraded, environment: TestEnvironment, libraries: Libraries, member: str) -> str:
    """Return the proposal's summary. `member` is the part of the project whose `libraries` the tests ran with."""
    places = pluralize(sum(len(each.changed) for each in done.upgrades), "place")
    sentences = [f"Replaces {list_replacements(done.upgrades)}: {places} in {pluralize(len(done.draft), 'file')}."]
    if not (guessed := [each for each in done.upgrades if each.option.guess]):
        sentences.append("The errors themselves name the replacements, and no model has read the change.")
    else:
        names = format_list(dict.fromkeys(f"`{each.option.new_word}`" for each in guessed), _MOST_LISTED)
        sentences.append(f"No model has read the change. Chosen only as the nearest in spelling: {names}.")
    sentences += _describe_left(done.upgrades)
    changes = [each.option.change for each in done.upgrades if not each.option.is_own]
    if upgraded := {change.old[0] for change in changes if isinstance(change, NameChange)}:
        if missing := await _find_other_missing(done, upgraded, libraries):
            sentences.append(f"Also gone from the installed version, and still in use: {format_list(missing, 8)}.")
        python = await environment.python(member)
        for unmet in await run_in_thread(unmet_requirements, environment.shadow.original, [".", member], python):
            if unmet.installed and unmet.modules & upgraded:
                sentences.append(f"The project asks for {unmet.wanted}, but the tests ran with {unmet.installed}.")
    return " ".join(dict.fromkeys(sentences))


def _describe_left(upgrades: Sequence[Upgrade]) -> Iterator[str]:
    # A later failure may have shown what an earlier one did not, so only the last look at each name counts.
    left = [(each.hint.old, place) for each in {str(u.option): u for u in upgrades}.values() for place in each.left]
    for in_tests, why in (
        (False, "Left as it is, since it may be meant for another version, or may not be the same thing"),
        (True, "Left as it is in tests that did not fail on it"),
    ):
        uses = {f"{f'`{old}` in ' if old else ''}{p.file}" for old, p in left if is_test_code(p.file) == in_tests}
        if uses:
            yield f"{why}: {format_list(sorted(uses), 5)}."


async def _find_other_missing(done: Upgraded, upgraded: set[str], libraries: Libraries) -> list[str]:
    """Return the other names that the project takes from these libraries, and that they no longer have."""
    used = await run_in_thread(_list_used_names, done.codebase, upgraded)
    replaced = {each.option.change.old for each in done.upgrades}
    found = await libraries.look_up(name for name in used if name not in replaced)
    return [f"`{'.'.join(name)}` in {used[name]}" for name, each in found.items() if each.siblings]


def _list_used_names(codebase: Codebase, libraries: set[str]) -> dict[Parts, str]:
    """Return each name that unguarded code takes from these libraries, with the first file that does."""
    used: dict[Parts, str] = {}
    for file, node in (pair for library in sorted(libraries) for pair in codebase.walk(library)):
        name = () if isinstance(getattr(node, "ctx", None), ast.Store) else codebase.origins.as_written(file, node)
        if name and name[0] in libraries and name[-1] != "*" and node not in codebase.guarded(file):
            used.setdefault(name, file)
    return used
