"""Runs examples as stand-alone scripts, so that none is reported that does not show what it is said to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pydantic import TypeAdapter, ValidationError

from proofmend.behaviour.presentation import Presentation
from proofmend.core.behaviour import DifferenceKind, name_subject
from proofmend.probe.behaviour.scripts import Script, ScriptResult
from proofmend.probe.records import covers
from proofmend.runners.runner import TestRunner
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.probe_install import PROBE
from proofmend.workspace.draft import Draft

_REPLY = TypeAdapter(tuple[int, ScriptResult])


@dataclass(frozen=True)
class CheckedScript:
    """A script that gave the observed result on each side, and the tests that pin those results."""

    source: str
    test_of_before: str | None
    test_of_after: str | None


def write_path_set_up(
    folders: Sequence[str], changed: Sequence[str], python: Interpreter, runner: TestRunner
) -> list[str]:
    """Return statements that put those of pytest's import folders on the path that a plain `python` would lack."""
    environment = runner.environment
    member, root = environment.member_for(changed[0]), environment.shadow.snapshot.root
    lacking = [
        PurePosixPath(folder).relative_to(member).as_posix()
        for folder in dict.fromkeys(folders)
        if folder != member and covers(member, folder) and root / folder not in python.sys_path
        if any(covers(folder, path) for path in changed)
    ]
    return ["import sys", f"sys.path[:0] = {lacking!r}"] if lacking else []


def write_script(shown: Presentation, function: str, path_set_up: list[str]) -> Script:
    finding, example = shown.finding, shown.example
    raises = finding.kind != DifferenceKind.OTHER_STATE and {finding.old.ending, finding.new.ending} != {"returned"}
    return Script(
        f"test_{name_subject(function)}",
        path_set_up,
        example.preamble,
        example.setup,
        example.expression,
        may_raise=raises,
        checks_message=finding.kind == DifferenceKind.OTHER_MESSAGE,
        checks_type=finding.kind == DifferenceKind.OTHER_TYPE,
    )


async def run_scripts(
    runner: TestRunner, draft: Draft, member: str, scripts: Sequence[Script], ignored: Sequence[str], seconds: float
) -> list[ScriptResult]:
    """Run the scripts on a draft, in the sandbox. `ignored` are the attributes that the digests leave out."""
    environment = runner.environment
    sandbox, python = environment.sandbox, await environment.python(member, draft)
    await environment.shadow.set(draft, (await runner.builder.build_for_tests(draft)).outputs)
    sandbox.check_cache.mkdir(exist_ok=True)
    request, reply = sandbox.check_cache / "scripts.json", sandbox.check_cache / "scripts.jsonl"
    fields = {"root": str(environment.shadow.seen_at), "ignored_attributes": ignored, "scripts": scripts}
    results = [ScriptResult()] * len(scripts)
    for file in (request, reply):
        file.unlink(missing_ok=True)  # the project's code can write here, and may have left a link
    try:
        request.write_text(json.dumps(fields, default=vars))
        with reply.open("x+b") as answers:
            command = [str(python.executable), "-m", f"{PROBE}.behaviour.scripts", str(request), str(reply)]
            await sandbox.run_check(command, python, member, seconds)
            lines = answers.read(2**24).splitlines()
    finally:
        for file in (request, reply):
            file.unlink(missing_ok=True)
    for line in lines:
        try:
            place, result = _REPLY.validate_json(line)
            results[place] = sandbox.redact.within(result)
        except (ValidationError, IndexError):
            continue
    return results


def check_script(shown: Presentation, script: Script, old: ScriptResult, new: ScriptResult) -> CheckedScript | None:
    """Return the script if it gave what the test's own run gave, on both sides, and prints the difference."""
    if (old.digest, new.digest) != shown.digests or (shown.finding.kind and old.printed == new.printed):
        return None
    return CheckedScript(script.write(), old.test, new.test)
