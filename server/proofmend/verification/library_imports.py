"""Asks the project's interpreter about the imports that look broken, or that name a library."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from pydantic import TypeAdapter

from proofmend.core.cancel import run_in_thread
from proofmend.diagnosis.blockers.environment import PACKAGE_NAMES
from proofmend.probe.try_imports import ImportResult
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.probe_install import PROBE
from proofmend.shadow.shadow import Shadow
from proofmend.verification.broken_names import BrokenName

_PACKAGING = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml|.*requirements.*\.(txt|in))"
)
_RUN_BY_TOOLS = re.compile(r"(.*/)?(conf|noxfile|fabfile|locustfile|setup|hatch_build)\.py|tasks\.py")
_TOOL_FOLDERS = frozenset({"benchmarks", "bin", "ci", "doc", "docs", "examples", "notebooks", "scripts", "tools"})
_SECONDS = 30
_MOST_TRIED = 200
_RESULTS = TypeAdapter(list[ImportResult])


async def confirm_broken_names(environment: TestEnvironment, found: Sequence[BrokenName]) -> list[BrokenName]:
    """Return those that are really broken. The shadow must hold the draft."""
    confirmed = [each for each in found if each.kind == "variable"]
    imports = [each for each in found if each.kind == "own" or (each.module and not _is_run_by_a_tool(each.file))]
    for member in dict.fromkeys(environment.member_for(each.file) for each in imports):
        own = [each for each in imports if environment.member_for(each.file) == member][:_MOST_TRIED]
        for each, result in zip(own, await _try_imports(environment, member, own), strict=False):
            if broken := await run_in_thread(_judge_import, each, result, environment.shadow):
                confirmed.append(broken)
    return sorted(set(confirmed), key=lambda each: (each.file, each.line, each.name))


def _judge_import(found: BrokenName, result: ImportResult, shadow: Shadow) -> BrokenName | None:
    if found.kind == "own" and result in ("own", "not-installed"):
        return None if _may_be_generated(found, shadow) else found
    if result == "no-module" or (result == "not-installed" and not _is_optional_library(found.module, shadow)):
        return replace(found, name="")
    return found if result == "no-name" else None


def _is_run_by_a_tool(path: str) -> bool:
    """Return whether the file is likely to run in another environment than the tests, which has its own libraries."""
    return bool(_RUN_BY_TOOLS.fullmatch(path)) or path.partition("/")[0] in _TOOL_FOLDERS


def _may_be_generated(found: BrokenName, shadow: Shadow) -> bool:
    """Return whether git ignores a file that would supply the import, such as a `_version.py` that a build writes."""
    modules = (found.module, f"{found.module}.{found.name}") if found.name else (found.module,)
    folders = PurePosixPath(found.file).parents
    files = [str(folder / f"{module.replace('.', '/')}.py") for folder in folders for module in modules]
    return bool(shadow.snapshot.ignores.among(files))


def _is_optional_library(module: str, shadow: Shadow) -> bool:
    """Return whether a library that is not installed is one that the project declares, or is for another system."""
    top = module.partition(".")[0]
    names = "|".join(re.sub(r"[-_]", "[-_.]", name) for name in (top, PACKAGE_NAMES.get(top, top)))
    declared = re.compile(names.encode(), re.IGNORECASE)
    files = (path for path in shadow.paths if _PACKAGING.fullmatch(path))
    return top in sys.stdlib_module_names or any(declared.search(shadow.read(path) or b"") for path in files)


async def _try_imports(environment: TestEnvironment, member: str, imports: Sequence[BrokenName]) -> list[ImportResult]:
    """Return a result for each import, or none at all if the interpreter gave no answer."""
    python, root = await environment.python(member), str(environment.shadow.seen_at)
    command = [str(python.executable), "-m", f"{PROBE}.try_imports", root, *(f"{i.module}:{i.name}" for i in imports)]
    result = await environment.sandbox.run_check(command, python, member, _SECONDS)
    with suppress(ValueError):
        return _RESULTS.validate_json(result.output.strip().rpartition("\n")[2])
    return []
