"""What Windows and macOS are documented to do differently, acted out here. None of this has run on them."""

import errno
import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from proofmend.core import command_lines
from proofmend.core.settings import Settings
from proofmend.sandbox import process
from proofmend.shadow import sync
from proofmend.shadow.pool import Home
from proofmend.workspace import paths, snapshot
from proofmend.workspace.snapshot import take_snapshot


def as_on(platform, module, monkeypatch):
    monkeypatch.setattr(module, "sys", SimpleNamespace(platform=platform))


async def test_without_the_right_to_link_a_git_project_still_has_a_shadow(project, monkeypatch):
    def refuse(*arguments):
        error = OSError(errno.EINVAL, "A required privilege is not held by the client")
        error.winerror = 1314
        raise error

    project.write("--- lib.py\nX = 1\n").commit()
    monkeypatch.setattr(Path, "symlink_to", refuse)
    async with (home := Home(project.root, Settings())).lease(take_snapshot(project.root), False) as shadow:
        await shadow.restore()
        assert (os.listdir(shadow.path), shadow.read("lib.py")) == (["lib.py"], b"X = 1\n")
    home.release()


def test_read_only_files_are_removed_on_windows(tmp_path, monkeypatch):
    def unlink(path, missing_ok, real=Path.unlink):
        if not path.stat().st_mode & 0o200:
            raise PermissionError(errno.EACCES, "Access is denied")
        real(path)

    (tmp_path / "objects").mkdir()
    (tmp_path / "objects/ab").touch(0o444)
    as_on("win32", sync, monkeypatch)
    monkeypatch.setattr(Path, "unlink", unlink)
    sync.remove(tmp_path / "objects")
    assert os.listdir(tmp_path) == []


def test_a_junction_is_removed_and_not_what_it_leads_to(tmp_path, monkeypatch):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/kept").touch()
    (junction := tmp_path / "junction").symlink_to("theirs")
    status = SimpleNamespace(st_mode=0o40777, st_reparse_tag=0xA0000003)
    with monkeypatch.context() as patch:
        patch.setattr(os, "lstat", lambda path, real=os.lstat: status if path == junction else real(path))
        sync.remove(junction)
    assert (os.listdir(tmp_path), os.listdir(tmp_path / "theirs")) == (["theirs"], ["kept"])


def test_an_old_file_that_was_just_saved_is_not_trusted_on_windows(monkeypatch):
    as_on("win32", snapshot, monkeypatch)
    assert not snapshot.is_settled(SimpleNamespace(st_ctime_ns=0, st_mtime_ns=10**12), 10**12 + 1)


@pytest.mark.parametrize(("name", "number"), [(".", errno.EACCES), ("<string>", errno.EINVAL)])
def test_a_folder_or_an_impossible_name_is_no_file_on_windows(tmp_path, monkeypatch, name, number):
    def refuse(path):
        raise OSError(number if path.name != "locked" else errno.EACCES, "refused")

    monkeypatch.setattr(Path, "read_bytes", refuse)
    assert paths.read_if_there(tmp_path / name) is None
    with pytest.raises(PermissionError):
        paths.read_if_there(tmp_path / "locked")


def test_a_name_in_another_case_is_the_file_that_macos_would_open(project, monkeypatch):
    project.write("--- shop/.env\n")
    as_on("darwin", paths, monkeypatch)

    def folded(real):
        return lambda path: real(project.root / Path(path).relative_to(project.root).as_posix().lower())

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "lexists", folded(os.path.lexists))
        found = [paths.inside(project.root, name) for name in ("Shop/.ENV", "SHOP/New.py")]
    assert found == ["shop/.env", "shop/New.py"]


def test_memory_is_capped_though_macos_refuses_the_exact_figure(tmp_path, monkeypatch):
    def refuse(process):
        raise psutil.AccessDenied

    as_on("darwin", process, monkeypatch)
    monkeypatch.setattr(psutil.Process, "memory_full_info", refuse)
    assert "maxMemory" in process.Limits(None, Settings(max_memory=1), tmp_path).excess(os.getpid())


def test_on_windows_a_backslash_is_part_of_a_word_and_only_double_quotes_protect_one(monkeypatch):
    as_on("win32", command_lines, monkeypatch)
    assert command_lines.split_words(r'tests\test_a.py "my shop\b.py" #1') == [
        r"tests\test_a.py",
        r"my shop\b.py",
        "#1",
    ]
    words = [r"C:\env\python.exe", "lib>=2", "a&b.py", "my shop\\", 'say "hi"']
    assert (
        command_lines.join_words(words) == r'''C:\env\python.exe "lib>=2" "a&b.py" "my shop\\" "say ""hi""" '''.strip()
    )
