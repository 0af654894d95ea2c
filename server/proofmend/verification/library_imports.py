"""Asks the project's interpreter about the imports that look broken, or that name a library."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter

from proofmend.probe.try_imports import ImportResult
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.probe_install import PROBE
from proofmend.verification.broken_names import BrokenName, is_optional_library

_SECONDS = 30
_MOST_TRIED = 200
_RESULTS = TypeAdapter(list[ImportResult])


async def confirm_broken_names(environment: TestEnvironment, found: Sequence[BrokenName]) -> list[BrokenName]:
    """Return those that are really broken. The shadow must hold the draft."""
    shadow = environment.shadow
    confirmed = [each for each in found if each.kind == "variable"]
    imports = [each for each in found if each.kind != "variable"][:_MOST_TRIED]
    for member in dict.fromkeys(environment.member_for(each.file) for each in imports):
        own = [each for each in imports if environment.member_for(each.file) == member]
        for each, result in zip(own, await _try_imports(environment, member, own), strict=False):
            if result == "no-name" or (each.kind == "own" and result in ("own", "not-installed")):
                confirmed.append(each)
            elif result == "no-module" or (
                result == "not-installed" and not is_optional_library(each.module, shadow.paths, shadow.read)
            ):
                confirmed.append(replace(each, name=""))
    return sorted(set(confirmed), key=lambda each: (each.file, each.line, each.name))


async def _try_imports(environment: TestEnvironment, member: str, imports: Sequence[BrokenName]) -> list[ImportResult]:
    """Return a result for each import, or none at all if the interpreter gave no answer."""
    python, root = await environment.python(member), str(environment.shadow.seen_at)
    command = [str(python.executable), "-m", f"{PROBE}.try_imports", root, *(f"{i.module}:{i.name}" for i in imports)]
    result = await environment.sandbox.run_check(command, python, member, _SECONDS)
    with suppress(ValueError):
        return _RESULTS.validate_json(result.output.strip().rpartition("\n")[2])
    return []
