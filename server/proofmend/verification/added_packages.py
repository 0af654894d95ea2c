"""Says which packages a draft's tests ran with that the user's environment lacks, and which they ran without."""

import re
from collections.abc import Iterator

from proofmend.core.cancel import run_in_thread
from proofmend.core.log import digest
from proofmend.core.text import format_list
from proofmend.dependencies.manifests import Declaration, read_declarations
from proofmend.dependencies.overlays import Overlay, list_installed
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.interpreter import Interpreter
from proofmend.verification.observations import AddedPackages
from proofmend.workspace.draft import Draft

_MANIFEST = re.compile(r"(.*/)?(pyproject\.toml|[^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt)")


async def describe_added_packages(environment: TestEnvironment, draft: Draft) -> AddedPackages:
    overlays = [await environment.find_overlay(member, draft) for member in environment.members]
    read, notes, doubts, written = environment.make_reader(draft), [], [], set[str]()
    for overlay in {each.folder: each for each in overlays if each}.values():
        lacking = f"the tests ran with {overlay.summary}, which your environment lacks"
        notes.append(f"{lacking}; to update it, run {overlay.how_to_update}")
        if unlocked := overlay.find_unlocked(read):
            doubts.append(f"{overlay.lock_file} does not list {format_list(unlocked)}, with which the tests ran")
        written |= {path for path, known in overlay.written.items() if path in draft and digest(read(path)) == known}
    if missing := await find_uninstalled(environment, draft):
        notes.append(f"the tests ran without {format_list(missing)}, which the draft declares and is not installed")
    return AddedPackages(tuple(notes), tuple(doubts), frozenset(written))


async def find_uninstalled(environment: TestEnvironment, draft: Draft) -> list[str]:
    """Return the requirements that the draft brings into a manifest, and that its tests would run without."""
    missing: list[str] = []
    for path in filter(_MANIFEST.fullmatch, draft):
        known = read_declarations(draft[path].base, path)
        if new := [each for each in read_declarations(draft[path].new, path) if each not in known]:
            member = environment.member_for(path)
            python, overlay = await environment.any_python(member, draft), await environment.find_overlay(member, draft)
            missing += await run_in_thread(list, _choose_unmet(new, python, overlay))
    return list(dict.fromkeys(missing))


def _choose_unmet(entries: list[Declaration], python: Interpreter, overlay: Overlay | None) -> Iterator[str]:
    if python.image:
        return  # what it has installed is out of our sight
    installed, handled = list_installed(python.sys_path), {each.name for each in overlay.additions} if overlay else ()
    for entry in (entry for entry in entries if entry.name not in handled):
        requirement, version = entry.requirement, installed.get(entry.name)
        if not requirement:
            yield from () if version else [entry.name]
        elif not (requirement.marker or (version and requirement.specifier.contains(version, prereleases=True))):
            yield entry.text
