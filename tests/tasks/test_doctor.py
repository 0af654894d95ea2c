"""Checking the set-up."""

import os
import time

from filelock import FileLock

from proofmend.core.configuration import user_file
from proofmend.core.errors import SetupError
from proofmend.core.events import Started
from proofmend.core.folders import cache_folder, project_folder, state_folder
from proofmend.core.log import Log
from proofmend.core.trust import load_grants
from proofmend.session import queries
from proofmend.session_api.requests import Doctor
from proofmend.tasks.cleanup import find_stale_files
from tests.support.cli import run_json
from tests.support.repository import program
from tests.support.terminal import in_a_terminal
from tests.workspace.test_interrupted_apply import DIE_AT, FILES, NO_GUARD, apply_in_a_process


async def run_checks(project, **settings):
    try:
        report = await project.session(is_logged=False, **settings).run(Doctor())
    except SetupError as error:
        report = queries.report_set_up_error(error)
    return {row.check: row for row in report.checks}


def amiss(checks):
    return {name: check.status for name, check in checks.items() if check.status != "ok"}


def aged(path):
    for each in (*path.rglob("*"), path):
        os.utime(each, (long_ago := time.time() - 30 * 24 * 3600, long_ago))
    return path


async def test_a_sound_set_up_is_ready_and_nothing_is_called_run_or_logged(project, model, bubblewrap):
    project.copy_example().make_venv()
    checks = await run_checks(project, model="openai:stand-in")
    assert (amiss(checks), model.requests, list(state_folder("conversations").iterdir())) == ({}, [], [])
    assert "collects 5 tests" in checks["pytest"].message
    assert str(project / ".venv") in checks["interpreter"].message


def test_neither_doctor_nor_a_dry_undo_takes_back_an_interrupted_apply(project):
    apply_in_a_process(project.write(FILES), NO_GUARD + DIE_AT.format(module="journal", function="put", call=1))
    half_applied = project.contents()
    assert "has reached only a." in project.main("doctor", "--python", "no/python", "--json").stdout
    project.main("undo", "--dry-run")
    assert project.contents() == half_applied
    assert "has now been taken back" in project.main("explain", "--python", "no/python").stderr
    assert (project / "a").read_text() == "old\n"
    assert "interrupted" not in project.main("doctor", "--python", "no/python").stdout


async def test_tests_that_the_set_up_keeps_from_loading_get_the_next_step_of_a_task(project):
    project.write("""
        --- runtests.py
        import os
        os.environ["DJANGO_SETTINGS_MODULE"] = "checks.settings"
        --- test_plain.py
        def test_it(): pass
        --- test_models.py
        from django.contrib.auth.models import User
    """)
    check = (await run_checks(project))["pytest"]
    assert (check.status, "DJANGO_SETTINGS_MODULE = checks.settings" in check.next_step) == ("problem", True)


async def test_each_problem_is_named_with_its_next_step(project, tmp_path, monkeypatch):
    project.write("--- pyproject.toml\n[tool.proofmend]\nallowNetwork = ['*']\n").make_venv(pytest=False)
    checks = await run_checks(project, sandbox="none", model="openai:gpt")
    assert amiss(checks) == {"settings": "warning", "sandbox": "warning", "pytest": "problem", "model": "problem"}
    assert "pip install" in checks["pytest"].next_step
    assert "OPENAI_API_KEY" in checks["model"].next_step

    broken = program(tmp_path / "bin/bwrap", "echo 'setting up uid map: Permission denied'; exit 1")
    monkeypatch.setenv("PATH", f"{broken.parent}{os.pathsep}{os.environ['PATH']}")
    checks = await run_checks(project, sandbox="bubblewrap")
    assert [checks[check].status for check in ("sandbox", "interpreter")] == ["problem", "skipped"]
    assert "user namespaces" in checks["sandbox"].next_step


async def test_unreadable_decisions_are_set_aside_and_open_folders_closed(project):
    (project_folder(project.root) / "decisions.json").write_text("{")
    state_folder().chmod(0o755)
    checks = await run_checks(project)
    assert (checks["settings"].status, checks["storage"].status) == ("problem", "warning")
    queries.apply_remedy(project.root, checks["settings"])
    queries.apply_remedy(project.root, checks["storage"])
    assert (load_grants(project.root).trusted, state_folder().stat().st_mode & 0o777) == (False, 0o700)


def test_stale_files_are_never_a_conversation_or_in_use():
    shadows, logs = cache_folder("shadows"), state_folder("conversations")
    for name in ("old-0", "busy-0", "fresh-0"):
        (shadows / name / "tree").mkdir(parents=True)
    for name, task in {"talk": "run", "tested": "test", "torn": "test", "lately": "test"}.items():
        Log(name).append(Started(task, "/project"))
    with (logs / "torn.jsonl").open("a") as file:
        file.write('{"type": "Sta')
    for path in (
        shadows / "old-0",
        shadows / "busy-0",
        *(logs / f"{name}.jsonl" for name in ("talk", "tested", "torn")),
    ):
        aged(path)
    for lock in (shadows / "gone-0.lock", logs / "deleted.lock", logs / "talk.lock"):
        lock.touch()
    with FileLock(shadows / "busy-0.lock"), FileLock(logs / "beginning.lock"):
        for stale in find_stale_files():
            stale.remove()
        assert {path.name for path in (*shadows.iterdir(), *logs.iterdir())} == {
            *("busy-0", "busy-0.lock", "fresh-0"),
            *("talk.jsonl", "talk.lock", "torn.jsonl", "lately.jsonl", "beginning.lock"),
        }


def test_the_command_mends_only_after_asking(project):
    user_file().parent.mkdir(parents=True, exist_ok=True)
    user_file().write_text("maxCots = 1\n")
    (lock := state_folder("conversations") / "deleted.lock").touch()
    result = run_json(project, "doctor", "--fix")
    assert (result["status"], result["ok"], result["fixed"], lock.exists()) == (2, False, [], True)
    assert result["checks"][0]["next_step"] == "Did you mean maxCost?"
    status, screen = in_a_terminal(project, "doctor", "--fix", answers={"[y/N]": lambda: b"y\n"})
    assert (status, "1 stale lock" in screen, lock.exists()) == (2, True, False)
