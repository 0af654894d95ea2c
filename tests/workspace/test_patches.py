"""Diffs that other programs write, and other programs reading ours."""

import subprocess

import pytest

from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.patch import draft_from_patch
from proofmend.workspace.patch_syntax import PatchError
from proofmend.workspace.paths import read_if_there
from tests.support.programs import needs

PATCH = b"--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n \n-b\n+c\n"


def patched(patch, content=b"a\n\nb\n"):
    return draft_from_patch(patch, str, {"f": content}.get)["f"].new


@pytest.mark.parametrize(
    "patch",
    [
        PATCH,
        PATCH.rstrip(),
        PATCH.replace(b"\n \n", b"\n\n"),
        PATCH.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + PATCH,
        PATCH.decode().replace("\n", "\r\n").encode("utf-16"),
        PATCH.replace(b"a/f", b"f.orig\t2026-01-01").replace(b"b/f", b"f\t2026-01-02"),
        PATCH.replace(b"a/f", b"old/f").replace(b"b/f", b"new/f"),
        PATCH.replace(b"-1,3 +1,3", b"-40,3 +40,3"),
        b"Subject: Mend it\n---\n f | 2 +-\n\n" + PATCH + b"-- \n2.39.5\n",
        b"Here:\n```diff\n" + PATCH + b"```\n",
    ],
)
def test_a_patch_as_people_pass_them_on(patch):
    assert patched(patch) == b"a\n\nc\n"


def test_a_new_file_as_diff_writes_it():
    assert patched(b"--- old/f\t1970-01-01\n+++ new/f\t2026-01-01\n@@ -0,0 +1 @@\n+a\n", None) == b"a\n"


@pytest.mark.parametrize(
    ("date", "left"),
    [
        (b"1970-01-01 00:00:00.000000000 +0000", None),
        (b"1969-12-31 16:00:00.000000000 -0800", None),
        (b"2026-01-02 09:00:00.000000000 +0000", b""),
    ],
)
def test_diff_tells_a_deleted_file_from_an_emptied_one_by_its_date(date, left):
    assert patched(b"--- old/f\t2026-01-01\n+++ new/f\t%s\n@@ -1 +0,0 @@\n-a\n" % date, b"a\n") == left


def test_a_file_that_merely_dates_from_1970_is_not_deleted():
    assert patched(PATCH.replace(b"b/f", b"b/f\t1970-01-01 00:00:01")) == b"a\n\nc\n"


@pytest.mark.parametrize(
    ("hunk", "content", "result"),
    [
        (b"@@ -2,0 +3 @@\n+c\n", b"a\nb", b"a\nb\nc\n"),
        (b"@@ -1 +1 @@\n-a\n+c\n\\ No newline at end of file\n", b"a\nb\n", b"c\nb\n"),
        (b"@@ -1 +1 @@\n-a\n+c\n\\ No newline at end of file\n", b"a\r\nb\r\n", b"c\r\nb\r\n"),
    ],
)
def test_a_missing_newline_never_joins_two_lines(hunk, content, result):
    assert patched(b"--- a/f\n+++ b/f\n" + hunk, content) == result


def test_an_lf_patch_leaves_a_crlf_file_as_crlf():
    assert patched(PATCH, b"a\r\n\r\nb\r\n") == b"a\r\n\r\nc\r\n"


@pytest.mark.parametrize(
    ("patch", "content", "said"),
    [
        (PATCH, b"a\n\nc\n", "already applied"),
        (PATCH, None, "not in the project"),
        (PATCH[:-3], b"a\n\nb\n", "do not match its counts"),
        (b"diff --git a/f b/f\nGIT binary patch\n", b"", "binary"),
        (b"diff --git a/f b/f\nnew file mode 120000\n", None, "link"),
        (b"--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n", b"x", "exists already"),
    ],
)
def test_a_patch_that_cannot_be_taken_whole_is_refused(patch, content, said):
    with pytest.raises(PatchError, match=said):
        patched(patch, content)


def test_gits_own_diff_and_ours_are_the_same_draft(project):
    project.write("--- moved é.py\n1\n2\n3\n4\n5\n--- run.sh\nx\n--- gone.py\nold\n--- with space.py\nend").commit()
    (project / "moved é.py").rename(project / "here.py")
    (project / "run.sh").chmod(0o755)
    (project / "gone.py").unlink()
    project.write("--- empty.py\n--- with space.py\nend\nmore\r\n").edit("here.py", "5", "five").git("add", "-A")
    wanted, theirs = project.contents(), project.git("diff", "--cached", "-M")
    project.git("reset", "--hard")
    draft = draft_from_patch(theirs, str, lambda path: read_if_there(project / path))
    project.git("apply", given=unified_diff(draft).encode())
    assert project.contents() == wanted


def test_patch_takes_our_diff(project):
    (project / "f").write_bytes(old := b"".join(b"%d\n" % n for n in range(30)) + b"caf\xe9")
    new = old.replace(b"3\n", b"").replace(b"\xe9", b"e\n")
    diff = unified_diff(Draft({"f": Change(old, new)})).encode("utf-8", "surrogateescape")
    subprocess.run([needs("patch"), "-p1"], input=diff, cwd=project.root, check=True)
    assert (project / "f").read_bytes() == new
