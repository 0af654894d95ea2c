"""The commits on a failure's suspects, and bisection, in small repositories."""

import asyncio
import os

import pytest

from proofmend.core.errors import CancelledByUserError
from proofmend.core.events import Step
from proofmend.core.folders import cache_folder
from proofmend.diagnosis.history import bisect as bisecting
from proofmend.session_api.requests import Explain, Fix
from tests.support.cli import run_json
from tests.support.fake_provider import edit, propose
from tests.support.project import Project, RecordingClient
from tests.support.repository import program

CODE = """
--- pyproject.toml
--- fees.py
def label(total):
    return f"{total} euros"


def fee(total):
    if total >= 50:
        return 0
    return 5
"""
TEST = """
--- test_fees.py
from fees import fee


def test_free():
    assert fee(50) == 0
"""
FREE = "test_fees.py::test_free"


def commit(project, subject, *more):
    project.git("add", "-A")
    project.git("commit", "-q", "--allow-empty", "-m", subject, *more)
    return project.git("rev-parse", "HEAD").decode().strip()


def pass_time(project, commits):
    for number in range(commits):
        with (project / "NEWS.md").open("a") as news:
            news.write(f"{number}\n")
        commit(project, "Add news")


def break_fee(project):
    return commit(project.edit("fees.py", ">= 50", "> 50"), "Tidy the fee", "-m", "# Source\nNothing should change.")


async def bisect(project, test=FREE, **settings):
    result = await project.task(Explain((test,), bisect=True), **settings)
    return result["bisect"], result["brief"]


def all_files(root):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


@pytest.fixture
def fees(project):
    return project.write(CODE + TEST).commit()


async def test_the_brief_names_the_commits_on_the_suspects_lines_and_not_those_on_the_rest_of_its_file(fees):
    fees.edit("fees.py", "    if total", "    total += 1\n    if total").edit("fees.py", ">= 50", "> 50")
    first = commit(fees, "Round up")
    fees.git("mv", "fees.py", "charges.py")
    commit(fees.edit("test_fees.py", "from fees", "from charges"), "Rename")
    second = commit(fees.edit("charges.py", "    total += 1\n", ""), "Do not round")
    commit(fees.edit("charges.py", "euros", "EUR"), "Reword the label")
    fees.edit("charges.py", "def label", "# Not committed.\n" * 9 + "def label")
    day = fees.git("log", "-1", "--format=%as").decode().strip()
    result = await fees.explain(FREE)
    rows = f"{second[:8]} HEAD~1 {day} Do not round [fee]\n{first[:8]} HEAD~3 {day} Round up [fee]\n\n"
    assert f"# Commits that last changed the suspects\n{rows}" in result["brief"]
    assert result["bisect"] is None


async def test_a_first_commit_is_not_named_and_without_a_repository_there_is_nothing_to_bisect(project):
    found, brief = await bisect(project.write(CODE + TEST).edit("fees.py", ">= 50", "> 50"))
    assert (found["result"], found["runs"], "# Commits" in brief) == ("not-found", 0, False)
    pass_time(project.commit(), 2)
    found, brief = await bisect(project)
    assert (found["result"], "outside the history" in found["summary"], "# Commits" in brief) == (
        "not-found",
        True,
        False,
    )


def test_a_fix_finds_the_commit_and_leaves_the_repository_and_its_programs_alone(fees, tmp_path):
    fees.write("--- .gitattributes\n*.py filter=x diff=x\n")
    pass_time(fees, 3)
    broke = break_fee(fees)
    pass_time(fees, 5)
    planted = program(tmp_path / "planted", f"touch {tmp_path / 'ran'}")
    for key in (
        "filter.x.smudge",
        "filter.x.clean",
        "diff.x.textconv",
        "diff.external",
        "core.fsmonitor",
        "gpg.program",
    ):
        fees.git("config", key, str(planted))
    fees.git("config", "log.showSignature", "true")
    program(fees / ".git/hooks/post-checkout", str(planted))
    os.utime(fees / "fees.py")
    before = all_files(fees.root)
    result = run_json(fees, "fix", "--bisect", "--model", "none", FREE)
    found = result["bisect"]
    assert (found["result"], found["commit"]["id"], found["commit"]["subject"]) == ("commit", broke, "Tidy the fee")
    assert (result["verdict"], result["suspects"][0]["why"][0]) == ("verified", "the breaking commit changed it")
    assert "-    if total >= 50:\n+    if total > 50:" in result["brief"]
    assert "\n    # Source\n    Nothing should change." in result["brief"]
    assert (all_files(fees.root), (tmp_path / "ran").exists()) == (before, False)


async def test_the_model_gets_the_part_of_a_large_commit_that_broke_the_test_and_no_secret(fees, model):
    modules = "".join(f"--- a{number}.py\n" + "X = 'some text'\n" * 40 for number in range(12))
    commit(fees.write("--- .env\nTOKEN=old-hush\n--- private.txt\nold-hush\n"), "Add secrets")
    fees.edit("fees.py", "    return 5\n", "    return 5\n" + "\n\ndef unused():\n    pass\n" * 200)
    fees.write(f"{modules}--- .env\nTOKEN=new-hush\n--- logo.png\n\0")
    (fees / "private.txt").unlink()
    broke = break_fee(fees)
    model.will([edit("fees.py", "> 50", ">= 50"), propose("Fifty is free.")])
    result = await fees.task(Fix((FREE,), bisect=True), deny=["read_file(private.txt)"])
    brief = result["brief"]
    assert (result["verdict"], "hush" in brief) == ("verified", False)
    assert "the parts nearest to the failure first\n--- a/fees.py\n" in brief
    assert "logo.png is binary, and is new.\n" in brief
    assert f"; `git show {broke[:8]}` has them ...]" in brief
    assert ("characters cut" in brief, " lines cut ...]\n" in brief) == (False, True)
    assert "the parts nearest to the failure first" in str(model.requests[0])


@pytest.mark.parametrize("how", ["saved", "unsaved", "untracked"])
async def test_uncommitted_changes_are_found_to_be_the_cause(fees, how):
    pass_time(fees, 1)
    broken = (fees / "fees.py").read_bytes().replace(b">= 50", b"> 50")
    if how == "saved":
        (fees / "fees.py").write_bytes(broken)
    elif how == "untracked":
        fees.write("--- conftest.py\nimport fees\nfees.fee = lambda total: 5\n")
    client = RecordingClient(buffers={"fees.py": broken} if how == "unsaved" else {})
    found = (await fees.session(client=client).run(Explain((FREE,), bisect=True))).bisection
    assert (found.result, found.last_good.subject, found.runs) == ("uncommitted", "Add news", 3)


def test_explain_bisects_from_the_command_line(fees):
    result = run_json(fees.edit("fees.py", ">= 50", "> 50"), "explain", "--bisect", FREE)
    assert result["bisect"]["result"] == "uncommitted"


@pytest.mark.parametrize("is_committed", [False, True])
async def test_a_new_test_is_run_with_its_new_fixture_on_the_older_code(project, is_committed):
    broke = break_fee(project.write(CODE).commit())
    pass_time(project, 2)
    project.write(TEST.replace("()", "(fifty)").replace("50", "fifty"))
    project.write("--- conftest.py\nimport pytest\n\n@pytest.fixture\ndef fifty():\n    return 50\n")
    if is_committed:
        commit(project, "Test the fee")
    found, _ = await bisect(project)
    assert (found["commit"]["id"], "its current version was run" in found["summary"]) == (broke, is_committed)


async def test_a_new_test_of_what_never_worked_has_no_breaking_commit(fees):
    pass_time(fees, 3)
    fees.edit("test_fees.py", "def test_free", "def test_half():\n    assert fee(25) == 2\n\n\ndef test_free")
    found, _ = await bisect(fees, "test_fees.py::test_half")
    assert (found["result"], found["last_good"], found["runs"]) == ("not-found", None, 4)
    assert "Its current version fails like this as far back as " in found["summary"]


async def test_a_commit_that_changed_the_test_is_named_if_no_older_code_passes_it(fees):
    changed = commit(fees.edit("test_fees.py", "fee(50)", "fee(40)"), "Expect more")
    pass_time(fees, 1)
    found, brief = await bisect(fees)
    assert (found["commit"]["id"], "test_fees.py itself changed" in found["summary"]) == (changed, True)
    assert "+    assert fee(40) == 0" in brief


async def test_commits_that_cannot_run_the_test_or_fail_otherwise_leave_a_range(fees):
    first = commit(fees.edit("fees.py", "return 0", "return free"), "Name the fee")
    second = commit(fees.edit("fees.py", "def label", "import missing\ndef label"), "Import")
    third = break_fee(fees.edit("fees.py", "import missing\n", "").edit("fees.py", "return free", "return 0"))
    pass_time(fees, 1)
    found, brief = await bisect(fees)
    assert (found["result"], found["commit"]) == ("range", None)
    assert [each["id"] for each in found["candidates"]] == [third, second, first]
    assert "it fails in another way (NameError: name 'free' is not defined)" in found["summary"]
    assert f"# Diff of {found['last_good']['id'][:8]}..{third[:8]}" in brief


@pytest.mark.parametrize("on_the_branch", [True, False])
async def test_a_merge_is_searched_inside_and_is_named_if_both_sides_pass(fees, on_the_branch):
    limits = "LOW = 0\n\n\n\n\nHIGH = 0\n\n\n\n\n"
    commit(
        fees.edit("fees.py", "def label", f"{limits}def label").edit("fees.py", ">= 50", ">= 49 + LOW + HIGH"), "Limits"
    )
    fees.git("checkout", "-qb", "topic")
    on_topic = commit(fees.edit("fees.py", "LOW = 0", f"LOW = {2 if on_the_branch else 1}"), "Raise the low one")
    pass_time(fees, 2)
    fees.git("checkout", "-q", "-")
    commit(fees.edit("fees.py", "HIGH = 0", "HIGH = 1"), "Raise the high one")
    fees.git("merge", "-q", "topic", "-m", "Merge topic")
    merge = fees.git("rev-parse", "HEAD").decode().strip()
    found, _ = await bisect(fees)
    assert found["commit"]["id"] == (on_topic if on_the_branch else merge)
    assert (f"with the merge {merge[:8]}" if on_the_branch else "That is a merge") in found["summary"]


async def test_an_older_commit_has_its_own_links_modes_and_folders_and_the_ignored_files(tmp_path, sandbox):
    (repository := Project(tmp_path / "all")).write("--- other/x.py\n--- .gitignore\nmade.py\n")
    project = Project(repository / "fees ü").write(f"""{CODE}
--- made.py
--- one.txt
1
--- run.sh
--- place
--- test_tree.py
import os, made

def test_tree():
    seen = os.readlink("link"), os.access("run.sh", os.X_OK), os.path.isfile("place"), os.path.exists("new")
    assert seen == ("one.txt", True, True, False)
""")
    (project / "link").symlink_to("one.txt")
    (project / "run.sh").chmod(0o755)
    repository.commit()
    pass_time(repository, 2)
    (project / "link").unlink()
    (project / "link").symlink_to("two.txt")
    (project / "run.sh").chmod(0o644)
    (project / "place").unlink()
    (project / "one.txt").rename(project / "two.txt")
    broke = commit(project.write("--- place/x.txt\nx\n--- new/deep/y.py\nY = 1\n"), "Move things")
    commit(repository.write("--- other/x.py\nX = 1\n"), "Elsewhere")
    found, brief = await bisect(project, "test_tree.py::test_tree", sandbox=sandbox)
    assert found["commit"]["id"] == broke
    for line in ("one.txt is renamed to two.txt.", "run.sh is no longer executable.", "link is a link"):
        assert line in brief


async def test_a_file_that_cannot_be_imported_any_more_is_bisected(fees):
    broke = commit(fees.edit("fees.py", "def fee(", "def charge("), "Rename")
    pass_time(fees, 1)
    assert (await bisect(fees, "test_fees.py"))[0]["commit"]["id"] == broke


async def test_a_project_without_pytest_is_bisected(project):
    test = "import unittest, fees\n\nclass Fees(unittest.TestCase):\n    def test_free(self):\n"
    project.write(f"{CODE}--- .gitignore\n.venv\n--- test_fees.py\n{test}        self.assertEqual(fees.fee(50), 0)\n")
    project.make_venv(pytest=False)
    broke = break_fee(project.commit())
    assert (await bisect(project, "test_fees.py::Fees::test_free"))[0]["commit"]["id"] == broke


async def test_a_test_that_fails_after_another_is_run_after_it(fees):
    fees.write("--- test_a.py\nimport fees\n\ndef test_first():\n    pass\n")
    commit(fees, "Add a test")
    broke = commit(fees.edit("test_a.py", "pass", "fees.fee.__code__ = (lambda total: 5).__code__"), "Patch the fee")
    pass_time(fees, 1)
    assert (await bisect(fees))[0]["commit"]["id"] == broke


async def test_the_limits_of_a_shallow_clone_and_of_the_search_are_stated(fees, tmp_path, monkeypatch):
    break_fee(fees)
    pass_time(fees, 3)
    fees.git("clone", "-q", "--depth=2", fees.root.as_uri(), str(tmp_path / "clone"))
    found, brief = await bisect(Project(tmp_path / "clone"))
    assert (found["result"], "--unshallow" in found["summary"], "# Commits" in brief) == ("not-found", True, False)
    monkeypatch.setattr(bisecting, "MOST_COMMITS", 2)
    found, brief = await bisect(fees)
    assert ("Only the latest 2 commits" in found["summary"], "Tidy the fee [fee]" in brief) == (True, True)


async def test_a_commit_whose_files_a_partial_clone_lacks_is_not_fetched(fees, tmp_path):
    break_fee(fees)
    fees.git("config", "uploadpack.allowFilter", "true")
    fees.git("clone", "-q", "--filter=blob:none", fees.root.as_uri(), str(tmp_path / "clone"))
    before = all_files(tmp_path / "clone")
    found, _ = await bisect(Project(tmp_path / "clone"))
    assert (found["result"], "not in this clone" in found["summary"]) == ("not-found", True)
    assert all_files(tmp_path / "clone") == before


async def test_a_commit_with_names_that_git_would_refuse_writes_nothing_outside_the_shadow(fees, tmp_path):
    def make_tree(rows):
        return fees.git("mktree", given=rows.encode()).decode().strip()

    files, blob = fees.git("ls-tree", "HEAD").decode(), fees.git("rev-parse", "HEAD:fees.py").decode().strip()
    inner = make_tree(f"100644 blob {blob}\tescaped.py\n")
    link = fees.git("hash-object", "-w", "--stdin", given=bytes(tmp_path)).decode().strip()
    rows = "".join(f"040000 tree {inner}\t{name}\n" for name in ("..", ".git", "out")) + f"120000 blob {link}\tout\n"
    fees.git("update-ref", "HEAD", fees.git("commit-tree", make_tree(files + rows), "-m", "Odd").decode().strip())
    broke = break_fee(fees)
    seen = []

    class Watcher(RecordingClient):
        def on_event(self, event):
            seen.extend(
                path.parent.name for path in (*cache_folder().rglob("escaped.py"), *tmp_path.rglob("escaped.py"))
            )

    found = (await fees.session(client=Watcher(), sandbox="none").run(Explain((FREE,), bisect=True))).bisection
    assert (found.commit.id, set(seen)) == (broke, {"out"})


async def test_a_flaky_test_is_bisected_with_a_seed_at_which_it_fails(project):
    project.write("""
        --- tags.py
        def first(tags):
            return sorted(set(tags))[0]
        --- test_tags.py
        from tags import first

        def test_first():
            assert first(["a", "b"]) == "a"
    """).commit()
    broke = commit(project.edit("tags.py", "sorted", "list"), "Do not sort")
    pass_time(project, 3)
    assert (await bisect(project, "test_tags.py::test_first"))[0]["commit"]["id"] == broke


async def test_a_bisection_is_cancelled_and_the_next_turn_sees_the_users_files(fees):
    break_fee(fees)
    pass_time(fees, 1)

    class Impatient(RecordingClient):
        def on_event(self, event):
            if isinstance(event, Step) and event.text.startswith("Running the test again at"):
                asyncio.get_running_loop().call_soon(session.cancel)

    with pytest.raises(CancelledByUserError):
        await (session := fees.session(client=Impatient())).run(Explain((FREE,), bisect=True))
    assert (await fees.explain(FREE))["tests"]["failing"] == [FREE]
