"""`proofmend mcp`, through the SDK's own client."""

import asyncio
import os
import sys

import pytest

from proofmend.cli.arguments import parser
from proofmend.cli.servers import run_mcp
from proofmend.conversation.history import conversations_in, summarize
from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from proofmend.git.baseline import WorkingTreeBaseline
from proofmend.workspace.snapshot import take_snapshot
from tests.support.editor import eventually
from tests.support.processes import children_with
from tests.support.project import changed_lines

FILES = """
--- pyproject.toml
--- fees.py
def fee(total):
    if total > 50:
        return 0
    return 5
--- test_fees.py
from fees import fee


def test_paid():
    assert fee(49) == 5
"""
NEW_TEST = "--- test_free.py\nfrom fees import fee\n\n\ndef test_free():\n    assert fee(50) == 0\n"


def client_of(project):
    """In this process. The SDK takes a second to import, so that waits until a test needs it."""
    from mcp import Client

    from proofmend.mcp.server import McpFrontend

    return Client(McpFrontend(project.root, Settings()).server)


async def called(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == ("error" in result.structured_content)
    return {**result.structured_content, "text": result.content[0].text}


async def test_an_agent_asks_for_the_commit_that_broke_a_test(project):
    project.write(FILES + NEW_TEST).edit("fees.py", "> 50", ">= 50").commit().edit("fees.py", ">= 50", "> 50").commit()
    async with client_of(project) as client:
        result = await called(client, "explain", bisect=True)
        assert result["bisect"]["commit"]["id"] == project.git("rev-parse", "HEAD").decode().strip()
        assert "-    if total >= 50:" in result["text"]
        assert (await called(client, "verify", bisect=True))["error"]["code"] == "bad-arguments"


async def test_edits_on_disk_are_judged_from_where_the_failure_was_first_seen(project):
    project.write(FILES).commit().write(NEW_TEST)
    async with client_of(project) as client:
        assert "fee(total=50) -> 5" in (await called(client, "explain"))["text"]
        assert (await called(client, "verify"))["error"]["code"] == "no-edits"

        # Against the last commit this would be just a new test that passes.
        project.edit("test_free.py", "== 0", "== 5")
        assert (await called(client, "verify"))["verdict"] == "needs-review"

        project.write(NEW_TEST + "--- rules/__init__.py\nFREE_FROM = 50\n")
        project.edit("fees.py", "> 50", ">= FREE_FROM").edit("fees.py", "def", "from rules import FREE_FROM\n\n\ndef")
        before = project.contents()
        result = await called(client, "verify", tests=["test_free.py"])
    assert (result["verdict"], result["tests"]["fixed"]) == ("verified", ["test_free.py::test_free"])
    assert result["compared"].endswith("first seen, in fees.py, rules/__init__.py")
    assert project.contents() == before
    assert "proposed" not in [summarize(conversation).state for conversation in conversations_in(project.root)]


async def test_a_patch_or_a_commit_can_be_named_and_wrong_calls_say_what_to_do(project):
    project.write(FILES + NEW_TEST)
    patch = project.patch(("fees.py", "> 50", ">= 49"))
    async with client_of(project) as client:
        assert "Call explain before you edit" in (await called(client, "verify"))["text"]
        result = await called(client, "verify", patch=patch.rstrip())
        assert (result["verdict"], result["tests"]["broken"]) == ("failed", ["test_fees.py::test_paid"])
        project.commit().edit("fees.py", "> 50", ">= 49")
        for words, arguments in {
            "call verify without patch": {"patch": patch},
            "knows no commit --help": {"base": "--help"},
            "either patch or base": {"patch": patch, "base": "HEAD"},
            "outside the project": {"project": ".."},
            "tests: Input should be a valid list": {"tests": "[test_free.py]"},
        }.items():
            assert words in (await called(client, "verify", **arguments))["error"]["message"]


def test_without_the_extra_it_says_how_to_install_it(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(SetupError, match=r"pip install '\.\[mcp\]'"):
        run_mcp(parser().parse_args(["mcp", "--repo", str(project.root)]))


@pytest.mark.parametrize("uses_git", [True, False])
def test_a_baseline_tells_later_edits_and_nothing_else(project, uses_git):
    project.write(FILES + "--- .gitattributes\n*.py text\n")
    (project / "fees.py").write_bytes((project / "fees.py").read_bytes().replace(b"\n", b"\r\n"))
    if uses_git:
        project.commit()
    baseline = WorkingTreeBaseline.now(project.write("--- mine.py\nearlier = 1\n").root)
    project.edit("fees.py", "> 50", ">= 50").write("--- new/deep/a.py\n--- .env\nKEY=1\n--- __pycache__/a.pyc\n")
    (project / "test_fees.py").unlink()
    (project / "logo.png").write_bytes(b"\0")
    edits, left_out = baseline.edits({})
    assert (list(edits), left_out) == (["fees.py", "new/deep/a.py", "test_fees.py"], ["logo.png"])
    assert edits["fees.py"].base == edits["fees.py"].new.replace(b">=", b">")
    as_it_was = take_snapshot(project.root, {path: change.base for path, change in edits.items()})
    assert ("test_fees.py" in as_it_was.paths, as_it_was.tree.folders) == (True, set())


async def test_on_stdio_a_call_shows_progress_and_can_be_cancelled_and_fix_spends_nothing(project, model):
    from mcp import Client, StdioServerParameters

    slow = "--- slow.py\nimport os\n\n\ndef test_slow():\n    os.system('sleep 98.76')\n"
    before = project.write(FILES + NEW_TEST + slow).contents()
    program, *arguments = project.command("mcp")
    server = StdioServerParameters(command=program, args=arguments, cwd=project.root, env=dict(os.environ))
    steps = []

    async def note(progress, total, message):
        steps.append((progress, message))

    async with Client(server, mode="legacy") as client:
        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == dict.fromkeys(
            ("explain", "verify", "fix"), True
        )
        call = asyncio.create_task(client.call_tool("explain", {"tests": ["slow.py"]}, progress_callback=note))
        sleepers = await eventually(lambda: steps and children_with("sleep 98.76"))
        call.cancel()
        async with asyncio.timeout(30):  # well before the test's own time is up
            await eventually(lambda: not any(each.is_running() for each in sleepers))
        result = await called(client, "fix")
    assert [number for number, _ in steps] == list(range(1, len(steps) + 1))
    assert (result["verdict"], changed_lines(result["diff"])[1]) == ("verified", "+    if total >= 50:")
    assert result["diff"] in result["text"]
    assert (project.contents(), model.requests) == (before, [])
