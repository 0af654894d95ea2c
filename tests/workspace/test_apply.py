import os

import pytest

from proofmend.core.errors import SetupError
from proofmend.workspace.apply import apply_draft
from proofmend.workspace.draft import Change, Draft, StaleError

BASE = b"1\n2\n3\n4\n"
DRAFT = Draft({"f": Change(BASE, b"1\ntwo\n3\n4\n")})


@pytest.mark.parametrize(
    ("current", "merged"), [(b"0\n1\n2\n3\n4\n", b"0\n1\ntwo\n3\n4\n"), (b"1\n2\nthree\n4\n", b"1\ntwo\nthree\n4\n")]
)
def test_a_draft_moves_onto_other_changes(current, merged):
    assert DRAFT.rebased(lambda path: current) == Draft({"f": Change(current, merged)})


@pytest.mark.parametrize("current", [b"1\nTWO\n3\n4\n", b"1\n2\n2.5\n3\n4\n", b"1\n3\n4\n", None])
def test_a_draft_does_not_move_over_changes_to_its_own_lines(current):
    with pytest.raises(StaleError):
        DRAFT.rebased(lambda path: current)


def test_modes_and_links_stay(project):
    (project / "real").write_bytes(BASE)
    (project / "real").chmod(0o751)
    (project / "f").symlink_to("real")
    os.link(project / "real", project / "twin")
    apply_draft(project.root, DRAFT)
    assert (project / "f").is_symlink()
    assert set(project.contents().values()) == {(b"1\ntwo\n3\n4\n", 0o100751)}


def test_files_are_created_and_deleted(project):
    (project / "old").write_bytes(BASE)
    apply_draft(project.root, Draft({"old": Change(BASE, None), "a/b/new": Change(None, b"x", executable=True)}))
    assert list(project.contents()) == [project / "a/b/new"]
    assert os.access(project / "a/b/new", os.X_OK)


def test_nothing_is_applied_over_a_file_that_has_changed(project):
    before = project.write("--- e\nsame\n--- f\nother\n").contents()
    with pytest.raises(StaleError):
        apply_draft(project.root, DRAFT.with_change("e", Change(b"same\n", b"new\n")))
    assert project.contents() == before


def test_if_one_file_cannot_be_written_none_is(project):
    before = project.write("--- a\nold\n--- z\na file, not a folder\n").contents()
    draft = Draft({"a": Change(b"old\n", b"new\n"), "m/new": Change(None, b""), "z/inner": Change(None, b"")})
    with pytest.raises(SetupError, match="z/inner"):
        apply_draft(project.root, draft)
    assert project.contents() == before
    assert not (project / "m").exists()
