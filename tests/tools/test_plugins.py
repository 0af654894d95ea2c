"""Tools of the user's own, installed as a package."""

import sys

import pytest

from proofmend.core.trust import set_trust
from proofmend.extensions.plugins import load_plugins
from proofmend.workspace.diff import unified_diff
from tests.support.fake_provider import call, propose
from tests.support.project import Project, User, changed_lines
from tests.support.tool_driver import tool_driver

PACKAGE = '''
    --- acme-1.0.dist-info/METADATA
    Name: acme
    Version: 1.0
    --- acme-1.0.dist-info/entry_points.txt
    [proofmend.tools]
    count_lines = acme_tools:count
    stamp = acme_tools:stamp
    --- acme_tools.py
    from __future__ import annotations

    from proofmend.tools.api import Project, ToolError, tool

    @tool(only_reads=True)
    async def count(project: Project, path: str) -> str:
        """Count a file's lines."""
        if path == "exit":
            raise SystemExit(3)
        if path == "mute":
            raise ToolError("")
        if path == "write":
            await project.write("notes.txt", "")
        return len(project.read(path).splitlines())

    @tool()
    async def stamp(project: Project, path: str) -> str:
        """Put the licence at the top of a file."""
        await project.write(path, "# MIT\\n" + project.read(path))
        return "Stamped."
'''


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend((site := Project(tmp_path / "site").write(PACKAGE)).root)
    yield site
    sys.modules.pop("acme_tools", None)


@pytest.fixture
def notes(project):
    return project.write("--- notes.txt\nOne.\nTwo.\n--- private.txt\nMine.\n--- locked.txt\nFixed.\n")


async def test_one_that_only_reads_needs_no_approval_and_its_faults_go_to_the_model(notes, site, model):
    paths = ("notes.txt", "private.txt", "../site/acme_tools.py", "write", "exit", "mute")
    model.will([*(call("count_lines", path=path) for path in paths), call("count_lines")], ["Done."])
    await notes.say("Count.", mode="ask", ask=["read_file(private.txt)"])
    (spec,) = (tool for tool in model.requests[0]["tools"] if tool["name"] in ("count_lines", "stamp"))
    assert (spec["description"], spec["input_schema"]["required"]) == ("Count a file's lines.", ["path"])
    assert model.told() == [
        "2",
        "A permission rule keeps this tool from reading private.txt.",
        "../site/acme_tools.py is outside the project. Use a path relative to the project's root.",
        "This tool is declared only_reads, so it cannot write.",
        "count_lines tried to exit, with 3.",
        "(no text)",
        "Wrong arguments (path: Field required). count_lines takes: path.",
    ]


async def test_one_that_writes_is_asked_about_and_changes_only_the_draft(notes, site, model):
    before, user = notes.contents(), User("Always")
    model.will([call("stamp", path=path) for path in ("notes.txt", "private.txt", "locked.txt")], [propose()])
    result = await notes.say("Stamp.", user=user, deny=["stamp(path=private*)", "edit_file(locked.txt)"])
    assert (changed_lines(result["diff"]), notes.contents(), len(user.asked)) == (["+# MIT"], before, 1)
    stamped, denied, locked = model.told()
    assert (stamped, "stamp(path=private*)" in denied, "from changing locked.txt" in locked) == ("Stamped.", True, True)


async def test_what_one_writes_the_model_has_not_read(notes, site):
    async with tool_driver(notes) as use:
        use.executor.add(load_plugins(use.context, use.turn.may_read))
        await use("stamp", path="notes.txt")
        assert "you have not read it" in await use("write_file", path="notes.txt", content="", fails=True)
        assert changed_lines(unified_diff(use.working_copy.draft)) == ["+# MIT"]


async def test_a_broken_one_gives_a_notice_and_the_others_work(notes, site, model):
    more = "gone = no_such_module:x\nexits = acme_exits:x\nbare = json:loads\nread_file = acme_tools:count\nstamp ="
    site.write("--- acme_exits.py\nraise SystemExit('Bye')\n").edit(
        "acme-1.0.dist-info/entry_points.txt", "stamp =", more
    )
    model.will(["Done."])
    result = await notes.say("Look.", mode="ask")
    assert [notice for notice in result["notices"] if notice.startswith("The tool")] == [
        "The tool bare (json:loads) is left out. TypeError: it lacks @tool() from proofmend.tools.api.",
        "The tool exits (acme_exits:x) is left out. SystemExit: Bye.",
        "The tool gone (no_such_module:x) is left out. ModuleNotFoundError: No module named 'no_such_module'.",
        "The tool read_file (acme_tools:count) is left out. ValueError: its name is taken, or is not up to 64 letters, "
        "digits and underscores.",
    ]
    assert (result["summary"], "count_lines" in model.offered()) == ("Done.", True)


async def test_a_projects_own_is_not_imported_until_the_project_is_trusted(site, model, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(site.root))  # as after `python -m venv .`
    model.will(["Done."])
    result = await site.say("Look.", mode="ask")
    assert ("proofmend trust" in result["notices"][-1], "acme_tools" in sys.modules) == (True, False)
    set_trust(site.root, True)
    await site.say("Look.", mode="ask")
    assert "count_lines" in model.offered()
