"""Checking the set-up, by the same steps as a task takes. No provider is called."""

import os
import stat
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from pathlib import Path

from proofmend.core.cancel import run_in_thread
from proofmend.core.configuration import Configuration, user_file
from proofmend.core.errors import SetupError
from proofmend.core.events import Step
from proofmend.core.folders import cache_folder, state_folder
from proofmend.core.settings import Settings
from proofmend.core.text import format_list, pluralize, truncate_middle
from proofmend.core.trust import load_grants, project_folder
from proofmend.diagnosis.blockers.environment import EnvironmentDiagnoser, django_advice
from proofmend.diagnosis.blockers.sandbox_denials import hidden_import
from proofmend.diagnosis.evidence import collect_evidence, original_sources
from proofmend.model.factory import open_models
from proofmend.probe.records import EVERYTHING, RunRequest
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.run import TestRun
from proofmend.runners.runner import USAGE_ERROR, TestRunner
from proofmend.session_api.requests import Doctor
from proofmend.session_api.results import DoctorCheck, DoctorReport
from proofmend.tasks.cleanup import StaleFile, find_stale_files
from proofmend.tasks.turn import Turn
from proofmend.workspace.apply import half_applied
from proofmend.workspace.draft import Draft

_ORDER = ("settings", "project", "sandbox", "interpreter", "pytest", "model", "storage", "leftovers")
_HOW_TO_GET_ONE = "Set ANTHROPIC_API_KEY, or name another provider's with --model (the model setting)."
_CHECKS_BY_ERROR = {"no-sandbox": "sandbox", "no-image": "sandbox", "no-interpreter": "interpreter"}
_OF_A_RUN = ("sandbox", "interpreter", "pytest")


async def run_checks(turn: Turn, request: Doctor) -> DoctorReport:
    findings = [_settings(turn.root, turn.overrides)]
    if files := await run_in_thread(half_applied, turn.root):
        message = f"A proposal was interrupted while being applied, and has reached only {format_list(files)}."
        findings.append(
            DoctorCheck("project", "problem", message, "Any task, such as `proofmend explain`, takes it back.")
        )
    try:
        findings += [finding async for finding in _a_run(turn)]
    except SetupError as error:
        findings.append(_problem(_CHECKS_BY_ERROR.get(error.code, "project"), error))
    findings.append(await _model(turn))
    findings += await run_in_thread(lambda: list(_housekeeping()))
    return _in_order(findings, _OF_A_RUN)


def report_set_up_error(error: SetupError) -> DoctorReport:
    """Return the report when no turn can begin, since the settings or our own folders are unusable."""
    finding = _problem("storage" if error.code == "no-storage" else "settings", error)
    if error.code == "bad-state":
        finding = replace(
            finding, fix="Set that file aside, so that the project is untrusted and nothing is allowed in it"
        )
    return _in_order([finding, *(() if finding.check == "storage" else _housekeeping())], (*_OF_A_RUN, "model"))


def apply_remedy(root: Path, finding: DoctorCheck) -> None:
    """Do what the finding's `fix` describes."""
    try:
        if finding.check == "settings":
            (file := project_folder(root) / "decisions.json").replace(file.with_suffix(".broken"))
        elif finding.check == "storage":
            for folder in (state_folder(), cache_folder()):
                folder.chmod(0o700)
        else:
            for stale in find_stale_files():
                stale.remove()
    except OSError as error:
        raise SetupError("cannot-write", f"Could not change {error.filename}: {error.strerror}.") from None


def _problem(check: str, error: SetupError) -> DoctorCheck:
    return DoctorCheck(check, "problem", error.message, error.next_step)


def _in_order(findings: list[DoctorCheck], expected: tuple[str, ...]) -> DoctorReport:
    missing = [check for check in expected if all(finding.check != check for finding in findings)]
    skipped = [DoctorCheck(check, "skipped", "It can be checked once the problem is mended.") for check in missing]
    return DoctorReport(tuple(sorted([*findings, *skipped], key=lambda finding: _ORDER.index(finding.check))))


def _settings(root: Path, given: Settings) -> DoctorCheck:
    notices: list[str] = []
    chosen = Configuration(root, given, lambda event: notices.append(getattr(event, "text", ""))).settings().chosen
    if notices:
        return DoctorCheck("settings", "warning", " ".join(notices))
    names = sorted(
        name for name, field in zip(Settings.names(), Settings.model_fields, strict=True) if chosen.get(field)
    )
    said = f"These are set: {format_list(names, 12)}." if names else f"All are defaults. Your own go in {user_file()}."
    return DoctorCheck("settings", "ok", said + " The project is trusted." * load_grants(root).trusted)


async def _a_run(turn: Turn) -> AsyncIterator[DoctorCheck]:
    known = len(turn.notices)
    async with turn.runner([], only_reads=True) as runner:
        backend, doubts = runner.environment.sandbox.backend, " ".join(turn.notices[known:])
        passes = f"{backend.name} passes its self-check." * backend.confines
        yield DoctorCheck("sandbox", "warning" if doubts else "ok", f"{passes} {doubts}".strip())
        is_fit = True
        for member in runner.environment.members:
            async for finding in _interpreter(turn, runner, member):
                is_fit &= finding.status != "problem"
                yield replace(finding, message=f"In {member}: " * (member != ".") + finding.message)
        if is_fit:
            turn.emit(Step("Collecting the tests"))
            yield await _collection(runner)


async def _interpreter(turn: Turn, runner: TestRunner, member: str) -> AsyncIterator[DoctorCheck]:
    known = len(turn.notices)
    try:
        python = await runner.environment.any_python(member)
        found = "{} is Python {}.{}.".format(python.executable, *python.version)
        if doubts := " ".join(turn.notices[known:]):
            yield DoctorCheck("interpreter", "warning", doubts, "Activate its environment, or name it with --python.")
        else:
            yield DoctorCheck("interpreter", "ok", found)
        await runner.environment.python(member)
    except SetupError as error:
        yield _problem("pytest" if error.code.endswith("pytest") else "interpreter", error)


async def _collection(runner: TestRunner) -> DoctorCheck:
    """No test is run."""
    run = await runner.run(Draft(), RunRequest(select=[]))
    found = f"pytest {(await runner.environment.python()).pytest} collects {pluralize(len(run.collected), 'test')}."
    if not run.failed:
        if not run.collected and (
            django := django_advice(runner, runner.environment.members[0], await runner.environment.python())
        ):
            return _problem("pytest", django)
        return DoctorCheck("pytest", "ok" if run.collected else "warning", found)
    failure = run.failed[0].failure
    assert failure
    if failure.kind == USAGE_ERROR:
        advice = "Correct pytest's settings, or --pytest-arg (the pytestArgs setting)."
        return DoctorCheck(
            "pytest", "problem", f"pytest does not start:\n{truncate_middle(failure.output.strip(), 600)}", advice
        )
    unloaded = f"{found} {format_list(each.id for each in run.failed)} cannot be loaded"
    if any(each.id == EVERYTHING for each in run.failed):
        unloaded = f"{found} It fails as it starts"
    if fault := await _fault_of_set_up(runner, run):
        is_partial = run.collected and fault.code != "django-set-up"
        return DoctorCheck(
            "pytest", "warning" if is_partial else "problem", f"{unloaded}. {fault.message}", fault.next_step
        )
    return DoctorCheck(
        "pytest", "warning", f"{unloaded} ({truncate_middle(failure.headline, 200)}).", "`proofmend explain` says more."
    )


async def _fault_of_set_up(runner: TestRunner, run: TestRun) -> SetupError | None:
    changes = await run_in_thread(uncommitted_changes, runner.environment.shadow)
    evidence = await run_in_thread(
        collect_evidence, run.failed, run.modules, changes, original_sources(runner.environment.shadow)
    )
    for cause in evidence.causes:
        python = await runner.environment.python(runner.environment.member_for(cause.test))
        if fault := hidden_import(cause, runner) or await run_in_thread(
            EnvironmentDiagnoser(cause, evidence, runner, python).fault
        ):
            return fault
    return None


async def _model(turn: Turn) -> DoctorCheck:
    try:
        async with open_models(turn.settings) as models:
            if not models:
                without = "There is none, so `fix` tries only everyday slips, and `run` and `chat` are off."
                is_chosen = turn.settings.model == "none"
                return DoctorCheck(
                    "model", "ok" if is_chosen else "warning", without, "" if is_chosen else _HOW_TO_GET_ONE
                )
            turn.emit(Step("Setting up the model's client"))
            for model in filter(None, (models.main, models.fallback, models.cheap)):
                await model.ready()
    except SetupError as error:
        return _problem("model", error)
    terms = f"{models.main.name} is set up, with up to ${turn.settings.max_cost:g} a request."
    return DoctorCheck(
        "model", "ok", f"{terms} The provider was not called, so a wrong key or address would not show here."
    )


def _housekeeping() -> Iterator[DoctorCheck]:
    try:
        folders = (state_folder(), cache_folder())
        yield _storage(folders)
        yield _leftovers(find_stale_files())
    except SetupError as error:
        yield _problem("storage", error)


def _storage(folders: tuple[Path, Path]) -> DoctorCheck:
    if locked := [str(folder) for folder in folders if not os.access(folder, os.W_OK)]:
        return DoctorCheck(
            "storage", "problem", f"You cannot write to {format_list(locked)}.", "Correct its owner or mode."
        )
    shared = [folder for folder in folders if sys.platform != "win32" and stat.S_IMODE(folder.stat().st_mode) & 0o077]
    if shared:
        message = f"Other users can read {format_list(map(str, shared))}, where copies of your code are kept."
        return DoctorCheck("storage", "warning", message, fix="Make that private")
    return DoctorCheck("storage", "ok", "Conversations are in {}, and caches in {}.".format(*folders))


def _leftovers(found: list[StaleFile]) -> DoctorCheck:
    if not found:
        return DoctorCheck("leftovers", "ok", "There are none.")
    kinds = ", ".join(pluralize(number, kind) for kind, number in Counter(each.kind for each in found).items())
    size = sum(each.size for each in found) / 2**20
    return DoctorCheck(
        "leftovers",
        "warning",
        kinds + f", {size:,.0f} MB in all" * (size >= 1) + ".",
        fix="Delete what is left over, which includes no conversation",
    )
