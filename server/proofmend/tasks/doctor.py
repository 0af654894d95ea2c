"""The doctor's task, which checks the set-up by the same steps as other tasks take."""

import os
import stat
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from pathlib import Path

from pydantic.alias_generators import to_camel

from proofmend.core.cancel import run_in_thread
from proofmend.core.configuration import Configuration, user_file
from proofmend.core.errors import NoStorageError, ProofmendError, ProviderError, SetupError
from proofmend.core.events import Step
from proofmend.core.folders import cache_folder, project_folder, state_folder
from proofmend.core.settings import Settings
from proofmend.core.text import format_list, pluralize, truncate_middle
from proofmend.core.trust import load_grants
from proofmend.diagnosis.blockers.environment import EnvironmentDiagnoser, django_advice
from proofmend.diagnosis.blockers.sandbox_denials import find_denial, hidden_import
from proofmend.diagnosis.evidence import collect_evidence, original_sources
from proofmend.model.factory import open_models
from proofmend.model.relayed import Relayed
from proofmend.model.trial import try_model
from proofmend.probe.records import EVERYTHING, RunRequest
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.crashes import USAGE_ERROR, NoSuiteError
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner
from proofmend.session_api.requests import Doctor
from proofmend.session_api.results import DoctorCheck, DoctorReport
from proofmend.shadow.pool import StaleFile
from proofmend.tasks import damaged_state
from proofmend.tasks.cleanup import find_stale_files
from proofmend.tasks.turn import Turn
from proofmend.workspace.apply import half_applied
from proofmend.workspace.draft import Draft

_ORDER = ("settings", "project", "sandbox", "interpreter", "pytest", "model", "storage", "records", "leftovers")
_HOW_TO_GET_ONE = "Run `proofmend setup` in a terminal, or set ANTHROPIC_API_KEY."
_NOT_CALLED = "It was not called: `proofmend doctor --test-model` in a terminal tries the key and the address."
_CHECKS_BY_ERROR = {"no-sandbox": "sandbox", "no-image": "sandbox", "no-interpreter": "interpreter"}
_TEST_RUN_CHECKS = ("sandbox", "interpreter", "pytest")


async def run_checks(turn: Turn, request: Doctor) -> DoctorReport:
    checks = [_check_settings(turn.root, turn.overrides)]
    if files := await run_in_thread(half_applied, turn.root):
        message = f"A proposal was interrupted while being applied, and has reached only {format_list(files)}."
        advice = "Any task, such as `proofmend explain`, takes it back."
        checks.append(DoctorCheck("project", "problem", message, advice))
    checks += await run_in_thread(lambda: list(damaged_state.check_records(turn.root)))
    try:
        checks += [check async for check in _check_test_run(turn)]
    except SetupError as error:
        checks.append(_problem(_CHECKS_BY_ERROR.get(error.code, "project"), error))
    except NoStorageError as error:
        checks.append(_problem("storage", error))
    checks.append(await _check_model(turn, request.tests_model))
    own_files = await run_in_thread(lambda: list(_check_own_files()))
    checks += [check for check in own_files if check.fix or all(check.check != other.check for other in checks)]
    return _make_report(checks, _TEST_RUN_CHECKS)


def report_set_up_error(error: SetupError) -> DoctorReport:
    """Return the report when no turn can begin, since the settings or our own folders are unusable."""
    check = _problem("storage" if error.code == "no-storage" else "settings", error)
    if error.code == "bad-state":
        check = replace(check, fix="Set that file aside, so that the project is untrusted and nothing is allowed in it")
    others = () if check.check == "storage" else _check_own_files()
    return _make_report([check, *others], (*_TEST_RUN_CHECKS, "model"))


def apply_remedy(root: Path, check: DoctorCheck) -> None:
    """Do what the check's `fix` describes."""
    try:
        if check.check == "settings":
            (file := project_folder(root) / "decisions.json").replace(file.with_suffix(".broken"))
        elif check.check == damaged_state.CHECK:
            damaged_state.set_aside_damaged_records(root)
        elif check.check == "storage":
            for folder in (state_folder(), cache_folder()):
                folder.chmod(0o700)
        else:
            for stale in find_stale_files():
                stale.remove()
    except OSError as error:
        raise SetupError("cannot-write", f"Could not change {error.filename}: {error.strerror}.") from None


def _problem(check: str, error: ProofmendError) -> DoctorCheck:
    return DoctorCheck(check, "problem", error.message, error.next_step)


def _make_report(checks: list[DoctorCheck], expected: tuple[str, ...]) -> DoctorReport:
    missing = set(expected) - {check.check for check in checks}
    skipped = [DoctorCheck(name, "skipped", "It can be checked once the problem is fixed.") for name in missing]
    return DoctorReport(tuple(sorted([*checks, *skipped], key=lambda check: _ORDER.index(check.check))))


def _check_settings(root: Path, overrides: Settings) -> DoctorCheck:
    notices: list[str] = []
    chosen = Configuration(root, overrides, lambda event: notices.append(getattr(event, "text", ""))).settings().chosen
    if notices:
        return DoctorCheck("settings", "warning", " ".join(notices))
    names = sorted(to_camel(name) for name, value in chosen.items() if value)
    text = f"These are set: {format_list(names, 12)}." if names else f"All are defaults. Your own go in {user_file()}."
    return DoctorCheck("settings", "ok", f"{text} The project is trusted." if load_grants(root).trusted else text)


async def _check_test_run(turn: Turn) -> AsyncIterator[DoctorCheck]:
    known = len(turn.notices)
    async with turn.runner([], only_reads=True) as runner:
        backend, warnings = runner.environment.sandbox.backend, " ".join(turn.notices[known:])
        passes = f"{backend.name} passes its self-check." if backend.confines else ""
        yield DoctorCheck("sandbox", "warning" if warnings else "ok", f"{passes} {warnings}".strip())
        is_fit = True
        for member in runner.environment.members:
            async for check in _check_interpreter(turn, runner.environment, member):
                is_fit &= check.status != "problem"
                yield check if member == "." else replace(check, message=f"In {member}: {check.message}")
        if is_fit:
            turn.emit(Step("Collecting the tests"))
            yield await _check_collection(runner)


async def _check_interpreter(turn: Turn, environment: TestEnvironment, member: str) -> AsyncIterator[DoctorCheck]:
    known = len(turn.notices)
    try:
        python = await environment.any_python(member)
        found = "{} is Python {}.{}.".format(python.executable, *python.version)
        if warnings := " ".join(turn.notices[known:]):
            yield DoctorCheck("interpreter", "warning", warnings, "Activate its environment, or name it with --python.")
        else:
            yield DoctorCheck("interpreter", "ok", found)
        await environment.python(member)
    except SetupError as error:
        is_about_tests = error.code.endswith("pytest") or error.code == "bad-setting"
        yield _problem("pytest" if is_about_tests else "interpreter", error)


async def _check_collection(runner: TestRunner) -> DoctorCheck:
    """Collect the tests, and run none of them. Django also creates its test databases, and runs its system checks."""
    try:
        run = await runner.run(Draft(), RunRequest(select=[]))
    except NoSuiteError as error:
        return _problem("pytest", error)
    python = await runner.environment.python()
    version = "" if run.command else f" {python.pytest}"
    found = f"{run.runner_name}{version} collects {pluralize(len(run.collected), 'test')}."
    if not run.failed:
        if not run.collected and (django := django_advice(runner, runner.environment.members[0], python)):
            return _problem("pytest", django)
        notes = "".join(f" In a verdict, {note}." for note in run.notes)
        return DoctorCheck("pytest", "ok" if run.collected and not notes else "warning", found + notes)
    failure = run.failed[0].failure
    assert failure
    if failure.kind == USAGE_ERROR:
        advice = "Correct pytest's settings, or --pytest-arg (the pytestArgs setting)."
        advice = "Correct --test-command (the testCommand setting)." if run.command else advice
        output = truncate_middle(failure.output.strip(), 600)
        return DoctorCheck("pytest", "problem", f"{run.runner_name} does not start:\n{output}", advice)
    unloaded = f"{found} {format_list(each.id for each in run.failed)} cannot be loaded"
    if any(each.id == EVERYTHING for each in run.failed):
        unloaded = f"{found} It fails as it starts"
    if fault := await _find_set_up_error(runner, run):
        check = DoctorCheck("pytest", "problem", f"{unloaded}. {fault.message}", fault.next_step)
        return replace(check, status="warning") if run.collected and fault.code != "django-set-up" else check
    headline = truncate_middle(failure.headline, 200)
    return DoctorCheck("pytest", "warning", f"{unloaded} ({headline}).", "`proofmend explain` says more.")


async def _find_set_up_error(runner: TestRunner, run: TestRun) -> SetupError | None:
    environment, shadow = runner.environment, runner.environment.shadow
    changes = await run_in_thread(uncommitted_changes, shadow)
    evidence = await run_in_thread(collect_evidence, run.failed, run.modules, changes, original_sources(shadow))
    for group in evidence.groups:
        python = await environment.python(environment.member_for(group.test))
        diagnoser = EnvironmentDiagnoser(group, evidence, runner, python)
        fault = hidden_import(group, runner) or await run_in_thread(diagnoser.fault)
        if not fault and run.command and not run.collected:  # Django connects to its database as it starts
            fault = await find_denial(group, evidence, runner)
        if fault:
            return fault
    return None


async def _check_model(turn: Turn, sends_request: bool) -> DoctorCheck:
    outcome = _NOT_CALLED
    try:
        async with open_models(turn.settings, turn.client) as models:
            if not models:
                without = "There is none, so `fix` tries only common small mistakes, and `run` and `chat` are off."
                if sends_request:
                    return DoctorCheck("model", "problem", "There is none to try.", _HOW_TO_GET_ONE)
                if turn.settings.model == "none":
                    return DoctorCheck("model", "ok", without)
                return DoctorCheck("model", "warning", without, _HOW_TO_GET_ONE)
            turn.emit(Step("Setting up the model's client"))
            for model in filter(None, (models.main, models.fallback, models.cheap)):
                await model.ready()
            if sends_request:
                turn.emit(Step(f"Asking {models.main.name}"))
                outcome = await try_model(models.main, turn.settings)
    except (SetupError, ProviderError) as error:
        return turn.redact.within(_problem("model", error))
    is_editors = isinstance(models.main, Relayed)
    limit = f"{turn.settings.max_steps} calls" if is_editors else f"${turn.settings.max_cost:g}"
    terms = f"{models.main.name} is set up, with up to {limit} a request."
    return DoctorCheck("model", "ok", f"{terms} {outcome}")


def _check_own_files() -> Iterator[DoctorCheck]:
    try:
        yield _check_storage((state_folder(), cache_folder()))
        yield _check_stale_files(find_stale_files())
    except SetupError as error:
        yield _problem("storage", error)


def _check_storage(folders: tuple[Path, Path]) -> DoctorCheck:
    if locked := [str(folder) for folder in folders if not os.access(folder, os.W_OK)]:
        message = f"You cannot write to {format_list(locked)}."
        return DoctorCheck("storage", "problem", message, "Correct its owner or mode.")
    shared = [folder for folder in folders if sys.platform != "win32" and stat.S_IMODE(folder.stat().st_mode) & 0o077]
    if shared:
        message = f"Other users can read {format_list(map(str, shared))}, where copies of your code are kept."
        return DoctorCheck("storage", "warning", message, fix="Make that private")
    return DoctorCheck("storage", "ok", "Conversations are in {}, and caches in {}.".format(*folders))


def _check_stale_files(found: list[StaleFile]) -> DoctorCheck:
    if not found:
        return DoctorCheck("leftovers", "ok", "There are none.")
    kinds = ", ".join(pluralize(number, kind) for kind, number in Counter(each.kind for each in found).items())
    size = sum(each.size for each in found) / 2**20
    message = f"{kinds}, {size:,.0f} MB in all." if size >= 1 else f"{kinds}."
    return DoctorCheck("leftovers", "warning", message, fix="Delete what is left over, which includes no conversation")
