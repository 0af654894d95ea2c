"""`verify` with no patch judges the changes that are in the user's files."""

import json

import pytest

from proofmend.git.baseline import WorkingTreeBaseline
from proofmend.session_api.requests import VerifyChanges
from proofmend.workspace.draft import Change
from tests.behaviour.support import PLENTY
from tests.support.project import Project, RecordingClient

FEES = """
    --- fees.py
    def fee(total):
        return 0 if total >= 50 else 5
    --- test_fees.py
    from fees import fee

    def test_small():
        assert fee(10) == 5
    --- README.md
    Fees.
"""


def verify(project, *options):
    done = project.main("verify", "--json", *options)
    return {**json.loads(done.stdout), "status": done.returncode}


def test_a_file_that_has_replaced_a_folder_is_named_and_the_rest_is_judged(project):
    project.write(FEES).write("--- notes/old\n1\n--- todo\n2\n").commit().git("rm", "-r", "notes", "todo")
    result = verify(project.edit("fees.py", "else 5", "else 2 + 3").write("--- notes\n1\n--- todo/new\n2\n"))
    assert (result["verdict"], result["changed_lines"]["ran"]) == ("verified", 1)
    assert any(text.endswith("as they are now on both sides: notes, notes/old.") for text in result["notices"])


def test_the_working_tree_is_judged_against_the_last_commit_and_is_left_as_it_is(project, bubblewrap, tmp_path):
    project.write(FEES).commit().edit("fees.py", ">= 50", "> 50").write("--- extra.py\ndef unused():\n    return 1\n")
    before, summary = project.contents(), tmp_path / "summary.md"
    result = verify(project, "--compare-budget", PLENTY, "--strict", "--markdown", summary)

    assert (result["verdict"], result["status"], result["applied"]) == ("needs-review", 1, False)
    assert result["unrun"] == [{"file": "extra.py", "lines": [1, 2]}]
    assert result["reasons"][1].endswith("but fee(50) was 0, now 5")
    assert project.contents() == before
    assert "Also changes:\n\n- `fee(50) was 0, now 5`" in summary.read_text()
    page = project.main("report", result["id"], "--output", "-").stdout
    assert "<code>fee(50)</code> was 0, now 5" in page
    assert '<span class="unrun">+def unused():' in page
    assert project.main("undo").returncode == 2


def test_a_branch_is_judged_from_where_it_left_another(project):
    project.write(FEES).commit().git("branch", "-M", "main")
    project.git("checkout", "-qb", "work")
    project.edit("fees.py", ">= 50", ">= 60").commit().git("checkout", "-q", "main")
    project.write("--- later.py\nLATER = 1\n").commit().git("checkout", "-q", "work")

    result = verify(project, "--base", "main...")
    assert (result["verdict"], "later.py" in result["diff"], "lacks" in str(result["notices"])) == (
        "verified",
        False,
        False,
    )
    assert "name main... as the base" in verify(project, "--base", "main")["notices"][0]


def test_a_change_that_breaks_a_test_fails(project):
    done = project.write(FEES).commit().edit("fees.py", "else 5", "else 6").main("verify")
    assert (done.returncode, "test_small now fails" in done.stdout) == (1, True)
    assert "applied" not in done.stdout.lower()


def test_a_change_inside_a_submodule_is_judged_whether_or_not_it_is_committed_there(project):
    library = Project(project / "vendor").write("--- rates.py\nSMALL = 5\n--- unchanged.py\nONE = 1\n").commit()
    project.write(FEES).edit("fees.py", "else 5", "else __import__('vendor.rates').rates.SMALL").commit()
    assert verify(project)["verdict"] is None

    for change in (lambda: library.edit("rates.py", "5", "6"), library.commit):
        change()
        result = verify(project)
        assert (result["verdict"], result["tests"]["broken"]) == ("failed", ["test_fees.py::test_small"])
        assert result["diff"].endswith("b/vendor/rates.py\n@@ -1,1 +1,1 @@\n-SMALL = 5\n+SMALL = 6\n")


def test_a_submodule_that_the_last_commit_lacks_is_compared_with_its_own(project):
    project.write(FEES).commit()
    library = Project(project / "vendor").write("--- rates.py\nSMALL = 5\n").commit()
    project.git("add", "vendor")
    library.edit("rates.py", "5", "6")
    edits, _ = WorkingTreeBaseline.at(project.root, "HEAD").edits({})
    assert dict(edits) == {"vendor/rates.py": Change(b"SMALL = 5\n", b"SMALL = 6\n")}


def test_an_old_failure_has_to_be_fixed_unless_other_tests_are_named(project):
    project.write(FEES).write("--- test_old.py\ndef test_old():\n    assert False\n").commit()
    project.edit("fees.py", ">= 50", ">= 60")
    assert verify(project)["tests"]["failing"] == ["test_old.py::test_old"]
    result = verify(project, "test_small")
    assert (result["verdict"], result["tests"]["failed_before"]) == ("verified", ["test_old.py::test_old"])


def test_no_change_or_only_prose_lets_a_hook_go_on(project):
    result = verify(project.write(FEES).commit())
    assert (result["verdict"], result["status"], result["summary"][:30]) == (None, 0, "No file has changed since HEAD")
    result = verify(project.edit("README.md", "Fees", "All fees").edit("fees.py", "def fee", "# In euros.\ndef fee"))
    assert (result["verdict"], result["status"]) == (None, 0)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--base", "nowhere"], "unknown-commit"),
        (["--base", ""], "bad-arguments"),
        (["--apply"], "bad-arguments"),
        (["--base", "HEAD", "--patch", "-"], "bad-arguments"),
    ],
)
def test_a_wrong_call_is_refused(project, options, code):
    result = verify(project.write(FEES).commit(), *options)
    assert (result["status"], result["error"]["code"]) == (2, code)


def test_a_project_with_no_commit_is_told_what_to_do(project):
    assert "verify a patch" in verify(project.write(FEES))["error"]["next_step"]


async def test_an_unsaved_buffer_is_one_of_the_changes(project):
    client = RecordingClient(buffers={"fees.py": b"def fee(total):\n    return 6\n"})
    result = await project.write(FEES).commit().session(client=client).run(VerifyChanges())
    assert (result.status, result.verdict.tests.broken) == ("failed", ("test_fees.py::test_small",))
