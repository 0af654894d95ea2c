"""Limits on what is copied and kept."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from proofmend.core.errors import SetupError
from proofmend.workspace.snapshot import take_snapshot
from tests.support.programs import linux_only
from tests.support.project import Project


def shadows():
    return [path for path in Path(os.environ["XDG_CACHE_HOME"], "proofmend/shadows").iterdir() if path.is_dir()]


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


async def use(project, **settings):
    async with project.runner(**settings) as runner:
        return runner.environment.shadow.home


@linux_only
@pytest.mark.parametrize(("files", "size"), [(1, 2**31), (2048, 2**20)], ids=["one file", "many files"])
def test_a_2_gb_data_folder_is_readable_but_not_copied_even_under_caps(project, files, size):
    import resource

    project.copy_example().write(
        "--- data/fetch.py\n--- tests/test_data.py\ndef test_data():\n    open('data/0.bin').close()\n"
    )
    for number in range(files):
        sparse(project / f"data/{number}.bin", size)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    done = subprocess.run(project.command("fix"), cwd=project.root, capture_output=True, text=True, preexec_fn=cap)
    assert "verified: 1 of 1 fixed, all 6 tests ran" in done.stdout
    assert int((shadows()[0] / "size").read_text()) < 2**25


def test_data_that_is_mixed_with_code_is_refused_with_its_place(project):
    project.write("--- pkg/__init__.py\n")
    for number in range(140):
        sparse(project / f"pkg/{number}.bin", 15 * 2**20)
    with pytest.raises(SetupError, match="most of them in pkg"):
        take_snapshot(project.root)


def test_too_many_files_are_refused(project, monkeypatch):
    monkeypatch.setattr("proofmend.workspace.snapshot.MAX_FILES", 3)
    with pytest.raises(SetupError, match=r"more than 3 files.*\.gitignore"):
        take_snapshot(project.copy_example().root)


async def test_old_shadows_are_removed(project, tmp_path):
    old = await use(Project(tmp_path / "old"))
    os.utime(old / "size", (time.time() - 15 * 86400,) * 2)
    recent = await use(project)
    assert shadows() == [recent]


async def test_the_least_lately_used_go_when_the_cache_is_full_but_never_one_in_use(tmp_path):
    projects = [Project(tmp_path / name).write(f"--- big.txt\n{'x' * 3_000_000}") for name in "abc"]
    async with projects[0].runner() as busy:
        await use(projects[1], max_cache=5)
        latest = await use(projects[2], max_cache=5)
        assert set(shadows()) == {busy.environment.shadow.home, latest}
