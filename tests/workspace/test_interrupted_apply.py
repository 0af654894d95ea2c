"""A proposal of several files is applied whole or not at all, whatever happens meanwhile."""

import json
import subprocess
import sys

import pytest

from proofmend.core.errors import NewerFormatError
from proofmend.core.folders import project_folder
from proofmend.workspace.apply import half_applied, recover
from tests.support.processes import wait_until
from tests.support.programs import needs

FILES = "--- a\nold\n--- b\nold\n--- c\nold\n"
APPLY = """
import os, pathlib, signal, subprocess, sys
from proofmend.workspace import apply, journal
from proofmend.workspace.draft import Change, Draft
{set_up}
new = b"new" * {size}
old = b"old\\n"
draft = {{"a": Change(old, b"new"), "b": Change(old, None), "c": Change(old, new), "d/e": Change(None, new)}}
apply.apply_draft(pathlib.Path.cwd(), Draft(draft))
"""
DIE_AT = """
calls, real = iter(range(99)), {module}.{function}
def dying(*arguments):
    if next(calls) == {call}:
        os.kill(os.getpid(), signal.SIGKILL)
    real(*arguments)
{module}.{function} = dying
"""
NO_GUARD = "subprocess.Popen = lambda *a, **k: open(os.devnull)"


def apply_in_a_process(project, set_up):
    return subprocess.run([sys.executable, "-c", APPLY.format(set_up=set_up, size=1)], cwd=project.root, check=False)


def names(project):
    return sorted(path.name for path in project.root.iterdir())


@pytest.mark.parametrize(
    ("module", "function", "call"), [("apply", "_stage", 2), *(("journal", "put", n) for n in range(4))]
)
def test_when_the_process_is_killed(project, module, function, call):
    before = project.write(FILES).contents()
    assert apply_in_a_process(project, DIE_AT.format(module=module, function=function, call=call)).returncode == -9
    wait_until(lambda: names(project) == ["a", "b", "c"], 20)
    assert project.contents() == before


def test_when_the_whole_machine_stops_the_next_task_takes_it_back_but_not_later_edits(project):
    project.write(FILES)
    apply_in_a_process(project, NO_GUARD + DIE_AT.format(module="journal", function="put", call=3))
    assert ((project / "a").read_text(), (project / "b").exists()) == ("new", False)
    (project / "c").write_text("mine")
    assert recover(project.root)
    assert {path.name: data for path, (data, _) in project.contents().items()} == {
        "a": b"old\n",
        "b": b"old\n",
        "c": b"mine",
    }
    assert not recover(project.root)


@pytest.mark.parametrize("read", [recover, half_applied])
def test_a_journal_from_a_later_version_is_left_as_it_is(project, read):
    apply_in_a_process(project.write(FILES), NO_GUARD + DIE_AT.format(module="journal", function="put", call=1))
    (journal,) = project_folder(project.root).glob("journal-*.json")
    journal.write_text(json.dumps({**json.loads(journal.read_text()), "format": 2}))
    before = project.contents()
    with pytest.raises(NewerFormatError, match="later version of Proofmend"):
        read(project.root)
    assert (project.contents(), journal.exists()) == (before, True)


def test_when_the_disk_is_full(project, bubblewrap):
    script = """printf 'old\\n' | tee a b c; "$0" -c "$1"; ls -A; cat a b c"""
    small_disk = [
        needs("bwrap"),
        "--dev-bind",
        "/",
        "/",
        "--size",
        "200000",
        "--tmpfs",
        project.root,
        "--chdir",
        project.root,
    ]
    command = [*small_disk, "sh", "-c", script, sys.executable, APPLY.format(set_up="", size=50_000)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "No space left on device. No file was changed." in done.stderr
    assert done.stdout.split() == ["old", "a", "b", "c", "old", "old", "old"]
