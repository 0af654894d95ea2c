"""The project's further checks, such as its linter or a suite that is not pytest. They can only lower a verdict."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from proofmend.core.events import Emit, Step
from proofmend.core.text import truncate_middle
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict, make_reasons
from proofmend.runners.runner import TestRunner
from proofmend.sandbox.process import ProcessResult
from proofmend.workspace.draft import Change, Draft

SECONDS = 600
_SCRIPTS = (".sh", ".bash", ".toml", ".ini", ".cfg", ".yml", ".yaml")
_RUNS_FROM = {"make": "makefile", "nox": "noxfile", "just": "justfile", "pyright": "pyrightconfig", "npm": "package"}


async def with_checks(runner: TestRunner, draft: Draft, verdict: Verdict, emit: Emit) -> tuple[Verdict, str]:
    """Also gives the output of those that fail."""
    outputs = []
    for command in dict.fromkeys(runner.environment.settings.checks):
        emit(Step(f"Running {command}"))
        finished = await _run(runner, draft, command)
        if _passed(finished):
            verdict = verdict.with_notes(f"the check `{command}` passed")
            verdict = verdict.downgrade(
                Status.NEEDS_REVIEW, make_reasons(ReasonCode.SUSPICIOUS_EDIT, _changes_to(command, draft))
            )
            continue
        last_line = truncate_middle(finished.output.strip().rpartition("\n")[2], 200)
        reason = f"the check `{command}` {finished.ending}" + f" ({last_line})" * bool(last_line)
        if _passed(await _run(runner, Draft(), command)):
            verdict = verdict.downgrade(Status.FAILED, [Reason(ReasonCode.CHECK_FAILED, reason)])
        else:
            verdict = verdict.downgrade(
                Status.INCONCLUSIVE, [Reason(ReasonCode.CHECK_FAILED, f"{reason}, and it fails without the draft too")]
            )
        outputs.append(f"$ {command}\n{truncate_middle(finished.output.strip(), 4000)}")
    return verdict, "\n".join(outputs)


async def _run(runner: TestRunner, draft: Draft, command: str) -> ProcessResult:
    await runner.environment.shadow.set(draft)
    return await runner.environment.sandbox.run_check(command, await runner.environment.any_python(), ".", SECONDS)


def _passed(finished: ProcessResult) -> bool:
    return not (finished.status or finished.stopped)


def _changes_to(command: str, draft: Draft) -> Iterator[str]:
    """To the script that a check runs, or to the settings of a program that it names."""
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)}
    programs = {PurePosixPath(word).name for word in words}
    stems = {*programs, *(f"{program}rc" for program in programs), *filter(None, map(_RUNS_FROM.get, programs))}
    for path, change in draft.items():
        name = PurePosixPath(path).name.lower()
        is_script = path in words and (
            path.endswith(_SCRIPTS) or re.search(rf"(^|python\S* |\./){re.escape(path)}", command)
        )
        is_settings = name.lstrip(".").partition(".")[0] in stems and (not name.endswith(".py") or name == "noxfile.py")
        if is_script or is_settings or (name == "pyproject.toml" and any(_table_differs(change, p) for p in programs)):
            yield f"{path}: the draft changes what the check `{command}` goes by"


def _table_differs(change: Change, program: str) -> bool:
    with suppress(ValueError, AttributeError):
        old, new = (tomllib.loads((data or b"").decode()).get("tool", {}) for data in (change.base, change.new))
        return bool(old.get(program) != new.get(program))
    return False
