"""Pushing to a bare repository on disk, with a stand-in for gh."""

import json
import shutil

import pytest

from proofmend.core.errors import CancelledByUserError, SetupError
from proofmend.session_api.requests import Commit, OpenPullRequest
from tests.support.cli import run_json
from tests.support.programs import needs
from tests.support.project import Project
from tests.support.repository import accept, program, run_unlogged, stand_in_gh, with_own_git_settings
from tests.support.terminal import in_a_terminal
from tests.tasks.test_commit import FILES, FIX, FIXED, lines, state

ADDRESS = "https://example.invalid/pull/1"


@pytest.fixture
def gh(monkeypatch, tmp_path):
    with_own_git_settings(monkeypatch, tmp_path)
    return stand_in_gh(monkeypatch, tmp_path)


@pytest.fixture
def origin(gh, project, tmp_path):
    (bare := Project(tmp_path / "origin.git")).git("init", "-q", "--bare")
    project.write(FILES).commit().git("remote", "add", "origin", str(bare.root))
    project.git("push", "-qu", "origin", "main")
    return bare


async def opened(project, agrees=True, **options):
    async def approve(question):
        project.question = question
        return agrees

    return await run_unlogged(project.root, OpenPullRequest(Commit(), **options), approve)


async def test_the_approval_names_all_that_would_be_published(project, origin, gh):
    project.edit("notes.txt", "One", "Two").git("commit", "-qam", "My private draft")
    branch = f"proofmend/{accept(project.root, FIX, 'Ask @everyone ![x](https://example.invalid/x.png)')}"
    before = state(project), origin.git("for-each-ref")
    with pytest.raises(CancelledByUserError, match="Nothing was committed or pushed"):
        await opened(project, agrees=False)
    assert (state(project), origin.git("for-each-ref"), gh()) == (*before, [])
    for words in (str(origin.root), "into main", "2 commits", "(new) Fix test_free", "My private draft"):
        assert words in project.question

    with pytest.raises(SetupError, match="from main into itself"):
        await run_unlogged(project.root, OpenPullRequest(Commit(branch="main")))
    assert (await opened(project, is_draft=True)).pull_request == ADDRESS
    assert lines(origin, "show", "--format=", branch) == FIXED
    (call,) = gh()
    options = [f"--head={branch}", "--base=main", "--draft", "--title=Fix test_free", "--body-file=-"]
    assert call["argv"] == ["pr", "create", *options]
    assert call["body"].startswith("```text\nAsk @everyone ![x](https://example.invalid/x.png)\n```\n")
    assert "**verified**: 1 of 1 fixed" in call["body"]


async def test_asking_again_goes_on_from_the_step_that_failed(project, origin, gh, monkeypatch):
    branch = f"proofmend/{accept(project.root, FIX)}"
    await run_unlogged(project.root, Commit())
    hook = program(origin / "hooks/pre-receive", "echo Frozen; exit 1")
    with pytest.raises(SetupError, match=r"(?s)push to origin .* failed.*Frozen"):
        await opened(project)
    hook.unlink()
    monkeypatch.setenv("GH_WILL", json.dumps([4, "To get started, see https://example.invalid/login"]))
    with pytest.raises(SetupError, match=r"(?s)was pushed, but.*gh auth login"):
        await opened(project)
    monkeypatch.setenv("GH_WILL", json.dumps([1, f"a pull request for that branch already exists:\n{ADDRESS}"]))
    assert (await opened(project)).pull_request == ADDRESS
    assert origin.git("log", "--format=%s", f"main..{branch}") == b"Fix test_free\n"


async def test_from_a_fork_it_is_pushed_to_the_fork_and_opened_upstream(project, origin, gh, tmp_path, monkeypatch):
    # git reaches an SSH address through this program, which serves the folder instead.
    ssh = program(tmp_path / "ssh", f"exec git receive-pack {origin.root}")
    for name, value in {"core.sshCommand": str(ssh), "ssh.variant": "simple", "remote.pushDefault": "mine"}.items():
        project.git("config", name, value)
    project.git("remote", "set-url", "origin", "https://ada:hunter2@example.invalid/team/fees.git")
    project.git("remote", "add", "mine", "git@example.invalid:ada/fees.git")
    branch = f"proofmend/{accept(project.root, FIX)}"
    await opened(project)
    assert gh()[0]["argv"][2:5] == [f"--head=ada:{branch}", "--base=main", "--repo=example.invalid/team/fees"]
    assert "main of origin (https://example.invalid/team/fees.git)" in project.question
    with pytest.raises(SetupError, match=r"no remote theirs\. Name one of mine, origin"):
        await opened(project, remote="theirs")

    project.git("remote", "set-url", "mine", "git@example.invalid:team/fees-copy.git")
    monkeypatch.setenv("GH_WILL", json.dumps([1, "GraphQL: Head ref must be a branch"]))
    with pytest.raises(SetupError) as raised:
        await opened(project)
    assert raised.value.next_step.endswith(f"https://example.invalid/team/fees/compare/main...team:fees-copy:{branch}")


@pytest.mark.parametrize("address", ["git@work:team/fees.git", "ssh://git@ssh.github.com:443/team/fees"])
async def test_a_clone_of_a_fork_opens_it_where_gh_would_under_the_real_host(project, origin, gh, tmp_path, address):
    needs("ssh")
    (tmp_path / "ssh-settings").write_text("Host work\n  HostName github.com\n")
    program(tmp_path / "bin/ssh", f'exec {shutil.which("ssh")} -F {tmp_path / "ssh-settings"} "$@"')
    project.git("config", "core.sshCommand", str(program(tmp_path / "serve", f"exec git receive-pack {origin.root}")))
    project.git("config", "ssh.variant", "simple")
    project.git("remote", "set-url", "origin", "git@example.invalid:ada/fees.git")
    project.git("remote", "add", "upstream", address)
    project.git("config", "remote.upstream.gh-resolved", "base")
    branch = f"proofmend/{accept(project.root, FIX)}"
    await opened(project)
    assert gh()[0]["argv"][2:4] == [f"--head=ada:{branch}", "--repo=github.com/team/fees"]
    assert "the default branch of upstream" in project.question


def test_the_command_pushes_only_with_a_yes(project, origin, gh):
    accept(project.root, FIX)
    result = run_json(project, "pr")
    assert (result["status"], result["error"]["code"], gh()) == (2, "needs-consent", [])
    status, screen = in_a_terminal(project, "pr", "--branch", "fifty", answers={"[n]o": lambda: b"y\n"})
    assert (status, ADDRESS in screen, lines(origin, "show", "--format=", "fifty")) == (0, True, FIXED)
