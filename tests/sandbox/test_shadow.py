import os
import shutil

import pytest

from proofmend.probe.records import RunRequest
from proofmend.runners.runner import request_for
from proofmend.shadow.sync import DirectorySync
from proofmend.workspace.draft import Change, Draft


def files_in(shadow):
    return {
        path.relative_to(shadow.path).as_posix()
        for path in shadow.path.rglob("*")
        if path.is_file() and not path.is_symlink() and "cpython" not in path.name
    }


async def test_it_follows_the_project_and_copies_only_what_changed(project, monkeypatch):
    monkeypatch.setattr("proofmend.workspace.snapshot._CLOCK_GRAIN_NS", 0)
    project.write("--- same.py\n1\n--- edited.py\n1\n--- gone/old.py\n1\n")
    async with project.runner() as runner:
        untouched = (runner.environment.shadow.path / "same.py").stat().st_ctime_ns
    project.edit("edited.py", "1", "2").write("--- new.py\n3\n")
    shutil.rmtree(project / "gone")
    async with project.runner(buffers={"unsaved.py": b"4\n"}) as runner:
        shadow = runner.environment.shadow
        assert files_in(shadow) == {"same.py", "edited.py", "new.py", "unsaved.py"}
        assert (shadow.read("edited.py"), (shadow.path / "gone").exists()) == (b"2\n", False)
        assert (shadow.path / "same.py").stat().st_ctime_ns == untouched


@pytest.mark.parametrize("with_git", [True, False])
async def test_small_ignored_files_are_copied_and_large_folders_borrowed(project, with_git):
    project.write("--- .gitignore\n_version.py\nout/\n--- _version.py\nV = 1\n--- lib.py\n--- __pycache__/lib.pyc\n")
    project.write("".join(f"--- out/{n}.py\n" for n in range(5001)) + "--- node_modules/x.js\n").make_venv()
    if with_git:
        project.commit()
    async with project.runner(sandbox="none") as runner:
        assert files_in(runner.environment.shadow) == {".gitignore", "_version.py", "lib.py"}
        assert runner.environment.shadow.paths == [".gitignore", "lib.py"]
        assert (runner.environment.shadow.path / "out/599.py").exists()


async def test_what_tests_write_is_discarded(project, tmp_path, sandbox):
    project.write(f"""
        --- data/kept.txt
        original
        --- test_it.py
        import os, pathlib, shutil
        def test_it():
            assert pathlib.Path("data/kept.txt").read_text() == "original\\n"
            shutil.rmtree("data")
            os.symlink({str(tmp_path / "elsewhere")!r}, "data")
            os.makedirs("locked/inner")
            os.chmod("locked", 0)
    """)
    (tmp_path / "elsewhere").mkdir()
    before = project.contents()
    async with project.runner(sandbox=sandbox) as runner:
        for _ in range(2):
            assert (await runner.run(Draft(), RunRequest())).passed("test_it.py::test_it")
        assert files_in(runner.environment.shadow) == {"data/kept.txt", "test_it.py"}
    assert (project.contents(), os.listdir(tmp_path / "elsewhere")) == (before, [])


@pytest.mark.parametrize("has_bytecode", [True, False])
async def test_quick_edits_of_the_same_size_never_run_old_bytecode(project, sandbox, has_bytecode, monkeypatch):
    project.write("--- lib.py\nX = 0\n--- test_it.py\nimport lib\ndef test_it():\n    assert lib.X % 2\n")
    async with project.runner(sandbox=sandbox) as runner:
        object.__setattr__(await runner.environment.python(), "has_bytecode", has_bytecode)
        for value in range(1, 5):
            await runner.environment.shadow.set(draft := Draft({"lib.py": Change(b"X = 0\n", b"X = %d\n" % value)}))
            os.utime(runner.environment.shadow.path / "lib.py", (10**9, 10**9))
            assert (await runner.run(draft, request_for(["test_it.py"]))).passed("test_it.py::test_it") == value % 2
        assert list(runner.environment.shadow.home.rglob("test_it*.pyc")), "unchanged files keep theirs"


async def test_a_large_shadow_is_checked_only_after_something_has_written_to_it(project, bubblewrap, monkeypatch):
    monkeypatch.setattr("proofmend.shadow.shadow._FEWEST_WATCHED_FILES", 0)
    project.write("--- a/b/kept.py\n1\n--- test_it.py\nfrom a.b import kept\ndef test_it(): ...\n")
    checks, touched = [], DirectorySync._find_touched
    async with project.runner() as runner:
        shadow, draft = runner.environment.shadow, Draft({"a/new/added.py": Change(None, b"2\n")})
        monkeypatch.setattr(DirectorySync, "_find_touched", lambda mirror: checks.append(mirror) or touched(mirror))
        assert (await runner.run(draft, RunRequest())).passed("test_it.py::test_it")
        assert checks == []
        for damage in (
            lambda: (shadow.path / "a/b/kept.py").write_text("lost"),
            lambda: (shadow.path / "a/new/extra").touch(),
            lambda: (shadow.path / "a").rename(shadow.path / ".pytest_cache"),
            lambda: (shadow.path / "a/b/kept.py").unlink(),
        ):
            damage()
            await shadow.restore()
            assert files_in(shadow) == {"a/b/kept.py", "a/new/added.py", "test_it.py"}
            assert shadow.read("a/b/kept.py") == b"1\n"


async def test_two_turns_at_once_get_a_shadow_each_and_the_next_reuses_one(project):
    async with project.runner() as first, project.runner() as second:
        assert first.environment.shadow.path != second.environment.shadow.path
    async with project.runner() as third:
        assert third.environment.shadow.path == first.environment.shadow.path
