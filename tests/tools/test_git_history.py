"""The git tool on a project with a history, in which a secret file was once committed."""

import pytest

from tests.support.project import Project
from tests.support.tool_driver import tool_driver


@pytest.fixture
async def use(tmp_path):
    repository = Project(tmp_path / "all").write("--- outside.txt\nhush\n")
    project = Project(repository / "lib").write(
        "--- lib.py\nA = 1\nB = 2\nC = 3\n--- .env\nX=hush\n--- denied.txt\nhush\n"
    )
    repository.commit().git("tag", "v1")
    project.edit("lib.py", "B = 2", "B = 20").git("mv", ".env", "settings.txt")
    repository.edit("outside.txt", "hush", "hush!").git("commit", "-qam", "Raise B", "-m", "It was too low.")
    project.git("rm", "-q", "settings.txt", "denied.txt")
    project.edit("lib.py", "C = 3", "C = 30").git("commit", "-qam", "Raise C")
    async with tool_driver(project, deny=["read_file(denied.txt)"]) as driver:
        yield driver


def subjects(text):
    return [line.partition(" Test: ")[2] or line for line in text.split("\n")]


async def test_the_model_reads_commits_and_ranges(use):
    shown = await use("git", command="show", revision="HEAD~1")
    assert ("Test: Raise B\nIt was too low.\n" in shown, "-B = 2\n+B = 20\n" in shown) == (True, True)
    assert "+A = 1\n" in await use("git", command="show", revision="v1", path="lib.py")
    assert (
        await use("git", command="show", revision="v1", path="lib.py", start=2, end=2) == "2|B = 2\n(lines 2 to 2 of 3)"
    )
    assert subjects(await use("git", command="log", revision="v1..")) == ["Raise C", "Raise B"]
    assert subjects(await use("git", command="log", revision="HEAD~1...HEAD", path="lib.py")) == ["Raise C"]
    assert "-B = 2\n-C = 3\n+B = 20\n+C = 30\n" in await use("git", command="diff", revision="v1..HEAD")
    for revision in ("v1..--output=leak", "v1..nothing", "-p..HEAD"):
        assert "no commit" in await use("git", command="diff", revision=revision, fails=True)
    assert "not a range" in await use("git", command="blame", path="lib.py", revision="v1..", fails=True)


async def test_blame_and_the_log_of_lines_count_lines_as_the_models_copy_does(use):
    await use("read_file", path="lib.py")
    await use.edit("lib.py", "A = 1", "import os\nA = 1")
    assert subjects(await use("git", command="blame", path="lib.py", end=3)) == [
        *("Not committed", "1|import os", "Work", "2|A = 1", "Raise B", "3|B = 20", "(lines 1 to 3 of 4)")
    ]
    assert subjects(await use("git", command="blame", path="lib.py", revision="v1", start=3))[:2] == ["Work", "3|C = 3"]
    assert subjects(await use("git", command="log", path="lib.py", start=3, end=3)) == ["Raise B", "Work"]
    assert "has 4 lines" in await use("git", command="blame", path="lib.py", start=9, fails=True)
    assert "Name a file" in await use("git", command="blame", fails=True)


async def test_no_secret_file_and_nothing_outside_the_project_is_read_from_the_history(use):
    for command, revision in [("show", "v1"), ("show", "HEAD~1"), ("diff", "v1..HEAD"), ("diff", "v1")]:
        assert "hush" not in await use("git", command=command, revision=revision)
    assert "settings.txt is a secret file" in await use("git", command="show", revision="HEAD~1")
    for command in ("show", "blame", "log"):
        for path in (".env", "denied.txt", "../outside.txt"):
            assert "hush" not in await use("git", command=command, revision="v1", path=path, start=1, fails=True)
    assert "use show" in await use("git", command="show", revision="v1:lib/.env", fails=True)
