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
