import errno
import os

import pytest

from proofmend.core.errors import SetupError
from proofmend.workspace import journal
from proofmend.workspace.apply import apply_draft, recover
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


def test_a_file_is_not_written_where_a_folder_is_and_the_error_names_it(project):
    before = project.write("--- a\nold\n--- m/inner\n").contents()
    draft = Draft({"a": Change(b"old\n", b"new\n"), "m": Change(None, b"a file"), "z": Change(None, b"")})
    with pytest.raises(SetupError, match=r"Could not write m: .* No file was changed"):
        apply_draft(project.root, draft)
    assert project.contents() == before


def test_a_write_that_cannot_be_taken_back_is_not_said_to_have_changed_nothing(project, monkeypatch):
    before = project.write("--- a\nold\n--- b\nold\n").contents()
    real_put = journal.put

    def put_with_a_failing_disk(staged, target):
        if (project / "a").read_bytes() == b"new\n":
            raise OSError(errno.EIO, "Input/output error", target)
        real_put(staged, target)

    with monkeypatch.context() as patched:
        patched.setattr(journal, "put", put_with_a_failing_disk)
        patched.setattr(journal, "__file__", os.devnull)  # so that the guard process fails too
        with pytest.raises(SetupError, match="Some files may have been changed"):
            apply_draft(project.root, Draft(dict.fromkeys("ab", Change(b"old\n", b"new\n"))))
    assert (project / "a").read_bytes() == b"new\n"
    assert recover(project.root)
    assert project.contents() == before
