"""A full disk, damaged records and a project that goes away."""

import asyncio
import errno
import shutil
from types import SimpleNamespace

import pytest

from proofmend.core.errors import DamagedStateError, NoStorageError, ProjectGoneError
from proofmend.core.events import Started
from proofmend.core.folders import cache_folder, project_folder
from proofmend.core.log import Log
from proofmend.core.settings import Settings
from proofmend.sandbox.process import Limits, run_process
from proofmend.session import queries
from proofmend.tasks.damaged_state import check_records
from proofmend.tasks.proposals.undo_records import latest_applied, write_record
from proofmend.workspace.apply import apply_draft, recover
from proofmend.workspace.draft import Change, Draft
from tests.support.fake_provider import call, propose
from tests.tasks.test_doctor import run_checks

NEW_FILE = Draft({"new/a.py": Change(None, b"")})


def fill_disk(monkeypatch, when=lambda: True):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0 if when() else 2**40))


def fail_for_lack_of_room(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("script", ["exit 1", "sleep 600"])
async def test_a_command_has_no_result_if_the_disk_is_nearly_full(tmp_path, monkeypatch, script):
    fill_disk(monkeypatch)
    with pytest.raises(NoStorageError):
        await run_process(["/bin/sh", "-c", script], tmp_path, {}, Limits(None, Settings(), tmp_path))


async def test_a_full_disk_is_not_taken_for_a_missing_sandbox_or_a_bad_interpreter(project, monkeypatch):
    fill_disk(monkeypatch)
    result = await project.explain()
    assert result["error"]["code"] == "no-storage"
    assert not any("cannot start" in notice for notice in result["notices"])
    assert (await run_checks(project))["storage"].status == "problem"


@pytest.mark.parametrize("step", [call("run_tests"), propose()], ids=["in-a-tool", "in-the-verdict"])
async def test_a_disk_that_fills_while_the_model_works_ends_the_task(project, model, monkeypatch, step):
    project.write("--- test_a.py\ndef test_a(): pass\n")
    model.will([call("write_file", path="a.py", content="A = 1\n")], [step])
    fill_disk(monkeypatch, lambda: len(model.requests) > 1)
    assert (await project.say("Add a.py."))["error"]["code"] == "no-storage"
    assert len(model.requests) == 2


@pytest.mark.parametrize("writer", ["proofmend.sandbox.sandbox.install_probe", "filelock.FileLock.acquire"])
async def test_a_write_of_our_own_that_finds_no_room_is_not_an_internal_error(project, monkeypatch, writer):
    monkeypatch.setattr(writer, fail_for_lack_of_room)
    assert (await project.explain(sandbox="none"))["error"]["code"] == "no-storage"


DAMAGE = [b"", b"\0\0\0", b'{"steps": [["/a', b"[]", b'{"steps": [[1, 2, 3, 4]], "folders": []}', b"{}"]


@pytest.mark.parametrize("content", DAMAGE)
def test_a_damaged_journal_stops_tasks_only_if_files_may_be_half_changed(project, content):
    (journal := project_folder(project.root) / "journal-1.json").write_bytes(content)
    assert not recover(project.root)
    assert not journal.exists()

    journal.write_bytes(content)
    journal.with_suffix(".unfinished").touch()
    before = project.write("--- a\nnew\n--- .proofmend-1\nold\n").contents()
    with pytest.raises(DamagedStateError, match="doctor --fix"):
        recover(project.root)
    (check,) = check_records(project.root)
    assert check.status == "problem"
    queries.apply_remedy(project.root, check)
    assert not recover(project.root)
    assert (project.contents(), journal.with_suffix(".broken").read_bytes()) == (before, content)


async def test_a_damaged_undo_record_does_not_have_an_earlier_proposal_undone(project):
    write_record(project.root, "one.1", NEW_FILE)
    write_record(project.root, "two.2", NEW_FILE).write_text('{"format": 1, "prop')
    with pytest.raises(DamagedStateError):
        latest_applied(project.root, None)
    assert latest_applied(project.root, "one.1")
    queries.apply_remedy(project.root, (await run_checks(project, python="no/python"))["records"])
    assert latest_applied(project.root, None)[0].proposal == "one.1"


def test_only_a_log_that_has_lost_its_request_is_set_aside(project):
    (torn := Log("torn")).append(Started("run", str(project.root)))
    torn.path.write_bytes(torn.path.read_bytes() + b'{"type": "Fin')
    (lost := Log("lost")).path.write_bytes(b"\0" * 100)
    queries.apply_remedy(project.root, *check_records(project.root))
    assert sorted(path.name for path in lost.path.parent.iterdir()) == ["lost.broken", "torn.jsonl"]


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"a.py": 1}', b'{"a.py": [1, []]}'])
async def test_a_damaged_manifest_is_made_again(project, content):
    async with project.write("--- a.py\nA = 1\n").runner(sandbox="none"):
        pass
    for manifest in cache_folder("shadows").glob("*/*.json"):
        manifest.write_bytes(content)
    async with project.runner(sandbox="none") as runner:
        assert runner.environment.shadow.read("a.py") == b"A = 1\n"


@pytest.mark.parametrize("then", ["fails", "ends", "goes on"])
async def test_a_task_whose_project_is_moved_says_so(project, then):
    async def task():
        project.root.rename(project.root.with_name("moved"))
        if then == "fails":
            (project / "a.py").read_text()
        await asyncio.sleep(600 if then == "goes on" else 0)

    with pytest.raises(ProjectGoneError):
        await project.turn().run(task())


def test_a_deleted_project_is_not_made_again_for_a_new_file(project):
    project.root.rmdir()
    with pytest.raises(ProjectGoneError):
        apply_draft(project.root, NEW_FILE)
    assert not project.root.exists()
