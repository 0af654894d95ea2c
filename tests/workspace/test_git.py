import os
import shutil

import pytest

from proofmend.core.errors import SetupError
from proofmend.git.commit import make_commit, plan_commit
from proofmend.git.remote import Route
from proofmend.git.repository import Repository
from proofmend.workspace import git_read
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.snapshot import take_snapshot
from tests.support.project import Project
from tests.support.repository import program, stand_in_gh, with_own_git_settings


@pytest.mark.parametrize(("name", "changed"), [("x", ["lib.py"]), ("x=y", None)])
def test_a_git_that_takes_no_settings_from_variables_runs_none_of_the_repositorys_programs(
    project, tmp_path, monkeypatch, name, changed
):
    project.write(f"--- lib.py\nX = 1\n--- .gitattributes\n*.py filter={name}\n").commit().edit("lib.py", "1", "2")
    for key in ("core.fsmonitor", f"filter.{name}.clean"):
        project.git("config", key, str(program(tmp_path / "planted", f"touch {tmp_path / 'ran'}")))
    program(tmp_path / "bin/git", f'unset GIT_CONFIG_COUNT; exec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert (git_read.maybe_changed(project.root), (tmp_path / "ran").exists()) == (changed, False)


def test_a_revision_is_never_taken_for_an_option(project):
    project.write("--- lib.py\n").commit()
    assert git_read.commit_named(project.root, "HEAD") == project.git("rev-parse", "HEAD").decode().strip()
    assert git_read.commit_named(project.root, "--all") is None


def test_without_git_an_ignore_file_may_start_with_a_bom(project):
    project.write("--- .gitignore\n\ufeffmade.py\n--- made.py\n")
    assert take_snapshot(project.root).paths == [".gitignore"]


def test_a_file_in_a_submodule_follows_its_rules_and_does_not_disturb_the_others(project):
    Project(project / "lib").write("--- .gitignore\n*.tmp\n").commit()
    project.write("--- .gitignore\n*.log\n").commit()
    paths = ["lib/core.py", "lib/run.log", "lib/run.tmp", "run.log", "run.tmp"]
    assert git_read.would_ignore(project.root, paths) == {"lib/run.tmp", "run.log"}


def test_a_name_that_git_could_take_for_a_pattern_is_a_name(project):
    project.write("--- .gitignore\n*.log\n").commit()
    assert git_read.would_ignore(project.root, [":!odd.log", ":memory:", "run.log"]) == {":!odd.log", "run.log"}


@pytest.mark.parametrize("branch", ["main", "other"])
async def test_nothing_is_committed_after_a_switch_to_or_from_the_branch(project, tmp_path, monkeypatch, branch):
    with_own_git_settings(monkeypatch, tmp_path)
    project.write("--- lib.py\nX = 1\n").commit().edit("lib.py", "1", "2").git("branch", "other")
    draft = Draft({"lib.py": Change(b"X = 1\n", b"X = 2\n")})
    plan = await plan_commit(await Repository.holding(project.root), draft, branch)
    project.git("switch", "-q", "other")
    with pytest.raises(SetupError, match="switched branches"):
        await make_commit(plan, "Raise X")
    assert (project.git("status", "--short"), project.git("rev-list", "--all", "--count")) == (b" M lib.py\n", b"1\n")


async def test_no_part_of_a_remotes_password_is_shown(project, tmp_path, monkeypatch):
    with_own_git_settings(monkeypatch, tmp_path)
    stand_in_gh(monkeypatch, tmp_path)
    project.write("--- lib.py\n").commit().git("remote", "add", "origin", "https://ada:p@ss@example.invalid/a/b.git")
    route = await Route.find(await Repository.holding(project.root), None, None)
    assert str(route.push_to) == "origin (https://example.invalid/a/b.git)"


async def test_a_default_branch_that_the_clone_has_not_noted_is_still_not_pushed_into(project, tmp_path, monkeypatch):
    with_own_git_settings(monkeypatch, tmp_path)
    stand_in_gh(monkeypatch, tmp_path)
    (origin := Project(tmp_path / "origin.git")).git("init", "-q", "--bare", "-b", "trunk")
    project.write("--- lib.py\n").commit().git("remote", "add", "origin", str(origin.root))
    project.git("push", "-q", "origin", "main:trunk")
    route = await Route.find(await Repository.holding(project.root), None, None)
    assert [await route.leads_into(branch) for branch in ("trunk", "fifty")] == [True, False]
    shutil.rmtree(origin.root)
    assert not await route.leads_into("proofmend/20260101-120000-ab12")
    with pytest.raises(SetupError, match="--base"):
        await route.leads_into("trunk")
