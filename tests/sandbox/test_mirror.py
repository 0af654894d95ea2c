"""Only the folders that may have changed are listed, so every way of changing one must show."""

import os
import time

import pytest

from proofmend.shadow.sync import Content, DirectorySync, Folder

WANTED = {"a": Folder(), "a/b": Folder(), "a/b/c": Folder(), "a/b/c/file": Content(b"kept", 0o644)}


def behind_a_link(top):
    (top / "a/b").rename(top.parent / "moved")
    (top / "a/b").symlink_to(top.parent / "moved")


DAMAGE = {
    "written to": lambda top: (top / "a/b/c/file").write_bytes(b"lost"),
    "added to": lambda top: (top / "a/b/c/extra").touch(),
    "a new folder": lambda top: (top / "a/b/new/inner").mkdir(parents=True),
    "removed": lambda top: (top / "a/b/c/file").unlink(),
    "renamed": lambda top: (top / "a/b").rename(top / "a/other"),
    "locked": lambda top: (top / "a/b").chmod(0),
    "behind a link": behind_a_link,
}


def held(top):
    paths = [path for path in top.rglob("*") if not path.is_symlink()]
    return {
        path.relative_to(top).as_posix(): Folder() if path.is_dir() else Content(path.read_bytes(), 0o644)
        for path in paths
    }


@pytest.fixture
def top(tmp_path):
    return tmp_path / "top"


@pytest.fixture
def mirror(top, tmp_path, monkeypatch):
    """Its folders are old enough for their times to be trusted."""
    monkeypatch.setattr("proofmend.workspace.snapshot._CLOCK_GRAIN_NS", 0)
    mirror = DirectorySync(top, tmp_path / "manifest")
    mirror.sync(WANTED)
    time.sleep(0.02)
    mirror.sync(WANTED)
    return mirror


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_deep_in_it_is_mended(mirror, top, damage):
    DAMAGE[damage](top)
    mirror.sync(WANTED)
    assert held(top) == WANTED


def test_untouched_folders_are_not_listed_even_by_the_next_turn(mirror, top, tmp_path, monkeypatch):
    mirror.save()
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert (DirectorySync(top, tmp_path / "manifest").sync(WANTED), len(listed)) == ([], 1)


def test_what_was_spared_goes_once_it_no_longer_is(mirror, top):
    DAMAGE["a new folder"](top)
    time.sleep(0.02)
    mirror.sync(WANTED, spared={"a/b/new", "a/b/new/inner"})
    assert (top / "a/b/new/inner").exists()
    mirror.sync(WANTED)
    assert held(top) == WANTED


def test_a_folder_changed_within_the_clocks_grain_is_listed_again(top, tmp_path, monkeypatch):
    monkeypatch.setattr("proofmend.shadow.sync.signature", lambda status: "the same second")
    mirror = DirectorySync(top, tmp_path / "manifest")
    for _ in range(2):
        mirror.sync(WANTED)
    DAMAGE["added to"](top)
    mirror.sync(WANTED)
    assert held(top) == WANTED
