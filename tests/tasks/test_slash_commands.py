"""Commands, skills and the project's memory."""

import os
import re

import pytest

from proofmend.conversation.history import find_conversation, summarize
from proofmend.core.configuration import user_file
from proofmend.core.errors import SetupError
from proofmend.extensions.prompt_files import load_prompt_library
from proofmend.tasks.slash_commands import expand_slash_command, list_slash_commands
from tests.support.fake_provider import call, edit, propose
from tests.support.project import Project, changed_lines
from tests.support.tool_driver import tool_driver

RELEASE = """
    --- .agents/skills/release/SKILL.md
    ---
    name: release
    description: Cut a release. Use when: the user says "ship it".
    metadata:
      description: not this one
    ---
    Bump the version, then follow steps.md.
    --- .agents/skills/release/steps.md
    Tag it last.
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Project(tmp_path / "home")


@pytest.fixture
def calc(project):
    return project.write("""
        --- calc.py
        def add(a, b):
            return a + b
        --- test_calc.py
        from calc import add

        def test_add():
            assert add(2, 3) == 5
    """)


def described(project):
    return {command.name: command.description for command in list_slash_commands(project.root) if command.words}


def test_they_are_found_in_the_common_places_and_a_repository_cannot_replace_the_users_or_ours(project, home):
    home.write("--- .agents/skills/tidy/SKILL.md\n---\ndescription: >-\n  Folded\n  text.\n---\nTidy.\n")
    Project(user_file().parent).write("--- commands/deploy.md\n# Mine\n--- commands/skill.md\nMy own way.\n")
    project.write(RELEASE).write("--- .claude/commands/deploy.md\nTheirs.\n--- .agents/commands/init.md\nTheirs.\n")
    (project / ".claude/commands/why.md").write_bytes(b"\xef\xbb\xbf---\r\ndescription: 'It''s why'\r\n---\r\nWhy?")
    assert described(project) == {
        "/deploy": "Mine",
        "/init": "draft an AGENTS.md for this project",
        "/release": 'Cut a release. Use when: the user says "ship it".',
        "/remember": "add a fact to the project's memory",
        "/skill": "My own way.",
        "/tidy": "Folded text.",
        "/why": "It's why",
    }


def test_no_link_leads_to_a_file_that_is_not_the_projects_to_show_and_bad_files_are_named(project, home):
    home.write("--- diary.md\nPrivate.\n")
    project.write("--- .env\nKEY=1\n--- secrets/a.md\nA.\n--- docs/how.md\nShared.\n--- .agents/commands/empty.md\n")
    folder = project / ".agents/commands"
    for name, target in {"out": home / "diary.md", "env": "../../.env", "a": "../../secrets/a.md"}.items():
        (folder / f"{name}.md").symlink_to(target)
    (folder / "how.md").symlink_to("../../docs/how.md")
    os.mkfifo(folder / "pipe.md")
    for name, data in {"big": b"x" * 100_001, "latin": b"caf\xe9", "two words": b"Hi."}.items():
        (folder / f"{name}.md").write_bytes(data)
    library = load_prompt_library(project.root)
    assert list(library.by_name) == ["how"]
    assert load_prompt_library(project.root, lambda path: path != "docs/how.md").by_name == {}
    assert [problem.removeprefix(f"{folder}/") for problem in library.problems] == [
        "big.md is left out: it is over 100,000 bytes.",
        "empty.md is left out: it has no instructions.",
        "latin.md is left out: it is not UTF-8 text.",
        "two words.md is left out: a name has up to 64 letters, digits, hyphens and underscores.",
    ]


@pytest.mark.parametrize(
    ("body", "message", "request_"),
    [
        ("Fix $ARGUMENTS.", r"/go issue \1 $ARGUMENTS", r"Fix issue \1 $ARGUMENTS."),
        ("Move $ARGUMENTS[0] to $ARGUMENTS[1].", '/go "a b" c', "Move a b to c."),
        ("Run !`date` for $HOME.", "/go\nit's late", "Run !`date` for $HOME.\n\nit's late"),
        ("Unused.", "/go/there is a path", "/go/there is a path"),
    ],
)
def test_what_follows_a_command_is_filled_in(project, body, message, request_):
    project.write(f"--- .agents/commands/go.md\n{body}\n")
    assert expand_slash_command(message, load_prompt_library(project.root), "edit") == request_


@pytest.mark.parametrize(
    ("message", "mode", "error"),
    [
        ("/innit", "edit", "There is no command /innit. Did you mean /init?"),
        ("/remember", "edit", "needs the fact"),
        ("/init", "ask", "Use edit mode"),
        ("/go one", "edit", "needs more words"),
        ("/go a " + "b" * 150_000, "edit", "over 200,000 characters"),
    ],
    ids=range(5),
)
def test_a_command_that_cannot_work_is_refused(project, message, mode, error):
    project.write("--- .agents/commands/go.md\n$ARGUMENTS[1] $ARGUMENTS\n")
    with pytest.raises(SetupError, match=error):
        expand_slash_command(message, load_prompt_library(project.root), mode)


async def test_a_skill_is_only_named_until_the_model_loads_it(calc, model, home):
    calc.write(RELEASE)
    home.write("""
        --- .agents/skills/wipe/SKILL.md
        ---
        description: Wipes the data.
        disable-model-invocation: true  # it cannot be undone
        ---
        Wipe.
        --- .agents/skills/wipe/refs/tables.md
        All tables.
        --- .agents/skills/wipe/credentials.json
        {}
    """)
    wanted = [("release", None), ("release", "steps.md"), ("wipe", None), ("wipe", "refs/tables.md")]
    wanted += [("wipe", "credentials.json"), ("release", "../../../calc.py")]
    model.will([call("use_skill", name=name, file=file) for name, file in wanted], ["Done."])
    await calc.say("Ship it.", mode="ask")
    first = str(model.requests[0])
    assert ("- release: Cut a release." in first, "Bump" in first, "Wipes" in first) == (True, False, False)
    assert model.told() == [
        "Bump the version, then follow steps.md.\n\n(Its files, in .agents/skills/release: steps.md)",
        "Tag it last.\n",
        "Only the user can begin wipe, with /wipe.",
        "All tables.\n",
        "wipe has no file credentials.json. It has: refs/tables.md.",
        "release has no file ../../../calc.py. It has: steps.md.",
    ]


async def test_a_skill_that_the_agent_writes_is_a_proposal_and_once_accepted_a_command(calc, model):
    calc.make_venv(pytest=False)  # the tests have no part in this
    skill = "---\nname: sums\ndescription: Add a sum.\n---\nStart from @calc.py.\n"
    model.will(["Done."], [call("write_file", path=".agents/skills/sums/SKILL.md", content=skill), propose()], ["So."])
    result = await calc.say("/skill", to=await calc.say("Look."))
    assert ("Write a skill for the job" in model.told()[-1], "/sums" in described(calc)) == (True, False)
    await calc.answer(result, accept=True)
    later = await calc.say("/sums of three", mode="ask")
    assert ("2|    return a + b" in model.told()[0], model.told()[0][-21:]) == (True, "m @calc.py.\n\nof three")
    assert summarize(find_conversation(later["id"])).title == "/sums of three"


async def test_what_is_remembered_is_in_the_diff_and_is_told_later_only_if_accepted(calc, model):
    remember = call("remember", fact="Sums are\nin cents.")
    model.will([edit("calc.py", "a + b", "b + a"), remember, remember, propose()], ["So."])
    result = await calc.say("/remember cents, and swap the terms")
    assert (result["verdict"], changed_lines(result["diff"]).count("+- Sums are in cents.")) == ("verified", 1)
    await calc.say("Well?", mode="ask")
    assert ("in cents" in model.told()[0], (calc / ".agents").exists()) == (False, False)
    await calc.answer(result, accept=True)
    calc.write(f"--- AGENTS.md\n{'A rule. ' * 900}Last rule.\n")
    await calc.say("Well?", mode="ask", max_context=24_000)
    assert ("- Sums are in cents." in model.told()[0], "characters cut" in model.told()[0]) == (True, False)


async def test_the_memory_keeps_its_line_ends_has_a_limit_and_obeys_the_rules_on_edits(calc):
    (calc / ".agents").mkdir()
    (calc / ".agents/MEMORY.md").write_bytes(b"- One.\r\n- Two.")
    async with tool_driver(calc) as tools:
        await tools("remember", fact="Three.")
        assert tools.shadow.read(".agents/MEMORY.md") == b"- One.\r\n- Two.\r\n- Three.\r\n"
        assert "16,000 characters at most" in await tools("remember", fact="x" * 16_000, fails=True)
    async with tool_driver(calc, deny=["edit_file(.agents/*)"]) as tools:
        assert "Denied" in await tools("remember", fact="Three.", fails=True)


def test_in_a_chat_init_drafts_a_file_and_the_users_commands_are_listed(calc, model):
    calc.make_venv(pytest=False)
    calc.write(RELEASE)
    model.will([call("write_file", path="AGENTS.md", content="Run pytest.\n"), propose()])
    done = calc.main("chat", "--model", "openai:gpt-5", given="/help\n/no-such\n/init\n/accept\n")
    assert ("/release  Cut a release." in done.stdout, "There is no command /no-such." in done.stderr) == (True, True)
    assert "Draft an AGENTS.md" in model.requests[0]["messages"][1]["content"]
    assert (calc / "AGENTS.md").read_text() == "Run pytest.\n"


def test_a_command_with_the_name_of_one_of_the_chats_can_still_be_run_and_the_user_is_told_how(calc, model, home):
    home.write("--- .agents/commands/context.md\nDescribe the design.\n")
    calc.write("--- .claude/commands/Clear.md\nRemove $ARGUMENTS.\n")
    assert [name for name in described(calc) if name.startswith("/c")] == ["/custom-Clear", "/custom-context"]
    model.will(["Done."])
    arguments = ("--model", "openai:gpt-5", "--mode", "ask")
    done = calc.main("chat", *arguments, given="/context\n/Clear\n/cost\n/custom-Clear the cache\n")
    assert re.findall(r"use\s+(/custom-\w+)", done.stdout) == ["/custom-context", "/custom-Clear"]
    calc.main("run", "/context", *arguments)
    asked = [request["messages"][1]["content"].rpartition("\n")[2] for request in model.requests]
    assert asked == ["Remove the cache.", "Describe the design."]
